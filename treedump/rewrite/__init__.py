"""Rewrites of a model that keep every score."""
