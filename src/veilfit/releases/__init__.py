"""A release with its key, its manifest and its form."""
