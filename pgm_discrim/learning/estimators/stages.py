"""The last stages of a fit: tune on folds, then learn each f and fit its g."""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.fitting.fixed_discrimination import warn_unless_converged
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import Options
from pgm_discrim.learning.estimators.structure_plans import StructurePlan
from pgm_discrim.learning.estimators.tuning.g_fitting import GFitter, g_scopes
from pgm_discrim.learning.estimators.tuning.smoothing import blended, choose_smoothing
from pgm_discrim.learning.learners.folds import splits
from pgm_discrim.learning.learners.protocol import Task
from pgm_discrim.learning.learners.training_set import USUAL_BACK_OFF, Fold, TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.support.progress import report_step


def fit_models(table: EncodedTable, plan: StructurePlan, options: Options) -> FittedState:
    """Tune on the first model's structure, then learn each model's f and the most likely g that keeps it.

    The learner's settings are chosen on complete held-out rows, and the blend and the smoothing on blanked ones. f is
    learnt from the labelled rows, and g from all.
    """
    rows, rng, labelled = table.rows, np.random.default_rng(options.seed), table.rows.labelled().merged()
    widen = plan.learnt and options.learner.discriminative if options.widen is None else options.widen
    n_incomplete = int(rows.domain.has_gaps(rows.codes).sum())

    def g_fitter(f: DiscriminationFunction, training: TrainingSet) -> GFitter:
        return GFitter(training, g_scopes(training, f.coded.layout.scopes, widen, n_incomplete))

    first = TrainingSet(labelled, plan.choices[0], options.seed)
    parts = splits(labelled if table.divisible else rows.labelled(), table.divisible, rng)
    folds = [Fold(TrainingSet(training, plan.choices[0], options.seed), held_out) for training, held_out in parts]
    # In an average, the first model's edges may be useless, which is no reason to drop the others'.
    fixed = {"back_off": USUAL_BACK_OFF, **options.fixed} if len(plan.choices) > 1 else options.fixed
    tuned = options.learner.tune(first, folds, Task(fixed, len(plan.choices), plan.given, options.time_limit))
    fitters = map(g_fitter, tuned.fold_functions, (fold.training for fold in folds))
    blend, prior = choose_smoothing(first, folds, tuned, fitters, options.prior, rng)
    learn, settings, models, figures = tuned.learn, tuned.settings, [], []
    del parts, folds, tuned, fitters  # The final fits need the memory, and an average holds one training set at a time.
    for training in chain([first], (TrainingSet(labelled, choose, options.seed) for choose in plan.choices[1:])):
        report_step("learning f")
        learnt = learn(training)
        f = blended(learnt.function, training, blend)
        models.append(g_fitter(f, training).exact(f, rows, prior, options.tol, options.max_iter))
        figures.append(learnt.figures)
    reports = [model.report for model in models if model.report is not None]
    warn_unless_converged(max(reports, key=lambda report: report.marginal_error), options.tol)
    selection: dict[str, Any] = {"equivalent_sample_size": prior}
    if settings is not None:
        selection |= {"blend": blend, "settings": settings}
    worst = max(reversed(figures), key=lambda found: found.get("gap", 0.0))  # The furthest from its proved bound.
    return FittedState(models, table.classes, table.columns, table.dropped, {**selection, **worst}, plan.averaged)
