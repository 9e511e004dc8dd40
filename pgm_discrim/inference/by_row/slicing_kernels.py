"""Compiled steps that shrink a model to what one row needs. ``Workspace`` describes the arrays.

Which cells a row lacks cannot be predicted, so inner loops do arithmetic on a condition where they might branch. They
build a list by writing each candidate at its end, and adding the condition to its length.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.inference.by_row.workspace import DONE, IMPOSSIBLE, UNDERFLOW, Workspace
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.jit.kernel import step

_RESCALE_BELOW = 1e-60  # Weights and scales are brought back near 1 once they pass this, or its inverse.
_LEAST_SAFE = 1e-140  # Two numbers above this multiply without underflow. A row with a smaller one is done in logs.
_ALL_STATES = -1  # A set of states with every bit set.
_WEIGHTS_DEGREE = 2  # What an uncertain finding adds to a variable's degree, so that it never comes down to 1.


@step
def rescale(progress: Any, value: float, logs: bool) -> None:
    """Multiply the row's probability by a positive ``value``, which with ``logs`` is a logarithm."""
    if logs:
        progress.log_scale += value
    elif value < _RESCALE_BELOW:
        progress.log_scale += math.log(value)
    else:
        progress.scale *= value
        if not _RESCALE_BELOW < progress.scale < 1 / _RESCALE_BELOW:
            progress.log_scale += math.log(progress.scale)
            progress.scale = 1.0


@step
def _start_gap(work: Workspace, i: int, logs: bool) -> None:
    """Start a missing value with all its states possible, and an empty bucket."""
    variable = work.variables[i]
    variable.n_live = variable.size
    variable.allowed = _ALL_STATES
    variable.bucket = -1
    variable.digit = 0
    variable.low = 1.0
    work.progress[0].newly_fixed |= variable.size == 1
    first = variable.first_state
    for state in range(variable.size):
        work.live[first + state] = state
        work.weights[first + state] = 0.0 if logs else 1.0


@step
def slice_tables(work: Workspace, codes: Codes, row: int, seed: int, keep: int, logs: bool) -> None:
    """Make a factor of each table that matters, fixed at the row's observed cells. ``keep`` counts as missing.

    The tables that matter are those linked to the variable ``seed`` through missing values, which a breadth-first
    search finds. If ``seed`` is -1, all tables matter.
    """
    progress = work.progress[0]
    for g in range(progress.n_gaps):  # These are still the last row's.
        variable = work.variables[work.gaps[g]]
        variable.degree = 0
        variable.holder = 0
    progress.row_stamp += 1
    stamp = progress.row_stamp

    if seed >= 0:
        first_seed = seed
        stop_seed = seed + 1
        holders_start = work.variables[seed].holders_start
        holders_stop = work.variables[seed].holders_stop
    else:
        first_seed = 0
        stop_seed = progress.n_variables
        holders_start = progress.n_holders - progress.n_tables  # ``holders`` ends with a list of all tables.
        holders_stop = progress.n_holders
    n_gaps = 0
    for i in range(first_seed, stop_seed):
        work.gaps[n_gaps] = i
        work.variables[i].row_stamp = stamp
        n_gaps += int((codes[i, row] < 0) | (i == keep))

    n_followed = n_gaps  # The missing values whose tables have been taken, or are about to be.
    n_factors = 0
    n_axes = progress.n_table_axes
    log_scale = 0.0
    while True:
        for h in range(holders_start, holders_stop):
            table = work.tables[work.holders[h]]
            if table.row_stamp == stamp:
                continue
            table.row_stamp = stamp
            first_axis = n_axes
            base = table.base
            for a in range(table.first_axis, table.stop_axis):
                axis = work.axes[a]
                i = axis.variable
                variable = work.variables[i]
                code = int(codes[np.uintp(i), np.uintp(row)])  # Unsigned indices spare the test for a negative one.
                is_gap = int((code < 0) | (i == keep))
                base += axis.stride * code * (1 - is_gap)
                work.gaps[n_gaps] = i
                work.axes[n_axes] = axis
                n_gaps += is_gap & int(variable.row_stamp != stamp)
                n_axes += is_gap
                variable.row_stamp = stamp
                variable.degree += is_gap
                variable.holder ^= n_factors * is_gap

            factor = work.factors[n_factors]
            factor.base = base
            factor.first_axis = first_axis
            factor.stop_axis = n_axes
            factor.is_kept = 1
            factor.size = 0
            factor.low = table.low
            factor.has_zeros = table.has_zeros
            factor.table = work.holders[h]
            work.active[n_factors] = n_factors
            log_scale += table.log_scale
            n_factors += 1

        if n_followed == n_gaps:
            break
        next_gap = work.variables[work.gaps[n_followed]]
        holders_start = next_gap.holders_start
        holders_stop = next_gap.holders_stop
        n_followed += 1

    progress.n_gaps = n_gaps
    progress.n_barren = 0
    progress.n_axes = n_axes
    progress.n_factors = n_factors
    progress.n_active = n_factors
    progress.newly_fixed = 0
    progress.scale = 1.0
    progress.log_scale = log_scale
    for g in range(n_gaps):
        _start_gap(work, work.gaps[g], logs)


@step
def weigh_uncertain(
    work: Workspace, vector_indices: NDArray[np.int32], row: int, log_weights: Floats, logs: bool
) -> int:
    """Start each missing value at its ``StateWeights``, if it has any. It is then never barren. Gives a status."""
    for g in range(work.progress[0].n_gaps):
        vector = vector_indices[work.gaps[g], row]
        if vector < 0:
            continue
        variable = work.variables[work.gaps[g]]
        n_live = 0
        for state in range(variable.size):
            log_weight = log_weights[vector, state]
            weight = log_weight if logs else math.exp(log_weight)
            work.weights[variable.first_state + state] = weight
            if log_weight > -np.inf:
                work.live[variable.first_state + n_live] = state
                n_live += 1
                if not logs:
                    variable.low = min(variable.low, weight)
        variable.n_live = n_live
        variable.degree += _WEIGHTS_DEGREE
        if variable.low < _RESCALE_BELOW:
            return UNDERFLOW
    return DONE


@step
def drop_barren(work: Workspace, keep: int, dropping: int) -> None:
    """Drop each missing value that only one factor holds, if summing it out of that factor leaves a constant.

    A dropped missing value has no live states, and remembers its factor as its ``holder``.
    """
    progress = work.progress[0]
    waiting = work.trial  # No order is being tried yet, so that list is free.
    n_waiting = 0
    for g in range(progress.n_gaps):
        waiting[n_waiting] = work.gaps[g]
        n_waiting += work.variables[work.gaps[g]].degree == 1

    while n_waiting:
        n_waiting -= 1
        i = waiting[n_waiting]
        variable = work.variables[i]
        if i == keep or variable.degree != 1:
            continue
        f = variable.holder
        factor = work.factors[f]
        summed_axis = factor.first_axis
        while work.axes[summed_axis].variable != i:
            summed_axis += 1
        if work.axes[summed_axis].droppable > dropping:
            continue

        progress.log_scale += work.axes[summed_axis].log_sum
        factor.is_kept = 0
        variable.n_live = 0
        work.barren[progress.n_barren] = i
        progress.n_barren += 1

        for a in range(factor.first_axis, factor.stop_axis):
            if a != summed_axis:
                parent = work.variables[work.axes[a].variable]
                parent.degree -= 1
                parent.holder ^= f
                if parent.degree == 1:
                    waiting[n_waiting] = work.axes[a].variable
                    n_waiting += 1


@step
def absorb(work: Workspace, factor: Any, logs: bool) -> int:
    """Multiply a factor of one variable into that variable's weights, or one of none into the row's scale.

    A table's zeros take states off the live list. A message's do not, since other messages are indexed by it. Gives a
    status.
    """
    zero = -np.inf if logs else 0.0
    if not logs and factor.low < _LEAST_SAFE:
        return UNDERFLOW
    if factor.stop_axis == factor.first_axis:
        if work.values[factor.base] == zero:
            return IMPOSSIBLE
        rescale(work.progress[0], work.values[factor.base], logs)
        return DONE

    axis = work.axes[factor.first_axis]
    variable = work.variables[axis.variable]
    first = variable.first_state
    base = factor.base
    stride = axis.stride
    lookup = axis.lookup
    is_message = factor.size > 0
    n_live = 0
    is_possible = False
    for k in range(variable.n_live):
        state = work.live[first + k]
        value = work.values[base + stride * work.live[lookup + k]]
        place = first + state
        weight = work.weights[place] + value if logs else work.weights[place] * value
        work.weights[place] = weight
        work.live[first + n_live] = state
        n_live += (weight > zero) | is_message
        is_possible |= weight > zero
    work.progress[0].newly_fixed |= (n_live == 1) & (variable.n_live > 1)
    variable.n_live = n_live
    if not is_possible:
        return IMPOSSIBLE

    if not logs:
        variable.low *= factor.low
    return _raise_weights(work, variable) if variable.low < _RESCALE_BELOW else DONE


@step
def _raise_weights(work: Workspace, variable: Any) -> int:
    """Scale a variable's weights to a largest of 1, and set ``low`` to the least that is positive. Gives a status."""
    first = variable.first_state
    peak = 0.0
    low = 1.0
    for k in range(variable.n_live):
        weight = work.weights[first + work.live[first + k]]
        peak = max(peak, weight)
        low = min(low, weight if weight > 0.0 else 1.0)
    for k in range(variable.n_live):
        work.weights[first + work.live[first + k]] /= peak
    peak_is_logarithm = False
    rescale(work.progress[0], peak, peak_is_logarithm)
    variable.low = low / peak
    return UNDERFLOW if variable.low < _LEAST_SAFE else DONE


@step
def _fix_certain_gaps(work: Workspace) -> None:
    """Fix the active factors at each missing value that has one possible state left, as if the row observed it."""
    for place in range(work.progress[0].n_active):
        factor = work.factors[work.active[place]]
        if not factor.is_kept:
            continue
        stop_axis = factor.first_axis
        for a in range(factor.first_axis, factor.stop_axis):
            variable = work.variables[work.axes[a].variable]
            factor.base += work.axes[a].stride * work.live[variable.first_state] * (variable.n_live == 1)
            work.axes[stop_axis] = work.axes[a]
            stop_axis += variable.n_live > 1
        factor.stop_axis = stop_axis


@step
def apply_masks(work: Workspace) -> int:
    """Rule out states by the tables' ``masks``, before any multiplying. Of many classes, few are then left.

    It uses the factors whose table's last axis is a missing value, with at most one other. Gives a status.
    """
    for f in range(work.progress[0].n_factors):
        factor = work.factors[f]
        table = work.tables[factor.table]
        n_axes = factor.stop_axis - factor.first_axis
        if table.first_mask < 0 or not factor.is_kept or not 0 < n_axes <= 2:
            continue
        last_axis = work.axes[factor.stop_axis - 1]
        if last_axis.stride != 1:
            continue
        variable = work.variables[last_axis.variable]
        other_axis = work.axes[factor.first_axis]
        n_other_states = work.variables[other_axis.variable].size if n_axes == 2 else 1
        first_mask = table.first_mask + (factor.base - table.base) // variable.size
        allowed = 0
        for state in range(n_other_states):
            allowed |= work.masks[first_mask + state * (other_axis.stride // variable.size)]
        variable.allowed &= allowed

    for g in range(work.progress[0].n_gaps):
        variable = work.variables[work.gaps[g]]
        if variable.allowed == _ALL_STATES:
            continue
        n_live = 0
        for k in range(variable.first_state, variable.first_state + variable.n_live):
            state = work.live[k]
            work.live[variable.first_state + n_live] = state
            n_live += (variable.allowed >> state) & 1
        work.progress[0].newly_fixed |= n_live == 1
        variable.n_live = n_live
        if not n_live:
            return IMPOSSIBLE
    return DONE


@step
def absorb_small_factors(work: Workspace, logs: bool) -> int:
    """Absorb every factor of fewer than two variables, and leave the others in ``active``. Gives a status."""
    progress = work.progress[0]
    while True:
        if progress.newly_fixed:
            progress.newly_fixed = 0
            _fix_certain_gaps(work)

        n_small = 0
        n_active = 0
        for place in range(progress.n_active):
            f = work.active[place]
            factor = work.factors[f]
            is_small = int(factor.stop_axis - factor.first_axis < 2)
            work.small[n_small] = f
            work.active[n_active] = f
            n_small += factor.is_kept & is_small
            n_active += factor.is_kept & (1 - is_small)
        progress.n_active = n_active

        for place in range(n_small):
            status = absorb(work, work.factors[work.small[place]], logs)
            if status != DONE:
                return status
        if not progress.newly_fixed:
            return DONE


@step
def advance(work: Workspace, start: int, stop: int) -> bool:
    """Move the digits of the variables of axes[start:stop] on by one cell. False once they are back at zero."""
    for a in range(stop - 1, start - 1, -1):
        variable = work.variables[work.axes[a].variable]
        variable.digit += 1
        if variable.digit < variable.n_live:
            return True
        variable.digit = 0
    return False


@step
def drop_unsupported_states(work: Workspace, logs: bool) -> int:
    """Rule out each state that some factor gives zero with all live states of its other variables. Gives a status.

    This is arc consistency. A variable's ``mark`` says when it last lost a state, and a factor's ``cursor`` when it was
    last checked, so a factor is checked again only after one of its variables has changed.
    """
    progress = work.progress[0]
    zero = -np.inf if logs else 0.0
    for place in range(progress.n_active):
        work.factors[work.active[place]].cursor = -1

    lost_states = True
    while lost_states:
        lost_states = False
        for place in range(progress.n_active):
            factor = work.factors[work.active[place]]
            if not factor.has_zeros:
                continue
            needs_check = False
            for a in range(factor.first_axis, factor.stop_axis):
                needs_check |= work.variables[work.axes[a].variable].mark > factor.cursor
            if not needs_check:
                continue

            _flag_supported(work, factor, zero)
            progress.mark += 1
            factor.cursor = progress.mark
            for a in range(factor.first_axis, factor.stop_axis):
                variable = work.variables[work.axes[a].variable]
                n_live = 0
                for k in range(variable.n_live):
                    work.live[variable.first_state + n_live] = work.live[variable.first_state + k]
                    n_live += work.marginals[variable.first_state + k] > 0.0
                if not n_live:
                    return IMPOSSIBLE
                if n_live < variable.n_live:
                    variable.n_live = n_live
                    variable.mark = progress.mark
                    progress.newly_fixed |= n_live == 1
                    lost_states = True
    return DONE


@step
def _flag_supported(work: Workspace, factor: Any, zero: float) -> None:
    """Set ``marginals`` to 1 at each live place that some positive cell of the factor has, and to 0 at the others."""
    for a in range(factor.first_axis, factor.stop_axis):
        variable = work.variables[work.axes[a].variable]
        for k in range(variable.n_live):
            work.marginals[variable.first_state + k] = 0.0

    # The inner loop covers the last axis, and the digits count through the others.
    last_axis = work.axes[factor.stop_axis - 1]
    lookup = last_axis.lookup
    n_live = work.variables[last_axis.variable].n_live
    first_settled = factor.stop_axis  # The axes from this one on have all their states flagged.
    while True:
        base = factor.base
        for a in range(factor.first_axis, factor.stop_axis - 1):
            axis = work.axes[a]
            base += axis.stride * work.live[axis.lookup + work.variables[axis.variable].digit]
        has_positive_cell = False
        for k in range(n_live):
            if work.values[base + last_axis.stride * work.live[lookup + k]] > zero:
                work.marginals[lookup + k] = 1.0
                has_positive_cell = True
        stop_moving = factor.stop_axis - 1
        if has_positive_cell:
            for a in range(factor.first_axis, factor.stop_axis - 1):
                axis = work.axes[a]
                work.marginals[axis.lookup + work.variables[axis.variable].digit] = 1.0

            # Cells that differ from this one only on settled axes would flag nothing new, so they are skipped.
            while first_settled > factor.first_axis and _is_all_flagged(work, work.axes[first_settled - 1]):
                first_settled -= 1
            while stop_moving > first_settled:
                stop_moving -= 1
                work.variables[work.axes[stop_moving].variable].digit = 0
        if not advance(work, factor.first_axis, stop_moving):
            return


@step
def _is_all_flagged(work: Workspace, axis: Any) -> bool:
    """Whether ``marginals`` flags every live state of an axis."""
    k = work.variables[axis.variable].n_live - 1  # The last states are the last to be reached.
    while k >= 0 and work.marginals[axis.lookup + k] > 0.0:
        k -= 1
    return bool(k < 0)
