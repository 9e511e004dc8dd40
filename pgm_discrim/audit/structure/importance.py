"""The importance of each predictor and each edge on likely rows, and what simpler graphs lose."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pgm_discrim.audit.structure.graph_growth import GraphGrowth
from pgm_discrim.audit.structure.projection import Projected, Projection, needed_edges, useful_variables
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import Layout, distinct
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.population import Loss, Population, own_rows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.clock import check_deadline

_DRAWS, _FEWEST_DRAWS = 2**12, 2**10  # Rows to fit on. Twice as many others measure the results.
_WORK = 2**22  # Classes times variables times draws. A large model gets fewer draws.
_MOST_LISTED = 2**13  # A model with no more rows than this is averaged over exactly.
_MOST_VARIABLES = 32  # Predictors outside f get terms too, the nearest first, up to so many in all.
_WHOLE_REFIT = 2**19  # Past this work, only the terms beside an edge are refitted when it is dropped.
_FEW_PREDICTORS = 100  # Under both limits, simpler graphs get four times the draws, since they relearn every term.
_CAREFUL = 2**14  # Up to this work, the search for edges fits several candidates at each step.
_BLOCK = 1024  # Rows scored between two looks at the clock.


class ImportanceEstimator:
    """Measures the parts of f. Each method yields its results one by one, and raises TimeoutError at its deadline.

    Simpler functions are fitted on ``training``, and all losses are measured on ``rows``.
    """

    def __init__(self, f: CodedFunction, model: Distribution | None, training: Population, rows: Population) -> None:
        self._f, self._model, self._training, self.rows = f, model, training, rows
        self._variables = useful_variables(f, model, training, _MOST_VARIABLES)
        self._for_graphs = training
        self._between, self.edges = Loss.from_scores(f.scores(rows.codes), rows), needed_edges(f)
        self._work = f.domain.n_classes * len(self._variables) * len(training)

    @classmethod
    def of_model(cls, model: Distribution, rng: np.random.Generator, deadline: float) -> ImportanceEstimator:
        """On the model's own rows."""
        check_deadline(deadline)
        f = model.function
        n = int(np.clip(_WORK // (f.domain.n_classes * max(1, len(f.layout.variables))), _FEWEST_DRAWS, _DRAWS))
        training = own_rows(model, n, _MOST_LISTED, rng, deadline)
        if training.n_draws == math.inf:
            return cls(f, model, training, training)
        importances = cls(f, model, training, own_rows(model, 2 * n, 0, rng, deadline))
        if importances._work <= _WHOLE_REFIT and importances.edges and f.domain.n_predictors <= _FEW_PREDICTORS:
            importances._for_graphs = own_rows(model, 4 * n, 0, rng, deadline)
        return importances

    def of_predictors(self, deadline: float) -> Iterator[tuple[int, Loss]]:
        """The loss when one predictor is missing. A function cannot sum it out, so it is refitted without it."""
        projection = None if self._model else self._projection(deadline)
        for i in self._f.layout.variables:
            if projection is not None:
                rest = [j for j in self._variables if j != i]
                start = projection.onto(projection.graph(self.edges).subgraph(rest), precise=self._work <= _CAREFUL)
                yield i, self._loss(start)
            elif self._model is not None and self._model.hidden is None:
                check_deadline(deadline)
                yield i, self._between(self._without(i, self._model))
            elif self._model is not None:
                codes, parts = self.rows.codes.copy(), []
                codes[i] = -1
                for first in range(0, len(self.rows), _BLOCK):
                    check_deadline(deadline)
                    parts.append(self._model.class_scores(Evidence(codes[:, first : first + _BLOCK])))
                yield i, self._between(np.hstack(parts))

    @cached_property
    def _totals(self) -> Floats:
        return _sums(self._f, self._f.tables, self.rows.codes)

    def _without(self, i: int, model: Distribution) -> Floats:
        """The rows' scores with one predictor summed out. Only the tables that hold it are looked up again."""
        codes, held = self.rows.codes, [table for table in model.tables if i in table.scope]
        finite, zeros = self._totals - _sums(self._f, [table for table in self._f.tables if i in table.scope], codes)
        scope = tuple(sorted({j for table in held for j in table.scope} - {i}))
        layout = Layout((table.scope for table in held), self._f.domain.sizes)
        cells, copies = distinct(codes[list(scope)])
        trial, flat = np.zeros((len(codes), cells.shape[1]), np.int16), layout.pack(held, len(finite))
        trial[list(scope)], total = cells, np.full((len(finite), cells.shape[1]), -np.inf)
        for state in range(self._f.domain.sizes[i]):
            trial[i] = state
            total = np.logaddexp(total, layout.gather(flat, trial))
        return np.where(zeros > 0, -np.inf, finite + total[:, copies])

    def of_edges(self, deadline: float, first: Sequence[Scope] = ()) -> Iterator[tuple[Scope, Loss]]:
        """The loss from simplifying without one edge, starting with the edges ``first``."""
        projection = self._projection(deadline)
        for edge in dict.fromkeys([*first, *self.edges]):
            graph = projection.graph([other for other in self.edges if other != edge])
            near = edge if self._work > _WHOLE_REFIT else None
            yield edge, self._loss(projection.onto(graph, near=near, precise=self._work <= _CAREFUL))

    def of_graphs(self, deadline: float) -> Iterator[tuple[list[Scope], Loss]]:
        """The loss on ever more of f's edges, from none. The edges are listed in the order in which they came."""
        projection, edges = Projection(self._f, self._for_graphs, self._variables, deadline), dict[Scope, None]()
        for found in (
            GraphGrowth(projection, self.edges, self._work <= _CAREFUL).path(len(self.edges) - 1) if self.edges else ()
        ):
            edges |= dict.fromkeys(sorted(tuple(sorted(edge)) for edge in found.graph.edges))
            loss = self._loss(projection.onto(found.graph, found, precise=True) if self._work <= _CAREFUL else found)
            yield list(edges), loss

    def _projection(self, deadline: float) -> Projection:
        return Projection(self._f, self._training, self._variables, deadline)

    def _loss(self, simpler: Projected) -> Loss:
        return self._between(simpler.scores(self._f, self.rows))


def _sums(f: CodedFunction, tables: Sequence[Table], codes: Codes) -> Floats:
    """The tables' finite parts and their numbers of zeros, summed at each row: shaped (2, classes, rows)."""
    layout = Layout((table.scope for table in tables), f.domain.sizes)
    flat = layout.pack(tables, f.domain.n_classes)
    zeros = flat == -np.inf
    return layout.gather(np.vstack([np.where(zeros, 0.0, flat), zeros]), codes).reshape(2, len(flat), -1)
