"""From drawn states back to the user's own values and types."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.learning.marginalizing.donors import donors_by_state, holds_dates, placeholder
from pgm_discrim.learning.raw_table.gaps import factorized
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.quantities import quantity_of
from pgm_discrim.rows.spelling import MISSING, MISSING_TEXTS, is_missing, spelling, tidy
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask


@dataclass(frozen=True)
class RawColumn:
    """A training column's values for each of its states, to fill missing cells with, as in hot-deck imputation.

    Attributes
    ----------
    donors, starts
        State s has the values ``donors[starts[s]:starts[s + 1]]``. A column that the model leaves out has one state.
    is_withheld
        Whether its one donor is a placeholder, since its values would identify people.
    spellings
        For a column of categories, every way in which training spelled them.
    """

    donors: pd.Series[Any]
    starts: Ints
    is_withheld: bool = False
    spellings: frozenset[Any] | None = None

    @classmethod
    def of(cls, column: pd.Series[Any], codes: Codes, weights: Floats, is_binned: bool) -> RawColumn:
        """The donors of a column that the model has, from its rows' codes and weights."""
        spellings = None
        if not is_binned:
            _, values = factorized(column[codes >= 0])
            spellings = frozenset(values)
        donors, starts = donors_by_state(column, codes, weights, is_binned)
        return cls(donors, starts, spellings=spellings)

    @classmethod
    def left_out(cls, column: pd.Series[Any], missing: Mask, weights: Floats) -> RawColumn:
        """The donors of a column that the model leaves out. Of identifiers and free text, nothing is kept."""
        codes = np.where(missing, MISSING, 0).astype(np.int16)
        cells = column[~missing & (weights > 0)]
        _, values = factorized(cells)
        if len(values) <= 1:
            return cls.of(column, codes, weights, is_binned=False)
        if holds_dates(cells):
            return cls.of(column, codes, weights, is_binned=True)
        return cls(placeholder(cells), starts=np.array([0, 1]), is_withheld=True)

    @property
    def is_discrete(self) -> bool:
        """Whether each state has just one donor, and so settles the value."""
        return len(self.donors) == len(self.starts) - 1

    def as_in_training(self, cells: pd.Series[Any], matcher: Matcher) -> pd.Series[Any]:
        """The cells, with a new spelling of a state, such as Y for yes, replaced by one that the estimator knows."""
        if self.spellings is None:
            return cells
        value_indices, values = factorized(cells)
        replacements = {}
        for position, value in enumerate(values):
            code = MISSING if value in self.spellings else matcher.code(value)
            if code >= 0 and code != matcher.missing:
                replacements[position] = self.donors.iloc[self.starts[code]]
        if not replacements:
            return cells
        respelled = [replacements.get(position, value) for position, value in enumerate(values)]
        return _cells_from(respelled, value_indices).set_axis(cells.index)

    def filled(self, column: pd.Series[Any], sources: Ints, missing: Mask, codes: Any, keys: Any) -> pd.Series[Any]:
        """The cells at ``sources``, with a donor for the state in ``codes`` wherever they are ``missing``.

        ``keys`` has 64 random bits for each of those cells, which choose among its state's donors.
        """
        is_used = np.zeros(len(column), dtype=bool)
        is_used[sources[~missing]] = True

        # ``positions`` index the used cells, which are followed by the donors.
        positions = (np.cumsum(is_used) - 1)[sources]
        states = codes[missing]
        n_donors = np.diff(self.starts).astype(np.uint64)[states]
        high_bits = keys[missing] >> np.uint64(32)
        positions[missing] = is_used.sum() + self.starts[states] + (high_bits % n_donors).astype(np.intp)
        return self._followed_by_donors(column[is_used]).take(positions).reset_index(drop=True)

    def _followed_by_donors(self, cells: pd.Series[Any]) -> pd.Series[Any]:
        """The cells and then the donors, in the training type as far as that changes no value.

        Missing values make integers floats, and booleans objects; and a dict has no types at all.
        """
        donors = self.donors
        dtype = donors.dtype
        if not len(cells):
            return donors

        cells = self._with_text_as_in_training(cells)
        if isinstance(dtype, pd.CategoricalDtype) and cells.dtype is not dtype:
            cells = cells.astype(object)
            new_categories = [value for value in cells.dropna().unique() if value not in dtype.categories]
            donors = donors.cat.add_categories(new_categories)
            cells = cells.astype(donors.dtype)
        elif cells.dtype != dtype:
            cells = _cast_if_safe(cells.infer_objects(), dtype)
        return pd.concat([cells, donors], ignore_index=True) if len(donors) else cells

    def _with_text_as_in_training(self, cells: pd.Series[Any]) -> pd.Series[Any]:
        """The cells as text if training had only text, and as numbers if it had none.

        One "?" in a file makes text of a whole column of numbers.
        """
        training_values = self.donors.dropna().astype(object)
        are_text = {isinstance(value, str) for value in training_values}
        has_training_type = cells.dtype == self.donors.dtype and cells.dtype != object
        if len(are_text) != 1 or has_training_type:
            return cells

        was_text = are_text.pop()
        value_indices, values = factorized(cells)
        are_other_kind = [isinstance(value, str) != was_text and not is_missing(value) for value in values]
        if not any(are_other_kind):
            return cells

        by_spelling = {spelling(value): value for value in training_values}

        def converted(value: Any) -> Any:
            key = spelling(value)
            if key in by_spelling:
                return by_spelling[key]
            return str(value) if was_text else self._number_in(value, key)

        new_values = [
            converted(value) if is_other_kind else value
            for value, is_other_kind in zip(values, are_other_kind, strict=True)
        ]
        return _cells_from(new_values, value_indices)

    def _number_in(self, text: str, key: Decimal | str) -> Any:
        """The number that some text stands for, given its ``spelling``. Other text is refused in a numeric column."""
        if isinstance(key, Decimal):
            is_integer = key.is_finite() and key == int(key)
            return int(key) if is_integer else float(key)
        if tidy(text) in MISSING_TEXTS:
            return np.nan
        quantity = quantity_of(text)
        if quantity is not None:
            return quantity.number
        if self.donors.dtype.kind in "iuf":
            raise InputError(
                f"{self.donors.name!r} holds numbers, but has the value {text!r}. Correct it, or fit with it "
                "listed in missing_values=."
            )
        return text


def _cells_from(values: list[Any], value_indices: Ints) -> pd.Series[Any]:
    """The column of objects for which ``factorized`` would give these indices and values. The index -1 is NaN."""
    return pd.Series([*values, np.nan], dtype=object).take(value_indices)


def _cast_if_safe(cells: pd.Series[Any], dtype: Any) -> pd.Series[Any]:
    """The cells in the training type, if that changes no value or is one of floats or dates. Floats stay floats."""
    if cells.dtype.kind == "f" and dtype.kind == "f":
        return cells
    with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
        cast = cells.astype(dtype)
        is_known = cells.notna()
        is_unchanged = cast.notna().equals(is_known) and cast[is_known].tolist() == cells[is_known].tolist()
        if is_unchanged or dtype.kind in "fM":
            return cast
    return cells
