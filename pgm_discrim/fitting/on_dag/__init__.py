"""Maximum likelihood on a network's own DAG, under the constraint that f stays fixed."""
