"""Checks that a user's estimator fits the table that it is paired with."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import has_fit_parameter

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.sklearn.scoring import first_step, fitted_names
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import plain
from pgm_discrim.support.wording import counted, listing


def _unwrapped(estimator: Any) -> Any:
    return estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator


def require_probabilities(estimator: Any) -> None:
    """Refuse anything but an object with ``predict_proba``."""
    if isinstance(estimator, type):
        raise InputTypeError(f"The estimator is a class. Pass an object of it, such as {estimator.__name__}().")
    if not hasattr(estimator, "predict_proba"):
        raise InputTypeError(
            f"The {type(_unwrapped(estimator)).__name__} has no predict_proba, so there are no probabilities to "
            "average. Wrap a classifier in scikit-learn's CalibratedClassifierCV, which gives it some."
        )


def unfitted_copy(estimator: Any) -> Any:
    """A clone of the estimator, or a deep copy if it does not follow scikit-learn's conventions."""
    try:
        return clone(estimator, safe=False)
    except RuntimeError as error:
        raise InputError(f"{error}. Fit the estimator yourself, and wrap it in FrozenEstimator.") from error


def weight_argument(estimator: Any) -> str:
    """The keyword by which the estimator's ``fit`` takes the rows' weights."""
    if hasattr(estimator, "steps"):
        name, last_step = estimator.steps[-1]
        return f"{name}__{weight_argument(last_step)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(
            f"The {type(estimator).__name__} takes no sample_weight. Leave it out, or fit the estimator yourself and "
            "wrap it in FrozenEstimator."
        )
    return "sample_weight"


def column_order(estimator: Any, columns: Sequence[Hashable]) -> list[int]:
    """The positions of a fitted estimator's columns among the table's. Some libraries go by position alone."""
    first = first_step(_unwrapped(estimator))
    fitted_columns = fitted_names(first)
    n_fitted = getattr(first, "n_features_in_", None) or len(columns)
    are_numbered = list(columns) == list(range(len(columns)))
    if fitted_columns and not are_numbered:
        return _order_by_name(fitted_columns, columns)
    if n_fitted != len(columns):
        raise InputError(
            f"X has {counted(len(columns), 'column')}, but the estimator was fitted on {n_fitted:,}. Pass the same "
            "columns, or put the encoder and the classifier in one Pipeline."
        )
    return list(range(n_fitted))


def _order_by_name(fitted_columns: Sequence[Hashable], columns: Sequence[Hashable]) -> list[int]:
    """The position of each of the estimator's columns among the table's, which must be just those."""
    # Some libraries keep labels as text, and LightGBM with underscores for spaces.
    positions = {str(name).replace(" ", "_"): j for j, name in enumerate(columns)}
    positions |= {str(name): j for j, name in enumerate(columns)}
    order = [positions.get(str(name), -1) for name in fitted_columns]
    absent = [name for name, j in zip(fitted_columns, order, strict=True) if j < 0]
    if not absent and len(order) >= len(columns):
        return order

    surplus = [name for j, name in enumerate(columns) if j not in order]
    faults = []
    if absent:
        faults.append(f"lacks {listing(absent)}")
    if surplus:
        faults.append(f"has {listing(surplus)} besides")
    raise InputError(f"X {' and '.join(faults)}. Pass just the columns that the estimator was fitted on.")


def class_order(estimator: Any, domain: Domain) -> list[int]:
    """The position of each of a fitted estimator's classes among the table's. Without ``classes_`` they are sorted."""
    labels = np.asarray(getattr(estimator, "classes_", domain.classes), dtype=object)
    classes = [plain(label) for label in labels]
    order = [domain.matchers[domain.target].code(label) for label in classes]
    if sorted(order) != list(range(domain.n_classes)):
        raise InputError(
            f"The estimator's classes are {listing(classes)}, but those of y are {listing(domain.classes)}. Give y the "
            "estimator's labels, with rows of every class."
        )
    return order
