"""``analyze``: the report on a whole classifier."""
