"""Searching for changes to a row that alter its decision, where one pass on f's tree cannot find them.

With missing values, a decision rests on a sum over their fillings. And a chosen class among several must overtake all
the others at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule, Scorer
from pgm_discrim.core.table import merged
from pgm_discrim.inference import ClassPairs
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.theory.state_choice import SOLVER_SLACK, SolverFailed, StateChoice

_FIRST_BATCH = 256  # Rows scored at once. It doubles while a batch takes under ``_BATCH_SECONDS``.
_BATCH_SECONDS = 0.02
_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class Goal:
    """A row, the cells that may change, and the decisions that would do: ``to``, or any but ``decision``."""

    scorer: Scorer
    findings: Evidence
    cells: list[int]
    decision: int
    to: int | None
    rule: DecisionRule

    @cached_property
    def row(self) -> Codes:
        return self.findings.codes[:, 0]

    def judge(self, codes: Codes) -> tuple[Mask, Floats]:
        """Whether each row reaches the goal, and by what margin in log-odds."""
        scores = self.scorer.class_scores(self.findings.with_codes(codes))
        picks, pivot = self.rule(scores), self.decision if self.to is None else self.to
        with np.errstate(invalid="ignore"):
            if not self.rule.is_pairwise:  # Put the positive class as far above the best other as above its threshold.
                best = np.delete(scores, self.rule.positive, axis=0).max(axis=0)
                scores[self.rule.positive] = np.where(best > -np.inf, best + self.rule.odds(scores) - self.rule.cut, 0)
            margin = scores[pivot] - np.delete(scores, pivot, axis=0).max(axis=0)
        reached = (picks >= 0) & (picks != pivot) if self.to is None else picks == pivot
        return reached, np.nan_to_num(
            -margin if self.to is None else margin, nan=-np.inf, posinf=np.inf, neginf=-np.inf
        )

    def reached(self, row: Codes) -> bool:
        return bool(self.judge(row[:, None].copy())[0][0])

    def n_changed(self, row: Codes) -> int:
        return int((row != self.row).sum())

    @cached_property
    def moves(self) -> Ints:
        """Every (cell, other state), in the order of the cells, shaped (2, moves)."""
        sizes = self.scorer.domain.sizes
        moves = [(i, state) for i in self.cells for state in range(sizes[i]) if state != self.row[i]]
        return np.array(moves, dtype=np.intp).reshape(-1, 2).T

    def moved(self, row: Codes, choices: Ints) -> Codes:
        """A copy of ``row`` for each line of ``choices``, with that line's moves made."""
        codes = row[:, None].repeat(len(choices), axis=1)
        codes[self.moves[0, choices], np.arange(len(choices))[:, None]] = self.moves[1, choices]
        return codes


def climb(goal: Goal, start: Codes, deadline: float) -> Codes | None:
    """Make the best single change until the goal is reached, then undo those that can be spared. None if stuck."""
    row, everything = start, np.arange(goal.moves.shape[1])[:, None]
    (done,), (margin,) = goal.judge(row[:, None].copy())
    while not done:
        if not len(everything) or clock.now() > deadline:
            return None
        trials = goal.moved(row, everything)
        reached, margins = goal.judge(trials)
        best = np.lexsort((margins, reached))[-1]
        if not (done := reached[best]) and margins[best] <= margin:
            return None
        row, margin = trials[:, best].copy(), margins[best]
    while len(changed := np.flatnonzero(row != goal.row)) > 1:
        trials = row[:, None].repeat(len(changed), axis=1)
        trials[changed, np.arange(len(changed))] = goal.row[changed]
        reached, margins = goal.judge(trials)
        if not reached.any():
            break
        row = trials[:, np.lexsort((margins, reached))[-1]].copy()
    return row


def try_all(goal: Goal, size: int, deadline: float) -> Codes | None:
    """A row that reaches the goal by just ``size`` changes, or None if there is none. May raise ``TimeoutError``."""
    batch = _FIRST_BATCH
    for choices in _choices(goal.moves[0], size):
        while len(choices):
            if (started := clock.now()) >= deadline:
                raise TimeoutError
            trials, choices = goal.moved(goal.row, choices[:batch]), choices[batch:]
            reached, margins = goal.judge(trials)
            if reached.any():
                return trials[:, np.lexsort((margins, reached))[-1]].copy()
            if clock.now() - started < _BATCH_SECONDS:
                batch = min(2 * batch, max(_FIRST_BATCH, _BATCH_CELLS // len(goal.row)))
    return None


def _choices(cells: Ints, size: int) -> Iterator[Ints]:
    """Every set of ``size`` moves on different cells, in blocks shaped (sets, size). ``cells`` is sorted."""
    if size == 1:
        yield np.arange(len(cells))[:, None]
        return
    following, step = np.searchsorted(cells, cells, side="right"), max(1, 2**16 // max(1, len(cells)))
    for shorter in _choices(cells, size - 1):
        for start in range(0, len(shorter), step):
            part = shorter[start : start + step]
            line, move = np.nonzero(np.arange(len(cells)) >= following[part[:, -1], None])
            yield np.column_stack([part[line], move])


def by_milp(goal: Goal, function: CodedFunction, deadline: float) -> Codes | None:
    """The fewest changes that make a complete row's decision ``to``, or None if none do. May raise ``TimeoutError``.

    The constraints are loosened by the solver's tolerance, so each answer is checked on f, and cut off if it fails.
    """
    domain, variables = function.domain, function.layout.variables
    fixed = {i: int(goal.row[i]) for i in variables if i not in goal.cells}
    class_pairs = ClassPairs(function, goal.to, [k for k in range(domain.n_classes) if k != goal.to], goal.rule)
    terms = merged(table.at(fixed) for table in function.tables)
    terms = [term.holding(class_pairs.margins(term.values)) for term in terms]
    choice = StateChoice(terms, goal.cells, domain.sizes, domain.n_classes - 1)
    allowed = choice.values.min(axis=0) > -np.inf
    margins = np.where(allowed, choice.values, 0.0) / class_pairs.certain
    cost = -choice.indicator(goal.row[goal.cells])[0]
    try:
        for states in choice.solutions(margins, -SOLVER_SLACK, deadline, cost, allowed * 1.0):
            row = goal.row.copy()
            row[goal.cells] = states
            if goal.reached(row):
                return row
    except SolverFailed:
        raise TimeoutError from None
    return None
