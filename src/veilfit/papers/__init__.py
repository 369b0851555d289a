"""The two papers' experiments, written on the public API."""
