"""A ``LogLinear`` on a junction tree."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.domain import Domain
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.inference.junction_tree import JunctionTree
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.inference.propagation import Propagation
from pgm_discrim.support.arrays import Codes, Floats, Scope


class TreeLogLinear:
    """The general ``LogLinear``. ``log_linear`` describes the arguments."""

    saturated = False

    def __init__(self, domain: Domain, free: Sequence[Scope], room: Sequence[Scope]) -> None:
        self._tree = JunctionTree(eliminate(room, domain.sizes, range(domain.n_predictors)), domain, free)
        self.layout = Layout(free, domain.sizes)
        to_tree = self._tree.projection(self.layout)
        self._projections = (to_tree, to_tree.T.tocsr())
        self._fixed = np.zeros(self._tree.size)

    def can_hold(self, tables: Iterable[Table]) -> bool:
        return all(self._tree.holds(table.scope) for table in tables)

    def fixing(self, tables: Iterable[Table]) -> TreeLogLinear:
        other = copy.copy(self)
        other._fixed = self._tree.load(tables)  # noqa: SLF001
        return other

    def at(self, free: Floats, temperature: float = 1.0) -> TreeCalibration:
        to_tree, from_tree = self._projections
        return TreeCalibration(Propagation(self._tree, self._fixed + to_tree @ free, temperature), to_tree, from_tree)


class TreeCalibration:
    """The ``Calibration`` of a ``TreeLogLinear``."""

    def __init__(self, propagation: Propagation, to_tree: Any, from_tree: Any) -> None:
        self._propagation, self._to_tree, self._from_tree = propagation, to_tree, from_tree
        self.domain = propagation.tree.domain
        self.log_z, self.temperature = propagation.log_z, propagation.temperature
        self.marginals: Floats = from_tree @ propagation.marginals

    def curvature(self, direction: Floats) -> Floats:
        return np.asarray(self._from_tree @ self._propagation.marginal_change(self._to_tree @ direction))

    def log_joint(self, codes: Codes) -> Floats:
        return self._propagation.log_joint(codes)

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        log_rows, counts = self._propagation.expect(codes, weights)
        return log_rows, self._from_tree @ counts
