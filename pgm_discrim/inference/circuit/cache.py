"""When a circuit is worth building, and the few that have been built."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np

from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.circuit.method import CircuitMethod
from pgm_discrim.inference.ordering import Step
from pgm_discrim.inference.protocol import Query
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence

_BUILDING_TABLE, _BUILDING_CELL = 300_000.0, 30.0  # Nanoseconds per table, and per cell of the junction tree.
_MOST_CELLS = 2**29  # A circuit of a larger tree never fitted the default memory limit.
_LEAST_WORK, _SURE_WORK = 0.02, 0.2  # A row's nanoseconds per cell of the tree, at which a circuit may and will win.
_FEW_ROWS = 32  # So few rows may lack, by chance, a leaf that later ones have.
_NEARLY_ALL = 0.8  # A circuit for so many of the variables takes them all, and so serves any rows.
_ONE_OFF = 3e9  # Nanoseconds past which a one-off query may get a circuit. It takes all variables, to serve others.
_ONE_OFF_CELLS = 2**24  # A larger tree's circuit takes over a second to build, and may then not fit.
_MOST_KEPT = 2


class Circuits:
    """Builds a circuit once the rows so far have cost about as much as that would, as in the ski-rental problem."""

    def __init__(
        self, tables: Sequence[Table], domain: Domain, variables: Collection[int], order: Callable[[], list[Step]]
    ) -> None:
        self._tables, self._domain, self._variables, self._order = tables, domain, np.array(sorted(variables)), order
        self._kept: list[CircuitMethod] = []
        self._failed: list[frozenset[int]] = []
        self._spent, self._n_built = 0.0, 0  # Each build waits longer, should the rows keep changing their columns.

    def quicker_than(self, nanoseconds: float, query: Query, evidence: Evidence) -> CircuitMethod | None:
        """A circuit that takes less than so long on each of these rows, if there is one or it is time to build one."""
        codes = evidence.codes
        observed = frozenset(self._variables[codes.max(axis=1)[self._variables] >= 0].tolist())
        covering = [own for own in self._kept if own.observed >= observed]
        best = min(covering, key=lambda own: own.nanoseconds(query, evidence), default=None)
        if best is not None:
            nanoseconds = min(nanoseconds, best.nanoseconds(query, evidence))
        if query.one_off:
            cost = nanoseconds * codes.shape[1]
            wanted = best is None and not self._failed and cost > _ONE_OFF
            if wanted and self._cells <= _ONE_OFF_CELLS and self._is_due(nanoseconds, cost):
                best = self._built(frozenset(self._variables.tolist()), False)
        elif best is None or (codes.shape[1] >= _FEW_ROWS and len(best.observed) > 2 * len(observed)):
            self._spent += nanoseconds * codes.shape[1]
            if self._is_due(nanoseconds, self._spent) and not any(observed >= failed for failed in self._failed):
                best = self._built(observed, codes.shape[1] < _FEW_ROWS) or best
        return best if best is not None and best.nanoseconds(query, evidence) <= nanoseconds else None

    @cached_property
    def _cells(self) -> int:
        return sum(self._domain.cells((i, *rest)) for i, rest in self._order())

    def _is_due(self, nanoseconds: float, spent: float) -> bool:
        least = _BUILDING_TABLE * len(self._tables)
        if spent < least / 2:
            return False
        if (cells := self._cells) > _MOST_CELLS or nanoseconds < _LEAST_WORK * cells:
            return False
        patience = (2.0 if nanoseconds > _SURE_WORK * cells else 4.0) * 4.0 ** min(self._n_built, 20)
        return spent > patience * (least + _BUILDING_CELL * cells)

    def _built(self, observed: frozenset[int], with_leaves: bool) -> CircuitMethod | None:
        holders, self._spent = holders_of(table.scope for table in self._tables), 0.0
        leaves = {i for i, held in holders.items() if len(held) == 1 and with_leaves}
        if len(observed) > _NEARLY_ALL * len(self._variables):
            observed = frozenset(self._variables.tolist())
        self._n_built += 1
        with contextlib.suppress(TooLargeError):
            circuit = CircuitMethod(self._tables, self._domain, self._order(), sorted(observed | leaves))
            self._kept = [*self._kept, circuit][-_MOST_KEPT:]
            return circuit
        self._failed.append(observed)
        return None
