"""What a diagnosis report says, as data, and how that is gathered."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from pgm_discrim.diagnosis.planning.exact import ExactPlan
from pgm_discrim.diagnosis.planning.information import ranked_tests
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.planning.solution import SolvedPlan
from pgm_discrim.diagnosis.roles import is_normal
from pgm_discrim.render.one_row import findings_of, substitutions
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes

_MOST_BRANCHES = 16  # The plan is followed, likeliest row first, until it has about so many.
_MOST_RESULTS = 6  # The likeliest results of one test that get a branch.


@dataclass
class DiagnosisFacts:
    """One row's answers. ``DiagnosisReport.to_dict`` describes them."""

    findings: dict[Hashable, Any]
    labels: dict[Hashable, str]
    place: str | None
    notes: list[str]
    faults: list[dict[str, Any]] = field(default_factory=list)
    decisions: list[dict[str, Any]] = field(default_factory=list)
    next_test: Hashable | None = None
    next_tests: list[dict[str, Any]] = field(default_factory=list)
    plan: dict[str, Any] | None = None
    mandatory: Sequence[Hashable] = ()


def gather(problem: Problem, solution: SolvedPlan, rows: Rows, seed: int) -> DiagnosisFacts:
    """The facts of a case, which the user gave as ``rows``."""
    domain = problem.domain
    first = solution.first
    row = problem.row
    place = rows.place(0) if rows.index.name else None
    facts = DiagnosisFacts(
        findings_of(rows, problem.findings), problem.roles.labels, place, list(substitutions(rows, problem.findings))
    )
    if first is None:
        return facts
    now_and_before = Evidence.joined([problem.findings, Evidence.blank(len(domain))])
    states = problem.model.posteriors(problem.faults, now_and_before, rounded=True).states
    for fault, own in problem.by_fault(states):
        facts.faults += [
            {
                "fault": domain.variables[fault.variable],
                "state": state,
                "probability": float(now),
                "prior": float(prior),
                "normal": is_normal(problem.roles, problem.domain, fault, state),
            }
            for state, (now, prior) in zip(domain.states[fault.variable], own, strict=True)
        ]
    facts.faults.sort(key=lambda entry: (entry["normal"], -entry["probability"]))
    facts.decisions = _decisions(problem, row)
    tests = ranked_tests(problem, row, seed)
    facts.next_tests = [
        {"test": name, **{str(k): float(v) for k, v in line.items()}} for name, line in tests.iterrows()
    ]
    facts.mandatory = list(domain.names(problem.mandatory_tests(row)))
    facts.plan = {
        "expected_cost": solution.expected_cost,
        "standard_error": solution.standard_error,
        "optimal": solution.is_optimal,
        "tree": _tree(Policy(problem, solution.seconds), first, row),
    }
    facts.next_test = facts.plan["tree"]["test"]
    return facts


def _decisions(problem: Problem, row: Codes) -> list[dict[str, Any]]:
    picks, risks = problem.decisions(problem.posteriors(row[:, None], rounded=True).states)
    return [
        {
            "fault": problem.domain.variables[fault.variable],
            "decision": fault.decisions[pick],
            "expected_cost": float(risk),
            "normal": is_normal(problem.roles, problem.domain, fault, fault.decisions[pick]),
        }
        for fault, pick, risk in zip(problem.roles.faults, picks[:, 0], risks[:, 0], strict=True)
    ]


def _tree(policy: Policy, first: ExactPlan, row: Codes) -> dict[str, Any]:
    """The likeliest part of the plan. A node that tests, and has no ``branches``, goes on beyond that part."""
    problem, turns, n_branches = policy.problem, count(), 0
    waiting: list[tuple[float, int, dict[str, Any], Codes, Any, ExactPlan | None]] = []

    def node(row: Codes, chance: float, plan: ExactPlan | None) -> dict[str, Any]:
        step, plan = policy.step(row, plan)
        if step.test is None:
            return {"test": None, "decisions": _decisions(problem, row)}
        found = {"test": problem.domain.variables[step.test], "cost": problem.roles.costs[step.test], "branches": []}
        heapq.heappush(waiting, (-chance, next(turns), found, row, step, plan))
        return found

    root = node(row, 1.0, first)
    while waiting and n_branches < _MOST_BRANCHES:
        chance, _, parent, row, step, plan = heapq.heappop(waiting)
        for k in sorted(np.argsort(-step.chances, kind="stable")[:_MOST_RESULTS]):
            (later := row.copy())[step.test] = step.states[k]
            branch = {"state": problem.domain.states[step.test][step.states[k]], "probability": float(step.chances[k])}
            parent["branches"].append(branch | node(later, -chance * step.chances[k], plan))
        parent["other_results"] = len(step.states) - len(parent["branches"])
        n_branches += len(parent["branches"])
    return root
