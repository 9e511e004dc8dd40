"""Splitting complete labelled rows into clusters, each of which gets a component of g."""

from __future__ import annotations

import warnings

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.rows.scales import standard_ranks
from pgm_discrim.support.arrays import Floats, Ints

_DIMENSIONS = 96  # Rows with more coordinates than this are projected at random, which about keeps their distances.
_FITTED_ROWS = 5000  # The centres are found on this many rows.
_USE_EXPONENT = 0.25  # How much more the useful columns count in a distance.
_LABEL_WEIGHT = 0.7  # The label's part in a distance, beside all columns together. Clusters then seldom mix classes.


def clusters(rows: WeightedRows, usefulness: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """Each row's k-means cluster, numbered from 0. There are fewer if too few rows differ."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_clusters = min(n_clusters, len(rows))
    if n_clusters == 1:
        return np.zeros(len(rows), dtype=np.intp)
    points = _coordinates(rows, usefulness, rng)
    some = rng.permutation(len(rows))[: max(_FITTED_ROWS, n_clusters)]
    means = KMeans(n_clusters, n_init=2, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings(), threadpool_limits(1, "openmp"):  # With more threads, sums vary from run to run.
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        found = means.fit(points[some], sample_weight=rows.weights[some]).predict(points)
    return np.unique(found, return_inverse=True)[1]


def _coordinates(rows: WeightedRows, usefulness: Floats, rng: np.random.Generator) -> Floats:
    """The rows as points: a number by its rank, and a category or the label by an axis for each state."""
    sizes, scaled = rows.domain.predictors.sizes, rows.ordered
    ends = np.cumsum(np.where(scaled, 1, sizes))
    axes = np.eye(ends[-1]) if ends[-1] <= _DIMENSIONS else rng.normal(size=(ends[-1], _DIMENSIONS))
    states = [
        usefulness[i] ** _USE_EXPONENT * (standard_ranks(rows.shares(i))[:, None] * own if scaled[i] else own)
        for i, own in enumerate(np.split(axes, ends[:-1]))
    ]
    points = Layout([(i,) for i in range(len(sizes))], sizes).gather(np.vstack(states).T, rows.codes)
    labels = rows.labels == np.arange(rows.n_classes)[:, None]
    return np.vstack([points, _LABEL_WEIGHT * (np.sqrt(points.var(axis=1).sum()) or 1.0) * labels]).T
