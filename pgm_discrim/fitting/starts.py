"""Where a fixed-discrimination fit sets out from: a function, or a whole model."""

from __future__ import annotations

from dataclasses import dataclass, replace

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
    """Where a fit sets out from. A start from a function has only ``f`` and ``family``; a model gives the rest.

    Attributes
    ----------
    f
        The function that the fit keeps.
    family
        The models with that f, among which the fit searches.
    g
        The first g, or None for zero.
    prior_marginals
        The clique marginals of the pseudo-counts, or None for uniform ones.
    support
        A distribution with the same zeros as the first g, or None. The fit passes over the rows that it rules out.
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
    """A start from the model itself, if it is a member of the graph's family.

    Otherwise the start is the member whose clique marginals roughly match the model's.
    """
    if model.hidden:
        return _from_mixture(model, graph)
    coded = model.coded
    scopes = cliques(graph)
    f = _within_with_zeros(model.discrimination, graph)
    family = Family.on_scopes(f, scopes, coded.centered)

    # The first g takes each of the model's tables without the class that lies within a clique.
    g_in_cliques = [table for table in coded.g if is_complete(graph, table.scope)]
    non_constant = (table for table in g_in_cliques if table.scope)
    # g holds no class, so its tables have a class axis of length 1.
    clique_tables = added_into(non_constant, scopes, coded.domain, depth=1, way_out="Use smaller cliques")
    first_g = family.layout.pack(clique_tables, depth=1)[0]
    member = family.at(first_g)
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
        if table.has_zeros:
            names = domain.names(table.scope)
            raise NotMarkovError(
                f"f does not fit the graph: its term over {listing(names)} holds zeros, so it cannot be split. Join "
                f"those variables. {smoothing_advice()} Then simplify(model, graph) gives the closest f that fits.",
                names,
            )

    inside = [table for table in f.coded.tables if table not in outside]
    split = within(function_over(domain, outside, precision), graph).coded.tables
    return function_over(domain, [*inside, *split], precision)
