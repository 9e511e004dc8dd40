"""Weighted fillings of rows' missing values, whose mean estimates an expectation under p(missing | observed).

A row with few fillings gets them all. The others are sampled, with two reductions of variance. Draws are stratified by
class, so that unlikely classes get some, and are weighted back by importance sampling. The weights are then calibrated,
so that the model's own posterior, which is known exactly, has the right mean. That is a control variate whose weights
stay positive: a constant comes out exactly, and a mean of probabilities is a probability.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, softmax
from pgm_discrim.support.splitmix import mixed_bits

_CLASS_EXPONENT = 0.5  # A class's share of the draws follows this power of its probability.
_CALIBRATIONS = 3  # Rounds of EM on the weights.
_TINY = 1e-200  # A floor for probabilities that are divided by.


class Fillings(NamedTuple):
    """Completions of some rows, which are their *owners*.

    Attributes
    ----------
    owners
        The position of the row that each filling completes.
    codes
        Shaped (variables, fillings).
    weights
        Each filling's. Those of one owner sum to 1.
    keys
        64 random bits for each filling, from which further draws follow.
    """

    owners: Ints
    codes: Codes
    weights: Floats
    keys: Any


def scrambled(keys: Any) -> Any:
    """64 bits that look random for each whole number."""
    return mixed_bits(np.asarray(keys).astype(np.uint64))


def row_keys(codes: Codes, seeds: Ints | int) -> Any:
    """A hash of each row's cells and its seed."""
    multipliers = scrambled(np.arange(1, len(codes) + 1))
    return scrambled(multipliers @ codes.astype(np.uint64) + scrambled(np.atleast_1d(seeds)))


def drawn(model: Distribution, evidence: Evidence, keys: Any) -> Codes:
    """One draw for each row, given its class if it has one. It follows from the row's key."""
    seeds = (keys >> np.uint64(2)).astype(np.intp)  # The shift keeps them positive as signed integers.
    return model.draw_seeded(evidence, seeds)


def weighted_fillings(
    model: Distribution, evidence: Evidence, keys: Any, n_draws: int, is_listed: Mask, is_complete: Mask
) -> Fillings:
    """The fillings of rows without a class. A complete row is its own, a listed one gets all, and others a sample."""
    methods: list[tuple[Mask, Callable[[Evidence, Any], Fillings]]] = [
        (is_complete, _unchanged),
        (is_listed, partial(_all_fillings, model)),
        (~is_listed & ~is_complete, partial(_sampled_fillings, model, n_draws)),
    ]
    groups = []
    for is_chosen, fill in methods:
        rows = np.flatnonzero(is_chosen)
        if len(rows):
            fillings = fill(evidence.take(rows), keys[rows])
            groups.append(fillings._replace(owners=rows[fillings.owners]))
    return Fillings(*(np.concatenate(field, axis=-1) for field in zip(*groups, strict=True)))


def n_fillings(model: Distribution, codes: Codes) -> Floats:
    """The number of ways to fill each row's missing predictors."""
    sizes = np.array(model.domain.predictors.sizes, dtype=np.float64)
    is_missing = model.domain.predictor_codes(codes) < 0
    with np.errstate(over="ignore"):
        return np.asarray(np.where(is_missing, sizes[:, None], 1.0).prod(axis=0))


def _unchanged(evidence: Evidence, keys: Any) -> Fillings:
    """Each complete row as its own one filling."""
    return Fillings(np.arange(len(keys)), evidence.codes, np.ones(len(keys)), keys)


def _all_fillings(model: Distribution, evidence: Evidence, keys: Any) -> Fillings:
    """Every filling of each row, weighted by its exact probability."""
    counts = n_fillings(model, evidence.codes).astype(np.intp)
    owners = np.repeat(np.arange(len(keys)), counts)
    starts = np.cumsum(counts) - counts

    # A filling's number among its owner's is read in mixed radix, with a digit for each missing cell.
    codes = evidence.codes.take(owners, axis=1)
    numbers = np.arange(len(owners)) - starts[owners]
    is_ever_missing = model.domain.predictor_codes(evidence.codes).min(axis=1) < 0
    for i in np.flatnonzero(is_ever_missing).tolist():
        gaps = np.flatnonzero(codes[i] < 0)
        numbers[gaps], codes[i, gaps] = np.divmod(numbers[gaps], model.domain.sizes[i])

    log_probabilities = model.log_probability(evidence.take(owners).with_codes(codes))
    peaks = np.maximum.reduceat(log_probabilities, starts)
    weights = np.exp(log_probabilities - peaks[owners])
    totals = np.add.reduceat(weights, starts)
    return Fillings(owners, codes, weights / totals[owners], keys[owners])


def _sampled_fillings(model: Distribution, n_draws: int, evidence: Evidence, keys: Any) -> Fillings:
    """``n_draws`` fillings of each row, stratified by class, with calibrated importance weights."""
    n_rows = len(keys)
    posteriors = np.maximum(softmax(model.class_scores(evidence)), _TINY)[..., None]  # Shaped (classes, rows, 1).
    tempered = posteriors**_CLASS_EXPONENT
    class_shares = tempered / tempered.sum(axis=0)

    # Systematic sampling gives each draw its class, with the row's key as the random offset.
    quantiles = (np.arange(n_draws) + keys[:, None] / 2.0**64) / n_draws
    classes = (class_shares.cumsum(axis=0)[:-1] <= quantiles).sum(axis=0)
    owners = np.arange(n_rows).repeat(n_draws)
    copies = evidence.take(owners)
    model.domain.labels(copies.codes)[:] = classes.ravel()

    draw_keys = scrambled(keys[:, None] + np.arange(n_draws, dtype=np.uint64)).ravel()
    codes = drawn(model, copies, draw_keys)
    filled_posteriors = np.maximum(softmax(model.function.scores(codes)), _TINY).reshape(-1, n_rows, n_draws)
    weights = _calibrated_weights(filled_posteriors, posteriors, class_shares)
    return Fillings(owners, codes, weights.ravel(), draw_keys)


def _calibrated_weights(filled_posteriors: Floats, posteriors: Floats, class_shares: Floats) -> Floats:
    """Importance weights, shaped (rows, draws), under which the fillings' posteriors average nearly to their row's.

    ``filled_posteriors`` is shaped (classes, rows, draws). The rows' own ``posteriors``, and the ``class_shares`` in
    which the draws were made, are shaped (classes, rows, 1).
    """
    weights = 1 / (filled_posteriors * (class_shares / posteriors)).sum(axis=0)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(_CALIBRATIONS):
        estimates = np.maximum((filled_posteriors * weights).sum(axis=2, keepdims=True), _TINY)
        weights *= (filled_posteriors * (posteriors / estimates)).sum(axis=0)
        weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(weights)
