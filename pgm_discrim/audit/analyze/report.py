"""``analyze``: what a network classifier needs on likely rows, and what its structure allows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pgm_discrim.audit.analyze import prose
from pgm_discrim.audit.analyze.findings import Findings, emphasis_of
from pgm_discrim.audit.analyze.labelling import with_labels
from pgm_discrim.audit.analyze.row_statistics import (
    RowsToTest,
    importance_estimator,
    importance_findings,
    joint_of,
    labelled_rows,
    tested_edges,
)
from pgm_discrim.audit.analyze.structural import (
    annotated,
    findings_of_dag,
    hidden_variable_notes,
    moral_graph_of,
    number_notes,
    structural_findings,
    summed_out_notes,
)
from pgm_discrim.audit.analyze.trends import trends_of
from pgm_discrim.audit.analyze.xor_survey import XorSurvey
from pgm_discrim.audit.effects import effect_of, probability_by_state, strongest_effects, with_curves_in_tables
from pgm_discrim.audit.structure.importance import ImportanceEstimator
from pgm_discrim.audit.structure.projection import sorted_edges
from pgm_discrim.core.function import DiscriminationFunction, choose_contrast
from pgm_discrim.core.graphs import Graph, graph_of
from pgm_discrim.errors import NonPositiveError, TooLargeError
from pgm_discrim.fitting.population import UnknownSpreadError
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, has_tables
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network_subject import NetworkSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.render import drawing
from pgm_discrim.render import output as render
from pgm_discrim.render.about import (
    About,
    about_dict,
    data_in_words,
    labels_in,
    labels_of,
    model_in_words,
)
from pgm_discrim.render.graphs import AnnotatedGraph
from pgm_discrim.render.sections import Section
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support import limits
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.budget import Budget, report_budget
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import meanwhile, one_blas_thread
from pgm_discrim.support.wording import counted, option
from pgm_discrim.theory.capacity import Cardinality
from pgm_discrim.theory.number_points import knowing_ranges

MOST_EFFECTS = 12
"""How many effects a report keeps for ``plot.effects``."""
_MOST_TERMS = 500
"""How many of the strongest terms the report keeps."""
_MOST_DRAWN = 80
"""The largest Markov blanket that the HTML report draws."""
_PHONE_WIDTH = 38
"""The widest drawing, in units of its font's size, that can still be read on a phone."""
_MOST_ON_PHONE = 16
"""No more nodes than this fit in that width."""
_USUAL_SECONDS = 5.0
"""About how long the counted work of all the searches takes."""


class _Budgets:
    """When each part of the analysis must end.

    Each is a share of the whole, counted from the start, so what one part leaves passes to the next. A larger share for
    one part leaves less for those after it.
    """

    def __init__(self, whole: Budget) -> None:
        self.seconds = whole.seconds_left
        self.trends = whole.share(0.15)
        self.tests = whole.share(0.35)
        self.importance = whole.share(0.75)
        self.xors = whole.share(0.95)  # The rest is for finishing the report.


@public
@dataclass(frozen=True, repr=False)
class Report(render.Rendered):
    """The result of ``analyze``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    findings
        The results that every form of the report is made from. ``to_dict`` gives them as plain data.
    about
        The model, the data and the version that the report's first lines name.
    """

    findings: Findings
    about: About | None = None

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data.

        Returns
        -------
        dict
            Ready for ``json.dumps``: tuples become lists, and names of types that JSON lacks become text.
        """
        return self.findings.to_dict() | {"about": about_dict(self.about)}

    def _content(self) -> tuple[str, list[Section]]:
        shown = with_labels(self.findings, labels_in(self.about))
        return prose.title(shown), prose.sections(shown)

    def _pictures(self) -> render.Pictures | None:
        shown = with_labels(self.findings, labels_in(self.about))
        structure = shown.structure
        if len(structure.blanket) > _MOST_DRAWN:
            return None
        emphasis = emphasis_of(shown.weighted)
        wide = drawing.arrange(structure, structure.blanket, emphasis)

        by_importance = list(dict.fromkeys([*(name for name, _ in emphasis.predictors), *structure.blanket]))
        by_importance = [name for name in by_importance if name in structure.blanket]
        narrow = wide
        n_nodes = min(len(by_importance), _MOST_ON_PHONE + 1)
        while narrow.width > _PHONE_WIDTH and n_nodes > 1:
            n_nodes -= 1
            narrow = drawing.arrange(structure, by_importance[:n_nodes], emphasis)
        return render.Pictures(wide, narrow)


@interruptible
def analyze(
    model_or_function: Any,
    target: Hashable | None = None,
    data: Any = None,
    *,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    predictors: Iterable[Hashable] | None = None,
    smoothing: float = 0.0,
    time_limit: float | None = None,
    cardinality: Cardinality | None = None,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
) -> Report:
    """Report which predictors and edges a classifier needs on likely rows, what its structure allows, and its XORs.

    Allowed edges, cliques, dimensions and the bound count only the tables that hold the class. Zeros leave out just the
    unused edges and the terms' strengths, which differences define. Curves count in the importances, the simpler
    graphs, the trends and the terms. XORs, dimensions and tests are on the bins, and the report says so.

    Parameters
    ----------
    model_or_function
        A network, a ``MarkovClassifier`` or a fitted estimator; a ``DiscriminationFunction``, whose likely rows are
        those of ``data``; or a DAG, with ``data`` or ``cardinality``.
    target, predictors, smoothing
        For a network, as in ``from_pgmpy``.
    data
        Labelled rows, on which each edge of f is tested. Rows with a missing value in the Markov blanket are left out.
    positive, negative
        The classes to contrast. By default, XORs are sought for each class against the first.
    time_limit
        Seconds for all the searches together; any one XOR question gets at most a tenth. By default they count their
        work, about five seconds of it, so the report is the same on any machine. The notes say what was left out.
    cardinality
        For a DAG without CPDs, one number of states for all nodes, or ``{node: number}``. By default they are those
        of ``data``. The report then has only what the structure allows.
    seed
        For the model's rows, if it has too many to list, and for simulated p-values.
    on_unknown
        For a value in ``data`` that is none of the states: ``"error"``, or ``"missing"`` to treat it as missing.

    Returns
    -------
    Report
        Print it, show it in a notebook, or call its ``to_dict`` or ``to_html``.

    References
    ----------
    *Markov Property in Generative Classifiers*, Sections 3.4 and 3.5.

    Examples
    --------
    >>> found = pgd.analyze(pgd.example_network("asia"), target="bronc").to_dict()
    >>> [(entry["variable"], round(entry["nats"], 2)) for entry in found["importance"]]
    [('dysp', 0.24), ('smoke', 0.02), ('either', 0.0)]
    """
    budgets = _Budgets(report_budget(time_limit, _USUAL_SECONDS))
    is_bare_graph = cardinality is not None or (has_graph(model_or_function) and not has_tables(model_or_function))
    if is_bare_graph:
        unused = {"positive": positive is not None, "negative": negative is not None, "smoothing": bool(smoothing)}
        warn_unused("a DAG has no states or tables", **unused)
        about = About((f"a graph of {counted(len(model_or_function), 'node')}",), data_in_words(data))
        return Report(findings_of_dag(model_or_function, target, data, cardinality, predictors), about)

    subject = subject_of(model_or_function, target, predictors, smoothing)
    f = choose_contrast(subject.function, positive, negative)
    rng = np.random.default_rng(seed)
    labelled = None if data is None else labelled_rows(subject, f, data, on_unknown)
    f_with_ranges = f if labelled is None or not labelled.numbers else knowing_ranges(f, labelled.numbers)

    structure, notes = structure_of(f, moral_graph_of(subject))
    has_zeros = bool(notes)
    findings = structural_findings(f, structure)
    findings = replace(findings, trends=trends_of(f_with_ranges.coded, budgets.trends))
    if not has_zeros:
        findings = _with_terms(findings, with_curves_in_tables(f_with_ranges))

    with one_blas_thread():
        if labelled is not None:
            rows, _, n_rows = labelled
            tests = tested_edges(f.coded, rows, rng, budgets.tests)
            tested = f"{len(rows):,} of the data's {counted(n_rows, 'row')}, those with a label and a complete blanket"
            findings = replace(findings, tests=tests, rows_tested=tested)
        model, estimator = _model_and_estimator(subject, f, labelled, rng, budgets.importance, notes)
        findings = _with_importance_and_xors(findings, f, model, estimator, budgets, notes)

    if isinstance(subject, NetworkSubject):
        notes += summed_out_notes(subject.given, f)
    notes += hidden_variable_notes(subject)
    notes += number_notes(f_with_ranges)
    about = About((model_in_words(model_or_function, subject),), data_in_words(data), labels_of(subject))
    return Report(replace(findings, notes=tuple(notes)), about)


def _with_terms(findings: Findings, f: DiscriminationFunction) -> Findings:
    """Add the strongest terms of an f without zeros, and the effects of the first few."""
    strongest = strongest_effects(f, _MOST_TERMS)
    effects = tuple(effect_of(f, scope) for scope, _ in strongest[:MOST_EFFECTS])
    terms = tuple((f.coded.domain.names(scope), strength) for scope, strength in strongest)
    return replace(findings, terms=terms, effects=effects)


def _model_and_estimator(
    subject: Subject,
    f: DiscriminationFunction,
    rows: RowsToTest | None,
    rng: np.random.Generator,
    budget: Budget,
    notes: list[str],
) -> tuple[Distribution | None, ImportanceEstimator | None]:
    """The subject's distribution, and an estimator of importance on likely rows.

    Either is None if it cannot be had. Unless the Markov blanket is empty, the reason is added to ``notes``.
    """
    model = None
    try:
        model = joint_of(subject, f)
        if not f.coded.layout.variables:
            return model, None
        estimator = importance_estimator(f.coded, model, rows, rng, budget)
    except TimeoutError:
        notes.append(f"The search reached its limit before it had likely rows. Allow more with {option('time_limit')}.")
        return model, None
    except (TooLargeError, UnknownSpreadError) as error:
        notes.append(f"Likely rows could not be drawn. {error}")
        return model, None
    if estimator is None:
        notes.append(
            "A DiscriminationFunction has no distribution over the predictors. For what matters on likely "
            "rows, analyze it with data=, or use the model that fit_fixed_discrimination(f, data) gives."
        )
    return model, estimator


def _with_importance_and_xors(
    findings: Findings,
    f: DiscriminationFunction,
    model: Distribution | None,
    estimator: ImportanceEstimator | None,
    budgets: _Budgets,
    notes: list[str],
) -> Findings:
    """Add the XORs, and the importances if there is an estimator. What is left undone is added to ``notes``.

    With a second thread the two run side by side, and the importances may then take as long as the XORs. Counted
    work is the same with any number of threads.
    """
    pairs = sorted_edges(graph_of(f.coded.layout.scopes, len(f.variables)))
    likely_rows = None if estimator is None else estimator.rows
    survey = XorSurvey(f, model, likely_rows, budgets.seconds, budgets.xors)
    if estimator is None:
        xors, xor_notes = survey.run(pairs)
        notes.extend(xor_notes)
        return replace(findings, xors=xors)

    measure = partial(importance_findings, estimator, f.coded, model is not None, notes)
    measure_alongside = partial(measure, budgets.xors.for_another_thread())
    if limits.current.threads > 1:
        with meanwhile(measure_alongside) as wait_for_importance:
            xors, xor_notes = survey.run(pairs)
            weighted = wait_for_importance()
    else:
        weighted = measure_alongside() if budgets.xors.is_counted else measure(budgets.importance)
        xors, xor_notes = survey.run(pairs)
    notes.extend(xor_notes)
    findings = replace(findings, xors=xors, weighted=weighted)
    if findings.terms is not None:
        return findings

    # Zeros leave the terms undefined, so the effects are probabilities on the likely rows.
    most_important = f.coded.domain.scope([name for name, _ in weighted.predictors[:MOST_EFFECTS]])
    effects = tuple(probability_by_state(f.coded, estimator.rows, i) for i in most_important)
    return replace(findings, effects=effects)


def findings_of(subject: Any, target: Hashable | None, **options: Any) -> Findings:
    """The findings of a ``Report``, or those of ``analyze`` with these options."""
    if not isinstance(subject, Report):
        return analyze(subject, target, **options).findings
    report_target = subject.findings.structure.target
    warn_unused(f"the report is about {report_target!r}", target=target not in (None, report_target))
    return subject.findings


def structure_of(f: DiscriminationFunction, graph: Graph) -> tuple[AnnotatedGraph, list[str]]:
    """The graph with each edge's status (see ``Edge``), and a note if zeros in f hide which edges are used."""
    try:
        f.coded.require_positive("Finding unused edges and term strengths")
    except NonPositiveError as error:
        return annotated(f, graph, None), [str(error)]
    return annotated(f, graph, set(f.coded.pairs())), []
