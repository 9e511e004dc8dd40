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
from pgm_discrim.inference import Distribution, LatentDistribution, reaching_class, sum_out, terms_of_function
from pgm_discrim.model.adapters.pgmpy.annotations import annotations_of, numbers_of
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
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import log
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

_ROUNDED_CPD = 1e-6
"""A CPD whose columns sum to 1 within this counts as normalised, so it can be dropped for a barren node."""
_SIZE_ADVICE = (
    "That table is a part of f with the hidden nodes summed out. MarkovClassifier.from_pgmpy and Diagnosis do not need "
    "it. For f, list the hidden nodes among the predictors="
)
"""What an error advises when summing out the hidden nodes takes too large a table."""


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
        The exact log-odds on complete rows. For rows with missing values, use ``MarkovClassifier.from_pgmpy``. That
        also takes a number whose distributions depend on a hidden node, which is refused here.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definition 2 and Section 3.5.

    Examples
    --------
    >>> pgd.from_pgmpy(pgd.example_network("asia"), target="bronc", positive="yes")
    DiscriminationFunction(target='bronc', positive='yes', negative='no'; 7 predictors, 2 terms)
    """
    require_network(model)
    target = target_or_outcome(model, target)
    f, _ = _read_f_and_g(model, target, positive, negative, predictors, smoothing, numbers_of(model), needs_g=False)
    return f


def read_distribution(
    model: Any,
    target: Hashable,
    positive: Hashable | None,
    negative: Hashable | None,
    predictors: Iterable[Hashable] | None,
    smoothing: float,
) -> Distribution:
    """A pgmpy model's joint distribution. Hidden nodes are summed out if the tables that this gives fit in memory.

    Those on which a predictor's raw number depends always stay, since each row gives them another factor.
    """
    require_network(model)
    target = target_or_outcome(model, target)
    if isinstance(predictors, Iterator):  # They may be read twice.
        predictors = list(predictors)
    numbers = numbers_of(model)

    def with_hidden(hidden: Sequence[Hashable]) -> Distribution:
        f, g = _read_f_and_g(model, target, positive, negative, predictors, smoothing, numbers, hidden=hidden)
        whole = Distribution(f.coded, g)
        return LatentDistribution(whole, len(hidden)) if hidden else whole

    chosen = choose_predictors(model, target, predictors) if numbers else []
    parents_of_numbers = dict.fromkeys(parent for name in chosen if name in numbers for parent in numbers[name].parents)
    try:
        return with_hidden(_omitted(parents_of_numbers, chosen, target))
    except TooLargeError:
        chosen = choose_predictors(model, target, predictors)
        states, _ = read_tables(model)
        hidden = _omitted(states, chosen, target)
        if not hidden:
            raise
    return with_hidden(hidden)


def _read_f_and_g(
    model: Any,
    target: Hashable,
    positive: Hashable | None,
    negative: Hashable | None,
    predictors: Iterable[Hashable] | None,
    smoothing: float,
    numbers: Mapping[Hashable, NumberTerm],
    *,
    needs_g: bool = True,
    hidden: Sequence[Hashable] = (),
) -> tuple[DiscriminationFunction, list[Table]]:
    """A pgmpy model as f, from the tables that hold the class, and g, the list of the other tables.

    The arguments are those of ``from_pgmpy``. Without ``needs_g``, work that only g needs is skipped, so g is
    incomplete. The ``hidden`` nodes are not summed out, and follow the predictors.
    """
    smoothing = require_number("smoothing", smoothing, 0.0, 1.0)
    states, factors = read_tables(model)
    chosen = choose_predictors(model, target, predictors)

    omitted = _omitted(states, chosen, target)
    reading = Reading(latent=omitted) if predictors is None else Reading(left_out=omitted)
    terms = {name: numbers[name] for name in chosen if name in numbers}
    reading = replace(reading, marks=diagnostic_marks(annotations_of(model)), numbers=terms)

    f, g = _split_tables(states, factors, target, [*chosen, *hidden], reading, smoothing=smoothing, needs_g=needs_g)
    return choose_contrast(f, positive, negative), g


def _omitted(nodes: Iterable[Hashable], predictors: Iterable[Hashable], target: Hashable) -> tuple[Hashable, ...]:
    """The nodes that are neither predictors nor the target."""
    used = {target, *predictors}
    return tuple(name for name in nodes if name not in used)


def blank_function(
    dag: Any, target: Hashable, cardinality: Any, predictors: Iterable[Hashable] | None
) -> DiscriminationFunction:
    """A function with the terms that a DAG's f would have, and values that mean nothing."""
    arrows: Any = plain_graph(dag) if has_graph(dag) else None
    if not is_dag(arrows):
        raise InputTypeError(f"cardinality= goes with a DAG; got {type(dag).__name__}. Leave it out.")
    chosen = choose_predictors(dag, target, predictors)
    space = _numbered_states(list(arrows), cardinality)

    families = [(name, *arrows.pred[name]) for name in arrows]
    scopes = [space.scope(list(family)) for family in families]
    space.require_tables(scopes, 1, "Use a DAG with fewer parents, or ask dimension")
    cpds = [UnknownCpd.on(space, family) for family in families]

    states = dict(zip(space.variables, space.states, strict=True))
    f, _ = _split_tables(states, cpds, target, chosen, Reading(), smoothing=0.0, needs_g=False)
    return f


def _numbered_states(nodes: list[Hashable], cardinality: Any) -> StateSpace:
    """The nodes with the states 0, 1, ... The user's ``cardinality`` is one number for all, or ``{node: number}``."""
    if not isinstance(cardinality, Mapping):
        cardinality = dict.fromkeys(nodes, cardinality)
    absent = [name for name in nodes if name not in cardinality]
    if absent:
        raise InputError(f"cardinality lacks {listing(absent)}. Give every node its number of states.")
    sizes = {name: require_count(f"The cardinality of {name!r}", cardinality[name], 1) for name in nodes}
    return StateSpace.of({name: range(size) for name, size in sizes.items()})


def _split_tables(
    states: Mapping[Hashable, tuple[Hashable, ...]],
    factors: Sequence[Factor],
    target: Hashable,
    predictors: list[Hashable],
    reading: Reading,
    *,
    smoothing: float,
    needs_g: bool,
) -> tuple[DiscriminationFunction, list[Table]]:
    """A network's factors as f and g over the ``predictors``, with the other variables summed out.

    f remembers ``reading``. Without ``needs_g``, the tables that cannot affect f are dropped, so g is incomplete.
    """
    if target not in states:
        raise InputError(f"No factor holds the target {target!r}. Add one with add_factors.")
    if len(states[target]) < 2:
        raise InputError(f"The target {target!r} has one state only. Choose a variable with two or more.")
    in_no_factor = [name for name in predictors if name not in states]
    if in_no_factor:
        warn(f"No factor holds {listing(in_no_factor)}: with no states and no effect, they are left out.")

    # The hidden variables come last, so the predictors keep their positions once those are summed out.
    visible_states = {name: states[name] for name in predictors if name in states}
    hidden_states = {name: states[name] for name in states if name not in visible_states and name != target}
    space = StateSpace.of(visible_states | hidden_states)
    deterministic = tuple((cpd.child, cpd.parents) for cpd in factors if isinstance(cpd, Cpd) and cpd.is_deterministic)
    reading = replace(reading, deterministic=deterministic)

    parents_of_numbers = {parent for term in reading.numbers.values() for parent in term.parents}
    factors = _without_barren(factors, set(hidden_states) - parents_of_numbers)
    tables = [_log_table(factor, space, target, smoothing) for factor in factors]
    tables.sort(key=lambda table: table.scope)
    hidden = {i for table in tables for i in table.scope if i >= len(visible_states)}
    if not needs_g:
        tables, hidden = reaching_class(tables, hidden)
        reading = replace(reading, numbers=terms_of_function(reading.numbers, hidden_states, space.names(hidden)))
    tables = sum_out(tables, hidden, space, _SIZE_ADVICE)

    precision = SINGLE_TOLERANCE if any(factor.single_precision for factor in factors) else DOUBLE_TOLERANCE
    domain = Domain.join(StateSpace.of(visible_states, reading), target, states[target])
    f = function_over(domain, [table for table in tables if table.has_class], precision)
    g = [table for table in tables if not table.has_class]
    return f, g


def _without_barren(factors: Sequence[Factor], hidden: set[Hashable]) -> list[Factor]:
    """Drop the CPDs of barren nodes: hidden ones whose descendants are all hidden. Summing them out gives 1."""
    if not hidden:
        return list(factors)

    def sums_to_one(t: int, name: Hashable) -> bool:
        """Whether factor t is the normalised CPD of the hidden node ``name``."""
        cpd = factors[t]
        if name not in hidden or not isinstance(cpd, Cpd) or cpd.child != name:
            return False
        return bool(np.abs(cpd.values.sum(axis=0) - 1).max() <= _ROUNDED_CPD)

    barren = barren_tables([factor.variables for factor in factors], sums_to_one)
    return [factor for t, factor in enumerate(factors) if t not in barren]


def _log_table(factor: Factor, space: StateSpace, target: Hashable, smoothing: float) -> Table:
    """A network's table as smoothed log-potentials, with its axes in the order of ``space`` and the class last."""
    values = factor.smoothed_values(smoothing) if smoothing else factor.values
    class_position = len(space)
    positions = [class_position if name == target else space.position(name) for name in factor.variables]
    scope = tuple(sorted(i for i in positions if i != class_position))
    logs = arranged(log(values), positions, (*scope, class_position))
    return Table(scope, np.ascontiguousarray(logs), factor.origin)


def network_graph(model: Any, target: Hashable, predictors: Iterable[Hashable] | None = None) -> Graph:
    """The moral graph over the predictors, of a network or of a graph without tables.

    An edge is ``moral`` if it marries two parents, and ``summed_out`` if it stands for a path through other variables.
    """
    chosen = choose_predictors(model, target, predictors)
    positions = {name: i for i, name in enumerate(chosen)}
    full_graph = undirected_graph(model)
    full_graph.remove_node(target)

    # Summing out a connected group of variables joins all of the group's neighbours.
    edges = {frozenset((a, b)): {**data, "summed_out": False} for a, b, data in full_graph.edges(data=True)}
    summed_out = full_graph.subgraph(name for name in full_graph if name not in positions)
    for group in nx.connected_components(summed_out):
        for pair in combinations(nx.node_boundary(full_graph, group), 2):
            edges.setdefault(frozenset(pair), {"moral": False, "summed_out": True})

    graph: Graph = nx.Graph()
    graph.add_nodes_from(chosen)
    position_pairs = [sorted(positions[name] for name in edge) for edge in edges if edge <= positions.keys()]
    for i, j in sorted(position_pairs):
        ends = (chosen[i], chosen[j])
        graph.add_edge(*ends, **edges[frozenset(ends)])
    return graph


def graph_to_draw(model: Any, target: Hashable, predictors: Iterable[Hashable]) -> Graph:
    """The predictors' moral graph. Its attribute ``married`` has the nodes that only moralising joins to the class."""
    graph = network_graph(model, target, predictors)
    class_edges = undirected_graph(model)[target]
    graph.graph["married"] = tuple(name for name, edge in class_edges.items() if edge.get("moral"))
    return graph


def moralised(graph: Any, target: Hashable) -> Any:
    """A DAG, with or without the class, as its moral graph over the predictors. Anything else as it is."""
    if not is_dag(graph):
        return graph
    return network_graph(graph, target) if target in variables_of(graph) else undirected_graph(graph)
