"""Fitting a g that is a mixture, with f fixed: one component for each cluster of the rows."""
