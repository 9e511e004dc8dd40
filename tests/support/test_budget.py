"""Counted work: a report must not depend on the clock, the load or the number of threads."""

import itertools
import time

import numpy as np
import pandas as pd
import pytest

import pgm_discrim as pgd
from pgm_discrim.audit.analyze import report as analysis
from pgm_discrim.audit.compare import disagreement
from pgm_discrim.inference.by_row.elimination import RowElimination
from pgm_discrim.support import clock
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.linear_programs import solve_milp
from tests.random_cases import bayesian, binary, cpd, network


@pytest.fixture
def busy(monkeypatch):
    """A function that makes every look at the clock take an hour."""
    hours = itertools.count(time.monotonic(), 3600)
    return lambda: monkeypatch.setattr(clock, "now", lambda: next(hours))


def test_a_part_draws_on_the_whole():
    whole = Budget.counted(4.0)
    part = whole.share(0.25)
    part.spend(0.9e9)
    part.spend(0.6e9)
    with pytest.raises(TimeoutError):
        part.spend(1)
    assert whole.seconds_left == pytest.approx(2.5)
    whole.for_another_thread().spend(1e9)
    assert whole.at_most(9.0).seconds_left == pytest.approx(2.5)


def test_analyze_is_cut_short_at_the_same_place_on_a_busy_machine_with_one_thread(busy, monkeypatch):
    monkeypatch.setattr(analysis, "_USUAL_SECONDS", 0.7)
    net = network("hepar2")
    rows = pgd.MarkovClassifier.from_pgmpy(net, "PBC").sample(300, 0)
    with pgd.set_limits(threads=2):
        quiet = pgd.analyze(net, "PBC", rows)
    busy()
    with pgd.set_limits(threads=1):
        assert str(pgd.analyze(net, "PBC", rows)) == str(quiet)
    assert "The search reached its limit" in str(quiet)


def test_a_time_limit_goes_by_the_clock(busy):
    busy()
    assert "before it had likely rows" in str(pgd.analyze(network("asia"), "bronc", time_limit=60))


def test_a_case_report_and_a_plan_are_the_same_on_a_busy_machine(busy):
    net = network("hepar2")
    row = pgd.MarkovClassifier.from_pgmpy(net, "PBC").sample(1, 0).drop(columns="PBC").iloc[0, ::2].to_dict()
    tests = dict.fromkeys([name for name in net if not net.out_degree(name)][:9], 5)

    def reports():
        diagnosis = pgd.Diagnosis(net, "PBC", tests=tests, errors=1000)
        return pgd.case_report(net, row, target="PBC").to_dict(), diagnosis.report().to_dict()

    quiet = reports()
    busy()
    assert reports() == quiet
    assert quiet[0]["change"]["proved"]


def nearly_equal_functions():
    """Two functions that no bound tells apart, so that only an integer programme proves their decisions equal."""
    rng = np.random.default_rng(0)
    pairs = [pair for pair in itertools.combinations(range(30), 2) if rng.random() < 0.2]
    terms = {pair: rng.normal(size=(2, 2)) for pair in pairs}
    moved = {pair: term + 0.3 * rng.normal(size=(2, 2)) for pair, term in terms.items()}
    return [pgd.DiscriminationFunction(binary(range(30)), tables, -60.0) for tables in (terms, moved)]


def test_compare_proves_on_a_busy_machine_and_says_when_its_work_is_spent(busy, monkeypatch):
    rows = pd.DataFrame(np.zeros((3, 30), int))
    busy()
    assert pgd.compare(*nearly_equal_functions(), rows).same_decisions is True
    monkeypatch.setattr(disagreement, "_USUAL_SECONDS", 0.1)
    undecided = pgd.compare(*nearly_equal_functions(), rows)
    assert undecided.same_decisions is None
    assert "the search reached its limit" in " ".join(str(undecided).split())


def test_a_hard_integer_programme_stops_at_its_count_of_nodes():
    weights = np.random.default_rng(0).integers(1, 99, (5, 40))
    halves = weights.sum(axis=1) // 2
    budget = Budget.counted(0.03)
    solution = solve_milp(np.zeros(40), [(weights, halves, halves)], integral=[1] * 40, bounds=(0, 1), budget=budget)
    assert solution.status == "stopped"


def test_a_plan_on_a_large_grid_is_refused_before_any_test_is_weighed(monkeypatch):
    rng = np.random.default_rng(0)
    cells = list(itertools.product(range(28), repeat=2))
    states = binary(f"{i},{j}" for i, j in cells)
    tables = []
    for i, j in cells:
        parents = [name for name in (f"{i - 1},{j}", f"{i},{j - 1}") if name in states]
        tables.append(cpd(states, f"{i},{j}", parents, rng.dirichlet([1, 1], 2 ** len(parents)).T))
    diagnosis = pgd.Diagnosis(bayesian(tables), "14,14", tests=dict.fromkeys(set(states) - {"14,14"}, 1), errors=1000)

    n_rows = []
    answer = RowElimination.answer
    monkeypatch.setattr(RowElimination, "answer", lambda *call: n_rows.append(len(call[2])) or answer(*call))
    with pytest.raises(pgd.TooLargeError, match="each of the 783 tests even once would overrun the time limit"):
        diagnosis.plan(time_limit=1)
    assert sum(n_rows) <= 1
