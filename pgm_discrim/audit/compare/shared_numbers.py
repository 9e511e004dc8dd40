"""The raw numbers of a comparison. Both classifiers get the same number, and each puts it in its own bin."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgm_discrim.audit.compare.sides import Side, is_binned
from pgm_discrim.fitting.population import Population
from pgm_discrim.fitting.row_numbers import typical_numbers
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Codes, Floats


class SharedNumber(NamedTuple):
    """A variable for which one of the classifiers has a curve or densities.

    Attributes
    ----------
    name, place
        Its name, and its place in the shared domain, under which rows keep its raw numbers.
    readers
        The classifiers that have bins for it.
    is_binned_by_all
        Whether every classifier that has the variable is among those. The number then settles the states of both.
    """

    name: Hashable
    place: int
    readers: tuple[Side, ...]
    is_binned_by_all: bool

    def codes(self, numbers: Floats) -> dict[int, Codes]:
        """The numbers' shared codes, by the place of the variable or of its twin. They are -1 outside the bins."""
        return {side.place_of(self.name): side.shared_bins(self.name, numbers) for side in self.readers}


def shared_numbers(first: Side, second: Side, domain: Domain) -> list[SharedNumber]:
    """Each variable whose raw number matters to either classifier."""
    numbers = []
    for place, name in enumerate(domain.predictors.variables):
        holders = [side for side in (first, second) if side.domain.predictors.has(name)]
        if any(name in side.domain.reading.numbers for side in holders):
            readers = tuple(side for side in holders if is_binned(side, name))
            numbers.append(SharedNumber(name, place, readers, len(readers) == len(holders)))
    return numbers


def rebinned(rows: Population, numbers: list[SharedNumber]) -> Population:
    """The rows with each raw number in the bin that each classifier has for it. Other cells stay as they are."""
    codes = rows.codes.copy()
    for number in numbers:
        column = rows.numbers[number.place]
        for place, bins in number.codes(column).items():
            codes[place] = np.where(np.isnan(column), codes[place], bins)
    return replace(rows, codes=codes)


def with_every_number(rows: Population, numbers: list[SharedNumber]) -> Population:
    """The rows with a typical number wherever they have only a bin, and with one of the first bin where nothing."""
    columns = dict(rows.numbers)
    for number in numbers:
        for side in number.readers:
            position = side.domain.positions[number.name]
            typical = typical_numbers(side.domain, position)[side.own_codes(position, rows.codes).clip(min=0)]
            columns[number.place] = np.where(np.isnan(columns[number.place]), typical, columns[number.place])
    return rebinned(replace(rows, numbers=columns), numbers)
