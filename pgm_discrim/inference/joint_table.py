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


class JointTable:
    """ln p(some variables | row), up to a constant, at the given states of each: ``{position: codes}``.

    Attributes
    ----------
    nanoseconds
        A repeatable guess at the time that ``logs`` takes. It is infinite past the memory limit.
    """

    def __init__(self, model: Distribution, row: Evidence, states: Mapping[int, Ints]) -> None:
        full = model.whole.domain
        kept = {full.target if i == model.domain.target else i: codes for i, codes in states.items()}
        known = {i: code for i, code in enumerate(model.widened(row).codes[:, 0].tolist()) if code != MISSING}
        observed = {i: code for i, code in known.items() if i not in kept}
        tables = [
            Table(joint_scope(table, full), table.values[..., None] if table.has_class else table.values)
            for table in (*model.tables, *row_tables(row))
        ]
        for i in known.keys() & kept.keys():
            tables.append(Table((i,), log(np.eye(full.sizes[i], 1, -known[i]))))
        self._scope, self._space = (
            tuple(kept),
            StateSpace(
                full.variables, tuple(tuple(kept[i]) if i in kept else own for i, own in enumerate(full.states))
            ),
        )
        self._tables = _needed_for(self._scope, [_at_states(table.at(observed), kept) for table in tables])
        self._hidden = {i for table in self._tables for i in table.scope} - kept.keys()
        steps = eliminate((table.scope for table in self._tables), self._space.sizes, self._hidden)
        cells = [self._space.cells(scope) for scope in (self._scope, *((i, *rest) for i, rest in steps))]
        self.nanoseconds = _CELL_NANOSECONDS * sum(cells) if 32 * max(cells) <= limits.current.memory else math.inf

    def logs(self) -> Floats:
        """With an axis per variable."""
        way_out = "Use fewer tests"
        return total(sum_out(self._tables, self._hidden, self._space, way_out), self._scope, self._space, 1, way_out)[
            ..., 0
        ]


def _at_states(table: Table, states: Mapping[int, Ints]) -> Table:
    values = table.values
    for axis, i in enumerate(table.scope):
        values = values.take(states[i], axis) if i in states else values
    return table.holding(values)


def _needed_for(kept: Scope, tables: list[Table]) -> list[Table]:
    """The tables, less those of barren nodes, and those that nothing joins to the kept variables."""

    def sums_out(t: int, variable: int) -> bool:
        if variable in kept:
            return False
        sums = logsumexp(tables[t].values, axis=tables[t].scope.index(variable))
        return bool(sums.min() > sums.max() - 2 * _ROUNDED_SUM)

    scopes = [table.scope for table in tables]
    holders = holders_of(scopes)
    barren = barren_tables(scopes, sums_out)
    with_kept = {t for i in kept for t in holders.get(i, ())} - barren
    return [tables[t] for t in sorted(linked(scopes, holders, with_kept, holders, barren).tables)]
