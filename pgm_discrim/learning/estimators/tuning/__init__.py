"""Choosing how g is fitted, by held-out log-loss on rows with missing values."""
