"""The parts of a report that need rows: what matters on likely ones, and what a user's data supports."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgm_discrim.audit.analyze.findings import EdgeTest, Weighted
from pgm_discrim.audit.structure.importance import ImportanceEstimator
from pgm_discrim.audit.structure.projection import needed_edges
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import graph_of
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.fitting.population import Loss, UnknownSpreadError, table_rows
from pgm_discrim.fitting.row_numbers import Numbers, frame_with_numbers
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.interactions.null_fit import LabelCounts
from pgm_discrim.learning.interactions.score_tests import PairTest, holm, run_tests
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import counted, listing, option

T = TypeVar("T")

_NO_LOSS = Loss(0.0, 0.0, 0.0, 0.0)
_PREDICTORS_SHARE = 0.5
"""The share of the budget for importances that the predictors may take, so that they cannot crowd out the edges."""
_GRAPHS_SHARE = 0.6
"""The share of the budget then left that the simpler graphs may take. The single edges get the rest."""
_FULL_TESTS_SHARE = 0.7
"""The share of the budget for tests that allows for the other edges. The rest is kept for tests without them."""
_PREDICTOR_DECIMALS = 12
"""Predictors' losses are ranked to this many decimals, so that rounding errors do not order equal ones."""
_EDGE_DECIMALS = 9
"""Edges' losses are ranked to fewer decimals than predictors', since they come from a solver."""


class RowsToTest(NamedTuple):
    """Some of a table's rows with their raw numbers, and how many rows the whole table has."""

    rows: WeightedRows
    numbers: Numbers
    n_in_table: int


def joint_of(subject: Subject, f: DiscriminationFunction) -> Distribution | None:
    """The subject's distribution, given that the class is one of f's; or None if it is a function."""
    model = subject.model
    if model is None:
        return None
    if model.classes == f.classes:
        return model.coded
    kept_classes = [model.classes.index(label) for label in f.classes]
    tables = tuple(table.holding(table.values[..., kept_classes]) for table in model.coded.tables if table.has_class)
    function = CodedFunction(f.coded.domain, tables, f.coded.precision)
    return Distribution(function, model.coded.g, False, model.coded.hidden)


def labelled_rows(subject: Subject, f: DiscriminationFunction, data: Any, on_unknown: OnUnknown) -> RowsToTest:
    """The data's rows that have one of f's classes and all its variables.

    The subject may have more classes than f, which can be a contrast of two of them.
    """
    subject_function = subject.function.coded
    domain = subject_function.domain
    blanket = f.coded.layout.variables
    table = subject_function.encoder.rows(data, variables=blanket, labels=True, on_unknown=on_unknown)
    if domain.target not in table.places:
        raise InputError(
            f"The data has no column {f.target!r}, and the tests need labels. Add it, or leave the data out."
        )
    codes = table.codes("nearest")
    if len(table) and domain.labels(codes).max() < 0:
        raise InputError(f"No row's {f.target!r} is one of the classes, {listing(domain.classes)}. Recode that column.")

    places_in_f = [f.classes.index(label) if label in f.classes else MISSING for label in domain.classes]
    recoding = np.array([*places_in_f, MISSING])  # A missing label, -1, reads the last entry.
    codes[domain.target] = recoding[domain.labels(codes)]
    rows = WeightedRows(f.coded.domain, codes, np.ones(len(table)))
    is_complete = codes[[*blanket, domain.target]].min(axis=0) >= 0
    numbers = {}
    for i in f.coded.encoder.number_terms:
        is_in_bin = np.isin(codes[i], list(domain.matchers[i].intervals))
        numbers[i] = np.where(is_in_bin, table.numbers(i), np.nan)[is_complete]
    return RowsToTest(rows.where(is_complete), numbers, len(table))


def tested_edges(
    f: CodedFunction, rows: WeightedRows, rng: np.random.Generator, budget: Budget
) -> tuple[EdgeTest, ...]:
    """A test of each edge that f needs. The least supported come first, and the untested last.

    The other edges are allowed in it. Where that takes more rows, memory or work than there is, the edge is tested
    against naive Bayes.
    """
    edges = needed_edges(f)
    reasons: dict[Scope, str] = {}
    if len(rows):
        table = LabelCounts(rows)
        graph = graph_of(edges, f.domain.n_predictors).subgraph(f.layout.variables)
        tests = run_tests(table, graph, edges, rng, budget.share(_FULL_TESTS_SHARE))
        reasons = {test.pair: test.method.removeprefix("none: ") for test in tests if math.isnan(test.p_value)}
        naive_bayes = graph_of([], f.domain.n_predictors).subgraph(f.layout.variables)
        alone = {test.pair: test for test in run_tests(table, naive_bayes, list(reasons), rng, budget)}
        tests = [alone.get(test.pair, test) for test in tests]
    else:
        tests = [PairTest(edge, method="none: no row has a label and a complete Markov blanket") for edge in edges]

    adjusted_p_values = holm(np.array([test.p_value for test in tests])).tolist()
    edge_tests = [
        EdgeTest(
            first=f.domain.variables[test.pair[0]],
            second=f.domain.variables[test.pair[1]],
            in_graph=True,
            statistic=test.statistic,
            df=test.df,
            p_value=test.p_value,
            adjusted_p_value=adjusted_p_value,
            method=test.method,
            why_alone=None if math.isnan(test.p_value) else reasons.get(test.pair),
        )
        for test, adjusted_p_value in zip(tests, adjusted_p_values, strict=True)
    ]
    return tuple(sorted(edge_tests, key=lambda test: math.inf if math.isnan(test.p_value) else -test.p_value))


def importance_estimator(
    f: CodedFunction,
    model: Distribution | None,
    labelled: RowsToTest | None,
    rng: np.random.Generator,
    budget: Budget,
) -> ImportanceEstimator | None:
    """The ``ImportanceEstimator`` on the model's own rows, or else on the data's; or None if there are neither.

    The data's rows also serve a model that cannot draw its raw numbers.
    """
    has_rows = labelled is not None and len(labelled.rows) > 0
    if model is not None:
        try:
            return ImportanceEstimator.of_model(model, rng, budget)
        except UnknownSpreadError:
            if not has_rows:
                raise
    if labelled is None or not has_rows:
        return None
    population = table_rows(f, model, frame_with_numbers(f.domain, labelled.rows.codes, labelled.numbers), rng)
    return ImportanceEstimator(f, model, population, population)


def importance_findings(
    estimator: ImportanceEstimator, f: CodedFunction, is_model: bool, notes: list[str], budget: Budget
) -> Weighted:
    """Everything that can be measured within the budget. What could not is added to ``notes``."""

    predictors, predictors_limit = _finished(estimator.of_predictors(budget.share(_PREDICTORS_SHARE)))
    graphs, graphs_limit = _finished(estimator.of_graphs(budget.share(_GRAPHS_SHARE)))
    chosen_edges: Sequence[Scope] = graphs[-1][0] if graphs else ()
    edges, edges_limit = _finished(estimator.of_edges(budget, chosen_edges))

    n_unweighed = len(f.layout.variables) - len(predictors)
    n_edges = len(estimator.edges)
    left_out = {
        f"the importance of {counted(n_unweighed, 'predictor')}": predictors_limit,
        f"the importance of {counted(n_edges - len(edges), 'edge')}": edges_limit,
        f"graphs of over {counted(len(chosen_edges), 'edge')}" if graphs else "simpler graphs": graphs_limit,
    }
    for limit, opening in (("time_limit", "The search reached its limit"), ("memory_limit", "The memory limit came")):
        parts = [part for part, limit_reached in left_out.items() if limit_reached == limit]
        if parts:
            notes.append(f"{opening} before {'; '.join(parts)}. Allow more with {option(limit)}.")

    all_edges = list(dict.fromkeys([*chosen_edges, *estimator.edges]))
    graphs.append((all_edges, _NO_LOSS))  # With all its edges, the graph holds f itself.
    domain = f.domain
    are_draws = is_model and math.isfinite(estimator.rows.n_draws)
    are_own_rows = are_draws or (is_model and not estimator.rows.numbers)
    return Weighted(
        rows=_describe_own_rows(estimator.rows.n_draws) if are_own_rows else "the data's rows",
        predictors=tuple((domain.variables[i], loss) for i, loss in _largest_first(predictors, _PREDICTOR_DECIMALS)),
        edges=tuple((domain.names(edge), loss) for edge, loss in _largest_first(edges, _EDGE_DECIMALS)),
        graphs=tuple((tuple(map(domain.names, graph_edges)), loss) for graph_edges, loss in graphs),
        n_edges=n_edges,
        n_unweighed=n_unweighed,
        has_all_graphs=graphs_limit is None,
        are_draws=are_draws,
    )


def _describe_own_rows(n_draws: float) -> str:
    if math.isfinite(n_draws):
        return f"the model's own rows, by {n_draws:,.0f} draws"
    return "the model's own rows"


def _largest_first(losses: list[tuple[T, Loss]], decimals: int) -> list[tuple[T, Loss]]:
    """Sort by the loss in nats. Losses that agree to so many decimals keep their order."""
    return sorted(losses, key=lambda item: -round(item[1].nats, decimals))


def _finished(results: Iterator[T]) -> tuple[list[T], str | None]:
    """The results that came before a limit was reached, and that limit's option; or None if they are all."""
    finished = []
    try:
        for result in results:
            finished.append(result)
    except TimeoutError:
        return finished, "time_limit"
    except TooLargeError:
        return finished, "memory_limit"
    return finished, None


def picture_weights(subject: Subject, budget: Budget) -> Weighted | None:
    """The importance of predictors and edges alone, for a picture.

    It is None if the subject has no likely rows to measure it on, or if the budget or the memory runs out.
    """
    f = subject.function
    with contextlib.suppress(TimeoutError, TooLargeError, UnknownSpreadError), one_blas_thread():
        model = joint_of(subject, f)
        if model is not None:
            estimator = ImportanceEstimator.of_model(model, np.random.default_rng(0), budget)
            predictors = tuple((f.variables[i], loss) for i, loss in estimator.of_predictors(budget))
            edges = tuple((f.coded.domain.names(edge), loss) for edge, loss in estimator.of_edges(budget))
            return Weighted(rows="", predictors=predictors, edges=edges, graphs=(), n_edges=len(edges))
    return None
