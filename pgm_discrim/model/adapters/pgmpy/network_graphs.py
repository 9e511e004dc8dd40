"""The variables and edges of a network or graph, read according to its type.

``is_directed()`` does not say what the edges mean. pgmpy keeps a PDAG's undirected edges as pairs of arrows, and the
arrows of a MAG or a ``_CoreGraph`` as marks on undirected edges. A factor graph has nodes that are not variables.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable
from itertools import combinations
from typing import Any

import networkx as nx

from pgm_discrim.core.graphs import Graph
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.pyagrum_networks import bayes_net_dag, is_bayes_net
from pgm_discrim.model.network import Network
from pgm_discrim.rows.spelling import sort_key
from pgm_discrim.support.libraries import class_names, is_pgmpy
from pgm_discrim.support.wording import listing

_MARKED = ("_CoreGraph", "AncestralBase", "ADMG")
"""The pgmpy graphs whose edges each have a kind."""


def has_graph(model: object) -> bool:
    """Whether ``model`` is a networkx graph, as all of pgmpy's are, a ``Network``, or a pyAgrum ``BayesNet``."""
    return isinstance(model, nx.Graph | Network) or is_bayes_net(model)


def has_tables(model: object) -> bool:
    """Whether a graph comes with any CPDs or factors."""
    if isinstance(model, Network) or is_bayes_net(model):
        return True
    return bool(getattr(model, "cpds", None) or getattr(model, "factors", None))


def is_dag(model: Any) -> bool:
    """Whether ``model`` is a Bayesian network or a graph of plain arrows with no cycle."""
    if isinstance(model, Network) or is_bayes_net(model):
        return True
    if not isinstance(model, nx.DiGraph) or is_pgmpy(model, "PDAG", "DynamicBayesianNetwork", *_MARKED):
        return False
    return nx.is_directed_acyclic_graph(model)


def outcomes_of(network: Any) -> list[Hashable]:
    """The nodes that have pgmpy's role of an outcome, in the network's order."""
    outcomes = getattr(network, "outcomes", None) or ()
    return [name for name in variables_of(network) if name in outcomes]


def target_or_outcome(network: Any, target: Hashable | None) -> Hashable:
    """The user's ``target``, or else the network's one outcome."""
    if target is not None:
        return target
    outcomes = outcomes_of(network)
    if len(outcomes) != 1:
        names = listing(variables_of(network))
        raise InputError(f"A network does not say which variable is the class. Name it with target=, from {names}.")
    return outcomes[0]


def variables_of(model: Any) -> list[Hashable]:
    """The model's variables, in an order that does not depend on the hash seed."""
    if is_bayes_net(model):
        return list(bayes_net_dag(model))
    if is_pgmpy(model, "ClusterGraph"):
        return sorted({name for cluster in model.nodes for name in cluster}, key=sort_key)
    if is_pgmpy(model, "FactorGraph"):
        variables, _ = _split_factor_graph(model)
        return variables
    if is_pgmpy(model, "NaiveBayes", "PDAG"):
        return sorted(model.nodes, key=sort_key)
    return list(model.nodes)


def plain_graph(model: Any, roots: Collection[Hashable] = ()) -> Graph:
    """The model's graph over its variables, as a networkx graph whose edges mean what they seem. Do not change it.

    It is directed for a Bayesian network or DAG. For a PDAG it is one DAG of its class, in which ``roots`` get no
    parents that can be avoided. For other models it is undirected, and joins the variables of each factor or cluster.
    """
    if isinstance(model, Network):
        return model.dag
    if is_bayes_net(model):
        return bayes_net_dag(model)

    variables = variables_of(model)
    if is_pgmpy(model, "FactorGraph"):
        _, factor_scopes = _split_factor_graph(model)
        return _graph_joining(variables, factor_scopes)
    factor_scopes = [factor.variables for factor in getattr(model, "factors", ())]
    if is_pgmpy(model, "ClusterGraph"):
        return _graph_joining(variables, [*factor_scopes, *model.nodes])
    is_from_pgmpy = bool(class_names(model, "pgmpy"))
    if is_pgmpy(model, "UndirectedGraph") or not (is_from_pgmpy or isinstance(model, nx.DiGraph)):
        return _graph_joining(variables, [*model.edges(), *factor_scopes])

    if is_from_pgmpy and not is_pgmpy(model, "DAG", "PDAG", *_MARKED):
        raise InputTypeError(f"The edges of a {type(model).__name__} cannot be read. Pass a DAG or a networkx graph.")
    if isinstance(model, nx.DiGraph) and not is_pgmpy(model, "PDAG", *_MARKED):
        return model
    arrows: Graph = nx.DiGraph()
    arrows.add_nodes_from(variables)
    arrows.add_edges_from(_marked_arrows(model) if is_pgmpy(model, *_MARKED) else model.edges())
    return _dag_of_pdag(arrows, roots) if is_pgmpy(model, "PDAG") else arrows


def undirected_graph(model: Any) -> Graph:
    """The graph over all variables, the class included. An edge is ``moral`` if it marries two parents."""
    plain = plain_graph(model)
    graph: Graph = nx.Graph()
    graph.add_nodes_from(plain)
    graph.add_edges_from(plain.edges(), moral=False)
    if isinstance(plain, nx.DiGraph):
        parent_pairs = (pair for node in plain for pair in combinations(plain.pred[node], 2))
        unmarried = [pair for pair in parent_pairs if not graph.has_edge(*pair)]
        graph.add_edges_from(unmarried, moral=True)
    return graph


def _graph_joining(variables: list[Hashable], groups: list[Any]) -> Graph:
    """The undirected graph that joins every two variables of each group."""
    graph: Graph = nx.Graph()
    graph.add_nodes_from(variables)
    graph.add_edges_from(pair for group in groups for pair in combinations(group, 2))
    return graph


def _split_factor_graph(model: Any) -> tuple[list[Hashable], list[Any]]:
    """A factor graph's variables, and the variables of each factor.

    A factor's node is the factor itself, or a mere name, as from ``to_factor_graph``. A name is a factor's if no
    table holds it and it is joined to a variable that one does hold.
    """
    tables = [*model.factors, *(node for node in model.nodes if is_pgmpy(node, "DiscreteFactor"))]
    in_tables = {name for table in tables for name in table.variables}

    neighbours_by_variable = {}
    named_factor_scopes = []
    for node, neighbours in model.adjacency():
        if is_pgmpy(node, "DiscreteFactor"):
            continue
        if node in in_tables or in_tables.isdisjoint(neighbours):
            neighbours_by_variable[node] = neighbours
        else:
            named_factor_scopes.append(list(neighbours))

    for node, neighbours in neighbours_by_variable.items():
        if node not in in_tables and not neighbours_by_variable.keys().isdisjoint(neighbours):
            raise InputError(
                f"The FactorGraph does not say whether {node!r} is a variable or a factor. Add its tables with "
                "add_factors."
            )

    scopes = [table.variables for table in tables]
    if len(named_factor_scopes) > len(model.factors):  # Some factors lack tables, so only the edges say what they hold.
        scopes += named_factor_scopes
    return list(neighbours_by_variable), scopes


def _marked_arrows(model: Any) -> list[tuple[Hashable, Hashable]]:
    """The edges of one of the ``_MARKED`` graphs as (tail, head), with a PDAG's undirected edges both ways.

    Any other kind of edge is refused, since it stands for hidden variables or for an unknown direction.
    """
    edges = _marked_edges(model)
    readable_kinds = ("->", "<-", "--") if is_pgmpy(model, "PDAG") else ("->", "<-")
    for a, b, kind in edges:
        if kind not in readable_kinds:
            raise InputTypeError(
                f"A {type(model).__name__} can be read only if every edge is a plain arrow, but it has {a!r} {kind} "
                f"{b!r}. Pass a DAG, with a latent parent for each hidden cause, a PDAG or an undirected graph."
            )
    forward = [(a, b) for a, b, kind in edges if kind != "<-"]
    backward = [(b, a) for a, b, kind in edges if kind != "->"]
    return forward + backward


def _marked_edges(model: Any) -> Any:
    """The edges of one of the ``_MARKED`` graphs as (a, b, kind). A kind is the marks at a and at b, such as "->"."""
    if is_pgmpy(model, "_CoreGraph"):
        return model.get_edges(data=True)
    if is_pgmpy(model, "ADMG"):
        return [(a, b, "->" if kind == "directed" else "<>") for a, b, kind in model.edges(data="type")]
    return [(a, b, marks[a].replace(">", "<") + marks[b]) for a, b, marks in model.edges(data="marks")]


def _dag_of_pdag(pdag: Any, roots: Collection[Hashable]) -> Graph:
    """A DAG with the arrows and the v-structures of ``pdag``, a directed graph with its undirected edges both ways.

    This is Dor and Tarsi's method. A node can come last if no arrow leaves it, and pointing its undirected edges at
    it makes no new v-structure. Such nodes are removed one at a time, ``roots`` as late as possible. pgmpy's own
    ``to_dag`` is not used, since it picks directions at will when there is no such DAG.
    """
    dag: Graph = nx.DiGraph()
    dag.add_nodes_from(pdag)
    remaining = pdag.copy()
    roots_first = sorted(pdag, key=lambda node: node not in roots)
    waiting = roots_first[::-1]
    while waiting:
        place = next((i for i, node in enumerate(waiting) if _can_come_last(remaining, node)), None)
        if place is None:
            raise InputError(
                f"The PDAG stands for no DAG: every way to direct its edges among {listing(remaining)} makes a cycle "
                "or a new v-structure. Direct them yourself, or pass its to_dag(), which picks one way."
            )
        node = waiting.pop(place)
        dag.add_edges_from((parent, node) for parent in sorted(remaining.pred[node], key=sort_key))
        remaining.remove_node(node)
    return dag


def _can_come_last(pdag: Any, node: Hashable) -> bool:
    """Whether no arrow leaves the node, and each undirected edge leads to a node joined to all its other neighbours."""
    predecessors = pdag.pred[node]
    successors = pdag.succ[node]
    if not all(successor in predecessors for successor in successors):
        return False
    return all(a == b or pdag.has_edge(a, b) or pdag.has_edge(b, a) for a in successors for b in predecessors)
