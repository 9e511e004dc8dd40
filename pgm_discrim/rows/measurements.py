"""Checks that a column of numbers is on the model's scale: in one unit, its own, and near the range that it knows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, warn
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.quantities import name_and_unit, row_of_units
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask

# A column is refused if this share of it, and so many numbers, lie far out on one side. An unshuffled fold of a sorted
# column can have half of its numbers there, and a few extreme results are real.
_MOST_FAR_SHARE = 2 / 3
_FEWEST_FAR = 5
_EXTREME_SIZE = 1e300  # Rounding overflows beyond this size, and underflows beneath its inverse.
# A positive range is narrow if its high end is at most this many times its low end. Only then is half of the low end
# far out, which it is not in a column with a heavy tail.
_NARROW_RATIO = 20
_NOISE_DECIMALS = 9  # Digits past these are dropped before rounding outward, so that 3.0000000000000004 stays 3.
_MAX_REMARKS = 8  # The most columns that one warning speaks of.


class TrainingRange(NamedTuple):
    """The rounded range of a column's training numbers, and the rounded size of the smallest that is not zero."""

    low: float
    high: float
    least_size: float

    @classmethod
    def of(cls, values: Floats) -> TrainingRange | None:
        """The range of some finite numbers, rounded outward so that it gives away no one's value."""
        low = float(values.min(initial=math.inf))
        high = float(values.max(initial=-math.inf))
        smallest = float(np.abs(values[values != 0]).min(initial=math.inf))
        width = high - low
        if not all(1 / _EXTREME_SIZE < size < _EXTREME_SIZE for size in (width, smallest)):
            return None
        least_size = _rounded(smallest, smallest, up=False)
        rounded_low = _rounded(low, width, up=False)
        if low > 0:
            rounded_low = max(rounded_low, least_size)
        return cls(rounded_low, _rounded(high, width, up=True), least_size)

    @property
    def far_below(self) -> float:
        """The number under which a value is far outside the range."""
        is_narrow = self.low > 0 and self.high <= _NARROW_RATIO * self.low
        return max(self.low - self.width, self.low / 2) if is_narrow else self.low - self.width

    @property
    def far_above(self) -> float:
        """The number over which a value is far outside the range."""
        return self.high + self.width

    @property
    def width(self) -> float:
        return self.high - self.low

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def _rounded(number: float, scale: float, up: bool) -> float:
    """A number, rounded up or down at the first digit of ``scale``."""
    exponent = math.floor(math.log10(scale))
    steps = round(number / 10.0**exponent, _NOISE_DECIMALS)
    return float(f"{math.ceil(steps) if up else math.floor(steps)}e{exponent}")


def training_range(space: StateSpace, position: int) -> TrainingRange | None:
    """The range that an estimator remembers for a variable, if any."""
    entry = space.reading.ranges.get(space.variables[position])
    return None if entry is None else TrainingRange(*entry)


def unit_of(space: StateSpace, position: int) -> str:
    """The unit of a variable's training cells, its name or its states; or "" if none of them shows one."""
    name = space.variables[position]
    return space.reading.units.get(name) or name_and_unit(name)[1] or space.matchers[position].unit


def doubtful_units(space: StateSpace, position: int) -> tuple[str, ...]:
    """The units that are refused although the model has none: an age with no unit most likely counts years."""
    is_age = str(space.variables[position]).casefold() == "age"
    return ("month", "week", "day") if is_age and not unit_of(space, position) else ()


def is_ordinary(space: StateSpace, position: int, number: float) -> bool:
    """Whether a number is not far outside its variable's training range."""
    known_range = training_range(space, position)
    return known_range is None or not (number < known_range.far_below or number > known_range.far_above)


def far_outside(space: StateSpace, position: int, number: float) -> str | None:
    """A sentence that says so, if a number lies far outside its variable's training range."""
    if is_ordinary(space, position, number):
        return None
    known_range = training_range(space, position)
    return f"{space.variables[position]} = {number:g} is far outside the range of the training data, {known_range}."


class Measurements:
    """What one table's columns of numbers have held so far. A long table is checked block by block."""

    def __init__(self, space: StateSpace) -> None:
        self._space = space
        # All of these are by the variable's position.
        self._units: dict[int, tuple[str, str]] = {}  # The first unit that was seen, and where.
        self._n_numbers: Counter[int] = Counter()
        self._n_small: Counter[int] = Counter()  # The numbers far below the training range, or far nearer to zero.
        self._n_large: Counter[int] = Counter()
        self._remarks: dict[int, str] = {}  # A sentence on the first far number; or "" once it has been warned of.

    def check_headers(self, table: pd.DataFrame, columns: Mapping[int, Hashable]) -> None:
        """Note the units of some variables' columns: in a name such as "CRP (mg/L)", or in the row of units."""
        listed_units = row_of_units(table)
        for position, column in columns.items():
            if not self._space.matchers[position].takes_numbers:
                continue
            _, unit_in_name = name_and_unit(column)
            if unit_in_name:
                self._check_unit(position, unit_in_name, f"its column {column!r}")
            listed_unit = listed_units.get(column, "")
            if listed_unit:
                self._check_unit(position, listed_unit, "the table's row of units, which attrs['units'] holds")

    def check_units(self, position: int, cells: Iterable[tuple[str, str]]) -> None:
        """Refuse a second unit among some (unit, a cell that has it)."""
        for unit, cell in cells:
            if unit:
                self._check_unit(position, unit, f"the cell {cell!r}")

    def _check_unit(self, position: int, unit: str, source: str) -> None:
        """Refuse a unit other than the model's, or than the first that was seen. ``source`` says where this one is."""
        name = self._space.variables[position]
        if unit in doubtful_units(self._space, position):
            raise InputError(
                f"{name!r} is in {unit}s in {source}, and the model does not say whether it counts {unit}s or years. "
                "Write the numbers in the model's unit, without naming it."
            )
        models_unit = unit_of(self._space, position)
        first = (models_unit, "the model") if models_unit else (unit, source)
        first_unit, first_source = self._units.setdefault(position, first)
        if unit != first_unit:
            raise InputError(
                f"{name!r} is in {first_unit} in {first_source}, but in {unit} in {source}. Convert the numbers to "
                f"{first_unit}."
            )

    def check_numbers(self, position: int, numbers: Floats, codes: Codes, n_repeats: Ints | None = None) -> None:
        """Refuse a column that lies mostly far outside the training range.

        ``numbers`` has the number in each of some cells, or NaN where there is none, and ``codes`` has their codes.
        ``n_repeats`` says how often each cell occurs, if that is not once.
        """
        known_range = training_range(self._space, position)
        if known_range is None:
            return
        if len(numbers) == 1 and n_repeats is None and is_ordinary(self._space, position, numbers.item()):
            return  # One ordinary number is worth no work on arrays.

        matcher = self._space.matchers[position]
        is_marker = (codes == matcher.missing) | np.isin(numbers, matcher.suspect_markers)
        numbers = np.where(is_marker | np.isinf(numbers), np.nan, numbers)
        is_large = numbers > known_range.far_above
        is_below = numbers < known_range.far_below
        is_near_zero = (np.abs(numbers) < known_range.least_size / 2) & (numbers != 0)
        is_small = is_below | is_near_zero
        self._n_numbers[position] += _count(~np.isnan(numbers), n_repeats)
        if not (is_large.any() or is_small.any()):
            return

        self._n_small[position] += _count(is_small, n_repeats)
        self._n_large[position] += _count(is_large, n_repeats)
        for n_far, is_far in ((self._n_small[position], is_small), (self._n_large[position], is_large)):
            if n_far >= _FEWEST_FAR and n_far > _MOST_FAR_SHARE * self._n_numbers[position]:
                raise InputError(
                    f"Most values of {self._space.variables[position]!r}, such as {numbers[is_far.argmax()]:g}, are "
                    f"far from those of the training data, which ran from {known_range}. They seem to be in other "
                    "units: convert them. If they are real, the model has seen nothing like them, so fit it on such "
                    "rows."
                )

        if matcher.binned:  # A count that was not seen has a warning of its own.
            far_numbers = numbers[is_large | is_below]
            if len(far_numbers):
                remark = far_outside(self._space, position, far_numbers.item(0))
                self._remarks.setdefault(position, remark or "")

    def warn_of_extremes(self) -> None:
        """One warning, with the first far number of each column."""
        remarks = [remark for remark in self._remarks.values() if remark]
        if remarks:
            warn(f"{' '.join(remarks[:_MAX_REMARKS])} Check for a slip in typing or in units.")
        self._remarks = dict.fromkeys(self._remarks, "")


def _count(chosen: Mask, n_repeats: Ints | None) -> int:
    """The number of chosen cells, each of which counts as often as ``n_repeats`` says."""
    return int(np.count_nonzero(chosen) if n_repeats is None else n_repeats[chosen].sum())
