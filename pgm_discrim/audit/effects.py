"""How strongly each variable, and each interaction, moves the log-odds."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import compress

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import curves_of
from pgm_discrim.core.function import DiscriminationFunction, as_function
from pgm_discrim.core.table import Table, arranged
from pgm_discrim.fitting.population import Population
from pgm_discrim.fitting.row_numbers import typical_numbers
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.arrays import Floats, Scope, softmax
from pgm_discrim.theory.number_points import UNIT_SPAN, at_numbers, in_bins, span_of, spread_over

_RANKING_DECIMALS = 12
"""Figures are ranked to this many decimals, so that rounding errors do not order those that are equal."""
_POINTS_ON_CURVE = 9
"""A curve with fewer bins than this is looked at in so many numbers across its range: enough to show its shape."""


@dataclass(frozen=True, eq=False)
class Effect:
    """One panel of ``plot.effects``: ``values`` has an axis for each variable of ``states``.

    They are a term of the log-odds for ``positive``; or, if there is a ``prior``, that class's probabilities.
    """

    states: dict[Hashable, list[Hashable]]
    values: Floats
    positive: Hashable
    prior: float | None = None


def with_curves_in_tables(f: DiscriminationFunction) -> DiscriminationFunction:
    """f with some numbers as the states of each variable that has a curve, so that its effects include the curves."""
    domain = f.coded.domain
    numbers = {i: _shown_numbers(domain, i) for i in domain.scope(list(curves_of(domain)))}
    return as_function(at_numbers(f.coded, numbers)) if numbers else f


def _shown_numbers(domain: Domain, i: int) -> Floats:
    """The numbers that stand for a variable with a curve: one for each bin, and more if those are few."""
    numbers = typical_numbers(domain, i)
    if domain.sizes[i] < _POINTS_ON_CURVE:
        across_range = spread_over(span_of(domain, i) or UNIT_SPAN, _POINTS_ON_CURVE)
        is_reached = np.isin(np.arange(len(numbers)), domain.matchers[i].bin(across_range))
        numbers = np.concatenate([across_range, numbers[~is_reached]])
    return in_bins(domain, i, np.unique(numbers))


def effect_of(f: DiscriminationFunction, scope: Scope) -> Effect:
    """One term of f's analysis of variance, for the class that it moves most."""
    values = np.zeros((*f.coded.domain.shape(scope), len(f.classes)))
    for table in f.coded.odds("Ranking the terms"):
        if set(scope) <= set(table.scope):
            other_axes = tuple(axis for axis, i in enumerate(table.scope) if i not in scope)
            kept_variables = [i for i in table.scope if i in scope]
            values += arranged(table.values.mean(axis=other_axes), kept_variables, scope)
    for axis in range(len(scope)):
        values -= values.mean(axis=axis, keepdims=True)

    squares = values[..., 1:] ** 2  # The first class is the one that the others are set against.
    sums_of_squares = squares.reshape(-1, len(f.classes) - 1).sum(axis=0)
    most_moved = 1 + int(sums_of_squares.argmax())
    return Effect(f.coded.domain.state_names(scope), values[..., most_moved], f.classes[most_moved])


def probability_by_state(f: CodedFunction, rows: Population, i: int) -> Effect:
    """The mean posterior of likely rows with one predictor set to each state, for the class that this moves most.

    Zeros leave it defined. A row that the state makes impossible does not count. A predictor with a curve is set to
    some of its numbers, and one with densities to its bins.
    """
    priors = softmax(rows.scores(f)) @ rows.shares
    if f.domain.variables[i] in curves_of(f.domain):
        f = at_numbers(f, {i: _shown_numbers(f.domain, i)})
    other_numbers = rows.evidence(f, without=i)
    codes = rows.codes.copy()
    means = np.empty((f.domain.sizes[i], f.domain.n_classes))
    for state in range(f.domain.sizes[i]):
        codes[i] = state
        sums = np.nan_to_num(softmax(f.class_scores(other_numbers.with_codes(codes)))) @ rows.shares
        possible_share = sums.sum()
        means[state] = sums / possible_share if possible_share else np.nan

    movements = np.nansum(np.abs(means - priors), axis=0).round(_RANKING_DECIMALS)
    # A tie goes to the last class, which of two is the positive one.
    most_moved = len(priors) - 1 - int(movements[::-1].argmax())
    states = f.domain.state_names([i])
    return Effect(states, means[:, most_moved], f.domain.classes[most_moved], float(priors[most_moved]))


def strongest_effects(f: DiscriminationFunction, most: int) -> list[tuple[Scope, float]]:
    """The ``most`` strongest main effects and interactions of f, as (scope, strength), strongest first.

    A strength is the root mean square, over all possible rows, of one term of f's analysis of variance. Those terms
    average to zero along each of their variables. Unlike the stored tables or the Möbius terms, they depend neither
    on how f was written nor on a centre. With more than two classes, the strength is the largest among the log-odds
    against the first class.
    """
    center = [0] * len(f.variables)
    tolerance = f.coded.tolerance(None)
    coefficient_tables = mobius.gathered(f.coded.odds("Ranking the terms"), _contrasts, center)
    effects = []
    for table in coefficient_tables[1:]:  # The first is the constant.
        mean_squares = mobius.by_subset(table, table.values**2, center, np.add)
        strengths = np.sqrt(mean_squares.max(axis=-1))
        for cell in np.argsort(-strengths, axis=None)[:most]:
            # A cell's index has a 1 for each variable of the table that is in the effect.
            subset = np.unravel_index(cell, strengths.shape) if table.scope else ()
            if strengths[subset] > tolerance:
                effects.append((tuple(compress(table.scope, subset)), float(strengths[subset])))
    effects.sort(key=lambda effect: (-round(effect[1], _RANKING_DECIMALS), effect[0]))
    return effects[:most]


def _contrasts(table: Table) -> Floats:
    """The table's coefficients in Helmert's orthogonal basis, along each axis.

    The first coefficient is the mean. Every basis vector has mean square 1, so an effect's mean square is the sum
    of its squared coefficients.
    """
    values = table.values.copy()
    for axis in range(len(table.scope)):
        view = np.moveaxis(values, axis, -1)
        n = view.shape[-1]
        sums = view.cumsum(axis=-1)
        k = np.arange(1, n)  # Coefficient k sets state k against the k states before it.
        view[..., 1:] = (sums[..., :-1] - k * view[..., 1:]) / np.sqrt(n * k * (k + 1))
        view[..., 0] = sums[..., -1] / n
    return values
