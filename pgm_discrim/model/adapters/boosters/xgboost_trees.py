"""XGBoost's trees, from its JSON model."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import SINGLE_TOLERANCE
from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.boosters.booster import is_categorical
from pgm_discrim.model.adapters.boosters.tree_ensemble import Branch, Split, Tree, TreeEnsemble
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.wording import listing

_LEAST_FLOAT32 = float(np.finfo(np.float32).smallest_subnormal)
"""The smallest positive number that single precision holds."""
_PRESENCE_CUTS = np.array([2.00001, -1e-5, -9.536743e-07], dtype=np.float32)
"""Where XGBoost cuts a column whose stored values are all 1, to part them from absent ones: by histogram or exactly."""
_CATEGORY_TYPES = {
    9: "int8",
    10: "uint8",
    11: "int16",
    12: "uint16",
    13: "int32",
    14: "uint32",
    15: "int64",
    16: "uint64",
}
"""The NumPy type of integer categories, by the number that XGBoost's JSON gives that type."""
_ASCII_SIZE = 128
"""The number of ASCII characters."""


class XgBoostTrees(TreeEnsemble):
    """The trees of an ``XGBClassifier``. ``sample`` is some of the features that it was fitted on, or None.

    With ``sparse`` the features are a sparse matrix, whose zeros are missing.
    """

    closed_right = False
    precision = SINGLE_TOLERANCE

    def __init__(self, model: Any, sample: Any, sparse: bool) -> None:
        self._sparse = sparse
        booster = model.get_booster()
        learner = json.loads(booster.save_raw("json"))["learner"]
        has_names = bool(learner["feature_names"])

        marker = _missing_marker(model, sparse)
        has_marker = not np.isnan(marker)
        self.marker_band = (float(marker), float(np.nextafter(marker, np.float32(np.inf))))
        super().__init__(_trees(learner, booster.attr("best_iteration"), has_marker))
        self.raw_scores = partial(model.predict, output_margin=True)

        feature_types = learner["feature_types"]
        stored_categories = _forest(learner).get("cats", {}).get("enc") or [{}] * len(feature_types)
        for j, feature_type in enumerate(feature_types):
            if feature_type == "c":
                self._read_categorical(j, stored_categories[j], sample, has_names)

        presence_only = self._presence_only_features()
        if presence_only and not (has_marker or has_names) and sample is None:
            raise InputError(
                f"The trees use the columns {listing(sorted(presence_only))} only to tell stored cells from absent "
                "ones, as they do on a sparse matrix, so f would ignore them. Pass the training matrix as data=."
            )
        if not has_marker:
            is_exact_method = "grow_colmaker" in booster.save_config()
            self.with_gaps = self._features_with_learnt_gaps(is_exact_method) | presence_only

    def _read_categorical(self, j: int, stored: dict[str, Any], sample: Any, has_names: bool) -> None:
        """Note a feature that came as a pandas categorical, or as the codes themselves."""
        codes = sorted({code for split in self.splits if split.feature == j for code in split.codes or ()})
        if is_categorical(sample, j) or stored.get("values") or (has_names and sample is None):
            self.categories[j] = _categories(stored)
        elif sample is not None:
            self.integer_categories[j] = codes
        elif codes:  # The trees list only some of the codes, so the others become ranges.
            self.thresholds[j] = np.union1d(codes, np.add(codes, 1)).astype(np.float64)

    def _presence_only_features(self) -> set[int]:
        """The features whose splits all just tell stored cells from absent ones."""
        by_presence = {split.feature for split in self.splits if split.threshold in _PRESENCE_CUTS}
        by_value = {split.feature for split in self.splits if split.threshold not in _PRESENCE_CUTS}
        return by_presence - by_value

    def _features_with_learnt_gaps(self, is_exact_method: bool) -> set[int]:
        """The features at which some split sends a missing value to the other side than it would untrained.

        With none in training, missing values go left at a set of categories and under the exact tree method, and right
        at a histogram's threshold.
        """
        features = set()
        for split in self.splits:
            goes_left_untrained = is_exact_method or split.codes is not None
            if split.gaps_go_left != goes_left_untrained:
                features.add(split.feature)
        return features

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        if self._sparse:  # Only an exact zero is left out of the matrix.
            values = np.sign(values) * np.maximum(np.abs(values), _LEAST_FLOAT32)
        with np.errstate(over="ignore"):
            return values.astype(np.float32) < thresholds.astype(np.float32)


def _missing_marker(model: Any, sparse: bool) -> np.float32:
    """The number that the model takes for a missing value, or NaN if there is none."""
    if not sparse:
        return np.float32(model.missing)
    if model.missing and not np.isnan(model.missing):
        raise InputError(f"A sparse matrix with missing={model.missing} has two markers. Fit with NaN for that value.")
    return np.float32(0)


def _forest(learner: dict[str, Any]) -> Any:
    """The part of the JSON model that holds the trees. A DART booster has it one level further down."""
    gradient_booster = learner["gradient_booster"]
    return gradient_booster.get("gbtree", gradient_booster)["model"]


def _trees(learner: dict[str, Any], best_iteration: str | None, has_marker: bool) -> Iterator[Tree]:
    """The trees that ``predict`` uses, which after early stopping are those up to the ``best_iteration``."""
    forest = _forest(learner)
    dart_weights = learner["gradient_booster"].get("weight_drop") or forest.get("weight_drop")
    weights = dart_weights or [1.0] * len(forest["trees"])
    trees = list(zip(forest["trees"], forest["tree_info"], weights, strict=True))
    if best_iteration is not None:
        n_used = forest["iteration_indptr"][int(best_iteration) + 1]
        trees = trees[:n_used]
    return (_tree(tree, output, weight, has_marker) for tree, output, weight in trees)


def _tree(tree: dict[str, Any], output: int, weight: float, has_marker: bool) -> Tree:
    """One tree of the JSON model, which adds ``weight`` times its leaves to the score of the class ``output``."""
    segments = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    codes_by_node = {node: tuple(tree["categories"][start : start + size]) for node, start, size in segments}
    numbers = np.array(tree["split_conditions"], dtype=np.float32).astype(np.float64)  # Thresholds, or leaves' values.
    branches = {}
    for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
        if left >= 0:
            split = Split(
                feature=tree["split_indices"][node],
                threshold=numbers[node],
                codes=codes_by_node.get(node),
                codes_go_left=False,
                gaps_go_left=bool(tree["default_left"][node]),
                marker_is_missing=has_marker,
            )
            branches[node] = Branch(split, left, right)
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise InputError("XGBoost's trees with a vector in each leaf cannot be read. Fit without multi_strategy=.")
    return Tree(branches, weight * numbers, output)


def _categories(stored: dict[str, Any]) -> list[Any] | None:
    """One feature's categories, or None if they cannot be read.

    XGBoost keeps them from version 3.1. It garbles text that is not ASCII.
    """
    values = stored.get("values")
    if not values:
        return None
    if "offsets" not in stored:  # They are numbers, which it takes only in the type that it was fitted on.
        dtype = _CATEGORY_TYPES.get(stored.get("type", 0))
        return list(np.array(values, dtype))
    if not all(0 <= byte < _ASCII_SIZE for byte in values):
        return None
    return [bytes(values[start:stop]).decode() for start, stop in pairwise(stored["offsets"])]
