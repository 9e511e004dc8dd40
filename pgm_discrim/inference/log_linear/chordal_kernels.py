"""The compiled pass behind ``ChordalFamily``. ``Wiring`` describes the tree's arrays."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.inference.tree.junction_tree import Wiring
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.jit.kernel import kernel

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
