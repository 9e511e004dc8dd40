"""Gradient boosting on every fold at once, stopped where the held-out loss is least."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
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
    from pgm_discrim.learning.learners.boosting.growth_kernels import Columns, GrownTrees

_BATCH = 15  # Trees grown between two looks at the held-out loss.
_PATIENCE = 3  # Batches without progress before boosting stops.
_KEPT_PER_WAITED = 5  # A long run waits longer: one batch for this many that it has kept.
_PROGRESS = 0.999  # The share of the best loss that a batch must get under.
_LEAST_GAIN = 1e-4  # A batch that gains fewer nats per row is no progress either, as when the classes are separable.


@dataclass(frozen=True)
class Boosted:
    """Some boosted trees. ``gains`` has the gain of each split at its left child, and zero at the other nodes."""

    forest: Forest
    gains: Floats

    @staticmethod
    def of_all(batches: Sequence[Boosted]) -> Boosted:
        """The trees of all the batches, as one forest."""
        forest = joined([batch.forest for batch in batches])
        return Boosted(forest, np.concatenate([batch.gains for batch in batches]))


def boosted_folds(
    folds: FoldedRows,
    cliques: Sequence[Scope] | None,
    growth: Mapping[str, Any],
    max_trees: int,
    rng: np.random.Generator,
) -> tuple[list[Boosted], float]:
    """Each fold's trees, and their held-out loss. Their paths lie in the cliques, or anywhere if that is None.

    The scores start from the prior. ``growth`` has the fields of a ``Growth``.
    """
    from pgm_discrim.learning.learners.boosting.growth_kernels import GrownTrees, Growth, boost

    rows = folds.rows
    columns = _columns(folds, cliques)
    labels = np.ascontiguousarray(rows.labels)
    prior = folds.prior()
    first_scores = np.diff(prior) if rows.n_classes == 2 else prior
    scores_by_fold = [np.tile(first_scores, (len(rows), 1)) for _ in range(len(folds))]
    least_gain = _LEAST_GAIN * float((folds.held @ rows.weights).sum())

    batches_by_fold: list[list[Boosted]] = [[] for _ in range(len(folds))]
    best_loss = np.inf
    n_batches = 0
    n_kept = 0
    while n_batches * _BATCH < max_trees and n_batches - n_kept < max(_PATIENCE, n_kept // _KEPT_PER_WAITED):
        report_step("boosting")
        for fold, scores in enumerate(scores_by_fold):
            seed = int(rng.integers(2**31))
            arrays = boost(columns, labels, folds.training_weights(fold), scores, Growth(**growth), _BATCH, seed)
            batches_by_fold[fold].append(_as_forest(GrownTrees(*arrays), columns.sizes))
        n_batches += 1

        loss = folds.loss([class_scores(scores.T) for scores in scores_by_fold])
        if loss < min(_PROGRESS * best_loss, best_loss - least_gain):
            best_loss = loss
            n_kept = n_batches
    return [Boosted.of_all(batches[:n_kept]) for batches in batches_by_fold if n_kept], best_loss


def boosted_terms(
    folds: FoldedRows, layout: Layout, growth: Mapping[str, Any], max_trees: int, rng: np.random.Generator
) -> Floats:
    """Each fold's trees as tables on the layout's cliques, shaped (folds, classes, cells). They leave the prior out."""
    domain = folds.rows.domain
    trees_by_fold, _ = boosted_folds(folds, layout.scopes, growth, max_trees, rng)
    terms_by_fold = []
    for trees in trees_by_fold:
        n_scores = trees.forest.values.shape[1]
        path_tables = Paths.of(trees.forest).tables(domain.sizes)
        clique_tables = added_into(path_tables, layout.scopes, domain, n_scores, "Lower max_cells")
        terms_by_fold.append(class_scores(layout.pack(clique_tables, n_scores)))
    return np.array(terms_by_fold)


def _columns(folds: FoldedRows, cliques: Sequence[Scope] | None) -> Columns:
    """The predictors and the graph of these cliques, as the kernels take them."""
    from pgm_discrim.learning.learners.boosting.growth_kernels import Columns

    predictors = folds.rows.domain.predictors
    neighbourhoods = []
    if cliques is not None:
        neighbourhoods = [[i, *neighbours] for i, neighbours in graph_of(cliques, len(predictors)).adjacency()]
    return Columns(
        codes=np.ascontiguousarray(folds.rows.predictor_codes),
        sizes=np.array(predictors.sizes, dtype=np.intp),
        ordered=folds.rows.ordered,
        first=np.cumsum([0, *map(len, neighbourhoods)], dtype=np.intp),
        neighbours=np.array([i for neighbourhood in neighbourhoods for i in neighbourhood], dtype=np.intp),
    )


def _as_forest(grown: GrownTrees, sizes: Ints) -> Boosted:
    """The grown trees as a ``Forest``, without the nodes that they had room for and did not use."""
    is_used = grown.parent >= 0
    is_used[:, 0] = True
    tree, node = np.nonzero(is_used)
    parent = grown.parent[is_used]
    variable = grown.variable[is_used]
    has_parent = parent >= 0
    is_left_child = node % 2 == 1

    # Each node but a root lists, for every state of the variable that leads into it, whether that state does.
    n_states = np.where(has_parent, sizes[variable], 0)
    leads_here = grown.goes_left[tree, parent] == is_left_child[:, None]
    is_state = np.arange(grown.goes_left.shape[2]) < n_states[:, None]
    starts = np.cumsum(n_states) - n_states

    root_in_forest = np.arange(len(node)) - node
    parent_in_forest = np.where(has_parent, root_in_forest + parent, -1)
    leaves = np.flatnonzero(grown.child[is_used] < 0)
    forest = Forest(parent_in_forest, variable, starts, leads_here[is_state], leaves, grown.values[is_used][leaves])
    return Boosted(forest, np.where(is_left_child, grown.gain[tree, parent], 0.0))
