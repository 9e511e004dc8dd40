"""LightGBM's trees, from ``Booster.dump_model``."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.boosters.booster import is_categorical
from pgm_discrim.model.adapters.boosters.tree_ensemble import Branch, Split, Tree, TreeEnsemble
from pgm_discrim.support.arrays import Floats, Mask

_ZERO = float(np.float32(1e-35))
"""LightGBM reads any number up to this size as zero."""


class LightGbmTrees(TreeEnsemble):
    """The trees of a LightGBM ``Booster``. ``sample`` is some of the features that it was fitted on, or None."""

    marker_band = (-_ZERO, _ZERO)

    def __init__(self, booster: Any, sample: Any) -> None:
        dump = booster.dump_model()
        trees_per_round = dump["num_tree_per_iteration"]
        self._scale = _score_scale(dump)
        self._split_with_nan: set[int] = set()  # The features of splits that have a branch for NaN.
        super().__init__(
            self._tree(info["tree_structure"], t % trees_per_round) for t, info in enumerate(dump["tree_info"])
        )

        marked = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
        self.categories = _categories(dump, marked, sample)
        declared = _declared_codes(dump)
        self.integer_categories = {j: codes for j, codes in declared.items() if j not in self.categories}

        # Rare categories share the bin for missing values, so where some were left out that bin proves nothing.
        with_rare = {j for j, codes in declared.items() if len(codes) < len(self.categories.get(j) or ())}
        self.with_gaps = {j for j in self._split_with_nan if j not in with_rare or _has_gaps(sample, j)}
        self.raw_scores = lambda features: self._scale * booster.predict(features, raw_score=True)

    def _tree(self, root: dict[str, Any], output: int) -> Tree:
        """One tree of the dump, with its nodes numbered breadth first. It adds to the score of the class ``output``."""
        nodes = [root]
        branches = {}
        for place, node in enumerate(nodes):  # The list grows as the loop runs.
            if "leaf_coeff" in node:
                raise InputError("A LightGBM model with linear_tree=True is not constant within bins. Fit without it.")
            if "split_feature" not in node:
                continue
            if node["missing_type"] == "NaN":
                self._split_with_nan.add(node["split_feature"])
            branches[place] = Branch(_split(node), len(nodes), len(nodes) + 1)
            nodes += [node["left_child"], node["right_child"]]
        return Tree(branches, [self._scale * node.get("leaf_value", 0.0) for node in nodes], output)

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        return np.asarray(np.where(np.abs(values) <= _ZERO, 0.0, values) <= thresholds)


def _score_scale(dump: dict[str, Any]) -> float:
    """What the sum of the leaves is multiplied by: a binary objective's ``sigmoid``, and 1 / rounds in an average."""
    objective, *settings = dump.get("objective", "custom").split()
    scale = 1.0
    if objective == "binary":
        options = dict(setting.split(":") for setting in settings)
        scale = float(options.get("sigmoid", 1))
    if dump["average_output"]:
        n_rounds = len(dump["tree_info"]) // dump["num_tree_per_iteration"]
        scale /= n_rounds
    return scale


def _split(node: dict[str, Any]) -> Split:
    """The test at an inner node of the dump. A set of categories is written as "0||2||5"."""
    feature = node["split_feature"]
    if node["decision_type"] == "==":
        return Split(feature, codes=tuple(map(int, str(node["threshold"]).split("||"))))
    zero_is_missing = node["missing_type"] == "Zero"
    return Split(feature, node["threshold"], gaps_go_left=node["default_left"], marker_is_missing=zero_is_missing)


def _feature_infos(dump: dict[str, Any]) -> list[dict[str, Any]]:
    """What the dump says of each feature, in order: the range of its numbers, and the codes of its categories."""
    return [dump["feature_infos"].get(name, {}) for name in dump["feature_names"]]


def _declared_codes(dump: dict[str, Any]) -> dict[int, list[int]]:
    """The codes of each feature that the trees may split as categories."""
    codes_by_feature = {}
    for j, info in enumerate(_feature_infos(dump)):
        if info.get("values"):
            codes_by_feature[j] = sorted(code for code in info["values"] if code >= 0)
    return codes_by_feature


def _has_gaps(sample: Any, j: int) -> bool:
    return isinstance(sample, pd.DataFrame) and bool(sample.iloc[:, j].hasnans)


def _categories(dump: dict[str, Any], marked: Any, sample: Any) -> dict[int, list[Any] | None]:
    """The categories of each pandas categorical. LightGBM keeps them in order, but not which columns they belong to.

    ``marked`` lists the columns that it was told to split as categories, which an ordered categorical is not.
    """
    category_lists = dump.get("pandas_categorical") or []
    if isinstance(sample, pd.DataFrame):
        categoricals = [j for j in range(sample.shape[1]) if is_categorical(sample, j)]
        if not category_lists:  # A binary Dataset file keeps none.
            category_lists = [list(sample.iloc[:, j].cat.categories) for j in categoricals]
        if len(categoricals) == len(category_lists):
            return dict(zip(categoricals, category_lists, strict=True))
    if not category_lists:
        return {}

    # Guess that the lists belong to the columns that may be split as categories, and refuse if that is in doubt.
    declared = _declared_codes(dump)
    is_marked_by_position = isinstance(marked, list) and all(isinstance(j, int) for j in marked)
    columns = sorted(marked if is_marked_by_position else declared)
    guess: dict[int, Any] = dict(zip(columns, category_lists, strict=False))
    covers_codes = all(max(declared.get(j, [0])) < len(categories) for j, categories in guess.items())
    if len(columns) != len(category_lists) or not covers_codes or _could_be_elsewhere(dump, guess):
        raise InputError(
            "LightGBM does not record which of its columns were categoricals, and here that cannot be told, as when "
            "one is ordered. Pass the training table, with its types, as data=."
        )
    return guess


def _could_be_elsewhere(dump: dict[str, Any], guess: dict[int, list[Any]]) -> bool:
    """Whether a column that is split as numbers has just the codes of one list, as an ordered categorical would.

    Any flag has the codes of two categories. Where those are text, a wrong guess matches no value, and so is noticed.
    """
    other_infos = [info for j, info in enumerate(_feature_infos(dump)) if j not in guess]
    other_ranges = {(info.get("min_value"), info.get("max_value")) for info in other_infos}
    declared = _declared_codes(dump)
    for j, categories in guess.items():
        if (0, len(categories) - 1) not in other_ranges:
            continue
        is_text_flag = len(categories) <= 2 and declared.get(j) == [0, 1] and isinstance(categories[0], str)
        if not is_text_flag:
            return True
    return False
