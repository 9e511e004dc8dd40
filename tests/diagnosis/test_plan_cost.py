"""The cost of a plan over too many tests, against exact dynamic programming."""

import numpy as np
import pytest
from hypothesis import given, settings

from benchmarks.coverage import RareFault
from tests.random_cases import rngs

SCREENED = RareFault(0.0008, [(1, 3, 0.95, 0.001), (19, 500, 0.7, 0.3)], miss=20_000, false_alarm=10_000)


def test_a_rare_and_costly_branch_is_counted():
    assert SCREENED.optimum() == pytest.approx(10.743, abs=0.001)
    plan = SCREENED.diagnosis.plan(time_limit=0.5)
    assert not plan.optimal
    assert plan.expected_cost == pytest.approx(10.743, rel=0.05)


def test_an_error_of_zero_means_exact():
    problem = RareFault(0.002, [(1, 3, 0.95, 0.001), (19, 500, 0.8, 0.2)], miss=10_000, false_alarm=5_000)
    plan = problem.diagnosis.plan(time_limit=30)
    assert (plan.optimal, plan.standard_error) == (False, 0.0)
    assert plan.expected_cost == pytest.approx(problem.cost_of(plan), rel=1e-9)


@settings(max_examples=8)
@given(rngs)
def test_the_error_holds_the_optimum_and_the_true_cost(rng):
    problem = RareFault.drawn(rng)
    plan = problem.diagnosis.plan(time_limit=rng.choice([0, 0.2]), seed=rng)
    error = plan.standard_error + 1e-9 * plan.expected_cost
    assert np.isfinite(error)
    assert plan.expected_cost + error >= problem.optimum()
    assert abs(plan.expected_cost - problem.cost_of(plan)) <= 2 * error
