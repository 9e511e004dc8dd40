"""``MarkovClassifier``, the ``Network`` type, the reader of model arguments, and other libraries' models."""
