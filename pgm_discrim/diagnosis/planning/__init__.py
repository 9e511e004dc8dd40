"""What to decide, and what to test first."""
