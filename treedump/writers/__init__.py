"""`Model` to bytes, a module for each target."""
