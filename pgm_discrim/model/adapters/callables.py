"""From any function of rows to its terms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pgm_discrim.core import mobius
from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE, SINGLE_TOLERANCE
from pgm_discrim.core.function import DiscriminationFunction, as_potentials, function_over
from pgm_discrim.core.graphs import GraphLike, cliques, read_graph
from pgm_discrim.core.lookup import Layout, distinct, grid
from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError, InputTypeError, NonPositiveError, NotMarkovError
from pgm_discrim.rows.domain import StateNames, StateSpace
from pgm_discrim.support.arguments import as_floats
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

LogOddsOfRows: TypeAlias = Callable[[pd.DataFrame], ArrayLike]

_BLOCK_CELLS = 2**21
"""About how many values, rows times variables, go to the user's function in one call. It bounds the memory used."""
_LEAST_BLOCK_ROWS = 256
"""However many variables there are, a block aims at no fewer rows than this."""
_TEST_ROWS = 512
"""How many random rows test that the terms reproduce the user's function."""


@interruptible
def from_callable(
    fn: LogOddsOfRows,
    state_names: StateNames,
    *,
    graph: GraphLike | None = None,
    classes: Iterable[Hashable] = (-1, 1),
    target: Hashable | None = None,
) -> DiscriminationFunction:
    """Turn any Python function that computes log-odds into a ``DiscriminationFunction``.

    Without a graph, ``fn`` is called on every possible row. With one, it is called only on rows that differ from
    the first states within a single clique, which is enough by Theorem 1. The result is then tested on 512 random
    rows, and a difference raises ``NotMarkovError``; an interaction that shows on few rows can escape that test.

    Parameters
    ----------
    fn
        Maps a DataFrame of complete rows to log-odds: one number per row, or one per row and class.
    state_names
        ``{variable: [state, ...]}`` for every predictor.
    graph
        An undirected graph, or a list of edges, that joins every two predictors that interact in ``fn``.
    classes
        The labels. Of two, the second is the positive class.
    target
        The name of the class variable.

    Returns
    -------
    DiscriminationFunction
        The function, with one term per clique, or a single term if there is no graph.

    References
    ----------
    *Markov Property in Generative Classifiers*, Theorem 1.

    Examples
    --------
    >>> f = pgd.from_callable(lambda d: d["a"] * d["b"] - d["c"], {v: [0, 1] for v in "abc"})
    >>> list(f.interaction_graph().edges)
    [('a', 'b')]
    """
    if not callable(fn):
        raise InputTypeError(f"fn must be a function from a DataFrame to log-odds; got {type(fn).__name__}.")
    blank = DiscriminationFunction(state_names, {}, classes=classes, target=target)
    if graph is None:
        return tabulate(fn, blank, "Pass graph=, so that only its cliques are tabulated")
    coded_graph = read_graph(graph, blank.coded.predictors, blank.target)
    return from_scopes(fn, blank, cliques(coded_graph))


class _Probe:
    """Calls the user's function on rows of codes, and notes the ``precision`` of its answers.

    ``blank`` is a function with no terms, which has the variables and the classes. With ``finite``, an infinite answer
    is refused, and log-potentials are given relative to the first class's.
    """

    def __init__(self, fn: LogOddsOfRows, blank: DiscriminationFunction, *, finite: bool) -> None:
        self._fn = fn
        self._predictors = blank.coded.predictors
        self._n_classes = len(blank.classes)
        self._finite = finite
        self.precision = DOUBLE_TOLERANCE

    def __call__(self, codes: Codes) -> Floats:
        """Log-potentials, shaped (classes, rows). Each different row is asked for once."""
        codes, copies = distinct(codes)
        answer = self._fn(self._predictors.frame(codes, categorical=False))
        if getattr(answer, "dtype", None) == np.float32:
            self.precision = SINGLE_TOLERANCE

        values = as_floats(answer, "the function's answer")
        n_rows = codes.shape[1]
        is_per_class = values.shape == (n_rows, self._n_classes)
        if not is_per_class:
            self._require_log_odds_shape(values, n_rows)
        self._require_numbers(values, codes)

        potentials = as_potentials(values if is_per_class else values.ravel(), is_per_class)
        if self._finite:
            potentials = potentials - potentials[:, :1]
        return potentials[copies].T

    def _require_log_odds_shape(self, values: Floats, n_rows: int) -> None:
        """Raise unless there are two classes, and one number for each row."""
        if self._n_classes <= 2 and values.shape in ((n_rows,), (n_rows, 1)):
            return
        expected = (n_rows,) if self._n_classes == 2 else (n_rows, self._n_classes)
        raise InputError(
            f"For {n_rows} rows and {self._n_classes} classes the function must return shape "
            f"{expected}; got {values.shape}. Check classes=."
        )

    def _require_numbers(self, values: Floats, codes: Codes) -> None:
        """Refuse NaN, and infinities if the answers must be finite, naming the first row that has one."""
        is_refused = ~np.isfinite(values) if self._finite else np.isnan(values)
        is_bad_row = is_refused.reshape(codes.shape[1], -1).any(axis=1)
        if not is_bad_row.any():
            return
        row = int(is_bad_row.argmax())
        error_type = InputError if np.isnan(values[row]).any() else NonPositiveError
        raise error_type(
            f"The function's log-odds are {values[row]} at {self._predictors.row(codes[:, row])!r}. "
            "Smooth its probabilities, so that none is 0 or 1: from_sklearn takes smoothing=."
        )

    def tables(self, scopes: Sequence[Scope], way_out: str) -> list[Table]:
        """For each scope, the function with every other variable at its first state."""
        self._predictors.require_tables(scopes, self._n_classes, way_out)
        layout = Layout(scopes, self._predictors.sizes)
        potentials = np.hstack([self(codes) for codes in _cells_as_rows(scopes, self._predictors)])
        return layout.unpack(potentials)


def _cells_as_rows(scopes: Sequence[Scope], predictors: StateSpace) -> Iterator[Codes]:
    """Every cell of every scope as a row, with the other variables at their first states, in blocks of bounded size."""
    block_rows = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // max(1, len(predictors)))
    pending: list[Codes] = []
    n_pending = 0
    for scope in scopes:
        n_cells = predictors.cells(scope)
        for start in range(0, n_cells, block_rows):
            stop = min(start + block_rows, n_cells)
            rows = np.zeros((len(predictors), stop - start), dtype=np.int16)
            rows[list(scope)] = grid(predictors.shape(scope), start, stop)
            pending.append(rows)
            n_pending += stop - start
            if n_pending >= block_rows:
                yield np.hstack(pending)
                pending = []
                n_pending = 0
    if pending:
        yield np.hstack(pending)


def random_rows(predictors: StateSpace, n_rows: int, rng: np.random.Generator) -> Codes:
    """Rows of codes, with all states equally likely."""
    sizes = np.array(predictors.sizes, dtype=int)
    return rng.integers(sizes[:, None], size=(len(predictors), n_rows)).astype(np.int16)


def tabulate(fn: LogOddsOfRows, blank: DiscriminationFunction, way_out: str) -> DiscriminationFunction:
    """``fn`` as one table over the domain of ``blank``, a function with no terms.

    ``way_out`` is the advice that the error gives if the table is too large.
    """
    probe = _Probe(fn, blank, finite=False)
    all_predictors = tuple(range(len(blank.variables)))
    tables = probe.tables([all_predictors], way_out)
    return function_over(blank.coded.domain, tables, probe.precision)


def from_scopes(fn: LogOddsOfRows, blank: DiscriminationFunction, scopes: Sequence[Scope]) -> DiscriminationFunction:
    """``fn`` as one term per scope, over the domain of ``blank``. Raises if the two differ on random rows."""
    probe = _Probe(fn, blank, finite=True)
    center = blank.coded.predictors.center(None)
    slices = probe.tables([(), *scopes], "Use smaller cliques")
    tables = [mobius.summed(table, center) for table in mobius.coefficients(slices, center, repeated=True)]
    del tables[1]  # The empty slice, whose value has moved to the constant.
    f = function_over(blank.coded.domain, tables, probe.precision)

    test_rows = random_rows(blank.coded.predictors, _TEST_ROWS, np.random.default_rng(0))
    expected = probe(test_rows)
    tol = f.coded.precision * max(1.0, len(scopes) ** 0.5, float(np.abs(expected).max()))
    errors = np.abs(expected - f.coded.scores(test_rows)).max(axis=0)
    if errors.max() > tol:
        interacting = _interacting_variables(probe, f, test_rows[:, errors.argmax()], tol)
        raise _missing_edge_error(f.coded.predictors, interacting, scopes)
    return f


def _interacting_variables(probe: _Probe, f: DiscriminationFunction, row: Codes, tol: float) -> list[int]:
    """The variables of an interaction that f lacks, from a ``row`` on which f differs from the user's function.

    Variables are reset to their first states, one at a time, for as long as the difference remains. Those that
    cannot be reset take part in an interaction that no scope holds.
    """
    while True:
        not_reset = np.flatnonzero(row)
        if not len(not_reset):
            return []
        trials = np.repeat(row[:, None], len(not_reset), axis=1)
        trials[not_reset, np.arange(len(not_reset))] = 0
        errors = np.abs(probe(trials) - f.coded.scores(trials)).max(axis=0)
        if errors.max() <= tol:
            return list(not_reset.tolist())
        row = trials[:, errors.argmax()]


def _missing_edge_error(predictors: StateSpace, interacting: list[int], scopes: Sequence[Scope]) -> InputError:
    """The error that names two of the ``interacting`` variables that share no scope."""
    for i, j in combinations(interacting, 2):
        if not any(i in scope and j in scope for scope in scopes):
            pair = predictors.names((i, j))
            return NotMarkovError(
                f"The function does not fit the graph: {listing(predictors.names(interacting))} interact, "
                f"but {pair!r} are not joined. Add that edge.",
                pair,
            )
    return InputError("The function gave different answers for one row. It must depend on the row alone.")
