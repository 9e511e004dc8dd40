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
_BYTES_PER_FEATURE = 8  # One-hot columns are dense floats.


class ExternalLearner:
    """A ``Learner`` made from the user's classifier. Its log-odds are kept as they are. A margin is scaled."""

    discriminative = True
    follows_structure = False

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def tune(self, all_rows: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        f, is_margin = _fitted_function(self._estimator, all_rows.seed, all_rows.complete)
        if is_margin:
            f = self._held_out_scale(folds) * f
        if task.must_fit_structure:
            f = within(f, graph_of(all_rows.structure.scopes, all_rows.rows.n_predictors))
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
    domain = rows.domain
    positions = range(rows.n_predictors)
    if not positions:
        raise InputError("Every column was left out, so the estimator has nothing to fit. Pass other columns.")

    model = _seeded_clone(estimator, seed)
    has_encoder = any(isinstance(step, _ENCODERS) for step in unwrapped(model).get_params().values())
    if has_encoder:
        categories = [_encodable_states(domain.states[i]) for i in positions]
    else:
        categories = [list(range(domain.sizes[i])) for i in positions]
    has_text_names = all(isinstance(name, str) for name in domain.predictors.variables)
    names = list(domain.predictors.variables) if has_text_names else list(positions)

    codes = _repeated_by_weight(rows, seed)
    table = pd.DataFrame({name: pd.Index(categories[i]).take(codes[i]) for i, name in enumerate(names)})
    if isinstance(model, CategoricalNB):
        model.set_params(min_categories=np.array(domain.predictors.sizes))
    elif not has_encoder:
        model = make_pipeline(OneHotEncoder(categories=categories, sparse_output=False), model)
    f = from_sklearn(_fit(model, table, domain, codes), state_names=dict(zip(names, categories, strict=True)))

    # The model knows the classes by their labels, in an order of its own, or else by their codes.
    labels = domain.classes if set(f.classes) == set(domain.classes) else range(rows.n_classes)
    if set(f.classes) != set(labels) or f.variables != tuple(names):
        raise InputError("The estimator was fitted on other columns or classes than these. Pass an unfitted one.")
    class_order = [f.classes.index(label) for label in labels]
    terms = [term.holding(term.values[..., class_order]) for term in f.coded.tables]
    return rows.function(terms), f.coded.domain.reading.is_margin


def _seeded_clone(estimator: Any, seed: int) -> Any:
    """A clone in which every ``random_state`` that was None is the seed."""
    model = clone(estimator)
    params = model.get_params()
    if model is not estimator:  # A frozen estimator is its own clone, and must not be changed.
        unseeded = [name for name, value in params.items() if name.endswith("random_state") and value is None]
        model.set_params(**dict.fromkeys(unseeded, seed))
    return model


def _repeated_by_weight(rows: WeightedRows, seed: int) -> Codes:
    """The rows' codes, each repeated by its weight, and shuffled. This serves classifiers that take no weights.

    A fractional weight is rounded up or down at random, so it is exact only for whole weights.
    """
    n_copies = np.random.default_rng(seed).random(len(rows)) + rows.weights
    n_bytes = _BYTES_PER_FEATURE * int(n_copies.sum()) * sum(rows.domain.sizes)
    require_memory(n_bytes, "The rows, repeated by their weights,", "Scale the weights down")
    codes = np.repeat(rows.codes, n_copies.astype(int), axis=1)
    return codes[:, np.random.default_rng(seed).permutation(codes.shape[1])]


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


def _encodable_states(states: tuple[Any, ...]) -> list[Any]:
    """The states if scikit-learn's encoders take them, and otherwise their codes."""
    are_of_one_kind = any(all(isinstance(state, kind) for state in states) for kind in (str, numbers.Real))
    return list(states) if are_of_one_kind else list(range(len(states)))
