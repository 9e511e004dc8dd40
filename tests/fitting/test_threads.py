"""Sharing the rows among threads does not change a fit."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.random_cases import random_rows, ring


@pytest.fixture
def started(monkeypatch):
    """A list that gains each thread as it starts."""
    threads = []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: threads.append(thread) or start(thread))
    return threads


@pytest.mark.parametrize("method", ["auto", "ipf"])
def test_em_gives_the_same_fit_on_one_thread_and_on_several(method, started):
    rng = np.random.default_rng(0)
    f, edges = ring(40, rng, scale=0.3)
    rows = random_rows(rng, f.state_names | {"C": list(f.classes)}, 20_003, missing=0.2)
    weights = rng.uniform(0.5, 2, len(rows))
    options = {"method": method, "sample_weight": weights, "max_iter": 100, "show_progress": False}
    with pgd.set_limits(threads=1):
        one = pgd.fit_fixed_discrimination(f, rows, **options)
    assert not started
    with pgd.set_limits(threads=3):
        several = pgd.fit_fixed_discrimination(f, rows, **options)
    assert len(started) >= several.report.n_iter > 2, "too few rows for each round of EM to start a thread"
    assert one.report.converged
    assert_allclose(several.report.log_likelihood, one.report.log_likelihood, rtol=1e-12)
    for edge in edges:
        assert_allclose(several.marginal([*edge, "C"]).values, one.marginal([*edge, "C"]).values, atol=1e-11, rtol=0)
