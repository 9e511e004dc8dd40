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
from pgm_discrim.model.adapters.sklearn.scoring import EstimatorInputs, InputLayout
from pgm_discrim.model.adapters.sklearn.thresholds import ThresholdSearch, accepted_values, feature_columns, some_inputs
from pgm_discrim.model.adapters.sklearn.tracing import Trace
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.support.wording import listing


@dataclass(frozen=True)
class BoostedModel:
    """A booster, the input that each of its features depends on, and the trace that leads there."""

    booster: Booster
    inputs: list[int]
    found: Trace

    def function(self, scorer: EstimatorInputs, blank: DiscriminationFunction) -> DiscriminationFunction:
        """The booster's score as one term per path, over the domain of ``blank``."""
        domain, n_classes = scorer.domain, len(blank.classes)
        steps = self.booster.tables(self._feature_values(scorer), domain, n_classes)
        tables = added_into(steps, maximal(table.scope for table in steps) or [()], domain, 1, "Use smaller trees")
        if n_classes == 2:
            tables = [table.holding(table.values * [0.0, 1.0]) for table in tables]
        tables = [table.holding(table.values - table.values[..., :1]) for table in tables]
        codes = np.zeros((len(domain), 1), dtype=np.int16)
        rest = (scorer.potentials(codes) - function_over(blank.coded.domain, tables).coded.scores(codes))[:, 0]
        return function_over(blank.coded.domain, [Table((), rest - rest[0]), *tables], self.booster.precision)

    def warn_of_gaps(self, names: Sequence[Hashable], frame: pd.DataFrame | None, marker_unknown: bool) -> None:
        """Warn if the model treats missing values in a way that f leaves out, or may take some number for one."""
        used = {j for scope in self.booster.scopes() for j in scope}
        seen = {
            j
            for j in used
            if frame is not None
            and self.found.boosted
            and self.found.boosted[1][j].raw
            and frame.iloc[:, self.inputs[j]].hasnans
        }
        sentences = []
        if learnt := sorted({self.inputs[j] for j in self.booster.with_gaps | seen}):
            sentences.append(
                f"The model learnt a branch for missing values of {listing(names[j] for j in learnt)}. f is its score "
                "on complete rows only: a model that is fitted around f sums missing values out instead."
            )
        if marker_unknown:
            sentences.append(
                "An XGBoost Booster does not record which value marked a missing one in training, so f scores every "
                "number as a number. Pass the DMatrix's value as missing=, which is NaN by default."
            )
        if sentences:
            warn(" ".join(sentences))

    def _feature_values(self, scorer: EstimatorInputs) -> dict[int, FeatureValues]:
        """Each feature at each state of its variable, from rows in which all variables step through their states."""
        sizes = np.array(scorer.domain.sizes, dtype=np.intp)
        codes = np.minimum(np.arange(sizes.max(initial=1)), sizes[:, None] - 1).astype(np.int16)
        features, position = (
            feature_columns(self.found.transform(scorer.table(codes))),
            {j: i for i, j in enumerate(scorer.inputs)},
        )
        found = {}
        for j in {j for scope in self.booster.scopes() for j in scope}:
            i, values = position[self.inputs[j]], features[j]
            if categories := self.booster.categories.get(j):
                values = np.array([*map(Matcher(categories).named, values)])
                values = np.where(values < 0, np.nan, values)
            found[j] = FeatureValues(i, values[: sizes[i]].astype(np.float64))
        return found


def read_boosted(found: Trace, layout: InputLayout, sample: Any, known: dict[int, list[Any]]) -> BoostedModel:
    """Read the booster that the trace ended at, and add its categories and cuts to the trace and the layout.

    ``sample`` is a table of inputs or None, and ``known`` has the user's states for some inputs.
    """
    assert found.boosted is not None
    model, features = found.boosted
    inputs = [min(feature.inputs) for feature in features]
    sample = None if sample is None else found.transform(sample)
    one_row = some_inputs(layout, accepted_values(found, known), 1, {})
    booster = read_booster(model, sample, sparse.issparse(found.transform(one_row)))
    for j, categories in booster.categories.items():
        if categories is None:
            booster.categories[j] = categories = _forgotten_categories(j, sample)
        if features[j].raw:
            found.learn(features[j], categories)
            layout.dtypes[inputs[j]] = pd.CategoricalDtype(pd.Index(categories))
    for j, codes in booster.numbered.items():
        found.learn(features[j], codes if sample is None else np.union1d(codes, feature_columns(sample)[j]).tolist())
    if (raw_scores := booster.raw_scores) is not None:
        layout.raw_scores = lambda table: raw_scores(found.transform(table))
    found.used |= {inputs[j] for scope in booster.scopes() for j in scope}
    numeric = [j for j in booster.thresholds if features[j].rising and inputs[j] not in found.categories]
    numeric = [
        j for j in numeric if all(isinstance(state, int | float | pd.Interval) for state in known.get(inputs[j], ()))
    ]
    search, scaled = (
        ThresholdSearch(booster, found, layout, known),
        {j: inputs[j] for j in numeric if not features[j].raw},
    )
    # XGBoost's thresholds are training values themselves, so the last digit of a scaler's result decides their side.
    if sample is None and scaled and booster.precision == SINGLE_TOLERANCE and search.met_in_single_precision(scaled):
        raise InputError(
            "The pipeline seems to have been fitted on float32 numbers. Following its scalers in float64 would put "
            "some numbers on the other side of a threshold. Pass the training table, with its types, as data=."
        )
    for i, cuts in search.cuts({j: inputs[j] for j in numeric}).items():
        if booster.closed_right and i not in found.cuts:
            found.closed_right.add(i)
        found.cuts.setdefault(i, set()).update(cuts.tolist())
    return BoostedModel(booster, inputs, found)


def _forgotten_categories(j: int, sample: Any) -> list[Any]:
    if not is_categorical(sample, j):
        raise InputError(
            f"XGBoost kept no readable list of the categories of its column {j}. Pass the training table, with its "
            "types, as data=."
        )
    return list(sample.iloc[:, j].cat.categories.to_numpy())
