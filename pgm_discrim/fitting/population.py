"""The rows that averages are taken over: a model's own, or a user's table."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import warn_of_impossible, winners
from pgm_discrim.core.lookup import grid, select
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.row_numbers import Numbers, drawn_numbers, with_numbers
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask, logsumexp
from pgm_discrim.support.budget import UNLIMITED, Budget
from pgm_discrim.support.wording import listing

_DRAW_NANOSECONDS = 100.0  # The counted work of drawing one cell.
_BLOCK_ROWS = 1024
"""How many rows are drawn between two looks at the budget."""
_FILLED_ROWS = 20_000
"""Rows with missing values are filled several times each, up to about so many fillings in all: a round figure."""
_MAX_FILLINGS = 10
"""The most times that one row is filled."""


class UnknownSpreadError(InputError):
    """A model's raw numbers cannot be drawn, since it does not know their range."""


@dataclass(frozen=True)
class Population:
    """Rows without labels, and their shares, which sum to 1.

    ``n_draws`` is how many random rows they came from, and infinite if they are not a sample. ``numbers`` has the raw
    numbers that say more than their bins.
    """

    codes: Codes
    shares: Floats
    n_draws: float = math.inf
    numbers: Numbers = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.shares)

    def where(self, rows: Mask) -> Population:
        """Some of the rows, with their shares as they are."""
        numbers = {i: column[rows] for i, column in self.numbers.items()}
        return Population(select(self.codes, rows), self.shares[rows], self.n_draws, numbers)

    def evidence(self, f: CodedFunction, without: int | None = None) -> Evidence:
        """The rows with their raw numbers, as f reads them. The number of the variable ``without`` is left out."""
        numbers = {i: column for i, column in self.numbers.items() if i != without}
        return with_numbers(Evidence(self.codes), f.encoder, numbers) if numbers else Evidence(self.codes)

    def number_scores(self, f: CodedFunction, without: int | None = None) -> Floats:
        """What the raw numbers, but that of ``without``, add to the scores of f's tables: shaped (classes, rows)."""
        return self.evidence(f, without).looked_up(f.domain.n_classes)

    def scores(self, f: CodedFunction) -> Floats:
        """f's scores, shaped (classes, rows). The rows must have all its variables."""
        scores = f.scores(self.codes)
        return scores + self.number_scores(f) if self.numbers else scores

    def mean(self, values: Any) -> tuple[float, float]:
        """The mean of one value per row, and its standard error."""
        mean = float(self.shares @ values)
        if not math.isfinite(mean):
            return mean, 0.0
        variance = float(self.shares @ (values - mean) ** 2)
        return mean, math.sqrt(variance / self.n_draws)


def own_rows(
    model: Distribution,
    n: int,
    most_listed: int,
    rng: np.random.Generator,
    budget: Budget = UNLIMITED,
    numbered: Collection[int] | None = None,
) -> Population:
    """Every possible row with its probability, if there are at most ``most_listed``; and otherwise ``n`` draws.

    The ``numbered`` variables get raw numbers, and rows with those are always drawn. By default they are the variables
    that have a curve or densities.
    """
    domain = model.domain
    if numbered is None:
        numbered = model.encoder.number_terms
    if not numbered and math.prod(domain.predictors.sizes) <= most_listed:
        codes = grid((*domain.predictors.sizes, 1))
        domain.labels(codes)[:] = MISSING
        probabilities = np.exp(model.log_probability(Evidence(codes)))
        is_possible = probabilities > 0
        return Population(select(codes, is_possible), probabilities[is_possible] / probabilities.sum())

    blocks = []
    for start in range(0, n, _BLOCK_ROWS):
        budget.spend(_DRAW_NANOSECONDS * min(_BLOCK_ROWS, n - start) * len(model.domain))
        blocks.append(model.sample(min(_BLOCK_ROWS, n - start), rng))
    codes = np.hstack(blocks)
    numbers = drawn_numbers(model.encoder, codes, numbered, rng)
    undrawn = [i for i in numbers if np.isnan(numbers[i][codes[i] != domain.missing_codes[i]]).any()]
    if undrawn:
        raise UnknownSpreadError(
            f"The model does not know the range of {listing(domain.names(undrawn))}, so it cannot draw those numbers. "
            "Pass rows as data=, or use the model that fit_fixed_discrimination(f, data) gives."
        )
    return _population_of(model.function, Population(codes, np.ones(n), n, numbers))


def table_rows(
    f: CodedFunction, model: Distribution | None, data: Any, rng: np.random.Generator, on_unknown: OnUnknown = "error"
) -> Population:
    """A user's rows. A model fills their missing values with draws; a function needs every cell that its terms do."""
    table = f.encoder.rows(data, on_unknown=on_unknown)
    numbers = {i: table.numbers(i) for i in f.encoder.number_terms}
    rows = Population(table.codes("nearest"), np.ones(len(table)), numbers=numbers)
    if model is None:
        _require_complete(f, rows.codes)
        is_possible = np.ones(len(rows), dtype=bool)
    else:
        rows = _filled(model, rows, rng)
        is_possible = ~f.domain.has_gaps(rows.codes)  # A row that the model rules out cannot be filled.

    scores = rows.where(is_possible).scores(f)
    is_possible[is_possible] = scores.max(axis=0) > -np.inf
    if not is_possible.any():
        raise InputError("The data has no row that the model allows. Pass some rows, or leave data= out.")
    warn_of_impossible(round(float(rows.shares[~is_possible].sum())), "They are left out")
    return _population_of(f, rows.where(is_possible))


def _require_complete(f: CodedFunction, codes: Codes) -> None:
    """Raise unless every row has every variable of f's terms."""
    if not f.layout.complete(codes).all():
        lacking = f.domain.names(i for i in f.layout.variables if codes[i].min() < 0)
        raise InputError(
            f"A function needs complete rows, but the data has missing values or no column for {listing(lacking)}. "
            "Pass data.dropna(), or a MarkovClassifier, which fills missing values."
        )


def _filled(model: Distribution, rows: Population, rng: np.random.Generator) -> Population:
    """The rows, where each one with gaps gives way to several draws that split its share."""
    has_gaps = model.domain.has_gaps(rows.codes)
    if not has_gaps.any():
        return rows
    n_copies = np.ones(len(rows), dtype=np.intp)
    n_copies[has_gaps] = np.clip(_FILLED_ROWS // has_gaps.sum(), 1, _MAX_FILLINGS)
    originals = np.repeat(np.arange(len(rows)), n_copies)
    evidence = rows.evidence(model.function).take(originals)
    was_missing = evidence.codes == MISSING
    codes = model.draw(evidence, rng)

    drawn = drawn_numbers(model.encoder, codes, rows.numbers, rng)
    numbers = {i: np.where(was_missing[i], drawn[i], column[originals]) for i, column in rows.numbers.items()}
    return Population(codes, (rows.shares / n_copies)[originals], numbers=numbers)


def _population_of(f: CodedFunction, rows: Population) -> Population:
    """The rows with shares that sum to 1. Equal ones are merged if there are no raw numbers. This erases the labels."""
    f.domain.labels(rows.codes)[:] = MISSING
    weighted = WeightedRows(f.domain, rows.codes, rows.shares)
    if not rows.numbers:
        weighted = weighted.merged()
    return Population(weighted.codes, weighted.weights / weighted.weights.sum(), rows.n_draws, rows.numbers)


def log_posteriors(scores: Floats) -> Floats:
    """Scores shaped (classes, rows), normalised. A row that rules every class out stays at -inf."""
    sums = logsumexp(scores, axis=0)
    return np.asarray(scores - np.where(sums > -np.inf, sums, 0.0))


def divergences(reference: Floats, other: Floats) -> Floats:
    """KL(reference ‖ other) for each row, in nats, from two sets of scores."""
    return divergences_from(reference)(other)


def divergences_from(reference: Floats) -> Callable[[Floats], Floats]:
    """A function from other scores to each row's KL(reference ‖ other). The reference is worked on only once."""
    n_rows = reference.shape[1]
    possible_cells = np.flatnonzero(reference > -np.inf)  # A class that the reference rules out adds nothing.
    row_of_cell = possible_cells % n_rows
    reference_logs = log_posteriors(reference).take(possible_cells)
    reference_probabilities = np.exp(reference_logs)

    def divergences_to(other: Floats) -> Floats:
        log_ratios = reference_logs - log_posteriors(other).take(possible_cells)
        # Where only the other scores rule a class out, the term is infinite, even if the reference's probability
        # has underflowed to zero.
        terms = np.full(len(log_ratios), np.inf)
        np.multiply(reference_probabilities, log_ratios, out=terms, where=np.isfinite(log_ratios))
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
    def between(cls, reference: Floats, other: Floats, rows: Population) -> Loss:
        """The loss of using ``other`` in place of ``reference``. Both are the rows' scores, shaped (classes, rows)."""
        return cls.from_scores(reference, rows)(other)

    @classmethod
    def from_scores(cls, reference: Floats, rows: Population) -> Callable[[Floats], Loss]:
        """A function from other scores of the rows to their loss. The work on ``reference`` is done only once."""
        divergences_to = divergences_from(reference)
        reference_decisions = winners(reference)

        def loss(other: Floats) -> Loss:
            nats, nats_error = rows.mean(divergences_to(other))
            changed, changed_error = rows.mean(reference_decisions != winners(other))
            return cls(nats, min(changed, 1.0), nats_error, changed_error)

        return loss
