"""Scoring rows under a mixture, for all classes and components in one pass.

The components share their cliques, and f is the same in each. So a row's missing values are walked once, and each cell
does a few vector operations with one lane for each pair of a class and a component. The general methods would walk them
again for each such pair.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from threading import Event
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.inference.mixture.cliques import Cliques, Work
from pgm_discrim.inference.ordering import Step, eliminate
from pgm_discrim.inference.protocol import MARGINALS, Answer, Query, row_seeds, summed_over_classes
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats, Ints, Scope
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows

_VECTOR_WIDTH = 4  # That of ``support.vectors``. Components of no weight make up a multiple of it.
_WORK_PER_CALL = 2**27  # Cells times lanes between two chances to stop: at most a tenth of a second.
_LANE_NANOSECONDS, _CELL_NANOSECONDS = 0.7, 15.0  # For one lane of one cell, and for stepping to a cell.


class ComponentTree:
    """The ``Method`` for a mixture's scores, draws, and marginals given the class.

    In ``g``'s scopes, the hidden variable follows the predictors.
    """

    def __init__(self, domain: Domain, f: Sequence[Table], g: Sequence[Table], n_components: int) -> None:
        g = [_by_component(table, domain.n_predictors) for table in g]
        steps = eliminate((table.scope for table in (*f, *g)), domain.sizes, range(domain.n_predictors))
        scopes, separators, parents = _maximal_cliques(steps)
        padding = -n_components % _VECTOR_WIDTH
        self._lanes, self._sizes = (n_components + padding) * domain.n_classes, np.array(domain.sizes)
        self._n_components, self._n_entries = n_components, sum(map(domain.cells, separators))
        way_out = "Use a model with fewer cells"
        limits.require_memory(8 * self._n_entries * self._lanes, "A mixture's messages", way_out)
        domain.require_tables(scopes, n_components + domain.n_classes, way_out)
        self._layout = layout = Layout(scopes, domain.sizes)
        (g_values, g_scales), (f_values, f_scales) = (
            _exponentials(layout, added_into(tables, scopes, domain, depth, way_out))
            for tables, depth in ((g, n_components), (f, domain.n_classes))
        )
        g_values = np.pad(g_values, ((0, 0), (0, padding)), mode="edge")
        g_scales = np.pad(g_scales, (0, padding), constant_values=-np.inf)
        first_axis = np.cumsum([0, *map(len, scopes)], dtype=np.intp)
        axes = [
            (i, shape[a], math.prod(shape[a + 1 :]), first_axis[up] + scopes[up].index(i) if i in shared else -1)
            for scope, shape, shared, up in zip(scopes, layout.shapes, separators, parents, strict=True)
            for a, i in enumerate(scope)
        ]
        children = np.argsort(parents, kind="stable")
        first_child = np.searchsorted(np.array(parents)[children], np.arange(len(scopes) + 1))
        self._tree = Cliques(
            first_axis,
            np.array(axes, dtype=np.intp),
            first_child,
            children,
            layout.offsets[:-1],
            g_values,
            f_values,
            (f_scales[:, None] + g_scales).ravel(),
        )

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        codes = evidence.codes
        variables = self._tree.axes[:, 0]
        states = np.where(codes[variables] < 0, self._sizes[variables, None], 1.0)
        cells = np.multiply.reduceat(states, self._tree.first_axis[:-1]).sum(axis=0).mean()
        return float(cells * (_CELL_NANOSECONDS + _LANE_NANOSECONDS * self._lanes))

    def answer(
        self,
        query: Query,
        evidence: Evidence,
        rng: np.random.Generator | Ints | None = None,
        weights: Floats | None = None,
    ) -> Answer:
        """Rows that meet a zero, or come near underflow, are passed on. So are marginals without a class."""
        from pgm_discrim.inference.mixture import kernels

        codes = evidence.codes
        tree, codes, n = self._tree, np.ascontiguousarray(codes), codes.shape[1]
        out, bar, cancelled = np.empty((tree.f.shape[1], n)), current_bar(), Event()
        kernel: Any = kernels.score_rows
        answer, more = Answer(), list[Any]()
        if rng is not None:
            answer = Answer(filled=codes.copy())
            kernel, more = kernels.draw_rows, [row_seeds(rng, n), answer.filled]
        elif query.task == MARGINALS:
            firsts = np.cumsum([0, *self._sizes[:-1]])
            answer = Answer(marginals=np.zeros((firsts[-1] + self._n_components + len(out), n)))
            kernel, more = kernels.marginals_by_class, [firsts, answer.marginals]
        cost = self._layout.size * self._lanes

        def task(start: int, stop: int) -> None:
            work = self._work(query.task == MARGINALS)
            while start < stop and not cancelled.is_set():
                end = min(stop, start + max(1, _WORK_PER_CALL // cost))
                kernel(tree, codes, start, end, work, out, *more)
                bar.advance(end - start)
                start = end

        most_threads = limits.current.memory // (16 * self._n_entries * self._lanes)
        split_rows(task, n, cost // 64, cancel=cancelled.set, most_threads=most_threads)
        if query.task == MARGINALS:
            out[:, codes[-1] < 0] = np.nan
        return answer._replace(scores=out if query.keep >= 0 else summed_over_classes(out, codes))

    def _work(self, marginals: bool) -> Work:
        tree, size = self._tree, self._n_entries * self._lanes
        strides, gap_of, begins, lengths, at = np.zeros((5, len(tree.axes) + 1), dtype=np.intp)
        walk = np.zeros((np.diff(tree.first_axis).max() + 1, 4 + np.diff(tree.first_child).max()), dtype=np.intp)
        peaks, products, logs = np.empty((3, self._lanes))
        sums = np.empty(self._sizes[:-1].sum() * tree.f.shape[1] * _VECTOR_WIDTH * marginals)
        rest = np.empty(size), np.empty(size * marginals), sums
        return Work(strides, gap_of, begins, lengths, at, walk, peaks, products, logs, *rest)


def _by_component(table: Table, hidden: int) -> Table:
    """A table of g over the other variables, with the hidden one along the last axis, where f has the classes."""
    scope = tuple(i for i in table.scope if i != hidden)
    return Table(scope, table.over((*scope, hidden))[..., 0]) if hidden in table.scope else table


def _maximal_cliques(steps: Sequence[Step]) -> tuple[list[Scope], list[Scope], list[int]]:
    """The cliques of an elimination, children first; each one's separator; and its parent's position, or -1."""
    sending: dict[frozenset[int], Scope] = {}  # A clique whose separator is a whole later one takes that one's place.
    separators: dict[Scope, Scope] = {}
    summed_in = {}
    for i, rest in steps:
        summed_in[i] = clique = sending.pop(frozenset((i, *rest)), None) or tuple(sorted((i, *rest)))
        separators.pop(clique, None)
        separators[clique], sending[frozenset(rest)] = rest, clique
    turn, place = {i: t for t, (i, _) in enumerate(steps)}, {clique: b for b, clique in enumerate(separators)}
    parents = [place[summed_in[min(rest, key=turn.__getitem__)]] if rest else -1 for rest in separators.values()]
    return list(separators), list(separators.values()), parents


def _exponentials(layout: Layout, tables: Sequence[Table]) -> tuple[Floats, Floats]:
    """The tables' exponentials, shaped (cells, depth), each scaled to peak at 1; and the scales' logarithms, summed."""
    flat = np.concatenate([table.values.reshape(-1, table.values.shape[-1]) for table in tables])
    peaks = np.nan_to_num(np.maximum.reduceat(flat, layout.offsets[:-1]), neginf=0.0)
    flat -= np.repeat(peaks, np.diff(layout.offsets), axis=0)
    return np.exp(flat, out=flat), peaks.sum(axis=0)
