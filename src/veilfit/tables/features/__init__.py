"""From typed values to the numbers that a learner takes."""
