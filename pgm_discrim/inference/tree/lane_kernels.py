"""Compiled propagation of evidence, for many rows at once. ``Wiring`` describes the arrays.

Each row has a lane, its place along the last axis of every array, so every inner loop is contiguous and vectorises.
The same loops run on probabilities or, with ``logs``, on their logarithms; ``values`` are the conditionals in that
form.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.inference.tree.junction_tree import Wiring
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import inlined, interpretable, lanes, where

PASSED, SKIPPED = -1, -2  # In ``distribute``, a clique that only passes mass down, and one that is left out.


def _steps(tree: Wiring, n_rows: int) -> float:
    """The array operations of an interpreted pass over the block's remaining rows, weighted by their length."""
    return float((tree.cells[-1] + len(tree.links)) * (1 + n_rows / 1000))


@inlined
def _observe(
    codes: Codes,
    lines: NDArray[np.int32],
    weights: Floats,
    variable: int,
    size: int,
    row: int,
    width: int,
    logs: bool,
    seen: Floats,
) -> None:
    """seen[x, lane] is one where the row allows state x, zero where it does not, or an uncertain finding's weight."""
    one, zero = (0.0, -np.inf) if logs else (1.0, 0.0)
    if variable < 0:
        seen[0, :] = one
        return
    column = codes[variable, row : row + width]
    for x in range(size):
        for r in lanes(width):
            seen[x, r] = where((column[r] < 0) | (column[r] == x), one, zero)
    if len(lines) and lines[variable, row : row + width].max() >= 0:
        for r in range(width):
            line = lines[variable, row + r]
            for x in range(size if line >= 0 else 0):
                seen[x, r] = weights[line, x]


@inlined
def _log_term(value: float, seen: Floats, messages: Floats, children: NDArray[np.uint32], term: Floats) -> None:
    """One cell's conditional, its evidence and its children's messages, added up in logs."""
    for r in lanes(len(term)):
        term[r] = value + seen[r]
    for child in children:
        for r in lanes(len(term)):
            term[r] += messages[child, r]


@interpretable(lambda tree, *given: 2 * _steps(tree, given[2].shape[1] - given[3]))
def collect(
    tree: Wiring,
    values: Floats,
    logs: bool,
    codes: Codes,
    row: int,
    width: int,
    messages: Floats,
    lines: NDArray[np.int32],
    weights: Floats,
) -> None:
    """From the leaves up: messages[entry, lane] = p(the row's cells below the clique | separator)."""
    variable, size, cells, entries, children, linked, links = tree
    zero = -np.inf if logs else 0.0
    seen, term, acc = np.empty((size.max(), width)), np.empty(width), np.empty(width)
    for b in range(len(size)):
        _observe(codes, lines, weights, variable[b], size[b], row, width, logs, seen)
        n = children[b]
        cell, link = cells[b], linked[b]
        for entry in range(entries[b], entries[b + 1]):
            if width == 1 and not logs:  # The same products, without the cost of starting a vectorised loop.
                total = 0.0
                for x in range(size[b]):
                    weight = values[cell + x] * seen[x, 0]
                    for i in range(link + n * x, link + n * (x + (weight > 0.0))):
                        weight *= messages[links[i], 0]
                    total += weight
                messages[entry, 0], cell, link = total, cell + size[b], link + n * size[b]
                continue
            for r in lanes(width):
                acc[r] = zero
            for x in range(size[b]):
                p = values[cell]
                if p == zero or (width == 1 and seen[x, 0] == zero):
                    pass
                elif logs:
                    _log_term(p, seen[x], messages, links[link : link + n], term)
                    for r in lanes(width):
                        acc[r] = np.logaddexp(acc[r], term[r])
                elif n == 0:
                    for r in lanes(width):
                        acc[r] += p * seen[x, r]
                elif n == 1:
                    child = links[link]
                    for r in lanes(width):
                        acc[r] += p * seen[x, r] * messages[child, r]
                else:
                    child = links[link]
                    for r in lanes(width):
                        term[r] = p * seen[x, r] * messages[child, r]
                    for i in range(link + 1, link + n - 1):
                        child = links[i]
                        for r in lanes(width):
                            term[r] *= messages[child, r]
                    child = links[link + n - 1]
                    for r in lanes(width):
                        acc[r] += term[r] * messages[child, r]
                cell += 1
                link += n
            for r in lanes(width):
                messages[entry, r] = acc[r]


@interpretable(lambda *given: 3 * given[5].size, 1.0)
def weigh_classes(
    labels: Codes, weights: Floats, logs: bool, floor: float, messages: Floats, mass: Floats, out: Floats
) -> None:
    """After ``collect``: share each lane's weight among its possible classes, as the root's ``mass``.

    ``out`` gets ln p(the row), with its label if it has one. A lane with a class under ``floor`` gets NaN and no mass.
    """
    root = messages[len(messages) - len(mass) :]
    for r in range(len(out)):
        first, stop = (0, len(root)) if labels[r] < 0 else (labels[r], labels[r] + 1)
        peak, low, whole = -np.inf, np.inf, 0.0
        for k in range(first, stop):
            peak, low = max(peak, root[k, r]), min(low, root[k, r])
        if low < floor or peak == (-np.inf if logs else 0.0):
            out[r] = np.nan if low < floor else -np.inf
            continue
        for k in range(first, stop):
            mass[k, r] = math.exp(root[k, r] - peak) if logs else root[k, r]
            whole += mass[k, r]
        for k in range(first, stop):
            mass[k, r] = weights[r] * (mass[k, r] / whole)
        out[r] = math.log(whole) + (peak if logs else 0.0)


@interpretable(lambda tree, *given: 10 * _steps(tree, given[2].shape[1] - given[3]))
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
    lines: NDArray[np.int32],
    weights: Floats,
    places: Ints,
    marginals: Floats,
) -> None:
    """From the root down, after ``collect``: share each lane's mass at the root among every clique's cells.

    Unless they are empty, the shares are added to ``counts``, and ``modes`` gets each variable's likeliest state. The
    shares of the states of clique b's variable go into ``marginals`` from ``places[b]`` on, if that is not negative.
    """
    variable, size, cells, entries, children, linked, links = tree
    zero = -np.inf if logs else 0.0
    seen, states = np.empty((size.max(), width)), np.empty((size.max(), width))
    term, ratio = np.empty(width), np.empty(width)
    for b in range(len(size) - 1, -1, -1):
        if places[b] == SKIPPED:
            continue
        _observe(codes, lines, weights, variable[b], size[b], row, width, logs, seen)
        track = (len(modes) > 0 or places[b] >= 0) and variable[b] >= 0
        if track:
            states[: size[b]] = 0.0
        n = children[b]
        cell, link = cells[b], linked[b]
        for entry in range(entries[b], entries[b + 1]):
            if not logs:
                for r in lanes(width):
                    share = mass[entry, r] / messages[entry, r]
                    ratio[r] = where(messages[entry, r] > 0.0, share, 0.0)
            for x in range(size[b]):
                p = values[cell]
                if p != zero:
                    if logs:
                        _log_term(p, seen[x], messages, links[link : link + n], term)
                        for r in lanes(width):
                            share = mass[entry, r] * np.exp(term[r] - messages[entry, r])
                            term[r] = where(term[r] > zero, share, 0.0)
                    else:
                        for r in lanes(width):
                            term[r] = p * seen[x, r] * ratio[r]
                        for i in range(link, link + n):
                            child = links[i]
                            for r in lanes(width):
                                term[r] *= messages[child, r]
                    for i in range(link, link + n):
                        child = links[i]
                        for r in lanes(width):
                            mass[child, r] += term[r]
                    if track:
                        for r in lanes(width):
                            states[x, r] += term[r]
                    if len(counts):
                        counts[cell] += _lane_sum(term)
                cell += 1
                link += n
        for x in range(size[b] if places[b] >= 0 else 0):
            for_state = marginals[places[b] + x, row : row + width]
            for r in lanes(width):
                for_state[r] = states[x, r]
        if track and len(modes):
            for r in range(width):
                modes[variable[b], row + r] = states[: size[b], r].argmax()


@inlined
def _lane_sum(term: Floats) -> float:
    """The sum, by folding the array in half until little is left, which vectorises. Overwrites ``term``."""
    width = len(term)
    while width >= 32 and width % 2 == 0:
        width //= 2
        low, high = term[:width], term[width:]
        for r in lanes(width):
            low[r] += high[r]
    return float(term[:width].sum())


@interpretable(lambda tree, *given: tree.size.sum() * (20 + len(given[4]) / 30))
def draw(
    tree: Wiring, values: Floats, logs: bool, row: int, messages: Floats, chance: Floats, labels: Codes, codes: Codes
) -> None:
    """From the root down, after ``collect``: fill the missing cells with one joint draw, given the class.

    ``chance[lane, clique]`` is uniform on [0, 1).
    """
    variable, size, cells, entries, children, linked, links = tree
    width, owner = len(chance), np.repeat(np.arange(len(size)), entries[1:] - entries[:-1])
    lane, chosen = np.arange(width), np.empty((len(size), width), dtype=np.intp)
    states, left = np.empty(width, dtype=np.intp), np.empty(width)
    own_labels = labels[row : row + width]
    for r in lanes(width):
        chosen[-1, r], states[r] = np.intp(own_labels[r]), 0
    for b in range(len(size) - 1, -1, -1):
        n = children[b]
        if variable[b] >= 0:
            column = codes[variable[b], row : row + width]
            for r in lanes(width):
                states[r], left[r] = 0, chance[r, b] * where(logs, 1.0, messages[entries[b] + chosen[b, r], lane[r]])
            for x in range(size[b]):
                for r in lanes(width):
                    cell = chosen[b, r] * size[b] + x
                    weight = values[cells[b] + cell]
                    for j in range(n):
                        below = messages[links[linked[b] + cell * n + j], lane[r]]
                        weight = weight + below if logs else weight * below
                    if logs:
                        weight = np.exp(weight - messages[entries[b] + chosen[b, r], lane[r]])
                    states[r] = where((weight > 0.0) & (left[r] >= 0.0), x, states[r])
                    left[r] -= weight
            for r in lanes(width):
                states[r] = where(column[r] < 0, states[r], np.intp(column[r]))
                column[r] = states[r]
        for j in range(n):
            child = owner[links[linked[b] + j]]
            for r in lanes(width):
                chosen[child, r] = links[linked[b] + (chosen[b, r] * size[b] + states[r]) * n + j] - entries[child]
