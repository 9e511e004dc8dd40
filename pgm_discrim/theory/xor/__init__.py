"""Finding XORs in a classifier's decisions, or proving that there are none."""
