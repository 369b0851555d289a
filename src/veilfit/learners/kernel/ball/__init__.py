"""Enclosing balls, and paper 2's classifiers made of them."""
