"""Drafting a schema file from a table, for its owner to edit."""
