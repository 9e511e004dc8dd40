"""Shapley values and the value of information for a ``MarginalizingClassifier``, both by sampling."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import xlogy

from pgm_discrim.cases.shapley import CoalitionValue, by_permutations
from pgm_discrim.learning.marginalizing.filler import Block
from pgm_discrim.learning.marginalizing.marginalizer import Marginalizer
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.support.arrays import Floats, Mask, log

_MANY_DRAWS = 128  # Times ``n_draws``: the draws for a figure that is estimated only once, and not in each permutation.
_MOST_PAIRS = 2**12  # Of opposite orders. Each takes two predictions for every finding.
_GROUPS = 16  # The parts of a sample that the jackknife leaves out in turn.


def sampled_shapley(
    clf: Marginalizer, rows: Rows, payoff: CoalitionValue, tol: float, seed: int, show_progress: bool | None
) -> tuple[Floats, float]:
    """The values with each row's standard error below them, shaped (columns + 1, rows); and the base value.

    Every coalition gets draws of its own, so the standard error includes their noise.
    """
    filler = clf.filler
    out, base = np.zeros((len(filler.columns) + 1, len(rows))), np.nan
    fillable = np.array([len(column.donors) > 0 for column in filler.columns])

    def payoffs(row: Block, findings: Mask, rng: np.random.Generator, kept: Mask) -> Floats:
        hidden = np.zeros((len(findings), kept.shape[1]), dtype=bool)
        hidden[findings] = ~kept
        block = filler.hiding(row.taken(np.zeros(kept.shape[1], dtype=np.intp)), hidden)
        return payoff(log(clf.probabilities(block, rng.integers(2**62, size=len(block)))))

    for place, row in clf.blocks(rows, 1, show_progress):
        if not place.start:
            blank = filler.hiding(row, fillable[:, None])
            base = float(payoff(log(clf.probabilities(blank, n_draws=_MANY_DRAWS * clf.n_draws)))[0])
        findings, rng = fillable & ~row.missing[:, 0], np.random.default_rng(seed)
        findings[filler.places] |= row.missing[filler.places, 0] & row.evidence.has_finding[:-1, 0]
        whole, n = float(payoff(log(clf.probabilities(row)))[0]), int(findings.sum())
        values, error = np.full(n, whole - base), 0.0
        if n > 1:
            values, error = by_permutations(
                partial(payoffs, row, findings, rng), n, (base, whole), rng, tol, _MOST_PAIRS
            )
        out[:-1][findings, place.start], out[-1, place.start] = values, error
    return out, base


def sampled_information(
    clf: Marginalizer, rows: Rows, scope: list[int], show_progress: bool | None
) -> tuple[Floats, float]:
    """The information in each of the model's predictors in ``scope``, by row; and the largest standard error.

    The jackknife removes the upward bias of a sampled mutual information, and gives the error.
    """
    filler, n_draws = clf.filler, _MANY_DRAWS * clf.n_draws
    out, error = np.zeros((len(scope), len(rows))), 0.0
    for place, row in clf.blocks(rows, 1, show_progress):
        if not (asked := [(k, i) for k, i in enumerate(scope) if row.missing[filler.places[i], 0]]):
            continue
        fillings, exact = filler.fillings(row, n_draws, clf.seed), filler.is_listed(row, n_draws)[0]
        joint, groups = clf.at_fillings(row, fillings) * fillings.weights, np.arange(len(fillings.owners)) % _GROUPS
        for k, i in asked:
            size = filler.model.domain.sizes[i]
            parts = np.array([np.bincount(groups * size + fillings.codes[i], own, _GROUPS * size) for own in joint])
            parts = parts.reshape(-1, _GROUPS, size).swapaxes(0, 1)
            nats = whole = _information(parts.sum(axis=0))
            if not exact:
                without = _information((parts.sum(axis=0) - parts).clip(0))
                nats = _GROUPS * whole - (_GROUPS - 1) * without.mean()
                error = max(error, float(np.sqrt((_GROUPS - 1) * without.var())))
            out[k, place.start] = max(float(nats), 0.0)
    return out, error


def _information(counts: Floats) -> Floats:
    """The mutual information between the last two axes."""
    joint = counts / counts.sum(axis=(-2, -1), keepdims=True)
    first, second = joint.sum(axis=-1), joint.sum(axis=-2)
    return np.asarray(
        xlogy(joint, joint).sum(axis=(-2, -1)) - xlogy(first, first).sum(axis=-1) - xlogy(second, second).sum(axis=-1)
    )
