"""Where a fixed-discrimination fit sets out from: a function, or a whole model."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pgm_discrim.core.factorization import within
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.graphs import Graph, cliques, is_complete
from pgm_discrim.core.table import added_into
from pgm_discrim.errors import NotMarkovError, warn
from pgm_discrim.fitting.family import Family, clique_marginals
from pgm_discrim.fitting.solvers import maximize
from pgm_discrim.inference import Distribution
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, smoothing_advice

_ROUGH = 1e-3  # How closely a start on a smaller graph matches the model's marginals.


@dataclass(frozen=True)
class Start:
    """The function to keep, the family to search, and what a model adds to those.

    Attributes
    ----------
    g
        The first g, or None for zero.
    shape
        The clique marginals of the pseudo-counts, or None for uniform ones.
    support
        A distribution with the same zeros as the first g, or None.
    """

    f: DiscriminationFunction
    family: Family
    g: Floats | None = None
    shape: Floats | None = None
    support: Distribution | None = None


def from_function(f: DiscriminationFunction, graph: Graph) -> Start:
    f = within(f, graph)
    return Start(f, Family.on_scopes(f, cliques(graph)))


def from_model(model: MarkovClassifier, graph: Graph) -> Start:
    """The model itself as a member of the graph's family, or else about the nearest member."""
    if model.hidden:
        return _from_mixture(model, graph)
    coded, scopes = model.coded, cliques(graph)
    domain, f = coded.domain, _within_with_zeros(model.discrimination, graph)
    family = Family.on_scopes(f, scopes, coded.centered)
    held = [table for table in coded.g if is_complete(graph, table.scope)]
    parts = added_into((table for table in held if table.scope), scopes, domain, 1, "Use smaller cliques")
    member = family.at(family.layout.pack(parts, 1)[0])
    shape = member.marginals
    if len(held) < len(coded.g) or f is not model.discrimination:
        shape = clique_marginals(domain, scopes, coded.tables)
        member = maximize(family, member, (1 - _ROUGH) * shape + _ROUGH * member.marginals, _ROUGH)
    return Start(f, family, member.g, shape, Distribution(f.coded, held, centered=coded.centered))


def _from_mixture(model: MarkovClassifier, graph: Graph) -> Start:
    """A start with the mixture's f, and pseudo-counts that follow it. The fit itself has one component."""
    warn(
        f"The refitted model keeps f, but not the hidden variable {listing(model.hidden)}, so it may do worse on rows "
        "with missing values. For a new mixture, fit the estimator again."
    )
    start, whole = from_function(model.discrimination, graph), model.coded.whole
    return replace(start, shape=clique_marginals(whole.domain, start.family.layout.scopes, whole.tables))


def _within_with_zeros(f: DiscriminationFunction, graph: Graph) -> DiscriminationFunction:
    """``within`` for a function that may hold zeros. A table that does cannot be split, so it must lie in a clique."""
    outside = [table for table in f.coded.tables if not is_complete(graph, table.scope)]
    if not outside:
        return f
    domain, precision = f.coded.domain, f.coded.precision
    for table in outside:
        if table.values.min() == -np.inf:
            names = domain.names(table.scope)
            raise NotMarkovError(
                f"f does not fit the graph: its term over {listing(names)} holds zeros, so it cannot be split. Join "
                f"those variables. {smoothing_advice()} Then simplify(model, graph) gives the closest f that fits.",
                names,
            )
    split = within(function_over(domain, outside, precision), graph).coded.tables
    return function_over(domain, [*(table for table in f.coded.tables if table not in outside), *split], precision)
