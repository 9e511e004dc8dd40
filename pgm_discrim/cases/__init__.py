"""Questions about single rows: why, what to observe next, and what would change the decision."""
