"""``simplify``: the closest discrimination function on a smaller graph."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np

from pgm_discrim.audit.structure.graph_growth import GraphGrowth
from pgm_discrim.audit.structure.projection import Projected, Projection, needed_edges, sorted_edges, useful_variables
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.graphs import read_graph
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.fitting.population import Population, own_rows, table_rows
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.log_odds import moralised
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Scope, Seed
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import listing, option
from pgm_discrim.theory.number_points import number_families

# These limits trade the closeness of the result for the time of the fit.
_MOST_DRAWS = 2**15
"""How many rows a small model draws to fit on."""
_FEWEST_DRAWS = 2**12
"""How many rows even the largest model draws."""
_WORK = 2**24
"""The budget for classes times variables times draws, which gives a large model fewer draws."""
_MOST_LISTED = 2**17
"""A model with no more rows than this is averaged over exactly. The docstring of ``simplify`` gives the number."""
_MOST_VARIABLES = 128
"""Predictors outside f get terms too, the nearest first, up to so many variables in all."""
_MOST_PAIRS = 3000
"""With more pairs of variables than about this, only f's own edges are offered to the search."""


@interruptible
def simplify(
    model: Any,
    graph: Any = None,
    *,
    target: Hashable | None = None,
    max_edges: int | None = None,
    data: Any = None,
    seed: Seed = 0,
    time_limit: float = 60.0,
) -> DiscriminationFunction:
    """The function on a smaller graph whose posteriors are closest to a classifier's, on likely rows.

    It minimises the mean of KL(the model's posterior ‖ the result's). ``compare`` then says what was lost. Curves
    are kept as they are, and the tables on their bins are fitted, so the result may have small steps at the cuts.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, a network and its class variable, or with ``data`` a function. It
        may have zeros.
    graph
        The edges to allow, as a graph or a list; a DAG is moralised. By default none, which gives naive Bayes, or with
        ``max_edges`` any.
    max_edges
        Choose at most this many of those edges. The search tries every graph if there are few, and is otherwise greedy.
    data
        The rows to be close on. A model fills their missing values with draws. By default, the model's own rows: all of
        them if there are at most 131,072, and otherwise a sample.
    seed
        For those draws.
    time_limit
        Seconds for choosing edges. After that it warns, and fits on those chosen so far.

    Returns
    -------
    DiscriminationFunction
        The model's own f if it fits, and otherwise a function with finite terms on the graph's cliques.

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="bronc")
    >>> naive = pgd.simplify(model)
    >>> naive.interaction_graph().number_of_edges(), round(pgd.compare(model, naive).divergence, 4)
    (0, 0.0037)
    """
    subject = subject_of(model, target)
    f = subject.function.coded
    joint = None if subject.model is None else subject.model.coded
    if joint is None and data is None:
        raise InputError("A DiscriminationFunction has no distribution over the predictors, so pass rows as data=.")
    seconds = require_number("time_limit", time_limit)
    most_edges = None if max_edges is None else require_count("max_edges", max_edges)
    allowed = _edges_of_argument(graph, f)
    allows_any_edge = graph is None and most_edges is not None

    within_densities = (pair for family in number_families(f).values() for pair in combinations(family, 2))
    needed = sorted({*needed_edges(f), *within_densities})
    needed_are_allowed = allows_any_edge or set(needed) <= set(allowed)
    needed_are_few_enough = most_edges is None or len(needed) <= most_edges
    if needed_are_allowed and needed_are_few_enough:
        return subject.function

    _require_no_joint_densities(f)
    rows = _likely_rows(f, joint, data, np.random.default_rng(seed))
    allowed = [edge for edge in allowed if rows.codes[list(edge)].min() >= 0]  # A term cannot have missing values.
    ends_of_edges = {i for edge in allowed for i in edge}
    variables = sorted({*useful_variables(f, joint, rows, _MOST_VARIABLES), *ends_of_edges})
    if allows_any_edge:
        too_many_pairs = len(variables) ** 2 > 2 * _MOST_PAIRS
        allowed = needed if too_many_pairs else list(combinations(variables, 2))

    projection = Projection(f, rows, variables)
    with one_blas_thread():
        closest = _closest(projection, allowed, most_edges, seconds)
        return function_over(f.domain, closest.tables)


def _require_no_joint_densities(f: CodedFunction) -> None:
    """Refuse densities that depend on the class and on a predictor, which no change of the tables can take apart."""
    for number, family in number_families(f).items():
        if len(family) > 1:
            name = f.domain.variables[number]
            raise InputError(
                f"The densities of {name!r} join {listing(f.domain.names(family))}, and simplify can only refit "
                f"tables. Leave {name!r} out with from_pgmpy's predictors=."
            )


def _edges_of_argument(graph: Any, f: CodedFunction) -> list[Scope]:
    """The edges that ``simplify``'s graph allows, as positions in f. None allows no edges."""
    if isinstance(graph, int):
        raise InputTypeError(f"graph takes edges. For a number of them, pass max_edges={graph}.")
    target = f.domain.target_name
    undirected = [] if graph is None else moralised(graph, target)
    return sorted_edges(read_graph(undirected, f.predictors, target))


def _likely_rows(f: CodedFunction, joint: Distribution | None, data: Any, rng: np.random.Generator) -> Population:
    """The rows to be close on: the data's, or without data the model's own."""
    if data is None and joint is not None:
        work_per_row = f.domain.n_classes * len(f.layout.variables)
        n_draws = int(np.clip(_WORK // work_per_row, _FEWEST_DRAWS, _MOST_DRAWS))
        return own_rows(joint, n_draws, _MOST_LISTED, rng)
    return table_rows(f, joint, data, rng)


def _closest(projection: Projection, allowed: list[Scope], most_edges: int | None, seconds: float) -> Projected:
    """The precise fit on all the allowed edges, or on at most ``most_edges`` of them that a search chooses."""
    if most_edges is None:
        return projection.onto(projection.graph(allowed), precise=True, whole_cliques=True)
    chosen = _searched(projection, allowed, most_edges, seconds)
    if chosen is None:
        return projection.onto(projection.graph([]), precise=True, whole_cliques=True)
    return projection.onto(chosen.graph, chosen, precise=True)


def _searched(projection: Projection, allowed: list[Scope], most_edges: int, seconds: float) -> Projected | None:
    """The fit on the best graph found in the time, or None if that was too short even for the graph with no edges."""
    timed_projection = Projection(projection.f, projection.rows, projection.variables, Budget.timed(seconds))
    growth = GraphGrowth(timed_projection, allowed, careful=True)
    try:
        return growth.best(most_edges)
    except TimeoutError:
        n_edges = 0 if growth.latest is None else growth.latest.graph.number_of_edges()
        warn(
            f"The search stopped after {seconds:g} seconds, with {n_edges:,} of at most {most_edges:,} edges chosen, "
            f"so a closer graph may exist. Allow more time with {option('time_limit')}."
        )
        return growth.latest
