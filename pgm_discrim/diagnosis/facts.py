"""What a diagnosis report says, as data, and how that is gathered."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from pgm_discrim.diagnosis.plan_tree import decisions_in, plan_tree
from pgm_discrim.diagnosis.planning.information import ranked_tests
from pgm_discrim.diagnosis.planning.policy import Policy
from pgm_discrim.diagnosis.planning.problem import Problem
from pgm_discrim.diagnosis.planning.solution import SolvedPlan
from pgm_discrim.diagnosis.roles import is_normal
from pgm_discrim.model.case_query import numbers_among
from pgm_discrim.render.one_row import findings_of, substitutions, valued_on_bins
from pgm_discrim.rows.encoding import Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import largest_first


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
    facts.decisions = decisions_in(problem, row)
    tests = ranked_tests(problem, row, seed)
    if tests.attrs["standard_error"]:
        facts.notes.append("The tests' information is estimated from a sample of the faults' joint states.")
    for name, line in tests.iterrows():
        figures = {str(column): float(value) for column, value in line.items()}
        facts.next_tests.append({"test": name, **figures})
    facts.mandatory = list(problem.domain.names(problem.mandatory_tests(row)))

    facts.notes += valued_on_bins(problem.domain.names(numbers_among(problem.domain, problem.open_tests(row))))

    tree = plan_tree(Policy(problem, solution.seconds), solution.first, row)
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
    likeliest_first = [entries[k] for k in largest_first([entry["probability"] for entry in entries])]
    return sorted(likeliest_first, key=lambda entry: entry["normal"])
