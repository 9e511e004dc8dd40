"""One row's joint table of a few variables, by a single variable elimination in place of a query for each cell."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from pgm_discrim.core.pruning import barren_tables, holders_of, linked
from pgm_discrim.core.table import Table, joint_scope, total
from pgm_discrim.inference.distribution import Distribution
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.inference.potentials import row_tables
from pgm_discrim.inference.summation import sum_out
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats, Ints, Scope, log, logsumexp

_CELL_NANOSECONDS = 25.0  # Adding up one cell of a bucket in NumPy, and summing it out in logs.
_ROUNDED_SUM = 1e-6  # A table whose columns' sums differ by less counts as a CPD, as in ``DROP_ROUNDED``.
_BYTES_PER_CELL = 32  # What a cell of the largest table counts against the memory limit: room for four float64 copies.
_WAY_OUT = "Use fewer tests"


class JointTable:
    """ln p(some variables | row), up to a constant, at the given states of each: ``{position: codes}``.

    Attributes
    ----------
    nanoseconds
        A repeatable guess at the time that ``logs`` takes. It is infinite past the memory limit.
    """

    def __init__(self, model: Distribution, row: Evidence, states: Mapping[int, Ints]) -> None:
        domain = model.whole.domain
        kept = {model.whole_position(i): codes for i, codes in states.items()}
        self._scope = tuple(kept)
        narrowed_states = tuple(tuple(kept.get(i, all_states)) for i, all_states in enumerate(domain.states))
        self._space = StateSpace(domain.variables, narrowed_states)

        self._tables = _needed_for(self._scope, _sliced_tables(model, row, kept))
        self._hidden = {i for table in self._tables for i in table.scope} - kept.keys()

        steps = eliminate((table.scope for table in self._tables), self._space.sizes, self._hidden)
        cliques = [(i, *separator) for i, separator in steps]
        cells = [self._space.cells(scope) for scope in (self._scope, *cliques)]
        within_memory = _BYTES_PER_CELL * max(cells) <= limits.current.memory
        self.nanoseconds = _CELL_NANOSECONDS * sum(cells) if within_memory else math.inf

    def logs(self) -> Floats:
        """The table of logarithms, with an axis per variable."""
        remaining = sum_out(self._tables, self._hidden, self._space, _WAY_OUT)
        values = total(remaining, self._scope, self._space, 1, _WAY_OUT)
        return values[..., 0]


def _sliced_tables(model: Distribution, row: Evidence, kept: Mapping[int, Ints]) -> list[Table]:
    """The tables of the model and the row, fixed at its findings and cut down to the ``kept`` states.

    The class becomes an ordinary variable. A kept variable that the row observes keeps its axis, and gets a table that
    rules out its other states.
    """
    domain = model.whole.domain
    tables = []
    for table in (*model.tables, *row_tables(row)):
        values = table.values[..., None] if table.has_class else table.values
        tables.append(Table(joint_scope(table, domain), values))

    codes = model.widened(row).codes[:, 0].tolist()
    observed = {i: code for i, code in enumerate(codes) if code != MISSING}
    for i in observed.keys() & kept.keys():
        indicator = np.eye(domain.sizes[i], 1, -observed[i])
        tables.append(Table((i,), log(indicator)))

    fixed = {i: code for i, code in observed.items() if i not in kept}
    return [_at_states(table.at(fixed), kept) for table in tables]


def _at_states(table: Table, states: Mapping[int, Ints]) -> Table:
    """The table with only these states of some variables."""
    values = table.values
    for axis, i in enumerate(table.scope):
        if i in states:
            values = values.take(states[i], axis)
    return table.holding(values)


def _needed_for(kept: Scope, tables: list[Table]) -> list[Table]:
    """The tables, without those of barren nodes, and without those that nothing joins to the kept variables."""

    def has_constant_sum(t: int, variable: int) -> bool:
        if variable in kept:
            return False
        sums = logsumexp(tables[t].values, axis=tables[t].scope.index(variable))
        return bool(sums.min() > sums.max() - 2 * _ROUNDED_SUM)

    scopes = [table.scope for table in tables]
    holders = holders_of(scopes)
    barren = barren_tables(scopes, has_constant_sum)
    with_kept = {t for i in kept for t in holders.get(i, ())} - barren
    reached = linked(scopes, holders, with_kept, holders, barren)
    return [tables[t] for t in sorted(reached.tables)]
