"""The rows that averages are taken over: a model's own, or a user's table."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import warn_of_impossible, winners
from pgm_discrim.core.lookup import grid, select
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, logsumexp
from pgm_discrim.support.clock import check_deadline
from pgm_discrim.support.wording import listing

_BLOCK = 1024  # Rows drawn between two looks at the clock.
_FILLED_ROWS, _MOST_COPIES = (
    20_000,
    10,
)  # Rows with missing values are filled several times each, up to about so many in all.


@dataclass(frozen=True)
class Population:
    """Distinct rows without labels, and their shares, which sum to 1.

    ``n_draws`` is how many random rows they came from, and infinite if they are not a sample.
    """

    codes: Codes
    shares: Floats
    n_draws: float = math.inf

    def __len__(self) -> int:
        return len(self.shares)

    def mean(self, values: Any) -> tuple[float, float]:
        """The mean of one value per row, and its standard error."""
        mean = float(self.shares @ values)
        if not math.isfinite(mean):
            return mean, 0.0
        return mean, math.sqrt(float(self.shares @ (values - mean) ** 2) / self.n_draws)


def own_rows(
    model: Distribution, n: int, most_listed: int, rng: np.random.Generator, deadline: float = math.inf
) -> Population:
    """Every possible row with its probability, if there are at most ``most_listed``; and otherwise ``n`` draws."""
    domain = model.domain
    if math.prod(domain.predictors.sizes) <= most_listed:
        codes = grid((*domain.predictors.sizes, 1))
        domain.labels(codes)[:] = -1
        shares = np.exp(model.log_probability(Evidence(codes)))
        return Population(select(codes, shares > 0), shares[shares > 0] / shares.sum())
    blocks = []
    for start in range(0, n, _BLOCK):
        check_deadline(deadline)
        blocks.append(model.sample(min(_BLOCK, n - start), rng))
    return _counted(model.function, np.hstack(blocks), np.ones(n), n)


def table_rows(
    f: CodedFunction, model: Distribution | None, data: Any, rng: np.random.Generator, on_unknown: OnUnknown = "error"
) -> Population:
    """A user's rows. A model fills their missing values with draws; a function needs every cell that its terms do."""
    rows = f.encoder.rows(data, on_unknown=on_unknown)
    codes = rows.codes("nearest")
    copies = np.ones(codes.shape[1], dtype=np.intp)
    if model is None and not f.layout.complete(codes).all():
        lacking = f.domain.names(i for i in f.layout.variables if codes[i].min() < 0)
        raise InputError(
            f"A function needs complete rows, but the data has missing values or no column for {listing(lacking)}. "
            "Pass data.dropna(), or a MarkovClassifier, which fills missing values."
        )
    if model is not None and (gaps := f.domain.has_gaps(codes)).any():
        copies[gaps] = np.clip(_FILLED_ROWS // gaps.sum(), 1, _MOST_COPIES)
        codes = model.draw(Evidence(np.repeat(codes, copies, axis=1)), rng)
    weights, possible = (
        np.repeat(1 / copies, copies),
        f.layout.complete(codes) if model is None else ~f.domain.has_gaps(codes),
    )
    possible[possible] = f.scores(select(codes, possible)).max(axis=0) > -np.inf
    if not possible.any():
        raise InputError("The data has no row that the model allows. Pass some rows, or leave data= out.")
    warn_of_impossible(round(float(weights[~possible].sum())), "They are left out")
    return _counted(f, select(codes, possible), weights[possible], math.inf)


def _counted(f: CodedFunction, codes: Codes, weights: Floats, n_draws: float) -> Population:
    f.domain.labels(codes)[:] = -1
    rows = WeightedRows(f.domain, codes, weights).merged()
    return Population(rows.codes, rows.weights / rows.weights.sum(), n_draws)


def log_posteriors(scores: Floats) -> Floats:
    """Scores shaped (classes, rows), normalised. A row that rules every class out stays at -inf."""
    sums = logsumexp(scores, axis=0)
    return np.asarray(scores - np.where(sums > -np.inf, sums, 0.0))


def divergences(ours: Floats, theirs: Floats) -> Floats:
    """KL(ours ‖ theirs) for each row, in nats, from two sets of scores."""
    return divergences_from(ours)(theirs)


def divergences_from(ours: Floats) -> Callable[[Floats], Floats]:
    """``divergences``, for many others' scores."""
    places, n_rows = np.flatnonzero(ours > -np.inf), ours.shape[1]
    logs, columns = log_posteriors(ours).take(places), places % n_rows
    weights = np.exp(logs)

    def diverge(theirs: Floats) -> Floats:
        gaps = logs - log_posteriors(theirs).take(places)
        terms = np.multiply(weights, gaps, out=np.full(len(gaps), np.inf), where=np.isfinite(gaps))
        return np.asarray(np.maximum(np.bincount(columns, terms, n_rows), 0.0))

    return diverge


@dataclass(frozen=True)
class Loss:
    """How far some scores are from a classifier's: the mean divergence, the share of changed decisions, and errors."""

    nats: float
    changed: float
    nats_error: float
    changed_error: float

    @classmethod
    def between(cls, ours: Floats, theirs: Floats, rows: Population) -> Loss:
        return cls.from_scores(ours, rows)(theirs)

    @classmethod
    def from_scores(cls, ours: Floats, rows: Population) -> Callable[[Floats], Loss]:
        """``between``, for many others' scores."""
        diverge, picks = divergences_from(ours), winners(ours)

        def loss(theirs: Floats) -> Loss:
            (nats, nats_error), (changed, error) = rows.mean(diverge(theirs)), rows.mean(picks != winners(theirs))
            return cls(nats, min(changed, 1.0), nats_error, error)

        return loss
