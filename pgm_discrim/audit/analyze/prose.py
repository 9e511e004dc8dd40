"""``analyze``'s report in plain words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgm_discrim.audit.analyze.findings import Findings, XorFinding
from pgm_discrim.audit.analyze.row_prose import (
    support_section,
    support_sentences,
    weighted_sections,
    weighted_sentences,
)
from pgm_discrim.audit.analyze.trends import trend_section, trend_sentences
from pgm_discrim.render.drawing import MEANINGS
from pgm_discrim.render.sections import Section, edge_names, figure, names
from pgm_discrim.support.wording import amount, counted, option

_ROUTES = {
    "graph": "they share no term",
    "enumeration": "by trying every row",
    "bounds": "by bounding the terms",
    "milp": "by integer programming",
    "solver failure": "the solver failed",
    "memory limit": "too large for the memory limit",
}
_STATUSES = MEANINGS | {"used": "used", "allowed": "allowed"}


def title(findings: Findings) -> str:
    first, *others = findings.classes
    return f"Classifier of {findings.structure.target}: {names(others)} against {first}"


def sections(findings: Findings) -> list[Section]:
    """What to act on first, and the theory last and folded. A section whose table would be empty is left out."""
    first = [
        _summary(findings),
        *weighted_sections(findings),
        support_section(findings),
        trend_section(findings.trends, len(findings.classes) > 2),
    ]
    last = [_terms(findings), *_graph(findings), _xors(findings), _capacity(findings)]
    found = [*first, *(replace(section, folded=True) for section in last)]
    return [section for section in found if section.rows or not section.header]


def _summary(findings: Findings) -> Section:
    structure = findings.structure
    allowed, unused = structure.having("used", "unused", "allowed"), structure.having("unused")
    blanket = f"{len(structure.blanket):,} of the {counted(len(structure.predictors), 'predictor')}"
    if not structure.blanket:
        return Section("In short", ["No predictor affects the class: its Markov blanket is empty.", *findings.notes])
    lines = [
        *weighted_sentences(findings.weighted),
        *support_sentences(findings),
        *trend_sentences(findings.trends),
        f"On a complete row, {blanket} can affect the class. This Markov blanket is {names(structure.blanket)}.",
    ]
    if not allowed:
        lines.append("The structure lets no predictors interact.")
    elif findings.terms is None:
        lines.append(f"The structure lets {counted(len(allowed), 'pair')} of predictors interact.")
    else:
        use = f"leave {len(unused):,} unused: {edge_names(unused)}" if unused else "make all of them do so"
        lines.append(f"The structure lets {counted(len(allowed), 'pair')} interact, and the parameters {use}.")
    return Section("In short", [*lines, *findings.notes])


def _reach(findings: Findings) -> str:
    if findings.graph_dimension == findings.blanket_rows == findings.family_dimension:
        return "With other parameters, this structure could make any decision on its blanket."
    return (
        f"Its log-odds have {amount(findings.family_dimension)} free parameters for the blanket's "
        f"{amount(findings.blanket_rows)} different rows, so some decisions are out of its reach."
    )


def _xor_sentence(xors: Sequence[XorFinding]) -> str:
    counts = Counter(finding.status for finding in xors)
    found = [finding.variables for finding in xors if finding.status == "found"]
    tally = f"{counts['found']:,} found, {counts['ruled out']:,} ruled out, {counts['undecided']:,} undecided"
    if found and xors[0].probability is not None:
        likeliest = (
            f"The likeliest is of {names(xors[0].variables)}, in a context of probability {xors[0].probability:.2g}"
        )
        return f"Its decisions contain XORs ({tally}). {likeliest}."
    if found:
        largest = max(found, key=len)
        return f"Its decisions contain an XOR of {names(largest)} ({tally})."
    return f"No XOR was found ({tally})." if counts["undecided"] else f"Its decisions contain no XOR ({tally})."


def _capacity(findings: Findings) -> Section:
    small = findings.bound is not None and findings.bound < 10**12
    every = f"{2**findings.blanket_rows:,}" if findings.blanket_rows < 40 else f"2^{amount(findings.blanket_rows)}"
    rows: list[tuple[str, ...]] = [
        ("Free parameters of the log-odds, from the network's tables", amount(findings.family_dimension)),
        ("The same, from any tables on the moral graph", amount(findings.graph_dimension)),
        (
            "Ways to label all rows that this graph allows, at most",
            f"{findings.bound:,}" if small else f"10^{findings.log10_bound:,.1f}",
        ),
        ("All ways to label those rows", every),
    ]
    sentence = (
        "Only the tables that hold the class count. A number of free parameters is also a VC dimension. "
        "The bound is "
        "Corollary 2 of the paper."
    )
    return Section("Dimensions and bounds", [_reach(findings), sentence], ("Measure", "Value"), rows)


def _terms(findings: Findings) -> Section:
    rows: list[tuple[str, ...]] = [(names(v, joint=" × "), f"{size:.3g}") for v, size in findings.terms or ()]
    sentence = "Strength is the root mean square, in log-odds, of what a term adds to the terms of fewer variables."
    return Section("Terms of the log-odds", [sentence], ("Term", "Strength"), rows)


def _xors(findings: Findings) -> Section:
    order = {"found": 0, "undecided": 1, "ruled out": 2}
    several = len(findings.classes) > 2
    routes = _ROUTES | {"time limit": f"raise {option('time_limit')}"}
    rows, weighted = [], any(finding.probability is not None for finding in findings.xors or ())
    for finding in sorted(
        findings.xors or (), key=lambda x: (order[x.status], -(x.probability or 0), -len(x.variables))
    ):
        states = finding.witness.states.items() if finding.witness else ()
        detail = "; ".join(f"{name}: {a} or {b}" for name, (a, b) in states) or routes[finding.route]
        chances = [figure(finding.probability, ".2g"), figure(finding.share, ".1%")] * weighted
        rows.append((*[str(finding.positive)] * several, names(finding.variables), finding.status, *chances, detail))
    sentence = (
        "In an XOR, changing any one of the variables flips the decision, for some values of the rest. "
        "A set is ruled out if any part of it is, or if its variables share no term (Corollary 1)."
    )
    chance = (
        "Context is the probability of the other variables' values in the likeliest XOR found. Rows is the share of "
        "likely rows in which these variables form an XOR."
    )
    header = (*["Class"] * several, "Variables", "Answer", *["Context", "Rows"] * weighted, "Detail")
    found = [_xor_sentence(findings.xors)] if findings.xors else []
    return Section("XORs", [*found, sentence, *[chance] * weighted], header, rows)


def _graph(findings: Findings) -> list[Section]:
    edges = sorted(findings.structure.edges, key=lambda edge: (edge.status == "inert", edge.status != "unused"))
    rows: list[tuple[str, ...]] = [
        (edge_names([edge.variables]), "added by moralising" if edge.moral else "", _STATUSES[edge.status])
        for edge in edges
    ]
    sentence = (
        f"It has {counted(len(edges), 'edge')}, of which moralising added {sum(edge.moral for edge in edges):,}. "
        "An edge that cannot affect the class of a complete row still matters when cells are missing."
    )
    largest = sorted(findings.cliques, key=len, reverse=True)
    return [
        Section("Every edge of the moral graph", [sentence], ("Edge", "Origin", "Part"), rows),
        Section(
            "Cliques",
            ["The log-odds are a sum of one term on each (Theorem 1)."],
            ("Variables", "Size"),
            [(names(clique, 30), str(len(clique))) for clique in largest],
        ),
    ]
