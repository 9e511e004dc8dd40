"""Compiled passes over a junction tree with no evidence. ``Wiring`` describes the arrays."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.tree.junction_tree import Wiring
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.jit.kernel import interpretable


@interpretable(lambda tree, values, *_: 2 * len(values) + len(tree.links), 1.0)
def normalize(tree: Wiring, values: Floats) -> Floats:
    """Turn log-potentials into ln p(variable | separator), in place. Returns the log messages."""
    _, size, cells, entries, children, linked, links = tree
    messages = np.empty(entries[-1])
    for b in range(len(size)):
        cell, link = cells[b], linked[b]
        for entry in range(entries[b], entries[b + 1]):
            peak = -np.inf
            for c in range(cell, cell + size[b]):
                for _ in range(children[b]):
                    values[c] += messages[links[link]]
                    link += 1
                peak = max(peak, values[c])
            messages[entry] = peak
            if peak > -np.inf:
                weight = 0.0
                for c in range(cell, cell + size[b]):
                    values[c] -= peak
                    weight += math.exp(values[c])
                weight = math.log(weight)
                messages[entry] += weight
                for c in range(cell, cell + size[b]):
                    values[c] -= weight
            cell += size[b]
    return messages


@interpretable(lambda tree, values, *_: 2 * len(values) + len(tree.links), 1.0)
def spread(tree: Wiring, conditionals: Floats, extra: Floats) -> Floats:
    """Pass probability down the tree: each cell gets its ``extra``, plus its conditional's share of its separator.

    With the class probabilities as the root's ``extra``, and zero elsewhere, the results are the cliques' marginals.
    """
    _, size, cells, entries, children, linked, links = tree
    mass = np.zeros(entries[-1])
    out = np.empty(len(conditionals))
    for b in range(len(size) - 1, -1, -1):
        cell, link = cells[b], linked[b]
        for entry in range(entries[b], entries[b + 1]):
            for _ in range(size[b]):
                value = out[cell] = extra[cell] + conditionals[cell] * mass[entry]
                for _ in range(children[b]):
                    mass[links[link]] += value
                    link += 1
                cell += 1
    return out


@interpretable(lambda tree, values, *_: 2 * len(values) + len(tree.links), 1.0)
def differentiate(tree: Wiring, conditionals: Floats, change: Floats) -> None:
    """Turn a change of the log-potentials into the change of the log conditionals, in place."""
    _, size, cells, entries, children, linked, links = tree
    means = np.empty(entries[-1])
    for b in range(len(size)):
        cell, link = cells[b], linked[b]
        for entry in range(entries[b], entries[b + 1]):
            mean = 0.0
            for c in range(cell, cell + size[b]):
                for _ in range(children[b]):
                    change[c] += means[links[link]]
                    link += 1
                mean += conditionals[c] * change[c]
            means[entry] = mean
            if b < len(size) - 1:  # The root keeps the change of each class's log-weight.
                for c in range(cell, cell + size[b]):
                    change[c] -= mean
            cell += size[b]
