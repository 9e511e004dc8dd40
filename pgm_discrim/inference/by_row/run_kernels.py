"""Where a bucket's factors have the cells that one run of its message needs. ``Workspace`` describes the arrays.

A message's last axes form a *run* of cells that one tight loop covers, and the digits of its first axes count through
the runs. The digits of the run's own axes stay at zero.
"""

from __future__ import annotations

from typing import Any

from pgm_discrim.inference.by_row.workspace import INNER_CELLS, Workspace
from pgm_discrim.support.jit.kernel import step


@step
def message_at(work: Workspace, t: int) -> Any:
    """The message of the variable whose turn is t."""
    return work.factors[work.variables[work.order[t]].message]


@step
def count_factors(work: Workspace, variable: Any) -> int:
    """The number of factors in a variable's bucket."""
    n_factors = 0
    f = variable.bucket
    while f >= 0:
        n_factors += 1
        f = work.factors[f].next
    return n_factors


@step
def set_strides(work: Workspace, message: Any) -> None:
    """Lay a message's cells out in the order of its axes, and set its ``size``."""
    size = 1
    for a in range(message.stop_axis - 1, message.first_axis - 1, -1):
        work.axes[a].stride = size
        work.axes[a].lookup = work.progress[0].n_states  # A message has only live states, and there ``live`` counts up.
        size *= work.variables[work.axes[a].variable].n_live
    message.size = size


@step
def longest_run(work: Workspace, variable: Any) -> int:
    """The first axis of the longest run of a variable's message that ``offsets`` has room for."""
    message = work.factors[variable.message]
    n_factors = count_factors(work, variable)
    run_axis = message.stop_axis
    length = 1
    while run_axis > message.first_axis:
        length *= work.variables[work.axes[run_axis - 1].variable].n_live
        if length > INNER_CELLS or length * n_factors > work.progress[0].n_offsets:
            break
        run_axis -= 1
    return int(run_axis)


@step
def run_length(work: Workspace, message: Any, run_axis: int) -> int:
    """The number of cells in a run that starts at this axis."""
    return int(work.axes[run_axis - 1].stride if run_axis > message.first_axis else message.size)


@step
def lay_out_run(work: Workspace, variable: Any, run_axis: int) -> None:
    """Fill ``offsets`` with where each factor of a variable's bucket has a run's cells, from the first of them on."""
    message = work.factors[variable.message]
    first_offset = 0
    f = variable.bucket
    while f >= 0:
        factor = work.factors[f]
        work.offsets[first_offset] = 0
        n_filled = 1
        for a in range(message.stop_axis - 1, run_axis - 1, -1):
            stride = 0  # It stays zero if the factor lacks this variable.
            lookup = work.progress[0].n_states
            for b in range(factor.first_axis, factor.stop_axis):
                if work.axes[b].variable == work.axes[a].variable:
                    stride = work.axes[b].stride
                    lookup = work.axes[b].lookup
            n_live = work.variables[work.axes[a].variable].n_live
            first_state = work.live[lookup]
            if n_filled == 1:  # This spares the general case's inner loop, which would have one step.
                for k in range(1, n_live):
                    work.offsets[first_offset + k] = stride * (work.live[lookup + k] - first_state)
            else:
                for k in range(1, n_live):
                    shift = stride * (work.live[lookup + k] - first_state)
                    for c in range(first_offset, first_offset + n_filled):
                        work.offsets[c + k * n_filled] = work.offsets[c] + shift
            n_filled *= n_live
        first_offset += n_filled
        f = factor.next


@step
def locate(work: Workspace, factor: Any, i: int) -> None:
    """Point a factor of variable i's bucket at the current digits of its other variables."""
    cursor = factor.base
    for a in range(factor.first_axis, factor.stop_axis):
        axis = work.axes[a]
        if axis.variable == i:
            factor.summed_stride = axis.stride
            factor.summed_lookup = axis.lookup
        else:
            cursor += axis.stride * work.live[axis.lookup + work.variables[axis.variable].digit]
    factor.cursor = cursor


@step
def locate_bucket(work: Workspace, i: int) -> None:
    """Point each factor of variable i's bucket at the current digits of its other variables."""
    f = work.variables[i].bucket
    while f >= 0:
        locate(work, work.factors[f], i)
        f = work.factors[f].next


@step
def run_start(work: Workspace, factor: Any, k: int) -> Any:
    """Where a located factor has the current run, with the bucket's own variable at its k-th live state."""
    return factor.cursor + factor.summed_stride * work.live[factor.summed_lookup + k]
