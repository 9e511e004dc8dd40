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

_MAX_DIMENSIONS = 96  # Rows with more coordinates than this are projected at random, which about keeps their distances.
_CLUSTERED_ROWS = 5000  # The clusters' centres are found on this many rows.
_USE_EXPONENT = 0.25  # How much more the useful columns count in a distance.
_LABEL_WEIGHT = 0.7  # The label's part in a distance, beside all columns together. Clusters then seldom mix classes.

# How many noisy copies of the rows the components are fitted to, in all. Larger cliques need more to fill them.
_COPIES_PER_ROW = 150
_MIN_COPIES = 2000
_MAX_COPIES = 100_000
_MAX_COPIED_CELLS = 2**23  # Copies times columns. A wider table has smaller cliques, which fewer copies fill.

# The tolerances of a component's marginals. Both are far under the noise of the copies' own marginals.
_TOL = 2e-3
_ROUGH_TOL = 1e-2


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
    taken_names
        Names that the hidden variable may not have.
    """

    def __init__(
        self,
        f: CodedFunction,
        family: ChordalFamily,
        rows: WeightedRows,
        usefulness: Floats,
        taken_names: Collection[Hashable],
        seed: int,
    ) -> None:
        if len(rows) > _MAX_COPIES:
            sample = rows.spread(_MAX_COPIES, np.random.default_rng(seed).random())
            rows = WeightedRows(rows.domain, rows.codes.take(sample, axis=1), np.ones(_MAX_COPIES))
        self._f = f
        self._family = family.fixing(f.tables)
        self._rows = rows
        self._usefulness = usefulness
        self._taken_names = {*taken_names, *f.domain.variables}
        self._seed = seed
        self._smoother = CountSmoother(family.layout, rows)

    def fit(self, setting: MixtureSetting, rough: bool = False) -> tuple[Distribution, list[Component]]:
        """The distribution and its components. A ``rough`` fit, for validation, takes about half as long."""
        rows = self._rows
        rng = np.random.default_rng(self._seed)
        n_copies = min(_COPIES_PER_ROW * len(rows), _MAX_COPIES, _MAX_COPIED_CELLS // rows.n_predictors)
        if rough:
            n_copies //= 2
        n_copies = max(n_copies, _MIN_COPIES)
        tol = _ROUGH_TOL if rough else _TOL

        cluster_of_row = _clusters(rows, self._usefulness, setting.n_components, rng)
        components = []
        weights = []
        for copies in noisy_copies(rows, cluster_of_row, self._f, n_copies, setting.noise, rng):
            report_step("tuning g" if rough else "fitting g")
            weight = copies.weights.sum()
            class_shares = copies.by_class.sum(axis=1) / weight
            components.append(fit_component(self._family, self._smoother.marginals(copies), class_shares, tol))
            weights.append(weight)
        return self._distribution(components, weights), components

    def _distribution(self, components: Sequence[Component], weights: Sequence[float]) -> Distribution:
        """The mixture of the components, with a hidden variable that picks one if there are several."""
        domain = self._f.domain
        layout = self._family.layout
        n_components = len(components)
        g_by_component = np.array([component.g for component in components])
        log_shares = np.log(np.divide(weights, sum(weights)))
        g_by_component[:, : layout.offsets[1]] += log_shares[:, None]  # The first table takes the log-shares.

        # The components stand where the classes would, which is last, as the hidden variable does.
        tables = added_into(
            layout.unpack(g_by_component), self._f.layout.scopes, domain, n_components, "Lower max_cells"
        )
        tables = [table.holding(in_single_precision(table.values)) for table in tables]
        if n_components == 1:
            return Distribution(self._f, tables, centered=True, hidden=None)
        tables = [Table((*table.scope, domain.n_predictors), table.values[..., None]) for table in tables]
        return Distribution(self._f, tables, centered=True, hidden=hidden_variable(n_components, self._taken_names))


def in_single_precision(values: Floats) -> Floats:
    """Estimates rounded to seven digits, which is more than they have, and halves the size of a saved model."""
    return values.astype(np.float32).astype(np.float64)


def _clusters(rows: WeightedRows, usefulness: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """Each row's k-means cluster, numbered from 0. There are fewer if too few rows differ."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    n_clusters = min(n_clusters, len(rows))
    if n_clusters == 1:
        return np.zeros(len(rows), dtype=np.intp)

    points = _coordinates(rows, usefulness, rng)
    sample = rng.permutation(len(rows))[: max(_CLUSTERED_ROWS, n_clusters)]
    k_means = KMeans(n_clusters, n_init=2, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings(), threadpool_limits(1, "openmp"):  # With more threads, sums vary from run to run.
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        k_means.fit(points[sample], sample_weight=rows.weights[sample])
        nearest_centres = k_means.predict(points)
    _, cluster_of_row = np.unique(nearest_centres, return_inverse=True)
    return cluster_of_row


def _coordinates(rows: WeightedRows, usefulness: Floats, rng: np.random.Generator) -> Floats:
    """The rows as points, shaped (rows, dimensions).

    A number has one axis, along which it goes by its rank. A category, and the label, have an axis for each state.
    """
    sizes = rows.domain.predictors.sizes
    is_ordered = rows.ordered
    axis_ends = np.cumsum(np.where(is_ordered, 1, sizes))
    n_axes = axis_ends[-1]
    axes = np.eye(n_axes) if n_axes <= _MAX_DIMENSIONS else rng.normal(size=(n_axes, _MAX_DIMENSIONS))

    state_vectors = []  # For each column, shaped (states, dimensions).
    for i, column_axes in enumerate(np.split(axes, axis_ends[:-1])):
        vectors = standard_ranks(rows.shares(i))[:, None] * column_axes if is_ordered[i] else column_axes
        state_vectors.append(usefulness[i] ** _USE_EXPONENT * vectors)
    layout = Layout([(i,) for i in range(len(sizes))], sizes)
    points = layout.gather(np.vstack(state_vectors).T, rows.codes)

    spread = np.sqrt(points.var(axis=1).sum()) or 1.0
    one_hot_labels = rows.labels == np.arange(rows.n_classes)[:, None]
    return np.vstack([points, _LABEL_WEIGHT * spread * one_hot_labels]).T
