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
from pgm_discrim.learning.interactions.score_tests import holm, run_tests
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support import clock
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import counted, listing, option

T = TypeVar("T")

_NO_LOSS = Loss(0.0, 0.0, 0.0, 0.0)
_PREDICTORS_TIME_SHARE = 0.5
"""The share of the time for importances that the predictors may take, so that they cannot crowd out the edges."""
_GRAPHS_TIME_SHARE = 0.6
"""The share of the time then left that the simpler graphs may take. The single edges get the rest."""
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
    f: CodedFunction, rows: WeightedRows, rng: np.random.Generator, deadline: float
) -> tuple[EdgeTest, ...]:
    """A test of each edge that f needs, with the others allowed. The least supported come first, the untested last."""
    edges = needed_edges(f)
    graph = graph_of(edges, f.domain.n_predictors).subgraph(f.layout.variables)
    tests = run_tests(LabelCounts(rows), graph, edges, rng, deadline)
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
        )
        for test, adjusted_p_value in zip(tests, adjusted_p_values, strict=True)
    ]
    return tuple(sorted(edge_tests, key=lambda test: math.inf if math.isnan(test.p_value) else -test.p_value))


def importance_estimator(
    f: CodedFunction,
    model: Distribution | None,
    labelled: RowsToTest | None,
    rng: np.random.Generator,
    deadline: float,
) -> ImportanceEstimator | None:
    """The ``ImportanceEstimator`` on the model's own rows, or else on the data's; or None if there are neither.

    The data's rows also serve a model that cannot draw its raw numbers.
    """
    has_rows = labelled is not None and len(labelled.rows) > 0
    if model is not None:
        try:
            return ImportanceEstimator.of_model(model, rng, deadline)
        except UnknownSpreadError:
            if not has_rows:
                raise
    if labelled is None or not has_rows:
        return None
    population = table_rows(f, model, frame_with_numbers(f.domain, labelled.rows.codes, labelled.numbers), rng)
    return ImportanceEstimator(f, model, population, population)


def importance_findings(
    estimator: ImportanceEstimator, f: CodedFunction, is_model: bool, notes: list[str], deadline: float
) -> Weighted:
    """Everything that can be measured by the deadline. What could not is added to ``notes``."""

    def after(share_of_time_left: float) -> float:
        return clock.now() + share_of_time_left * (deadline - clock.now())

    predictors, _ = _finished(estimator.of_predictors(after(_PREDICTORS_TIME_SHARE)))
    graphs, has_all_graphs = _finished(estimator.of_graphs(after(_GRAPHS_TIME_SHARE)))
    chosen_edges: Sequence[Scope] = graphs[-1][0] if graphs else ()
    edges, _ = _finished(estimator.of_edges(deadline, chosen_edges))

    n_unweighed = len(f.layout.variables) - len(predictors)
    n_edges = len(estimator.edges)
    undone = []
    if n_unweighed > 0:
        undone.append(f"the importance of {counted(n_unweighed, 'predictor')}")
    if len(edges) < n_edges:
        undone.append(f"the importance of {counted(n_edges - len(edges), 'edge')}")
    if not has_all_graphs:
        undone.append(f"graphs of over {counted(len(chosen_edges), 'edge')}" if graphs else "simpler graphs")
    if undone:
        notes.append(
            f"The time or the memory ran out before {'; '.join(undone)}. Allow more with {option('time_limit')}."
        )

    all_edges = list(dict.fromkeys([*chosen_edges, *estimator.edges]))
    graphs.append((all_edges, _NO_LOSS))  # With all its edges, the graph holds f itself.
    domain = f.domain
    are_own_rows = is_model and (math.isfinite(estimator.rows.n_draws) or not estimator.rows.numbers)
    return Weighted(
        rows=_describe_own_rows(estimator.rows.n_draws) if are_own_rows else "the data's rows",
        predictors=tuple((domain.variables[i], loss) for i, loss in _largest_first(predictors, _PREDICTOR_DECIMALS)),
        edges=tuple((domain.names(edge), loss) for edge, loss in _largest_first(edges, _EDGE_DECIMALS)),
        graphs=tuple((tuple(map(domain.names, graph_edges)), loss) for graph_edges, loss in graphs),
        n_edges=n_edges,
        n_unweighed=n_unweighed,
    )


def _describe_own_rows(n_draws: float) -> str:
    if math.isfinite(n_draws):
        return f"the model's own rows, by {n_draws:,.0f} draws"
    return "the model's own rows"


def _largest_first(losses: list[tuple[T, Loss]], decimals: int) -> list[tuple[T, Loss]]:
    """Sort by the loss in nats. Losses that agree to so many decimals keep their order."""
    return sorted(losses, key=lambda item: -round(item[1].nats, decimals))


def _finished(results: Iterator[T]) -> tuple[list[T], bool]:
    """The results that came before the time or the memory ran out, and whether those were all."""
    finished = []
    with contextlib.suppress(TimeoutError, TooLargeError):
        for result in results:
            finished.append(result)
        return finished, True
    return finished, False


def picture_weights(subject: Subject, seconds: float) -> Weighted | None:
    """The importance of predictors and edges alone, for a picture.

    It is None if the subject has no likely rows to measure it on, or if the time or the memory runs out.
    """
    f = subject.function
    deadline = clock.now() + seconds
    with contextlib.suppress(TimeoutError, TooLargeError, UnknownSpreadError), one_blas_thread():
        model = joint_of(subject, f)
        if model is not None:
            estimator = ImportanceEstimator.of_model(model, np.random.default_rng(0), deadline)
            predictors = tuple((f.variables[i], loss) for i, loss in estimator.of_predictors(deadline))
            edges = tuple((f.coded.domain.names(edge), loss) for edge, loss in estimator.of_edges(deadline))
            return Weighted(rows="", predictors=predictors, edges=edges, graphs=(), n_edges=len(edges))
    return None
