"""Compiled steps that build a circuit. ``Sums`` describes the arrays.

A tensor's cell is a weight times a node, and is zero if the weight is. So a constant, or a multiple of an earlier
cell, needs no node of its own.
"""

from __future__ import annotations

from typing import Any

from pgm_discrim.inference.circuit.arrays import LEAST, ONE, Sums
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.jit.kernel import lean_kernel, step


@step
def _same_node(sums: Sums, node: int, stop: int, known: Any) -> int:
    """An earlier node with the terms of this one, which end at ``stop``; or else this one, now in the hash table."""
    start, key = sums.starts[node], 0
    for t in range(start, stop):
        key = (key + sums.left[t] * 1_000_003 + sums.right[t] + int(sums.weights[t] * 2.0**52)) * 0x2545F4914F6CDD1D
        key ^= key >> 32
    place = key & (len(known) - 1)
    while known[place]:
        other = known[place]
        first = sums.starts[other]
        same = sums.starts[other + 1] - first == stop - start
        for t in range(stop - start if same else 0):
            same &= (sums.left[first + t] == sums.left[start + t]) & (sums.right[first + t] == sums.right[start + t])
            same &= sums.weights[first + t] == sums.weights[start + t]
        if same:
            return int(other)
        place = (place + 1) & (len(known) - 1)
    known[place] = node
    return node


@lean_kernel
def contract(
    sums: Sums,
    n_nodes: int,
    a: tuple[Floats, Any],
    b: tuple[Floats, Any],
    out: tuple[Floats, Any],
    nonzero: Any,
    known: Any,
) -> int:
    """out[s, m, n] = Σ_k a[s, m, k] · b[s, n, k], where each tensor is (weights, nodes), and ``out`` starts as zeros.

    Gives the new number of nodes, or -1 if there is no room or a weight is under ``LEAST``.
    """
    (a_weights, a_nodes), (b_weights, b_nodes), (out_weights, out_nodes) = a, b, out
    for s in range(a_weights.shape[0]):
        for m in range(a_weights.shape[1]):
            n_nonzero = 0
            for k in range(a_weights.shape[2]):
                nonzero[n_nonzero] = k
                n_nonzero += a_weights[s, m, k] > 0.0
            for n in range(b_weights.shape[1] if n_nonzero else 0):
                start = stop = sums.starts[n_nodes]
                if start + n_nonzero > len(sums.left) or n_nodes + 1 >= len(sums.starts):
                    return -1
                total = 0.0
                for place in range(n_nonzero):
                    k = nonzero[place]
                    weight = a_weights[s, m, k] * b_weights[s, n, k]
                    if weight == 0.0:
                        continue
                    left, right = max(a_nodes[s, m, k], b_nodes[s, n, k]), min(a_nodes[s, m, k], b_nodes[s, n, k])
                    total, t = total + weight, sums.slots[left]
                    if start <= t < stop and sums.left[t] == left and sums.right[t] == right:
                        sums.weights[t] += weight
                    else:
                        sums.left[stop], sums.right[stop], sums.weights[stop] = left, right, weight
                        sums.slots[left] = stop
                        stop += 1
                out_weights[s, m, n] = total
                if stop == start or (stop == start + 1 and sums.right[start] == ONE):
                    out_nodes[s, m, n] = sums.left[start] if stop > start else ONE
                    continue
                low = 1.0
                for t in range(start, stop):
                    sums.weights[t] /= total
                    if sums.weights[t] < LEAST:
                        return -1
                    low = min(low, sums.weights[t] * sums.low[sums.left[t]] * sums.low[sums.right[t]])
                out_nodes[s, m, n] = _same_node(sums, n_nodes, stop, known)
                if out_nodes[s, m, n] == n_nodes:
                    sums.low[n_nodes], sums.starts[n_nodes + 1] = max(low, LEAST), stop
                    n_nodes += 1
    return n_nodes


@lean_kernel
def assign_slots(sums: Sums, n_inputs: int, n_nodes: int, roots: Any, uses: Any, free: Any) -> tuple[int, int]:
    """Drop the nodes that no root needs, and let each other one take a slot whose value is needed no more.

    ``roots`` become slots too, and ``uses`` starts as zeros. Gives the numbers of terms and of slots, and a dropped
    node gets the slot -1.
    """
    for root in roots:
        uses[root] += 1
    for node in range(n_nodes - 1, n_inputs - 1, -1):
        for t in range(sums.starts[node], sums.starts[node + 1] if uses[node] else 0):
            uses[sums.left[t]] += 1
            uses[sums.right[t]] += 1
    for node in range(n_inputs):
        sums.slots[node] = node
    n_free, n_slots, n_terms, stop = 0, n_inputs, 0, 0
    for node in range(n_inputs, n_nodes):
        start, stop = stop, sums.starts[node + 1]
        if not uses[node]:
            sums.slots[node], sums.starts[node + 1] = -1, n_terms
            continue
        for t in range(start, stop):
            for used in (sums.left[t], sums.right[t]):
                uses[used] -= 1
                free[n_free] = sums.slots[used]
                n_free += uses[used] == 0 and used >= n_inputs
            sums.left[n_terms], sums.right[n_terms] = sums.slots[sums.left[t]], sums.slots[sums.right[t]]
            sums.weights[n_terms] = sums.weights[t]
            n_terms += 1
        sums.starts[node + 1], sums.slots[node] = n_terms, free[n_free - 1] if n_free else n_slots
        n_free, n_slots = max(n_free - 1, 0), n_slots + (n_free == 0)
    for place in range(len(roots)):
        roots[place] = sums.slots[roots[place]]
    return n_terms, n_slots
