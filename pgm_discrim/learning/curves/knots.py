"""Where a learnt curve may bend: at quantiles of its number, and where the classes' shares change."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.fitting.curve_bins import Sample
from pgm_discrim.rows.bins import quantile_cuts, round_cut
from pgm_discrim.support.arrays import Floats

_QUANTILE_PIECES = 8  # Enough for an effect that rises, levels off and falls. The ridge keeps noise out.
_MOST_SPLITS = 4  # Further knots for one number, each where the classes' shares differ most on its two sides.
_WINDOW_SHARE = 0.02  # Of the rows, on each side of a split, that show whether the shares jump there or only drift.


def knots_of(sample: Sample, class_counts: Floats) -> Floats:
    """Round, rising knots, from the lowest number to the highest. ``class_counts`` is shaped (values, classes)."""
    values = sample.values
    knots = {_round_near(values, 0), _round_near(values, len(values) - 1)}
    knots.update(quantile_cuts(values, sample.weights, _QUANTILE_PIECES))

    counts_below = np.vstack([np.zeros(class_counts.shape[1]), np.cumsum(class_counts, axis=0)])
    n_rows = float(counts_below[-1].sum())
    # As in the BIC, with the choice of the place counted as Fayyad and Irani (1993) count it.
    least_gain = (class_counts.shape[1] - 1) / 2 * math.log(max(n_rows, 1.0)) + math.log(len(values))
    for split in _splits(counts_below, least_gain):
        if _local_gain(counts_below, split, _WINDOW_SHARE * n_rows) > least_gain:
            knots.update((_round_near(values, split - 1), _round_near(values, split)))
        else:
            knots.add(round_cut(values[split - 1], values[split]))
    return np.array(sorted(knots))


def _round_near(values: Floats, place: int) -> float:
    """A short number that is nearer to one of some rising values than to any other."""
    gap = float(np.diff(values[max(0, place - 1) : place + 2]).min())
    value = float(values[place])
    for digits in range(1, 17):
        rounded = float(f"{value:.{digits}g}")
        if abs(rounded - value) <= gap / 4:
            return rounded
    return value


def _splits(counts_below: Floats, least_gain: float) -> list[int]:
    """The places of the best binary splits, found one at a time, for as long as each gains enough nats."""
    ends = [0, len(counts_below) - 1]
    for _ in range(_MOST_SPLITS):
        places = np.setdiff1d(np.arange(ends[-1]), ends)
        if not len(places):
            break
        following = np.searchsorted(ends, places)
        gains = _gains(counts_below, np.take(ends, following - 1), places, np.take(ends, following))
        if gains.max() <= least_gain:
            break
        ends = sorted([*ends, int(places[gains.argmax()])])
    return ends[1:-1]


def _local_gain(counts_below: Floats, split: int, window: float) -> float:
    """What a split gains among only about ``window`` rows on each side of it."""
    rows_below = counts_below.sum(axis=1)
    start = np.clip(np.searchsorted(rows_below, rows_below[split] - window, side="right") - 1, 0, split - 1)
    stop = np.clip(np.searchsorted(rows_below, rows_below[split] + window), split + 1, len(rows_below) - 1)
    return float(_gains(counts_below, start, split, stop))


def _gains(counts_below: Floats, starts: object, splits: object, stops: object) -> Floats:
    """The log-likelihood that the labels gain if the values from a start to a stop are split in two."""
    first, middle, last = (counts_below[np.asarray(places)] for places in (starts, splits, stops))
    return _log_likelihood(middle - first) + _log_likelihood(last - middle) - _log_likelihood(last - first)


def _log_likelihood(counts: Floats) -> Floats:
    from scipy.special import xlogy

    counts = np.maximum(counts, 0.0)  # A difference of sums may round to just below zero.
    totals = counts.sum(axis=-1)
    return np.asarray(xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals))
