"""Structures of network classifiers: which predictors are each predictor's parents, beside the class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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


@dataclass(frozen=True)
class Structure:
    """``families`` are (parents..., child), parents first in the list. f has a term on each of ``scopes``.

    The families define the generative estimate. They are the scopes too, unless the user gave a graph
    that no Bayesian network has.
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
    graph.add_weighted_edges_from((*pair, value) for pair, value in edge_scores.items())
    forest = nx.maximum_spanning_tree(graph)
    roots = list(map(min, nx.connected_components(forest)))
    return Structure.of(
        [*((root,) for root in roots), *(edge for root in roots for edge in nx.bfs_edges(forest, root))]
    )


def of_graph(graph: Graph) -> Structure:
    """Terms on a graph's cliques, with families that reproduce it if it is chordal and lie inside it if not."""
    scopes = cliques(graph)
    placed: set[int] = set()
    earlier = dict.fromkeys(graph, 0)
    families = []
    while earlier:  # Maximum cardinality search.
        child = max(earlier, key=earlier.__getitem__)
        del earlier[child]
        parents = max((placed.intersection(scope) for scope in scopes if child in scope), key=len)
        families.append((*sorted(parents), child))
        placed.add(child)
        for i in earlier.keys() & graph[child]:
            earlier[i] += 1
    return Structure(tuple(families), tuple(scopes))


def dependence(rows: WeightedRows) -> Floats:
    """I(X_i; X_j | class) for every pair, each from the labelled rows that have both."""
    sizes = np.array(rows.domain.predictors.sizes, dtype=np.intp)
    width = int(sizes.sum())
    what = f"Counting every pair among {len(sizes):,} columns with {width:,} states in all"
    require_memory(32 * width**2, what, f"Use {option('structure', 'naive')}, a graph of your own, or fewer columns")
    entropies = _sparse_entropies if width > _MANY_STATES * len(sizes) else _dense_entropies
    information, pairs = np.zeros((len(sizes), len(sizes))), np.zeros((len(sizes), len(sizes)))
    for k in range(rows.n_classes if width else 0):
        together, spread, both = entropies(rows.where(rows.labels == k), sizes)
        information += together - spread - spread.T + _n_log_n(both)
        pairs += both
    # Rounding keeps ties, and so the structure, from turning on the order of a sum.
    return np.asarray(np.round(information / np.where(pairs > 0, pairs, np.inf), 12), dtype=np.float64)


def _n_log_n(counts: Floats) -> Floats:
    return np.asarray(counts * np.log(np.where(counts > 0, counts, 1.0)))


def _dense_entropies(rows: WeightedRows, sizes: Ints) -> tuple[Floats, Floats, Floats]:
    """For each pair of columns: Σ n ln n over their joint counts, the same over the first one's, and Σ n."""
    starts, width = np.cumsum(sizes) - sizes, int(sizes.sum())
    joint, step = np.zeros((width, width)), max(1, _BLOCK_CELLS // width)
    for start in range(0, len(rows), step):
        codes = rows.predictor_codes[:, start : start + step]
        hot = (np.repeat(codes, sizes, axis=0) == (np.arange(width) - np.repeat(starts, sizes))[:, None]) * 1.0
        joint += (hot * rows.weights[start : start + step]) @ hot.T
    owners = _owners(sizes)
    single, together = (owners @ joint).T, np.empty((width, len(sizes)))
    for start in range(0, width, _STRIP):
        together[start : start + _STRIP] = (owners @ _n_log_n(joint[start : start + _STRIP]).T).T
    return owners @ together, owners @ _n_log_n(single), owners @ single


def _owners(sizes: Ints) -> Any:
    """The sparse 0/1 matrix that sums all columns' states, end to end, by column."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(sizes.sum()), np.arange(sizes.sum()), np.append(0, np.cumsum(sizes))))


def _sparse_entropies(rows: WeightedRows, sizes: Ints) -> tuple[Floats, Floats, Floats]:
    """``_dense_entropies`` in time that does not grow with the number of states."""
    from scipy.sparse import csr_array, diags_array

    width, (column, row) = int(sizes.sum()), np.nonzero(rows.predictor_codes >= 0)
    state = (np.cumsum(sizes) - sizes)[column] + rows.predictor_codes[column, row]
    hot = csr_array((np.ones(len(row)), (state, row)), shape=(width, len(rows)))
    owners = _owners(sizes)
    joint = (hot @ diags_array(rows.weights) @ hot.T).tocsr()
    single = (joint @ owners.T).toarray()
    joint.data = _n_log_n(joint.data)
    return (owners @ joint @ owners.T).toarray(), owners @ _n_log_n(single), owners @ single


def tan(strength: Floats) -> Structure:
    """Tree-augmented naive Bayes: the spanning tree of greatest dependence, grown from the first predictor."""
    n = len(strength)
    best, parent, outside = np.full(n, -np.inf), np.zeros(n, dtype=int), np.ones(n, dtype=bool)
    families: list[Scope] = []
    for _ in range(n):
        child = int(np.where(outside, best, -np.inf).argmax())
        families.append((int(parent[child]), child) if families else (child,))
        outside[child] = False
        closer = strength[child] > best
        best[closer], parent[closer] = strength[child, closer], child
    return Structure.of(families)


def widened(tree: Structure, strength: Floats, sizes: Sequence[int], k: int, most_cells: float = np.inf) -> Structure:
    """The tree with up to ``k`` parents per predictor, in families of at most ``most_cells`` cells.

    A predictor's parents always lie in one earlier family, so the graph stays chordal, of width at most k.
    """
    families: list[Scope] = []
    holding: dict[int, list[Scope]] = {}
    for *parents, child in tree.families:
        options = [tuple(parents)]
        for first in parents:
            for family in holding[first]:
                others = sorted((i for i in family if i != first), key=lambda i: -strength[child, i])
                options += [(first, *others[:extra]) for extra in range(1, min(k, len(others) + 1))]
        fitting = [p for p in options if np.prod([float(sizes[i]) for i in (*p, child)]) <= most_cells] or options[:1]
        families.append((*max(fitting, key=lambda p: (strength[child, list(p)].sum(), len(p))), child))
        for i in families[-1]:
            holding.setdefault(i, []).append(families[-1])
    return Structure.of(families)


def smaller_terms() -> str:
    """The way out when a structure's tables are too large."""
    return f"Use {option('structure', 'naive')}, or group the rare values of those columns"
