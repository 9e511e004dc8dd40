"""How much a structure can decide: its dimension, Corollary 2's bound, and the exact count (Section 3.4)."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from pgm_discrim.core.graphs import GraphLike, as_graph, cliques, graph_of
from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.support.arguments import require_count
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import amount, suggestion


def read_space(
    graph: GraphLike | None, scopes: Iterable[Any] | None, variables: Sequence[Hashable] | None
) -> tuple[list[Hashable], list[Scope]]:
    """The variables, and the scopes of the terms as positions among them, from the user's graph or scopes.

    A graph's scopes are its cliques. If ``variables`` is None, they are those that the structure mentions.
    """
    if (graph is None) == (scopes is None):
        raise InputError("Give either a graph or scopes=. A graph with no edges is [].")
    if graph is not None:
        named = as_graph(graph)
        groups: list[Any] = [(node,) for node in named] + list(named.edges)
    else:
        groups = list(scopes or ())
        for group in groups:
            if isinstance(group, str) or not isinstance(group, Iterable):
                raise InputTypeError(f"A scope is a tuple of variables; got {group!r}. For one, write ({group!r},).")
    mentioned = list(dict.fromkeys(name for group in groups for name in group))
    position = {name: i for i, name in enumerate(mentioned if variables is None else variables)}
    for name in mentioned:
        if name not in position:
            raise InputError(f"{name!r} is not a known variable. {suggestion(name, position)}")
    found = [tuple(sorted({position[name] for name in group})) for group in groups]
    return list(position), found if graph is None else cliques(graph_of(found, len(position)))


Cardinality: TypeAlias = int | Mapping[Any, int]
_Vector: TypeAlias = tuple[int, ...]

MAX_BOUND_DIGITS = 200_000
"""The most digits in a bound that is returned as an exact integer."""
_MAX_EXACT_WORK = 4 * 10**9
"""The most work, counted as binomial terms times digits, that ``decision_bound`` spends on the exact integer."""
_SMALL_DIMENSION = 1000
"""Below this dimension the bound's logarithm is always taken from the exact integer."""
_MAX_DIMENSION = 10**300
"""Past this dimension the bound's logarithm could overflow a float, whose range ends near 1.8e308."""
_SERIES_TERMS = 10**6
"""How many of the largest binomial terms are summed when the logarithm is approximated."""
_EXACT_WORK = 10**7
"""Up to this work, in binomial terms times digits, the logarithm too is taken from the exact integer."""


def _read(graph: GraphLike | None, cardinality: Cardinality | None, scopes: Any) -> tuple[list[Scope], list[int]]:
    """The user's structure as scopes over positions, and each variable's number of states."""
    if isinstance(cardinality, Mapping):
        sizes = [require_count(f"The cardinality of {name!r}", size, 1) for name, size in cardinality.items()]
        return read_space(graph, scopes, list(cardinality))[1], sizes
    size = require_count("cardinality, unless it is {variable: states},", cardinality, 1)
    variables, found = read_space(graph, scopes, None)
    return found, [size] * len(variables)


@interruptible
def dimension(
    graph: GraphLike | None = None, cardinality: Cardinality | None = None, *, scopes: Iterable[Any] | None = None
) -> int:
    """The number of free parameters in the log-odds that a structure allows: the dimension of F_G.

    It is Σ_A Π_{i∈A} (|X_i| − 1) over the subsets A of the cliques, each counted once, so the graph need not be
    decomposable.

    Parameters
    ----------
    graph
        An undirected graph over the predictors, or a list of its edges.
    cardinality
        One number of states for all variables, or ``{variable: number}``.
    scopes
        In place of ``graph``, the variables of each term that the log-odds may have.

    Returns
    -------
    int
        The dimension, which is also the VC dimension of the structure's decisions.

    References
    ----------
    *Markov Property in Generative Classifiers*, Corollary 2 and Example 2.

    Examples
    --------
    >>> pgd.dimension([(1, 2), (2, 3), (3, 4), (4, 1)], 2)
    9
    """
    return dimension_of(*_read(graph, cardinality, scopes))


def dimension_of(scopes: Iterable[Scope], sizes: Sequence[int]) -> int:
    """``dimension`` for scopes over positions, where variable i has ``sizes[i]`` states."""

    @cache
    def count(family: frozenset[Scope]) -> int:
        """The dimension for these scopes, without listing their subsets.

        Variables that all scopes share multiply it by their sizes. The other subsets are grouped by their first
        variable i, and ``links[i]`` holds what can follow i in a scope.
        """
        shared = set.intersection(*map(set, family)) if family else set()
        links: dict[int, set[Scope]] = {}
        for scope in family:
            rest = tuple(i for i in scope if i not in shared)
            for place, i in enumerate(rest):
                links.setdefault(i, set()).update([rest[place + 1 :]] if place + 1 < len(rest) else [])
        subsets = 1 + sum((sizes[i] - 1) * count(frozenset(link)) for i, link in links.items())
        return subsets * math.prod(sizes[i] for i in shared)

    return count(frozenset(tuple(sorted(scope)) for scope in scopes if scope))


@overload
def decision_bound(
    graph: GraphLike | None = ...,
    cardinality: Cardinality | None = ...,
    *,
    scopes: Iterable[Any] | None = ...,
    log10: Literal[False] = ...,
) -> int: ...
@overload
def decision_bound(
    graph: GraphLike | None = ...,
    cardinality: Cardinality | None = ...,
    *,
    scopes: Iterable[Any] | None = ...,
    log10: Literal[True],
) -> float: ...
@interruptible
def decision_bound(
    graph: GraphLike | None = None,
    cardinality: Cardinality | None = None,
    *,
    scopes: Iterable[Any] | None = None,
    log10: bool = False,
) -> int | float:
    """An upper bound on the number of decision functions that a structure can represent.

    With dimension d and |X| possible rows, it is 2 Σ_{k<d} C(|X| − 1, k).

    Parameters
    ----------
    graph, cardinality, scopes
        The structure and its numbers of states, as in ``dimension``.
    log10
        Return the bound's logarithm to base 10, which works where the integer is too long.

    Returns
    -------
    int or float
        The exact integer, of up to 200,000 digits, or with ``log10`` its logarithm.

    References
    ----------
    *Markov Property in Generative Classifiers*, Corollary 2.

    Examples
    --------
    >>> pgd.decision_bound([(1, 2), (2, 3), (3, 4), (4, 1)], 2)
    45638
    """
    found, sizes = _read(graph, cardinality, scopes)
    d, rows = dimension_of(found, sizes), math.prod(sizes)
    digits = log10_bound(d, rows)
    if log10:
        return digits
    if digits > MAX_BOUND_DIGITS or (d < rows and d * digits > _MAX_EXACT_WORK):
        raise TooLargeError(
            f"The bound for dimension {amount(d)} on {amount(rows)} rows has about {digits:.3g} digits, "
            "too many to work out. Pass log10=True."
        )
    return exact_bound(d, rows)


def exact_bound(d: int, rows: int) -> int:
    """Corollary 2's bound as an integer, for dimension ``d`` and that many possible ``rows``."""
    if d >= rows:
        return 1 << rows
    result, term = 0, 1
    for k in range(d):
        result += term
        term = term * (rows - 1 - k) // (k + 1)
    return 2 * result


def log10_bound(d: int, rows: int) -> float:
    """The log10 of ``exact_bound``. Where the integer would be slow to work out, it is found in floating point."""
    n, m = rows - 1, d - 1
    if d > _MAX_DIMENSION:
        raise TooLargeError(f"With dimension {amount(d)}, even the bound's logarithm is too large for a float.")
    if d >= rows:
        return rows * math.log10(2)
    if d < _SMALL_DIMENSION or (d < _EXACT_WORK and d * d * math.log10(rows) < _EXACT_WORK):
        return math.log10(exact_bound(d, rows))
    if 2 * m >= n:  # The sum is 2^n times a binomial distribution function, which is at least 1/2 here.
        from scipy.special import betainc

        return rows * math.log10(2) + math.log10(betainc(float(n - m), float(m + 1), 0.5))
    # Stirling's series for the last term, C(n, m), times the sum of all terms as multiples of it.
    p = m / n
    rest = -(1 - p) * math.log1p(-p) / p if p else 1.0
    last = m * (math.log(n) - math.log(m) + rest) - math.log(2 * math.pi * m * (1 - p)) / 2
    last += (1 / n - 1 / m - 1 / (n - m)) / 12
    steps = np.arange(min(m, _SERIES_TERMS)) * (1 / n)
    return (math.log(2) + last + math.log1p(np.cumprod((p - steps) / (1 - p + 1 / n + steps)).sum())) / math.log(10)


@interruptible
def count_decisions(
    graph: GraphLike | None = None,
    cardinality: Cardinality | None = None,
    *,
    scopes: Iterable[Any] | None = None,
    max_bound: int = 1_000_000,
) -> int:
    """The exact number of decision functions that a small structure can represent, |sign(F_G)|.

    Each possible row x defines a hyperplane f(x) = 0 in the space of functions, and each decision function is one
    region between those hyperplanes. The regions are counted by deletion and restriction, in integers.

    Parameters
    ----------
    graph, cardinality, scopes
        The structure and its numbers of states, as in ``dimension``.
    max_bound
        Raise ``TooLargeError`` instead of counting if ``decision_bound`` is above this. A structure that can make
        every decision needs no counting, and is exempt.

    Returns
    -------
    int
        The number of decision functions, which is at most ``decision_bound``.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 3.4.

    Examples
    --------
    >>> pgd.count_decisions([("a", "b"), ("b", "c")], 2)
    196
    """
    found, sizes = _read(graph, cardinality, scopes)
    used = {i for scope in found for i in scope}
    sizes = [size if i in used else 1 for i, size in enumerate(sizes)]  # Unused variables add no decisions.
    d, rows = dimension_of(found, sizes), math.prod(sizes)
    digits = log10_bound(d, rows)
    if d == rows and digits <= MAX_BOUND_DIGITS:
        return exact_bound(d, rows)
    if digits > math.log10(require_count("max_bound", max_bound, 1)):
        raise TooLargeError(
            f"A space of {amount(rows)} rows and dimension {amount(d)} may have 10^{digits:.4g} decisions, too many to "
            f"count with max_bound={max_bound:,}. Use decision_bound, or raise max_bound."
        )
    space = list(product(*map(range, sizes)))
    basis = [cell for cell in space if any(all(not x or i in s for i, x in enumerate(cell)) for s in [(), *found])]
    return _regions(
        frozenset(
            tuple(int(all(b in (0, x) for b, x in zip(cell, row, strict=True))) for cell in basis) for row in space
        ),
        {},
    )


def _regions(normals: frozenset[_Vector], known: dict[frozenset[_Vector], int]) -> int:
    """The number of regions into which hyperplanes through the origin, given by their ``normals``, cut the space.

    They are added one by one: each makes as many new regions as the earlier ones cut it into. ``known`` caches the
    counts.
    """
    ordered = sorted(normals)
    if len(ordered) <= 2 or len(ordered[0]) == 2:
        return max(1, 2 * len(ordered))
    if normals not in known:
        known[normals] = 1 + sum(
            _regions(frozenset(_restricted(other, normal) for other in ordered[:place]), known)
            for place, normal in enumerate(ordered)
        )
    return known[normals]


def _restricted(vector: _Vector, normal: _Vector) -> _Vector:
    """The intersection of the hyperplanes normal to ``vector`` and ``normal``, as a normal within the second.

    The result has one coordinate fewer. It is in lowest terms with its first non-zero entry positive, so that equal
    intersections compare equal.
    """
    pivot = next(axis for axis, x in enumerate(normal) if x)
    a, b = normal[pivot], vector[pivot]
    trace = [a * x - b * y for x, y in zip(vector, normal, strict=True)]
    del trace[pivot]
    divisor = math.gcd(*trace) * (1 if next(filter(None, trace)) > 0 else -1)
    return tuple(x // divisor for x in trace)
