"""``analyze``, ``simplify`` and ``compare``: what a whole classifier needs, and how two of them differ."""
