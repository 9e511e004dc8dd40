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

_ROUGH = 1e-3
"""How closely a start on a smaller graph matches the model's marginals. It is only a start, so it can be rough."""


@dataclass(frozen=True)
class Start:
    """The function to keep, the family to search, and what a model adds to those.

    Attributes
    ----------
    g
        The first g, or None for zero.
    prior_marginals
        The clique marginals of the pseudo-counts, or None for uniform ones.
    support
        A distribution with the same zeros as the first g, or None.
    """

    f: DiscriminationFunction
    family: Family
    g: Floats | None = None
    prior_marginals: Floats | None = None
    support: Distribution | None = None


def from_function(f: DiscriminationFunction, graph: Graph) -> Start:
    """A start from g = 0, with f rewritten on the graph's cliques."""
    f = within(f, graph)
    return Start(f, Family.on_scopes(f, cliques(graph)))


def from_model(model: MarkovClassifier, graph: Graph) -> Start:
    """The model itself as a member of the graph's family, or else about the nearest member."""
    if model.hidden:
        return _from_mixture(model, graph)
    coded = model.coded
    scopes = cliques(graph)
    f = _within_with_zeros(model.discrimination, graph)
    family = Family.on_scopes(f, scopes, coded.centered)

    # The first g takes those of the model's tables that lie within a clique.
    g_in_cliques = [table for table in coded.g if is_complete(graph, table.scope)]
    non_constant = (table for table in g_in_cliques if table.scope)
    clique_tables = added_into(non_constant, scopes, coded.domain, 1, "Use smaller cliques")
    member = family.at(family.layout.pack(clique_tables, 1)[0])
    prior_marginals = member.marginals

    is_the_model = len(g_in_cliques) == len(coded.g) and f is model.discrimination
    if not is_the_model:
        prior_marginals = clique_marginals(coded.domain, scopes, coded.tables)
        # A little of the member's own marginals keeps the target positive in every cell that the member allows.
        targets = (1 - _ROUGH) * prior_marginals + _ROUGH * member.marginals
        member = maximize(family, member, targets, _ROUGH)

    support = Distribution(f.coded, g_in_cliques, centered=coded.centered)
    return Start(f, family, member.g, prior_marginals, support)


def _from_mixture(model: MarkovClassifier, graph: Graph) -> Start:
    """A start with the mixture's f, and pseudo-counts that follow it. The fit itself has one component."""
    warn(
        f"The refitted model keeps f, but not the hidden variable {listing(model.hidden)}, so it may do worse on rows "
        "with missing values. For a new mixture, fit the estimator again."
    )
    start = from_function(model.discrimination, graph)
    with_hidden = model.coded.whole
    prior_marginals = clique_marginals(with_hidden.domain, start.family.layout.scopes, with_hidden.tables)
    return replace(start, prior_marginals=prior_marginals)


def _within_with_zeros(f: DiscriminationFunction, graph: Graph) -> DiscriminationFunction:
    """f rewritten on the graph's cliques. A table with zeros cannot be split, so it must lie in a clique already."""
    outside = [table for table in f.coded.tables if not is_complete(graph, table.scope)]
    if not outside:
        return f
    domain = f.coded.domain
    precision = f.coded.precision
    for table in outside:
        if table.values.min() == -np.inf:
            names = domain.names(table.scope)
            raise NotMarkovError(
                f"f does not fit the graph: its term over {listing(names)} holds zeros, so it cannot be split. Join "
                f"those variables. {smoothing_advice()} Then simplify(model, graph) gives the closest f that fits.",
                names,
            )

    inside = [table for table in f.coded.tables if table not in outside]
    split = within(function_over(domain, outside, precision), graph).coded.tables
    return function_over(domain, [*inside, *split], precision)
