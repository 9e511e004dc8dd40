"""Array types, and sums in log space."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int16]
"""State positions, shaped (variables, rows), with -1 for a missing cell."""
Scope: TypeAlias = tuple[int, ...]
"""Positions of variables in a domain."""
Seed: TypeAlias = int | np.random.Generator | None


def log(values: Floats) -> Floats:
    """The logarithm, with -inf for zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


def logsumexp(values: Floats, axis: int | tuple[int, ...] = -1) -> Floats:
    """ln Σ exp(values). SciPy's version costs ten times as much on the small arrays used here."""
    peak = values.max(axis=axis, keepdims=True)
    peak = np.where(np.isfinite(peak), peak, 0.0)
    return np.asarray(log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis))


def softmax(scores: Floats, axis: int = 0) -> Floats:
    """Probabilities from log-weights; NaN where every weight is zero."""
    if 0 < scores.size == scores.shape[axis] < _FEW_SCORES and math.isfinite(peak := max(scores.ravel().tolist())):
        return np.asarray((shares := np.exp(scores - peak)) / np.add.reduce(shares, axis))  # The same, in fewer calls.
    if scores.size > _MANY_SCORES and (scores.ndim, axis) == (2, 0) and (scores[:, :64] > -np.inf).mean() < 0.25:
        return _sparse_softmax(scores)
    with np.errstate(invalid="ignore"):
        weights: Floats = scores - scores.max(axis=axis, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def _sparse_softmax(scores: Floats) -> Floats:
    """``softmax`` along the first axis, of scores that are nearly all -inf, as where findings rule most classes out."""
    peaks, places = scores.max(axis=0), np.flatnonzero(scores > -np.inf)
    columns, result = places % len(peaks), np.zeros(scores.shape)
    weights = np.exp(scores.take(places) - peaks[columns])
    result.put(places, weights / np.bincount(columns, weights, len(peaks))[columns])
    result[:, ~(peaks > -np.inf)] = np.nan
    return result


_FEW_SCORES, _MANY_SCORES = 64, 2**16  # Outside these, ``softmax`` has quicker ways.
_SLOW_SUM = 2**22  # Parts times cells, past which a sum is worth splitting.


def add_into(out: Floats, parts: Sequence[Floats]) -> None:
    """Add arrays that broadcast to ``out``'s shape. Many small ones cost a few passes over it, not one each.

    The parts without the first axis are summed once for all its states, and the others once for each, likewise.
    """
    if len(parts) < 3 or len(parts) * out.size < _SLOW_SUM or out.ndim < 2:
        for part in parts:
            out += part
        return
    shared, own = ([part for part in parts if (len(part) > 1) == varies] for varies in (False, True))
    jobs: list[tuple[list[Floats], Sequence[Any]]] = [(shared, [slice(None)]), (own, range(len(out)))]
    for group, places in jobs:
        for state, place in enumerate(places if group else ()):
            slices = [part[state] for part in group]
            subtotal = np.zeros(np.maximum.reduce([part.shape for part in slices]))
            add_into(subtotal, slices)
            out[place] += subtotal


def first_of_each(columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """The place of the first of each different column of whole numbers, and each column's number among those."""
    padding = np.zeros((1, columns.shape[1]), dtype=columns.dtype)  # So that even columns of no length have bytes.
    rows = np.ascontiguousarray(np.vstack([columns, padding]).T)
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, copies
