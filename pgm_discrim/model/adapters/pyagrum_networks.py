"""Reading a pyAgrum ``BayesNet`` through its own methods, so that pyAgrum need not be installed."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any

import networkx as nx
import pandas as pd

from pgm_discrim.core.graphs import Graph
from pgm_discrim.rows.domain import bin_states, checked_states
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.libraries import class_names
from pgm_discrim.support.limits import require_memory, require_table

_SIZE_ADVICE = (
    "Noisy-or and aggregator tables are written out in full, so split a node's parents among intermediate nodes"
)
"""What an error advises when the tables are too large."""
_BYTES_PER_CELL = 24
"""What the memory check allows for each cell of a table: three floats, for working copies."""


def is_bayes_net(model: object) -> bool:
    """Whether ``model`` is a pyAgrum ``BayesNet``."""
    return "BayesNet" in class_names(model, "pyagrum")


def bayes_net_dag(network: Any) -> Graph:
    """The network's arrows as a directed networkx graph, with the variables' names in the order of their ids."""
    names = {node: network.variable(node).name() for node in sorted(network.nodes())}
    dag: Graph = nx.DiGraph()
    dag.add_nodes_from(names.values())
    dag.add_edges_from((names[tail], names[head]) for tail, head in sorted(network.arcs()))
    return dag


def bayes_net_states(network: Any) -> dict[Hashable, tuple[Hashable, ...]]:
    """Each variable's states: text for labels, numbers for ranges and lists of numbers, and intervals for bins."""
    variables = map(network.variable, sorted(network.nodes()))
    return {variable.name(): checked_states(variable.name(), _states(variable)) for variable in variables}


def _states(variable: Any) -> list[Any]:
    """The states of one pyAgrum variable, according to its kind."""
    kind = variable.stype()
    if kind in ("Range", "Integer"):
        return [int(label) for label in variable.labels()]
    if kind == "NumericalDiscrete":
        return [variable.numerical(i) for i in range(variable.domainSize())]  # Its labels are rounded.
    if kind != "Discretized":
        return list(variable.labels())
    ticks = variable.ticks()
    if variable.isEmpirical():  # The end bins also take the numbers beyond the ticks.
        return bin_states(ticks[1:-1])
    return [pd.Interval(low, high, "both" if high == ticks[-1] else "left") for low, high in pairwise(ticks)]


def bayes_net_cpds(network: Any) -> Iterator[tuple[tuple[Hashable, ...], Floats]]:
    """Each node's table: its variables, the child first, and its probabilities with an axis for each in that order."""
    tables = [network.cpt(node) for node in sorted(network.nodes())]

    # A noisy-or or aggregator table stores no cells, so a small network can stand for more than memory holds.
    cell_counts = [math.prod(table.shape) for table in tables]
    for table, n_cells in zip(tables, cell_counts, strict=True):
        require_table(n_cells, 1, table.names, _SIZE_ADVICE)
    require_memory(_BYTES_PER_CELL * sum(cell_counts), f"A set of {len(tables):,} tables", _SIZE_ADVICE)

    for table in tables:
        yield tuple(table.names), _values(table)


def _values(table: Any) -> Floats:
    """A table's cells, with its axes in the order of its variables.

    They are first copied into an ordinary table. On a noisy-or or aggregator table, ``toarray`` in pyAgrum 3.3.1
    returns uninitialised memory.
    """
    dense = type(table)()
    for axis in range(table.nbrDim()):
        dense.add(table.variable(axis))
    dense.fillWith(table)
    values: Floats = dense.toarray().T  # pyAgrum's axes run from the last variable to the first.
    return values
