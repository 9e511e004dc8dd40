"""``Evidence``: what some rows say, in the one form that inference takes."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope, first_of_each

CLASS = -1
"""The class's key among the potentials. It is also its place in the codes, wherever the predictors end."""


class Potential(NamedTuple):
    """What one variable's finding adds to each row's log-probability, beyond fixing that variable's state.

    An uncertain finding has its own variable as the scope. The scope may also be other variables that share one of the
    model's tables, such as the parents of a test whose exact result is more than its bin. The scale counts.

    Attributes
    ----------
    scope
        The predictors that it depends on. A model's hidden nodes count as predictors that follow the others.
    logs
        The different tables that the rows have. The first axis is over those, and the first of them is all zeros. Then
        comes an axis for each variable of the scope, and last one for the class, of length 1 if that plays no part.
    choices
        Which of the tables each row has. A row without such a finding has 0.
    """

    scope: Scope
    logs: Floats
    choices: Ints

    @staticmethod
    def on_states(variable: int, logs: Floats, choices: Ints) -> Potential:
        """The potential on one predictor or on ``CLASS``. ``logs`` is shaped (tables, states)."""
        if variable == CLASS:
            return Potential((), logs, choices)
        return Potential((variable,), logs[..., None], choices)

    def is_on_states_of(self, variable: Key) -> bool:
        """Whether it depends on this variable alone, as an uncertain finding does."""
        if variable == CLASS:
            return not self.scope
        return self.scope == (variable,) and self.logs.shape[-1] == 1

    @property
    def by_state(self) -> Floats:
        """The ``logs`` of a potential on one variable, shaped (tables, states)."""
        return self.logs.reshape(len(self.logs), -1)


class NumberOf(NamedTuple):
    """The key of the potential that a variable's raw number adds to its bin. An uncertain finding's is the variable."""

    variable: int


Key: TypeAlias = int | NumberOf

_NO_POTENTIALS: Mapping[Key, Potential] = MappingProxyType({})


class Evidence:
    """Some rows' findings: a code for each cell, and log-potentials beside them.

    A potential still counts once its variables have states. So a missing value can be filled in, and the row keeps the
    weight that its uncertain finding gives that state.

    Attributes
    ----------
    codes
        Shaped (variables, rows), with the class last: each cell's state, or ``MISSING``.
    potentials
        An uncertain finding's is under its variable, and a raw number's under ``NumberOf`` its variable.
    """

    __slots__ = ("codes", "potentials")

    def __init__(self, codes: Codes, potentials: Mapping[Key, Potential] = _NO_POTENTIALS) -> None:
        self.codes = codes
        self.potentials = potentials

    @staticmethod
    def blank(n_variables: int, n_rows: int = 1) -> Evidence:
        """Rows without any finding."""
        return Evidence(np.full((n_variables, n_rows), MISSING, dtype=np.int16))

    @staticmethod
    def joined(parts: Sequence[Evidence]) -> Evidence:
        """The rows of all the parts in turn. A variable's potentials must have one scope."""
        if len(parts) == 1:
            return parts[0]
        variables = dict.fromkeys(variable for part in parts for variable in part.potentials)
        potentials = {variable: _joined_potential(parts, variable) for variable in variables}
        return Evidence(np.hstack([part.codes for part in parts]), potentials)

    def __reduce__(self) -> tuple[Any, ...]:
        return Evidence, (self.codes, dict(self.potentials))

    def __len__(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Ints | Sequence[int]) -> Evidence:
        """The rows at these places, which may repeat."""
        choices = {variable: potential.choices.take(rows) for variable, potential in self.potentials.items()}
        return self._with(self.codes.take(rows, axis=1), choices)

    def row(self, place: SupportsIndex) -> Evidence:
        return self.take([operator.index(place)])

    def where(self, rows: Mask) -> Evidence:
        """The chosen rows, without a copy when that is all of them."""
        return self if rows.all() else self.take(np.flatnonzero(rows))

    def with_codes(self, codes: Codes) -> Evidence:
        """Other codes under the same potentials. One row's potentials go to any number of rows."""
        if not self.potentials or codes.shape[1] == len(self):
            return Evidence(codes, self.potentials)
        choices = {
            variable: potential.choices.repeat(codes.shape[1]) for variable, potential in self.potentials.items()
        }
        return self._with(codes, choices)

    def repeated(self, n_rows: int) -> Evidence:
        """So many copies of one row."""
        return self.with_codes(self.codes.repeat(n_rows, axis=1))

    def keeping(self, kept: Mask) -> Evidence:
        """The rows with only the findings in ``kept``, shaped (variables, rows). One row gives one for each column."""
        choices = {key: potential.choices * kept[_variable_of(key)] for key, potential in self.potentials.items()}
        one = np.int16(1)
        return self._with(kept * (self.codes + one) - one, choices)  # MISSING is -1. This is quicker than np.where.

    def _with(self, codes: Codes, choices: Mapping[Key, Ints]) -> Evidence:
        """New rows that choose among the same tables. A potential that none of them has is left out."""
        potentials = {
            variable: self.potentials[variable]._replace(choices=chosen)
            for variable, chosen in choices.items()
            if chosen.any()
        }
        return Evidence(codes, potentials)

    def times(self, variable: int, logs: Floats) -> Evidence:
        """Every row with one more uncertain finding, whose ``logs`` are by the states of a predictor or ``CLASS``."""
        tables = np.zeros((1, len(logs)))
        choices = np.zeros(len(self), dtype=np.intp)
        if variable in self.potentials:
            tables = self.potentials[variable].by_state
            choices = self.potentials[variable].choices
        product = Potential.on_states(variable, np.vstack([tables[:1], tables + logs]), choices + 1)
        return Evidence(self.codes, {**self.potentials, variable: product})

    def on_bins(self) -> Evidence:
        """The rows with each raw number read as its bin alone."""
        kept: dict[Key, Potential] = {
            key: potential for key, potential in self.potentials.items() if not isinstance(key, NumberOf)
        }
        return self if len(kept) == len(self.potentials) else Evidence(self.codes, kept)

    def with_numbers_folded(self) -> Evidence:
        """The rows with each number's potential that is on one variable added to that variable's own.

        The methods of inference take those far more quickly. It is then lost which number said what.
        """
        potentials = dict(self.potentials)
        logs_by_variable: dict[int, Floats] = {}
        for key, potential in self.potentials.items():
            variable = potential.scope[0] if potential.scope else CLASS
            existing = self.potentials.get(variable)
            can_fold = potential.is_on_states_of(variable) and (existing is None or existing.is_on_states_of(variable))
            if isinstance(key, NumberOf) and can_fold:
                row_logs = potentials.pop(key).by_state[potential.choices]
                logs_by_variable[variable] = row_logs + logs_by_variable.get(variable, 0.0)

        for variable, row_logs in logs_by_variable.items():
            if variable in potentials:
                row_logs = row_logs + potentials[variable].by_state[potentials[variable].choices]
            tables = np.vstack([np.zeros(row_logs.shape[1]), row_logs])
            potentials[variable] = Potential.on_states(variable, tables, np.arange(1, len(tables)))
        return Evidence(self.codes, potentials) if logs_by_variable else self

    def without_potential(self, variable: int) -> Evidence:
        return Evidence(self.codes, {other: kept for other, kept in self.potentials.items() if other != variable})

    @property
    def has_potential(self) -> Mask:
        """Which cells have a potential in place of a state, as an uncertain finding has, shaped (variables, rows)."""
        cells = np.zeros(self.codes.shape, dtype=bool)
        for key, potential in self.potentials.items():
            if not isinstance(key, NumberOf):
                cells[key] = potential.choices > 0
        return cells

    @property
    def has_finding(self) -> Mask:
        """Which cells say anything, for certain or not, shaped (variables, rows)."""
        return np.asarray((self.codes != MISSING) | self.has_potential)

    @property
    def joint_potentials(self) -> list[Potential]:
        """The potentials that depend on more than their own variable."""
        return [potential for variable, potential in self.potentials.items() if not potential.is_on_states_of(variable)]

    def fingerprints(self) -> Any:
        """Whole numbers, shaped (any, rows), that are equal for two rows only if their findings are."""
        if not self.potentials:
            return self.codes
        return np.vstack([self.codes, *(potential.choices for potential in self.potentials.values())])

    def distinct(self) -> tuple[Evidence, Ints]:
        """The different rows, and each given row's place among them."""
        firsts, copies = first_of_each(self.fingerprints())
        return self.take(firsts), copies

    def state_weights(self, variables: Sequence[int], sizes: Sequence[int]) -> Floats:
        """What some variables' own findings multiply their states by, shaped (all their states in turn, rows)."""
        starts = np.cumsum(sizes) - sizes
        cells = self.codes[list(variables)].repeat(sizes, axis=0)
        states = np.arange(sum(sizes)) - np.repeat(starts, sizes)
        weights = ((cells == MISSING) | (cells == states[:, None])).astype(np.float64)
        for position, start, size in zip(variables, starts, sizes, strict=True) if self.potentials else ():
            variable = CLASS if position == len(self.codes) - 1 else position
            potential = self.potentials.get(variable)
            if potential is not None and potential.is_on_states_of(variable):
                weights[start : start + size] *= np.exp(potential.by_state[potential.choices].T)
        return np.asarray(weights)

    @property
    def needs_summing(self) -> Mask:
        """Which rows have a potential on a predictor that they lack. For the others, ``looked_up`` will do."""
        rows = np.zeros(len(self), dtype=bool)
        for scope, _, choices in self.potentials.values():
            if scope:
                rows |= (choices > 0) & (self._codes_of(scope) == MISSING).any(axis=0)
        return rows

    def _codes_of(self, scope: Scope) -> Codes:
        """The codes of a potential's variables. A position past the predictors is a hidden node's, which is missing."""
        n_predictors = len(self.codes) - 1
        codes = self.codes.take(scope, axis=0, mode="clip")
        codes[[i >= n_predictors for i in scope]] = MISSING
        return codes

    def looked_up(self, n_classes: int) -> Floats:
        """The potentials' sum at each row's states, shaped (classes, rows).

        A potential on a predictor that the row lacks gives its largest value, which is right only up to a constant.
        """
        total = np.zeros((n_classes, len(self)))
        for scope, logs, choices in self.potentials.values():
            if not scope:
                total += logs.take(choices, axis=0).T
                continue
            states = self._codes_of(scope)
            is_known = (states != MISSING).all(axis=0)
            peaks = logs.reshape(len(logs), -1).max(axis=1)
            total += np.where(is_known, logs[(choices, *states)].T, peaks[choices])
        return total


def _variable_of(key: Key) -> int:
    return key.variable if isinstance(key, NumberOf) else key


def _joined_potential(parts: Sequence[Evidence], variable: Key) -> Potential:
    """One variable's potential over the rows of all the parts, some of which may lack it."""
    scope = next(part.potentials[variable].scope for part in parts if variable in part.potentials)
    tables: list[Floats] = []
    choices = []
    for part in parts:
        potential = part.potentials.get(variable)
        if potential is None:
            choices.append(np.zeros(len(part), dtype=np.intp))
            continue
        n_earlier = sum(map(len, tables))
        choices.append(np.where(potential.choices > 0, potential.choices + n_earlier, 0))
        tables.append(potential.logs)
    return Potential(scope, np.concatenate(tables), np.concatenate(choices))
