"""Which of a classifier's predictors and edges it needs, weighted by how likely rows are."""
