"""``case_report``: every question about one row, answered in plain words."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pgm_discrim.cases.report import prose
from pgm_discrim.cases.report.facts import Case, CaseFacts
from pgm_discrim.cases.report.trust import NetworkParts
from pgm_discrim.diagnosis.roles import assumed_states, checked_labels, default_tests, listed
from pgm_discrim.model.adapters.pgmpy.annotations import Annotations, annotations_of, marks_of
from pgm_discrim.model.adapters.pgmpy.network_graphs import is_dag
from pgm_discrim.model.case_query import CaseQuery, row_seed
from pgm_discrim.model.subject import Subject, is_diagnosis
from pgm_discrim.render import output as render
from pgm_discrim.render.sections import Section, json_ready
from pgm_discrim.rows.columns import under_names
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.trust.network_cpds import NetworkCpds


@public
@dataclass(frozen=True, repr=False)
class CaseReport(render.Rendered):
    """The result of ``case_report``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    facts
        The results that every form of the report is made from. ``to_dict`` gives them as plain data.
    """

    facts: CaseFacts
    _rows_printed = 6

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data.

        Returns
        -------
        dict
            Ready for ``json.dumps``. It has the ``target``, ``threshold``, ``findings``, ``gaps`` and ``decision``;
            the ``classes`` with their ``probability`` and ``prior``; the findings' contributions, as ``pushes``;
            whether it is ``settled``, and the chance of the ``same_decision``; the ``next_tests``; the variables of
            the ``reason``, or None if unsettled; the smallest ``change``; the findings' ``conflict``, the
            ``interval`` and the ``entries`` that matter most; and ``notes`` on parts left out as None.
        """
        findings = [{"variable": name, "value": value} for name, value in self.facts.findings.items()]
        plain: dict[str, Any] = json_ready({**vars(self.facts), "findings": findings})
        plain.pop("labels", None)
        plain.pop("tests_are_known", None)
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        return prose.title(self.facts), prose.sections(self.facts)


@interruptible
def case_report(
    model: Any,
    row: Any,
    *,
    target: Hashable | None = None,
    variables: Any = None,
    fixed: Any = (),
    threshold: float | None = None,
    positive: Hashable | None = None,
    time_limit: float = 2.0,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
    labels: Mapping[Any, str] | None = None,
) -> CaseReport:
    """Report on one row: its decision, why, whether it is settled, what to test next, and what would change it.

    It gathers ``explain`` (of the decision against the rest, on the probability scale), ``sufficient_reason``,
    ``same_decision_probability``, ``value_of_information`` and ``counterfactual``. It points out findings in conflict.
    For a Bayesian network it adds ``sensitivity``, and ``credible_interval`` if the network has counts.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable. Or a ``Diagnosis``, whose
        tests, fixed nodes, labels and, for two classes, error costs are then used, and one of its faults.
    row
        A dict, a Series or a DataFrame of one row, with any missing values.
    variables
        The predictors that can be observed next. By default the observations that the network's file ranks, or else
        all but the class's deterministic descendants.
    fixed
        Predictors that the smallest change must leave alone.
    threshold, positive
        The decision rule, as in ``MarkovClassifier.predict``.
    time_limit
        About how many seconds to spend. More gives smaller standard errors in hard cases, and more proofs. The exact
        parts are never cut short.
    seed
        For the sampled figures.
    on_unknown
        For a value that is none of the states: ``"error"``, or ``"missing"`` to treat it as missing.
    labels
        ``{variable: the words to show}``. By default the file's.

    Returns
    -------
    CaseReport
        Print it, show it in a notebook, or call its ``to_dict`` or ``to_html``.

    Examples
    --------
    >>> asia, row = pgd.example_network("asia"), {"smoke": "yes", "dysp": "yes"}
    >>> report = pgd.case_report(asia, row, target="lung", variables=["xray", "asia"]).to_dict()
    >>> report["decision"], report["settled"], report["next_tests"][0]["variable"]
    ('no', False, 'xray')
    """
    diagnosis = model if is_diagnosis(model) else None
    subject = Subject(model, target) if diagnosis is None else diagnosis.classifier_of(target)
    domain = subject.scorer.domain
    annotations = marks_of(domain) if subject.network is None else annotations_of(subject.network)
    network = None
    if subject.network is not None and is_dag(subject.network):
        network = NetworkParts(partial(subject.converted, NetworkCpds.of), annotations)
    options = CaseOptions(variables, fixed, threshold, positive, time_limit, seed, on_unknown, labels)
    if diagnosis is None:
        return report_on(subject, row, annotations, network, options)
    tests, held = (list(filter(domain.predictors.has, own)) for own in (diagnosis.tests, diagnosis.fixed))
    held += [name for name in listed(() if fixed is None else fixed, domain.variables) if name not in held]
    rule = diagnosis.rule_of(domain.target_name) if threshold is None and positive is None else {}
    options = replace(options, variables=tests if variables is None else variables, fixed=held, **(rule or {}))
    marks = annotations.copy()
    marks["labels"] = diagnosis.labels
    report = report_on(subject, row, marks, network, options)
    if rule is None:
        report.facts.notes.append(
            "This is the most probable class. Diagnosis.report gives the decision of least expected cost."
        )
    if report.facts.next_tests and any(diagnosis.tests.values()):
        report.facts.notes.append("These tests are ranked by information alone. Diagnosis.report weighs their prices.")
    return report


@dataclass(frozen=True)
class CaseOptions:
    """The options of ``case_report``."""

    variables: Any
    fixed: Any
    threshold: float | None
    positive: Hashable | None
    time_limit: float
    seed: Seed
    on_unknown: OnUnknown
    labels: Mapping[Any, str] | None = None


def report_on(
    subject: Subject, row: Any, annotations: Annotations, network: NetworkParts | None, options: CaseOptions
) -> CaseReport:
    """``case_report``, given the roles and the CPDs of any network that the subject came from."""
    seconds, domain = require_number("time_limit", options.time_limit), subject.scorer.domain
    words = checked_labels(options.labels, annotations, domain, getattr(subject.estimator, "dropped_", ()))
    row = under_names(row, words, domain.variables)
    query = CaseQuery("case_report", subject, row, options.on_unknown, options.threshold, options.positive)
    query.rows.assumed = assumed_states(domain, annotations, [domain.target_name])
    tests = default_tests(domain, annotations, [domain.target_name]) if options.variables is None else options.variables
    case = Case(query, network, annotations.get("mandatory", []))
    facts = case.facts(tests, options.fixed, seconds, row_seed(options.seed))
    if query.class_evidence.any():
        facts.notes.append(f"The uncertain finding about {domain.target_name} itself is counted in the prior.")
    tests_are_known = options.variables is not None or "untestable" in annotations
    return CaseReport(replace(facts, labels=words, tests_are_known=tests_are_known))
