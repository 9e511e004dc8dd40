"""Searching for changes to a row that alter its decision, where one pass on f's tree cannot find them.

With missing values, a decision rests on a sum over their fillings. And a chosen class among several must overtake all
the others at once.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.core.table import merged
from pgm_discrim.inference import ClassPairs
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask
from pgm_discrim.support.budget import Budget
from pgm_discrim.theory.state_choice import SOLVER_SLACK, SolverFailed, StateChoice

_FIRST_BATCH = 256  # Rows that are scored at once to begin with.
_BATCH_NANOSECONDS = 2e7  # The batch doubles while one counts less than this. The budget is read only between batches.
_CALL_NANOSECONDS = 300_000.0  # The counted work of one batch, beside that of its rows.
_BATCH_CELLS = 2**22  # Codes in the largest batch. A round figure that bounds memory.
_MOVE_SETS_AT_ONCE = 2**16  # About how many sets of moves are listed at once. A round figure that bounds memory.


class TrialScorer(Protocol):
    """What scores changed rows: a ``Scorer``, or a ``DiscreteCase``."""

    @property
    def domain(self) -> Domain: ...

    def class_scores(self, evidence: Evidence) -> Floats: ...


class TrialOutcomes(NamedTuple):
    """For each of some changed rows, whether it has ``reached`` a goal, and its margin towards it in log-odds."""

    reached: Mask
    margins: Floats

    def best(self) -> int:
        """The row with the largest margin among those that reach the goal, or among all if none does."""
        return int(np.lexsort((self.margins, self.reached))[-1])


@dataclass(frozen=True)
class Goal:
    """A row, the cells that may change, and the decisions that would do: ``to``, or any but ``decision``.

    A *move* gives one of those cells another state. ``row_nanoseconds`` is the counted work of scoring one changed row.
    """

    scorer: TrialScorer
    findings: Evidence
    cells: list[int]
    decision: int
    to: int | None
    rule: DecisionRule
    row_nanoseconds: float

    @cached_property
    def row(self) -> Codes:
        """The codes before any change."""
        return self.findings.codes[:, 0]

    def nanoseconds(self, n_rows: int) -> float:
        """The counted work of judging so many rows at once."""
        return _CALL_NANOSECONDS + self.row_nanoseconds * n_rows

    def judge(self, codes: Codes) -> TrialOutcomes:
        """How changed rows, shaped (variables, rows), stand towards the goal."""
        return self.outcomes(self.scorer.class_scores(self.findings.with_codes(codes)))

    def outcomes(self, scores: Floats) -> TrialOutcomes:
        """How rows with these scores, shaped (classes, rows), stand towards the goal."""
        decisions = self.rule(scores)
        if self.to is None:
            reached = (decisions >= 0) & (decisions != self.decision)
            margins = -self._lead(self.decision, scores)
        else:
            reached = decisions == self.to
            margins = self._lead(self.to, scores)
        return TrialOutcomes(reached, np.nan_to_num(margins, nan=-np.inf, posinf=np.inf, neginf=-np.inf))

    def _lead(self, leader: int, scores: Floats) -> Floats:
        """How far one class is ahead of the best other in each row. It may overwrite ``scores``."""
        rule = self.rule
        with np.errstate(invalid="ignore"):
            if not rule.is_pairwise:  # Put the positive class as far above the best other as above its threshold.
                best_other = np.delete(scores, rule.positive, axis=0).max(axis=0)
                scores[rule.positive] = np.where(best_other > -np.inf, best_other + rule.odds(scores) - rule.cut, 0)
            return np.asarray(scores[leader] - np.delete(scores, leader, axis=0).max(axis=0))

    def is_reached_by(self, row: Codes) -> bool:
        return bool(self.judge(row[:, None].copy()).reached[0])

    def n_changed(self, row: Codes) -> int:
        return int((row != self.row).sum())

    @cached_property
    def moves(self) -> Ints:
        """Every (cell, other state), in the order of the cells, shaped (2, moves)."""
        sizes = self.scorer.domain.sizes
        moves = [(i, state) for i in self.cells for state in range(sizes[i]) if state != self.row[i]]
        return np.array(moves, dtype=np.intp).reshape(-1, 2).T

    @property
    def n_moves(self) -> int:
        return int(self.moves.shape[1])

    def moved(self, row: Codes, move_sets: Ints) -> Codes:
        """A copy of ``row`` for each set of moves, with those moves made. ``move_sets`` is shaped (sets, moves)."""
        cells, states = self.moves
        n_sets = len(move_sets)
        codes = row[:, None].repeat(n_sets, axis=1)
        codes[cells[move_sets], np.arange(n_sets)[:, None]] = states[move_sets]
        return codes


def climb(goal: Goal, start: Codes, budget: Budget) -> Codes | None:
    """Hill climbing: make the best single move until the goal is reached, then undo those that can be spared.

    It gives None if no move helps, or once the budget is spent.
    """
    single_moves = np.arange(goal.n_moves)[:, None]
    row = start
    outcomes = goal.judge(row[:, None].copy())
    is_reached = outcomes.reached[0]
    margin = outcomes.margins[0]
    while not is_reached:
        if not goal.n_moves or budget.is_spent:
            return None
        budget.count(goal.nanoseconds(goal.n_moves))
        trials = goal.moved(row, single_moves)
        outcomes = goal.judge(trials)
        best = outcomes.best()
        is_reached = outcomes.reached[best]
        if not is_reached and outcomes.margins[best] <= margin:
            return None
        row = trials[:, best].copy()
        margin = outcomes.margins[best]
    return _without_spare_changes(goal, row)


def _without_spare_changes(goal: Goal, row: Codes) -> Codes:
    """Undo a row's changes one at a time, for as long as it still reaches the goal."""
    while goal.n_changed(row) > 1:
        changed = np.flatnonzero(row != goal.row)
        trials = row[:, None].repeat(len(changed), axis=1)
        trials[changed, np.arange(len(changed))] = goal.row[changed]
        outcomes = goal.judge(trials)
        if not outcomes.reached.any():
            break
        row = trials[:, outcomes.best()].copy()
    return row


def try_all(goal: Goal, n_changes: int, budget: Budget) -> Codes | None:
    """A row that reaches the goal with exactly the given number of changes, or None if there is none.

    It raises ``TimeoutError`` once the budget is spent.
    """
    batch_size = _FIRST_BATCH
    largest_batch = max(_FIRST_BATCH, _BATCH_CELLS // len(goal.row))
    move_cells, _ = goal.moves
    for untried in _move_sets(move_cells, n_changes):
        while len(untried):
            budget.spend(goal.nanoseconds(min(batch_size, len(untried))))
            trials = goal.moved(goal.row, untried[:batch_size])
            untried = untried[batch_size:]
            outcomes = goal.judge(trials)
            if outcomes.reached.any():
                return trials[:, outcomes.best()].copy()
            if goal.nanoseconds(batch_size) < _BATCH_NANOSECONDS:
                batch_size = min(2 * batch_size, largest_batch)
    return None


def _move_sets(move_cells: Ints, size: int) -> Iterator[Ints]:
    """Every set of ``size`` moves on different cells, in blocks shaped (sets, size).

    ``move_cells`` has each move's cell, and is sorted. A set grows only by a move on a later cell, so it comes once.
    """
    all_moves = np.arange(len(move_cells))
    if size == 1:
        yield all_moves[:, None]
        return
    first_on_later_cell = np.searchsorted(move_cells, move_cells, side="right")
    prefixes_at_once = max(1, _MOVE_SETS_AT_ONCE // max(1, len(move_cells)))
    for smaller_sets in _move_sets(move_cells, size - 1):
        for start in range(0, len(smaller_sets), prefixes_at_once):
            prefixes = smaller_sets[start : start + prefixes_at_once]
            may_follow = all_moves >= first_on_later_cell[prefixes[:, -1], None]
            extended, added_moves = np.nonzero(may_follow)
            yield np.column_stack([prefixes[extended], added_moves])


def by_milp(goal: Goal, function: CodedFunction, budget: Budget) -> Codes | None:
    """The fewest changes that make a complete row's decision ``to``, or None if none do. May raise ``TimeoutError``.

    The constraints are loosened by the solver's tolerance, so each answer is checked on f, and cut off if it fails.
    """
    domain = function.domain
    fixed_states = {i: int(goal.row[i]) for i in function.layout.variables if i not in goal.cells}
    rivals = [k for k in range(domain.n_classes) if k != goal.to]
    class_pairs = ClassPairs(function, goal.to, rivals, goal.rule)
    score_terms = merged(table.at(fixed_states) for table in function.tables)
    margin_terms = [term.holding(class_pairs.margins(term.values)) for term in score_terms]

    choice = StateChoice(margin_terms, goal.cells, domain.sizes, domain.n_classes - 1)
    is_allowed = choice.values.min(axis=0) > -np.inf
    upper_bounds = is_allowed.astype(np.float64)
    margins = np.where(is_allowed, choice.values, 0.0) / class_pairs.certain
    cost = -choice.indicator(goal.row[goal.cells])[0]  # Each cell that keeps its state lowers the cost by 1.
    try:
        for states in choice.solutions(margins, -SOLVER_SLACK, budget, cost, upper_bounds):
            row = goal.row.copy()
            row[goal.cells] = states
            if goal.is_reached_by(row):
                return row
    except SolverFailed:
        raise TimeoutError from None
    return None
