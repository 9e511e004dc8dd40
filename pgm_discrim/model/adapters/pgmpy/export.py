"""From a MarkovClassifier to pgmpy's factors and networks, in forms that its inference gets right."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Hashable
from itertools import combinations
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import cliques
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.errors import InputError, TooLargeError, warn
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.annotations import attach_annotations, attach_counts, attach_number
from pgm_discrim.model.adapters.pgmpy.given_dag import cpds_on, read_families
from pgm_discrim.model.adapters.pgmpy.own_dag import came_from_network, cpds_on_own_dag
from pgm_discrim.model.network import Cpd, NativeCpd, Network, by_child
from pgm_discrim.model.number_columns import on_states_of
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.wording import listing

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
    log_z = model.log_z
    scopes = cliques(model.whole.graph()) or [()]
    tables = added_into(model.whole.tables, scopes, domain, domain.n_classes, "Export a model with smaller cliques")
    _balance(tables)

    # Each table takes an equal part of the normalising constant.
    normalised = [table.values - log_z / len(tables) for table in tables]
    factors = []
    for table, logs in zip(tables, normalised, strict=True):
        if logs.max() > _LARGEST_EXPONENT:
            raise InputError("The model's potentials are too large for pgmpy's factors. Use to_bayesian_network().")
        factors.append(factor(domain, (*table.scope, domain.target), np.exp(logs)))
    warn_of_underflow(normalised)
    numbers = _numbers_of(model)
    if numbers:
        warn(
            f"pgmpy's factors hold only the bins of {listing(numbers)}, and not what a raw number adds to its bin, so "
            "their answers are coarser than the model's. to_bayesian_network() keeps that."
        )
    return factors


def _numbers_of(model: Distribution) -> dict[Hashable, NumberTerm]:
    """The terms of a model's numbers, without the columns of any classes that it has left out."""
    domain = model.whole.domain
    return {name: on_states_of(term, domain) for name, term in domain.reading.numbers.items() if domain.has(name)}


def _balance(tables: list[Table]) -> None:
    """Even out the tables' sizes in place, keeping their sum, so that they can be exponentiated without overflow.

    Amounts move between the tables that share a variable, toward equal maxima for each of its states and each
    class.
    """
    holders_by_variable = holders_of([table.scope for table in tables])
    for _ in range(_BALANCING_SWEEPS):
        for variable, holders in holders_by_variable.items():
            if len(holders) > 1:
                _equalise_peaks([tables[t] for t in sorted(holders)], (variable,))
    _equalise_peaks(tables, ())


def _equalise_peaks(tables: list[Table], shared: Scope) -> None:
    """Shift the tables in place, keeping their sum, to equal maxima at each class and each state of ``shared``."""
    maxima = []
    for table in tables:
        other_axes = tuple(axis for axis, i in enumerate(table.scope) if i not in shared)
        maxima.append(table.values.max(axis=other_axes))
    peaks = np.array(maxima)
    peaks[:, np.isinf(peaks).any(axis=0)] = 0.0  # Where a table rules a state out, nothing moves.
    for table, shift in zip(tables, peaks.mean(axis=0) - peaks, strict=True):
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

    network_class = getattr(pgmpy.models, "DiscreteMarkovNetwork", None) or pgmpy.models.MarkovNetwork
    network = network_class()
    factors = to_factors(model)
    for name in model.whole.domain.variables:
        network.add_node(name)
    network.add_edges_from([pair for phi in factors for pair in combinations(phi.variables, 2)])
    network.add_factors(*factors)
    network.latents = list(_hidden_names(model))
    return network


def _conditionals(model: Distribution) -> list[tuple[Scope, Floats]]:
    """The model as CPDs: (scope, probabilities) for each variable, with the child first in the scope and the axes.

    A variable's CPD comes after those of its parents.
    """
    domain = model.whole.domain
    log_conditionals = model.whole.log_conditionals()
    warn_of_underflow([logs for _, logs in log_conditionals])
    cpds = []
    for (*parents, child), logs in log_conditionals:
        values = np.exp(np.moveaxis(logs, -1, 0))
        values = np.where(values.any(axis=0), values, 1 / len(values))  # Any column serves impossible parents.
        if not parents and child != domain.target:  # pgmpy's belief propagation needs a connected graph.
            parents = [domain.target]
            values = np.repeat(values[:, None], domain.n_classes, axis=1)
        cpds.append(((child, *parents), values))
    return cpds


def _cpds_on_suitable_dag(model: Distribution) -> list[tuple[Scope, Floats]]:
    """The model's CPDs on the DAG of the network that it came from, or else on its junction tree."""
    if came_from_network(model.whole):
        with contextlib.suppress(TooLargeError):  # The junction tree is free to turn arcs round, and may be smaller.
            return cpds_on_own_dag(model.whole)
    return _conditionals(model)


def network_of_model(model: Distribution, structure: Any = None) -> Network:
    """A network with the model's joint distribution, on the given DAG or on one that suits the model."""
    domain = model.whole.domain
    space: StateSpace = domain
    if structure is None:
        tables = _cpds_on_suitable_dag(model)
    else:
        families = read_families(structure, domain)
        tables = cpds_on(model.whole, families)
        nodes_in_order = [family[0] for family in families]
        space = StateSpace.of(domain.state_names(nodes_in_order), domain.reading)
    cpds = (Cpd(domain.names(scope), values) for scope, values in tables)
    latents = {*_hidden_names(model), *(getattr(structure, "latents", None) or ())}
    return Network(space, by_child(cpds), latents=frozenset(latents), numbers=_numbers_of(model))


def pgmpy_cpd(space: StateSpace, cpd: Cpd, term: NumberTerm | None = None) -> TabularCPD:
    """A CPD in pgmpy's form, with its counts and the ``term`` of its number."""
    from pgmpy.factors.discrete import TabularCPD

    state_names = space.state_names(space.scope(list(cpd.variables)))
    if isinstance(cpd, NativeCpd) and cpd.native.state_names == state_names:
        converted = copy.deepcopy(cpd.native)
    else:
        columns = cpd.values.reshape(len(cpd.values), -1)
        parents = list(cpd.parents) or None
        parent_sizes = cpd.values.shape[1:] or None
        converted = TabularCPD(cpd.child, len(columns), columns, parents, parent_sizes, state_names=state_names)
    attach_counts(converted, cpd.counts)
    attach_number(converted, term)
    return converted


def pgmpy_network(network: Network) -> DiscreteBayesianNetwork:
    """A new pgmpy network, with all that a ``Network`` carries.

    pgmpy's checks for cycles and for matching CPDs are bypassed, since it repeats them for every edge and every CPD, in
    quadratic time.
    """
    from pgmpy.models import DiscreteBayesianNetwork

    converted = DiscreteBayesianNetwork()
    for node in network.nodes:
        converted.add_node(node)
        converted.nodes[node].update(copy.deepcopy(network.node_attributes.get(node, {})))
    is_digraph = isinstance(converted, nx.DiGraph)  # pgmpy plans another base class for its DAG.
    for cpd in network.cpds.values():
        for parent in cpd.parents:
            if is_digraph:
                nx.DiGraph.add_edge(converted, parent, cpd.child, weight=None)
            else:
                converted.add_edge(parent, cpd.child)
        converted.cpds.append(pgmpy_cpd(network.space, cpd, network.numbers.get(cpd.child)))

    converted.graph.update(network.graph_attributes)
    if network.latents != set(converted.latents):
        converted.latents = set(network.latents)
    attach_annotations(converted, network.annotations)
    return converted


def _hidden_names(model: Distribution) -> tuple[Hashable, ...]:
    return () if model.hidden is None else model.hidden.variables
