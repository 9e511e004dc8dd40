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

_MOST_NAMED = 3  # The most classes, contributions or tests that one sentence of the summary names.
_MOST_CELLS = 8  # The most cells of a reason or a change that the summary lists. A longer list gets a table too.
_MOST_PRINTED = 120  # The most findings that the text shows. The HTML and the JSON have them all.
_LEAST_SHARE = 0.001  # A test that removes a smaller share of the class's entropy is not recommended.
_LEAST_CONTRIBUTION = 0.0005  # Anything less would print as 0.0 points.


def title(facts: CaseFacts) -> str:
    findings = counted(len(facts.findings), "finding")
    gaps = counted(len(facts.gaps), "missing value")
    place = f" ({facts.place})" if facts.place else ""
    return f"{_label(facts, facts.target)}: a case with {findings} and {gaps}{place}"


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


# Words that several parts use.


def _label(facts: CaseFacts, name: Hashable) -> str:
    """The words to show for a variable."""
    return (facts.labels or {}).get(name, str(name))


def _finding(facts: CaseFacts, name: Hashable) -> str:
    return f"{_label(facts, name)} = {in_words(facts.findings[name])}"


def _points(contribution: float) -> str:
    """A contribution in percentage points, with its sign."""
    if abs(contribution) < _LEAST_CONTRIBUTION:
        return "0"
    return f"{100 * contribution:+.1f}".replace("-", "−")


def _with_standard_error(error: float) -> str:
    """A probability's standard error in percentage points, rounded up to one decimal."""
    return f"with a standard error of {math.ceil(1000 * error) / 10:.1f} points"


def _n_open(facts: CaseFacts) -> int:
    """The number of variables whose state is not known for certain."""
    return len(facts.gaps) + len(facts.uncertain)


def _decided_class(facts: CaseFacts) -> dict[str, Any]:
    """The decision's entry in ``facts.classes``."""
    return next(entry for entry in facts.classes if entry["class"] == facts.decision)


def _notable_contributions(facts: CaseFacts) -> list[dict[str, Any]]:
    if not facts.pushes:
        return []
    return [entry for entry in facts.pushes["values"] if abs(entry["push"]) >= _LEAST_CONTRIBUTION]


def _useful_tests(facts: CaseFacts) -> list[dict[str, Any]]:
    return [entry for entry in facts.next_tests or () if entry["share"] >= _LEAST_SHARE or "mandatory" in entry]


# The summary. A function that gives a list gives an empty one where it has nothing to say.


def _decision(facts: CaseFacts) -> str:
    decided = _decided_class(facts)
    rivals = [entry for entry in facts.classes if entry is not decided and entry["probability"] > 0]
    # A probability of 1 reads as certain, so rounding must not give it while another class is possible.
    probability = min(decided["probability"], math.nextafter(1, 0)) if rivals else 1.0
    text = f"The decision is {_label(facts, facts.target)} = {facts.decision}, with probability {percent(probability)}"
    text += f" ({percent(decided['prior'])} before any finding)." if facts.findings else "."

    if rivals:
        opening = "The other class is" if len(facts.classes) == 2 else "The others:"
        leading = names(f"{entry['class']} ({percent(entry['probability'])})" for entry in rivals[:_MOST_NAMED])
        text += f" {opening} {leading}."
    else:
        text += " Every other class is ruled out."
    if facts.threshold is not None:
        threshold = f"{100 * facts.threshold:.4g}%"
        text += f" The rule is to choose {facts.threshold_class} if its probability is above {threshold}."
    return text


def _interval(facts: CaseFacts) -> list[str]:
    if facts.interval is None:
        return []
    low = percent(facts.interval["low"])
    high = percent(facts.interval["high"])
    if low == high:
        return []
    level = f"{facts.interval['level']:.0%}"
    span = f"from {low} to {high}"
    return [f"Given the network's counts, that probability's {level} credible interval, by simulation, is {span}."]


def _conflict(facts: CaseFacts) -> list[str]:
    conflict = facts.conflict
    if conflict is None or conflict["nats"] < NOTABLE:
        return []
    text = f"The findings conflict: they are {_as_factor(conflict['nats'])} times less likely together than apart."
    if conflict["variable"] is not None:
        probability = "the probability of its bin" if conflict["variable"] in facts.numbers else "its probability"
        text += (
            f" {_finding(facts, conflict['variable'])} fits least: the others take {probability} from "
            f"{percent(conflict['alone'])} to {percent(conflict['given_others'])}."
        )
    return [f"{text} Check for a typing error, or for a case that the model does not cover."]


def _as_factor(nats: float) -> str:
    """The ratio whose logarithm is ``nats``, with a decimal only if it is under 10."""
    if nats < math.log(10):
        return f"{math.exp(nats):,.1f}"
    if nats < math.log(1e6):
        return f"{math.exp(nats):,.0f}"
    return "over a million"


def _for_and_against(facts: CaseFacts) -> list[str]:
    if facts.pushes is None or not facts.findings:
        return []
    sentences = []
    for side, sign in (("For", 1), ("Against", -1)):
        on_this_side = [entry for entry in _notable_contributions(facts) if sign * entry["push"] > 0]
        strongest = names(
            f"{_finding(facts, entry['variable'])} ({_points(entry['push'])} points)"
            for entry in on_this_side[:_MOST_NAMED]
        )
        sentences.append(f"{side} it: {strongest or 'nothing of note'}.")

    without_effect = [
        _finding(facts, entry["variable"])
        for entry in facts.pushes["values"]
        if abs(entry["push"]) < _LEAST_CONTRIBUTION
    ]
    if without_effect:
        sentences.append(f"No effect of note: {names(without_effect, _MOST_CELLS)}.")
    error = facts.pushes["standard_error"]
    if error > 0:
        sentences.append(f"Those contributions are sampled, each {_with_standard_error(error)} or less.")
    return sentences


def _settled(facts: CaseFacts) -> list[str]:
    if facts.settled:
        why = "no missing value could change it" if _n_open(facts) else "no value is missing"
        return [f"It is settled: {why}."]
    sentences = [] if facts.settled is None else ["It is not settled: the missing values could change it."]
    same_decision = facts.same_decision
    if not same_decision or not same_decision["variables"]:
        return sentences

    probability = same_decision["probability"]
    error = same_decision["standard_error"]
    if len(same_decision["variables"]) == _n_open(facts):
        is_on_bins = any(name in facts.numbers for name in same_decision["variables"])
        if probability == 1 and not error and not is_on_bins:
            return ["It stands for every completion of the row that the model allows."]
        observed = "all the missing values"
    else:
        observed = names((_label(facts, name) for name in same_decision["variables"]), _MOST_CELLS)
    chance = f"about {probability:.0%} (sampled, {_with_standard_error(error)})" if error else percent(probability)
    sentences.append(f"Observing {observed} would leave it standing with probability {chance}.")
    return [" ".join(sentences)]


def _tests(facts: CaseFacts) -> list[str]:
    if facts.next_tests and "mandatory" in facts.next_tests[0]:
        name = with_name(facts.next_tests[0]["variable"], facts.labels or {})
        return [f"Test next: {name}, which the file makes mandatory."]
    if facts.next_tests is None or not _n_open(facts) or facts.settled:
        return []

    useful_tests = _useful_tests(facts)
    if not useful_tests:
        all_asked = facts.same_decision is not None and len(facts.same_decision["variables"]) == _n_open(facts)
        subject = "No test" if all_asked else "None of the tests that you named"
        return [f"{subject} would, by itself, remove as much as {_LEAST_SHARE:.1%} of the uncertainty."]

    best, *runners_up = useful_tests[:_MOST_NAMED]
    name = with_name(best["variable"], facts.labels or {})
    text = f"Test next: {name}, which is expected to remove {percent(best['share'])} of the uncertainty"
    if runners_up:
        alternatives = names(f"{_label(facts, test['variable'])} ({percent(test['share'])})" for test in runners_up)
        text += f"; or {alternatives}"
    return [f"{text}."]


def _reason(facts: CaseFacts) -> list[str]:
    if facts.reason is None:
        return []
    if not facts.reason:
        return ["The model makes this decision whatever is observed."]
    findings = names((_finding(facts, name) for name in facts.reason), _MOST_CELLS)
    claim = "This settles it" if len(facts.reason) == 1 else "These settle it, with none to spare,"
    return [f"The reason: {findings}. {claim} whatever the rest are."]


def _change(facts: CaseFacts) -> list[str]:
    change = facts.change
    if change is None or not facts.findings:
        return []
    unchangeable = [_label(facts, name) for name in dict.fromkeys([*change["fixed"], *facts.uncertain])]
    while_fixed = f" while {names(unchangeable, _MOST_CELLS)} cannot change" if unchangeable else ""
    if not change["cells"]:
        if not change["proved"]:
            if any(name in facts.findings for name in facts.numbers):  # More time may not help a search on a grid.
                return [f"No change that alters the decision was found{while_fixed}, but one may exist."]
            opening = f"The search reached its limit before it found a change that alters the decision{while_fixed}"
            return [f"{opening}. Raise {option('time_limit')}."]
        while_missing = ", as long as the missing values stay missing" if facts.settled is False else ""
        return [f"No change to the findings would alter the decision{while_fixed}{while_missing}."]

    moves = [f"{label} from {old} to {new}" for label, old, new in _changed_cells(facts)]
    opening = "The smallest change" if change["proved"] else "A change, not proved to be the smallest"
    outcome = f"The decision would be {change['decision']} ({percent(change['probability'])})."
    if change["ruled_out"]:
        outcome += " But the model gives the changed findings probability zero."
    return [f"{opening}{while_fixed}: {names(moves, _MOST_CELLS)}. {outcome}"]


def _changed_cells(facts: CaseFacts) -> list[tuple[str, ...]]:
    """Each cell of the smallest change in words: its variable, its old value and its new one."""
    if not facts.change:
        return []
    return [
        (_label(facts, cell["variable"]), in_words(facts.findings[cell["variable"]]), in_words(cell["to"]))
        for cell in facts.change["cells"]
    ]


# The tables. One without rows is left out of the report.


def _contribution_table(facts: CaseFacts) -> Section:
    decided = _decided_class(facts)
    sentence = (
        f"Each finding's share, in percentage points, of the move of {_label(facts, facts.target)} = {facts.decision} "
        f"from {percent(decided['prior'])} to {percent(decided['probability'])}."
    )
    entries = facts.pushes["values"] if facts.pushes else []
    rows: list[tuple[str, ...]] = [(_finding(facts, entry["variable"]), _points(entry["push"])) for entry in entries]
    bars = [entry["push"] for entry in entries] if _notable_contributions(facts) else []
    header = ("Finding", "Points")
    return Section("Contributions of the findings", [sentence], header, rows, bars, printed=_MOST_PRINTED)


def _class_table(facts: CaseFacts) -> Section:
    possible = [entry for entry in facts.classes if entry["probability"] > 0]
    n_ruled_out = len(facts.classes) - len(possible)
    sentences = [f"Ruled out: {n_ruled_out:,} of {len(facts.classes):,}."] if n_ruled_out else []
    rows: list[tuple[str, ...]] = [
        (str(entry["class"]), percent(entry["prior"]), percent(entry["probability"])) for entry in possible
    ]
    bars = [entry["probability"] for entry in possible]
    return Section("Classes", sentences, ("Class", "Before", "Now"), rows, bars, are_shares=True)


def _test_table(facts: CaseFacts) -> Section:
    sentences = ["The share of the class's entropy that each test alone is expected to remove."]
    every_gap_is_a_test = facts.same_decision and facts.same_decision["variables"] == facts.gaps
    if not facts.tests_are_known or every_gap_is_a_test:
        sentences.append(f"Other diagnoses may count as tests here. Name the real tests with {option('variables')}.")
    tests = _useful_tests(facts)
    rows: list[tuple[str, ...]] = [
        (_label(facts, test["variable"]), f"{test['nats']:.3g}", percent(test["share"])) for test in tests
    ]
    bars = [test["share"] for test in tests]
    return Section("What to test next", sentences, ("Variable", "Nats", "Share"), rows, bars, are_shares=True)


def _entry_table(facts: CaseFacts) -> Section:
    rows: list[tuple[str, ...]] = []
    for entry in facts.entries or ():
        derivative = f"{entry['derivative']:+.3g}".replace("-", "−")
        flips_at = figure(entry["flips_at"], ".3g") or "never"
        rows.append((entry_in_words(entry, facts.labels or {}), f"{entry['value']:.3g}", derivative, flips_at))
    sentence = "The derivative of the decision's probability by each, and the value at which the decision would change."
    header = ("Entry", "Value", "Derivative", "Flips at")
    return Section("The network's entries that matter most", [sentence], header, rows)


def _reason_table(facts: CaseFacts) -> Section:
    """The reason's findings, if they are too many for the summary."""
    reason = facts.reason or []
    rows: list[tuple[str, ...]] = [(_finding(facts, name),) for name in reason] if len(reason) > _MOST_CELLS else []
    return Section("The whole reason", [], ("Finding",), rows)


def _change_table(facts: CaseFacts) -> Section:
    """The cells of the smallest change, if they are too many for the summary."""
    cells = _changed_cells(facts)
    rows = cells if len(cells) > _MOST_CELLS else []
    return Section("The whole change", [], ("Variable", "From", "To"), rows)
