"""A model that came from a Bayesian network, as CPDs on that network's DAG with as few more arcs as it needs.

The model's tables are the network's CPDs, and perhaps a few *potentials* besides: new shares of the classes, or what
summing out a node has left. Each potential is absorbed by a node, and passes on to that node's parents, as in
Shachter's *Evidence Absorption and Propagation through Evidence Reversals* (1989). No arc is turned round.
"""

from __future__ import annotations

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import Graph
from pgm_discrim.core.pruning import barren_tables
from pgm_discrim.core.table import arranged
from pgm_discrim.errors import warn
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.given_dag import TableWithClass, as_cpd, joint_tables
from pgm_discrim.model.adapters.pgmpy.network_graphs import undirected_graph
from pgm_discrim.model.network import FEWER_PARENTS, cpd_origin
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Scope, logsumexp
from pgm_discrim.support.wording import counted

_ROUNDING = 1e-12  # A potential whose logarithm varies by less than this along an axis does not depend on it.
_FILE_ROUNDING = 1e-6  # The same after nodes were summed out, since a file's columns sum to 1 only to about this.
_WORKING_COPIES = 4  # Arrays of a new CPD's size that are held at once.
_MOST_ARCS_NAMED = 20


def came_from_network(model: Distribution) -> bool:
    """Whether some of the model's tables are a network's CPDs, and none was fitted or given by hand."""
    origins = {table.origin for table in model.tables}
    has_cpds = not origins.isdisjoint(map(cpd_origin, model.domain.variables))
    return has_cpds and "" not in origins and not model.centered


def mark_moral_edges(graph: Graph, model: Distribution) -> None:
    """Give a model's graph over its predictors the marks of ``graph_to_draw``, if the model came from a network."""
    if not came_from_network(model):
        return
    domain = model.domain
    old_tables, _ = _cpds_and_potentials(model)
    dag: Graph = nx.DiGraph()
    dag.add_nodes_from(domain.variables)
    for child, table in old_tables.items():
        parents = domain.names(i for i in table.scope if i != child)
        dag.add_edges_from((parent, domain.variables[child]) for parent in parents)

    moral_graph = undirected_graph(dag)
    nx.set_edge_attributes(graph, nx.get_edge_attributes(moral_graph, "moral"), "moral")
    graph.graph["married"] = tuple(name for name, edge in moral_graph[domain.target_name].items() if edge["moral"])


def cpds_on_own_dag(model: Distribution) -> list[tuple[Scope, Floats]]:
    """Each variable's family, with the child first, and its CPD. A warning names the arcs that old CPDs have gained."""
    domain = model.domain
    old_tables, potentials = _cpds_and_potentials(model)
    cpds = _untouched_cpds(old_tables, potentials, domain)
    absorption = _Absorption({i: table for i, table in old_tables.items() if i not in cpds}, potentials, domain)
    waiting = [i for i in range(len(domain)) if i not in cpds]
    while waiting:
        node = absorption.next_node(waiting)
        cpds[node] = absorption.take_out(node)
        waiting.remove(node)

    new_arcs = [(parent, i) for i, table in old_tables.items() for parent in cpds[i][0] if parent not in table.scope]
    _warn_of_new_arcs(new_arcs, domain)
    return [cpds[i] for i in range(len(domain))]


def _cpds_and_potentials(model: Distribution) -> tuple[dict[int, TableWithClass], list[TableWithClass]]:
    """The model's tables that are the network's CPDs, by their nodes; and the others."""
    node_of_origin = {cpd_origin(name): i for i, name in enumerate(model.domain.variables)}
    old_tables: dict[int, TableWithClass] = {}
    potentials = []
    for table in joint_tables(model):
        node = node_of_origin.get(table.origin)
        if node is not None and node in table.scope and node not in old_tables:
            old_tables[node] = table
        else:
            potentials.append(table)
    return old_tables, potentials


def _family(node: int, scope: Scope) -> Scope:
    return (node, *sorted(set(scope) - {node}))


def _untouched_cpds(
    old_tables: dict[int, TableWithClass], potentials: list[TableWithClass], domain: Domain
) -> dict[int, tuple[Scope, Floats]]:
    """The family and the old CPD of each node that is no ancestor of a potential's variables."""
    nodes = list(old_tables)
    cpds = {}

    def is_cpd_of(t: int, node: int) -> bool:
        if t >= len(nodes) or nodes[t] != node:
            return False
        family = _family(node, old_tables[node].scope)
        values = as_cpd(old_tables[node], family, domain)
        if values is not None:
            cpds[node] = (family, values)
        return values is not None

    barren_tables([table.scope for table in (*old_tables.values(), *potentials)], is_cpd_of)
    return cpds


class _Absorption:
    """Variable elimination, children before parents, in which each step gives one node's new CPD."""

    def __init__(self, old_tables: dict[int, TableWithClass], potentials: list[TableWithClass], domain: Domain) -> None:
        self._old_tables = old_tables
        self._potentials = potentials
        self._domain = domain
        has_summed_nodes = domain.reading.latent or domain.reading.left_out
        self._rounding = _FILE_ROUNDING if has_summed_nodes else _ROUNDING

    def next_node(self, waiting: list[int]) -> int:
        """Of the nodes with no children left, the one that gains the fewest parents, and then that has the fewest."""
        parents = {i for child, table in self._old_tables.items() for i in table.scope if i != child}

        def cost(node: int) -> tuple[int, int]:
            family = self._family(node)
            n_gained = len(family) - len(self._old_tables[node].scope) if node in self._old_tables else 0
            return n_gained, len(family)

        return min((node for node in waiting if node not in parents), key=cost)

    def take_out(self, node: int) -> tuple[Scope, Floats]:
        """The node's family and CPD. What its columns summed to becomes a potential on its parents."""
        family = self._family(node)
        tables = self._tables_of(node)
        self._old_tables = {i: table for i, table in self._old_tables.items() if node not in table.scope}
        self._potentials = [table for table in self._potentials if node not in table.scope]

        self._domain.require_table(family, _WORKING_COPIES, FEWER_PARENTS)
        logs = np.zeros(self._domain.shape(family))
        for table in tables:
            logs += arranged(table.logs, table.scope, family)
        log_totals = self._without_flat_axes(TableWithClass(family[1:], np.asarray(logsumexp(logs, axis=0)), ""))
        if log_totals.scope:
            self._potentials.append(log_totals)

        log_divisors = arranged(log_totals.logs, log_totals.scope, family)
        is_possible = log_divisors > -np.inf
        values = np.exp(logs - np.where(is_possible, log_divisors, 0.0))
        return family, np.where(is_possible, values, 1 / len(values))  # Any column serves impossible parents.

    def _tables_of(self, node: int) -> list[TableWithClass]:
        return [table for table in (*self._old_tables.values(), *self._potentials) if node in table.scope]

    def _family(self, node: int) -> Scope:
        return _family(node, tuple(i for table in self._tables_of(node) for i in table.scope))

    def _without_flat_axes(self, potential: TableWithClass) -> TableWithClass:
        """The potential without the variables on which it does not depend, which then need no arcs."""
        scope = list(potential.scope)
        logs = potential.logs
        for axis in reversed(range(len(scope))):
            highest = np.asarray(logs.max(axis=axis))
            if (logs.min(axis=axis) >= highest - self._rounding).all():
                logs = highest
                del scope[axis]
        return TableWithClass(tuple(scope), logs, "")


def _warn_of_new_arcs(arcs: list[tuple[int, int]], domain: Domain) -> None:
    if not arcs:
        return
    named = ", ".join("{!r} -> {!r}".format(*domain.names(arc)) for arc in arcs[:_MOST_ARCS_NAMED])
    more = ", and others that compare lists" if len(arcs) > _MOST_ARCS_NAMED else ""
    warn(
        f"The network gains {counted(len(arcs), 'arc')}: {named}{more}. Other shares of {domain.target_name!r} make "
        "its ancestors depend on each other."
    )
