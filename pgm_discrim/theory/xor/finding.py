"""The XORs in a classifier's decisions (Definition 6, Corollary 1)."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, Literal

from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.core.function import DiscriminationFunction, as_function, require_binary
from pgm_discrim.errors import InputError, UndecidedError
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arguments import require_choice, require_number
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import option
from pgm_discrim.theory.number_points import at_numbers, trial_numbers
from pgm_discrim.theory.xor.search import XorAnswer, XorSearch

_METHODS = ("auto", "enumerate", "milp")


@public
@dataclass(frozen=True)
class Xor:
    """A witness: in ``context``, changing any one variable between its two ``states`` flips the decision.

    Attributes
    ----------
    states
        ``{variable: (s, s')}``. With every variable at its second state, the decision is the positive class.
    context
        ``{variable: state}`` for all other predictors.
    """

    states: dict[Hashable, tuple[Hashable, Hashable]]
    context: dict[Hashable, Hashable] = field(repr=False)


def witness(answer: XorAnswer, scope: Scope, domain: StateSpace) -> Xor | None:
    """The search's answer under the variables' and states' names, or None if it found no XOR."""
    if answer.box is None:
        return None
    states = {}
    for i, (first, second) in zip(scope, answer.box, strict=True):
        states[domain.variables[i]] = (domain.states[i][first], domain.states[i][second])
    context = {name: state for name, state in domain.row(answer.row).items() if name not in states}
    return Xor(states, context)


@interruptible
def find_xor(
    f: Any,
    variables: Any,
    *,
    target: Hashable | None = None,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    method: Literal["auto", "enumerate", "milp"] = "auto",
    time_limit: float = 30.0,
) -> Xor | None:
    """Find an XOR among given variables in a classifier's decisions, or prove that there is none.

    In an XOR, for some states of the other predictors, changing any one of the variables flips the decision.
    Variables that share no Möbius term are ruled out at once. A tie counts as the negative class, as in
    ``predict``. With zeros, only rows that leave one of the two classes possible count.

    A variable with a curve is tried at a few dozen numbers, which a witness names, and one with densities on its bins.
    Finding no XOR there is no proof, so it raises ``UndecidedError`` unless the variables share no term.

    Parameters
    ----------
    f, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or a ``DiscriminationFunction``.
    variables
        The predictors of the XOR.
    positive, negative
        The two classes to contrast. With more than two classes, name both.
    method
        ``"enumerate"`` tries every row, and ``"milp"`` uses integer programming. ``"auto"`` enumerates spaces of up
        to 2^20 rows; on larger ones it tries random rows, then branch and bound, then integer programming.
    time_limit
        Seconds, after which it raises ``UndecidedError``.

    Returns
    -------
    Xor or None
        A witness, or None if there is proof that no such XOR exists.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definition 6 and Corollary 1.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [1, 2, 3]}, {("a", "b"): [[-1, 5, 2], [3, -7, -4]]})
    >>> pgd.find_xor(f, ["a", "b"])
    Xor(states={'a': (0, 1), 'b': (2, 1)})
    """
    require_choice("method", method, _METHODS)
    binary = require_binary(subject_of(f, target).function, positive, negative)
    scope = binary.coded.predictors.scope(variables)
    if not scope:
        raise InputError("An XOR needs at least one variable.")
    search = _search_with_numbers(binary)
    answer = search.decide(scope, method, Budget.timed(require_number("time_limit", time_limit)))
    return witness(answer, scope, search.f.coded.predictors)


def _search_with_numbers(f: DiscriminationFunction) -> XorSearch:
    """The search in a binary function, in which each variable with a curve has some of its numbers as states."""
    domain = f.coded.domain
    numbers = {i: trial_numbers(domain, i) for i in domain.scope(list(curves_of(domain)))}
    return XorSearch(as_function(at_numbers(f.coded, numbers)), original=f)


@interruptible
def xor_order(
    f: Any,
    *,
    target: Hashable | None = None,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    method: Literal["auto", "enumerate", "milp"] = "auto",
    time_limit: float = 60.0,
) -> int:
    """The largest number of variables in any XOR of a classifier's decisions.

    Parameters
    ----------
    f, target, positive, negative, method
        As in ``find_xor``.
    time_limit
        Seconds for the whole search. After that it raises ``UndecidedError``, whose ``known`` has the bounds
        ``"at_least"`` and ``"at_most"``. So it does if curves or densities leave the order open, as in ``find_xor``.

    Returns
    -------
    int
        The order: 0 if the decision is constant, and 1 if it varies but no pair forms an XOR.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definition 6 and Corollary 1.

    Examples
    --------
    >>> pgd.xor_order(pgd.from_callable(lambda d: (d["a"] + d["b"] + d["c"]) % 2 - 0.5, {v: [0, 1] for v in "abc"}))
    3
    """
    require_choice("method", method, _METHODS)
    budget = Budget.timed(require_number("time_limit", time_limit))
    search = _search_with_numbers(require_binary(subject_of(f, target).function, positive, negative))

    largest_order = max(map(len, search.supports), default=0)
    for order in range(1, largest_order + 1):
        try:
            if not _has_xor_of_order(search, order, method, budget):
                return order - 1  # Every subset of an XOR is an XOR too, so there is no larger one.
        except UndecidedError as error:
            raise _order_undecided(error, order - 1, largest_order, time_limit) from None
    return largest_order


def _has_xor_of_order(search: XorSearch, order: int, method: str, budget: Budget) -> bool:
    left_open = None
    for scope in subsets(search, order):
        try:
            if search.decide(scope, method, budget).box is not None:
                return True
        except UndecidedError as error:
            if "raw_numbers" not in error.known:
                raise
            left_open = error  # Another set may still have an XOR.
    if left_open is not None:
        raise left_open
    return False


def _order_undecided(cause: UndecidedError, at_least: int, at_most: int, time_limit: float) -> UndecidedError:
    """The error of ``xor_order`` when one set of variables was left undecided."""
    known = {"at_least": at_least, "at_most": at_most}
    bounds = f"known only to be from {at_least} to {at_most}."
    if "solver_failure" in cause.known:
        failure = {"solver_failure": cause.known["solver_failure"]}
        return UndecidedError(f"The order is {bounds} {cause}", known | failure)
    if "raw_numbers" in cause.known:
        return UndecidedError(f"The order is {bounds} {cause}", known)
    advice = f"Allow more time with {option('time_limit')}."
    return UndecidedError(f"After {time_limit:g} seconds the order is {bounds} {advice}", known)


def subsets(search: XorSearch, order: int) -> Iterator[Scope]:
    """Each set of ``order`` variables that share a term, once. Only these can form an XOR (Corollary 1)."""
    seen: set[Scope] = set()
    for support in search.supports:
        for scope in combinations(support, order):
            if scope not in seen:
                seen.add(scope)
                yield scope
