"""f as a weighted sum of four learners, all of whose terms lie in the graph's cliques."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.learning.learners.boosting.boosted_trees import boosted_terms
from pgm_discrim.learning.learners.boosting.smooth_terms import smooth_terms
from pgm_discrim.learning.learners.folds import FoldedRows
from pgm_discrim.learning.learners.softmax_regression import softmax_regression
from pgm_discrim.support.arrays import Floats, Scope

# The fields of ``Growth``. Of six kinds of tree tried on the benchmark's tables, these two together did best.
_GREEDY = {"leaves": 16, "rate": 0.1, "ridge": 3.0, "least_weight": 8.0, "column_share": 0.35, "random_cuts": False}
_RANDOM = {"leaves": 24, "rate": 0.15, "ridge": 0.5, "least_weight": 2.0, "column_share": 0.7, "random_cuts": True}

_MAX_TREES = 1500
_PENALTY = 4.0  # Nats charged per squared distance of the weights from being equal and summing to 1.


@dataclass(frozen=True)
class Stack:
    """The stacked f of every fold.

    Attributes
    ----------
    terms
        Each fold's f on the ``layout``, shaped (folds, classes, cells), with a mean of zero over the classes.
    weights
        Each learner's weight in f, by its name.
    smooth_parts
        Each variable's own term in the two regressions, as they weigh in the final f, shaped (states, classes).
    """

    layout: Layout
    terms: Floats
    weights: dict[str, float]
    smooth_parts: dict[int, Floats]

    def mean_terms(self) -> Floats:
        """The final f, which is the mean of the folds', shaped (classes, cells)."""
        return np.asarray(self.terms.mean(axis=0))


def stacked(folds: FoldedRows, cliques: Sequence[Scope], edges: Sequence[Scope], rng: np.random.Generator) -> Stack:
    """Fit the learners on each fold, and weigh them by their held-out log-loss. ``edges`` come best first."""
    layout = Layout(cliques, folds.rows.domain.sizes)
    members = {
        "greedy trees": boosted_terms(folds, layout, _GREEDY, _MAX_TREES, rng),
        "random trees": boosted_terms(folds, layout, _RANDOM, _MAX_TREES, rng),
    }
    regressions = {"linear": smooth_terms(folds, layout, None, rng), "curved": smooth_terms(folds, layout, edges, rng)}
    members |= {name: regression.by_fold for name, regression in regressions.items()}
    weights = _stacking_weights(folds, layout, list(members.values()))

    terms = np.asarray(sum(weight * member for weight, member in zip(weights, members.values(), strict=True)))
    terms[:, :, : layout.offsets[1]] += folds.prior()[:, None]  # The first clique's table takes the prior.
    centered_terms = terms - terms.mean(axis=1, keepdims=True)
    weight_of = dict(zip(members, weights.tolist(), strict=True))
    smooth_parts = {
        i: np.sum([weight_of[name] * regression.by_variable[i] for name, regression in regressions.items()], axis=0)
        for i in range(folds.rows.n_predictors)
    }
    return Stack(layout, centered_terms, weight_of, smooth_parts)


def _stacking_weights(folds: FoldedRows, layout: Layout, members: Sequence[Floats]) -> Floats:
    """The members' non-negative weights, by a softmax regression on their held-out scores."""
    held_out = [folds.held_out(fold) for fold in range(len(folds))]

    def held_out_scores(member: Floats) -> Floats:
        return np.hstack([layout.gather(member[fold], rows.codes) for fold, rows in enumerate(held_out)])

    def penalty(weights: Floats) -> tuple[float, Floats]:
        deviations = weights - weights.mean()
        excess = weights.sum() - 1
        return _PENALTY * (deviations @ deviations + excess**2), 2 * _PENALTY * (deviations + excess)

    scores = np.array([held_out_scores(member) for member in members])  # Shaped (members, classes, rows).
    labels = np.hstack([rows.by_class for rows in held_out])
    weights, _ = softmax_regression(
        design=partial(np.tensordot, b=scores, axes=1),
        transpose=partial(np.tensordot, scores, axes=2),
        offset=folds.prior()[:, None],
        labels=labels,
        weights=labels.sum(axis=0),
        penalty=penalty,
        start=np.full(len(members), 1 / len(members)),
        bounds=[(0, None)] * len(members),
    )
    return weights
