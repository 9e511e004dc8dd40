"""Compiled passes over a junction tree with no evidence. ``Wiring`` describes the arrays."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.tree.junction_tree import Wiring
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.jit.kernel import interpretable


def _interpreted_steps(tree: Wiring, values: Floats, *_: Floats) -> int:
    """About how many steps one interpreted pass takes: two for each cell, and one for each link."""
    return 2 * len(values) + len(tree.links)


@interpretable(_interpreted_steps, compile_seconds=1.0)
def normalize(tree: Wiring, values: Floats) -> Floats:
    """Turn log-potentials into ln p(variable | separator), in place. Gives the logarithms of the messages."""
    _, size, first_cell, first_entry, n_children, first_link, links = tree
    messages = np.empty(first_entry[-1])
    for b in range(len(size)):
        cell = first_cell[b]
        link = first_link[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            peak = -np.inf
            for c in range(cell, cell + size[b]):
                for _ in range(n_children[b]):
                    values[c] += messages[links[link]]
                    link += 1
                peak = max(peak, values[c])
            messages[entry] = peak
            if peak > -np.inf:
                total = 0.0
                for c in range(cell, cell + size[b]):
                    values[c] -= peak
                    total += math.exp(values[c])
                log_total = math.log(total)
                messages[entry] += log_total
                for c in range(cell, cell + size[b]):
                    values[c] -= log_total
            cell += size[b]
    return messages


@interpretable(_interpreted_steps, compile_seconds=1.0)
def spread(tree: Wiring, conditionals: Floats, extra: Floats) -> Floats:
    """Pass probability down the tree: each cell gets its ``extra``, plus its conditional's share of its separator.

    With the class probabilities as the root's ``extra``, and zero elsewhere, the results are the cliques' marginals.
    """
    _, size, first_cell, first_entry, n_children, first_link, links = tree
    entry_mass = np.zeros(first_entry[-1])
    cell_mass = np.empty(len(conditionals))
    for b in range(len(size) - 1, -1, -1):
        cell = first_cell[b]
        link = first_link[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            for _ in range(size[b]):
                value = extra[cell] + conditionals[cell] * entry_mass[entry]
                cell_mass[cell] = value
                for _ in range(n_children[b]):
                    entry_mass[links[link]] += value
                    link += 1
                cell += 1
    return cell_mass


@interpretable(_interpreted_steps, compile_seconds=1.0)
def differentiate(tree: Wiring, conditionals: Floats, change: Floats) -> None:
    """Turn a change of the log-potentials into the change of the log conditionals, in place."""
    _, size, first_cell, first_entry, n_children, first_link, links = tree
    means = np.empty(first_entry[-1])
    for b in range(len(size)):
        cell = first_cell[b]
        link = first_link[b]
        for entry in range(first_entry[b], first_entry[b + 1]):
            mean = 0.0
            for c in range(cell, cell + size[b]):
                for _ in range(n_children[b]):
                    change[c] += means[links[link]]
                    link += 1
                mean += conditionals[c] * change[c]
            means[entry] = mean
            if b < len(size) - 1:  # The root keeps the change of each class's log-weight.
                for c in range(cell, cell + size[b]):
                    change[c] -= mean
            cell += size[b]
