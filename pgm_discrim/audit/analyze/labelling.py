"""An analysis's findings under the labels that a network gives its nodes, for showing."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from pgm_discrim.audit.analyze.findings import Findings, Weighted, XorFinding
from pgm_discrim.render.graphs import AnnotatedGraph


def with_labels(findings: Findings, labels: Mapping[Hashable, str]) -> Findings:
    """The findings, with each variable that has a label under that."""
    if not labels:
        return findings
    shown = _Labelling(labels)
    terms = findings.terms and tuple((shown.all(variables), strength) for variables, strength in findings.terms)
    tests = findings.tests and tuple(
        replace(test, first=shown.one(test.first), second=shown.one(test.second)) for test in findings.tests
    )
    return replace(
        findings,
        structure=shown.structure(findings.structure),
        cliques=tuple(map(shown.all, findings.cliques)),
        terms=terms,
        xors=findings.xors and tuple(map(shown.xor, findings.xors)),
        weighted=findings.weighted and shown.weighted(findings.weighted),
        tests=tests,
        trends=tuple(replace(trend, variable=shown.one(trend.variable)) for trend in findings.trends),
        numbers=shown.all(findings.numbers),
    )


class _Labelling:
    """Gives each kind of finding with labels for names."""

    def __init__(self, labels: Mapping[Hashable, str]) -> None:
        self._labels = labels

    def one(self, name: Hashable) -> Hashable:
        return self._labels.get(name, name)

    def all(self, names: Iterable[Hashable]) -> tuple[Hashable, ...]:
        return tuple(map(self.one, names))

    def structure(self, structure: AnnotatedGraph) -> AnnotatedGraph:
        edges = []
        for edge in structure.edges:
            first, second = self.all(edge.variables)
            edges.append(replace(edge, variables=(first, second)))
        return AnnotatedGraph(
            target=self.one(structure.target),
            predictors=self.all(structure.predictors),
            blanket=self.all(structure.blanket),
            edges=tuple(edges),
            married=self.all(structure.married),
        )

    def xor(self, xor: XorFinding) -> XorFinding:
        witness = xor.witness
        if witness is not None:
            witness = replace(witness, states={self.one(name): states for name, states in witness.states.items()})
        return replace(xor, variables=self.all(xor.variables), witness=witness)

    def weighted(self, weighted: Weighted) -> Weighted:
        return replace(
            weighted,
            predictors=tuple((self.one(name), loss) for name, loss in weighted.predictors),
            edges=tuple((self.all(edge), loss) for edge, loss in weighted.edges),
            graphs=tuple((tuple(map(self.all, edges)), loss) for edges, loss in weighted.graphs),
        )
