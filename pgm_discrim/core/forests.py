"""Sums of decision trees as flat arrays, and their exact form as tables: one for each set of variables on a path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.lookup import Layout, distinct
from pgm_discrim.core.table import Table
from pgm_discrim.support.arrays import Floats, Ints, Mask, Scope
from pgm_discrim.support.jit.kernel import kernel


class Forest(NamedTuple):
    """Trees as flat arrays. Each node but a root holds the test that leads into it.

    Attributes
    ----------
    parent
        Each node's parent, or -1 for a root.
    variable, start
        A row enters node n from its parent if ``allowed[start[n] + code]``, where ``code`` is its state of
        ``variable[n]``.
    leaves, values
        The nodes that end a path, and what each adds to the scores, shaped (leaves, depth).
    """

    parent: Ints
    variable: Ints
    start: Ints
    allowed: Mask
    leaves: Ints
    values: Floats


def joined(forests: Sequence[Forest]) -> Forest:
    """The sum of one or more forests."""
    nodes = np.cumsum([0, *(len(forest.parent) for forest in forests)])
    flags = np.cumsum([0, *(len(forest.allowed) for forest in forests)])
    moved = [
        forest._replace(
            parent=np.where(forest.parent < 0, -1, forest.parent + node),
            start=forest.start + flag,
            leaves=forest.leaves + node,
        )
        for forest, node, flag in zip(forests, nodes, flags, strict=False)
    ]
    return Forest(*map(np.concatenate, zip(*moved, strict=True)))


@kernel
def add_leaves(
    forest: Forest, homes: Ints, first: Ints, variables: Ints, sizes: Ints, offsets: Ints, flat: Floats
) -> None:
    """Add each leaf's values to the cells of its table that pass every test on its path.

    Table t starts at row ``offsets[t]`` of ``flat``, and is over ``variables[first[t]:first[t + 1]]``.
    """
    largest = 1
    for t in range(len(offsets) - 1):
        largest = max(largest, offsets[t + 1] - offsets[t])
    cells, longer = np.empty(largest, dtype=np.intp), np.empty(largest, dtype=np.intp)
    for leaf in range(len(forest.leaves)):
        t, count = homes[leaf], 1
        cells[0] = 0
        for i in variables[first[t] : first[t + 1]]:
            # Extend the cells found so far by each state of i that the path allows.
            filled = 0
            for state in range(sizes[i]):
                node = forest.leaves[leaf]
                while forest.parent[node] >= 0 and (
                    forest.variable[node] != i or forest.allowed[forest.start[node] + state]
                ):
                    node = forest.parent[node]
                if forest.parent[node] < 0:
                    for c in range(count):
                        longer[filled + c] = cells[c] * sizes[i] + state
                    filled += count
            cells, longer, count = longer, cells, filled
        for c in range(count):
            for k in range(flat.shape[1]):
                flat[offsets[t] + cells[c], k] += forest.values[leaf, k]


@dataclass(frozen=True)
class Paths:
    """The different ``scopes`` that a forest's paths test, and each leaf's place among them as ``homes``."""

    forest: Forest
    scopes: list[Scope]
    homes: Ints

    @classmethod
    def of(cls, forest: Forest) -> Paths:
        """Find the scopes. This allocates no table, so a caller can check their size first."""
        levels, nodes = [], forest.leaves
        while (inner := forest.parent[nodes] >= 0).any():
            levels.append(np.where(inner, forest.variable[nodes], -1))
            nodes = np.where(inner, forest.parent[nodes], nodes)
        tested = np.sort(np.array([np.full(len(nodes), -1), *levels]), axis=0)
        tested[1:][tested[1:] == tested[:-1]] = -1
        different, homes = distinct(np.sort(tested, axis=0))
        return cls(forest, [tuple(i for i in column if i >= 0) for column in different.T.tolist()], homes)

    def tables(self, sizes: Sequence[int]) -> list[Table]:
        """One table per scope. On every row their sum is the forest's."""
        layout = Layout(self.scopes, sizes)
        flat = np.zeros((layout.size, self.forest.values.shape[1]))
        first = np.cumsum([0, *map(len, self.scopes)], dtype=np.intp)
        variables = np.array([i for scope in self.scopes for i in scope], dtype=np.intp)
        add_leaves(self.forest, self.homes, first, variables, np.array(sizes, dtype=np.intp), layout.offsets, flat)
        places = zip(self.scopes, layout.shapes, layout.slices(), strict=True)
        return [Table(scope, flat[place].reshape(*shape, -1)) for scope, shape, place in places]
