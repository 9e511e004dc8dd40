"""Structures of network classifiers: which predictors are each predictor's parents, beside the class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from pgm_discrim.core.graphs import Graph, cliques, maximal
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.support.arrays import Floats, Ints, Scope
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import option

_BLOCK_CELLS = 2**22  # Cells of the one-hot table that is multiplied at once, which take 32 MB.
_STRIP = 32  # Rows of the joint counts whose logarithms are taken at once, which then stay in the cache.
_MANY_STATES = 16  # With more states per column than this, sparse products count the pairs sooner.
_BYTES_PER_STATE_PAIR = 32  # Room for four arrays of floats the size of the joint counts.
_DEPENDENCE_DECIMALS = 12  # Rounding keeps ties, and so the structure, from turning on the order of a sum.


@dataclass(frozen=True)
class Structure:
    """The edges among a classifier's predictors.

    Attributes
    ----------
    families
        Each predictor as (parents..., child). A parent's own family comes earlier. They define the generative estimate.
    scopes
        The scopes of f's terms. They are the maximal families, unless the user gave a graph that no Bayesian network
        has.
    """

    families: tuple[Scope, ...]
    scopes: tuple[Scope, ...]

    @classmethod
    def of(cls, families: Sequence[Scope]) -> Structure:
        return cls(tuple(families), tuple(maximal(families)))


def naive(n_predictors: int) -> Structure:
    """Naive Bayes: no edges."""
    return Structure.of([(i,) for i in range(n_predictors)])


def super_parent(n_predictors: int, parent: int) -> Structure:
    """One member of AODE: a single predictor is the parent of all others."""
    return Structure.of([(parent,)] + [(parent, i) for i in range(n_predictors) if i != parent])


def spanning_forest(edge_scores: Mapping[tuple[int, int], float], n_predictors: int) -> Structure:
    """The maximum spanning forest among the given pairs, over all predictors."""
    graph: Graph = nx.empty_graph(n_predictors)
    graph.add_weighted_edges_from((*pair, score) for pair, score in edge_scores.items())
    forest = nx.maximum_spanning_tree(graph)

    roots = [min(tree) for tree in nx.connected_components(forest)]
    families: list[Scope] = [(root,) for root in roots]
    for root in roots:
        families.extend(nx.bfs_edges(forest, root))
    return Structure.of(families)


def of_graph(graph: Graph) -> Structure:
    """Terms on a graph's cliques, with families that reproduce it if it is chordal and lie inside it if not.

    The predictors are ordered by maximum cardinality search.
    """
    scopes = cliques(graph)
    placed: set[int] = set()
    n_placed_neighbours = dict.fromkeys(graph, 0)  # For each predictor that is not placed yet.
    families = []
    while n_placed_neighbours:
        child = max(n_placed_neighbours, key=n_placed_neighbours.__getitem__)
        del n_placed_neighbours[child]
        parents = max((placed.intersection(scope) for scope in scopes if child in scope), key=len)
        families.append((*sorted(parents), child))
        placed.add(child)
        for neighbour in n_placed_neighbours.keys() & graph[child]:
            n_placed_neighbours[neighbour] += 1
    return Structure(tuple(families), tuple(scopes))


def tan(information: Floats) -> Structure:
    """Tree-augmented naive Bayes: the spanning tree of the most ``information``, as ``dependence`` gives it.

    Prim's algorithm grows it from the first predictor.
    """
    n_predictors = len(information)
    is_outside = np.ones(n_predictors, dtype=bool)
    best_parent = np.zeros(n_predictors, dtype=int)
    best_information = np.full(n_predictors, -np.inf)
    families: list[Scope] = []
    for _ in range(n_predictors):
        child = int(np.where(is_outside, best_information, -np.inf).argmax())
        families.append((int(best_parent[child]), child) if families else (child,))
        is_outside[child] = False

        is_better = information[child] > best_information
        best_information[is_better] = information[child, is_better]
        best_parent[is_better] = child
    return Structure.of(families)


def widened(tree: Structure, information: Floats, sizes: Sequence[int], k: int, max_cells: float = np.inf) -> Structure:
    """The tree with up to ``k`` parents per predictor, in families of at most ``max_cells`` cells.

    A predictor's parents always lie in one earlier family, so the graph stays chordal, of width at most k.
    """

    def n_cells(scope: Scope) -> float:
        return float(np.prod([float(sizes[i]) for i in scope]))

    families: list[Scope] = []
    families_with: dict[int, list[Scope]] = {}
    for *tree_parents, child in tree.families:
        candidates = [tuple(tree_parents)]
        for parent in tree_parents:
            for family in families_with[parent]:
                others = sorted((i for i in family if i != parent), key=lambda i: -information[child, i])
                candidates += [(parent, *others[:n_extra]) for n_extra in range(1, min(k, len(others) + 1))]

        affordable = [parents for parents in candidates if n_cells((*parents, child)) <= max_cells]
        best_parents = max(
            affordable or candidates[:1], key=lambda parents: (information[child, list(parents)].sum(), len(parents))
        )
        new_family = (*best_parents, child)
        families.append(new_family)
        for i in new_family:
            families_with.setdefault(i, []).append(new_family)
    return Structure.of(families)


def smaller_terms() -> str:
    """The way out when a structure's tables are too large."""
    return f"Use {option('structure', 'naive')}, or group the rare values of those columns"


class _PairSums(NamedTuple):
    """The sums that make up the mutual information of each pair of columns, over the rows that have both.

    Each is shaped (columns, columns).

    Attributes
    ----------
    joint
        Σ n ln n over the pair's joint counts.
    marginal
        Σ n ln n over the counts of the first column alone.
    n_rows
        Σ n, the weight of those rows.
    """

    joint: Floats
    marginal: Floats
    n_rows: Floats


def dependence(rows: WeightedRows) -> Floats:
    """I(X_i; X_j | class) for every pair, each from the labelled rows that have both."""
    sizes = np.array(rows.domain.predictors.sizes, dtype=np.intp)
    n_columns = len(sizes)
    n_states = int(sizes.sum())
    require_memory(
        _BYTES_PER_STATE_PAIR * n_states**2,
        f"Counting every pair among {n_columns:,} columns with {n_states:,} states in all",
        f"Use {option('structure', 'naive')}, a graph of your own, or fewer columns",
    )
    total_nats = np.zeros((n_columns, n_columns))
    if not n_states:
        return total_nats

    pair_sums = _sparse_pair_sums if n_states > _MANY_STATES * n_columns else _dense_pair_sums
    n_rows = np.zeros((n_columns, n_columns))
    for label in range(rows.n_classes):
        sums = pair_sums(rows.where(rows.labels == label), sizes)
        total_nats += sums.joint - sums.marginal - sums.marginal.T + _n_log_n(sums.n_rows)
        n_rows += sums.n_rows
    information = total_nats / np.where(n_rows > 0, n_rows, np.inf)
    return np.asarray(np.round(information, _DEPENDENCE_DECIMALS), dtype=np.float64)


def _n_log_n(counts: Floats) -> Floats:
    return np.asarray(counts * np.log(np.where(counts > 0, counts, 1.0)))


def _column_summer(sizes: Ints) -> Any:
    """The sparse 0/1 matrix, shaped (columns, all their states in turn), that sums each column's states."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(sizes.sum()), np.arange(sizes.sum()), np.append(0, np.cumsum(sizes))))


def _dense_pair_sums(rows: WeightedRows, sizes: Ints) -> _PairSums:
    """The sums, from dense products of the one-hot rows, a block of rows at a time."""
    n_states = int(sizes.sum())
    first_states = np.cumsum(sizes) - sizes
    state_codes = np.arange(n_states) - np.repeat(first_states, sizes)

    joint_counts = np.zeros((n_states, n_states))
    block_rows = max(1, _BLOCK_CELLS // n_states)
    for start in range(0, len(rows), block_rows):
        block = slice(start, start + block_rows)
        one_hot = (np.repeat(rows.predictor_codes[:, block], sizes, axis=0) == state_codes[:, None]) * 1.0
        joint_counts += (one_hot * rows.weights[block]) @ one_hot.T

    summer = _column_summer(sizes)
    marginal_counts = (summer @ joint_counts).T
    joint_by_state = np.empty((n_states, len(sizes)))
    for start in range(0, n_states, _STRIP):
        strip = slice(start, start + _STRIP)
        joint_by_state[strip] = (summer @ _n_log_n(joint_counts[strip]).T).T
    return _PairSums(summer @ joint_by_state, summer @ _n_log_n(marginal_counts), summer @ marginal_counts)


def _sparse_pair_sums(rows: WeightedRows, sizes: Ints) -> _PairSums:
    """The sums, from a sparse product of the one-hot rows, whose time does not grow with the number of states."""
    from scipy.sparse import csr_array, diags_array

    first_states = np.cumsum(sizes) - sizes
    column, row = np.nonzero(rows.predictor_codes >= 0)
    state = first_states[column] + rows.predictor_codes[column, row]
    one_hot = csr_array((np.ones(len(row)), (state, row)), shape=(int(sizes.sum()), len(rows)))

    summer = _column_summer(sizes)
    joint = (one_hot @ diags_array(rows.weights) @ one_hot.T).tocsr()
    marginal_counts = (joint @ summer.T).toarray()
    joint.data = _n_log_n(joint.data)
    joint_sums = (summer @ joint @ summer.T).toarray()
    return _PairSums(joint_sums, summer @ _n_log_n(marginal_counts), summer @ marginal_counts)
