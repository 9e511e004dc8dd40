"""Whether a decision is settled, under a threshold on one class among more than two.

That class's odds against the rest are no sum of terms, so one max-sum pass cannot maximise them. Its largest margin
over each other class bounds them, and the bound is exact on a complete row, so branch and bound decides.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.inference import MarginTree
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask

_WORK_PER_ROW = 2**31  # Table entries that one row's searches may read, which takes a few seconds.
_PYTHON_OVERHEAD = 2000  # Python's cost for one partial row, counted in table entries.
_BRANCHED_AT_ONCE = 32  # Partial rows: few enough to reach complete rows soon, and enough to spread Python's cost.
_LEAST_POTENTIAL = -20.0  # Where a zero's logarithm is cut off, when variables are ranked by how far they move f.


class ThresholdProof:
    """Branch and bound over the missing values of rows that all have one decision.

    Attributes
    ----------
    n_unproved
        The number of rows so far for which a search ran out of its budget.
    """

    def __init__(self, tree: MarginTree, function: CodedFunction, rule: DecisionRule, decision: int) -> None:
        n_classes = len(rule.classes)
        rest = [k for k in range(n_classes) if k != rule.positive]
        self._sizes = function.domain.sizes
        self._rival_margins = tree.against(decision, rule)
        self._rival_is_in_rest = np.delete(np.arange(n_classes), decision) != rule.positive
        self._margins_over_rest = None if decision == rule.positive else tree.against(rest, rule, to=rule.positive)
        # The most by which the other classes together can outweigh the best one among them.
        self._slack = math.log(len(rest))
        self._branching_order = _most_influential_first(function, rule.positive)

        # The budget is counted in partial rows that are bounded.
        self._budget_per_row = _WORK_PER_ROW // (function.flat.size + _PYTHON_OVERHEAD)
        self._budget_left = 0
        self._gave_up = False
        self.n_unproved = 0

    def reasons(self, codes: Codes, settled: Mask, cells: Mask) -> tuple[Mask, Mask]:
        """Improve, in place, the answers of the pairwise proof: settle more rows, and drop the cells to spare.

        ``settled`` is by row. ``cells`` marks each settled row's reason, and is shaped like ``codes``.
        """
        for r in range(codes.shape[1]):
            self._budget_left = self._budget_per_row
            self._gave_up = False
            kept = cells[:, r] | ~settled[r]  # A settled row starts from its reason, and any other from all its cells.
            row = np.where(kept, codes[:, r], MISSING).astype(np.int16)
            settled[r] = settled[r] or self._stands(row)
            if settled[r]:
                self._drop_spare_cells(row)
                cells[self._branching_order, r] = row[self._branching_order] >= 0
            if self._gave_up:
                self.n_unproved += 1
        return settled, cells

    def _drop_spare_cells(self, row: Codes) -> None:
        """Blank, in place, each cell without which the decision still stands. The least influential go first."""
        for i in reversed(self._branching_order):
            state = row[i]
            if state >= 0:
                row[i] = MISSING
                if not self._stands(row):
                    row[i] = state

    def _stands(self, row: Codes) -> bool:
        """Whether the decision is proved to stand under every filling. The search is depth first, best bound first."""
        missing = [i for i in self._branching_order if row[i] < 0]
        stack = [(0, row[:, None].copy())]
        while stack:
            n_filled, partial_rows = stack.pop()
            if n_filled and self._budget_left <= 0:
                self._gave_up = True
                return False
            self._budget_left -= partial_rows.shape[1]

            excess, is_refuted = self._bounds(partial_rows)
            if is_refuted.any():
                return False
            undecided = np.flatnonzero(excess > 0)
            if not len(undecided):
                continue
            if n_filled == len(missing):  # On a complete row the bound is exact.
                return False

            largest_excess_last = undecided[np.argsort(excess[undecided], kind="stable")]
            for children in self._branches(partial_rows, largest_excess_last, missing[n_filled]):
                stack.append((n_filled + 1, children))
        return True

    def _branches(self, partial_rows: Codes, chosen: Ints, variable: int) -> Iterator[Codes]:
        """The ``chosen`` rows with each state of the variable, in batches. Only the first batch may be short."""
        n_states = self._sizes[variable]
        for stop in reversed(range(len(chosen), 0, -_BRANCHED_AT_ONCE)):
            parents = chosen[max(0, stop - _BRANCHED_AT_ONCE) : stop]
            children = partial_rows[:, parents].repeat(n_states, axis=1)
            children[variable] = np.tile(np.arange(n_states), len(parents))
            yield children

    def _bounds(self, partial_rows: Codes) -> tuple[Floats, Mask]:
        """For each row, how far past the threshold a filling can be at most, and whether one surely changes it."""
        margins = self._rival_margins.largest(partial_rows)
        if self._margins_over_rest is None:  # The decision is the positive class, and the rest must outweigh it.
            excess = np.logaddexp.reduce(margins) - self._slack
            return excess, margins.max(axis=0) > self._slack

        sure_margins = np.where(self._rival_is_in_rest, 0.0, self._slack)
        is_refuted = (margins > sure_margins[:, None]).any(axis=0)
        excess = -np.logaddexp.reduce(-self._margins_over_rest.largest(partial_rows))
        return excess, np.asarray(is_refuted)


def _most_influential_first(function: CodedFunction, positive: int) -> list[int]:
    """f's variables, by how far their states move the classes' log-odds against the positive one, on average."""
    influence = np.zeros(len(function.domain.sizes))
    for table in function.tables:
        values = np.maximum(table.values, _LEAST_POTENTIAL)
        log_odds = values - values[..., [positive]]
        for axis, i in enumerate(table.scope):
            influence[i] += np.ptp(log_odds, axis=axis).mean()
    return sorted(function.layout.variables, key=lambda i: -influence[i])
