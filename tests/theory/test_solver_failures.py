"""A programme that HiGHS rejects or fails on is neither a proof nor a time-out."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import pgm_discrim as pgd
from pgm_discrim.support.budget import UNLIMITED
from pgm_discrim.support.linear_programs import solve_lp, solve_milp
from pgm_discrim.theory.xor import search as xor_search
from tests.random_cases import binary
from tests.solver_faults import FAULTS, break_solver

XOR = pgd.DiscriminationFunction(binary("abc"), {("a", "b"): [[1.5, -1.5], [-1.5, 1.5]], ("c",): [0, 0.3]})
ROWS = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})


@pytest.mark.parametrize(
    ("entry", "needed", "status"), [(2.0, 1.0, "optimal"), (2.0, 3.0, "infeasible"), (1e16, 1.0, "failed")]
)
def test_statuses_from_the_real_solver(entry, needed, status):
    matrix = np.array([[entry]])  # HiGHS rejects entries over 1e15, although x = 1 is feasible.
    whole = solve_milp(np.array([3e-9]), [(matrix, needed, np.inf)], integral=[1], bounds=(0, 1), budget=UNLIMITED)
    real = solve_lp(np.ones(1), A_ub=-matrix, b_ub=[-needed], bounds=(0, 1))
    assert whole.status == real.status == status
    assert whole.bound == pytest.approx(3e-9 if status == "optimal" else -np.inf, rel=1e-9, abs=0)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_rules_out_no_xor(monkeypatch, fault):
    assert pgd.find_xor(XOR, ["a", "b"], method="milp")
    break_solver(monkeypatch, "milp", fault)
    with pytest.raises(pgd.UndecidedError, match=r"solver failed.*HiGHS") as caught:
        pgd.find_xor(XOR, ["a", "b"], method="milp")
    assert "time_limit" not in str(caught.value)
    with pytest.raises(pgd.UndecidedError, match=r"from 0 to 2.*solver failed"):
        pgd.xor_order(XOR, method="milp")
    monkeypatch.setattr(xor_search, "MAX_ENUMERATED", 0)
    monkeypatch.setattr(xor_search, "_NODES_BY_RESTART", ())
    monkeypatch.setattr(xor_search.XorSearch, "_try_contexts", lambda *_: None)
    report = pgd.analyze(XOR)
    assert [finding.status for finding in report.findings.xors] == ["undecided"]
    assert "the solver failed" in repr(report)


def test_a_failure_on_one_box_leaves_the_others_to_be_searched(monkeypatch):
    f = pgd.DiscriminationFunction({"a": [0, 1, 2], "c": [0, 1]}, {("a",): [1.5, -1.5, 1.5], ("c",): [0, 0.3]})
    real, faults = optimize.milp, [FAULTS["model error"]]
    monkeypatch.setattr(optimize, "milp", lambda *args, **kw: faults.pop()() if faults else real(*args, **kw))
    assert 1 in pgd.find_xor(f, ["a"], method="milp").states["a"]
    assert not faults


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], [0, 1, 1, 1]])
def test_represent_tells_a_failure_from_an_answer(monkeypatch, labels, fault):
    break_solver(monkeypatch, "linprog", fault)
    with pytest.raises(pgd.UndecidedError, match=r"solver failed.*HiGHS") as caught:
        pgd.represent(ROWS, labels, [])
    assert "time_limit" not in str(caught.value)
