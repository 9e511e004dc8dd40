"""The scikit-learn estimator that keeps any classifier, and averages it over missing values."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.errors import InputError
from pgm_discrim.learning.estimators.base_classifier import RawLabelScoring, finished, record_columns
from pgm_discrim.learning.estimators.boosted_stages import FINE_BINS, fit_boosted
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import seed_of, table_options
from pgm_discrim.learning.marginalizing.agreement import (
    class_order,
    column_order,
    require_probabilities,
    unfitted_copy,
    weight_argument,
)
from pgm_discrim.learning.marginalizing.filler import Filler
from pgm_discrim.learning.marginalizing.marginalizer import Marginalizer, MarginalizingSubject
from pgm_discrim.learning.raw_table.encoding import as_table, encode_table
from pgm_discrim.learning.raw_table.labels import label_column
from pgm_discrim.learning.raw_table.typed_cells import with_plain_numbers
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import Encoder
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Floats, Ints, log
from pgm_discrim.support.progress import fit_bar, report_step
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import listing

_MAX_CELLS = 2**20  # A quarter of the boosted estimator's, which makes draws quicker at little cost in log-loss.
_TRIED_ROWS = 20  # The training rows on which the estimator is tried, so that a mismatch shows in the fit.


@public
class MarginalizingClassifier(RawLabelScoring, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Any classifier, which then takes rows with missing values.

    On a complete row, ``predict_proba`` is the estimator's own. With missing values it is the estimator's mean over
    them, given the observed cells, under a generative model that is learnt as in ``BoostedDiscriminationClassifier``.

    Parameters
    ----------
    estimator
        Anything with ``predict_proba``, such as a forest, a booster or a pipeline. A clone is trained, on rows whose
        missing values are drawn. To keep a fitted one as it is, wrap it in scikit-learn's ``FrozenEstimator``.
    n_draws
        How many fillings of a row the estimator scores. A row that has no more gets them all, and an exact mean. It may
        be changed after fitting.
    random_state
        Makes the generative model and the draws repeat. It does not seed the estimator.
    missing_values, show_progress
        As in ``FixedDiscriminationClassifier``.
    informative_gaps
        Columns whose missing values go to the estimator as they are, since they tell something; or True for all that
        have any in training.

    Attributes
    ----------
    estimator_
        The fitted estimator.
    model_
        The ``MarkovClassifier`` that missing values are drawn from. Its f is its own, and not the estimator's.
    classes_
        The labels, in the estimator's order.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 4.2.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> clf = pgd.MarginalizingClassifier(LogisticRegression(max_iter=500), random_state=0).fit(X, y)
    >>> clf.predict({"petal length (cm)": [1.4, 6.0]}).tolist()
    [0, 2]
    """

    def __init__(
        self,
        estimator: Any,
        *,
        n_draws: int = 16,
        random_state: Any = None,
        missing_values: Collection[Any] | None = None,
        informative_gaps: Collection[Any] | bool = (),
        show_progress: bool | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_draws = n_draws
        self.random_state = random_state
        self.missing_values = missing_values
        self.informative_gaps = informative_gaps
        self.show_progress = show_progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    @interruptible
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> MarginalizingClassifier:
        """Learn the generative model, and then train the estimator unless it is frozen.

        Parameters
        ----------
        X
            The raw table, with any missing values, in the form that the estimator takes.
        y
            One label per row. A row without one serves only the generative model.
        sample_weight
            One weight per row, for both.

        Returns
        -------
        MarginalizingClassifier
            This estimator. A fit that fails or is interrupted leaves it as it was.
        """
        require_probabilities(self.estimator)
        require_count("n_draws", self.n_draws, 1)
        is_frozen = isinstance(self.estimator, FrozenEstimator) or not hasattr(self.estimator, "fit")
        estimator = self.estimator if is_frozen else unfitted_copy(self.estimator)
        weight_keyword = None if is_frozen or sample_weight is None else weight_argument(estimator)
        seed = seed_of(self.random_state)

        table = as_table(X)
        options = replace(table_options(self.get_params(deep=False), FINE_BINS), warns_of_dropped=False)
        encoded = encode_table(X, y, sample_weight, options)
        encoded = replace(encoded, raw_numbers={})  # The model draws bins given bins, so it needs no curves.
        plain_table, _ = with_plain_numbers(table, self.missing_values, ())
        order = None
        if is_frozen:
            order = column_order(estimator, encoded.columns)
            class_order(estimator, encoded.rows.domain)  # This refuses other classes before the long fit.
        elif plain_table is not table:  # The estimator would not read "<5" or "87 mg/dL".
            table = plain_table
            X = table.to_numpy() if isinstance(X, np.ndarray) else table

        with fit_bar(self.show_progress):
            with one_blas_thread():
                binned, state = fit_boosted(encoded, _MAX_CELLS, None, seed)
                state = finished(binned, state, self.informative_gaps)
            weights = np.ones(len(table)) if sample_weight is None else np.asarray(sample_weight, dtype=np.float64)
            filler = Filler(state.models[0], X, table, weights, self.missing_values)
            if order:
                filler.order = order

            with _explaining_missing_values(filler):
                if not is_frozen:
                    report_step("training the estimator")
                    training = _training_rows(filler, X, table, y, seed)
                    fit_params = {weight_keyword: weights[training.positions]} if weight_keyword else {}
                    estimator.fit(training.X, training.y, **fit_params)
                marginalizer = _marginalizer_of(estimator, filler, replace(state, kind=type(self).__name__), seed)
                marginalizer.predict_proba(table[:_TRIED_ROWS], show_progress=False)

        self.estimator_ = estimator
        self.model_ = state.models[0]
        self._fitted = marginalizer
        self.classes_ = np.asarray(getattr(estimator, "classes_", state.classes))
        record_columns(self, state.columns)
        return self

    @property
    def _marginalizer(self) -> Marginalizer:
        """The fit, with the present ``n_draws``."""
        check_is_fitted(self)
        return replace(self._fitted, n_draws=require_count("n_draws", self.n_draws, 1))

    @interruptible
    def predict_proba(self, X: Any) -> Floats:
        """The estimator's probabilities, averaged over each row's missing values.

        A row's draws follow from its own cells, so its answer does not depend on the other rows.

        Parameters
        ----------
        X
            Raw rows, with any missing values. A DataFrame's columns are matched by name, and an array's by position.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, classes), in the order of ``classes_``.
        """
        return self._marginalizer.predict_proba(X, self.show_progress)

    def __subject__(self, target: Hashable | None) -> Subject:
        return MarginalizingSubject(self._marginalizer).__subject__(target)

    def _fitted_domain(self) -> Domain:
        check_is_fitted(self)
        return self.model_.coded.domain

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``.

        Parameters
        ----------
        X
            Raw rows, with any missing values.

        Returns
        -------
        numpy.ndarray
            Shaped (rows, classes), in the order of ``classes_``.
        """
        return log(self.predict_proba(X))

    def predict(self, X: Any, *, threshold: float | None = None, positive: Hashable | None = None) -> NDArray[Any]:
        """The decision for each row, from ``predict_proba``: by default the most probable class.

        Parameters
        ----------
        X
            Raw rows, with any missing values.
        threshold, positive
            The decision rule, as in ``MarkovClassifier.predict``.

        Returns
        -------
        numpy.ndarray
            One label per row.
        """
        rule = DecisionRule.of(self._marginalizer.domain, threshold, positive)
        log_probabilities = self.predict_log_proba(X)
        if np.isnan(log_probabilities).any():
            raise InputError("The estimator gave NaN as a probability, so there is no decision. See predict_proba.")
        return self.classes_[rule(log_probabilities.T)]


class _EstimatorRows(NamedTuple):
    """What the user's estimator is trained on, and the ``positions`` of those rows in the user's table."""

    X: Any
    y: Any
    positions: Ints


def _training_rows(filler: Filler, X: Any, table: pd.DataFrame, y: Any, seed: int) -> _EstimatorRows:
    """The labelled rows, with their missing values drawn. Complete data goes to the estimator untouched."""
    domain = filler.model.domain
    labels = label_column(y, len(table))
    label_frame = labels.to_frame().set_axis([domain.target_name], axis=1)
    label_rows = Encoder(domain).rows(label_frame, variables=(), labels=True, on_unknown="missing")
    label_codes = domain.labels(label_rows.codes())
    labelled = np.flatnonzero(label_codes >= 0)

    (block,) = filler.blocks(filler.rows(table), len(table))
    if labels.iloc[labelled].nunique() > domain.n_classes:  # Some classes have several spellings.
        labels = pd.Series(domain.class_index.take(label_codes), labels.index, name=labels.name)

    is_complete = len(labelled) == len(table) and not block.missing.any()
    if not (is_complete and isinstance(X, pd.DataFrame | np.ndarray)):
        labels = labels.iloc[labelled].reset_index(drop=True).infer_objects()
        X = filler.imputed(block.taken(labelled), label_codes[labelled], seed)
    return _EstimatorRows(X, labels if isinstance(y, pd.Series) else labels.to_numpy(), labelled)


def _marginalizer_of(estimator: Any, filler: Filler, state: FittedState, seed: int) -> Marginalizer:
    """A fitted estimator's marginalizer, with the classes in that estimator's order. It makes one draw a row."""
    classes = [state.domain.classes[code] for code in class_order(estimator, state.domain)]
    domain = Domain.join(filler.domain.predictors, state.domain.target_name, classes)
    return Marginalizer(estimator, filler, domain, state.table, n_draws=1, seed=seed)


@contextmanager
def _explaining_missing_values(filler: Filler) -> Iterator[None]:
    """Add to an estimator's refusal that it was given missing values, and why."""
    try:
        yield
    except (ValueError, TypeError) as error:
        informative = filler.model.domain.reading.informative
        if isinstance(error, InputError) or not (filler.empty or informative):
            raise
        if filler.empty:
            cause = f"{listing(filler.empty)} has no value in any training row, so nothing can be drawn for it. Drop it"
        else:
            cause = f"It gets the missing values of {listing(informative)} as they are. Leave out informative_gaps="
        raise InputError(
            f"The estimator refused the rows. {cause}, or use an estimator that takes NaN. It said: {error}"
        ) from error
