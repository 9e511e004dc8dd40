"""The ``pgm-discrim`` command."""
