"""The report of ``analyze``: its findings, and their text and HTML."""
