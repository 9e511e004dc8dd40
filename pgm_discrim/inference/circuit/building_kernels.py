"""Compiled steps that build a circuit. ``Sums`` describes the arrays.

A tensor's cell is a weight times a node, and is zero if the weight is. So a constant, or a multiple of an earlier
cell, needs no node of its own.
"""

from __future__ import annotations

from typing import Any

from pgm_discrim.inference.circuit.arrays import LEAST, ONE, Sums
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.jit.kernel import lean_kernel, step

# A node's hash mixes in each of its terms by a multiplication and a shift.
_LEFT_MULTIPLIER = 1_000_003  # Sets a term's left node apart from its right one.
_WEIGHT_TO_INTEGER = 2.0**52  # A weight is at most 1, and a float64 has 52 bits of fraction.
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # A large odd number, which spreads low bits upward.
_HASH_SHIFT = 32  # Brings the high half of the hash down to the bits that index the table.


@step
def _same_node(sums: Sums, node: int, stop: int, hash_table: Any) -> int:
    """An earlier node with the terms of this one, which end at ``stop``; or else this one, now in the hash table.

    The table is probed linearly, and has 0 in its empty places.
    """
    start = sums.starts[node]
    key = 0
    for t in range(start, stop):
        term_key = sums.left[t] * _LEFT_MULTIPLIER + sums.right[t] + int(sums.weights[t] * _WEIGHT_TO_INTEGER)
        key = (key + term_key) * _HASH_MULTIPLIER
        key ^= key >> _HASH_SHIFT

    place = key & (len(hash_table) - 1)
    while hash_table[place]:
        other = hash_table[place]
        other_start = sums.starts[other]
        if sums.starts[other + 1] - other_start == stop - start:
            is_same = True
            for t in range(stop - start):
                is_same &= sums.left[other_start + t] == sums.left[start + t]
                is_same &= sums.right[other_start + t] == sums.right[start + t]
                is_same &= sums.weights[other_start + t] == sums.weights[start + t]
            if is_same:
                return int(other)
        place = (place + 1) & (len(hash_table) - 1)
    hash_table[place] = node
    return node


@lean_kernel
def contract(
    sums: Sums,
    n_nodes: int,
    a: tuple[Floats, Any],
    b: tuple[Floats, Any],
    out: tuple[Floats, Any],
    nonzero: Any,
    hash_table: Any,
) -> int:
    """out[s, m, n] = Σ_k a[s, m, k] · b[s, n, k], where each tensor is (weights, nodes), and ``out`` starts as zeros.

    ``nonzero`` is working space for a list of k's, and ``hash_table`` starts as zeros. Gives the new number of nodes,
    or -1 if there is no room or a weight is under ``LEAST``.
    """
    a_weights, a_nodes = a
    b_weights, b_nodes = b
    out_weights, out_nodes = out
    for s in range(a_weights.shape[0]):
        for m in range(a_weights.shape[1]):
            n_nonzero = 0
            for k in range(a_weights.shape[2]):
                nonzero[n_nonzero] = k
                n_nonzero += a_weights[s, m, k] > 0.0
            if not n_nonzero:
                continue

            for n in range(b_weights.shape[1]):
                # The cell's terms are written after the last node's. They stay only if they make a new node.
                start = sums.starts[n_nodes]
                stop = start
                if start + n_nonzero > len(sums.left) or n_nodes + 1 >= len(sums.starts):
                    return -1
                total = 0.0
                for place in range(n_nonzero):
                    k = nonzero[place]
                    weight = a_weights[s, m, k] * b_weights[s, n, k]
                    if weight == 0.0:
                        continue
                    total += weight
                    left = max(a_nodes[s, m, k], b_nodes[s, n, k])
                    right = min(a_nodes[s, m, k], b_nodes[s, n, k])
                    t = sums.slots[left]  # The last term with this left node, which may be a like term of this cell.
                    if start <= t < stop and sums.left[t] == left and sums.right[t] == right:
                        sums.weights[t] += weight
                    else:
                        sums.left[stop] = left
                        sums.right[stop] = right
                        sums.weights[stop] = weight
                        sums.slots[left] = stop
                        stop += 1
                out_weights[s, m, n] = total

                if stop == start:  # The cell is zero.
                    out_nodes[s, m, n] = ONE
                    continue
                if stop == start + 1 and sums.right[start] == ONE:  # The cell is a multiple of one node.
                    out_nodes[s, m, n] = sums.left[start]
                    continue

                low = 1.0
                for t in range(start, stop):
                    sums.weights[t] /= total
                    if sums.weights[t] < LEAST:
                        return -1
                    low = min(low, sums.weights[t] * sums.low[sums.left[t]] * sums.low[sums.right[t]])
                out_nodes[s, m, n] = _same_node(sums, n_nodes, stop, hash_table)
                if out_nodes[s, m, n] == n_nodes:
                    sums.low[n_nodes] = max(low, LEAST)
                    sums.starts[n_nodes + 1] = stop
                    n_nodes += 1
    return n_nodes


@lean_kernel
def assign_slots(sums: Sums, n_inputs: int, n_nodes: int, roots: Any, uses: Any, free_slots: Any) -> tuple[int, int]:
    """Drop the nodes that no root needs, and let each other one take a slot whose value is needed no more.

    ``roots`` become slots too, and a dropped node gets the slot -1. ``uses``, which starts as zeros, and ``free_slots``
    are working space. Gives the numbers of terms and of slots.
    """
    for root in roots:
        uses[root] += 1
    for node in range(n_nodes - 1, n_inputs - 1, -1):
        if uses[node]:
            for t in range(sums.starts[node], sums.starts[node + 1]):
                uses[sums.left[t]] += 1
                uses[sums.right[t]] += 1

    for node in range(n_inputs):
        sums.slots[node] = node
    n_slots = n_inputs
    n_free = 0
    n_terms = 0
    stop = 0
    for node in range(n_inputs, n_nodes):
        start = stop  # Terms move up as others are dropped, so ``starts[node]`` has been overwritten.
        stop = sums.starts[node + 1]
        if not uses[node]:
            sums.slots[node] = -1
            sums.starts[node + 1] = n_terms
            continue

        for t in range(start, stop):
            left = sums.left[t]
            right = sums.right[t]
            for operand in (left, right):
                uses[operand] -= 1
                free_slots[n_free] = sums.slots[operand]
                n_free += uses[operand] == 0 and operand >= n_inputs
            sums.left[n_terms] = sums.slots[left]
            sums.right[n_terms] = sums.slots[right]
            sums.weights[n_terms] = sums.weights[t]
            n_terms += 1
        sums.starts[node + 1] = n_terms

        if n_free:
            n_free -= 1
            sums.slots[node] = free_slots[n_free]
        else:
            sums.slots[node] = n_slots
            n_slots += 1

    for place in range(len(roots)):
        roots[place] = sums.slots[roots[place]]
    return n_terms, n_slots
