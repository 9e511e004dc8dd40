"""Fitting the CPDs of a Bayesian network on its own DAG."""
