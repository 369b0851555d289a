"""Attacks on a release, and the statistics that judge them."""
