"""What the report of ``analyze`` holds, and its form as plain data."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Literal

from pgm_discrim.audit.effects import Effect
from pgm_discrim.fitting.population import Loss
from pgm_discrim.render.graphs import AnnotatedGraph, Emphasis
from pgm_discrim.render.sections import json_ready
from pgm_discrim.rows.spelling import is_missing
from pgm_discrim.theory.xor.finding import Xor

XOR_STATUS_ORDER = {"found": 0, "undecided": 1, "ruled out": 2}
"""The order in which XOR findings are listed, by their status."""


@dataclass(frozen=True)
class XorFinding:
    """The answer to one XOR question.

    Attributes
    ----------
    variables
        The predictors that were asked about.
    positive, negative
        The two classes whose decision was searched.
    status
        ``"found"``, ``"ruled out"`` or ``"undecided"``.
    route
        How the search ended: ``"graph"``, ``"likely rows"``, ``"enumeration"``, ``"sampling"``, ``"bounds"``,
        ``"milp"``, ``"time limit"``, ``"memory limit"``, ``"solver failure"``, or ``"raw numbers"`` if the bins have
        no XOR but the numbers within them may.
    witness
        The XOR, if one was found.
    probability
        The probability of the witness's context in the Markov blanket, if the classifier says how likely rows are.
    share
        The share of likely rows whose own context makes these variables an XOR, if that was measured.
    """

    variables: tuple[Hashable, ...]
    positive: Hashable
    negative: Hashable
    status: Literal["found", "ruled out", "undecided"]
    route: str
    witness: Xor | None = None
    probability: float | None = None
    share: float | None = None


@dataclass(frozen=True)
class Weighted:
    """What matters on likely rows. A list that a limit cut short has what was finished.

    Attributes
    ----------
    rows
        Which rows those are, in words.
    predictors, edges
        The loss without each predictor, and without each edge, the largest first.
    graphs
        The loss with ever more edges, from none to all that f needs.
    n_edges
        How many edges f needs.
    n_unweighed
        How many predictors in f's terms are not in ``predictors``.
    has_all_graphs
        Whether the search for simpler graphs came to its end.
    are_draws
        Whether the rows were drawn from the model, so that the losses are estimates.
    """

    rows: str
    predictors: tuple[tuple[Hashable, Loss], ...]
    edges: tuple[tuple[tuple[Hashable, ...], Loss], ...]
    graphs: tuple[tuple[tuple[tuple[Hashable, ...], ...], Loss], ...]
    n_edges: int
    n_unweighed: int = 0
    has_all_graphs: bool = True
    are_draws: bool = False


@dataclass(frozen=True)
class EdgeTest:
    """Whether the data shows an edge, with f's others allowed. The fields are as in ``interaction_tests``.

    If the edge was tested against naive Bayes, ``why_alone`` says why the other edges could not be allowed.
    """

    first: Hashable
    second: Hashable
    in_graph: bool
    statistic: float
    df: int
    p_value: float
    adjusted_p_value: float
    method: str
    why_alone: str | None = None


@dataclass(frozen=True)
class Trend:
    """How the log-odds of ``positive`` follow a variable's numbers.

    Attributes
    ----------
    direction
        ``"increasing"``, ``"decreasing"``, ``"constant"``, ``"not monotone"`` or ``"undecided"``.
    change, from_state, to_state
        If it is not monotone: the largest rise or the largest fall over one step up, whichever is less, and that step.
    """

    variable: Hashable
    positive: Hashable
    direction: str
    change: float = 0.0
    from_state: Hashable | None = None
    to_state: Hashable | None = None


@dataclass(frozen=True)
class Findings:
    """Everything that ``analyze`` works out.

    Attributes
    ----------
    structure
        The moral graph, with each edge's status.
    classes
        The labels. The others are contrasted with the first.
    cliques
        The maximal cliques of the graph of allowed interactions.
    blanket_rows
        The number of combinations of states of the Markov blanket.
    family_dimension, graph_dimension
        The dimension of the log-odds that the tables with the class can hold, and of those that the cliques can.
    bound, log10_bound
        Corollary 2's bound for ``graph_dimension``, or None if it is too long to print; and its logarithm.
    terms
        (variables, strength) for the strongest terms, strongest first. None if f has zeros.
    xors
        The answer to each XOR question, those found in the likeliest contexts first. None for a DAG without CPDs.
    notes
        Sentences on what could not be worked out, and why.
    weighted
        What matters on likely rows, or None if nothing says which those are.
    tests, rows_tested
        A test of each edge on the user's data, or None without data; and how its rows were used.
    effects
        What ``plot.effects`` draws.
    trends
        The monotonicity in each predictor whose states are numbers or intervals.
    numbers
        The predictors whose raw numbers move the log-odds within their bins.
    """

    structure: AnnotatedGraph
    classes: tuple[Hashable, ...]
    cliques: tuple[tuple[Hashable, ...], ...]
    blanket_rows: int
    family_dimension: int
    graph_dimension: int
    bound: int | None
    log10_bound: float
    terms: tuple[tuple[tuple[Hashable, ...], float], ...] | None
    xors: tuple[XorFinding, ...] | None
    notes: tuple[str, ...]
    weighted: Weighted | None = None
    tests: tuple[EdgeTest, ...] | None = None
    rows_tested: str = ""
    effects: tuple[Effect, ...] = ()
    trends: tuple[Trend, ...] = ()
    numbers: tuple[Hashable, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The findings as data that ``json.dumps`` takes."""
        structure = self.structure
        terms = None
        if self.terms is not None:
            terms = [{"variables": variables, "strength": strength} for variables, strength in self.terms]
        result = {
            "target": structure.target,
            "classes": self.classes,
            "predictors": structure.predictors,
            "blanket": structure.blanket,
            "edges": [edge.variables for edge in structure.edges],
            "added_edges": [edge.variables for edge in structure.edges if edge.moral],
            "allowed_edges": structure.having("used", "unused", "allowed"),
            "unused_edges": None if self.terms is None else structure.having("unused"),
            "inert_edges": structure.having("inert"),
            "cliques": self.cliques,
            "blanket_rows": self.blanket_rows,
            "family_dimension": self.family_dimension,
            "graph_dimension": self.graph_dimension,
            "decision_bound": self.bound,
            "log10_decision_bound": self.log10_bound,
            "terms": terms,
            "xors": None if self.xors is None else [self._xor_dict(finding) for finding in self.xors],
            "notes": self.notes,
            **self._weighted_dict(),
        }
        if self.trends:
            result["monotonicity"] = [vars(trend) for trend in self.trends]
        if self.tests is not None:
            result["tests"] = [_test_dict(test) for test in self.tests]
        return {key: json_ready(value) for key, value in result.items()}

    def _weighted_dict(self) -> dict[str, Any]:
        """The entries on what matters on likely rows. Each is None if that was not measured."""
        if self.weighted is None:
            return dict.fromkeys(("importance", "edge_importance", "simplifications"))
        return {
            "importance": [
                {"variable": name, "nats": loss.nats, "changed": loss.changed, "standard_error": loss.nats_error}
                for name, loss in self.weighted.predictors
            ],
            "edge_importance": [
                {"variables": edge, "nats": loss.nats, "changed": loss.changed, "standard_error": loss.nats_error}
                for edge, loss in self.weighted.edges
            ],
            "simplifications": [
                {
                    "edges": edges,
                    "n_edges": len(edges),
                    "agreement": 1 - loss.changed,
                    "divergence": loss.nats,
                    "standard_error": loss.changed_error,
                }
                for edges, loss in self.weighted.graphs
            ],
        }

    def _xor_dict(self, finding: XorFinding) -> dict[str, Any]:
        """One finding as a dict. A witness's context keeps only the Markov blanket, as the rest has no effect."""
        entry = vars(finding) | {"witness": None}
        if finding.witness is not None:
            blanket = self.structure.blanket
            context = [(name, state) for name, state in finding.witness.context.items() if name in blanket]
            entry["witness"] = {"states": list(finding.witness.states.items()), "context": context}
        return entry


def _test_dict(test: EdgeTest) -> dict[str, Any]:
    """One test as a dict, with None for the figures of an edge that could not be tested."""
    return {key: None if is_missing(value) else value for key, value in vars(test).items()}


def emphasis_of(weighted: Weighted | None) -> Emphasis:
    """What a picture shows of the importances, if they were measured."""
    if weighted is None:
        return Emphasis()
    predictors = [(name, loss.nats) for name, loss in weighted.predictors]
    edges = [(edge, loss.nats) for edge, loss in weighted.edges]
    return Emphasis(predictors, edges)
