"""From any function of rows to its terms."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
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
    return from_scopes(fn, blank, cliques(read_graph(graph, blank.coded.predictors, blank.target)))


class _Probe:
    """Calls the user's function on rows of codes, and notes the precision of its answers."""

    def __init__(self, fn: LogOddsOfRows, blank: DiscriminationFunction, *, finite: bool) -> None:
        self._fn, self._domain, self._depth, self._finite = fn, blank.coded.predictors, len(blank.classes), finite
        self.precision = DOUBLE_TOLERANCE

    def __call__(self, codes: Codes) -> Floats:
        """Log-potentials, shaped (classes, rows). Each different row is asked for once."""
        codes, copies = distinct(codes)
        answer = self._fn(self._domain.frame(codes, categorical=False))
        if getattr(answer, "dtype", None) == np.float32:
            self.precision = SINGLE_TOLERANCE
        values, n = as_floats(answer, "the function's answer"), codes.shape[1]
        per_class = values.shape == (n, self._depth)
        if not per_class and (self._depth > 2 or values.shape not in ((n,), (n, 1))):
            raise InputError(
                f"For {n} rows and {self._depth} classes the function must return shape "
                f"{(n,) if self._depth == 2 else (n, self._depth)}; got {values.shape}. Check classes=."
            )
        wrong = (~np.isfinite(values) if self._finite else np.isnan(values)).reshape(n, -1).any(axis=1)
        if wrong.any():
            r = int(wrong.argmax())
            raise (InputError if np.isnan(values[r]).any() else NonPositiveError)(
                f"The function's log-odds are {values[r]} at {self._domain.row(codes[:, r])!r}. "
                "Smooth its probabilities, so that none is 0 or 1: from_sklearn takes smoothing=."
            )
        potentials = as_potentials(values if per_class else values.ravel(), per_class)
        return (potentials - potentials[:, :1] if self._finite else potentials)[copies].T

    def tables(self, scopes: Sequence[Scope], way_out: str) -> list[Table]:
        """For each scope, the function with every other variable at its first state."""
        self._domain.require_tables(scopes, self._depth, way_out)
        layout = Layout(scopes, self._domain.sizes)
        return layout.unpack(np.hstack([self(codes) for codes in _rows(scopes, self._domain)]))


def _rows(scopes: Sequence[Scope], domain: StateSpace) -> Iterator[Codes]:
    """Every cell of every scope as a whole row, in blocks of bounded size."""
    step = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // max(1, len(domain)))
    waiting: list[Codes] = []
    held = 0
    for scope in scopes:
        for start in range(0, domain.cells(scope), step):
            cells = grid(domain.shape(scope), start, min(start + step, domain.cells(scope)))
            waiting.append(np.zeros((len(domain), cells.shape[1]), dtype=np.int16))
            waiting[-1][list(scope)] = cells
            held += cells.shape[1]
            if held >= step:
                yield np.hstack(waiting)
                waiting, held = [], 0
    if waiting:
        yield np.hstack(waiting)


def tabulate(fn: LogOddsOfRows, blank: DiscriminationFunction, way_out: str) -> DiscriminationFunction:
    """``fn`` as one table over the domain of ``blank``, a function with no terms.

    ``way_out`` is the advice that the error gives if the table is too large.
    """
    probe = _Probe(fn, blank, finite=False)
    tables = probe.tables([tuple(range(len(blank.variables)))], way_out)
    return function_over(blank.coded.domain, tables, probe.precision)


def from_scopes(fn: LogOddsOfRows, blank: DiscriminationFunction, scopes: Sequence[Scope]) -> DiscriminationFunction:
    """``fn`` as one term per scope, over the domain of ``blank``. Raises if the two differ on random rows."""
    domain, probe = blank.coded.predictors, _Probe(fn, blank, finite=True)
    center = domain.center(None)
    slices = probe.tables([(), *scopes], "Use smaller cliques")
    tables = [mobius.summed(table, center) for table in mobius.coefficients(slices, center, repeated=True)]
    del tables[1]  # The empty slice, whose value has moved to the constant.
    f = function_over(blank.coded.domain, tables, probe.precision)
    rng = np.random.default_rng(0)
    codes = rng.integers(np.array(domain.sizes, dtype=int)[:, None], size=(len(domain), _TEST_ROWS)).astype(np.int16)
    expected = probe(codes)
    tol = f.coded.precision * max(1.0, len(scopes) ** 0.5, float(np.abs(expected).max()))
    errors = np.abs(expected - f.coded.scores(codes)).max(axis=0)
    if errors.max() > tol:
        raise _not_markov(probe, f, codes[:, errors.argmax()], tol, scopes)
    return f


def _not_markov(
    probe: _Probe, f: DiscriminationFunction, row: Codes, tol: float, scopes: Sequence[Scope]
) -> InputError:
    """The error for a ``row`` on which f differs from the user's function, naming an edge that is missing.

    Variables are reset to their first states, one at a time, for as long as the difference remains. Those that
    cannot be reset take part in an interaction that no scope holds.
    """
    while True:
        moved = np.flatnonzero(row)
        trials = np.repeat(row[:, None], len(moved), axis=1)
        trials[moved, np.arange(len(moved))] = 0
        errors = np.abs(probe(trials) - f.coded.scores(trials)).max(axis=0) if len(moved) else np.zeros(1)
        if errors.max() <= tol:
            break
        row = trials[:, errors.argmax()]
    left = moved.tolist()
    pairs = [(i, j) for i in left for j in left if i < j and not any(i in s and j in s for s in scopes)]
    if not pairs:
        return InputError("The function gave different answers for one row. It must depend on the row alone.")
    pair = f.coded.predictors.names(pairs[0])
    return NotMarkovError(
        f"The function does not fit the graph: {listing(f.coded.predictors.names(left))} interact, "
        f"but {pair!r} are not joined. Add that edge.",
        pair,
    )
