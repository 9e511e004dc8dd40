"""Cutting a numeric column into bins. The column comes as its different values, sorted, each with its weight."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Hashable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.domain import MAX_STATES
from pgm_discrim.rows.matching import stored_forms
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import suggestion

_MAX_CUT_DIGITS = 16  # About as many significant digits as a float holds.


def quantile_cuts(values: Floats, weights: Floats, n_bins: int) -> list[float]:
    """Quantile cuts, with a bin of its own for any value that fills one, as zero often does."""
    from sklearn.preprocessing import KBinsDiscretizer

    if len(values) <= n_bins:
        return [round_cut(below, above) for below, above in pairwise(values.tolist())]

    # The bins are found on ranks, so that a column's scale cannot merge them.
    ranks = np.arange(len(values))[:, None]
    binner = KBinsDiscretizer(n_bins, encode="ordinal", quantile_method="averaged_inverted_cdf", subsample=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Bins whose width are too small")
        binner.fit(ranks, sample_weight=weights)
    bin_starts = {int(np.ceil(edge)) for edge in binner.bin_edges_[0][1:-1]}

    fills_a_bin = weights * n_bins >= weights.sum()
    for rank in np.flatnonzero(fills_a_bin).tolist():
        bin_starts.update((rank, rank + 1))
    return sorted({round_cut(values[start - 1], values[start]) for start in bin_starts if 0 < start < len(values)})


def round_cut(below: float, above: float) -> float:
    """A short number that separates two neighbouring values."""
    for digits in range(1, _MAX_CUT_DIGITS + 1):
        cut = float(f"{(below + above) / 2:.{digits}g}")
        # If the values were widened from single precision, ``below`` may be this very number, as 1.29999995 is 1.3.
        if below < cut <= above and below not in stored_forms(cut):
            return cut
    return float(above)


def bin_medians(values: Floats, weights: Floats, cuts: list[float]) -> tuple[float, ...]:
    """The weighted median of the values in each bin. A bin that has none gets its middle, or the number at its end."""
    ends = np.searchsorted(values, [*cuts, np.inf])
    starts = np.append(0, ends[:-1])
    weight_before = np.append(0.0, np.cumsum(weights))
    middle_weights = (weight_before[starts] + weight_before[ends]) / 2
    middles = np.searchsorted(weight_before[1:], middle_weights)
    medians = values.take(np.clip(middles, starts, ends - 1), mode="clip")
    if not cuts:
        return tuple(medians.tolist())

    inner_midpoints = [(low + high) / 2 for low, high in pairwise(cuts)]
    for_empty_bins = [np.nextafter(cuts[0], -np.inf), *inner_midpoints, cuts[-1]]
    return tuple(np.where(ends > starts, medians, for_empty_bins).tolist())


def checked_cuts(bins: Any, columns: Collection[Hashable]) -> dict[Hashable, list[float]]:
    """A user's ``{column: cut points}``, each list sorted. Infinite ends, as ``pandas.cut`` has, are left out."""
    if not isinstance(bins, Mapping):
        raise InputTypeError(f"bins must be {{column: cut points}}, such as {{'age': [18, 65]}}; got {bins!r}.")
    cuts_by_column = {}
    for name, cut_points in bins.items():
        if name not in columns:
            raise InputError(f"bins has {name!r}, which is not a column. {suggestion(name, columns)}")
        try:
            cuts = np.asarray(cut_points, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The cut points of {name!r} must be numbers; got {cut_points!r}. To bin dates, turn them into numbers "
                "first, such as days or years."
            ) from error
        if cuts.ndim != 1 or np.isnan(cuts).any() or not 0 < np.isfinite(cuts).sum() < MAX_STATES:
            raise InputError(f"bins needs a list of cut points for {name!r}, such as [18, 65]; got {cut_points!r}.")
        cuts_by_column[name] = np.unique(cuts[np.isfinite(cuts)]).tolist()
    return cuts_by_column
