"""Measurements of speed, memory and accuracy beside other tools. Run them with ``make benchmark``."""
