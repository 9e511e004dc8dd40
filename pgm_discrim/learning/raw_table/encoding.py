"""The first stage of a fit: from a raw table and its labels to weighted rows of codes."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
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
from pgm_discrim.learning.raw_table.gaps import weight_of_each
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
from pgm_discrim.rows.curves import suit_a_curve
from pgm_discrim.rows.domain import Domain, StateSpace, checked_states
from pgm_discrim.rows.encoding import Encoder
from pgm_discrim.rows.raw_numbers import numbers_in
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.rows.weights import checked_weights
from pgm_discrim.support.arguments import require_choice
from pgm_discrim.support.arrays import Codes, Floats, Mask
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
    raw_numbers
        For each of those columns that can have a curve, the number in each of the ``rows``, or NaN.
    """

    rows: WeightedRows
    classes: NDArray[Any]
    columns: list[Any]
    dropped: dict[Any, str]
    divisible: bool
    numbers: Mapping[Hashable, Numbers]
    raw_numbers: Mapping[Hashable, Floats]

    def distinct(self) -> EncodedTable:
        """The table with equal rows merged and sorted, if weights are counts. A count then acts just as copies do."""
        if not self.divisible:
            return self
        ranks = [np.unique(numbers, return_inverse=True)[1] for numbers in self.raw_numbers.values()]
        cells = np.vstack([self.rows.codes, *ranks])
        order = np.lexsort(cells)
        is_new = np.append(True, np.diff(cells[:, order]).any(axis=0))
        firsts = order[is_new]
        weights = np.add.reduceat(self.rows.weights[order], np.flatnonzero(is_new))
        rows = replace(self.rows.taken(firsts), weights=weights)
        raw_numbers = {name: numbers[firsts] for name, numbers in self.raw_numbers.items()}
        return replace(self, rows=rows, raw_numbers=raw_numbers)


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
    table = _training_table(X)
    given_weights = _row_weights(sample_weight, len(table))
    labels = label_column(y, len(table))
    require_same_order(X, y=y, sample_weight=sample_weight)
    _refuse_labels_among_predictors(table, labels)
    classes, label_codes = read_labels(labels, given_weights, options.missing_values)
    if sample_weight is None:
        refuse_frequencies_as_predictor(table, label_codes)

    # The states are chosen by how many observations each row stands for. Only the fit sees the other weights.
    if are_counts(given_weights, table, label_codes, options.weight_kind):
        copies = given_weights
        weights = given_weights
    else:
        copies = (given_weights > 0).astype(np.float64)
        weights = with_mean_one(given_weights)
    weights = _with_class_weight(weights, options.class_weight, classes, label_codes)

    bins = {} if options.bins is None else checked_cuts(options.bins, table.columns.tolist())
    n_bins = options.n_bins or usual_bins(copies.sum())
    table, units = with_plain_numbers(table, options.missing_values, bins)
    informative = set(informative_columns(options.informative_gaps, table, copies, options.missing_values))
    predictors, dropped, numbers = learn_states(
        table, copies, n_bins, options.missing_values, bins, options.warns_of_dropped, informative
    )
    _warn_of_dropped_informative(dropped, informative)
    if sort_by_name:
        sorted_names = dict(sorted(predictors.state_names().items(), key=_natural_order))
        predictors = StateSpace.of(sorted_names, predictors.reading)

    target_name = None if labels.name in table.columns else labels.name
    domain = Domain.join(predictors, target_name, checked_states("classes", classes))
    domain = domain.knowing(units={name: unit for name, unit in units.items() if domain.has(name)})
    codes = _encoded(table, domain, copies > 0)
    codes[domain.target] = label_codes
    rows = WeightedRows(domain, codes, weights).where(weights > 0)
    raw_numbers = {}
    for name in numbers:
        values, _ = numbers[name]
        if not suit_a_curve(values):
            continue
        i = domain.positions[name]
        is_in_bin = codes[i] != domain.missing_codes[i]
        raw_numbers[name] = np.where(is_in_bin, numbers_in(table[name].array, name), np.nan)[weights > 0]
    divisible = bool((weights == copies).all())
    return EncodedTable(rows, classes, table.columns.tolist(), dropped, divisible, numbers, raw_numbers)


def _training_table(X: Any) -> pd.DataFrame:
    """X as a DataFrame that has rows and columns, and no two columns of one name."""
    table = as_table(X)
    if not len(table) or not table.shape[1]:
        raise InputError(f"X has no {'columns' if len(table) else 'rows'}. Fitting needs some of each.")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()]
        raise InputError(f"X has more than one column named {listing(repeated)}. Keep one of each.")
    return table


def _row_weights(sample_weight: Any, n_rows: int) -> Floats:
    """The user's weight for each row, or ones. At least one must be positive."""
    if isinstance(sample_weight, str | Mapping):
        raise InputError("sample_weight must hold one weight per row. Pass the column itself, or use class_weight=.")
    weights = np.ones(n_rows) if sample_weight is None else checked_weights(sample_weight, n_rows)
    require_rows(n_rows, bool(weights.any()))
    return weights


def _with_class_weight(weights: Floats, class_weight: Any, classes: NDArray[Any], label_codes: Codes) -> Floats:
    """Each row's weight times the factor of its class. A row with no label keeps its weight."""
    class_totals = weight_of_each(label_codes, weights, len(classes))
    factors = np.append(class_factors(class_weight, classes, class_totals), 1.0)  # The code -1 takes the last.
    return np.asarray(weights * factors[label_codes])


def _warn_of_dropped_informative(dropped: Mapping[Hashable, str], informative: Collection[Hashable]) -> None:
    """Warn of columns that were to get a state for a missing value, but were left out."""
    lost = [name for name, reason in dropped.items() if name in informative and reason != "empty"]
    if lost:
        warn(
            f"{listing(lost)} has too many different values to be a variable, so it gets no state for a missing "
            f"value. To use its absence, add a column such as X[{lost[0]!r}].notna()."
        )


def _encoded(table: pd.DataFrame, domain: Domain, used: Mask) -> Codes:
    """The table's codes. Rows that are not ``used`` have had no say in the states, so their cells are not read."""
    codes = np.full((len(domain), len(table)), MISSING, dtype=np.int16)
    used_rows = table if used.all() else table[used]
    codes[:, used] = Encoder(domain).rows(used_rows, on_unknown="missing").codes()
    return codes


def _natural_order(name_and_states: tuple[Hashable, Any]) -> tuple[list[Any], str]:
    """The key that sorts variables by name, with V2 before V10."""
    name, _ = name_and_states
    parts = re.split("([0-9]{1,30})", str(name))  # Text and runs of digits alternate.
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], repr(name)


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
    frame = named_frame(X)
    if frame is not None:
        return frame
    dtype = object if isinstance(X, list | tuple) else None  # NumPy would turn a mixed list's numbers into text.
    try:
        array = check_array(X, dtype=dtype, ensure_all_finite=False, ensure_min_samples=0)
    except ValueError as error:
        raise InputError(str(error)) from error
    return array_frame(X if np.ma.is_masked(X) else array)
