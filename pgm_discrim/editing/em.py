"""EM on a Bayesian network's CPDs, around any way of turning counts into CPDs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgm_discrim.core.lookup import select
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.extrapolation import Extrapolation
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import TableCounter
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.support.progress import report_step

_STALL, _STALL_GAIN = 5, 100  # EM has converged if so many rounds gain less than so many tolerances, in nats per row.
_STALL_SHARE = 1e4  # Or if a costly round gains less than so many tolerances times the gain so far.


@dataclass(frozen=True)
class Fitted:
    """A network's vector, whether its search converged, and the rounds or iterations that it took."""

    logs: Floats
    converged: bool
    n_iter: int


@dataclass(frozen=True)
class Effort:
    """When a search stops."""

    tol: float
    max_iter: int


class NetworkRows:
    """Rows to count under changing CPDs. The complete ones are counted once."""

    def __init__(self, cpds: CpdLayout, rows: WeightedRows, by_row: bool = False) -> None:
        complete = rows.complete
        self._fixed = cpds.layout.scatter(rows.weights[None, complete], select(rows.codes, complete))[0]
        self._incomplete = rows.where(~complete)
        self._counter = TableCounter(cpds.domain, cpds.scopes, conditionals=True, by_row=by_row)
        self.weight, self.has_gaps = float(rows.weights.sum()), not complete.all()

    def expect(self, logs: Floats) -> tuple[float, Floats]:
        """The rows' log-likelihood, and each cell's expected count."""
        log_rows, counts = self._counter.count(logs, self._incomplete.codes, self._incomplete.weights)
        return weighted_sum(self._fixed, logs) + float(self._incomplete.weights @ log_rows), self._fixed + counts


def weighted_sum(counts: Floats, logs: Floats) -> float:
    """Σ count · log, in which a cell with no count may be -inf."""
    return float(counts[counts > 0] @ logs[counts > 0])


def log_probabilities(cpds: CpdLayout, logs: Floats, codes: Codes) -> Floats:
    """ln p(the row's observed cells), for each row."""
    complete, result = codes.min(axis=0) >= 0, np.empty(codes.shape[1])
    result[complete] = cpds.layout.gather(logs[None], select(codes, complete))[0]
    counter, gaps = TableCounter(cpds.domain, cpds.scopes, conditionals=True), select(codes, ~complete)
    result[~complete] = counter.count(logs, gaps, np.zeros(gaps.shape[1]))[0]
    return result


def counting_step(cpds: CpdLayout, free: Mask, prior: Floats) -> Callable[[Floats, Floats], Floats]:
    """The usual M-step, in which the ``free`` cells get their counts' shares."""
    followed = prior if prior.any() else None
    return lambda logs, counts: np.where(free, cpds.from_counts(counts, logs, followed), logs)


def informative_counts(cpds: CpdLayout, logs: Floats, rows: WeightedRows) -> Floats:
    """Each cell's expected count, over the rows that observe its node or a descendant. Others say nothing of it."""
    return NetworkRows(cpds, rows, by_row=True).expect(logs)[1]


def run_em(
    rows: NetworkRows,
    prior: Floats,
    logs: Floats,
    m_step: Callable[[Floats, Floats], Floats],
    effort: Effort,
    gained: float | None = None,
) -> Fitted:
    """Raise the rows' log-likelihood plus Σ prior · logs. ``m_step(logs, counts)`` must not lower Σ counts · logs.

    Anderson's method extrapolates the square roots of the counts, so whatever ``m_step`` keeps is still kept. Where
    that step is costly, pass what was ``gained`` before: EM then also stops at a round that adds a small share to it.
    """

    def after(start: Floats, counts: Floats) -> tuple[Floats, float, Floats]:
        stepped = m_step(start, counts + prior)
        value, expected = rows.expect(stepped)
        return stepped, value + weighted_sum(prior, stepped), expected

    value, used = rows.expect(logs)
    if not rows.has_gaps:
        return Fitted(m_step(logs, used + prior), True, 1)
    values, extrapolation = [value + weighted_sum(prior, logs)], Extrapolation(len(logs))
    logs, value, counts = after(logs, used)
    for n_iter in range(1, effort.max_iter + 1):
        values.append(value)
        report_step(f"round {n_iter}, log-likelihood {value:,.2f}")
        stalled = len(values) > _STALL and value - values[-1 - _STALL] <= effort.tol * _STALL_GAIN * rows.weight
        if gained is not None:
            stalled |= value - values[-2] <= effort.tol * _STALL_SHARE * (gained + value - values[0])
        converged = stalled or np.abs(counts - used).max() <= effort.tol * rows.weight
        if converged or n_iter == effort.max_iter:
            break
        jump = extrapolation.jump(np.sqrt(used), np.sqrt(counts))
        if jump is not None:
            used = np.maximum(np.sqrt(counts) + jump, np.sqrt(counts) / 10) ** 2
            trial = after(logs, used)
            if trial[1] >= value:
                logs, value, counts = trial
                continue
            extrapolation.forget()
        used = counts
        logs, value, counts = after(logs, used)
    return Fitted(logs, bool(converged), n_iter)
