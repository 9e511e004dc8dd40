"""The compiled loop behind ``Paths.tables``."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core.forests import Forest
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.jit.kernel import kernel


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
