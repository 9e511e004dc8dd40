"""Sections of sentences, tables and graphs, as text and as HTML. Nothing here knows any one report."""
