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

    State s has ``donors[starts[s]:starts[s + 1]]``. A column that the model leaves out has one state. If it
    ``is_withheld``, its one donor is a placeholder. A column of categories has all its training ``spellings``.
    """

    donors: pd.Series[Any]
    starts: Ints
    is_withheld: bool = False
    spellings: frozenset[Any] | None = None

    @classmethod
    def of(cls, column: pd.Series[Any], codes: Codes, weights: Floats, is_binned: bool) -> RawColumn:
        """A column that the model has, from its rows' codes and weights."""
        spellings = None if is_binned else frozenset(factorized(column[codes >= 0])[1])
        return cls(*donors_by_state(column, codes, weights, is_binned), spellings=spellings)

    @classmethod
    def left_out(cls, column: pd.Series[Any], missing: Mask, weights: Floats) -> RawColumn:
        """A column that the model leaves out. Of identifiers and free text, nothing is kept."""
        codes = np.where(missing, MISSING, 0).astype(np.int16)
        cells = column[~missing & (weights > 0)]
        if len(factorized(cells)[1]) <= 1:
            return cls.of(column, codes, weights, is_binned=False)
        if holds_dates(cells):
            return cls.of(column, codes, weights, is_binned=True)
        return cls(placeholder(cells), np.arange(2), is_withheld=True)

    @property
    def is_discrete(self) -> bool:
        """Whether a state settles the value."""
        return len(self.donors) == len(self.starts) - 1

    def as_in_training(self, cells: pd.Series[Any], matcher: Matcher) -> pd.Series[Any]:
        """The cells, with a new spelling of a state, such as Y for yes, replaced by one that the estimator knows."""
        if self.spellings is None:
            return cells
        picks, values = factorized(cells)
        codes = [MISSING if value in self.spellings else matcher.code(value) for value in values]
        is_new = [code >= 0 and code != matcher.missing for code in codes]
        if not any(is_new):
            return cells
        respelled = [
            self.donors.iloc[self.starts[code]] if new else value
            for value, code, new in zip(values, codes, is_new, strict=True)
        ]
        return pd.Series([*respelled, np.nan], dtype=object).take(picks).set_axis(cells.index)

    def filled(self, column: pd.Series[Any], sources: Ints, missing: Mask, codes: Any, keys: Any) -> pd.Series[Any]:
        """The cells at ``sources``, with a donor for the state in ``codes`` wherever they are ``missing``."""
        used = np.zeros(len(column), dtype=bool)
        used[sources[~missing]] = True
        picks, states = (np.cumsum(used) - 1)[sources], codes[missing]
        counts = np.diff(self.starts).astype(np.uint64)[states]
        picks[missing] = used.sum() + self.starts[states] + ((keys[missing] >> np.uint64(32)) % counts).astype(np.intp)
        return self._before_donors(column[used]).take(picks).reset_index(drop=True)

    def _respelled(self, cells: pd.Series[Any]) -> pd.Series[Any]:
        """Text where training had text, and only there. One "?" in a file makes text of a whole column of numbers."""
        known = self.donors.dropna().astype(object)
        kinds = {isinstance(value, str) for value in known}
        if len(kinds) != 1 or (cells.dtype == self.donors.dtype and cells.dtype != object):
            return cells
        text, (picks, values) = kinds.pop(), factorized(cells)
        odd = [isinstance(value, str) != text and not is_missing(value) for value in values]
        if not any(odd):
            return cells
        spelled = {spelling(value): value for value in known}

        def converted(value: Any) -> Any:
            if (key := spelling(value)) in spelled or text:
                return spelled.get(key, str(value))
            if isinstance(key, Decimal):
                return int(key) if key.is_finite() and key == int(key) else float(key)
            if tidy(value) in MISSING_TEXTS:
                return np.nan
            if (quantity := quantity_of(value)) is not None:
                return quantity.number
            if self.donors.dtype.kind in "iuf":
                raise InputError(
                    f"{self.donors.name!r} holds numbers, but has the value {value!r}. Correct it, or fit with it "
                    "listed in missing_values=."
                )
            return value

        fixed = [converted(value) if own else value for value, own in zip(values, odd, strict=True)]
        return pd.Series([*fixed, np.nan], dtype=object).take(picks)

    def _before_donors(self, cells: pd.Series[Any]) -> pd.Series[Any]:
        """The cells and then the donors, in the training type as far as that changes no value.

        Missing values make integers floats, and booleans objects; and a dict has no types at all.
        """
        donors, dtype = self.donors, self.donors.dtype
        if not len(cells):
            return donors
        cells = self._respelled(cells)
        if isinstance(dtype, pd.CategoricalDtype) and cells.dtype is not dtype:
            cells = cells.astype(object)
            donors = donors.cat.add_categories([own for own in cells.dropna().unique() if own not in dtype.categories])
            cells = cells.astype(donors.dtype)
        elif cells.dtype != dtype and not (cells := cells.infer_objects()).dtype.kind == dtype.kind == "f":
            with contextlib.suppress(TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
                converted, known = cells.astype(dtype), cells.notna()
                same = converted.notna().equals(known) and converted[known].tolist() == cells[known].tolist()
                cells = converted if same or dtype.kind in "fM" else cells
        return pd.concat([cells, donors], ignore_index=True) if len(donors) else cells
