"""The order in which to multiply tables two at a time, summing each variable out as soon as no other table has it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_discrim.inference.circuit.annealing_kernels import WORD_BITS, anneal
from pgm_discrim.inference.ordering import Step, elimination_turns, first_bucket
from pgm_discrim.support.arrays import Floats, Ints, Scope

# In the cost, the row of data is one more index, of this size. So a product that differs from row to row costs this
# many times as much as one that is computed once, while building. The figure is the time to build a term divided by
# the time to evaluate it.
_ROW_SIZE = 16.0
_CELLS_PER_MOVE = 10  # One move for this many cells gives annealing about as long as building the circuit would take.
_MAX_MOVES = 2**21  # However large the tree, annealing stops after about this many moves.
_FIRST_BETA = 1.5  # The first inverse temperature. A hotter start loses the elimination order.
_LAST_BETA = 20.0  # The last inverse temperature.
_N_STAGES = 16  # The number of temperatures, which fall geometrically.


class Contraction(NamedTuple):
    """An inner node of the tree, which is the ``product`` of the nodes ``left`` and ``right``."""

    product: int
    left: int
    right: int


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
        max_cells: int,
    ) -> ContractionTree:
        """Start from an elimination order, and improve on it by simulated annealing (Kalachev, Panteleev and Yung).

        The tensors numbered in ``by_row`` depend on the row, which is one more index, and is never summed out. A
        result of over ``max_cells`` cells is avoided.
        """
        row_index = len(sizes)
        index_sizes = np.array([*sizes, _ROW_SIZE], dtype=np.float64)
        index_sets = [{*scope, row_index} if t in by_row else {*scope} for t, scope in enumerate(scopes)]
        children = _by_buckets(index_sets, steps, index_sizes.tolist())
        bits = _as_bit_sets(index_sets, len(index_sizes))

        least_cost = _cost_of(children, bits, index_sizes, max_cells)
        best_children = children.copy()
        best_bits = bits.copy()
        n_moves = min(least_cost / _ROW_SIZE / _CELLS_PER_MOVE, _MAX_MOVES)
        n_sweeps = int(n_moves / len(scopes) / _N_STAGES) + 1
        for stage, beta in enumerate(np.geomspace(_FIRST_BETA, _LAST_BETA, _N_STAGES).tolist()):
            # This changes ``children`` and ``bits`` in place, so each stage goes on from the one before.
            cost = anneal(children, bits, index_sizes, max_cells, beta, n_sweeps, stage)
            if cost < least_cost:
                least_cost = cost
                best_children = children.copy()
                best_bits = bits.copy()

        has_variable = np.unpackbits(best_bits.view(np.uint8), axis=1, bitorder="little")[:, :row_index]
        return cls(best_children, [tuple(np.flatnonzero(flags).tolist()) for flags in has_variable])

    def contractions(self) -> Iterator[Contraction]:
        """Each inner node with its two children, depth first, so that few results are held at once."""
        children = self.children.tolist()
        root_first = []
        pending = [len(self.scopes) - 1]
        while pending:
            node = pending.pop()
            left, right = children[node]
            if left >= 0:
                root_first.append(Contraction(node, left, right))
                pending += [left, right]
        return reversed(root_first)


def _cost_of(children: Ints, bits: Ints, index_sizes: Floats, max_cells: int) -> float:
    """The cost of a tree as it stands, which is what ``anneal`` gives if it makes no sweeps."""
    n_sweeps = 0
    unused_beta = 0.0
    unused_seed = 0
    return anneal(children, bits, index_sizes, max_cells, unused_beta, n_sweeps, unused_seed)


def _as_bit_sets(index_sets: Sequence[set[int]], n_indices: int) -> Ints:
    """Sets of indices as bits, shaped (sets, words)."""
    n_words = math.ceil(n_indices / WORD_BITS)
    flags = np.zeros((len(index_sets), WORD_BITS * n_words), dtype=bool)
    for node, indices in enumerate(index_sets):
        flags[node, list(indices)] = True
    return np.packbits(flags, axis=1, bitorder="little").view("<i8")


def _by_buckets(index_sets: list[set[int]], steps: Sequence[Step], sizes: Sequence[float]) -> Ints:
    """Each node's children under bucket elimination, in which a bucket's smallest tensors meet first.

    ``index_sets`` has each tensor's indices, and gains those of each inner node.
    """
    turns = elimination_turns(steps)
    children = [(-1, -1)] * len(index_sets)
    buckets: list[list[int]] = [[] for _ in range(len(steps) + 1)]  # The last is for tensors with nothing to sum out.
    for node, indices in enumerate(index_sets):
        buckets[first_bucket(indices, turns)].append(node)

    for t, bucket in enumerate(buckets):
        if not bucket:
            continue
        node, *others = sorted(bucket, key=lambda node: math.prod(sizes[i] for i in index_sets[node]))
        for other in others:
            children.append((node, other))
            # A tensor that was alone in an earlier bucket still has that bucket's variable, which is summed out now.
            # The product keeps this turn's variable, later ones, and the indices that have no turn, such as the row.
            index_sets.append({i for i in index_sets[node] | index_sets[other] if turns.get(i, t) >= t})
            node = len(index_sets) - 1

        if t < len(steps):
            if others:
                variable, _ = steps[t]
                index_sets[node].discard(variable)
            # Only a later turn can take the result. With no variable of a later turn, it goes to the last bucket.
            later_variables = (i for i in index_sets[node] if turns.get(i, t) > t)
            buckets[first_bucket(later_variables, turns)].append(node)
    return np.array(children, dtype=np.intp)
