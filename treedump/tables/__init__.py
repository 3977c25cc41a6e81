"""A user's rows in, and the node table out."""
