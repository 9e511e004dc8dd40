"""The closest function to f on a smaller graph: logistic regression, with f's posteriors as soft labels.

The problem is convex. A zero is only a label of exactly 0, and every result is finite. What raw numbers add to their
bins is kept as f has it, and only tables are fitted.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice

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
from pgm_discrim.support.budget import UNLIMITED, Budget

LARGE_CLIQUE = 4096
"""In a search, a clique with more cells than this gets only the parts of f's own terms that lie in it."""

_MOST_CLIQUES = 2000
"""A search lists at most this many cliques, to bound its time. With more, it treats them as if they were large."""
_AS_GOOD_AS_ZERO = 40.0
"""A zero starts this far under its table's least value, which is a probability of 4e-18."""
_SCALE = 1e4
"""The loss is in these units per nat, since L-BFGS's tolerance is absolute for a loss under 1."""
_RIDGE_ROWS = 0.02
"""On a sample, each cell is held to its start by this share of one row, against overfitting."""
_LEAST_RIDGE = 1e-10
"""The ridge for rows that are no sample. It is only there to keep the optimum finite."""
_CURVATURE_FLOOR = 0.02
"""Each row adds this share of its weight to the preconditioner, so that near-certain rows cause no huge steps."""
_FLOATS_PER_CELL = 16
"""An allowance for the arrays that a fit holds, in numbers per cell and class."""
_PRECISE = {"maxiter": 2000, "ftol": 1e-9, "gtol": 1e-7}
"""L-BFGS's options for a result."""
_ROUGH = {"maxiter": 60, "ftol": 3e-4}
"""L-BFGS's options for a search, which needs only to rank graphs and fits many."""

# The counted work of one table in Python, and of looking one row up in it for one class.
_TABLE_NANOSECONDS = 15_000.0
_LOOKUP_NANOSECONDS = 1.0


@dataclass(frozen=True)
class Projected:
    """Finite tables that lie in the graph's cliques, and their mean divergence from f on the rows that were fitted.

    f's curves and densities count beside them, but for that of the variable that it is ``without``.
    """

    graph: Graph
    tables: list[Table]
    nats: float
    without: int | None = None

    def scores(self, f: CodedFunction, rows: Population) -> Floats:
        """The scores for rows of f's domain, shaped (classes, rows)."""
        scores = CodedFunction(f.domain, tuple(self.tables)).scores(rows.codes)
        return scores + _finite_number_scores(f, rows, self.without) if rows.numbers else scores


def useful_variables(f: CodedFunction, model: Distribution | None, rows: Population, most: int) -> list[int]:
    """The variables of f, and then those nearest to them, up to ``most``. They can stand in for a lost interaction."""
    in_terms = f.layout.variables
    nearest_first: Iterable[int]
    if model is None:
        nearest_first = range(f.domain.n_predictors)
    else:
        nearest_first = chain.from_iterable(nx.bfs_layers(model.graph(), in_terms))
    always_observed = (i for i in nearest_first if i not in in_terms and rows.codes[i].min() >= 0)
    room = max(0, most - len(in_terms))
    return sorted([*in_terms, *islice(always_observed, room)])


class Projection:
    """Fits functions of some ``variables`` to f's posteriors on a population.

    A ``precise`` fit is for a result, and the others are for a search. Once the ``budget`` is spent, a fit raises
    TimeoutError.
    """

    def __init__(
        self, f: CodedFunction, rows: Population, variables: Sequence[int], budget: Budget = UNLIMITED
    ) -> None:
        self.f = f
        self.rows = rows
        self.variables = variables
        self.budget = budget

        logs = log_posteriors(rows.scores(f))
        self._weights = _SCALE * rows.shares
        self._posteriors = np.exp(logs)
        self._labels = self._weights * self._posteriors
        self._entropy = -float(np.vdot(self._labels, np.where(logs > -np.inf, logs, 0.0)))
        self._ridge = _SCALE * max(_RIDGE_ROWS / rows.n_draws, _LEAST_RIDGE)
        self._commonest_states = [int(np.bincount(np.maximum(codes, 0), rows.shares).argmax()) for codes in rows.codes]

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
        without: int | None = None,
    ) -> Projected:
        """The closest function to f whose terms lie in the graph's cliques, which is the paper's F_G.

        The fit starts from those terms of ``start``, or else of f, that the graph allows. With ``near``, only the
        constant and the terms that hold one of those variables move. With ``whole_cliques``, even a large clique gets
        a table of its own. The raw number of the variable ``without`` does not count.
        """
        domain = self.f.domain
        start_tables = self.f.tables if start is None else start.tables
        kept_tables = [part for table in start_tables for part in self._allowed_parts(table, graph)]
        scopes = self._scopes(graph, whole_cliques)
        if near is not None:
            scopes = [scope for scope in scopes if not scope or not set(near).isdisjoint(scope)]
        domain.require_tables(scopes, _FLOATS_PER_CELL * domain.n_classes, "Use a graph with smaller cliques")

        self.budget.spend(self._setting_up_nanoseconds(len(start_tables) + len(kept_tables) + len(scopes)))
        offset = CodedFunction(domain, tuple(kept_tables)).scores(self.rows.codes)
        if self.rows.numbers:
            offset = offset + _finite_number_scores(self.f, self.rows, without)
        cells = TermCells(Layout(scopes, domain.sizes), self.rows.codes, self.budget, len(offset))
        row_curvatures = self._labels * (1 - self._posteriors) + _CURVATURE_FLOOR * self._weights / domain.n_classes
        step_scales = (self._ridge + cells.scatter(row_curvatures)) ** -0.5
        options = _PRECISE if precise else _ROUGH
        added_tables, loss = cells.fit(
            offset, self._labels, self._weights, self._ridge, step_scales, constant=-self._entropy, **options
        )
        return Projected(graph, merged([*kept_tables, *added_tables]), max(loss, 0.0) / _SCALE, without)

    def _setting_up_nanoseconds(self, n_tables: int) -> float:
        """The counted work of laying so many tables out, and of looking the rows up in them."""
        return n_tables * (_TABLE_NANOSECONDS + _LOOKUP_NANOSECONDS * self._labels.size)

    def gains(self, current: Projected, scopes: Sequence[Scope]) -> Floats:
        """About how many nats a free term on each scope would gain, from one step of Newton's method per cell."""
        self.budget.spend(self._setting_up_nanoseconds(len(scopes) + len(current.tables)))
        layout = Layout(scopes, self.f.domain.sizes)
        fitted = softmax(current.scores(self.f, self.rows))
        slopes = layout.scatter(self._labels - self._weights * fitted, self.rows.codes)
        midway = (fitted + self._posteriors) / 2
        curvatures = layout.scatter(self._weights * midway * (1 - midway), self.rows.codes) + self._ridge
        by_cell = (slopes**2 / curvatures).sum(axis=0)
        by_scope = np.add.reduceat(by_cell, layout.offsets[:-1])
        # The classes' slopes sum to zero, so one of them repeats the others.
        independent_share = (len(slopes) - 1) / len(slopes)
        return np.asarray(by_scope * independent_share / (2 * _SCALE))

    def _allowed_parts(self, table: Table, graph: Graph) -> list[Table]:
        """What a fit's start keeps of a table.

        That is all of it if it lies in a clique. Otherwise it is the Möbius terms that do, about each variable's
        commonest state; or nothing if the table has zeros, which leave those terms undefined.
        """
        if all(i in graph for i in table.scope) and is_complete(graph, table.scope):
            return [table.holding(_floored(table.values))]
        if table.has_zeros:
            return []
        domain = self.f.domain
        scopes = cliques(graph.subgraph(table.scope))
        parts, _ = mobius.placed([table], scopes, domain.sizes, domain.n_classes, self._commonest_states)
        return parts

    def _scopes(self, graph: Graph, whole_cliques: bool) -> list[Scope]:
        """The scopes of the terms to fit: the constant, each variable, and the cliques.

        If the cliques are large or too many, the edges and the allowed parts of f's terms are added. Those smaller
        terms speak for the cells of a clique that no row reaches.
        """
        if whole_cliques:
            all_cliques = cliques(graph)
        else:
            all_cliques = [tuple(sorted(clique)) for clique in islice(nx.find_cliques(graph), _MOST_CLIQUES)]
        large_cliques = [scope for scope in all_cliques if self.f.domain.cells(scope) > LARGE_CLIQUE]

        smaller_scopes: list[Scope] = []
        if large_cliques or len(all_cliques) == _MOST_CLIQUES:
            smaller_scopes = [tuple(sorted(edge)) for edge in graph.edges]
            for scope in self.f.layout.scopes:
                smaller_scopes += cliques(graph.subgraph(scope))

        kept_cliques = all_cliques if whole_cliques else sorted(set(all_cliques) - set(large_cliques))
        single_variables = [(i,) for i in graph]
        return list(dict.fromkeys([(), *single_variables, *maximal(smaller_scopes), *kept_cliques]))


def needed_edges(f: CodedFunction) -> list[Scope]:
    """The pairs that interact in f. Where zeros hide that, they are all pairs of the tables that hold the zeros."""
    finite_tables = [table for table in f.tables if table.values.min() > -np.inf]
    interacting = CodedFunction(f.domain, tuple(finite_tables), f.precision).pairs()
    scopes_with_zeros = (table.scope for table in f.tables if table not in finite_tables)
    beside_zeros = sorted_edges(graph_of(scopes_with_zeros, f.domain.n_predictors))
    return sorted({*interacting, *beside_zeros})


def sorted_edges(graph: Graph) -> list[Scope]:
    """The edges of a graph over positions, in order, and each with its lower end first."""
    return sorted(tuple(sorted(edge)) for edge in graph.edges)


def _finite_number_scores(f: CodedFunction, rows: Population, without: int | None) -> Floats:
    """What the rows' raw numbers add to their scores, with a class that they rule out left as good as impossible."""
    return _floored(rows.number_scores(f, without))


def _floored(values: Floats) -> Floats:
    """The logarithms, with each -inf raised to a finite value that is as good as a zero."""
    is_possible = values > -np.inf
    floor = values.min(where=is_possible, initial=0.0) - _AS_GOOD_AS_ZERO
    return np.where(is_possible, values, floor)
