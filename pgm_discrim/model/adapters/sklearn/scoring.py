"""Asking a fitted scikit-learn classifier about rows of states."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.function import as_potentials
from pgm_discrim.errors import InputError
from pgm_discrim.rows.domain import StateSpace, name_index
from pgm_discrim.support.arrays import Codes, Floats, log


def first_step(estimator: Any) -> Any:
    """The step that receives the input: the first real one of a pipeline, or else the estimator itself."""
    steps = [step for _, step in getattr(estimator, "steps", ()) if step not in (None, "passthrough")]
    return first_step(steps[0]) if steps else estimator


def last_step(estimator: Any) -> Any:
    """The classifier at the end of a pipeline, or else the estimator itself."""
    return last_step(estimator.steps[-1][1]) if hasattr(estimator, "steps") else estimator


def fitted_names(step: Any) -> list[Any] | None:
    """The names of the columns that a step was fitted on, or None if it kept none."""
    stored = getattr(step, "feature_names_in_", getattr(step, "feature_names_", None))  # The second is CatBoost's.
    if stored is None:
        return None
    names = np.asarray(stored, dtype=object).tolist()

    # LightGBM and CatBoost make up names for an array's columns.
    if names == [f"Column_{j}" for j in range(len(names))]:
        return None
    if hasattr(step, "feature_names_") and names == [str(j) for j in range(len(names))]:
        return None
    return list(names)


def stand_in_number(interval: Any) -> float:
    """The number that stands for an interval when the estimator is asked about it.

    It is the middle, or a number well inside an unbounded interval. ``number_inside`` in ``rows/intervals.py`` stays
    next to the finite end instead, since users see its result.
    """
    if math.isfinite(interval.length):
        middle = float(interval.mid)
        if middle in interval:
            return middle
        return float(interval.left if interval.closed_left else interval.right)
    if math.isfinite(interval.right):
        return float(interval.right - 1 - abs(interval.right))
    if math.isfinite(interval.left):
        return float(interval.left + 1 + abs(interval.left))
    return 0.0


class InputLayout:
    """The form in which the estimator takes its input, and the way in which it is asked for scores.

    An *input* is one of the estimator's columns, known by its position.

    Attributes
    ----------
    estimator
        The fitted classifier or pipeline.
    n_inputs
        The number of columns that it takes.
    dtypes
        The categorical type of each input that must come as one.
    float32_inputs
        The inputs that come in single precision, in which a scaler then rounds.
    sparse
        Whether it takes a sparse matrix.
    smoothing
        The share of the uniform distribution that is mixed into its probabilities.
    raw_scores
        A function from its input to its scores, for an estimator that has no ``decision_function`` to give them.
    """

    def __init__(self, estimator: Any) -> None:
        first = first_step(estimator)
        self.estimator = estimator
        self.n_inputs = first.n_features_in_
        self._names = getattr(first, "feature_names_in_", fitted_names(first))
        self.dtypes: dict[int, pd.CategoricalDtype] = {}
        self.float32_inputs: set[int] = set()
        self.sparse = False
        self.smoothing = 0.0
        self.raw_scores: Callable[[Any], Any] | None = None

    def estimator_input(self, columns: Mapping[int, Any], n_rows: int) -> Any:
        """The estimator's input with these columns, by position. The others are zero."""
        filled = dict.fromkeys(range(self.n_inputs), np.zeros(n_rows)) | dict(columns)
        for j in self.float32_inputs - self.dtypes.keys():
            filled[j] = np.asarray(filled[j], dtype=np.float32)
        for j, dtype in self.dtypes.items():
            codes = dtype.categories.get_indexer(pd.Index(filled[j]))
            filled[j] = pd.Categorical.from_codes(codes, dtype=dtype)

        frame = pd.DataFrame(filled)
        if self.sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix(frame.to_numpy(dtype=np.float64))
        if self._names is None:
            return frame if self.dtypes else frame.to_numpy()
        return frame.set_axis(self._names, axis=1)


class EstimatorScorer:
    """Turns rows over ``domain`` into the estimator's input, and scores them.

    Parameters
    ----------
    stand_ins
        ``{input: [the value that the estimator is given for each state]}``, with one entry for each of the domain's
        variables, in their order.
    """

    def __init__(self, layout: InputLayout, domain: StateSpace, stand_ins: dict[int, list[Any]]) -> None:
        self.estimator = layout.estimator
        self.domain = domain
        self.inputs = list(stand_ins)
        self._layout = layout
        self._values_by_input = {j: name_index(by_state) for j, by_state in stand_ins.items()}
        self._states = [pd.Index(states, dtype=object, tupleize_cols=False) for states in domain.states]

    def __call__(self, rows: pd.DataFrame) -> Any:
        """The scores of a frame of states."""
        codes = np.empty((len(self._states), len(rows)), dtype=np.int16)
        for i, states in enumerate(self._states):
            codes[i] = states.get_indexer(pd.Index(rows.iloc[:, i], dtype=object, tupleize_cols=False))
        return self.scores(self.estimator_input(codes))

    def estimator_input(self, codes: Codes, numbers: Mapping[int, Floats] | None = None) -> Any:
        """The estimator's input for rows of codes. ``numbers`` replaces the columns of some variables, by position."""
        columns: dict[int, Any] = {}
        for i, (j, by_state) in enumerate(self._values_by_input.items()):
            columns[j] = numbers[i] if numbers and i in numbers else by_state.take(codes[i])
        return self._layout.estimator_input(columns, codes.shape[1])

    def scores(self, X: Any) -> Any:
        """The estimator's ``decision_function`` of its input, or else its log-probabilities."""
        try:
            return self._ask_estimator(X)
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"The estimator cannot score these states: {error}. Check state_names.") from error

    def _ask_estimator(self, X: Any) -> Any:
        smoothing = self._layout.smoothing
        if smoothing:
            probabilities = self.estimator.predict_proba(X)
            return log((1 - smoothing) * probabilities + smoothing / probabilities.shape[1])
        if self._layout.raw_scores is not None:
            return self._layout.raw_scores(X)
        for method in ("decision_function", "predict_joint_log_proba"):
            if hasattr(self.estimator, method):
                return getattr(self.estimator, method)(X)
        if hasattr(self.estimator, "predict_log_proba"):
            with np.errstate(divide="ignore"):
                return self.estimator.predict_log_proba(X)
        return log(self.estimator.predict_proba(X))

    def potentials(self, codes: Codes, numbers: Mapping[int, Floats] | None = None) -> Floats:
        """The scores of rows of codes as log-potentials, shaped (classes, rows).

        ``numbers`` is as in ``estimator_input``.
        """
        return self.potentials_of(self.estimator_input(codes, numbers))

    def potentials_of(self, X: Any) -> Floats:
        """The scores of the estimator's input as log-potentials, shaped (classes, rows)."""
        scores = np.asarray(self.scores(X), dtype=np.float64).reshape(X.shape[0], -1).T
        if len(scores) == 1:  # With two classes, an estimator may give only the log-odds of the second.
            return as_potentials(scores[0], per_class=False).T
        return scores
