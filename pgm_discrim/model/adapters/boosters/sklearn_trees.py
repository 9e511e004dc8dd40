"""The trees of scikit-learn's two kinds of gradient boosting."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.model.adapters.boosters.tree_ensemble import Split, Tree, TreeEnsemble
from pgm_discrim.support.arrays import Floats, Mask


class HistogramTrees(TreeEnsemble):
    """A ``HistGradientBoostingClassifier``. Its features are the columns that come out of its own preprocessor."""

    constraints = "interaction_cst"

    def __init__(self, model: Any) -> None:
        self._stages = model._predictors  # noqa: SLF001
        super().__init__(_histogram_tree(tree, k) for stage in self._stages for k, tree in enumerate(stage))
        for nodes in (tree.nodes for stage in self._stages for tree in stage):
            inner = nodes[nodes["is_leaf"] == 0]
            # With no missing values in training, they go to the larger child.
            larger = nodes["count"][inner["left"]] > nodes["count"][inner["right"]]
            learnt = (inner["missing_go_to_left"] != larger) | np.isinf(inner["num_threshold"])
            self.with_gaps.update(inner["feature_idx"][learnt].tolist())


def _histogram_tree(tree: Any, output: int) -> Tree:
    splits = {}
    for place, node in enumerate(tree.nodes):
        if not node["is_leaf"]:
            codes = None
            if node["is_categorical"]:
                words = tree.raw_left_cat_bitsets[node["bitset_idx"]].astype("<u4")
                codes = tuple(np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little")).tolist())
            test = Split(int(node["feature_idx"]), node["num_threshold"], codes, True, bool(node["missing_go_to_left"]))
            splits[place] = (test, int(node["left"]), int(node["right"]))
    return Tree(splits, tree.nodes["value"], output)


class GradientTrees(TreeEnsemble):
    """A ``GradientBoostingClassifier``, which rounds its input to single precision."""

    constraints = "a HistGradientBoostingClassifier and interaction_cst"

    def __init__(self, model: Any) -> None:
        rate = model.learning_rate
        super().__init__(_plain_tree(m.tree_, rate, k) for stage in model.estimators_ for k, m in enumerate(stage))

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        with np.errstate(over="ignore"):
            return values.astype(np.float32) <= thresholds


def _plain_tree(tree: Any, rate: float, output: int) -> Tree:
    nodes = enumerate(
        zip(*(a.tolist() for a in (tree.feature, tree.threshold, tree.children_left, tree.children_right)), strict=True)
    )
    splits = {node: (Split(j, threshold), left, right) for node, (j, threshold, left, right) in nodes if left >= 0}
    return Tree(splits, rate * tree.value.ravel(), output)
