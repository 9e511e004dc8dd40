"""Fitting: the fixed-discrimination solvers, structures and ways to get f."""
