"""Scoring each edge between predictors, and growing the chordal graph of highest score within a budget of cells.

For a fixed order of elimination, the edges that keep a graph chordal after one more is added lie along one path of its
junction tree, so the cost of an edge is quick to find. Edges go in by score per cell. The budget is released in
steps, and between them the order is chosen again.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import maximal
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import eliminate
from pgm_discrim.learning.learners.boosting.pilot import PilotModel
from pgm_discrim.learning.learners.structures import dependence
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.progress import report_step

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


_BUDGET_STEPS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 1)
_PAIRS_PER_VARIABLE = 25  # Only the best pairs are tried, this many for each variable that has any.
_LEAST_COST = (
    0.25  # An edge is charged this share of one variable's budget more, so that cheap noise does not go first.
)
_STALE = 0.95  # An edge whose score per cell has fallen under this share of the next one's waits for its turn again.

EdgeScores = Mapping[tuple[int, int], float]


class _ChordalGraph:
    """``later[i]`` holds the neighbours of i that are eliminated after it. With i they form a clique."""

    def __init__(self, scopes: Sequence[Scope], sizes: Sequence[int], variables: Sequence[int]) -> None:
        steps = eliminate(scopes, sizes, variables)
        self._sizes, self._turn = sizes, {i: t for t, (i, _) in enumerate(steps)}
        self.later = {i: frozenset(rest) for i, rest in steps}

    def cells(self) -> int:
        return sum(self._sizes[i] * self._product(rest) for i, rest in self.later.items())

    def cliques(self) -> list[Scope]:
        return maximal((i, *rest) for i, rest in self.later.items())

    def _product(self, variables: frozenset[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, variables))

    def joining(
        self, pair: tuple[int, int], edge_scores: EdgeScores, room: float
    ) -> tuple[dict[int, frozenset[int]], int, float]:
        """The entries of ``later`` that an edge changes, the cells that it adds, and the score of all new edges.

        There are no changes if the edge is there already, or needs more than ``room`` cells.
        """
        i, last = sorted(pair, key=self._turn.__getitem__)
        changes, cells, gain, needed = {}, 0, 0.0, frozenset([last])
        while new := needed - self.later[i]:
            cells += self._sizes[i] * self._product(self.later[i]) * (self._product(new) - 1)
            if cells > room:
                return {}, 0, 0.0
            gain += sum(edge_scores.get((i, j) if i < j else (j, i), 0.0) for j in new)
            changes[i] = rest = self.later[i] | new
            i = min(rest, key=self._turn.__getitem__)
            needed = rest - {i}
        return changes, cells, gain

    def grow(self, pairs: Sequence[tuple[int, int]], edge_scores: EdgeScores, budget: float) -> None:
        room, charge = budget - self.cells(), _LEAST_COST * budget / len(self.later)
        trials = ((pair, self.joining(pair, edge_scores, room)) for pair in pairs)
        queue = sorted((-gain / (cells + charge), pair) for pair, (changes, cells, gain) in trials if changes)
        while queue:
            changes, cells, gain = self.joining(pair := heapq.heappop(queue)[1], edge_scores, room)
            if changes and queue and gain / (cells + charge) < -_STALE * queue[0][0]:
                heapq.heappush(queue, (-gain / (cells + charge), pair))
            else:
                self.later.update(changes)
                room -= cells


def grown_cliques(edge_scores: EdgeScores, sizes: Sequence[int], budget: float) -> list[Scope]:
    """Cliques that cover all variables, with at most ``budget`` cells in all unless the variables alone have more."""
    variables = sorted({i for pair in edge_scores for i in pair})
    alone = sorted(set(range(len(sizes))).difference(variables))
    if not variables:
        return [(i,) for i in alone]
    budget -= sum(sizes[i] for i in alone)
    pairs = sorted(edge_scores, key=lambda pair: -edge_scores[pair])[: _PAIRS_PER_VARIABLE * len(variables)]
    # The first order is that of the best tree, which then costs no further edges.
    tree = nx.maximum_spanning_edges(nx.Graph([(*pair, {"weight": edge_scores[pair]}) for pair in pairs]), data=False)
    graph = _ChordalGraph(list(tree), sizes, variables)
    graph.later = dict.fromkeys(graph.later, frozenset())
    for share in _BUDGET_STEPS:
        report_step("choosing the graph")
        graph.grow(pairs, edge_scores, share * budget)
        reordered = _ChordalGraph(graph.cliques(), sizes, variables)
        if any(graph.later.values()) and reordered.cells() <= max(graph.cells(), share * budget):
            graph = reordered
    return sorted([*graph.cliques(), *((i,) for i in alone)])
