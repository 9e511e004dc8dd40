"""The importance of each predictor and each edge on likely rows, and what simpler graphs lose."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pgm_discrim.audit.structure.graph_growth import GraphGrowth
from pgm_discrim.audit.structure.projection import Projected, Projection, needed_edges, sorted_edges, useful_variables
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import Layout, distinct
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.population import Loss, Population, own_rows
from pgm_discrim.inference import Distribution, case_inference_of
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.budget import Budget

# These limits trade the precision of the losses for time. "Work" is classes times variables times rows.
_MOST_DRAWS = 2**12
"""How many rows a small model draws to fit on."""
_FEWEST_DRAWS = 2**10
"""How many rows even the largest model draws to fit on."""
_WORK = 2**22
"""The budget of work, which gives a large model fewer draws."""
_MEASURING_FACTOR = 2
"""The losses are measured on new draws, this many times as many as those that were fitted."""
_GRAPH_FACTOR = 4
"""In a small model, simpler graphs are fitted on this many times the draws, since they relearn every term."""
_FEW_PREDICTORS = 100
"""A model is small in that sense if it has at most this many predictors, and its work is within ``_WHOLE_REFIT``."""
_MOST_LISTED = 2**13
"""A model with no more rows than this is averaged over exactly."""
_MOST_VARIABLES = 32
"""Predictors outside f get terms too, the nearest first, up to so many variables in all."""
_WHOLE_REFIT = 2**19
"""Past this work, only the terms beside an edge are refitted when it is dropped."""
_CAREFUL = 2**14
"""Up to this work, fits are precise, and the search for edges fits several candidates at each step."""
_BLOCK = 1024
"""How many rows are scored between two looks at the budget."""

# The counted work of the calls for one predictor, and of one row's score for one class.
_CALLS_NANOSECONDS = 1e6
_SCORE_NANOSECONDS = 60.0


class ImportanceEstimator:
    """Measures the parts of f. Each method yields its results one by one, and raises TimeoutError at its budget's end.

    Simpler functions are fitted on ``training``, and all losses are measured on ``rows``. ``edges`` are those that f
    needs.
    """

    def __init__(self, f: CodedFunction, model: Distribution | None, training: Population, rows: Population) -> None:
        self._f = f
        self._model = model
        self._training = training
        self._graph_training = training
        self.rows = rows
        self._variables = useful_variables(f, model, training, _MOST_VARIABLES)
        self._loss_of_scores = Loss.from_scores(rows.scores(f), rows)
        self.edges = needed_edges(f)

        work = f.domain.n_classes * len(self._variables) * len(training)
        self._is_careful = work <= _CAREFUL
        self._refits_all_terms = work <= _WHOLE_REFIT

    @classmethod
    def of_model(cls, model: Distribution, rng: np.random.Generator, budget: Budget) -> ImportanceEstimator:
        """An estimator on the model's own rows: all of them if they are few, and otherwise samples."""
        budget.spend(_CALLS_NANOSECONDS)
        f = model.function
        work_per_row = f.domain.n_classes * max(1, len(f.layout.variables))
        n_draws = int(np.clip(_WORK // work_per_row, _FEWEST_DRAWS, _MOST_DRAWS))
        training = own_rows(model, n_draws, _MOST_LISTED, rng, budget)
        if training.n_draws == math.inf:
            return cls(f, model, training, training)

        held_out = own_rows(model, _MEASURING_FACTOR * n_draws, 0, rng, budget)
        estimator = cls(f, model, training, held_out)
        if estimator._refits_all_terms and estimator.edges and f.domain.n_predictors <= _FEW_PREDICTORS:
            estimator._graph_training = own_rows(model, _GRAPH_FACTOR * n_draws, 0, rng, budget)
        return estimator

    def of_predictors(self, budget: Budget) -> Iterator[tuple[int, Loss]]:
        """The loss when one predictor is missing. A function cannot sum it out, so it is refitted without it."""
        if self._model is None:
            yield from self._of_dropped_predictors(budget)
            return
        parents_of_numbers = {i for placed in self._f.encoder.number_terms.values() for i in placed.scope}
        for i in self._f.layout.variables:
            if self._model.hidden is None and i not in parents_of_numbers:
                budget.spend(_CALLS_NANOSECONDS + _SCORE_NANOSECONDS * len(self.rows) * self._f.domain.n_classes)
                scores = self._scores_by_lookup(i, self._model)
                if self.rows.numbers:
                    scores += self.rows.number_scores(self._f, without=i)
            else:
                scores = self._scores_by_inference(i, self._model, budget)
            yield i, self._loss_of_scores(scores)

    def _of_dropped_predictors(self, budget: Budget) -> Iterator[tuple[int, Loss]]:
        """For each predictor, the loss of the closest function that does not use it."""
        projection = Projection(self._f, self._training, self._variables, budget)
        for i in self._f.layout.variables:
            others = [j for j in self._variables if j != i]
            graph = projection.graph(self.edges).subgraph(others)
            yield i, self._loss(projection.onto(graph, precise=self._is_careful, without=i))

    def _scores_by_inference(self, i: int, model: Distribution, budget: Budget) -> Floats:
        """The rows' scores with predictor i missing, where a hidden variable or a number's densities join it."""
        codes = self.rows.codes.copy()
        codes[i] = MISSING
        evidence = self.rows.evidence(self._f, without=i).with_codes(codes)
        row_nanoseconds = case_inference_of([model]).nanoseconds(evidence.take([0]))
        blocks = []
        for start in range(0, len(self.rows), _BLOCK):
            budget.spend(_CALLS_NANOSECONDS + row_nanoseconds * min(_BLOCK, len(evidence) - start))
            blocks.append(model.class_scores(evidence.take(np.arange(start, min(start + _BLOCK, len(evidence))))))
        return np.hstack(blocks)

    @cached_property
    def _totals(self) -> Floats:
        """The finite parts and the numbers of zeros of all f's tables, summed at each row."""
        return _finite_sums_and_zeros(self._f, self._f.tables, self.rows.codes)

    def _scores_by_lookup(self, i: int, model: Distribution) -> Floats:
        """The rows' scores with predictor i summed out. Only the tables that hold it are looked up again."""
        codes = self.rows.codes
        domain = self._f.domain
        f_tables = [table for table in self._f.tables if i in table.scope]
        other_sums, other_zeros = self._totals - _finite_sums_and_zeros(self._f, f_tables, codes)

        # The sum over i depends only on its neighbours, so it is taken once for each combination of their states.
        model_tables = [table for table in model.tables if i in table.scope]
        neighbours = sorted({j for table in model_tables for j in table.scope} - {i})
        contexts, copies = distinct(codes[neighbours])
        n_contexts = contexts.shape[1]
        context_rows = np.zeros((len(codes), n_contexts), np.int16)
        context_rows[neighbours] = contexts

        layout = Layout((table.scope for table in model_tables), domain.sizes)
        flat = layout.pack(model_tables, domain.n_classes)
        summed_out = np.full((domain.n_classes, n_contexts), -np.inf)
        for state in range(domain.sizes[i]):
            context_rows[i] = state
            summed_out = np.logaddexp(summed_out, layout.gather(flat, context_rows))
        return np.where(other_zeros > 0, -np.inf, other_sums + summed_out[:, copies])

    def of_edges(self, budget: Budget, first: Sequence[Scope] = ()) -> Iterator[tuple[Scope, Loss]]:
        """For each edge, the loss of the closest function without it. The edges in ``first`` are measured first."""
        projection = Projection(self._f, self._training, self._variables, budget)
        for edge in dict.fromkeys([*first, *self.edges]):
            graph = projection.graph([other for other in self.edges if other != edge])
            near = None if self._refits_all_terms else edge
            yield edge, self._loss(projection.onto(graph, near=near, precise=self._is_careful))

    def of_graphs(self, budget: Budget) -> Iterator[tuple[list[Scope], Loss]]:
        """The loss on ever more of f's edges, from none. The edges are listed in the order in which they came."""
        if not self.edges:
            return
        projection = Projection(self._f, self._graph_training, self._variables, budget)
        growth = GraphGrowth(projection, self.edges, self._is_careful)
        edges_so_far: dict[Scope, None] = {}
        for rough in growth.path(len(self.edges) - 1):
            edges_so_far |= dict.fromkeys(sorted_edges(rough.graph))
            simpler = projection.onto(rough.graph, rough, precise=True) if self._is_careful else rough
            yield list(edges_so_far), self._loss(simpler)

    def _loss(self, simpler: Projected) -> Loss:
        return self._loss_of_scores(simpler.scores(self._f, self.rows))


def _finite_sums_and_zeros(f: CodedFunction, tables: Sequence[Table], codes: Codes) -> Floats:
    """The tables' finite parts and their numbers of zeros, summed at each row: shaped (2, classes, rows).

    Keeping the two apart lets one set of tables be subtracted from another, which -inf would not.
    """
    layout = Layout((table.scope for table in tables), f.domain.sizes)
    flat = layout.pack(tables, f.domain.n_classes)
    is_zero = flat == -np.inf
    stacked = np.vstack([np.where(is_zero, 0.0, flat), is_zero])
    return layout.gather(stacked, codes).reshape(2, len(flat), -1)
