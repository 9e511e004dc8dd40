"""Lemma 5 and Theorem 1 (ii), as checks on a function or on a whole model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.coded_function import ROUNDING
from pgm_discrim.core.factorization import Violation, violations
from pgm_discrim.core.graphs import GraphLike, read_graph
from pgm_discrim.core.table import require_positive
from pgm_discrim.errors import InputError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.subject import Subject
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing

_SHOWN = 5
"""How many violations a ``Check`` prints."""


@public
@dataclass(frozen=True, repr=False)
class Check:
    """The answer to one question. It is true when ``holds``.

    Attributes
    ----------
    holds
        The answer.
    violations
        A ``Violation`` for each offending pair, largest first.
    subject
        ``"function"`` if the question was whether some model with this f has the property, and
        ``"model"`` if it was whether this very model has it.
    question
        The question, in words.
    tol
        The size up to which an interaction counted as zero.
    """

    holds: bool
    violations: tuple[Violation, ...]
    subject: Literal["function", "model"]
    question: str
    tol: float

    def __bool__(self) -> bool:
        return self.holds

    def __repr__(self) -> str:
        if self.holds:
            return f"{self.question} Yes."
        lines = [f"{self.question} No: {counted(len(self.violations), 'offending pair')}."]
        lines += [f"  {violation}" for violation in self.violations[:_SHOWN]]
        return "\n".join(lines + ["  ..."] * (len(self.violations) > _SHOWN))


@interruptible
def check_markov(
    f: Any,
    graph: GraphLike,
    *,
    target: Hashable | None = None,
    center: Mapping[Any, Any] | None = None,
    tol: float | None = None,
) -> Check:
    """Check that predictors interact only where the graph joins them: Δ_iΔ_j f ≡ 0 for every other pair.

    For a function, a pass means that some G-Markov classifier has these log-odds. For a model or a network, ln p(x, c)
    takes the place of f, and a pass means that this very model is G-Markov. One with a hidden variable is checked
    given that variable, and the result says so.

    Parameters
    ----------
    f, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or a ``DiscriminationFunction``.
    graph
        An undirected graph over the predictors, or a list of its edges. A predictor that it omits has no edges.
    center
        ``{variable: state}``, the states from which differences are taken; by default, the first ones. It affects
        the witnesses, and never the answer.
    tol
        Second differences of at most this size, in log-odds or log-probability, count as zero.
        The default is as in ``interaction_graph``.

    Returns
    -------
    Check
        True if the property holds. Otherwise it has a witness for each offending pair.

    References
    ----------
    *Markov Property in Generative Classifiers*, Theorem 1 (ii) and Definition 4.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [1, 2, 3]}, {("a", "b"): [[-1, 5, 2], [3, -7, -4]]})
    >>> pgd.check_markov(f, [])
    Is some model with this f Markov to the graph? No: 1 offending pair.
      Δ_a Δ_b = -16 at a=1, b=2 (class 1; other variables at the centre)
    """
    subject = subject_of(f, target)
    function = subject.function
    edges = read_graph(graph, function.coded.predictors, function.target)
    return _check(subject, "Is {} Markov to the graph?", lambda i, j: not edges.has_edge(i, j), center, tol)


@interruptible
def check_independence(
    f: Any,
    a: Any,
    b: Any,
    *,
    target: Hashable | None = None,
    center: Mapping[Any, Any] | None = None,
    tol: float | None = None,
) -> Check:
    """Check that A is independent of B, given the other predictors and the class: Δ_AΔ_B f ≡ 0.

    For a function, a pass means that some model with these log-odds has the independence. For a model, ln p(x, c)
    takes the place of f, and a pass means that this very model has it, given any hidden variable too.

    Parameters
    ----------
    f
        A ``MarkovClassifier``, a fitted estimator, a network with ``target``, or a ``DiscriminationFunction``.
    a, b
        Each a predictor or a set of them. They must not overlap.
    target, center, tol
        As in ``check_markov``.

    Returns
    -------
    Check
        True if the independence holds. Otherwise it has a witness for each offending pair.

    References
    ----------
    *Markov Property in Generative Classifiers*, Lemma 5 and Remark 1.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): [[1, 3], [2, 4]]})
    >>> pgd.check_independence(f, "a", "b").holds
    True
    """
    subject = subject_of(f, target)
    domain = subject.function.coded.predictors
    first, second = domain.scope(a), domain.scope(b)
    left, right = set(first), set(second)
    if left & right:
        raise InputError(f"The two sets must be disjoint, but both hold {listing(domain.names(left & right))}.")
    sides = f"{listing(domain.names(first))} independent of {listing(domain.names(second))}"
    question = f"In {{}}, is {sides}, given the other predictors and the class?"
    return _check(subject, question, lambda i, j: (i in left and j in right) or (j in left and i in right), center, tol)


def _check(
    subject: Subject,
    question: str,
    forbidden: Callable[[int, int], bool],
    center: Mapping[Any, Any] | None,
    tol: float | None,
) -> Check:
    """Look for interacting pairs of positions that are ``forbidden``. ``question`` has a {} for what was checked."""
    f, model = subject.function, subject.model
    domain, limit = f.coded.predictors, f.coded.tolerance(tol)
    whole = model is not None
    if model is not None:
        domain, tables = model.coded.whole.domain.predictors, list(model.coded.tables)
        require_positive(tables, domain, f.classes, "A Δ check")
        if tol is None:
            limit = max([limit, *(ROUNDING * float(np.abs(table.values).max()) for table in model.coded.g)])
    else:
        tables = f.coded.odds("A Δ check")
    interacting = mobius.interacting_pairs(tables, len(domain), limit)
    pairs = [pair for pair in interacting if max(pair) < len(f.variables) and forbidden(*pair)]
    found = violations(tables, pairs, domain, f.classes, domain.center(center))
    asked = question.replace("{}", "this model" if whole else "some model with this f", 1)
    for name in () if model is None else model.hidden:
        joint = "and" if question.endswith("the class?") else "given the class and"
        asked = f"{asked[:-1]}, {joint} its hidden variable {name!r}?"
    return Check(not found, found, "model" if whole else "function", asked, limit)
