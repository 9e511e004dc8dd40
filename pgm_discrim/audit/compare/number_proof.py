"""Whether two classifiers with curves or densities decide alike for all raw numbers.

A proof comes from bounds on the curves, and a witness from a search. Either may fail, which leaves the question open.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgm_discrim.audit.compare.decision_proof import DecisionProof, closest_ratio, decide_differently
from pgm_discrim.audit.compare.shared_numbers import SharedNumber, rebinned
from pgm_discrim.audit.compare.sides import Side
from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE, CodedFunction
from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.core.decisions import winners
from pgm_discrim.core.table import Table
from pgm_discrim.errors import UndecidedError
from pgm_discrim.fitting.population import Population
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.number_terms import DensityTerm, NumberTerm
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.budget import Budget
from pgm_discrim.theory.number_points import critical_numbers, cuts_of, on_other_states, shortenings, trial_numbers

_TRIED_ROWS = 2**11
"""How many random rows the search starts from. More would find rarer differences, and take longer."""
_CELL_NANOSECONDS = 30.0  # The counted work of binning and scoring one cell of a row.
_HALVINGS = 40
"""How often the search halves the way between two decisions. What is left of it is then within rounding of a tie."""
_LARGEST_BOUND = 1e6
"""A curve that passes this many log-odds counts as unbounded. Rounding would hide a tie beside larger values."""
_COEFFICIENT_ROUNDING = 1e-12
"""Two curves' coefficients are equal if they differ by no more than this share."""


class _Cases(NamedTuple):
    """Cases that cover all the values of one number, as the states of a variable.

    Each has one of the ``numbers``, which gives its bins. The others have each curve's stand-in: (cases, classes).
    """

    numbers: Floats
    first_logs: Floats
    second_logs: Floats


class NumberProof:
    """The search for a complete row, with raw numbers, on which two classifiers decide differently.

    Its methods raise TimeoutError once the budget is spent.
    """

    def __init__(self, first: Side, second: Side, domain: Domain, numbers: list[SharedNumber], budget: Budget) -> None:
        self._sides = (first, second)
        self._domain = domain
        self._numbers = numbers
        self._budget = budget
        self._curved = [number for number in numbers if not self._other_terms(number.name)]
        self._tie = max(side.function.precision for side in self._sides if side.function is not None)

    def witness(self) -> Population | None:
        """A row on which the decisions differ, or None if there is proof that none exists.

        It raises ``UndecidedError`` if there is neither.
        """
        rng = np.random.default_rng(0)
        rows = self._random_rows(rng)
        if self._is_proved(closest_ratio(*(side.scores(rows) for side in self._sides))):
            return None
        row = self._row_between_decisions(rows, self._random_rows(rng))
        if row is None:
            raise UndecidedError("No row was found on which they differ, but some raw numbers may give one.")
        return row

    def _other_terms(self, name: Hashable) -> list[NumberTerm]:
        """The terms that the two have for a number, other than curves of their f."""
        domains = [side.domain for side in self._sides if side.domain.predictors.has(name)]
        return [d.reading.numbers[name] for d in domains if name in d.reading.numbers and name not in curves_of(d)]

    def _is_proved(self, ratio: float) -> bool:
        """Whether bounds show that the decisions are equal. The second f is about ``ratio`` times the first."""
        others = [number for number in self._numbers if number not in self._curved]
        if others:  # Equal densities cancel in the difference of the two functions, and in nothing else.
            return all(map(self._has_equal_densities, others)) and self._is_proved_by_difference(1.0)
        return any(map(self._is_proved_by_difference, dict.fromkeys([1.0, ratio]))) or self._is_proved_by_extremes()

    def _has_equal_densities(self, number: SharedNumber) -> bool:
        terms = [term for term in self._other_terms(number.name) if isinstance(term, DensityTerm)]
        if len(terms) < 2:
            return False
        first, second = terms
        first_states, second_states = (side.domain.states[side.domain.positions[number.name]] for side in self._sides)
        return (
            (first.parents, first.parent_states) == (second.parents, second.parent_states)
            and first.densities == second.densities
            and first_states == second_states
            and np.array_equal(first.bin_logs, second.bin_logs)
        )

    def _is_proved_by_difference(self, ratio: float) -> bool:
        """Whether the second f less ``ratio`` times the first is too small to change a decision, for any numbers."""
        classes = np.eye(self._domain.n_classes)
        first_classes, second_classes = np.triu_indices(len(classes), 1)
        to_margins = classes[:, first_classes] - classes[:, second_classes]

        cases = {}
        for number in self._curved:
            first_curve, second_curve = (side.curve(number.name) for side in self._sides)
            difference = _difference(second_curve, first_curve * ratio)
            points = self._critical_numbers(number, difference.mixed(to_margins))
            logs = np.nan_to_num(difference(points))
            cases[number.place] = _Cases(points, np.zeros_like(logs), logs)
        proof = self._proof_on(cases)
        return proof is not None and proof.is_bounded(ratio)

    def _is_proved_by_extremes(self) -> bool:
        """Whether two classes are decided alike even with one curve at its highest in a bin, and the other lowest."""
        if self._domain.n_classes > 2:
            return False
        cases = {}
        for number in self._curved:
            curves = [side.curve(number.name) for side in self._sides]
            points = np.unique(np.concatenate([self._critical_numbers(number, curve) for curve in curves]))
            bins = np.array(list(number.codes(points).values()))
            _, firsts, cells = np.unique(bins, axis=1, return_index=True, return_inverse=True)
            first_logs, second_logs = (np.nan_to_num(curve(points)) for curve in curves)
            in_cell = [cells.ravel() == cell for cell in range(len(firsts))]
            cases[number.place] = _Cases(
                np.tile(points[firsts], 2),
                np.array([extreme(first_logs[rows], axis=0) for extreme in (np.max, np.min) for rows in in_cell]),
                np.array([extreme(second_logs[rows], axis=0) for extreme in (np.min, np.max) for rows in in_cell]),
            )
        proof = self._proof_on(cases)
        return proof is not None and proof.witness() is None

    def _critical_numbers(self, number: SharedNumber, curve: Curve) -> Floats:
        """The numbers at which a curve is least and greatest in each bin of either classifier.

        The last is NaN, if both have a state for a missing value.
        """
        cuts = np.concatenate([cuts_of(side.domain, side.domain.positions[number.name]) for side in number.readers])
        return _readable(number, np.append(critical_numbers(curve, cuts), np.nan))

    def _proof_on(self, cases: Mapping[int, _Cases]) -> DecisionProof | None:
        """The same question about two functions without curves, whose states are the cases; or None if unbounded."""
        if any(np.abs([case.first_logs, case.second_logs]).max() > _LARGEST_BOUND for case in cases.values()):
            return None
        states = list(self._domain.states)
        for place, case in cases.items():
            states[place] = tuple(range(len(case.numbers)))
        domain = Domain(self._domain.variables, tuple(states))

        functions = []
        for side in self._sides:
            assert side.function is not None
            tables = list(side.function.tables)
            for number in self._curved:
                case = cases[number.place]
                logs = case.first_logs if side is self._sides[0] else case.second_logs
                if side in number.readers:
                    tables = _on_cases(tables, side, number, case.numbers)
                    logs = logs - side.bin_logs(number.name, case.numbers)
                tables.append(Table((number.place,), logs))
            functions.append(CodedFunction(domain, tuple(tables), side.function.precision))
        return DecisionProof(functions[0], functions[1], self._budget)

    def _random_rows(self, rng: np.random.Generator) -> Population:
        sizes = np.array(self._domain.sizes)[:, None]
        codes = rng.integers(sizes, size=(len(sizes), _TRIED_ROWS)).astype(np.int16)
        self._domain.labels(codes)[:] = MISSING
        columns = {}
        for number in self._numbers:
            trials = [trial_numbers(side.domain, side.domain.positions[number.name]) for side in number.readers]
            columns[number.place] = rng.choice(_readable(number, np.concatenate(trials)), _TRIED_ROWS)
        return rebinned(Population(codes, np.ones(_TRIED_ROWS), numbers=columns), self._numbers)

    def _row_between_decisions(self, rows: Population, others: Population) -> Population | None:
        """A row on which the two differ, sought where the first's decision changes as the numbers go to the others'.

        Two boundaries that are close together leave only a thin strip between them, which random rows would miss.
        """
        first, second = self._sides
        start_decisions = winners(first.scores(rows))
        near = rows.numbers
        far = others.numbers
        for _ in range(_HALVINGS):
            self._budget.spend(_CELL_NANOSECONDS * rows.codes.size)
            first_scores = first.scores(rows)
            differs = _clearly_differ(first_scores, second.scores(rows), self._tie) & ~self._domain.has_gaps(rows.codes)
            if differs.any():
                return rows.where(np.arange(len(rows)) == differs.argmax())
            is_unchanged = winners(first_scores) == start_decisions
            near = {i: np.where(is_unchanged, rows.numbers[i], near[i]) for i in near}
            far = {i: np.where(is_unchanged, far[i], rows.numbers[i]) for i in far}
            rows = rebinned(replace(rows, numbers={i: (near[i] + far[i]) / 2 for i in near}), self._numbers)
        return None


def with_short_numbers(row: Population, first: Side, second: Side, numbers: list[SharedNumber]) -> Population:
    """One row on which the two differ, with each raw number rounded as far as leaves that clearly so."""
    for number in numbers:
        value = float(row.numbers[number.place][0])
        if not np.isfinite(value):
            continue
        candidates = _readable(number, np.array([*shortenings(value)]))
        columns = {i: column.repeat(len(candidates)) for i, column in row.numbers.items()}
        copies = Population(row.codes.repeat(len(candidates), axis=1), np.ones(len(candidates)))
        copies = rebinned(replace(copies, numbers=columns | {number.place: candidates}), numbers)
        differs = _clearly_differ(first.scores(copies), second.scores(copies), DOUBLE_TOLERANCE)
        if differs.any():
            row = copies.where(np.arange(len(copies)) == differs.argmax())
    return row


def _readable(number: SharedNumber, values: Floats) -> Floats:
    """Those of the values for which each classifier has a state."""
    return np.asarray(values[np.min(list(number.codes(values).values()), axis=0) >= 0])


def _clearly_differ(first_scores: Floats, second_scores: Floats, tie: float) -> Mask:
    """Where the decisions differ, and would still do so if either's best class lost ``tie`` of its score."""
    differs = decide_differently(first_scores, second_scores)
    for scores in (first_scores, second_scores):
        second_best, best = np.sort(scores, axis=0)[-2:]
        differs &= (second_best < best - tie) | (best == -np.inf)
    return differs


def _difference(curve: Curve, other: Curve) -> Curve:
    """One curve less another. What only rounding leaves of a coefficient is zero, or it would grow without bound."""
    difference = curve + other * -1.0
    sizes = np.abs((curve + other * 0.0).coefficients)
    is_rounding = np.abs(difference.coefficients) <= _COEFFICIENT_ROUNDING * sizes
    return Curve(difference.knots, np.where(is_rounding, 0.0, difference.coefficients))


def _on_cases(tables: list[Table], side: Side, number: SharedNumber, values: Floats) -> list[Table]:
    """A classifier's tables with some values of a number in place of its bins, and under the number's own place."""
    own_place = side.place_of(number.name)
    bins = side.shared_bins(number.name, values).astype(np.intp)
    return [
        Table(tuple(number.place if i == own_place else i for i in table.scope), table.values)
        for table in on_other_states(tables, {own_place: bins})
    ]
