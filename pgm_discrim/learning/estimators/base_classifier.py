"""What the scikit-learn classifiers share: everything but their options and the stages of their fits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule, labels, score_rows
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.errors import InputError, NoSingleModelError
from pgm_discrim.fitting.population import divergences
from pgm_discrim.learning.estimators.fitted import EstimatorSubject, FittedState
from pgm_discrim.learning.raw_table.encoding import EncodedTable, require_same_order
from pgm_discrim.learning.raw_table.gaps import factorized
from pgm_discrim.learning.raw_table.labels import label_column
from pgm_discrim.learning.raw_table.missingness import warn_of_informative
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.subject import Refittable, Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.rows.weights import checked_weights
from pgm_discrim.support.arrays import Codes, Floats, logsumexp, softmax
from pgm_discrim.support.progress import fit_bar
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread

_IMPORTANCE_ROWS = 4000  # They are drawn from the model, since a fitted estimator keeps no training rows.
_MIN_ROWS_PER_MODEL = 200  # AODE's members share those rows, but each gets at least this many.
_LEAST_NATS = 1e-12  # A smaller total importance is rounding.

_Estimator = TypeVar("_Estimator", bound="RawTableClassifier")


class RawLabelScoring(Refittable, ClassifierMixin):  # type: ignore[misc]
    """scikit-learn's ``ClassifierMixin``, for labels in any spelling and rows that have none."""

    def _fitted_domain(self) -> Domain:
        """The variables of the fit, whose class reads the labels. Each classifier gives it."""
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that ``predict`` gets right.

        Parameters
        ----------
        X, y, sample_weight
            As in ``fit``. Rows without a label do not count.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        domain = self._fitted_domain()
        require_same_order(X, y=y, sample_weight=sample_weight)
        decisions = self.predict(X)

        matcher = domain.matchers[domain.target]
        picks, distinct_labels = factorized(label_column(y, len(decisions)))
        # A label that is no class gets a code that no decision has, and so counts as a miss.
        true_codes = np.array([*map(matcher.code, distinct_labels), MISSING])[picks]

        n_rows = len(true_codes)
        weights = np.ones(n_rows) if sample_weight is None else checked_weights(sample_weight, n_rows)
        weights = weights * (true_codes != MISSING)
        if not weights.any():
            raise InputError("No row has a label, so there is nothing to score. Pass rows whose class is known.")

        class_codes = {label: code for code, label in enumerate(domain.classes)}
        decided_codes = [class_codes.get(decision, MISSING) for decision in decisions.tolist()]
        return float(np.average(true_codes == decided_codes, weights=weights))


def finished(table: EncodedTable, state: FittedState, informative_gaps: Any) -> FittedState:
    """A fit in the order of the user's columns, with a warning if ``informative_gaps`` is unset and would help."""
    if informative_gaps is not False and not state.domain.reading.informative:
        warn_of_informative(table.rows, table.divisible, state.class_scores)
    return state.in_column_order()


def record_columns(estimator: Any, columns: list[Any]) -> None:
    """Set scikit-learn's ``n_features_in_``, and ``feature_names_in_`` only if every name is text."""
    estimator.n_features_in_ = len(columns)
    if all(isinstance(name, str) for name in columns):
        estimator.feature_names_in_ = np.array(columns, dtype=object)
    elif hasattr(estimator, "feature_names_in_"):
        del estimator.feature_names_in_


class RawTableClassifier(RawLabelScoring, BaseEstimator):  # type: ignore[misc]
    """A classifier of raw tables whose fit ends in one or more ``MarkovClassifier`` objects."""

    show_progress: bool | None
    informative_gaps: Any = ()  # For the pickles of releases that had no such option.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    @interruptible
    def fit(self: _Estimator, X: Any, y: Any, sample_weight: Any = None) -> _Estimator:
        """Learn f from the labelled rows, then a model that keeps it from all rows.

        Parameters
        ----------
        X
            The raw table: a pandas, polars or Dask DataFrame, a dict of columns, or a two-dimensional array.
        y
            One label per row. A missing value marks a row as unlabelled.
        sample_weight
            One weight per row, read as ``weight_kind`` says.

        Returns
        -------
        estimator
            This estimator. A fit that fails or is interrupted leaves it as it was.
        """
        with one_blas_thread(), fit_bar(self.show_progress):
            table, state = self._fitted(X, y, sample_weight)
            self._adopt(finished(table, state, self.informative_gaps))
        return self

    def _fitted(self, X: Any, y: Any, sample_weight: Any) -> tuple[EncodedTable, FittedState]:
        """Run the stages of the fit, and give the encoded table with the result. Each estimator has its own."""
        raise NotImplementedError

    def _adopt(self, state: FittedState) -> None:
        """Take on a finished fit, or a saved one, all at once."""
        if hasattr(self, "gap_"):
            delattr(self, "gap_")
        self.models_ = state.models
        self.classes_ = state.classes
        self.dropped_ = state.dropped
        self.selection_ = state.selection
        self._columns = state.columns
        self._averaged = state.averaged
        record_columns(self, state.columns)
        self.n_iter_ = max(model.report.n_iter if model.report else 0 for model in state.models)
        if "gap" in state.selection:
            self.gap_ = state.selection["gap"]

    @property
    def _state(self) -> FittedState:
        """The fit, in positions and codes."""
        check_is_fitted(self)
        return FittedState(
            models=self.models_,
            classes=self.classes_,
            columns=self._columns,
            dropped=self.dropped_,
            selection=self.selection_,
            averaged=self._averaged,
            kind=type(self).__name__,
        )

    def __subject__(self, target: Hashable | None) -> Subject:
        return EstimatorSubject(self._state).__subject__(target)

    @property
    def model_(self) -> MarkovClassifier:
        """The fitted ``MarkovClassifier``, for export, ``analyze`` and ``explain``."""
        check_is_fitted(self)
        if self._averaged:
            raise NoSingleModelError(
                "AODE is an average of models and has no single model_. Its members are in models_."
            )
        return self.models_[0]

    @property
    @interruptible
    def feature_importances_(self) -> Floats:
        """Each training column's share of what f relies on. They sum to 1, or are all zero if f is constant.

        A column's part is how far the posterior moves, in nats, when its values are shuffled among the model's own
        rows. Columns that were left out get zero.
        """
        return _column_importances(self._state)

    def predict_proba(self, X: Any, *, virtual_evidence: Any = None) -> Floats:
        """The probability of each class, given each row's observed cells.

        Parameters
        ----------
        X
            Raw rows, with any missing values. A DataFrame's columns are matched by name, and an array's by position.
        virtual_evidence
            As in ``MarkovClassifier.predict_proba``.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, classes), in the order of ``classes_``.
        """
        return np.ascontiguousarray(self._scored(X, softmax, virtual_evidence).T)

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``, without underflow.

        Parameters
        ----------
        X
            Raw rows, with any missing values. A DataFrame's columns are matched by name, and an array's by position.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, classes), in the order of ``classes_``.
        """
        return np.ascontiguousarray(self._scored(X, lambda scores: scores - logsumexp(scores, axis=0)).T)

    def predict(self, X: Any, *, threshold: float | None = None, positive: Hashable | None = None) -> NDArray[Any]:
        """The decision for each row: by default the most probable class. A tie goes to the earlier class.

        Parameters
        ----------
        X
            Raw rows, with any missing values. A DataFrame's columns are matched by name, and an array's by position.
        threshold, positive
            The decision rule, as in ``MarkovClassifier.predict``.

        Returns
        -------
        numpy.ndarray
            One label per row.
        """
        decisions = self._scored(X, DecisionRule.of(self._state.domain, threshold, positive))
        if (decisions >= 0).all():
            return np.asarray(self.classes_[decisions])
        return labels(decisions, self.classes_.tolist())

    def _fitted_domain(self) -> Domain:
        return self._state.domain

    def with_prevalence(
        self, prevalence: Mapping[Any, float] | None = None, *, data: Any = None, sample_weight: Any = None
    ) -> MarkovClassifier:
        """The fitted model, for a population with other shares of the classes.

        Parameters
        ----------
        prevalence, data, sample_weight
            As in ``MarkovClassifier.with_prevalence``. A value unseen in training counts as missing.

        Returns
        -------
        MarkovClassifier
            A new model, which takes the same raw rows.
        """
        on_unknown: Any = "error" if data is None else "missing"
        return self.model_.with_prevalence(prevalence, data=data, sample_weight=sample_weight, on_unknown=on_unknown)

    @interruptible
    def _scored(self, X: Any, convert: Callable[[Floats], NDArray[Any]], virtual_evidence: Any = None) -> NDArray[Any]:
        """What ``convert`` makes of the rows' class scores, which are shaped (classes, rows)."""
        state = self._state
        return score_rows(state, state.rows(X), convert, self.show_progress, virtual_evidence)


def restore_fit(estimator: RawTableClassifier, state: FittedState) -> None:
    """Give a new estimator the fit that a file holds."""
    estimator._adopt(state)  # noqa: SLF001


def _column_importances(state: FittedState) -> Floats:
    """Each training column's share of the permutation importance, averaged over AODE's members."""
    rng = np.random.default_rng(0)
    n_rows = max(_MIN_ROWS_PER_MODEL, _IMPORTANCE_ROWS // len(state.models))
    predictor_nats = sum(
        _shuffled_nats(model.coded.function, model.coded.sample(n_rows, rng)) for model in state.models
    )

    nats_by_name = dict(zip(state.domain.predictors.variables, np.asarray(predictor_nats), strict=True))
    column_nats = np.array([nats_by_name.get(name, 0.0) for name in state.columns])
    if column_nats.sum() > _LEAST_NATS:
        return np.asarray(column_nats / column_nats.sum())
    return np.zeros(len(column_nats))


def _shuffled_nats(f: CodedFunction, codes: Codes) -> Floats:
    """For each predictor, the posterior's mean divergence when each row takes that value from the row before."""
    scores = f.scores(codes)
    nats = np.zeros(f.domain.n_predictors)
    for i, holders in holders_of(f.layout.scopes).items():
        shuffled_column = np.roll(codes[i], 1)
        shuffled_scores = scores.copy()
        for position in holders:  # Only the terms that hold the predictor change.
            table = f.tables[position]
            shuffled_cells = tuple(shuffled_column if j == i else codes[j] for j in table.scope)
            shuffled_scores += table.values[shuffled_cells].T
            shuffled_scores -= table.values[tuple(codes[list(table.scope)])].T
        nats[i] = divergences(scores, shuffled_scores).mean()
    return nats
