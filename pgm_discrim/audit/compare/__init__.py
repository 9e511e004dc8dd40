"""``compare``: the report on two classifiers."""
