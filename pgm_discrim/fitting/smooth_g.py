"""g for a function with curves: on a tree, and fitted to noisy copies of the rows, so that it has no large steps."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.graphs import Graph, graph_of
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.curve_bins import Sample
from pgm_discrim.fitting.family import clique_marginals
from pgm_discrim.fitting.structures import dependence, tan
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Codes, Floats, Scope, softmax

# The copies' own chance makes steps, so they are many: as many as fill so many cells, within these bounds.
_NOISY_CELLS = 1_500_000
_FEWEST_COPIES = 20_000
_MOST_COPIES = 120_000
# The noise is this over the cube root of the number of rows, in normal scores. On a few hundred rows that is twice
# what Scott's rule gives, which halves the steps for about the same log-loss. On many thousands the two agree.
_NOISE = 4.5
_LEAST_RANK = 1e-9  # Keeps normal scores finite.


def noisy_copies(rows: WeightedRows, samples: Mapping[Hashable, Sample], rng: np.random.Generator) -> WeightedRows:
    """Copies of the rows, in which each number has moved a little in rank. That is a kernel estimate of their density.

    Each number keeps about its own distribution in each class, and the copies of a row share its weight.
    """
    from scipy.special import ndtr, ndtri

    noise = _NOISE / len(rows) ** (1 / 3)
    n_copies = math.ceil(np.clip(_NOISY_CELLS / rows.n_predictors, _FEWEST_COPIES, _MOST_COPIES) / len(rows))
    origins = np.arange(len(rows)).repeat(n_copies)
    codes = rows.codes.take(origins, axis=1)
    groups = rows.labels[origins] + 1  # The rows without a label are a group of their own.
    for name, sample in samples.items():
        i = rows.domain.positions[name]
        places = sample.places[origins]
        has_number = places >= 0
        places = places[has_number]

        shares = sample.weights / sample.weights.sum()
        ends = np.cumsum(shares)
        ranks = ends[places] - shares[places] * rng.random(len(places))  # Equal numbers are spread over their ranks.
        scores = ndtri(ranks.clip(_LEAST_RANK, 1 - _LEAST_RANK))
        moved_scores = _moved_within_groups(scores, groups[has_number], noise, rng)
        new_places = np.searchsorted(ends[:-1], ndtr(moved_scores))
        codes[i, has_number] = rows.domain.matchers[i].bin(sample.values)[new_places]
    return WeightedRows(rows.domain, codes, rows.weights[origins] / n_copies)


def _moved_within_groups(scores: Floats, groups: Codes, noise: float, rng: np.random.Generator) -> Floats:
    """The scores plus ``noise`` times their group's spread, shrunk so that each group keeps its mean and variance.

    That is the smoothed bootstrap of Silverman's *Density Estimation for Statistics and Data Analysis*, Section 6.4.
    """
    sizes = np.maximum(np.bincount(groups), 1)
    means = (np.bincount(groups, scores) / sizes)[groups]
    deviations = scores - means
    spreads = np.sqrt(np.bincount(groups, deviations**2) / sizes)[groups]
    noisy_deviations = deviations + noise * spreads * rng.normal(size=len(scores))
    return np.asarray(means + noisy_deviations / math.hypot(1, noise))


def tree_for(f: CodedFunction, rows: WeightedRows, rng: np.random.Generator) -> Graph:
    """f's own edges, joined up by Chow and Liu's tree of the predictors given the class.

    A complete row's class is drawn from f, and any other keeps its label.
    """
    codes = rows.codes.copy()
    is_complete = f.layout.complete(codes)
    cumulative = np.cumsum(softmax(f.scores(codes[:, is_complete])), axis=0)
    f.domain.labels(codes)[is_complete] = (cumulative[:-1] < rng.random(int(is_complete.sum()))).sum(axis=0)
    f.domain.labels(codes).clip(min=0, out=f.domain.labels(codes))
    information = dependence(WeightedRows(rows.domain, codes, rows.weights))

    # The tree takes f's edges first, so that its others close no new cycle.
    pairs = f.pairs()
    above_all = information.max(initial=0.0) + 1
    for i, j in pairs:
        information[[i, j], [j, i]] = above_all
    return graph_of([*pairs, *tan(information).scopes], f.domain.n_predictors)


def independent_marginals(rows: WeightedRows, scopes: list[Scope]) -> Floats:
    """The marginals on ``scopes`` of predictors that have the rows' own shares, and are independent."""
    tables = []
    for i in range(rows.n_predictors):
        shares = rows.where(rows.codes[i] >= 0).shares(i)
        tables.append(Table((i,), np.log(shares)[:, None]))
    return clique_marginals(rows.domain, scopes, tables)
