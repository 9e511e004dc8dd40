"""What a case report says, as data, and how that is gathered."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgm_discrim.cases.counterfactuals import ChangeFinder
from pgm_discrim.cases.information import mutual_information
from pgm_discrim.cases.reasons import UNPROVED, ReasonFinder
from pgm_discrim.cases.report.trust import NetworkParts, conflict
from pgm_discrim.cases.same_decision import Stability
from pgm_discrim.cases.shapley import CoalitionValue, Shapley
from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.errors import TooLargeError
from pgm_discrim.model.case_query import CaseQuery
from pgm_discrim.render.one_row import findings_of, substitutions
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Floats, Ints, softmax

_TOL = 0.01  # The standard error aimed for in sampled figures: one percentage point.
_SHARE_OF_SAMPLING = 0.25  # Of the time limit, for sampling the Shapley values.
_SHARE_OF_CHANGE = 0.25  # Of the time limit, for seeking and proving the smallest change.


@dataclass
class CaseFacts:
    """One row's answers. ``CaseReport.to_dict`` describes them. A part that was too large to work out stays None."""

    target: Hashable
    threshold: float | None
    findings: dict[Hashable, Any]
    gaps: list[Hashable]
    place: str | None = None
    threshold_class: Hashable | None = None
    ruled_out: bool = False
    decision: Hashable | None = None
    classes: list[dict[str, Any]] = field(default_factory=list)
    pushes: dict[str, Any] | None = None
    settled: bool | None = None
    same_decision: dict[str, Any] | None = None
    next_tests: list[dict[str, Any]] | None = None
    reason: list[Hashable] | None = None
    change: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    uncertain: Sequence[Hashable] = ()
    conflict: dict[str, Any] | None = None
    interval: dict[str, Any] | None = None
    entries: list[dict[str, Any]] | None = None
    labels: Mapping[Hashable, str] | None = None
    tests_are_known: bool = True


class Case:
    """One row, encoded once, and the answers to each question about it."""

    def __init__(self, query: CaseQuery, network: NetworkParts | None, mandatory: Sequence[Hashable]) -> None:
        self._mandatory = mandatory
        self._row = query.one_row()
        self._network = network
        _ = query.inference, query.model  # Each refuses a subject that lacks it.
        self._query, self._domain, self._names = query, query.domain, query.domain.predictors.variables

    def facts(self, variables: Any, fixed: Any, seconds: float, seed: int) -> CaseFacts:
        """Ask every question. ``variables`` can be observed next, and ``fixed`` cannot change."""
        domain, query, seen = self._domain, self._query, self._row.codes[:, 0] >= 0
        testable, fixed = (
            [i for i in query.scope(variables) if not seen[i]],
            query.scope(() if fixed is None else fixed),
        )
        findings = findings_of(query.rows, self._row)
        missing = [name for name in self._names if name not in findings]
        facts = CaseFacts(domain.target_name, query.rule.threshold, findings, missing)
        facts.threshold_class = query.rule.attrs.get("threshold_class")
        facts.place = query.rows.place(0) if query.rows.frame.index.name else None
        facts.notes += substitutions(query.rows, self._row)
        facts.uncertain = domain.names(np.flatnonzero(self._row.has_potential))
        scores = query.scorer.class_scores(Evidence.joined([self._row, Evidence.blank(len(domain))]))
        picks, (posterior, prior) = query.rule(scores)[:1], _probabilities(scores).T
        if (pick := int(picks[0])) < 0:
            facts.ruled_out = True
            warn_of_impossible(1, "It has no decision")
            return facts
        facts.decision = domain.classes[pick]
        facts.classes = [
            {"class": domain.classes[k], "probability": float(posterior[k]), "prior": float(prior[k])}
            for k in np.argsort(-posterior, kind="stable")
        ]
        with _noting(facts, "The findings' contributions"):
            if query.inference.rules_out(self._row):
                warn_of_impossible(1, "Its decision rests on the tables that its missing values link to the class")
            else:
                facts.pushes = self._contributions(pick, scores[:, :1], seconds * _SHARE_OF_SAMPLING, seed)
            facts.ruled_out = facts.pushes is None
        with _noting(facts, "The reason"):
            settled, cells = (finder := ReasonFinder(query)).reasons(self._row, picks)
            facts.settled = bool(settled[0])
            facts.reason = [self._names[i] for i in np.flatnonzero(cells)] if facts.settled else None
            facts.notes += [f"For the reason, {UNPROVED}"] * finder.n_unproved
        with _noting(facts, "The chance that the decision stands"):
            chance, error = Stability(query, query.inference, set(testable), _TOL, seed).of_block(self._row)[:, 0]
            facts.same_decision = {"probability": float(chance), "standard_error": float(error)}
            facts.same_decision["variables"] = list(domain.names(testable))
        with _noting(facts, "The best next tests"):
            facts.next_tests = self._next_tests(testable, posterior)
        with _noting(facts, "The smallest change"):
            facts.change = self._change(picks, fixed, seconds * _SHARE_OF_CHANGE)
        with suppress(TooLargeError):
            facts.conflict = conflict(query, self._row, seconds)
        with suppress(TooLargeError):
            if self._network is not None:
                facts.interval = self._network.interval(query, self._row, pick, seconds, seed)
                facts.entries = self._network.entries(query, self._row, posterior, pick, seconds)
        return facts

    def _contributions(self, pick: int, scores: Floats, seconds: float, seed: int) -> dict[str, Any] | None:
        payoff = CoalitionValue(pick, [k for k in range(len(scores)) if k != pick], "probability")
        shapley = Shapley(self._query, payoff, _TOL, seed, seconds)
        values, error = shapley.of_row(self._row, float(payoff(scores)[0]))
        if np.isnan(values).any():
            warn_of_impossible(1, "Its findings have no contributions")
            return None
        has_finding = self._row.has_finding[:, 0]
        ranked = [i for i in np.argsort(-np.abs(values), kind="stable") if has_finding[i]]
        entries = [{"variable": self._names[i], "push": float(values[i])} for i in ranked]
        return {"values": entries, "standard_error": error}

    def _next_tests(self, testable: list[int], posterior: Floats) -> list[dict[str, Any]]:
        entropy = float(-posterior[posterior > 0] @ np.log(posterior[posterior > 0]))
        nats = mutual_information(self._query.inference, self._row, posterior[:, None])[:, 0].tolist()
        tests = []
        for i in sorted(testable, key=lambda i: (self._names[i] not in self._mandatory, -nats[i])):
            share = min(1.0, nats[i] / entropy) if entropy > 0 else 0.0
            test = {"variable": self._names[i], "nats": nats[i], "share": share}
            if self._names[i] in self._mandatory:
                tests.append(test | {"mandatory": True})
            elif share > 0:
                tests.append(test)
        return tests

    def _change(self, picks: Ints, fixed: list[int], seconds: float) -> dict[str, Any]:
        query, states = self._query, self._domain.states
        codes, (pick,), (proved,) = ChangeFinder(query, fixed, None, clock.now() + seconds).changes(self._row, picks)
        cells = [
            {"variable": self._names[i], "to": states[i][codes[i, 0]]} for i in np.flatnonzero(codes != self._row.codes)
        ]
        change: dict[str, Any] = {"cells": cells, "decision": None, "probability": None, "ruled_out": False}
        if cells:
            changed = self._row.with_codes(codes)
            probability = float(_probabilities(query.scorer.class_scores(changed))[pick, 0])
            change.update(decision=self._domain.classes[pick], probability=probability)
            change["ruled_out"] = query.inference.rules_out(changed)
        return {**change, "proved": bool(proved), "fixed": list(self._domain.names(fixed))}


def _probabilities(scores: Floats) -> Floats:
    """``softmax``, in which only a class that is ruled out gets zero. One too unlikely for a float gets the least."""
    return np.where(scores > -np.inf, np.maximum(softmax(scores), math.ulp(0.0)), 0.0)


@contextmanager
def _noting(facts: CaseFacts, part: str) -> Iterator[None]:
    """Leave a note in place of a part that is too large to work out, so that the other parts still come."""
    try:
        yield
    except TooLargeError as error:
        facts.notes.append(f"{part} could not be worked out. {error}")
