"""Whether a decision is settled, under a threshold on one class among more than two.

That class's odds against the rest are no sum of terms, so one max-sum pass cannot maximise them. Its largest margin
over each other class bounds them, and the bound is exact on a complete row, so branch and bound decides.
"""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.inference import MarginTree
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask

_WORK = 2**31  # Table entries that one row's searches may read, which takes a few seconds.
_OVERHEAD = 2000  # Python's cost for one partial row, in entries.
_BRANCHED_AT_ONCE = 32  # Few enough to reach complete rows soon, and enough to spread Python's cost.
_LEAST_POTENTIAL = -20.0  # Where a zero is cut off, when variables are ranked by how far they move f.


class ThresholdProof:
    """Branch and bound over the missing values of rows with one decision. ``n_unproved`` counts the rows cut short."""

    def __init__(self, tree: MarginTree, function: CodedFunction, rule: DecisionRule, decision: int) -> None:
        others = [k for k in range(len(rule.classes)) if k != rule.positive]
        self._sizes, self._rivals = function.domain.sizes, tree.against(decision, rule)
        self._ordinary = np.delete(np.arange(len(rule.classes)), decision) != rule.positive
        self._over_rest = None if decision == rule.positive else tree.against(others, rule, to=rule.positive)
        self._slack = math.log(len(others))  # The most by which the rest together outweigh the best of them.
        spread = np.zeros(len(self._sizes))
        for table in function.tables:
            values = np.maximum(table.values, _LEAST_POTENTIAL)
            for axis, i in enumerate(table.scope):
                spread[i] += np.ptp(values - values[..., [rule.positive]], axis=axis).mean()
        self._order = sorted(function.layout.variables, key=lambda i: -spread[i])
        self._allowance = _WORK // (function.flat.size + _OVERHEAD)
        self._left, self._gave_up, self.n_unproved = 0, False, 0

    def reasons(self, codes: Codes, settled: Mask, cells: Mask) -> tuple[Mask, Mask]:
        """Improve, in place, the answers of the pairwise proof: settle more rows, and drop the cells to spare."""
        for r in range(codes.shape[1]):
            self._left, self._gave_up = self._allowance, False
            row = np.where(cells[:, r] | ~settled[r], codes[:, r], MISSING).astype(np.int16)
            settled[r] = settled[r] or self._stands(row)
            for i in reversed(self._order) if settled[r] else ():
                if (state := row[i]) >= 0:
                    row[i] = MISSING
                    row[i] = MISSING if self._stands(row) else state
                cells[i, r] = row[i] >= 0
            self.n_unproved += self._gave_up
        return settled, cells

    def _stands(self, row: Codes) -> bool:
        """Whether the decision is proved to stand under every filling. The search is depth first, best bound first."""
        missing = [i for i in self._order if row[i] < 0]
        waiting = [(0, row[:, None].copy())]
        while waiting:
            depth, rows = waiting.pop()
            if depth and self._left <= 0:
                self._gave_up = True
                return False
            self._left -= rows.shape[1]
            excess, refuted = self._bounds(rows)
            if refuted.any() or (depth == len(missing) and (excess > 0).any()):
                return False
            kept = np.flatnonzero(excess > 0)
            kept = kept[np.argsort(excess[kept], kind="stable")]
            for stop in reversed(range(len(kept), 0, -_BRANCHED_AT_ONCE)):
                part, i = kept[max(0, stop - _BRANCHED_AT_ONCE) : stop], missing[depth]
                children = rows[:, part].repeat(self._sizes[i], axis=1)
                children[i] = np.tile(np.arange(self._sizes[i]), len(part))
                waiting.append((depth + 1, children))
        return True

    def _bounds(self, rows: Codes) -> tuple[Floats, Mask]:
        """For partial rows, how far past the threshold a filling can be at most, and whether one surely changes it."""
        margins = self._rivals.largest(rows)
        if self._over_rest is None:
            return np.logaddexp.reduce(margins) - self._slack, margins.max(axis=0) > self._slack
        refuted = (margins > np.where(self._ordinary, 0.0, self._slack)[:, None]).any(axis=0)
        return -np.logaddexp.reduce(-self._over_rest.largest(rows)), np.asarray(refuted)
