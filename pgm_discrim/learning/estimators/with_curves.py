"""The fit of a table with raw numbers: f gets a curve for each, and g is smooth across their bins."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_discrim.core.function import as_function
from pgm_discrim.fitting.curve_bins import USUAL_BINS, Sample, binned_for
from pgm_discrim.fitting.fixed_discrimination import counting, warn_unless_converged
from pgm_discrim.fitting.smooth_g import noisy_copies
from pgm_discrim.learning.curves.learning import learn_curves
from pgm_discrim.learning.curves.selection import Selected
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.learning.estimators.options import Options
from pgm_discrim.learning.estimators.stages import g_fitter_maker
from pgm_discrim.learning.estimators.structure_plans import StructurePlan
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.support.progress import report_step

_G_CELLS = 2**14  # With many numbers their bins are fewer, so that a tree on them has about as many cells as a wide g.
_FEWEST_BINS = 6


def fit_with_curves(
    table: EncodedTable, plan: StructurePlan, options: Options, monotone: Mapping[int, int]
) -> tuple[EncodedTable, FittedState]:
    """Learn f on the table's own bins, cut those finer, and fit g. The table comes back in the model's bins."""
    rng = np.random.default_rng(options.seed)
    training = TrainingSet(table.rows.labelled().merged(), plan.choices[0], options.seed)
    learnt = learn_curves(table, training, monotone, rng)

    report_step("fitting g")
    samples = {name: Sample.of(numbers, table.rows.weights) for name, numbers in table.raw_numbers.items()}
    binned, rows = binned_for(learnt.function, table.rows, samples, _number_of_bins(table))
    f = as_function(binned)
    copies = noisy_copies(rows, samples, rng).merged()
    smooth_training = TrainingSet(copies.labelled(), lambda _: training.structure, options.seed)
    sample_size = float(rows.weights.sum()) if options.sample_size is None else options.sample_size
    g_fitter = g_fitter_maker(rows, plan, options)(f, smooth_training)
    model = g_fitter.exact(f, smooth_training.completed(copies), sample_size, options.tol, options.max_iter)
    assert model.report is not None
    model.report = counting(model.report, rows)
    warn_unless_converged(model.report, options.tol)

    selection = {"equivalent_sample_size": sample_size, **described(learnt, table)}
    state = FittedState([model], table.classes, table.columns, table.dropped, selection, averaged=False)
    return replace(table, rows=rows), state


def _number_of_bins(table: EncodedTable) -> int:
    cells_per_pair = _G_CELLS / table.rows.n_classes / max(1, len(table.raw_numbers))
    return int(np.clip(math.sqrt(cells_per_pair), _FEWEST_BINS, USUAL_BINS))


def described(learnt: Selected, table: EncodedTable) -> dict[str, Any]:
    """What ``selection_`` says of an f with curves."""
    interacting: set[Hashable] = {name for scope in learnt.interactions for name in table.rows.domain.names(scope)}
    return {
        "blend": 0.0,
        "settings": [{"weight": 1.0, "penalty": learnt.penalties.main, "bend_penalty": learnt.penalties.bend}],
        "curves": list(table.raw_numbers),
        "steps": [name for name in table.raw_numbers if name in interacting],
    }
