"""``analyze``'s report in plain words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgm_discrim.audit.analyze.findings import XOR_STATUS_ORDER, Findings, XorFinding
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
    "raw numbers": "none on the bins; ask find_xor",
    "memory limit": "too large for the memory limit",
}
_STATUSES = MEANINGS | {"used": "used", "allowed": "allowed"}
_LEAST_AS_POWER = 10**12
"""A bound from this size up is written as a power, since its digits would be hard to read."""
_LEAST_ROWS_AS_POWER = 40
"""From this many rows up, their labellings are written as a power of 2. That is about ``_LEAST_AS_POWER``."""
_MOST_NAMES_IN_CLIQUE = 30
"""How many variables of a clique its row names. More would fill the table."""


def title(findings: Findings) -> str:
    """The report's heading, which names the class variable and the contrast."""
    first, *others = findings.classes
    return f"Classifier of {findings.structure.target}: {names(others)} against {first}"


def sections(findings: Findings) -> list[Section]:
    """What to act on first, and the theory last and folded. A section whose table would be empty is left out."""
    practical = [
        _summary(findings),
        *weighted_sections(findings),
        support_section(findings),
        trend_section(findings.trends, shows_class=len(findings.classes) > 2),
    ]
    theory = [_terms(findings), _edges(findings), _cliques(findings), _xors(findings), _capacity(findings)]
    folded = [replace(section, folded=True) for section in theory]
    return [section for section in practical + folded if section.rows or not section.header]


def _summary(findings: Findings) -> Section:
    structure = findings.structure
    if not structure.blanket:
        return Section("In short", ["No predictor affects the class: its Markov blanket is empty.", *findings.notes])
    how_many = f"{len(structure.blanket):,} of the {counted(len(structure.predictors), 'predictor')}"
    sentences = [
        *weighted_sentences(findings.weighted),
        *support_sentences(findings),
        *trend_sentences(findings.trends),
        f"On a complete row, {how_many} can affect the class. This Markov blanket is {names(structure.blanket)}.",
        _interaction_sentence(findings),
        *findings.notes,
    ]
    return Section("In short", sentences)


def _interaction_sentence(findings: Findings) -> str:
    """How many pairs the structure lets interact, and which of them the parameters leave unused if that is known."""
    allowed = findings.structure.having("used", "unused", "allowed")
    if not allowed:
        return "The structure lets no predictors interact."
    if findings.terms is None:
        return f"The structure lets {counted(len(allowed), 'pair')} of predictors interact."
    unused = findings.structure.having("unused")
    use = f"leave {len(unused):,} unused: {edge_names(unused)}" if unused else "make all of them do so"
    return f"The structure lets {counted(len(allowed), 'pair')} interact, and the parameters {use}."


def _reach_sentence(findings: Findings) -> str:
    """Whether other parameters could give the structure any decision on its Markov blanket."""
    if findings.numbers:
        return f"These figures are on the bins of {names(findings.numbers)}. Raw numbers allow more decisions."
    if findings.graph_dimension == findings.blanket_rows == findings.family_dimension:
        return "With other parameters, this structure could make any decision on its blanket."
    return (
        f"Its log-odds have {amount(findings.family_dimension)} free parameters for the blanket's "
        f"{amount(findings.blanket_rows)} different rows, so some decisions are out of its reach."
    )


def _capacity(findings: Findings) -> Section:
    if findings.bound is not None and findings.bound < _LEAST_AS_POWER:
        allowed_labellings = f"{findings.bound:,}"
    else:
        allowed_labellings = f"10^{findings.log10_bound:,.1f}"
    if findings.blanket_rows < _LEAST_ROWS_AS_POWER:
        all_labellings = f"{2**findings.blanket_rows:,}"
    else:
        all_labellings = f"2^{amount(findings.blanket_rows)}"
    rows: list[tuple[str, ...]] = [
        ("Free parameters of the log-odds, from the network's tables", amount(findings.family_dimension)),
        ("The same, from any tables on the moral graph", amount(findings.graph_dimension)),
        ("Ways to label all rows that this graph allows, at most", allowed_labellings),
        ("All ways to label those rows", all_labellings),
    ]
    sentence = (
        "Only the tables that hold the class count. A number of free parameters is also a VC dimension. "
        "The bound is Corollary 2 of the paper."
    )
    return Section("Dimensions and bounds", [_reach_sentence(findings), sentence], ("Measure", "Value"), rows)


def _terms(findings: Findings) -> Section:
    rows: list[tuple[str, ...]] = [
        (names(variables, joint=" × "), f"{strength:.3g}") for variables, strength in findings.terms or ()
    ]
    sentence = "Strength is the root mean square, in log-odds, of what a term adds to the terms of fewer variables."
    return Section("Terms of the log-odds", [sentence], ("Term", "Strength"), rows)


def _xors(findings: Findings) -> Section:
    xors = findings.xors or ()
    shows_class = len(findings.classes) > 2
    shows_probability = any(xor.probability is not None for xor in xors)

    header = ["Class"] if shows_class else []
    header += ["Variables", "Answer"]
    if shows_probability:
        header += ["Context", "Rows"]
    header.append("Detail")
    rows = [_xor_row(xor, shows_class, shows_probability) for xor in sorted(xors, key=_xor_rank)]

    sentences = [_xor_sentence(xors)] if xors else []
    sentences.append(
        "In an XOR, changing any one of the variables flips the decision, for some values of the rest. "
        "A set is ruled out if any part of it is, or if its variables share no term (Corollary 1)."
    )
    if shows_probability:
        sentences.append(
            "Context is the probability of the other variables' values in the likeliest XOR found. Rows is the share "
            "of likely rows in which these variables form an XOR."
        )
    return Section("XORs", sentences, tuple(header), rows)


def _xor_rank(xor: XorFinding) -> tuple[int, float, int]:
    """The key that sorts findings by status, then the likeliest first, and then the largest first."""
    return XOR_STATUS_ORDER[xor.status], -(xor.probability or 0), -len(xor.variables)


def _xor_row(xor: XorFinding, shows_class: bool, shows_probability: bool) -> tuple[str, ...]:
    cells = [str(xor.positive)] if shows_class else []
    cells += [names(xor.variables), xor.status]
    if shows_probability:
        cells += [figure(xor.probability, ".2g"), figure(xor.share, ".1%")]
    return (*cells, _xor_detail(xor))


def _xor_detail(xor: XorFinding) -> str:
    """The two states of each variable in an XOR that was found, and otherwise how the search ended."""
    if xor.witness is not None:
        return "; ".join(f"{name}: {a} or {b}" for name, (a, b) in xor.witness.states.items())
    if xor.route == "time limit":
        return f"raise {option('time_limit')}"
    return _ROUTES[xor.route]


def _xor_sentence(xors: Sequence[XorFinding]) -> str:
    """The tally of the answers, with the likeliest XOR, or the largest if probabilities are unknown."""
    counts = Counter(xor.status for xor in xors)
    tally = f"{counts['found']:,} found, {counts['ruled out']:,} ruled out, {counts['undecided']:,} undecided"
    if not counts["found"]:
        return f"No XOR was found ({tally})." if counts["undecided"] else f"Its decisions contain no XOR ({tally})."
    likeliest = xors[0]
    if likeliest.probability is not None:
        return (
            f"Its decisions contain XORs ({tally}). The likeliest is of {names(likeliest.variables)}, in a context of "
            f"probability {likeliest.probability:.2g}."
        )
    largest = max((xor.variables for xor in xors if xor.status == "found"), key=len)
    return f"Its decisions contain an XOR of {names(largest)} ({tally})."


def _edges(findings: Findings) -> Section:
    """The table of the moral graph's edges, with the unused ones first and the inert ones last."""
    edges = sorted(findings.structure.edges, key=lambda edge: (edge.status == "inert", edge.status != "unused"))
    rows: list[tuple[str, ...]] = [
        (edge_names([edge.variables]), "added by moralising" if edge.moral else "", _STATUSES[edge.status])
        for edge in edges
    ]
    n_added = sum(edge.moral for edge in edges)
    sentence = (
        f"It has {counted(len(edges), 'edge')}, of which moralising added {n_added:,}. "
        "An edge that cannot affect the class of a complete row still matters when cells are missing."
    )
    return Section("Every edge of the moral graph", [sentence], ("Edge", "Origin", "Part"), rows)


def _cliques(findings: Findings) -> Section:
    largest_first = sorted(findings.cliques, key=len, reverse=True)
    rows: list[tuple[str, ...]] = [(names(clique, _MOST_NAMES_IN_CLIQUE), str(len(clique))) for clique in largest_first]
    return Section("Cliques", ["The log-odds are a sum of one term on each (Theorem 1)."], ("Variables", "Size"), rows)
