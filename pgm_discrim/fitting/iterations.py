"""The iterations of a fit: solver steps on complete rows, and EM around them when rows have missing values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgm_discrim.fitting.counts import IncompleteRows, Tally
from pgm_discrim.fitting.extrapolation import Extrapolation
from pgm_discrim.fitting.family import Family, Member
from pgm_discrim.fitting.solvers import ipf_sweep, maximize, newton_step, warm_start
from pgm_discrim.support.arrays import Floats

_LONGEST_JUMP = 5.0
"""The most that an extrapolation may move one log-potential."""
_LEAST_TARGET = 1e-200
"""A floor for positive targets. One that underflowed to zero could never recover."""
_M_STEP_REDUCTION = 0.01
"""An M-step ends when the largest error of a marginal is this share of what it was."""
_ROUNDING = 1e-13
"""A relative fall in the log-likelihood of no more than this is put down to rounding."""


@dataclass(frozen=True)
class Point:
    """A model, the marginals that the data asks of it, and the data's log-likelihood under it."""

    member: Member
    targets: Floats
    log_likelihood: float

    @property
    def error(self) -> float:
        """The largest difference between a clique marginal and its target."""
        return self.member.error(self.targets)


class LogLikelihood:
    """The likelihood of the rows over a family.

    Pseudo-counts of total ``prior_weight`` are added, whose clique marginals are ``prior_marginals``, or else uniform.
    """

    def __init__(
        self,
        family: Family,
        counts: Tally,
        incomplete: IncompleteRows,
        prior_weight: float,
        prior_marginals: Floats | None = None,
    ) -> None:
        self.family = family
        self.counts = counts
        self._incomplete = incomplete
        if prior_marginals is None:
            clique_sizes = np.diff(family.layout.offsets)
            prior_marginals = family.layout.per_cell(1 / clique_sizes)

        # The complete rows and the pseudo-counts are the same under every model.
        self._fixed_counts = counts.counts + prior_weight * prior_marginals
        self._fixed_weight = counts.complete_weight + prior_weight
        self._total_weight = counts.weight + prior_weight

    def at(self, member: Member) -> Point:
        """The E-step: the member's log-likelihood, and the clique marginals of the data as that member completes it."""
        counts = self._fixed_counts
        is_seen = counts > 0
        g_term = float((counts[is_seen] * member.g[is_seen]).sum())
        log_likelihood = g_term - self._fixed_weight * member.distribution.log_z
        if self.counts.n_incomplete:
            expected = self._incomplete.expect(member.distribution)
            counts = counts + expected.counts
            log_likelihood += expected.log_likelihood
        targets = np.where(counts > 0, np.maximum(counts / self._total_weight, _LEAST_TARGET), 0.0)
        return Point(member, targets, log_likelihood + self.counts.class_term)


def ascend(likelihood: LogLikelihood, method: str, tol: float, start: Floats | None = None) -> Iterator[Point]:
    """Yield models of rising likelihood, from g = ``start`` or 0. The caller stops it, unless no step helps first."""
    family = likelihood.family
    g = np.zeros(family.layout.size) if start is None else start
    point = likelihood.at(family.at(g))
    if method == "ipf":
        while True:
            point = likelihood.at(ipf_sweep(family, point.member, point.targets))
            yield point

    member = family.on_support(point.member, point.targets)
    if start is None:
        member = warm_start(family, member, point.targets)
    if likelihood.counts.n_incomplete:
        member = _m_step(family, member, point.targets, tol)
        yield from _accelerated_em(likelihood, likelihood.at(member), tol)
        return

    # With complete rows only, the targets never change.
    while True:
        stepped = newton_step(family, member, point.targets)
        yield likelihood.at(stepped)
        if stepped is member:
            return
        member = stepped


def _m_step(family: Family, member: Member, targets: Floats, tol: float) -> Member:
    """Take Newton steps toward the targets, until the largest error is a small share of what it was."""
    member = family.on_support(member, targets)
    return maximize(family, member, targets, _M_STEP_REDUCTION * max(member.error(targets), tol))


def _accelerated_em(likelihood: LogLikelihood, point: Point, tol: float) -> Iterator[Point]:
    """EM with Anderson's extrapolation from its recent steps, kept only where the likelihood does not fall."""
    family = likelihood.family
    extrapolation = Extrapolation(family.layout.size)
    while True:
        yield point
        stepped = _m_step(family, point.member, point.targets, tol)
        if stepped is point.member:
            return

        is_free = stepped.g > -np.inf  # A cell that is ruled out stays so.
        start = np.where(is_free, point.member.g, 0.0)
        end = np.where(is_free, stepped.g, 0.0)
        jump = extrapolation.jump(start, end, np.sqrt(point.targets))
        if jump is not None:
            trial_g = stepped.g + np.clip(jump, -_LONGEST_JUMP, _LONGEST_JUMP)
            trial = likelihood.at(family.at(trial_g))
            if trial.log_likelihood >= point.log_likelihood - _ROUNDING * abs(point.log_likelihood):
                point = trial
                continue
            extrapolation.forget()
        point = likelihood.at(stepped)
