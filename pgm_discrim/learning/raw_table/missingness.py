"""Columns in which a missing value tells something: those that the user names, and those that the rows suggest."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, warn
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.raw_table.gaps import missing_cells
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Ints, logsumexp
from pgm_discrim.support.wording import listing, option, suggestion

_MOST_ROWS = 5000  # The check scores at most this many rows, drawn by weight.
_FOLDS = 5  # More folds would leave more rows to learn from, and take longer.
_FEWEST_ROWS = 10  # A column is checked only if so many rows have a value in it, and so many have none.
_LEAST_Z = 3.0  # A column is named only if its gain is so many standard errors, which chance seldom gives.
_LEAST_GAIN = 0.01  # The gain must also be this share of the loss, so that a long table does not warn of a trifle.
_FEWEST_MISSING = 5  # A state for a missing value that is learnt from fewer rows gets a warning.
_LOWEST_SCORE = -1e30  # Stands in for minus infinity, so that a row that rules out every class gives no NaN.
_LOWEST_LOG_PROBABILITY = -30.0  # Bounds the loss of a row whose label the model rules out.
_LONGEST_STEP = 3.0  # In a class's score. A step of Newton's method overshoots where a class is rare.


def informative_columns(
    given: Any, table: pd.DataFrame, weights: Floats, missing_values: Collection[Any] | None
) -> list[Hashable]:
    """The columns that ``informative_gaps`` asks for, and that have missing values to learn from."""
    columns = table.columns.tolist()
    is_switch = given is None or isinstance(given, bool | np.bool_)
    if not is_switch:
        requested = _named_columns(given, columns)
    elif given:
        requested = columns
    else:
        requested = []
    missing_weight = {name: weights[missing_cells(table[name], missing_values)].sum() for name in requested}
    with_gaps: list[Hashable] = [name for name, weight in missing_weight.items() if weight]
    seldom_missing = [name for name in with_gaps if missing_weight[name] < _FEWEST_MISSING]
    if seldom_missing:
        warn(
            f"Fewer than {_FEWEST_MISSING} training rows lack {listing(seldom_missing)}, so what a missing value there "
            f"says is mostly chance. Name only other columns in {option('informative_gaps')}."
        )
    complete = [] if is_switch else [name for name in requested if name not in with_gaps]
    if complete:
        warn(f"No training row lacks {listing(complete)}, so a missing value there gets no state, and is summed out.")
    return with_gaps


def _named_columns(given: Any, columns: list[Any]) -> list[Any]:
    """One name or several as a list. Each must be one of the columns."""
    names = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for name in names:
        if name not in columns:
            raise InputError(
                f"{option('informative_gaps')} names {name!r}, which is no column. {suggestion(name, columns)}"
            )
    return names


def warn_of_informative(rows: WeightedRows, divisible: bool, class_scores: Callable[[Evidence], Floats]) -> None:
    """Give one warning if, on held-out rows, it helps a fitted model to know that some column is missing."""
    rows = rows.labelled()
    if rows.codes.min(initial=0) >= 0:
        return
    rng = np.random.default_rng(0)
    gains = _gains_from_gaps(_rows_to_check(rows, divisible, rng), class_scores, rng)
    if gains:
        names = sorted(gains, key=gains.__getitem__, reverse=True)
        warn(
            f"A missing value in {listing(names)} predicts the class: on held-out rows, knowing of it lowers the "
            f"log-loss by up to {gains[names[0]]:.0%}. The model sums missing values out, and cannot use that. If "
            f"they will arise in the same way later, name those columns in {option('informative_gaps')}."
        )


def _rows_to_check(rows: WeightedRows, divisible: bool, rng: np.random.Generator) -> WeightedRows:
    """At most ``_MOST_ROWS`` rows. If the weights count copies, each copy becomes a row of its own."""
    if divisible:
        n_rows = int(min(rows.weights.sum(), _MOST_ROWS))
        return WeightedRows(rows.domain, rows.codes[:, rows.spread(n_rows, 0.5)], np.ones(n_rows))
    if len(rows) <= _MOST_ROWS:
        return rows
    picked = rng.permutation(len(rows))[:_MOST_ROWS]
    return WeightedRows(rows.domain, rows.codes[:, picked], rows.weights[picked])


def _gains_from_gaps(
    rows: WeightedRows, class_scores: Callable[[Evidence], Floats], rng: np.random.Generator
) -> dict[Hashable, float]:
    """For each column whose missing values clearly predict the class, the share of the log-loss that they save."""
    missing = rows.predictor_codes < 0
    smaller_group = np.minimum(missing.sum(axis=1), (~missing).sum(axis=1))
    checked = np.flatnonzero(smaller_group >= _FEWEST_ROWS)
    if not len(checked):
        return {}
    unlabelled = rows.codes.copy()
    rows.domain.labels(unlabelled)[:] = -1
    scores = np.maximum(class_scores(Evidence(unlabelled)), _LOWEST_SCORE)
    log_probabilities = np.maximum(scores - logsumexp(scores, axis=0), _LOWEST_LOG_PROBABILITY)
    folds = rng.permutation(len(rows)) % _FOLDS
    one_group = np.zeros(len(rows), dtype=np.intp)
    base_losses = _held_out_losses(rows, log_probabilities, folds, one_group)

    saved_shares = {}
    for i in checked.tolist():
        gains = base_losses - _held_out_losses(rows, log_probabilities, folds, missing[i].astype(np.intp))
        beyond_chance = _LEAST_Z * gains.std() * np.sqrt(len(rows))
        worth_naming = _LEAST_GAIN * base_losses.sum()
        if gains.sum() > max(beyond_chance, worth_naming):
            saved_shares[rows.domain.variables[i]] = gains.sum() / base_losses.sum()
    return saved_shares


def _held_out_losses(rows: WeightedRows, log_probabilities: Floats, folds: Ints, groups: Ints) -> Floats:
    """Each row's loss, once each of two groups has shifted its scores by one Newton step on the other folds."""
    n_classes = len(log_probabilities)
    probabilities = np.exp(log_probabilities)
    cells = 2 * folds + groups

    def on_other_folds(values: Floats) -> Floats:
        """For each class and each cell, the sum over the rows of the cell's group that are outside its fold."""
        sums = np.array([np.bincount(cells, of_class, 2 * _FOLDS) for of_class in values]).reshape(-1, _FOLDS, 2)
        return np.asarray((sums.sum(axis=1, keepdims=True) - sums).reshape(n_classes, -1))

    slopes = on_other_folds(rows.by_class - rows.weights * probabilities)
    variances = on_other_folds(rows.weights * probabilities * (1 - probabilities))
    curvatures = variances * n_classes / (n_classes - 1) + 1  # The 1 is a ridge, which keeps an empty group still.
    steps = (slopes / curvatures).clip(-_LONGEST_STEP, _LONGEST_STEP)
    shifted = log_probabilities + steps[:, cells]
    label_scores = shifted[rows.labels, np.arange(len(rows))]
    return np.asarray(rows.weights * (logsumexp(shifted, axis=0) - label_scores))
