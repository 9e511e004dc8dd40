"""The raw numbers that go with some rows of codes: how they are drawn, scored and shown."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd

from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import Encoder
from pgm_discrim.rows.evidence import Evidence, NumberOf
from pgm_discrim.rows.intervals import number_inside
from pgm_discrim.rows.measurements import training_range
from pgm_discrim.rows.number_terms import DensityTerm
from pgm_discrim.rows.raw_numbers import PlacedTerm
from pgm_discrim.support.arrays import Codes, Floats

Numbers: TypeAlias = Mapping[int, Floats]
"""By a variable's position, each row's raw number. It is NaN where the row has only a bin, or nothing."""


def with_numbers(evidence: Evidence, encoder: Encoder, numbers: Numbers) -> Evidence:
    """The evidence, with what the raw numbers add to their bins under the curves and densities of an encoder."""
    potentials = dict(evidence.potentials)
    for i, term in encoder.number_terms.items():
        potential = term.potential(numbers[i], evidence.codes[i]) if i in numbers else None
        if potential is not None:
            potentials[NumberOf(i)] = potential
    return Evidence(evidence.codes, potentials)


def frame_with_numbers(space: StateSpace, codes: Codes, numbers: Numbers) -> pd.DataFrame:
    """Rows as a DataFrame of states, in which a raw number takes the place of its bin."""
    frame = space.frame(codes)
    for i, column in numbers.items():
        has_only_state = np.isnan(column) & (codes[i] >= 0)
        cells = np.where(has_only_state, frame.iloc[:, i].astype(object), column) if has_only_state.any() else column
        frame.isetitem(i, cells)
    return frame


def typical_numbers(space: StateSpace, position: int) -> Floats:
    """A number in each of a variable's bins: its median in training, if that is known.

    Without medians, the bin that holds the middle of the training range gets that. The result is indexed by codes,
    and has NaN for a missing value.
    """
    matcher = space.matchers[position]
    typical = np.full(space.sizes[position] + 1, np.nan)
    typical[list(matcher.intervals)] = [number_inside(interval) for interval in matcher.intervals.values()]
    extent = training_range(space, position)
    middle = () if extent is None else [(extent.low + extent.high) / 2]
    known = np.array(space.reading.medians.get(space.variables[position], middle), dtype=np.float64)
    bins = matcher.bin(known)
    is_in_bin = np.isin(bins, list(matcher.intervals))
    typical[bins[is_in_bin]] = known[is_in_bin]
    return typical


def drawn_numbers(
    encoder: Encoder, codes: Codes, variables: Iterable[int], rng: np.random.Generator
) -> dict[int, Floats]:
    """For each of some binned variables, a number in the bin of each row. The rows are complete, and have labels.

    A number with densities is drawn from them exactly. A model does not keep how any other number is spread within a
    bin, so that is drawn evenly on each side of the bin's median; and it is NaN in an open-ended bin about which
    nothing is known.
    """
    numbers = {}
    for i in variables:
        shares = rng.random(int(codes.shape[1]))
        placed = encoder.number_terms.get(i)
        if placed is not None and isinstance(placed.term, DensityTerm):
            numbers[i] = _density_quantiles(encoder.domain, i, placed, codes, shares)
        else:
            numbers[i] = _even_quantiles(encoder.domain, i, codes[i], shares)
    return numbers


def _bin_ends(domain: Domain, position: int) -> tuple[Floats, Floats]:
    """The least and the greatest number in each bin. Both are indexed by codes, and have NaN for a missing value."""
    lows = np.full(domain.sizes[position] + 1, np.nan)
    highs = lows.copy()
    for code, interval in domain.matchers[position].intervals.items():
        is_left_held = interval.closed_left or np.isinf(interval.left)
        is_right_held = interval.closed_right or np.isinf(interval.right)
        lows[code] = interval.left if is_left_held else np.nextafter(float(interval.left), np.inf)
        highs[code] = interval.right if is_right_held else np.nextafter(float(interval.right), -np.inf)
    return lows, highs


def _density_quantiles(domain: Domain, position: int, placed: PlacedTerm, codes: Codes, shares: Floats) -> Floats:
    """For each row, the number under which its density has this share of its bin's mass."""
    assert isinstance(placed.term, DensityTerm)
    lows, highs = (ends[codes[position]] for ends in _bin_ends(domain, position))
    labels = domain.labels(codes)
    class_places = labels if placed.columns.shape[-1] > 1 else np.zeros_like(labels)
    columns = placed.columns[(*codes[list(placed.scope)], class_places)]

    numbers = np.empty(len(shares))
    for column in np.unique(columns):
        rows = columns == column
        distribution = placed.term.densities[column].frozen()
        mass_below = distribution.cdf(lows[rows])
        bin_mass = distribution.cdf(highs[rows]) - mass_below
        numbers[rows] = distribution.ppf(mass_below + shares[rows] * bin_mass)
    return np.clip(numbers, lows, highs)


def _even_quantiles(domain: Domain, position: int, bins: Codes, shares: Floats) -> Floats:
    """For each row, the number that is this share of the way through its bin, where a half is at the bin's median."""
    lows, highs = _bin_ends(domain, position)
    has_medians = domain.variables[position] in domain.reading.medians
    medians = typical_numbers(domain, position)
    if has_medians:  # An open end is as far from the median as the other end, so that no outlier stretches the bin.
        lows, highs = (
            np.where(np.isinf(lows), 2 * medians - highs, lows),
            np.where(np.isinf(highs), 2 * medians - lows, highs),
        )
    extent = training_range(domain, position)
    if extent is not None:
        lows, highs = np.clip([[extent.low], [extent.high]], lows, highs)

    is_bounded = np.isfinite(lows) & np.isfinite(highs)
    lows = np.where(is_bounded, lows, np.nan)[bins]
    highs = np.where(is_bounded, highs, np.nan)[bins]
    middles = medians[bins] if has_medians else (lows + highs) / 2
    ends = np.where(shares < 0.5, lows, highs)
    return np.asarray(middles + np.abs(2 * shares - 1) * (ends - middles))
