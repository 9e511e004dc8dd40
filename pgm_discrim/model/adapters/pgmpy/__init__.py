"""Conversions from and to pgmpy's models."""
