"""LightGBM's trees, from ``Booster.dump_model``."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.model.adapters.boosters.booster import is_categorical
from pgm_discrim.model.adapters.boosters.tree_ensemble import Split, Tree, TreeEnsemble
from pgm_discrim.support.arrays import Floats, Mask

_ZERO = float(np.float32(1e-35))  # LightGBM reads any number up to this size as zero.


class LightGbmTrees(TreeEnsemble):
    """``sample`` is some of the features that it was fitted on, or None."""

    marker_band = (-_ZERO, _ZERO)

    def __init__(self, booster: Any, sample: Any) -> None:
        dump = booster.dump_model()
        per_round = dump["num_tree_per_iteration"]
        objective, *settings = dump.get("objective", "custom").split()
        self._scale = (
            float(dict(item.split(":") for item in settings).get("sigmoid", 1)) if objective == "binary" else 1.0
        )
        if dump["average_output"]:
            self._scale /= len(dump["tree_info"]) // per_round
        self._learnt_gaps: set[int] = set()
        super().__init__(self._tree(info["tree_structure"], t % per_round) for t, info in enumerate(dump["tree_info"]))
        marked = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
        self.categories = _categories(dump, marked, sample)
        # Rare categories share the bin for missing values, so where some were left out that bin proves nothing.
        folded = {j for j, codes in _declared(dump).items() if len(codes) < len(self.categories.get(j) or ())}
        self.with_gaps = {j for j in self._learnt_gaps if j not in folded or _has_gaps(sample, j)}
        self.numbered = {j: codes for j, codes in _declared(dump).items() if j not in self.categories}
        self.raw_scores = lambda features: self._scale * booster.predict(features, raw_score=True)

    def _tree(self, root: dict[str, Any], output: int) -> Tree:
        nodes, splits = [root], {}
        for place, node in enumerate(nodes):  # The list grows as the loop runs.
            if "leaf_coeff" in node:
                raise InputError("A LightGBM model with linear_tree=True is not constant within bins. Fit without it.")
            if "split_feature" not in node:
                continue
            feature, gaps = node["split_feature"], node["missing_type"]
            if gaps == "NaN":
                self._learnt_gaps.add(feature)
            if node["decision_type"] == "==":
                split = Split(feature, codes=tuple(map(int, str(node["threshold"]).split("||"))))
            else:
                split = Split(feature, node["threshold"], gaps_go_left=node["default_left"], has_marker=gaps == "Zero")
            splits[place] = (split, len(nodes), len(nodes) + 1)
            nodes += [node["left_child"], node["right_child"]]
        return Tree(splits, [self._scale * node.get("leaf_value", 0.0) for node in nodes], output)

    def below(self, values: Floats, thresholds: Floats) -> Mask:
        return np.asarray(np.where(np.abs(values) <= _ZERO, 0.0, values) <= thresholds)


def _declared(dump: dict[str, Any]) -> dict[int, list[int]]:
    """The codes of each feature that the trees may split as categories."""
    found = {j: dump["feature_infos"].get(name, {}).get("values") for j, name in enumerate(dump["feature_names"])}
    return {j: sorted(code for code in codes if code >= 0) for j, codes in found.items() if codes}


def _has_gaps(sample: Any, j: int) -> bool:
    return isinstance(sample, pd.DataFrame) and bool(sample.iloc[:, j].hasnans)


def _categories(dump: dict[str, Any], marked: Any, sample: Any) -> dict[int, list[Any] | None]:
    """The categories of each pandas categorical. LightGBM keeps them in order, but not which columns they belong to.

    ``marked`` lists the columns that it was told to split as categories, which an ordered categorical is not.
    """
    lists, declared = dump.get("pandas_categorical") or [], _declared(dump)
    if isinstance(sample, pd.DataFrame):
        typed = [j for j in range(sample.shape[1]) if is_categorical(sample, j)]
        lists = lists or [list(sample.iloc[:, j].cat.categories) for j in typed]  # A binary Dataset file keeps none.
        if len(typed) == len(lists):
            return dict(zip(typed, lists, strict=True))
    by_position = isinstance(marked, list) and all(isinstance(j, int) for j in marked)
    columns = sorted(marked if by_position else declared) if lists else []
    found: dict[int, Any] = dict(zip(columns, lists, strict=False))
    fitting = all(max(declared.get(j, [0])) < len(own) for j, own in found.items())
    if len(columns) != len(lists) or not fitting or _could_be_elsewhere(dump, found):
        raise InputError(
            "LightGBM does not record which of its columns were categoricals, and here that cannot be told, as when "
            "one is ordered. Pass the training table, with its types, as data=."
        )
    return found


def _could_be_elsewhere(dump: dict[str, Any], found: dict[int, list[Any]]) -> bool:
    """Whether a column that is split as numbers has just the codes of one list, as an ordered categorical would.

    Any flag has the codes of two categories. Where those are text, a wrong guess matches no value, and so is noticed.
    """
    infos = [dump["feature_infos"].get(name, {}) for j, name in enumerate(dump["feature_names"]) if j not in found]
    ranges, declared = {(info.get("min_value"), info.get("max_value")) for info in infos}, _declared(dump)
    return any(
        (0, len(own) - 1) in ranges and (len(own) > 2 or declared.get(j) != [0, 1] or not isinstance(own[0], str))
        for j, own in found.items()
    )
