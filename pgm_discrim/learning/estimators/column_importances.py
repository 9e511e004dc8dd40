"""``feature_importances_``: how far f's posterior moves when one column is shuffled."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.fitting.population import divergences
from pgm_discrim.learning.estimators.fitted import FittedState
from pgm_discrim.support.arrays import Codes, Floats

_ROWS = 4000  # Drawn from the model, since a fitted estimator keeps no training rows.
_LEAST_NATS = 1e-12  # A smaller total is rounding.


def column_importances(state: FittedState) -> Floats:
    """Each training column's share of the nats, averaged over AODE's members."""
    rng, n_rows = np.random.default_rng(0), max(200, _ROWS // len(state.models))
    nats = sum(_shuffled_nats(model.coded.function, model.coded.sample(n_rows, rng)) for model in state.models)
    by_name = dict(zip(state.domain.predictors.variables, np.asarray(nats), strict=True))
    shares = np.array([by_name.get(name, 0.0) for name in state.columns])
    return np.asarray(shares / shares.sum()) if shares.sum() > _LEAST_NATS else np.zeros(len(shares))


def _shuffled_nats(f: CodedFunction, codes: Codes) -> Floats:
    """For each predictor, the mean divergence when each row takes its value from the row before."""
    scores, nats = f.scores(codes), np.zeros(f.domain.n_predictors)
    for i, holders in holders_of(f.layout.scopes).items():
        moved, other = scores.copy(), np.roll(codes[i], 1)
        for table in (f.tables[t] for t in holders):
            moved += table.values[tuple(other if j == i else codes[j] for j in table.scope)].T
            moved -= table.values[tuple(codes[list(table.scope)])].T
        nats[i] = divergences(scores, moved).mean()
    return nats
