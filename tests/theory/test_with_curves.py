"""The paper's results for a function with curves."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.core import curve_terms
from pgm_discrim.core.function import as_function
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import bin_states
from tests.audit.numbered_models import CLASSES, ROWS, fitted, grid_of, lab_test, step, with_curves
from tests.core.test_curves import SCORE


def pair(values):
    return pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): values}, **CLASSES)


def test_a_curve_fits_every_graph():
    for f in (SCORE, fitted().discrimination):
        assert pgd.check_markov(f, [])
        assert pgd.check_independence(f, "age", ["crp", "sex"])
        assert f.interaction_graph().number_of_edges() == 0
    assert pgd.check_markov(fitted(), fitted().graph)


def test_densities_that_interact_only_within_bins_are_not_passed():
    assert not pgd.check_markov(lab_test(), [])
    assert pgd.check_markov(lab_test(), [("x", "sex")])
    with pytest.raises(pgd.UndecidedError, match="holds on the bins"):
        pgd.check_markov(lab_test(((0.0, 1.0), (0.0, 1.0))), [])
    for split in (pgd.factorize, pgd.mobius_terms):
        with pytest.raises(pgd.InputError, match="would lose the distributions of 'x'"):
            split(lab_test())


def test_terms_and_curves_add_up_to_f():
    for f in (SCORE + step("age", 65, 2), fitted().discrimination):
        codes = {name: pd.Index(states).get_indexer(ROWS[name]) for name, states in f.state_names.items()}
        of_curves = sum(curve(ROWS[name].to_numpy())[:, 0] for name, curve in f.curves.items())
        factorized = pgd.factorize(f, [("age", "sex")])
        assert_allclose(factorized(ROWS), f(ROWS), atol=1e-12)
        for terms in (pgd.mobius_terms(f), factorized.terms | {(): np.array(factorized.intercept)}):
            of_terms = sum(values[tuple(codes[name] for name in scope)] for scope, values in terms.items())
            assert_allclose(of_terms + of_curves, f(ROWS), atol=1e-12)
    assert list(pgd.mobius_terms(fitted())) == [(), ("sex",)]


def test_an_xor_that_only_some_numbers_give_is_found():
    f = pair([[-4, -6], [-6, -4]]) + with_curves(age=0.1)
    xor = pgd.find_xor(f, ["a", "b"])
    assert (f(grid_of(a=[0, 1], b=[0, 1]).assign(**xor.context)) > 0).tolist() == [True, False, False, True]
    assert pgd.xor_order(f) == 2
    assert pgd.find_xor(f, ["a", "age"]) is None
    assert pgd.xor_order(with_curves(-4, age=0.05)) == pgd.xor_order(fitted()) == 1


def test_no_xor_at_the_numbers_tried_is_no_proof():
    f = pair([[-4, -4.01], [-4.01, -4]]) + with_curves(age=0.12)  # There is one at 33.4.
    with pytest.raises(pgd.UndecidedError, match="other numbers may give one"):
        pgd.find_xor(f, ["a", "b"])
    with pytest.raises(pgd.UndecidedError, match="from 1 to 2"):
        pgd.xor_order(f)
    report = pgd.analyze(f)
    assert [(xor.status, xor.route) for xor in report.findings.xors] == [("undecided", "raw numbers")]
    assert "on the bins of age" in report.to_html()


def test_a_state_for_a_missing_number_counts_beside_the_curve():
    table = np.zeros((3, 2, 2))
    table[2] = [[1, -1], [-1, 1]]
    states = {"x": [*bin_states([5]), "missing"], "a": [0, 1], "b": [0, 1]}
    steps = pgd.DiscriminationFunction(states, {("x", "a", "b"): table}, **CLASSES).coded
    steps = replace(steps, domain=steps.domain.knowing(informative=("x",)))
    f = as_function(curve_terms.with_curves(steps, {"x": Curve.line(np.array([0.0, 1.0]))}))
    assert pgd.find_xor(f, ["a", "b"]).context == {"x": "missing"}
    assert pgd.check_monotone(f, {"x": "increasing"})["holds"].all()
    assert pgd.analyze(f).findings.terms
    rows = grid_of(x=[-1.0, 7.0, None], a=[0, 1], b=[0, 1])
    assert pgd.compare(f, 2 * f, rows).same_decisions is True
    assert pgd.compare(f, f + 1.5, rows).agreement == (f.predict(rows) == (f + 1.5).predict(rows)).mean()
