"""Summing variables out of tables, to get smaller tables."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from pgm_discrim.core.pruning import holders_of, linked
from pgm_discrim.core.table import Table, total
from pgm_discrim.inference.ordering import eliminate, elimination_turns, first_bucket
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.support.arrays import Codes, Floats, Scope, logsumexp
from pgm_discrim.support.wording import listing


def sum_out(
    tables: Sequence[Table], hidden: Collection[int], domain: StateSpace, way_out: str, *, largest: bool = False
) -> list[Table]:
    """Tables over the other variables, whose product is that of ``tables`` summed over ``hidden``.

    This is bucket elimination. With ``largest`` it takes maxima in place of sums. ``way_out`` is the advice that the
    error gives if a table would pass the memory limit.
    """
    if not hidden:
        return list(tables)
    steps = eliminate((table.scope for table in tables), domain.sizes, hidden)
    largest_clique = max(((i, *separator) for i, separator in steps), key=domain.cells)
    domain.require_table(largest_clique, _depth(tables), way_out)

    turns = elimination_turns(steps)
    buckets: list[list[Table]] = [[] for _ in range(len(steps) + 1)]  # The last is for tables with nothing to sum out.
    for table in tables:
        buckets[first_bucket(table.scope, turns)].append(table)

    for bucket, (i, _) in zip(buckets, steps, strict=False):
        separator = tuple(sorted({j for table in bucket for j in table.scope} - {i}))
        values = total(bucket, (i, *separator), domain, _depth(bucket), way_out)
        values = values.max(axis=0) if largest else logsumexp(values, axis=0)
        origin = f"the table over {listing(domain.names(separator))} that summing out {domain.variables[i]!r} leaves"
        bucket.clear()
        buckets[first_bucket(separator, turns)].append(Table(separator, values, origin))
    return buckets[-1]


def _depth(tables: Iterable[Table]) -> int:
    """The length of the last axis of the tables' sum: the number of classes if any holds the class, or else 1."""
    return max((table.values.shape[-1] for table in tables), default=1)


def reaching_class(tables: Sequence[Table], free: Iterable[int]) -> tuple[list[Table], set[int]]:
    """The tables that can affect the class when only ``free`` is unobserved, and their free variables.

    They hold the class, or are linked to a table that does through free variables. The others cancel.
    """
    scopes = [table.scope for table in tables]
    with_class = [t for t, table in enumerate(tables) if table.has_class]
    reached = linked(scopes, holders_of(scopes), with_class, set(free))
    return [tables[t] for t in sorted(reached.tables)], reached.variables


def summed_to(
    tables: Sequence[Table], scope: Scope, evidence: Mapping[int, int], domain: Domain, way_out: str
) -> Floats:
    """The tables' product at the evidence, summed down to ``scope``, in logs.

    The class may be in the scope or in the evidence. If it is in neither, it is summed out.
    """
    kept_predictors = tuple(i for i in scope if i != domain.target)
    hidden = {i for table in tables for i in table.scope} - set(scope) - evidence.keys()
    remaining = sum_out([table.at(evidence) for table in tables], hidden, domain, way_out)
    values = total(remaining, kept_predictors, domain, domain.n_classes, way_out)

    if domain.target in scope:
        return np.moveaxis(values, -1, scope.index(domain.target))
    if domain.target in evidence:
        return values[..., evidence[domain.target]]
    return logsumexp(values)


def class_weights(tables: Sequence[Table], row: Codes, domain: Domain) -> Floats:
    """One row's log-weight for each class, from the tables that its missing values link to the class."""
    codes = domain.predictor_codes(row).tolist()
    observed = {i: code for i, code in enumerate(codes) if code >= 0}
    missing = set(range(domain.n_predictors)) - observed.keys()
    linked_tables, linked_gaps = reaching_class(tables, missing)

    way_out = "Observe more of the row's cells"
    constants = sum_out([table.at(observed) for table in linked_tables], linked_gaps, domain, way_out)
    return total(constants, (), domain, domain.n_classes, way_out)
