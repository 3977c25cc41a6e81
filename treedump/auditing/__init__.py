"""Checks on one model, and the comparison of two."""
