"""The stages of the boosted estimator's fit: boost a pilot model, bin, choose a graph, learn f, tune g, fit g."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.fitting import structures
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
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.number_terms import CurveTerm
from pgm_discrim.support.arrays import Floats, Scope

FINE_BINS = 255
"""The quantile bins that the pilot model sees. The model's cuts are some of theirs."""

_FOLDS = 5  # f is the mean of the folds' functions, so each should see most of the rows.
_PILOT_FOLDS = 3  # The pilot model uses at most this many of them.
_ENOUGH_ROWS = 10_000  # Held-out rows past which no more of the folds are used.
_MIN_FOLDS = 2  # Even the longest table uses this many.
_CLEAR_GAIN = 0.02  # The share of the held-out loss that coarser bins must save, by the larger cliques that they allow.
_MANY_GAPS = 0.05  # With a larger share of cells missing, they are drawn again from a first model, and f learnt again.
_FIRST_COMPONENTS_PER_CLASS = 3  # The most components of that first model.


class _BinsAndGraph(NamedTuple):
    """One choice of bins, and the graph that they leave room for."""

    size: SizePlan
    recode: Recoding
    edge_scores: EdgeScores
    cliques: list[Scope]


@dataclass(frozen=True)
class _Blueprint:
    """The table in its final bins, with its folds, and all that was decided before f is learnt.

    Attributes
    ----------
    folds
        The labelled rows, with their missing values.
    usefulness
        Each predictor's, according to the pilot model.
    edge_scores
        The score of every edge of the graph, which is zero for one that only keeps it chordal.
    """

    table: EncodedTable
    folds: FoldedRows
    usefulness: Floats
    max_components: int
    edge_scores: EdgeScores
    cliques: list[Scope]
    family: ChordalFamily
    seed: int

    def g_fitter(self, layout: Layout, terms: Floats, rows: WeightedRows) -> MixtureFitter:
        """The fitter of g to some complete rows, around the f that has these terms on the layout."""
        f = CodedFunction(rows.domain, tuple(layout.unpack(in_single_precision(terms))))
        return MixtureFitter(f, self.family, rows, self.usefulness, self.table.columns, self.seed)


def fit_boosted(
    fine: EncodedTable, max_cells: int, n_components: int | None, seed: int
) -> tuple[EncodedTable, FittedState]:
    """Fit the boosted model to a table in ``FINE_BINS``. Gives that table in the model's bins, and the fit."""
    rng = np.random.default_rng(seed)
    if not fine.rows.n_predictors:
        return fine, _classes_alone(fine)
    blueprint = _blueprint(fine, max_cells, n_components, rng)
    n_classes = fine.rows.n_classes

    imputer = _tree_model(blueprint.folds.rows, blueprint.edge_scores)
    filled, stack = _learn_f(blueprint, imputer, rng)
    if _missing_share(blueprint.folds.rows) > _MANY_GAPS:
        n_first_components = min(blueprint.max_components, _FIRST_COMPONENTS_PER_CLASS * n_classes)
        first_setting = MixtureSetting(n_first_components, USUAL_NOISE)
        imputer, _ = blueprint.g_fitter(stack.layout, stack.mean_terms(), filled.rows).fit(first_setting, rough=True)
        filled, stack = _learn_f(blueprint, imputer, rng)

    setting = _tune_g(blueprint, filled, stack, n_components is None, rng)
    all_rows = _with_unlabelled(filled.rows, blueprint.table.rows, stack, imputer, rng)
    domain = _with_curves(blueprint.table, stack)
    g_fitter = blueprint.g_fitter(stack.layout, stack.mean_terms(), replace(all_rows, domain=domain))
    model, components = g_fitter.fit(setting)
    table = replace(blueprint.table, rows=replace(blueprint.table.rows, domain=domain))

    selection = {
        "weights": stack.weights,
        "n_components": len(components),
        "noise": setting.noise,
        "cells": stack.layout.size * n_classes * len(components),
    }
    return table, _fitted_state(table, model, components, selection)


def _blueprint(fine: EncodedTable, max_cells: int, n_components: int | None, rng: np.random.Generator) -> _Blueprint:
    """Boost the pilot model on the fine bins, then choose the model's bins and its graph.

    Bins and cliques compete for the cells. If trees lose by being confined to the cliques, coarser bins are tried.
    """
    sort_states = in_numeric_order(fine.rows.domain)
    fine = replace(fine, rows=sort_states(fine.rows))
    domain = fine.rows.domain
    labelled = fine.rows.labelled()
    if fine.divisible:
        labelled = labelled.merged()
    folds = FoldedRows.of(labelled, fine.divisible, rng, _FOLDS, _ENOUGH_ROWS, _MIN_FOLDS)

    naive_bayes = _tree_model(labelled, {})
    pilot_folds = replace(folds, held=folds.held[:_PILOT_FOLDS]).filled(naive_bayes, rng)
    pilot = fit_pilot(pilot_folds, rng)

    n_observed = (labelled.codes >= 0) @ labelled.weights
    numeric_columns = map(domain.position, fine.numbers)
    width_choices = bin_widths(pilot_folds, pilot, {i: n_observed[i] for i in numeric_columns}, rng)
    seed = int(rng.integers(2**31))
    candidates = (_bins_and_graph(fine, labelled, widths, pilot, max_cells, n_components) for widths in width_choices)
    chosen = _best_candidate(candidates, pilot_folds, pilot, seed) if len(width_choices) > 1 else next(candidates)

    recode = chosen.recode
    require_room(sum(map(recode.domain.cells, chosen.cliques)), domain.n_classes, chosen.size.n_components)
    edges = [pair for clique in chosen.cliques for pair in combinations(clique, 2)]
    return _Blueprint(
        table=replace(fine, rows=recode(fine.rows)),
        folds=replace(folds, rows=recode(labelled)),
        usefulness=pilot.usefulness,
        max_components=chosen.size.n_components,
        edge_scores={pair: chosen.edge_scores.get(pair, 0.0) for pair in edges},
        cliques=chosen.cliques,
        family=ChordalFamily(recode.domain, chosen.cliques),
        seed=seed,
    )


def _bins_and_graph(
    fine: EncodedTable,
    labelled: WeightedRows,
    widths: dict[int, Floats],
    pilot: PilotModel,
    max_cells: int,
    n_components: int | None,
) -> _BinsAndGraph:
    """Merge the fine bins by one choice of ``widths``, and grow a graph in the cells that they leave."""
    wanted_bins = {i: n_bins(column_widths) for i, column_widths in widths.items()}
    size = plan_size(labelled, wanted_bins, max_cells, n_components)
    recode = merged_bins(fine, {i: merged_states(widths[i], max_bins) for i, max_bins in size.n_bins.items()})
    edge_scores = score_pairs(recode(labelled), pilot)
    cliques = grown_cliques(edge_scores, recode.domain.predictors.sizes, size.clique_cells)
    return _BinsAndGraph(size, recode, edge_scores, cliques)


def _best_candidate(
    candidates: Iterable[_BinsAndGraph], pilot_folds: FoldedRows, pilot: PilotModel, seed: int
) -> _BinsAndGraph:
    """The bins and graph within which trees do best. A later candidate must be clearly better than an earlier one.

    The search ends as soon as trees do better within a candidate than the pilot model did without limits.
    """
    best = None
    loss_to_beat = np.inf
    for candidate in candidates:
        folds = replace(pilot_folds, rows=candidate.recode(pilot_folds.rows))
        loss = loss_within(folds, candidate.cliques, np.random.default_rng(seed))
        if loss < loss_to_beat:
            best = candidate
            loss_to_beat = (1 - _CLEAR_GAIN) * loss
        if loss < pilot.loss:
            break
    assert best is not None
    return best


def _missing_share(rows: WeightedRows) -> float:
    """The weighted share of the predictors' cells that are missing."""
    return float(np.average((rows.predictor_codes < 0).mean(axis=0), weights=rows.weights))


def _tree_model(rows: WeightedRows, edge_scores: EdgeScores) -> Distribution:
    """The generative estimate on the best tree among these pairs, from which missing values are first drawn."""
    forest = structures.spanning_forest(edge_scores, rows.n_predictors)
    return TrainingSet(rows, lambda _: forest, seed=0).generative_model


def _learn_f(blueprint: _Blueprint, imputer: Distribution, rng: np.random.Generator) -> tuple[FoldedRows, Stack]:
    """The folds with their missing values drawn from the ``imputer``, and the f that is learnt on them."""
    filled = blueprint.folds.filled(imputer, rng)
    best_edges_first = sorted(blueprint.edge_scores, key=lambda pair: (-blueprint.edge_scores[pair], pair))
    return filled, stacked(filled, blueprint.cliques, best_edges_first, rng)


def _tune_g(
    blueprint: _Blueprint, filled: FoldedRows, stack: Stack, may_have_fewer: bool, rng: np.random.Generator
) -> MixtureSetting:
    """Each fold's g is fitted around its own f, and tested on held-out rows that keep their real missing values."""
    used_folds = range(n_folds_to_use(list(filled.held @ filled.rows.weights)))
    fitters = [blueprint.g_fitter(stack.layout, stack.terms[fold], filled.training(fold)) for fold in used_folds]
    held_out = [blueprint.folds.held_out(fold) for fold in used_folds]
    return tuned_setting(fitters, held_out, blueprint.max_components, may_have_fewer, rng)


def _with_unlabelled(
    filled: WeightedRows, all_rows: WeightedRows, stack: Stack, imputer: Distribution, rng: np.random.Generator
) -> WeightedRows:
    """The ``filled`` labelled rows, and the others with their missing values drawn and their labels drawn from f."""
    if all_rows.labels.min() >= 0:
        return filled
    unlabelled, _ = filled_copies(all_rows.where(all_rows.labels < 0).merged(), imputer, rng, {})
    scores = stack.layout.gather(stack.mean_terms(), unlabelled.codes)
    unlabelled.labels[:] = (scores + rng.gumbel(size=scores.shape)).argmax(axis=0)  # The Gumbel-max trick.
    return filled.joined(unlabelled)


def _with_curves(table: EncodedTable, stack: Stack) -> Domain:
    """The table's domain, in which the smooth part of each number's effect is a curve through its bins' medians.

    The tables hold that part at the medians already, so a missing number is summed out as before.
    """
    domain = table.rows.domain
    terms = {}
    for name in table.raw_numbers:
        medians = np.array(domain.reading.medians[name])
        smooth_part = stack.smooth_parts[domain.positions[name]][: len(medians)]
        if len(medians) > 2 and smooth_part.any():  # The regressions take two bins as categories.
            curve = Curve.through(medians, smooth_part)
            terms[name] = CurveTerm((domain.target_name,), (domain.classes,), smooth_part, curve)
    return domain.knowing(numbers=terms)


def _classes_alone(table: EncodedTable) -> FittedState:
    """The fit of a table in which no column can help."""
    prior = np.log(table.rows.by_class.sum(axis=1) + 1)
    model = Distribution(table.rows.function([Table((), prior)]).coded, centered=True)
    selection = {"weights": {}, "n_components": 1, "noise": 0.0, "cells": len(prior)}
    return _fitted_state(table, model, [], selection)


def _fitted_state(
    table: EncodedTable, model: Distribution, components: list[Component], selection: dict[str, Any]
) -> FittedState:
    """The finished fit, with a report on how well the components converged."""
    rows = table.rows
    error = max((component.error for component in components), default=0.0)
    log_likelihood = float(rows.weights @ model.log_probability(Evidence(rows.codes)))
    report = FitReport(
        converged=all(component.converged for component in components),
        n_iter=1,
        marginal_error=error,
        log_likelihood=(log_likelihood,),
        marginal_errors=(error,),
        n_rows=len(rows),
        n_incomplete=rows.n_incomplete,
        n_labelled=rows.n_labelled,
        method="mixture",
    )
    models = [as_model(model, report)]
    return FittedState(models, table.classes, table.columns, table.dropped, selection, averaged=False)
