"""The fixed-discrimination maximum-likelihood estimator of Section 4."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from pgm_discrim.core.curve_terms import curves_of, require_only_curves
from pgm_discrim.core.decisions import require_log_odds
from pgm_discrim.core.fit_report import FitReport
from pgm_discrim.core.function import DiscriminationFunction, as_function
from pgm_discrim.core.graphs import Graph, GraphLike, graph_of, read_graph
from pgm_discrim.errors import ConvergenceWarning, InputTypeError, warn
from pgm_discrim.fitting.counts import IncompleteRows, Tally, tally
from pgm_discrim.fitting.curve_bins import Sample, binned_for
from pgm_discrim.fitting.family import Family
from pgm_discrim.fitting.iterations import LogLikelihood, ascend
from pgm_discrim.fitting.screening import report_impossible, report_unobserved, require_rows
from pgm_discrim.fitting.smooth_g import independent_marginals, noisy_copies, tree_for
from pgm_discrim.fitting.sources import Pass, RowSource, require_predictor_column
from pgm_discrim.fitting.starts import Start, from_function, from_model
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.log_odds import moralised
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.classifier import MarkovClassifier, as_model
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.weights import case_weights, weight_columns
from pgm_discrim.support.arguments import require_choice, require_count, require_number
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.frames import is_dask, named_frame
from pgm_discrim.support.progress import fit_bar, report_step
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, option

USUAL_SAMPLE_SIZE = 10.0
"""The pseudo-counts of a fit that starts from a model: few enough for real rows to prevail, yet no cell ends empty."""


@interruptible
def fit_fixed_discrimination(
    f: Any,
    data: Any,
    graph: GraphLike | None = None,
    *,
    target: Hashable | None = None,
    method: Literal["auto", "ipf"] = "auto",
    equivalent_sample_size: float | None = None,
    sample_weight: Any = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    show_progress: bool | None = None,
    on_unknown: OnUnknown = "error",
) -> MarkovClassifier:
    """The most likely G-Markov classifier whose discrimination function is f (Equation 9).

    Only g is fitted, so every posterior on a complete row stays that of f. On complete rows the maximum is
    global and labels play no part. Rows with missing values are used through EM, which finds a local maximum and
    reads labels from the column ``f.target``.

    A number with a curve gets about 20 bins for g, and stays a raw number in f. g is then fitted to slightly noisy
    copies of the rows, by default on a tree and with 10 pseudo-counts, so that it has no large steps. The f of a
    fitted model has such bins already, and keeps them.

    Parameters
    ----------
    f
        The function to keep, with finite terms. Or a ``MarkovClassifier``, a fitted estimator or a network with
        ``target``, whose f is kept and whose g is the start. A model may have zeros, which stay: rows that they rule
        out are left out, with a warning.
    data
        A DataFrame, an iterable of DataFrames, or a Dask DataFrame. Rows with missing values need repeated passes,
        which a one-shot iterator cannot give.
    graph
        Any graph that f fits, decomposable or not; by default ``f.interaction_graph()``, or a model's own
        graph. More edges leave f alone and model the predictors better, which helps when cells are missing. A DAG is
        moralised.
    target
        The class variable. A network needs it.
    method
        ``"ipf"`` is the paper's T_A, clique by clique. ``"auto"`` reaches the same maximum by Newton's
        method, and accelerates EM.
    equivalent_sample_size
        Pseudo-counts. They follow a model, which by default gets 10. For a function they are spread evenly, and by
        default there are none: a clique cell that no row reaches then gets probability zero (Definition 7).
    sample_weight
        One weight per row, or the name of a column that holds them.
    tol
        The largest absolute error allowed in a clique marginal, as a probability.
    max_iter
        A fit that has not reached ``tol`` by then warns, and ``report.converged`` is false.
    show_progress
        Whether a call that lasts two seconds shows a bar. By default, only in a terminal or a notebook.
    on_unknown
        ``"missing"`` treats a value that is none of the states as missing.

    Returns
    -------
    MarkovClassifier
        The fitted model. Its ``report`` says how the fit went.

    References
    ----------
    *Markov Property in Generative Classifiers*, Section 4.1 and Equation 9.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1]}, {("a",): [-1.0, 2.0]})
    >>> model = pgd.fit_fixed_discrimination(f, pd.DataFrame({"a": [0, 1, 1, 1]}))
    >>> model.marginal(["a"]).values.round(6)
    array([0.25, 0.75])
    """
    subject = subject_of(f, target)
    if subject.model is None:
        subject.function.coded.require_positive("Fitting")
        require_log_odds(subject.function.coded.domain, "Fitting")
    require_choice("method", method, ("auto", "ipf"))
    curves = curves_of(subject.domain)
    if equivalent_sample_size is None:
        equivalent_sample_size = 0.0 if subject.model is None and not curves else USUAL_SAMPLE_SIZE
    prior_weight = require_number("equivalent_sample_size", equivalent_sample_size)
    tol = require_number("tol", tol)
    max_iter = require_count("max_iter", max_iter, 1)

    have_learnt_bins = all(name in subject.domain.reading.medians for name in curves)
    if subject.model is None and not have_learnt_bins:
        rows, samples = _rows_with_numbers(subject.function, data, sample_weight, on_unknown)
        user_graph = None if graph is None else _graph_to_fit(subject, graph)
        start, likelihood = _start_with_curves(subject.function, rows, samples, user_graph, prior_weight)
        model = _fit(start, likelihood, method, tol, max_iter, show_progress)
        assert model.report is not None
        model.report = counting(model.report, rows)
        warn_unless_converged(model.report, tol)
        return model

    coded_graph = _graph_to_fit(subject, graph)
    if subject.model is None:
        start = from_function(subject.function, coded_graph)
    else:
        start = from_model(subject.model, coded_graph)
    family = start.family

    source = RowSource(data, start.f.coded.encoder, sample_weight, on_unknown, start.support)
    first_pass = source.total(partial(tally, start.f, family.layout, family.centered, source.one_shot))
    _screen_rows(first_pass, start.f, target_may_be_misnamed=subject.model is None)

    counts = first_pass.result
    likelihood = LogLikelihood(family, counts, IncompleteRows(counts, source), prior_weight, start.prior_marginals)
    model = _fit(start, likelihood, method, tol, max_iter, show_progress, first_pass.n_impossible)
    warn_unless_converged(model.report, tol)
    return model


def _rows_with_numbers(
    f: DiscriminationFunction, data: Any, sample_weight: Any, on_unknown: OnUnknown
) -> tuple[WeightedRows, dict[Hashable, Sample]]:
    """The user's table as codes, and the raw numbers of each of f's curves."""
    require_only_curves(f.coded.domain, "A fit of f alone")
    if is_dask(data) or (named_frame(data) is None and not isinstance(data, np.ndarray)):
        raise InputTypeError(
            "The bins of f's curves are chosen from all the rows at once. Pass one DataFrame, such as a random sample "
            "of 100,000 rows. The model that this gives can then be fitted on chunks."
        )
    ignored = weight_columns(sample_weight)
    table = f.coded.encoder.rows(data, labels=True, on_unknown=on_unknown, ignored=ignored, needs_labels=False)
    require_predictor_column(table)
    weights = case_weights(sample_weight, table)
    weights = np.ones(len(table)) if weights is None else weights
    require_rows(len(table), bool(weights.any()))

    rows = WeightedRows(table.domain, table.codes("nearest"), weights)
    samples = {}
    for name, term in curves_of(table.domain).items():
        i = table.domain.positions[name]
        is_in_bin = (rows.codes[i] >= 0) & (rows.codes[i] < len(term.bin_logs))
        samples[name] = Sample.of(np.where(is_in_bin, table.numbers(i), np.nan), weights)
    return rows, samples


def _start_with_curves(
    f: DiscriminationFunction,
    rows: WeightedRows,
    samples: Mapping[Hashable, Sample],
    graph: Graph | None,
    prior_weight: float,
) -> tuple[Start, LogLikelihood]:
    """f on bins that suit the rows, and the likelihood of the rows' noisy copies. Without a graph, g gets a tree."""
    rng = np.random.default_rng(0)
    binned, rows = binned_for(f.coded, rows, samples)
    copies = noisy_copies(rows, samples, rng).merged()
    start = from_function(as_function(binned), tree_for(binned, copies, rng) if graph is None else graph)
    family = start.family
    counts = tally(start.f, family.layout, family.centered, one_shot=False, codes=copies.codes, weights=copies.weights)
    prior_marginals = independent_marginals(rows, list(family.layout.scopes))
    return start, LogLikelihood(family, counts, IncompleteRows(counts, None), prior_weight, prior_marginals)


def counting(report: FitReport, rows: WeightedRows) -> FitReport:
    """The report of a fit to copies of some rows, with the numbers of those rows themselves."""
    return replace(report, n_rows=len(rows), n_incomplete=rows.n_incomplete, n_labelled=rows.n_labelled)


def _graph_to_fit(subject: Subject, graph: Any) -> Graph:
    """The user's ``graph``, or else the subject's own, over the predictors' positions."""
    f = subject.function
    if graph is not None:
        return read_graph(moralised(graph, f.target), f.coded.predictors, f.target)
    if subject.model is None:
        return graph_of(f.coded.pairs(), len(f.variables))
    return subject.model.coded.graph()


def fit_rows(
    f: DiscriminationFunction,
    family: Family,
    rows: WeightedRows,
    prior: float,
    shape: Floats,
    tol: float,
    max_iter: int,
) -> MarkovClassifier:
    """The most likely member of f's ``family`` for rows that are encoded already.

    ``prior`` pseudo-counts are added, whose clique marginals are ``shape``. Nothing is checked, and nothing warns.
    """
    counts = tally(f, family.layout, family.centered, one_shot=False, codes=rows.codes, weights=rows.weights)
    likelihood = LogLikelihood(family, counts, IncompleteRows(counts, None), prior, shape)
    return _fit(Start(f, family), likelihood, "auto", tol, max_iter, show_progress=False)


def warn_unless_converged(report: FitReport | None, tol: float) -> None:
    """Warn, with the size of the error, if the fit stopped short of ``tol``."""
    if report is not None and not report.converged:
        advice = 'Use method="auto"' if report.method == "ipf" else f"Smooth with {option('equivalent_sample_size')}"
        warn(
            f"The fit did not converge: after {counted(report.n_iter, 'iteration')} a clique marginal is off by "
            f"{report.marginal_error:.2g}, against tol={tol:g}. f is kept all the same. "
            f"{advice}, or raise max_iter or tol.",
            ConvergenceWarning,
        )


def _screen_rows(first_pass: Pass[Tally], f: DiscriminationFunction, target_may_be_misnamed: bool) -> None:
    """Give the errors and warnings that the first pass over the rows calls for."""
    counts = first_pass.result
    report_impossible(first_pass.n_impossible, first_pass.places, counts.weight > 0)
    require_rows(counts.n_rows, counts.weight > 0)
    if target_may_be_misnamed and counts.n_incomplete and not counts.n_labelled:
        warn(
            f"The data has missing values in {counted(counts.n_incomplete, 'row')} but no labels in a column "
            f"{f.target!r}. Labels help to fill missing values: add that column, or build f with target= set to yours."
        )
    unobserved = [i for i in f.coded.layout.variables if not first_pass.observed[i]]
    report_unobserved(f.coded.domain.names(unobserved))


def _fit(
    start: Start,
    likelihood: LogLikelihood,
    method: str,
    tol: float,
    max_iter: int,
    show_progress: bool | None,
    n_impossible: int = 0,
) -> MarkovClassifier:
    """Iterate until the marginals are within ``tol`` or ``max_iter`` is reached, and give the model with its report."""
    log_likelihoods = []
    errors = []
    with fit_bar(show_progress):
        for point in ascend(likelihood, method, tol, start.g):
            log_likelihoods.append(point.log_likelihood)
            errors.append(point.error)
            report_step(f"fitting g, marginal error {point.error:.1e}")
            if point.error <= tol or len(log_likelihoods) == max_iter:
                break

    counts = likelihood.counts
    report = FitReport(
        converged=point.error <= tol,
        n_iter=len(log_likelihoods),
        marginal_error=point.error,
        log_likelihood=tuple(log_likelihoods),
        marginal_errors=tuple(errors),
        n_rows=counts.n_rows,
        n_incomplete=counts.n_incomplete,
        n_labelled=counts.n_labelled,
        method=method,
        n_impossible=n_impossible,
    )
    g = likelihood.family.layout.unpack(point.member.g[None])
    return as_model(Distribution(start.f.coded, g, centered=start.family.centered), report)
