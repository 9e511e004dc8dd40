"""``DiagnosisReport``: a diagnosis in plain words, as sections that the text and the HTML both show."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from pgm_discrim.diagnosis.facts import DiagnosisFacts
from pgm_discrim.diagnosis.plan_tree import cost_in_words, decisions_in_words, price_in_words, tree_in_words
from pgm_discrim.render import output as render
from pgm_discrim.render.about import (
    About,
    about_dict,
)
from pgm_discrim.render.one_row import in_words, percent, with_name
from pgm_discrim.render.sections import Section, json_ready, names
from pgm_discrim.support.public import public
from pgm_discrim.support.wording import counted, option, smoothing_advice

_PROBABLE = 0.5
_MOST_NAMED = 3  # The most faults that one sentence of the summary names.


@public
@dataclass(frozen=True, repr=False)
class DiagnosisReport(render.Rendered):
    """The result of ``Diagnosis.report``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    facts
        The results that every form of the report is made from. ``to_dict`` gives them as plain data.
    about
        The model, the data and the version that the report's first lines name.
    """

    facts: DiagnosisFacts
    about: About | None = None
    _rows_printed = 8

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data.

        Returns
        -------
        dict
            Ready for ``json.dumps``. It has the ``findings``; the ranked ``faults``; the ``decisions``, each with its
            ``expected_cost``; the ``next_test``, or None to stop; the ``next_tests``; and the ``plan``, with its
            ``tree``, or None if the row is impossible.
        """
        facts = self.facts
        findings = [{"variable": name, "value": value} for name, value in facts.findings.items()]
        labels = [{"variable": name, "label": label} for name, label in facts.labels.items()]
        plain: dict[str, Any] = json_ready({**vars(facts), "findings": findings, "labels": labels})
        plain["about"] = about_dict(self.about)
        if facts.plan and math.isnan(facts.plan["standard_error"]):
            plain["plan"]["standard_error"] = None
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        facts = self.facts
        title = f"Diagnosis of a case with {counted(len(facts.findings), 'finding')}"
        if facts.place:
            title += f" ({facts.place})"
        if facts.plan is None:
            sentence = "The model gives these findings probability zero, so there is no diagnosis. Check them."
            summary = [f"{sentence} {smoothing_advice()}", *facts.notes]
            return title, [Section("In short", summary), self._finding_table()]

        summary = [self._most_probable(), self._decision(), *self._what_next(facts.plan), *facts.notes]
        details = [self._fault_table(), self._plan_section(facts.plan), self._test_table(), self._finding_table()]
        return title, [Section("In short", summary), *(section for section in details if section.rows or section.tree)]

    # Words that several parts use.

    def _label(self, name: Hashable) -> str:
        """The words to show for a node."""
        return self.facts.labels.get(name, str(name))

    def _fault_in_words(self, fault: Hashable, state: Hashable) -> str:
        return f"{self._label(fault)} = {in_words(state)}"

    def _possible_faults(self) -> list[dict[str, Any]]:
        """The states that are neither normal nor ruled out, the most probable first."""
        return [entry for entry in self.facts.faults if not entry["normal"] and entry["probability"] > 0]

    def _risk(self) -> float:
        """The expected error cost of deciding without more tests."""
        return float(sum(entry["expected_cost"] for entry in self.facts.decisions))

    # The summary.

    def _most_probable(self) -> str:
        leading = names(
            f"{self._fault_in_words(entry['fault'], entry['state'])} ({percent(entry['probability'])})"
            for entry in self._possible_faults()[:_MOST_NAMED]
        )
        return f"Most probable: {leading}." if leading else "Every fault is ruled out."

    def _decision(self) -> str:
        opening = "The decision" if self.facts.next_test is None else "The decision without more tests"
        decided = decisions_in_words(self.facts.decisions, self.facts.labels)
        sentences = f"{opening}: {decided}. Its expected error cost is {cost_in_words(self._risk())}."
        left_alone = {entry["fault"] for entry in self.facts.decisions if entry["normal"]}
        probable = [
            self._fault_in_words(entry["fault"], entry["state"])
            for entry in self._possible_faults()
            if entry["fault"] in left_alone and entry["probability"] > _PROBABLE
        ]
        if probable:
            sentences += f" Probable, but not worth acting on at these costs: {names(probable)}."
        return sentences

    def _what_next(self, plan: dict[str, Any]) -> list[str]:
        """The test to order and what the plan will cost, or why to stop."""
        test = self.facts.next_test
        if test is None:
            return [self._why_stop(plan)]

        order = f"Test next: {with_name(test, self.facts.labels)}, {price_in_words(plan['tree']['cost'])}."
        if test in self.facts.mandatory:
            order += " The file makes it mandatory."
        expected_cost = cost_in_words(plan["expected_cost"])
        outlook = f"Following the plan, the expected cost of tests and errors together is {expected_cost}"
        if plan["optimal"]:
            outlook += ". It is proved that no plan is cheaper."
        else:
            outlook += f"{_spread(plan['standard_error'])}. There are too many tests to prove that no plan is cheaper."
        return [order, outlook]

    def _why_stop(self, plan: dict[str, Any]) -> str:
        tests = self.facts.next_tests
        if not tests:
            return "Stop: no test is left."
        if not plan["optimal"]:
            return "Stop: no more tests were found to be worth their cost. There are too many to prove it."
        if min(test["cost"] for test in tests) > self._risk() > 0:
            return f"Stop: every test costs more than that. The cost of an error is set with {option('errors')}."
        return "Stop: it is proved that no test, and no series of tests, is worth its cost."

    # The sections after the summary.

    def _fault_table(self) -> Section:
        possible = self._possible_faults()
        n_ruled_out = sum(not entry["normal"] for entry in self.facts.faults) - len(possible)
        sentences = [f"Ruled out: {n_ruled_out:,} more."] if n_ruled_out else []
        rows: list[tuple[str, ...]] = []
        for entry in possible:
            fault = self._fault_in_words(entry["fault"], entry["state"])
            rows.append((fault, percent(entry["prior"]), percent(entry["probability"])))
        bars = [entry["probability"] for entry in possible]
        return Section("Faults", sentences, ("Fault", "Before", "Now"), rows, bars, are_shares=True)

    def _plan_section(self, plan: dict[str, Any]) -> Section:
        lines = [] if self.facts.next_test is None else list(tree_in_words(plan["tree"], self.facts.labels))
        return Section("The plan", ["Each result has its probability, given those above it."], tree=lines)

    def _test_table(self) -> Section:
        tests = sorted((test for test in self.facts.next_tests if test["information"] > 0), key=_test_rank)
        sentence = (
            "What each test is worth by itself. The saving is the expected error cost that it removes. "
            "One that saves nothing alone may still be in the plan."
        )
        rows: list[tuple[str, ...]] = [
            (
                self._label(test["test"]),
                cost_in_words(test["cost"]),
                f"{test['information']:.3f}",
                cost_in_words(test["saving"]),
            )
            for test in tests
        ]
        savings = [test["saving"] for test in tests]
        bars = savings if any(savings) else []
        return Section("Tests", [sentence], ("Test", "Cost", "Nats", "Saving"), rows, bars)

    def _finding_table(self) -> Section:
        rows: list[tuple[str, ...]] = [
            (self._label(name), in_words(value)) for name, value in self.facts.findings.items()
        ]
        return Section("Findings", [], ("Variable", "Value"), rows)


def _test_rank(test: dict[str, Any]) -> tuple[float, float]:
    """Tests that pay for themselves come first, by their net saving. The rest follow by their cost per nat."""
    net_cost = test["cost"] - test["saving"]
    return min(0, net_cost), test["cost"] / test["information"]


def _spread(error: float) -> str:
    """The words after an expected cost that has this standard error."""
    if math.isnan(error):  # As in some stored reports.
        return " at most"
    if not error:
        return ""
    to_two_digits = float(f"{error:.2g}")
    return f", give or take {cost_in_words(to_two_digits)}"
