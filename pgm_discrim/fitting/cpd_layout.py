"""A Bayesian network's CPDs as one vector of logarithms."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.lookup import Layout
from pgm_discrim.inference import Distribution
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.network import FEWER_PARENTS, Cpd, Network, by_child
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.support.arrays import Floats, Ints, Mask, log
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount

_BYTES_PER_CELL = 400
"""The memory for each cell, over all the vectors that a fit holds at once, EM's history included."""
_UNDERFLOW = 1e-300
"""A count below this may have lost digits."""
_LEAST_TOTAL = _UNDERFLOW / np.finfo(float).eps
"""A column whose counts sum to more than this is safe to normalise: beside it, a count that underflowed is rounding."""
_LEAST_LOG = -699.0
"""About the lowest log-probability that pgmpy's tables hold."""


class CpdLayout:
    """Where each CPD's cells stand in a vector. A *column* is one distribution: a child's, at one state of its parents.

    Attributes
    ----------
    network
        The network whose cells these are.
    domain
        Its nodes, with the ``target`` last.
    scopes
        Each CPD's parents and then its child, so that a column's cells are neighbours. Parents' CPDs come first.
    layout
        The tables' places in the vector.
    starts, column
        Each column's first cell, and each cell's column.
    """

    def __init__(self, network: Network, target: Hashable) -> None:
        self.network = network
        predictors = {node: network.states(node) for node in network.nodes if node != target}
        domain = Domain.join(StateSpace.of(predictors), target, network.states(target))
        self.domain = domain
        in_order = (network.cpds[node] for node in nx.topological_sort(network.dag))
        self.scopes = [domain.scope([*cpd.parents, cpd.child]) for cpd in in_order]

        n_cells = sum(map(domain.cells, self.scopes))
        domain.require_tables(self.scopes, 1, FEWER_PARENTS)
        require_memory(_BYTES_PER_CELL * n_cells, f"A fit of CPDs with {amount(n_cells)} cells", FEWER_PARENTS)
        self.layout = Layout(self.scopes, domain.sizes)

        child_sizes = [domain.sizes[scope[-1]] for scope in self.scopes]
        columns_per_cpd = [domain.cells(scope[:-1]) for scope in self.scopes]
        column_lengths = np.repeat(child_sizes, columns_per_cpd)
        self.starts = np.cumsum(column_lengths) - column_lengths
        self.column: Ints = np.repeat(np.arange(len(column_lengths)), column_lengths)

    @property
    def in_order(self) -> list[Cpd]:
        """The network's CPDs, in the order of ``scopes``."""
        return [self.network.cpds[self.domain.variables[scope[-1]]] for scope in self.scopes]

    def views(self, cells: NDArray[Any]) -> list[NDArray[Any]]:
        """The vector as one array per CPD, with an axis for each variable of its scope. They share its memory."""
        return [
            cells[place].reshape(shape) for place, shape in zip(self.layout.slices(), self.layout.shapes, strict=True)
        ]

    def totals(self, cells: Floats) -> Floats:
        """For each cell, the sum of its column."""
        return np.asarray(np.add.reduceat(cells, self.starts)[self.column])

    def normalized(self, logs: Floats) -> Floats:
        """The logarithms, shifted so that each column sums to 1."""
        peaks = np.maximum.reduceat(logs, self.starts)
        peaks[peaks == -np.inf] = 0.0
        scaled_sums = np.add.reduceat(np.exp(logs - peaks[self.column]), self.starts)
        log_sums = log(scaled_sums) + peaks
        return np.asarray(logs - log_sums[self.column])

    def randomized(self, logs: Floats, tables: Collection[int], rng: np.random.Generator) -> Floats:
        """The log-CPDs, with random columns in those at these places in ``scopes``."""
        random_logs = self.normalized(rng.normal(size=len(logs)))
        return np.where(self.cells(tables), random_logs, logs)

    def from_counts(self, counts: Floats, otherwise: Floats, prior: Floats | None = None) -> Floats:
        """The logarithms of the most likely CPDs for these counts. A column with no count keeps those in ``otherwise``.

        ``prior`` is the part of the counts that follows ``otherwise``. Where that underflowed, as it does for a tiny
        entry under unlikely parents, the cell keeps its share of the column's prior, worked out in logarithms.
        """
        totals = self.totals(counts)
        is_reached = totals > _LEAST_TOTAL
        totals = np.where(is_reached, totals, 1.0)
        logs = log(counts / totals)
        if prior is not None:
            from_prior = otherwise + log(self.totals(prior) / totals)
            floor = np.minimum(otherwise, _LEAST_LOG)
            logs = np.where(counts < _UNDERFLOW, np.maximum(from_prior, floor), logs)
        return np.where(is_reached, logs, otherwise)

    def cells(self, tables: Collection[int]) -> Mask:
        """Which cells of the vector belong to the CPDs at these places in ``scopes``."""
        is_chosen = np.isin(np.arange(len(self.scopes)), list(tables))
        return self.layout.per_cell(is_chosen) > 0

    def probabilities(self, smoothing: float = 0.0) -> Floats:
        """The network's own numbers as a vector, after any smoothing."""
        cells = np.empty(self.layout.size)
        for cpd, view in zip(self.in_order, self.views(cells), strict=True):
            values = cpd.smoothed_values(smoothing) if smoothing else cpd.values
            view[...] = np.moveaxis(values, 0, -1)
        return cells

    def unpack(self, logs: Floats) -> list[Cpd]:
        """A vector of logarithms as CPDs without counts, in the order of ``scopes``."""
        cpds = []
        for cpd, values in zip(self.in_order, self.views(np.exp(logs)), strict=True):
            child_first = np.moveaxis(values, -1, 0)
            cpds.append(Cpd(cpd.variables, np.ascontiguousarray(child_first)))
        return cpds

    def distribution(self, logs: Floats) -> Distribution:
        """The network with this vector's numbers as a classifier over ``domain``, in which no node is latent."""
        network = Network(self.domain, by_child(self.unpack(logs)))
        return MarkovClassifier.from_pgmpy(network, self.domain.target_name).coded
