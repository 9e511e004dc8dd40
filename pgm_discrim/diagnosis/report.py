"""``DiagnosisReport``: a diagnosis in plain words, as sections that the text and the HTML both show."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from pgm_discrim.diagnosis.facts import DiagnosisFacts
from pgm_discrim.render import output as render
from pgm_discrim.render.one_row import in_words, percent, with_name
from pgm_discrim.render.sections import Section, json_ready, names
from pgm_discrim.support.public import public
from pgm_discrim.support.wording import counted, option, smoothing_advice

_MOST_NAMED = 3  # Faults in one sentence of the summary.


@public
@dataclass(frozen=True, repr=False)
class DiagnosisReport(render.Rendered):
    """The result of ``Diagnosis.report``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    facts
        The results that every form of the report is made from. ``to_dict`` gives them as plain data.
    """

    facts: DiagnosisFacts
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
        findings = [{"variable": name, "value": value} for name, value in self.facts.findings.items()]
        labels = [{"variable": name, "label": label} for name, label in self.facts.labels.items()]
        plain: dict[str, Any] = json_ready({**vars(self.facts), "findings": findings, "labels": labels})
        if plain["plan"] and math.isnan((self.facts.plan or {})["standard_error"]):
            plain["plan"]["standard_error"] = None
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        facts = self.facts
        title = f"Diagnosis of a case with {counted(len(facts.findings), 'finding')}" + f" ({facts.place})" * bool(
            facts.place
        )
        rows: list[tuple[str, ...]] = [(self._name(name), in_words(value)) for name, value in facts.findings.items()]
        findings = Section("Findings", [], ("Variable", "Value"), rows)
        if facts.plan is None:
            sentence = "The model gives these findings probability zero, so there is no diagnosis. Check them."
            return title, [Section("In short", [f"{sentence} {smoothing_advice()}", *facts.notes]), findings]
        summary = [self._likeliest(), self._decision(), *self._next(facts.plan), *facts.notes]
        parts = [self._fault_table(), self._plan(facts.plan), self._test_table(), findings]
        return title, [Section("In short", summary), *(part for part in parts if part.rows or part.tree)]

    def _name(self, name: Hashable) -> str:
        return self.facts.labels.get(name, str(name))

    def _ranked(self) -> list[dict[str, Any]]:
        return [entry for entry in self.facts.faults if not entry["normal"] and entry["probability"] > 0]

    def _fault(self, entry: dict[str, Any], key: str = "state") -> str:
        return f"{self._name(entry['fault'])} = {in_words(entry[key])}"

    def _likeliest(self) -> str:
        listed = names(
            f"{self._fault(entry)} ({percent(entry['probability'])})" for entry in self._ranked()[:_MOST_NAMED]
        )
        return f"Most probable: {listed}." if listed else "Every fault is ruled out."

    def _decided(self, decisions: list[dict[str, Any]]) -> str:
        found = [self._fault(entry, "decision") for entry in decisions if not entry["normal"]]
        return names(found) + ", and no other fault" * (len(found) < len(decisions)) if found else "no fault"

    def _risk(self) -> float:
        return float(sum(entry["expected_cost"] for entry in self.facts.decisions))

    def _decision(self) -> str:
        opening = "The decision" if self.facts.next_test is None else "The decision without more tests"
        return f"{opening}: {self._decided(self.facts.decisions)}. Its expected error cost is {_cost(self._risk())}."

    def _next(self, plan: dict[str, Any]) -> list[str]:
        test, tests = self.facts.next_test, self.facts.next_tests
        if test is not None:
            name = with_name(test, self.facts.labels)
            error, total = plan["standard_error"], _cost(plan["expected_cost"])
            if plan["optimal"]:
                total += ". It is proved that no plan is cheaper"
            else:
                total += f"{_spread(error)}. There are too many tests to prove that no plan is cheaper"
            reason = " The file makes it mandatory." if test in self.facts.mandatory else ""
            return [
                f"Test next: {name}, {_price(plan['tree']['cost'])}.{reason}",
                f"Following the plan, the expected cost of tests and errors together is {total}.",
            ]
        if not tests:
            return ["Stop: no test is left."]
        if not plan["optimal"]:
            return ["Stop: no more tests were found to be worth their cost. There are too many to prove it."]
        if min(entry["cost"] for entry in tests) > self._risk() > 0:
            return [f"Stop: every test costs more than that. The cost of an error is set with {option('errors')}."]
        return ["Stop: it is proved that no test, and no series of tests, is worth its cost."]

    def _fault_table(self) -> Section:
        shown = self._ranked()
        rest = sum(not entry["normal"] for entry in self.facts.faults) - len(shown)
        rows: list[tuple[str, ...]] = [(self._fault(e), percent(e["prior"]), percent(e["probability"])) for e in shown]
        sentences = [f"Ruled out: {rest:,} more."] * (rest > 0)
        return Section("Faults", sentences, ("Fault", "Before", "Now"), rows, [e["probability"] for e in shown])

    def _plan(self, plan: dict[str, Any]) -> Section:
        lines = list(self._lines(plan["tree"], 0, "")) if self.facts.next_test is not None else []
        return Section("The plan", ["Each result has its probability, given those above it."], tree=lines)

    def _lines(self, node: dict[str, Any], depth: int, result: str) -> Iterator[tuple[int, str, str]]:
        if node["test"] is None:
            yield depth, result, f"decide {self._decided(node['decisions'])}"
            return
        yield (
            depth,
            result,
            f"test {self._name(node['test'])}, {_price(node['cost'])}" + ", and go on" * (not node["branches"]),
        )
        for branch in node["branches"]:
            yield from self._lines(branch, depth + 1, f"{in_words(branch['state'])} ({percent(branch['probability'])})")
        if node.get("other_results"):
            yield depth + 1, counted(node["other_results"], "less likely result"), "not shown"

    def _test_table(self) -> Section:
        tests = [entry for entry in self.facts.next_tests if entry["information"] > 0]
        tests.sort(key=lambda e: (min(0, e["cost"] - e["saving"]), e["cost"] / e["information"]))
        sentence = (
            "What each test is worth by itself. The saving is the expected error cost that it removes. "
            "One that saves nothing alone may still be in the plan."
        )
        rows: list[tuple[str, ...]] = [
            (self._name(e["test"]), _cost(e["cost"]), f"{e['information']:.3f}", _cost(e["saving"])) for e in tests
        ]
        bars = [entry["saving"] for entry in tests]
        return Section("Tests", [sentence], ("Test", "Cost", "Nats", "Saving"), rows, bars * any(bars))


def _spread(error: float) -> str:
    if math.isnan(error):  # As in some stored reports.
        return " at most"
    return f", give or take {_cost(float(f'{error:.2g}'))}" if error else ""


def _cost(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 1000 else f"{amount:.4g}"


def _price(cost: float) -> str:
    return f"at a cost of {_cost(cost)}" if cost else "at no cost"
