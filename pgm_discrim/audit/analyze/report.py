"""``analyze``: what a network classifier needs on likely rows, and what its structure allows."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pgm_discrim.audit.analyze import prose
from pgm_discrim.audit.analyze.findings import Findings, emphasis_of
from pgm_discrim.audit.analyze.row_statistics import (
    importance_estimator,
    importance_findings,
    joint_of,
    labelled_rows,
    tested_edges,
)
from pgm_discrim.audit.analyze.trends import trends_of
from pgm_discrim.audit.analyze.xor_survey import XorSurvey
from pgm_discrim.audit.effects import effect_of, probability_by_state, strongest_effects
from pgm_discrim.core.function import DiscriminationFunction, choose_contrast
from pgm_discrim.core.graphs import Graph, cliques, graph_of
from pgm_discrim.errors import InputError, InputTypeError, NonPositiveError, TooLargeError
from pgm_discrim.learning.raw_table.columns import learn_states, usual_bins
from pgm_discrim.learning.raw_table.typed_cells import with_plain_numbers
from pgm_discrim.model.adapters.pgmpy.log_odds import blank_function, graph_to_draw
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, has_tables, target_or_outcome, variables_of
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network_subject import NetworkSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.render import drawing
from pgm_discrim.render import output as render
from pgm_discrim.render.graphs import AnnotatedGraph, Edge
from pgm_discrim.render.sections import Section
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import OnUnknown, require_frame
from pgm_discrim.support import clock, limits
from pgm_discrim.support.arguments import require_number, warn_unused
from pgm_discrim.support.arrays import Scope, Seed
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import meanwhile, one_blas_thread
from pgm_discrim.support.wording import counted, listing, option
from pgm_discrim.theory.capacity import Cardinality, dimension_of, exact_bound, log10_bound

MOST_EFFECTS = 12
"""How many effects a report keeps for ``plot.effects``."""
_TESTING, _SHARE_OF_IMPORTANCE, _SPARE = 0.35, 0.75, 0.05
"""The shares of the time limit by which the tests and the weighted parts end, and that the XORs leave for finishing."""
_TRENDS = 0.15
"""The share of the time limit by which the checks of monotonicity end."""
_MOST_TERMS = 500
"""How many of the strongest terms the report keeps."""
_MOST_DRAWN = 80
"""The largest Markov blanket that the HTML report draws."""
_BOUND_DIGITS = 4000
"""The most digits for which the exact bound is kept. Python refuses to print integers of more than 4,300."""


@public
@dataclass(frozen=True, repr=False)
class Report(render.Rendered):
    """The result of ``analyze``. It prints as text, shows as HTML in a notebook, and converts to a dict.

    Attributes
    ----------
    findings
        The results that every form of the report is made from. ``to_dict`` gives them as plain data.
    """

    findings: Findings

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data.

        Returns
        -------
        dict
            Ready for ``json.dumps``: tuples become lists, and names of types that JSON lacks become text.
        """
        return self.findings.to_dict()

    def _content(self) -> tuple[str, list[Section]]:
        return prose.title(self.findings), prose.sections(self.findings)

    def _picture(self) -> drawing.Drawing | None:
        structure = self.findings.structure
        if len(structure.blanket) > _MOST_DRAWN:
            return None
        return drawing.arrange(structure, structure.blanket, emphasis_of(self.findings.weighted))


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
    time_limit: float = 5.0,
    cardinality: Cardinality | None = None,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
) -> Report:
    """Report which predictors and edges a classifier needs on likely rows, what its structure allows, and its XORs.

    Allowed edges, cliques, dimensions and the bound count only the tables that hold the class. Zeros leave out just the
    unused edges and the terms' strengths, which differences define.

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
        Seconds for all the searches together; any one XOR question gets at most a tenth. The notes say what was left
        out or undecided.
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
    >>> found = pgd.analyze(pgd.example_network("asia"), "bronc").to_dict()
    >>> [(entry["variable"], round(entry["nats"], 2)) for entry in found["importance"]]
    [('dysp', 0.24), ('smoke', 0.02), ('either', 0.0)]
    """
    seconds, start = require_number("time_limit", time_limit), clock.now()
    if cardinality is not None or (has_graph(model_or_function) and not has_tables(model_or_function)):
        unused = {"positive": positive is not None, "negative": negative is not None, "smoothing": bool(smoothing)}
        warn_unused("a DAG has no states or tables", **unused)
        return Report(_of_dag(model_or_function, target, data, cardinality, predictors))
    subject = subject_of(model_or_function, target, predictors, smoothing)
    f, rng = choose_contrast(subject.function, positive, negative), np.random.default_rng(seed)
    rows, n_rows = (None, 0) if data is None else labelled_rows(subject, f, data, on_unknown)
    structure, notes = structure_of(f, subject.graph())
    findings = replace(_structural(f, structure), trends=trends_of(f.coded, start + _TRENDS * seconds))
    if not notes:
        terms = strongest_effects(f, _MOST_TERMS)
        effects = tuple(effect_of(f, scope) for scope, _ in terms[:MOST_EFFECTS])
        findings = replace(findings, terms=tuple((f.coded.domain.names(s), size) for s, size in terms), effects=effects)
    end = start + (1 - _SPARE) * seconds
    with one_blas_thread():
        if rows is not None:
            used = f"{len(rows):,} of the data's {counted(n_rows, 'row')}, those with a label and a complete blanket"
            findings = replace(
                findings, tests=tested_edges(f.coded, rows, rng, start + _TESTING * seconds), rows_tested=used
            )
        model, importances = None, None
        try:
            model = joint_of(subject, f)
            importances = (
                importance_estimator(f.coded, model, rows, rng, start + _SHARE_OF_IMPORTANCE * seconds)
                if structure.blanket
                else None
            )
            if importances is None and structure.blanket:
                notes.append(
                    "A DiscriminationFunction has no distribution over the predictors. For what matters on likely "
                    "rows, analyze it with data=, or use the model that fit_fixed_discrimination(f, data) gives."
                )
        except TimeoutError:
            notes.append(f"The time ran out before likely rows were drawn. Allow more with {option('time_limit')}.")
        except TooLargeError as error:
            notes.append(f"Likely rows could not be drawn. {error}")
        pairs = sorted(tuple(sorted(edge)) for edge in graph_of(f.coded.layout.scopes, len(f.variables)).edges)
        survey = XorSurvey(f, model, None if importances is None else importances.rows, seconds, end)
        if importances is None:
            xors, unasked = survey.run(pairs)
        else:
            measure = partial(importance_findings, importances, f.coded, model is not None, notes)
            if limits.current.threads > 1:
                with meanwhile(partial(measure, end)) as measured:
                    (xors, unasked), weighted = survey.run(pairs), measured()
            else:
                weighted, (xors, unasked) = measure(start + _SHARE_OF_IMPORTANCE * seconds), survey.run(pairs)
            findings = replace(findings, weighted=weighted)
            if findings.terms is None:
                ranked = f.coded.domain.scope([name for name, _ in weighted.predictors[:MOST_EFFECTS]])
                findings = replace(
                    findings, effects=tuple(probability_by_state(f.coded, importances.rows, i) for i in ranked)
                )
    return Report(
        replace(findings, xors=xors, notes=(*notes, *unasked, *_summed_out(subject, f), *_given_hidden(subject)))
    )


def findings_of(subject: Any, target: Hashable | None, **options: Any) -> Findings:
    """The findings of a ``Report``, or those of ``analyze`` with these options."""
    if not isinstance(subject, Report):
        return analyze(subject, target, **options).findings
    own = subject.findings.structure.target
    warn_unused(f"the report is about {own!r}", target=target not in (None, own))
    return subject.findings


def _numbers_of_states(dag: Any, data: Any) -> dict[Hashable, int]:
    """Each node's number of states, as the estimators would learn them. A latent node with no column has two."""
    table = require_frame(data)
    nodes = variables_of(dag)
    places = match_columns(nodes, table.columns.tolist())
    if absent := [name for name in nodes if name not in places and name not in getattr(dag, "latents", ())]:
        raise InputError(f"The data has no column for {listing(absent)}. Add it, or give cardinality=.")
    table = table.iloc[:, list(places.values())].set_axis(name_index(list(places)), axis=1)
    table, _ = with_plain_numbers(table, None, ())
    space, dropped, _ = learn_states(table, np.ones(len(table)), usual_bins(len(table)), None, {}, may_drop=False)
    sizes = dict(zip(space.variables, space.sizes, strict=True))
    sizes |= {name: max(1, table[name].nunique()) for name in dropped}
    return {name: sizes.get(name, 2) for name in nodes}


def _of_dag(dag: Any, target: Hashable, data: Any, cardinality: Any, predictors: Any) -> Findings:
    """What a structure allows, when there are no parameters to ask about."""
    if cardinality is None and data is None:
        raise InputTypeError(
            "A graph has no tables: fit a network on it first. For the structural part of the report, pass data=, or "
            "give its numbers of states as cardinality=."
        )
    if has_tables(dag):
        raise InputError("cardinality= is for a DAG without CPDs, and this network has its own states. Leave it out.")
    warn_unused("cardinality= gives a DAG's numbers of states", data=data is not None and cardinality is not None)
    target = target_or_outcome(dag, target)
    cardinality = _numbers_of_states(dag, data) if cardinality is None else cardinality
    f = blank_function(dag, target, cardinality, predictors)
    structure = annotated(f, graph_to_draw(dag, target, f.variables), None)
    return replace(
        _structural(f, structure),
        notes=("There are no CPDs, so this is only what the structure allows.", *_summed_out(dag, f)),
    )


def _summed_out(subject: Subject, f: DiscriminationFunction) -> list[str]:
    """The caveat for a network with nodes that f sums out."""
    if not isinstance(subject, NetworkSubject) or len(variables_of(subject.given)) <= len(f.coded.domain):
        return []
    return ["Some nodes are summed out, which may constrain f further: the dimensions and the reach are upper bounds."]


def _given_hidden(subject: Subject) -> list[str]:
    """The caveat for a model whose g is a mixture."""
    model = None if isinstance(subject, NetworkSubject) else subject.model
    return [
        f"The graph is what the model is Markov to given the class and its hidden variable {name!r}, of {len(states)} "
        "states. That variable is not in f, but through it any predictor can matter in a row with missing values."
        for name, states in ({} if model is None else model.hidden).items()
    ]


def _structural(f: DiscriminationFunction, structure: AnnotatedGraph) -> Findings:
    """The findings that depend on the scopes of f's tables alone."""
    domain, families = f.coded.predictors, f.coded.layout.scopes
    largest = cliques(graph_of(families, len(domain)).subgraph(f.coded.layout.variables))
    d, rows = dimension_of(largest, domain.sizes), domain.cells(f.coded.layout.variables)
    digits = log10_bound(d, rows)
    return Findings(
        structure=structure,
        classes=f.classes,
        cliques=tuple(map(domain.names, largest)),
        blanket_rows=rows,
        family_dimension=dimension_of(families, domain.sizes),
        graph_dimension=d,
        bound=exact_bound(d, rows) if digits <= _BOUND_DIGITS else None,
        log10_bound=digits,
        terms=None,
        xors=None,
        notes=(),
    )


def structure_of(f: DiscriminationFunction, graph: Graph) -> tuple[AnnotatedGraph, list[str]]:
    """The graph with each edge's status (see ``Edge``), and a note if zeros in f hide which edges are used."""
    try:
        f.coded.require_positive("Finding unused edges and term strengths")
    except NonPositiveError as error:
        return annotated(f, graph, None), [str(error)]
    return annotated(f, graph, set(f.coded.pairs())), []


def annotated(f: DiscriminationFunction, graph: Graph, used: set[Scope] | None) -> AnnotatedGraph:
    """The graph with each edge's status, given the pairs that f uses if those are known."""
    domain, edges = f.coded.predictors, []
    allowed = graph_of(f.coded.layout.scopes, len(domain))
    for i, j in sorted(sorted(map(domain.position, edge)) for edge in graph.edges):
        a, b = domain.names((i, j))
        moral = bool(graph.edges[a, b].get("moral"))
        if not allowed.has_edge(i, j):
            edges.append(Edge((a, b), moral, "inert"))
        else:
            edges.append(Edge((a, b), moral, "allowed" if used is None else "used" if (i, j) in used else "unused"))
    blanket = domain.names(f.coded.layout.variables)
    return AnnotatedGraph(f.target, f.variables, blanket, tuple(edges), graph.graph.get("married", ()))
