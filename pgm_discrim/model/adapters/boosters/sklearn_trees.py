"""The trees of scikit-learn's two kinds of gradient boosting."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.model.adapters.boosters.tree_ensemble import Branch, Split, Tree, TreeEnsemble
from pgm_discrim.support.arrays import Floats, Mask


class HistogramTrees(TreeEnsemble):
    """A ``HistGradientBoostingClassifier``. Its features are the columns that come out of its own preprocessor."""

    constraints = "interaction_cst"

    def __init__(self, model: Any) -> None:
        stages = model._predictors  # noqa: SLF001
        super().__init__(_histogram_tree(tree, output) for stage in stages for output, tree in enumerate(stage))
        for stage in stages:
            for tree in stage:
                self.with_gaps.update(_features_with_gaps(tree.nodes))


def _features_with_gaps(nodes: Any) -> list[int]:
    """The features for which a histogram tree learnt where a missing value goes. ``nodes`` is its record array."""
    inner = nodes[nodes["is_leaf"] == 0]
    # With no missing values in training, they go to the larger child.
    left_is_larger = nodes["count"][inner["left"]] > nodes["count"][inner["right"]]
    is_learnt = (inner["missing_go_to_left"] != left_is_larger) | np.isinf(inner["num_threshold"])
    return list(inner["feature_idx"][is_learnt].tolist())


def _histogram_tree(tree: Any, output: int) -> Tree:
    """One of a ``HistGradientBoostingClassifier``'s trees, which adds to the score of the class ``output``."""
    branches = {}
    for place, node in enumerate(tree.nodes):
        if node["is_leaf"]:
            continue
        codes = _set_bits(tree.raw_left_cat_bitsets[node["bitset_idx"]]) if node["is_categorical"] else None
        gaps_go_left = bool(node["missing_go_to_left"])
        split = Split(int(node["feature_idx"]), node["num_threshold"], codes, gaps_go_left=gaps_go_left)
        branches[place] = Branch(split, int(node["left"]), int(node["right"]))
    return Tree(branches, tree.nodes["value"], output)


def _set_bits(bitset: Any) -> tuple[int, ...]:
    """The positions of the ones in a bitset of 32-bit words."""
    bits = np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little")
    return tuple(np.flatnonzero(bits).tolist())


class GradientTrees(TreeEnsemble):
    """A ``GradientBoostingClassifier``, which rounds its input to single precision."""

    constraints = "a HistGradientBoostingClassifier and interaction_cst"

    def __init__(self, model: Any) -> None:
        super().__init__(
            _regression_tree(regressor.tree_, model.learning_rate, output)
            for stage in model.estimators_
            for output, regressor in enumerate(stage)
        )

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        with np.errstate(over="ignore"):
            return values.astype(np.float32) <= thresholds


def _regression_tree(tree: Any, learning_rate: float, output: int) -> Tree:
    """One of a ``GradientBoostingClassifier``'s trees, which adds to the score of the class ``output``."""
    features = tree.feature.tolist()
    thresholds = tree.threshold.tolist()
    children = zip(tree.children_left.tolist(), tree.children_right.tolist(), strict=True)
    branches = {}
    for node, (left, right) in enumerate(children):
        if left >= 0:
            branches[node] = Branch(Split(features[node], thresholds[node]), left, right)
    return Tree(branches, learning_rate * tree.value.ravel(), output)
