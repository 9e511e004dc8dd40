"""Bayesian updating of a network's CPDs by new cases."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm_discrim.editing.smooth_counts import smoothed_counts
from pgm_discrim.editing.task import NetworkTask, read_task
from pgm_discrim.errors import ConvergenceWarning, InputError, warn
from pgm_discrim.fitting.cpd_counts import column_sizes, remembered_fading, replaces_all_counts
from pgm_discrim.fitting.em import Effort, Fitted, counting_step, run_em
from pgm_discrim.fitting.on_dag.fit import fit_keeping_function
from pgm_discrim.fitting.on_dag.invariant_moves import KeptFunction
from pgm_discrim.fitting.screening import report_unobserved
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Floats, Mask, log
from pgm_discrim.support.progress import fit_bar
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.threads import one_blas_thread
from pgm_discrim.support.wording import counted, listing, option

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_WIDE_COLUMNS = 500  # With more columns than this, the states of a CPD's parents can tell single cases apart.


@interruptible
def update(
    network: Any,
    data: Any,
    *,
    sample_size: float | Mapping[Any, float] | None = None,
    nodes: Any = None,
    keep: Hashable | None = None,
    fading: float | None = None,
    sample_weight: Any = None,
    smoothing: float = 0.0,
    on_unknown: OnUnknown = "error",
    tol: float = 1e-8,
    max_iter: int = 1000,
    show_progress: bool | None = None,
) -> DiscreteBayesianNetwork:
    """Take in new cases: each column of each CPD becomes its Dirichlet posterior's mean.

    The result remembers its counts, so the next call needs no ``sample_size``. On complete rows, any split into
    batches gives the same network. Missing values count by their expectation, found by EM. A zero stays zero, and rows
    that contradict one are left out with a warning.

    For a number with distributions, the masses of its bins learn from the cases, and its shape within each bin stays.
    A case is spread over neighbouring bins, the more so the smaller its batch, unless ``keep`` is given. The raw number
    counts as evidence about the parents that a row lacks.

    Parameters
    ----------
    network
        A Bayesian network of pgmpy or pyAgrum, with all its CPDs. It is left as it is.
    data
        The new rows, with any missing values, absent columns and uncertain findings, such as ``"mild|severe"``.
    sample_size
        How many rows the network's numbers are worth: ``{node: number}``, which replaces those nodes' counts; or one
        number for the nodes that have no counts. If all have, one number replaces them all, with a warning.
    nodes
        The only nodes whose CPDs may change. By default, all. The others stay bit for bit, also with ``smoothing``.
    keep
        A class variable whose log-odds on complete rows must not change, as in ``FixedDiscriminationEstimator``.
    fading
        What the old counts are multiplied by first: above 0, and at most 1. By default the file's, or else 1.
    sample_weight
        How many cases each row stands for, or the name of a column that says so.
    smoothing
        If the CPDs have zeros, first replaces each column by (1 − s) · column + s · its mean, so that no row is ruled
        out. The result has none, so later calls do not smooth it again.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.
    tol, max_iter
        EM stops when no expected count moves by more than ``tol`` times the rows, or after ``max_iter`` rounds.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A new network on the same DAG. Copies, pickles and ``write_network`` keep its counts.

    References
    ----------
    Spiegelhalter and Lauritzen, *Sequential Updating of Conditional Probabilities on Directed Graphical Structures*.

    Examples
    --------
    >>> asia = pgd.update(pgd.example_network("asia"), {"smoke": ["yes"] * 100}, sample_size=100)
    >>> pgd.update(asia, {"smoke": ["no"] * 50}).get_cpds("smoke").values.round(2)
    array([0.6, 0.4])
    """
    network = network_of(network)
    if fading is not None:
        _require_fading(fading)
    effort = Effort(require_number("tol", tol), require_count("max_iter", max_iter, 1))
    task = read_task(
        network, data, sample_weight, keep, smoothing=smoothing, on_unknown=on_unknown, takes_uncertain=True
    )
    task = task.confined_to(nodes)
    cpds = task.cpds
    start = task.start_logs

    # Each of the sizes below has, for each cell, the count of its whole column.
    old_sizes = column_sizes(cpds, start, sample_size, task.frozen)
    if replaces_all_counts(cpds, sample_size, task.frozen):
        _warn_of_replaced_counts(task)
    never_learns = np.isinf(old_sizes)
    if keep is not None:
        task = _with_tied_tables_frozen(task, never_learns)
    free = ~cpds.cells(task.frozen) & ~never_learns
    old_sizes *= np.where(free, remembered_fading(cpds) if fading is None else fading, 1.0)
    # A column with no count is worth one row, so that it gains no zeros.
    prior_sizes = np.where(old_sizes > 0, old_sizes, 1.0)

    with fit_bar(show_progress), one_blas_thread(), task.naming_rows():
        task = task.without_impossible_rows(start)
        prior = np.where(free, prior_sizes, 0.0) * np.exp(cpds.normalized(start))
        fitted, new_counts = _fit_posterior(task, prior, free, effort, keeps_f=keep is not None)
    if not fitted.converged:
        warn(
            f"The update stopped short of a maximum after {counted(fitted.n_iter, 'round')}. Its CPDs are valid. Raise "
            f"{option('max_iter')}.",
            ConvergenceWarning,
        )

    fitted_logs = fitted.logs
    if network.numbers and keep is None:
        smoothed = smoothed_counts(cpds, new_counts, prior)
        is_smoothed = cpds.totals(np.abs(smoothed - new_counts)) > 0
        posterior_counts = np.where(is_smoothed, prior + smoothed, 1.0)
        fitted_logs = np.where(is_smoothed, cpds.normalized(log(posterior_counts)), fitted_logs)

    added_sizes = np.where(free, cpds.totals(new_counts), 0.0)
    if keep is None:
        _warn_of_memorised_cases(task, prior_sizes, np.where(free, new_counts, 0.0))
    has_new_cases = added_sizes > 0
    takes_fit = has_new_cases if keep is None else ~never_learns  # To keep f, a column with no new case may move too.
    logs = np.where(takes_fit, fitted_logs, start)
    new_sizes = np.where(has_new_cases, prior_sizes + added_sizes, old_sizes)
    return pgmpy_network(task.fitted_network(logs, new_sizes))


def _require_fading(fading: float) -> None:
    """Raise an error unless the factor is above 0, and at most 1."""
    if require_number(option("fading").rstrip("="), fading, 0.0, 1.0) == 0:
        raise InputError(
            f"{option('fading')} must be above 0, or a state that the new rows lack would become impossible."
        )


def _warn_of_replaced_counts(task: NetworkTask) -> None:
    """Warn that one ``sample_size`` replaces the counts, as it does in a script that passes it with every batch."""
    free_cpds = (cpd for t, cpd in enumerate(task.cpds.in_order) if t not in task.frozen)
    n_cases = max(float(cpd.counts.sizes.sum()) for cpd in free_cpds if cpd.counts is not None)
    warn(
        f"{option('sample_size')} replaces the counts of {n_cases:,.0f} cases that the network remembers. "
        f"Leave it out to go on from them, or give them less weight with {option('fading')}."
    )


def _warn_of_memorised_cases(task: NetworkTask, prior_sizes: Floats, new_counts: Floats) -> None:
    """Warn if most of a wide CPD's new cases fall in columns that are worth less than one case, and take them over."""
    cpds = task.cpds
    memorising = []
    for cpd, sizes, counts in zip(cpds.in_order, cpds.views(prior_sizes), cpds.views(new_counts), strict=True):
        n_columns = counts.size // counts.shape[-1]
        has_few_cases = n_columns > max(_WIDE_COLUMNS, counts.sum())
        if has_few_cases and counts[sizes < 1].sum() > counts.sum() / 2:
            memorising.append(cpd.child)
    if memorising:
        warn(
            f"The CPDs of {listing(memorising)} have so many columns that single cases take them over. The network "
            "will fit these cases well, and may do worse on others. If it came from a fitted classifier, fit that "
            f"again on all the rows, or hold its decisions with {option('keep')}."
        )


def _with_tied_tables_frozen(task: NetworkTask, never_learns: Mask) -> NetworkTask:
    """The task in which a CPD that is part of f is frozen if one of its columns never learns.

    Keeping f ties such a table's columns together, so the others cannot move alone.
    """
    if not never_learns.any():
        return task
    tied = KeptFunction(task.cpds, task.latent_predictors, task.frozen).tied
    marks = task.cpds.views(never_learns)
    return replace(task, frozen=task.frozen | {t for t in tied if marks[t].any()})


def _fit_posterior(
    task: NetworkTask, prior: Floats, free: Mask, effort: Effort, *, keeps_f: bool
) -> tuple[Fitted, Floats]:
    """The ``free`` cells fitted to the rows and the pseudo-counts ``prior``, and what the rows add to each count."""
    cpds = task.cpds
    rows = task.used_rows
    if not rows.complete.all():
        rows = rows.merged()
    network_rows = task.network_rows(rows)

    if keeps_f:
        kept = KeptFunction(cpds, task.latent_predictors, task.frozen)
        report_unobserved(task.unobserved(kept.holding), "sample_size")
        fitted, _ = fit_keeping_function(kept, task.start_logs, network_rows, prior, effort)
    else:
        fitted = run_em(network_rows, prior, task.start_logs, counting_step(cpds, free, prior), effort)

    if network_rows.has_gaps:  # A row that observes neither a node nor any descendant says nothing of its CPD.
        network_rows = task.network_rows(rows, by_row=True)
    _, counts = network_rows.expect(fitted.logs)
    return fitted, counts
