"""Lemma 5 and Theorem 1 (ii), as checks on a function or on a whole model."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.coded_function import ROUNDING, CodedFunction
from pgm_discrim.core.factorization import Violation, violations
from pgm_discrim.core.graphs import GraphLike, read_graph
from pgm_discrim.core.table import require_positive
from pgm_discrim.errors import InputError, UndecidedError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.subject import Subject
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing
from pgm_discrim.theory.number_points import number_families

_VIOLATIONS_SHOWN = 5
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
        lines += [f"  {violation}" for violation in self.violations[:_VIOLATIONS_SHOWN]]
        if len(self.violations) > _VIOLATIONS_SHOWN:
            lines.append("  ...")
        return "\n".join(lines)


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

    A curve is a term of one variable, so it fits every graph. Densities are checked on their bins. If those pass
    although the graph does not join a number to all the parents of its densities, it raises ``UndecidedError``.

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
    allowed = read_graph(graph, function.coded.predictors, function.target)

    def is_forbidden(i: int, j: int) -> bool:
        return not allowed.has_edge(i, j)

    return _check(subject, "Is {} Markov to the graph?", is_forbidden, center, tol)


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
    takes the place of f, and a pass means that this very model has it, given any hidden variable too. Curves and
    densities count as in ``check_markov``.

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
    scope_a = domain.scope(a)
    scope_b = domain.scope(b)
    set_a = set(scope_a)
    set_b = set(scope_b)
    if set_a & set_b:
        raise InputError(f"The two sets must be disjoint, but both hold {listing(domain.names(set_a & set_b))}.")

    def is_forbidden(i: int, j: int) -> bool:
        return (i in set_a and j in set_b) or (j in set_a and i in set_b)

    claim = f"{listing(domain.names(scope_a))} independent of {listing(domain.names(scope_b))}"
    question = f"In {{}}, is {claim}, given the other predictors and the class?"
    return _check(subject, question, is_forbidden, center, tol)


def _check(
    subject: Subject,
    question: str,
    is_forbidden: Callable[[int, int], bool],
    center: Mapping[Any, Any] | None,
    tol: float | None,
) -> Check:
    """Look for pairs of predictors that interact although ``is_forbidden`` says that they may not.

    A model is checked on all its tables, and a function on its log-odds. ``question`` has a {} for which it was.
    """
    f = subject.function
    model = subject.model
    tolerance = f.coded.tolerance(tol)
    if model is None:
        domain = f.coded.predictors
        tables = f.coded.odds("A Δ check")
    else:
        domain = model.coded.whole.domain.predictors
        tables = list(model.coded.tables)
        require_positive(tables, domain, f.classes, "A Δ check")
        if tol is None:
            g_rounding = [ROUNDING * float(np.abs(table.values).max()) for table in model.coded.g]
            tolerance = max([tolerance, *g_rounding])

    interacting = mobius.interacting_pairs(tables, len(domain), tolerance)
    # A hidden variable comes after f's variables, and may interact with any of them.
    offending = [pair for pair in interacting if max(pair) < len(f.variables) and is_forbidden(*pair)]
    witnesses = violations(tables, offending, domain, f.classes, domain.center(center))
    if not witnesses:
        _require_allowed_densities(f.coded, is_forbidden, of_class_only=model is None)

    if model is None:
        return Check(
            not witnesses, witnesses, "function", question.replace("{}", "some model with this f", 1), tolerance
        )
    return Check(not witnesses, witnesses, "model", _question_about_model(question, model.hidden), tolerance)


def _require_allowed_densities(f: CodedFunction, is_forbidden: Callable[[int, int], bool], of_class_only: bool) -> None:
    """Raise ``UndecidedError`` if raw numbers may make a forbidden pair interact, although their bins do not."""
    for number, family in number_families(f, of_class_only).items():
        for pair in combinations(family, 2):
            if is_forbidden(*pair):
                raise UndecidedError(
                    f"It holds on the bins, but the densities of {f.domain.variables[number]!r} may make "
                    f"{listing(f.domain.names(pair))} interact within a bin. Allow that pair, or give the number "
                    "other bins."
                )


def _question_about_model(question: str, hidden_variables: Iterable[Hashable]) -> str:
    """The question with "this model" filled in, and with a clause for each hidden variable that it is given."""
    worded = question.replace("{}", "this model", 1)
    conjunction = "and" if question.endswith("the class?") else "given the class and"
    for name in hidden_variables:
        worded = f"{worded.removesuffix('?')}, {conjunction} its hidden variable {name!r}?"
    return worded
