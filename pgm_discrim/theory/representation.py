"""Whether a structure can make given decisions. Having no forbidden XOR (Corollary 1) is not enough for that."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.graphs import GraphLike
from pgm_discrim.core.lookup import Layout, distinct
from pgm_discrim.errors import InputError, UndecidedError
from pgm_discrim.rows.domain import StateNames
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.rows.spelling import MISSING, sort_key
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Ints
from pgm_discrim.support.linear_programs import Solution, solve_lp
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing, option
from pgm_discrim.theory.capacity import read_space

_NUMBERS_PER_WEIGHT = 16
"""What the memory check allows for each unknown of the linear programme, in floats."""
_LEAST_MARGIN = 0.5
"""The solver is asked for margins of 1. Its solution is rejected unless they all come out above this."""
_ZERO_MULTIPLIER = 1e-11
"""A constraint whose multiplier is at most this is the solver's rounding, and no part of a conflict."""
_RESIDUAL = 1e-9
"""A conflict is accepted only if its constraints cancel to within this."""


@public
@dataclass(frozen=True, eq=False)
class Representation:
    """The answer of ``represent``. It is true when there is a ``function``.

    Attributes
    ----------
    function
        A function on the structure that makes every decision, by a margin of at least 1; or None.
    conflict
        Otherwise, rows of the data that no such function can fit together; or None. With two classes,
        leaving out any one of them makes the rest fit.
    positions
        Where those rows stand in the data, counted from 0.
    """

    function: DiscriminationFunction | None
    conflict: pd.DataFrame | None
    positions: tuple[int, ...] = ()

    def __bool__(self) -> bool:
        return self.function is not None


@interruptible
def represent(
    data: pd.DataFrame,
    labels: Any,
    graph: GraphLike | None = None,
    *,
    scopes: Iterable[Any] | None = None,
    state_names: StateNames | None = None,
    classes: Iterable[Hashable] | None = None,
    time_limit: float = 60.0,
) -> Representation:
    """Decide, by linear programming, whether some function on a structure gives each row its label.

    Parameters
    ----------
    data
        Complete rows. Every column is a predictor, unless ``state_names`` lists them.
    labels
        One label per row, in the rows' order, or the name of the column that holds them.
    graph, scopes
        The structure: a graph over the predictors, or else the variables of each term.
    state_names, classes
        Each predictor's states, and the labels. By default, the sorted values that occur.
    time_limit
        Seconds for each of two linear programmes, one that seeks a function and one that seeks a conflict. If
        neither succeeds, it raises ``UndecidedError``.

    Returns
    -------
    Representation
        True, with such a function, if there is one. Otherwise it holds rows that cannot be fitted together.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 3.4.

    Examples
    --------
    >>> rows = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    >>> len(pgd.represent(rows, [-1, 1, 1, -1], []).conflict)
    4
    >>> pgd.represent(rows, [-1, 1, 1, -1], [("a", "b")]).function.predict(rows)
    array([-1,  1,  1, -1])
    """
    seconds = require_number("time_limit", time_limit)
    data = require_frame(data)
    blank, codes = _read_labelled_rows(data, labels, state_names, classes)
    domain = blank.coded.domain
    n_classes = len(blank.classes)

    _, term_scopes = read_space(graph, scopes, blank.variables)
    domain.predictors.require_tables(term_scopes, _NUMBERS_PER_WEIGHT * n_classes, "Use a graph with smaller cliques")
    layout = Layout([(), *filter(None, term_scopes)], domain.predictors.sizes)

    # A variable that is in no term cannot tell two rows apart, and may be missing.
    unused_variables = [i for i in range(len(blank.variables)) if i not in layout.variables]
    codes[unused_variables] = 0
    if not layout.complete(codes).all() or domain.labels(codes).min() < 0:
        incomplete = domain.names(np.flatnonzero(codes.min(axis=1) < 0).tolist())
        raise InputError(
            f"represent needs complete rows and labels, but {listing(incomplete)} has missing values. Drop those rows."
        )

    rows, copies = distinct(codes)
    conflict = _rows_with_equal_predictors(domain.predictor_codes(rows))
    if conflict is None:
        # The first class's scores are fixed at zero, so its columns are dropped.
        matrix = margin_matrix(layout.design(rows), domain.labels(rows).astype(np.intp), n_classes)
        matrix = matrix[:, layout.size :]
        f, separation = _seek_function(matrix, layout, blank, seconds)
        if f is not None:
            return Representation(f, None)

        constraints, refutation = _seek_conflict(matrix, seconds)
        if constraints is None:
            raise _undecided(separation, refutation, matrix.shape[0], seconds)
        conflict = np.unique(constraints % rows.shape[1])  # Each row has one constraint for each rival class.

    _, first_copies = np.unique(copies, return_index=True)
    positions = np.sort(first_copies[conflict])
    return Representation(None, data.iloc[positions], tuple(positions.tolist()))


def _read_labelled_rows(
    data: pd.DataFrame, labels: Any, state_names: StateNames | None, classes: Iterable[Hashable] | None
) -> tuple[DiscriminationFunction, Codes]:
    """A function with no terms, which carries the variables and classes, and the rows with their labels as codes."""
    target = None
    if not pd.api.types.is_list_like(labels):
        if labels not in data.columns:
            raise InputError(f"labels names the column {labels!r}, which the data does not have.")
        target = labels
        labels = data[target]
        data = data.drop(columns=[target])
    label_column = pd.Series(list(labels), dtype=object)
    if len(label_column) != len(data) or not len(data):
        raise InputError(
            "Expected one or more rows and a label for each; "
            f"got {counted(len(data), 'row')} and {len(label_column):,}."
        )

    if state_names is None:
        state_names = {name: _sorted_values(column) or [0] for name, column in data.items()}
    if classes is None:
        seen_labels = _sorted_values(label_column)
        classes = _with_opposite(seen_labels[0]) if len(seen_labels) == 1 else seen_labels
    blank = DiscriminationFunction(state_names, {}, classes=classes, target=target)

    codes = blank.coded.encoder.rows(data).codes()
    domain = blank.coded.domain
    codes[domain.target] = [
        MISSING if pd.isna(label) is True else domain.code(domain.target, label) for label in label_column
    ]
    return blank, codes


def _sorted_values(column: pd.Series[Any]) -> list[Any]:
    """The different values in a column, without the missing ones."""
    return sorted(column.dropna().unique(), key=sort_key)


def _with_opposite(label: Any) -> tuple[Hashable, Hashable]:
    """Two classes for data that shows only one label: that label and its natural opposite."""
    if isinstance(label, bool | np.bool_):
        return False, True
    if label in (-1, 1):
        return -1, 1
    if label == 0:
        return 0, 1
    return f"not {label}", label


def _rows_with_equal_predictors(rows: Codes) -> Ints | None:
    """The positions of two rows with equal predictors, or None. The caller has merged repeats, so they conflict."""
    _, copies = distinct(rows)
    repeats = np.bincount(copies)
    if repeats.max() <= 1:
        return None
    return np.flatnonzero(copies == repeats.argmax())[:2]


def _seek_function(
    matrix: Any, layout: Layout, blank: DiscriminationFunction, seconds: float
) -> tuple[DiscriminationFunction | None, Solution]:
    """A function under which each row's label leads by at least 1, or None; and how the solver ended.

    ``matrix`` is the ``margin_matrix`` without the first class's columns, as that class's scores are fixed at zero.
    """
    n_margins, n_weights = matrix.shape
    solution = solve_lp(
        np.zeros(n_weights), A_ub=-matrix, b_ub=-np.ones(n_margins), bounds=(None, None), time_limit=seconds
    )
    if solution.x is None:
        return None, solution
    least_margin = (matrix @ solution.x).min()
    if least_margin <= _LEAST_MARGIN:
        return None, solution

    weights = solution.x / min(1.0, least_margin)  # Rounding may have left a margin a little under 1.
    values = np.concatenate([np.zeros(layout.size), weights])
    tables = layout.unpack(values.reshape(len(blank.classes), -1))
    return function_over(blank.coded.domain, tables), solution


def _seek_conflict(matrix: Any, seconds: float) -> tuple[Ints | None, Solution]:
    """The indices of rows of ``matrix`` that no function can satisfy together, or None; and how the solver ended.

    By Farkas's lemma, the margins cannot all be positive exactly when some weighted average of the matrix's rows is
    zero. The rows with positive weight are the conflict. The simplex method ends at a vertex, which makes the
    conflict minimal: without any one of its constraints, the rest can be satisfied.
    """
    from scipy import sparse

    n_margins, n_weights = matrix.shape
    system: Any = sparse.vstack([matrix.T, sparse.csr_array(np.ones((1, n_margins)))])
    goal = np.append(np.zeros(n_weights), 1.0)
    solution = solve_lp(np.zeros(n_margins), A_eq=system, b_eq=goal, method="highs-ds", time_limit=seconds)
    if solution.x is not None:
        multipliers = np.where(solution.x > _ZERO_MULTIPLIER, solution.x, 0.0)
        if np.abs(system @ multipliers - goal).max() < _RESIDUAL:
            return np.flatnonzero(multipliers), solution
    return None, solution


def _undecided(separation: Solution, refutation: Solution, n_margins: int, seconds: float) -> UndecidedError:
    """The error for two programmes that gave no answer that checks out. More time helps only if one was stopped."""
    opening = f"Neither a function nor a conflict was found for {n_margins:,} constraints"
    if "stopped" in (separation.status, refutation.status):
        return UndecidedError(
            f"{opening} in {seconds:g} seconds. Use fewer rows, or allow more time with {option('time_limit')}.",
            {"constraints": n_margins},
        )

    messages = [solution.message.strip() for solution in (separation, refutation) if solution.status == "failed"]
    failure = messages[0] if messages else "Its answers did not check out."
    return UndecidedError(
        f"{opening}, because the solver failed: {failure} More time will not help. Use fewer rows or smaller terms.",
        {"constraints": n_margins, "solver_failure": failure},
    )


def margin_matrix(design: Any, labels: Ints, n_classes: int) -> Any:
    """The sparse matrix that maps a function's table entries to its margins on some labelled rows.

    A margin is the score of a row's own label minus the score of another class, so a row is classified correctly if
    all its margins are positive. ``design`` is ``Layout.design`` of the rows, and ``labels`` are their class codes.

    The matrix has one block of the design's columns per class. Its rows come in groups s = 1, ..., n_classes − 1:
    group s holds every row's margin over the class (label + s) mod n_classes.
    """
    from scipy import sparse

    def scores_of(row_classes: Ints) -> Any:
        """The matrix that maps the table entries to each row's score for one class of its own."""
        return sparse.hstack([sparse.diags_array((row_classes == k) * 1.0) @ design for k in range(n_classes)])

    label_scores = scores_of(labels)
    margins = [label_scores - scores_of((labels + shift) % n_classes) for shift in range(1, n_classes)]
    return sparse.vstack(margins).tocsr()
