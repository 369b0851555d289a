"""Penalised additive logistic regression."""
