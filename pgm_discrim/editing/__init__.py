"""Everything that changes a user's Bayesian network."""
