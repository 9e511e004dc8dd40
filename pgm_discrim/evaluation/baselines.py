"""Any scikit-learn classifier as a model to score, so that a baseline gets the same report as a network."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.subject import ModelArgument, Subject
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import Domain, StateSpace, checked_states
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.wording import listing


def is_baseline(model: Any) -> bool:
    """Whether a model is another library's estimator. Those need no common base class, so its methods must tell."""
    has_methods = all(hasattr(model, method) for method in ("fit", "predict", "get_params"))
    return has_methods and not isinstance(model, ModelArgument | type)


def require_probabilities(classifier: Any) -> None:
    if not hasattr(classifier, "predict_proba"):
        raise InputTypeError(
            f"evaluate scores probabilities, and this {type(classifier).__name__} has no predict_proba. Wrap a "
            "classifier in scikit-learn's CalibratedClassifierCV."
        )


class BaselineSubject(Subject):
    """Another library's classifier, with the names of its ``columns``. It need not be fitted until it is run."""

    has_tables = False

    def __init__(self, classifier: Any, columns: Sequence[Hashable], target: Hashable, classes: Any) -> None:
        self._classifier = classifier
        self._columns = list(getattr(classifier, "feature_names_in_", columns))
        predictors = StateSpace.of(dict.fromkeys(self._columns, ("any value",)))  # The classifier reads the cells.
        self._domain = Domain.join(predictors, target, checked_states("classes", classes))

    @property
    def domain(self) -> Domain:
        return self._domain

    @property
    def model(self) -> None:
        return None

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """The classifier's columns of a table, in its order and under its names."""
        places = match_columns(self._columns, table.columns.tolist())
        absent = [name for name in self._columns if name not in places]
        if absent:
            raise InputError(
                f"The classifier was fitted with {listing(absent)}, and cannot do without. Pass those columns too."
            )
        return table.iloc[:, [places[name] for name in self._columns]].set_axis(self._columns, axis=1)

    def n_missing(self, table: pd.DataFrame) -> Ints:
        return np.asarray(self.inputs(table).isna().sum(axis=1))

    def probabilities(self, table: pd.DataFrame) -> Floats:
        """The classifier's own ``predict_proba``, shaped (classes, rows)."""
        inputs = self.inputs(table)
        has_names = hasattr(self._classifier, "feature_names_in_")
        return np.asarray(self._classifier.predict_proba(inputs if has_names else inputs.to_numpy())).T
