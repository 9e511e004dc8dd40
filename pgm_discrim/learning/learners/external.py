"""A user's scikit-learn classifier as a way to get f from encoded rows."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from pgm_discrim.core.factorization import within
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import graph_of
from pgm_discrim.errors import InputError, warn
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.protocol import Learnt, Task, Tuned
from pgm_discrim.learning.learners.softmax_regression import calibrating_scale
from pgm_discrim.learning.learners.training_set import Fold, TrainingSet
from pgm_discrim.model.adapters.sklearn.conversion import from_sklearn
from pgm_discrim.model.adapters.sklearn.tracing import unwrapped
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Codes
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import listing

_ENCODERS = (OneHotEncoder, OrdinalEncoder, TargetEncoder)


class ExternalLearner:
    """A ``Learner`` made from the user's classifier. Its log-odds are kept as they are. A margin is scaled."""

    discriminative, follows_structure = True, False

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def tune(self, whole: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        f, is_margin = _fitted_function(self._estimator, whole.seed, whole.complete)
        if is_margin:
            f = self._held_out_scale(folds) * f
        if task.must_fit_structure:
            f = within(f, graph_of(whole.structure.scopes, whole.rows.n_predictors))
        return Tuned(lambda _: Learnt(f), [f] * len(folds))

    def _held_out_scale(self, folds: Sequence[Fold]) -> float:
        """The factor that gives the margin the least log-loss on held-out rows, as in Platt's scaling."""
        usable = [fold for fold in folds if fold.training.complete.by_class.any(axis=1).all()]
        if not usable:
            raise InputError(
                "The estimator's score is a margin, and there are too few rows of each class to scale it into "
                "log-odds. Use more rows, or a classifier with predict_proba."
            )
        held_out = [fold.training.completed(fold.held_out) for fold in usable]
        scores = []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The fit on all rows has given them.
            for fold, rows in zip(usable, held_out, strict=True):
                margin, _ = _fitted_function(self._estimator, fold.training.seed, fold.training.complete)
                scores.append(margin.coded.scores(rows.codes))
        return calibrating_scale(scores, held_out)


def _fitted_function(estimator: Any, seed: int, rows: WeightedRows) -> tuple[DiscriminationFunction, bool]:
    """Fit a clone to the rows. Gives its function, and whether that is a margin.

    A pipeline with its own encoder gets the states, under the columns' names. ``CategoricalNB`` gets codes,
    and any other classifier gets one-hot columns.
    """
    domain, n = rows.domain, rows.n_predictors
    if not n:
        raise InputError("Every column was left out, so the estimator has nothing to fit. Pass other columns.")
    model = clone(estimator)
    options = model.get_params()
    if model is not estimator:  # A frozen estimator is its own clone, and must not be changed.
        model.set_params(**{k: seed for k, v in options.items() if k.endswith("random_state") and v is None})
    encodes = any(isinstance(part, _ENCODERS) for part in unwrapped(model).get_params().values())
    values = [_values(domain.states[i]) if encodes else list(range(domain.sizes[i])) for i in range(n)]
    names = (
        list(domain.predictors.variables)
        if all(isinstance(v, str) for v in domain.predictors.variables)
        else list(range(n))
    )
    # Repeating rows serves classifiers that take no weights. It is exact for whole weights.
    copies = np.random.default_rng(seed).random(len(rows)) + rows.weights
    require_memory(
        8 * int(copies.sum()) * sum(domain.sizes), "The rows, repeated by their weights,", "Scale the weights down"
    )
    codes = np.repeat(rows.codes, copies.astype(int), axis=1)
    codes = codes[:, np.random.default_rng(seed).permutation(codes.shape[1])]
    table = pd.DataFrame({name: pd.Index(values[i]).take(codes[i]) for i, name in enumerate(names)})
    if isinstance(model, CategoricalNB):
        model.set_params(min_categories=np.array(domain.predictors.sizes))
    elif not encodes:
        model = make_pipeline(OneHotEncoder(categories=values, sparse_output=False), model)
    f = from_sklearn(_fit(model, table, domain, codes), state_names=dict(zip(names, values, strict=True)))
    # The model knows the classes by their labels, in an order of its own, or else by their codes.
    known = domain.classes if set(f.classes) == set(domain.classes) else range(rows.n_classes)
    if set(f.classes) != set(known) or f.variables != tuple(names):
        raise InputError("The estimator was fitted on other columns or classes than these. Pass an unfitted one.")
    order = [f.classes.index(label) for label in known]
    terms = [term.holding(term.values[..., order]) for term in f.coded.tables]
    return rows.function(terms), f.coded.domain.reading.is_margin


def _fit(model: Any, table: pd.DataFrame, domain: Domain, codes: Codes) -> Any:
    """The model fitted on the user's own labels, which options such as ``class_weight`` refer to.

    Some classifiers, such as XGBoost's, take only the labels 0, 1, ... They get those, with a warning.
    """
    labels = domain.labels(codes)
    try:
        return model.fit(table, domain.class_index.take(labels).to_numpy())
    except ValueError as refusal:
        try:
            model = clone(model).fit(table, labels)
        except ValueError:
            raise refusal from None  # The labels were not the cause.
        warn(
            f"The estimator refused the labels {listing(domain.classes)}, so it was fitted on 0, 1, ... in that "
            f"order, and any option that names a class must use those numbers. It said: {refusal}"
        )
        return model


def _values(states: tuple[Any, ...]) -> list[Any]:
    """The states if scikit-learn's encoders take them, and otherwise their codes."""
    uniform = any(all(isinstance(state, kind) for state in states) for kind in (str, numbers.Real))
    return list(states) if uniform else list(range(len(states)))
