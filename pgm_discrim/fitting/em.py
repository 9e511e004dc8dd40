"""EM on a Bayesian network's CPDs, around any way of turning counts into CPDs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.lookup import select
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.extrapolation import Extrapolation
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import TableCounter
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.progress import report_step

_STALL_ROUNDS = 5  # EM has converged if this many rounds together gain almost nothing.
_STALL_GAIN = 100  # That gain, in nats per row, as a multiple of ``tol``.
_STALL_SHARE = 1e4  # Times ``tol``, the share of the gain so far that a costly round must add for EM to go on.
_MOST_SHRINKAGE = 10  # An extrapolation may divide the root of a count by at most this, so that it stays positive.

MStep = Callable[[Floats, Floats], Floats]
"""From the current log-CPDs and each cell's count to the next log-CPDs."""


@dataclass(frozen=True)
class Fitted:
    """A network's log-CPDs as one vector, whether their search converged, and the rounds or iterations that it took."""

    logs: Floats
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class Effort:
    """When a search stops: its tolerance, and its most rounds or iterations."""

    tol: float
    max_iter: int


class _EmIterate(NamedTuple):
    """The log-CPDs after an M-step, their log-likelihood plus the prior's term, and the counts expected under them."""

    logs: Floats
    objective: float
    counts: Floats


class NetworkRows:
    """Rows to count under changing CPDs, which is the E-step. The complete ones are counted once.

    With ``by_row``, a row counts in a CPD only if it observes that node or a descendant. ``evidence`` is the rows'
    own, if they have potentials.
    """

    def __init__(
        self, cpds: CpdLayout, rows: WeightedRows, by_row: bool = False, evidence: Evidence | None = None
    ) -> None:
        complete = rows.complete
        self._complete_counts = cpds.layout.scatter(rows.weights[None, complete], select(rows.codes, complete))[0]
        self._incomplete = rows.where(~complete)
        self._potentials = None if evidence is None else evidence.where(~complete).potentials
        self._counter = TableCounter(cpds.domain, cpds.scopes, conditionals=True, by_row=by_row)
        self.weight = float(rows.weights.sum())
        self.has_gaps = not complete.all()

    def expect(self, logs: Floats) -> tuple[float, Floats]:
        """The rows' log-likelihood under these log-CPDs, and each cell's expected count."""
        incomplete = self._incomplete
        row_logs, incomplete_counts = self._counter.count(logs, incomplete.codes, incomplete.weights, self._potentials)
        log_likelihood = weighted_sum(self._complete_counts, logs) + float(incomplete.weights @ row_logs)
        return log_likelihood, self._complete_counts + incomplete_counts


def weighted_sum(counts: Floats, logs: Floats) -> float:
    """Σ count · log, in which a cell with no count may be -inf."""
    return float(counts[counts > 0] @ logs[counts > 0])


def log_probabilities(cpds: CpdLayout, logs: Floats, rows: Evidence) -> Floats:
    """ln p(the row's findings), for each row."""
    codes = rows.codes
    row_logs = np.empty(codes.shape[1])
    complete = codes.min(axis=0) >= 0
    row_logs[complete] = cpds.layout.gather(logs[None], select(codes, complete))[0]

    counter = TableCounter(cpds.domain, cpds.scopes, conditionals=True)
    incomplete = rows.where(~complete)
    no_weights = np.zeros(len(incomplete))
    row_logs[~complete], _ = counter.count(logs, incomplete.codes, no_weights, incomplete.potentials)
    return row_logs


def counting_step(cpds: CpdLayout, free: Mask, prior: Floats) -> MStep:
    """The usual M-step, in which the ``free`` cells get their counts' shares. ``prior`` holds the pseudo-counts."""
    pseudo_counts = prior if prior.any() else None

    def m_step(logs: Floats, counts: Floats) -> Floats:
        return np.where(free, cpds.from_counts(counts, logs, pseudo_counts), logs)

    return m_step


def informative_counts(cpds: CpdLayout, logs: Floats, rows: WeightedRows) -> Floats:
    """Each cell's expected count, over the rows that observe its node or a descendant. Others say nothing of it."""
    _, counts = NetworkRows(cpds, rows, by_row=True).expect(logs)
    return counts


def run_em(
    rows: NetworkRows,
    prior: Floats,
    start: Floats,
    m_step: MStep,
    effort: Effort,
    earlier_gain: float | None = None,
) -> Fitted:
    """Raise the rows' log-likelihood plus Σ prior · logs, from the log-CPDs ``start``.

    ``m_step(logs, counts)`` must not lower Σ counts · logs. Anderson's method extrapolates the square roots of the
    counts, and not the CPDs, so whatever ``m_step`` keeps is still kept. Where that step is costly, pass the
    ``earlier_gain`` of any search that led to ``start``: EM then also stops at a round that adds a small share to it.
    """

    def step_from(logs: Floats, counts: Floats) -> _EmIterate:
        new_logs = m_step(logs, counts + prior)
        log_likelihood, new_counts = rows.expect(new_logs)
        return _EmIterate(new_logs, log_likelihood + weighted_sum(prior, new_logs), new_counts)

    log_likelihood, input_counts = rows.expect(start)  # ``input_counts`` are those that the latest M-step was given.
    if not rows.has_gaps:
        return Fitted(m_step(start, input_counts + prior), converged=True, n_iter=1)

    objectives = [log_likelihood + weighted_sum(prior, start)]
    extrapolation = Extrapolation(len(start))
    current = step_from(start, input_counts)
    for n_iter in range(1, effort.max_iter + 1):
        objectives.append(current.objective)
        report_step(f"round {n_iter}, log-likelihood {current.objective:,.2f}")
        stalled = _has_stalled(objectives, effort.tol, rows.weight, earlier_gain)
        converged = stalled or np.abs(current.counts - input_counts).max() <= effort.tol * rows.weight
        if converged or n_iter == effort.max_iter:
            break

        roots = np.sqrt(current.counts)
        jump = extrapolation.jump(np.sqrt(input_counts), np.sqrt(current.counts))
        if jump is not None:
            input_counts = np.maximum(roots + jump, roots / _MOST_SHRINKAGE) ** 2
            trial = step_from(current.logs, input_counts)
            if trial.objective >= current.objective:
                current = trial
                continue
            extrapolation.forget()
        input_counts = current.counts
        current = step_from(current.logs, input_counts)
    return Fitted(current.logs, bool(converged), n_iter)


def _has_stalled(objectives: list[float], tol: float, weight: float, earlier_gain: float | None) -> bool:
    """Whether the latest rounds gained too little to go on. ``weight`` is the rows' total weight."""
    latest = objectives[-1]
    if len(objectives) > _STALL_ROUNDS and latest - objectives[-1 - _STALL_ROUNDS] <= tol * _STALL_GAIN * weight:
        return True
    if earlier_gain is None:
        return False
    total_gain = earlier_gain + latest - objectives[0]
    return latest - objectives[-2] <= tol * _STALL_SHARE * total_gain
