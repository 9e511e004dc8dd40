"""The fit of a table with raw numbers: f gets a curve for each, and g is smooth across their bins."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction, as_function
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.curve_bins import USUAL_BINS, Sample, binned_for
from pgm_discrim.fitting.fixed_discrimination import counting, warn_unless_converged
from pgm_discrim.fitting.smooth_g import noisy_copies
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.curves.learning import learn_curves
from pgm_discrim.learning.curves.selection import Selected
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import LEARNERS, Options
from pgm_discrim.learning.estimators.stages import g_fitter_maker
from pgm_discrim.learning.estimators.structure_plans import StructurePlan
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.progress import report_step
from pgm_discrim.support.wording import option

_G_CELLS = 2**14  # With many numbers their bins are fewer, so that a tree on them has about as many cells as a wide g.
_FEWEST_BINS = 6
# g gets a pseudo-count for each of so many first rows, which keeps its steps small, and a share of one for the others.
_FULLY_SMOOTHED_ROWS = 300
_PRIOR_SHARE = 0.05


def suits_curves(options: Options) -> bool:
    """Whether no option asks for steps, or for a way to get f that has only those."""
    is_default_learner = options.learner is LEARNERS["logistic"] and not options.fixed
    return is_default_learner and options.table.n_bins is None


def require_curves_for_monotone(options: Options, is_averaged: bool) -> None:
    """Refuse the options with which f is learnt in a way that cannot hold it monotone."""
    if options.learner is not LEARNERS["logistic"] or options.fixed or is_averaged:
        raise InputError(
            f"{option('monotone')} needs the default way to learn f. Leave out estimator=, penalty=, shrinkage= and "
            "back_off=, and use a structure other than AODE."
        )


class SmoothFit(NamedTuple):
    """An f with curves, and what g is fitted to.

    Attributes
    ----------
    rows, copies
        The table's rows in f's bins; and their noisy copies.
    selection
        The estimator's ``selection_``.
    """

    f: DiscriminationFunction
    rows: WeightedRows
    copies: WeightedRows
    selection: dict[str, Any]


def smooth_fit(table: EncodedTable, learnt: Selected, options: Options, rng: np.random.Generator) -> SmoothFit:
    """Cut the bins of a learnt f's curves finer. f is over the table's variables."""
    samples = _samples(table)
    binned, rows = binned_for(learnt.function, table.rows, samples, _number_of_bins(table))
    distinct = replace(table, rows=rows).distinct()
    copies = noisy_copies(distinct.rows, _samples(distinct), rng).merged() if samples else rows.merged()

    interacting = {name for scope in learnt.interactions for name in rows.domain.names(scope)}
    n_rows = float(rows.weights.sum())
    usual_size = min(n_rows, _FULLY_SMOOTHED_ROWS) + _PRIOR_SHARE * max(0.0, n_rows - _FULLY_SMOOTHED_ROWS)
    selection = {
        "equivalent_sample_size": usual_size if options.sample_size is None else options.sample_size,
        "blend": 0.0,
        "settings": [{"weight": 1.0, "penalty": learnt.penalties.main, "bend_penalty": learnt.penalties.bend}],
        "curves": [name for name in table.columns if name in samples],
        "steps": [name for name in table.columns if name in samples and name in interacting],
    }
    return SmoothFit(as_function(binned), rows, copies, selection)


def fit_with_curves(
    table: EncodedTable, plan: StructurePlan, options: Options, monotone: Mapping[int, int]
) -> tuple[EncodedTable, FittedState]:
    """Learn f on the table's own bins, cut those finer, and fit g. The table comes back in the model's bins."""
    rng = np.random.default_rng(options.seed)
    training = TrainingSet(table.rows.labelled().merged(), plan.choices[0], options.seed)
    f, rows, copies, selection = smooth_fit(table, learn_curves(table, training, monotone, rng), options, rng)

    # The copies are many already, so each missing value is drawn once, in place of EM.
    report_step("fitting g")
    on_copies = TrainingSet(copies.labelled(), lambda _: training.structure, options.seed)
    complete = replace(copies, codes=on_copies.generative_model.draw(Evidence(copies.codes), rng))
    g_fitter = g_fitter_maker(complete, plan, options)(f, on_copies)
    model = g_fitter.exact(f, complete, selection["equivalent_sample_size"], options.tol, options.max_iter)
    assert model.report is not None
    model.report = counting(model.report, rows)
    warn_unless_converged(model.report, options.tol)

    state = FittedState([model], table.classes, table.columns, table.dropped, selection, averaged=False)
    return replace(table, rows=rows), state


def _samples(table: EncodedTable) -> dict[Hashable, Sample]:
    return {name: Sample.of(numbers, table.rows.weights) for name, numbers in table.raw_numbers.items()}


def _number_of_bins(table: EncodedTable) -> int:
    cells_per_pair = _G_CELLS / table.rows.n_classes / max(1, len(table.raw_numbers))
    return int(np.clip(math.sqrt(cells_per_pair), _FEWEST_BINS, USUAL_BINS))
