"""How many cases stand behind each column of a network's CPDs: the Dirichlet counts."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import TableCounter
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option

_SLOW_MARGINALS = 1.5e8  # Nanoseconds past which the prior counts come from a sample, and not from inference.
_DRAWS = 2**15


def cell_probabilities(cpds: CpdLayout, logs: Floats) -> Floats:
    """Each cell's probability under the network: the pseudo-counts for an equivalent sample size of 1."""
    counter, nothing = TableCounter(cpds.domain, cpds.scopes), np.full((len(cpds.domain), 1), -1, dtype=np.int16)
    try:
        if counter.nanoseconds(logs, nothing) <= _SLOW_MARGINALS:
            return counter.count(logs, nothing, np.ones(1))[1]
    except TooLargeError:
        pass
    drawn = cpds.distribution(logs).sample(_DRAWS, np.random.default_rng(0))
    # Half a draw in every column keeps its cells positive, should a real row reach it.
    return np.asarray((cpds.totals(cpds.layout.scatter(np.ones((1, _DRAWS)), drawn)[0]) + 0.5) / _DRAWS * np.exp(logs))


def column_sizes(cpds: CpdLayout, logs: Floats, sample_size: Any, spared: Collection[int]) -> Floats:
    """For each cell, the count of its column: from ``sample_size``, or else remembered, or else NaN if ``spared``.

    A column that never learns has an infinite count.
    """
    domain, name = cpds.domain, option("sample_size").rstrip("=")
    if sample_size is None or hasattr(sample_size, "items"):
        sizes = {domain.position(node): size for node, size in (() if sample_size is None else sample_size.items())}
    else:
        sizes = dict.fromkeys(range(len(domain)), sample_size)
    if not all(require_number(name, size) for size in sizes.values()):
        raise InputError(f"{name} must be above 0. To forget the network's numbers, fit its DAG anew.")
    counts = cpds.totals(cell_probabilities(cpds, cpds.normalized(logs))) if sizes else np.empty(cpds.layout.size)
    lacking = []
    for t, (cpd, view) in enumerate(zip(cpds.in_order, cpds.views(counts), strict=True)):
        child = domain.positions[cpd.child]
        if child in sizes:
            view *= sizes[child]
        elif cpd.counts is not None:
            view[...] = cpd.counts.sizes[..., None]
            if cpd.counts.fixed is not None:
                view[cpd.counts.fixed] = np.inf
        else:
            view[...] = np.nan
            if t not in spared:
                lacking.append(child)
    if lacking:
        raise InputError(
            f"The network has no counts for {listing(domain.names(lacking))}, or has other numbers there than when "
            f"they were counted. Say how many rows its numbers are worth with {option('sample_size')}, such as the "
            "number that they were learnt from."
        )
    return counts


def remembered_fading(cpds: CpdLayout) -> Floats:
    """For each cell, the fading that the network's file gives its column, or 1."""
    factors = np.ones(cpds.layout.size)
    for cpd, view in zip(cpds.in_order, cpds.views(factors), strict=True):
        if cpd.counts is not None and cpd.counts.fading is not None:
            view[...] = cpd.counts.fading[..., None]
    return factors
