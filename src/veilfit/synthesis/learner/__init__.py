"""The private learner: noisy gradient descent on a table that only answers queries."""
