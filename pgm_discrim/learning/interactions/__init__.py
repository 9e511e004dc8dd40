"""Whether a table of labelled rows shows an interaction: Theorem 1's second differences as statistical tests."""
