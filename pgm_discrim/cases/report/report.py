"""``case_report``: every question about one row, answered in plain words."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pgm_discrim.cases.report import prose
from pgm_discrim.cases.report.facts import Case, CaseFacts
from pgm_discrim.cases.report.trust import NetworkParts
from pgm_discrim.diagnosis.model import DiagnosisSubject
from pgm_discrim.diagnosis.roles import assumed_states, checked_labels, default_tests, listed
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery, row_seed
from pgm_discrim.model.network import Annotations
from pgm_discrim.model.subject import Subject
from pgm_discrim.render import output as render
from pgm_discrim.render.about import (
    About,
    about_dict,
    model_in_words,
)
from pgm_discrim.render.sections import Section, json_ready
from pgm_discrim.rows.columns import under_names
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible


@public
@dataclass(frozen=True, repr=False)
class CaseReport(render.Rendered):
    """The result of ``case_report``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    facts
        The results that every form of the report is made from. ``to_dict`` gives them as plain data.
    about
        The model, the data and the version that the report's first lines name.
    """

    facts: CaseFacts
    about: About | None = None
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
        plain["about"] = about_dict(self.about)
        plain.pop("labels", None)
        plain.pop("numbers", None)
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
    time_limit: float | None = None,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
    labels: Mapping[Any, str] | None = None,
) -> CaseReport:
    """Report on one row: its decision, why, whether it is settled, what to test next, and what would change it.

    It gathers ``explain`` (of the decision against the rest, on the probability scale), ``sufficient_reason``,
    ``same_decision_probability``, ``value_of_information`` and ``counterfactual``. It points out findings in conflict.
    For a Bayesian network it adds ``sensitivity``, and ``credible_interval`` if the network has counts.
    A number with a curve or a density counts as itself, and one that is not yet observed is valued on its bins.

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
        parts are never cut short. By default it counts its work, about two seconds of it, so the report is the same on
        any machine.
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
    subject = subject_of(model, target)
    options = CaseOptions(variables, fixed, threshold, positive, time_limit, seed, on_unknown, labels)
    if isinstance(subject, DiagnosisSubject):
        report = _report_in_diagnosis(subject, row, options)
        model_words = subject.coded.with_costs_in_words
    else:
        report = _report(subject, row, subject.annotations, options)
        model_words = model_in_words(model, subject)
    return replace(report, about=About((model_words,)))


@dataclass(frozen=True)
class CaseOptions:
    """The options of ``case_report``."""

    variables: Any
    fixed: Any
    threshold: float | None
    positive: Hashable | None
    time_limit: float | None
    seed: Seed
    on_unknown: OnUnknown
    labels: Mapping[Any, str] | None = None


def _report_in_diagnosis(subject: DiagnosisSubject, row: Any, options: CaseOptions) -> CaseReport:
    """The report on one fault, with the diagnosis's tests, labels and decision rule where the user gives none."""
    diagnosis = subject.coded
    classifier = subject.classifier
    domain = classifier.domain

    if options.variables is None:
        tests = [name for name in diagnosis.tests if domain.predictors.has(name)]
        options = replace(options, variables=tests)

    fixed = [name for name in diagnosis.fixed if domain.predictors.has(name)]
    also_fixed = listed(() if options.fixed is None else options.fixed, domain.variables)
    fixed += [name for name in also_fixed if name not in fixed]
    options = replace(options, fixed=fixed)

    user_gave_rule = options.threshold is not None or options.positive is not None
    rule = {} if user_gave_rule else diagnosis.rule_of(domain.target_name)
    if rule:
        options = replace(options, threshold=rule["threshold"], positive=rule["positive"])

    annotations = classifier.annotations.copy()
    annotations["labels"] = dict(diagnosis.roles.labels)
    report = _report(classifier, row, annotations, options)

    notes = report.facts.notes
    if rule is None:
        notes.append("This is the most probable class. Diagnosis.report gives the decision of least expected cost.")
    if report.facts.next_tests and any(diagnosis.tests.values()):
        notes.append("These tests are ranked by information alone. Diagnosis.report weighs their prices.")
    return report


def _report(subject: Subject, row: Any, annotations: Annotations, options: CaseOptions) -> CaseReport:
    """``case_report`` on one classifier, with the labels and the roles in ``annotations``."""
    domain = subject.scorer.domain
    labels = checked_labels(options.labels, annotations, domain, subject.dropped)
    row = under_names(row, labels, domain.variables)
    query = CaseQuery("case_report", subject, row, options.on_unknown, options.threshold, options.positive)
    query.rows.assumed = assumed_states(domain, annotations, [domain.target_name])

    tests = options.variables
    if tests is None:
        tests = default_tests(domain, annotations, [domain.target_name])
    network = None if subject.network is None else NetworkParts(subject)
    case = Case(query, network, annotations.get("mandatory", []))
    facts = case.facts(tests, options.fixed, options.time_limit, row_seed(options.seed))

    if query.class_evidence.any():
        facts.notes.append(f"The uncertain finding about {domain.target_name} itself is counted in the prior.")
    tests_are_known = options.variables is not None or "untestable" in annotations
    return CaseReport(replace(facts, labels=labels, tests_are_known=tests_are_known))
