"""The stored model, the choice of classifier, training and evaluation."""
