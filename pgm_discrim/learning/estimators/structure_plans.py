"""The ``structure`` option, turned into a way to choose each model's structure."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import networkx as nx

from pgm_discrim.core.graphs import Graph, as_graph, graph_of
from pgm_discrim.errors import InputError
from pgm_discrim.fitting import structures
from pgm_discrim.fitting.structures import Structure
from pgm_discrim.learning.estimators.options import Options
from pgm_discrim.learning.interactions.from_table import searched_graph
from pgm_discrim.learning.learners.training_set import StructureChoice, TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, plain_graph, variables_of
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arguments import require_choice, require_count
from pgm_discrim.support.wording import suggestion

STRUCTURES = ("naive", "tan", "kdb", "aode", "learned")
_MISSPELLING = 0.8  # The similarity, by difflib, of names that differ in about one letter of five.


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
    if not isinstance(structure, str):
        user_structure = _user_structure(structure, domain, table.columns)
        return StructurePlan([lambda _: user_structure], given=True)

    require_choice("structure", structure, STRUCTURES)
    if structure == "naive":
        return StructurePlan([_naive])
    if structure == "aode":
        if not options.learner.follows_structure:
            raise InputError(
                "AODE needs one f per predictor, which a scikit-learn estimator does not give. Name a loss."
            )
        members: list[StructureChoice] = [partial(_super_parent, parent) for parent in range(domain.n_predictors)]
        return StructurePlan(members or [_naive], averaged=True)
    if structure == "learned" and domain.n_predictors:
        return StructurePlan([partial(_searched, options.time_limit)], learnt=True)

    max_parents = 1 if structure == "tan" else require_count("k", k, 0)
    if not max_parents or not domain.n_predictors:
        return StructurePlan([_naive], learnt=True)
    return StructurePlan([partial(_k_dependence, max_parents)], learnt=True)


def _naive(training: TrainingSet) -> Structure:
    return structures.naive(training.rows.n_predictors)


def _searched(seconds: float, training: TrainingSet) -> Structure:
    return structures.of_graph(searched_graph(training.rows, training.seed, seconds))


def _super_parent(parent: int, training: TrainingSet) -> Structure:
    return structures.super_parent(training.rows.n_predictors, parent)


def _k_dependence(k: int, training: TrainingSet) -> Structure:
    """TAN's tree, widened to at most k parents for each predictor."""
    tree = structures.tan(training.information)
    if k == 1:
        return tree
    return structures.widened(tree, training.information, training.rows.domain.sizes, k)


def _user_structure(structure: Any, domain: Domain, columns: Collection[Hashable]) -> Structure:
    """The structure of a user's undirected graph, or of a DAG without the class. It may have columns left out."""
    graph = user_graph(structure, columns)
    class_node(graph, domain.target_name, columns)  # It refuses other nodes that are not columns.
    positions = {name: i for i, name in enumerate(domain.predictors.variables)}
    return _on_families(graph, positions) if isinstance(graph, nx.DiGraph) else _on_cliques(graph, positions)


def user_graph(structure: Any, columns: Collection[Hashable]) -> Graph:
    """A user's graph, list of edges, DAG, PDAG or network as a networkx graph, which is undirected or a DAG."""
    if has_graph(structure):
        structure = plain_graph(structure, roots=[node for node in variables_of(structure) if node not in columns])
    if not isinstance(structure, nx.DiGraph):
        return as_graph(structure)
    if not nx.is_directed_acyclic_graph(structure):
        raise InputError("The structure has a directed cycle. Pass a DAG, or an undirected graph.")
    return structure


def class_node(graph: Graph, target: Hashable | None, known: Collection[Hashable]) -> Hashable | None:
    """The graph's node for the class, if it has one. Any other node that is not among the ``known`` ones is refused.

    ``target`` is y's name. If y has none, as in scikit-learn's ``cross_val_predict``, a DAG's one node that is no
    column is the class, unless it looks like a misspelling of a column that the DAG lacks.
    """
    others: list[Hashable] = [node for node in graph if node not in known]
    if others in ([], [target]):
        return next(iter(others), None)
    unused_columns = [str(name).casefold() for name in known if name not in graph]
    is_misspelt = get_close_matches(str(others[0]).casefold(), unused_columns, cutoff=_MISSPELLING)
    if target is None and isinstance(graph, nx.DiGraph) and len(others) == 1 and not is_misspelt:
        return others[0]
    name = next(node for node in others if node != target)
    advice = "" if target in graph else f" If it is the class, pass y as pandas.Series(y, name={name!r})."
    raise InputError(f"The structure has the node {name!r}, which is not a column.{advice} {suggestion(name, known)}")


def _on_cliques(graph: Graph, positions: Mapping[Hashable, int]) -> Structure:
    """The structure with terms on the cliques of an undirected graph, less its nodes that are not predictors."""
    pairs = [(positions[a], positions[b]) for a, b in graph.edges if a in positions and b in positions]
    return structures.of_graph(graph_of(pairs, len(positions)))


def _on_families(dag: Any, positions: Mapping[Hashable, int]) -> Structure:
    """The structure with a DAG's families. A predictor that the DAG lacks has no parents."""
    families = []
    for child in nx.topological_sort(dag):
        if child in positions:
            families.append(tuple(positions[node] for node in (*dag.pred[child], child) if node in positions))
    families += [(i,) for name, i in positions.items() if name not in dag]
    return Structure.of(families)
