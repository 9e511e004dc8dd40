"""``moral_graph``: the graph over the predictors that a classifier is Markov to (Section 3.5)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx

from pgm_discrim.core.graphs import Graph
from pgm_discrim.model.adapters.pgmpy.log_odds import network_graph
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, target_or_outcome
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.support.signals import interruptible


@interruptible
def moral_graph(model: Any, target: Hashable | None = None, predictors: Iterable[Hashable] | None = None) -> Graph:
    """The undirected graph over the predictors that the model is Markov to, given the class.

    Parameters
    ----------
    model
        A pgmpy model or a pyAgrum ``BayesNet``. It needs no tables: a ``DAG`` will do, and a ``PDAG`` gives the
        graph that all DAGs of its class share. A ``MAG`` or ``ADMG`` is refused unless its edges are plain arrows.
        A ``MarkovClassifier``, a fitted estimator or a function gives the graph of its tables.
    target
        The class variable, which is left out of the graph. A network or a graph needs it.
    predictors
        The variables of a network to keep; the rest are summed out. By default, all but ``model.latents``.

    Returns
    -------
    networkx.Graph
        A node per predictor. An edge has ``moral=True`` if it was added between two parents of a child, and
        ``summed_out=True`` if it was added between the neighbours of variables that were summed out.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 3.5.

    Examples
    --------
    >>> graph = pgd.moral_graph(pgd.example_network("asia"), target="smoke")
    >>> [(a, b) for a, b, moral in graph.edges(data="moral") if moral]
    [('tub', 'lung'), ('bronc', 'either')]
    """
    if has_graph(model):
        return network_graph(model, target_or_outcome(model, target), predictors)
    graph = subject_of(model, target, predictors).graph()
    nx.set_edge_attributes(graph, {edge: {"moral": False, "summed_out": False} for edge in graph.edges})
    return graph
