"""Passing messages on a junction tree, for many rows at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from threading import Event
from typing import NamedTuple, TypeAlias

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.core.lookup import select
from pgm_discrim.inference.potentials import NO_WEIGHTS, StateWeights
from pgm_discrim.inference.protocol import Posteriors, first_modes
from pgm_discrim.inference.tree.calibration_kernels import differentiate, normalize, spread
from pgm_discrim.inference.tree.junction_tree import JunctionTree
from pgm_discrim.inference.tree.lane_kernels import PASS_THROUGH, SKIPPED, collect, distribute, draw, weigh_classes
from pgm_discrim.rows.evidence import CLASS, Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope, log, logsumexp, softmax
from pgm_discrim.support.jit.kernel import is_compiled
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows

_LANES = 128  # Rows that go through the tree together. Each has a lane, its column in the array of messages.
_MAX_SCORING_LANES = 512  # Scoring takes up to this many lanes, while the messages stay in the processor's cache.
_CACHE_BYTES = 2**23  # How much of the messages is taken to stay in that cache.
_INTERPRETED_LANES = 4096  # The lanes of an interpreted kernel: enough that NumPy's cost per call is small.
_MESSAGE_BYTES = 2**25  # The most that one thread's messages may take. A larger tree gets fewer lanes.
_REPORTED_WORK = 2**15  # On a smaller tree a whole block of rows is too quick to report progress within it.
_MESSAGE_MEMORY_DIVISOR = 4  # The messages of all threads may take the memory limit divided by this.
_COLLECT_WORK_DIVISOR = 4  # In deciding on threads, a pass up alone counts as the tree's work divided by this.
_FLOAT_BYTES = 8
_CACHE_LINE_BYTES = 64
_NO_MARGINALS: Floats = np.zeros((0, 0))
_LOG_FLOOR = -640.0
"""Messages are probabilities, so underflow costs at most 1e-308 a step: nothing, to a result above e^-640."""

_Weigher: TypeAlias = Callable[[slice, Floats, Floats], None]
"""Called as ``weigh(rows, messages, mass)`` after the pass up, it sets each class's mass in a group of lanes."""


class _LaneGroup(NamedTuple):
    """Rows that went up the tree together. ``messages`` is shaped (entries, lanes), and the next group reuses it."""

    first_row: int
    width: int
    messages: Floats


def aligned_lanes(n_vectors: int, n_lanes: int, allocate: Callable[[int], Floats] = np.empty) -> Floats:
    """An array shaped (vectors, lanes) that starts on a cache line, so that no load of lanes lies across two."""
    size = n_vectors * n_lanes
    buffer = allocate(size + _CACHE_LINE_BYTES // _FLOAT_BYTES)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES // _FLOAT_BYTES
    return buffer[start : start + size].reshape(n_vectors, n_lanes)


class Propagation:
    """A distribution on a junction tree, held as p(class) and each clique's p(variable | separator).

    In that form every message is a probability, so rows need no rescaling on the way up. The few rows
    whose result nears underflow go through again in logs.

    ``potentials`` is consumed. A ``temperature`` T above 1 flattens the class weights to their T-th
    roots, and ``log_z`` becomes T · ln Σ_c Z_c^(1/T), which the solver uses to approach a sharp mixture.
    """

    def __init__(self, tree: JunctionTree, potentials: Floats, temperature: float = 1.0) -> None:
        self.tree = tree
        self.temperature = temperature
        self._root = slice(tree.size - tree.n_classes, None)
        log_messages = normalize(tree.wiring, potentials)
        class_weights = log_messages[-tree.n_classes :] / temperature
        self.log_z = temperature * float(logsumexp(class_weights))
        if self.log_z > -np.inf:
            class_weights -= class_weights.max()
            potentials[self._root] = class_weights - logsumexp(class_weights)
        self.log_conditionals = potentials

    @cached_property
    def _conditionals(self) -> Floats:
        return np.exp(self.log_conditionals)

    @cached_property
    def marginals(self) -> Floats:
        """The probability of every cell of every clique."""
        start = np.zeros(self.tree.size)
        start[self._root] = self._conditionals[self._root]
        return spread(self.tree.wiring, self._conditionals, start)

    def marginal_change(self, change: Floats) -> Floats:
        """The derivative of ``marginals`` along a change of the log-potentials, which is consumed.

        This is the product of the change with the Hessian of ``log_z``.
        """
        prior = self._conditionals[self._root]
        differentiate(self.tree.wiring, self._conditionals, change)
        change[self._root] = (change[self._root] - prior @ change[self._root]) / self.temperature
        change *= self.marginals
        return spread(self.tree.wiring, self._conditionals, change)

    def log_joint(self, evidence: Evidence) -> Floats:
        """ln p(the row's findings, class), shaped (classes, rows). A label plays no part."""
        state_weights = StateWeights.of(evidence.without_potential(CLASS)) if evidence.potentials else NO_WEIGHTS
        scores = log(self._root_messages(evidence.codes, state_weights, logs=False))
        if self._can_underflow(state_weights):
            near_underflow = scores.min(axis=0) < _LOG_FLOOR
            if near_underflow.any():
                rows = evidence.where(near_underflow).without_potential(CLASS)
                scores[:, near_underflow] = self._root_messages(rows.codes, StateWeights.of(rows), logs=True)

        if evidence.potentials:
            scores += state_weights.log_scale
        if CLASS in evidence.potentials:
            class_potential = evidence.potentials[CLASS]
            scores += class_potential.logs[class_potential.choices].T
        return scores

    def posteriors(self, variables: Scope, evidence: Evidence, logs: bool = False) -> Posteriors:
        """p(state | row) for each state of the variables in turn, and ln p(row).

        A row's label counts, but no potential on the class does. The pass down visits only the cliques on the way to
        the variables.
        """
        domain = self.tree.domain
        codes = evidence.codes
        n_rows = len(evidence)
        state_weights = StateWeights.of(evidence)
        first_states = np.cumsum([0, *domain.shape(variables)])
        states = np.zeros((first_states[-1], n_rows))
        log_rows = np.zeros(n_rows)
        weigh = self._weigher(codes, np.ones(n_rows), logs, log_rows, state_weights)

        def weigh_and_record_class(rows: slice, messages: Floats, mass: Floats) -> None:
            weigh(rows, messages, mass)
            if domain.target in variables:
                first = first_states[variables.index(domain.target)]
                states[first : first + len(mass), rows] = mass[:, : rows.stop - rows.start]

        places = self._marginal_places(variables, first_states)
        self._distribute(codes, weigh_and_record_class, logs, None, state_weights, places, states)
        log_rows += state_weights.log_scale

        near_underflow = np.isnan(log_rows)
        if near_underflow.any():
            in_logs = self.posteriors(variables, evidence.where(near_underflow), logs=True)
            states[:, near_underflow] = in_logs.states
            log_rows[near_underflow] = in_logs.log_rows
        return Posteriors(states, log_rows)

    def _marginal_places(self, variables: Scope, first_states: Ints) -> Ints:
        """For each clique, where ``distribute`` should write its variable's marginal; or PASS_THROUGH, or SKIPPED."""
        tree = self.tree
        places = np.full(len(tree.cliques), SKIPPED, dtype=np.intp)
        for i, first_state in zip(variables, first_states, strict=False):
            places[tree.home((i,))] = PASS_THROUGH if i == tree.domain.target else first_state
        for b, children in enumerate(tree.children):
            if places[b] == SKIPPED and any(places[child] != SKIPPED for child in children):
                places[b] = PASS_THROUGH
        return places

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        """EM's expectation: ln p(row) for each row, and for every cell Σ weight · p(cell | row).

        A row's label counts, if it has one. An impossible row adds nothing to the cells.
        """
        log_rows, counts = self._expect(codes, weights, logs=False)
        near_underflow = np.isnan(log_rows)
        if near_underflow.any():
            low_codes = select(codes, near_underflow)
            low_log_rows, low_counts = self._expect(low_codes, weights[near_underflow], logs=True)
            log_rows[near_underflow] = low_log_rows
            counts += low_counts
        return log_rows, counts

    def _expect(self, codes: Codes, weights: Floats, logs: bool) -> tuple[Floats, Floats]:
        """EM's expectation in one kind of arithmetic. A row that nears underflow gets NaN, and adds no counts."""
        log_rows = np.empty(len(weights))
        weigh = self._weigher(codes, np.ascontiguousarray(weights), logs, log_rows)
        counts = self._distribute(codes, weigh, logs)
        return log_rows, counts

    def _weigher(
        self, codes: Codes, weights: Floats, logs: bool, log_rows: Floats, state_weights: StateWeights = NO_WEIGHTS
    ) -> _Weigher:
        """A function that shares each row's weight among its classes, and writes ln p(row) into ``log_rows``."""
        labels = np.ascontiguousarray(self.tree.domain.labels(codes))
        floor = math.exp(_LOG_FLOOR) if not logs and self._can_underflow(state_weights) else -np.inf

        def weigh(rows: slice, messages: Floats, mass: Floats) -> None:
            weigh_classes(labels[rows], weights[rows], logs, floor, messages, mass, log_rows[rows])

        return weigh

    def fill(self, codes: Codes, rng: np.random.Generator | None) -> Codes:
        """The rows with their missing values, the class included, drawn jointly; or without ``rng``, each at its mode.

        An impossible row is left as it is.
        """
        domain = self.tree.domain
        filled = codes.copy()
        is_incomplete = codes.min(axis=0) < 0
        log_joint = self.log_joint(Evidence(select(codes, is_incomplete)))
        scores = given_labels(log_joint, domain.labels(codes)[is_incomplete])
        is_possible = scores.max(axis=0) > -np.inf

        to_fill = is_incomplete.copy()
        to_fill[is_incomplete] = is_possible
        rows = codes[:, to_fill]
        log_joint = log_joint[:, is_possible]
        posteriors = softmax(scores[:, is_possible])

        if rng is None:
            rows[domain.target] = first_modes(posteriors)
            filled[:, to_fill] = self._modes(rows, log_joint, posteriors)
        else:
            cumulative = posteriors.cumsum(axis=0)
            thresholds = rng.random(cumulative.shape[1]) * cumulative[-1]
            rows[domain.target] = (cumulative <= thresholds).sum(axis=0)
            filled[:, to_fill] = self._draw(rows, log_joint, rng)
        return filled

    def _modes(self, codes: Codes, log_joint: Floats, posteriors: Floats) -> Codes:
        """The rows with each missing predictor at its most probable state."""
        filled = codes.copy()
        for rows, logs in self._by_arithmetic(log_joint):
            modes = codes.compress(rows, axis=1)
            weigh = partial(_weigh_by_posteriors, posteriors[:, rows])
            self._distribute(select(codes, rows), weigh, logs, modes)
            filled[:, rows] = modes
        return filled

    def _draw(self, codes: Codes, log_joint: Floats, rng: np.random.Generator) -> Codes:
        """The rows, whose classes are given, with their missing predictors drawn jointly."""
        filled = codes.copy()
        for rows, logs in self._by_arithmetic(log_joint):
            drawn = codes.compress(rows, axis=1)
            labels = self.tree.domain.labels(drawn)
            for first_row, width, messages in self._lane_groups(drawn, NO_WEIGHTS, logs, 0, drawn.shape[1]):
                uniforms = rng.random((width, len(self.tree.cliques)))
                draw(self.tree.wiring, self._values(logs), logs, first_row, messages, uniforms, labels, drawn)
            filled[:, rows] = drawn
        return filled

    def _values(self, logs: bool) -> Floats:
        """The conditionals, as logarithms or as probabilities."""
        return self.log_conditionals if logs else self._conditionals

    @cached_property
    def _least_log(self) -> float:
        """A lower bound on the logarithm of any row's probability, unless that probability is zero."""
        finite = np.where(self.log_conditionals > -np.inf, self.log_conditionals, 0.0)
        least_by_clique = np.minimum.reduceat(finite, self.tree.wiring.first_cell[:-1])
        return float(least_by_clique.sum())

    def _can_underflow(self, state_weights: StateWeights) -> bool:
        return self._least_log + state_weights.least_log < _LOG_FLOOR

    def _by_arithmetic(self, log_joint: Floats) -> Iterator[tuple[Mask, bool]]:
        """The rows that are safe in probabilities, and then those that need logarithms, each with its ``logs``."""
        needs_logs = (log_joint.min(axis=0) < _LOG_FLOOR) & (self._least_log < _LOG_FLOOR)
        if not needs_logs.all():
            yield ~needs_logs, False
        if needs_logs.any():
            yield needs_logs, True

    def _lane_groups(
        self,
        codes: Codes,
        state_weights: StateWeights,
        logs: bool,
        start: int,
        stop: int,
        cancelled: Event | None = None,
        max_lanes: int = _LANES,
    ) -> Iterator[_LaneGroup]:
        """Pass the rows from ``start`` to ``stop`` up the tree, one group of lanes at a time."""
        memory_per_thread = limits.current.memory // (_MESSAGE_MEMORY_DIVISOR * limits.current.threads)
        lanes_in_memory = min(_MESSAGE_BYTES, memory_per_thread) // (_FLOAT_BYTES * self.tree.n_entries)
        vector_indices, weights = state_weights.for_tree(logs)
        messages = np.empty((0, 0))
        row = start
        while row < stop:
            if cancelled is not None and cancelled.is_set():
                return
            # The kernel may go over to machine code between two groups.
            best_lanes = max_lanes if is_compiled(collect) else _INTERPRETED_LANES
            n_lanes = max(1, min(best_lanes, stop - start, lanes_in_memory))
            if n_lanes != messages.shape[1]:
                messages = aligned_lanes(self.tree.n_entries, n_lanes)
            width = min(n_lanes, stop - row)
            collect(self.tree.wiring, self._values(logs), logs, codes, row, width, messages, vector_indices, weights)
            yield _LaneGroup(row, width, messages)
            row += width

    def _root_messages(self, codes: Codes, state_weights: StateWeights, logs: bool) -> Floats:
        """p(the row's findings, class), or with ``logs`` its logarithm, shaped (classes, rows)."""
        tree = self.tree
        codes = np.ascontiguousarray(codes)
        n_rows = codes.shape[1]
        if n_rows == 1:
            messages = np.empty((tree.n_entries, 1))
            vector_indices, weights = state_weights.for_tree(logs)
            collect(tree.wiring, self._values(logs), logs, codes, 0, 1, messages, vector_indices, weights)
            return messages[-tree.n_classes :]

        root_messages = np.empty((tree.n_classes, n_rows))
        cancelled = Event()
        bar = current_bar()
        reports_progress = tree.work > _REPORTED_WORK
        lanes_in_cache = min(_MAX_SCORING_LANES, _CACHE_BYTES // (_FLOAT_BYTES * tree.n_entries))
        max_lanes = _LANES * max(1, lanes_in_cache // _LANES)

        def task(start: int, stop: int) -> None:
            groups = self._lane_groups(codes, state_weights, logs, start, stop, cancelled, max_lanes)
            for row, width, messages in groups:
                root_messages[:, row : row + width] = messages[-tree.n_classes :, :width]
                if reports_progress:
                    bar.advance(width)

        split_rows(task, n_rows, tree.work // _COLLECT_WORK_DIVISOR, cancel=cancelled.set)
        return root_messages

    def _distribute(
        self,
        codes: Codes,
        weigh: _Weigher,
        logs: bool,
        modes: Codes | None = None,
        state_weights: StateWeights = NO_WEIGHTS,
        places: Ints | None = None,
        marginals: Floats = _NO_MARGINALS,
    ) -> Floats:
        """Pass the rows up the tree and down again, and give each cell's share of their mass.

        Any ``modes`` get each variable's most probable state. With ``places``, no shares are summed, and ``marginals``
        is written instead, as the kernel ``distribute`` describes.
        """
        tree = self.tree
        codes = np.ascontiguousarray(codes)
        values = self._values(logs)
        vector_indices, weights = state_weights.for_tree(logs)
        n_counts = tree.size if places is None else 0
        if places is None:
            places = np.full(len(tree.cliques), PASS_THROUGH, np.intp)
        if modes is None:
            modes = codes[:0].copy()
        cancelled = Event()

        def task(start: int, stop: int) -> Floats:
            counts = np.zeros(n_counts)
            for row, width, messages in self._lane_groups(codes, state_weights, logs, start, stop, cancelled):
                mass = np.zeros_like(messages)
                weigh(slice(row, row + width), messages, mass[-tree.n_classes :])
                distribute(
                    tree.wiring,
                    values,
                    logs,
                    codes,
                    row,
                    width,
                    messages,
                    mass,
                    counts,
                    modes,
                    vector_indices,
                    weights,
                    places,
                    marginals,
                )
            return counts

        counts_by_thread = split_rows(task, codes.shape[1], tree.work, cancel=cancelled.set)
        return np.asarray(sum(counts_by_thread))


def _weigh_by_posteriors(posteriors: Floats, rows: slice, _messages: Floats, mass: Floats) -> None:
    """Give each class of each lane its posterior as its mass. With ``posteriors`` bound, this is a ``_Weigher``."""
    mass[:, : rows.stop - rows.start] = posteriors[:, rows]
