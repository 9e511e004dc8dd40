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
_GREEDY = (16, 0.1, 3.0, 8.0, 0.35, False)
_RANDOM = (24, 0.15, 0.5, 2.0, 0.7, True)
_MOST_TREES = 1500
_PENALTY = 4.0  # Nats charged per squared distance of the weights from being equal and summing to 1.


@dataclass(frozen=True)
class Stack:
    """``terms`` has each fold's f on the layout, shaped (folds, classes, cells), and ``weights`` each learner's."""

    layout: Layout
    terms: Floats
    weights: dict[str, float]


def stacked(folds: FoldedRows, cliques: Sequence[Scope], edges: Sequence[Scope], rng: np.random.Generator) -> Stack:
    """Fit the learners on each fold, and weigh them by their held-out log-loss. ``edges`` come best first."""
    layout = Layout(cliques, folds.rows.domain.sizes)
    members = {
        "greedy trees": boosted_terms(folds, layout, _GREEDY, _MOST_TREES, rng),
        "random trees": boosted_terms(folds, layout, _RANDOM, _MOST_TREES, rng),
        "linear": smooth_terms(folds, layout, None, rng),
        "curved": smooth_terms(folds, layout, edges, rng),
    }
    weights = _weights(folds, layout, list(members.values()))
    terms = np.asarray(sum(weight * member for weight, member in zip(weights, members.values(), strict=True)))
    terms[:, :, : layout.offsets[1]] += folds.prior()[:, None]
    return Stack(layout, terms - terms.mean(axis=1, keepdims=True), dict(zip(members, weights.tolist(), strict=True)))


def _weights(folds: FoldedRows, layout: Layout, members: Sequence[Floats]) -> Floats:
    """The members' non-negative weights, by a softmax regression on their held-out scores."""
    held = [folds.held_out(k) for k in range(len(folds))]
    scores = np.array(
        [np.hstack([layout.gather(own[k], rows.codes) for k, rows in enumerate(held)]) for own in members]
    )
    labels, prior = np.hstack([rows.by_class for rows in held]), folds.prior()[:, None]

    def penalty(weights: Floats) -> tuple[float, Floats]:
        uneven, excess = weights - weights.mean(), weights.sum() - 1
        return _PENALTY * (uneven @ uneven + excess**2), 2 * _PENALTY * (uneven + excess)

    design, transpose = partial(np.tensordot, b=scores, axes=1), partial(np.tensordot, scores, axes=2)
    start, bounds = np.full(len(members), 1 / len(members)), [(0, None)] * len(members)
    return softmax_regression(design, transpose, prior, labels, labels.sum(axis=0), penalty, start, bounds=bounds)[0]
