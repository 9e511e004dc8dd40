"""Gradient boosting on every fold at once, stopped where the held-out loss is least."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.core.forests import Forest, Paths, joined
from pgm_discrim.core.graphs import graph_of
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import added_into
from pgm_discrim.learning.learners.folds import FoldedRows, class_scores
from pgm_discrim.support.arrays import Floats, Ints, Scope
from pgm_discrim.support.progress import report_step

if TYPE_CHECKING:
    from pgm_discrim.learning.learners.boosting.growth_kernels import Columns

_BATCH = 15  # Trees grown between two looks at the held-out loss.
_PATIENCE = 3  # Batches without progress before boosting stops; or a fifth of those so far, if that is more.
_PROGRESS = 0.999  # The share of the best loss that a batch must get under.
_SETTLED = 1e-4  # Nats a row. A smaller gain is no progress either, as when the classes are separable.


@dataclass(frozen=True)
class Boosted:
    """One fold's trees. ``gains`` has the gain of each split at its left child, and zero at the other nodes."""

    forest: Forest
    gains: Floats


def boosted_folds(
    folds: FoldedRows, cliques: Sequence[Scope] | None, growth: Sequence[Any], most_trees: int, rng: np.random.Generator
) -> tuple[list[Boosted], float]:
    """Trees whose paths lie in the cliques, or anywhere, and their held-out loss.

    They start from the prior. ``growth`` is a ``Growth``.
    """
    from pgm_discrim.learning.learners.boosting.growth_kernels import Growth, boost

    rows, prior = folds.rows, folds.prior()
    columns, labels = _columns(folds, cliques), np.ascontiguousarray(rows.labels)
    scores = [np.tile(np.diff(prior) if rows.n_classes == 2 else prior, (len(rows), 1)) for _ in folds.held]
    batches: list[list[Boosted]] = []
    least, kept, settled = np.inf, 0, _SETTLED * float((folds.held @ rows.weights).sum())
    while len(batches) * _BATCH < most_trees and len(batches) - kept < max(_PATIENCE, kept // 5):
        report_step("boosting")
        grown = (
            boost(columns, labels, folds.training_weights(k), own, Growth(*growth), _BATCH, int(rng.integers(2**31)))
            for k, own in enumerate(scores)
        )
        batches.append([_as_forest(columns.sizes, *arrays) for arrays in grown])
        if (loss := folds.loss([class_scores(own.T) for own in scores])) < min(_PROGRESS * least, least - settled):
            least, kept = loss, len(batches)
    return [
        Boosted(joined([part.forest for part in parts]), np.concatenate([part.gains for part in parts]))
        for parts in zip(*batches[:kept], strict=True)
    ], least


def boosted_terms(
    folds: FoldedRows, layout: Layout, growth: Sequence[Any], most_trees: int, rng: np.random.Generator
) -> Floats:
    """Each fold's trees as tables on the layout's cliques, shaped (folds, classes, cells). They leave the prior out."""
    domain, flats = folds.rows.domain, []
    for boosted in boosted_folds(folds, layout.scopes, growth, most_trees, rng)[0]:
        depth = boosted.forest.values.shape[1]
        tables = added_into(
            Paths.of(boosted.forest).tables(domain.sizes), layout.scopes, domain, depth, "Lower max_cells"
        )
        flats.append(class_scores(layout.pack(tables, depth)))
    return np.array(flats)


def _columns(folds: FoldedRows, cliques: Sequence[Scope] | None) -> Columns:
    from pgm_discrim.learning.learners.boosting.growth_kernels import Columns

    space = folds.rows.domain.predictors
    near = [] if cliques is None else [[i, *own] for i, own in graph_of(cliques, len(space)).adjacency()]
    return Columns(
        np.ascontiguousarray(folds.rows.predictor_codes),
        np.array(space.sizes, dtype=np.intp),
        folds.rows.ordered,
        np.cumsum([0, *map(len, near)], dtype=np.intp),
        np.array([i for own in near for i in own], dtype=np.intp),
    )


def _as_forest(sizes: Ints, parent: Any, variable: Any, gain: Any, values: Any, child: Any, goes_left: Any) -> Boosted:
    """The arrays of ``boost``, without the nodes that it had room for and did not use."""
    used = parent >= 0
    used[:, 0] = True
    tree, node = np.nonzero(used)
    above, tested = parent[used], variable[used]
    inner, is_left = above >= 0, node % 2 == 1
    lengths = np.where(inner, sizes[tested], 0)
    allowed = (goes_left[tree, above] == is_left[:, None])[np.arange(goes_left.shape[2]) < lengths[:, None]]
    leaves = np.flatnonzero(child[used] < 0)
    parents = np.where(inner, np.arange(len(node)) - node + above, -1)
    forest = Forest(parents, tested, np.cumsum(lengths) - lengths, allowed, leaves, values[used][leaves])
    return Boosted(forest, np.where(is_left, gain[tree, above], 0.0))
