"""The compiled loop that evaluates a circuit for several rows at once. ``Sums`` describes the arrays."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.circuit.arrays import LANES, LEAST, ONE, Circuit, Sums
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.jit.kernel import lean_kernel, step
from pgm_discrim.support.jit.vectors import WIDTH, least_positive, load, repeated, store

_FLOOR = 1e-250  # Every node is at most 1, so underflow costs at most 1e-308 a term: nothing, to a result above this.


@step
def _sum(sums: Sums, start: int, stop: int, values: Floats, lane: int, out: int) -> None:
    """One node's value in ``LANES`` lanes."""
    width = values.shape[1]
    s0 = s1 = s2 = s3 = repeated(0.0)
    for signed in range(start, stop):
        t = np.uintp(signed)  # This spares the test for a negative index, a third of the loop's time.
        weight, a, b = repeated(sums.weights[t]), sums.left[t] * width + lane, sums.right[t] * width + lane
        v0, v1 = load(values, a), load(values, a + WIDTH)
        v2, v3 = load(values, a + 2 * WIDTH), load(values, a + 3 * WIDTH)
        if sums.right[t] != ONE:
            v0, v1 = v0 * load(values, b), v1 * load(values, b + WIDTH)
            v2, v3 = v2 * load(values, b + 2 * WIDTH), v3 * load(values, b + 3 * WIDTH)
        s0, s1, s2, s3 = s0 + weight * v0, s1 + weight * v1, s2 + weight * v2, s3 + weight * v3
    store(values, out, s0)
    store(values, out + WIDTH, s1)
    store(values, out + 2 * WIDTH, s2)
    store(values, out + 3 * WIDTH, s3)


@step
def _short_sum(sums: Sums, start: int, stop: int, values: Floats, n: int, out: int) -> None:
    """The value of a node with one term or two, as most have, in the first n lanes."""
    width, t, u = values.shape[1], np.uintp(start), np.uintp(stop - 1)
    first, a, b = repeated(sums.weights[t]), sums.left[t] * width, sums.right[t] * width
    second, c, d = repeated(sums.weights[u]), sums.left[u] * width, sums.right[u] * width
    for group in range(0, n, LANES):
        for lane in range(group, group + LANES, WIDTH):
            value = first * load(values, a + lane) * load(values, b + lane)
            if u != t:
                value = value + second * load(values, c + lane) * load(values, d + lane)
            store(values, out + lane, value)


@lean_kernel
def evaluate(circuit: Circuit, codes: Codes, start: int, stop: int, values: Floats, small: Floats, out: Floats) -> None:
    """Set out[class, row] to the logarithm of its weight; or to NaN if digits may be lost, or all weights are zero.

    ``values``, shaped (slots, lanes), and ``small``, shaped (lanes,), are working space.
    """
    sums, inputs, width = circuit.sums, circuit.inputs, values.shape[1]
    for row in range(start, stop, width):
        n = min(width, stop - row)
        for r in range(width):
            values[ONE, r], small[r] = 1.0, 1.0
        for i in range(len(inputs)):
            column, state, own = codes[inputs[i, 0]][row : row + n], inputs[i, 1], values[1 + i]
            for r in range(n):
                own[r] = 1.0 if (column[r] < 0) | (column[r] == state) else 0.0
        for node in range(len(sums.slots)):
            place, first, last = sums.slots[node] * width, sums.starts[node], sums.starts[node + 1]
            if last - first <= 2:
                _short_sum(sums, first, last, values, n, place)
            for lane in range(0, n if last - first > 2 else 0, LANES):
                _sum(sums, first, last, values, lane, place + lane)
            for lane in range(0, n if sums.low[node] <= LEAST else 0, WIDTH):
                store(small, lane, least_positive(load(small, lane), load(values, place + lane)))
        for r in range(n):
            least, most = 1.0, 0.0
            for k in range(len(out)):
                value = values[circuit.roots[k], r] if circuit.log_scales[k] > -np.inf else 0.0
                least, most = min(least, value), max(most, value)
                out[k, row + r] = circuit.log_scales[k] + math.log(value) if value > 0.0 else -np.inf
            for k in range(len(out) if most == 0.0 or (small[r] < LEAST and least < _FLOOR) else 0):
                out[k, row + r] = np.nan
