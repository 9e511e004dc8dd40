"""Conversion of fitted scikit-learn classifiers."""
