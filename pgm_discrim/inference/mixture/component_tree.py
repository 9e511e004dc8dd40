"""Scoring rows under a mixture, for all classes and components in one pass.

The components share their cliques, and f is the same in each. So a row's missing values are walked once, and each cell
does a few vector operations with one lane for each pair of a class and a component. The general methods would walk them
again for each such pair.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.inference.mixture.cliques import AXIS_VARIABLE, WALK_LINKS, Cliques, Work
from pgm_discrim.inference.ordering import Step, eliminate, elimination_turns, first_bucket
from pgm_discrim.inference.protocol import MARGINALS, Answer, Query, row_seeds, summed_over_classes
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Floats, Ints, Scope
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows

# The ``WIDTH`` of ``support.jit.vectors``, which is not imported because that would load numba. Components of no weight
# pad the number of components to a multiple of it.
_VECTOR_WIDTH = 4
_WORK_PER_CALL = 2**27  # Cells times lanes between two chances to stop: at most a tenth of a second.
_WORK_DIVISOR = 64  # In deciding on threads, a row counts as all cells times lanes, divided by this.
_LANE_NANOSECONDS = 0.7  # The time for one lane of one cell.
_CELL_NANOSECONDS = 15.0  # The time to step to a cell.
_FLOAT_BYTES = 8
_WAY_OUT = "Use a model with fewer cells"


class _CliqueTree(NamedTuple):
    """Maximal cliques, children first, with each one's separator and its parent's position, or -1."""

    scopes: list[Scope]
    separators: list[Scope]
    parents: list[int]


class ComponentTree:
    """The ``Method`` for a mixture's scores, draws, and marginals given the class.

    In ``g``'s scopes, the hidden variable follows the predictors.
    """

    def __init__(self, domain: Domain, f: Sequence[Table], g: Sequence[Table], n_components: int) -> None:
        g = [_by_component(table, domain.n_predictors) for table in g]
        steps = eliminate((table.scope for table in (*f, *g)), domain.sizes, range(domain.n_predictors))
        tree = _maximal_cliques(steps)
        n_padding = -n_components % _VECTOR_WIDTH
        self._n_components = n_components
        self._n_lanes = (n_components + n_padding) * domain.n_classes
        self._sizes = np.array(domain.sizes)
        self._n_message_values = sum(map(domain.cells, tree.separators)) * self._n_lanes
        limits.require_memory(_FLOAT_BYTES * self._n_message_values, "A mixture's messages", _WAY_OUT)
        domain.require_tables(tree.scopes, n_components + domain.n_classes, _WAY_OUT)

        layout = Layout(tree.scopes, domain.sizes)
        self._work_per_row = layout.size * self._n_lanes
        g_values, g_scales = _exponentials(layout, added_into(g, tree.scopes, domain, n_components, _WAY_OUT))
        f_values, f_scales = _exponentials(layout, added_into(f, tree.scopes, domain, domain.n_classes, _WAY_OUT))
        g_values = np.pad(g_values, ((0, 0), (0, n_padding)), mode="edge")
        g_scales = np.pad(g_scales, (0, n_padding), constant_values=-np.inf)

        first_axis = np.cumsum([0, *map(len, tree.scopes)], dtype=np.intp)
        children = np.argsort(tree.parents, kind="stable")
        first_child = np.searchsorted(np.array(tree.parents)[children], np.arange(len(tree.scopes) + 1))
        self._cliques = Cliques(
            first_axis=first_axis,
            axes=_axes(tree, layout, first_axis),
            first_child=first_child,
            children=children,
            first_cell=layout.offsets[:-1],
            g=g_values,
            f=f_values,
            scales=(f_scales[:, None] + g_scales).ravel(),
        )

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        """The mean time for one of these rows, from the cells that its missing values span in each clique."""
        variables = self._cliques.axes[:, AXIS_VARIABLE]
        states_by_axis = np.where(evidence.codes[variables] < 0, self._sizes[variables, None], 1.0)
        cells_by_clique = np.multiply.reduceat(states_by_axis, self._cliques.first_axis[:-1])
        mean_cells = cells_by_clique.sum(axis=0).mean()
        return float(mean_cells * (_CELL_NANOSECONDS + _LANE_NANOSECONDS * self._n_lanes))

    def answer(
        self,
        query: Query,
        evidence: Evidence,
        rng: np.random.Generator | Ints | None = None,
        weights: Floats | None = None,
    ) -> Answer:
        """Answer for each row, or pass it on if it meets a zero, nears underflow, or lacks the class for marginals."""
        from pgm_discrim.inference.mixture import kernels

        codes = np.ascontiguousarray(evidence.codes)
        n_rows = len(evidence)
        n_classes = self._cliques.f.shape[1]
        scores = np.empty((n_classes, n_rows))

        kernel: Any
        more_arguments: list[Any]
        if rng is not None:
            answer = Answer(filled=codes.copy())
            kernel = kernels.draw_rows
            more_arguments = [row_seeds(rng, n_rows), answer.filled]
        elif query.task == MARGINALS:
            first_states = np.cumsum([0, *self._sizes[:-1]])
            n_states = first_states[-1] + self._n_components + n_classes
            answer = Answer(marginals=np.zeros((n_states, n_rows)))
            kernel = kernels.marginals_by_class
            more_arguments = [first_states, answer.marginals]
        else:
            answer = Answer()
            kernel = kernels.score_rows
            more_arguments = []

        rows_per_call = max(1, _WORK_PER_CALL // self._work_per_row)
        bar = current_bar()
        cancelled = Event()

        def task(start: int, stop: int) -> None:
            work = self._new_work(for_marginals=query.task == MARGINALS)
            while start < stop and not cancelled.is_set():
                end = min(stop, start + rows_per_call)
                kernel(self._cliques, codes, start, end, work, scores, *more_arguments)
                bar.advance(end - start)
                start = end

        bytes_per_thread = 2 * _FLOAT_BYTES * self._n_message_values  # The messages and their mass.
        most_threads = limits.current.memory // bytes_per_thread
        split_rows(task, n_rows, self._work_per_row // _WORK_DIVISOR, cancel=cancelled.set, most_threads=most_threads)

        if query.task == MARGINALS:
            scores[:, codes[-1] < 0] = np.nan
        return answer._replace(scores=scores if query.keep >= 0 else summed_over_classes(scores, codes))

    def _new_work(self, for_marginals: bool) -> Work:
        """One thread's working space. Only marginals need ``mass`` and ``sums``."""
        cliques = self._cliques
        n_places = len(cliques.axes) + 1
        strides, walk_row, message_starts, message_lengths, cursors = np.zeros((5, n_places), dtype=np.intp)
        peaks, products, logs = np.empty((3, self._n_lanes))
        max_axes = np.diff(cliques.first_axis).max()
        max_links = 1 + np.diff(cliques.first_child).max()
        n_sums = self._sizes[:-1].sum() * cliques.f.shape[1] * _VECTOR_WIDTH
        return Work(
            strides=strides,
            walk_row=walk_row,
            message_starts=message_starts,
            message_lengths=message_lengths,
            cursors=cursors,
            walk=np.zeros((max_axes + 1, WALK_LINKS + max_links), dtype=np.intp),
            peaks=peaks,
            products=products,
            logs=logs,
            messages=np.empty(self._n_message_values),
            mass=np.empty(self._n_message_values if for_marginals else 0),
            sums=np.empty(n_sums if for_marginals else 0),
        )


def _by_component(table: Table, hidden: int) -> Table:
    """A table of g over the other variables, with the hidden one along the last axis, where f has the classes."""
    if hidden not in table.scope:
        return table
    scope = tuple(i for i in table.scope if i != hidden)
    return Table(scope, table.over((*scope, hidden))[..., 0])


def _maximal_cliques(steps: Sequence[Step]) -> _CliqueTree:
    """The junction tree of an elimination's maximal cliques.

    A step whose clique is the whole separator of an earlier one is not maximal. The earlier clique takes its place.
    """
    sender_of: dict[frozenset[int], Scope] = {}  # The latest clique with each separator.
    separator_of: dict[Scope, Scope] = {}  # In the order of each clique's last step, which puts children first.
    clique_at_turn = []
    for i, separator in steps:
        variables = (i, *separator)
        clique = sender_of.pop(frozenset(variables), None) or tuple(sorted(variables))
        clique_at_turn.append(clique)
        separator_of.pop(clique, None)
        separator_of[clique] = separator
        sender_of[frozenset(separator)] = clique

    turns = elimination_turns(steps)
    positions = {clique: b for b, clique in enumerate(separator_of)}
    parents = []
    for separator in separator_of.values():
        turn = first_bucket(separator, turns)
        parents.append(positions[clique_at_turn[turn]] if turn >= 0 else -1)
    return _CliqueTree(list(separator_of), list(separator_of.values()), parents)


def _axes(tree: _CliqueTree, layout: Layout, first_axis: Ints) -> Ints:
    """The array ``Cliques.axes``, with a row for each variable of each clique."""
    axes = []
    for scope, shape, separator, parent in zip(tree.scopes, layout.shapes, tree.separators, tree.parents, strict=True):
        for a, i in enumerate(scope):
            stride = math.prod(shape[a + 1 :])
            axis_in_parent = first_axis[parent] + tree.scopes[parent].index(i) if i in separator else -1
            axes.append((i, shape[a], stride, axis_in_parent))
    return np.array(axes, dtype=np.intp)


def _exponentials(layout: Layout, tables: Sequence[Table]) -> tuple[Floats, Floats]:
    """The tables' exponentials, each scaled to peak at 1; and the sum of the scales' logarithms.

    The exponentials are shaped (cells, components) for g's tables, and (cells, classes) for f's.
    """
    flat = np.concatenate([table.values.reshape(-1, table.values.shape[-1]) for table in tables])
    peaks = np.nan_to_num(np.maximum.reduceat(flat, layout.offsets[:-1]), neginf=0.0)
    flat -= np.repeat(peaks, np.diff(layout.offsets), axis=0)
    return np.exp(flat, out=flat), peaks.sum(axis=0)
