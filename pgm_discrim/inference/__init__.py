"""The junction tree and exact propagation on it."""
