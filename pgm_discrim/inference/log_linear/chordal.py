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

_TINY = 1e-300  # Stands in for zero in a divisor.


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
        wiring = self._tree.wiring
        n_columns = np.diff(wiring.first_entry[:-1])
        self._column_lengths = np.repeat(wiring.size[:-1], n_columns)
        self._column_starts = np.cumsum(self._column_lengths) - self._column_lengths

    def fixing(self, tables: Sequence[Table]) -> ChordalFamily:
        """A copy whose f is the sum of these tables. Each must lie in a clique, and hold some predictor."""
        f_by_class = []
        for k in range(self.odds.shape[1]):
            class_tables = [table.holding(table.values[..., k : k + 1]) for table in tables]
            f_by_class.append(self._tree.load(class_tables)[: self.layout.size])
        family = copy.copy(self)
        family.odds = np.exp(np.column_stack(f_by_class))
        return family

    def at(self, g: Floats) -> tuple[float, Floats]:
        """ln Z, and the probability of each cell, summed over the classes."""
        return summed_marginals(self._tree.wiring, np.exp(g), self.odds)

    def column_sums(self, values: Floats) -> Floats:
        """The sum of each column."""
        return np.add.reduceat(values, self._column_starts)

    def per_cell(self, values: Floats) -> Floats:
        """One value per column, repeated for each of its cells."""
        return np.repeat(values, self._column_lengths)


@kernel
def summed_marginals(tree: Wiring, free: Floats, fixed: Floats) -> tuple[float, Floats]:
    """ln Z and every cell's probability, for the product of ``free[cell]`` and ``fixed[cell, class]``.

    The tree holds no class, which runs along the last axis instead. Each message is scaled to a peak of 1 for each
    class, and the scales are kept in logs.
    """
    _, size, first_cell, first_entry, n_children, first_link, links = tree
    root = len(size) - 1
    n_classes = fixed.shape[1]

    # From the leaves up: each cell's product with its children's messages, and each clique's own message.
    messages = np.zeros((first_entry[root], n_classes))
    products = np.empty(fixed.shape)
    peaks = np.full((root, n_classes), _TINY)
    log_weights = np.zeros(n_classes)
    for b in range(root):
        cell = first_cell[b]
        link = first_link[b]
        n_links = n_children[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            for _ in range(size[b]):
                for k in range(n_classes):
                    product = free[cell] * fixed[cell, k]
                    for j in range(link, link + n_links):
                        product *= messages[links[j], k]
                    products[cell, k] = product
                    messages[entry, k] += product
                cell += 1
                link += n_links
            for k in range(n_classes):
                peaks[b, k] = max(peaks[b, k], messages[entry, k])
        for k in range(n_classes):
            log_weights[k] += math.log(peaks[b, k])
            for entry in range(first_entry[b], first_entry[b + 1]):
                messages[entry, k] /= peaks[b, k]

    # At the root: the probabilities of the classes.
    top = log_weights.max()
    total = 0.0
    for k in range(n_classes):
        total += math.exp(log_weights[k] - top)
    mass = np.zeros((first_entry[root], n_classes))
    for j in range(first_link[root], first_link[root] + n_children[root]):
        for k in range(n_classes):
            mass[links[j], k] = math.exp(log_weights[k] - top) / total

    # From the root down: each entry's mass is shared among its cells.
    marginals = np.zeros(len(free))
    ratio = np.empty(n_classes)
    for b in range(root - 1, -1, -1):
        cell = first_cell[b]
        link = first_link[b]
        n_links = n_children[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            for k in range(n_classes):
                ratio[k] = mass[entry, k] / (messages[entry, k] * peaks[b, k] + _TINY)
            for _ in range(size[b]):
                for k in range(n_classes):
                    share = products[cell, k] * ratio[k]
                    marginals[cell] += share
                    for j in range(link, link + n_links):
                        mass[links[j], k] += share
                cell += 1
                link += n_links
    return top + math.log(total), marginals
