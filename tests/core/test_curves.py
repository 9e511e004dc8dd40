"""A function's curves, against their definition; and a model's missing numbers, against their integrals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.special import expit

import pgm_discrim as pgd
from pgm_discrim.rows.curve_fitting import curve_of, polynomial_of
from tests.random_cases import rngs

CRP = ([0, 10, 100], [0.0, 0.8, 1.5])
SCORE = pgd.DiscriminationFunction(
    {"sex": ["f", "m"]}, {("sex",): [0, 0.5]}, -4, classes=("no", "yes"), target="ill", curves={"age": 0.05, "crp": CRP}
)


def patients(n=400, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, n).round(1)
    crp = np.exp(rng.normal(2 + (age - 60) / 20, 1)).round(2)
    return pd.DataFrame({"sex": rng.choice(["f", "m"], n), "age": age, "crp": crp})


def by_hand(rows):
    return (-4 + 0.5 * (rows["sex"] == "m") + 0.05 * rows["age"] + np.interp(rows["crp"], *CRP)).to_numpy()


def test_a_published_score_is_its_formula_for_any_number_in_any_spelling():
    rows = patients().assign(age=np.linspace(-50, 500, 400))
    assert_allclose(SCORE(rows), by_hand(rows), atol=1e-12)
    assert_allclose(SCORE({"sex": "m", "age": "61 years", "crp": "5"}), -4 + 0.5 + 3.05 + 0.4)
    assert list(SCORE.terms) == [("sex",)]
    assert SCORE.intercept == -4
    assert_allclose(SCORE.curves["crp"](np.array([-5, 55, 1e9]))[:, 0], [0, 1.15, 1.5])
    assert "2 curves" in repr(SCORE)
    with pytest.raises(pgd.InputError, match="missing cells or no column for 'age'"):
        SCORE({"sex": "m", "crp": 3})


def test_an_infinity_gives_no_nan():
    f = pgd.DiscriminationFunction({}, {}, curves={"a": 1.0, "b": 2.0})
    rows = pd.DataFrame({"a": [np.inf, np.inf, -np.inf], "b": [0, -np.inf, 1e308]})
    assert pgd.MarkovClassifier(f).predict_proba(rows)[1].tolist() == [1, 0, 1]


def test_curves_follow_the_algebra():
    rows = patients(30)
    other = pgd.DiscriminationFunction({}, {}, 1, classes=("yes", "no"), curves={"crp": ([5, 20], [0, 1]), "age": -0.1})
    of_other = -(1 + np.interp(rows["crp"], [5, 20], [0, 1]) - 0.1 * rows["age"])
    expected = by_hand(rows)
    assert_allclose((2 * SCORE + other - 1)(rows), 2 * expected + of_other - 1)
    assert_allclose((SCORE - SCORE / 4)(rows), 0.75 * expected)
    assert_allclose(SCORE.contrast("no", "yes")(rows), -expected)
    assert_allclose((3 * SCORE.contrast("no", "yes"))(rows), -3 * expected)
    assert_allclose(SCORE.difference("age", {"age": 50})(rows), 0.05 * (rows["age"] - 50))
    assert_allclose(SCORE.difference("sex")(rows), 0.5 * (rows["sex"] == "m"))
    assert_allclose(SCORE.difference("age").difference("crp")(rows), 0, atol=1e-12)

    bins = {"age": pd.IntervalIndex.from_breaks([-np.inf, 65, np.inf], closed="left")}
    step = pgd.DiscriminationFunction(bins, {("age",): [0, 2]}, classes=("no", "yes"))
    for total in (SCORE + step, step + SCORE):
        assert_allclose(total(rows), expected + 2 * (rows["age"] >= 65))
    again = pgd.DiscriminationFunction(SCORE.state_names, SCORE.terms, SCORE.intercept, curves=SCORE.curves)
    assert_allclose(again(rows), expected)


def test_three_classes():
    curves = {"x": [0, 1, -2], "z": ([0, 1], [[0, 0, 0], [0, 3, 1]])}
    f = pgd.DiscriminationFunction({}, {}, [0, 0.5, 0], classes=list("abc"), curves=curves)
    assert_allclose(f({"x": 2, "z": 0.5}), [[0, 4, -3.5]])
    assert_allclose(f.contrast("c", "b")({"x": 2, "z": 0.5}), -7.5)


@pytest.mark.parametrize("curve", ["steep", np.nan, [1, 2], ([1, 0], [0, 1]), ([0, 1], [0]), ([0], [1]), None])
def test_a_bad_curve_is_refused(curve):
    with pytest.raises(pgd.InputError, match="The curve of 'x' must be a slope, or"):
        pgd.DiscriminationFunction({}, {}, curves={"x": curve})


def test_a_fit_keeps_f_and_a_missing_number_is_a_mean_over_the_training_numbers(tmp_path):
    rows = patients(3000)
    model = pgd.fit_fixed_discrimination(SCORE, rows)
    assert (model.report.converged, model.report.n_rows) == (True, 3000)
    new_rows = patients(seed=1)
    assert_allclose(model.predict_proba(new_rows)["yes"], expit(by_hand(new_rows)), atol=1e-12)
    assert_allclose(model.predict_proba({})["yes"], expit(by_hand(rows)).mean(), atol=0.005)

    # The true answer without crp, by integrating over its distribution given the age.
    ages = np.array([40.0, 55.0, 62.5, 75.0])
    normal = np.random.default_rng(0).normal(size=20_000)
    crps = np.exp(2 + (ages[:, None] - 60) / 20 + normal)
    expected = expit(-4 + 0.05 * ages[:, None] + np.interp(crps, *CRP)).mean(axis=1)
    assert_allclose(model.predict_proba(pd.DataFrame({"sex": "f", "age": ages}))["yes"], expected, atol=0.02)

    pgd.save(model, tmp_path / "model.json")
    with_gaps = new_rows.mask(np.random.default_rng(0).random(new_rows.shape) < 0.3)
    for copy in (pgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(copy.predict_proba(with_gaps), model.predict_proba(with_gaps), atol=1e-14)
    assert all(len(repr(bin.left)) <= 6 for bin in model.discrimination.state_names["age"])


def test_a_bin_alone_is_the_mean_of_its_numbers():
    """Summing a number out must agree with observing it: that is what makes the model one distribution."""
    rows = patients(2000)[["age"]]
    model = pgd.fit_fixed_discrimination(pgd.DiscriminationFunction({}, {}, -12, curves={"age": 0.2}), rows)
    bins = pd.cut(rows["age"], pd.IntervalIndex(model.discrimination.state_names["age"]))
    by_bin = model.predict_proba(rows)[1].groupby(bins, observed=True).mean()
    assert_allclose(model.predict_proba(pd.DataFrame({"age": list(by_bin.index)}))[1], by_bin, atol=2e-3)


def test_uncertain_findings_and_raw_numbers_share_a_column():
    model = pgd.fit_fixed_discrimination(SCORE, patients())
    cells = [61.5, "<40", None, "70 years"]
    together = model.predict_proba(pd.DataFrame({"age": cells, "crp": 12.0}))
    alone = pd.concat([model.predict_proba({"age": cell, "crp": 12.0}) for cell in cells])
    assert_allclose(together, alone, atol=1e-12)
    assert together["yes"][1] < together["yes"][0] < together["yes"][3]


def test_a_fit_takes_missing_values_and_weights_and_refuses_chunks():
    rows = patients()
    with_gaps = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    model = pgd.fit_fixed_discrimination(SCORE, with_gaps, sample_weight=np.arange(400) % 3)
    assert_allclose(model.predict_proba(rows)["yes"], expit(by_hand(rows)), atol=1e-12)
    again = pgd.fit_fixed_discrimination(model, [rows[:200], rows[200:]])
    assert_allclose(again.predict_proba(rows)["yes"], expit(by_hand(rows)), atol=1e-12)
    with pytest.raises(pgd.InputTypeError, match="Pass one DataFrame"):
        pgd.fit_fixed_discrimination(SCORE, [rows[:200], rows[200:]])
    with pytest.raises(pgd.InputError, match="no number for 'crp'"):
        pgd.fit_fixed_discrimination(SCORE, rows.drop(columns="crp"))


@given(rngs)
def test_interpolation_meets_a_polynomial_everywhere_and_a_logarithm_in_its_range(rng):
    coefficients = rng.normal(size=rng.integers(1, 5))
    low = 10 ** rng.uniform(-3, 1)
    high = low + 10 ** rng.uniform(0, 1)
    polynomial = polynomial_of(lambda x: np.polyval(coefficients, x)[:, None], low, high, 1e-9)
    far = np.linspace(-100, 100, 21)
    assert_allclose(polynomial(far)[:, 0], np.polyval(coefficients, far), rtol=1e-6, atol=1e-6)

    def logarithm(x):
        return np.log(np.where(x > 0, x, np.nan))[:, None]

    assert polynomial_of(logarithm, low, high, 1e-10) is None
    curve = curve_of(logarithm, low, high, 1e-10)
    points = np.geomspace(low / 2, high + 20 * (high - low), 500)
    assert_allclose(curve(points), logarithm(points), atol=2e-10)
    assert np.isfinite(curve(np.array([-np.inf, 0.0, np.inf]))).all()


def test_a_fitted_function_plus_steps_on_the_same_number():
    rows = pd.DataFrame({"age": np.linspace(20, 90, 200)})
    line = pgd.DiscriminationFunction({}, {}, -3, curves={"age": 0.05})
    fitted = pgd.fit_fixed_discrimination(line, rows).discrimination
    bins = [pd.Interval(-np.inf, 65, "left"), pd.Interval(65, np.inf, "left")]
    step = pgd.DiscriminationFunction({"age": bins}, {("age",): [0, 1]})
    assert (fitted + step)(rows) == pytest.approx(0.05 * rows["age"] - 3 + (rows["age"] >= 65))


def test_a_counterfactual_keeps_a_count_whole():
    f = pgd.DiscriminationFunction({}, {}, -1.23, curves={"vessels": 1.0})
    model = pgd.fit_fixed_discrimination(f, pd.DataFrame({"vessels": np.arange(200) % 4}))
    assert pgd.counterfactual(model, {"vessels": [0]}).rows["vessels"].tolist() == [2]
