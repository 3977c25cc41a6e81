"""Compiled kernels over plain arrays."""
