"""The classes of a training set, and which rows have none."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from pgm_discrim.errors import InputError, InputTypeError, TooLargeError, warn
from pgm_discrim.learning.raw_table.columns import MOST_DOUBTS_NAMED, lookalikes
from pgm_discrim.learning.raw_table.gaps import training_gaps, weight_of_each
from pgm_discrim.learning.raw_table.typed_cells import commonest_first, usual_spellings
from pgm_discrim.rows.domain import MAX_STATES, class_array, name_index
from pgm_discrim.rows.spelling import BLANKS, is_missing, plain, tidy
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.frames import distinct_values, named_series
from pgm_discrim.support.wording import counted, listing, option

_CHECKED_COPIES = 3  # scikit-learn warns if most labels are unique, so it is shown each class this many times.


def label_column(y: Any, n_rows: int) -> pd.Series[Any]:
    """The labels as a Series, from a column of any library, a list or an array. Masked labels become missing."""
    if y is None:
        raise InputError("The classifier requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(f"y must hold the labels; got the name {y!r}. Pass that column, and drop it from X.")
    column = named_series(y)
    if column is None and isinstance(y, list) and y and not isinstance(y[0], list):
        column = pd.Series(y)
    elif column is None:
        column = pd.Series(column_or_1d(y, warn=True))
        if np.ma.is_masked(y):
            column = column.astype(object).mask(y.mask.ravel())
    if len(column) != n_rows:
        raise InputError(f"X has {counted(n_rows, 'row')} but y has {len(column):,}. Give one label per row.")
    return column


def read_labels(
    y: pd.Series[Any], weights: Floats, missing_values: Collection[Any] | None
) -> tuple[NDArray[Any], NDArray[np.int16]]:
    """The sorted classes, and each row's position among them: -1 where it has no label."""
    try:
        picks, values = distinct_values(y, "y")
    except TypeError as error:
        raise InputTypeError(f"y must hold one label per row, such as text or a whole number: {error}.") from error
    values = list(map(plain, values))
    gaps = training_gaps(missing_values, values)
    unlabelled = [value for value in values if is_missing(value) or value in gaps]
    if missing_values is None:
        _warn_of_missing_words(unlabelled)
    totals = weight_of_each(picks, weights, len(values))
    tally = {value: total for value, total in zip(values, totals, strict=True) if total and value not in unlabelled}
    class_of = _class_of_each_label(tally)
    distinct_classes = set(class_of.values())
    has_gaps = bool(unlabelled) or picks.min() < 0
    if has_gaps and all(isinstance(label, float) and label.is_integer() for label in distinct_classes):
        distinct_classes = set(map(int, distinct_classes))  # Only the missing values made them floats.
    classes = _sorted_classes(distinct_classes)
    position = {label: k for k, label in enumerate(name_index(classes))}
    value_codes = [position.get(class_of.get(value), -1) for value in values]
    row_codes = np.array([*value_codes, -1], np.int16)[picks]  # A pick of -1 takes the last entry.
    return class_array(classes), row_codes


def _warn_of_missing_words(unlabelled: list[Any]) -> None:
    """Warn of the labels that were read as missing, but are words that might name a class."""
    words = [label for label in unlabelled if isinstance(label, str) and tidy(label) not in BLANKS]
    if words:
        warn(
            f"Read the labels {listing(words)} as missing. To choose, list the spellings of a missing value in "
            f"{option('missing_values')}."
        )


def _class_of_each_label(tally: dict[Any, float]) -> dict[Any, Any]:
    """The class of each label in a tally of weights. Labels that differ only in spelling go to the commonest one."""
    by_tidy_text: dict[Any, list[Any]] = {}
    for label in commonest_first(tally):
        by_tidy_text.setdefault(tidy(label) if isinstance(label, str) else label, []).append(label)
    groups = list(by_tidy_text.values())
    merges = [f"{group[1:]!a} as {group[0]!a}" for group in groups if len(group) > 1]
    if merges:
        listed = "; ".join(merges[:MOST_DOUBTS_NAMED])
        warn(f"Read the labels {listed}: they differ only in padding or in Unicode form.")

    group_weights = {group[0]: sum(tally[label] for label in group) for group in groups}
    usual = usual_spellings(group_weights)
    doubts = lookalikes(dict.fromkeys(usual.values()))
    if doubts:
        listed = "; ".join(map(listing, doubts[:MOST_DOUBTS_NAMED]))
        warn(f"Check these labels, which were kept as different classes: {listed}.")
    return {label: usual[group[0]] for group in groups for label in group}


def _sorted_classes(labels: set[Any]) -> list[Any]:
    """The classes in order. Refuses too few, too many, measurements, and labels of several types."""
    if len(labels) < 2:
        shortfall = f"only one class, {listing(labels)}" if labels else "no labels"
        raise InputError(f"A classifier needs at least two classes, but y has {shortfall}.")
    try:
        classes = sorted(labels)
        check_classification_targets(np.repeat(class_array(classes), _CHECKED_COPIES))
    except (TypeError, ValueError) as error:
        if all(isinstance(label, int | float) for label in labels):
            raise InputError(
                f"y holds continuous measurements, such as {listing(sorted(labels), 3)}, and a classifier needs "
                "classes. Bin them first, as with pd.cut(y, [low, cut, high], labels=[...]) or y > cut."
            ) from error
        raise InputError(f"y must hold class labels of one type, such as text or whole numbers. {error}") from error
    if len(classes) > MAX_STATES:
        raise TooLargeError(
            f"y has {len(classes):,} different labels, over the limit of {MAX_STATES:,} classes. Check that it is "
            "not an identifier or a measurement, or group its values."
        )
    return classes
