"""Splitting a classifier's log-odds into Möbius terms, or into terms on a graph's cliques (Theorem 1)."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.curve_terms import curves_of, require_only_curves, with_curves, without_curves
from pgm_discrim.core.decisions import log_odds
from pgm_discrim.core.factorization import on_scopes, require_markov
from pgm_discrim.core.function import DiscriminationFunction, as_function
from pgm_discrim.core.graphs import GraphLike, cliques, graph_of, read_graph
from pgm_discrim.core.table import Table
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.signals import interruptible


@interruptible
def mobius_terms(
    f: Any, center: Mapping[Any, Any] | None = None, *, target: Hashable | None = None, tol: float | None = None
) -> dict[tuple[Hashable, ...], Floats]:
    """Split f into its Möbius terms g_A, one for each set A of variables, which sum to f.

    Each g_A is zero wherever one of its variables is at its centre state, which makes the split unique. Curves are no
    arrays, and stay out of it: f is the sum of these terms and of ``f.curves``.

    Parameters
    ----------
    f, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or a ``DiscriminationFunction``.
        Its terms must be finite.
    center
        ``{variable: state}``, the reference states. By default, each variable's first.
    tol
        Terms with no entry above this, in absolute log-odds, are left out.
        The default is as in ``interaction_graph``.

    Returns
    -------
    dict
        ``{(variable, ...): array}`` for each g_A that is not zero, with an axis per variable, and one for the
        classes if there are more than two. The key ``()`` is always present, and holds the constant f(center), less the
        curves.

    References
    ----------
    *Markov Property in Generative Classifiers*, Theorem 1 (iii).

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): [[1, 3], [1, 3]]})
    >>> pgd.mobius_terms(f)
    {(): array(1.), ('b',): array([0., 2.])}
    """
    f = subject_of(f, target).function
    require_only_curves(f.coded.domain, "The Möbius split")
    steps, _ = without_curves(f.coded)
    domain = steps.predictors
    center_codes = domain.center(center)

    zero_constant = Table((), np.zeros(len(f.classes)))  # This makes sure that there is a constant term.
    constant, *coefficients = mobius.coefficients([zero_constant, *steps.odds("The Möbius split")], center_codes)
    terms = mobius.pieces(coefficients, center_codes, f.coded.tolerance(tol))
    smallest_first = sorted(terms, key=lambda term: (len(term.scope), term.scope))
    return {domain.names(term.scope): log_odds(term.values) for term in (constant, *smallest_first)}


@interruptible
def factorize(
    f: Any, graph: GraphLike | None = None, *, target: Hashable | None = None, tol: float | None = None
) -> DiscriminationFunction:
    """Rewrite f with one term per clique of a graph, or raise ``NotMarkovError`` if f does not fit the graph.

    Parameters
    ----------
    f, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or a ``DiscriminationFunction``.
        Its terms must be finite.
    graph
        An undirected graph over the predictors, or a list of its edges. By default, ``f.interaction_graph()``.
    tol
        Interactions of at most this size, in log-odds, count as zero.
        The default is as in ``interaction_graph``.

    Returns
    -------
    DiscriminationFunction
        An equal function, with the same curves. Its intercept is f at the first states, less the curves, and a Möbius
        term that several cliques could hold goes to the first of them.

    References
    ----------
    *Markov Property in Generative Classifiers*, Theorem 1.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): [[1, 3], [2, 4]]})
    >>> pgd.factorize(f).terms
    {('a',): array([0., 1.]), ('b',): array([0., 2.])}
    """
    f = subject_of(f, target).function
    domain = f.coded.predictors
    f.coded.require_positive("Factorisation")
    require_only_curves(f.coded.domain, "Factorisation")

    if graph is None:
        coded_graph = graph_of(f.coded.pairs(tol), len(domain))
    else:
        coded_graph = read_graph(graph, domain, f.target)
        require_markov(f, coded_graph, tol)
    steps, curves = without_curves(f.coded)
    factorized = on_scopes(as_function(steps), cliques(coded_graph))
    if not curves:
        return factorized
    bin_logs = {name: term.bin_logs for name, term in curves_of(f.coded.domain).items()}
    return as_function(with_curves(factorized.coded, curves, bin_logs))
