"""A case in plain words, as sections that the text and the HTML both show."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from pgm_discrim.cases.report.facts import CaseFacts
from pgm_discrim.render.one_row import entry_in_words, in_words, percent, with_name
from pgm_discrim.render.sections import Section, figure, names
from pgm_discrim.support.wording import counted, option, smoothing_advice
from pgm_discrim.trust.conflict import NOTABLE

_MOST_NAMED = 3  # Classes, contributions or tests in one sentence of the summary.
_MOST_CELLS = 8  # Cells of a reason or a change in the summary. A longer list gets a table too.
_MOST_PRINTED = 120  # Findings in the text. The HTML and the JSON have all.
_LEAST_SHARE = 0.001  # Of the class's entropy. A test that removes less is not recommended.
_LEAST_CONTRIBUTION = 0.0005  # Anything less would print as 0.0 points.


def title(facts: CaseFacts) -> str:
    findings, gaps = counted(len(facts.findings), "finding"), counted(len(facts.gaps), "missing value")
    return f"{_name(facts, facts.target)}: a case with {findings} and {gaps}" + (
        f" ({facts.place})" if facts.place else ""
    )


def sections(facts: CaseFacts) -> list[Section]:
    """The summary, then a table for each part that has something to list."""
    if not facts.classes:
        sentence = (
            "The model's zeros rule out every class for these findings, so there is no decision. Check the findings. "
            f"{smoothing_advice()}"
        )
        return [Section("In short", [sentence, *facts.notes])]
    summary = [
        _decision(facts),
        *_interval(facts),
        *_conflict(facts),
        *_for_and_against(facts),
        *_settled(facts),
        *_tests(facts),
        *_reason(facts),
        *_change(facts),
    ]
    if facts.ruled_out:
        warning = (
            "Check the findings: the model gives them probability zero. What follows passes over the tables that rule "
            "them out, since those cannot affect the class here."
        )
        summary.insert(0, warning)
    tables = [
        _contribution_table(facts),
        _class_table(facts),
        _test_table(facts),
        _entry_table(facts),
        _reason_table(facts),
        _change_table(facts),
    ]
    return [Section("In short", summary + facts.notes), *(table for table in tables if table.rows)]


def _points(contribution: float) -> str:
    return "0" if abs(contribution) < _LEAST_CONTRIBUTION else f"{100 * contribution:+.1f}".replace("-", "−")


def _name(facts: CaseFacts, name: Hashable) -> str:
    return (facts.labels or {}).get(name, str(name))


def _n_open(facts: CaseFacts) -> int:
    """The number of variables whose state is not known for certain."""
    return len(facts.gaps) + len(facts.uncertain)


def _finding(facts: CaseFacts, name: Hashable) -> str:
    return f"{_name(facts, name)} = {in_words(facts.findings[name])}"


def _decided(facts: CaseFacts) -> dict[str, Any]:
    return next(entry for entry in facts.classes if entry["class"] == facts.decision)


def _decision(facts: CaseFacts) -> str:
    own = _decided(facts)
    others = [entry for entry in facts.classes if entry is not own and entry["probability"] > 0]
    chance = min(own["probability"], math.nextafter(1, 0)) if others else 1.0
    text = f"The decision is {_name(facts, facts.target)} = {facts.decision}, with probability {percent(chance)}"
    text += f" ({percent(own['prior'])} before any finding)." if facts.findings else "."
    if others:
        leading = (f"{entry['class']} ({percent(entry['probability'])})" for entry in others[:_MOST_NAMED])
        text += f" {'The other class is' if len(facts.classes) == 2 else 'The others:'} {names(leading)}."
    else:
        text += " Every other class is ruled out."
    if facts.threshold is not None:
        text += (
            f" The rule is to choose {facts.threshold_class} if its probability is above {100 * facts.threshold:.4g}%."
        )
    return text


def _interval(facts: CaseFacts) -> list[str]:
    if (own := facts.interval) is None or percent(own["low"]) == percent(own["high"]):
        return []
    ends = f"from {percent(own['low'])} to {percent(own['high'])}"
    return [f"Given the network's counts, that probability's {own['level']:.0%} credible interval is {ends}."]


def _conflict(facts: CaseFacts) -> list[str]:
    if (own := facts.conflict) is None or own["nats"] < NOTABLE:
        return []
    times = (
        f"{math.exp(own['nats']):,.{int(own['nats'] < math.log(10))}f}"
        if own["nats"] < math.log(1e6)
        else "over a million"
    )
    text = f"The findings conflict: they are {times} times less likely together than apart."
    if own["variable"] is not None:
        text += (
            f" {_finding(facts, own['variable'])} fits least: the others take its probability from "
            f"{percent(own['alone'])} to {percent(own['given_others'])}."
        )
    return [f"{text} Check for a typing error, or for a case that the model does not cover."]


def _entry_table(facts: CaseFacts) -> Section:
    rows: list[tuple[str, ...]] = [
        (
            entry_in_words(e, facts.labels or {}),
            f"{e['value']:.3g}",
            f"{e['derivative']:+.3g}".replace("-", "−"),
            figure(e["flips_at"], ".3g") or "never",
        )
        for e in facts.entries or ()
    ]
    sentence = "The derivative of the decision's probability by each, and the value at which the decision would change."
    return Section(
        "The network's entries that matter most", [sentence], ("Entry", "Value", "Derivative", "Flips at"), rows
    )


def _contributions(facts: CaseFacts) -> list[dict[str, Any]]:
    return (
        [entry for entry in facts.pushes["values"] if abs(entry["push"]) >= _LEAST_CONTRIBUTION] if facts.pushes else []
    )


def _for_and_against(facts: CaseFacts) -> list[str]:
    if facts.pushes is None or not facts.findings:
        return []
    error = facts.pushes["standard_error"]
    sentences = []
    for side, sign in (("For", 1), ("Against", -1)):
        strongest = [entry for entry in _contributions(facts) if sign * entry["push"] > 0][:_MOST_NAMED]
        listed = names(f"{_finding(facts, entry['variable'])} ({_points(entry['push'])} points)" for entry in strongest)
        sentences.append(f"{side} it: {listed or 'nothing of note'}.")
    if idle := [entry for entry in facts.pushes["values"] if abs(entry["push"]) < _LEAST_CONTRIBUTION]:
        sentences.append(f"No effect of note: {names((_finding(facts, e['variable']) for e in idle), _MOST_CELLS)}.")
    return sentences + [f"Those contributions are sampled, each {_error(error)} or less."] * (error > 0)


def _error(error: float) -> str:
    return f"with a standard error of {math.ceil(1000 * error) / 10:.1f} points"


def _settled(facts: CaseFacts) -> list[str]:
    if facts.settled:
        return ["It is settled: " + ("no missing value could change it." if _n_open(facts) else "no value is missing.")]
    parts = [] if facts.settled is None else ["It is not settled: the missing values could change it."]
    if (same := facts.same_decision) and same["variables"]:
        everything, error = len(same["variables"]) == _n_open(facts), same["standard_error"]
        seen = (
            "all the missing values"
            if everything
            else names((_name(facts, name) for name in same["variables"]), _MOST_CELLS)
        )
        if everything and same["probability"] == 1 and not error:
            return ["It stands for every completion of the row that the model allows."]
        share = same["probability"]
        chance = f"about {share:.0%} (sampled, {_error(error)})" if error else percent(share)
        parts.append(f"Observing {seen} would leave it standing with probability {chance}.")
    return [" ".join(parts)] if parts else []


def _useful_tests(facts: CaseFacts) -> list[dict[str, Any]]:
    return [entry for entry in facts.next_tests or () if entry["share"] >= _LEAST_SHARE or "mandatory" in entry]


def _tests(facts: CaseFacts) -> list[str]:
    if facts.next_tests and "mandatory" in facts.next_tests[0]:
        name = with_name(facts.next_tests[0]["variable"], facts.labels or {})
        return [f"Test next: {name}, which the file makes mandatory."]
    if facts.next_tests is None or not _n_open(facts) or facts.settled:
        return []
    if not (useful := _useful_tests(facts)):
        all_asked = facts.same_decision is not None and len(facts.same_decision["variables"]) == _n_open(facts)
        which = "No test" if all_asked else "None of the tests that you named"
        return [f"{which} would, by itself, remove as much as {_LEAST_SHARE:.1%} of the uncertainty."]
    best, *others = useful[:_MOST_NAMED]
    name = with_name(best["variable"], facts.labels or {})
    text = f"Test next: {name}, which is expected to remove {percent(best['share'])} of the uncertainty"
    then = names(f"{_name(facts, entry['variable'])} ({percent(entry['share'])})" for entry in others)
    return [f"{text}; or {then}." if others else f"{text}."]


def _reason(facts: CaseFacts) -> list[str]:
    if facts.reason is None:
        return []
    if not facts.reason:
        return ["The model makes this decision whatever is observed."]
    listed = names((_finding(facts, name) for name in facts.reason), _MOST_CELLS)
    settle = "This settles it" if len(facts.reason) == 1 else "These settle it, with none to spare,"
    return [f"The reason: {listed}. {settle} whatever the rest are."]


def _change(facts: CaseFacts) -> list[str]:
    change = facts.change
    if change is None or not facts.findings:
        return []
    held = [_name(facts, name) for name in dict.fromkeys([*change["fixed"], *facts.uncertain])]
    kept = f" while {names(held, _MOST_CELLS)} cannot change" if held else ""
    if not change["cells"]:
        while_missing = ", as long as the missing values stay missing" * (facts.settled is False)
        if change["proved"]:
            return [f"No change to the findings would alter the decision{kept}{while_missing}."]
        return [f"No change that alters the decision was found in time{kept}. Raise {option('time_limit')}."]
    moves = (
        f"{_name(facts, name)} from {in_words(facts.findings[name])} to {in_words(state)}"
        for name, state in ((cell["variable"], cell["to"]) for cell in change["cells"])
    )
    opening = "The smallest change" if change["proved"] else "A change, not proved to be the smallest"
    outcome = f"The decision would be {change['decision']} ({percent(change['probability'])})."
    outcome += " But the model gives the changed findings probability zero." * change["ruled_out"]
    return [f"{opening}{kept}: {names(moves, _MOST_CELLS)}. {outcome}"]


def _contribution_table(facts: CaseFacts) -> Section:
    entries, own = facts.pushes["values"] if facts.pushes else [], _decided(facts)
    sentence = (
        f"Each finding's share, in percentage points, of the move of {_name(facts, facts.target)} = {facts.decision} "
        f"from {percent(own['prior'])} to {percent(own['probability'])}."
    )
    rows = [(_finding(facts, entry["variable"]), _points(entry["push"])) for entry in entries]
    bars = [entry["push"] for entry in entries] * bool(_contributions(facts))
    return Section(
        "Contributions of the findings", [sentence], ("Finding", "Points"), [*rows], bars, printed=_MOST_PRINTED
    )


def _class_table(facts: CaseFacts) -> Section:
    shown = [entry for entry in facts.classes if entry["probability"] > 0]
    rest = len(facts.classes) - len(shown)
    rows = [(str(entry["class"]), percent(entry["prior"]), percent(entry["probability"])) for entry in shown]
    sentences = [f"Ruled out: {rest:,} of {len(facts.classes):,}."] * (rest > 0)
    return Section("Classes", sentences, ("Class", "Before", "Now"), [*rows], [e["probability"] for e in shown])


def _test_table(facts: CaseFacts) -> Section:
    tests = _useful_tests(facts)
    sentences = ["The share of the class's entropy that each test alone is expected to remove."]
    if not facts.tests_are_known or (facts.same_decision and facts.same_decision["variables"] == facts.gaps):
        sentences.append(f"Other diagnoses may count as tests here. Name the real tests with {option('variables')}.")
    rows = [(_name(facts, entry["variable"]), f"{entry['nats']:.3g}", percent(entry["share"])) for entry in tests]
    return Section("What to test next", sentences, ("Variable", "Nats", "Share"), [*rows], [e["share"] for e in tests])


def _reason_table(facts: CaseFacts) -> Section:
    cells = facts.reason if facts.reason and len(facts.reason) > _MOST_CELLS else []
    return Section("The whole reason", [], ("Finding",), [(_finding(facts, name),) for name in cells])


def _change_table(facts: CaseFacts) -> Section:
    cells = facts.change["cells"] if facts.change and len(facts.change["cells"]) > _MOST_CELLS else []
    rows = [
        (_name(facts, cell["variable"]), in_words(facts.findings[cell["variable"]]), in_words(cell["to"]))
        for cell in cells
    ]
    return Section("The whole change", [], ("Variable", "From", "To"), [*rows])
