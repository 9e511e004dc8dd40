"""An arithmetic circuit as a ``Method``."""

from __future__ import annotations

from collections.abc import Sequence
from threading import Event

import numpy as np

from pgm_discrim.core.table import Table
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
