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
    blank, codes = _read(data, labels, state_names, classes)
    found = read_space(graph, scopes, blank.variables)[1]
    blank.coded.predictors.require_tables(
        found, _NUMBERS_PER_WEIGHT * len(blank.classes), "Use a graph with smaller cliques"
    )
    domain = blank.coded.domain
    layout = Layout([(), *filter(None, found)], blank.coded.predictors.sizes)
    codes[[i for i in range(len(blank.variables)) if i not in layout.variables]] = 0
    if not layout.complete(codes).all() or domain.labels(codes).min() < 0:
        gaps = blank.coded.domain.names(np.flatnonzero(codes.min(axis=1) < 0).tolist())
        raise InputError(
            f"represent needs complete rows and labels, but {listing(gaps)} has missing values. Drop those rows."
        )
    rows, copies = distinct(codes)
    conflict = _twins(domain.predictor_codes(rows))
    if conflict is None:
        matrix = margin_matrix(layout.design(rows), domain.labels(rows).astype(np.intp), len(blank.classes))[
            :, layout.size :
        ]
        f, first = _separate(matrix, layout, blank, seconds)
        if f is not None:
            return Representation(f, None)
        constraints, second = _certificate(matrix, seconds)
        if constraints is None:
            raise _undecided(first, second, matrix.shape[0], seconds)
        conflict = np.unique(constraints % rows.shape[1])
    positions = np.sort(np.unique(copies, return_index=True)[1][conflict])
    return Representation(None, data.iloc[positions], tuple(positions.tolist()))


def _read(
    data: pd.DataFrame, labels: Any, state_names: StateNames | None, classes: Iterable[Hashable] | None
) -> tuple[DiscriminationFunction, Codes]:
    """A function with no terms, which carries the variables and classes, and the rows with their labels as codes."""
    target = None
    if not pd.api.types.is_list_like(labels):
        if labels not in data.columns:
            raise InputError(f"labels names the column {labels!r}, which the data does not have.")
        target, labels, data = labels, data[labels], data.drop(columns=[labels])
    given = pd.Series(list(labels), dtype=object)
    if len(given) != len(data) or not len(data):
        raise InputError(
            f"Expected one or more rows and a label for each; got {counted(len(data), 'row')} and {len(given):,}."
        )
    if state_names is None:
        state_names = {name: sorted(column.dropna().unique(), key=sort_key) or [0] for name, column in data.items()}
    if classes is None:
        seen = sorted(given.dropna().unique(), key=sort_key)
        classes = seen if len(seen) != 1 else _with_opposite(seen[0])
    blank = DiscriminationFunction(state_names, {}, classes=classes, target=target)
    codes = blank.coded.encoder.rows(data).codes()
    domain = blank.coded.domain
    codes[domain.target] = [MISSING if pd.isna(label) is True else domain.code(domain.target, label) for label in given]
    return blank, codes


def _with_opposite(label: Any) -> tuple[Hashable, Hashable]:
    """Two classes for data that shows only one label: that label and its natural opposite."""
    if isinstance(label, bool | np.bool_):
        return False, True
    return (-1, 1) if label in (-1, 1) else (0, 1) if label == 0 else (f"not {label}", label)


def _twins(rows: Codes) -> Ints | None:
    """The positions of two rows with equal predictors, or None. The caller has merged repeats, so they conflict."""
    _, copies = distinct(rows)
    repeats = np.bincount(copies)
    return np.flatnonzero(copies == repeats.argmax())[:2] if repeats.max() > 1 else None


def _separate(
    matrix: Any, layout: Layout, blank: DiscriminationFunction, seconds: float
) -> tuple[DiscriminationFunction | None, Solution]:
    """A function under which each row's label leads by at least 1, or None; and how the solver ended.

    ``matrix`` is the ``margin_matrix`` without the first class's columns, as that class's scores are fixed at zero.
    """
    n_margins, n_weights = matrix.shape
    result = solve_lp(
        np.zeros(n_weights), A_ub=-matrix, b_ub=-np.ones(n_margins), bounds=(None, None), time_limit=seconds
    )
    if result.x is None or (margin := (matrix @ result.x).min()) <= _LEAST_MARGIN:
        return None, result
    values = np.concatenate([np.zeros(layout.size), result.x / min(1.0, margin)])
    return function_over(blank.coded.domain, layout.unpack(values.reshape(len(blank.classes), -1))), result


def _certificate(matrix: Any, seconds: float) -> tuple[Ints | None, Solution]:
    """The indices of rows of ``matrix`` that no function can satisfy together, or None; and how the solver ended.

    By Farkas's lemma, the margins cannot all be positive exactly when some weighted average of the matrix's rows is
    zero. The rows with positive weight are the conflict. The simplex method ends at a vertex, which makes the
    conflict minimal: without any one of its constraints, the rest can be satisfied.
    """
    from scipy import sparse

    n_margins, n_weights = matrix.shape
    system: Any = sparse.vstack([matrix.T, sparse.csr_array(np.ones((1, n_margins)))])
    goal = np.append(np.zeros(n_weights), 1.0)
    result = solve_lp(np.zeros(n_margins), A_eq=system, b_eq=goal, method="highs-ds", time_limit=seconds)
    if result.x is not None:
        weights = np.where(result.x > _ZERO_MULTIPLIER, result.x, 0.0)
        if np.abs(system @ weights - goal).max() < _RESIDUAL:
            return np.flatnonzero(weights), result
    return None, result


def _undecided(first: Solution, second: Solution, n_margins: int, seconds: float) -> UndecidedError:
    """The error for two programmes that gave no answer that checks out. More time helps only if one was stopped."""
    opening = f"Neither a function nor a conflict was found for {n_margins:,} constraints"
    if "stopped" in (first.status, second.status):
        return UndecidedError(
            f"{opening} in {seconds:g} seconds. Use fewer rows, or allow more time with {option('time_limit')}.",
            {"constraints": n_margins},
        )
    failed = [result.message.strip() for result in (first, second) if result.status == "failed"]
    failure = failed[0] if failed else "Its answers did not check out."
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

    def block(chosen: Ints) -> Any:
        return sparse.hstack([sparse.diags_array((chosen == k) * 1.0) @ design for k in range(n_classes)])

    own = block(labels)
    return sparse.vstack([own - block((labels + shift) % n_classes) for shift in range(1, n_classes)]).tocsr()
