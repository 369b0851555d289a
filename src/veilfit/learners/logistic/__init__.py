"""Plain logistic regression, with the covariance that its intervals need."""
