"""The paper: checks of the Markov property, clique terms, capacity, XORs and representation."""
