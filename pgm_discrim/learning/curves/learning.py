"""From a table with raw numbers to an f with a curve for each of them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pgm_discrim.fitting.curve_bins import Sample
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.curves.knots import knots_of
from pgm_discrim.learning.curves.selection import Selected, selected
from pgm_discrim.learning.curves.terms import curve_term, missing_state, monotone_steps, table_term
from pgm_discrim.learning.learners.folds import FoldedRows, folds_for_tuning
from pgm_discrim.learning.learners.imputation import filled_copies, shuffled_shares
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.support.arrays import Codes, Floats


def learn_curves(
    table: EncodedTable, training: TrainingSet, monotone: Mapping[int, int], rng: np.random.Generator
) -> Selected:
    """f from the labelled rows, with interactions only on the scopes of the training set's structure.

    ``monotone`` is as ``read_monotone`` gives it. Such a variable is in no interaction, so its effect is its own term's.
    """
    domain = table.rows.domain
    is_labelled = table.rows.labels >= 0
    rows = table.rows.where(is_labelled)
    held = folds_for_tuning(rows, table.divisible, rng).held
    filled, origins = filled_copies(rows, training.generative_model, rng, shuffled_shares(rows))

    main = [table_term(filled, ())]
    numbers = set()
    for i, name in enumerate(domain.predictors.variables):
        if name not in table.raw_numbers:
            main.append(monotone_steps(filled, i, monotone[i]) if i in monotone else table_term(filled, (i,)))
            continue
        numbers.add(i)
        sample = Sample.of(table.raw_numbers[name], table.rows.weights)
        knots = knots_of(sample, _class_counts(sample, table.rows))
        observed = table.raw_numbers[name][is_labelled][origins]
        drawn = _numbers_in_bins(sample, domain.matchers[i].bin(sample.values), filled.codes[i], rng)
        main.append(curve_term(i, knots, sample, np.where(np.isnan(observed), drawn, observed), monotone.get(i, 0)))
        if domain.informative[i]:
            main.append(missing_state(filled, i))

    free_scopes = (tuple(i for i in scope if i not in monotone) for scope in training.structure.scopes)
    interactions = [table_term(filled, scope) for scope in dict.fromkeys(free_scopes) if len(scope) > 1]
    return selected(main, interactions, numbers, FoldedRows(filled, held[:, origins]))


def _class_counts(sample: Sample, rows: WeightedRows) -> Floats:
    """The weight of each class at each of the sample's values, shaped (values, classes)."""
    n_values = len(sample.values)
    return np.column_stack([np.bincount(sample.places + 1, weights, n_values + 1)[1:] for weights in rows.by_class])


def _numbers_in_bins(sample: Sample, value_bins: Codes, bins: Codes, rng: np.random.Generator) -> Floats:
    """For each of some ``bins``, one of the sample's numbers that lie in it, at random; or NaN if it has none."""
    weight_below = np.append(0.0, np.cumsum(sample.weights))
    low = weight_below[np.searchsorted(value_bins, bins, side="left")]
    high = weight_below[np.searchsorted(value_bins, bins, side="right")]
    places = np.searchsorted(weight_below[1:-1], low + (high - low) * rng.random(len(bins)), side="right")
    return np.where(high > low, sample.values[places], np.nan)
