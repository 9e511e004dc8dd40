"""Which predictors and edges a classifier needs, and the closest function on a smaller graph."""
