"""Scoring each edge between predictors, and growing the chordal graph of highest score within a budget of cells.

For a fixed order of elimination, the edges that keep a graph chordal after one more is added lie along one path of its
junction tree, so the cost of an edge is quick to find. Edges go in by score per cell. The budget is released in
steps, and between them the order is chosen again.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import maximal
from pgm_discrim.fitting.structures import dependence
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import eliminate
from pgm_discrim.learning.learners.boosting.pilot import PilotModel
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.progress import report_step

EdgeScores = Mapping[tuple[int, int], float]
"""``{(i, j): score}`` with i < j: how much an edge between two predictors is worth."""

_MAX_JOINED = 400  # Only this many columns, the most useful, get edges. That keeps the time linear in the others.

# Dependence is measured on at most this many groups of a column's states. With more it would be mostly noise.
_NUMBER_GROUPS = 5
_CATEGORY_GROUPS = 12

# The pairs' dependence sums to this in the scores, where the pilot model's gains sum to 1. From 0.1 to 1.5 it matters
# little.
_DEPENDENCE_WEIGHT = 0.5
# A pair keeps at least this share of its mutual information when chance is taken off, so that spare room still goes to
# the likelier pairs.
_KEPT_INFORMATION = 0.02
_TINY = 1e-12  # Prevents a division by zero.

_BUDGET_STEPS = (1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 1)  # The share of the budget that each round of growth may reach.
_PAIRS_PER_VARIABLE = 25  # Only the best pairs are tried, this many for each variable that has any.
_EDGE_CHARGE = 0.25  # An edge costs this share of one variable's budget extra, so that cheap noise does not go first.
_STALE = 0.95  # An edge whose score per cell has fallen under this share of the next one's waits for its turn again.


def score_pairs(rows: WeightedRows, pilot: PilotModel) -> dict[tuple[int, int], float]:
    """The ``EdgeScores`` of the pairs that have any. The rows may have missing values.

    A score adds the pair's share of all dependence given the class to its share of the pilot model's gains.
    """
    columns = np.sort(np.argsort(-pilot.usefulness, kind="stable")[:_MAX_JOINED]).tolist()
    information = np.triu(_excess_information(_grouped(rows, columns)), 1)
    information *= _DEPENDENCE_WEIGHT / (information.sum() + _TINY)
    edge_scores = {}
    for first, second in np.argwhere(information > 0).tolist():
        edge_scores[columns[first], columns[second]] = float(information[first, second])

    total_gain = sum(pilot.pair_gains.values())
    joinable = set(columns)
    for pair, gain in pilot.pair_gains.items():
        if joinable.issuperset(pair):
            edge_scores[pair] = edge_scores.get(pair, 0.0) + float(gain / total_gain)
    return edge_scores


def _grouped(rows: WeightedRows, variables: list[int]) -> WeightedRows:
    """The rows over these variables, with neighbouring bins merged, and with all but the commonest categories."""
    is_ordered = rows.ordered
    columns = []
    states = {}
    for i in variables:
        size = rows.domain.sizes[i]
        if is_ordered[i]:
            group_of_state = np.arange(size) * min(size, _NUMBER_GROUPS) // size
        else:
            commonest_first = np.argsort(-rows.counts((i,)).sum(axis=1), kind="stable")
            group_of_state = np.argsort(commonest_first).clip(max=_CATEGORY_GROUPS - 1)
        columns.append(np.append(group_of_state, MISSING)[rows.codes[i]])
        states[i] = range(group_of_state.max() + 1)
    domain = Domain.join(StateSpace.of(states), None, rows.domain.classes)
    return WeightedRows(domain, np.array([*columns, rows.labels], dtype=np.int16), rows.weights)


def _excess_information(rows: WeightedRows) -> Floats:
    """Each pair's mutual information given the class, less what chance alone gives: its degrees of freedom over 2n."""
    n_seen_states = np.array([np.count_nonzero(rows.counts((i,)), axis=0) for i in range(rows.n_predictors)])
    n_free_states = (n_seen_states - 1).clip(min=0)  # Shaped (predictors, classes).
    degrees_of_freedom = n_free_states @ n_free_states.T

    information = dependence(rows)
    n_observed = (rows.predictor_codes >= 0) @ rows.weights
    n_with_both = np.maximum(np.outer(n_observed, n_observed) / rows.weights.sum(), 1)  # An estimate.
    excess = information - degrees_of_freedom / (2 * n_with_both)
    return np.asarray(np.maximum(excess, _KEPT_INFORMATION * information))


class _Addition(NamedTuple):
    """What one more edge does to a chordal graph, along with the fill-in edges that keep it chordal.

    Attributes
    ----------
    changes
        The new entries of ``later_neighbours``.
    cells
        How many cells it adds.
    score
        The sum over all the new edges.
    """

    changes: dict[int, frozenset[int]]
    cells: int
    score: float


class _ChordalGraph:
    """A chordal graph with a fixed order of elimination.

    ``later_neighbours[i]`` holds the neighbours of i that are eliminated after it. With i they form a clique.
    """

    def __init__(self, scopes: Sequence[Scope], sizes: Sequence[int], variables: Sequence[int]) -> None:
        steps = eliminate(scopes, sizes, variables)
        self._sizes = sizes
        self._turn = {i: turn for turn, (i, _) in enumerate(steps)}
        self.later_neighbours = {i: frozenset(neighbours) for i, neighbours in steps}

    def cells(self) -> int:
        """The cells of all the variables' elimination cliques together."""
        return sum(self._sizes[i] * self._n_cells(neighbours) for i, neighbours in self.later_neighbours.items())

    def cliques(self) -> list[Scope]:
        return maximal((i, *neighbours) for i, neighbours in self.later_neighbours.items())

    def _n_cells(self, variables: frozenset[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, variables))

    def _addition(self, pair: tuple[int, int], edge_scores: EdgeScores, spare_cells: float) -> _Addition | None:
        """What joining a pair would do; or None if it is joined already, or needs more than the ``spare_cells``."""
        i, last = sorted(pair, key=self._turn.__getitem__)
        changes = {}
        cells = 0
        score = 0.0
        new_neighbours = frozenset([last]) - self.later_neighbours[i]
        while new_neighbours:
            cells += self._sizes[i] * self._n_cells(self.later_neighbours[i]) * (self._n_cells(new_neighbours) - 1)
            if cells > spare_cells:
                return None
            score += sum(edge_scores.get((i, j) if i < j else (j, i), 0.0) for j in new_neighbours)
            neighbours = self.later_neighbours[i] | new_neighbours
            changes[i] = neighbours

            # Those must form a clique, so the first of them to be eliminated needs all the others.
            i = min(neighbours, key=self._turn.__getitem__)
            new_neighbours = neighbours - {i} - self.later_neighbours[i]
        return _Addition(changes, cells, score) if changes else None

    def grow(self, pairs: Sequence[tuple[int, int]], edge_scores: EdgeScores, budget: float) -> None:
        """Join pairs by their score per cell, within the budget. It is lazy greedy: only the top one is rescored."""
        spare_cells = budget - self.cells()
        charge = _EDGE_CHARGE * budget / len(self.later_neighbours)

        queue = []  # A heap of (−score per cell, pair).
        for pair in pairs:
            addition = self._addition(pair, edge_scores, spare_cells)
            if addition is not None:
                queue.append((-addition.score / (addition.cells + charge), pair))
        queue.sort()

        while queue:
            _, pair = heapq.heappop(queue)
            addition = self._addition(pair, edge_scores, spare_cells)
            if addition is None:
                continue
            score_per_cell = addition.score / (addition.cells + charge)
            if queue and score_per_cell < -_STALE * queue[0][0]:
                heapq.heappush(queue, (-score_per_cell, pair))
            else:
                self.later_neighbours.update(addition.changes)
                spare_cells -= addition.cells


def grown_cliques(edge_scores: EdgeScores, sizes: Sequence[int], budget: float) -> list[Scope]:
    """Cliques that cover all variables, with at most ``budget`` cells in all unless the variables alone have more."""
    variables = sorted({i for pair in edge_scores for i in pair})
    isolated = sorted(set(range(len(sizes))).difference(variables))
    singletons: list[Scope] = [(i,) for i in isolated]
    if not variables:
        return singletons
    budget -= sum(sizes[i] for i in isolated)
    pairs = sorted(edge_scores, key=lambda pair: -edge_scores[pair])[: _PAIRS_PER_VARIABLE * len(variables)]

    # The graph starts empty, in the order of elimination of the best tree, which then costs no further edges.
    scored_graph = nx.Graph([(*pair, {"weight": edge_scores[pair]}) for pair in pairs])
    tree = list(nx.maximum_spanning_edges(scored_graph, data=False))
    graph = _ChordalGraph(tree, sizes, variables)
    graph.later_neighbours = dict.fromkeys(graph.later_neighbours, frozenset())

    for share in _BUDGET_STEPS:
        report_step("choosing the graph")
        graph.grow(pairs, edge_scores, share * budget)
        reordered = _ChordalGraph(graph.cliques(), sizes, variables)
        has_edges = any(graph.later_neighbours.values())
        if has_edges and reordered.cells() <= max(graph.cells(), share * budget):
            graph = reordered
    return sorted([*graph.cliques(), *singletons])
