"""Versioned, pickle-free files, written atomically."""
