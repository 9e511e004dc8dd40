"""``evaluate``: how a model does on cases whose class is known."""
