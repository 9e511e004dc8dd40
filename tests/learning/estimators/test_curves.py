"""The default estimator on raw numbers: smooth risks, and monotone ones."""

import pickle
from decimal import Decimal
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pgm_discrim as pgd


def true_log_odds(X):
    return 0.06 * (X["age"] - 60) + 1.2 * np.abs(X["sodium"] - 140) / 4 - 1 + 0.8 * (X["sex"] == "m")


@cache
def patients(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, n).round(1)
    X = pd.DataFrame(
        {
            "age": age,
            "sodium": rng.normal(140, 4, n).round(1),
            "crp": np.exp(rng.normal((age - 60) / 20, 1)).round(2),
            "sex": rng.choice(["f", "m"], n),
            "stage": rng.integers(1, 5, n),
        }
    )
    return X, pd.Series(np.where(rng.random(n) < expit(true_log_odds(X)), "yes", "no"), name="ill")


def fit(X, y, **options):
    return pgd.FixedDiscriminationClassifier(random_state=0, **options).fit(X, y)


@cache
def default():
    return fit(*patients())


def cuts_of(estimator, name):
    return np.array([state.left for state in estimator.model_.discrimination.state_names[name][1:]])


def risks(estimator, row, name, numbers):
    rows = pd.DataFrame([row] * len(numbers)).assign(**{name: numbers})
    return estimator.predict_proba(rows)[:, 1]


ROW = {"age": 61.0, "sodium": 141.0, "crp": 1.0, "sex": "m", "stage": 2}


def test_the_risk_closes_on_the_true_one_as_the_rows_grow():
    X, _ = patients(seed=1)
    truth = expit(true_log_odds(X))
    few, many = (np.abs(fit(*patients(n)).predict_proba(X)[:, 1] - truth).mean() for n in (1500, 30_000))
    assert many < few / 2


def test_curves_come_closer_to_the_true_risk_than_steps():
    X, _ = patients(seed=1)
    truth = expit(true_log_odds(X))
    with_curves = np.abs(default().predict_proba(X)[:, 1] - truth).mean()
    with_steps = np.abs(fit(*patients(), n_bins=6).predict_proba(X)[:, 1] - truth).mean()
    assert with_curves < 0.7 * with_steps
    assert default().selection_["curves"] == ["age", "sodium", "crp"]
    assert default().selection_["steps"] == []


@pytest.mark.parametrize("name", ["age", "sodium", "crp"])
def test_a_complete_rows_risk_has_no_step_at_a_cut(name):
    cuts = cuts_of(default(), name)
    below = risks(default(), ROW, name, np.nextafter(cuts, -np.inf))
    assert risks(default(), ROW, name, cuts) == pytest.approx(below, abs=1e-9)


def test_cuts_and_knots_are_round():
    knots = [curve.knots for curve in default().model_.discrimination.curves.values()]
    numbers = np.concatenate([*knots, *(cuts_of(default(), name) for name in ("age", "sodium", "crp"))])
    assert max(len(repr(number)) for number in numbers.tolist()) <= 6


def test_a_missing_number_is_summed_out_between_its_extremes():
    over_ages = risks(default(), ROW, "age", np.linspace(25, 95, 50))
    (without_age,) = risks(default(), ROW, "age", [np.nan])
    assert np.quantile(over_ages, 0.2) < without_age < np.quantile(over_ages, 0.8)


def test_an_interaction_that_clearly_helps_is_kept_and_named():
    X, _ = patients()
    y = np.where((X["age"] > 60) == (X["sex"] == "m"), "yes", "no")
    estimator = fit(X[["age", "sex"]], y)
    assert estimator.selection_["steps"] == ["age"]
    assert estimator.score(X[["age", "sex"]], y) > 0.9


def test_a_column_named_in_bins_keeps_steps():
    estimator = fit(*patients(), bins={"age": [50, 70]})
    assert estimator.selection_["curves"] == ["sodium", "crp"]
    assert np.ptp(risks(estimator, ROW, "age", [50.0, 60.0, 69.9])) == 0


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_monotone_holds_against_the_data(direction, sign):
    estimator = fit(*patients(), monotone={"sodium": direction, "stage": direction})
    assert (sign * np.diff(risks(estimator, ROW, "sodium", np.linspace(120, 160, 400))) >= -1e-12).all()
    assert (sign * np.diff(risks(estimator, ROW, "stage", [1, 2, 3, 4])) >= -1e-12).all()
    assert np.ptp(np.sign(np.diff(risks(default(), ROW, "sodium", [132.0, 140.0, 148.0])))) == 2


def test_check_monotone_proves_it():
    estimator = fit(*patients(), monotone={"sodium": "increasing"})
    assert pgd.check_monotone(estimator, {"sodium": "increasing"}).loc["sodium", "holds"]
    assert not pgd.check_monotone(default(), {"sodium": "increasing"}).loc["sodium", "holds"]


def test_a_dag_keeps_its_arcs_beside_monotone_curves():
    X, y = patients()
    arcs = [("ill", "age"), ("ill", "sodium"), ("age", "crp"), ("ill", "sex"), ("sex", "stage")]
    estimator = fit(X, y, structure=nx.DiGraph(arcs), monotone={"sodium": "increasing"})
    assert estimator.selection_["curves"] == ["age", "sodium"]
    assert set(estimator.model_.to_bayesian_network().edges) == set(arcs)
    assert (np.diff(risks(estimator, ROW, "sodium", np.linspace(120, 160, 400))) >= -1e-9).all()


def test_three_classes_and_missing_training_values():
    X, _ = patients()
    noisy_age = X["age"] + np.random.default_rng(2).logistic(0, 4, len(X))
    y = pd.cut(noisy_age, [-np.inf, 52, 68, np.inf], labels=["a", "b", "c"]).astype(str)
    estimator = fit(X.mask(np.random.default_rng(3).random(X.shape) < 0.3), y)
    rows = pd.DataFrame([ROW] * 3).assign(age=[35.0, 60.0, 85.0])
    assert estimator.predict(rows).tolist() == ["a", "b", "c"]


@pytest.mark.parametrize("cell", [Decimal("61.5"), "61.5", " 6.15e1", np.float32(61.5)], ids=repr)
def test_a_number_counts_as_itself_in_any_form(cell):
    assert risks(default(), ROW, "age", [cell]) == pytest.approx(risks(default(), ROW, "age", [61.5]), abs=1e-12)


def test_an_infinity_gives_a_probability():
    probabilities = risks(default(), ROW, "age", [-np.inf, np.inf])
    assert 0 < probabilities[0] < probabilities[1] < 1


def test_saved_and_pickled_estimators_answer_the_same(tmp_path):
    X, y = patients()
    estimator = fit(X, y, monotone={"age": "increasing"})
    rows = X[:50].mask(np.random.default_rng(0).random((50, 5)) < 0.3)
    pgd.save(estimator, tmp_path / "model.json")
    for opened in (pgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(estimator))):
        assert opened.predict_proba(rows) == pytest.approx(estimator.predict_proba(rows), abs=1e-12)
        assert opened.monotone == {"age": "increasing"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"sex": "increasing"}}, "no numbers"),
        ({"monotone": {"agee": "increasing"}}, "Did you mean 'age'"),
        ({"monotone": {"age": "up"}}, "increasing"),
        ({"monotone": ["age"]}, "must be {column"),
        ({"monotone": {"age": "increasing"}, "estimator": "generative"}, "needs the default way"),
    ],
)
def test_bad_monotone_is_refused(options, message):
    with pytest.raises((pgd.InputError, TypeError), match=message):
        fit(*patients(), **options)


def test_monotone_is_refused_with_three_classes():
    X, _ = patients()
    with pytest.raises(pgd.InputError, match="two classes"):
        fit(X, np.arange(len(X)) % 3, monotone={"age": "increasing"})


def test_the_boosted_estimator_follows_a_number_within_its_bins():
    X, y = patients(400)
    boosted = pgd.BoostedDiscriminationClassifier(random_state=0, max_cells=2000).fit(X, y)
    cuts = cuts_of(boosted, "age")
    low, high = cuts[len(cuts) // 2 :][:2]
    within_one_bin = risks(boosted, ROW, "age", np.linspace(low, high, 5, endpoint=False))
    (of_the_bin,) = risks(boosted, ROW, "age", [pd.Interval(low, high, "left")])
    assert (np.diff(within_one_bin) > 0).all()
    assert within_one_bin[0] < of_the_bin < within_one_bin[-1]


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e-20, 1e20, 1e305])
def test_numbers_of_any_size_are_learnt(scale):
    x = np.random.default_rng(0).normal(size=300)
    X = pd.DataFrame({"x": scale * x})
    assert fit(X, x > 0).score(X, x > 0) > 0.9
