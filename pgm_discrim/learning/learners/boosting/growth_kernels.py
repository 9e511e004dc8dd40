"""Compiled rounds of gradient boosting, in which every two variables on a tree's path must be neighbours.

The libraries' boosters can do that too, but they take raw numbers, not states, and grow a tree for each class.
Here a leaf holds one value per class, and the trees come out as a ``Forest``.

A row's ``moments`` are its gradient in each score, then its curvature in each, then its weight. ``n_scores`` is
the number of scores: one for each class, or just one for two classes.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.jit.kernel import inlined, kernel

_ROW_SHARE = 0.7  # The chance that a tree sees a row.
_HEAVY = 3.0  # A row of more weight stands for several, and every tree sees it.
_MIN_TRIED = 2  # A node looks at no fewer variables than this, if it has them.
_LEAST_GAIN = 1e-9  # A split that gains no more than this is not made.
_TINY = 1e-9  # Prevents a division by zero.


class Columns(NamedTuple):
    """The predictors. The neighbours of i, which include i, are ``neighbours[first[i]:first[i + 1]]``.

    With no ``neighbours`` at all, any variables may share a path.
    """

    codes: Codes
    sizes: Ints
    ordered: Mask
    first: Ints
    neighbours: Ints


class Growth(NamedTuple):
    """How trees are grown.

    Attributes
    ----------
    leaves
        The most in one tree.
    rate
        The share of its Newton step that a tree takes.
    ridge
        Added to a leaf's curvature.
    least_weight
        The fewest rows in a leaf.
    column_share
        The share of the allowed variables that a node looks at.
    random_cuts
        Whether a node tries one random cut in each of them, and not all. The sum of such trees is smoother.
    """

    leaves: int
    rate: float
    ridge: float
    least_weight: float
    column_share: float
    random_cuts: bool


class GrownTrees(NamedTuple):
    """The trees that ``boost`` grows, as arrays whose first two axes are the tree and the node. Node 0 is the root.

    Attributes
    ----------
    parent
        Each node's parent. It is -1 for the root, and for a node that the tree had room for and did not use.
    variable
        The variable whose split leads into the node.
    gain
        The gain of the node's own split.
    values
        What the node adds to each score, if it is a leaf.
    child
        The node's left child, or -1 for a leaf. The right child follows the left.
    goes_left
        For each state, whether it leads from the node to its left child.
    """

    parent: Ints
    variable: Ints
    gain: Floats
    values: Floats
    child: Ints
    goes_left: Mask


@inlined
def _set_moments(label: int, weight: float, scores: Floats, moments: Floats) -> None:
    """Write one row's moments of the log-loss, given its scores. A single score is the log-odds of class 1."""
    n_scores = len(scores)
    peak = scores.max()
    normaliser = 0.0
    if n_scores == 1:
        moments[0] = 1 / (1 + math.exp(-scores[0]))
        normaliser = 1.0
        label = label - 1  # Score 0 stands for class 1.
    else:
        for k in range(n_scores):
            moments[k] = math.exp(scores[k] - peak)
            normaliser += moments[k]

    for k in range(n_scores):
        probability = moments[k] / normaliser
        moments[k] = weight * ((label == k) - probability)
        moments[n_scores + k] = weight * probability * (1 - probability)
    moments[2 * n_scores] = weight


@inlined
def _candidates(columns: Columns, parent: Ints, variable: Ints, node: int, n_adjacent: Ints, out: Ints) -> int:
    """Write to ``out`` the variables that are neighbours of all those on the path to ``node``, and count them.

    ``n_adjacent`` is scratch space, for how many steps of the path each variable is a neighbour of.
    """
    if parent[node] < 0 or not len(columns.neighbours):
        for i in range(len(out)):
            out[i] = i
        return len(out)

    last = variable[node]
    neighbours_of_last = columns.neighbours[columns.first[last] : columns.first[last + 1]]
    for i in neighbours_of_last:
        n_adjacent[i] = 0

    path_length = 0
    while parent[node] >= 0:
        on_path = variable[node]
        for i in columns.neighbours[columns.first[on_path] : columns.first[on_path + 1]]:
            n_adjacent[i] += 1
        node = parent[node]
        path_length += 1

    n_candidates = 0
    for i in neighbours_of_last:
        if n_adjacent[i] == path_length:
            out[n_candidates] = i
            n_candidates += 1
    return n_candidates


@kernel
def _best_cut(
    histogram: Floats, order: Ints, total: Floats, growth: Growth, uniform: float, left: Floats
) -> tuple[float, int]:
    """The gain of the best cut of the states in this order, and the place of the last state on its left.

    ``histogram`` has the moments summed by state, and ``total`` their sum over all states. ``uniform`` is a draw from
    [0, 1) that picks the cut if cuts are random. ``left`` is scratch space for the moments on the left of a cut.
    """
    n_scores = len(total) // 2

    # States at either end that no row has offer no cut.
    low = 0
    high = len(order) - 1
    while low < high and histogram[order[low], -1] == 0:
        low += 1
    while low < high and histogram[order[high], -1] == 0:
        high -= 1
    random_place = low + int(uniform * (high - low))

    best_gain = 0.0
    best_place = -1
    for k in range(len(left)):
        left[k] = 0.0
    for place in range(low, high):
        for k in range(len(left)):
            left[k] += histogram[order[place], k]
        if growth.random_cuts and place != random_place:
            continue
        if min(left[-1], total[-1] - left[-1]) < growth.least_weight:
            continue

        gain = 0.0
        for k in range(n_scores):
            total_curvature = total[n_scores + k] + growth.ridge
            left_gain = left[k] ** 2 / (left[n_scores + k] + growth.ridge)
            right_gain = (total[k] - left[k]) ** 2 / (total_curvature - left[n_scores + k])
            gain += left_gain + right_gain - total[k] ** 2 / total_curvature
        if gain > best_gain:
            best_gain = gain
            best_place = place
    return best_gain, best_place


@kernel
def _best_split(
    columns: Columns, tried: Ints, rows: Ints, moments: Floats, total: Floats, growth: Growth, goes_left: Mask
) -> tuple[float, int]:
    """The gain and the variable of the best split of the rows, among the ``tried`` variables; or -1 for no variable.

    ``total`` is the sum of the rows' moments. ``goes_left`` gets, for each state of that variable, whether it does.
    """
    n_scores = len(total) // 2
    max_states = len(goes_left)
    histogram = np.empty((max_states, len(total)))
    left = np.empty(len(total))
    natural_order = np.arange(max_states)

    best_gain = _LEAST_GAIN
    best_variable = -1
    for i in tried:
        size = columns.sizes[i]
        column = columns.codes[i]
        for state in range(size):
            for k in range(len(total)):
                histogram[state, k] = 0.0
        for r in rows:
            state = column[r]
            if n_scores == 1:  # Written out, this is twice as quick as the loop.
                histogram[state, 0] += moments[r, 0]
                histogram[state, 1] += moments[r, 1]
                histogram[state, 2] += moments[r, 2]
            else:
                for k in range(len(total)):
                    histogram[state, k] += moments[r, k]

        order = natural_order[:size]
        if size > 2 and not columns.ordered[i]:  # Categories are sorted by their Newton step in one random score.
            k = int(np.random.random() * n_scores)
            newton_steps = np.empty(size)
            for state in range(size):
                curvature = histogram[state, n_scores + k]
                excess_gradient = histogram[state, k] - curvature * total[k] / (total[n_scores + k] + _TINY)
                newton_steps[state] = excess_gradient / (curvature + growth.ridge + 1)
            order = np.argsort(newton_steps, kind="mergesort")

        gain, last_on_left = _best_cut(histogram, order, total, growth, np.random.random(), left)
        if gain > best_gain:
            best_gain = gain
            best_variable = i
            for place in range(size):
                goes_left[order[place]] = place <= last_on_left
    return best_gain, best_variable


@kernel
def _grow(
    columns: Columns,
    rows: Ints,
    moments: Floats,
    growth: Growth,
    parent: Ints,
    variable: Ints,
    gain: Floats,
    values: Floats,
    child: Ints,
    goes_left: Mask,
) -> None:
    """Grow one tree, always splitting the leaf that gains most. It fills one tree's part of the ``GrownTrees``.

    ``rows`` is reordered in place, so that a node's rows are always ``rows[start[node]:stop[node]]``.
    """
    max_nodes = len(parent)
    n_scores = values.shape[1]
    start = np.zeros(max_nodes, np.intp)
    stop = np.full(max_nodes, len(rows))
    split_variable = np.full(max_nodes, -1)
    candidates = np.empty(len(columns.sizes), np.intp)
    n_adjacent = np.zeros(len(columns.sizes), np.intp)
    total = np.empty(2 * n_scores + 1)

    n_nodes = 1
    n_scored = 0
    while n_scored < n_nodes:
        # Give each new leaf its values, and find its best split.
        for node in range(n_scored, n_nodes):
            node_rows = rows[start[node] : stop[node]]
            total[:] = 0.0
            for r in node_rows:
                for k in range(len(total)):
                    total[k] += moments[r, k]
            for k in range(n_scores):
                values[node, k] = growth.rate * total[k] / (total[n_scores + k] + growth.ridge)

            if n_nodes < max_nodes and total[-1] >= 2 * growth.least_weight:
                n_candidates = _candidates(columns, parent, variable, node, n_adjacent, candidates)
                n_tried = min(n_candidates, max(_MIN_TRIED, int(growth.column_share * n_candidates + 0.5)))
                for j in range(n_tried):  # The first steps of a Fisher-Yates shuffle.
                    other = j + int(np.random.random() * (n_candidates - j))
                    candidates[j], candidates[other] = candidates[other], candidates[j]
                gain[node], split_variable[node] = _best_split(
                    columns, candidates[:n_tried], node_rows, moments, total, growth, goes_left[node]
                )
        n_scored = n_nodes

        best = -1
        for leaf in range(n_nodes):
            can_split = child[leaf] < 0 and split_variable[leaf] >= 0
            if can_split and (best < 0 or gain[leaf] > gain[best]):
                best = leaf
        if best < 0 or n_nodes >= max_nodes:
            break

        # Move the rows that go left to the front of the leaf's range.
        middle = start[best]
        for j in range(start[best], stop[best]):
            if goes_left[best, columns.codes[split_variable[best], rows[j]]]:
                rows[j], rows[middle] = rows[middle], rows[j]
                middle += 1

        left = n_nodes
        right = n_nodes + 1
        start[left] = start[best]
        stop[left] = middle
        start[right] = middle
        stop[right] = stop[best]
        child[best] = left
        for new in (left, right):
            parent[new] = best
            variable[new] = split_variable[best]
        n_nodes += 2


@kernel
def boost(
    columns: Columns, labels: Codes, weights: Floats, scores: Floats, growth: Growth, n_trees: int, seed: int
) -> tuple[Ints, Ints, Floats, Floats, Ints, Mask]:
    """Grow trees on the log-loss, adding each to ``scores``, shaped (rows, scores).

    Rows of no weight are only scored. It gives the fields of ``GrownTrees``, in their order.
    """
    np.random.seed(seed)  # This is numba's own generator, one per thread, and not NumPy's.
    codes = columns.codes
    n_rows = len(labels)
    n_nodes = 2 * growth.leaves - 1
    n_scores = scores.shape[1]

    parent = np.full((n_trees, n_nodes), -1)
    variable = np.full((n_trees, n_nodes), -1)
    gain = np.zeros((n_trees, n_nodes))
    values = np.zeros((n_trees, n_nodes, n_scores))
    child = np.full((n_trees, n_nodes), -1)
    goes_left = np.zeros((n_trees, n_nodes, columns.sizes.max()), np.bool_)

    moments = np.empty((n_rows, 2 * n_scores + 1))
    sampled_rows = np.empty(n_rows, np.intp)
    for t in range(n_trees):
        n_sampled = 0
        for r in range(n_rows):
            chance = 1.0 if weights[r] > _HEAVY else _ROW_SHARE
            if weights[r] > 0 and np.random.random() < chance:
                _set_moments(labels[r], weights[r] / chance, scores[r], moments[r])
                sampled_rows[n_sampled] = r
                n_sampled += 1

        rows = sampled_rows[:n_sampled]
        _grow(columns, rows, moments, growth, parent[t], variable[t], gain[t], values[t], child[t], goes_left[t])

        for r in range(n_rows):
            node = 0
            while child[t, node] >= 0:
                left = child[t, node]
                state = codes[variable[t, left], r]
                node = left if goes_left[t, node, state] else left + 1
            for k in range(n_scores):
                scores[r, k] += values[t, node, k]
    return parent, variable, gain, values, child, goes_left
