"""In plain words: what matters on likely rows, and which edges the data supports."""

from __future__ import annotations

import math

from pgm_discrim.audit.analyze.findings import Findings, Weighted
from pgm_discrim.fitting.population import Loss
from pgm_discrim.render.sections import Section, edge_names, figure, names
from pgm_discrim.support.wording import counted

KEPT_SHARE = 0.99
"""The share of the decisions that a simpler graph should keep."""
_LEVEL = 0.05
"""The conventional level of significance, for adjusted p-values."""
_LEAST_NATS = 1e-7
"""A smaller loss is what the solver leaves of none, so it is shown as 0."""
_PREDICTORS_NAMED = 5
"""How many of the most important predictors the summary names. The table has them all."""
_EDGES_NAMED = 3
"""How many of the most important edges the summary names. The table has them all."""


def weighted_sentences(weighted: Weighted | None) -> list[str]:
    """The summary's sentences on the predictors that matter, the simplest graph, and the edges that matter."""
    if weighted is None:
        return []
    sentences = [*_top_predictors(weighted), *_simplest_graph(weighted), *_top_edges(weighted)]
    if sentences and weighted.are_draws:
        sentences.append(f"Those figures are estimates from {weighted.rows}.")
    return sentences


def _top_predictors(weighted: Weighted) -> list[str]:
    if weighted.n_unweighed > 0:
        return [_unfinished_ranking(len(weighted.predictors), weighted.n_unweighed, "finding")]
    top = [(name, loss) for name, loss in weighted.predictors[:_PREDICTORS_NAMED] if loss.nats >= _LEAST_NATS]
    if not top:
        return []
    first_name, first_loss = top[0]
    return [
        f"The findings that matter most are {names(name for name, _ in top)}. Without {first_name}, "
        f"{first_loss.changed:.1%} of the decisions would change."
    ]


def _top_edges(weighted: Weighted) -> list[str]:
    if weighted.n_edges <= 1:
        return []
    n_left = weighted.n_edges - len(weighted.edges)
    if n_left > 0:
        return [_unfinished_ranking(len(weighted.edges), n_left, "edge")]
    top = [edge for edge, loss in weighted.edges[:_EDGES_NAMED] if loss.nats >= _LEAST_NATS]
    return [f"The edges that matter most are {edge_names(top)}."] if top else []


def _unfinished_ranking(n_weighed: int, n_left: int, noun: str) -> str:
    """The sentence for a ranking that was cut short, whose first need not be the first of all."""
    how_many = f"only {n_weighed:,}" if n_weighed else "none"
    return f"Which {noun}s matter most is not known, since {how_many} of the {n_weighed + n_left:,} could be weighed."


def _simplest_graph(weighted: Weighted) -> list[str]:
    """The sentence on the first graph of the search that keeps ``KEPT_SHARE`` of the decisions."""
    if not weighted.n_edges:
        return ["The simplest graph that would do is naive Bayes: the log-odds need no edge."]
    first_edges, naive_loss = weighted.graphs[0]
    if first_edges:  # The search stopped before naive Bayes was tried.
        return []

    edges, loss = next((edges, loss) for edges, loss in weighted.graphs if 1 - loss.changed >= KEPT_SHARE)
    opening = f"The simplest graph found that keeps {KEPT_SHARE:.0%} of the decisions"
    if not edges:
        return [f"{opening} is naive Bayes, with new parameters. It changes {loss.changed:.1%} of them."]
    if len(edges) == weighted.n_edges and not weighted.has_all_graphs:
        largest_tried, _ = weighted.graphs[-2]
        return [
            f"How simple a graph can keep {KEPT_SHARE:.0%} of the decisions is not known, since the search stopped at "
            f"{len(largest_tried):,} of the {counted(weighted.n_edges, 'edge')}. Naive Bayes would change "
            f"{naive_loss.changed:.1%} of them."
        ]
    if len(edges) == weighted.n_edges:
        how_many = "every edge"
    else:
        how_many = f"{len(edges):,} of the {counted(weighted.n_edges, 'edge')} between predictors"
    return [
        f"{opening} has {how_many}: {edge_names(edges)}. Naive Bayes would change {naive_loss.changed:.1%} of them."
    ]


def support_sentences(findings: Findings) -> list[str]:
    """The summary's sentences on which edges the data supports, and which could not be tested."""
    if not findings.tests:
        return []
    unsupported = [(test.first, test.second) for test in findings.tests if test.adjusted_p_value >= _LEVEL]
    untested = [test for test in findings.tests if math.isnan(test.p_value)]
    n_tested = len(findings.tests) - len(untested)

    sentences = []
    if unsupported:
        sentences.append(
            f"The data cannot tell {len(unsupported):,} of the {counted(n_tested, 'edge')} tested from noise: "
            f"{edge_names(unsupported)}."
        )
    elif n_tested:
        sentences.append(f"The data supports every edge tested ({n_tested:,}).")
    reasons_alone = [test.why_alone for test in findings.tests if test.why_alone]
    if reasons_alone:
        opening = f"{counted(len(reasons_alone), 'edge')} could be tested only without the other edges"
        sentences.append(_with_reason(opening, reasons_alone))
    if untested:
        reasons = [test.method.removeprefix("none: ") for test in untested]
        sentences.append(_with_reason(f"{counted(len(untested), 'edge')} could not be tested", reasons))
    return sentences


def _with_reason(opening: str, reasons: list[str]) -> str:
    """A sentence about some edges, with the reason that they share, or else that of the first."""
    lead_in = ". For the first" if len(set(reasons)) > 1 else ""
    return f"{opening}{lead_in}: {reasons[0]}."


def weighted_sections(findings: Findings) -> list[Section]:
    """The tables of the predictors that matter, of simpler graphs, and of the edges that matter."""
    weighted = findings.weighted
    if weighted is None:
        return []
    predictors = _loss_section(
        "The findings that matter",
        "The share of decisions that change when one predictor is unknown, and what the probabilities lose, in nats "
        f"of Kullback-Leibler divergence. It is measured on {weighted.rows}.",
        "Predictor",
        [(str(name), loss) for name, loss in weighted.predictors],
    )
    edges = _loss_section(
        "The edges that matter",
        "The share of decisions that the closest classifier without one edge changes, and what it loses, on the same "
        "rows.",
        "Edge",
        [(edge_names([edge]), loss) for edge, loss in weighted.edges],
    )
    return [predictors, _graphs_section(weighted), edges]


def _loss_section(title: str, sentence: str, noun: str, named_losses: list[tuple[str, Loss]]) -> Section:
    """A table of losses, whose first column is headed by the noun. It has bars unless every loss is zero."""
    rows: list[tuple[str, ...]] = [(name, f"{loss.changed:.1%}", _nats(loss.nats)) for name, loss in named_losses]
    nats = [loss.nats for _, loss in named_losses]
    bars = nats if max(nats, default=0) > 0 else []
    return Section(title, [sentence], (noun, "Changed", "Nats"), rows, bars)


def _graphs_section(weighted: Weighted) -> Section:
    """A row for each graph of the search, with the edges that it adds to the one before."""
    rows: list[tuple[str, ...]] = []
    if weighted.n_edges:
        n_before = 0
        for edges, loss in weighted.graphs:
            added = edge_names(edges[n_before:])
            rows.append((f"{len(edges):,}", f"{1 - loss.changed:.1%}", _nats(loss.nats), added))
            n_before = len(edges)
    sentence = "The closest classifier with a few of the edges, chosen one after another. simplify gives it."
    return Section("Simpler graphs", [sentence], ("Edges", "Agreement", "Nats", "Adds"), rows)


def _nats(value: float) -> str:
    return f"{value:.2g}" if value >= _LEAST_NATS else "0"


def support_section(findings: Findings) -> Section:
    """The table of each edge's test on the user's data."""
    rows: list[tuple[str, ...]] = []
    for test in findings.tests or ():
        edge = edge_names([(test.first, test.second)])
        method = f"{test.method}; alone" if test.why_alone else test.method
        rows.append((edge, figure(test.p_value, ".2g"), figure(test.adjusted_p_value, ".2g"), method))
    sentence = (
        f"Each edge is tested with the others allowed, on {findings.rows_tested}. From {_LEVEL} up, an adjusted p "
        "means that noise could explain it. If these rows also chose the edges, the p-values flatter them."
    )
    if any(test.why_alone for test in findings.tests or ()):
        sentence += " An edge that is tested alone, against naive Bayes, may get credit for what other edges do."
    return Section("Edges against the data", [sentence], ("Edge", "p", "Adjusted", "Method"), rows)
