"""Conversions to and from pgmpy, pyAgrum, scikit-learn, boosted trees and plain callables."""
