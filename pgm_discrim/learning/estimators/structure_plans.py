"""The ``structure`` option, turned into a way to choose each model's structure."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import networkx as nx

from pgm_discrim.core.graphs import Graph, as_graph, graph_of
from pgm_discrim.errors import InputError
from pgm_discrim.learning.estimators.options import Options
from pgm_discrim.learning.interactions.from_table import searched_graph
from pgm_discrim.learning.learners import structures
from pgm_discrim.learning.learners.structures import Structure
from pgm_discrim.learning.learners.training_set import StructureChoice, TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, plain_graph, undirected_graph, variables_of
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arguments import require_choice, require_count
from pgm_discrim.support.wording import suggestion

STRUCTURES = ("naive", "tan", "kdb", "aode", "learned")


@dataclass(frozen=True)
class StructurePlan:
    """The structures of the models to fit.

    Attributes
    ----------
    choices
        One for each model.
    learnt
        Whether the edges come from the data, so that g may get more of them unasked.
    given
        Whether they come from the user's graph.
    averaged
        Whether the classifier is an average of models, even if of only one.
    """

    choices: Sequence[StructureChoice]
    learnt: bool = False
    given: bool = False
    averaged: bool = False


def plan_structure(structure: Any, k: int, table: EncodedTable, options: Options) -> StructurePlan:
    """The second stage of a fit. A learnt structure is only planned here, since each fold learns its own."""
    domain = table.rows.domain
    n = domain.n_predictors
    if not isinstance(structure, str):
        fixed = _given_structure(structure, domain, table.columns)
        return StructurePlan([lambda _: fixed], given=True)
    require_choice("structure", structure, STRUCTURES)
    naive = [partial(_k_dependence, 0)]
    if structure == "naive":
        return StructurePlan(naive)
    if structure == "aode":
        if not options.learner.follows_structure:
            raise InputError(
                "AODE needs one f per predictor, which a scikit-learn estimator does not give. Name a loss."
            )
        return StructurePlan([partial(_super_parent, parent) for parent in range(n)] or naive, averaged=True)
    if structure == "learned" and n:
        return StructurePlan([partial(_searched, options.time_limit)], learnt=True)
    parents = 1 if structure == "tan" else require_count("k", k, 0)
    return StructurePlan([partial(_k_dependence, parents)] if n else naive, learnt=True)


def _searched(seconds: float, training: TrainingSet) -> Structure:
    return structures.of_graph(searched_graph(training.rows, training.seed, seconds))


def _super_parent(parent: int, training: TrainingSet) -> Structure:
    return structures.super_parent(training.rows.n_predictors, parent)


def _k_dependence(k: int, training: TrainingSet) -> Structure:
    if not k:
        return structures.naive(training.rows.n_predictors)
    tree = structures.tan(training.strength)
    return tree if k == 1 else structures.widened(tree, training.strength, training.rows.domain.sizes, k)


def _given_structure(structure: Any, domain: Domain, columns: Collection[Hashable]) -> Structure:
    """A user's graph, DAG, PDAG or network. It may hold the class, and columns that were left out."""
    if has_graph(structure):
        structure = plain_graph(structure, roots=[node for node in variables_of(structure) if node not in columns])
    directed = isinstance(structure, nx.DiGraph)
    graph: Graph = structure if directed else as_graph(structure)
    strangers = [node for node in graph if node not in columns]
    # A DAG's class may go by another name than y's, as when y is an array.
    if strangers not in ([], [domain.target_name]) and not (
        directed and len(strangers) == 1 and _like_class(graph, strangers[0])
    ):
        name = next(node for node in strangers if node != domain.target_name)
        raise InputError(f"The structure has the node {name!r}, which is not a column. {suggestion(name, columns)}")
    position = {name: i for i, name in enumerate(domain.predictors.variables)}
    if directed and not nx.is_directed_acyclic_graph(graph):
        raise InputError("The structure has a directed cycle. Pass a DAG, or an undirected graph.")
    if not directed or any(graph.pred[node] for node in strangers):  # type: ignore[attr-defined]
        edges = (undirected_graph(graph) if directed else graph).edges
        pairs = [(position[a], position[b]) for a, b in edges if a in position and b in position]
        return structures.of_graph(graph_of(pairs, len(position)))
    order = [node for node in nx.topological_sort(structure) if node in position]
    families = [tuple(position[v] for v in (*structure.pred[node], node) if v in position) for node in order]
    return Structure.of(families + [(i,) for name, i in position.items() if name not in graph])


def _like_class(dag: Graph, node: Hashable) -> bool:
    """Whether a node is joined to at least half of the others, as a classifier's class usually is."""
    return bool(2 * dag.degree[node] >= len(dag) - 1)
