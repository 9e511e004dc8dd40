"""Recognising a boosted model by the name of its class, and giving a bare booster the face of a classifier."""

from __future__ import annotations

import copy
import json
from typing import Any

import numpy as np

from pgm_discrim.errors import InputTypeError
from pgm_discrim.model.adapters.boosters.booster import Booster
from pgm_discrim.model.adapters.boosters.explainable import ExplainableTerms
from pgm_discrim.model.adapters.boosters.lightgbm_trees import LightGbmTrees
from pgm_discrim.model.adapters.boosters.sklearn_trees import GradientTrees, HistogramTrees
from pgm_discrim.model.adapters.boosters.xgboost_trees import XgBoostTrees
from pgm_discrim.support.libraries import class_names

_CLASSIFYING = ("binary", "multi", "cross_entropy")
"""How the names of classifiers' objectives begin, in LightGBM and XGBoost."""


def is_booster(model: Any) -> bool:
    """Whether ``read_booster`` knows this kind of model."""
    return (
        is_sklearn_booster(model)
        or isinstance(model, LightGbmBooster)
        or "LGBMClassifier" in class_names(model, "lightgbm")
        or ("XGBClassifier" in class_names(model, "xgboost") and model.booster != "gblinear")
        or "ExplainableBoostingClassifier" in class_names(model, "interpret")
    )


def is_sklearn_booster(model: Any) -> bool:
    """Whether the model is one of scikit-learn's own, and starts from a constant."""
    names = class_names(model, "sklearn")
    return "HistGradientBoostingClassifier" in names or (
        "GradientBoostingClassifier" in names and model.init in (None, "zero")
    )


def read_booster(model: Any, sample: Any = None, sparse: bool = False) -> Booster:
    """The steps of a boosted model. ``sample`` is some of its features, and ``sparse`` says how they reach it."""
    if hasattr(model, "booster_"):
        return LightGbmTrees(model.booster_, sample)
    if hasattr(model, "get_booster"):
        return XgBoostTrees(model, sample, sparse)
    if hasattr(model, "term_scores_"):
        return ExplainableTerms(model)
    return GradientTrees(model) if hasattr(model, "estimators_") else HistogramTrees(model)


class LightGbmBooster:
    """What ``lightgbm.train`` returns, with the attributes of a fitted classifier."""

    def __init__(self, booster: Any) -> None:
        self.booster_ = booster
        self.n_features_in_ = booster.num_feature()
        self.classes_ = np.arange(max(2, booster.num_model_per_iteration()))
        self.feature_names_in_ = np.array(booster.feature_name(), dtype=object)

    def predict_proba(self, rows: Any) -> Any:
        probabilities = self.booster_.predict(rows)
        if probabilities.ndim > 1:
            return probabilities
        return np.column_stack([1 - probabilities, probabilities])


def is_bare_xgboost(model: Any) -> bool:
    """Whether the model is an XGBoost ``Booster``, as ``xgboost.train`` returns, with no classifier around it."""
    return "Booster" in class_names(model, "xgboost")


def as_classifier(model: Any, missing: float | None) -> Any:
    """A bare ``Booster`` of LightGBM or XGBoost as a classifier of the labels 0, 1, ...; anything else as it is."""
    if "Booster" in class_names(model, "lightgbm"):
        _require_classifying(model.dump_model(num_iteration=1).get("objective", "custom"))
        return LightGbmBooster(model)
    if is_bare_xgboost(model):
        return _xgboost_classifier(model, missing)
    if "XGBClassifier" in class_names(model, "xgboost") and model.missing is None:  # Its predict needs a number.
        model = copy.copy(model)
        model.missing = np.nan
    return model


def _xgboost_classifier(booster: Any, missing: float | None) -> Any:
    """An ``XGBClassifier`` around a copy of a bare booster. ``missing`` marks a missing value, and is NaN if None."""
    import xgboost

    config = json.loads(booster.save_config())
    _require_classifying(config["learner"]["objective"]["name"])
    classifier = xgboost.XGBClassifier(enable_categorical=True, missing=np.nan if missing is None else missing)
    classifier.load_model(booster.save_raw())
    classifier.get_booster().load_config(booster.save_config())
    classifier.get_booster().set_attr(best_iteration=None)  # A bare booster predicts with all its trees.
    return classifier


def _require_classifying(objective: str) -> None:
    if not objective.startswith(_CLASSIFYING):
        raise InputTypeError(
            f"The booster's objective is {objective!r}, so its score is no log-odds. Train it with a binary or "
            "multi-class objective."
        )
