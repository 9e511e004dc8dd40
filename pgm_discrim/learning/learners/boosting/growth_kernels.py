"""Compiled rounds of gradient boosting, in which every two variables on a tree's path must be neighbours.

The libraries' boosters can do that too, but they take raw numbers, not states, and grow a tree for each class.
Here a leaf holds one value per class, and the trees come out as a ``Forest``.

A row's ``moments`` are its gradient in each score, then its curvature in each, then its weight.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.jit.kernel import inlined, kernel

_ROW_SHARE = 0.7  # The chance that a tree sees a row.
_HEAVY = 3.0  # A row of more weight stands for several, and every tree sees it.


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


@inlined
def _set_moments(label: int, weight: float, scores: Floats, moments: Floats) -> None:
    depth = len(scores)
    peak, whole = scores.max(), 0.0
    if depth == 1:
        moments[0] = 1 / (1 + math.exp(-scores[0]))
        label, whole = label - 1, 1.0
    else:
        for k in range(depth):
            moments[k] = math.exp(scores[k] - peak)
            whole += moments[k]
    for k in range(depth):
        chance = moments[k] / whole
        moments[k], moments[depth + k] = weight * ((label == k) - chance), weight * chance * (1 - chance)
    moments[2 * depth] = weight


@inlined
def _candidates(columns: Columns, parent: Ints, variable: Ints, node: int, marks: Ints, out: Ints) -> int:
    """Write to ``out`` the variables that are neighbours of all those on the path to ``node``, and count them."""
    if parent[node] < 0 or not len(columns.neighbours):
        for i in range(len(out)):
            out[i] = i
        return len(out)
    last, steps, count = variable[node], 0, 0
    for i in columns.neighbours[columns.first[last] : columns.first[last + 1]]:
        marks[i] = 0
    while parent[node] >= 0:
        for i in columns.neighbours[columns.first[variable[node]] : columns.first[variable[node] + 1]]:
            marks[i] += 1
        node, steps = parent[node], steps + 1
    for i in columns.neighbours[columns.first[last] : columns.first[last + 1]]:
        if marks[i] == steps:
            out[count] = i
            count += 1
    return count


@kernel
def _best_cut(
    bins: Floats, order: Ints, total: Floats, growth: Growth, chance: float, left: Floats
) -> tuple[float, int]:
    """The gain of the best cut of the states in this order, and the place of the last state on its left."""
    depth, low, high = len(total) // 2, 0, len(order) - 1
    while low < high and bins[order[low], -1] == 0:
        low += 1
    while low < high and bins[order[high], -1] == 0:
        high -= 1
    best, best_place, drawn = 0.0, -1, low + int(chance * (high - low))
    for k in range(len(left)):
        left[k] = 0.0
    for place in range(low, high):
        for k in range(len(left)):
            left[k] += bins[order[place], k]
        if (growth.random_cuts and place != drawn) or min(left[-1], total[-1] - left[-1]) < growth.least_weight:
            continue
        gain = 0.0
        for k in range(depth):
            curvature, whole = left[depth + k] + growth.ridge, total[depth + k] + growth.ridge
            gain += (
                left[k] ** 2 / curvature + (total[k] - left[k]) ** 2 / (whole - left[depth + k]) - total[k] ** 2 / whole
            )
        if gain > best:
            best, best_place = gain, place
    return best, best_place


@kernel
def _best_split(
    columns: Columns, tried: Ints, rows: Ints, moments: Floats, total: Floats, growth: Growth, goes_left: Mask
) -> tuple[float, int]:
    """The gain and the variable of the best split of the rows. ``goes_left`` gets its states."""
    depth, best, best_variable = len(total) // 2, 1e-9, -1
    bins, left, in_order = np.empty((len(goes_left), len(total))), np.empty(len(total)), np.arange(len(goes_left))
    for i in tried:
        size, column = columns.sizes[i], columns.codes[i]
        for state in range(size):
            for k in range(len(total)):
                bins[state, k] = 0.0
        for r in rows:
            state = column[r]
            if depth == 1:  # Written out, this is twice as quick as the loop.
                bins[state, 0] += moments[r, 0]
                bins[state, 1] += moments[r, 1]
                bins[state, 2] += moments[r, 2]
            else:
                for k in range(len(total)):
                    bins[state, k] += moments[r, k]
        order = in_order[:size]
        if size > 2 and not columns.ordered[i]:  # Categories are sorted by their Newton step in one score.
            k, steps = int(np.random.random() * depth), np.empty(size)
            for state in range(size):
                curvature = bins[state, depth + k]
                steps[state] = (bins[state, k] - curvature * total[k] / (total[depth + k] + 1e-9)) / (
                    curvature + growth.ridge + 1
                )
            order = np.argsort(steps, kind="mergesort")
        gain, last = _best_cut(bins, order, total, growth, np.random.random(), left)
        if gain > best:
            best, best_variable = gain, i
            for place in range(size):
                goes_left[order[place]] = place <= last
    return best, best_variable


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
    """One tree, always splitting the leaf that gains most. ``boost`` describes the arrays that it fills."""
    most, depth = len(parent), values.shape[1]
    low, high, split_on = np.zeros(most, np.intp), np.full(most, len(rows)), np.full(most, -1)
    tried, marks = np.empty(len(columns.sizes), np.intp), np.zeros(len(columns.sizes), np.intp)
    total, used, done = np.empty(2 * depth + 1), 1, 0
    while done < used:
        for node in range(done, used):
            total[:] = 0.0
            for r in rows[low[node] : high[node]]:
                for k in range(len(total)):
                    total[k] += moments[r, k]
            for k in range(depth):
                values[node, k] = growth.rate * total[k] / (total[depth + k] + growth.ridge)
            if used < most and total[-1] >= 2 * growth.least_weight:
                count = _candidates(columns, parent, variable, node, marks, tried)
                kept = min(count, max(2, int(growth.column_share * count + 0.5)))
                for j in range(kept):
                    other = j + int(np.random.random() * (count - j))
                    tried[j], tried[other] = tried[other], tried[j]
                own = rows[low[node] : high[node]]
                found = _best_split(columns, tried[:kept], own, moments, total, growth, goes_left[node])
                gain[node], split_on[node] = found
        done, node = used, -1
        for leaf in range(used):
            if child[leaf] < 0 and split_on[leaf] >= 0 and (node < 0 or gain[leaf] > gain[node]):
                node = leaf
        if node >= 0 and used < most:
            middle = low[node]
            for j in range(low[node], high[node]):
                if goes_left[node, columns.codes[split_on[node], rows[j]]]:
                    rows[j], rows[middle] = rows[middle], rows[j]
                    middle += 1
            low[used], high[used], low[used + 1], high[used + 1] = low[node], middle, middle, high[node]
            child[node] = used
            for new in (used, used + 1):
                parent[new], variable[new] = node, split_on[node]
            used += 2


@kernel
def boost(
    columns: Columns, labels: Codes, weights: Floats, scores: Floats, growth: Growth, n_trees: int, seed: int
) -> tuple[Ints, Ints, Floats, Floats, Ints, Mask]:
    """Grow trees on the log-loss, adding each to ``scores``, shaped (rows, depth). Rows of no weight are only scored.

    The results are indexed by tree and node: its parent or -1, the variable that leads into it, the gain of its
    split, its values, its left child or -1, and the states that go there. The right child follows the left.
    """
    np.random.seed(seed)  # This is numba's own generator, one per thread, and not NumPy's.
    codes, n_nodes, depth = columns.codes, 2 * growth.leaves - 1, scores.shape[1]
    shape = (n_trees, n_nodes)
    parent, variable, child = np.full(shape, -1), np.full(shape, -1), np.full(shape, -1)
    gain, values = np.zeros(shape), np.zeros((n_trees, n_nodes, depth))
    goes_left = np.zeros((n_trees, n_nodes, columns.sizes.max()), np.bool_)
    moments, rows = np.empty((len(labels), 2 * depth + 1)), np.empty(len(labels), np.intp)
    for t in range(n_trees):
        count = 0
        for r in range(len(labels)):
            share = 1.0 if weights[r] > _HEAVY else _ROW_SHARE
            if weights[r] > 0 and np.random.random() < share:
                _set_moments(labels[r], weights[r] / share, scores[r], moments[r])
                rows[count] = r
                count += 1
        _grow(
            columns, rows[:count], moments, growth, parent[t], variable[t], gain[t], values[t], child[t], goes_left[t]
        )
        for r in range(len(labels)):
            node = 0
            while child[t, node] >= 0:
                left = child[t, node]
                state = codes[variable[t, left], r]
                node = left if goes_left[t, node, state] else left + 1
            for k in range(depth):
                scores[r, k] += values[t, node, k]
    return parent, variable, gain, values, child, goes_left
