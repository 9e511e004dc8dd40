"""Weighted fillings of rows' missing values, whose mean estimates an expectation under p(missing | observed).

A row with few fillings gets them all. The others are sampled, with two reductions of variance. Draws are stratified by
class, so that unlikely classes get some, and are weighted back by importance sampling. The weights are then calibrated,
so that the model's own posterior, which is known exactly, has the right mean. That is a control variate whose weights
stay positive: a constant comes out exactly, and a mean of probabilities is a probability.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, softmax
from pgm_discrim.support.splitmix import mixed_bits

_CLASS_EXPONENT = 0.5  # A class's share of the draws follows this power of its probability.
_CALIBRATIONS = 3  # Rounds of EM on the weights.
_TINY = 1e-200


class Fillings(NamedTuple):
    """Complete rows of codes. Each has the position of its ``owner``, a weight, and a ``key`` for further draws."""

    owners: Ints
    codes: Codes
    weights: Floats
    keys: Any


def scrambled(keys: Any) -> Any:
    """64 bits that look random for each whole number."""
    return mixed_bits(np.asarray(keys).astype(np.uint64))


def row_keys(codes: Codes, seeds: Ints | int) -> Any:
    """A hash of each row's cells and its seed."""
    return scrambled(
        scrambled(np.arange(1, len(codes) + 1)) @ codes.astype(np.uint64) + scrambled(np.atleast_1d(seeds))
    )


def drawn(model: Distribution, evidence: Evidence, keys: Any) -> Codes:
    """One draw for each row, given its class if it has one."""
    return model.draw_seeded(evidence, (keys >> np.uint64(2)).astype(np.intp))


def weighted_fillings(
    model: Distribution, evidence: Evidence, keys: Any, n_draws: int, listed: Mask, whole: Mask
) -> Fillings:
    """The fillings of rows without a class. Those ``listed`` get all of theirs; those ``whole`` stay as they are."""
    kinds = [(np.flatnonzero(rows), kind) for rows, kind in ((whole, _kept), (listed, _listed))]
    kinds.append((np.flatnonzero(~listed & ~whole), _sampled))
    parts = []
    for rows, kind in kinds:
        if len(rows):
            found = kind(model, evidence.take(rows), keys[rows], n_draws)
            parts.append(found._replace(owners=rows[found.owners]))
    return Fillings(*(np.concatenate(own, axis=-1) for own in zip(*parts, strict=True)))


def n_fillings(model: Distribution, codes: Codes) -> Floats:
    """The number of ways to fill each row's missing predictors."""
    sizes = np.array(model.domain.predictors.sizes, dtype=np.float64)
    with np.errstate(over="ignore"):
        return np.asarray(np.where(model.domain.predictor_codes(codes) < 0, sizes[:, None], 1.0).prod(axis=0))


def _kept(model: Distribution, evidence: Evidence, keys: Any, n_draws: int) -> Fillings:
    return Fillings(np.arange(len(keys)), evidence.codes, np.ones(len(keys)), keys)


def _listed(model: Distribution, evidence: Evidence, keys: Any, n_draws: int) -> Fillings:
    codes = evidence.codes
    counts = n_fillings(model, codes).astype(np.intp)
    owners, starts = np.repeat(np.arange(len(keys)), counts), np.cumsum(counts) - counts
    filled, rest = codes.take(owners, axis=1), np.arange(len(owners)) - starts[owners]
    for i in np.flatnonzero(model.domain.predictor_codes(codes).min(axis=1) < 0).tolist():
        gaps = np.flatnonzero(filled[i] < 0)
        rest[gaps], filled[i, gaps] = np.divmod(rest[gaps], model.domain.sizes[i])
    logs = model.log_probability(evidence.take(owners).with_codes(filled))
    weights = np.exp(logs - np.maximum.reduceat(logs, starts)[owners])
    return Fillings(owners, filled, weights / np.add.reduceat(weights, starts)[owners], keys[owners])


def _sampled(model: Distribution, evidence: Evidence, keys: Any, n_draws: int) -> Fillings:
    posteriors = np.maximum(softmax(model.class_scores(evidence)), _TINY)[..., None]
    shares = posteriors**_CLASS_EXPONENT / (posteriors**_CLASS_EXPONENT).sum(axis=0)
    marks = (np.arange(n_draws) + keys[:, None] / 2.0**64) / n_draws
    copies, own_keys = (
        evidence.take(np.arange(len(keys)).repeat(n_draws)),
        scrambled(keys[:, None] + np.arange(n_draws, dtype=np.uint64)).ravel(),
    )
    model.domain.labels(copies.codes)[:] = (shares.cumsum(axis=0)[:-1] <= marks).sum(axis=0).ravel()
    filled = drawn(model, copies, own_keys)
    given = np.maximum(softmax(model.function.scores(filled)), _TINY).reshape(-1, len(keys), n_draws)
    weights = 1 / (given * (shares / posteriors)).sum(axis=0)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(_CALIBRATIONS):
        weights *= (given * (posteriors / np.maximum((given * weights).sum(axis=2, keepdims=True), _TINY))).sum(axis=0)
        weights /= weights.sum(axis=1, keepdims=True)
    return Fillings(np.arange(len(keys)).repeat(n_draws), filled, weights.ravel(), own_keys)
