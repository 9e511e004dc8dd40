"""In plain words: what matters on likely rows, and which edges the data supports."""

from __future__ import annotations

import math
from itertools import pairwise

from pgm_discrim.audit.analyze.findings import Findings, Weighted
from pgm_discrim.fitting.population import Loss
from pgm_discrim.render.sections import Section, edge_names, figure, names
from pgm_discrim.support.wording import counted

KEPT_SHARE = 0.99
"""The share of the decisions that a simpler graph should keep."""


_LEVEL = 0.05


_LEAST_NATS = 1e-7  # A smaller loss is what the solver leaves of none.


def _nats(value: float) -> str:
    return f"{value:.2g}" if value >= _LEAST_NATS else "0"


def _among(n_measured: int, n_left: int) -> str:
    """The caveat for a ranking that was cut short, whose first need not be the first of all."""
    return f", among only the {n_measured:,} of {n_measured + n_left:,} that could be weighed," if n_left > 0 else ""


def weighted_sentences(weighted: Weighted | None) -> list[str]:
    if weighted is None:
        return []
    lines = []
    if top := [(name, loss) for name, loss in weighted.predictors[:5] if loss.nats >= _LEAST_NATS]:
        among, (first, loss) = _among(len(weighted.predictors), weighted.n_unweighed), top[0]
        lines.append(
            f"The findings that matter most{among} are {names(name for name, _ in top)}. Without {first}, "
            f"{loss.changed:.1%} of the decisions would change."
        )
    lines += _simplest_graph(weighted)
    if edges := [edge for edge, loss in weighted.edges[:3] if loss.nats >= _LEAST_NATS and weighted.n_edges > 1]:
        among = _among(len(weighted.edges), weighted.n_edges - len(weighted.edges))
        lines.append(f"The edges that matter most{among} are {edge_names(edges)}.")
    return lines


def _simplest_graph(weighted: Weighted) -> list[str]:
    if not weighted.n_edges:
        return ["The simplest graph that would do is naive Bayes: the log-odds need no edge."]
    edges, naive = weighted.graphs[0]
    if edges:  # The time ran out before naive Bayes was tried.
        return []
    kept, loss = next((edges, own) for edges, own in weighted.graphs if 1 - own.changed >= KEPT_SHARE)
    opening = f"The simplest graph found that keeps {KEPT_SHARE:.0%} of the decisions"
    if not kept:
        return [f"{opening} is naive Bayes, with new parameters. It changes {loss.changed:.1%} of them."]
    own = f"{len(kept):,} of the {counted(weighted.n_edges, 'edge')} between predictors"
    own = "every edge" if len(kept) == weighted.n_edges else own
    return [f"{opening} has {own}: {edge_names(kept)}. Naive Bayes would change {naive.changed:.1%} of them."]


def support_sentences(findings: Findings) -> list[str]:
    if not findings.tests:
        return []
    noise = [(test.first, test.second) for test in findings.tests if test.adjusted_p_value >= _LEVEL]
    n_untested = sum(math.isnan(test.p_value) for test in findings.tests)
    total = counted(len(findings.tests) - n_untested, "edge")
    lines = [f"The data cannot tell {len(noise):,} of the {total} tested from noise: {edge_names(noise)}."] * bool(
        noise
    )
    if not noise and n_untested < len(findings.tests):
        lines.append(f"The data supports every edge tested ({len(findings.tests) - n_untested:,}).")
    if n_untested:
        why = next(test.method for test in findings.tests if math.isnan(test.p_value)).removeprefix("none: ")
        lines.append(f"{counted(n_untested, 'edge')} could not be tested{'. For the first' * (n_untested > 1)}: {why}.")
    return lines


def weighted_sections(findings: Findings) -> list[Section]:
    if (weighted := findings.weighted) is None:
        return []

    def losses(title: str, sentence: str, noun: str, named: list[tuple[str, Loss]]) -> Section:
        rows: list[tuple[str, ...]] = [(name, _nats(loss.nats), f"{loss.changed:.1%}") for name, loss in named]
        bars = [loss.nats for _, loss in named]
        return Section(title, [sentence], (noun, "Nats", "Changed"), rows, bars if max(bars, default=0) > 0 else [])

    graphs: list[tuple[str, ...]] = []
    for (before, _), (edges, loss) in pairwise(
        [((), weighted.graphs[0][1]), *weighted.graphs] if weighted.n_edges else ()
    ):
        added = edge_names(edges[len(before) :])
        graphs.append((f"{len(edges):,}", f"{1 - loss.changed:.1%}", _nats(loss.nats), added))
    return [
        losses(
            "The findings that matter",
            f"What the probabilities lose when one predictor is unknown, in nats of Kullback-Leibler divergence, and "
            f"the share of decisions that change. It is measured on {weighted.rows}.",
            "Predictor",
            [(str(name), loss) for name, loss in weighted.predictors],
        ),
        Section(
            "Simpler graphs",
            ["The closest classifier with a few of the edges, chosen one after another. simplify gives it."],
            ("Edges", "Agreement", "Nats", "Adds"),
            graphs,
        ),
        losses(
            "The edges that matter",
            "What the closest classifier without one edge loses, and the share of decisions that it changes.",
            "Edge",
            [(edge_names([(a, b)]), loss) for (a, b), loss in weighted.edges],
        ),
    ]


def support_section(findings: Findings) -> Section:
    rows: list[tuple[str, ...]] = [
        (edge_names([(t.first, t.second)]), figure(t.p_value, ".2g"), figure(t.adjusted_p_value, ".2g"), t.method)
        for t in findings.tests or ()
    ]
    sentence = (
        f"Each edge is tested with the others allowed, on {findings.rows_tested}. From 0.05 up, an adjusted p means "
        "that noise could explain it. If these rows also chose the edges, the p-values flatter them."
    )
    return Section("Edges against the data", [sentence], ("Edge", "p", "Adjusted", "Method"), rows)
