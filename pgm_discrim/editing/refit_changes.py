"""Measuring what a refit changed, for its report."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgm_discrim.core.decisions import given_labels, winners
from pgm_discrim.core.prevalence import estimated_shares
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.editing.report import RefitReport
from pgm_discrim.editing.task import NetworkTask
from pgm_discrim.errors import TooLargeError
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.em import Fitted, NetworkRows
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.render.sections import names
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Mask, logsumexp, softmax
from pgm_discrim.support.wording import counted, option

_TIE = 1e-8  # Two classes whose log-weights are this close are tied, and rounding decides between them.

# When the class shares of the network and of the rows count as different.
_LARGE_ODDS_RATIO = 1.25  # Some class's odds must differ by more than this factor.
_LEAST_SHARE = 0.005  # That class must have more than this share in one of the two.
_TEST_LEVEL = 0.001  # The level of the G-test that they differ by more than chance.

# On how many rows the decisions on other nodes are compared.
_WORK_BUDGET = 10**8  # Cells times nodes times rows. It is a round figure that bounds the time.
_FEWEST_ROWS = 100
_MOST_ROWS = 1000


@dataclass(frozen=True)
class Refit:
    """A finished fit, before it is described.

    Attributes
    ----------
    task
        What was fitted, without the rows that the network rules out.
    logs_before, fitted
        The log-CPDs to compare the fit with, and the fit.
    equivalent_sample_size
        The pseudo-counts that were used. It is infinite if validation found it best not to train.
    unobserved
        The variables of the kept f that no row has.
    n_held
        How many of the moves that keep f had to be given up.
    relearnt
        The network's own CPDs that training gave up, and learnt from the rows alone.
    """

    task: NetworkTask
    logs_before: Floats
    fitted: Fitted
    equivalent_sample_size: float
    unobserved: tuple[Hashable, ...] = ()
    n_held: int = 0
    relearnt: Sequence[int] = ()


def refit_report(refit: Refit) -> RefitReport:
    """Score the rows under both networks, and compare their tables."""
    task = refit.task
    cpds = task.cpds
    logs_before = refit.logs_before
    logs_after = refit.fitted.logs
    used_rows = task.used_rows
    rows = used_rows.merged()

    network_rows = NetworkRows(cpds, rows)
    log_likelihood_before, _ = network_rows.expect(logs_before)
    log_likelihood_after, counts = network_rows.expect(logs_after)

    scores_before = cpds.distribution(logs_before).class_scores(Evidence(rows.codes))
    scores_after = cpds.distribution(logs_after).class_scores(Evidence(rows.codes))
    decisions_before = winners(scores_before)
    decisions_after = winners(scores_after)
    changed = decisions_before != decisions_after
    old_score_of_new_decision = scores_before[decisions_after, np.arange(len(rows))]
    was_tied = (old_score_of_new_decision >= scores_before.max(axis=0) - _TIE) & (decisions_before >= 0)

    class_shares, shares_differ = _class_shares(cpds.distribution(logs_before), scores_before, rows)
    sample = _sample_if_many(cpds, rows)
    return RefitReport(
        target=cpds.domain.target_name,
        n_rows=len(used_rows),
        n_incomplete=int((~used_rows.complete).sum()),
        weight=float(rows.weights.sum()),
        impossible_rows=tuple(task.table.frame.index[task.impossible].tolist()),
        unobserved=refit.unobserved,
        log_likelihood_before=log_likelihood_before,
        log_likelihood_after=log_likelihood_after,
        log_loss_before=_log_loss(scores_before, rows),
        log_loss_after=_log_loss(scores_after, rows),
        changed_decisions=float(rows.weights[changed].sum() / rows.weights.sum()),
        tables=_moved_tables(cpds, np.exp(logs_before), np.exp(logs_after), counts),
        equivalent_sample_size=refit.equivalent_sample_size,
        converged=refit.fitted.converged,
        n_iter=refit.fitted.n_iter,
        notes=_notes(refit, rows, changed & was_tied),
        class_shares=class_shares,
        shares_differ=shares_differ,
        other_decisions=_other_decisions(cpds, logs_before, logs_after, rows if sample is None else sample),
        n_sampled=None if sample is None else len(sample),
    )


def _notes(refit: Refit, rows: WeightedRows, changed_from_tie: Mask) -> list[str]:
    """The report's sentences on anything unusual. ``changed_from_tie`` marks the rows in which the fit broke a tie."""
    task = refit.task
    notes = []
    if changed_from_tie.any():
        share = rows.weights[changed_from_tie].sum() / rows.weights.sum()
        notes.append(f"{share:.2%} changed from a tie between classes.")
    if task.impossible:
        left_out = task.table.frame.index[task.impossible]
        places = names(f"{left_out.name or 'row'} {label}" for label in left_out)
        notes.append(f"The network rules out {counted(len(left_out), 'row')}, which the fit left out: {places}.")
    n_new_zeros = int(((refit.fitted.logs == -np.inf) & (refit.logs_before > -np.inf)).sum())
    if n_new_zeros:
        notes.append(f"With no pseudo-counts, {counted(n_new_zeros, 'cell')} that no row reached became zero.")
    if refit.relearnt:
        notes.append(
            f"{counted(len(refit.relearnt), 'CPD')} with the class came from the rows alone, as validation "
            f"preferred. To stay near the network's own, give {option('equivalent_sample_size')}."
        )
    if task.absent:
        notes.append(
            "The network lacked CPDs, so the comparison is with the fit's starting point, which came from these same "
            "rows. A fit that does better on new rows may do worse on these: judge it with evaluate and folds=5."
        )
    elif refit.equivalent_sample_size == np.inf and not refit.relearnt:
        notes.append("Training did no better on held-out rows than the starting CPDs, so those were kept.")
    if task.cpds.network.numbers:
        notes.append("These figures count each number by its bin. For those on the raw numbers, use compare.")
    if refit.n_held:
        notes.append(
            f"{counted(refit.n_held, 'parameter')} of the tables with the class stayed fixed, because f could not be "
            "kept precisely enough while they moved."
        )
    if not refit.fitted.converged:
        notes.append("The fit stopped short of a maximum.")
    return notes


def _class_shares(model: Distribution, scores: Floats, rows: WeightedRows) -> tuple[list[dict[str, Any]], bool]:
    """Each class's share in the network and in the rows, and whether they differ by much and by more than chance.

    ``scores`` are the model's class scores, shaped (classes, rows).
    """
    from scipy.special import chdtri

    usable = (rows.labels >= 0) | (scores.max(axis=0) > -np.inf)
    scores = scores[:, usable]
    rows = rows.where(usable)
    log_prior = model.log_prior
    in_network = np.exp(log_prior)
    in_data = estimated_shares(scores, rows.labels, rows.weights, log_prior)

    with np.errstate(divide="ignore", invalid="ignore"):
        posteriors = softmax(given_labels(np.where(rows.labels < 0, scores, 0.0), rows.labels))
        share_ratios = np.where(in_network > 0, in_data / in_network, 0.0)
        g_statistic = 2 * rows.weights @ np.log(share_ratios @ posteriors)  # Twice the log of the likelihood ratio.
        log_odds_ratios = np.abs(np.log(in_data / (1 - in_data) * (1 - in_network) / in_network))
    is_large = (log_odds_ratios > np.log(_LARGE_ODDS_RATIO)) & (np.maximum(in_network, in_data) > _LEAST_SHARE)
    is_beyond_chance = g_statistic > chdtri(len(in_network) - 1, _TEST_LEVEL)

    shares = [
        {"class": label, "network": float(network_share), "data": float(data_share)}
        for label, network_share, data_share in zip(model.domain.classes, in_network, in_data, strict=True)
    ]
    return shares, bool(is_large.any() and is_beyond_chance)


def _sample_if_many(cpds: CpdLayout, rows: WeightedRows) -> WeightedRows | None:
    """As many rows as every node can be asked about in a short time; or None if that is all of them."""
    n_rows = int(np.clip(_WORK_BUDGET // (cpds.layout.size * len(cpds.domain)), _FEWEST_ROWS, _MOST_ROWS))
    if len(rows) <= n_rows:
        return None
    return replace(rows.taken(rows.spread(n_rows, 0.5)), weights=np.ones(n_rows))


def _other_decisions(
    cpds: CpdLayout, logs_before: Floats, logs_after: Floats, rows: WeightedRows
) -> list[dict[str, Any]]:
    """For each other node, the share of the rows on which its most probable state changed, given their other cells."""
    domain = cpds.domain
    scorer_before = _state_scorer(cpds, logs_before, rows)
    scorer_after = _state_scorer(cpds, logs_after, rows)

    entries: list[dict[str, Any]] = []
    for i in range(domain.n_predictors):
        try:
            scores_before = scorer_before(i)
            decisions_after = scorer_after(i).argmax(axis=0)
        except TooLargeError:
            continue
        changed = scores_before[decisions_after, np.arange(len(rows))] < scores_before.max(axis=0) - _TIE
        if changed.any():
            share = float(np.average(changed, weights=rows.weights))
            entries.append({"variable": domain.variables[i], "changed": share})
    return sorted(entries, key=lambda entry: -entry["changed"])


def _state_scorer(cpds: CpdLayout, logs: Floats, rows: WeightedRows) -> Callable[[int], Floats]:
    """A function from a variable to its states' log-weights given each row's other cells, shaped (states, rows)."""
    if not rows.complete.all():
        model = cpds.distribution(logs)
        return lambda variable: model.scores_of(variable, Evidence(rows.codes))

    tables = cpds.views(logs)
    holders = holders_of(cpds.scopes)

    def look_up(variable: int) -> Floats:
        states = np.arange(cpds.domain.sizes[variable])[:, None]
        scores = np.zeros((len(states), len(rows)))
        for t in holders[variable]:
            cells = tuple(states if i == variable else rows.codes[i] for i in cpds.scopes[t])
            scores += tables[t][cells]
        return scores

    return look_up


def _log_loss(scores: Floats, rows: WeightedRows) -> float | None:
    """The mean of −ln p(label) over the labelled rows, or None if there are none. ``scores`` is (classes, rows)."""
    labelled = np.flatnonzero(rows.labels >= 0)
    if not len(labelled):
        return None
    label_scores = scores[rows.labels[labelled], labelled]
    log_totals = np.where(label_scores > -np.inf, logsumexp(scores[:, labelled], axis=0), np.inf)
    return float(np.average(log_totals - label_scores, weights=rows.weights[labelled]))


def _moved_tables(cpds: CpdLayout, before: Floats, after: Floats, counts: Floats) -> list[dict[str, Any]]:
    """The report's ``tables``, from each cell's probability before and after the fit, and its expected count."""
    domain = cpds.domain
    column_counts = cpds.totals(counts)
    tables: list[dict[str, Any]] = []
    for scope, cells in zip(cpds.scopes, cpds.layout.slices(), strict=True):
        parents = scope[:-1]
        is_reached = counts[cells].any()
        column_shares = column_counts[cells] / counts[cells].sum() if is_reached else 1 / domain.cells(parents)
        moved = (after[cells] - before[cells]) * column_shares

        main_cell = int(moved.argmax())
        codes = np.unravel_index(main_cell, domain.shape(scope))
        *parent_states, state = (domain.states[i][code] for i, code in zip(scope, codes, strict=True))
        tables.append(
            {
                "variable": domain.variables[scope[-1]],
                "change": float(np.abs(moved).sum() / 2),
                "state": state,
                "given": dict(zip(domain.names(parents), parent_states, strict=True)),
                "before": float(before[cells][main_cell]),
                "after": float(after[cells][main_cell]),
            }
        )
    return sorted(tables, key=lambda table: -table["change"])
