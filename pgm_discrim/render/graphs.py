"""A moral graph with what a picture shows of it: each edge's origin, and whether it affects the decision."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Edge:
    """An edge of the moral graph.

    Attributes
    ----------
    variables
        Its two predictors.
    moral
        Whether moralising added it, to marry two parents.
    status
        ``"used"`` if f has this interaction; ``"unused"`` if a table with the class allows it and the
        parameters leave it out; ``"allowed"`` if zeros hide which; ``"inert"`` if no table with the class
        holds both, so that it cannot affect the class of a complete row. In a picture, ``"class"`` joins the class to
        a predictor.
    """

    variables: tuple[Hashable, Hashable]
    moral: bool
    status: Literal["used", "unused", "allowed", "inert", "class"]


@dataclass(frozen=True)
class AnnotatedGraph:
    """The moral graph, with each edge marked by whether it affects the decision.

    Attributes
    ----------
    target
        The name of the class variable, or None for a bare graph.
    predictors
        The nodes.
    blanket
        The class's Markov blanket: the predictors that share a table with it.
    edges
        Each edge, with its origin and status.
    married
        The predictors that only moralising joins to the class: the other parents of its children.
    """

    target: Hashable
    predictors: tuple[Hashable, ...]
    blanket: tuple[Hashable, ...]
    edges: tuple[Edge, ...]
    married: tuple[Hashable, ...] = ()

    def having(self, *statuses: str) -> list[tuple[Hashable, Hashable]]:
        """The pairs of predictors whose edge has one of these statuses."""
        return [edge.variables for edge in self.edges if edge.status in statuses]


@dataclass(frozen=True)
class Emphasis:
    """How much each predictor and each edge matters, in nats. A picture draws those that matter more the larger."""

    predictors: Sequence[tuple[Hashable, float]] = ()
    edges: Sequence[tuple[tuple[Hashable, ...], float]] = ()
