"""A model with its roles: what deciding now would cost, and what one more test would change."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgm_discrim.diagnosis.roles import Fault, Roles
from pgm_discrim.inference import Distribution, Posteriors
from pgm_discrim.model.case_query import require_bins
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Ints

TIE = 1e-13
"""Costs that differ by this share of the largest error cost are equal but for rounding."""
_CELL_NANOSECONDS = 40.0  # NumPy's work on one pair of a fault's state and a test's.


class Outlook(NamedTuple):
    """What each of some tests would do in each of some rows, as expectations given the row.

    Attributes
    ----------
    risk
        Shaped (rows,): the least expected error cost of deciding now.
    entropy
        Shaped (rows,): the sum of the faults' entropies.
    saving
        Shaped (rows, tests): how far the test would lower the risk.
    information
        Shaped (rows, tests): how far the test would lower the entropy.
    chances
        For each test, the probabilities of its results, shaped (rows, states).
    """

    risk: Floats
    entropy: Floats
    saving: Floats
    information: Floats
    chances: list[Floats]


class RowsByState(NamedTuple):
    """Rows that were each made from another by giving one variable a state.

    Attributes
    ----------
    sources
        The row that each was made from.
    places
        The place of each one's new state, among the states of all those variables in turn.
    """

    rows: Evidence
    sources: Ints
    places: Ints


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
        """The difference in cost under which two plans count as equally cheap."""
        return TIE * sum(float(fault.losses.max()) for fault in self.roles.faults)

    def posteriors(self, codes: Codes, rounded: bool = False) -> Posteriors:
        """The faults' probabilities in rows that follow from the case."""
        return self.model.posteriors(self.faults, self.evidence(codes), rounded)

    def by_fault(self, by_state: Floats) -> Iterator[tuple[Fault, Floats]]:
        """Each fault with its part of an array whose first axis is over all the faults' states."""
        start = 0
        for fault in self.roles.faults:
            stop = start + self.domain.sizes[fault.variable]
            yield fault, by_state[start:stop]
            start = stop

    def decisions(self, probabilities: Floats) -> tuple[Ints, Floats]:
        """The decisions of least expected cost, or -1 in an impossible row; and those costs, which are the *risks*.

        ``probabilities`` is shaped (all the faults' states, rows), and both results (faults, rows).
        """
        decision_codes = []
        risks = []
        for fault, fault_probabilities in self.by_fault(probabilities):
            expected_costs = fault.losses.T @ fault_probabilities
            risk = expected_costs.min(axis=0)
            is_cheapest = expected_costs <= risk + TIE * fault.losses.max()
            is_impossible = np.isnan(fault_probabilities[0])
            decision_codes.append(np.where(is_impossible, -1, is_cheapest.argmax(axis=0)))
            risks.append(risk)
        return np.array(decision_codes), np.array(risks)

    def open_tests(self, row: Codes, excluded_tests: Collection[int] = ()) -> list[int]:
        """The tests whose results the row does not have for certain. One that cannot be valued is refused."""
        tests = [i for i in self.roles.costs if row[i] < 0 and i not in excluded_tests]
        if self.domain.reading.numbers:
            require_bins(self.domain, tests)
        return tests

    def mandatory_tests(self, row: Codes, excluded_tests: Collection[int] = ()) -> list[int]:
        """The open tests that come before all others, in order."""
        return [i for i in self.roles.mandatory if row[i] < 0 and i not in excluded_tests]

    def at_each_state(self, codes: Codes, variables: Sequence[int]) -> RowsByState:
        """Each row with each variable in turn at each state that the row allows."""
        shape = self.domain.shape(variables)
        places, sources = np.nonzero(self.evidence(codes).state_weights(variables, shape))

        sizes = np.array(shape)
        starts = np.cumsum(sizes) - sizes
        owners = np.repeat(np.arange(len(sizes)), sizes)[places]  # Which of the variables each new row sets.
        rows = codes.take(sources, axis=1)
        rows[np.array(variables)[owners], np.arange(len(places))] = places - starts[owners]
        return RowsByState(self.evidence(rows), sources, places)


class Lookahead:
    """Gives the ``Outlook`` of some tests, in a row or in rows that have more findings than it.

    An outlook needs p(a fault's state, a test's result | row). To get that, it fixes the faults' states and asks about
    the tests, or the other way round, whichever is quicker.

    Attributes
    ----------
    nanoseconds
        A repeatable guess at the time for one row.
    """

    def __init__(self, problem: Problem, row: Codes, tests: Sequence[int]) -> None:
        self._problem = problem
        self.tests = list(tests)
        test_sizes = problem.domain.shape(tests)
        bounds = np.cumsum([0, *test_sizes])
        self._starts = bounds[:-1]  # Where each test's states begin, among those of all the tests.
        self._sizes = np.diff(bounds)

        fixing_faults = self._inference_nanoseconds(row, fixed=problem.faults, asked=self.tests)
        fixing_tests = self._inference_nanoseconds(row, fixed=self.tests, asked=problem.faults)
        self._fixes_faults = fixing_faults < fixing_tests
        n_cells = sum(test_sizes) * sum(problem.domain.shape(problem.faults))
        self.nanoseconds = min(fixing_faults, fixing_tests) + _CELL_NANOSECONDS * n_cells

    def _inference_nanoseconds(self, row: Codes, fixed: list[int], asked: list[int]) -> float:
        """A guess at the time for the posteriors of the ``asked`` variables, at each state of each ``fixed`` one."""
        rows = self._problem.at_each_state(row[:, None], fixed).rows
        return len(rows) * self._problem.model.posterior_nanoseconds(asked, rows)

    def __call__(self, codes: Codes) -> Outlook:
        """The outlook in rows that are possible, shaped (variables, rows)."""
        n_rows = codes.shape[1]
        risk = np.zeros(n_rows)
        entropy = np.zeros(n_rows)
        saving = np.zeros((n_rows, len(self.tests)))
        information = np.zeros((n_rows, len(self.tests)))
        for fault, weights in self._problem.by_fault(self._joint_weights(codes)):
            totals = self._sum_by_test(weights.sum(axis=0))
            joint = weights / totals.repeat(self._sizes, axis=1)  # Shaped (the fault's states, rows, results).
            chances = joint.sum(axis=0)

            # With a test, the decision is chosen for each result. Without it, one is chosen for all results together.
            costs = np.tensordot(fault.losses.T, joint, axes=1)  # Shaped (decisions, rows, results).
            risk_before = self._sum_by_test(costs).min(axis=0)
            risk_after = self._sum_by_test(costs.min(axis=0))
            saving += risk_before - risk_after

            entropy_before = _entropy_terms(self._sum_by_test(joint)).sum(axis=0)
            entropy_after = self._sum_by_test(_entropy_terms(joint).sum(axis=0) - _entropy_terms(chances))
            information += entropy_before - entropy_after

            # The figures before a test are the same for every test, but for rounding.
            risk += risk_before[:, 0]
            entropy += entropy_before[:, 0]
        saving[saving < self._problem.tie] = 0.0
        return Outlook(risk, entropy, saving, information.clip(0), np.split(chances, self._starts[1:], axis=1))

    def _sum_by_test(self, by_result: Floats) -> Floats:
        """The sums over each test's results, which lie along the last axis."""
        return np.add.reduceat(by_result, self._starts, axis=-1)

    def _joint_weights(self, codes: Codes) -> Floats:
        """p(a fault's state, a test's result | row), up to a constant for each row.

        It is shaped (all the faults' states, rows, all the tests' results).
        """
        problem = self._problem
        fixed = problem.faults if self._fixes_faults else self.tests
        asked = self.tests if self._fixes_faults else problem.faults
        rows, sources, places = problem.at_each_state(codes, fixed)
        posteriors = problem.model.posteriors(asked, rows, rounded=True)

        n_fixed_states = sum(problem.domain.shape(fixed))
        log_weights = np.full((n_fixed_states, codes.shape[1]), -np.inf)
        log_weights[places, sources] = posteriors.log_rows
        joint = np.zeros((*log_weights.shape, len(posteriors.states)))
        joint[places, sources] = np.nan_to_num(posteriors.states.T, copy=False)
        joint *= np.exp(log_weights - log_weights.max(axis=0))[..., None]
        return joint if self._fixes_faults else joint.transpose(2, 1, 0)


def _entropy_terms(probabilities: Floats) -> Floats:
    """−p ln p for each probability, which is 0 at 0."""
    return -probabilities * np.log(np.where(probabilities > 0, probabilities, 1.0))
