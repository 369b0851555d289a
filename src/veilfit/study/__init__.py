"""Trials of releases: how useful each is, what it leaks, and which to recommend."""
