"""The parts of a report that need rows: what matters on likely ones, and what a user's data supports."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from pgm_discrim.audit.analyze.findings import EdgeTest, Weighted
from pgm_discrim.audit.structure.importance import ImportanceEstimator
from pgm_discrim.audit.structure.projection import needed_edges
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import graph_of
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.fitting.population import Loss, table_rows
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.interactions.null_fit import LabelCounts
from pgm_discrim.learning.interactions.score_tests import holm, run_tests
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support import clock
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import counted, listing, option

T = TypeVar("T")

_NO_LOSS = Loss(0.0, 0.0, 0.0, 0.0)


def joint_of(subject: Subject, f: DiscriminationFunction) -> Distribution | None:
    """The subject's distribution, given that the class is one of f's; or None if it is a function."""
    model = subject.model
    if model is None or model.classes == f.classes:
        return None if model is None else model.coded
    kept = [model.classes.index(label) for label in f.classes]
    tables = tuple(table.holding(table.values[..., kept]) for table in model.coded.tables if table.has_class)
    return Distribution(
        CodedFunction(f.coded.domain, tables, f.coded.precision), model.coded.g, False, model.coded.hidden
    )


def labelled_rows(
    subject: Subject, f: DiscriminationFunction, data: Any, on_unknown: OnUnknown
) -> tuple[WeightedRows, int]:
    """The data's rows that have one of f's classes and all its variables, and how many rows there were."""
    whole, blanket = subject.function.coded, f.coded.layout.variables
    table = whole.encoder.rows(data, variables=blanket, labels=True, on_unknown=on_unknown)
    if whole.domain.target not in table.places:
        raise InputError(
            f"The data has no column {f.target!r}, and the tests need labels. Add it, or leave the data out."
        )
    codes = table.codes("nearest")
    if len(table) and whole.domain.labels(codes).max() < 0:
        raise InputError(
            f"No row's {f.target!r} is one of the classes, {listing(whole.domain.classes)}. Recode that column."
        )
    recoded = np.array([*(f.classes.index(label) if label in f.classes else -1 for label in whole.domain.classes), -1])
    codes[whole.domain.target] = recoded[whole.domain.labels(codes)]
    rows = WeightedRows(f.coded.domain, codes, np.ones(len(table)))
    return rows.where(codes[[*blanket, whole.domain.target]].min(axis=0) >= 0), len(table)


def tested_edges(
    f: CodedFunction, rows: WeightedRows, rng: np.random.Generator, deadline: float
) -> tuple[EdgeTest, ...]:
    """A test of each edge that f needs, with the others allowed; the least supported first."""
    edges = needed_edges(f)
    graph = graph_of(edges, f.domain.n_predictors).subgraph(f.layout.variables)
    tests = run_tests(LabelCounts(rows), graph, edges, rng, deadline)
    adjusted = holm(np.array([test.p_value for test in tests])).tolist()
    found = (
        EdgeTest(
            f.domain.variables[t.pair[0]],
            f.domain.variables[t.pair[1]],
            True,
            t.statistic,
            t.df,
            t.p_value,
            p,
            t.method,
        )
        for t, p in zip(tests, adjusted, strict=True)
    )
    return tuple(sorted(found, key=lambda test: 1.0 if math.isnan(test.p_value) else -test.p_value))


def importance_estimator(
    f: CodedFunction, model: Distribution | None, rows: WeightedRows | None, rng: np.random.Generator, deadline: float
) -> ImportanceEstimator | None:
    """The ``ImportanceEstimator`` on the model's own rows, or else on the data's; or None if there are neither."""
    if model is not None:
        return ImportanceEstimator.of_model(model, rng, deadline)
    if rows is None or not len(rows):
        return None
    population = table_rows(f, None, f.domain.frame(rows.codes), rng)
    return ImportanceEstimator(f, None, population, population)


def importance_findings(
    importances: ImportanceEstimator, f: CodedFunction, is_model: bool, notes: list[str], deadline: float
) -> Weighted:
    """Everything that can be measured by the deadline. What could not is added to ``notes``."""
    names, n_edges, rows = f.domain.names, len(importances.edges), importances.rows

    def until(share: float) -> float:
        return clock.now() + share * (deadline - clock.now())

    predictors, _ = _finished(importances.of_predictors(until(0.5)))
    graphs, whole = _finished(importances.of_graphs(until(0.6)))
    edges, _ = _finished(importances.of_edges(deadline, graphs[-1][0] if graphs else ()))
    lacking = [
        f"the importance of {counted(total - len(done), noun)}"
        for done, total, noun in ((predictors, len(f.layout.variables), "predictor"), (edges, n_edges, "edge"))
        if len(done) < total
    ]
    lacking += (
        [] if whole else [f"graphs of over {counted(len(graphs[-1][0]), 'edge')}" if graphs else "simpler graphs"]
    )
    if lacking:
        notes.append(
            f"The time or the memory ran out before {'; '.join(lacking)}. Allow more with {option('time_limit')}."
        )
    graphs.append((list(dict.fromkeys([*(graphs[-1][0] if graphs else ()), *importances.edges])), _NO_LOSS))
    described = "the model's own rows" + f", by {rows.n_draws:,.0f} draws" * math.isfinite(rows.n_draws)
    return Weighted(
        described if is_model else "the data's rows",
        tuple(
            (f.domain.variables[i], loss) for i, loss in sorted(predictors, key=lambda item: -round(item[1].nats, 12))
        ),
        tuple((names(edge), loss) for edge, loss in sorted(edges, key=lambda item: -round(item[1].nats, 9))),
        tuple((tuple(map(names, kept)), loss) for kept, loss in graphs),
        n_edges,
        len(f.layout.variables) - len(predictors),
    )


def _finished(results: Iterator[T]) -> tuple[list[T], bool]:
    """The results that came before the time or the memory ran out, and whether those were all."""
    found = []
    with contextlib.suppress(TimeoutError, TooLargeError):
        for result in results:
            found.append(result)
        return found, True
    return found, False


def picture_weights(subject: Subject, seconds: float) -> Weighted | None:
    """The importance of predictors and edges alone; or None if the subject has no likely rows to measure it on."""
    f, deadline = subject.function, clock.now() + seconds
    with contextlib.suppress(TimeoutError, TooLargeError), one_blas_thread():
        if (model := joint_of(subject, f)) is not None:
            importances = ImportanceEstimator.of_model(model, np.random.default_rng(0), deadline)
            predictors = tuple((f.variables[i], loss) for i, loss in importances.of_predictors(deadline))
            edges = tuple((f.coded.domain.names(edge), loss) for edge, loss in importances.of_edges(deadline))
            return Weighted("", predictors, edges, (), len(edges))
    return None
