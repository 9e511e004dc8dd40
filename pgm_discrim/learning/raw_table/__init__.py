"""Learning the states, bins, labels and weights of a raw training table."""
