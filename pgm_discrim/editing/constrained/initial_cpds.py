"""CPDs on a given DAG that have a given discrimination function."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.alignment import aligned
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.table import Table, arranged
from pgm_discrim.editing.constrained.invariant_moves import KeptFunction
from pgm_discrim.editing.constrained.search_space import TiedCells
from pgm_discrim.errors import InputError, NotMarkovError
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.wording import listing


def holding_function(kept: KeptFunction, logs: Floats, f: DiscriminationFunction) -> Floats:
    """The network's vector with its tied CPDs replaced by some whose log-odds are f, or an error that says why not."""
    cpds, logs = kept.cpds, np.where(kept.cpds.cells(kept.tied), 0.0, logs)
    target, views = cpds.domain.target, cpds.views(logs)
    for table in _within_families(kept, f):
        home = kept.first_holder((*table.scope, target))
        if home is None:
            raise _no_family(kept, table.scope)
        views[home] += arranged(table.values, (*table.scope, target), cpds.scopes[home])
    for t in reversed(kept.tied):  # Parents that leave the child no state must be ruled out where they are drawn.
        empty = views[t].max(axis=-1) == -np.inf
        if empty.any() and t in kept.unsolved:
            raise _no_cpds(kept, [t])
        if t in kept.homes:
            views[kept.homes[t]] += arranged(
                np.where(empty, -np.inf, 0.0), cpds.scopes[t][:-1], cpds.scopes[kept.homes[t]]
            )
        elif empty.any():
            raise InputError("f rules out every class for some states of the class's parents. Give it a finite term.")
        views[t][empty] = 0.0
    space = TiedCells(kept, logs)
    point = space.repaired(space.normalizer(logs[space.cells]))
    if not space.is_valid(point):
        wrong = space.cells[np.abs(space.errors(point))[space.column] > space.tolerance]
        raise _no_cpds(kept, np.unique(cpds.layout.offsets.searchsorted(wrong, "right") - 1).tolist())
    logs = cpds.normalized(logs)
    logs[space.cells] = point
    return logs


def _within_families(kept: KeptFunction, f: DiscriminationFunction) -> list[Table]:
    """f's tables over the network's positions, with each finite Möbius term in the first family that holds it."""
    domain = kept.cpds.domain
    tables = aligned(f.coded.tables, f.coded.domain, domain, ("f", "the network"))
    finite = [table.holding(table.values - table.values[..., :1]) for table in tables if table.values.min() > -np.inf]
    scopes = [tuple(i for i in kept.cpds.scopes[t] if i != domain.target) for t in kept.tied]
    center = [0] * len(domain)
    held, left = mobius.placed(finite, scopes, domain.sizes, domain.n_classes, center)
    tolerance = f.coded.tolerance(None) if len(finite) == len(tables) else f.coded.precision
    for piece in mobius.pieces(left, center, tolerance):
        raise _no_family(kept, piece.scope)
    return [*held, *(t for t in tables if t.values.min() == -np.inf)]


def _no_family(kept: KeptFunction, scope: Scope) -> NotMarkovError:
    domain = kept.cpds.domain
    names = domain.names(scope)
    return NotMarkovError(
        f"The DAG cannot hold f: f has a term over {listing(names)}, but no CPD has that together with the class "
        f"{domain.target_name!r}. Add arcs so that one does, take the closest f that fits from simplify, or let "
        "fit_fixed_discrimination choose the graph.",
        names,
    )


def _no_cpds(kept: KeptFunction, tables: list[int]) -> NotMarkovError:
    names = kept.cpds.domain.names(kept.cpds.scopes[t][-1] for t in tables)
    return NotMarkovError(
        f"No CPDs on this DAG were found to hold f: those of {listing(names)} cannot both give its terms and sum to 1, "
        "since their parents are not joined. Join those parents by arcs, or use fit_fixed_discrimination.",
        names,
    )
