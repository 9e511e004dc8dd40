"""Every XOR question of a report, asked in likely contexts first."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from pgm_discrim.audit.analyze.findings import XOR_STATUS_ORDER, XorFinding
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.lookup import distinct
from pgm_discrim.errors import TooLargeError, UndecidedError
from pgm_discrim.fitting.population import Population
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.wording import counted, option
from pgm_discrim.theory.xor.finding import subsets, witness
from pgm_discrim.theory.xor.search import Box, XorAnswer, XorSearch

MAX_XOR_QUESTIONS = 2000
"""Larger XORs are not sought once they would bring one class's questions to this many. All pairs are asked about."""
_TIME_SHARES = 10
"""One question gets at most the report's time limit divided by this, to leave time for the rest."""
_PASSES = (1 / 16, 1 / 4, 1.0)
"""The portion of a question's time that each pass allows. It grows, so that hard ones do not crowd out easy ones."""
_GLANCE = 1 / 128
"""The portion in the first pass for a set that holds an open question, since it is seldom easier than that."""
_LIKELY_CELLS = 2**15
"""About how many values of f are worked out in likely contexts, for one question. More would reach rarer contexts."""
_CANDIDATES = 8
"""How many of an XOR's commonest contexts have their exact probabilities compared, at one inference each."""
_SHARE_DECIMALS = 12
"""Rows' shares are ranked to this many decimals, so that rounding errors do not order those that are equal."""

# Counted work: of one table of a new search, of one question in Python, and of one variable of an XOR that was found.
_TABLE_NANOSECONDS = 300_000.0
_QUESTION_NANOSECONDS = 50_000.0
_WITNESS_NANOSECONDS = 5_000.0


@dataclass
class _Contrast:
    """How far the questions about one class against the first have come.

    ``scopes`` are the sets of variables to ask about next, all of one size. ``open_scopes`` are those of the size
    before on which the time ran out. The ``search`` is made when it is first needed.
    """

    positive: Hashable
    scopes: list[Scope]
    search: XorSearch | None = None
    n_asked: int = 0
    open_scopes: set[Scope] = field(default_factory=set)


class _OpenQuestion(NamedTuple):
    """A question on which the first pass ran out of time, and its place in the list of findings."""

    place: int
    search: XorSearch
    scope: Scope


class XorSurvey:
    """Asks about each class against the first, within the budget.

    ``rows`` are likely ones, if any are known. ``limit`` is the whole report's budget, in seconds.
    """

    def __init__(
        self,
        f: DiscriminationFunction,
        model: Distribution | None,
        rows: Population | None,
        limit: float,
        budget: Budget,
    ) -> None:
        self._f = f
        self._model = model
        self._budget = budget
        self._seconds_per_question = limit / _TIME_SHARES
        self._blanket = f.coded.layout.variables
        self._rows = None if rows is None else self._commonest_first(rows)

    def _commonest_first(self, rows: Population) -> Population:
        """The rows, merged where they agree on the Markov blanket, the commonest first. Ties are broken at random."""
        blanket_codes, copies = distinct(rows.codes[self._blanket])
        shares = np.bincount(copies, rows.shares).astype(np.float64)
        tie_breakers = np.random.default_rng(0).random(len(shares))
        order = np.lexsort((tie_breakers, -shares.round(_SHARE_DECIMALS)))
        codes = np.zeros((len(self._f.variables), len(order)), dtype=np.int16)
        codes[self._blanket] = blanket_codes[:, order]
        return Population(codes, shares[order], rows.n_draws)

    def run(self, pairs: list[Scope]) -> tuple[tuple[XorFinding, ...], list[str]]:
        """The findings, and notes on what was not asked.

        Every allowed pair is asked about. A larger set is asked about only if none of its subsets was ruled out, since
        the subsets of an XOR are XORs too. All classes' pairs come before any larger set.
        """
        findings: list[XorFinding] = []
        open_questions: list[_OpenQuestion] = []
        notes: list[str] = []
        queue = deque(_Contrast(positive, pairs) for positive in self._f.classes[1:] if pairs)
        while queue:
            contrast = queue.popleft()
            answers = self._first_pass(contrast)
            for scope, finding in zip(contrast.scopes, answers, strict=True):
                if contrast.search is not None and _is_late(finding):
                    open_questions.append(_OpenQuestion(len(findings), contrast.search, scope))
                findings.append(finding)
            _move_to_larger_sets(contrast, answers, notes)
            if contrast.scopes:
                queue.append(contrast)

        findings = self._later_passes(findings, open_questions)
        n_late = sum(map(_is_late, findings))
        if n_late:
            notes.append(
                f"The search reached its limit on {counted(n_late, 'XOR question')}. Allow more with "
                f"{option('time_limit')}."
            )
        findings.sort(key=lambda finding: (XOR_STATUS_ORDER[finding.status], -(finding.probability or 0.0)))
        return tuple(findings), notes

    def _first_pass(self, contrast: _Contrast) -> list[XorFinding]:
        """A finding for each of the contrast's next sets of variables, each of which gets little time."""
        negative = self._f.classes[0]
        # Past the budget, a search is set up only if it is the only one, since many classes would add up.
        if contrast.search is None and (not self._budget.is_spent or len(self._f.classes) == 2):
            self._budget.count(_TABLE_NANOSECONDS * len(self._f.coded.tables))
            contrast.search = XorSearch(self._f.contrast(contrast.positive, negative))
        if contrast.search is None:
            names = self._f.coded.domain.names
            return [
                XorFinding(names(scope), contrast.positive, negative, "undecided", "time limit")
                for scope in contrast.scopes
            ]

        findings = []
        for scope in contrast.scopes:
            holds_open_question = not contrast.open_scopes.isdisjoint(combinations(scope, len(scope) - 1))
            portion = _GLANCE if holds_open_question else _PASSES[0]
            findings.append(self._ask(contrast.search, scope, portion))
        return findings

    def _later_passes(self, findings: list[XorFinding], open_questions: list[_OpenQuestion]) -> list[XorFinding]:
        """The findings after asking the open questions again, with more time in each pass.

        Once a set is ruled out, the open questions about larger sets that hold it are dropped.
        """
        kept = dict(enumerate(findings))
        for portion in _PASSES[1:]:
            for place, search, scope in open_questions:
                is_still_open = place in kept and _is_late(kept[place])
                if not is_still_open or self._budget.is_spent:
                    continue
                kept[place] = self._ask(search, scope, portion)
                if kept[place].status == "ruled out":
                    for other in open_questions:
                        if other.search is search and set(scope) < set(other.scope):
                            kept.pop(other.place, None)
        return list(kept.values())

    def _ask(self, search: XorSearch, scope: Scope, portion: float) -> XorFinding:
        """The finding for one set of variables, which is "undecided" if the time runs out or the solver fails."""
        predictors = search.f.coded.predictors
        negative, positive = search.f.classes
        question = (predictors.names(scope), positive, negative)
        budget = self._budget.at_most(self._seconds_per_question)
        budget.count(_QUESTION_NANOSECONDS)
        try:
            answers, share = self._in_likely_rows(search, scope, budget)
            if not answers:
                answers = [search.decide(scope, "auto", budget.at_most(portion * self._seconds_per_question))]
        except (TimeoutError, UndecidedError) as error:
            known = getattr(error, "known", ())
            if "raw_numbers" in known:
                return XorFinding(*question, "undecided", "raw numbers")
            return XorFinding(*question, "undecided", "solver failure" if "solver_failure" in known else "time limit")
        except TooLargeError:
            return XorFinding(*question, "undecided", "memory limit")
        if answers[0].box is None:
            return XorFinding(*question, "ruled out", answers[0].route)

        rows = np.array([answer.row for answer in answers], dtype=np.int16).T
        budget.count(_WITNESS_NANOSECONDS * len(answers) * len(self._f.variables))
        probabilities = self._context_probabilities(rows, scope)
        best = 0 if probabilities is None else int(probabilities.argmax())
        answer = answers[best]
        finding = XorFinding(*question, "found", answer.route, witness(answer, scope, predictors), share=share)
        return finding if probabilities is None else replace(finding, probability=float(probabilities[best]))

    def _in_likely_rows(self, search: XorSearch, scope: Scope, budget: Budget) -> tuple[list[XorAnswer], float | None]:
        """The XORs in the commonest contexts that have one, and the share of the rows tried whose context has one."""
        if self._rows is None or not search.allows(scope):
            return [], None
        n_tried = max(1, _LIKELY_CELLS // self._f.coded.domain.cells(scope))
        codes = self._rows.codes[:, :n_tried]
        shares = self._rows.shares[:n_tried]
        box_of_row: dict[int, Box] = {}
        for box, rows in search.boxes_at(scope, codes, budget):
            box_of_row |= dict.fromkeys(rows, box)
        xor_rows = np.array(sorted(box_of_row), dtype=np.intp)

        # Rows that differ only in the scope's variables have one context, for which the first of them stands.
        _, context_of_row = distinct(np.delete(codes[:, xor_rows], scope, axis=0))
        _, first_of_context = np.unique(context_of_row, return_index=True)
        context_shares = np.bincount(context_of_row, shares[xor_rows])
        commonest_contexts = np.argsort(-context_shares, kind="stable")[:_CANDIDATES]

        answers = []
        for row in xor_rows[first_of_context[commonest_contexts]].tolist():
            answer = search.verified(scope, box_of_row[row], codes[:, row], "likely rows")
            if answer is not None:
                answers.append(answer)
        return answers, float(shares[xor_rows].sum() / shares.sum())

    def _context_probabilities(self, rows: Codes, scope: Scope) -> Floats | None:
        """The probability of each row's context, which is its states of the blanket's variables outside the scope.

        It comes from the model, or without one from the likely rows. It is None if there are neither, or if the model
        is too large to ask.
        """
        context = [i for i in self._blanket if i not in scope]
        if self._model is not None:
            codes = np.full((len(self._model.domain), rows.shape[1]), MISSING, dtype=np.int16)
            codes[context] = rows[context]
            try:
                return np.exp(self._model.log_probability(Evidence(codes), rounded=True))
            except TooLargeError:
                return None
        if self._rows is None:
            return None
        likely_contexts = self._rows.codes[context].T
        probabilities = []
        for states in rows[context].T:
            has_context = (states == likely_contexts).all(axis=1)
            probabilities.append(self._rows.shares[has_context].sum())
        return np.array(probabilities)


def _move_to_larger_sets(contrast: _Contrast, findings: list[XorFinding], notes: list[str]) -> None:
    """Take in the findings for the contrast's sets, and replace those with the sets of one more variable.

    If these would be too many, none are left to ask about, and ``notes`` gets a sentence that says so.
    """
    answered = list(zip(contrast.scopes, findings, strict=True))
    size = len(contrast.scopes[0])
    contrast.n_asked += len(answered)
    contrast.open_scopes = {scope for scope, finding in answered if _is_late(finding)}
    contrast.scopes = []
    if contrast.search is None:
        return

    not_ruled_out = {scope for scope, finding in answered if finding.status != "ruled out"}
    candidates = subsets(contrast.search, size + 1)
    still_possible = (scope for scope in candidates if not_ruled_out.issuperset(combinations(scope, size)))
    larger_sets = list(islice(still_possible, MAX_XOR_QUESTIONS))
    if larger_sets and contrast.n_asked + len(larger_sets) >= MAX_XOR_QUESTIONS:
        notes.append(
            f"XORs of {size + 1} or more variables for {contrast.positive!r} are undecided: they would pass "
            f"{MAX_XOR_QUESTIONS:,} questions. Ask with find_xor or xor_order."
        )
    else:
        contrast.scopes = larger_sets


def _is_late(finding: XorFinding) -> bool:
    """Whether the time ran out on this question."""
    return finding.route == "time limit"
