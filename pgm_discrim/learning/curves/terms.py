"""The terms of a regression with curves. Each has a value at each of its knots or cells, linear in its coefficients."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from pgm_discrim.fitting.curve_bins import Sample
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, Scope

Kind = Literal["constant", "main", "bend", "interaction"]
"""What a coefficient does, which decides how hard it is penalised."""


class Term(NamedTuple):
    """One table or curve of f.

    Attributes
    ----------
    scope, knots
        The term's variables; and for a curve, its knots.
    rows
        A sparse matrix from the term's values to its part of each row's score.
    basis
        A sparse matrix from its coefficients to its values.
    kinds
        The kind of each coefficient.
    is_monotone
        Whether the coefficients must not be negative.
    """

    scope: Scope
    knots: Floats | None
    rows: Any
    basis: Any
    kinds: list[Kind]
    is_monotone: bool = False


def table_term(rows: WeightedRows, scope: Scope) -> Term:
    """A free value for each cell of a table, on complete rows."""
    from scipy import sparse

    n_cells = rows.domain.cells(scope)
    kinds_by_size: list[Kind] = ["constant", "main", "interaction"]
    kind = kinds_by_size[min(len(scope), 2)]
    return Term(scope, None, _indicators(rows, scope), sparse.eye_array(n_cells), [kind] * n_cells)


def monotone_steps(rows: WeightedRows, variable: int, direction: int) -> Term:
    """A table over ordered states, which rises from each to the next if ``direction`` is 1, and falls if it is -1.

    A state for a missing value has no place in the order, and gets the first state's value.
    """
    from scipy import sparse

    n_states = rows.domain.sizes[variable]
    n_ordered = n_states - rows.domain.informative[variable]
    basis = np.zeros((n_states, n_ordered - 1))
    basis[:n_ordered] = direction * np.tri(n_ordered, n_ordered - 1, -1)
    kinds: list[Kind] = ["main"] * (n_ordered - 1)
    return Term((variable,), None, _indicators(rows, (variable,)), sparse.csr_array(basis), kinds, is_monotone=True)


def missing_state(rows: WeightedRows, variable: int) -> Term:
    """A value for a variable's last state alone, which stands for a missing value."""
    from scipy import sparse

    basis = sparse.eye_array(rows.domain.sizes[variable], format="csr")[:, [-1]]
    return Term((variable,), None, _indicators(rows, (variable,)), basis, ["main"])


def _indicators(rows: WeightedRows, scope: Scope) -> Any:
    from scipy import sparse

    shape = rows.domain.shape(scope)
    cells = np.ravel_multi_index(tuple(rows.codes[list(scope)]), shape) if scope else np.zeros(len(rows), dtype=np.intp)
    return sparse.csr_array(
        (np.ones(len(rows)), cells, np.arange(len(rows) + 1)), (len(rows), rows.domain.cells(scope))
    )


def curve_term(variable: int, knots: Floats, sample: Sample, numbers: Floats, direction: int) -> Term:
    """A curve with lines between the knots. ``direction`` is 1 if it must rise, -1 if it must fall, and otherwise 0.

    It is the sum of a straight line, a line in the number's rank, and a ramp between each two knots. So a strong
    penalty on the ramps leaves a plain logistic regression, also for a number with a long tail. A row whose number is
    NaN has a state for that, and gets nothing from the curve.
    """
    from scipy import sparse

    has_number = ~np.isnan(numbers)
    positions = np.interp(np.nan_to_num(numbers), knots, np.arange(len(knots)))
    left_knots = np.minimum(positions.astype(np.intp), len(knots) - 2)
    right_shares = positions - left_knots
    entries = np.column_stack([1 - right_shares, right_shares]) * has_number[:, None]
    columns = np.column_stack([left_knots, left_knots + 1])
    rows = sparse.csr_array(
        (entries.ravel(), columns.ravel(), 2 * np.arange(len(numbers) + 1)), (len(numbers), len(knots))
    )

    mid_ranks = np.cumsum(sample.weights) - sample.weights / 2
    ranks = np.interp(knots, sample.values, mid_ranks)
    ramps = np.tri(len(knots), len(knots) - 1, -1)
    basis = np.column_stack([knots / np.abs(knots).max(), ranks, ramps])

    # Each function is centred on the sample, and the two lines get a standard deviation of 1 there.
    at_values = np.column_stack([np.interp(sample.values, knots, function) for function in basis.T])
    means = np.average(at_values, axis=0, weights=sample.weights)
    spreads = np.sqrt(np.average((at_values - means)[:, :2] ** 2, axis=0, weights=sample.weights))
    basis -= means
    basis[:, :2] /= spreads
    kinds: list[Kind] = ["main", "main"]
    kinds += ["bend"] * (len(knots) - 1)
    return Term((variable,), knots, rows, sparse.csr_array(basis * (direction or 1)), kinds, bool(direction))
