"""An arithmetic circuit as a ``Method``, and the choice of when one is worth building."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from threading import Event

import numpy as np

from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.circuit.arrays import LANES
from pgm_discrim.inference.circuit.building import build_circuit, has_few_zeros
from pgm_discrim.inference.ordering import Step, elimination_cells
from pgm_discrim.inference.protocol import Answer, Query, summed_over_classes
from pgm_discrim.inference.tree.propagation import aligned_lanes
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows

_TERM_NANOSECONDS = 0.25  # Evaluating one term for one row, as measured on pgmpy's networks.
_NODE_NANOSECONDS = 0.25  # Evaluating one node for one row, beside its terms, as measured on the same networks.
_VALUE_BYTES = 8  # A float64.
_CACHED_BYTES = 2**20  # A circuit with few slots takes more rows at once, while their values take no more than this.
_MAX_LANE_GROUPS = 4  # A circuit takes at most this many times ``LANES`` rows at once.
_MEMORY_MARGIN = 2  # Each thread's values count this many times against the memory limit.
_NANOSECONDS_PER_CALL = 2e7  # The time between two chances to stop.

_BUILDING_TABLE_NANOSECONDS = 300_000.0  # Building a circuit takes this long for each table.
_BUILDING_CELL_NANOSECONDS = 30.0  # Building takes this much longer for each cell of the junction tree.
_MAX_TREE_CELLS = 2**29  # A circuit of a larger tree never fitted the default memory limit.
_MAY_WIN_NANOSECONDS = 0.02  # A row's time, per cell of the tree, from which zeros may make a circuit quicker.
_WILL_WIN_NANOSECONDS = 0.2  # A row's time, per cell of the tree, from which a circuit will be quicker.
_PATIENCE_IF_SURE = 2.0  # A circuit that will win is built once the rows have cost this many times its building.
_PATIENCE_IF_UNSURE = 4.0  # A circuit that only may win waits until the rows have cost this many times its building.
_PATIENCE_GROWTH = 4.0  # Each build multiplies the next wait by this, should the rows keep changing their columns.
_MAX_PATIENCE_GROWTHS = 20  # The wait stops growing after this many builds, which keeps the power finite.
_NARROWING_FACTOR = 2  # A circuit for over this many times the rows' variables may be joined by a narrower one.
_FEW_ROWS = 32  # Fewer rows than this may lack, by chance, a leaf that later ones have.
_NEARLY_ALL = 0.8  # A circuit for more than this share of the variables takes them all, and so serves any rows.
_ONE_OFF_NANOSECONDS = 3e9  # A slower one-off query may get a circuit. It takes all variables, to serve others.
_ONE_OFF_TREE_CELLS = 2**24  # A larger tree's circuit takes over a second to build, and may then not fit.
_MAX_KEPT = 2  # Only this many of the latest circuits are kept.


class CircuitMethod:
    """Scores the rows that observe no variable beyond ``observed``. Raises ``TooLargeError`` if it cannot be built."""

    def __init__(self, tables: Sequence[Table], domain: Domain, steps: Sequence[Step], observed: Sequence[int]) -> None:
        circuit = build_circuit(tables, domain, steps, observed)
        self.observed = frozenset(observed)
        self._circuit = circuit

        groups_in_cache = _CACHED_BYTES // (_VALUE_BYTES * LANES * circuit.n_slots)
        self._n_lanes = LANES * int(np.clip(groups_in_cache, 1, _MAX_LANE_GROUPS))
        self._bytes_per_thread = _MEMORY_MARGIN * _VALUE_BYTES * self._n_lanes * circuit.n_slots
        limits.require_memory(self._bytes_per_thread, "The circuit's values", "")

        n_terms = len(circuit.sums.left)
        n_nodes = 1 + len(circuit.inputs) + len(circuit.sums.slots)
        self._row_nanoseconds = _TERM_NANOSECONDS * n_terms + _NODE_NANOSECONDS * n_nodes

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        """The time for one of these rows. Fewer than ``LANES`` rows share the time of that many."""
        return self._row_nanoseconds * max(1.0, LANES / len(evidence))

    def answer(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None, weights: Floats | None = None
    ) -> Answer:
        """The rows' scores. Rows that near underflow are passed on, as are those that rule out every class."""
        from pgm_discrim.inference.circuit.evaluation_kernels import evaluate

        circuit = self._circuit
        n_lanes = self._n_lanes
        codes = np.ascontiguousarray(evidence.codes)
        n_rows = len(evidence)
        scores = np.empty((len(circuit.roots), n_rows))
        rows_per_call = n_lanes * (1 + int(_NANOSECONDS_PER_CALL / self._row_nanoseconds / n_lanes))
        bar = current_bar()
        cancelled = Event()

        def task(first_group: int, stop_group: int) -> None:
            values = aligned_lanes(circuit.n_slots, n_lanes, np.zeros)
            least_values = np.empty(n_lanes)
            stop_row = min(stop_group * LANES, n_rows)
            for start in range(first_group * LANES, stop_row, rows_per_call):
                if cancelled.is_set():
                    return
                stop = min(start + rows_per_call, stop_row)
                evaluate(circuit, codes, start, stop, values, least_values, scores)
                bar.advance(stop - start)

        # Threads share out whole groups of lanes.
        n_groups = math.ceil(n_rows / LANES)
        most_threads = limits.current.memory // self._bytes_per_thread
        split_rows(task, n_groups, int(LANES * self._row_nanoseconds), cancel=cancelled.set, most_threads=most_threads)
        return Answer(scores if query.keep >= 0 else summed_over_classes(scores, codes))


class Circuits:
    """Decides when to build a circuit, and keeps the ones that were built.

    A circuit is built once the rows so far have cost about as much as building would, as in the ski-rental problem.
    ``variables`` are the predictors that the tables hold, and ``order`` gives an elimination order for them.
    """

    def __init__(
        self, tables: Sequence[Table], domain: Domain, variables: Collection[int], order: Callable[[], list[Step]]
    ) -> None:
        self._tables = tables
        self._domain = domain
        self._variables = np.array(sorted(variables))
        self._order = order
        self._kept: list[CircuitMethod] = []
        self._failed: list[frozenset[int]] = []  # The observed variables of each circuit that could not be built.
        self._time_spent = 0.0  # What the rows since the last build have cost, in nanoseconds.
        self._n_built = 0

    def quicker_than(self, nanoseconds: float, query: Query, evidence: Evidence) -> CircuitMethod | None:
        """A circuit that takes at most this long on each of these rows, if there is one or it is time to build one."""
        is_observed = evidence.codes.max(axis=1)[self._variables] >= 0
        observed = frozenset(self._variables[is_observed].tolist())
        covering = [circuit for circuit in self._kept if circuit.observed >= observed]
        best = min(covering, key=lambda circuit: circuit.nanoseconds(query, evidence), default=None)
        if best is not None:
            nanoseconds = min(nanoseconds, best.nanoseconds(query, evidence))

        n_rows = len(evidence)
        if query.one_off:
            if best is None:
                best = self._build_for_one_off(nanoseconds, n_rows)
        elif best is None or (n_rows >= _FEW_ROWS and len(best.observed) > _NARROWING_FACTOR * len(observed)):
            best = self._build_if_due(observed, nanoseconds, n_rows) or best

        if best is not None and best.nanoseconds(query, evidence) <= nanoseconds:
            return best
        return None

    def _build_for_one_off(self, row_nanoseconds: float, n_rows: int) -> CircuitMethod | None:
        """A circuit for all variables, if these rows alone repay it."""
        block_time = row_nanoseconds * n_rows
        is_wanted = not self._failed and block_time > _ONE_OFF_NANOSECONDS
        if is_wanted and self._tree_cells <= _ONE_OFF_TREE_CELLS and self._is_due(row_nanoseconds, block_time):
            return self._build(frozenset(self._variables.tolist()), with_leaves=False)
        return None

    def _build_if_due(self, observed: frozenset[int], row_nanoseconds: float, n_rows: int) -> CircuitMethod | None:
        """Count these rows' time as spent, and build a circuit for their variables if that makes it due."""
        self._time_spent += row_nanoseconds * n_rows
        if not self._is_due(row_nanoseconds, self._time_spent):
            return None
        if any(observed >= failed for failed in self._failed):
            return None
        return self._build(observed, with_leaves=n_rows < _FEW_ROWS)

    @cached_property
    def _tree_cells(self) -> int:
        return elimination_cells(self._order(), self._domain.sizes)

    @cached_property
    def _has_few_zeros(self) -> bool:
        return has_few_zeros(self._tables)

    def _is_due(self, row_nanoseconds: float, time_spent: float) -> bool:
        """Whether a circuit could beat this time per row, and rows have cost enough to justify building it."""
        time_for_tables = _BUILDING_TABLE_NANOSECONDS * len(self._tables)
        if time_spent < time_for_tables / 2:
            return False  # This comes first, since counting the tree's cells needs an elimination order.
        n_cells = self._tree_cells
        if n_cells > _MAX_TREE_CELLS or row_nanoseconds < _MAY_WIN_NANOSECONDS * n_cells:
            return False

        will_win = row_nanoseconds > _WILL_WIN_NANOSECONDS * n_cells
        if not will_win and self._has_few_zeros:
            return False
        patience = _PATIENCE_IF_SURE if will_win else _PATIENCE_IF_UNSURE
        patience *= _PATIENCE_GROWTH ** min(self._n_built, _MAX_PATIENCE_GROWTHS)
        building_time = time_for_tables + _BUILDING_CELL_NANOSECONDS * n_cells
        return time_spent > patience * building_time

    def _build(self, observed: frozenset[int], with_leaves: bool) -> CircuitMethod | None:
        """Build and keep a circuit for these variables, and for all leaves if asked. None if it is too large."""
        self._time_spent = 0.0
        self._n_built += 1
        if len(observed) > _NEARLY_ALL * len(self._variables):
            observed = frozenset(self._variables.tolist())
        inputs = set(observed)
        if with_leaves:
            holders = holders_of(table.scope for table in self._tables)
            inputs.update(i for i, numbers in holders.items() if len(numbers) == 1)

        try:
            circuit = CircuitMethod(self._tables, self._domain, self._order(), sorted(inputs))
        except TooLargeError:
            self._failed.append(observed)
            return None
        self._kept = [*self._kept, circuit][-_MAX_KEPT:]
        return circuit
