"""Boosted trees: the one driver of LightGBM, and its trees as plain arrays."""
