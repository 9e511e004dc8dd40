"""What each test is worth by itself: its saving, and what it tells about all the faults together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pgm_discrim.core.lookup import distinct, grid
from pgm_discrim.diagnosis.planning.problem import Lookahead, Problem
from pgm_discrim.rows.domain import name_index
from pgm_discrim.support.arrays import Codes, Floats, softmax

# The faults' joint states are summed over if there are up to this many. Otherwise this many are drawn.
_MOST_COMBINATIONS = 2**12
_NOISE = 1e-14  # Nats that rounding alone can leave.
_TINY = 1e-300  # Keeps a divisor above zero.


def ranked_tests(problem: Problem, row: Codes, seed: int) -> pd.DataFrame:
    """The result of ``Diagnosis.next_tests``."""
    tests = problem.open_tests(row)
    costs = np.array([problem.roles.costs[i] for i in tests], dtype=np.float64)
    saving = np.full(len(tests), np.nan)
    nats = np.full(len(tests), np.nan)
    error = 0.0
    if tests and problem.posteriors(row[:, None], rounded=True).log_rows[0] > -np.inf:
        lookahead = Lookahead(problem, row, tests)
        saving = lookahead(row[:, None]).saving[0]
        nats, error = _joint_information(problem, row, tests, seed)

    index = name_index(problem.domain.names(tests))
    table = pd.DataFrame({"cost": costs, "information": nats, "saving": saving}, index=index).rename_axis("test")
    is_optional = np.array([i not in problem.roles.mandatory for i in tests], dtype=bool)
    ranking = np.lexsort((-nats, costs - saving, is_optional))  # The last key counts first.
    table = table.iloc[ranking]
    table.attrs["standard_error"] = error
    return table


def _joint_information(problem: Problem, row: Codes, tests: Sequence[int], seed: int) -> tuple[Floats, float]:
    """I(the faults; a test | row) for each test, and the largest standard error. The row must be possible.

    It is the mean, over combinations of the faults' states, of KL(p(result | combination) ‖ p(result)).
    """
    combinations = _all_combinations(problem, row)
    is_sampled = combinations is None
    if combinations is not None:
        given_faults, log_rows = _result_chances(problem, row, tests, combinations)
        shares = softmax(log_rows)
        overall = given_faults @ shares
    else:
        case = problem.evidence(row[:, None])
        draws = problem.model.draw(case.repeated(_MOST_COMBINATIONS), np.random.default_rng(seed))
        combinations, copies = distinct(draws[problem.faults])
        given_faults, _ = _result_chances(problem, row, tests, combinations)
        shares = np.bincount(copies) / len(copies)
        overall = problem.model.posteriors(tests, case, rounded=True).states[:, 0]

    is_possible = shares > 0
    shares = shares[is_possible]
    given_faults = given_faults[:, is_possible]
    ratios = np.where(given_faults > 0, given_faults / np.maximum(overall, _TINY)[:, None], 1.0)
    test_starts = np.cumsum([0, *problem.domain.shape(tests)])[:-1]
    divergences = np.add.reduceat(given_faults * np.log(ratios), test_starts)  # Shaped (tests, combinations).
    nats = divergences @ shares

    error = 0.0
    if is_sampled:
        variances = (divergences - nats[:, None]) ** 2 @ shares
        error = math.sqrt(float(variances.max()) / _MOST_COMBINATIONS)
    return np.where(nats > _NOISE, nats, 0.0), error


def _all_combinations(problem: Problem, row: Codes) -> Codes | None:
    """Every combination of the faults' possible states, shaped (faults, combinations); or None if there are too many.

    A lone fault never has too many.
    """
    probabilities = problem.posteriors(row[:, None], rounded=True).states[:, 0]
    possible_states = [np.flatnonzero(of_fault > 0) for _, of_fault in problem.by_fault(probabilities)]
    sizes = [len(states) for states in possible_states]
    if math.prod(sizes) > max(_MOST_COMBINATIONS, sizes[0]):
        return None
    return np.array(
        [states[indices] for states, indices in zip(possible_states, grid(sizes), strict=True)], dtype=np.int16
    )


def _result_chances(problem: Problem, row: Codes, tests: Sequence[int], combinations: Codes) -> tuple[Floats, Floats]:
    """p(result | row, combination), shaped (all the tests' results, combinations); and ln p(row, combination).

    The chances are 0 for an impossible combination. The logarithms are right up to a constant.
    """
    codes = row[:, None].repeat(combinations.shape[1], axis=1)
    codes[problem.faults] = combinations
    chances, log_rows = problem.model.posteriors(tests, problem.evidence(codes), rounded=True)
    return np.nan_to_num(chances, copy=False), log_rows
