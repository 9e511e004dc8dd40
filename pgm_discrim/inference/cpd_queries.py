"""Two questions about the entries of a Bayesian network's CPDs: how much a row uses each, and what if all changed."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.inference.choice import MethodChoice, sampled_rows
from pgm_discrim.inference.protocol import COUNTS, DROP_ROUNDED, SCORE, Query
from pgm_discrim.inference.tree.method import CELL_NANOSECONDS, tree_supports
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats

_SLOWDOWN_IN_LOGS = 4.0  # Elimination takes about this many times as long in logarithms.
_LOADING_CELL_NANOSECONDS = 40.0  # The time to give one cell of the tree a new value.


class CellCounts:
    """The probability of each cell of each CPD, given a row and its class. Irrelevant tables may be skipped."""

    def __init__(self, domain: Domain, layout: Layout, logs: Floats) -> None:
        self._methods = MethodChoice(layout.unpack(logs[None]), domain, layout=layout)
        self._query = Query(COUNTS, seed=domain.target, dropping=DROP_ROUNDED)

    def __call__(self, row: Evidence) -> tuple[float, Floats]:
        """ln p(row), up to a constant that does not depend on its class; and the cells' probabilities."""
        answer = self._methods.answer(self._query, row, weights=np.ones(1))
        return float(answer.scores[0, 0]), answer.counts

    def nanoseconds(self, row: Evidence) -> float:
        """A repeatable guess at the time of one call."""
        return _SLOWDOWN_IN_LOGS * self._methods.nanoseconds(self._query, row)


class RepeatedScores:
    """Scores the same rows under one set of CPDs after another, with one plan.

    The plan is made for ``typical``, the logarithms of one set's cells. Every later set must have the same zeros. No
    table of ``typical`` may have a constant sum along an axis by mere chance, since the plan relies on such sums.

    Attributes
    ----------
    nanoseconds
        A repeatable guess at the time of one call.
    """

    def __init__(self, domain: Domain, layout: Layout, typical: Floats, evidence: Evidence) -> None:
        self._methods = MethodChoice(layout.unpack(typical[None]), domain, layout=layout)
        self._evidence = evidence
        self._query = Query(SCORE, seed=domain.target, keep=domain.target, dropping=DROP_ROUNDED, logs=True)

        time_per_cell = CELL_NANOSECONDS * len(evidence) + _LOADING_CELL_NANOSECONDS
        self._tree = self._methods.small
        if self._tree is None or evidence.joint_potentials:
            time_per_row = self._methods.by_row.nanoseconds(self._query, sampled_rows(evidence))
            elimination_time = _SLOWDOWN_IN_LOGS * len(evidence) * time_per_row
            self._tree = self._methods.tree_within(elimination_time / time_per_cell)
        if not tree_supports(self._query, evidence, domain.target):
            self._tree = None
        self.nanoseconds = elimination_time if self._tree is None else self._tree.tree.size * time_per_cell

    def __call__(self, logs: Floats) -> Floats:
        """The class scores, given the logarithms of all cells."""
        if self._tree is None:
            return self._by_row(logs, self._evidence)
        self._tree.set_cells(logs)
        scores = self._tree.answer(self._query, self._evidence).scores
        passed_on = np.isnan(scores[0])
        if passed_on.any():
            scores[:, passed_on] = self._by_row(logs, self._evidence.where(passed_on))
        return scores

    def _by_row(self, logs: Floats, evidence: Evidence) -> Floats:
        self._methods.by_row.set_cells(logs)
        return self._methods.by_row.answer(self._query, evidence).scores
