"""The first stage of a fit: from a raw table and its labels to weighted rows of codes."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.fitting.screening import require_rows
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.raw_table.columns import Numbers, learn_states, usual_bins
from pgm_discrim.learning.raw_table.labels import label_column, read_labels
from pgm_discrim.learning.raw_table.missingness import informative_columns
from pgm_discrim.learning.raw_table.typed_cells import with_plain_numbers
from pgm_discrim.learning.raw_table.weights import (
    WEIGHT_KINDS,
    are_counts,
    class_factors,
    refuse_frequencies_as_predictor,
    with_mean_one,
)
from pgm_discrim.rows.bins import checked_cuts
from pgm_discrim.rows.domain import Domain, StateSpace, checked_states
from pgm_discrim.rows.encoding import Encoder
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.rows.weights import checked_weights
from pgm_discrim.support.arguments import require_choice
from pgm_discrim.support.arrays import Codes, Mask
from pgm_discrim.support.frames import array_frame, named_frame
from pgm_discrim.support.wording import listing


@dataclass(frozen=True)
class EncodedTable:
    """A training table, ready for the learners.

    Attributes
    ----------
    rows
        The rows of positive weight, over the columns that can help. A row with no label has -1.
    classes
        The labels, as ``classes_``.
    columns
        All the table's columns, in order.
    dropped
        ``{column: reason}`` for those that were left out.
    divisible
        Whether a weight counts copies of its row, which may then go to different folds.
    numbers
        The training values of each column whose bins were learnt.
    """

    rows: WeightedRows
    classes: NDArray[Any]
    columns: list[Any]
    dropped: dict[Any, str]
    divisible: bool
    numbers: Mapping[Hashable, Numbers]


@dataclass(frozen=True)
class TableOptions:
    """The options that say how a raw table is read and weighed, which the estimators share."""

    n_bins: int | None = None
    missing_values: Any = None
    weight_kind: str = "auto"
    bins: Any = None
    class_weight: Any = None
    informative_gaps: Any = ()
    warns_of_dropped: bool = True


def encode_table(X: Any, y: Any, sample_weight: Any, options: TableOptions, sort_by_name: bool = True) -> EncodedTable:
    """Choose the classes and each column's states, and encode the rows with them.

    With ``sort_by_name`` the predictors are sorted, so that a fit's ties and draws do not depend on the columns' order.
    """
    require_choice("weight_kind", options.weight_kind, WEIGHT_KINDS)
    table = as_table(X)
    if not len(table) or not table.shape[1]:
        raise InputError(f"X has no {'columns' if len(table) else 'rows'}. Fitting needs some of each.")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"X has more than one column named {listing(repeated)}. Keep one of each.")
    if isinstance(sample_weight, str | Mapping):
        raise InputError("sample_weight must hold one weight per row. Pass the column itself, or use class_weight=.")
    weights = np.ones(len(table)) if sample_weight is None else checked_weights(sample_weight, len(table))
    require_rows(len(table), bool(weights.any()))
    labels = label_column(y, len(table))
    require_same_order(X, y=y, sample_weight=sample_weight)
    _refuse_labels_among_predictors(table, labels)
    classes, picks = read_labels(labels, weights, options.missing_values)
    if sample_weight is None:
        refuse_frequencies_as_predictor(table, picks)
    counts = are_counts(weights, table, picks, options.weight_kind)
    copies = weights if counts else (weights > 0).astype(np.float64)
    weights = weights if counts else with_mean_one(weights)
    totals = np.bincount(picks + 1, weights, len(classes) + 1)[1:].astype(np.float64)
    weights = weights * np.append(class_factors(options.class_weight, classes, totals), 1.0)[picks]
    bins = {} if options.bins is None else checked_cuts(options.bins, table.columns.tolist())
    n_bins = options.n_bins or usual_bins(copies.sum())
    table, units = with_plain_numbers(table, options.missing_values, bins)
    informative = set(informative_columns(options.informative_gaps, table, copies, options.missing_values))
    predictors, dropped, numbers = learn_states(
        table, copies, n_bins, options.missing_values, bins, options.warns_of_dropped, informative
    )
    if lost := [name for name in dropped if name in informative and dropped[name] != "empty"]:
        warn(
            f"{listing(lost)} has too many different values to be a variable, so it gets no state for a missing "
            f"value. To use its absence, add a column such as X[{lost[0]!r}].notna()."
        )
    if sort_by_name:
        predictors = StateSpace.of(dict(sorted(predictors.state_names().items(), key=_natural)), predictors.reading)
    name = None if labels.name in table.columns else labels.name
    domain = Domain.join(predictors, name, checked_states("classes", classes))
    domain = domain.knowing(units={name: unit for name, unit in units.items() if domain.has(name)})
    codes = _encoded(table, domain, copies > 0)
    codes[domain.target] = picks
    rows = WeightedRows(domain, codes, weights).where(weights > 0)
    return EncodedTable(rows, classes, table.columns.tolist(), dropped, bool((weights == copies).all()), numbers)


def _encoded(table: pd.DataFrame, domain: Domain, used: Mask) -> Codes:
    """The table's codes. Rows that are not ``used`` have had no say in the states, so their cells are not read."""
    codes = np.full((len(domain), len(table)), MISSING, dtype=np.int16)
    codes[:, used] = Encoder(domain).rows(table if used.all() else table[used], on_unknown="missing").codes()
    return codes


def _natural(item: tuple[Hashable, Any]) -> tuple[list[Any], str]:
    """Sorts by a variable's name, with V2 before V10."""
    parts = re.split("([0-9]{1,30})", str(item[0]))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], repr(item[0])


def _refuse_labels_among_predictors(table: pd.DataFrame, labels: pd.Series[Any]) -> None:
    if labels.name in table.columns and labels.equals(table[labels.name]):
        raise InputError(f"X holds the labels themselves, in its column {labels.name!r}. Drop that column.")


def require_same_order(X: Any, **columns: Any) -> None:
    """Refuse a Series whose index is the table's in another order. By position or by index, it could mean either."""
    for name, column in columns.items():
        if not isinstance(X, pd.DataFrame) or not isinstance(column, pd.Series) or column.index.equals(X.index):
            continue
        if len(column) == len(X) and column.index.isin(X.index).all() and X.index.isin(column.index).all():
            raise InputError(
                f"{name} has X's index in another order. To match the rows by index, pass {name}.loc[X.index]. To "
                f"match them by position, pass {name}.to_numpy()."
            )


def as_table(X: Any) -> pd.DataFrame:
    """Any table with named columns as a DataFrame, or else a two-dimensional array as one with numbered columns."""
    if isinstance(X, str | os.PathLike):
        raise InputError(f"X must be a table; got {X!r}. Read a file with read_table first.")
    if sparse.issparse(X):
        raise InputTypeError("Sparse input is not supported. Pass the raw columns, before any one-hot encoding.")
    if (frame := named_frame(X)) is not None:
        return frame
    kind = object if isinstance(X, list | tuple) else None  # NumPy would turn a mixed list's numbers into text.
    try:
        array = check_array(X, dtype=kind, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        raise InputError(str(error)) from error
    return array_frame(X if np.ma.is_masked(X) else array)
