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

_MOST_COMBINATIONS = 2**12  # Up to so many joint states of the faults are summed over. Beyond that, so many are drawn.
_NOISE = 1e-14  # Nats that rounding alone can leave.


def ranked_tests(problem: Problem, row: Codes, seed: int) -> pd.DataFrame:
    """The result of ``Diagnosis.next_tests``."""
    tests, error = problem.open_tests(row), 0.0
    costs = np.array([problem.roles.costs[i] for i in tests], dtype=np.float64)
    nats, saving = np.full((2, len(tests)), np.nan)
    if tests and problem.posteriors(row[:, None], rounded=True).log_rows[0] > -np.inf:
        saving = Lookahead(problem, row, tests)(row[:, None]).saving[0]
        nats, error = _joint_information(problem, row, tests, seed)
    table = pd.DataFrame(
        {"cost": costs, "information": nats, "saving": saving}, name_index(problem.domain.names(tests))
    )
    is_optional = [i not in problem.roles.mandatory for i in tests]
    table = table.rename_axis("test").iloc[np.lexsort((-nats, costs - saving, is_optional))]
    table.attrs["standard_error"] = error
    return table


def _joint_information(problem: Problem, row: Codes, tests: Sequence[int], seed: int) -> tuple[Floats, float]:
    """I(the faults; a test | row) for each test, and the largest standard error. The row must be possible."""
    model, faults = problem.model, problem.faults
    case = problem.evidence(row[:, None])
    allowed = [
        np.flatnonzero(own > 0) for _, own in problem.by_fault(problem.posteriors(row[:, None], True).states[:, 0])
    ]
    if is_exact := math.prod(map(len, allowed)) <= max(_MOST_COMBINATIONS, len(allowed[0])):
        picks = grid(list(map(len, allowed)))
        states = np.array([own[at] for own, at in zip(allowed, picks, strict=True)], dtype=np.int16)
    else:
        draws = model.draw(case.repeated(_MOST_COMBINATIONS), np.random.default_rng(seed))
        states, copies = distinct(draws[faults])
    codes = row[:, None].repeat(states.shape[1], axis=1)
    codes[faults] = states
    given, log_rows = model.posteriors(tests, problem.evidence(codes), rounded=True)
    given = np.nan_to_num(given, copy=False)
    if is_exact:
        shares = softmax(log_rows)
        overall = given @ shares
    else:
        shares, overall = np.bincount(copies) / len(copies), model.posteriors(tests, case, True).states[:, 0]
    starts, used = np.cumsum([0, *problem.domain.shape(tests)])[:-1], shares > 0
    ratios = np.where(given[:, used] > 0, given[:, used] / np.maximum(overall, 1e-300)[:, None], 1.0)
    divergences = np.add.reduceat(given[:, used] * np.log(ratios), starts)
    nats = divergences @ shares[used]
    variance = 0.0 if is_exact else float(((divergences - nats[:, None]) ** 2 @ shares[used]).max())
    return np.where(nats > _NOISE, nats, 0.0), math.sqrt(variance / _MOST_COMBINATIONS)
