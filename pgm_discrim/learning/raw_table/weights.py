"""Telling counts of copies from relative weights.

A count of 3 stands for three observations, so it adds evidence, and its copies may fall in different folds. A survey
or class weight only says how much one observation matters: its scale means nothing, and the row must stay whole.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.learning.raw_table.gaps import factorized
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.spelling import plain
from pgm_discrim.rows.weights import count_columns, refuse_frequencies
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.wording import listing, option

WEIGHT_KINDS = ("auto", "counts", "relative")

_FULL_TABLE = 0.5  # Different rows that cover this share of all possible ones look like a table of frequencies.
_SMALL_TABLE = 100  # Past this many rows, a table of frequencies does not have one count for all rows of a class.
_USUAL_COPIES = 2.0  # Rows of a sparse table seldom recur more often than this on average.


def are_counts(weights: Floats, table: pd.DataFrame, labels: Codes, kind: str) -> bool:
    """Whether the weights are counts of copies: as ``kind`` says, or else by their look, with a warning if unsure."""
    used = weights > 0
    given = weights[used]
    if kind != "auto" or (given == 1).all():
        return kind != "relative"
    if (given != np.round(given)).any():
        return False
    is_frequency_table = _lists_combinations_once(table[used], labels[used])
    one_weight_per_class = (pd.Series(given).groupby(labels[used]).nunique() == 1).all()
    if one_weight_per_class:
        look_like_counts = is_frequency_table and len(given) < _SMALL_TABLE
        is_sure = look_like_counts or len(given) >= _SMALL_TABLE
    else:
        look_like_counts = is_frequency_table or given.min() == 1
        is_sure = is_frequency_table or (look_like_counts and given.mean() < _USUAL_COPIES)
    if not is_sure:
        read_as = "counts of copies" if look_like_counts else "relative weights"
        other_kind = "relative" if look_like_counts else "counts"
        warn(
            f"sample_weight holds whole numbers, which were read as {read_as}. If they are not, pass "
            f"{option('weight_kind', other_kind)}."
        )
    return bool(look_like_counts)


def _lists_combinations_once(table: pd.DataFrame, labels: Codes) -> bool:
    """Whether no labelled row repeats and the rows cover much of what is possible, as in a table of frequencies."""
    columns = [factorized(column)[0] for _, column in table.items()]
    labelled = pd.DataFrame(dict(enumerate([*columns, labels])))
    n_different = len(labelled.drop_duplicates())
    n_possible = math.prod(len(np.unique(column)) for column in columns)
    return n_different == len(labels) and n_different / n_possible >= _FULL_TABLE


def refuse_frequencies_as_predictor(table: pd.DataFrame, labels: Codes) -> None:
    """Refuse a training table that lists most combinations of its columns once, with a count that would be learnt."""
    for j in count_columns(table):
        others = [factorized(column)[0] for k, (_, column) in enumerate(table.items()) if k != j]
        n_possible = len(np.unique(labels)) * math.prod(len(np.unique(column)) for column in others)
        if others and len(table) >= _FULL_TABLE * n_possible:
            labelled = pd.concat([table.reset_index(drop=True), pd.Series(labels, name=object())], axis=1)
            refuse_frequencies(labelled, [j], "take that column out of X, and pass it as sample_weight")


def with_mean_one(weights: Floats) -> Floats:
    """Relative weights, scaled so that the rows that have one weigh as much as they would without. Equal ones are 1."""
    shares = weights / weights.max()
    return np.asarray(shares / shares[shares > 0].mean())


def class_factors(class_weight: Any, classes: NDArray[Any], totals: Floats) -> Floats:
    """The ``class_weight`` option as a factor for each class, such that the classes' ``totals`` keep their sum."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        factors = 1 / totals
    elif isinstance(class_weight, Mapping):
        factors = _listed_factors(class_weight, classes)
    else:
        raise InputTypeError(f'class_weight must be "balanced" or {{label: weight}}; got {class_weight!r}.')
    if not factors.any():
        raise InputError("Every class_weight is zero. Give at least one class a positive weight.")
    factors = factors / factors.max()
    if (factors == 1).all():
        return np.ones(len(classes))
    return np.asarray(factors * totals.sum() / (factors @ totals))


def _listed_factors(class_weight: Mapping[Any, Any], classes: NDArray[Any]) -> Floats:
    """The factor that the user gave each class, and 1 for a class that has none."""
    matcher = Matcher(list(map(plain, classes)))
    unknown = [label for label in class_weight if matcher.code(label) < 0]
    n_matched = len(class_weight) - len(unknown)
    if unknown and n_matched < len(classes):  # A spare label alone is no fault: a rare class may be absent from a fold.
        raise InputError(
            f"class_weight has {listing(unknown)}, but the classes are {listing(map(plain, classes))}. Name those."
        )
    factors = np.ones(len(classes))
    for label, factor in class_weight.items():
        if label not in unknown:
            factors[matcher.code(label)] = require_number(f"class_weight[{label!r}]", factor)
    return factors
