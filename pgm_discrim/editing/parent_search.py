"""Choosing a new node's parents on complete rows, by a greedy search on the BDeu score (Heckerman et al., 1995)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Scope

_SAMPLE_SIZE = 5.0  # BDeu's equivalent sample size. It is the usual order of size.
_MOST_CELLS = 2**16  # The largest CPD that is tried. It is a round figure that bounds memory.


def best_parents(rows: WeightedRows, child: int, candidates: Sequence[int], max_parents: int) -> Scope:
    """The parents found by adding, dropping or swapping one at a time, while the score rises.

    Each parent costs ln(the number of candidates), a prior under which the best of many useless ones is not chosen.
    """
    parent_cost = math.log(max(1, len(candidates)))

    @cache
    def score(parents: Scope) -> float:
        return _bdeu_score(rows, child, parents) - parent_cost * len(parents)

    current: Scope = ()
    while True:
        best = max([current, *_neighbours(current, candidates, max_parents)], key=score)
        if best == current:
            return current
        current = best


def _neighbours(parents: Scope, candidates: Sequence[int], max_parents: int) -> list[Scope]:
    """The sets of parents that are one move away: those with one dropped, with one swapped, and with one added."""
    with_one_dropped = [tuple(i for i in parents if i != dropped) for dropped in parents]
    with_room = list(with_one_dropped)
    if len(parents) < max_parents:
        with_room.append(parents)
    newcomers = [i for i in candidates if i not in parents]
    with_a_newcomer = [tuple(sorted((*others, i))) for others in with_room for i in newcomers]
    return with_one_dropped + with_a_newcomer


def _bdeu_score(rows: WeightedRows, child: int, parents: Scope) -> float:
    """The log marginal likelihood of the child's values given its parents', or -inf if the CPD is too large."""
    from scipy.special import gammaln

    domain = rows.domain
    family = (*parents, child)
    n_cells = domain.cells(family)
    if n_cells > _MOST_CELLS:
        return -math.inf

    n_states = domain.sizes[child]
    row_cells = np.ravel_multi_index(tuple(rows.codes[list(family)]), domain.shape(family))
    counts = np.bincount(row_cells, rows.weights, n_cells).reshape(-1, n_states)
    cell_prior = _SAMPLE_SIZE / n_cells
    column_prior = n_states * cell_prior
    column_terms = gammaln(column_prior) - gammaln(column_prior + counts.sum(axis=1))
    cell_terms = gammaln(cell_prior + counts) - gammaln(cell_prior)
    return float(column_terms.sum() + cell_terms.sum())
