"""XGBoost's trees, from its JSON model."""

from __future__ import annotations

import json
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import SINGLE_TOLERANCE
from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.boosters.booster import is_categorical
from pgm_discrim.model.adapters.boosters.tree_ensemble import Split, Tree, TreeEnsemble
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.wording import listing

_LEAST = float(np.finfo(np.float32).smallest_subnormal)
# Where XGBoost cuts a column whose stored values are all 1, to part them from absent ones: by histograms, or exactly.
_PRESENCE_CUTS = np.array([2.00001, -1e-5, -9.536743e-07], dtype=np.float32)
_CATEGORY_TYPES = dict(enumerate(["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"], 9))


class XgBoostTrees(TreeEnsemble):
    """``model`` is an ``XGBClassifier``, and ``sample`` some of its features or None.

    With ``sparse`` they are a sparse matrix, whose zeros are missing.
    """

    closed_right, precision = False, SINGLE_TOLERANCE

    def __init__(self, model: Any, sample: Any, sparse: bool) -> None:
        booster, self._sparse = model.get_booster(), sparse
        learner = json.loads(booster.save_raw("json"))["learner"]
        gradient = learner["gradient_booster"]
        forest = gradient.get("gbtree", gradient)["model"]
        weights = gradient.get("weight_drop") or forest.get("weight_drop") or [1.0] * len(forest["trees"])
        marker = np.float32(0 if sparse else model.missing)
        if sparse and model.missing and not np.isnan(model.missing):
            raise InputError(
                f"A sparse matrix with missing={model.missing} has two markers. Fit with NaN for that value."
            )
        has_marker = not np.isnan(marker)
        self.marker_band = (float(marker), float(np.nextafter(marker, np.float32(np.inf))))
        trees = list(zip(forest["trees"], forest["tree_info"], weights, strict=True))
        if (best := booster.attr("best_iteration")) is not None:  # predict stops there.
            trees = trees[: forest["iteration_indptr"][int(best) + 1]]
        super().__init__(_tree(tree, output, weight, has_marker) for tree, output, weight in trees)
        self.raw_scores = partial(model.predict, output_margin=True)
        stored = forest.get("cats", {}).get("enc") or [{}] * len(learner["feature_types"])
        for j in (j for j, kind in enumerate(learner["feature_types"]) if kind == "c"):
            self._read_categorical(j, stored[j], sample, bool(learner["feature_names"]))
        presence = {s.feature for s in self.splits if s.threshold in _PRESENCE_CUTS}
        presence -= {s.feature for s in self.splits if s.threshold not in _PRESENCE_CUTS}
        if presence and not (has_marker or learner["feature_names"]) and sample is None:
            raise InputError(
                f"The trees use the columns {listing(sorted(presence))} only to tell stored cells from absent ones, "
                "as they do on a sparse matrix, so f would ignore them. Pass the training matrix as data=."
            )
        # With none in training, missing values go left at a set of categories, and right at a histogram's threshold.
        exact = "grow_colmaker" in booster.save_config()
        learnt = {s.feature for s in self.splits if s.gaps_go_left != (exact or s.codes is not None)}
        self.with_gaps = set() if has_marker else learnt | presence

    def _read_categorical(self, j: int, stored: dict[str, Any], sample: Any, named: bool) -> None:
        """Note a feature that came as a pandas categorical, or as the codes themselves."""
        codes = sorted({code for split in self.splits if split.feature == j for code in split.codes or ()})
        if is_categorical(sample, j) or stored.get("values") or (named and sample is None):
            self.categories[j] = _categories(stored)
        elif sample is not None:
            self.numbered[j] = codes
        elif codes:  # The trees list only some of the codes, so the others become ranges.
            self.thresholds[j] = np.union1d(codes, np.add(codes, 1)).astype(np.float64)

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        if self._sparse:  # Only an exact zero is left out of the matrix.
            values = np.sign(values) * np.maximum(np.abs(values), _LEAST)
        with np.errstate(over="ignore"):
            return values.astype(np.float32) < thresholds.astype(np.float32)


def _tree(tree: dict[str, Any], output: int, weight: float, has_marker: bool) -> Tree:
    segments = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    sets = {node: tuple(tree["categories"][start : start + size]) for node, start, size in segments}
    numbers = np.array(tree["split_conditions"], dtype=np.float32).astype(np.float64)  # Thresholds, or leaves' values.
    splits = {}
    for node, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
        if left >= 0:
            gaps = bool(tree["default_left"][node])
            test = Split(tree["split_indices"][node], numbers[node], sets.get(node), False, gaps, has_marker)
            splits[node] = (test, left, right)
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise InputError("XGBoost's trees with a vector in each leaf cannot be read. Fit without multi_strategy=.")
    return Tree(splits, weight * numbers, output)


def _categories(stored: dict[str, Any]) -> list[Any] | None:
    """One feature's categories, which XGBoost keeps from version 3.1. It garbles text that is not ASCII."""
    values = stored.get("values")
    if not values or "offsets" not in stored:  # It takes numbers only in the type that it was fitted on.
        return list(np.array(values, _CATEGORY_TYPES.get(stored.get("type", 0)))) if values else None
    if not all(0 <= byte < 128 for byte in values):
        return None
    return [bytes(values[start:stop]).decode() for start, stop in pairwise(stored["offsets"])]
