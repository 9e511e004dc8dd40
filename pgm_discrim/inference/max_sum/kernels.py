"""Compiled max-sum passes on f's tree. ``Wiring`` and ``Shape`` describe it.

``margins`` has a line per cell of each clique, and a column per rival. A row is one code per variable.
"""

from __future__ import annotations

import numpy as np

from pgm_discrim.inference.tree.junction_tree import Shape, Wiring
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.jit.kernel import inlined, interpretable, step


def _steps(tree: Wiring, margins: Floats) -> int:
    """About the steps of one pass over all cells."""
    return int((len(margins) + len(tree.links)) * (1 + margins.shape[1]))


@step
def _list_entries(shape: Shape, b: int, row: Codes, free: Mask, most: int, found: Ints, spent: Ints) -> int:
    """List the cells of a separator that differ from the row in at most ``most`` cells, all of them ``free``.

    Writes them to ``found``, with their numbers of changes in ``spent``, and gives how many there are.
    """
    found[0], spent[0], n = 0, 0, 1
    for a in range(shape.first_axis[b], shape.first_axis[b + 1]):
        i, stride = shape.axes[a, 0], shape.axes[a, 1]
        own, cost, end = max(int(row[i]), 0), int(row[i] >= 0), n
        for state in range(shape.sizes[i] if row[i] < 0 or (most and free[i]) else 0):
            for e in range(n if state != own else 0):
                if spent[e] + cost <= most:
                    found[end], spent[end] = found[e] + stride * state, spent[e] + cost
                    end += 1
        for e in range(n):
            found[e] += stride * own
        n = end
    return n


@step
def _maximize(
    tree: Wiring, margins: Floats, b: int, row: Codes, found: Ints, n: int, messages: Floats, term: Floats
) -> None:
    """Work out clique b's message at the first n ``found`` cells of its separator."""
    own, n_children, width = int(row[tree.variable[b]]) if tree.variable[b] >= 0 else 0, tree.children[b], len(term)
    for e in range(n):
        entry = np.uintp(tree.entries[b] + found[e])
        for k in range(width):
            messages[entry, k] = -np.inf
        for state in range(max(own, 0), own + 1 if own >= 0 else tree.size[b]):
            cell = found[e] * tree.size[b] + state
            line, link = np.uintp(tree.cells[b] + cell), tree.linked[b] + cell * n_children
            for k in range(width):
                term[k] = margins[line, k]
            for j in range(n_children):
                child = tree.links[np.uintp(link + j)]
                for k in range(width):
                    term[k] += messages[child, k]
            for k in range(width):
                messages[entry, k] = term[k] if term[k] > messages[entry, k] else messages[entry, k]


@step
def _mark(shape: Shape, i: int, stale: Mask) -> None:
    """Mark the cliques whose messages depend on variable i."""
    for h in range(shape.first_holding[i], shape.first_holding[i + 1]):
        b = shape.holding[h]
        while b >= 0 and not stale[b]:
            stale[b], b = True, shape.parent[b]


@interpretable(lambda tree, _, margins, rows, orders, __: _steps(tree, margins) * (len(rows) + orders.size / 2))
def shrink(tree: Wiring, shape: Shape, margins: Floats, rows: Codes, orders: Ints, largest: Floats) -> None:
    """Find each row's ``largest`` margins. If none is positive, blank its cells in its order while that stays so.

    After a cell is blanked, only the messages that depend on it are worked out again.
    """
    n_cliques, root = len(tree.size), tree.entries[-2]
    messages, term = np.empty((root + 1, margins.shape[1])), np.empty(margins.shape[1])
    found, spent = np.empty(root + 1, dtype=np.intp), np.empty(root + 1, dtype=np.intp)
    stale = np.empty(n_cliques, dtype=np.bool_)
    for r in range(len(rows)):
        row = rows[r]
        stale[:] = True
        for turn in range(-1, orders.shape[1]):
            i = orders[r, turn] if turn >= 0 else 0
            state = row[i]
            if turn >= 0:
                if state < 0:
                    continue
                row[i] = -1
                _mark(shape, i, stale)
            for b in range(n_cliques):
                if stale[b]:
                    stale[b] = False
                    n = _list_entries(shape, b, row, stale, 0, found, spent)
                    _maximize(tree, margins, b, row, found, n, messages, term)
            stands = True
            for k in range(len(term)):
                stands &= not messages[root, k] > 0.0
                largest[r, k] = messages[root, k] if turn < 0 else largest[r, k]
            if turn < 0 and not stands:
                break
            if not stands:
                row[i] = state
                _mark(shape, i, stale)


@step
def _combine(term: Floats, child: Floats, most: int) -> None:
    """term[c] becomes the best sum of itself and ``child`` with c changes between them, for c up to ``most``."""
    for c in range(most, -1, -1):
        for k in range(term.shape[1]):
            term[c, k] += child[0, k]
        for j in range(1, c + 1):
            for k in range(term.shape[1]):
                term[c, k] = max(term[c, k], term[c - j, k] + child[j, k])


@step
def _cost(tree: Wiring, b: int, state: int, row: Codes, free: Mask, most: int) -> int:
    """The changes that giving clique b's own variable this state takes: over ``most`` if it may not have it."""
    i = tree.variable[b]
    if i < 0 or row[i] < 0 or row[i] == state:
        return 0
    return 1 if free[i] else most + 1


@interpretable(lambda tree, _, margins, __, most, ___: _steps(tree, margins) * (most + 1) ** 2, 6.0)
def fewest_changes(tree: Wiring, shape: Shape, margins: Floats, free: Mask, most: int, row: Codes) -> int:
    """The fewest changes, up to ``most``, that give some rival a positive margin; or -1. They are made in ``row``.

    messages[entry, c] is the best margin below a clique with at most c changes there. Of the rows with the fewest
    changes, the one with the largest margin is taken.
    """
    root, width = tree.entries[-2], margins.shape[1]
    messages, term = np.empty((root + 1, most + 1, width)), np.empty((most + 1, width))
    found, spent = np.empty(root + 1, dtype=np.intp), np.empty(root + 1, dtype=np.intp)
    for b in range(len(tree.size)):
        for e in range(_list_entries(shape, b, row, free, most, found, spent)):
            out, left = messages[tree.entries[b] + found[e]], most - spent[e]
            out[: left + 1] = -np.inf
            for state in range(tree.size[b]):
                cost, cell = _cost(tree, b, state, row, free, most), found[e] * tree.size[b] + state
                for c in range(left - cost + 1):
                    for k in range(width):
                        term[c, k] = margins[tree.cells[b] + cell, k]
                for j in range(tree.children[b] if cost <= left else 0):
                    _combine(term, messages[tree.links[tree.linked[b] + cell * tree.children[b] + j]], left - cost)
                for c in range(cost, left + 1):
                    for k in range(width):
                        out[c, k] = max(out[c, k], term[c - cost, k])
    for c in range(most + 1):
        best = 0
        for k in range(width):
            best = k if messages[root, c, k] > messages[root, c, best] else best
        if messages[root, c, best] > 0.0:
            _trace_back(tree, shape, margins[:, best], messages[:, :, best], free, c, row)
            return c
    return -1


@inlined
def _trace_back(
    tree: Wiring, shape: Shape, margins: Floats, messages: Floats, free: Mask, changes: int, row: Codes
) -> None:
    """From the root down, give each observed variable the state, and each child the changes, of the best margin."""
    entry, budget = np.zeros(len(tree.size), dtype=np.intp), np.zeros(len(tree.size), dtype=np.intp)
    budget[-1] = changes
    for b in range(len(tree.size) - 1, -1, -1):
        n, best, chosen = tree.children[b], -np.inf, 0
        sums, shares = np.empty(changes + 1), np.zeros((n, changes + 1), dtype=np.intp)
        for state in range(tree.size[b]):
            left, cell = budget[b] - _cost(tree, b, state, row, free, changes), entry[b] * tree.size[b] + state
            if left < 0:
                continue
            sums[:] = margins[tree.cells[b] + cell]
            links = tree.links[tree.linked[b] + cell * n : tree.linked[b] + (cell + 1) * n]
            for j in range(n):
                for c in range(left, -1, -1):
                    sums[c], shares[j, c] = sums[c] + messages[links[j], 0], 0
                    for given in range(1, c + 1):
                        if sums[c - given] + messages[links[j], given] > sums[c]:
                            sums[c], shares[j, c] = sums[c - given] + messages[links[j], given], given
            if sums[left] > best:
                best, chosen = sums[left], state
                for j in range(n - 1, -1, -1):
                    child = shape.below[shape.first_below[b] + j]
                    entry[child], budget[child] = links[j] - tree.entries[child], shares[j, left]
                    left -= shares[j, left]
        if tree.variable[b] >= 0 and row[tree.variable[b]] >= 0:
            row[tree.variable[b]] = chosen
