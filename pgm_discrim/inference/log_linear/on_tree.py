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

# Past this many cells and links, a row's own missing values may be much quicker to sum than the whole tree.
_LARGE_TREE = 2**18


class TreeLogLinear:
    """A ``LogLinear`` with free tables on any scopes.

    ``free`` lists those scopes. The tree is built on the scopes in ``room``, which cover the free and the fixed tables.
    """

    saturated = False

    def __init__(self, domain: Domain, free: Sequence[Scope], room: Sequence[Scope]) -> None:
        self._tree = JunctionTree(eliminate(room, domain.sizes, range(domain.n_predictors)), domain, free)
        self.layout = Layout(free, domain.sizes)
        self._to_tree = self._tree.projection(self.layout)
        self._from_tree = self._to_tree.T.tocsr()
        self._fixed = np.zeros(self._tree.size)
        self._row_counter: _RowCounter | None = None

    def can_hold(self, tables: Iterable[Table]) -> bool:
        return all(self._tree.holds(table.scope) for table in tables)

    def fixing(self, tables: Iterable[Table]) -> TreeLogLinear:
        family = copy.copy(self)
        TreeLogLinear._fix(family, list(tables))
        return family

    def _fix(self, tables: Sequence[Table]) -> None:
        """Take these fixed tables in place of the present ones."""
        is_large = self._tree.work > _LARGE_TREE
        self._row_counter = _RowCounter(self._tree.domain, self.layout, tables) if is_large else None
        self._fixed = self._tree.load(tables)

    def at(self, free: Floats, temperature: float = 1.0) -> TreeCalibration:
        propagation = Propagation(self._tree, self._fixed + self._to_tree @ free, temperature)
        return TreeCalibration(propagation, self._to_tree, self._from_tree, free, self._row_counter)


class _RowCounter:
    """EM's expectation by a ``TableCounter``, which need not visit the whole tree for every row."""

    def __init__(self, domain: Domain, free: Layout, fixed: Sequence[Table]) -> None:
        self._counter = TableCounter(domain, [*free.scopes, *(joint_scope(table, domain) for table in fixed)])
        self._fixed = [table.values.ravel() for table in fixed]

    def __call__(self, free: Floats, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        """Each row's logarithm of its unnormalised probability, and the free cells' expected counts."""
        log_sums, counts = self._counter.count(np.concatenate([free, *self._fixed]), codes, weights)
        return log_sums, counts[: len(free)]


class TreeCalibration:
    """The ``Calibration`` of a ``TreeLogLinear``.

    The sparse matrix ``to_tree`` copies the free cells into the tree's cells, and ``from_tree`` sums those back.
    """

    def __init__(
        self, propagation: Propagation, to_tree: Any, from_tree: Any, free: Floats, row_counter: _RowCounter | None
    ) -> None:
        self._propagation = propagation
        self._to_tree = to_tree
        self._from_tree = from_tree
        self._free = free
        self._row_counter = row_counter
        self.domain = propagation.tree.domain
        self.log_z = propagation.log_z
        self.temperature = propagation.temperature
        self.marginals: Floats = from_tree @ propagation.marginals

    def curvature(self, direction: Floats) -> Floats:
        return np.asarray(self._from_tree @ self._propagation.marginal_change(self._to_tree @ direction))

    def log_joint(self, codes: Codes) -> Floats:
        return self._propagation.log_joint(Evidence(codes))

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        if self._row_counter is not None:
            log_sums, counts = self._row_counter(self._free, codes, weights)
            return log_sums - self.log_z, counts
        log_rows, counts = self._propagation.expect(codes, weights)
        return log_rows, self._from_tree @ counts
