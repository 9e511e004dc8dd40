"""A function with curves, looked at in chosen numbers: which numbers matter, and the tables that f has on them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.core.function import DiscriminationFunction, as_function
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.row_numbers import Numbers, typical_numbers
from pgm_discrim.rows.curves import LARGEST_NUMBER, Curve
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.measurements import TrainingRange, training_range
from pgm_discrim.rows.number_terms import CurveTerm
from pgm_discrim.support.arrays import Floats, Ints, Scope

UNIT_SPAN = (0.0, 1.0)
"""Where a curve is shown if nothing tells its range. A line then rises by its slope."""

_SPAN_DIGITS = 3  # Evenly spread numbers keep so many digits of their span's width, which leaves them short to read.
_TRIED_IN_SPAN = 17  # How many evenly spread numbers a search tries. More would find thinner XORs, more slowly.
_USUAL_SIZES = np.array([0.1, 1, 2, 5, 10, 20, 50, 100, 200, 1000, 1e6])  # Tried too, where the range is unknown.
_DOUBLE_DIGITS = 17  # So many digits tell any two floats apart.


def cuts_of(domain: Domain, position: int) -> Floats:
    """The finite ends of a variable's bins, in order."""
    intervals = domain.matchers[position].intervals.values()
    ends = np.unique([float(end) for interval in intervals for end in (interval.left, interval.right)])
    return np.asarray(ends[np.isfinite(ends)])


def span_of(domain: Domain, position: int) -> tuple[float, float] | None:
    """The range in which a number lies: that of training, or else that of its cuts and knots; or None if unknown."""
    extent = training_range(domain, position)
    if extent is not None:
        return extent.low, extent.high
    term = domain.reading.numbers.get(domain.variables[position])
    knots = term.curve.knots[1:-1] if isinstance(term, CurveTerm) else np.empty(0)
    landmarks = np.union1d(cuts_of(domain, position), knots)
    return (float(landmarks[0]), float(landmarks[-1])) if len(landmarks) > 1 else None


def knowing_ranges(f: DiscriminationFunction, numbers: Numbers) -> DiscriminationFunction:
    """The same function, which takes the range of some rows' numbers wherever it has none from training."""
    domain = f.coded.domain
    extents = {domain.variables[i]: TrainingRange.of(column[np.isfinite(column)]) for i, column in numbers.items()}
    ranges = {name: tuple(extent) for name, extent in extents.items() if extent}
    return as_function(replace(f.coded, domain=domain.knowing(ranges={**ranges, **domain.reading.ranges})))


def spread_over(span: tuple[float, float], count: int) -> Floats:
    """Short numbers that are evenly spread over a span."""
    low, high = span
    decimals = _SPAN_DIGITS - 1 - int(np.floor(np.log10(high - low)))
    return np.unique(np.linspace(low, high, count).round(decimals))


def trial_numbers(domain: Domain, position: int) -> Floats:
    """The numbers that a search tries for a variable: some in every bin, and some across its range."""
    parts = [typical_numbers(domain, position)]
    span = span_of(domain, position)
    if span is not None:
        parts.append(spread_over(span, _TRIED_IN_SPAN))
    if training_range(domain, position) is None:
        parts += [_USUAL_SIZES, -_USUAL_SIZES]
    return in_bins(domain, position, np.unique(np.concatenate(parts)))


def in_bins(domain: Domain, position: int, numbers: Floats) -> Floats:
    """Those of the numbers that lie in one of a variable's bins."""
    matcher = domain.matchers[position]
    return np.asarray(numbers[np.isin(matcher.bin(numbers), list(matcher.intervals))])


def critical_numbers(curve: Curve, cuts: Floats) -> Floats:
    """Rising numbers between each two of which there is no cut, and every column of a curve is monotone.

    They include the nearest float on each side of a cut or a knot, where there may be a jump. The first and the last
    are the most extreme numbers that a curve takes.
    """
    breaks = np.union1d(cuts, curve.knots[1:-1])
    beside_breaks = [np.nextafter(breaks, -np.inf), np.nextafter(breaks, np.inf)]
    return np.unique(np.concatenate([curve.turning_points(-LARGEST_NUMBER, LARGEST_NUMBER), breaks, *beside_breaks]))


def shortenings(number: float) -> Iterator[float]:
    """Numbers with ever more digits that come ever closer to one, from both sides. The last is the number itself."""
    if abs(number) < np.finfo(float).tiny:  # It is zero or the float next to it, whose own digits say nothing.
        yield 0.0
        yield from (math.copysign(float(f"1e-{decimals}"), number) for decimals in range(_DOUBLE_DIGITS))
    for digits in range(_DOUBLE_DIGITS):
        mantissa, exponent = f"{number:.{digits}e}".split("e")
        units = int(mantissa.replace(".", ""))
        for offset in (0, -1, 1):
            yield float(f"{units + offset}e{int(exponent) - digits}")
    yield number


def on_other_states(tables: Iterable[Table], old_codes: Mapping[int, Ints]) -> list[Table]:
    """The tables with new states for some variables. ``old_codes`` has the old state that each new one lies in."""
    new_tables = []
    for table in tables:
        values = table.values
        for axis, i in enumerate(table.scope):
            if i in old_codes:
                values = values.take(old_codes[i], axis)
        new_tables.append(table.holding(values))
    return new_tables


def at_numbers(f: CodedFunction, numbers: Numbers) -> CodedFunction:
    """f with these numbers as the states of some variables that have curves. Its tables then hold those curves.

    A last state for a missing value stays.
    """
    if not numbers:
        return f
    domain = f.domain
    terms = curves_of(domain)
    states: list[tuple[Hashable, ...]] = list(domain.states)
    old_codes = {}
    curve_tables = []
    for i, points in numbers.items():
        bins = domain.matchers[i].bin(points).astype(np.intp)
        logs = terms[domain.variables[i]].log_factors(points, bins)
        states[i] = tuple(points.tolist())
        if domain.informative[i]:
            bins = np.append(bins, domain.missing_codes[i])
            logs = np.vstack([logs, np.zeros(domain.n_classes)])
            states[i] += domain.states[i][-1:]
        old_codes[i] = bins
        curve_tables.append(Table((i,), logs))
    tables = [*on_other_states(f.tables, old_codes), *curve_tables]

    names = domain.names(numbers)
    other_terms = {name: term for name, term in domain.reading.numbers.items() if name not in names}
    reading = replace(domain.reading.without(names), numbers=other_terms, informative=domain.reading.informative)
    return CodedFunction(Domain(domain.variables, tuple(states), reading), tuple(tables), f.precision)


def number_families(f: CodedFunction, of_class_only: bool = True) -> dict[int, Scope]:
    """For each number with a curve or densities, it and the predictors on which those depend.

    Its raw value can make them interact although their tables do not. With ``of_class_only``, a number is left out if
    its densities do not depend on the class.
    """
    return {
        i: tuple(sorted({i, *placed.scope}))
        for i, placed in f.encoder.number_terms.items()
        if not of_class_only or f.domain.target_name in placed.term.parents
    }
