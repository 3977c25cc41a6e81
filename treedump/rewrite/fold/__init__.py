"""Fold preprocessing into the splits, exactly, so that the trees read the caller's own features."""
