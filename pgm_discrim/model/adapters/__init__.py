"""Conversions to and from pgmpy, scikit-learn and plain callables."""
