"""From a pgmpy model to its discrimination function and its moral graph (Section 3.5)."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE, SINGLE_TOLERANCE
from pgm_discrim.core.function import DiscriminationFunction, choose_contrast, function_over
from pgm_discrim.core.graphs import Graph
from pgm_discrim.core.pruning import barren_tables
from pgm_discrim.core.table import Table, arranged
from pgm_discrim.errors import InputError, InputTypeError, TooLargeError, warn
from pgm_discrim.inference import Distribution, LatentDistribution, reaching_class, sum_out
from pgm_discrim.model.adapters.pgmpy.annotations import annotations_of
from pgm_discrim.model.adapters.pgmpy.network_graphs import (
    has_graph,
    is_dag,
    plain_graph,
    target_or_outcome,
    undirected_graph,
    variables_of,
)
from pgm_discrim.model.adapters.pgmpy.network_tables import choose_predictors, read_tables, require_network
from pgm_discrim.model.network import Cpd, Factor, UnknownCpd, diagnostic_marks
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import log
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

_ROUNDED_CPD = 1e-6
"""A CPD whose columns sum to 1 within this counts as normalised, so it can be dropped for a barren node."""
_WAY_OUT = (
    "That table is a part of f with the hidden nodes summed out. MarkovClassifier.from_pgmpy and Diagnosis do not need "
    "it. For f, list the hidden nodes among the predictors="
)


@interruptible
def from_pgmpy(
    model: Any,
    target: Hashable | None = None,
    *,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    predictors: Iterable[Hashable] | None = None,
    smoothing: float = 0.0,
) -> DiscriminationFunction:
    """The log-odds of ``target`` in a pgmpy model.

    Each table that holds the class gives one term. The other tables cancel.

    Parameters
    ----------
    model
        A Bayesian network, Markov network, factor graph or junction tree, with discrete tables; or a pyAgrum
        ``BayesNet``.
    target
        The class variable. By default the one node that has pgmpy's role ``outcomes``.
    positive, negative
        The two classes to contrast. By default, all classes in the model's order.
    predictors
        The variables to keep; the rest are summed out. By default, all but ``model.latents``.
    smoothing
        Replaces each table by (1 − s) · table + s · its mean, column by column in a CPD.

    Returns
    -------
    DiscriminationFunction
        The exact log-odds on complete rows. For rows with missing values, use ``MarkovClassifier.from_pgmpy``.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definition 2 and Section 3.5.

    Examples
    --------
    >>> pgd.from_pgmpy(pgd.example_network("asia"), "bronc", positive="yes")
    DiscriminationFunction(target='bronc', positive='yes', negative='no'; 7 predictors, 2 terms)
    """
    require_network(model)
    return _read(model, target_or_outcome(model, target), positive, negative, predictors, smoothing, whole=False)[0]


def read_distribution(
    model: Any,
    target: Hashable,
    positive: Hashable | None,
    negative: Hashable | None,
    predictors: Iterable[Hashable] | None,
    smoothing: float,
) -> Distribution:
    """A pgmpy model's joint distribution. Hidden nodes are summed out if the tables that this gives fit in memory."""
    require_network(model)
    target = target_or_outcome(model, target)
    predictors = _listed(predictors)
    try:
        f, g = _read(model, target, positive, negative, predictors, smoothing)
        return Distribution(f.coded, g)
    except TooLargeError:
        kept = {target, *choose_predictors(model, target, predictors)}
        if not (hidden := [name for name in read_tables(model)[0] if name not in kept]):
            raise
    f, g = _read(model, target, positive, negative, predictors, smoothing, hidden=hidden)
    return LatentDistribution(Distribution(f.coded, g), len(hidden))


def _listed(predictors: Iterable[Hashable] | None) -> Iterable[Hashable] | None:
    """The user's ``predictors`` in a form that can be read twice."""
    return list(predictors) if isinstance(predictors, Iterator) else predictors


def _read(
    model: Any,
    target: Hashable,
    positive: Hashable | None,
    negative: Hashable | None,
    predictors: Iterable[Hashable] | None,
    smoothing: float,
    *,
    whole: bool = True,
    hidden: Sequence[Hashable] = (),
) -> tuple[DiscriminationFunction, list[Table]]:
    """A pgmpy model as f, from the tables that hold the class, and g, the list of the other tables.

    The arguments are those of ``from_pgmpy``. Without ``whole``, work that only g needs is skipped, so g is
    incomplete. The ``hidden`` nodes are not summed out, and follow the predictors.
    """
    share = require_number("smoothing", smoothing, 0.0, 1.0)
    states, sources = read_tables(model)
    kept = choose_predictors(model, target, predictors)
    omitted = _omitted(states, kept, target)
    reading = Reading(latent=omitted) if predictors is None else Reading(left_out=omitted)
    reading = replace(reading, marks=diagnostic_marks(annotations_of(model)))
    f, g = _split_tables(states, sources, target, [*kept, *hidden], share, whole, reading)
    return choose_contrast(f, positive, negative), g


def _omitted(nodes: Iterable[Hashable], predictors: Iterable[Hashable], target: Hashable) -> tuple[Hashable, ...]:
    used = {target, *predictors}
    return tuple(name for name in nodes if name not in used)


def blank_function(
    dag: Any, target: Hashable, cardinality: Any, predictors: Iterable[Hashable] | None
) -> DiscriminationFunction:
    """A function with the terms that a DAG's f would have, and values that mean nothing."""
    arrows: Any = plain_graph(dag) if has_graph(dag) else None
    if not is_dag(arrows):
        raise InputTypeError(f"cardinality= goes with a DAG; got {type(dag).__name__}. Leave it out.")
    kept = choose_predictors(dag, target, predictors)
    if isinstance(cardinality, Mapping) and (absent := [name for name in arrows if name not in cardinality]):
        raise InputError(f"cardinality lacks {listing(absent)}. Give every node its number of states.")
    given = {name: cardinality[name] if isinstance(cardinality, Mapping) else cardinality for name in arrows}
    space = StateSpace.of({v: range(require_count(f"The cardinality of {v!r}", n, 1)) for v, n in given.items()})
    families = [(name, *arrows.pred[name]) for name in arrows]
    scopes = [space.scope(list(family)) for family in families]
    space.require_tables(scopes, 1, "Use a DAG with fewer parents, or ask dimension")
    sources = [UnknownCpd.on(space, family) for family in families]
    states = dict(zip(space.variables, space.states, strict=True))
    return _split_tables(states, sources, target, kept, 0.0, False, Reading())[0]


def _split_tables(
    states: Mapping[Hashable, tuple[Hashable, ...]],
    sources: Sequence[Factor],
    target: Hashable,
    kept: list[Hashable],
    share: float,
    whole: bool,
    reading: Reading,
) -> tuple[DiscriminationFunction, list[Table]]:
    """f and g over the ``kept`` predictors, with the other variables summed out and ``share`` of smoothing."""
    if target not in states:
        raise InputError(f"No factor holds the target {target!r}. Add one with add_factors.")
    if len(states[target]) < 2:
        raise InputError(f"The target {target!r} has one state only. Choose a variable with two or more.")
    if bare := [name for name in kept if name not in states]:
        warn(f"No factor holds {listing(bare)}: with no states and no effect, they are left out.")
    visible = {name: states[name] for name in kept if name in states}
    others = {name: states[name] for name in states if name not in visible and name != target}
    domain = StateSpace.of(visible | others)
    formulas = tuple((cpd.child, cpd.parents) for cpd in sources if isinstance(cpd, Cpd) and cpd.is_deterministic)
    reading = replace(reading, deterministic=formulas)
    sources = _without_barren(sources, set(others))
    tables = sorted((_table(source, domain, target, share) for source in sources), key=lambda table: table.scope)
    hidden = {i for table in tables for i in table.scope if i >= len(visible)}
    if not whole:
        tables, hidden = reaching_class(tables, hidden)
    tables = sum_out(tables, hidden, domain, _WAY_OUT)
    precision = SINGLE_TOLERANCE if any(source.single_precision for source in sources) else DOUBLE_TOLERANCE
    held = (table for table in tables if table.has_class)
    f = function_over(Domain.join(StateSpace.of(visible, reading), target, states[target]), held, precision)
    return f, [table for table in tables if not table.has_class]


def _without_barren(sources: Sequence[Factor], hidden: set[Hashable]) -> list[Factor]:
    """Drop the CPDs of barren nodes: hidden ones whose descendants are all hidden. Summing them out gives 1."""

    def sums_out(t: int, name: Hashable) -> bool:
        cpd = sources[t]
        if name not in hidden or not isinstance(cpd, Cpd) or cpd.child != name:
            return False
        return bool(np.abs(cpd.values.sum(axis=0) - 1).max() <= _ROUNDED_CPD)

    barren = barren_tables([source.variables for source in sources], sums_out) if hidden else set()
    return [source for t, source in enumerate(sources) if t not in barren]


def _table(source: Factor, domain: StateSpace, target: Hashable, smoothing: float) -> Table:
    """A network's table as smoothed log-potentials, with its axes in the domain's order and the class last."""
    values = source.smoothed_values(smoothing) if smoothing else source.values
    axes = [len(domain) if name == target else domain.position(name) for name in source.variables]
    scope = tuple(sorted(i for i in axes if i < len(domain)))
    return Table(scope, np.ascontiguousarray(arranged(log(values), axes, (*scope, len(domain)))), source.origin)


def network_graph(model: Any, target: Hashable, predictors: Iterable[Hashable] | None = None) -> Graph:
    """``moral_graph`` of a network, or of a graph without tables."""
    kept = choose_predictors(model, target, predictors)
    whole = undirected_graph(model)
    whole.remove_node(target)
    turn = {name: t for t, name in enumerate(kept)}
    edges = {frozenset((a, b)): {**data, "summed_out": False} for a, b, data in whole.edges(data=True)}
    for part in nx.connected_components(whole.subgraph(name for name in whole if name not in turn)):
        for pair in combinations(nx.node_boundary(whole, part), 2):
            edges.setdefault(frozenset(pair), {"moral": False, "summed_out": True})
    graph: Graph = nx.Graph()
    graph.add_nodes_from(kept)
    for i, j in sorted(sorted(turn[name] for name in edge) for edge in edges if edge <= turn.keys()):
        graph.add_edge(kept[i], kept[j], **edges[frozenset((kept[i], kept[j]))])
    return graph


def graph_to_draw(model: Any, target: Hashable, predictors: Iterable[Hashable]) -> Graph:
    """``network_graph``, whose attribute ``married`` has the nodes that only moralising joins to the class."""
    graph = network_graph(model, target, predictors)
    graph.graph["married"] = tuple(name for name, edge in undirected_graph(model)[target].items() if edge.get("moral"))
    return graph


def moralised(graph: Any, target: Hashable) -> Any:
    """A DAG, with or without the class, as its moral graph over the predictors. Anything else as it is."""
    if not is_dag(graph):
        return graph
    return network_graph(graph, target) if target in variables_of(graph) else undirected_graph(graph)
