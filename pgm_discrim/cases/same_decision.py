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
from pgm_discrim.model.case_query import CaseQuery, row_seed
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Floats, Mask, Seed, softmax
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.signals import interruptible

_MOST_FILLINGS = 2**12  # Up to this many ways to fill the missing values are summed. Beyond that, drawing is quicker.
_FEWEST_DRAWS = 1000  # Enough that a rare change of decision is usually seen, before the error is estimated.
_DRAWS_AT_ONCE = 2**14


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

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    variables
        The predictors that will be observed. By default, all.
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
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung")
    >>> round(pgd.same_decision_probability(model, {"smoke": "yes", "dysp": "yes"}, ["xray"]).item(), 3)
    0.799
    """
    query = CaseQuery("same_decision_probability", subject_of(model, target), data, on_unknown, threshold, positive)
    stability = Stability(
        query, query.inference, set(query.scope(variables)), require_number("tol", tol, 1e-4), row_seed(seed)
    )
    chances, errors = query.map(stability.of_block, "Their values are NaN", show_progress)
    result = query.series(chances, "same_decision_probability")
    result.attrs = query.rule.attrs | {"standard_error": float(errors.max(initial=0.0))}
    return result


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
        codes = evidence.codes
        picks = self.query.rule(self.query.scores(evidence))
        out = np.array([np.where(picks < 0, np.nan, 1.0), np.zeros(len(picks))])
        open_ = picks >= 0
        if self.query.has_one_function:
            open_ &= ~self.query.function.layout.complete(codes)
            with contextlib.suppress(TooLargeError):  # The proof only saves work.
                for decision in np.unique(picks[open_]).tolist():
                    rows = open_ & (picks == decision)
                    open_[rows] = ~self.query.margin_tree.against(decision, self.query.rule).settled(
                        select(codes, rows)
                    )
        known: dict[bytes, tuple[float, float]] = {}
        fingerprints = evidence.fingerprints()
        with counting_rows() as advance:
            for r in np.flatnonzero(open_):
                if (key := fingerprints[:, r].tobytes()) not in known:
                    known[key] = self._of_row(evidence.row(r), int(picks[r]))
                out[:, r] = known[key]
                advance(1)
        return out

    def _of_row(self, row: Evidence, decision: int) -> tuple[float, float]:
        domain = self.query.domain
        scope = tuple(sorted(i for i in self.inference.linked_in(row) & self.observed_next if row.codes[i, 0] < 0))
        if self.query.has_one_function:
            blanket = tuple(i for i in self.query.function.layout.variables if row.codes[i, 0] < 0)
            scope = blanket if self.observed_next.issuperset(blanket) else scope  # These alone then decide.
        if not scope:
            return 1.0, 0.0

        def stands(fillings: Codes) -> Mask:
            filled = row.repeated(fillings.shape[1])
            filled.codes[list(scope)] = fillings
            return np.asarray(self.query.rule(self.query.scorer.class_scores(filled)) == decision)

        if domain.cells(scope) <= _MOST_FILLINGS and (logs := self.inference.gap_table(row, scope)) is not None:
            same = stands(select(grid(domain.shape(scope)), logs > -np.inf))
            chance = min(float(softmax(logs[logs > -np.inf]) @ same), math.nextafter(1, 0))  # 1 means certain.
            return 1.0 if same.all() else chance, 0.0
        rng, n, n_same, wanted = np.random.default_rng(self.seed), 0, 0, _FEWEST_DRAWS
        while n < wanted:
            draws = self.inference.draw_linked(row, min(_DRAWS_AT_ONCE, max(wanted - n, 200)), rng)
            fillings, copies = distinct(draws[list(scope)])
            n, n_same = n + len(copies), n_same + int(stands(fillings)[copies].sum())
            share = (n_same + 2) / (n + 4)  # Agresti and Coull's share, whose error is not 0 when all draws agree.
            wanted = max(_FEWEST_DRAWS, math.ceil(share * (1 - share) / self.tol**2))
        return n_same / n, math.sqrt(share * (1 - share) / n)
