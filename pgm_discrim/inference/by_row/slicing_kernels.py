"""Compiled steps that shrink a model to what one row needs. ``Workspace`` describes the arrays."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.inference.by_row.workspace import DONE, IMPOSSIBLE, UNDERFLOW, Workspace
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.jit.kernel import step

_SMALL = 1e-60  # Weights and scales are brought back near 1 once they pass this, or its inverse.
_LEAST = 1e-140  # Two numbers above this multiply without underflow. A row with a smaller one is done in logs.


@step
def rescale(progress: Any, value: float, logs: bool) -> None:
    """Multiply the row's probability by a positive ``value``, which with ``logs`` is a logarithm."""
    if logs:
        progress.log_scale += value
    elif value < _SMALL:
        progress.log_scale += math.log(value)
    else:
        progress.scale *= value
        if not _SMALL < progress.scale < 1 / _SMALL:
            progress.log_scale += math.log(progress.scale)
            progress.scale = 1.0


@step
def _open(w: Workspace, i: int, logs: bool) -> None:
    """Start a missing value with all its states possible."""
    variable = w.variables[i]
    variable.n_live, variable.bucket, variable.digit, variable.allowed = variable.size, -1, 0, -1
    w.progress[0].newly_fixed |= variable.size == 1
    variable.low, first = 1.0, variable.first
    for state in range(variable.size):
        w.live[first + state] = state
        w.weights[first + state] = 0.0 if logs else 1.0


@step
def slice_tables(w: Workspace, codes: Codes, row: int, seed: int, keep: int, logs: bool) -> None:
    """Make a factor of each table that matters, fixed at the row's observed cells. ``keep`` counts as missing.

    Those are the tables linked to the variable ``seed`` through missing values, or all tables if ``seed`` is -1.
    Whether a cell is a missing value cannot be predicted, so the inner loop does arithmetic on that where it might
    branch.
    """
    progress = w.progress[0]
    for g in range(progress.n_gaps):
        w.variables[w.gaps[g]].degree = w.variables[w.gaps[g]].holder = 0
    progress.row += 1
    stamp, n_gaps, n_factors, n_axes, log_scale = progress.row, 0, 0, progress.n_table_axes, 0.0
    start, stop = w.progress[0].n_holders - w.progress[0].n_tables, w.progress[0].n_holders
    if seed >= 0:
        start, stop = w.variables[seed].holders_start, w.variables[seed].holders_stop
    for i in range(max(seed, 0), seed + 1 if seed >= 0 else w.progress[0].n_variables):
        w.gaps[n_gaps], w.variables[i].opened = i, stamp
        n_gaps += int((codes[i, row] < 0) | (i == keep))
    followed = n_gaps
    while True:
        for h in range(start, stop):
            table = w.tables[w.holders[h]]
            if table.opened == stamp:
                continue
            table.opened, first, base = stamp, n_axes, table.base
            for a in range(table.start, table.stop):
                axis = w.axes[a]
                i = axis.variable
                variable, code = w.variables[i], int(codes[np.uintp(i), np.uintp(row)])
                is_gap = int((code < 0) | (i == keep))
                base += axis.stride * code * (1 - is_gap)
                w.gaps[n_gaps], w.axes[n_axes] = i, axis
                n_gaps += is_gap & int(variable.opened != stamp)
                n_axes += is_gap
                variable.opened = stamp
                variable.degree += is_gap
                variable.holder ^= n_factors * is_gap
            factor = w.factors[n_factors]
            factor.base, factor.start, factor.stop, factor.pending, factor.size = base, first, n_axes, 1, 0
            factor.low, factor.has_zeros, factor.table = table.low, table.has_zeros, w.holders[h]
            w.active[n_factors] = n_factors
            log_scale += table.log_scale
            n_factors += 1
        if followed == n_gaps:
            break
        start, stop = w.variables[w.gaps[followed]].holders_start, w.variables[w.gaps[followed]].holders_stop
        followed += 1
    progress.n_gaps, progress.n_barren, progress.n_axes, progress.newly_fixed = n_gaps, 0, n_axes, 0
    progress.n_factors, progress.n_active, progress.scale, progress.log_scale = n_factors, n_factors, 1.0, log_scale
    for g in range(n_gaps):
        _open(w, w.gaps[g], logs)


@step
def weigh_uncertain(w: Workspace, lines: NDArray[np.int32], row: int, log_weights: Floats, logs: bool) -> int:
    """Start each missing value at its ``StateWeights``. They count as one more factor, so it is never barren."""
    for g in range(w.progress[0].n_gaps):
        variable, k, kept = w.variables[w.gaps[g]], lines[w.gaps[g], row], 0
        if k < 0:
            continue
        for state in range(variable.size):
            weight = log_weights[k, state] if logs else math.exp(log_weights[k, state])
            w.weights[variable.first + state] = weight
            if log_weights[k, state] > -np.inf:
                w.live[variable.first + kept], kept = state, kept + 1
                variable.low = variable.low if logs else min(variable.low, weight)
        variable.n_live, variable.degree = kept, variable.degree + 2
        if variable.low < _SMALL:
            return UNDERFLOW
    return DONE


@step
def drop_barren(w: Workspace, keep: int, dropping: int) -> None:
    """Drop each missing value that only one factor holds, if summing it out of that factor leaves a constant.

    A dropped missing value has no live states, and remembers its factor as its ``holder``.
    """
    progress, n_waiting = w.progress[0], 0
    for g in range(progress.n_gaps):
        w.trial[n_waiting] = w.gaps[g]
        n_waiting += w.variables[w.gaps[g]].degree == 1
    while n_waiting:
        n_waiting -= 1
        i = w.trial[n_waiting]
        if i == keep or w.variables[i].degree != 1:
            continue
        f = w.variables[i].holder
        factor = w.factors[f]
        own = factor.start
        while w.axes[own].variable != i:
            own += 1
        if w.axes[own].droppable > dropping:
            continue
        progress.log_scale += w.axes[own].log_sum
        factor.pending, w.variables[i].n_live = 0, 0
        w.barren[progress.n_barren] = i
        progress.n_barren += 1
        for a in range(factor.start, factor.stop):
            if a != own:
                other = w.variables[w.axes[a].variable]
                other.degree -= 1
                other.holder ^= f
                if other.degree == 1:
                    w.trial[n_waiting] = w.axes[a].variable
                    n_waiting += 1


@step
def absorb(w: Workspace, factor: Any, logs: bool) -> int:
    """Multiply a factor of one variable into that variable's weights, or one of none into the row's scale.

    A table's zeros take states off the live list. A message's do not, since other messages are indexed by it.
    """
    zero = -np.inf if logs else 0.0
    if not logs and factor.low < _LEAST:
        return UNDERFLOW
    if factor.stop == factor.start:
        if w.values[factor.base] == zero:
            return IMPOSSIBLE
        rescale(w.progress[0], w.values[factor.base], logs)
        return DONE
    axis = w.axes[factor.start]
    variable = w.variables[axis.variable]
    first, base, stride, lookup, is_message = variable.first, factor.base, axis.stride, axis.lookup, factor.size > 0
    kept, possible = 0, False
    for k in range(variable.n_live):
        state = w.live[first + k]
        value = w.values[base + stride * w.live[lookup + k]]
        place = first + state
        weight = w.weights[place] + value if logs else w.weights[place] * value
        w.weights[place], w.live[first + kept] = weight, state
        kept += (weight > zero) | is_message
        possible |= weight > zero
    w.progress[0].newly_fixed |= (kept == 1) & (variable.n_live > 1)
    variable.n_live = kept
    if not possible:
        return IMPOSSIBLE
    variable.low *= 1.0 if logs else factor.low
    return _raise_weights(w, variable) if variable.low < _SMALL else DONE


@step
def _raise_weights(w: Workspace, variable: Any) -> int:
    """Scale a variable's weights to a largest of 1, and set ``low`` to the least that is positive."""
    peak, low = 0.0, 1.0
    for k in range(variable.n_live):
        weight = w.weights[variable.first + w.live[variable.first + k]]
        peak, low = max(peak, weight), min(low, weight if weight > 0.0 else 1.0)
    for k in range(variable.n_live):
        w.weights[variable.first + w.live[variable.first + k]] /= peak
    rescale(w.progress[0], peak, False)
    variable.low = low / peak
    return UNDERFLOW if variable.low < _LEAST else DONE


@step
def _fix_certain_gaps(w: Workspace) -> None:
    """Fix the active factors at each missing value that has one possible state left, as if the row observed it."""
    for f in range(w.progress[0].n_active):
        factor = w.factors[w.active[f]]
        stop = factor.start
        for a in range(factor.start, factor.stop if factor.pending else 0):
            variable = w.variables[w.axes[a].variable]
            factor.base += w.axes[a].stride * w.live[variable.first] * (variable.n_live == 1)
            w.axes[stop] = w.axes[a]
            stop += variable.n_live > 1
        factor.stop = stop if factor.pending else factor.stop


@step
def apply_masks(w: Workspace) -> int:
    """Rule out states by the tables' ``masks``, before any multiplying. Of many classes, few are then left.

    It uses the factors whose table's last axis is a missing value, with at most one other.
    """
    for f in range(w.progress[0].n_factors):
        factor = w.factors[f]
        table, n_axes = w.tables[factor.table], factor.stop - factor.start
        if table.masks < 0 or not factor.pending or not 0 < n_axes <= 2 or w.axes[factor.stop - 1].stride != 1:
            continue
        variable, other = w.variables[w.axes[factor.stop - 1].variable], w.axes[factor.start]
        place, allowed = table.masks + (factor.base - table.base) // variable.size, 0
        for state in range(w.variables[other.variable].size if n_axes == 2 else 1):
            allowed |= w.masks[place + state * (other.stride // variable.size)]
        variable.allowed &= allowed
    for g in range(w.progress[0].n_gaps):
        variable = w.variables[w.gaps[g]]
        if variable.allowed != -1:
            kept = 0
            for k in range(variable.first, variable.first + variable.n_live):
                state = w.live[k]
                w.live[variable.first + kept] = state
                kept += (variable.allowed >> state) & 1
            w.progress[0].newly_fixed |= kept == 1
            variable.n_live = kept
            if not kept:
                return IMPOSSIBLE
    return DONE


@step
def absorb_small_factors(w: Workspace, logs: bool) -> int:
    """Absorb every factor of fewer than two variables, and leave the others in ``active``."""
    progress = w.progress[0]
    while True:
        if progress.newly_fixed:
            progress.newly_fixed = 0
            _fix_certain_gaps(w)
        n_small, n_active = 0, 0
        for f in range(progress.n_active):
            own = w.active[f]
            factor = w.factors[own]
            is_small = int(factor.stop - factor.start < 2)
            w.small[n_small], w.active[n_active] = own, own
            n_small += factor.pending & is_small
            n_active += factor.pending & (1 - is_small)
        progress.n_active = n_active
        for f in range(n_small):
            status = absorb(w, w.factors[w.small[f]], logs)
            if status != DONE:
                return status
        if not progress.newly_fixed:
            return DONE


@step
def advance(w: Workspace, start: int, stop: int) -> bool:
    """Move the digits of the variables of axes[start:stop] on by one cell. False once they are back at zero."""
    for a in range(stop - 1, start - 1, -1):
        variable = w.variables[w.axes[a].variable]
        variable.digit += 1
        if variable.digit < variable.n_live:
            return True
        variable.digit = 0
    return False


@step
def drop_unsupported_states(w: Workspace, logs: bool) -> int:
    """Rule out each state that some factor gives zero with all live states of its other variables.

    This is arc consistency. ``marginals`` serves as the flags, and ``marked`` says when a variable last shrank.
    """
    progress, zero = w.progress[0], -np.inf if logs else 0.0
    for f in range(progress.n_active):
        w.factors[w.active[f]].at = -1
    again = True
    while again:
        again = False
        for f in range(progress.n_active):
            factor = w.factors[w.active[f]]
            if not factor.has_zeros:
                continue
            changed = False
            for a in range(factor.start, factor.stop):
                changed |= w.variables[w.axes[a].variable].marked > factor.at
            if not changed:
                continue
            _flag_supported(w, factor, zero)
            progress.mark += 1
            factor.at = progress.mark
            for a in range(factor.start, factor.stop):
                variable, kept = w.variables[w.axes[a].variable], 0
                for k in range(variable.n_live):
                    w.live[variable.first + kept] = w.live[variable.first + k]
                    kept += w.marginals[variable.first + k] > 0.0
                if not kept:
                    return IMPOSSIBLE
                if kept < variable.n_live:
                    variable.n_live, variable.marked, again = kept, progress.mark, True
                    progress.newly_fixed |= kept == 1
    return DONE


@step
def _flag_supported(w: Workspace, factor: Any, zero: float) -> None:
    """Set ``marginals`` to 1 at each live place that some positive cell of the factor has, and to 0 at the others."""
    for a in range(factor.start, factor.stop):
        variable = w.variables[w.axes[a].variable]
        for k in range(variable.n_live):
            w.marginals[variable.first + k] = 0.0
    last = w.axes[factor.stop - 1]
    first, n_live = last.lookup, w.variables[last.variable].n_live
    while True:
        base, found = factor.base, False
        for a in range(factor.start, factor.stop - 1):
            base += w.axes[a].stride * w.live[w.axes[a].lookup + w.variables[w.axes[a].variable].digit]
        for k in range(n_live):
            if w.values[base + last.stride * w.live[first + k]] > zero:
                w.marginals[first + k], found = 1.0, True
        if found:
            for a in range(factor.start, factor.stop - 1):
                w.marginals[w.axes[a].lookup + w.variables[w.axes[a].variable].digit] = 1.0
        if not advance(w, factor.start, factor.stop - 1):
            return
