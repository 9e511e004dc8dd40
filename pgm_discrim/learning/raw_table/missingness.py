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
_FEWEST_ROWS, _FOLDS = 10, 5  # A column needs so many rows with a value and without, to be checked on so many folds.
_LEAST_Z, _LEAST_GAIN = (
    3.0,
    0.01,
)  # A column is named if its gain is so many standard errors, and this share of the loss.
_FEWEST_MISSING = 5
_LONGEST_STEP = 3.0  # In a class's score. A step of Newton's method overshoots where a class is rare.


def informative_columns(
    given: Any, table: pd.DataFrame, weights: Floats, missing_values: Collection[Any] | None
) -> list[Hashable]:
    """The columns that ``informative_gaps`` asks for, and that have missing values to learn from."""
    columns = table.columns.tolist()
    if flag := given is None or isinstance(given, bool | np.bool_):
        named = columns if given else []
    else:
        named = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    for name in () if flag else named:
        if name not in columns:
            raise InputError(
                f"{option('informative_gaps')} names {name!r}, which is no column. {suggestion(name, columns)}"
            )
    lacking: dict[Hashable, float] = {name: weights[missing_cells(table[name], missing_values)].sum() for name in named}
    found: list[Hashable] = [name for name in lacking if lacking[name]]
    if rare := [name for name in found if lacking[name] < _FEWEST_MISSING]:
        warn(
            f"Fewer than {_FEWEST_MISSING} training rows lack {listing(rare)}, so what a missing value there says is "
            f"mostly chance. Name only other columns in {option('informative_gaps')}."
        )
    if not flag and (whole := [name for name in named if name not in found]):
        warn(f"No training row lacks {listing(whole)}, so a missing value there gets no state, and is summed out.")
    return found


def warn_of_informative(rows: WeightedRows, divisible: bool, class_scores: Callable[[Evidence], Floats]) -> None:
    """One warning, if on held-out rows it helps a fitted model to know that some column is missing."""
    rows, rng = rows.labelled(), np.random.default_rng(0)
    if rows.codes.min(initial=0) >= 0:
        return
    if divisible or len(rows) > _MOST_ROWS:
        n_rows = int(min(rows.weights.sum() if divisible else len(rows), _MOST_ROWS))
        picked = rows.spread(n_rows, 0.5) if divisible else rng.permutation(len(rows))[:n_rows]
        rows = WeightedRows(rows.domain, rows.codes[:, picked], np.ones(n_rows) if divisible else rows.weights[picked])
    missing, unlabelled = rows.predictor_codes < 0, rows.codes.copy()
    checked = np.flatnonzero(np.minimum(missing.sum(axis=1), (~missing).sum(axis=1)) >= _FEWEST_ROWS)
    if not len(checked):
        return
    rows.domain.labels(unlabelled)[:] = -1
    scores, folds = np.maximum(class_scores(Evidence(unlabelled)), -1e30), rng.permutation(len(rows)) % _FOLDS
    logs = np.maximum(scores - logsumexp(scores, axis=0), -30.0)
    before, found = _held_out_losses(rows, logs, folds, np.zeros(len(rows), dtype=np.intp)), {}
    for i in checked.tolist():
        gains = before - _held_out_losses(rows, logs, folds, missing[i].astype(np.intp))
        if gains.sum() > max(_LEAST_Z * gains.std() * np.sqrt(len(rows)), _LEAST_GAIN * before.sum()):
            found[rows.domain.variables[i]] = gains.sum() / before.sum()
    if found:
        names = sorted(found, key=found.__getitem__, reverse=True)
        warn(
            f"A missing value in {listing(names)} predicts the class: on held-out rows, knowing of it lowers the "
            f"log-loss by up to {found[names[0]]:.0%}. The model sums missing values out, and cannot use that. If "
            f"they will arise in the same way later, name those columns in {option('informative_gaps')}."
        )


def _held_out_losses(rows: WeightedRows, logs: Floats, folds: Ints, groups: Ints) -> Floats:
    """Each row's loss, once each of two groups has shifted its scores by one Newton step on the other folds."""
    chances, cells = np.exp(logs), 2 * folds + groups

    def on_other_folds(values: Floats) -> Floats:
        sums = np.array([np.bincount(cells, own, 2 * _FOLDS) for own in values]).reshape(-1, _FOLDS, 2)
        return np.asarray((sums.sum(axis=1, keepdims=True) - sums).reshape(len(values), -1))

    slopes = on_other_folds(rows.by_class - rows.weights * chances)
    curvatures = on_other_folds(rows.weights * chances * (1 - chances)) * len(logs) / (len(logs) - 1) + 1
    shifted = logs + (slopes / curvatures).clip(-_LONGEST_STEP, _LONGEST_STEP)[:, cells]
    return np.asarray(rows.weights * (logsumexp(shifted, axis=0) - shifted[rows.labels, np.arange(len(rows))]))
