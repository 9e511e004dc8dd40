"""The scikit-learn classifiers, and the stages of their fits."""
