"""The CPDs and the networks that a fit hands back, with all that the user's own carried beside their numbers."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.editing.task import NetworkTask
from pgm_discrim.model.adapters.pgmpy.annotations import Counts, annotate, annotations_of, column_counts, set_counts
from pgm_discrim.model.adapters.pgmpy.export import bayesian_network, tabular_cpd, warn_of_underflow
from pgm_discrim.model.adapters.pgmpy.network_tables import values_of
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.foreign_types import is_pgmpy

if TYPE_CHECKING:
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork


def with_tables(network: Any, space: StateSpace, tables: list[tuple[Scope, Floats]]) -> DiscreteBayesianNetwork:
    """A new network of these CPDs, in their order, with the name, the roles and the annotations of another."""
    order = [scope[0] for scope, _ in tables]
    new = bayesian_network(space, [(scope, values.copy()) for scope, values in tables], order)
    new.cpds = _in_their_own_form(new.cpds, network)
    if is_pgmpy(network, "DAG"):
        new.graph.update(network.graph)
        for name, attributes in network.nodes(data=True):  # pgmpy keeps its roles there, latent nodes included.
            new.nodes[name].update(copy.deepcopy(attributes))
    annotate(new, annotations_of(network))
    return new


def _in_their_own_form(cpds: list[TabularCPD], network: Any) -> list[TabularCPD]:
    """The CPDs, each replaced by a copy of the network's own if that is the same and no plain table, as a noisy-OR."""
    from pgmpy.factors.discrete import TabularCPD

    from pgm_discrim.model.adapters.pgmpy.carriers import CountedCPD

    special = {cpd.variable: cpd for cpd in getattr(network, "cpds", ()) if type(cpd) not in (TabularCPD, CountedCPD)}

    def is_unchanged(cpd: TabularCPD) -> bool:
        old = special.get(cpd.variable)
        if old is None or old.variables != cpd.variables or old.state_names != cpd.state_names:
            return False
        return np.array_equal(values_of(old), values_of(cpd))

    return [copy.deepcopy(special[cpd.variable]) if is_unchanged(cpd) else cpd for cpd in cpds]


def fitted_network(network: Any, task: NetworkTask, logs: Floats, sizes: Floats) -> DiscreteBayesianNetwork:
    """The network with a fit's CPDs. ``sizes`` has each cell's column's count, or NaN for the node's old ones."""
    warn_of_underflow([np.where(task.cpds.cells(task.frozen), 0.0, logs)])
    new = with_tables(network, task.cpds.domain, task.fitted_cpds(logs, network))
    _set_all_counts(new.cpds, network, task, sizes)
    return new


def fitted_cpds(network: Any, task: NetworkTask, logs: Floats, sizes: Floats) -> list[TabularCPD]:
    """The CPDs of ``fitted_network``, for a network that may lack its own."""
    warn_of_underflow([logs])
    tables = task.fitted_cpds(logs, network)
    cpds = _in_their_own_form([tabular_cpd(task.cpds.domain, *table) for table in tables], network)
    _set_all_counts(cpds, network, task, sizes)
    return cpds


def _set_all_counts(cpds: list[TabularCPD], network: Any, task: NetworkTask, sizes: Floats) -> None:
    """Give each new CPD its ``sizes``, with the old one's fading. An infinite size marks a column that never learns."""
    domain = task.cpds.domain
    annotations = annotations_of(network)
    counts: dict[Hashable, Counts | None] = {}
    for (*parents, child), view in zip(task.cpds.scopes, task.cpds.views(sizes), strict=True):
        name = domain.variables[child]
        old = column_counts(annotations, domain, child, tuple(parents))
        new_sizes = view[..., 0].copy()
        if np.isnan(new_sizes).any():
            counts[name] = old
        elif old is None:
            counts[name] = Counts(domain.state_names(parents), new_sizes)
        else:
            fixed = np.isinf(new_sizes)
            counts[name] = Counts(old.parents, np.where(fixed, old.sizes, new_sizes), old.fading, fixed)
    for cpd in cpds:
        set_counts(cpd, counts[cpd.variable])
