"""The fewest changes to a row that alter its decision."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.cases.change_search import Goal, by_milp, climb, try_all
from pgm_discrim.cases.discrete_case import DiscreteCase
from pgm_discrim.cases.nearest_numbers import nearest_numbers
from pgm_discrim.cases.number_line import number_lines
from pgm_discrim.core.imputation import with_cells, with_states
from pgm_discrim.inference import DecisionMargins, MarginTree
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, first_of_each
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.progress import counting_rows, progress_bar
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible

_WORTH_A_SOLVER = 2**16  # With more sets of changes than this to try, an integer programme is quicker.
_CELL_NANOSECONDS = 1.5  # The counted work of copying and looking up one cell of a row, for one class.
_PROOF_ROUNDS = 2  # The second round gets the time that quick proofs left over.
# Log-odds by which a changed number passes the decision's boundary, where it can. A score with round coefficients has
# its ties at round numbers, and which way those go depends on the order of a sum.
_CLEAR_MARGIN = 1e-9


@public
@dataclass(frozen=True, eq=False)
class Counterfactuals:
    """The answer of ``counterfactual``. Each part has the data's index.

    Attributes
    ----------
    rows
        A copy of the data with the changes made. A numeric column that is binned gets a number inside the new bin.
        One with a curve or a density gets a round number that is just far enough from the row's own.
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

    A number with a curve or a density changes to the nearest one that will do, rounded to three digits or as many more
    as it takes. It stays within the training range, if that is known. A density's numbers are searched on a grid, and
    so are a curve's with ``to`` or a threshold among more than two classes. Then only a single change is ``proved``.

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
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="bronc")
    >>> change = pgd.counterfactual(model, {"smoke": "yes", "dysp": "yes"}, fixed=["smoke"])
    >>> change.rows.iloc[0].to_dict(), change.decision.item(), change.proved.item()
    ({'smoke': 'yes', 'dysp': 'no'}, 'no', True)
    """
    budget = Budget.timed(require_number("time_limit", time_limit))
    query = CaseQuery("counterfactual", subject_of(model, target), data, on_unknown, threshold, positive)
    wanted_class = None if to is None else query.domain.code(query.domain.target, to)
    fixed_predictors = query.scope(() if fixed is None else fixed)
    finder = ChangeFinder(query, fixed_predictors, wanted_class, budget)

    # All the blocks are kept, since the rows share one time limit.
    blocks = []

    def decide(block: Evidence) -> Ints:
        blocks.append(block)
        return query.rule(query.scores(block))

    decisions = query.map(decide, "They have no decision to change", show_progress=False)
    evidence = Evidence.joined(blocks)
    firsts, copies = first_of_each(evidence.fingerprints())
    with progress_bar(len(firsts), show_progress) as bar, bar.block(len(firsts)):
        changes = finder.changes(evidence.take(firsts), decisions[firsts], firsts)

    new_decisions = changes.decisions[copies]
    is_changed = changes.is_changed[:, copies]
    new_numbers = {i: numbers[copies] for i, numbers in changes.numbers.items()}
    return Counterfactuals(
        rows=_with_changes(query.rows, changes.rows.codes[:, copies], new_numbers, is_changed),
        decision=query.decisions(new_decisions),
        n_changed=query.series(is_changed.sum(axis=0), "n_changed", "Int64").mask(new_decisions < 0),
        proved=query.series(changes.proved[copies], "proved"),
    )


def _with_changes(rows: Rows, codes: Codes, numbers: Mapping[int, Floats], is_changed: Mask) -> pd.DataFrame:
    """A copy of the user's table, with the ``numbers``, or else the states of ``codes``, in the changed cells."""
    table = rows.frame.copy()
    for variable, place in rows.places.items():
        if is_changed[variable].any():
            column = table.iloc[:, place].reset_index(drop=True)
            if variable in numbers:
                column = with_cells(column, is_changed[variable], numbers[variable][is_changed[variable]])
            else:
                as_numbers = pd.api.types.is_numeric_dtype(column.dropna().infer_objects())
                column = with_states(column, is_changed[variable], codes[variable], rows.domain, variable, as_numbers)
            table.isetitem(place, column.array)
    return table


class ChangedRows(NamedTuple):
    """The answer of ``ChangeFinder``. Where no change was found, a row is as it was and its decision is -1.

    Attributes
    ----------
    rows
        The rows with the changes made.
    is_changed
        Shaped (variables, rows). A number may change within its bin.
    numbers
        For each variable with a curve or a density, its number in each row that changes it, and otherwise NaN.
    decisions
        The class of each changed row.
    proved
        Whether no smaller change exists; or where none was found, whether none exists at all.
    """

    rows: Evidence
    is_changed: Mask
    numbers: dict[int, Floats]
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
    case
        For a row with curves or densities, the states that ``row``, ``goal`` and ``best`` are on.
    is_exhaustive
        Whether those states are known to do all that any numbers can.
    """

    row: Codes
    goal: Goal | None = None
    best: Codes | None = None
    lower_bound: float = 1
    case: DiscreteCase | None = None
    is_exhaustive: bool = True

    @property
    def proved(self) -> bool:
        if self.goal is None:
            return self.best is not None
        if self.best is None:
            return self.lower_bound > len(self.goal.cells)
        return self.lower_bound >= self.goal.n_changed(self.best)

    @property
    def is_proved_for_all_numbers(self) -> bool:
        if self.is_exhaustive:
            return self.proved
        return self.best is not None and np.count_nonzero(self.best != self.row) == 1


class ChangeFinder:
    """Finds the fewest changes, outside the ``fixed`` predictors, that give encoded rows ``to`` or another class."""

    def __init__(self, query: CaseQuery, fixed: list[int], to: int | None, budget: Budget) -> None:
        self._query = query
        self._function = query.function
        self._to = to
        self._budget = budget
        self._may_change = np.ones(len(query.domain), dtype=bool)
        self._may_change[[query.domain.target, *fixed]] = False
        self._lines = number_lines(query.domain)
        self._own_numbers = {i: query.rows.numbers(i) for i in self._lines}

    def changes(self, evidence: Evidence, decisions: Ints, places: Ints) -> ChangedRows:
        """The smallest changes that are found in time, for rows that now have these ``decisions``.

        ``places`` says which of the query's rows they are.
        """
        with counting_rows() as advance:
            searches = self._quick_answers(evidence, decisions, places, advance)
            for _ in range(_PROOF_ROUNDS):
                self._prove_in_turn(searches, advance)

        rows = np.array([search.row if search.best is None else search.best for search in searches], dtype=np.int16)
        codes = np.ascontiguousarray(rows.reshape(len(searches), len(evidence.codes)).T)
        numbers = {i: np.full(len(searches), np.nan) for i in self._lines}
        if self._lines and searches:
            changed_rows, is_changed = self._with_nearest_numbers(searches, evidence, places, numbers)
        else:
            changed_rows = evidence.with_codes(codes)
            is_changed = codes != evidence.codes

        is_solved = [search.best is not None for search in searches]
        new_decisions = np.where(is_solved, self._query.rule(self._query.scorer.class_scores(changed_rows)), -1)
        proved = np.array([search.is_proved_for_all_numbers for search in searches], dtype=bool)
        return ChangedRows(changed_rows, is_changed, numbers, new_decisions, proved)

    def _with_nearest_numbers(
        self, searches: list[_Search], evidence: Evidence, places: Ints, numbers: dict[int, Floats]
    ) -> tuple[Evidence, Mask]:
        """The searches' best rows with their numbers moved back as far as they can be, and which cells are changed.

        The changed numbers are written into ``numbers``.
        """
        rows = []
        is_changed = np.zeros(evidence.codes.shape, dtype=bool)
        for r, search in enumerate(searches):
            if search.case is None or search.goal is None or search.best is None:
                rows.append(evidence.row(r))
                continue
            own_numbers = {i: float(column[places[r]]) for i, column in self._own_numbers.items()}
            row = search.case.real_rows(search.best[:, None])
            reaches_goal = partial(self._reaches, search.goal, _CLEAR_MARGIN)
            if not reaches_goal(row)[0]:
                reaches_goal = partial(self._reaches, search.goal, 0.0)
            far_numbers = search.case.new_numbers(search.best)
            starts = {i: self._lines[i].nearest_to(own_numbers[i], int(evidence.codes[i, r])) for i in far_numbers}
            row, new_numbers = nearest_numbers(row, far_numbers, starts, self._lines, reaches_goal)
            rows.append(row)
            is_changed[:, r] = search.best != search.row
            for i, number in new_numbers.items():
                numbers[i][r] = number
                is_changed[i, r] = number != own_numbers[i]
        return Evidence.joined(rows), is_changed

    def _reaches(self, goal: Goal, margin: float, rows: Evidence) -> Mask:
        """Which rows, on the model's own states, reach the goal even if any one class's score gains ``margin``."""
        scores = self._query.scorer.class_scores(rows)
        gains = margin * np.eye(len(scores))
        return np.asarray(np.all([goal.outcomes(scores + gain[:, None]).reached for gain in gains], axis=0))

    def _quick_answers(
        self, evidence: Evidence, decisions: Ints, places: Ints, advance: Callable[[float], None]
    ) -> list[_Search]:
        """A search for each row, with a lower bound and, if one comes easily, a first answer."""
        searches = [_Search(row) for row in np.ascontiguousarray(evidence.codes.T)]
        for decision in np.unique(decisions[decisions >= 0]).tolist():
            rows = np.flatnonzero(decisions == decision)
            if decision == self._to:
                for r in rows:
                    searches[r].best = searches[r].row
                continue

            if self._lines:
                for r in rows:
                    searches[r] = self._search_on_numbers(evidence.row(r), decision, places[r])
                    advance(searches[r].proved)
                continue

            margins = self._query.margin_tree.against(decision, self._query.rule, self._to)
            only_fixed_cells = np.where(self._may_change[:, None], np.int16(MISSING), evidence.codes[:, rows])
            for r, is_hopeless in zip(rows, margins.settled(only_fixed_cells), strict=True):
                search = searches[r]
                search.goal = self._goal(evidence.row(r), decision)
                if is_hopeless:
                    search.lower_bound = math.inf
                else:
                    self._start(search, search.goal, margins)
                advance(search.proved)
        return searches

    def _search_on_numbers(self, findings: Evidence, decision: int, place: int) -> _Search:
        """Begin one row's search, among a few numbers for each curve and density that may change."""
        rule = self._query.rule
        goal = self._goal(findings, decision)
        # A curve's extremes are best if it is enough that one class overtakes one other.
        is_one_race = rule.is_pairwise and (self._to is None or self._query.domain.n_classes == 2)
        offered = {}
        is_exhaustive = True
        for i in self._lines.keys() & goal.cells:
            line = self._lines[i]
            if line.curve is not None and is_one_race:
                offered[i] = line.extremes
            else:
                offered[i] = line.states_at(line.spread(np.nan_to_num(self._own_numbers[i][place])))
                is_exhaustive = False

        case = DiscreteCase(self._query.scorer, self._function, findings, self._lines, offered)
        goal = replace(goal, scorer=case, findings=case.row)
        search = _Search(goal.row, goal, case=case, is_exhaustive=is_exhaustive and not case.has_vast_number)
        margins = MarginTree(case.function).against(decision, rule, self._to)
        only_fixed_cells = np.where(self._may_change[:, None], np.int16(MISSING), case.row.codes)
        if margins.settled(only_fixed_cells)[0]:
            search.lower_bound = math.inf
        else:
            self._start(search, goal, margins)
        return search

    def _goal(self, findings: Evidence, decision: int) -> Goal:
        """One row's goal. Its cells are those that are observed, may change, and can affect the class."""
        row = findings.codes[:, 0]
        layout = self._function.layout
        linked = layout.variables if self._is_complete(row) else sorted(self._query.inference.linked_in(findings))
        cells = [i for i in linked if self._may_change[i] and row[i] >= 0]
        nanoseconds = _CELL_NANOSECONDS * len(row) * self._query.domain.n_classes
        if not self._is_complete(row):
            nanoseconds += self._query.inference.nanoseconds(findings)
        return Goal(self._query.scorer, findings, cells, decision, self._to, self._query.rule, nanoseconds)

    def _is_complete(self, row: Codes) -> bool:
        """Whether the row has all of f's variables."""
        return bool(self._function.layout.complete(row[:, None])[0])

    def _start(self, search: _Search, goal: Goal, margins: DecisionMargins) -> None:
        """Get a bound from f's tree, where missing values take their most helpful states, and a first answer."""
        n_changes, hint = margins.fewest_changes(search.row, self._may_change, self._budget)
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
            climbed = climb(goal, start, self._budget)
            if climbed is None:
                continue
            if search.best is None or goal.n_changed(climbed) < goal.n_changed(search.best):
                search.best = climbed

    def _prove_in_turn(self, searches: list[_Search], advance: Callable[[float], None]) -> None:
        """Give each search that lacks a proof an equal share of the budget that is left."""
        unproved = [search for search in searches if search.goal is not None and not search.proved]
        for turn, search in enumerate(unproved):
            with contextlib.suppress(TimeoutError):
                self._prove(search, self._budget.share(1 / (len(unproved) - turn)))
                advance(1)

    def _prove(self, search: _Search, budget: Budget) -> None:
        """Raise the lower bound until it meets an answer, by iterative deepening. May raise ``TimeoutError``."""
        goal = search.goal
        assert goal is not None
        must_beat_several = (
            self._to is not None and self._query.domain.n_classes > 2 and self._query.rule.threshold is None
        )
        suits_solver = self._is_complete(goal.row) and must_beat_several
        function = self._function if search.case is None else search.case.function
        while not search.proved:
            n_changes = int(search.lower_bound)
            if suits_solver and math.comb(goal.n_moves, n_changes) > _WORTH_A_SOLVER:
                search.best = by_milp(goal, function, budget)
                search.lower_bound = math.inf if search.best is None else goal.n_changed(search.best)
                continue
            changed_row = try_all(goal, n_changes, budget)
            if changed_row is None:
                search.lower_bound += 1
            else:
                search.best = changed_row
