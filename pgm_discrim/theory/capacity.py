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


def read_space(
    graph: GraphLike | None, scopes: Iterable[Any] | None, variables: Sequence[Hashable] | None
) -> tuple[list[Hashable], list[Scope]]:
    """The variables, and the scopes of the terms as positions among them, from the user's graph or scopes.

    A graph's scopes are its cliques. If ``variables`` is None, they are those that the structure mentions.
    """
    groups = _named_groups(graph, scopes)
    mentioned = list(dict.fromkeys(name for group in groups for name in group))
    position = {name: i for i, name in enumerate(mentioned if variables is None else variables)}
    for name in mentioned:
        if name not in position:
            raise InputError(f"{name!r} is not a known variable. {suggestion(name, position)}")

    term_scopes = [tuple(sorted({position[name] for name in group})) for group in groups]
    if graph is not None:
        term_scopes = cliques(graph_of(term_scopes, len(position)))
    return list(position), term_scopes


def _named_groups(graph: GraphLike | None, scopes: Iterable[Any] | None) -> list[Any]:
    """The groups of names that the user gave: the scopes, or else the graph's single nodes and its edges."""
    if (graph is None) == (scopes is None):
        raise InputError("Give either a graph or scopes=. A graph with no edges is [].")
    if graph is not None:
        named_graph = as_graph(graph)
        return [(node,) for node in named_graph] + list(named_graph.edges)

    groups = list(scopes or ())
    for group in groups:
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise InputTypeError(f"A scope is a tuple of variables; got {group!r}. For one, write ({group!r},).")
    return groups


def _read_structure(
    graph: GraphLike | None, cardinality: Cardinality | None, scopes: Any
) -> tuple[list[Scope], list[int]]:
    """The user's structure as scopes over positions, and each variable's number of states."""
    if isinstance(cardinality, Mapping):
        sizes = [require_count(f"The cardinality of {name!r}", size, 1) for name, size in cardinality.items()]
        _, term_scopes = read_space(graph, scopes, list(cardinality))
        return term_scopes, sizes

    size = require_count("cardinality, unless it is {variable: states},", cardinality, 1)
    variables, term_scopes = read_space(graph, scopes, None)
    return term_scopes, [size] * len(variables)


@interruptible
def dimension(
    graph: GraphLike | None = None, cardinality: Cardinality | None = None, *, scopes: Iterable[Any] | None = None
) -> int:
    """The number of free parameters in the log-odds that a structure allows: the dimension of F_G.

    It is Σ_A Π_{i∈A} (|X_i| − 1) over the subsets A of the cliques, each counted once, so the graph need not be
    decomposable. A number counts by its bins, and a curve within them has parameters that this leaves out.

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
    term_scopes, sizes = _read_structure(graph, cardinality, scopes)
    return dimension_of(term_scopes, sizes)


def dimension_of(scopes: Iterable[Scope], sizes: Sequence[int]) -> int:
    """The dimension of the sums of terms on these scopes, where variable i has ``sizes[i]`` states."""

    @cache
    def count(family: frozenset[Scope]) -> int:
        """The dimension for these scopes, without listing their subsets.

        Variables that all scopes share multiply it by their sizes. The other subsets are grouped by their first
        variable i, and ``tails_after[i]`` holds what can follow i in a scope.
        """
        shared = set.intersection(*map(set, family)) if family else set()
        tails_after: dict[int, set[Scope]] = {}
        for scope in family:
            unshared = tuple(i for i in scope if i not in shared)
            for place, i in enumerate(unshared):
                tails = tails_after.setdefault(i, set())
                if place + 1 < len(unshared):
                    tails.add(unshared[place + 1 :])

        unshared_dimension = 1 + sum((sizes[i] - 1) * count(frozenset(tails)) for i, tails in tails_after.items())
        return unshared_dimension * math.prod(sizes[i] for i in shared)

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

    With dimension d and |X| possible rows, it is 2 Σ_{k<d} C(|X| − 1, k). A number counts by its bins, so this
    does not bound the decisions that curves make within them.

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
    term_scopes, sizes = _read_structure(graph, cardinality, scopes)
    d = dimension_of(term_scopes, sizes)
    n_rows = math.prod(sizes)
    digits = log10_bound(d, n_rows)
    if log10:
        return digits

    if digits > MAX_BOUND_DIGITS or (d < n_rows and d * digits > _MAX_EXACT_WORK):
        raise TooLargeError(
            f"The bound for dimension {amount(d)} on {amount(n_rows)} rows has about {digits:.3g} digits, "
            "too many to work out. Pass log10=True."
        )
    return exact_bound(d, n_rows)


def exact_bound(d: int, n_rows: int) -> int:
    """Corollary 2's bound, 2 Σ_{k<d} C(n_rows − 1, k), for dimension ``d`` and ``n_rows`` possible rows."""
    if d >= n_rows:
        return 1 << n_rows

    total = 0
    binomial = 1
    for k in range(d):
        total += binomial
        binomial = binomial * (n_rows - 1 - k) // (k + 1)
    return 2 * total


def log10_bound(d: int, n_rows: int) -> float:
    """The log10 of Corollary 2's bound. Where the integer would be slow to work out, it is found in floating point."""
    if d > _MAX_DIMENSION:
        raise TooLargeError(f"With dimension {amount(d)}, even the bound's logarithm is too large for a float.")
    if d >= n_rows:
        return n_rows * math.log10(2)
    if d < _SMALL_DIMENSION or (d < _EXACT_WORK and d * d * math.log10(n_rows) < _EXACT_WORK):
        return math.log10(exact_bound(d, n_rows))

    # The bound is twice the sum of C(n, k) for k up to m.
    n = n_rows - 1
    m = d - 1
    if 2 * m >= n:  # The sum is 2^n times a binomial distribution function, which is at least 1/2 here.
        from scipy.special import betainc

        return n_rows * math.log10(2) + math.log10(betainc(float(n - m), float(m + 1), 0.5))
    return _log10_twice_binomial_tail(n, m)


def _log10_twice_binomial_tail(n: int, m: int) -> float:
    """The log10 of 2 Σ_{k≤m} C(n, k), for a large m under n / 2.

    Stirling's series gives the last term, C(n, m). The earlier terms are summed as multiples of it.
    """
    p = m / n
    complement_part = -(1 - p) * math.log1p(-p) / p if p else 1.0  # It tends to 1 as p underflows.
    log_last_term = m * (math.log(n) - math.log(m) + complement_part) - math.log(2 * math.pi * m * (1 - p)) / 2
    log_last_term += (1 / n - 1 / m - 1 / (n - m)) / 12

    steps = np.arange(min(m, _SERIES_TERMS)) * (1 / n)
    term_ratios = (p - steps) / (1 - p + 1 / n + steps)  # C(n, k − 1) / C(n, k), for k from m down.
    earlier_terms = np.cumprod(term_ratios).sum()
    return (math.log(2) + log_last_term + math.log1p(earlier_terms)) / math.log(10)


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
    region between those hyperplanes. The regions are counted by deletion and restriction, in integers. A number
    counts by its bins, so decisions that curves make within them are not counted.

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
    term_scopes, sizes = _read_structure(graph, cardinality, scopes)
    used = {i for scope in term_scopes for i in scope}
    sizes = [size if i in used else 1 for i, size in enumerate(sizes)]  # Unused variables add no decisions.
    d = dimension_of(term_scopes, sizes)
    n_rows = math.prod(sizes)
    digits = log10_bound(d, n_rows)

    if d == n_rows and digits <= MAX_BOUND_DIGITS:
        return exact_bound(d, n_rows)
    if digits > math.log10(require_count("max_bound", max_bound, 1)):
        raise TooLargeError(
            f"A space of {amount(n_rows)} rows and dimension {amount(d)} may have 10^{digits:.4g} decisions, too many "
            f"to count with max_bound={max_bound:,}. Use decision_bound, or raise max_bound."
        )
    return _count_regions(_row_normals(term_scopes, sizes), {})


def _row_normals(scopes: list[Scope], sizes: list[int]) -> frozenset[_Vector]:
    """For each possible row x, the normal of the hyperplane f(x) = 0, in the basis of Möbius terms.

    A basis function is named by a row whose non-zero states all lie in one scope. It is 1 on the rows that have those
    states, and 0 elsewhere.
    """
    rows = list(product(*map(range, sizes)))
    basis = []
    for row in rows:
        off_center = {i for i, state in enumerate(row) if state}
        if any(off_center.issubset(scope) for scope in [(), *scopes]):
            basis.append(row)

    def basis_value(basis_row: _Vector, row: _Vector) -> int:
        return int(all(required in (0, state) for required, state in zip(basis_row, row, strict=True)))

    return frozenset(tuple(basis_value(basis_row, row) for basis_row in basis) for row in rows)


def _count_regions(normals: frozenset[_Vector], known: dict[frozenset[_Vector], int]) -> int:
    """The number of regions into which hyperplanes through the origin, given by their ``normals``, cut the space.

    They are added one by one: each makes as many new regions as the earlier ones cut it into. ``known`` caches the
    counts.
    """
    ordered = sorted(normals)
    if len(ordered) <= 2 or len(ordered[0]) == 2:  # In a plane, or with up to two hyperplanes, each adds two regions.
        return max(1, 2 * len(ordered))

    if normals not in known:
        n_regions = 1
        for place, normal in enumerate(ordered):
            intersections = frozenset(_restricted(earlier, normal) for earlier in ordered[:place])
            n_regions += _count_regions(intersections, known)
        known[normals] = n_regions
    return known[normals]


def _restricted(vector: _Vector, normal: _Vector) -> _Vector:
    """The intersection of the hyperplanes normal to ``vector`` and ``normal``, as a normal within the second.

    The result has one coordinate fewer. It is in lowest terms with its first non-zero entry positive, so that equal
    intersections compare equal.
    """
    pivot = next(axis for axis, x in enumerate(normal) if x)
    normal_pivot = normal[pivot]
    vector_pivot = vector[pivot]
    eliminated = [normal_pivot * x - vector_pivot * y for x, y in zip(vector, normal, strict=True)]
    del eliminated[pivot]

    first_nonzero = next(filter(None, eliminated))
    divisor = math.gcd(*eliminated)
    if first_nonzero < 0:
        divisor = -divisor
    return tuple(x // divisor for x in eliminated)
