"""What a fit needs from the rows: clique counts of the complete ones, and expected counts of the rest."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.lookup import Layout, distinct, select
from pgm_discrim.errors import InputError
from pgm_discrim.fitting.sources import RowSource
from pgm_discrim.inference import Calibration
from pgm_discrim.support.arrays import Codes, Floats, logsumexp

_KEPT_BYTES = 2**24
"""Incomplete rows stay encoded between passes up to this size, which bounds memory. Past it they are read again."""


@dataclass(frozen=True)
class Tally:
    """What one pass over the rows collects. Tallies of different blocks add up.

    Attributes
    ----------
    counts
        The weight of the complete rows in each cell of each clique.
    class_term
        The part of the complete rows' log-likelihood that f fixes.
    complete_weight, weight
        The total weight of the complete rows, and of all rows.
    n_rows, n_incomplete, n_labelled
        The numbers of all rows, of those with missing values, and of those with a label.
    incomplete_blocks
        The incomplete rows as blocks of (codes, weights), or None if they are too many to keep.
    """

    counts: Floats
    class_term: float
    complete_weight: float
    weight: float
    n_rows: int
    n_incomplete: int
    n_labelled: int
    incomplete_blocks: tuple[tuple[Codes, Floats], ...] | None

    def __add__(self, other: Tally) -> Tally:
        blocks = None
        if self.incomplete_blocks is not None and other.incomplete_blocks is not None:
            blocks = self.incomplete_blocks + other.incomplete_blocks
            if sum(codes.nbytes for codes, _ in blocks) > _KEPT_BYTES:
                blocks = None
        return Tally(
            counts=self.counts + other.counts,
            class_term=self.class_term + other.class_term,
            complete_weight=self.complete_weight + other.complete_weight,
            weight=self.weight + other.weight,
            n_rows=self.n_rows + other.n_rows,
            n_incomplete=self.n_incomplete + other.n_incomplete,
            n_labelled=self.n_labelled + other.n_labelled,
            incomplete_blocks=blocks,
        )


@dataclass(frozen=True)
class Expectation:
    """The incomplete rows under one model: expected counts of the cliques' cells, and their log-likelihood."""

    counts: Floats
    log_likelihood: float
    n_rows: int

    def __add__(self, other: Expectation) -> Expectation:
        return Expectation(
            self.counts + other.counts, self.log_likelihood + other.log_likelihood, self.n_rows + other.n_rows
        )


def tally(
    f: DiscriminationFunction, layout: Layout, centered: bool, one_shot: bool, codes: Codes, weights: Floats
) -> Tally:
    """Count one block of rows.

    ``layout`` and ``centered`` are the family's. If the data is ``one_shot``, and so cannot be read again, a row with
    missing values is refused.
    """
    domain = f.coded.domain
    is_complete = layout.complete(codes)
    incomplete_blocks: tuple[tuple[Codes, Floats], ...] = ()
    if not is_complete.all():
        if one_shot:
            raise InputError(
                "Rows with missing values need repeated passes, but the data is an iterator that can be read once. "
                "Pass a list of DataFrames, an object whose __iter__ starts afresh, or a Dask DataFrame."
            )
        incomplete_blocks = ((select(codes, ~is_complete), weights[~is_complete]),)

    complete_codes = select(codes, is_complete)
    complete_weights = weights[is_complete]
    scores = f.coded.scores(complete_codes)
    class_terms = logsumexp(given_labels(scores, domain.labels(complete_codes)), axis=0)
    if centered:
        class_terms = class_terms - scores.mean(axis=0)

    return Tally(
        counts=layout.scatter(complete_weights[None], complete_codes)[0],
        class_term=float((complete_weights * class_terms).sum()),
        complete_weight=float(complete_weights.sum()),
        weight=float(weights.sum()),
        n_rows=len(weights),
        n_incomplete=int((~is_complete).sum()),
        n_labelled=int((domain.labels(codes) >= 0).sum()),
        incomplete_blocks=incomplete_blocks,
    )


def _expect(distribution: Calibration, codes: Codes, weights: Floats) -> Expectation:
    """The E-step on the incomplete rows of one block."""
    is_incomplete = distribution.domain.has_gaps(codes)
    is_used = is_incomplete & (weights > 0)
    used_weights = weights[is_used]
    log_probabilities, counts = distribution.expect(select(codes, is_used), used_weights)
    log_likelihood = float((used_weights * log_probabilities).sum())
    return Expectation(counts, log_likelihood, int(is_incomplete.sum()))


class IncompleteRows:
    """The rows with missing values, ready for each E-step.

    If the tally kept them, equal rows are merged once. Otherwise each E-step reads them from ``source`` again.
    """

    def __init__(self, counted: Tally, source: RowSource | None) -> None:
        self._n_rows = counted.n_incomplete
        self._source = source
        self._merged: tuple[Codes, Floats] | None = None
        if counted.incomplete_blocks:
            code_blocks, weight_blocks = zip(*counted.incomplete_blocks, strict=True)
            codes, copies = distinct(np.hstack(code_blocks))
            weights = np.bincount(copies, np.concatenate(weight_blocks)).astype(np.float64)
            self._merged = (codes, weights)

    def expect(self, distribution: Calibration) -> Expectation:
        """The rows' expected counts and log-likelihood under this distribution."""
        if self._merged is not None:
            return _expect(distribution, *self._merged)
        assert self._source is not None
        expectation = self._source.total(partial(_expect, distribution)).result
        if expectation.n_rows != self._n_rows:
            raise InputError("The data gave other rows on a second pass. It must give the same rows each time.")
        return expectation
