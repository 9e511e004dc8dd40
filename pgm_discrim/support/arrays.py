"""Array types, and sums in log space."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Codes: TypeAlias = NDArray[np.int16]
"""State positions, shaped (variables, rows), with -1 for a missing cell."""
Scope: TypeAlias = tuple[int, ...]
"""Positions of variables in a domain."""
Seed: TypeAlias = int | np.random.Generator | None

# Round figures at which a quicker way to the same result takes over.
_FEW_SCORES = 64  # Below this many scores in a single row, ``softmax`` takes the way with the fewest calls.
_MANY_SCORES = 2**16  # Above this many scores, ``softmax`` looks whether most are -inf.
_SAMPLED_ROWS = 64  # The number of rows that it samples to find out.
_SPARSE_SHARE = 0.25  # It skips the -inf if less than this share of the sampled scores are above -inf.
_MIN_SPLIT_PARTS = 3  # ``add_into`` adds fewer arrays than this one by one.
_SLOW_SUM = 2**22  # Arrays times cells, past which a sum is worth splitting.

_ROUNDING = 1e-11  # Results that differ by less than this share may be equal in exact arithmetic.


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
    is_one_short_row = 0 < scores.size == scores.shape[axis] < _FEW_SCORES
    if is_one_short_row:
        peak = max(scores.ravel().tolist())
        if math.isfinite(peak):
            row_weights = np.exp(scores - peak)
            return np.asarray(row_weights / np.add.reduce(row_weights, axis))

    if scores.size > _MANY_SCORES and scores.ndim == 2 and axis == 0:
        possible_share = (scores[:, :_SAMPLED_ROWS] > -np.inf).mean()
        if possible_share < _SPARSE_SHARE:
            return _sparse_softmax(scores)

    with np.errstate(invalid="ignore"):
        weights: Floats = scores - scores.max(axis=axis, keepdims=True)
    np.exp(weights, out=weights)
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


def _sparse_softmax(scores: Floats) -> Floats:
    """``softmax`` along the first axis, of scores that are nearly all -inf, as where findings rule most classes out."""
    peaks = scores.max(axis=0)
    places = np.flatnonzero(scores > -np.inf)
    columns = places % len(peaks)
    weights = np.exp(scores.take(places) - peaks[columns])
    totals = np.bincount(columns, weights, len(peaks))

    probabilities = np.zeros(scores.shape)
    probabilities.put(places, weights / totals[columns])
    probabilities[:, ~(peaks > -np.inf)] = np.nan
    return probabilities


def add_into(out: Floats, parts: Sequence[Floats]) -> None:
    """Add arrays that broadcast to ``out``'s shape. Many small ones cost a few passes over it, not one each.

    The arrays that are constant along the first axis are summed once, and the others once for each of its states. Each
    of those sums has one axis fewer, and is split in the same way.
    """
    if len(parts) < _MIN_SPLIT_PARTS or len(parts) * out.size < _SLOW_SUM or out.ndim < 2:
        for part in parts:
            out += part
        return

    constant = [part[0] for part in parts if len(part) == 1]
    if constant:
        out += _broadcast_sum(constant)
    varying = [part for part in parts if len(part) > 1]
    if varying:
        for state in range(len(out)):
            out[state] += _broadcast_sum([part[state] for part in varying])


def _broadcast_sum(parts: Sequence[Floats]) -> Floats:
    """The sum of arrays with one number of axes, in the smallest shape that they all broadcast to."""
    subtotal: Floats = np.zeros(np.maximum.reduce([part.shape for part in parts]))
    add_into(subtotal, parts)
    return subtotal


def largest_first(values: ArrayLike, noise: float = 0.0) -> Ints:
    """The places of some values, from the largest down. Those that differ only by rounding keep their order.

    Rounding differs between machines, and so must not rank them. ``noise`` is how much of it a value near 0 may have.
    """
    order = np.argsort(np.negative(values), kind="stable")
    descending = np.asarray(values)[order]
    ranks = np.zeros(len(order), dtype=np.intp)
    ranks[1:] = np.cumsum(~np.isclose(descending[1:], descending[:-1], rtol=_ROUNDING, atol=noise))
    return order[np.lexsort((order, ranks))]


def first_of_each(columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """The place of the first of each different column of whole numbers, and each column's number among those."""
    padding = np.zeros((1, columns.shape[1]), dtype=columns.dtype)  # So that even columns of no length have bytes.
    rows = np.ascontiguousarray(np.vstack([columns, padding]).T)
    # Each column's bytes become one value, so that a sort in one dimension finds the equal ones.
    keys = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, copies
