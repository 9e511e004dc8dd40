"""The findings that need no parameters: what the graph and the scopes of f's tables allow."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_discrim.audit.analyze.findings import Findings
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import Graph, cliques, graph_of
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.learning.raw_table.columns import learn_states, usual_bins
from pgm_discrim.learning.raw_table.typed_cells import with_plain_numbers
from pgm_discrim.model.adapters.pgmpy.log_odds import blank_function, graph_to_draw
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_tables, target_or_outcome, variables_of
from pgm_discrim.model.adapters.pgmpy.own_dag import mark_moral_edges
from pgm_discrim.model.network import LATENT_STATES
from pgm_discrim.model.network_subject import NetworkSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.render.graphs import AnnotatedGraph, Edge
from pgm_discrim.render.sections import names
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.wording import listing, option
from pgm_discrim.theory.capacity import dimension_of, exact_bound, log10_bound
from pgm_discrim.theory.number_points import number_families, span_of

_BOUND_DIGITS = 4000
"""The most digits for which the exact bound is kept. Python refuses to print integers of more than 4,300."""


def structural_findings(f: DiscriminationFunction, structure: AnnotatedGraph) -> Findings:
    """The findings that depend on the scopes of f's tables alone."""
    predictors = f.coded.predictors
    families = f.coded.layout.scopes
    blanket = f.coded.layout.variables
    maximal_cliques = cliques(graph_of(families, len(predictors)).subgraph(blanket))
    graph_dimension = dimension_of(maximal_cliques, predictors.sizes)
    blanket_rows = predictors.cells(blanket)
    digits = log10_bound(graph_dimension, blanket_rows)
    return Findings(
        structure=structure,
        classes=f.classes,
        cliques=tuple(map(predictors.names, maximal_cliques)),
        blanket_rows=blanket_rows,
        family_dimension=dimension_of(families, predictors.sizes),
        graph_dimension=graph_dimension,
        bound=exact_bound(graph_dimension, blanket_rows) if digits <= _BOUND_DIGITS else None,
        log10_bound=digits,
        terms=None,
        xors=None,
        notes=(),
        numbers=predictors.names(number_families(f.coded)),
    )


def moral_graph_of(subject: Subject) -> Graph:
    """The subject's graph. Its edges say whether moralising added them, if the subject is or came from a network."""
    graph = subject.graph()
    if not isinstance(subject, NetworkSubject) and subject.model is not None:
        graph = graph.copy()
        mark_moral_edges(graph, subject.model.coded.whole)
    return graph


def annotated(f: DiscriminationFunction, graph: Graph, used: set[Scope] | None) -> AnnotatedGraph:
    """The graph with each edge's status, given the pairs that f uses if those are known."""
    predictors = f.coded.predictors
    allowed = graph_of(f.coded.layout.scopes, len(predictors))
    pairs = sorted(sorted(map(predictors.position, edge)) for edge in graph.edges)
    edges = []
    for i, j in pairs:
        a, b = predictors.names((i, j))
        is_moral = bool(graph.edges[a, b].get("moral"))
        if not allowed.has_edge(i, j):
            edges.append(Edge((a, b), is_moral, "inert"))
        elif used is None:
            edges.append(Edge((a, b), is_moral, "allowed"))
        else:
            edges.append(Edge((a, b), is_moral, "used" if (i, j) in used else "unused"))
    blanket = predictors.names(f.coded.layout.variables)
    return AnnotatedGraph(f.target, f.variables, blanket, tuple(edges), graph.graph.get("married", ()))


def findings_of_dag(dag: Any, target: Hashable, data: Any, cardinality: Any, predictors: Any) -> Findings:
    """What a structure allows, when there are no parameters to ask about."""
    if cardinality is None and data is None:
        raise InputTypeError(
            "A graph has no tables: fit a network on it first. For the structural part of the report, pass data=, or "
            "give its numbers of states as cardinality=."
        )
    if has_tables(dag):
        raise InputError("cardinality= is for a DAG without CPDs, and this network has its own states. Leave it out.")
    warn_unused("cardinality= gives a DAG's numbers of states", data=data is not None and cardinality is not None)

    target = target_or_outcome(dag, target)
    if cardinality is None:
        cardinality = _numbers_of_states(dag, data)
    f = blank_function(dag, target, cardinality, predictors)
    structure = annotated(f, graph_to_draw(dag, target, f.variables), None)
    notes = ("There are no CPDs, so this is only what the structure allows.", *summed_out_notes(dag, f))
    return replace(structural_findings(f, structure), notes=notes)


def _numbers_of_states(dag: Any, data: Any) -> dict[Hashable, int]:
    """Each node's number of states, as the estimators would learn them. A latent node with no column has two."""
    table = require_frame(data)
    nodes = variables_of(dag)
    places = match_columns(nodes, table.columns.tolist())
    latents = getattr(dag, "latents", ())
    absent = [name for name in nodes if name not in places and name not in latents]
    if absent:
        raise InputError(f"The data has no column for {listing(absent)}. Add it, or give cardinality=.")

    table = table.iloc[:, list(places.values())].set_axis(name_index(list(places)), axis=1)
    table, _ = with_plain_numbers(table, None, ())
    space, dropped, _ = learn_states(table, np.ones(len(table)), usual_bins(len(table)), None, {}, may_drop=False)
    sizes = dict(zip(space.variables, space.sizes, strict=True))
    sizes |= {name: max(1, table[name].nunique()) for name in dropped}
    return {name: sizes.get(name, len(LATENT_STATES)) for name in nodes}


def summed_out_notes(network: Any, f: DiscriminationFunction) -> list[str]:
    """The caveat for a network or a DAG with nodes that f sums out."""
    if len(variables_of(network)) <= len(f.coded.domain):
        return []
    return ["Some nodes are summed out, which may constrain f further: the dimensions and the reach are upper bounds."]


def number_notes(f: DiscriminationFunction) -> list[str]:
    """The caveats for a function with curves or densities."""
    domain = f.coded.domain
    numbers = domain.names(number_families(f.coded))
    if not numbers:
        return []
    notes = [
        f"The raw numbers of {names(numbers)} count in the importances, the simpler graphs and the trends. The XORs, "
        "the dimensions and any tests of edges are on their bins."
    ]
    densities = [name for name in numbers if name not in f.curves]
    if densities:
        notes.append(f"The terms and the unused edges are on the bins of {names(densities)}.")
    without_range = [name for name in f.curves if span_of(domain, domain.positions[name]) is None]
    if without_range:
        notes.append(
            f"The range of {names(without_range)} is unknown, so a term's strength is that from 0 to 1. For the real "
            f"one, pass {option('data')}."
        )
    return notes


def hidden_variable_notes(subject: Subject) -> list[str]:
    """The caveat for a model whose g is a mixture."""
    if isinstance(subject, NetworkSubject) or subject.model is None:
        return []
    return [
        f"The graph is what the model is Markov to given the class and its hidden variable {name!r}, of {len(states)} "
        "states. That variable is not in f, but through it any predictor can matter in a row with missing values."
        for name, states in subject.model.hidden.items()
    ]
