"""Edits that need no data: a finding or a risk factor from a paper, removing nodes, and changing states."""
