"""The closest function to f on a smaller graph: logistic regression, with f's posteriors as soft labels.

The problem is convex. A zero is only a label of exactly 0, and every result is finite.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import networkx as nx
import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.graphs import Graph, cliques, graph_of, is_complete, maximal
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, merged
from pgm_discrim.fitting.population import Population, log_posteriors
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.learners.term_cells import TermCells
from pgm_discrim.support.arrays import Floats, Scope, softmax

LARGE_CLIQUE = 4096
"""In a search, a clique with more cells than this gets only the parts of f's own terms that lie in it."""

_MOST_CLIQUES = 2000  # A search treats a graph with more cliques as if they were all large.
_AS_GOOD_AS_ZERO = 40.0  # A zero starts this far under its table's least value: a probability of 4e-18.
_SCALE = 1e4  # The loss is in these units per nat, since L-BFGS's tolerance is absolute for a loss under 1.
_RIDGE_ROWS = 0.02  # On a sample, each cell is held to its start by this share of one row, against overfitting.
_LEAST_RIDGE = 1e-10
_PRECISE, _ROUGH = {"maxiter": 2000, "ftol": 1e-9, "gtol": 1e-7}, {"maxiter": 60, "ftol": 3e-4}  # For L-BFGS.


@dataclass(frozen=True)
class Projected:
    """Finite tables that lie in the graph's cliques, and their mean divergence from f on the rows that were fitted."""

    graph: Graph
    tables: list[Table]
    nats: float

    def scores(self, f: CodedFunction, rows: Population) -> Floats:
        return CodedFunction(f.domain, tuple(self.tables)).scores(rows.codes)


def useful_variables(f: CodedFunction, model: Distribution | None, rows: Population, most: int) -> list[int]:
    """The variables of f, and then those nearest to them, up to ``most``. They can stand in for a lost interaction."""
    own = f.layout.variables
    near = (
        range(f.domain.n_predictors)
        if model is None
        else (i for layer in nx.bfs_layers(model.graph(), own) for i in layer)
    )
    others = (i for i in near if i not in own and rows.codes[i].min() >= 0)
    return sorted([*own, *islice(others, max(0, most - len(own)))])


class Projection:
    """Fits functions of some ``variables`` to f's posteriors on a population.

    A ``precise`` fit is for a result, and the others are for a search. Past the ``deadline`` a fit raises TimeoutError.
    """

    def __init__(
        self, f: CodedFunction, rows: Population, variables: Sequence[int], deadline: float = math.inf
    ) -> None:
        self.f, self.rows, self.variables, self.deadline = f, rows, variables, deadline
        logs = log_posteriors(f.scores(rows.codes))
        self._weights, self._posteriors = _SCALE * rows.shares, np.exp(logs)
        self._labels = self._weights * self._posteriors
        self._entropy = -float(np.vdot(self._labels, np.where(logs > -np.inf, logs, 0.0)))
        self._ridge = _SCALE * max(_RIDGE_ROWS / rows.n_draws, _LEAST_RIDGE)
        self._center = [int(np.bincount(np.maximum(codes, 0), rows.shares).argmax()) for codes in rows.codes]

    def graph(self, edges: Collection[Scope]) -> Graph:
        """The graph with these edges, over the variables that may have terms."""
        graph: Graph = nx.empty_graph(self.variables)
        graph.add_edges_from(edges)  # type: ignore[arg-type]
        return graph

    def onto(
        self,
        graph: Graph,
        start: Projected | None = None,
        *,
        near: Collection[int] | None = None,
        precise: bool = False,
        whole_cliques: bool = False,
    ) -> Projected:
        """The closest function in F_G, from the terms of ``start`` or of f that fit. Only terms ``near`` move."""
        held = [
            part for table in (self.f.tables if start is None else start.tables) for part in self._parts(table, graph)
        ]
        scopes = [s for s in self._scopes(graph, whole_cliques) if near is None or not s or not set(near).isdisjoint(s)]
        self.f.domain.require_tables(scopes, 16 * self.f.domain.n_classes, "Use a graph with smaller cliques")
        offset = CodedFunction(self.f.domain, tuple(held)).scores(self.rows.codes)
        cells = TermCells(Layout(scopes, self.f.domain.sizes), self.rows.codes, self.deadline, len(offset))
        labels, weights, options = self._labels, self._weights, _PRECISE if precise else _ROUGH
        scale = (self._ridge + cells.scatter(labels * (1 - self._posteriors) + 0.02 * weights / len(labels))) ** -0.5
        added, loss = cells.fit(offset, labels, weights, self._ridge, scale, constant=-self._entropy, **options)
        return Projected(graph, merged([*held, *added]), max(loss, 0.0) / _SCALE)

    def gains(self, current: Projected, scopes: Sequence[Scope]) -> Floats:
        """About how many nats a free term on each scope would gain, from one step of Newton's method per cell."""
        layout, fitted = Layout(scopes, self.f.domain.sizes), softmax(current.scores(self.f, self.rows))
        slopes = layout.scatter(self._labels - self._weights * fitted, self.rows.codes)
        between = (fitted + self._posteriors) / 2
        curvatures = layout.scatter(self._weights * between * (1 - between), self.rows.codes) + self._ridge
        share = (len(slopes) - 1) / len(slopes)  # The classes' slopes sum to zero, so one of them repeats the others.
        return np.asarray(
            np.add.reduceat((slopes**2 / curvatures).sum(axis=0), layout.offsets[:-1]) * share / (2 * _SCALE)
        )

    def _parts(self, table: Table, graph: Graph) -> list[Table]:
        """What a start keeps of a table: all if it fits, or else the Möbius terms that do, about the commonest row."""
        if all(i in graph for i in table.scope) and is_complete(graph, table.scope):
            return [table.holding(_floored(table.values))]
        if table.values.min() == -np.inf:
            return []
        scopes, domain = cliques(graph.subgraph(table.scope)), self.f.domain
        return mobius.placed([table], scopes, domain.sizes, domain.n_classes, self._center)[0]

    def _scopes(self, graph: Graph, whole_cliques: bool) -> list[Scope]:
        """The constant, each variable, and the cliques. Smaller terms beside a clique speak for its unseen cells."""
        found = (
            cliques(graph)
            if whole_cliques
            else list(islice(map(tuple, map(sorted, nx.find_cliques(graph))), _MOST_CLIQUES))
        )
        large = [scope for scope in found if self.f.domain.cells(scope) > LARGE_CLIQUE]
        parts: list[Scope] = []
        if large or len(found) == _MOST_CLIQUES:
            parts = [tuple(sorted(edge)) for edge in graph.edges]
            parts += [part for scope in self.f.layout.scopes for part in cliques(graph.subgraph(scope))]
        kept = found if whole_cliques else sorted(set(found) - set(large))
        return list(dict.fromkeys([(), *((i,) for i in graph), *maximal(parts), *kept]))


def needed_edges(f: CodedFunction) -> list[Scope]:
    """The pairs that interact in f. Where zeros hide that, all pairs of the tables that hold them."""
    finite = [table for table in f.tables if table.values.min() > -np.inf]
    hidden = graph_of((table.scope for table in f.tables if table not in finite), f.domain.n_predictors).edges
    return sorted({*CodedFunction(f.domain, tuple(finite), f.precision).pairs(), *(tuple(sorted(e)) for e in hidden)})


def _floored(values: Floats) -> Floats:
    possible = values > -np.inf
    return np.where(possible, values, values.min(where=possible, initial=0.0) - _AS_GOOD_AS_ZERO)
