"""Learning an f that has a curve for each number."""
