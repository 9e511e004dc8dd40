"""From complete rows and f to a distribution with one component of g for each cluster of the rows."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import ChordalFamily, Distribution, hidden_variable
from pgm_discrim.learning.mixtures.component_solver import Component, fit_component
from pgm_discrim.learning.mixtures.synthetic_rows import CountSmoother, noisy_copies
from pgm_discrim.rows.scales import standard_ranks
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.progress import report_step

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


_COPIES_PER_ROW, _FEWEST_COPIES, _MOST_COPIES = 150, 2000, 100_000  # Larger cliques need more copies to fill them.
_MOST_COPIED_CELLS = 2**23  # Copies times columns. A wider table has smaller cliques, which fewer copies fill.
_TOL, _ROUGH_TOL = 2e-3, 1e-2  # Far under the noise of the copies' own marginals.


@dataclass(frozen=True)
class MixtureSetting:
    """The most components, and the strength of the noise that smooths each."""

    n_components: int
    noise: float


class MixtureFitter:
    """Fits g at any setting, for one f and one set of complete rows.

    Parameters
    ----------
    f
        One table on each clique of the family, with a mean of zero over the classes.
    usefulness
        How much each predictor should count in the clusters.
    taken
        Names that the hidden variable may not have.
    """

    def __init__(
        self,
        f: CodedFunction,
        family: ChordalFamily,
        rows: WeightedRows,
        usefulness: Floats,
        taken: Collection[Hashable],
        seed: int,
    ) -> None:
        self._f, self._family, self._usefulness, self._seed = f, family.fixing(f.tables), usefulness, seed
        self._taken = {*taken, *f.domain.variables}
        if len(rows) > _MOST_COPIES:
            picked = rows.spread(_MOST_COPIES, np.random.default_rng(seed).random())
            rows = WeightedRows(rows.domain, rows.codes.take(picked, axis=1), np.ones(_MOST_COPIES))
        self._rows, self._smoother = rows, CountSmoother(family.layout, rows)

    def fit(self, setting: MixtureSetting, rough: bool = False) -> tuple[Distribution, list[Component]]:
        """The distribution and its components. A ``rough`` fit, for validation, takes about half as long."""
        rows, rng = self._rows, np.random.default_rng(self._seed)
        most = min(_COPIES_PER_ROW * len(rows), _MOST_COPIES, _MOST_COPIED_CELLS // rows.n_predictors)
        n_copies = max(most // 2 if rough else most, _FEWEST_COPIES)
        cluster = clusters(rows, self._usefulness, setting.n_components, rng)
        components, weights = [], []
        for copies in noisy_copies(rows, cluster, self._f, n_copies, setting.noise, rng):
            report_step("tuning g" if rough else "fitting g")
            weights.append(copies.weights.sum())
            classes = copies.by_class.sum(axis=1) / weights[-1]
            components.append(
                fit_component(self._family, self._smoother(copies), classes, _ROUGH_TOL if rough else _TOL)
            )
        return self._distribution(components, weights), components

    def _distribution(self, components: Sequence[Component], weights: Sequence[float]) -> Distribution:
        domain, layout, n = self._f.domain, self._family.layout, len(components)
        flat = np.array([component.g for component in components])
        flat[:, : layout.offsets[1]] += np.log(np.divide(weights, sum(weights)))[:, None]
        # The components stand where the classes would, which is last, as the hidden variable does.
        tables = added_into(layout.unpack(flat), self._f.layout.scopes, domain, n, "Lower max_cells")
        tables = [table.holding(in_single_precision(table.values)) for table in tables]
        if n == 1:
            return Distribution(self._f, tables, True, None)
        tables = [Table((*table.scope, domain.n_predictors), table.values[..., None]) for table in tables]
        return Distribution(self._f, tables, True, hidden_variable(n, self._taken))


def in_single_precision(values: Floats) -> Floats:
    """Estimates rounded to seven digits, which is more than they have, and halves the size of a saved model."""
    return values.astype(np.float32).astype(np.float64)
