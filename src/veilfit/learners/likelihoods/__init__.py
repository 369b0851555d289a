"""What is known about the labels: plain, randomised, counted by group, or counted in overlapping tables."""
