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
    variable
        The variable whose test leads into each node.
    start
        Where each node's flags start in ``allowed``.
    allowed
        A row enters node n from its parent if ``allowed[start[n] + code]``, where ``code`` is its state of
        ``variable[n]``.
    leaves
        The nodes that end a path.
    values
        What each leaf adds to the scores, shaped (leaves, scores).
    """

    parent: Ints
    variable: Ints
    start: Ints
    allowed: Mask
    leaves: Ints
    values: Floats


def joined(forests: Sequence[Forest]) -> Forest:
    """The sum of one or more forests."""
    shifted = []
    n_nodes = np.intp(0)  # As a NumPy integer, it widens any narrower array that it is added to.
    n_flags = np.intp(0)
    for forest in forests:
        parent = np.where(forest.parent < 0, -1, forest.parent + n_nodes)
        shifted.append(forest._replace(parent=parent, start=forest.start + n_flags, leaves=forest.leaves + n_nodes))
        n_nodes += len(forest.parent)
        n_flags += len(forest.allowed)

    arrays_by_field = zip(*shifted, strict=True)
    return Forest(*map(np.concatenate, arrays_by_field))


@kernel
def add_leaves(
    forest: Forest, homes: Ints, scope_starts: Ints, variables: Ints, sizes: Ints, offsets: Ints, flat: Floats
) -> None:
    """Add each leaf's values to the cells of its table that pass every test on its path.

    Parameters
    ----------
    homes
        The number of each leaf's table.
    scope_starts, variables
        Table t is over ``variables[scope_starts[t]:scope_starts[t + 1]]``.
    sizes
        Each variable's number of states.
    offsets, flat
        Table t starts at row ``offsets[t]`` of ``flat``, which is shaped (cells, scores).
    """
    max_cells = 1
    for t in range(len(offsets) - 1):
        max_cells = max(max_cells, offsets[t + 1] - offsets[t])
    cells = np.empty(max_cells, dtype=np.intp)
    extended = np.empty(max_cells, dtype=np.intp)

    for leaf in range(len(forest.leaves)):
        t = homes[leaf]
        cells[0] = 0
        n_cells = 1
        for i in variables[scope_starts[t] : scope_starts[t + 1]]:
            # Extend the cells found so far by each state of i that the path allows.
            n_extended = 0
            for state in range(sizes[i]):
                # The path allows the state if the climb from the leaf reaches the root with no test of i failing.
                node = forest.leaves[leaf]
                while forest.parent[node] >= 0 and (
                    forest.variable[node] != i or forest.allowed[forest.start[node] + state]
                ):
                    node = forest.parent[node]
                if forest.parent[node] < 0:
                    for c in range(n_cells):
                        extended[n_extended + c] = cells[c] * sizes[i] + state
                    n_extended += n_cells
            cells, extended = extended, cells
            n_cells = n_extended

        for c in range(n_cells):
            for k in range(flat.shape[1]):
                flat[offsets[t] + cells[c], k] += forest.values[leaf, k]


@dataclass(frozen=True)
class Paths:
    """The different ``scopes`` that a forest's paths test. ``homes`` has the number of each leaf's scope."""

    forest: Forest
    scopes: list[Scope]
    homes: Ints

    @classmethod
    def of(cls, forest: Forest) -> Paths:
        """Find the scopes. This allocates no table, so a caller can check their size first."""
        # Climb from all the leaves at once, and note the variable that each level tests. -1 stands for none.
        nodes = forest.leaves
        levels = [np.full(len(nodes), -1)]
        has_parent = forest.parent[nodes] >= 0
        while has_parent.any():
            levels.append(np.where(has_parent, forest.variable[nodes], -1))
            nodes = np.where(has_parent, forest.parent[nodes], nodes)
            has_parent = forest.parent[nodes] >= 0

        # With repeats removed and the rest sorted, two leaves' columns are equal if they test the same variables.
        tested = np.sort(np.array(levels), axis=0)
        is_repeat = tested[1:] == tested[:-1]
        tested[1:][is_repeat] = -1
        padded_scopes, homes = distinct(np.sort(tested, axis=0))
        scopes = [tuple(i for i in column if i >= 0) for column in padded_scopes.T.tolist()]
        return cls(forest, scopes, homes)

    def tables(self, sizes: Sequence[int]) -> list[Table]:
        """One table per scope. On every row their sum is the forest's."""
        layout = Layout(self.scopes, sizes)
        flat = np.zeros((layout.size, self.forest.values.shape[1]))
        scope_starts = np.cumsum([0, *map(len, self.scopes)], dtype=np.intp)
        variables = np.array([i for scope in self.scopes for i in scope], dtype=np.intp)
        add_leaves(
            self.forest, self.homes, scope_starts, variables, np.array(sizes, dtype=np.intp), layout.offsets, flat
        )
        places = zip(self.scopes, layout.shapes, layout.slices(), strict=True)
        return [Table(scope, flat[place].reshape(*shape, -1)) for scope, shape, place in places]
