"""Cutting a numeric column into bins. Its different values come sorted, each with its weight."""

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


def quantile_cuts(values: Floats, weights: Floats, n_bins: int) -> list[float]:
    """Quantile cuts, with a bin of its own for any value that fills one, as zero often does."""
    from sklearn.preprocessing import KBinsDiscretizer

    between = (values[:-1] + values[1:]) / 2
    if len(values) <= n_bins:
        return sorted(set(between.tolist()))
    binner = KBinsDiscretizer(n_bins, encode="ordinal", quantile_method="averaged_inverted_cdf", subsample=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Bins whose width are too small")
        ranks = binner.fit(np.arange(len(values))[:, None], sample_weight=weights).bin_edges_[0][1:-1]
    # The bins are found on ranks, so that a column's scale cannot merge them.
    firsts = {int(np.ceil(rank)) for rank in ranks}
    firsts |= {heavy + side for heavy in np.flatnonzero(weights * n_bins >= weights.sum()).tolist() for side in (0, 1)}
    return sorted({_round_cut(values[first - 1], values[first]) for first in firsts if 0 < first < len(values)})


def _round_cut(below: float, above: float) -> float:
    """A short number that separates two neighbouring values."""
    for digits in range(1, 17):
        cut = float(f"{(below + above) / 2:.{digits}g}")
        # If the values were widened from single precision, ``below`` may be this very number, as 1.29999995 is 1.3.
        if below < cut <= above and below not in stored_forms(cut):
            return cut
    return float(above)


def bin_medians(values: Floats, weights: Floats, cuts: list[float]) -> tuple[float, ...]:
    """The weighted median of the values in each bin. A bin that has none gets its middle, or the number at its end."""
    ends, below = np.searchsorted(values, [*cuts, np.inf]), np.append(0.0, np.cumsum(weights))
    starts = np.append(0, ends[:-1])
    middles = np.searchsorted(below[1:], (below[starts] + below[ends]) / 2)
    medians = values.take(np.clip(middles, starts, ends - 1), mode="clip")
    if not cuts:
        return tuple(medians.tolist())
    stand_ins = [np.nextafter(cuts[0], -np.inf), *((a + b) / 2 for a, b in pairwise(cuts)), cuts[-1]]
    return tuple(np.where(ends > starts, medians, stand_ins).tolist())


def checked_cuts(bins: Any, columns: Collection[Hashable]) -> dict[Hashable, list[float]]:
    """A user's ``{column: cut points}``, each list sorted. Infinite ends, as ``pandas.cut`` has, are left out."""
    if not isinstance(bins, Mapping):
        raise InputTypeError(f"bins must be {{column: cut points}}, such as {{'age': [18, 65]}}; got {bins!r}.")
    result = {}
    for name, given in bins.items():
        if name not in columns:
            raise InputError(f"bins has {name!r}, which is not a column. {suggestion(name, columns)}")
        try:
            cuts = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The cut points of {name!r} must be numbers; got {given!r}. To bin dates, turn them into numbers "
                "first, such as days or years."
            ) from error
        if cuts.ndim != 1 or np.isnan(cuts).any() or not 0 < np.isfinite(cuts).sum() < MAX_STATES:
            raise InputError(f"bins needs a list of cut points for {name!r}, such as [18, 65]; got {given!r}.")
        result[name] = np.unique(cuts[np.isfinite(cuts)]).tolist()
    return result
