"""Measuring what a refit changed, for its report."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgm_discrim.core.decisions import given_labels, winners
from pgm_discrim.core.prevalence import estimated_shares
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.editing.em import Fitted, NetworkRows
from pgm_discrim.editing.report import RefitReport
from pgm_discrim.editing.task import NetworkTask
from pgm_discrim.errors import TooLargeError
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.render.sections import names
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, logsumexp, softmax
from pgm_discrim.support.wording import counted

_TIE = 1e-8  # Two classes whose log-weights are this close are tied, and rounding decides between them.
_LARGE_ODDS, _LEAST_SHARE, _LEVEL = 1.25, 0.005, 0.001  # Shares differ by this odds ratio, at this level of a G-test.
_OTHER_WORK, _FEWEST_ROWS, _MOST_ROWS = 10**8, 100, 1000  # Other nodes' decisions: cells times nodes times rows.


@dataclass(frozen=True)
class Refit:
    """A finished fit, before it is described. ``RefitReport`` explains the fields that it shares."""

    task: NetworkTask
    before: Floats
    fitted: Fitted
    equivalent_sample_size: float
    unobserved: tuple[Hashable, ...] = ()
    n_held: int = 0


def refit_report(refit: Refit) -> RefitReport:
    """Score the rows under both networks, and compare their tables."""
    task, used, after = refit.task, refit.task.used, refit.fitted.logs
    cpds, rows, lost = task.cpds, used.merged(), task.table.frame.index[task.impossible]
    counted_rows = NetworkRows(cpds, rows)
    (old_value, _), (new_value, counts) = counted_rows.expect(refit.before), counted_rows.expect(after)
    old, new = (cpds.distribution(logs).class_scores(Evidence(rows.codes)) for logs in (refit.before, after))
    changed = winners(old) != winners(new)
    tied = changed & (old[winners(new), np.arange(len(rows))] >= old.max(axis=0) - _TIE) & (winners(old) >= 0)
    notes = []
    if tied.any():
        notes.append(f"{rows.weights[tied].sum() / rows.weights.sum():.2%} changed from a tie between classes.")
    if len(lost):
        places = names(f"{lost.name or 'row'} {label}" for label in lost)
        notes.append(f"The network rules out {counted(len(lost), 'row')}, which the fit left out: {places}.")
    if n_zeros := int(((after == -np.inf) & (refit.before > -np.inf)).sum()):
        notes.append(f"With no pseudo-counts, {counted(n_zeros, 'cell')} that no row reached became zero.")
    if task.absent:
        notes.append("The network lacked CPDs, so the comparison is with the fit's starting point.")
    if refit.equivalent_sample_size == np.inf and not task.absent:
        notes.append("Training did no better on held-out rows than the starting CPDs, so those were kept.")
    if refit.n_held:
        notes.append(
            f"{counted(refit.n_held, 'parameter')} of the tables with the class stayed fixed, because f could not be "
            "kept precisely enough while they moved."
        )
    if not refit.fitted.converged:
        notes.append("The fit stopped short of a maximum.")
    shares, differ = _class_shares(cpds.distribution(refit.before), old, rows)
    return RefitReport(
        target=cpds.domain.target_name,
        n_rows=len(used),
        n_incomplete=int((~used.complete).sum()),
        weight=float(rows.weights.sum()),
        impossible_rows=tuple(lost.tolist()),
        unobserved=refit.unobserved,
        log_likelihood_before=old_value,
        log_likelihood_after=new_value,
        log_loss_before=_log_loss(old, rows),
        log_loss_after=_log_loss(new, rows),
        changed_decisions=float(rows.weights[changed].sum() / rows.weights.sum()),
        tables=_moved_tables(cpds, np.exp(refit.before), np.exp(after), counts),
        equivalent_sample_size=refit.equivalent_sample_size,
        converged=refit.fitted.converged,
        n_iter=refit.fitted.n_iter,
        notes=notes,
        class_shares=shares,
        shares_differ=differ,
        other_decisions=_other_decisions(cpds, refit.before, after, rows),
    )


def _class_shares(model: Distribution, scores: Floats, rows: WeightedRows) -> tuple[list[dict[str, Any]], bool]:
    """Each class's share in the network and in the rows, and whether they differ by much and by more than chance."""
    from scipy.special import chdtri

    usable = (rows.labels >= 0) | (scores.max(axis=0) > -np.inf)
    scores, rows, log_prior = scores[:, usable], rows.where(usable), model.log_prior
    ours, theirs = np.exp(log_prior), estimated_shares(scores, rows.labels, rows.weights, log_prior)
    with np.errstate(divide="ignore", invalid="ignore"):
        chances = softmax(given_labels(np.where(rows.labels < 0, scores, 0.0), rows.labels))
        statistic = 2 * rows.weights @ np.log(np.where(ours > 0, theirs / ours, 0.0) @ chances)  # The likelihood ratio.
        odds = np.abs(np.log(theirs / (1 - theirs) * (1 - ours) / ours))
    large = (odds > np.log(_LARGE_ODDS)) & (np.maximum(ours, theirs) > _LEAST_SHARE)
    shares = [
        {"class": label, "network": float(own), "data": float(found)}
        for label, own, found in zip(model.domain.classes, ours, theirs, strict=True)
    ]
    return shares, bool(large.any() and statistic > chdtri(len(ours) - 1, _LEVEL))


def _other_decisions(cpds: CpdLayout, before: Floats, after: Floats, rows: WeightedRows) -> list[dict[str, Any]]:
    """For each other node, the share of the rows on which its most probable state changed, given their other cells."""
    domain = cpds.domain
    n = int(np.clip(_OTHER_WORK // (cpds.layout.size * len(domain)), _FEWEST_ROWS, _MOST_ROWS))
    if len(rows) > n:
        rows = replace(rows.taken(rows.spread(n, 0.5)), weights=np.ones(n))
    models = [None if rows.complete.all() else cpds.distribution(logs) for logs in (before, after)]
    views, holders, found = [cpds.views(logs) for logs in (before, after)], holders_of(cpds.scopes), []

    def scores(i: int, model: Distribution | None, tables: list[Floats]) -> Floats:
        if model is not None:
            return model.scores_of(i, Evidence(rows.codes))
        states = np.arange(domain.sizes[i])[:, None]
        parts = (tables[t][tuple(states if j == i else rows.codes[j] for j in cpds.scopes[t])] for t in holders[i])
        return np.asarray(sum(parts, np.zeros((len(states), len(rows)))))

    for i in range(domain.n_predictors):
        with contextlib.suppress(TooLargeError):
            old, new = (scores(i, *own) for own in zip(models, views, strict=True))
            changed = old[new.argmax(axis=0), np.arange(len(rows))] < old.max(axis=0) - _TIE
            if changed.any():
                found.append(
                    {"variable": domain.variables[i], "changed": float(np.average(changed, weights=rows.weights))}
                )
    return sorted(found, key=lambda entry: -entry["changed"])


def _log_loss(scores: Floats, rows: WeightedRows) -> float | None:
    known = np.flatnonzero(rows.labels >= 0)
    if not len(known):
        return None
    own = scores[rows.labels[known], known]
    losses = np.where(own > -np.inf, logsumexp(scores[:, known], axis=0), np.inf) - own
    return float(np.average(losses, weights=rows.weights[known]))


def _moved_tables(cpds: CpdLayout, before: Floats, after: Floats, counts: Floats) -> list[dict[str, Any]]:
    domain, weights, tables = cpds.domain, cpds.totals(counts), []
    for scope, cells in zip(cpds.scopes, cpds.layout.slices(), strict=True):
        shares = weights[cells] / counts[cells].sum() if counts[cells].any() else 1 / domain.cells(scope[:-1])
        moved = (after[cells] - before[cells]) * shares
        cell = int(moved.argmax())
        states = [
            domain.states[i][code] for i, code in zip(scope, np.unravel_index(cell, domain.shape(scope)), strict=True)
        ]
        tables.append(
            {
                "variable": domain.variables[scope[-1]],
                "change": float(np.abs(moved).sum() / 2),
                "state": states[-1],
                "given": dict(zip(domain.names(scope[:-1]), states, strict=False)),
                "before": float(before[cells][cell]),
                "after": float(after[cells][cell]),
            }
        )
    return sorted(tables, key=lambda table: -table["change"])
