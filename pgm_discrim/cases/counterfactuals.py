"""The fewest changes to a row that alter its decision."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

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
    wanted = None if to is None else query.domain.code(query.domain.target, to)
    finder = ChangeFinder(query, query.scope(() if fixed is None else fixed), wanted, deadline)
    blocks = []

    def decide(block: Evidence) -> Ints:
        blocks.append(block)
        return query.rule(query.scores(block))

    decisions = query.map(decide, "They have no decision to change", show_progress=False)
    evidence = Evidence.joined(blocks)
    firsts, copies = first_of_each(evidence.fingerprints())
    with progress_bar(len(firsts), show_progress) as bar, bar.block(len(firsts)):
        changed, picks, proved = finder.changes(evidence.take(firsts), decisions[firsts])
    changed, picks, proved = changed[:, copies], picks[copies], proved[copies]
    differs = changed != evidence.codes
    return Counterfactuals(
        _with_changes(query.rows, changed, differs),
        query.decisions(picks),
        query.series(differs.sum(axis=0), "n_changed", "Int64").mask(picks < 0),
        query.series(proved, "proved"),
    )


def _with_changes(rows: Rows, codes: Codes, differs: Mask) -> pd.DataFrame:
    """A copy of the user's table with the states of ``codes`` in the cells that differ."""
    table = rows.frame.copy()
    for i, j in rows.places.items():
        if differs[i].any():
            column = table.iloc[:, j].reset_index(drop=True)
            as_numbers = pd.api.types.is_numeric_dtype(column.dropna().infer_objects())
            table.isetitem(j, with_states(column, differs[i], codes[i], rows.domain, i, as_numbers).array)
    return table


@dataclass
class _Search:
    """One row's state: the ``best`` changed row so far, and that no fewer than ``least`` changes can do."""

    row: Codes
    goal: Goal | None = None
    best: Codes | None = None
    least: float = 1

    @property
    def proved(self) -> bool:
        if self.goal is None:
            return self.best is not None
        return self.least >= (len(self.goal.cells) + 1 if self.best is None else self.goal.n_changed(self.best))


class ChangeFinder:
    """Finds the fewest changes, outside the ``fixed`` predictors, that give encoded rows ``to`` or another class."""

    def __init__(self, query: CaseQuery, fixed: list[int], to: int | None, deadline: float) -> None:
        self.query, self.function, self.to, self.deadline = query, query.function, to, deadline
        self.free = np.ones(len(query.domain), dtype=bool)
        self.free[[query.domain.target, *fixed]] = False

    def changes(self, evidence: Evidence, picks: Ints) -> tuple[Codes, Ints, Mask]:
        """For rows with the decisions ``picks``: the changed rows, their decisions or -1, and which are proved."""
        with counting_rows() as advance:
            searches = self._solve(evidence, picks, advance)
        changed = np.array([search.row if search.best is None else search.best for search in searches], dtype=np.int16)
        changed = np.ascontiguousarray(changed.reshape(len(searches), len(evidence.codes)).T)
        solved, proved = [search.best is not None for search in searches], [search.proved for search in searches]
        decisions = np.where(solved, self.query.rule(self.query.scorer.class_scores(evidence.with_codes(changed))), -1)
        return changed, decisions, np.array(proved, dtype=bool)

    def _solve(self, evidence: Evidence, picks: Ints, advance: Callable[[float], None]) -> list[_Search]:
        """A quick answer for every row, and then proofs for those that lack one, with equal shares of the time."""
        codes = evidence.codes
        searches = [_Search(row) for row in np.ascontiguousarray(codes.T)]
        for decision in np.unique(picks[picks >= 0]).tolist():
            rows = np.flatnonzero(picks == decision)
            if decision == self.to:
                for r in rows:
                    searches[r].best = searches[r].row
                continue
            margins_over = self.query.margin_tree.against(decision, self.query.rule, self.to)
            hopeless = margins_over.settled(np.where(self.free[:, None], np.int16(MISSING), codes[:, rows]))
            for r, none in zip(rows, hopeless, strict=True):
                self._start(searches[r], evidence.row(r), decision, None if none else margins_over)
                advance(searches[r].proved)
        for _ in range(2):  # The second round gets the time that quick proofs left over.
            waiting = [search for search in searches if search.goal is not None and not search.proved]
            for turn, search in enumerate(waiting):
                now = clock.now()
                with contextlib.suppress(TimeoutError):
                    self._prove(search, now + (self.deadline - now) / (len(waiting) - turn))
                    advance(1)
        return searches

    def _start(self, search: _Search, findings: Evidence, decision: int, margins_over: DecisionMargins | None) -> None:
        """Get a bound from f's tree, where missing values take their most helpful states, and a first answer."""
        row = search.row
        complete = bool(self.function.layout.complete(row[:, None])[0])
        linked = self.function.layout.variables if complete else sorted(self.query.inference.linked_in(findings))
        cells = [i for i in linked if self.free[i] and row[i] >= 0]
        search.goal = goal = Goal(self.query.scorer, findings, cells, decision, self.to, self.query.rule)
        if margins_over is None:
            search.least = math.inf
            return
        least, hint = margins_over.fewest_changes(row, self.free, self.deadline)
        search.least = max(1, least)
        if hint is not None and least and goal.reached(hint):
            search.best = hint
            return
        for start in [row, *([hint] if hint is not None and least else [])]:
            found = None if search.proved else climb(goal, start, self.deadline)
            if found is not None and (search.best is None or goal.n_changed(found) < goal.n_changed(search.best)):
                search.best = found

    def _prove(self, search: _Search, deadline: float) -> None:
        goal = search.goal
        assert goal is not None
        complete = self.function.layout.complete(goal.row[:, None])[0]
        several = self.to is not None and self.query.domain.n_classes > 2 and self.query.rule.threshold is None
        while not search.proved:
            if complete and several and math.comb(goal.moves.shape[1], int(search.least)) > _WORTH_A_SOLVER:
                search.best = by_milp(goal, self.function, deadline)
                search.least = math.inf if search.best is None else goal.n_changed(search.best)
            elif (found := try_all(goal, int(search.least), deadline)) is not None:
                search.best = found
            else:
                search.least += 1
