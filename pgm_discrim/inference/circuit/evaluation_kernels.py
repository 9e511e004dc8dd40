"""The compiled loop that evaluates a circuit for several rows at once. ``Sums`` describes the arrays."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.circuit.arrays import LANES, LEAST, ONE, Circuit, Sums
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.jit.kernel import lean_kernel, step
from pgm_discrim.support.jit.vectors import WIDTH, least_positive, load, repeated, store

_FLOOR = 1e-250  # Every node is at most 1, so underflow costs at most 1e-308 a term: nothing, to a result above this.
_SHORT_SUM = 2  # The most terms that ``_short_sum`` takes.


@step
def _long_sum(sums: Sums, start: int, stop: int, values: Floats, lane: int, out: int) -> None:
    """Add up the terms from ``start`` to ``stop`` in ``LANES`` lanes from ``lane`` on, into ``values`` at ``out``.

    The four vectors are written out one by one, so that they stay in registers.
    """
    width = values.shape[1]
    sum0 = repeated(0.0)
    sum1 = repeated(0.0)
    sum2 = repeated(0.0)
    sum3 = repeated(0.0)
    for signed_t in range(start, stop):
        t = np.uintp(signed_t)  # This spares the test for a negative index, a third of the loop's time.
        weight = repeated(sums.weights[t])
        left = sums.left[t] * width + lane
        right = sums.right[t] * width + lane
        term0 = load(values, left)
        term1 = load(values, left + WIDTH)
        term2 = load(values, left + 2 * WIDTH)
        term3 = load(values, left + 3 * WIDTH)
        if sums.right[t] != ONE:
            term0 = term0 * load(values, right)
            term1 = term1 * load(values, right + WIDTH)
            term2 = term2 * load(values, right + 2 * WIDTH)
            term3 = term3 * load(values, right + 3 * WIDTH)
        sum0 = sum0 + weight * term0
        sum1 = sum1 + weight * term1
        sum2 = sum2 + weight * term2
        sum3 = sum3 + weight * term3
    store(values, out, sum0)
    store(values, out + WIDTH, sum1)
    store(values, out + 2 * WIDTH, sum2)
    store(values, out + 3 * WIDTH, sum3)


@step
def _short_sum(sums: Sums, start: int, stop: int, values: Floats, n_rows: int, out: int) -> None:
    """Add up one term or two, as most nodes have, in the first ``n_rows`` lanes, into ``values`` at ``out``."""
    width = values.shape[1]
    first = np.uintp(start)
    first_weight = repeated(sums.weights[first])
    first_left = sums.left[first] * width
    first_right = sums.right[first] * width
    last = np.uintp(stop - 1)
    last_weight = repeated(sums.weights[last])
    last_left = sums.left[last] * width
    last_right = sums.right[last] * width
    for group in range(0, n_rows, LANES):
        for lane in range(group, group + LANES, WIDTH):
            value = first_weight * load(values, first_left + lane) * load(values, first_right + lane)
            if last != first:
                value = value + last_weight * load(values, last_left + lane) * load(values, last_right + lane)
            store(values, out + lane, value)


@lean_kernel
def evaluate(
    circuit: Circuit, codes: Codes, start: int, stop: int, values: Floats, least_values: Floats, scores: Floats
) -> None:
    """Set scores[class, row] to the logarithm of its weight; or to NaN if digits may be lost, or all weights are zero.

    It takes the rows from ``start`` to ``stop``. ``values``, shaped (slots, lanes), is working space. So is
    ``least_values``, shaped (lanes,), which tracks the least positive value of the nodes that may come near underflow.
    """
    sums = circuit.sums
    inputs = circuit.inputs
    width = values.shape[1]
    for row in range(start, stop, width):
        n_rows = min(width, stop - row)
        for r in range(width):
            values[ONE, r] = 1.0
            least_values[r] = 1.0
        for i in range(len(inputs)):
            column = codes[inputs[i, 0]][row : row + n_rows]
            state = inputs[i, 1]
            indicator = values[1 + i]
            for r in range(n_rows):
                indicator[r] = 1.0 if (column[r] < 0) | (column[r] == state) else 0.0

        for node in range(len(sums.slots)):
            place = sums.slots[node] * width
            first_term = sums.starts[node]
            stop_term = sums.starts[node + 1]
            if stop_term - first_term <= _SHORT_SUM:
                _short_sum(sums, first_term, stop_term, values, n_rows, place)
            else:
                for lane in range(0, n_rows, LANES):
                    _long_sum(sums, first_term, stop_term, values, lane, place + lane)
            if sums.low[node] <= LEAST:
                for lane in range(0, n_rows, WIDTH):
                    store(least_values, lane, least_positive(load(least_values, lane), load(values, place + lane)))

        for r in range(n_rows):
            least_root = 1.0
            largest_root = 0.0
            for k in range(len(scores)):
                value = values[circuit.roots[k], r] if circuit.log_scales[k] > -np.inf else 0.0
                least_root = min(least_root, value)
                largest_root = max(largest_root, value)
                scores[k, row + r] = circuit.log_scales[k] + math.log(value) if value > 0.0 else -np.inf
            may_have_lost_digits = least_values[r] < LEAST and least_root < _FLOOR
            if largest_root == 0.0 or may_have_lost_digits:
                for k in range(len(scores)):
                    scores[k, row + r] = np.nan
