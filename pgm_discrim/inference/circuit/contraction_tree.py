"""The order in which to multiply tables two at a time, summing each variable out as soon as no other table has it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pgm_discrim.inference.circuit.annealing_kernels import anneal
from pgm_discrim.inference.ordering import Step, first_bucket
from pgm_discrim.support.arrays import Ints, Scope

_ROWS = 16.0  # What depends on the row costs this many times what does not: building a term, over evaluating it.
_CELLS_PER_MOVE, _MOST_MOVES = 10, 2**21  # Annealing gets about as long as building the circuit would take.
_FIRST_BETA, _LAST_BETA, _STAGES = 1.5, 20.0, 16  # Inverse temperatures. A hotter start loses the elimination order.


@dataclass(frozen=True)
class ContractionTree:
    """A binary tree over tensors, which are its first nodes. The last node is the root.

    Attributes
    ----------
    children
        Shaped (nodes, 2), with -1 for a tensor.
    scopes
        The variables that each node's result keeps.
    """

    children: Ints
    scopes: list[Scope]

    @classmethod
    def of(
        cls,
        scopes: Sequence[Scope],
        by_row: Collection[int],
        steps: Sequence[Step],
        sizes: Sequence[int],
        most_cells: int,
    ) -> ContractionTree:
        """Start from an elimination order, and improve on it by simulated annealing (Kalachev, Panteleev and Yung).

        The tensors numbered in ``by_row`` depend on the row, which is one more index, and is never summed out. A
        result of over ``most_cells`` cells is avoided.
        """
        row, weights = len(sizes), np.array([*sizes, _ROWS], dtype=np.float64)
        sets = [{*scope, *[row] * (t in by_row)} for t, scope in enumerate(scopes)]
        children = _by_buckets(sets, steps, weights.tolist())
        flags = np.zeros((len(sets), 64 * (row // 64 + 1)), dtype=bool)
        for node, own in enumerate(sets):
            flags[node, list(own)] = True
        bits = np.packbits(flags, axis=1, bitorder="little").view("<i8")
        least, best = anneal(children, bits, weights, most_cells, 0.0, 0, 0), (children.copy(), bits.copy())
        sweeps = int(min(least / _ROWS / _CELLS_PER_MOVE, _MOST_MOVES) / len(scopes) / _STAGES) + 1
        for stage, beta in enumerate(np.geomspace(_FIRST_BETA, _LAST_BETA, _STAGES).tolist()):
            if (cost := anneal(children, bits, weights, most_cells, beta, sweeps, stage)) < least:
                least, best = cost, (children.copy(), bits.copy())
        flags = np.unpackbits(best[1].view(np.uint8), axis=1, bitorder="little")[:, :row]
        return cls(best[0], [tuple(np.flatnonzero(own).tolist()) for own in flags])

    def steps(self) -> Iterator[tuple[int, int, int]]:
        """Each inner node with its two children, depth first, so that few results are held at once."""
        pending, order, pairs = [len(self.scopes) - 1], list[tuple[int, int, int]](), self.children.tolist()
        while pending:
            if pairs[node := pending.pop()][0] >= 0:
                order.append((node, pairs[node][0], pairs[node][1]))
                pending += pairs[node]
        return reversed(order)


def _by_buckets(sets: list[set[int]], steps: Sequence[Step], sizes: Sequence[float]) -> Ints:
    """The children of bucket elimination, in which a bucket's smallest tensors meet first. Extends ``sets``."""
    turn, children = {i: t for t, (i, _) in enumerate(steps)}, [(-1, -1)] * len(sets)
    buckets: list[list[int]] = [[] for _ in range(len(steps) + 1)]
    for node, own in enumerate(sets):
        buckets[first_bucket(own, turn)].append(node)
    for t, bucket in enumerate(buckets):
        if not bucket:
            continue
        node, *others = sorted(bucket, key=lambda node: math.prod(sizes[i] for i in sets[node]))
        for other in others:
            children.append((node, other))
            sets.append({i for i in sets[node] | sets[other] if turn.get(i, t) >= t})
            node = len(sets) - 1
        if t < len(steps):
            if others:
                sets[node].discard(steps[t][0])
            buckets[min((turn[i] for i in sets[node] if turn.get(i, t) > t), default=-1)].append(node)
    return np.array(children, dtype=np.intp)
