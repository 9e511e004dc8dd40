"""A ``LogLinear`` on a junction tree."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.inference.log_linear.expected_counts import TableCounter
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.inference.tree.junction_tree import JunctionTree
from pgm_discrim.inference.tree.propagation import Propagation
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Scope

_LARGE_TREE = (
    2**18
)  # Past this many cells and links, a row's own missing values may be much quicker to sum than the whole tree.


class TreeLogLinear:
    """The general ``LogLinear``. ``log_linear_family`` describes the arguments."""

    saturated = False

    def __init__(self, domain: Domain, free: Sequence[Scope], room: Sequence[Scope]) -> None:
        self._tree = JunctionTree(eliminate(room, domain.sizes, range(domain.n_predictors)), domain, free)
        self.layout = Layout(free, domain.sizes)
        to_tree = self._tree.projection(self.layout)
        self._projections = (to_tree, to_tree.T.tocsr())
        self._fixed = np.zeros(self._tree.size)
        self._by_counter: _ByCounter | None = None

    def can_hold(self, tables: Iterable[Table]) -> bool:
        return all(self._tree.holds(table.scope) for table in tables)

    def fixing(self, tables: Iterable[Table]) -> TreeLogLinear:
        tables, other = list(tables), copy.copy(self)
        by_counter = _ByCounter(self._tree.domain, self.layout, tables) if self._tree.work > _LARGE_TREE else None
        other._fixed, other._by_counter = self._tree.load(tables), by_counter  # noqa: SLF001
        return other

    def at(self, free: Floats, temperature: float = 1.0) -> TreeCalibration:
        to_tree, from_tree = self._projections
        propagation = Propagation(self._tree, self._fixed + to_tree @ free, temperature)
        return TreeCalibration(propagation, to_tree, from_tree, free, self._by_counter)


class _ByCounter:
    """EM's expectation by a ``TableCounter``, which need not visit the whole tree for every row."""

    def __init__(self, domain: Domain, free: Layout, fixed: Sequence[Table]) -> None:
        self._counter = TableCounter(domain, [*free.scopes, *(joint_scope(table, domain) for table in fixed)])
        self._fixed = [table.values.ravel() for table in fixed]

    def __call__(self, free: Floats, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        log_sums, counts = self._counter.count(np.concatenate([free, *self._fixed]), codes, weights)
        return log_sums, counts[: len(free)]


class TreeCalibration:
    """The ``Calibration`` of a ``TreeLogLinear``."""

    def __init__(
        self, propagation: Propagation, to_tree: Any, from_tree: Any, free: Floats, by_counter: _ByCounter | None
    ) -> None:
        self._free, self._by_counter = free, by_counter
        self._propagation, self._to_tree, self._from_tree = propagation, to_tree, from_tree
        self.domain = propagation.tree.domain
        self.log_z, self.temperature = propagation.log_z, propagation.temperature
        self.marginals: Floats = from_tree @ propagation.marginals

    def curvature(self, direction: Floats) -> Floats:
        return np.asarray(self._from_tree @ self._propagation.marginal_change(self._to_tree @ direction))

    def log_joint(self, codes: Codes) -> Floats:
        return self._propagation.log_joint(Evidence(codes))

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        if self._by_counter is not None:
            log_sums, counts = self._by_counter(self._free, codes, weights)
            return log_sums - self.log_z, counts
        log_rows, counts = self._propagation.expect(codes, weights)
        return log_rows, self._from_tree @ counts
