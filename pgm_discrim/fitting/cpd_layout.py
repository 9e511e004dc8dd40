"""A Bayesian network's CPDs as one vector of logarithms."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import arranged
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.log_odds import cpd_distribution
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Ints, Mask, Scope, log
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount

_BYTES_PER_CELL = 400  # The vectors over all cells that a fit holds at once, EM's history included.
_UNDERFLOW, _LEAST_LOG = 1e-300, -699.0  # A count that may have lost digits, and about the least that pgmpy holds.


class CpdLayout:
    """Where each CPD's cells stand in a vector. A *column* is one distribution: a child's, at one state of its parents.

    Parameters
    ----------
    parents
        Each variable's parents, by name.

    Attributes
    ----------
    scopes
        Each CPD's parents and then its child, so that a column's cells are neighbours. Parents' CPDs come first.
    layout
        The tables' places in the vector.
    starts, column
        Each column's first cell, and each cell's column.
    """

    def __init__(self, domain: Domain, parents: Mapping[Hashable, Sequence[Hashable]]) -> None:
        above = {domain.positions[name]: [domain.positions[p] for p in own] for name, own in parents.items()}
        dag: nx.DiGraph[int] = nx.DiGraph()
        dag.add_nodes_from(above)
        dag.add_edges_from((parent, child) for child, own in above.items() for parent in own)
        self.domain, self.scopes = domain, [(*above[i], i) for i in nx.topological_sort(dag)]
        way_out, cells = "Use a DAG with fewer parents, or fewer states", sum(map(domain.cells, self.scopes))
        domain.require_tables(self.scopes, 1, way_out)
        require_memory(_BYTES_PER_CELL * cells, f"A fit of CPDs with {amount(cells)} cells", way_out)
        self.layout = Layout(self.scopes, domain.sizes)
        lengths = np.repeat(
            [domain.sizes[scope[-1]] for scope in self.scopes], [domain.cells(scope[:-1]) for scope in self.scopes]
        )
        self.starts = np.cumsum(lengths) - lengths
        self.column: Ints = np.repeat(np.arange(len(lengths)), lengths)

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
        return np.asarray(logs - log_sums(logs, self.starts, self.column)[self.column])

    def from_counts(self, counts: Floats, otherwise: Floats, prior: Floats | None = None) -> Floats:
        """The most likely CPDs for these counts. A column with no count keeps its values in ``otherwise``.

        ``prior`` is the part of the counts that follows ``otherwise``. Where that underflowed, as it does for a tiny
        entry under unlikely parents, the cell keeps its share of the column's prior, worked out in logarithms.
        """
        totals = self.totals(counts)
        reached = totals > _UNDERFLOW / np.finfo(float).eps
        totals = np.where(reached, totals, 1.0)
        logs = log(counts / totals)
        if prior is not None:
            shrunk = np.maximum(otherwise + log(self.totals(prior) / totals), np.minimum(otherwise, _LEAST_LOG))
            logs = np.where(counts < _UNDERFLOW, shrunk, logs)
        return np.where(reached, logs, otherwise)

    def cells(self, tables: Collection[int]) -> Mask:
        """Which cells of the vector belong to these CPDs."""
        return self.layout.per_cell(np.isin(np.arange(len(self.scopes)), list(tables))) > 0

    def pack(self, cpds: Iterable[tuple[Scope, Floats]]) -> Floats:
        """The vector of CPDs that are given as (scope, probabilities), with the child first. Others are uniform."""
        logs = self.normalized(np.zeros(self.layout.size))
        places = {scope[-1]: (scope, view) for scope, view in zip(self.scopes, self.views(logs), strict=True)}
        for scope, values in cpds:
            own, view = places[scope[0]]
            view[...] = log(arranged(values, scope, own))
        return logs

    def unpack(self, logs: Floats) -> list[tuple[Scope, Floats]]:
        """The inverse of ``pack``."""
        tables = zip(self.scopes, self.views(np.exp(logs)), strict=True)
        return [
            ((scope[-1], *scope[:-1]), np.ascontiguousarray(np.moveaxis(values, -1, 0))) for scope, values in tables
        ]

    def distribution(self, logs: Floats) -> Distribution:
        """The network as a classifier, over the same positions."""
        return cpd_distribution(self.domain, self.unpack(logs), self.domain.target_name, 0.0)


def log_sums(logs: Floats, starts: Ints, column: Ints) -> Floats:
    """The logarithm of each column's sum."""
    peaks = np.maximum.reduceat(logs, starts)
    peaks[peaks == -np.inf] = 0.0
    return np.asarray(log(np.add.reduceat(np.exp(logs - peaks[column]), starts)) + peaks)
