"""Schemas from codebooks, which describe a table without holding a row of it."""
