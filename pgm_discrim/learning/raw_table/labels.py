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
from pgm_discrim.learning.raw_table.columns import lookalikes
from pgm_discrim.learning.raw_table.gaps import training_gaps
from pgm_discrim.learning.raw_table.typed_cells import usual_spellings
from pgm_discrim.rows.domain import MAX_STATES, class_array, name_index
from pgm_discrim.rows.spelling import BLANKS, is_missing, plain, tidy
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.frames import distinct_values, named_series
from pgm_discrim.support.wording import counted, listing, option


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
        column = column.astype(object).mask(y.mask.ravel()) if np.ma.is_masked(y) else column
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
    if missing_values is None and (words := [v for v in unlabelled if isinstance(v, str) and tidy(v) not in BLANKS]):
        warn(
            f"Read the labels {listing(words)} as missing. To choose, list the spellings of a missing value in "
            f"{option('missing_values')}."
        )
    totals = np.bincount(picks + 1, weights, len(values) + 1)[1:]
    meant = _meant({v: total for v, total in zip(values, totals, strict=True) if total and v not in unlabelled})
    kept = set(meant.values())
    if (unlabelled or picks.min() < 0) and all(isinstance(v, float) and v.is_integer() for v in kept):
        kept = set(map(int, kept))  # Only the missing values made them floats.
    classes = _sorted_classes(kept)
    position = {label: k for k, label in enumerate(name_index(classes))}
    return class_array(classes), np.array([*(position.get(meant.get(v), -1) for v in values), -1], np.int16)[picks]


def _meant(totals: dict[Any, float]) -> dict[Any, Any]:
    """The class of each label. Those that differ only in spelling go to the commonest one."""
    groups: dict[Any, list[Any]] = {}
    for value in sorted(totals, key=lambda value: (-totals[value], len(str(value)), str(value))):
        groups.setdefault(tidy(value) if isinstance(value, str) else value, []).append(value)
    if merged := [f"{group[1:]!a} as {group[0]!a}" for group in groups.values() if len(group) > 1]:
        warn(f"Read the labels {'; '.join(merged[:8])}: they differ only in padding or in Unicode form.")
    usual = usual_spellings({group[0]: sum(map(totals.__getitem__, group)) for group in groups.values()})
    if doubts := lookalikes(dict.fromkeys(usual.values())):
        warn(f"Check these labels, which were kept as different classes: {'; '.join(map(listing, doubts[:8]))}.")
    return {value: usual[group[0]] for group in groups.values() for value in group}


def _sorted_classes(labels: set[Any]) -> list[Any]:
    if len(labels) < 2:
        found = f"only one class, {listing(labels)}" if labels else "no labels"
        raise InputError(f"A classifier needs at least two classes, but y has {found}.")
    try:
        classes = sorted(labels)
        check_classification_targets(np.repeat(class_array(classes), 3))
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
