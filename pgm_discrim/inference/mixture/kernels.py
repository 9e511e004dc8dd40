"""The compiled loops behind ``ComponentTree``. ``Cliques`` and ``Work`` describe the arrays."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.mixture.cliques import Cliques, Work
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.jit.kernel import lean_kernel, step
from pgm_discrim.support.jit.vectors import WIDTH, load, repeated, store
from pgm_discrim.support.splitmix import uniform_of

_FLOOR = 1e-200
"""Every factor is at most 1, so underflow costs at most 1e-308 a term: nothing, to a sum above this."""
_SMALL = 1e-30  # A message with a smaller entry is rescaled.
_UNDER_ONE = 1 - 1e-9  # So that rounding cannot carry a draw past the last cell.
_FOLD = 1e-90  # A running product under this moves into the logarithms.


@step
def _next_cell(cell: int, n_gaps: int, n_links: int, walk: Ints, at: Ints) -> tuple[int, bool]:
    """Count on to the next cell, like an odometer. False once it is back at the first."""
    j = n_gaps - 1
    while j >= 0:
        move = 1 if walk[j, 1] + 1 < walk[j, 0] else -walk[j, 1]
        walk[j, 1] += move
        cell += move * walk[j, 2]
        for link in range(n_links):
            at[link] += move * walk[j, 3 + link]
        if move > 0:
            break
        j -= 1
    return cell, j >= 0


@step
def _sum_clique(tree: Cliques, cell: int, n_gaps: int, n_links: int, walk: Ints, at: Ints, messages: Floats) -> None:
    """Add each cell of the row's missing values, times the messages that reach it, to the clique's own message.

    ``walk[j]`` has, for missing value j, its number of states, its state now, and its stride in the tables and then in
    each of the ``n_links`` messages. ``at`` has the current place in each of those; the first is the clique's own.
    """
    g, f, n_components, n_classes = tree.g, tree.f, tree.g.shape[1], tree.f.shape[1]
    while True:
        own, first, row = at[0], at[1], cell * n_components
        for k in range(n_classes):
            odds, lane = repeated(f[cell, k]), k * n_components
            for h in range(0, n_components, WIDTH):
                term = odds * load(g, row + h)
                if n_links > 1:  # Most cliques get one message or none, and then need no loop.
                    term = term * load(messages, first + lane + h)
                    for link in range(2, n_links):
                        term = term * load(messages, at[link] + lane + h)
                store(messages, own + lane + h, load(messages, own + lane + h) + term)
        cell, more = _next_cell(cell, n_gaps, n_links, walk, at)
        if not more:
            return


@step
def _rescale(message: Floats, peaks: Floats, products: Floats, logs: Floats) -> bool:
    """Divide each lane of a message by its peak, which joins that lane's weight. False if a digit may be lost.

    A message that goes on to its parent is left alone while all of it is in a safe range.
    """
    n_lanes, unsafe, lost = len(peaks), 0, 0
    for place in range(len(message)):
        unsafe += (message[place] < _SMALL) | (message[place] > 1.0)
        lost += message[place] < _FLOOR
    if not unsafe and len(message) > n_lanes:
        return True
    for lane in range(n_lanes):
        peaks[lane] = message[lane]
    for entry in range(n_lanes, len(message), n_lanes):
        for lane in range(n_lanes):
            peaks[lane] = max(peaks[lane], message[entry + lane])
    for lane in range(n_lanes):
        products[lane] *= peaks[lane]
        if not _FOLD < products[lane] < 1 / _FOLD:
            logs[lane] += math.log(products[lane])
            products[lane] = 1.0
        peaks[lane] = 1 / peaks[lane]
    for entry in range(0, len(message), n_lanes):
        for lane in range(0, n_lanes, WIDTH):
            store(message, entry + lane, load(message, entry + lane) * load(peaks, lane))
    return not lost


@step
def _lay_out(tree: Cliques, b: int, codes: Codes, r: int, work: Work) -> tuple[int, int, int, int]:
    """Fill ``walk`` and ``at`` for a clique. Gives its first cell, its missing values, message's length and links."""
    strides, gap_of, begins, lengths, at = work.strides, work.gap_of, work.begins, work.lengths, work.at
    walk, n_lanes = work.walk, len(work.logs)
    cell, n_gaps, length, n_links = tree.first_cell[b], 0, n_lanes, 1
    for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
        i, size, stride, parent_axis = (
            tree.axes[axis, 0],
            tree.axes[axis, 1],
            tree.axes[axis, 2],
            tree.axes[axis, 3],
        )
        strides[axis] = 0
        if codes[i, r] >= 0:
            cell += codes[i, r] * stride
            continue
        if parent_axis >= 0:
            strides[axis], length = length, length * size
        walk[n_gaps, 0], walk[n_gaps, 1], walk[n_gaps, 2], walk[n_gaps, 3] = size, 0, stride, strides[axis]
        gap_of[axis] = n_gaps
        n_gaps += 1
    for c in range(tree.first_child[b], tree.first_child[b + 1]):
        child = tree.children[c]
        if lengths[child] > n_lanes:
            for j in range(n_gaps):
                walk[j, 3 + n_links] = 0
            for axis in range(tree.first_axis[child], tree.first_axis[child + 1]):
                if strides[axis]:
                    walk[gap_of[tree.axes[axis, 3]], 3 + n_links] = strides[axis]
            at[n_links] = begins[child]
            n_links += 1
    return cell, n_gaps, length, n_links


@step
def _collect(tree: Cliques, codes: Codes, r: int, work: Work) -> bool:
    """The pass up, which leaves each lane's log-weight in ``logs``. False if the row needs logarithms.

    A message has all lanes for each cell of the missing values in its separator, so a clique whose separator is
    observed sends nothing.
    """
    messages, products, logs = work.messages, work.products, work.logs
    for lane in range(len(logs)):
        products[lane], logs[lane] = 1.0, tree.scales[lane]
    used, exact = 0, True
    for b in range(len(tree.first_cell)):
        cell, n_gaps, length, n_links = _lay_out(tree, b, codes, r, work)
        work.at[0], work.begins[b], work.lengths[b] = used, used, length
        for place in range(used, used + length, WIDTH):
            store(messages, place, repeated(0.0))
        _sum_clique(tree, cell, n_gaps, n_links, work.walk, work.at, messages)
        exact &= _rescale(messages[used : used + length], work.peaks, products, logs)
        used += length
    for lane in range(len(logs)):
        logs[lane] += math.log(products[lane])
    return exact


@step
def _write_scores(work: Work, exact: bool, out: Floats, r: int) -> None:
    """Sum the lanes of each class, and leave each lane's share of its class in ``products``."""
    n_components = len(work.logs) // len(out)
    for k in range(len(out)):
        top, whole = -np.inf, 0.0
        for lane in range(k * n_components, (k + 1) * n_components):
            top = max(top, work.logs[lane])
        for lane in range(k * n_components, (k + 1) * n_components):
            work.products[lane] = math.exp(work.logs[lane] - top)
            whole += work.products[lane]
        for lane in range(k * n_components, (k + 1) * n_components):
            work.products[lane] /= whole
        out[k, r] = top + math.log(whole) if exact else np.nan


@lean_kernel
def score_rows(tree: Cliques, codes: Codes, start: int, stop: int, work: Work, out: Floats) -> None:
    """out[class, row] = ln Σ over the row's missing values and the components; or NaN if it needs logarithms."""
    for r in range(start, stop):
        _write_scores(work, _collect(tree, codes, r, work), out, r)


@step
def _draw_clique(tree: Cliques, b: int, k: int, h: int, chance: float, filled: Codes, r: int, work: Work) -> None:
    """Draw the clique's missing values that are not yet ``filled``, given class k and component h.

    The first pass finds their total, and the second stops at the draw.
    """
    cell, n_gaps, n_links, walk, at = tree.first_cell[b], 0, 1, work.walk, work.at
    for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
        state, work.gap_of[axis] = filled[tree.axes[axis, 0], r], n_gaps
        walk[n_gaps, 0], walk[n_gaps, 1], walk[n_gaps, 2], walk[n_gaps, 3] = (
            tree.axes[axis, 1],
            0,
            tree.axes[axis, 2],
            0,
        )
        cell, n_gaps = cell + max(state, 0) * tree.axes[axis, 2], n_gaps + (state < 0)
    if not n_gaps:
        return
    for c in range(tree.first_child[b], tree.first_child[b + 1]):
        child = tree.children[c]
        if work.lengths[child] > len(work.logs):
            at[n_links] = work.begins[child] + k * tree.g.shape[1] + h
            for j in range(n_gaps):
                walk[j, 3 + n_links] = 0
            for axis in range(tree.first_axis[child], tree.first_axis[child + 1]):
                state = filled[tree.axes[axis, 0], r]
                at[n_links] += max(state, 0) * work.strides[axis]
                if work.strides[axis] and state < 0:
                    walk[work.gap_of[tree.axes[axis, 3]], 3 + n_links] = work.strides[axis]
            n_links += 1
    left = 0.0
    for sign in (chance * _UNDER_ONE, -1.0):
        more = True
        while more:
            weight = tree.f[cell, k] * tree.g[cell, h]
            for link in range(1, n_links):
                weight *= work.messages[at[link]]
            left += sign * weight
            if left < 0.0:
                break
            cell, more = _next_cell(cell, n_gaps, n_links, walk, at)
    for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
        if filled[tree.axes[axis, 0], r] < 0:
            filled[tree.axes[axis, 0], r] = walk[work.gap_of[axis], 1]


@step
def _is_like_the_last(codes: Codes, r: int, n_variables: int) -> bool:
    same = True
    for i in range(n_variables):
        same &= codes[i, r] == codes[i, r - 1]
    return same


@lean_kernel
def draw_rows(
    tree: Cliques, codes: Codes, start: int, stop: int, work: Work, out: Floats, seeds: Ints, filled: Codes
) -> None:
    """``score_rows``, and a draw: of the class and the component together, and then of the cliques from the root down.

    Equal rows in succession share the pass up.
    """
    exact, n_components = True, tree.g.shape[1]
    for r in range(start, stop):
        if r == start or not _is_like_the_last(codes, r, len(codes) - 1):
            exact = _collect(tree, codes, r, work)
            _write_scores(work, exact, out, r)
        else:
            for k in range(len(out)):
                out[k, r] = out[k, r - 1]
        if not exact:
            continue
        label, top, left, lane = codes[-1, r], -np.inf, 0.0, 0
        first, last = (0, len(work.logs)) if label < 0 else (label * n_components, (label + 1) * n_components)
        for own in range(first, last):
            top = max(top, work.logs[own])
        for own in range(first, last):
            work.peaks[own] = math.exp(work.logs[own] - top)
            left += work.peaks[own]
        left *= uniform_of(seeds[r])
        for own in range(first, last):
            lane, left = own if left >= 0.0 and work.peaks[own] > 0.0 else lane, left - work.peaks[own]
        k, h = lane // n_components, lane % n_components
        filled[-2, r], filled[-1, r] = h, k
        for b in range(len(tree.first_cell) - 1, -1, -1):
            _draw_clique(tree, b, k, h, uniform_of(seeds[r] + 1 + b), filled, r, work)


@step
def _share_clique(
    tree: Cliques, b: int, codes: Codes, r: int, work: Work, mass: Floats, firsts: Ints, sums: Floats
) -> None:
    """Share the ``mass`` of a clique's message among its cells, its children's messages, and its states' ``sums``."""
    cell, n_gaps, length, n_links = _lay_out(tree, b, codes, r, work)
    if not n_gaps:
        return
    walk, at, messages, begin, n_lanes = work.walk, work.at, work.messages, work.begins[b], len(work.logs)
    n_components, at[0], more = tree.g.shape[1], begin, True
    for lane in range(n_lanes if length == n_lanes else 0):
        mass[begin + lane] = work.products[lane]
    for place in range(begin, begin + length, WIDTH):  # The message again, since it may have been rescaled.
        store(messages, place, repeated(0.0))
    _sum_clique(tree, cell, n_gaps, n_links, walk, at, messages)
    for place in range(begin, begin + length):
        mass[place] /= messages[place]
    while more:
        for k in range(tree.f.shape[1]):
            odds, lane, total = repeated(tree.f[cell, k]), k * n_components, repeated(0.0)
            for h in range(0, n_components, WIDTH):
                term = odds * load(tree.g, cell * n_components + h) * load(mass, at[0] + lane + h)
                for link in range(1, n_links):
                    term = term * load(messages, at[link] + lane + h)
                for link in range(1, n_links):
                    store(mass, at[link] + lane + h, load(mass, at[link] + lane + h) + term)
                total = total + term
            for axis in range(tree.first_axis[b], tree.first_axis[b + 1]):
                if codes[tree.axes[axis, 0], r] < 0 and tree.axes[axis, 3] < 0:
                    place = ((firsts[tree.axes[axis, 0]] + walk[work.gap_of[axis], 1]) * tree.f.shape[1] + k) * WIDTH
                    store(sums, place, load(sums, place) + total)
        cell, more = _next_cell(cell, n_gaps, n_links, walk, at)


@lean_kernel
def marginals_by_class(
    tree: Cliques, codes: Codes, start: int, stop: int, work: Work, out: Floats, firsts: Ints, marginals: Floats
) -> None:
    """``score_rows``, and each missing predictor's distribution given the row's class, which it must have.

    Variable i's states start at ``firsts[i]``. Rows in succession that differ only in the class share both passes.
    """
    exact, n_classes, mass, sums = True, tree.f.shape[1], work.mass, work.sums
    for r in range(start, stop):
        if r == start or not _is_like_the_last(codes, r, len(codes) - 1):
            exact = _collect(tree, codes, r, work)
            _write_scores(work, exact, out, r)
            for place in range(work.begins[len(tree.first_cell) - 1] + work.lengths[len(tree.first_cell) - 1]):
                mass[place] = 0.0
            for place in range(len(sums)):
                sums[place] = 0.0
            for b in range(len(tree.first_cell) - 1 if exact else -1, -1, -1):
                _share_clique(tree, b, codes, r, work, mass, firsts, sums)
        else:
            for k in range(n_classes):
                out[k, r] = out[k, r - 1]
        for state in range(len(sums) // (n_classes * WIDTH)):
            place = (state * n_classes + codes[-1, r]) * WIDTH
            marginals[state, r] = sums[place] + sums[place + 1] + sums[place + 2] + sums[place + 3]
