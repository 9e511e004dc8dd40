"""Compiled max-sum passes on f's tree. ``Wiring`` and ``Shape`` describe it.

``margins`` is shaped (cells of all cliques, rivals), where a *rival* is a class that may overtake the decision. A row
of data is one code per variable. Its missing values may take any state, and the observed cells that are ``free`` may
change at a cost of one each.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.inference.tree.junction_tree import Shape, Wiring
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.jit.kernel import inlined, interpretable, lanes, step, where

# Rough figures for the time of an interpreted call, which decide only when to compile.
_STEPS_PER_CELL = 2
_SHARE_REDONE = 0.05  # The share of a pass that blanking one cell takes: 0.02 on pathfinder, and 0.07 on hepar2.


def _pass_steps(tree: Wiring, margins: Floats) -> int:
    """About the steps of one interpreted pass over all cells."""
    return _STEPS_PER_CELL * (len(margins) + len(tree.links))


def _shrink_steps(tree: Wiring, shape: Shape, margins: Floats, rows: Codes, orders: Ints, *_: Any) -> float:
    """A guess at the steps of ``shrink``: one pass for each row, and a part of one for each cell that is blanked."""
    n_blanked = np.count_nonzero(rows >= 0) if orders.size else 0
    return float(_pass_steps(tree, margins) * (len(rows) + _SHARE_REDONE * n_blanked))


def _fewest_changes_steps(tree: Wiring, shape: Shape, margins: Floats, free: Mask, max_changes: int, *_: Any) -> float:
    """A guess at the steps of ``fewest_changes``, which pairs each number of changes with each other."""
    return _pass_steps(tree, margins) * (max_changes + 1) ** 2


@step
def _list_entries(shape: Shape, b: int, row: Codes, free: Mask, max_changes: int, entries: Ints, changes: Ints) -> int:
    """List the cells of clique b's separator that differ from the row in at most ``max_changes`` ``free`` cells.

    Writes them to ``entries``, with their numbers of changes in ``changes``, and gives how many there are.
    """
    entries[0] = 0
    changes[0] = 0
    n_entries = 1
    for a in range(shape.first_axis[b], shape.first_axis[b + 1]):
        i = shape.axes[a, 0]
        stride = shape.axes[a, 1]
        base_state = max(int(row[i]), 0)
        cost = int(row[i] >= 0)

        # The entries so far take the base state, after copies of them have been made for each other state.
        end = n_entries
        if row[i] < 0 or (max_changes and free[i]):
            for state in range(shape.sizes[i]):
                if state == base_state:
                    continue
                for e in range(n_entries):
                    if changes[e] + cost <= max_changes:
                        entries[end] = entries[e] + stride * state
                        changes[end] = changes[e] + cost
                        end += 1
        for e in range(n_entries):
            entries[e] += stride * base_state
        n_entries = end
    return n_entries


@step
def _maximize(
    tree: Wiring, margins: Floats, b: int, row: Codes, entries: Ints, n_entries: int, messages: Floats, term: Floats
) -> None:
    """Work out clique b's message at the listed cells of its separator. ``term`` is working space, one per rival."""
    code = int(row[tree.variable[b]]) if tree.variable[b] >= 0 else 0
    first_state = max(code, 0)
    stop_state = code + 1 if code >= 0 else tree.size[b]
    n_children = tree.n_children[b]
    n_rivals = len(term)
    for e in range(n_entries):
        entry = np.uintp(tree.first_entry[b] + entries[e])  # Unsigned indices spare the test for a negative one.
        for k in lanes(n_rivals):
            messages[entry, k] = -np.inf
        for state in range(first_state, stop_state):
            cell = entries[e] * tree.size[b] + state
            flat_cell = np.uintp(tree.first_cell[b] + cell)
            link = tree.first_link[b] + cell * n_children
            for k in lanes(n_rivals):
                term[k] = margins[flat_cell, k]
            for j in range(n_children):
                child = tree.links[np.uintp(link + j)]
                for k in lanes(n_rivals):
                    term[k] += messages[child, k]
            for k in lanes(n_rivals):
                messages[entry, k] = where(term[k] > messages[entry, k], term[k], messages[entry, k])


@step
def _mark_stale(shape: Shape, i: int, stale: Mask) -> None:
    """Mark the cliques whose messages depend on variable i: those that hold it, and their ancestors."""
    for h in range(shape.first_holder[i], shape.first_holder[i + 1]):
        b = shape.holders[h]
        while b >= 0 and not stale[b]:
            stale[b] = True
            b = shape.parent[b]


@interpretable(_shrink_steps)
def shrink(tree: Wiring, shape: Shape, margins: Floats, rows: Codes, orders: Ints, largest: Floats) -> None:
    """Find each row's ``largest`` margins. If none is positive, blank its cells in its order while that stays so.

    ``rows``, shaped (rows, variables), is changed in place. After a cell is blanked, only the messages that depend on
    it are worked out again.
    """
    n_cliques = len(tree.size)
    n_rivals = margins.shape[1]
    root_entry = tree.first_entry[-2]
    messages = np.empty((root_entry + 1, n_rivals))
    term = np.empty(n_rivals)
    entries = np.empty(root_entry + 1, dtype=np.intp)
    changes = np.empty(root_entry + 1, dtype=np.intp)
    stale = np.empty(n_cliques, dtype=np.bool_)

    for r in range(len(rows)):
        row = rows[r]
        stale[:] = True
        for turn in range(-1, orders.shape[1]):
            is_first_pass = turn < 0  # The first pass takes the row as it is. Each later pass blanks a cell.
            i = 0 if is_first_pass else orders[r, turn]
            state = row[i]
            if not is_first_pass:
                if state < 0:
                    continue
                row[i] = -1
                _mark_stale(shape, i, stale)

            for b in range(n_cliques):
                if stale[b]:
                    stale[b] = False
                    # With no changes allowed, the mask of free cells is never read, so any mask will do.
                    n_entries = _list_entries(shape, b, row, stale, 0, entries, changes)
                    _maximize(tree, margins, b, row, entries, n_entries, messages, term)

            decision_stands = True
            for k in range(n_rivals):
                decision_stands &= not messages[root_entry, k] > 0.0
                if is_first_pass:
                    largest[r, k] = messages[root_entry, k]
            if not decision_stands:
                if is_first_pass:
                    break
                row[i] = state
                _mark_stale(shape, i, stale)


@step
def _combine(term: Floats, child: Floats, max_changes: int) -> None:
    """term[c] becomes the best sum of itself and ``child`` with c changes between them: a max-plus convolution."""
    for c in range(max_changes, -1, -1):
        for k in lanes(term.shape[1]):
            term[c, k] += child[0, k]
        for j in range(1, c + 1):
            for k in lanes(term.shape[1]):
                margin = term[c - j, k] + child[j, k]
                term[c, k] = where(margin > term[c, k], margin, term[c, k])


@step
def _cost(tree: Wiring, b: int, state: int, row: Codes, free: Mask, max_changes: int) -> int:
    """The changes that giving clique b's own variable this state takes: over ``max_changes`` if it may not have it."""
    i = tree.variable[b]
    if i < 0 or row[i] < 0 or row[i] == state:
        return 0
    return 1 if free[i] else max_changes + 1


@interpretable(_fewest_changes_steps, compile_seconds=6.0)
def fewest_changes(tree: Wiring, shape: Shape, margins: Floats, free: Mask, max_changes: int, row: Codes) -> int:
    """The fewest changes, up to ``max_changes``, that give some rival a positive margin; or -1.

    They are made in ``row``. Of the rows with the fewest changes, the one with the largest margin is taken.
    """
    n_rivals = margins.shape[1]
    root_entry = tree.first_entry[-2]
    # messages[entry, c] is the best margin below a clique with at most c changes there.
    messages = np.empty((root_entry + 1, max_changes + 1, n_rivals))
    term = np.empty((max_changes + 1, n_rivals))
    entries = np.empty(root_entry + 1, dtype=np.intp)
    changes = np.empty(root_entry + 1, dtype=np.intp)

    for b in range(len(tree.size)):
        n_children = tree.n_children[b]
        n_entries = _list_entries(shape, b, row, free, max_changes, entries, changes)
        for e in range(n_entries):
            message = messages[tree.first_entry[b] + entries[e]]
            budget = max_changes - changes[e]
            message[: budget + 1] = -np.inf
            for state in range(tree.size[b]):
                cost = _cost(tree, b, state, row, free, max_changes)
                if cost > budget:
                    continue
                cell = entries[e] * tree.size[b] + state
                for c in range(budget - cost + 1):
                    for k in lanes(n_rivals):
                        term[c, k] = margins[tree.first_cell[b] + cell, k]
                for j in range(n_children):
                    child_entry = tree.links[tree.first_link[b] + cell * n_children + j]
                    _combine(term, messages[child_entry], budget - cost)
                for c in range(cost, budget + 1):
                    for k in lanes(n_rivals):
                        margin = term[c - cost, k]
                        message[c, k] = where(margin > message[c, k], margin, message[c, k])

    for c in range(max_changes + 1):
        rival = 0
        for k in range(n_rivals):
            rival = k if messages[root_entry, c, k] > messages[root_entry, c, rival] else rival
        if messages[root_entry, c, rival] > 0.0:
            _trace_back(tree, shape, margins[:, rival], messages[:, :, rival], free, c, row)
            return c
    return -1


@inlined
def _trace_back(
    tree: Wiring, shape: Shape, margins: Floats, messages: Floats, free: Mask, n_changes: int, row: Codes
) -> None:
    """From the root down, give each observed variable the state, and each child the changes, of the best margin.

    ``margins`` and ``messages`` are those of one rival.
    """
    entry = np.zeros(len(tree.size), dtype=np.intp)  # The cell of each clique's separator that was chosen above it.
    budget = np.zeros(len(tree.size), dtype=np.intp)  # The changes that each clique and those below it may make.
    budget[-1] = n_changes
    for b in range(len(tree.size) - 1, -1, -1):
        n_children = tree.n_children[b]
        best_margin = -np.inf
        best_state = 0
        sums = np.empty(n_changes + 1)  # The best margin so far, for each number of changes.
        shares = np.zeros((n_children, n_changes + 1), dtype=np.intp)  # How many of those go to each child.
        for state in range(tree.size[b]):
            remaining = budget[b] - _cost(tree, b, state, row, free, n_changes)
            if remaining < 0:
                continue
            cell = entry[b] * tree.size[b] + state
            first_link = tree.first_link[b] + cell * n_children
            links = tree.links[first_link : first_link + n_children]

            sums[:] = margins[tree.first_cell[b] + cell]
            for j in range(n_children):
                for c in range(remaining, -1, -1):
                    sums[c] += messages[links[j], 0]
                    shares[j, c] = 0
                    for share in range(1, c + 1):
                        margin = sums[c - share] + messages[links[j], share]
                        if margin > sums[c]:
                            sums[c] = margin
                            shares[j, c] = share

            if sums[remaining] > best_margin:
                best_margin = sums[remaining]
                best_state = state
                for j in range(n_children - 1, -1, -1):
                    child = shape.children[shape.first_child[b] + j]
                    entry[child] = links[j] - tree.first_entry[child]
                    budget[child] = shares[j, remaining]
                    remaining -= shares[j, remaining]

        if tree.variable[b] >= 0 and row[tree.variable[b]] >= 0:
            row[tree.variable[b]] = best_state
