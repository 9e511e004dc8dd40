"""Every XOR question of a report, asked in likely contexts first."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from pgm_discrim.audit.analyze.findings import XorFinding
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.lookup import distinct
from pgm_discrim.errors import TooLargeError, UndecidedError
from pgm_discrim.fitting.population import Population
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.wording import counted, option
from pgm_discrim.theory.xor.finding import subsets, witness
from pgm_discrim.theory.xor.search import Box, XorAnswer, XorSearch

MAX_XOR_QUESTIONS = 2000
"""Larger XORs are not sought once they would bring one class's questions to this many. All pairs are asked about."""
_TIME_SHARES = 10  # One question gets at most the report's time limit divided by this, to leave time for the rest.
_PASSES = (1 / 16, 1 / 4, 1.0)  # The share of that in each pass, so that hard questions do not crowd out easy ones.
_GLANCE = 1 / 128
_LIKELY_CELLS = 2**15  # About how many values of f are worked out in likely contexts, for one question.
_CANDIDATES = 8  # The commonest contexts of an XOR, whose exact probabilities are compared.
_ORDER = {"found": 0, "undecided": 1, "ruled out": 2}


class XorSurvey:
    """Asks about each class against the first, until the deadline. ``rows`` are likely ones, if any are known."""

    def __init__(
        self,
        f: DiscriminationFunction,
        model: Distribution | None,
        rows: Population | None,
        limit: float,
        deadline: float,
    ) -> None:
        self._f, self._model, self._deadline, self._longest = f, model, deadline, limit / _TIME_SHARES
        self._blanket, self._rows = f.coded.layout.variables, rows
        if rows is not None:  # Only the blanket matters. Ties among the commonest are broken at random.
            codes, copies = distinct(rows.codes[self._blanket])
            shares = np.bincount(copies, rows.shares).astype(np.float64)
            order = np.lexsort((np.random.default_rng(0).random(len(shares)), -shares.round(12)))
            whole = np.zeros((len(f.variables), len(order)), dtype=np.int16)
            whole[self._blanket] = codes[:, order]
            self._rows = Population(whole, shares[order], rows.n_draws)

    def run(self, pairs: list[Scope]) -> tuple[tuple[XorFinding, ...], list[str]]:
        """The findings, and notes on what was not asked.

        Every allowed pair is asked about. A larger set is asked about only if none of its subsets was ruled out, since
        the subsets of an XOR are XORs too. All classes' pairs come before any larger set.
        """
        negative, *positives = self._f.classes
        findings: list[XorFinding] = []
        waiting: list[tuple[int, XorSearch, Scope]] = []
        notes, searches = [], dict.fromkeys(positives if pairs else ())
        asked, questions = dict.fromkeys(searches, 0), dict.fromkeys(searches, pairs)
        open_: dict[Hashable, set[Scope]] = {positive: set() for positive in searches}
        while questions:
            for positive, scopes in list(questions.items()):
                if searches[positive] is None and (clock.now() < self._deadline or len(positives) == 1):
                    searches[positive] = XorSearch(self._f.contrast(positive, negative))
                search, order = searches[positive], len(scopes[0]) + 1
                unasked = (
                    XorFinding(self._f.coded.domain.names(s), positive, negative, "undecided", "time limit")
                    for s in scopes
                )
                answers = list(unasked)
                for n, s in enumerate(scopes):
                    if search is None:
                        break
                    # A set that holds an open question is seldom easier, so it gets only a glance at first.
                    portion = _GLANCE if not open_[positive].isdisjoint(combinations(s, len(s) - 1)) else _PASSES[0]
                    answers[n] = self._ask(search, s, portion)
                open_[positive] = {s for s, answer in zip(scopes, answers, strict=True) if _is_late(answer)}
                if search is not None:
                    waiting += [(len(findings) + n, search, s) for n, s in enumerate(scopes) if _is_late(answers[n])]
                findings += answers
                asked[positive] += len(scopes)
                standing = {s for s, answer in zip(scopes, answers, strict=True) if answer.status != "ruled out"}
                larger = (
                    s
                    for s in (subsets(search, order) if search else ())
                    if standing.issuperset(combinations(s, order - 1))
                )
                questions[positive] = list(islice(larger, MAX_XOR_QUESTIONS))
                if questions[positive] and asked[positive] + len(questions[positive]) >= MAX_XOR_QUESTIONS:
                    notes.append(
                        f"XORs of {order} or more variables for {positive!r} are undecided: they would pass "
                        f"{MAX_XOR_QUESTIONS:,} questions. Ask with find_xor or xor_order."
                    )
                    questions[positive] = []
                if not questions[positive]:
                    del questions[positive], searches[positive]
        findings = self._asked_again(findings, waiting)
        if late := sum(map(_is_late, findings)):
            notes.append(
                f"The time ran out on {counted(late, 'XOR question')}. Allow more with {option('time_limit')}."
            )
        return tuple(sorted(findings, key=lambda x: (_ORDER[x.status], -(x.probability or 0.0)))), notes

    def _asked_again(self, findings: list[XorFinding], waiting: list[tuple[int, XorSearch, Scope]]) -> list[XorFinding]:
        """The findings after the later passes, less the open questions that hold a set which those ruled out."""
        kept = dict(enumerate(findings))
        for portion in _PASSES[1:]:
            for place, search, scope in waiting:
                if place in kept and _is_late(kept[place]) and clock.now() < self._deadline:
                    kept[place] = self._ask(search, scope, portion)
                    for other, own, larger in waiting if kept[place].status == "ruled out" else ():
                        if own is search and set(scope) < set(larger):
                            kept.pop(other, None)
        return list(kept.values())

    def _ask(self, search: XorSearch, scope: Scope, portion: float) -> XorFinding:
        """The finding for one set of variables, which is "undecided" if the time runs out or the solver fails."""
        domain, (negative, positive) = search.f.coded.predictors, search.f.classes
        question, end = (domain.names(scope), positive, negative), min(self._deadline, clock.now() + self._longest)
        try:
            answers, share = self._in_likely_rows(search, scope, end)
            seconds = min(max(0.0, end - clock.now()), portion * self._longest)
            answers = answers or [search.decide(scope, "auto", seconds)]
        except (TimeoutError, UndecidedError) as error:
            failed = "solver_failure" in getattr(error, "known", ())
            return XorFinding(*question, "undecided", "solver failure" if failed else "time limit")
        except TooLargeError:
            return XorFinding(*question, "undecided", "memory limit")
        if answers[0].box is None:
            return XorFinding(*question, "ruled out", answers[0].route)
        chances = self._probabilities(np.array([answer.row for answer in answers], dtype=np.int16).T, scope)
        best = 0 if chances is None else int(chances.argmax())
        finding = XorFinding(
            *question, "found", answers[best].route, witness(answers[best], scope, domain), share=share
        )
        return finding if chances is None else replace(finding, probability=float(chances[best]))

    def _in_likely_rows(self, search: XorSearch, scope: Scope, end: float) -> tuple[list[XorAnswer], float | None]:
        """The XORs in the commonest contexts that have one, and the share of the rows tried that are in those."""
        if self._rows is None or not search.allows(scope):
            return [], None
        clock.check_deadline(end)
        n = max(1, _LIKELY_CELLS // self._f.coded.domain.cells(scope))
        codes, shares = self._rows.codes[:, :n], self._rows.shares[:n]
        boxes: dict[int, Box] = {}
        for box, rows in search.boxes_at(scope, codes, end):
            boxes |= dict.fromkeys(rows, box)
        hits = np.array(sorted(boxes), dtype=np.intp)
        _, copies = distinct(np.delete(codes[:, hits], scope, axis=0))
        commonest = hits[
            np.unique(copies, return_index=True)[1][np.argsort(-np.bincount(copies, shares[hits]), kind="stable")]
        ]
        answers = (
            search.verified(scope, boxes[row], codes[:, row], "likely rows") for row in commonest[:_CANDIDATES].tolist()
        )
        return list(filter(None, answers)), float(shares[hits].sum() / shares.sum())

    def _probabilities(self, rows: Codes, scope: Scope) -> Floats | None:
        """The probability of each row's context: its states of the blanket's other variables."""
        context = [i for i in self._blanket if i not in scope]
        if self._model is not None:
            codes = np.full((len(self._model.domain), rows.shape[1]), -1, dtype=np.int16)
            codes[context] = rows[context]
            with contextlib.suppress(TooLargeError):
                return np.exp(self._model.log_probability(Evidence(codes), rounded=True))
        elif self._rows is not None:
            return np.array(
                [self._rows.shares[(row == self._rows.codes[context].T).all(axis=1)].sum() for row in rows[context].T]
            )
        return None


def _is_late(finding: XorFinding) -> bool:
    return finding.route == "time limit"
