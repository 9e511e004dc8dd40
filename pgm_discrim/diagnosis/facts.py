"""What a diagnosis report says, as data, and how that is gathered."""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.diagnosis.planning.exact import ExactPlan, Step
from pgm_discrim.diagnosis.planning.information import ranked_tests
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.planning.solution import SolvedPlan
from pgm_discrim.diagnosis.roles import is_normal
from pgm_discrim.model.case_query import numbers_among
from pgm_discrim.render.one_row import findings_of, substitutions, valued_on_bins
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes

_MOST_BRANCHES = 16  # The report's tree follows the plan, likeliest row first, until it has about this many branches.
_MOST_RESULTS = 6  # Only this many results of one test, the likeliest, get a branch.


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
    facts = DiagnosisFacts(
        findings=findings_of(rows, problem.findings),
        labels=problem.roles.labels,
        place=rows.place(0) if rows.index.name else None,
        notes=list(substitutions(rows, problem.findings)),
    )
    if solution.first is None:
        return facts

    row = problem.row
    facts.faults = _ranked_faults(problem)
    facts.decisions = _decisions(problem, row)
    for name, line in ranked_tests(problem, row, seed).iterrows():
        figures = {str(column): float(value) for column, value in line.items()}
        facts.next_tests.append({"test": name, **figures})
    facts.mandatory = list(problem.domain.names(problem.mandatory_tests(row)))

    facts.notes += valued_on_bins(problem.domain.names(numbers_among(problem.domain, problem.open_tests(row))))

    tree = _plan_tree(Policy(problem, solution.seconds), solution.first, row)
    facts.next_test = tree["test"]
    facts.plan = {
        "expected_cost": solution.expected_cost,
        "standard_error": solution.standard_error,
        "optimal": solution.is_optimal,
        "tree": tree,
    }
    return facts


def _ranked_faults(problem: Problem) -> list[dict[str, Any]]:
    """Every state of every fault, the most probable first, and with the normal states last."""
    domain = problem.domain
    now_and_before = Evidence.joined([problem.findings, Evidence.blank(len(domain))])
    probabilities = problem.model.posteriors(problem.faults, now_and_before, rounded=True).states
    entries: list[dict[str, Any]] = []
    for fault, fault_probabilities in problem.by_fault(probabilities):
        for state, (posterior, prior) in zip(domain.states[fault.variable], fault_probabilities, strict=True):
            entry = {
                "fault": domain.variables[fault.variable],
                "state": state,
                "probability": float(posterior),
                "prior": float(prior),
                "normal": is_normal(problem.roles, domain, fault, state),
            }
            entries.append(entry)
    return sorted(entries, key=lambda entry: (entry["normal"], -entry["probability"]))


def _decisions(problem: Problem, row: Codes) -> list[dict[str, Any]]:
    """What to decide on each fault if no more tests are done, and its expected error cost."""
    decision_codes, risks = problem.decisions(problem.posteriors(row[:, None], rounded=True).states)
    return [
        {
            "fault": problem.domain.variables[fault.variable],
            "decision": fault.decisions[code],
            "expected_cost": float(risk),
            "normal": is_normal(problem.roles, problem.domain, fault, fault.decisions[code]),
        }
        for fault, code, risk in zip(problem.roles.faults, decision_codes[:, 0], risks[:, 0], strict=True)
    ]


class _OpenTest(NamedTuple):
    """A node of the report's tree that orders a test, and has no branches yet. ``probability`` is that of its row."""

    node: dict[str, Any]
    row: Codes
    probability: float
    step: Step
    plan: ExactPlan | None


def _plan_tree(policy: Policy, first: ExactPlan, row: Codes) -> dict[str, Any]:
    """The likeliest part of the plan. A node that tests, and has no ``branches``, goes on beyond that part."""
    problem = policy.problem
    turns = count()
    open_tests: list[tuple[float, int, _OpenTest]] = []  # A heap: the likeliest first, and of equals the earliest.

    def new_node(row: Codes, probability: float, plan: ExactPlan | None) -> dict[str, Any]:
        step, plan = policy.step(row, plan)
        if step.test is None:
            return {"test": None, "decisions": _decisions(problem, row)}
        node = {"test": problem.domain.variables[step.test], "cost": problem.roles.costs[step.test], "branches": []}
        heapq.heappush(open_tests, (-probability, next(turns), _OpenTest(node, row, probability, step, plan)))
        return node

    root = new_node(row, 1.0, first)
    n_branches = 0
    while open_tests and n_branches < _MOST_BRANCHES:
        _, _, parent = heapq.heappop(open_tests)
        step = parent.step
        assert step.test is not None
        likeliest_results = np.argsort(-step.chances, kind="stable")[:_MOST_RESULTS]
        for k in sorted(likeliest_results):
            later_row = parent.row.copy()
            later_row[step.test] = step.states[k]
            result = {"state": problem.domain.states[step.test][step.states[k]], "probability": float(step.chances[k])}
            child = new_node(later_row, parent.probability * step.chances[k], parent.plan)
            parent.node["branches"].append(result | child)
        parent.node["other_results"] = len(step.states) - len(likeliest_results)
        n_branches += len(likeliest_results)
    return root
