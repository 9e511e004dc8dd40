"""From a MarkovClassifier to pgmpy's factors and networks, in forms that its inference gets right."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from itertools import combinations
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import cliques
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.errors import InputError, warn
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.annotations import attach_annotations, attach_counts
from pgm_discrim.model.adapters.pgmpy.given_dag import cpds_on, read_families
from pgm_discrim.model.network import Cpd, NativeCpd, Network, by_child
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Floats, Scope

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

_LARGEST_EXPONENT = 700.0
"""The largest size of a log-potential that is safe to exponentiate. float64 overflows just past exp(709)."""
_BALANCING_SWEEPS = 3
"""How many times ``_balance`` visits each shared variable. Any number gives the same distribution."""


def factor(domain: StateSpace, scope: Scope, values: Floats) -> DiscreteFactor:
    """A pgmpy factor with these values and the domain's state names."""
    from pgmpy.factors.discrete import DiscreteFactor

    return DiscreteFactor(list(domain.names(scope)), values.shape, values.ravel(), domain.state_names(scope))


def to_factors(model: Distribution) -> list[DiscreteFactor]:
    """One factor per clique, each with the class, so that no two are equal and the graph is connected."""
    domain = model.whole.domain
    target = domain.target
    log_z = model.log_z
    scopes = cliques(model.whole.graph()) or [()]
    tables = added_into(model.whole.tables, scopes, domain, domain.n_classes, "Export a model with smaller cliques")
    _balance(tables)
    factors = []
    for table in tables:
        values = table.values - log_z / len(tables)
        if values.max() > _LARGEST_EXPONENT:
            raise InputError("The model's potentials are too large for pgmpy's factors. Use to_bayesian_network().")
        factors.append(factor(domain, (*table.scope, target), np.exp(values)))
    warn_of_underflow([table.values - log_z / len(tables) for table in tables])
    return factors


def _balance(tables: list[Table]) -> None:
    """Even out the tables' sizes in place, keeping their sum, so that they can be exponentiated without overflow.

    Amounts move between the tables that share a variable, toward equal maxima for each of its states and each
    class.
    """
    holders = holders_of([table.scope for table in tables])
    groups = [((i,), [tables[t] for t in sorted(held)]) for i, held in holders.items() if len(held) > 1]
    for shared, group in groups * _BALANCING_SWEEPS + [((), tables)]:
        peaks = np.array(
            [t.values.max(axis=tuple(axis for axis, i in enumerate(t.scope) if i not in shared)) for t in group]
        )
        peaks[:, np.isinf(peaks).any(axis=0)] = 0.0
        for table, shift in zip(group, peaks.mean(axis=0) - peaks, strict=True):
            table.values[...] += Table(shared, shift).over(table.scope)


def warn_of_underflow(logs: list[Floats]) -> None:
    """Warn if any of these logarithms is too low for a table of probabilities."""
    if any(((values < -_LARGEST_EXPONENT) & (values > -np.inf)).any() for values in logs):
        warn(
            "Some entries are below 1e-304, where pgmpy's tables lose them. "
            "For rows that reach them, use the MarkovClassifier itself."
        )


def to_markov_network(model: Distribution) -> DiscreteMarkovNetwork:
    """The network of ``to_factors``, in the class that the installed pgmpy has for it."""
    import pgmpy.models

    network = (getattr(pgmpy.models, "DiscreteMarkovNetwork", None) or pgmpy.models.MarkovNetwork)()
    factors = to_factors(model)
    for name in model.whole.domain.variables:
        network.add_node(name)
    network.add_edges_from([pair for phi in factors for pair in combinations(phi.variables, 2)])
    network.add_factors(*factors)
    network.latents = list(_hidden(model))
    return network


def _conditionals(model: Distribution) -> list[tuple[Scope, Floats]]:
    """The model as CPDs: (scope, probabilities) for each variable, with the child first in the scope and the axes.

    A variable's CPD comes after those of its parents.
    """
    domain, tables = model.whole.domain, model.whole.log_conditionals()
    target = domain.target
    warn_of_underflow([logs for _, logs in tables])
    result = []
    for (*parents, child), logs in tables:
        values = np.exp(np.moveaxis(logs, -1, 0))
        values = np.where(values.any(axis=0), values, 1 / len(values))  # Any column serves impossible parents.
        if not parents and child != target:  # pgmpy's belief propagation needs a connected graph.
            parents, values = [target], np.repeat(values[:, None], domain.n_classes, axis=1)
        result.append(((child, *parents), values))
    return result


def network_of_model(model: Distribution, structure: Any = None) -> Network:
    """A network with the model's joint distribution, on the given DAG or on one that suits the model."""
    domain = model.whole.domain
    space: StateSpace = domain
    if structure is None:
        tables = _conditionals(model)
    else:
        families = read_families(structure, domain)
        tables = cpds_on(model.whole, families)
        space = StateSpace.of(domain.state_names(family[0] for family in families), domain.reading)
    cpds = (Cpd(domain.names(scope), values) for scope, values in tables)
    latents = {*_hidden(model), *(getattr(structure, "latents", None) or ())}
    return Network(space, by_child(cpds), latents=frozenset(latents))


def pgmpy_cpd(space: StateSpace, cpd: Cpd) -> TabularCPD:
    """A CPD in pgmpy's form, with its counts."""
    from pgmpy.factors.discrete import TabularCPD

    state_names = space.state_names(space.scope(list(cpd.variables)))
    if isinstance(cpd, NativeCpd) and cpd.native.state_names == state_names:
        result = copy.deepcopy(cpd.native)
    else:
        columns = cpd.values.reshape(len(cpd.values), -1)
        parents = list(cpd.parents) or None
        parent_sizes = cpd.values.shape[1:] or None
        result = TabularCPD(cpd.child, len(columns), columns, parents, parent_sizes, state_names=state_names)
    attach_counts(result, cpd.counts)
    return result


def pgmpy_network(network: Network) -> DiscreteBayesianNetwork:
    """A new pgmpy network, with all that a ``Network`` carries.

    pgmpy's checks for cycles and for matching CPDs are bypassed, since it repeats them for every edge and every CPD, in
    quadratic time.
    """
    from pgmpy.models import DiscreteBayesianNetwork

    result = DiscreteBayesianNetwork()
    for node in network.nodes:
        result.add_node(node)
        result.nodes[node].update(copy.deepcopy(network.node_attributes.get(node, {})))
    is_digraph = isinstance(result, nx.DiGraph)  # pgmpy plans another base class for its DAG.
    for cpd in network.cpds.values():
        for parent in cpd.parents:
            if is_digraph:
                nx.DiGraph.add_edge(result, parent, cpd.child, weight=None)
            else:
                result.add_edge(parent, cpd.child)
        result.cpds.append(pgmpy_cpd(network.space, cpd))

    result.graph.update(network.graph_attributes)
    if network.latents != set(result.latents):
        result.latents = set(network.latents)
    attach_annotations(result, network.annotations)
    return result


def _hidden(model: Distribution) -> tuple[Hashable, ...]:
    return () if model.hidden is None else model.hidden.variables
