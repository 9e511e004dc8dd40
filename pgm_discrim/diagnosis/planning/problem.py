"""A model with its roles: what deciding now would cost, and what one more test would change."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pgm_discrim.diagnosis.roles import Fault, Roles
from pgm_discrim.inference import Distribution, Posteriors
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Ints

TIE = 1e-13
"""Costs that differ by this share of the largest error cost are equal but for rounding."""
_CELL_NANOSECONDS = 40.0  # NumPy's work on one pair of a fault's state and a test's.


def _entropies(shares: Floats) -> Floats:
    """Each share's term in an entropy."""
    return -shares * np.log(np.where(shares > 0, shares, 1.0))


class Outlook(NamedTuple):
    """What each of some tests would do in each of some rows, as expectations given the row.

    Attributes
    ----------
    risk, entropy
        Shaped (rows,): the least expected error cost now, and the sum of the faults' entropies.
    saving, information
        Shaped (rows, tests): how far the test would lower those two.
    chances
        For each test, the probabilities of its results, shaped (rows, states).
    """

    risk: Floats
    entropy: Floats
    saving: Floats
    information: Floats
    chances: list[Floats]


class Problem:
    """A diagnosis's model and roles, in one case.

    ``findings`` is that case's row. Planning fills in codes, and every row that it makes keeps the case's potentials.
    """

    def __init__(self, model: Distribution, roles: Roles, findings: Evidence | None = None) -> None:
        self.model = model
        self.roles = roles
        self.domain = model.domain
        self.faults = roles.variables
        self.findings = Evidence.blank(len(self.domain)) if findings is None else findings

    def given(self, findings: Evidence) -> Problem:
        """The same diagnosis, in another case."""
        return Problem(self.model, self.roles, findings)

    @property
    def row(self) -> Codes:
        """The case's own codes."""
        return self.findings.codes[:, 0]

    def evidence(self, codes: Codes) -> Evidence:
        """Rows that follow from the case by more results."""
        return self.findings.with_codes(codes)

    @cached_property
    def tie(self) -> float:
        return TIE * sum(float(fault.losses.max()) for fault in self.roles.faults)

    def posteriors(self, codes: Codes, rounded: bool = False) -> Posteriors:
        return self.model.posteriors(self.faults, self.evidence(codes), rounded)

    def by_fault(self, states: Floats) -> Iterator[tuple[Fault, Floats]]:
        """Each fault with its part of an array whose first axis is over all the faults' states."""
        bounds = pairwise(np.cumsum([0, *self.domain.shape(self.faults)]))
        return ((fault, states[start:stop]) for fault, (start, stop) in zip(self.roles.faults, bounds, strict=True))

    def decisions(self, states: Floats) -> tuple[Ints, Floats]:
        """The decisions of least expected cost, or -1 in an impossible row, and those costs; shaped (faults, rows)."""
        picks, risks = [], []
        for fault, own in self.by_fault(states):
            costs = fault.losses.T @ own
            risks.append(costs.min(axis=0))
            picks.append(np.where(np.isnan(own[0]), -1, (costs <= risks[-1] + TIE * fault.losses.max()).argmax(axis=0)))
        return np.array(picks), np.array(risks)

    def open_tests(self, row: Codes, barred: Collection[int] = ()) -> list[int]:
        """The tests whose results the row does not have for certain."""
        return [i for i in self.roles.costs if row[i] < 0 and i not in barred]

    def mandatory_tests(self, row: Codes, barred: Collection[int] = ()) -> list[int]:
        """The open tests that come before all others, in order."""
        return [i for i in self.roles.mandatory if row[i] < 0 and i not in barred]

    def expanded(self, codes: Codes, variables: Sequence[int]) -> tuple[Evidence, Ints, Ints]:
        """Each row with each variable in turn at each state that the row allows.

        With those rows come the one that each is from, and its state's place among all the variables' states.
        """
        weights = self.evidence(codes).state_weights(variables, self.domain.shape(variables))
        (places, sources), sizes = np.nonzero(weights), np.array(self.domain.shape(variables))
        owners, rows = np.repeat(np.arange(len(sizes)), sizes)[places], codes.take(sources, axis=1)
        rows[np.array(variables)[owners], np.arange(len(places))] = places - (np.cumsum(sizes) - sizes)[owners]
        return self.evidence(rows), sources, places


class Lookahead:
    """Gives the ``Outlook`` of some tests, in a row or in rows that have more findings than it.

    That needs p(a fault's state, a test's result | row). It fixes the faults' states and asks about the tests, or the
    other way round, whichever is quicker.

    Attributes
    ----------
    nanoseconds
        A repeatable guess at the time for one row.
    """

    def __init__(self, problem: Problem, row: Codes, tests: Sequence[int]) -> None:
        self._problem, self.tests, costs = problem, list(tests), []
        for fixed, asked in ((problem.faults, self.tests), (self.tests, problem.faults)):
            rows = problem.expanded(row[:, None], fixed)[0]
            costs.append(len(rows) * problem.model.posterior_nanoseconds(asked, rows))
        self._fixes_faults = costs[0] < costs[1]
        self._starts = np.cumsum([0, *problem.domain.shape(tests)])
        n_cells = int(self._starts[-1]) * sum(problem.domain.shape(problem.faults))
        self.nanoseconds = min(costs) + _CELL_NANOSECONDS * n_cells

    def __call__(self, codes: Codes) -> Outlook:
        """For rows that are possible."""
        problem, starts = self._problem, self._starts[:-1]
        risk, entropy = np.zeros((2, codes.shape[1]))
        saving, information = np.zeros((2, codes.shape[1], len(self.tests)))
        for fault, joint in problem.by_fault(self._joint(codes)):
            joint = joint / np.add.reduceat(joint.sum(axis=0), starts, axis=1).repeat(np.diff(self._starts), axis=1)
            results, costs = joint.sum(axis=0), np.tensordot(fault.losses.T, joint, axes=1)
            now = np.add.reduceat(costs, starts, axis=2).min(axis=0)
            spread = _entropies(np.add.reduceat(joint, starts, axis=2)).sum(axis=0)
            saving += now - np.add.reduceat(costs.min(axis=0), starts, axis=1)
            information += spread - np.add.reduceat(_entropies(joint).sum(axis=0) - _entropies(results), starts, axis=1)
            risk, entropy = risk + now[:, 0], entropy + spread[:, 0]
        saving[saving < problem.tie] = 0.0
        return Outlook(risk, entropy, saving, information.clip(0), np.split(results, starts[1:], axis=1))

    def _joint(self, codes: Codes) -> Floats:
        """Shaped (faults' states, rows, tests' states), and right up to a constant for each row."""
        problem = self._problem
        fixed, asked = (problem.faults, self.tests) if self._fixes_faults else (self.tests, problem.faults)
        rows, sources, places = problem.expanded(codes, fixed)
        found = problem.model.posteriors(asked, rows, rounded=True)
        weights = np.full((sum(problem.domain.shape(fixed)), codes.shape[1]), -np.inf)
        weights[places, sources] = found.log_rows
        joint = np.zeros((*weights.shape, len(found.states)))
        joint[places, sources] = np.nan_to_num(found.states.T, copy=False)
        joint *= np.exp(weights - weights.max(axis=0))[..., None]
        return joint if self._fixes_faults else joint.transpose(2, 1, 0)
