"""An arithmetic circuit as a ``Method``, and the choice of when one is worth building."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from threading import Event

import numpy as np

from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.circuit.arrays import LANES
from pgm_discrim.inference.circuit.building import build_circuit
from pgm_discrim.inference.ordering import Step
from pgm_discrim.inference.protocol import Answer, Query, summed_over_classes
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows

_TERM_NANOSECONDS, _NODE_NANOSECONDS = 0.25, 0.25  # For one row, as measured on pgmpy's networks.
_CACHED_BYTES, _MOST_LANES = 2**20, 4 * LANES  # A circuit with few slots takes more rows at once.
_NANOSECONDS_PER_CALL = 2e7  # Between two chances to stop.


class CircuitMethod:
    """Scores the rows that observe no variable beyond ``observed``. Raises ``TooLargeError`` if it cannot be built."""

    def __init__(self, tables: Sequence[Table], domain: Domain, steps: Sequence[Step], observed: Sequence[int]) -> None:
        self.observed = frozenset(observed)
        self._circuit = circuit = build_circuit(tables, domain, steps, observed)
        self._lanes = LANES * int(np.clip(_CACHED_BYTES // (8 * LANES * circuit.n_slots), 1, _MOST_LANES // LANES))
        self._bytes = 8 * self._lanes * circuit.n_slots
        limits.require_memory(2 * self._bytes, "The circuit's values", "")
        n_nodes = len(circuit.sums.slots) + len(circuit.inputs)
        self._nanoseconds = _TERM_NANOSECONDS * len(circuit.sums.left) + _NODE_NANOSECONDS * (n_nodes + 1)

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        codes = evidence.codes
        return self._nanoseconds * max(1.0, LANES / codes.shape[1])

    def answer(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None, weights: Floats | None = None
    ) -> Answer:
        """Rows that near underflow are passed on, as are those that rule out every class."""
        from pgm_discrim.inference.circuit.evaluation_kernels import evaluate

        codes = evidence.codes
        circuit, codes, lanes = self._circuit, np.ascontiguousarray(codes), self._lanes
        scores, bar, cancelled = np.empty((len(circuit.roots), codes.shape[1])), current_bar(), Event()
        step = lanes * (1 + int(_NANOSECONDS_PER_CALL / self._nanoseconds / lanes))

        def task(start: int, stop: int) -> None:
            room = np.zeros(circuit.n_slots * lanes + 8)
            values = room[-room.ctypes.data // 8 % 8 :][: len(room) - 8].reshape(-1, lanes)  # On whole cache lines.
            small, stop = np.empty(lanes), min(stop * LANES, codes.shape[1])
            for row in range(start * LANES, stop, step):
                if not cancelled.is_set():
                    evaluate(circuit, codes, row, min(row + step, stop), values, small, scores)
                    bar.advance(min(step, stop - row))

        n_groups, most_threads = -(-codes.shape[1] // LANES), limits.current.memory // (2 * self._bytes)
        split_rows(task, n_groups, int(LANES * self._nanoseconds), cancel=cancelled.set, most_threads=most_threads)
        return Answer(scores if query.keep >= 0 else summed_over_classes(scores, codes))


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
