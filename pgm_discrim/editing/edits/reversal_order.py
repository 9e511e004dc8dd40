"""The order of arc reversals in which summing nodes out adds the fewest arcs. It looks at the DAG alone."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from itertools import permutations
from typing import NamedTuple

import networkx as nx

from pgm_discrim.model.network import Network
from pgm_discrim.rows.domain import StateSpace

_BEAM_WIDTH = 256  # Sets of first children that are kept at each step. That is all of them for up to ten children.
_MOST_PERMUTED = 4  # Up to so many nodes are tried in every order, which makes 24.
_HOPELESS_CELLS = 2**32  # A table this large takes 32 GiB, and will be refused, so no order is sought for it.


class Removal(NamedTuple):
    """One node, and the order in which the arcs to its children are reversed.

    Attributes
    ----------
    families
        Each child, in that order, with the parents that it has afterwards.
    is_determined
        Whether the node's parents fix its state. Its children then tell nothing about it, and are not joined.
    """

    node: Hashable
    families: dict[Hashable, frozenset[Hashable]]
    is_determined: bool


class _ShrinkingDag:
    """A DAG from which nodes are being removed, with the ``removals`` so far."""

    def __init__(self, graph: nx.DiGraph[Hashable], determined: Collection[Hashable], space: StateSpace) -> None:
        self.space = space
        self.graph = graph.copy()
        self.determined = set(determined)
        self.removals: list[Removal] = []

    def parents(self, node: Hashable) -> frozenset[Hashable]:
        return frozenset(self.graph.pred[node])

    def remove(self, node: Hashable) -> None:
        """Sum a node out, with its children in the best order."""
        removal = self._removal(node, self._best_order(node))
        self.removals.append(removal)
        self.graph.remove_node(node)
        for child, parents in removal.families.items():
            self.graph.add_edges_from((parent, child) for parent in parents)
        if not removal.is_determined:
            self.determined -= removal.families.keys()

    def rough_gain(self, node: Hashable) -> int:
        """About how many more arcs the DAG has without a node. It takes no account of the order that they allow."""
        children = sorted(self.graph.succ[node], key=self.graph.in_degree)
        families = self._removal(node, children).families
        n_before = self.graph.in_degree[node] + sum(self.graph.in_degree[child] for child in children)
        return sum(map(len, families.values())) - n_before

    def _removal(self, node: Hashable, children: Sequence[Hashable]) -> Removal:
        """Each child gains the node's parents, and the earlier children with their parents."""
        is_determined = node in self.determined
        inherited = self.parents(node)
        families = {}
        for child in children:
            families[child] = (self.parents(child) | inherited) - {node}
            if not is_determined:
                inherited = families[child] | {child}
        return Removal(node, families, is_determined)

    def _best_order(self, node: Hashable) -> list[Hashable]:
        """The children's order with the fewest arcs, in which none precedes its ancestor.

        What a child gains depends on the set of earlier children, and not on their order. So this is dynamic
        programming over those sets, cut down to a beam search where they are many.
        """
        children = list(self.graph.succ[node])
        if len(children) < 2 or node in self.determined:
            return children
        last_child = children[-1]
        last_family = {last_child, *self._removal(node, children).families[last_child]}  # The same in any order.
        if self.space.cells(self.space.scope(last_family)) > _HOPELESS_CELLS:
            return children

        must_precede = {child: nx.ancestors(self.graph, child).intersection(children) for child in children}
        other_parents = {child: self.parents(child) - {node} for child in children}
        beam = [_Start(0, [], self.parents(node))]
        for _ in children:
            best: dict[frozenset[Hashable], _Start] = {}
            for start in beam:
                done = frozenset(start.order)
                for child in children:
                    if child in done or not must_precede[child] <= done:
                        continue
                    parents = start.inherited | other_parents[child]
                    longer = _Start(start.n_arcs + len(parents), [*start.order, child], parents | {child})
                    key = done | {child}
                    if key not in best or longer.n_arcs < best[key].n_arcs:
                        best[key] = longer
            beam = sorted(best.values(), key=lambda start: start.n_arcs)[:_BEAM_WIDTH]
        return beam[0].order


class _Start(NamedTuple):
    """The first children of an order, the arcs into them, and the parents that the next child inherits."""

    n_arcs: int
    order: list[Hashable]
    inherited: frozenset[Hashable]


def plan_removals(network: Network, nodes: Sequence[Hashable]) -> list[Removal]:
    """The order in which to sum some nodes out. A few are tried in every order, and more are taken greedily."""
    determined = [node for node, cpd in network.cpds.items() if cpd.is_deterministic]
    dag = _ShrinkingDag(network.dag, determined, network.space)
    waiting = dict.fromkeys(nodes)
    for node in reversed(list(nx.topological_sort(network.dag))):
        if node in waiting and not dag.graph.succ[node]:  # A barren node adds no arc.
            dag.remove(node)
            del waiting[node]

    while len(waiting) > _MOST_PERMUTED:
        node = min(waiting, key=dag.rough_gain)
        dag.remove(node)
        del waiting[node]

    trials = []
    for order in permutations(waiting):
        trial = _ShrinkingDag(dag.graph, dag.determined, dag.space)
        for node in order:
            trial.remove(node)
        trials.append(trial)
    best = min(trials, key=lambda trial: trial.graph.number_of_edges())
    return dag.removals + best.removals
