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
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask, logsumexp
from pgm_discrim.support.clock import check_deadline
from pgm_discrim.support.wording import listing

_BLOCK_ROWS = 1024
"""How many rows are drawn between two looks at the clock."""
_FILLED_ROWS = 20_000
"""Rows with missing values are filled several times each, up to about so many fillings in all: a round figure."""
_MAX_FILLINGS = 10
"""The most times that one row is filled."""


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
        variance = float(self.shares @ (values - mean) ** 2)
        return mean, math.sqrt(variance / self.n_draws)


def own_rows(
    model: Distribution, n: int, most_listed: int, rng: np.random.Generator, deadline: float = math.inf
) -> Population:
    """Every possible row with its probability, if there are at most ``most_listed``; and otherwise ``n`` draws."""
    domain = model.domain
    if math.prod(domain.predictors.sizes) <= most_listed:
        codes = grid((*domain.predictors.sizes, 1))
        domain.labels(codes)[:] = MISSING
        probabilities = np.exp(model.log_probability(Evidence(codes)))
        is_possible = probabilities > 0
        return Population(select(codes, is_possible), probabilities[is_possible] / probabilities.sum())

    blocks = []
    for start in range(0, n, _BLOCK_ROWS):
        check_deadline(deadline)
        blocks.append(model.sample(min(_BLOCK_ROWS, n - start), rng))
    return _population_of(model.function, np.hstack(blocks), np.ones(n), n)


def table_rows(
    f: CodedFunction, model: Distribution | None, data: Any, rng: np.random.Generator, on_unknown: OnUnknown = "error"
) -> Population:
    """A user's rows. A model fills their missing values with draws; a function needs every cell that its terms do."""
    codes = f.encoder.rows(data, on_unknown=on_unknown).codes("nearest")
    if model is None:
        _require_complete(f, codes)
        weights = np.ones(codes.shape[1])
        is_possible = np.ones(codes.shape[1], dtype=bool)
    else:
        codes, weights = _filled(model, codes, f.domain.has_gaps(codes), rng)
        is_possible = ~f.domain.has_gaps(codes)  # A row that the model rules out cannot be filled.

    scores = f.scores(select(codes, is_possible))
    is_possible[is_possible] = scores.max(axis=0) > -np.inf
    if not is_possible.any():
        raise InputError("The data has no row that the model allows. Pass some rows, or leave data= out.")
    warn_of_impossible(round(float(weights[~is_possible].sum())), "They are left out")
    return _population_of(f, select(codes, is_possible), weights[is_possible], math.inf)


def _require_complete(f: CodedFunction, codes: Codes) -> None:
    """Raise unless every row has every variable of f's terms."""
    if not f.layout.complete(codes).all():
        lacking = f.domain.names(i for i in f.layout.variables if codes[i].min() < 0)
        raise InputError(
            f"A function needs complete rows, but the data has missing values or no column for {listing(lacking)}. "
            "Pass data.dropna(), or a MarkovClassifier, which fills missing values."
        )


def _filled(model: Distribution, codes: Codes, has_gaps: Mask, rng: np.random.Generator) -> tuple[Codes, Floats]:
    """The rows and their weights, where each row with gaps gives way to several draws that share its weight of 1."""
    n_copies = np.ones(codes.shape[1], dtype=np.intp)
    if has_gaps.any():
        n_copies[has_gaps] = np.clip(_FILLED_ROWS // has_gaps.sum(), 1, _MAX_FILLINGS)
        codes = model.draw(Evidence(np.repeat(codes, n_copies, axis=1)), rng)
    return codes, np.repeat(1 / n_copies, n_copies)


def _population_of(f: CodedFunction, codes: Codes, weights: Floats, n_draws: float) -> Population:
    """Merge equal rows into a population. This erases the labels in ``codes``."""
    f.domain.labels(codes)[:] = MISSING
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
    """A function from other scores to KL(ours ‖ those) for each row. The work on ``ours`` is done only once."""
    n_rows = ours.shape[1]
    possible_cells = np.flatnonzero(ours > -np.inf)  # A class that we rule out adds nothing.
    row_of_cell = possible_cells % n_rows
    our_logs = log_posteriors(ours).take(possible_cells)
    our_probabilities = np.exp(our_logs)

    def divergences_to(theirs: Floats) -> Floats:
        log_ratios = our_logs - log_posteriors(theirs).take(possible_cells)
        # Where only they rule a class out, the term is infinite, even if our probability has underflowed to zero.
        terms = np.full(len(log_ratios), np.inf)
        np.multiply(our_probabilities, log_ratios, out=terms, where=np.isfinite(log_ratios))
        return np.asarray(np.maximum(np.bincount(row_of_cell, terms, n_rows), 0.0))

    return divergences_to


@dataclass(frozen=True)
class Loss:
    """How far some scores are from a classifier's, over a population.

    Attributes
    ----------
    nats
        The mean Kullback-Leibler divergence.
    changed
        The share of decisions that differ.
    nats_error, changed_error
        The standard errors of those two.
    """

    nats: float
    changed: float
    nats_error: float
    changed_error: float

    @classmethod
    def between(cls, ours: Floats, theirs: Floats, rows: Population) -> Loss:
        """The loss of using ``theirs`` in place of ``ours``. Both are scores of the rows, shaped (classes, rows)."""
        return cls.from_scores(ours, rows)(theirs)

    @classmethod
    def from_scores(cls, ours: Floats, rows: Population) -> Callable[[Floats], Loss]:
        """A function from other scores of the rows to their loss. The work on ``ours`` is done only once."""
        divergences_to = divergences_from(ours)
        our_decisions = winners(ours)

        def loss(theirs: Floats) -> Loss:
            nats, nats_error = rows.mean(divergences_to(theirs))
            changed, changed_error = rows.mean(our_decisions != winners(theirs))
            return cls(nats, min(changed, 1.0), nats_error, changed_error)

        return loss
