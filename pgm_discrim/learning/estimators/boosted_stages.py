"""The stages of the boosted estimator's fit: boost a pilot model, bin, choose a graph, learn f, tune g, fit g."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import ChordalFamily, Distribution
from pgm_discrim.learning.estimators.boosted_bins import (
    Recoding,
    SizePlan,
    in_numeric_order,
    merged_bins,
    plan_size,
    require_room,
)
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.tuning.mixture import USUAL_NOISE, n_folds_to_use, tuned_setting
from pgm_discrim.learning.learners import structures
from pgm_discrim.learning.learners.boosting.bin_choice import bin_widths, merged_states, n_bins
from pgm_discrim.learning.learners.boosting.clique_growth import EdgeScores, grown_cliques, score_pairs
from pgm_discrim.learning.learners.boosting.pilot import PilotModel, fit_pilot, loss_within
from pgm_discrim.learning.learners.boosting.stacking import Stack, stacked
from pgm_discrim.learning.learners.folds import FoldedRows
from pgm_discrim.learning.learners.imputation import filled_copies
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.mixtures.component_solver import Component
from pgm_discrim.learning.mixtures.mixture_fit import MixtureFitter, MixtureSetting, in_single_precision
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.model.classifier import as_model
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Scope

FINE_BINS = 255
"""The quantile bins that the pilot model sees. The model's cuts are some of theirs."""
_FOLDS, _PILOT_FOLDS = 5, 3  # f is the mean of the folds' functions, so each should see most of the rows.
_ENOUGH_ROWS = 10_000  # Held-out rows past which only two of the folds are used.
_CLEAR_GAIN = 0.02  # The share of the held-out loss that coarser bins must save, by the larger cliques that they allow.
_MANY_GAPS = 0.05  # With a larger share of cells missing, they are drawn again from a first model, and f learnt again.


class _Shape(NamedTuple):
    """One choice of bins, and the graph that they leave room for."""

    size: SizePlan
    recode: Recoding
    edge_scores: EdgeScores
    cliques: list[Scope]


@dataclass(frozen=True)
class _Frame:
    """The table in its final bins, with its folds, and all that was decided before f is learnt."""

    table: EncodedTable
    folds: FoldedRows
    usefulness: Floats
    size: SizePlan
    edge_scores: EdgeScores
    cliques: list[Scope]
    family: ChordalFamily
    seed: int

    def fitter(self, stack: Stack, terms: Floats, rows: WeightedRows) -> MixtureFitter:
        """For the f with these terms, and these complete rows."""
        f = CodedFunction(rows.domain, tuple(stack.layout.unpack(in_single_precision(terms))))
        return MixtureFitter(f, self.family, rows, self.usefulness, self.table.columns, self.seed)


def fit_boosted(
    fine: EncodedTable, max_cells: int, n_components: int | None, seed: int
) -> tuple[EncodedTable, FittedState]:
    """The whole fit, from a table in ``FINE_BINS``; and that table in the model's bins."""
    rng = np.random.default_rng(seed)
    if not fine.rows.n_predictors:
        return fine, _classes_alone(fine)
    frame = _framed(fine, max_cells, n_components, rng)
    rows = frame.table.rows
    filler = _tree_model(frame.folds.rows, _edge_scores(frame))
    folds, stack = _learn_f(frame, filler, rng)
    labelled = frame.folds.rows
    if np.average((labelled.predictor_codes < 0).mean(axis=0), weights=labelled.weights) > _MANY_GAPS:
        first = MixtureSetting(min(frame.size.n_components, 3 * rows.n_classes), USUAL_NOISE)
        filler = frame.fitter(stack, stack.terms.mean(axis=0), folds.rows).fit(first, rough=True)[0]
        folds, stack = _learn_f(frame, filler, rng)
    setting = _tune_g(frame, folds, stack, n_components is None, rng)
    everything = _all_rows(frame, folds, stack, filler, rng)
    model, components = frame.fitter(stack, stack.terms.mean(axis=0), everything).fit(setting)
    selection = {
        "weights": stack.weights,
        "n_components": len(components),
        "noise": setting.noise,
        "cells": stack.layout.size * rows.n_classes * len(components),
    }
    return frame.table, _state(frame.table, model, components, selection)


def _framed(fine: EncodedTable, max_cells: int, n_components: int | None, rng: np.random.Generator) -> _Frame:
    """Boost the pilot model on the fine bins, then choose the model's bins and its graph.

    Bins and cliques compete for the cells. If trees lose by being confined to the cliques, coarser bins are tried.
    """
    fine = replace(fine, rows=in_numeric_order(fine.rows.domain)(fine.rows))
    domain, rows = fine.rows.domain, fine.rows.labelled()
    folds = FoldedRows.of(rows.merged() if fine.divisible else rows, fine.divisible, rng, _FOLDS, _ENOUGH_ROWS, 2)
    filled = replace(folds, held=folds.held[:_PILOT_FOLDS]).filled(_tree_model(folds.rows, {}), rng)
    pilot, n_seen = fit_pilot(filled, rng), (folds.rows.codes >= 0) @ folds.rows.weights
    choices = bin_widths(filled, pilot, {i: n_seen[i] for i in map(domain.position, fine.numbers)}, rng)
    seed = int(rng.integers(2**31))
    shapes = (_shape(fine, folds.rows, widths, pilot, max_cells, n_components) for widths in choices)
    size, recode, edge_scores, cliques = _best_shape(shapes, filled, pilot, seed) if len(choices) > 1 else next(shapes)
    require_room(sum(map(recode.domain.cells, cliques)), domain.n_classes, size.n_components)
    table, folds = replace(fine, rows=recode(fine.rows)), replace(folds, rows=recode(folds.rows))
    return _Frame(
        table, folds, pilot.usefulness, size, edge_scores, cliques, ChordalFamily(recode.domain, cliques), seed
    )


def _shape(
    fine: EncodedTable,
    rows: WeightedRows,
    widths: dict[int, Floats],
    pilot: PilotModel,
    max_cells: int,
    n_components: int | None,
) -> _Shape:
    size = plan_size(rows, {i: n_bins(own) for i, own in widths.items()}, max_cells, n_components)
    recode = merged_bins(fine, {i: merged_states(widths[i], n) for i, n in size.n_bins.items()})
    edge_scores = score_pairs(recode(rows), pilot)
    return _Shape(
        size, recode, edge_scores, grown_cliques(edge_scores, recode.domain.predictors.sizes, size.clique_cells)
    )


def _best_shape(shapes: Iterable[_Shape], filled: FoldedRows, pilot: PilotModel, seed: int) -> _Shape:
    """The first within which trees do as well as the pilot model, or else the one within which they do clearly best."""
    best, least = None, np.inf
    for shape in shapes:
        loss = loss_within(replace(filled, rows=shape.recode(filled.rows)), shape.cliques, np.random.default_rng(seed))
        if loss < least:
            best, least = shape, (1 - _CLEAR_GAIN) * loss
        if loss < pilot.loss:
            break
    assert best is not None
    return best


def _edge_scores(frame: _Frame) -> EdgeScores:
    return {pair: frame.edge_scores.get(pair, 0.0) for clique in frame.cliques for pair in combinations(clique, 2)}


def _tree_model(rows: WeightedRows, edge_scores: EdgeScores) -> Distribution:
    """The generative estimate on the best tree among these pairs, from which missing values are first drawn."""
    return TrainingSet(rows, lambda _: structures.spanning_forest(edge_scores, rows.n_predictors), 0).generative_model


def _learn_f(frame: _Frame, filler: Distribution, rng: np.random.Generator) -> tuple[FoldedRows, Stack]:
    folds, edges = frame.folds.filled(filler, rng), _edge_scores(frame)
    return folds, stacked(folds, frame.cliques, sorted(edges, key=lambda pair: (-edges[pair], pair)), rng)


def _tune_g(frame: _Frame, folds: FoldedRows, stack: Stack, auto: bool, rng: np.random.Generator) -> MixtureSetting:
    """Each fold's g is fitted around its own f, and tested on held-out rows that keep their real missing values."""
    used = range(n_folds_to_use(list(folds.held @ folds.rows.weights)))
    fitters = [frame.fitter(stack, stack.terms[k], folds.training(k)) for k in used]
    held_out = [frame.folds.held_out(k) for k in used]
    return tuned_setting(fitters, held_out, frame.size.n_components, auto, rng)


def _all_rows(
    frame: _Frame, folds: FoldedRows, stack: Stack, filler: Distribution, rng: np.random.Generator
) -> WeightedRows:
    """The labelled rows, and the others with their missing values drawn and their labels drawn from f."""
    rows = frame.table.rows
    if rows.labels.min() >= 0:
        return folds.rows
    others = filled_copies(rows.where(rows.labels < 0).merged(), filler, rng, {})[0]
    scores = stack.layout.gather(stack.terms.mean(axis=0), others.codes)
    others.labels[:] = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)
    return folds.rows.joined(others)


def _classes_alone(table: EncodedTable) -> FittedState:
    """The model of a table in which no column can help."""
    prior = np.log(table.rows.by_class.sum(axis=1) + 1)
    model = Distribution(table.rows.function([Table((), prior)]).coded, centered=True)
    return _state(table, model, [], {"weights": {}, "n_components": 1, "noise": 0.0, "cells": len(prior)})


def _state(
    table: EncodedTable, model: Distribution, components: list[Component], selection: dict[str, Any]
) -> FittedState:
    rows, error = table.rows, max((component.error for component in components), default=0.0)
    report = FitReport(
        converged=all(component.converged for component in components),
        n_iter=1,
        marginal_error=error,
        log_likelihood=(float(rows.weights @ model.log_probability(Evidence(rows.codes))),),
        marginal_errors=(error,),
        n_rows=len(rows),
        n_incomplete=int(rows.domain.has_gaps(rows.codes).sum()),
        n_labelled=int((rows.labels >= 0).sum()),
        method="mixture",
    )
    fitted = as_model(model, report)
    return FittedState([fitted], table.classes, table.columns, table.dropped, selection, False)
