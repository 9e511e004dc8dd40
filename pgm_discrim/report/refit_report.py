"""What a refit of a network's CPDs moved."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import winners
from pgm_discrim.fitting.dags.cpd_layout import CpdLayout
from pgm_discrim.fitting.dags.network_em import Fitted, NetworkRows
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.report.findings import json_ready
from pgm_discrim.report.render import Rendered
from pgm_discrim.report.sections import Section, names
from pgm_discrim.support.arrays import Floats, logsumexp
from pgm_discrim.support.wording import counted

_TIE = 1e-8  # Two classes whose log-weights are this close are tied, and rounding decides between them.
_NO_CHANGE = 5e-5  # The printed report leaves out tables that changed by less, which would show as 0.0 points.


@dataclass(frozen=True)
class Refit:
    """A finished fit, before it is described. ``RefitReport`` explains the fields that it shares."""

    cpds: CpdLayout
    before: Floats
    fitted: Fitted
    rows: WeightedRows
    impossible_rows: pd.Index[Any]
    equivalent_sample_size: float
    had_cpds: bool
    unobserved: tuple[Hashable, ...] = ()
    n_held: int = 0


@dataclass(frozen=True, repr=False)
class RefitReport(Rendered):
    """What a parameter estimator moved: its ``report_``. It prints as text, and shows as HTML in a notebook.

    Its figures are on the rows that were fitted, by their weights, so new rows will show smaller gains. "Before" is the
    network as it was given, or the fit's starting point if it lacked CPDs.

    Attributes
    ----------
    target
        The class variable.
    n_rows, n_incomplete
        The rows that were used, and those of them with a gap or no label.
    weight
        Their total weight.
    impossible_rows
        The index labels of the rows that the network rules out, which were left out.
    unobserved
        The variables of the kept f that no row has.
    log_likelihood_before, log_likelihood_after
        Σ weight · ln p(the row's observed cells), without the imaginary rows.
    log_loss_before, log_loss_after
        The mean of −ln p(label | the row's other cells), or None if no row has a label.
    changed_decisions
        The share of the rows, gaps and all, whose most probable class changed.
    tables
        A dict for each CPD, the most changed first. ``change`` is the probability that moved between the states of its
        ``variable``, on average over the rows. The cell that counts most in that went from ``before`` to ``after``,
        and is the probability of ``state``, ``given`` the parents' states.
    equivalent_sample_size
        The imaginary rows. It is infinite if validation found it best not to train.
    converged, n_iter
        Whether the fit reached a maximum, and its rounds of EM or iterations of training.
    notes
        Anything else to know, in sentences.
    """

    target: Hashable
    n_rows: int
    n_incomplete: int
    weight: float
    impossible_rows: tuple[Hashable, ...]
    unobserved: tuple[Hashable, ...]
    log_likelihood_before: float
    log_likelihood_after: float
    log_loss_before: float | None
    log_loss_after: float | None
    changed_decisions: float
    tables: list[dict[str, Any]]
    equivalent_sample_size: float
    converged: bool
    n_iter: int
    notes: list[str] = field(default_factory=list)

    @property
    def log_likelihood_gain(self) -> float:
        """The log-likelihood after, less that before."""
        return self.log_likelihood_after - self.log_likelihood_before

    def to_dict(self) -> dict[str, Any]:
        """The whole report as plain data.

        Returns
        -------
        dict
            The attributes by name, ready for ``json.dumps``. An infinite number, or a name that JSON lacks, is text.
        """
        tables = [
            table | {"given": {str(name): state for name, state in table["given"].items()}} for table in self.tables
        ]
        plain: dict[str, Any] = json_ready(
            vars(self) | {"log_likelihood_gain": self.log_likelihood_gain, "tables": tables}
        )
        return plain

    def _content(self) -> tuple[str, list[Section]]:
        moved = [table for table in self.tables if table["change"] >= _NO_CHANGE]
        sentences = [
            f"The log-likelihood went from {self.log_likelihood_before:,.1f} to {self.log_likelihood_after:,.1f}, a "
            f"change of {self.log_likelihood_gain:+,.1f} nats.",
            f"The decision changed on {self.changed_decisions:.2%} of the rows.",
        ]
        if self.log_loss_before is not None:
            sentences.append(f"Their log-loss went from {self.log_loss_before:.4f} to {self.log_loss_after:.4f}.")
        most = f", most of all {names(table['variable'] for table in moved[:3])}" if moved else ""
        sentences.append(f"{len(moved):,} of {counted(len(self.tables), 'table')} changed{most}.")
        if self.unobserved:
            sentences.append(f"No row has {names(self.unobserved)}, so only decisions on complete rows are guaranteed.")
        lines: list[tuple[str, ...]] = [
            (str(t["variable"]), f"{100 * t['change']:.2f}", f"{t['before']:.3f} → {t['after']:.3f}", _cell(t))
            for t in moved
        ]
        about = "Change is the probability that moved, in points, on average over the rows."
        title = f"Refit for {self.target}, on {counted(self.n_rows, 'row')} ({self.n_incomplete:,} with gaps)"
        title += f", of total weight {self.weight:,.6g}" * (self.weight != self.n_rows)
        header = ("Table", "Change", "Main cell", "Which is")
        return title, [
            Section("In short", sentences + self.notes),
            *[Section("Tables", [about], header, lines)] * bool(lines),
        ]


def _cell(table: dict[str, Any]) -> str:
    given = names(f"{name}={state}" for name, state in table["given"].items())
    return f"P({table['state']} | {given})" if given else f"P({table['state']})"


def refit_report(refit: Refit) -> RefitReport:
    """Score the rows under both networks, and compare their tables."""
    cpds, rows, after = refit.cpds, refit.rows.merged(), refit.fitted.logs
    counted_rows = NetworkRows(cpds, rows)
    (old_value, _), (new_value, counts) = counted_rows.expect(refit.before), counted_rows.expect(after)
    old, new = (cpds.distribution(logs).class_scores(rows.codes) for logs in (refit.before, after))
    changed = winners(old) != winners(new)
    tied = changed & (old[winners(new), np.arange(len(rows))] >= old.max(axis=0) - _TIE) & (winners(old) >= 0)
    notes = [f"{rows.weights[tied].sum() / rows.weights.sum():.2%} changed from a tie between classes."] * bool(
        tied.any()
    )
    if len(lost := refit.impossible_rows):
        places = names(f"{lost.name or 'row'} {label}" for label in lost)
        notes.append(f"The network rules out {counted(len(lost), 'row')}, which the fit left out: {places}.")
    if n_zeros := int(((after == -np.inf) & (refit.before > -np.inf)).sum()):
        notes.append(f"With no imaginary rows, {counted(n_zeros, 'cell')} that no row reached became zero.")
    if not refit.had_cpds:
        notes.append("The network lacked CPDs, so the comparison is with the fit's starting point.")
    if refit.equivalent_sample_size == np.inf and refit.had_cpds:
        notes.append("Training did no better on held-out rows than the starting CPDs, so those were kept.")
    if refit.n_held:
        notes.append(
            f"{counted(refit.n_held, 'parameter')} of the tables with the class stayed fixed, because f could not be "
            "kept precisely enough while they moved."
        )
    if not refit.fitted.converged:
        notes.append("The fit stopped short of a maximum.")
    return RefitReport(
        target=cpds.domain.target_name,
        n_rows=len(refit.rows),
        n_incomplete=int((refit.rows.codes.min(axis=0) < 0).sum()),
        weight=float(rows.weights.sum()),
        impossible_rows=tuple(refit.impossible_rows.tolist()),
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
    )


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
