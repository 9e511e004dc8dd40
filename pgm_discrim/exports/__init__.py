"""Models for use without Python: a page to click on, ONNX and SQL."""
