"""f as a weighted sum of four learners, all of whose terms lie in the graph's cliques."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.learners.boosting.boosted_trees import boosted_terms
from pgm_discrim.learners.boosting.folded_rows import FoldedRows
from pgm_discrim.learners.boosting.smooth_terms import smooth_terms
from pgm_discrim.support.arrays import Floats, Scope, logsumexp

# The fields of ``Growth``. Of six kinds of tree tried on the benchmark's tables, these two together did best.
_GREEDY = (12, 0.15, 3.0, 5.0, 0.5, False)
_RANDOM = (24, 0.15, 0.5, 2.0, 0.7, True)
_MOST_TREES = 1500
_PULL = 4.0  # Nats charged per squared distance of the weights from being equal and summing to 1.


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
    from scipy.optimize import minimize

    held = [folds.held_out(k) for k in range(len(folds))]
    scores = np.array(
        [np.hstack([layout.gather(own[k], rows.codes) for k, rows in enumerate(held)]) for own in members]
    )
    by_class, prior = np.hstack([rows.by_class for rows in held]), folds.prior()[:, None]
    row_weights = by_class.sum(axis=0)

    def loss(weights: Floats) -> tuple[float, Floats]:
        summed = np.tensordot(weights, scores, 1) + prior
        sums, uneven, excess = logsumexp(summed, axis=0), weights - weights.mean(), weights.sum() - 1
        value = row_weights @ sums - np.vdot(by_class, summed) + _PULL * (uneven @ uneven + excess**2)
        gradient = np.tensordot(scores, np.exp(summed - sums) * row_weights - by_class, 2)
        return float(value), gradient + 2 * _PULL * (uneven + excess)

    start = np.full(len(members), 1 / len(members))
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(members)).x)
