"""Expected counts of tables, on the tree and row by row, against the log_total joint table."""

import numpy as np
import pytest
from hypothesis import given

from pgm_discrim.inference import TableCounter
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.rows.domain import Domain, StateSpace
from tests.random_cases import random_states, rngs


@pytest.mark.parametrize("by_row", [False, True])
@given(rngs)
def test_counts_match_the_joint_table(by_row, rng):
    domain = Domain.join(StateSpace.of(random_states(rng, rng.integers(2, 8))), "y", "abc")
    n = len(domain)
    scopes = [(i, *(j for j in rng.permutation(n)[:2].tolist() if j != i)) for i in range(n)]
    counter = TableCounter(domain, scopes)
    logs = rng.normal(size=counter.layout.size) * rng.choice([1, 300])
    logs[rng.random(len(logs)) < rng.choice([0, 0.1])] = -np.inf
    codes = np.array([rng.integers(size, size=20) for size in domain.sizes], dtype=np.int16)
    codes[rng.random(codes.shape) < rng.choice([0.2, 0.7])] = -1
    weights = rng.normal(size=20)
    with pytest.MonkeyPatch.context() as patch:
        if by_row:
            patch.setattr(MethodChoice, "tree_within", lambda *_: None)
        log_rows, counts = counter.count(logs, codes, weights)

    grid = np.indices(domain.sizes).reshape(n, -1)
    offsets = counter.layout.offsets
    cells = [offsets[t] + np.ravel_multi_index(grid[list(s)], domain.shape(s)) for t, s in enumerate(scopes)]
    joint = logs[cells].sum(axis=0)
    expected = np.zeros(len(logs))
    for row, weight, log_row in zip(codes.T, weights, log_rows, strict=True):
        completions = np.where(((row == grid.T) | (row < 0)).all(axis=1), joint, -np.inf)
        log_total = np.logaddexp.reduce(completions)
        assert log_row == pytest.approx(log_total, rel=1e-10, abs=1e-10)
        if log_total == -np.inf:
            continue
        for table in cells:
            np.add.at(expected, table, weight * np.exp(completions - log_total))
    np.testing.assert_allclose(counts, expected, atol=1e-9)
