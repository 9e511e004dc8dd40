"""Bringing a changed row's numbers back towards the row's own, and rounding them, while it keeps its new decision."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from pgm_discrim.cases.number_line import NumberLine
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Mask

_STEPS = 64  # A stretch of numbers is tried at so many points at once, which costs little more than one.
_NARROWINGS = 3  # Each divides the stretch by ``_STEPS``. Three leave it far narrower than the rounding.
_USUAL_DIGITS = 3  # The significant digits of a number that is named, as in a lab's report.
_MOST_DIGITS = 15  # All that a float holds. More than the usual are named only if no rounder number will do.
_AS_GOOD_AS_ZERO = 1e-7  # Numbers this small are taken for 0 and the margin past it, which have no digits to count.


def nearest_numbers(
    row: Evidence,
    numbers: Mapping[int, float],
    starts: Mapping[int, float],
    lines: Mapping[int, NumberLine],
    reaches_goal: Callable[[Evidence], Mask],
) -> tuple[Evidence, dict[int, float]]:
    """The row with round numbers near ``starts``, and those numbers. It still reaches the goal.

    ``row`` has the changed ``numbers``, and reaches the goal. Several numbers first move back together, so that they
    share the change.
    """
    numbers = dict(numbers)

    if len(numbers) > 1:
        paths = {i: np.linspace(starts[i], numbers[i], _STEPS + 1) for i in numbers}
        trials = row.repeated(_STEPS + 1)
        for i, path in paths.items():
            trials = lines[i].put_in(trials, path)
        is_allowed = np.all([np.isin(path, lines[i].allows(path)) for i, path in paths.items()], axis=0)
        reached = np.flatnonzero(is_allowed)[reaches_goal(trials.where(is_allowed))]
        if len(reached):
            row = trials.row(reached[0])
            numbers = {i: float(path[reached[0]]) for i, path in paths.items()}

    for i, start in starts.items():
        that_do = partial(_that_do, row, lines[i], reaches_goal)
        boundary = _nearest(that_do, lines[i], start, numbers[i])
        numbers[i] = _rounded(that_do, lines[i], start, boundary)
        row = lines[i].put_in(row, np.array([numbers[i]]))
    return row, numbers


def _that_do(row: Evidence, line: NumberLine, reaches_goal: Callable[[Evidence], Mask], numbers: Floats) -> Floats:
    """Those of some numbers with which the row reaches the goal, in the same order."""
    numbers = line.allows(numbers)
    if not len(numbers):
        return numbers
    return numbers[reaches_goal(line.put_in(row.repeated(len(numbers)), numbers))]


def _nearest(that_do: Callable[[Floats], Floats], line: NumberLine, start: float, known: float) -> float:
    """The number nearest to ``start`` that does, on either side of it. ``known`` is one that does."""
    points = np.union1d(line.spread(start), [start, known])
    does = np.isin(points, [known, *that_do(points)])
    origin = int(np.searchsorted(points, start))
    if does[origin]:
        return start

    boundaries = []
    for outward in (np.s_[origin:], np.s_[origin::-1]):
        if does[outward].any():
            first = int(does[outward].argmax())
            boundaries.append(_narrowed(that_do, points[outward][first - 1], points[outward][first]))
    return min(boundaries, key=lambda boundary: abs(boundary - start))


def _narrowed(that_do: Callable[[Floats], Floats], failing: float, doing: float) -> float:
    """The first number that does, on the way from one that fails to one that does."""
    for _ in range(_NARROWINGS):
        points = np.linspace(failing, doing, _STEPS + 1)
        first = 1 + int(np.isin(points[1:], [doing, *that_do(points[1:-1])]).argmax())
        failing = points[first - 1]
        doing = points[first]
    return float(doing)


def _rounded(that_do: Callable[[Floats], Floats], line: NumberLine, start: float, boundary: float) -> float:
    """A round number beside ``boundary`` that does: of the roundest such, the nearest to ``start``."""
    size = max(abs(start), abs(boundary))
    if size < _AS_GOOD_AS_ZERO:
        size = 1.0
    if line.high > line.low:  # Years, say, need more digits than their size suggests.
        size = min(size, line.high - line.low)

    candidates: list[float] = []
    if line.is_whole:
        candidates += sorted([math.floor(boundary), math.ceil(boundary)], key=lambda number: abs(number - start))
    for n_digits in range(_USUAL_DIGITS, _MOST_DIGITS + 1):
        exponent = math.floor(math.log10(size)) + 1 - n_digits
        steps = math.floor(boundary / 10.0**exponent)
        beside = [float(f"{steps + shift}e{exponent}") for shift in (-1, 0, 1, 2)]
        candidates += sorted(beside, key=lambda number: abs(number - start))
    doing = that_do(np.array(candidates, dtype=np.float64))
    return float(doing[0]) if len(doing) else boundary
