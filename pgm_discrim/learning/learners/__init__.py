"""Ways to learn f and its structure from labelled rows, behind the ``Learner`` protocol."""
