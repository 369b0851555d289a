"""The release methods, one to a module."""
