"""The score of an edge between two predictors: for f, by the pilot model's gains, and for g, by their dependence."""

from __future__ import annotations

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.boosting.pilot import PilotModel
from pgm_discrim.learning.learners.structures import dependence
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats

_MOST_JOINED = 400  # Only this many columns, the most useful, get edges. That keeps the time linear in the others.
_GROUPS = 5  # Dependence is measured on at most this many groups of a number's states,
_CATEGORY_GROUPS = 12  # and of a category's. With more it would be mostly noise.
_DEPENDENCE_WEIGHT = (
    0.5  # All dependence together counts this much beside all gains. From 0.1 to 1.5 it matters little.
)


def score_pairs(rows: WeightedRows, pilot: PilotModel) -> dict[tuple[int, int], float]:
    """``{(i, j): score}`` with i < j, for the pairs that have any. The rows may have missing values."""
    joined = np.sort(np.argsort(-pilot.usefulness, kind="stable")[:_MOST_JOINED]).tolist()
    information = np.triu(_excess_information(_grouped(rows, joined)), 1)
    information *= _DEPENDENCE_WEIGHT / (information.sum() + 1e-12)
    edge_scores = {(joined[a], joined[b]): float(information[a, b]) for a, b in np.argwhere(information > 0).tolist()}
    whole, members = sum(pilot.pairs.values()), set(joined)
    for pair, gain in pilot.pairs.items():
        if members.issuperset(pair):
            edge_scores[pair] = edge_scores.get(pair, 0.0) + float(gain / whole)
    return edge_scores


def _grouped(rows: WeightedRows, variables: list[int]) -> WeightedRows:
    """Those columns, with neighbouring bins merged, and with all but the commonest categories merged."""
    ordered, columns, states = rows.ordered, [], {}
    for i in variables:
        size = rows.domain.sizes[i]
        if ordered[i]:
            groups = np.arange(size) * min(size, _GROUPS) // size
        else:
            ranks = np.argsort(np.argsort(-rows.counts((i,)).sum(axis=1), kind="stable"))
            groups = ranks.clip(max=_CATEGORY_GROUPS - 1)
        columns.append(np.append(groups, MISSING)[rows.codes[i]])
        states[i] = range(groups.max() + 1)
    domain = Domain.join(StateSpace.of(states), None, rows.domain.classes)
    return WeightedRows(domain, np.array([*columns, rows.labels], dtype=np.int16), rows.weights)


def _excess_information(rows: WeightedRows) -> Floats:
    """Each pair's mutual information given the class, less what chance alone gives: its degrees of freedom over 2n."""
    free = np.array([np.count_nonzero(rows.counts((i,)), axis=0) - 1 for i in range(rows.n_predictors)]).clip(min=0)
    information, seen = dependence(rows), (rows.predictor_codes >= 0) @ rows.weights
    together = np.maximum(np.outer(seen, seen) / rows.weights.sum(), 1)  # About how many rows have both.
    # A little is kept of every pair's, so that room which nothing else wants still goes to the likelier ones.
    return np.asarray(np.maximum(information - free @ free.T / (2 * together), 0.02 * information))
