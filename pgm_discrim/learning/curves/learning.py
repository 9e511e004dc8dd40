"""From a table with raw numbers to an f with a curve for each of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pgm_discrim.fitting.curve_bins import Sample
from pgm_discrim.fitting.structures import smaller_terms
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.curves.knots import knots_of
from pgm_discrim.learning.curves.selection import Selected, selected
from pgm_discrim.learning.curves.terms import Term, curve_term, missing_state, monotone_steps, table_term
from pgm_discrim.learning.learners.folds import FoldedRows, folds_for_tuning
from pgm_discrim.learning.learners.imputation import filled_copies, shuffled_shares
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Ints

_SOLVER_COPIES = 32  # Of f's terms for each fold, which L-BFGS's history holds.

# f is also trained on copies of the rows in which some cells are drawn anew, given the rest and the label. That spreads
# its weight over related columns, so that it suffers less when some are missing. On ten tables, these values lowered
# the log-loss with missing values by about 5%, and raised it on complete rows by about 2%.
_REDRAWN_SHARE = 0.5
_REDRAWN_WEIGHT = 0.5
# A smaller table is copied several times, to average out the luck. A larger one's copies weigh no more than those of so
# many rows, so that their pull on f fades as the data grows.
_REDRAWN_ROWS = 1500


def learn_curves(
    table: EncodedTable, training: TrainingSet, monotone: Mapping[int, int], rng: np.random.Generator
) -> Selected:
    """f from the labelled rows, with interactions only on the scopes of the training set's structure.

    ``monotone`` is as ``read_monotone`` gives it. Such a variable is in no interaction, so its own term is its effect.
    """
    table = table.distinct()
    domain = table.rows.domain
    labelled = np.flatnonzero(table.rows.labels >= 0)
    rows = table.rows.taken(labelled)
    held = folds_for_tuning(rows, table.divisible, rng).held
    filled, filled_origins = filled_copies(rows, training.generative_model, rng, shuffled_shares(rows))
    folds = FoldedRows(filled, held[:, filled_origins])

    blanked, blanked_origins = _blanked_copies(rows, rng)
    redrawn = replace(blanked, codes=training.generative_model.draw(Evidence(blanked.codes), rng))
    all_rows = filled.joined(redrawn)
    origins = labelled[np.append(filled_origins, blanked_origins)]
    was_blanked = np.hstack([np.zeros(filled.codes.shape, dtype=bool), blanked.codes == MISSING])

    main = [table_term(all_rows, ())]
    for i, name in enumerate(domain.predictors.variables):
        if name in table.raw_numbers:
            observed = np.where(was_blanked[i], np.nan, table.raw_numbers[name][origins])
            main += _terms_of_number(table, all_rows, i, observed, monotone.get(i, 0), rng)
        elif i in monotone:
            main += [monotone_steps(all_rows, i, monotone[i])]
        else:
            main += [table_term(all_rows, (i,))]

    free_scopes = (tuple(i for i in scope if i not in monotone) for scope in training.structure.scopes)
    scopes = [scope for scope in dict.fromkeys(free_scopes) if len(scope) > 1]
    domain.require_tables(scopes, _SOLVER_COPIES * domain.n_classes * len(folds), smaller_terms())
    interactions = [table_term(all_rows, scope) for scope in scopes]
    return selected(main, interactions, domain.scope(list(table.raw_numbers)), folds, all_rows)


def _blanked_copies(rows: WeightedRows, rng: np.random.Generator) -> tuple[WeightedRows, Ints]:
    """Copies of the rows with some predictors blanked at random, and the row that each is a copy of."""
    n_copies = max(1, _REDRAWN_ROWS // len(rows))
    origins = np.arange(len(rows)).repeat(n_copies)
    copies = rows.taken(origins)
    copies.predictor_codes[rng.random(copies.predictor_codes.shape) < _REDRAWN_SHARE] = MISSING
    weight = _REDRAWN_WEIGHT * min(1.0, _REDRAWN_ROWS / rows.weights.sum())
    return replace(copies, weights=copies.weights * weight / n_copies), origins


def _terms_of_number(
    table: EncodedTable, rows: WeightedRows, variable: int, observed: Floats, direction: int, rng: np.random.Generator
) -> list[Term]:
    """A number's curve, and the value of any state for a missing one.

    A row with no ``observed`` number has a bin that was drawn, and takes one of the table's numbers in that bin.
    """
    domain = rows.domain
    sample = Sample.of(table.raw_numbers[domain.variables[variable]], table.rows.weights)
    knots = knots_of(sample, _class_counts(sample, table.rows))
    drawn = _numbers_in_bins(sample, domain.matchers[variable].bin(sample.values), rows.codes[variable], rng)
    curve = curve_term(variable, knots, sample, np.where(np.isnan(observed), drawn, observed), direction)
    return [curve, missing_state(rows, variable)] if domain.informative[variable] else [curve]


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
