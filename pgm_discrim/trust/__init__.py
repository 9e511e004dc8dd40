"""How far a network's answers can be trusted: sensitivity, credible intervals, conflict and monotonicity."""
