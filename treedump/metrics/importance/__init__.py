"""Feature importances of every type."""
