"""Learning a classifier from a raw table."""
