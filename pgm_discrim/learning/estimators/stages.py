"""The last stages of a fit: tune on folds, then learn each f and fit its g."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.fitting.fixed_discrimination import warn_unless_converged
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import Options
from pgm_discrim.learning.estimators.structure_plans import StructurePlan
from pgm_discrim.learning.estimators.tuning.g_fitting import GFitter, g_scopes
from pgm_discrim.learning.estimators.tuning.smoothing import blended, choose_smoothing
from pgm_discrim.learning.learners.folds import splits
from pgm_discrim.learning.learners.protocol import Learnt, Task
from pgm_discrim.learning.learners.training_set import USUAL_BACK_OFF, Fold, TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.support.progress import report_step

_GFitterMaker = Callable[[DiscriminationFunction, TrainingSet], GFitter]


class _Choices(NamedTuple):
    """What cross-validation chose.

    Attributes
    ----------
    learn, settings
        The function that learns f, and its settings for ``selection_``, as in ``Tuned``.
    blend
        The share of the generative log-odds in f.
    sample_size
        The pseudo-counts that smooth g.
    """

    learn: Callable[[TrainingSet], Learnt]
    settings: list[dict[str, float]] | None
    blend: float
    sample_size: float


def fit_models(table: EncodedTable, plan: StructurePlan, options: Options) -> FittedState:
    """Tune on the first model's structure, then learn each model's f and the most likely g that keeps it.

    The learner's settings are chosen on complete held-out rows, and the blend and the smoothing on blanked ones. f is
    learnt from the labelled rows, and g from all.
    """
    first_training = TrainingSet(table.rows.labelled().merged(), plan.choices[0], options.seed)
    g_fitter = g_fitter_maker(table.rows, plan, options)
    choices = _tuned_choices(table, first_training, plan, options, g_fitter)

    # An average of models holds one of these training sets at a time.
    later_trainings = (TrainingSet(first_training.rows, choose, options.seed) for choose in plan.choices[1:])
    models = []
    figures_by_model = []
    for training in chain([first_training], later_trainings):
        report_step("learning f")
        learnt = choices.learn(training)
        f = blended(learnt.function, training, choices.blend)
        models.append(g_fitter(f, training).exact(f, table.rows, choices.sample_size, options.tol, options.max_iter))
        figures_by_model.append(learnt.figures)

    reports = [model.report for model in models if model.report is not None]
    warn_unless_converged(max(reports, key=lambda report: report.marginal_error), options.tol)

    selection: dict[str, Any] = {"equivalent_sample_size": choices.sample_size}
    if choices.settings is not None:
        selection |= {"blend": choices.blend, "settings": choices.settings}
    # The figures shown are those of the model that is furthest from its proved bound.
    weakest_figures = max(reversed(figures_by_model), key=lambda figures: figures.get("gap", 0.0))
    selection.update(weakest_figures)
    return FittedState(models, table.classes, table.columns, table.dropped, selection, plan.averaged)


def g_fitter_maker(rows: WeightedRows, plan: StructurePlan, options: Options) -> _GFitterMaker:
    """A function that chooses g's cliques for an f and its training set, and gives the fitter on those."""
    widen = options.widen
    if widen is None:
        widen = plan.learnt and options.learner.discriminative
    n_incomplete = rows.n_incomplete

    def g_fitter(f: DiscriminationFunction, training: TrainingSet) -> GFitter:
        return GFitter(training, g_scopes(training, f.coded.layout.scopes, widen, n_incomplete))

    return g_fitter


def _tuned_choices(
    table: EncodedTable, all_rows: TrainingSet, plan: StructurePlan, options: Options, g_fitter: _GFitterMaker
) -> _Choices:
    """Cross-validate on the first model's structure. The folds are freed on return, as the final fits need memory."""
    rng = np.random.default_rng(options.seed)
    # Equal rows are merged only if weights are counts. Otherwise each row stays a unit of its own.
    labelled = all_rows.rows if table.divisible else table.rows.labelled()
    folds = [
        Fold(TrainingSet(training, plan.choices[0], options.seed), held_out)
        for training, held_out in splits(labelled, table.divisible, rng)
    ]

    n_models = len(plan.choices)
    fixed = options.fixed
    if n_models > 1:  # The first model's edges may be useless, which is no reason to drop the others'.
        fixed = {"back_off": USUAL_BACK_OFF, **fixed}
    tuned = options.learner.tune(all_rows, folds, Task(fixed, n_models, plan.given, options.time_limit))

    fitters = map(g_fitter, tuned.fold_functions, (fold.training for fold in folds))
    blend, sample_size = choose_smoothing(all_rows, folds, tuned, fitters, options.sample_size, rng)
    return _Choices(tuned.learn, tuned.settings, blend, sample_size)
