"""A boosted model behind its pipeline: its thresholds as bins of the inputs, and its steps as terms."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgm_discrim.core.coded_function import SINGLE_TOLERANCE
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.graphs import maximal
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.errors import InputError, warn
from pgm_discrim.model.adapters.boosters.booster import Booster, FeatureValues, is_categorical
from pgm_discrim.model.adapters.boosters.recognition import read_booster
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorScorer, InputLayout
from pgm_discrim.model.adapters.sklearn.thresholds import ThresholdSearch, accepted_values, feature_columns, trial_table
from pgm_discrim.model.adapters.sklearn.tracing import Feature, Trace
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.support.wording import listing


@dataclass(frozen=True)
class BoostedModel:
    """A booster behind a pipeline.

    Attributes
    ----------
    booster
        Its trees or terms, over its own features.
    features
        Those features, each of which depends on one of the pipeline's inputs.
    trace
        The way from the inputs to the features.
    """

    booster: Booster
    features: list[Feature]
    trace: Trace

    def input_of(self, feature: int) -> int:
        return min(self.features[feature].inputs)

    @property
    def used_features(self) -> set[int]:
        """The features that the score depends on."""
        return {feature for scope in self.booster.scopes() for feature in scope}

    def function(self, scorer: EstimatorScorer, blank: DiscriminationFunction) -> DiscriminationFunction:
        """The booster's score as one term per path, over the domain of ``blank``."""
        predictors = scorer.domain
        n_classes = len(blank.classes)
        steps = self.booster.tables(self._feature_values(scorer), predictors, n_classes)
        scopes = maximal(table.scope for table in steps) or [()]
        tables = added_into(steps, scopes, predictors, 1, "Use smaller trees")
        if n_classes == 2:  # The one score belongs to the second class.
            tables = [table.holding(table.values * [0.0, 1.0]) for table in tables]
        tables = [table.holding(table.values - table.values[..., :1]) for table in tables]

        # The tables lack the model's constant, which any one row reveals.
        one_row = np.zeros((len(predictors), 1), dtype=np.int16)
        model_scores = scorer.potentials(one_row)[:, 0]
        table_scores = function_over(blank.coded.domain, tables).coded.scores(one_row)[:, 0]
        offset = model_scores - table_scores
        constant = Table((), offset - offset[0])
        return function_over(blank.coded.domain, [constant, *tables], self.booster.precision)

    def warn_of_gaps(self, names: Sequence[Hashable], frame: pd.DataFrame | None, marker_unknown: bool) -> None:
        """Warn if the model treats missing values in a way that f leaves out, or may take some number for one."""
        features_with_gaps = set(self.booster.with_gaps)
        if frame is not None:
            for feature in self.used_features:
                if self.features[feature].raw and frame.iloc[:, self.input_of(feature)].hasnans:
                    features_with_gaps.add(feature)

        sentences = []
        if features_with_gaps:
            inputs = sorted(set(map(self.input_of, features_with_gaps)))
            sentences.append(
                f"The model learnt a branch for missing values of {listing(names[j] for j in inputs)}. f is its score "
                "on complete rows only: a model that is fitted around f sums missing values out instead."
            )
        if marker_unknown:
            sentences.append(
                "An XGBoost Booster does not record which value marked a missing one in training, so f scores every "
                "number as a number. Pass the DMatrix's value as missing=, which is NaN by default."
            )
        if sentences:
            warn(" ".join(sentences))

    def _feature_values(self, scorer: EstimatorScorer) -> dict[int, FeatureValues]:
        """Each feature at each state of its variable, from rows in which all variables step through their states."""
        sizes = np.array(scorer.domain.sizes, dtype=np.intp)
        codes = np.minimum(np.arange(sizes.max(initial=1)), sizes[:, None] - 1).astype(np.int16)
        columns = feature_columns(self.trace.transform(scorer.estimator_input(codes)))
        variable_by_input = {j: variable for variable, j in enumerate(scorer.inputs)}

        values_by_feature = {}
        for feature in self.used_features:
            variable = variable_by_input[self.input_of(feature)]
            values = columns[feature]
            categories = self.booster.categories.get(feature)
            if categories:
                category_codes = np.array([*map(Matcher(categories).named, values)])
                values = np.where(category_codes < 0, np.nan, category_codes)
            values_by_feature[feature] = FeatureValues(variable, values[: sizes[variable]].astype(np.float64))
        return values_by_feature


def read_boosted(trace: Trace, layout: InputLayout, sample: Any, listed_states: dict[int, list[Any]]) -> BoostedModel:
    """Read the booster that the trace ended at, and add its categories and cuts to the trace and the layout.

    ``sample`` is a table of inputs or None, and ``listed_states`` has the user's states for some inputs.
    """
    assert trace.boosted is not None
    feature_sample = None if sample is None else trace.transform(sample)
    one_row = trial_table(layout, accepted_values(trace, listed_states), 1, {})
    is_sparse = sparse.issparse(trace.transform(one_row))
    booster = read_booster(trace.boosted.model, feature_sample, is_sparse)
    boosted = BoostedModel(booster, trace.boosted.features, trace)

    _record_categories(boosted, layout, feature_sample)
    raw_scores = booster.raw_scores
    if raw_scores is not None:
        layout.raw_scores = lambda X: raw_scores(trace.transform(X))
    trace.used |= set(map(boosted.input_of, boosted.used_features))
    _record_cuts(boosted, layout, listed_states, has_sample=feature_sample is not None)
    return boosted


def _record_categories(boosted: BoostedModel, layout: InputLayout, feature_sample: Any) -> None:
    """Give the trace the categories of the inputs that reach the booster unchanged, and the layout their types."""
    booster = boosted.booster
    for feature, categories in booster.categories.items():
        if categories is None:
            categories = _forgotten_categories(feature, feature_sample)
            booster.categories[feature] = categories
        if boosted.features[feature].raw:
            boosted.trace.learn(boosted.features[feature], categories)
            layout.dtypes[boosted.input_of(feature)] = pd.CategoricalDtype(pd.Index(categories))
    for feature, codes in booster.integer_categories.items():
        if feature_sample is not None:
            codes = np.union1d(codes, feature_columns(feature_sample)[feature]).tolist()
        boosted.trace.learn(boosted.features[feature], codes)


def _record_cuts(
    boosted: BoostedModel, layout: InputLayout, listed_states: dict[int, list[Any]], has_sample: bool
) -> None:
    """Give the trace the booster's thresholds, as cuts of the inputs that are numbers."""
    booster = boosted.booster
    trace = boosted.trace
    numeric = _numeric_inputs(boosted, listed_states)
    scaled = {feature: j for feature, j in numeric.items() if not boosted.features[feature].raw}
    search = ThresholdSearch(booster, trace, layout, listed_states)

    # XGBoost's thresholds are training values themselves, so the last digit of a scaler's result decides their side.
    if not has_sample and scaled and booster.precision == SINGLE_TOLERANCE and search.met_in_single_precision(scaled):
        raise InputError(
            "The pipeline seems to have been fitted on float32 numbers. Following its scalers in float64 would put "
            "some numbers on the other side of a threshold. Pass the training table, with its types, as data=."
        )
    for j, cuts in search.cuts(numeric).items():
        if booster.closed_right and j not in trace.cuts:
            trace.closed_right.add(j)
        trace.cuts.setdefault(j, set()).update(cuts.tolist())


def _numeric_inputs(boosted: BoostedModel, listed_states: dict[int, list[Any]]) -> dict[int, int]:
    """``{feature: input}`` for the features with thresholds that rise with an input of numbers."""
    input_by_feature = {}
    for feature in boosted.booster.thresholds:
        j = boosted.input_of(feature)
        if not boosted.features[feature].rising or j in boosted.trace.categories:
            continue
        if all(isinstance(state, int | float | pd.Interval) for state in listed_states.get(j, ())):
            input_by_feature[feature] = j
    return input_by_feature


def _forgotten_categories(j: int, sample: Any) -> list[Any]:
    """The categories of feature j, for a booster that kept none, from a ``sample`` of its features."""
    if not is_categorical(sample, j):
        raise InputError(
            f"XGBoost kept no readable list of the categories of its column {j}. Pass the training table, with its "
            "types, as data=."
        )
    return list(sample.iloc[:, j].cat.categories.to_numpy())
