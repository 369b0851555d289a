"""Learning from the class counts of groups of rows."""
