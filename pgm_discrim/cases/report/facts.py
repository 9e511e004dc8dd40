"""What a case report says, as data, and how that is gathered."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgm_discrim.cases.counterfactuals import ChangedRows, ChangeFinder
from pgm_discrim.cases.information import mutual_information
from pgm_discrim.cases.reasons import ReasonFinder
from pgm_discrim.cases.report.trust import NetworkParts, conflict
from pgm_discrim.cases.same_decision import Stability
from pgm_discrim.cases.shapley import CoalitionValue, Shapley
from pgm_discrim.core.decisions import warn_of_impossible
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.model.case_query import CaseQuery, numbers_among, require_bins
from pgm_discrim.render.one_row import findings_of, substitutions, valued_on_bins
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.measurements import training_range
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats, Ints, largest_first, softmax
from pgm_discrim.support.budget import Budget, report_budget

_USUAL_SECONDS = 2.0  # About how long the counted work of a report takes.
_TOL = 0.01  # The standard error aimed for in sampled figures: one percentage point.
_NOISE = 1e-14  # What rounding may leave in a contribution, or in the nats of a test.
_SHARE_OF_SAMPLING = 0.25  # The share of the time limit for sampling the Shapley values.
_SHARE_OF_CHANGE = 0.25  # The share of the time limit for seeking and proving the smallest change.


@dataclass
class CaseFacts:
    """One row's answers. ``CaseReport.to_dict`` describes them. A part that was too large to work out stays None.

    ``numbers`` names the predictors that have curves or densities.
    """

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
    numbers: Sequence[Hashable] = ()


class Case:
    """One row, encoded once, and the answers to each question about it. ``mandatory`` names the tests to do first."""

    def __init__(self, query: CaseQuery, network: NetworkParts | None, mandatory: Sequence[Hashable]) -> None:
        self._query = query
        self._network = network
        self._mandatory = mandatory
        self._domain = query.domain
        self._names = query.domain.predictors.variables
        self._row = query.one_row()
        self._numbers = numbers_among(query.domain, range(query.domain.n_predictors))
        self._inference = query.inference  # This refuses a subject that has no distribution.
        _ = query.model  # This refuses a subject that cannot give a model.

    def facts(self, variables: Any, fixed: Any, time_limit: float | None, seed: int) -> CaseFacts:
        """Ask every question. ``variables`` can be observed next, and ``fixed`` cannot change."""
        seconds = _USUAL_SECONDS if time_limit is None else require_number("time_limit", time_limit)
        query = self._query
        testable = [i for i in query.scope(variables) if self._row.codes[i, 0] < 0]
        fixed_predictors = query.scope(() if fixed is None else fixed)
        facts = self._description()

        now_and_before = Evidence.joined([self._row, Evidence.blank(len(self._domain))])
        scores = query.scorer.class_scores(now_and_before)
        decisions = query.rule(scores)[:1]
        decision = int(decisions[0])
        posterior, prior = _probabilities(scores).T
        if decision < 0:
            facts.ruled_out = True
            warn_of_impossible(1, "It has no decision")
            return facts
        facts.decision = self._domain.classes[decision]
        facts.classes = [
            {"class": self._domain.classes[k], "probability": float(posterior[k]), "prior": float(prior[k])}
            for k in largest_first(posterior)
        ]

        with _noting(facts, "The findings' contributions"):
            facts.pushes = self._contributions(decision, scores[:, :1], seconds * _SHARE_OF_SAMPLING, seed)
            facts.ruled_out = facts.pushes is None
        with _noting(facts, "The reason"):
            self._add_reason(facts, decisions)
        self._add_tests(facts, testable, posterior, seed)
        with _noting(facts, "The smallest change"):
            budget = report_budget(time_limit, _USUAL_SECONDS).share(_SHARE_OF_CHANGE)
            facts.change = self._change(decisions, fixed_predictors, budget)
        if any(training_range(self._domain, i) for i in self._numbers):
            facts.notes.append(
                "The reason, the change and whether the decision is settled are about numbers within the range of the "
                "training data."
            )
        with suppress(TooLargeError):
            facts.conflict = conflict(query, self._row, seconds)
        with suppress(TooLargeError):
            if self._network is not None:
                facts.interval = self._network.interval(query, self._row, decision, seconds, seed)
                facts.entries = self._network.entries(query, self._row, posterior, decision, seconds)
        return facts

    def _description(self) -> CaseFacts:
        """The facts that need no inference: what the row says, and the decision rule."""
        rows = self._query.rows
        rule = self._query.rule
        findings = findings_of(rows, self._row)
        return CaseFacts(
            target=self._domain.target_name,
            threshold=rule.threshold,
            findings=findings,
            gaps=[name for name in self._names if name not in findings],
            place=rows.place(0) if rows.frame.index.name else None,
            threshold_class=rule.attrs.get("threshold_class"),
            notes=list(substitutions(rows, self._row)),
            uncertain=self._domain.names(np.flatnonzero(self._row.has_potential)),
            numbers=self._domain.names(self._numbers),
        )

    def _contributions(self, decision: int, scores: Floats, seconds: float, seed: int) -> dict[str, Any] | None:
        """The findings' Shapley values, the largest in size first; or None, with a warning, for an impossible row."""
        if self._inference.rules_out(self._row):
            warn_of_impossible(1, "Its decision rests on the tables that its missing values link to the class")
            return None
        other_classes = [k for k in range(len(scores)) if k != decision]
        payoff = CoalitionValue(decision, other_classes, "probability")
        shapley = Shapley(self._query, payoff, _TOL, seed, seconds)
        values, error = shapley.of_row(self._row, float(payoff(scores)[0]))
        if np.isnan(values).any():
            warn_of_impossible(1, "Its findings have no contributions")
            return None
        has_finding = self._row.has_finding[:, 0]
        ranked = [i for i in largest_first(np.abs(values), _NOISE) if has_finding[i]]
        entries = [{"variable": self._names[i], "push": float(values[i])} for i in ranked]
        return {"values": entries, "standard_error": error}

    def _add_reason(self, facts: CaseFacts, decisions: Ints) -> None:
        """Put in the facts whether the decision is settled, and if it is, a sufficient reason."""
        finder = ReasonFinder(self._query)
        settled, cells = finder.reasons(self._row, decisions)
        facts.settled = bool(settled[0])
        if facts.settled:
            facts.reason = [self._names[i] for i in np.flatnonzero(cells)]
        if finder.n_unproved:
            facts.notes.append(f"For the reason, {finder.why_unproved}")

    def _add_tests(self, facts: CaseFacts, testable: list[int], posterior: Floats, seed: int) -> None:
        """Put in the facts what observing the ``testable`` predictors would do; or a note, if that cannot be said."""
        try:
            require_bins(self._domain, testable)
        except InputError as error:
            facts.notes.append(str(error))
            return
        with _noting(facts, "The chance that the decision stands"):
            facts.same_decision = self._same_decision(testable, seed)
        with _noting(facts, "The best next tests"):
            facts.next_tests = self._next_tests(testable, posterior)
        if not facts.settled:
            facts.notes += valued_on_bins(self._domain.names(numbers_among(self._domain, testable)))

    def _same_decision(self, testable: list[int], seed: int) -> dict[str, Any]:
        """The chance that the decision stands once all the ``testable`` predictors are observed."""
        stability = Stability(self._query, self._inference, set(testable), _TOL, seed)
        probability, error = stability.of_block(self._row)[:, 0]
        return {
            "probability": float(probability),
            "standard_error": float(error),
            "variables": list(self._domain.names(testable)),
        }

    def _next_tests(self, testable: list[int], posterior: Floats) -> list[dict[str, Any]]:
        """The mandatory tests, and then those that tell anything about the class, the most informative first."""
        possible = posterior[posterior > 0]
        entropy = float(-possible @ np.log(possible))
        nats = mutual_information(self._inference, self._row, posterior[:, None])[:, 0].tolist()
        tests = []
        by_information = [testable[k] for k in largest_first([nats[i] for i in testable], _NOISE)]
        for i in sorted(by_information, key=lambda i: self._names[i] not in self._mandatory):
            share = min(1.0, nats[i] / entropy) if entropy > 0 else 0.0
            test = {"variable": self._names[i], "nats": nats[i], "share": share}
            if self._names[i] in self._mandatory:
                tests.append(test | {"mandatory": True})
            elif share > 0:
                tests.append(test)
        return tests

    def _change(self, decisions: Ints, fixed: list[int], budget: Budget) -> dict[str, Any]:
        """The smallest change that alters the decision. It has no cells if none was found."""
        finder = ChangeFinder(self._query, fixed, to=None, budget=budget)
        changes = finder.changes(self._row, decisions, places=np.array([0]))
        cells = [
            {"variable": self._names[i], "to": self._new_value(changes, i)}
            for i in np.flatnonzero(changes.is_changed).tolist()
        ]
        change: dict[str, Any] = {
            "cells": cells,
            "decision": None,
            "probability": None,
            "ruled_out": False,
            "proved": bool(changes.proved[0]),
            "fixed": list(self._domain.names(fixed)),
        }
        if cells:
            changed_row = changes.rows
            new_decision = changes.decisions[0]
            probabilities = _probabilities(self._query.scorer.class_scores(changed_row))
            change["decision"] = self._domain.classes[new_decision]
            change["probability"] = float(probabilities[new_decision, 0])
            change["ruled_out"] = self._inference.rules_out(changed_row)
        return change

    def _new_value(self, changes: ChangedRows, variable: int) -> Any:
        """The number or the state that the changed row has for a variable."""
        if variable in changes.numbers and not np.isnan(changes.numbers[variable][0]):
            return float(changes.numbers[variable][0])
        return self._domain.states[variable][changes.rows.codes[variable, 0]]


def _probabilities(scores: Floats) -> Floats:
    """``softmax``, in which only a class that is ruled out gets zero.

    A class that is too unlikely for a float gets the least positive probability.
    """
    return np.where(scores > -np.inf, np.maximum(softmax(scores), math.ulp(0.0)), 0.0)


@contextmanager
def _noting(facts: CaseFacts, part: str) -> Iterator[None]:
    """Leave a note in place of a part that is too large to work out, so that the other parts still come."""
    try:
        yield
    except TooLargeError as error:
        facts.notes.append(f"{part} could not be worked out. {error}")
