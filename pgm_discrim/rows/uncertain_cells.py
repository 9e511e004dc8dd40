"""From the uncertain findings in a column, such as a ``Likelihood`` or ``"mild|severe"``, to codes and a potential."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import CLASS, Potential
from pgm_discrim.rows.likelihoods import Likelihood
from pgm_discrim.rows.spelling import MISSING, UNKNOWN
from pgm_discrim.support.arrays import Codes, Floats, Ints, log
from pgm_discrim.support.frames import distinct_values
from pgm_discrim.support.limits import require_memory

_BYTES_PER_WEIGHT = 64  # A weight as a Python float in a list, and then in four arrays.


class UncertainCells:
    """The different uncertain findings of one variable, as they are read."""

    def __init__(self, domain: Domain, position: int, n_cells: int) -> None:
        """``n_cells`` is how many cells may be read."""
        self._domain = domain
        self._position = position
        self._size = domain.sizes[position]
        require_memory(_BYTES_PER_WEIGHT * self._size * n_cells, "The uncertain findings", "Pass fewer rows at a time")
        self._weights = [[1.0] * self._size]
        self._codes: dict[tuple[Hashable, type], int] = {}

    def read(self, cell: Any) -> int:
        """The number of the cell's finding, from 1 on; or 0 if the cell is no uncertain finding."""
        weights = self._of_likelihood(cell) if isinstance(cell, Likelihood) else self._of_text(cell)
        if weights is None:
            return 0
        self._weights.append(weights)
        return len(self._weights) - 1

    @property
    def logs(self) -> Floats:
        """Each finding's logarithms, shaped (findings, states). Only their ratios matter, so each has a peak of 0."""
        weights = np.array(self._weights)
        return log(weights / weights.max(axis=1, keepdims=True))

    def encoded(self, findings: Ints) -> tuple[Codes, Potential]:
        """The codes and the potential of rows with the findings of these numbers.

        A finding that allows one state becomes that state, and one that favours none becomes a missing value.
        """
        logs = self.logs
        is_certain = np.count_nonzero(logs > -np.inf, axis=1) == 1
        says_nothing = logs.min(axis=1) == 0
        codes = np.where(is_certain, logs.argmax(axis=1), MISSING).astype(np.int16)
        choices = np.where(is_certain | says_nothing, 0, np.arange(len(logs)))
        variable = CLASS if self._position == self._domain.target else self._position
        return codes[findings], Potential.on_states(variable, logs, choices[findings])

    def _of_text(self, cell: Any) -> list[float] | None:
        """The weights of text that lists states, as ``"mild|severe"`` does, or spans some, as ``"<50"`` may."""
        if not isinstance(cell, str):
            return None
        matcher = self._domain.matchers[self._position]
        states = set(map(matcher.code, cell.split("|")) if "|" in cell else matcher.spanned(cell))
        if min(states, default=UNKNOWN) < 0:
            return None
        return [float(state in states) for state in range(self._size)]

    def _of_likelihood(self, finding: Likelihood) -> list[float]:
        name = self._domain.variables[self._position]
        weights = [finding.others] * self._size
        if self._domain.informative[self._position]:
            weights[-1] = 0.0  # A finding of any kind is not a missing value.
        weight_of_code: dict[int, float] = {}
        for state, weight in finding.weights.items():
            code = self._code(state)
            if weight_of_code.setdefault(code, weight) != weight:
                twice = self._domain.states[self._position][code]
                raise InputError(f"{finding!r} gives two weights to {twice!r} of {name!r}. Keep one.")
            weights[code] = weight
        if not any(weights):
            raise InputError(f"{finding!r} rules out every state of {name!r}. Leave some state possible.")
        return weights

    def _code(self, state: Hashable) -> int:
        key = (state, type(state))  # Since 1 equals True.
        if key not in self._codes:
            self._codes[key] = self._domain.code(self._position, state)
        return self._codes[key]


def class_potential(domain: Domain, cells: Any) -> Potential | None:
    """The uncertain findings in the class's column, if it has any. A plain state there is passed over."""
    if cells.dtype.kind in "iufbM":
        return None
    try:
        value_indices, values = distinct_values(cells, domain.target_name)
    except TypeError:  # Cells that cannot be hashed are no findings.
        return None
    uncertain = [k for k, value in enumerate(values) if _may_be_uncertain(domain, value)]
    if not uncertain:
        return None

    reader = UncertainCells(domain, domain.target, len(uncertain))
    findings = np.zeros(len(values) + 1, dtype=np.intp)  # The last is for a missing cell, whose index is -1.
    findings[uncertain] = [reader.read(values[k]) for k in uncertain]
    logs = reader.logs
    return None if logs.min() == 0 else Potential.on_states(CLASS, logs, findings[value_indices])


def _may_be_uncertain(domain: Domain, value: Any) -> bool:
    if isinstance(value, str):
        return "|" in value and domain.matchers[domain.target].code(value) == UNKNOWN
    return isinstance(value, Likelihood)
