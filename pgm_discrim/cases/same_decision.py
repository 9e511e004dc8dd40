"""Whether more findings are likely to change a decision."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.lookup import distinct, grid, select
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference import CaseInference
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery, numbers_among, require_bins, row_seed
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence, NumberOf
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope, Seed, softmax
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.signals import interruptible

_MOST_FILLINGS = 2**12  # Up to this many ways to fill the missing values are summed. Beyond that, drawing is quicker.
_FEWEST_DRAWS = 1000  # Enough that a rare change of decision is usually seen, before the error is estimated.
_SMALLEST_BATCH = 200  # The fewest draws that are made at once.
_LARGEST_BATCH = 2**14  # The most draws that are made at once. A round figure that bounds memory.
_LEAST_TOL = 1e-4  # The smallest ``tol`` that is accepted.


@interruptible
def same_decision_probability(
    model: Any,
    data: Any,
    variables: Any = None,
    *,
    target: Hashable | None = None,
    threshold: float | None = None,
    positive: Hashable | None = None,
    tol: float = 0.005,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> pd.Series[float]:
    """The chance that each row's decision stands, once its missing values are observed.

    It is exactly 1 where no filling changes the decision, an exact sum where the missing values that matter have up to
    4,096 fillings, and otherwise a mean over exact draws.

    An observed number counts exactly, by its curve or its density. A missing one is filled with its bins, as if no more
    than the bin would be observed. ``sufficient_reason`` says whether any number at all could change the decision.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    variables
        The predictors that will be observed. By default, all but the class's deterministic descendants.
    threshold, positive
        The decision rule, as in ``MarkovClassifier.predict``.
    tol
        The largest standard error of a sampled probability.
    seed
        For the draws. A row's value does not depend on the other rows.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pandas.Series
        A probability per row, or NaN with one warning for a row that rules every class out.
        ``.attrs["standard_error"]`` is the largest standard error, and 0.0 if all values are exact. With a threshold,
        ``.attrs`` also has the ``threshold`` and its ``threshold_class``.

    References
    ----------
    Choi, Xue and Darwiche, *Same-decision probability: a confidence measure for threshold-based decisions* (2012).

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="lung")
    >>> round(pgd.same_decision_probability(model, {"smoke": "yes", "dysp": "yes"}, ["xray"]).item(), 3)
    0.799
    """
    query = CaseQuery("same_decision_probability", subject_of(model, target), data, on_unknown, threshold, positive)
    stability = Stability(
        query,
        query.inference,
        observed_next=set(query.tests(variables)),
        tol=require_number("tol", tol, _LEAST_TOL),
        seed=row_seed(seed),
    )
    probabilities, errors = query.map(stability.of_block, "Their values are NaN", show_progress)
    series = query.series(probabilities, "same_decision_probability")
    series.attrs = query.rule.attrs | {"standard_error": float(errors.max(initial=0.0))}
    return series


@dataclass(frozen=True)
class Stability:
    """Same-decision probabilities of encoded rows, once the predictors in ``observed_next`` are seen."""

    query: CaseQuery
    inference: CaseInference
    observed_next: set[int]
    tol: float
    seed: int

    def of_block(self, evidence: Evidence) -> Floats:
        """Each row's probability and its standard error, shaped (2, rows)."""
        numbers = numbers_among(self.query.domain, sorted(self.observed_next))
        require_bins(self.query.domain, [i for i in numbers if (evidence.codes[i] < 0).any()])
        decisions = self.query.rule(self.query.scores(evidence))
        probabilities = np.where(decisions < 0, np.nan, 1.0)
        errors = np.zeros(len(decisions))
        may_change = self._may_change(evidence, decisions)

        answers: dict[bytes, tuple[float, float]] = {}
        fingerprints = evidence.fingerprints()
        with counting_rows() as advance:
            for r in np.flatnonzero(may_change):
                fingerprint = fingerprints[:, r].tobytes()
                if fingerprint not in answers:
                    answers[fingerprint] = self._of_row(evidence.row(r), int(decisions[r]))
                probabilities[r], errors[r] = answers[fingerprint]
                advance(1)
        return np.array([probabilities, errors])

    def _may_change(self, evidence: Evidence, decisions: Ints) -> Mask:
        """Which rows have a decision that is not proved to be settled."""
        query = self.query
        codes = evidence.codes
        may_change = decisions >= 0
        if not query.has_one_function:
            return may_change
        may_change &= ~query.function.layout.complete(codes)
        if any(isinstance(key, NumberOf) for key in evidence.potentials):  # f's tree knows only their bins.
            return may_change
        with contextlib.suppress(TooLargeError):  # The proof only saves work.
            for decision in np.unique(decisions[may_change]).tolist():
                rows = may_change & (decisions == decision)
                margins = query.margin_tree.against(decision, query.rule)
                may_change[rows] = ~margins.settled(select(codes, rows))
        return may_change

    def _of_row(self, row: Evidence, decision: int) -> tuple[float, float]:
        """One row's probability and its standard error."""
        scope = self._gaps_that_matter(row)
        if not scope:
            return 1.0, 0.0
        if self.query.domain.cells(scope) <= _MOST_FILLINGS:
            filling_logs = self.inference.gap_table(row, scope)
            if filling_logs is not None:
                return self._summed(row, scope, decision, filling_logs), 0.0
        return self._sampled(row, scope, decision)

    def _gaps_that_matter(self, row: Evidence) -> Scope:
        """The row's missing values that will be observed, and that can then affect the decision."""
        codes = row.codes[:, 0]
        linked = self.inference.linked_in(row) & self.observed_next
        if self.query.has_one_function:
            blanket_gaps = tuple(i for i in self.query.function.layout.variables if codes[i] < 0)
            if self.observed_next.issuperset(blanket_gaps):  # Once the Markov blanket is known, it alone decides.
                return blanket_gaps
        return tuple(sorted(i for i in linked if codes[i] < 0))

    def _summed(self, row: Evidence, scope: Scope, decision: int, filling_logs: Floats) -> float:
        """The exact probability, given each filling's log-probability up to a constant."""
        is_possible = filling_logs > -np.inf
        fillings = select(grid(self.query.domain.shape(scope)), is_possible)
        stands = self._stands(row, scope, decision, fillings)
        if stands.all():
            return 1.0
        probability = float(softmax(filling_logs[is_possible]) @ stands)
        return min(probability, math.nextafter(1, 0))  # Rounding must not give 1, which means certain.

    def _sampled(self, row: Evidence, scope: Scope, decision: int) -> tuple[float, float]:
        """The share of drawn fillings in which the decision stands, and its standard error."""
        rng = np.random.default_rng(self.seed)
        n_drawn = 0
        n_standing = 0
        n_wanted = _FEWEST_DRAWS
        while n_drawn < n_wanted:
            batch_size = min(_LARGEST_BATCH, max(n_wanted - n_drawn, _SMALLEST_BATCH))
            draws = self.inference.draw_linked(row, batch_size, rng)
            fillings, copies = distinct(draws[list(scope)])
            n_drawn += len(copies)
            n_standing += int(self._stands(row, scope, decision, fillings)[copies].sum())

            # The estimate of Agresti and Coull, whose error is not 0 when all draws agree.
            share = (n_standing + 2) / (n_drawn + 4)
            variance = share * (1 - share)
            n_wanted = max(_FEWEST_DRAWS, math.ceil(variance / self.tol**2))
        return n_standing / n_drawn, math.sqrt(variance / n_drawn)

    def _stands(self, row: Evidence, scope: Scope, decision: int, fillings: Codes) -> Mask:
        """Whether the row keeps its decision under each of the ``fillings``, shaped (scope, fillings)."""
        filled = row.repeated(fillings.shape[1])
        filled.codes[list(scope)] = fillings
        scores = self.query.scorer.class_scores(filled)
        return np.asarray(self.query.rule(scores) == decision)
