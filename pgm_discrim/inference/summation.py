"""Summing variables out of tables, to get smaller tables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from pgm_discrim.core.pruning import holders_of, linked
from pgm_discrim.core.table import Table, total
from pgm_discrim.inference.ordering import eliminate, first_bucket
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.support.arrays import Codes, Floats, Scope, logsumexp
from pgm_discrim.support.wording import listing


def sum_out(
    tables: Sequence[Table], hidden: Collection[int], domain: StateSpace, way_out: str, *, largest: bool = False
) -> list[Table]:
    """Tables over the other variables, whose product is that of ``tables`` summed, or maximised, over ``hidden``."""
    if not hidden:
        return list(tables)
    steps = eliminate((table.scope for table in tables), domain.sizes, hidden)
    widest = max(((i, *rest) for i, rest in steps), key=domain.cells)
    domain.require_table(widest, max((table.values.shape[-1] for table in tables), default=1), way_out)
    turn = {i: t for t, (i, _) in enumerate(steps)}
    buckets: list[list[Table]] = [[] for _ in range(len(steps) + 1)]

    def place(table: Table) -> None:
        buckets[first_bucket(table.scope, turn)].append(table)

    for table in tables:
        place(table)
    for bucket, (i, _) in zip(buckets, steps, strict=False):
        rest = tuple(sorted({j for table in bucket for j in table.scope} - {i}))
        depth = max((table.values.shape[-1] for table in bucket), default=1)
        values = total(bucket, (i, *rest), domain, depth, way_out)
        values = values.max(axis=0) if largest else logsumexp(values, axis=0)
        origin = f"the table over {listing(domain.names(rest))} that summing out {domain.variables[i]!r} leaves"
        bucket.clear()
        place(Table(rest, values, origin))
    return buckets[-1]


def reaching_class(tables: Sequence[Table], free: Iterable[int]) -> tuple[list[Table], set[int]]:
    """The tables that can affect the class when only ``free`` is unobserved, and their free variables.

    They hold the class, or are linked to a table that does through free variables. The others cancel.
    """
    scopes = [table.scope for table in tables]
    with_class = [t for t, table in enumerate(tables) if table.has_class]
    found = linked(scopes, holders_of(scopes), with_class, set(free))
    return [tables[t] for t in sorted(found.tables)], found.variables


def summed_to(
    tables: Sequence[Table], scope: Scope, evidence: Mapping[int, int], domain: Domain, way_out: str
) -> Floats:
    """The tables' product at the evidence, summed down to ``scope``, in logs. The class may be in either."""
    kept = tuple(i for i in scope if i != domain.target)
    hidden = {i for table in tables for i in table.scope} - set(scope) - evidence.keys()
    left = sum_out([table.at(evidence) for table in tables], hidden, domain, way_out)
    values = total(left, kept, domain, domain.n_classes, way_out)
    if domain.target in scope:
        return np.moveaxis(values, -1, scope.index(domain.target))
    return values[..., evidence[domain.target]] if domain.target in evidence else logsumexp(values)


def class_weights(tables: Sequence[Table], row: Codes, domain: Domain) -> Floats:
    """One row's log-weight for each class, from the tables that its missing values link to the class."""
    observed = {i: code for i, code in enumerate(domain.predictor_codes(row).tolist()) if code >= 0}
    needed, gaps = reaching_class(tables, set(range(domain.n_predictors)) - observed.keys())
    way_out = "Observe more of the row's cells"
    constants = sum_out([table.at(observed) for table in needed], gaps, domain, way_out)
    return total(constants, (), domain, domain.n_classes, way_out)
