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
    names = getattr(step, "feature_names_in_", getattr(step, "feature_names_", None))  # The second is CatBoost's.
    found = np.asarray(() if names is None else names, dtype=object).tolist()
    made_up = [f"Column_{j}" for j in range(len(found))]  # That is what LightGBM calls an array's columns.
    if found == made_up or (hasattr(step, "feature_names_") and found == [str(j) for j in range(len(found))]):
        return None
    return list(found)


def inside(interval: Any) -> float:
    """A finite number inside the interval, which may be unbounded."""
    if math.isfinite(interval.length):
        middle = float(interval.mid)
        return middle if middle in interval else float(interval.left if interval.closed_left else interval.right)
    if math.isfinite(interval.right):
        return float(interval.right - 1 - abs(interval.right))
    return float(interval.left + 1 + abs(interval.left)) if math.isfinite(interval.left) else 0.0


class InputLayout:
    """How the estimator wants its columns.

    Attributes
    ----------
    dtypes
        The categorical type of each input that must come as one.
    single
        The inputs that come in single precision, in which a scaler then rounds.
    sparse
        Whether the table is a sparse matrix.
    smoothing
        The share of the uniform distribution that is mixed into its probabilities.
    raw_scores
        From a table of inputs to the scores, for an estimator that has no ``decision_function`` to give them.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator, first = estimator, first_step(estimator)
        self.n_inputs, self._names = first.n_features_in_, getattr(first, "feature_names_in_", fitted_names(first))
        self.sparse, self.smoothing = False, 0.0
        self.dtypes: dict[int, pd.CategoricalDtype] = {}
        self.single: set[int] = set()
        self.raw_scores: Callable[[Any], Any] | None = None

    def table(self, columns: Mapping[int, Any], n_rows: int) -> Any:
        """The estimator's input with these columns, by position. The others are zero."""
        filled = dict.fromkeys(range(self.n_inputs), np.zeros(n_rows)) | dict(columns)
        filled |= {j: np.asarray(filled[j], dtype=np.float32) for j in self.single - self.dtypes.keys()}
        for j, dtype in self.dtypes.items():
            filled[j] = pd.Categorical.from_codes(dtype.categories.get_indexer(pd.Index(filled[j])), dtype=dtype)
        frame = pd.DataFrame(filled)
        if self.sparse:
            from scipy.sparse import csr_matrix

            return csr_matrix(frame.to_numpy(dtype=np.float64))
        if self._names is None:
            return frame if self.dtypes else frame.to_numpy()
        return frame.set_axis(self._names, axis=1)


class EstimatorInputs:
    """Turns rows over ``domain`` into the estimator's input, and scores them.

    ``values`` has an entry for each variable, in order: the position of its column among the estimator's inputs,
    and the value that stands for each state there.
    """

    def __init__(self, layout: InputLayout, domain: StateSpace, values: dict[int, list[Any]]) -> None:
        self.estimator, self.domain, self._layout = layout.estimator, domain, layout
        self.inputs = list(values)
        self._columns = [(j, name_index(given)) for j, given in values.items()]
        self._states = [pd.Index(states, dtype=object, tupleize_cols=False) for states in domain.states]

    def __call__(self, rows: pd.DataFrame) -> Any:
        """The scores of a frame of states."""
        codes = np.empty((len(self._states), len(rows)), dtype=np.int16)
        for i, states in enumerate(self._states):
            codes[i] = states.get_indexer(pd.Index(rows.iloc[:, i], dtype=object, tupleize_cols=False))
        return self.scores(self.table(codes))

    def table(self, codes: Codes, numbers: Mapping[int, Floats] | None = None) -> Any:
        """The estimator's input for rows of codes. ``numbers`` replaces the columns of some variables, by position."""
        columns = {
            j: numbers[i] if numbers and i in numbers else given.take(codes[i])
            for i, (j, given) in enumerate(self._columns)
        }
        return self._layout.table(columns, codes.shape[1])

    def scores(self, table: Any) -> Any:
        """The estimator's ``decision_function`` of a ``table``, or else its log-probabilities."""
        try:
            if share := self._layout.smoothing:
                chances = self.estimator.predict_proba(table)
                return log((1 - share) * chances + share / chances.shape[1])
            if self._layout.raw_scores is not None:
                return self._layout.raw_scores(table)
            for method in ("decision_function", "predict_joint_log_proba"):
                if hasattr(self.estimator, method):
                    return getattr(self.estimator, method)(table)
            with np.errstate(divide="ignore"):
                if hasattr(self.estimator, "predict_log_proba"):
                    return self.estimator.predict_log_proba(table)
            return log(self.estimator.predict_proba(table))
        except (ValueError, TypeError, IndexError) as error:
            raise InputError(f"The estimator cannot score these states: {error}. Check state_names.") from error

    def potentials(self, codes: Codes, numbers: Mapping[int, Floats] | None = None) -> Floats:
        """The scores of those rows as log-potentials, shaped (classes, rows)."""
        return self.potentials_of(self.table(codes, numbers))

    def potentials_of(self, table: Any) -> Floats:
        """The same for a ``table``."""
        scores = np.asarray(self.scores(table), dtype=np.float64).reshape(table.shape[0], -1).T
        return as_potentials(scores[0], False).T if len(scores) == 1 else scores
