"""Compiled bucket elimination of one row's missing values, and the passes back. ``Workspace`` describes the arrays.

A missing value's bucket lists the factors in which it is the first to be eliminated. Its message is their product,
summed or maximised over the missing value, and has its axes in the order of elimination. The message's last axes form a
run of cells that one tight loop covers, and the digits of its first axes count through the runs.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgm_discrim.inference.by_row.slicing_kernels import absorb, advance, rescale
from pgm_discrim.inference.by_row.workspace import DONE, IMPOSSIBLE, INNER_CELLS, UNDERFLOW, Workspace
from pgm_discrim.inference.protocol import BEST, MARGINALS
from pgm_discrim.support.arrays import Codes
from pgm_discrim.support.jit.kernel import step
from pgm_discrim.support.splitmix import uniform_of

_FLOOR = 1e-290  # A product that is known to stay above this has lost no digit to underflow.


@step
def _file(w: Workspace, f: int) -> None:
    """Put a factor in the bucket of its first variable to be eliminated."""
    factor = w.factors[f]
    first = w.variables[w.axes[factor.start].variable]
    for a in range(factor.start + 1, factor.stop):
        if w.variables[w.axes[a].variable].turn < first.turn:
            first = w.variables[w.axes[a].variable]
    factor.next, first.bucket = first.bucket, f


@step
def _new_message(w: Workspace, i: int, base: int) -> float:
    """Add the factor for a variable's message, still empty. Gives a bound under its bucket's positive products."""
    progress, variable = w.progress[0], w.variables[i]
    message, start = w.factors[progress.n_factors], progress.n_axes
    progress.mark += 1
    variable.message, variable.marked, stop, low = progress.n_factors, progress.mark, start, variable.low
    f = variable.bucket
    while f >= 0:
        for a in range(w.factors[f].start, w.factors[f].stop):
            other = w.variables[w.axes[a].variable]
            if other.marked != progress.mark:
                other.marked, place = progress.mark, stop
                while place > start and w.variables[w.axes[place - 1].variable].turn > other.turn:
                    w.axes[place].variable = w.axes[place - 1].variable
                    place -= 1
                w.axes[place].variable = w.axes[a].variable
                stop += 1
        low *= w.factors[f].low
        f = w.factors[f].next
    size = 1
    for a in range(stop - 1, start - 1, -1):
        w.axes[a].stride, w.axes[a].lookup = size, w.progress[0].n_states
        size *= w.variables[w.axes[a].variable].n_live
    message.base, message.start, message.stop, message.size = base, start, stop, size
    progress.n_factors += 1
    progress.n_axes = stop
    return float(low)


@step
def _lay_out_run(w: Workspace, i: int) -> tuple[int, int]:
    """Fill ``offsets`` with where each factor of a bucket has a run's cells. Gives the run's first axis and length."""
    variable, n_factors = w.variables[i], 0
    message, f = w.factors[variable.message], variable.bucket
    while f >= 0:
        n_factors, f = n_factors + 1, w.factors[f].next
    split, length = message.stop, 1
    while split > message.start:
        longer = length * w.variables[w.axes[split - 1].variable].n_live
        if longer > INNER_CELLS or longer * n_factors > w.progress[0].n_offsets:
            break
        split, length = split - 1, longer
    f, first = variable.bucket, 0
    while f >= 0:
        factor, filled = w.factors[f], 1
        w.offsets[first] = 0
        for a in range(message.stop - 1, split - 1, -1):
            stride, lookup = 0, w.progress[0].n_states
            for b in range(factor.start, factor.stop):
                if w.axes[b].variable == w.axes[a].variable:
                    stride, lookup = w.axes[b].stride, w.axes[b].lookup
            n_live = w.variables[w.axes[a].variable].n_live
            for k in range(n_live if filled == 1 else 0):  # The same as below, without its inner loop of one step.
                w.offsets[first + k] = stride * w.live[lookup + k]
            for k in range(n_live - 1 if filled > 1 else -1, -1, -1):
                shift = stride * w.live[lookup + k]
                for c in range(first, first + filled):
                    w.offsets[c + k * filled] = w.offsets[c] + shift
            filled *= n_live
        f, first = factor.next, first + length
    return split, length


@step
def _locate(w: Workspace, i: int, split: int) -> None:
    """Point each factor of a bucket at the current digits of the message's axes before ``split``."""
    variable = w.variables[i]
    last = w.variables[w.axes[split - 1].variable].turn if split > w.factors[variable.message].start else -1
    f = variable.bucket
    while f >= 0:
        factor = w.factors[f]
        factor.at = factor.base
        for a in range(factor.start, factor.stop):
            axis = w.axes[a]
            if axis.variable == i:
                factor.step, factor.lookup = axis.stride, axis.lookup
            elif w.variables[axis.variable].turn <= last:
                factor.at += axis.stride * w.live[axis.lookup + w.variables[axis.variable].digit]
        f = factor.next


@step
def _cell(w: Workspace, factor: Any, k: int) -> Any:
    """Where a located factor has the current run, with the bucket's own variable at its k-th live state."""
    return factor.at + factor.step * w.live[factor.lookup + k]


@step
def _product(w: Workspace, f: int, k: int, weight: float, length: int, logs: bool) -> None:
    """Set ``term`` to ``weight`` times the factors from f on, over the current run."""
    for c in range(length):
        w.term[c] = weight
    first = 0
    while f >= 0:
        at = _cell(w, w.factors[f], k)
        for c in range(length):
            value = w.values[at + w.offsets[first + c]]
            w.term[c] = w.term[c] + value if logs else w.term[c] * value
        f, first = w.factors[f].next, first + length


@step
def _add_state(w: Workspace, f: int, k: int, weight: float, out: int, length: int, task: int, logs: bool) -> None:
    """Add one state's products to the run of the message that starts at ``out``, or keep the larger of each."""
    second = w.factors[f].next if f >= 0 else -1
    if not logs and f >= 0 and second < 0:  # Most buckets have one factor or two, which need no ``term``.
        at = _cell(w, w.factors[f], k)
        for c in range(length):
            w.values[out + c] += weight * w.values[at + w.offsets[c]]
    elif not logs and f >= 0 and w.factors[second].next < 0:
        at, other = _cell(w, w.factors[f], k), _cell(w, w.factors[second], k)
        for c in range(length):
            value = w.values[at + w.offsets[c]] * w.values[other + w.offsets[length + c]]
            w.values[out + c] += weight * value
    else:
        _product(w, f, k, weight, length, logs)
        for c in range(length):
            place = out + c
            if not logs:
                w.values[place] += w.term[c]
                continue
            high, low = max(w.values[place], w.term[c]), min(w.values[place], w.term[c])
            w.values[place] = high if task == BEST or low == -np.inf else high + math.log1p(math.exp(low - high))


@step
def _normalize(w: Workspace, message: Any, logs: bool) -> bool:
    """Divide a message by its largest value, which ``log_scale`` keeps in the message's own form. False if it is 0."""
    zero = -np.inf if logs else 0.0
    peak, low = zero, np.inf
    for c in range(message.base, message.base + message.size):
        value = w.values[c]
        peak, low = max(peak, value), min(low, value if value > zero else np.inf)
    if peak == zero:
        return False
    inverse = 1.0 if logs else 1.0 / peak
    for c in range(message.base, message.base + message.size):
        w.values[c] = w.values[c] - peak if logs else w.values[c] * inverse
    message.log_scale, message.low = peak, low * inverse
    rescale(w.progress[0], peak, logs)
    return True


@step
def eliminate_gaps(w: Workspace, keep: int, base: int, task: int, logs: bool) -> int:
    """Eliminate the missing values in ``order``, writing their messages from ``base`` on.

    The row's probability is then its scale, times the weights of ``keep``. From ``MARGINALS`` on, each
    message is followed by as many cells again, for its probabilities.
    """
    progress, zero = w.progress[0], -np.inf if logs else 0.0
    for g in range(progress.n_gaps):
        variable = w.variables[w.gaps[g]]
        variable.turn = progress.n_order
        if variable.n_live == 1 and w.gaps[g] != keep:
            rescale(progress, w.weights[variable.first + w.live[variable.first]], logs)
    for t in range(progress.n_order):
        w.variables[w.order[t]].turn = t
    for f in range(progress.n_active):
        _file(w, w.active[f])
    for t in range(progress.n_order):
        i = w.order[t]
        if _new_message(w, i, base) < _FLOOR and not logs:
            return UNDERFLOW
        variable = w.variables[i]
        message = w.factors[variable.message]
        split, length = _lay_out_run(w, i)
        for out in range(base, base + message.size, length):
            if progress.stop:
                return IMPOSSIBLE
            _locate(w, i, split)
            for c in range(out, out + length):
                w.values[c] = zero
            for k in range(variable.n_live):
                weight = w.weights[variable.first + w.live[variable.first + k]]
                if weight > zero:
                    _add_state(w, variable.bucket, k, weight, out, length, task, logs)
            advance(w, message.start, split)
        if not _normalize(w, message, logs):
            return IMPOSSIBLE
        base += message.size
        if task >= MARGINALS:
            for c in range(base, base + message.size):
                w.values[c] = 0.0
            base += message.size
        if message.stop - message.start > 1:
            _file(w, variable.message)
        elif message.stop > message.start:
            status = absorb(w, message, logs)
            if status != DONE:
                return status
    return DONE


@step
def _pick(w: Workspace, n: int, chance: float, logs: bool) -> int:
    """An index drawn in proportion to term[:n] by the uniform ``chance``, or the largest if that is negative."""
    best, total = 0, 0.0
    for k in range(n):
        best = k if w.term[k] > w.term[best] else best
    if chance < 0.0:
        return best
    peak = w.term[best]
    for k in range(n):
        w.term[k] = math.exp(w.term[k] - peak) if logs else w.term[k]
        total += w.term[k]
    total *= chance
    for k in range(n):
        total -= w.term[k]
        if total < 0.0:
            return k
    return best


@step
def fill_gaps_back(w: Workspace, seed: int, task: int, logs: bool, filled: Codes, row: int) -> None:
    """After ``eliminate_gaps``, choose each variable's state given the later ones: at random, or for ``BEST``."""
    progress = w.progress[0]
    for t in range(progress.n_order - 1, -1, -1):
        variable = w.variables[w.order[t]]
        _locate(w, w.order[t], w.factors[variable.message].stop)
        for k in range(variable.n_live):
            weight, f = w.weights[variable.first + w.live[variable.first + k]], variable.bucket
            while f >= 0:
                value = w.values[_cell(w, w.factors[f], k)]
                weight, f = weight + value if logs else weight * value, w.factors[f].next
            w.term[k] = weight
        variable.digit = _pick(w, variable.n_live, -1.0 if task == BEST else uniform_of(seed + w.order[t]), logs)
    for g in range(progress.n_gaps):
        variable = w.variables[w.gaps[g]]
        filled[w.gaps[g], row] = w.live[variable.first + variable.digit] if variable.n_live else 0
    for b in range(progress.n_barren - 1, -1, -1):
        i = w.barren[b]
        factor = w.factors[w.variables[i].holder]
        at, stride = factor.base, 0
        for a in range(factor.start, factor.stop):
            at += w.axes[a].stride * int(filled[w.axes[a].variable, row])
            stride = w.axes[a].stride if w.axes[a].variable == i else stride
        for k in range(w.variables[i].size):
            w.term[k] = w.values[at + stride * k]
        filled[i, row] = _pick(w, w.variables[i].size, uniform_of(seed + i), logs)


@step
def spread_back(w: Workspace, weight: float, logs: bool) -> None:
    """After ``eliminate_gaps``, set ``marginals`` to each missing value's distribution given the row.

    Each bucket shares its message's probabilities among its own cells, and passes their sums on to the messages
    that it took in. Unless the row's ``weight`` is zero, its tables get that multiple of theirs in ``counts``.
    """
    progress, zero = w.progress[0], -np.inf if logs else 0.0
    for g in range(progress.n_gaps):
        variable = w.variables[w.gaps[g]]
        for state in range(variable.size):
            w.marginals[variable.first + state] = variable.n_live == 1 and state == w.live[variable.first]
    for t in range(progress.n_order - 1, -1, -1):
        variable = w.variables[w.order[t]]
        message = w.factors[variable.message]
        mass = message.base + message.size
        if message.stop == message.start:
            w.values[mass] = 1.0
        elif message.stop == message.start + 1:
            other = w.variables[w.axes[message.start].variable]
            for k in range(message.size):
                w.values[mass + k] = w.marginals[other.first + w.live[other.first + k]]
        split, length = _lay_out_run(w, w.order[t])
        for out in range(message.base, mass, length):
            if progress.stop:
                return
            _locate(w, w.order[t], split)
            for k in range(variable.n_live):
                place = variable.first + w.live[variable.first + k]
                if w.weights[place] > zero:
                    _product(w, variable.bucket, k, w.weights[place], length, logs)
                    w.marginals[place] += _share(w, variable.bucket, k, message, out, length, weight, logs)
            advance(w, message.start, split)
    if weight:
        _count_small_factors(w, weight)


@step
def _count_small_factors(w: Workspace, weight: float) -> None:
    """Add to ``counts`` for the tables that had fewer than two missing values, and so were in no bucket."""
    for f in range(w.progress[0].n_factors):
        factor = w.factors[f]
        if factor.size or not factor.pending:
            continue
        if factor.stop == factor.start:
            w.counts[factor.base] += weight
        elif factor.stop == factor.start + 1:
            axis = w.axes[factor.start]
            variable = w.variables[axis.variable]
            for k in range(variable.n_live):
                state = w.live[variable.first + k]
                w.counts[factor.base + axis.stride * state] += weight * w.marginals[variable.first + state]


@step
def _share(w: Workspace, f: int, k: int, message: Any, out: int, length: int, weight: float, logs: bool) -> float:
    """Turn ``term`` into probabilities, add them to those of the factors from f on, and give their sum."""
    total, first = 0.0, 0
    for c in range(length):
        whole, mass = w.values[out + c], w.values[out + message.size + c]
        if logs:
            share = math.exp(w.term[c] - whole - message.log_scale)
        else:
            share = w.term[c] / np.float64(whole * message.log_scale)
        w.term[c] = mass * share if mass > 0.0 else 0.0
        total += w.term[c]
    while f >= 0:
        if w.factors[f].size:
            at = _cell(w, w.factors[f], k) + w.factors[f].size
            for c in range(length):
                w.values[at + w.offsets[first + c]] += w.term[c]
        elif weight:
            at = _cell(w, w.factors[f], k)
            for c in range(length):
                w.counts[at + w.offsets[first + c]] += weight * w.term[c]
        f, first = w.factors[f].next, first + length
    return total
