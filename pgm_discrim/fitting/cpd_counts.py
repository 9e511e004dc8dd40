"""How many cases stand behind each column of a network's CPDs: the Dirichlet counts."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.inference import TableCounter
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option

_SLOW_MARGINALS = 1.5e8
"""The estimated nanoseconds past which the cells' probabilities come from a sample, and not from inference."""
_DRAWS = 2**15
"""How many rows that sample has: a round figure."""
_EXTRA_DRAWS = 0.5
"""The draws that are added to every column of the sample. They keep its cells positive, should a real row reach it."""


def cell_probabilities(cpds: CpdLayout, logs: Floats) -> Floats:
    """Each cell's probability under the network: the pseudo-counts for an equivalent sample size of 1."""
    counter = TableCounter(cpds.domain, cpds.scopes)
    blank_row = Evidence.blank(len(cpds.domain)).codes
    with contextlib.suppress(TooLargeError):
        if counter.nanoseconds(logs, blank_row) <= _SLOW_MARGINALS:
            _, probabilities = counter.count(logs, blank_row, np.ones(1))
            return probabilities

    # A sample gives the probability of each column's parents, and the CPD shares that among the column's cells.
    drawn = cpds.distribution(logs).sample(_DRAWS, np.random.default_rng(0))
    cell_counts = cpds.layout.scatter(np.ones((1, _DRAWS)), drawn)[0]
    column_probabilities = (cpds.totals(cell_counts) + _EXTRA_DRAWS) / _DRAWS
    return np.asarray(column_probabilities * np.exp(logs))


def column_sizes(cpds: CpdLayout, logs: Floats, sample_size: Any, spared: Collection[int]) -> Floats:
    """For each cell, how many cases its column stands for.

    A node that the user's ``sample_size`` covers shares that size among its columns, by their probabilities. Any other
    takes the counts that its CPD remembers, in which a column that never learns has an infinite count. A CPD with
    neither is an error, unless its place in ``cpds.scopes`` is in ``spared``: then its counts are NaN.
    """
    domain = cpds.domain
    if _is_one_number(sample_size) and not replaces_all_counts(cpds, sample_size, spared):
        # The number is there for the nodes that need it. It must not wipe out a study's size, or a year's cases.
        sample_size = {cpd.child: sample_size for cpd in cpds.in_order if cpd.counts is None}
    size_by_node = _sample_sizes(domain, sample_size)
    counts = np.empty(cpds.layout.size)
    if size_by_node:
        counts = cpds.totals(cell_probabilities(cpds, cpds.normalized(logs)))

    without_counts = []
    for t, (cpd, view) in enumerate(zip(cpds.in_order, cpds.views(counts), strict=True)):
        child = domain.positions[cpd.child]
        if child in size_by_node:
            view *= size_by_node[child]
        elif cpd.counts is not None:
            view[...] = cpd.counts.sizes[..., None]
            if cpd.counts.fixed is not None:
                view[cpd.counts.fixed] = np.inf
        else:
            view[...] = np.nan
            if t not in spared:
                without_counts.append(child)
    if without_counts:
        raise InputError(
            f"The network has no counts for {listing(domain.names(without_counts))}, or has other numbers there than "
            f"when they were counted. Say how many rows its numbers are worth with {option('sample_size')}, such as "
            "the number that they were learnt from."
        )
    return counts


def replaces_all_counts(cpds: CpdLayout, sample_size: Any, spared: Collection[int]) -> bool:
    """Whether ``sample_size`` is one number for all nodes. It is so only if no CPD but the ``spared`` lacks counts."""
    all_have_counts = all(cpd.counts is not None or t in spared for t, cpd in enumerate(cpds.in_order))
    return _is_one_number(sample_size) and all_have_counts


def _is_one_number(sample_size: Any) -> bool:
    return sample_size is not None and not hasattr(sample_size, "items")


def _sample_sizes(domain: Domain, sample_size: Any) -> dict[int, Any]:
    """The user's ``sample_size`` by the nodes' positions, checked. It is None, one number, or ``{node: number}``."""
    if sample_size is None:
        return {}
    if hasattr(sample_size, "items"):
        size_by_node = {domain.position(node): size for node, size in sample_size.items()}
    else:
        size_by_node = dict.fromkeys(range(len(domain)), sample_size)
    name = option("sample_size").rstrip("=")
    for size in size_by_node.values():
        if require_number(name, size) == 0:
            raise InputError(f"{name} must be above 0. To forget the network's numbers, fit its DAG anew.")
    return size_by_node


def remembered_fading(cpds: CpdLayout) -> Floats:
    """For each cell, the fading that the network's file gives its column, or 1."""
    factors = np.ones(cpds.layout.size)
    for cpd, view in zip(cpds.in_order, cpds.views(factors), strict=True):
        if cpd.counts is not None and cpd.counts.fading is not None:
            view[...] = cpd.counts.fading[..., None]
    return factors
