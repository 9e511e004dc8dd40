"""``analyze``: what a network classifier's structure allows, and what its parameters use."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

from pgm_discrim.analysis.capacity import dimension_of, exact_bound, log10_bound
from pgm_discrim.analysis.effects import strongest_effects
from pgm_discrim.analysis.xor.questions import subsets, witness
from pgm_discrim.analysis.xor.search import XorSearch
from pgm_discrim.core.function import DiscriminationFunction, choose_contrast
from pgm_discrim.core.graphs import Graph, cliques, graph_of
from pgm_discrim.errors import NonPositiveError, UndecidedError
from pgm_discrim.report import drawing, prose, render
from pgm_discrim.report.findings import AnnotatedGraph, Edge, Findings, XorFinding
from pgm_discrim.subjects import read_subject
from pgm_discrim.support import clock
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Scope

MAX_XOR_QUESTIONS = 2000
"""Larger XORs are not sought once they would bring one class's questions to this many. All pairs are asked about."""
_TIME_SHARES = 10
"""One XOR question gets at most the time limit divided by this, so that a hard one leaves time for the rest."""
_MOST_TERMS = 500
"""How many of the strongest terms the report keeps."""
_MOST_DRAWN = 80
"""The largest Markov blanket that the HTML report draws."""
_BOUND_DIGITS = 4000
"""The most digits for which the exact bound is kept. Python refuses to print integers of more than 4,300."""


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

    def _content(self) -> tuple[str, list[prose.Section]]:
        return prose.title(self.findings), prose.sections(self.findings)

    def _picture(self) -> drawing.Drawing | None:
        structure = self.findings.structure
        return drawing.arrange(structure, structure.blanket) if len(structure.blanket) <= _MOST_DRAWN else None


def analyze(
    model_or_function: Any,
    target: Hashable | None = None,
    *,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    predictors: Iterable[Hashable] | None = None,
    smoothing: float = 0.0,
    time_limit: float = 20.0,
) -> Report:
    """Report which interactions a classifier allows and uses, how much it can decide, and its XORs.

    Allowed edges, cliques, dimensions and the bound count only the tables that hold the class. If those tables have
    zeros, the report has only these structural results, and a note that says why.

    Parameters
    ----------
    model_or_function
        A pgmpy model, a ``DiscriminationFunction``, a ``MarkovClassifier`` or a fitted estimator.
    target, predictors, smoothing
        For a pgmpy model, as in ``from_pgmpy``.
    positive, negative
        The classes to contrast. By default, XORs are sought for each class against the first.
    time_limit
        Seconds for all XOR questions together; any one gets at most a tenth. A question that runs out of time is
        reported as undecided.

    Returns
    -------
    Report
        Print it, show it in a notebook, or call its ``to_dict`` or ``to_html``.

    References
    ----------
    *Markov Property in Generative Classifiers*, Sections 3.4 and 3.5.

    Examples
    --------
    >>> pgd.analyze(pgd.example_network("asia"), "bronc").to_dict()["blanket"]
    ['smoke', 'either', 'dysp']
    """
    seconds = require_number("time_limit", time_limit)
    subject = read_subject(model_or_function, target, predictors, smoothing)
    f = choose_contrast(subject.function, positive, negative)
    structure, notes = structure_of(f, subject.graph())
    domain, families = f.coded.predictors, f.coded.layout.scopes
    allowed = graph_of(families, len(domain)).subgraph(f.coded.layout.variables)
    largest = cliques(allowed)
    d, rows = dimension_of(largest, domain.sizes), domain.cells(f.coded.layout.variables)
    digits = log10_bound(d, rows)
    terms, xors = None, None
    if not notes:
        terms = tuple((domain.names(scope), size) for scope, size in strongest_effects(f, _MOST_TERMS))
        xors, notes = _xors(f, sorted(tuple(sorted(edge)) for edge in allowed.edges), seconds)
    return Report(
        Findings(
            structure=structure,
            classes=f.classes,
            cliques=tuple(map(domain.names, largest)),
            blanket_rows=rows,
            family_dimension=dimension_of(families, domain.sizes),
            graph_dimension=d,
            bound=exact_bound(d, rows) if digits <= _BOUND_DIGITS else None,
            log10_bound=digits,
            terms=terms,
            xors=xors,
            notes=tuple(notes),
        )
    )


def structure_of(f: DiscriminationFunction, graph: Graph) -> tuple[AnnotatedGraph, list[str]]:
    """The graph with each edge's status (see ``Edge``), and a note if zeros in f hide which edges are used."""
    domain, notes = f.coded.predictors, []
    allowed = graph_of(f.coded.layout.scopes, len(domain))
    try:
        f.coded.require_positive("Finding unused edges, term strengths and XORs")
        used: set[Scope] | None = set(f.coded.pairs())
    except NonPositiveError as error:
        used, notes = None, [str(error)]
    edges = []
    for i, j in sorted(sorted(map(domain.position, edge)) for edge in graph.edges):
        a, b = domain.names((i, j))
        moral = bool(graph.edges[a, b].get("moral"))
        if not allowed.has_edge(i, j):
            edges.append(Edge((a, b), moral, "inert"))
        else:
            edges.append(Edge((a, b), moral, "allowed" if used is None else "used" if (i, j) in used else "unused"))
    return AnnotatedGraph(f.target, f.variables, domain.names(f.coded.layout.variables), tuple(edges)), notes


def _xors(f: DiscriminationFunction, pairs: list[Scope], seconds: float) -> tuple[tuple[XorFinding, ...], list[str]]:
    """The findings on XORs of each class against the first, and notes on what was not asked.

    Every allowed pair is asked about. A larger set is asked about only if none of its subsets was ruled out, since
    the subsets of an XOR are XORs too.
    """
    deadline = clock.now() + seconds
    negative, *positives = f.classes
    findings, notes = [], []
    for positive in positives:
        search = XorSearch(f.contrast(positive, negative))
        questions, asked = pairs, 0
        while questions:
            standing = set()
            for scope in questions:
                finding = _ask(search, scope, max(0.0, min(seconds / _TIME_SHARES, deadline - clock.now())))
                findings.append(finding)
                standing |= set() if finding.status == "ruled out" else {scope}
            order, asked = len(questions[0]) + 1, asked + len(questions)
            larger = (s for s in subsets(search, order) if standing.issuperset(combinations(s, order - 1)))
            questions = list(islice(larger, MAX_XOR_QUESTIONS))
            if questions and asked + len(questions) >= MAX_XOR_QUESTIONS:
                notes.append(
                    f"XORs of {order} or more variables for {positive!r} are undecided: they would pass "
                    f"{MAX_XOR_QUESTIONS:,} questions. Ask with find_xor or xor_order."
                )
                break
    return tuple(findings), notes


def _ask(search: XorSearch, scope: Scope, seconds: float) -> XorFinding:
    """The finding for one set of variables, which is "undecided" if the time runs out or the solver fails."""
    domain, (negative, positive) = search.f.coded.predictors, search.f.classes
    question = (domain.names(scope), positive, negative)
    try:
        answer = search.decide(scope, "auto", seconds)
    except UndecidedError as error:
        return XorFinding(*question, "undecided", "solver failure" if "solver_failure" in error.known else "time limit")
    found = witness(answer, scope, domain)
    return XorFinding(*question, "found" if found else "ruled out", answer.route, found)
