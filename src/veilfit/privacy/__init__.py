"""The only code that turns private rows into numbers that carry a guarantee."""
