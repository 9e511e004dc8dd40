"""Passing messages on a junction tree, for many rows at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from threading import Event

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.core.lookup import select
from pgm_discrim.inference.potentials import NO_WEIGHTS, StateWeights
from pgm_discrim.inference.tree.calibration_kernels import differentiate, normalize, spread
from pgm_discrim.inference.tree.junction_tree import JunctionTree
from pgm_discrim.inference.tree.lane_kernels import PASSED, SKIPPED, collect, distribute, draw, weigh_classes
from pgm_discrim.rows.evidence import CLASS, Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope, log, logsumexp, softmax
from pgm_discrim.support.jit.kernel import is_compiled
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows

_LANES = 128  # Rows that go through the tree together. Each has a lane, its column in the array of messages.
_MOST_LANES, _CACHE_BYTES = 512, 2**23  # Scoring takes more, while the messages stay in the processor's cache.
_INTERPRETED_LANES = 4096  # Enough that NumPy's cost per call is small.
_MESSAGE_BYTES = 2**25  # The most that one thread's messages may take. A larger tree gets fewer lanes.
_REPORTED_WORK = 2**15  # On a smaller tree a whole block of rows is too quick to report progress within it.
_NO_MARGINALS: Floats = np.zeros((0, 0))
_FLOOR = -640.0
"""Messages are probabilities, so underflow costs at most 1e-308 a step: nothing, to a result above e^-640."""


def _aligned(n_entries: int, lanes: int) -> Floats:
    """An empty array that starts on a cache line of 64 bytes, so that no vector of lanes lies across two."""
    room = np.empty(n_entries * lanes + 8)
    return room[-room.ctypes.data % 64 // 8 :][: n_entries * lanes].reshape(n_entries, lanes)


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
        weights = normalize(tree.wiring, potentials)[-tree.n_classes :] / temperature
        self.log_z = temperature * float(logsumexp(weights))
        if self.log_z > -np.inf:
            weights -= weights.max()
            potentials[self._root] = weights - logsumexp(weights)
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
        out = log(self._collect(evidence.codes, state_weights, logs=False))
        if self._can_underflow(state_weights) and (again := out.min(axis=0) < _FLOOR).any():
            low = evidence.where(again).without_potential(CLASS)
            out[:, again] = self._collect(low.codes, StateWeights.of(low), logs=True)
        if evidence.potentials:
            out += state_weights.log_scale
        if CLASS in evidence.potentials:
            about_class = evidence.potentials[CLASS]
            out += about_class.logs[about_class.choices].T
        return out

    def posteriors(self, variables: Scope, evidence: Evidence, logs: bool = False) -> Floats:
        """p(state | row) for each state of the variables in turn, and last ln p(row); shaped (states + 1, rows).

        A row's label counts, but no potential on the class does. The pass down visits only the cliques on the way to
        the variables.
        """
        domain, tree = self.tree.domain, self.tree
        codes = evidence.codes
        state_weights = StateWeights.of(evidence)
        starts = np.cumsum([0, *domain.shape(variables)])
        out, places = np.zeros((starts[-1] + 1, codes.shape[1])), np.full(len(tree.cliques), SKIPPED, dtype=np.intp)
        for i, start in zip(variables, starts, strict=False):
            places[tree.home((i,))] = PASSED if i == domain.target else start
        for b, children in enumerate(tree.below):
            if places[b] == SKIPPED and any(places[child] != SKIPPED for child in children):
                places[b] = PASSED
        weigh = self._weigher(codes, np.ones(codes.shape[1]), logs, out[-1], state_weights)

        def weigh_and_note(rows: slice, messages: Floats, mass: Floats) -> None:
            weigh(rows, messages, mass)
            if domain.target in variables:
                first = starts[variables.index(domain.target)]
                out[first : first + len(mass), rows] = mass[:, : rows.stop - rows.start]

        self._distribute(codes, weigh_and_note, logs, codes[:0].copy(), state_weights, places, out)
        out[-1] += state_weights.log_scale
        if (again := np.isnan(out[-1])).any():
            out[:, again] = self.posteriors(variables, evidence.where(again), logs=True)
        return out

    def expect(self, codes: Codes, weights: Floats) -> tuple[Floats, Floats]:
        """EM's expectation: ln p(row) for each row, and for every cell Σ weight · p(cell | row).

        A row's label counts, if it has one. An impossible row adds nothing to the cells.
        """
        log_rows, counts = self._expect(codes, weights, logs=False)
        again = np.isnan(log_rows)
        if again.any():
            log_rows[again], more = self._expect(select(codes, again), weights[again], logs=True)
            counts += more
        return log_rows, counts

    def _expect(self, codes: Codes, weights: Floats, logs: bool) -> tuple[Floats, Floats]:
        weigh = self._weigher(codes, np.ascontiguousarray(weights), logs, log_rows := np.empty(len(weights)))
        return log_rows, self._distribute(codes, weigh, logs, codes[:0].copy())

    def _weigher(
        self, codes: Codes, weights: Floats, logs: bool, log_rows: Floats, state_weights: StateWeights = NO_WEIGHTS
    ) -> Callable[[slice, Floats, Floats], None]:
        """``weigh_classes`` for some of these rows."""
        labels = np.ascontiguousarray(self.tree.domain.labels(codes))
        floor = math.exp(_FLOOR) if not logs and self._can_underflow(state_weights) else -np.inf
        return lambda rows, messages, mass: weigh_classes(
            labels[rows], weights[rows], logs, floor, messages, mass, log_rows[rows]
        )

    def fill(self, codes: Codes, rng: np.random.Generator | None) -> Codes:
        """Missing values, the class included, drawn jointly; or without ``rng``, each at its mode."""
        domain, filled, rows = self.tree.domain, codes.copy(), codes.min(axis=0) < 0
        log_joint = self.log_joint(Evidence(select(codes, rows)))
        scores = given_labels(log_joint, domain.labels(codes)[rows])
        possible = scores.max(axis=0) > -np.inf
        rows[rows] = possible
        part, log_joint, posteriors = codes[:, rows], log_joint[:, possible], softmax(scores[:, possible])
        if rng is None:
            part[domain.target] = posteriors.argmax(axis=0)
            filled[:, rows] = self._modes(part, log_joint, posteriors)
        else:
            bounds = posteriors.cumsum(axis=0)
            part[domain.target] = (bounds <= rng.random(bounds.shape[1]) * bounds[-1]).sum(axis=0)
            filled[:, rows] = self._draw(part, log_joint, rng)
        return filled

    def _modes(self, codes: Codes, log_joint: Floats, posteriors: Floats) -> Codes:
        """The rows with each missing predictor at its most probable state."""
        filled = codes.copy()
        for rows, logs in self._by_arithmetic(log_joint):
            part = codes.compress(rows, axis=1)
            self._distribute(select(codes, rows), partial(_copy_lanes, posteriors[:, rows]), logs, part)
            filled[:, rows] = part
        return filled

    def _draw(self, codes: Codes, log_joint: Floats, rng: np.random.Generator) -> Codes:
        """The rows, whose classes are given, with their missing predictors drawn jointly."""
        filled = codes.copy()
        for rows, logs in self._by_arithmetic(log_joint):
            part = codes.compress(rows, axis=1)
            labels = self.tree.domain.labels(part)
            for row, width, messages in self._collected(part, NO_WEIGHTS, logs, 0, part.shape[1]):
                chance = rng.random((width, len(self.tree.cliques)))
                draw(self.tree.wiring, self._values(logs), logs, row, messages, chance, labels, part)
            filled[:, rows] = part
        return filled

    def _values(self, logs: bool) -> Floats:
        return self.log_conditionals if logs else self._conditionals

    @cached_property
    def _least_log(self) -> float:
        """A bound under the logarithm of any row's probability, unless that is zero."""
        finite = np.where(self.log_conditionals > -np.inf, self.log_conditionals, 0.0)
        return float(np.minimum.reduceat(finite, self.tree.wiring.cells[:-1]).sum())

    def _can_underflow(self, state_weights: StateWeights) -> bool:
        return self._least_log + state_weights.least_log < _FLOOR

    def _by_arithmetic(self, log_joint: Floats) -> Iterator[tuple[Mask, bool]]:
        low = (log_joint.min(axis=0) < _FLOOR) & (self._least_log < _FLOOR)
        return ((rows, logs) for rows, logs in ((~low, False), (low, True)) if rows.any())

    def _collected(
        self,
        codes: Codes,
        state_weights: StateWeights,
        logs: bool,
        start: int,
        stop: int,
        cancelled: Event | None = None,
        widest: int = _LANES,
    ) -> Iterator[tuple[int, int, Floats]]:
        """The first row, the number of rows and the upward messages of each group of lanes."""
        room = min(_MESSAGE_BYTES, limits.current.memory // (4 * limits.current.threads))
        row, messages = start, np.empty((0, 0))
        lines, weights = state_weights.for_tree(logs)
        while row < stop and not (cancelled is not None and cancelled.is_set()):
            most = widest if is_compiled(collect) else _INTERPRETED_LANES
            lanes = max(1, min(most, stop - start, room // (8 * self.tree.n_entries)))
            if lanes != messages.shape[1]:
                messages = _aligned(self.tree.n_entries, lanes)
            width = min(lanes, stop - row)
            collect(self.tree.wiring, self._values(logs), logs, codes, row, width, messages, lines, weights)
            yield row, width, messages
            row += width

    def _collect(self, codes: Codes, state_weights: StateWeights, logs: bool) -> Floats:
        if codes.shape[1] == 1:
            messages = np.empty((self.tree.n_entries, 1))
            collect(
                self.tree.wiring,
                self._values(logs),
                logs,
                np.ascontiguousarray(codes),
                0,
                1,
                messages,
                *state_weights.for_tree(logs),
            )
            return messages[-self.tree.n_classes :]
        codes, cancelled = np.ascontiguousarray(codes), Event()
        out, bar = np.empty((self.tree.n_classes, codes.shape[1])), current_bar()
        slow = self.tree.work > _REPORTED_WORK
        widest = _LANES * max(1, min(_MOST_LANES, _CACHE_BYTES // (8 * self.tree.n_entries)) // _LANES)

        def task(start: int, stop: int) -> None:
            for row, width, messages in self._collected(codes, state_weights, logs, start, stop, cancelled, widest):
                out[:, row : row + width] = messages[-len(out) :, :width]
                if slow:
                    bar.advance(width)

        split_rows(task, codes.shape[1], self.tree.work // 4, cancel=cancelled.set)
        return out

    def _distribute(
        self,
        codes: Codes,
        weigh: Callable[[slice, Floats, Floats], None],
        logs: bool,
        modes: Codes,
        state_weights: StateWeights = NO_WEIGHTS,
        places: Ints | None = None,
        marginals: Floats = _NO_MARGINALS,
    ) -> Floats:
        """The cells' shares of the rows; or with ``places``, only the ``marginals`` that ``distribute`` writes.

        ``weigh(rows, messages, mass)`` sets the classes' mass in a group of lanes.
        """
        codes, cancelled, values = np.ascontiguousarray(codes), Event(), self._values(logs)
        wanted = (
            *state_weights.for_tree(logs),
            np.full(len(self.tree.cliques), PASSED, np.intp) if places is None else places,
            marginals,
        )

        def task(start: int, stop: int) -> Floats:
            counts = np.zeros(self.tree.size if places is None else 0)
            for row, width, messages in self._collected(codes, state_weights, logs, start, stop, cancelled):
                mass = np.zeros_like(messages)
                weigh(slice(row, row + width), messages, mass[-self.tree.n_classes :])
                distribute(self.tree.wiring, values, logs, codes, row, width, messages, mass, counts, modes, *wanted)
            return counts

        return np.asarray(sum(split_rows(task, codes.shape[1], self.tree.work, cancel=cancelled.set)))


def _copy_lanes(posteriors: Floats, rows: slice, _: Floats, mass: Floats) -> None:
    mass[:, : rows.stop - rows.start] = posteriors[:, rows]
