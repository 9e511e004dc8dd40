"""What a graph or a function can decide, and why it decided as it did."""
