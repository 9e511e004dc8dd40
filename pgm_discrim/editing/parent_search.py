"""Choosing a new node's parents on complete rows, by a greedy search on the BDeu score (Heckerman et al., 1995)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Scope

_SAMPLE_SIZE = 5.0  # BDeu's equivalent sample size. It is the usual order of size.
_MOST_CELLS = 2**16  # In a CPD that is tried.


def best_parents(rows: WeightedRows, child: int, candidates: Sequence[int], most: int) -> Scope:
    """Add, drop or swap one parent at a time, while the score rises.

    Each parent costs ln(the number of candidates), a prior under which the best of many useless ones is not chosen.
    """
    from scipy.special import gammaln

    domain, size, cost = rows.domain, rows.domain.sizes[child], math.log(max(1, len(candidates)))

    @cache
    def score(parents: Scope) -> float:
        family = (*parents, child)
        if (cells := domain.cells(family)) > _MOST_CELLS:
            return -math.inf
        places = np.ravel_multi_index(tuple(rows.codes[list(family)]), domain.shape(family))
        counts, prior = np.bincount(places, rows.weights, cells).reshape(-1, size), _SAMPLE_SIZE / cells
        columns = gammaln(size * prior) - gammaln(size * prior + counts.sum(axis=1))
        return float(columns.sum() + (gammaln(prior + counts) - gammaln(prior)).sum()) - cost * len(parents)

    best: Scope = ()
    while True:
        smaller = [tuple(i for i in best if i != dropped) for dropped in best]
        bases = smaller + [best] * (len(best) < most)
        larger = [tuple(sorted((*base, i))) for base in bases for i in candidates if i not in best]
        if (found := max([best, *smaller, *larger], key=score)) == best:
            return best
        best = found
