"""``simplify``: the closest discrimination function on a smaller graph."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np

from pgm_discrim.audit.structure.graph_growth import GraphGrowth
from pgm_discrim.audit.structure.projection import Projected, Projection, needed_edges, useful_variables
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.graphs import read_graph
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.fitting.population import own_rows, table_rows
from pgm_discrim.model.adapters.pgmpy.log_odds import moralised
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.support import clock
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Scope, Seed
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import option

_DRAWS, _FEWEST_DRAWS = 2**15, 2**12
_WORK = 2**24  # Classes times variables times draws. A large model gets fewer draws.
_MOST_LISTED = 2**17  # A model with no more rows than this is averaged over exactly.
_MOST_VARIABLES = 128  # Predictors outside f get terms too, the nearest first, up to so many in all.
_MOST_PAIRS = 3000  # With more pairs than this, only f's own edges are offered.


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

    It minimises the mean of KL(the model's posterior ‖ the result's). ``compare`` then says what was lost.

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
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "bronc")
    >>> naive = pgd.simplify(model)
    >>> naive.interaction_graph().number_of_edges(), round(pgd.compare(model, naive).divergence, 4)
    (0, 0.0037)
    """
    subject = subject_of(model, target)
    f, coded = subject.function.coded, None if subject.model is None else subject.model.coded
    if coded is None and data is None:
        raise InputError("A DiscriminationFunction has no distribution over the predictors, so pass rows as data=.")
    seconds = require_number("time_limit", time_limit)
    most = None if max_edges is None else require_count("max_edges", max_edges)
    if isinstance(graph, int):
        raise InputTypeError(f"graph takes edges. For a number of them, pass max_edges={graph}.")
    named = [] if graph is None else moralised(graph, f.domain.target_name)
    allowed = sorted(tuple(sorted(edge)) for edge in read_graph(named, f.predictors, f.domain.target_name).edges)
    needed, is_free = needed_edges(f), graph is None and most is not None
    if (is_free or set(needed) <= set(allowed)) and (most is None or len(needed) <= most):
        return subject.function
    rng = np.random.default_rng(seed)
    if data is None and coded is not None:
        n = int(np.clip(_WORK // (f.domain.n_classes * len(f.layout.variables)), _FEWEST_DRAWS, _DRAWS))
        rows = own_rows(coded, n, _MOST_LISTED, rng)
    else:
        rows = table_rows(f, coded, data, rng)
    allowed = [edge for edge in allowed if rows.codes[list(edge)].min() >= 0]
    variables = sorted({*useful_variables(f, coded, rows, _MOST_VARIABLES), *(i for edge in allowed for i in edge)})
    if is_free:
        allowed = needed if len(variables) ** 2 > 2 * _MOST_PAIRS else list(combinations(variables, 2))
    projection = Projection(f, rows, variables)
    with one_blas_thread():
        found = None if most is None else _searched(projection, allowed, most, seconds)
        chosen = projection.graph(allowed if most is None else []) if found is None else found.graph
        return function_over(f.domain, projection.onto(chosen, found, precise=True, whole_cliques=found is None).tables)


def _searched(projection: Projection, allowed: list[Scope], most: int, seconds: float) -> Projected | None:
    """The best graph found in the time, or None if that was too short even for the graph with no edges."""
    timed = Projection(projection.f, projection.rows, projection.variables, clock.now() + seconds)
    growth = GraphGrowth(timed, allowed, careful=True)
    try:
        return growth.best(most)
    except TimeoutError:
        n_edges = 0 if growth.latest is None else growth.latest.graph.number_of_edges()
        warn(
            f"The search stopped after {seconds:g} seconds, with {n_edges:,} of at most {most:,} edges chosen, so a "
            f"closer graph may exist. Allow more time with {option('time_limit')}."
        )
        return growth.latest
