"""From the raw numbers in a user's column to the potential that they add to their bins."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError
from pgm_discrim.rows.curve_kernels import fill_curve_logs
from pgm_discrim.rows.curves import LARGEST_NUMBER
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.evidence import Potential
from pgm_discrim.rows.number_terms import CurveTerm, NumberTerm
from pgm_discrim.rows.quantities import quantity_of
from pgm_discrim.support.arrays import Codes, Floats
from pgm_discrim.support.frames import distinct_values

_SINGLE_ROUNDING = 1e-6  # More than the relative error of a float32.


def numbers_in(cells: Any, name: Hashable) -> Floats:
    """The number in each cell, or NaN where there is none, as for a cell that names a bin.

    A limit such as "<5" counts as its number, as it does in training.
    """
    if isinstance(cells, pd.arrays.NumpyExtensionArray):
        cells = cells.to_numpy()
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf":
        return cells.astype(np.float64, copy=False)
    if cells.dtype.kind in "iufb":
        return np.asarray(pd.array(cells, copy=False).to_numpy(dtype=np.float64, na_value=np.nan))
    try:
        value_indices, values = distinct_values(cells, name)
    except TypeError:  # Cells that cannot be hashed, such as uncertain findings, are read one by one.
        value_indices = np.arange(len(cells))
        values = cells
    return np.array([*map(_number_in, values), np.nan])[value_indices]  # The last is for a missing cell, at index -1.


def _number_in(cell: Any) -> float:
    quantity = quantity_of(cell)
    if quantity is not None:
        return quantity.number
    try:
        return float(cell)  # Such as a database's Decimal, or the text "Infinity".
    except (TypeError, ValueError, OverflowError):
        return np.nan


class PlacedTerm:
    """A ``NumberTerm``, with its parents found among one domain's variables.

    Attributes
    ----------
    scope
        The positions of its parents but the class.
    columns
        The term's column for each cell of a table over the scope, with a last axis for the class. That axis has length
        1 if the class is no parent.
    """

    def __init__(self, domain: Domain, variable: int, term: NumberTerm) -> None:
        self.term = term
        self._n_bins = len(term.bin_logs)
        columns = np.arange(term.bin_logs.shape[1]).reshape([len(states) for states in term.parent_states])
        positions = []
        for axis, (parent, states) in enumerate(zip(term.parents, term.parent_states, strict=True)):
            if not domain.has(parent):
                raise InputError(
                    f"The numbers of {domain.variables[variable]!r} depend on {parent!r}, which the model lacks. Use "
                    "MarkovClassifier.from_pgmpy on the whole network."
                )
            positions.append(domain.positions[parent])
            columns = columns.take([states.index(state) for state in domain.states[positions[-1]]], axis)

        columns = columns.transpose(np.argsort(positions))  # The class has the last position.
        self.scope = tuple(sorted(i for i in positions if i != domain.target))
        self.columns = columns if domain.target in positions else columns[..., None]
        self._is_in_order = np.array_equal(self.columns.ravel(), np.arange(term.bin_logs.shape[1]))

    def potential(self, numbers: Floats, bins: Codes) -> Potential | None:
        """The potential of some rows' numbers, which lie in these bins; or None if no row has a number."""
        rows = np.flatnonzero((bins >= 0) & (bins < self._n_bins) & ~np.isnan(numbers))
        if not len(rows):
            return None
        choices = np.zeros(len(numbers), dtype=np.intp)
        choices[rows] = np.arange(1, len(rows) + 1)

        log_factors = self.term.log_factors(numbers[rows], bins[rows].astype(np.intp))
        logs = np.zeros((len(rows) + 1, self.columns.size))
        logs[1:] = log_factors if self._is_in_order else log_factors[:, self.columns.ravel()]
        return Potential(self.scope, logs.reshape(len(logs), *self.columns.shape), choices)


class _PlacedCurve(PlacedTerm):
    """A curve, whose potential a kernel works out several times as fast as SciPy does."""

    def __init__(self, domain: Domain, variable: int, term: CurveTerm) -> None:
        super().__init__(domain, variable, term)
        curve = term.curve
        columns = self.columns.ravel()
        # A number of single precision may lie just outside the bin that it is written to be in.
        ends = np.array([(span.left, span.right) for span in domain.matchers[variable].intervals.values()], dtype=float)
        ends += _SINGLE_ROUNDING * np.abs(ends.clip(-LARGEST_NUMBER, LARGEST_NUMBER)) * [-1, 1]
        bin_pieces = np.searchsorted(curve.knots[1:-1], ends, side="right")
        coefficients = np.ascontiguousarray(curve.coefficients[..., columns].transpose(1, 2, 0))
        self._arrays = (curve.knots, bin_pieces, coefficients, np.ascontiguousarray(term.bin_logs[:, columns]))

    def potential(self, numbers: Floats, bins: Codes) -> Potential | None:
        logs = np.empty((len(numbers) + 1, self.columns.size))
        logs[0] = 0.0
        choices = np.empty(len(numbers), dtype=np.intp)
        numbers = np.require(numbers, requirements=["C", "W"])  # So that the kernel is compiled once.
        n_numbers = fill_curve_logs(numbers, bins, *self._arrays, logs, choices)
        if not n_numbers:
            return None
        return Potential(self.scope, logs[: n_numbers + 1].reshape(-1, *self.columns.shape), choices)


def placed_terms(domain: Domain) -> dict[int, PlacedTerm]:
    """The term of each of a domain's predictors that has one."""
    terms = domain.reading.numbers
    whole = with_hidden_nodes(domain)
    return {i: _placed(whole, i, terms[name]) for i, name in enumerate(domain.predictors.variables) if name in terms}


def _placed(domain: Domain, variable: int, term: NumberTerm) -> PlacedTerm:
    return _PlacedCurve(domain, variable, term) if isinstance(term, CurveTerm) else PlacedTerm(domain, variable, term)


def with_hidden_nodes(domain: Domain) -> Domain:
    """The domain in which the potentials of raw numbers have their scopes: any hidden nodes follow the predictors."""
    hidden = domain.reading.hidden
    if not hidden:
        return domain
    visible = domain.predictors
    space = StateSpace((*visible.variables, *hidden), (*visible.states, *hidden.values()))
    return Domain.join(space, domain.target_name, domain.classes)
