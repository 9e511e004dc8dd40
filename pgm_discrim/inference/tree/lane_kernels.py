"""Compiled propagation of evidence, for many rows at once. ``Wiring`` describes the arrays.

Each row has a lane, its place along the last axis of every array, so every inner loop is contiguous and vectorises.
The same loops run on probabilities or, with ``logs``, on their logarithms. A loop over ``lanes`` is one NumPy operation
when it is interpreted, so it chooses with ``where`` and never with ``if``.

The kernels share these arguments:

- ``values``: each cell's conditional(variable | separator), as a logarithm if ``logs`` is set.
- ``codes``, ``row``, ``width``: a block of rows, of which the ``width`` from ``row`` on are in the lanes.
- ``messages``, ``mass``: shaped (entries, lanes), what goes up the tree and what comes down.
- ``vector_indices``, ``weights``: the uncertain findings, from ``StateWeights.for_tree``.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.inference.protocol import TIE
from pgm_discrim.inference.tree.junction_tree import Wiring
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import inlined, interpretable, lanes, where

PASS_THROUGH = -1  # In ``distribute``, a clique that only passes mass down.
SKIPPED = -2  # In ``distribute``, a clique that is left out.

_LEAST_FOLDED_LANES = 32  # ``_lane_sum`` adds up a shorter array directly.

# Rough figures for the time of an interpreted call, which decide only when to compile.
_ROWS_PER_STEP = 1000  # An operation on this many lanes counts as one more step.
_COLLECT_STEPS = 2  # The steps of ``collect`` for each cell and link.
_DISTRIBUTE_STEPS = 10  # The steps of ``distribute`` for each cell and link.
_WEIGH_STEPS = 3  # The steps of ``weigh_classes`` for each class and lane.
_DRAW_STEPS = 20  # The steps of ``draw`` for each state.
_DRAWN_LANES_PER_STEP = 30  # In a draw, this many lanes count as one more step for each state.


def _pass_steps(tree: Wiring, n_rows: int) -> float:
    """The array operations of an interpreted pass over the block's remaining rows, weighted by their length."""
    return float((tree.first_cell[-1] + len(tree.links)) * (1 + n_rows / _ROWS_PER_STEP))


def _collect_steps(tree: Wiring, values: Floats, logs: bool, codes: Codes, row: int, *_: Any) -> float:
    return _COLLECT_STEPS * _pass_steps(tree, codes.shape[1] - row)


def _distribute_steps(tree: Wiring, values: Floats, logs: bool, codes: Codes, row: int, *_: Any) -> float:
    return _DISTRIBUTE_STEPS * _pass_steps(tree, codes.shape[1] - row)


def _weigh_steps(
    labels: Codes, weights: Floats, logs: bool, floor: float, messages: Floats, mass: Floats, *_: Any
) -> float:
    return _WEIGH_STEPS * mass.size


def _draw_steps(
    tree: Wiring, values: Floats, logs: bool, row: int, messages: Floats, uniforms: Floats, *_: Any
) -> float:
    return float(tree.size.sum() * (_DRAW_STEPS + len(uniforms) / _DRAWN_LANES_PER_STEP))


@inlined
def _observe(
    codes: Codes,
    vector_indices: NDArray[np.int32],
    weights: Floats,
    variable: int,
    size: int,
    row: int,
    width: int,
    logs: bool,
    allowed: Floats,
) -> None:
    """Set allowed[x, lane] to one if the row allows state x, zero if it does not, or an uncertain finding's weight."""
    one = 0.0 if logs else 1.0
    zero = -np.inf if logs else 0.0
    if variable < 0:
        allowed[0, :] = one
        return
    column = codes[variable, row : row + width]
    for x in range(size):
        for r in lanes(width):
            allowed[x, r] = where((column[r] < 0) | (column[r] == x), one, zero)
    if len(vector_indices) and vector_indices[variable, row : row + width].max() >= 0:
        for r in range(width):
            vector = vector_indices[variable, row + r]
            if vector >= 0:
                for x in range(size):
                    allowed[x, r] = weights[vector, x]


@inlined
def _log_term(value: float, allowed: Floats, messages: Floats, children: NDArray[np.uint32], term: Floats) -> None:
    """Set ``term`` to one cell's conditional, its evidence and its children's messages, added up in logs."""
    for r in lanes(len(term)):
        term[r] = value + allowed[r]
    for child in children:
        for r in lanes(len(term)):
            term[r] += messages[child, r]


@interpretable(_collect_steps)
def collect(
    tree: Wiring,
    values: Floats,
    logs: bool,
    codes: Codes,
    row: int,
    width: int,
    messages: Floats,
    vector_indices: NDArray[np.int32],
    weights: Floats,
) -> None:
    """From the leaves up: messages[entry, lane] = conditional(the row's cells below the clique | separator).

    Cells with no child, one child and several have loops of their own, so that each goes over the lanes as few times as
    it can.
    """
    variable, size, first_cell, first_entry, n_children, first_link, links = tree
    zero = -np.inf if logs else 0.0
    allowed = np.empty((size.max(), width))
    term = np.empty(width)
    sums = np.empty(width)

    for b in range(len(size)):
        _observe(codes, vector_indices, weights, variable[b], size[b], row, width, logs, allowed)
        n_links = n_children[b]
        cell = first_cell[b]
        link = first_link[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            if width == 1 and not logs:  # The same products, without the cost of starting a vectorised loop.
                total = 0.0
                for x in range(size[b]):
                    weight = values[cell + x] * allowed[x, 0]
                    # The range is empty if the weight is zero.
                    for i in range(link + n_links * x, link + n_links * (x + (weight > 0.0))):
                        weight *= messages[links[i], 0]
                    total += weight
                messages[entry, 0] = total
                cell += size[b]
                link += n_links * size[b]
                continue

            for r in lanes(width):
                sums[r] = zero
            for x in range(size[b]):
                conditional = values[cell]
                if conditional == zero or (width == 1 and allowed[x, 0] == zero):
                    pass  # The cell adds nothing.
                elif logs:
                    _log_term(conditional, allowed[x], messages, links[link : link + n_links], term)
                    for r in lanes(width):
                        sums[r] = np.logaddexp(sums[r], term[r])
                elif n_links == 0:
                    for r in lanes(width):
                        sums[r] += conditional * allowed[x, r]
                elif n_links == 1:
                    child = links[link]
                    for r in lanes(width):
                        sums[r] += conditional * allowed[x, r] * messages[child, r]
                else:
                    child = links[link]
                    for r in lanes(width):
                        term[r] = conditional * allowed[x, r] * messages[child, r]
                    for i in range(link + 1, link + n_links - 1):
                        child = links[i]
                        for r in lanes(width):
                            term[r] *= messages[child, r]
                    child = links[link + n_links - 1]
                    for r in lanes(width):
                        sums[r] += term[r] * messages[child, r]
                cell += 1
                link += n_links
            for r in lanes(width):
                messages[entry, r] = sums[r]


@interpretable(_weigh_steps, compile_seconds=1.0)
def weigh_classes(
    labels: Codes, weights: Floats, logs: bool, floor: float, messages: Floats, mass: Floats, log_rows: Floats
) -> None:
    """After ``collect``: share each lane's weight among its possible classes, as the root's ``mass``.

    ``log_rows`` gets ln p(the row), with its label if it has one. A lane with a class under ``floor`` gets NaN there,
    and no mass.
    """
    root = messages[len(messages) - len(mass) :]
    zero = -np.inf if logs else 0.0
    for r in range(len(log_rows)):
        first_class = 0 if labels[r] < 0 else labels[r]
        stop_class = len(root) if labels[r] < 0 else labels[r] + 1
        peak = -np.inf
        least = np.inf
        for k in range(first_class, stop_class):
            peak = max(peak, root[k, r])
            least = min(least, root[k, r])
        if least < floor:
            log_rows[r] = np.nan
            continue
        if peak == zero:
            log_rows[r] = -np.inf
            continue

        total = 0.0
        for k in range(first_class, stop_class):
            mass[k, r] = math.exp(root[k, r] - peak) if logs else root[k, r]
            total += mass[k, r]
        for k in range(first_class, stop_class):
            mass[k, r] = weights[r] * (mass[k, r] / total)
        log_rows[r] = math.log(total) + (peak if logs else 0.0)


@interpretable(_distribute_steps)
def distribute(
    tree: Wiring,
    values: Floats,
    logs: bool,
    codes: Codes,
    row: int,
    width: int,
    messages: Floats,
    mass: Floats,
    counts: Floats,
    modes: Codes,
    vector_indices: NDArray[np.int32],
    weights: Floats,
    places: Ints,
    marginals: Floats,
) -> None:
    """From the root down, after ``collect``: share each lane's mass at the root among every clique's cells.

    The shares are added to ``counts``, and ``modes`` gets each variable's likeliest state. Either may be empty, and is
    then left out. The shares of the states of clique b's variable go into ``marginals`` from index ``places[b]`` on,
    unless that is ``PASS_THROUGH`` or ``SKIPPED``.
    """
    variable, size, first_cell, first_entry, n_children, first_link, links = tree
    zero = -np.inf if logs else 0.0
    allowed = np.empty((size.max(), width))
    state_mass = np.empty((size.max(), width))
    term = np.empty(width)
    ratio = np.empty(width)

    for b in range(len(size) - 1, -1, -1):
        if places[b] == SKIPPED:
            continue
        _observe(codes, vector_indices, weights, variable[b], size[b], row, width, logs, allowed)
        tracks_states = (len(modes) > 0 or places[b] >= 0) and variable[b] >= 0
        if tracks_states:
            state_mass[: size[b]] = 0.0
        n_links = n_children[b]
        cell = first_cell[b]
        link = first_link[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            if not logs:
                for r in lanes(width):
                    share = mass[entry, r] / messages[entry, r]
                    ratio[r] = where(messages[entry, r] > 0.0, share, 0.0)
            for x in range(size[b]):
                conditional = values[cell]
                if conditional != zero:
                    if logs:
                        _log_term(conditional, allowed[x], messages, links[link : link + n_links], term)
                        for r in lanes(width):
                            share = mass[entry, r] * np.exp(term[r] - messages[entry, r])
                            term[r] = where(term[r] > zero, share, 0.0)
                    else:
                        for r in lanes(width):
                            term[r] = conditional * allowed[x, r] * ratio[r]
                        for i in range(link, link + n_links):
                            child = links[i]
                            for r in lanes(width):
                                term[r] *= messages[child, r]
                    for i in range(link, link + n_links):
                        child = links[i]
                        for r in lanes(width):
                            mass[child, r] += term[r]
                    if tracks_states:
                        for r in lanes(width):
                            state_mass[x, r] += term[r]
                    if len(counts):
                        counts[cell] += _lane_sum(term)
                cell += 1
                link += n_links

        if places[b] >= 0:
            for x in range(size[b]):
                marginal = marginals[places[b] + x, row : row + width]
                for r in lanes(width):
                    marginal[r] = state_mass[x, r]
        if tracks_states and len(modes):
            for r in range(width):
                modes[variable[b], row + r] = _mode(state_mass[: size[b], r])


@inlined
def _mode(masses: Floats) -> int:
    """The state with the most mass. Of those that only rounding tells apart, it is the first."""
    mode = 0
    for state in range(len(masses)):
        mode = state if masses[state] > (1 + TIE) * masses[mode] else mode
    return mode


@inlined
def _lane_sum(term: Floats) -> float:
    """The sum, by folding the array in half until little is left, which vectorises. Overwrites ``term``."""
    width = len(term)
    while width >= _LEAST_FOLDED_LANES and width % 2 == 0:
        width //= 2
        low = term[:width]
        high = term[width:]
        for r in lanes(width):
            low[r] += high[r]
    return float(term[:width].sum())


@interpretable(_draw_steps)
def draw(
    tree: Wiring, values: Floats, logs: bool, row: int, messages: Floats, uniforms: Floats, labels: Codes, codes: Codes
) -> None:
    """From the root down, after ``collect``: fill the missing cells with one joint draw, given the class.

    ``uniforms[lane, clique]`` is uniform on [0, 1).
    """
    variable, size, first_cell, first_entry, n_children, first_link, links = tree
    width = len(uniforms)
    clique_of_entry = np.repeat(np.arange(len(size)), first_entry[1:] - first_entry[:-1])
    lane = np.arange(width)  # Interpreted, r is a slice, and only lane[r] pairs each lane with an entry of its own.
    chosen = np.empty((len(size), width), dtype=np.intp)  # The cell of each clique's separator that was drawn above it.
    states = np.empty(width, dtype=np.intp)
    remaining = np.empty(width)  # The draw stops at the state that uses this up.

    lane_labels = labels[row : row + width]
    for r in lanes(width):
        chosen[-1, r] = np.intp(lane_labels[r])
        states[r] = 0

    for b in range(len(size) - 1, -1, -1):
        n_links = n_children[b]
        if variable[b] >= 0:
            column = codes[variable[b], row : row + width]
            for r in lanes(width):
                states[r] = 0
                remaining[r] = uniforms[r, b] * where(logs, 1.0, messages[first_entry[b] + chosen[b, r], lane[r]])
            for x in range(size[b]):
                for r in lanes(width):
                    cell = chosen[b, r] * size[b] + x
                    weight = values[first_cell[b] + cell]
                    for j in range(n_links):
                        child_message = messages[links[first_link[b] + cell * n_links + j], lane[r]]
                        weight = weight + child_message if logs else weight * child_message
                    if logs:
                        weight = np.exp(weight - messages[first_entry[b] + chosen[b, r], lane[r]])
                    states[r] = where((weight > 0.0) & (remaining[r] >= 0.0), x, states[r])
                    remaining[r] -= weight
            for r in lanes(width):
                states[r] = where(column[r] < 0, states[r], np.intp(column[r]))
                column[r] = states[r]

        for j in range(n_links):
            child = clique_of_entry[links[first_link[b] + j]]
            for r in lanes(width):
                drawn_cell = chosen[b, r] * size[b] + states[r]
                chosen[child, r] = links[first_link[b] + drawn_cell * n_links + j] - first_entry[child]
