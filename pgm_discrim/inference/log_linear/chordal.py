"""The models with one f on a chordal graph, in the form that is quickest to fit many times over."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.inference.tree.junction_tree import JunctionTree, Wiring
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.jit.kernel import kernel


class ChordalFamily:
    """p(x, c) ∝ exp(g(x) + f_c(x)), where g has a table for each predictor and its parents in the junction tree.

    A *column* is the cells of one table that differ in that predictor alone.

    Attributes
    ----------
    layout
        Those tables, each with its own predictor last.
    odds
        exp(f) in each of their cells, shaped (cells, classes), once ``fixing`` has given f.
    """

    def __init__(self, domain: Domain, cliques: Sequence[Scope]) -> None:
        self._tree = JunctionTree(eliminate(cliques, domain.sizes, range(domain.n_predictors)), domain)
        self.layout = Layout(self._tree.cliques[:-1], domain.sizes)
        self.odds = np.ones((self.layout.size, domain.n_classes))
        self._lengths = np.repeat(self._tree.wiring.size[:-1], np.diff(self._tree.wiring.entries[:-1]))
        self._starts = np.cumsum(self._lengths) - self._lengths

    def fixing(self, tables: Sequence[Table]) -> ChordalFamily:
        """A copy whose f is the sum of these tables, which lie in the cliques. Each has some predictor."""
        other, size = copy.copy(self), self.layout.size
        classes = ([table.holding(table.values[..., k : k + 1]) for table in tables] for k in range(self.odds.shape[1]))
        other.odds = np.exp(np.column_stack([self._tree.load(own)[:size] for own in classes]))
        return other

    def at(self, g: Floats) -> tuple[float, Floats]:
        """ln Z, and the probability of each cell, summed over the classes."""
        return summed_marginals(self._tree.wiring, np.exp(g), self.odds)

    def column_sums(self, values: Floats) -> Floats:
        """The sum of each column."""
        return np.add.reduceat(values, self._starts)

    def per_cell(self, values: Floats) -> Floats:
        """One value per column, repeated for each of its cells."""
        return np.repeat(values, self._lengths)


_TINY = 1e-300  # Stands in for zero in a divisor.


@kernel
def summed_marginals(tree: Wiring, free: Floats, fixed: Floats) -> tuple[float, Floats]:
    """ln Z and every cell's probability, for the product of ``free[cell]`` and ``fixed[cell, class]``.

    The tree holds no class, which runs along the last axis instead. Each message is scaled to a peak of 1 for each
    class, and the scales are kept in logs.
    """
    _, size, cells, entries, children, linked, links = tree
    root, n_classes = len(size) - 1, fixed.shape[1]
    messages, mass = np.zeros((entries[root], n_classes)), np.zeros((entries[root], n_classes))
    peaks, logs, values = np.full((root, n_classes), _TINY), np.zeros(n_classes), np.empty(fixed.shape)
    for b in range(root):
        cell, link, n = cells[b], linked[b], children[b]
        for entry in range(entries[b], entries[b + 1]):
            for _ in range(size[b]):
                for k in range(n_classes):
                    value = free[cell] * fixed[cell, k]
                    for j in range(link, link + n):
                        value *= messages[links[j], k]
                    values[cell, k] = value
                    messages[entry, k] += value
                cell, link = cell + 1, link + n
            for k in range(n_classes):
                peaks[b, k] = max(peaks[b, k], messages[entry, k])
        for k in range(n_classes):
            logs[k] += math.log(peaks[b, k])
            for entry in range(entries[b], entries[b + 1]):
                messages[entry, k] /= peaks[b, k]
    top, whole = logs.max(), 0.0
    for k in range(n_classes):
        whole += math.exp(logs[k] - top)
    for j in range(linked[root], linked[root] + children[root]):
        for k in range(n_classes):
            mass[links[j], k] = math.exp(logs[k] - top) / whole
    marginals, ratio = np.zeros(len(free)), np.empty(n_classes)
    for b in range(root - 1, -1, -1):
        cell, link, n = cells[b], linked[b], children[b]
        for entry in range(entries[b], entries[b + 1]):
            for k in range(n_classes):
                ratio[k] = mass[entry, k] / (messages[entry, k] * peaks[b, k] + _TINY)
            for _ in range(size[b]):
                for k in range(n_classes):
                    share = values[cell, k] * ratio[k]
                    marginals[cell] += share
                    for j in range(link, link + n):
                        mass[links[j], k] += share
                cell, link = cell + 1, link + n
    return top + math.log(whole), marginals
