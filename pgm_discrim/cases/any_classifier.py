"""Shapley values and the value of information for a ``MarginalizingClassifier``, both by sampling."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.special import xlogy

from pgm_discrim.cases.shapley import CoalitionValue, ShapleyValues, by_permutations
from pgm_discrim.learning.marginalizing.filler import Block
from pgm_discrim.learning.marginalizing.marginalizer import Marginalizer
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.support.arrays import Floats, Mask, log

# A figure that is estimated once, and not in each permutation, gets this many times ``n_draws`` draws.
_DRAWS_MULTIPLE = 128
_MOST_PAIRS = 2**12  # Pairs of opposite orders for one row. Each takes two predictions for every finding.
_JACKKNIFE_GROUPS = 16  # The parts of a sample that the jackknife leaves out in turn.


def sampled_shapley(
    marginalizer: Marginalizer, rows: Rows, payoff: CoalitionValue, tol: float, seed: int, show_progress: bool | None
) -> ShapleyValues:
    """The Shapley values of each row's findings.

    Every coalition gets draws of its own, so the standard error includes their noise.
    """
    filler = marginalizer.filler
    values = np.zeros((len(filler.columns), len(rows)))
    standard_errors = np.zeros(len(rows))
    base_value = np.nan
    is_fillable = np.array([len(column.donors) > 0 for column in filler.columns])

    def payoffs(row: Block, is_finding: Mask, rng: np.random.Generator, subsets: Mask) -> Floats:
        """The payoff of each subset of a row's findings. ``subsets`` is shaped (findings, subsets)."""
        n_subsets = subsets.shape[1]
        hidden = np.zeros((len(is_finding), n_subsets), dtype=bool)
        hidden[is_finding] = ~subsets
        copies = row.taken(np.zeros(n_subsets, dtype=np.intp))
        block = filler.hiding(copies, hidden)
        seeds = rng.integers(2**62, size=len(block))
        return payoff(log(marginalizer.probabilities(block, seeds)))

    for place, row in marginalizer.blocks(rows, 1, show_progress):
        r = place.start
        if r == 0:
            blank = filler.hiding(row, is_fillable[:, None])
            prior = marginalizer.probabilities(blank, n_draws=_DRAWS_MULTIPLE * marginalizer.n_draws)
            base_value = float(payoff(log(prior))[0])

        is_finding = is_fillable & ~row.missing[:, 0]
        is_uncertain = row.missing[filler.places, 0] & row.evidence.has_finding[:-1, 0]
        is_finding[filler.places] |= is_uncertain
        n_findings = int(is_finding.sum())
        full_value = float(payoff(log(marginalizer.probabilities(row)))[0])
        if n_findings < 2:
            values[is_finding, r] = full_value - base_value
            continue

        rng = np.random.default_rng(seed)
        payoffs_of = partial(payoffs, row, is_finding, rng)
        values[is_finding, r], standard_errors[r] = by_permutations(
            payoffs_of, n_findings, base_value, full_value, rng, tol, _MOST_PAIRS
        )
    return ShapleyValues(values, standard_errors, base_value)


def sampled_information(
    marginalizer: Marginalizer, rows: Rows, scope: list[int], show_progress: bool | None
) -> tuple[Floats, float]:
    """What each predictor in ``scope`` would tell about the class, and the largest standard error.

    The information is in nats, shaped (scope, rows). It is 0 where the row has that predictor already.
    """
    filler = marginalizer.filler
    n_draws = _DRAWS_MULTIPLE * marginalizer.n_draws
    information = np.zeros((len(scope), len(rows)))
    largest_error = 0.0
    for place, row in marginalizer.blocks(rows, 1, show_progress):
        gaps = [(k, variable) for k, variable in enumerate(scope) if row.missing[filler.places[variable], 0]]
        if not gaps:
            continue
        fillings = filler.fillings(row, n_draws, marginalizer.seed)
        is_exact = filler.is_listed(row, n_draws)[0]
        joint = marginalizer.at_fillings(row, fillings) * fillings.weights  # Shaped (classes, fillings).
        groups = np.arange(len(fillings.owners)) % _JACKKNIFE_GROUPS

        for k, variable in gaps:
            n_states = filler.model.domain.sizes[variable]
            bins = groups * n_states + fillings.codes[variable]
            counts = np.array([np.bincount(bins, weights, _JACKKNIFE_GROUPS * n_states) for weights in joint], float)
            group_counts = counts.reshape(-1, _JACKKNIFE_GROUPS, n_states).swapaxes(0, 1)
            if is_exact:
                nats = float(_information(group_counts.sum(axis=0)))
            else:
                nats, error = _jackknifed_information(group_counts)
                largest_error = max(largest_error, error)
            information[k, place.start] = max(nats, 0.0)
    return information, largest_error


def _jackknifed_information(group_counts: Floats) -> tuple[float, float]:
    """A sampled mutual information and its standard error, from counts shaped (groups, classes, states).

    The jackknife removes the estimate's upward bias, and gives the error.
    """
    n_groups = len(group_counts)
    counts = group_counts.sum(axis=0)
    with_all = _information(counts)
    without_each = _information((counts - group_counts).clip(0))
    nats = n_groups * with_all - (n_groups - 1) * without_each.mean()
    return float(nats), float(np.sqrt((n_groups - 1) * without_each.var()))


def _information(counts: Floats) -> Floats:
    """The mutual information between the last two axes, which are the class and a predictor."""
    joint = counts / counts.sum(axis=(-2, -1), keepdims=True)
    by_class = joint.sum(axis=-1)
    by_state = joint.sum(axis=-2)
    joint_entropy = -xlogy(joint, joint).sum(axis=(-2, -1))
    class_entropy = -xlogy(by_class, by_class).sum(axis=-1)
    state_entropy = -xlogy(by_state, by_state).sum(axis=-1)
    return np.asarray(class_entropy - joint_entropy + state_entropy)
