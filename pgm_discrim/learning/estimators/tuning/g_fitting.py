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
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import log_linear_family, tree_cells
from pgm_discrim.learning.learners.structures import tan, widened
from pgm_discrim.learning.learners.training_set import USUAL_BACK_OFF, TrainingSet
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.support.arrays import Scope

WHOLE_SPACE_CELLS = 2**16
"""Up to this many cells, classes included, g is one table over all predictors."""
WIDE_TREE_CELLS = 2**14
"""Otherwise g's cliques have about this many cells in all."""
_MOST_PARENTS = 6  # Of one predictor in the widened g, however few its states.
_EM_WORK = 2**28  # The most incomplete rows times cells, which keeps one E-step under a second.
_ROUGH = 1e-4  # The error that validation allows in a marginal, as a share of the largest.


def g_scopes(training: TrainingSet, needed: Iterable[Scope], widen: bool, n_incomplete: int) -> list[Scope]:
    """Cliques for g that cover f's terms and the structure, and with ``widen`` as much more as is cheap.

    Summed over the class, a sharp f gives p(x) the factor cosh(f/2), which ties all predictors together.
    The wider g is, the more of that it can undo, and the better missing values are summed out.
    """
    domain, n = training.rows.domain, training.rows.n_predictors
    own = list(needed)
    budget = min(WHOLE_SPACE_CELLS, _EM_WORK // max(1, n_incomplete))
    options = [list(training.structure.scopes)]
    if widen and n:
        if math.prod(domain.sizes) <= budget:
            return [tuple(range(n))]
        per_family = min(WIDE_TREE_CELLS, budget) / n / training.rows.n_classes
        wide = widened(tan(training.strength), training.strength, domain.sizes, _MOST_PARENTS, per_family)
        options.insert(0, [*options[0], *wide.scopes])
    limit = max(2 * budget, tree_cells(own, domain) * 4)
    chosen = next((option for option in options if tree_cells(own + option, domain) <= limit), [])
    return cliques(graph_of(own + chosen, n))


class GFitter:
    """Fits g for any f on one set of cliques, smoothed toward the generative estimate.

    Wide cliques have few rows per cell, so the pseudo-counts follow that estimate's p(x), not a uniform one.
    """

    def __init__(self, training: TrainingSet, scopes: list[Scope]) -> None:
        domain, tables = training.rows.domain, training.generative(USUAL_BACK_OFF)
        self._training = training
        self._cliques = own = log_linear_family(domain, scopes, [(*scope, domain.target) for scope in scopes])
        if own.can_hold(tables):
            self._prior = own.fixing(tables).at(np.zeros(own.layout.size)).marginals
        else:
            self._prior = clique_marginals(domain, scopes, tables)

    def rough(self, f: DiscriminationFunction, prior: float, start: Member | None) -> Member:
        """A quick fit to the imputed rows, for validation. ``start`` is an earlier one, to set out from."""
        rows, family = self._training.complete, Family(f, self._cliques)
        counts = family.layout.scatter(rows.weights[None], rows.codes)[0]
        targets = (counts + prior * self._prior) / (rows.weights.sum() + prior)
        g = np.zeros(family.layout.size) if start is None else np.where(start.g > -np.inf, start.g, 0.0)
        member = family.on_support(family.at(g), targets)
        if not g.any():
            member = warm_start(family, member, targets)
        return maximize(family, member, targets, _ROUGH * float(targets.max(initial=0.0)))

    def exact(
        self, f: DiscriminationFunction, rows: WeightedRows, prior: float, tol: float, max_iter: int
    ) -> MarkovClassifier:
        """The fixed-discrimination fit to all rows, labelled or not, by EM where they have missing values."""
        return fit_rows(f, Family(f, self._cliques), rows, prior, self._prior, tol, max_iter)
