"""The fewest changes to a row that alter its decision."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.cases.change_search import Goal, by_milp, climb, try_all
from pgm_discrim.core.imputation import with_states
from pgm_discrim.inference import DecisionMargins
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support import clock
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Ints, Mask, first_of_each
from pgm_discrim.support.progress import counting_rows, progress_bar
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible

_WORTH_A_SOLVER = 2**16  # With more sets of changes than this to try, an integer programme is quicker.
_PROOF_ROUNDS = 2  # The second round gets the time that quick proofs left over.


@public
@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """The answer of ``counterfactual``. Each part has the data's index.

    Attributes
    ----------
    rows
        A copy of the data with the changes made. A numeric column that is binned gets a number inside the new bin.
    decision
        The class of each changed row, or None where no change was found.
    n_changed
        The number of cells changed, or NA where no change was found.
    proved
        Whether no smaller change exists; or where none was found, whether none exists at all.
    """

    rows: pd.DataFrame
    decision: pd.Series[Any]
    n_changed: pd.Series[Any]
    proved: pd.Series[bool]


@interruptible
def counterfactual(
    model: Any,
    data: Any,
    *,
    target: Hashable | None = None,
    to: Hashable | None = None,
    fixed: Any = (),
    threshold: float | None = None,
    positive: Hashable | None = None,
    time_limit: float = 60.0,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> Counterfactuals:
    """For each row, the fewest observed cells to change so that its decision differs.

    Missing values and uncertain findings stay as they are. Where the row has all of f's variables, one pass on f's tree
    finds and proves the answer. With missing values, or with ``to`` or a threshold among more than two classes, a quick
    answer is found for every row first, and the rest of the time goes to improving and proving them. The changed row
    gets a decision from ``predict``, but may be unlikely, or ruled out by a table without the class.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable; or for complete rows, a
        function.
    data
        The rows, with any missing values: a DataFrame, or a dict for one row.
    to
        The decision to reach. By default, any other than the row's own. A row that has it already needs 0 changes.
    fixed
        Predictors that may not change, such as age.
    threshold, positive
        The decision rule, as in ``MarkovClassifier.predict``.
    time_limit
        Seconds for all rows together. Rows that it cuts short have ``proved`` false.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    Counterfactuals
        The changed rows, their decisions, the numbers of changes, and whether those are proved to be the least.

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "bronc")
    >>> change = pgd.counterfactual(model, {"smoke": "yes", "dysp": "yes"}, fixed=["smoke"])
    >>> change.rows.iloc[0].to_dict(), change.decision.item(), change.proved.item()
    ({'smoke': 'yes', 'dysp': 'no'}, 'no', True)
    """
    deadline = clock.now() + require_number("time_limit", time_limit)
    query = CaseQuery("counterfactual", subject_of(model, target), data, on_unknown, threshold, positive)
    wanted_class = None if to is None else query.domain.code(query.domain.target, to)
    fixed_predictors = query.scope(() if fixed is None else fixed)
    finder = ChangeFinder(query, fixed_predictors, wanted_class, deadline)

    # All the blocks are kept, since the rows share one time limit.
    blocks = []

    def decide(block: Evidence) -> Ints:
        blocks.append(block)
        return query.rule(query.scores(block))

    decisions = query.map(decide, "They have no decision to change", show_progress=False)
    evidence = Evidence.joined(blocks)
    firsts, copies = first_of_each(evidence.fingerprints())
    with progress_bar(len(firsts), show_progress) as bar, bar.block(len(firsts)):
        changes = finder.changes(evidence.take(firsts), decisions[firsts])

    new_codes = changes.codes[:, copies]
    new_decisions = changes.decisions[copies]
    is_changed = new_codes != evidence.codes
    return Counterfactuals(
        rows=_with_changes(query.rows, new_codes, is_changed),
        decision=query.decisions(new_decisions),
        n_changed=query.series(is_changed.sum(axis=0), "n_changed", "Int64").mask(new_decisions < 0),
        proved=query.series(changes.proved[copies], "proved"),
    )


def _with_changes(rows: Rows, codes: Codes, is_changed: Mask) -> pd.DataFrame:
    """A copy of the user's table, with the states of ``codes`` in the cells that are changed."""
    table = rows.frame.copy()
    for variable, place in rows.places.items():
        if is_changed[variable].any():
            column = table.iloc[:, place].reset_index(drop=True)
            as_numbers = pd.api.types.is_numeric_dtype(column.dropna().infer_objects())
            new_column = with_states(column, is_changed[variable], codes[variable], rows.domain, variable, as_numbers)
            table.isetitem(place, new_column.array)
    return table


class ChangedRows(NamedTuple):
    """The answer of ``ChangeFinder``. Where no change was found, a row is as it was and its decision is -1.

    Attributes
    ----------
    codes
        The rows with the changes made, shaped (variables, rows).
    decisions
        The class of each changed row.
    proved
        Whether no smaller change exists; or where none was found, whether none exists at all.
    """

    codes: Codes
    decisions: Ints
    proved: Mask


@dataclass
class _Search:
    """How far the search for one row's change has come.

    Attributes
    ----------
    goal
        None if there is nothing to search for: the row has no decision, or has the wanted one already.
    best
        The changed row with the fewest changes so far, if any.
    lower_bound
        It is proved that no fewer changes can do. It is infinite if no number can.
    """

    row: Codes
    goal: Goal | None = None
    best: Codes | None = None
    lower_bound: float = 1

    @property
    def proved(self) -> bool:
        if self.goal is None:
            return self.best is not None
        if self.best is None:
            return self.lower_bound > len(self.goal.cells)
        return self.lower_bound >= self.goal.n_changed(self.best)


class ChangeFinder:
    """Finds the fewest changes, outside the ``fixed`` predictors, that give encoded rows ``to`` or another class."""

    def __init__(self, query: CaseQuery, fixed: list[int], to: int | None, deadline: float) -> None:
        self._query = query
        self._function = query.function
        self._to = to
        self._deadline = deadline
        self._may_change = np.ones(len(query.domain), dtype=bool)
        self._may_change[[query.domain.target, *fixed]] = False

    def changes(self, evidence: Evidence, decisions: Ints) -> ChangedRows:
        """The smallest changes that are found in time, for rows that now have these ``decisions``."""
        with counting_rows() as advance:
            searches = self._quick_answers(evidence, decisions, advance)
            for _ in range(_PROOF_ROUNDS):
                self._prove_in_turn(searches, advance)

        rows = np.array([search.row if search.best is None else search.best for search in searches], dtype=np.int16)
        codes = np.ascontiguousarray(rows.reshape(len(searches), len(evidence.codes)).T)
        is_solved = [search.best is not None for search in searches]
        scores = self._query.scorer.class_scores(evidence.with_codes(codes))
        new_decisions = np.where(is_solved, self._query.rule(scores), -1)
        return ChangedRows(codes, new_decisions, np.array([search.proved for search in searches], dtype=bool))

    def _quick_answers(self, evidence: Evidence, decisions: Ints, advance: Callable[[float], None]) -> list[_Search]:
        """A search for each row, with a lower bound and, if one comes easily, a first answer."""
        searches = [_Search(row) for row in np.ascontiguousarray(evidence.codes.T)]
        for decision in np.unique(decisions[decisions >= 0]).tolist():
            rows = np.flatnonzero(decisions == decision)
            if decision == self._to:
                for r in rows:
                    searches[r].best = searches[r].row
                continue

            margins = self._query.margin_tree.against(decision, self._query.rule, self._to)
            only_fixed_cells = np.where(self._may_change[:, None], np.int16(MISSING), evidence.codes[:, rows])
            for r, is_hopeless in zip(rows, margins.settled(only_fixed_cells), strict=True):
                search = searches[r]
                search.goal = self._goal(search.row, evidence.row(r), decision)
                if is_hopeless:
                    search.lower_bound = math.inf
                else:
                    self._start(search, search.goal, margins)
                advance(search.proved)
        return searches

    def _goal(self, row: Codes, findings: Evidence, decision: int) -> Goal:
        """One row's goal. Its cells are those that are observed, may change, and can affect the class."""
        layout = self._function.layout
        linked = layout.variables if self._is_complete(row) else sorted(self._query.inference.linked_in(findings))
        cells = [i for i in linked if self._may_change[i] and row[i] >= 0]
        return Goal(self._query.scorer, findings, cells, decision, self._to, self._query.rule)

    def _is_complete(self, row: Codes) -> bool:
        """Whether the row has all of f's variables."""
        return bool(self._function.layout.complete(row[:, None])[0])

    def _start(self, search: _Search, goal: Goal, margins: DecisionMargins) -> None:
        """Get a bound from f's tree, where missing values take their most helpful states, and a first answer."""
        n_changes, hint = margins.fewest_changes(search.row, self._may_change, self._deadline)
        search.lower_bound = max(1, n_changes)
        starts = [search.row]
        if hint is not None and n_changes > 0:
            if goal.is_reached_by(hint):
                search.best = hint
                return
            starts.append(hint)

        for start in starts:
            if search.proved:
                return
            climbed = climb(goal, start, self._deadline)
            if climbed is None:
                continue
            if search.best is None or goal.n_changed(climbed) < goal.n_changed(search.best):
                search.best = climbed

    def _prove_in_turn(self, searches: list[_Search], advance: Callable[[float], None]) -> None:
        """Give each search that lacks a proof an equal share of the time that is left."""
        unproved = [search for search in searches if search.goal is not None and not search.proved]
        for turn, search in enumerate(unproved):
            now = clock.now()
            seconds = (self._deadline - now) / (len(unproved) - turn)
            with contextlib.suppress(TimeoutError):
                self._prove(search, now + seconds)
                advance(1)

    def _prove(self, search: _Search, deadline: float) -> None:
        """Raise the lower bound until it meets an answer, by iterative deepening. May raise ``TimeoutError``."""
        goal = search.goal
        assert goal is not None
        must_beat_several = (
            self._to is not None and self._query.domain.n_classes > 2 and self._query.rule.threshold is None
        )
        suits_solver = self._is_complete(goal.row) and must_beat_several
        while not search.proved:
            n_changes = int(search.lower_bound)
            if suits_solver and math.comb(goal.n_moves, n_changes) > _WORTH_A_SOLVER:
                search.best = by_milp(goal, self._function, deadline)
                search.lower_bound = math.inf if search.best is None else goal.n_changed(search.best)
                continue
            changed_row = try_all(goal, n_changes, deadline)
            if changed_row is None:
                search.lower_bound += 1
            else:
                search.best = changed_row
