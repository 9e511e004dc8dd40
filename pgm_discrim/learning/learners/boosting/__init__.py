"""Boosted trees confined to the cliques of a graph, and the choices around them."""
