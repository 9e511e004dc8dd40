"""CPDs on a given DAG that have a given discrimination function."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.alignment import aligned
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.table import Table, arranged
from pgm_discrim.errors import InputError, NotMarkovError
from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.on_dag.search_space import TiedCells
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.wording import listing


def holding_function(kept: KeptFunction, logs: Floats, f: DiscriminationFunction) -> Floats:
    """The log-CPDs ``logs`` with the tied ones replaced by some whose log-odds are f, or an error that says why not."""
    cpds = kept.cpds
    logs = np.where(cpds.cells(kept.tied), 0.0, logs)
    tables = cpds.views(logs)
    for term in _terms_within_families(kept, f):
        scope = (*term.scope, cpds.domain.target)
        holder = kept.first_holder(scope)
        if holder is None:
            raise _no_family_error(kept, term.scope)
        tables[holder] += arranged(term.values, scope, cpds.scopes[holder])
    _rule_out_empty_columns(kept, tables)

    space = TiedCells(kept, logs)
    point = space.repaired(space.normalizer(logs[space.cells]))
    if not space.is_valid(point):
        invalid_cells = space.cells[np.abs(space.errors(point))[space.column] > space.tolerance]
        invalid_tables = np.unique(cpds.layout.offsets.searchsorted(invalid_cells, "right") - 1)
        raise _no_cpds_error(kept, invalid_tables.tolist())
    logs = cpds.normalized(logs)
    logs[space.cells] = point
    return logs


def _rule_out_empty_columns(kept: KeptFunction, tables: list[Floats]) -> None:
    """In place, move the zeros of each column that has no possible state to the earlier CPD that holds its parents.

    A column must sum to 1. So states of the parents that leave the child no state must be ruled out where they are
    drawn, and the column itself becomes flat.
    """
    scopes = kept.cpds.scopes
    for t in reversed(kept.tied):
        is_empty = tables[t].max(axis=-1) == -np.inf
        if is_empty.any() and t in kept.unsolved:
            raise _no_cpds_error(kept, [t])
        if t in kept.homes:
            home = kept.homes[t]
            tables[home] += arranged(np.where(is_empty, -np.inf, 0.0), scopes[t][:-1], scopes[home])
        elif is_empty.any():
            raise InputError("f rules out every class for some states of the class's parents. Give it a finite term.")
        tables[t][is_empty] = 0.0


def _terms_within_families(kept: KeptFunction, f: DiscriminationFunction) -> list[Table]:
    """f's tables over the network's positions, with each finite Möbius term in the first family that holds it."""
    domain = kept.cpds.domain
    tables = aligned(f.coded.tables, f.coded.domain, domain, ("f", "the network"))
    with_zeros = [table for table in tables if table.has_zeros]
    finite = [table.holding(table.values - table.values[..., :1]) for table in tables if table.values.min() > -np.inf]

    families = [tuple(i for i in kept.cpds.scopes[t] if i != domain.target) for t in kept.tied]
    center = [0] * len(domain)
    placed, unplaced = mobius.placed(finite, families, domain.sizes, domain.n_classes, center)
    tolerance = f.coded.tolerance(None) if len(finite) == len(tables) else f.coded.precision
    for piece in mobius.pieces(unplaced, center, tolerance):
        raise _no_family_error(kept, piece.scope)
    return [*placed, *with_zeros]


def _no_family_error(kept: KeptFunction, scope: Scope) -> NotMarkovError:
    """The error for a term of f whose variables share no CPD with the class."""
    domain = kept.cpds.domain
    names = domain.names(scope)
    return NotMarkovError(
        f"The DAG cannot hold f: f has a term over {listing(names)}, but no CPD has that together with the class "
        f"{domain.target_name!r}. Add arcs so that one does, take the closest f that fits from simplify, or let "
        "fit_fixed_discrimination choose the graph.",
        names,
    )


def _no_cpds_error(kept: KeptFunction, tables: list[int]) -> NotMarkovError:
    """The error for CPDs that hold their terms of f, but whose columns cannot then be made to sum to 1."""
    names = kept.cpds.domain.names(kept.cpds.scopes[t][-1] for t in tables)
    return NotMarkovError(
        f"No CPDs on this DAG were found to hold f: those of {listing(names)} cannot both give its terms and sum to 1, "
        "since their parents are not joined. Join those parents by arcs, or use fit_fixed_discrimination.",
        names,
    )
