"""Each labelled row's answer from a model that was fitted on the other folds."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, PgmDiscrimWarning
from pgm_discrim.evaluation.answers import RowAnswers, answers_of
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Ints
from pgm_discrim.support.wording import option

Refit = Callable[[Ints], Subject]
"""From the positions of a fold's training rows to the model that is fitted on them."""


def cross_validated(
    refit: Refit, domain: Domain, table: pd.DataFrame, labels: Ints, folds: Any, seed: int
) -> RowAnswers:
    """The answers on the findings in ``table``, with the classes in the order of ``domain``."""
    # A class that a fold's training rows lack keeps the probability zero in its held-out rows.
    n_rows = len(labels)
    logs = np.full((domain.n_classes, n_rows), -np.inf)
    probabilities = np.zeros((domain.n_classes, n_rows))
    n_missing = np.zeros(n_rows, dtype=np.intp)
    for training, held_out in _splits(folds, table, labels, seed):
        subject = refit(training)
        fold_classes = [domain.code(domain.target, label) for label in subject.domain.classes]
        with warnings.catch_warnings():  # A rare value is bound to be new to some fold, and nothing can be done.
            warnings.filterwarnings("ignore", "Values unseen in training", PgmDiscrimWarning)
            answers = answers_of(subject, table.iloc[held_out], on_unknown="missing", show_progress=False, assumed={})
        cells = np.ix_(np.array(fold_classes), held_out)
        logs[cells] = answers.logs
        probabilities[cells] = answers.probabilities
        n_missing[held_out] = answers.n_missing
    return RowAnswers(logs, probabilities, n_missing, np.zeros(n_rows, dtype=bool))


def refuse_frozen(estimator: Any) -> None:
    """Raise an error if the estimator is or holds a classifier that a fit leaves as it is."""
    from sklearn.frozen import FrozenEstimator

    parts = [estimator, *estimator.get_params().values()]
    if any(isinstance(part, FrozenEstimator) and hasattr(part, "predict") for part in parts):
        raise InputError(
            "A frozen estimator is not refitted in each fold, so its scores would be no cross-validation. Pass it "
            f"without FrozenEstimator, or leave out {option('folds')} and use rows that it was not trained on."
        )


def _splits(folds: Any, table: pd.DataFrame, labels: Ints, seed: int) -> list[tuple[Ints, Ints]]:
    """The ``folds`` option, checked: the positions of each fold's training rows and of its held-out rows."""
    from sklearn.model_selection import StratifiedKFold, check_cv

    is_number = not hasattr(folds, "split") and not hasattr(folds, "__iter__")
    if is_number:
        largest_class = int(np.bincount(labels).max())
        if require_count("folds", folds, 2) > largest_class:
            raise InputError(f"folds={folds} is more than the {largest_class:,} rows of the largest class. Use fewer.")
        folds = StratifiedKFold(folds, shuffle=True, random_state=seed % 2**32)  # Its seed must fit in 32 bits.
    try:
        splits = list(check_cv(folds).split(table, labels))
    except ValueError as error:
        raise InputError(
            f"folds could not split the rows: {error} For groups, pass list(folds.split(X, y, groups))."
        ) from error

    all_held_out = np.concatenate([held_out for _, held_out in splits])
    if not np.array_equal(np.sort(all_held_out), np.arange(len(labels))):
        raise InputError(
            "folds must hold each labelled row out exactly once, as KFold does. Pass a number, or such a splitter."
        )
    return splits
