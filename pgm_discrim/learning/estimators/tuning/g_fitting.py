"""The last stage of a fit: choosing cliques for g, and fitting it with f fixed."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import cliques, graph_of
from pgm_discrim.fitting.family import Family, Member, clique_marginals
from pgm_discrim.fitting.fixed_discrimination import fit_rows
from pgm_discrim.fitting.solvers import maximize, warm_start
from pgm_discrim.fitting.structures import tan, widened
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import log_linear_family, tree_cells
from pgm_discrim.learning.learners.training_set import USUAL_BACK_OFF, TrainingSet
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.support.arrays import Scope

_ONE_TABLE_CELLS = 2**16  # Up to this many cells, classes included, a widened g is one table over all predictors.
_WIDE_TREE_CELLS = 2**14  # Past that, a widened g's cliques have about this many cells in all.
_MAX_PARENTS = 6  # Of one predictor in the widened g, however few its states.
_EM_WORK = 2**28  # The most incomplete rows times cells, which keeps one E-step under a second.
_ROUGH_TOL = 1e-4  # The error that validation allows in a marginal, as a share of the largest.

# The junction tree of f's terms and g's further cliques may have this many times the budget, or this many times the
# cells that f's terms need alone, whichever is more.
_BUDGET_SLACK = 2
_GROWTH_OVER_F = 4


def g_scopes(training: TrainingSet, f_scopes: Iterable[Scope], widen: bool, n_incomplete: int) -> list[Scope]:
    """Cliques for g that cover f's terms and the structure, and with ``widen`` as much more as is cheap.

    Summed over the class, a sharp f gives p(x) the factor cosh(f/2), which ties all predictors together.
    The wider g is, the more of that it can undo, and the better missing values are summed out.
    """
    domain = training.rows.domain
    n_predictors = domain.n_predictors
    required = list(f_scopes)
    budget = min(_ONE_TABLE_CELLS, _EM_WORK // max(1, n_incomplete))

    structure_scopes = list(training.structure.scopes)
    additions = [structure_scopes]  # What g might have beyond f's terms, the widest first.
    if widen and n_predictors:
        if math.prod(domain.sizes) <= budget:
            return [tuple(range(n_predictors))]
        cells_per_family = min(_WIDE_TREE_CELLS, budget) / n_predictors / training.rows.n_classes
        tree = tan(training.information)
        wide = widened(tree, training.information, domain.sizes, _MAX_PARENTS, cells_per_family)
        additions.insert(0, [*structure_scopes, *wide.scopes])

    max_cells = max(_BUDGET_SLACK * budget, _GROWTH_OVER_F * tree_cells(required, domain))
    for addition in additions:
        if tree_cells(required + addition, domain) <= max_cells:
            return cliques(graph_of(required + addition, n_predictors))
    return cliques(graph_of(required, n_predictors))


class GFitter:
    """Fits g for any f on one set of cliques, smoothed toward the generative estimate.

    Wide cliques have few rows per cell, so the pseudo-counts follow that estimate's p(x), not a uniform one. Their
    number is the ``sample_size`` of each fit.
    """

    def __init__(self, training: TrainingSet, scopes: list[Scope]) -> None:
        domain = training.rows.domain
        generative_tables = training.generative(USUAL_BACK_OFF)
        self._training = training
        self._cliques = log_linear_family(domain, scopes, [(*scope, domain.target) for scope in scopes])
        if self._cliques.can_hold(generative_tables):
            no_g = np.zeros(self._cliques.layout.size)
            self._prior_marginals = self._cliques.fixing(generative_tables).at(no_g).marginals
        else:
            self._prior_marginals = clique_marginals(domain, scopes, generative_tables)

    def rough(self, f: DiscriminationFunction, sample_size: float, start: Member | None) -> Member:
        """A quick fit to the imputed rows, for validation. ``start`` is an earlier one, to set out from."""
        rows = self._training.complete
        family = Family(f, self._cliques)
        counts = family.layout.scatter(rows.weights[None], rows.codes)[0]
        targets = (counts + sample_size * self._prior_marginals) / (rows.weights.sum() + sample_size)

        g = np.zeros(family.layout.size) if start is None else np.where(start.g > -np.inf, start.g, 0.0)
        member = family.on_support(family.at(g), targets)
        if not g.any():
            member = warm_start(family, member, targets)
        return maximize(family, member, targets, _ROUGH_TOL * float(targets.max(initial=0.0)))

    def exact(
        self, f: DiscriminationFunction, rows: WeightedRows, sample_size: float, tol: float, max_iter: int
    ) -> MarkovClassifier:
        """The fixed-discrimination fit to all rows, labelled or not, by EM where they have missing values."""
        return fit_rows(f, Family(f, self._cliques), rows, sample_size, self._prior_marginals, tol, max_iter)
