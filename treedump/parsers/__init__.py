"""Bytes to `Model`. No code from a file ever runs."""
