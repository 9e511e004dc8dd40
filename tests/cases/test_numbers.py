"""The questions about a case on curves and densities, against ``predict_proba``, closed forms and dense grids."""

import json
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logit

import pgm_discrim as pgd
from pgm_discrim.core.curve_terms import with_curves
from pgm_discrim.core.function import as_function
from pgm_discrim.rows.curves import Curve
from tests.number_models import CRP, LAB_CUTS, SCORE, fitted_score, lab_model, lab_posterior, patients


def with_gaps(rows, share=0.3):
    return rows.mask(np.random.default_rng(0).random(rows.shape) < share)


def grid_of(columns):
    return pd.DataFrame(product(*columns.values()), columns=list(columns))


def dense_values(model, n=81):
    """For each predictor of a ``wavy_model``, its states or numbers all over its training range."""
    ranges = model.coded.domain.reading.ranges
    states = model.discrimination.state_names
    values = {name: np.linspace(*ranges[name][:2], n) if name in ranges else states[name] for name in states}
    return values | {"x": np.union1d(values["x"], [2.5, 3.9999, 4, 5, 7.5])}  # The corners, and both sides of the step.


def wavy_model(seed, n_classes):
    """Curves that turn inside their bins: one of lines, with steps that depend on a category, and one cubic."""
    rng = np.random.default_rng(seed)
    tail = (n_classes,) if n_classes > 2 else ()
    states = {"s": ["a", "b"], "x": pd.IntervalIndex.from_breaks([-np.inf, 4, np.inf], closed="left").tolist()}
    cubic = Curve(np.array([0.0, 1.0]), rng.normal(size=(4, 1, n_classes)) * np.array([0.2, 0.3, 1, 0])[:, None, None])
    curves = {"x": ([0, 2.5, 5, 7.5, 10], rng.normal(size=(5, *tail))), "z": cubic}
    terms = {("s", "x"): rng.normal(size=(2, 2, *tail))}
    f = pgd.DiscriminationFunction(states, terms, classes=range(n_classes), curves=curves)
    rows = pd.DataFrame({"s": rng.choice(["a", "b"], 60), "x": rng.uniform(0, 10, 60), "z": rng.uniform(-2, 2, 60)})
    return pgd.fit_fixed_discrimination(f, rows.round(2)), with_gaps(rows.round(2)[:8], 0.15)


def test_contributions_add_up_to_the_prediction():
    rows = with_gaps(patients(20, seed=1))
    for model in (fitted_score(), pgd.MarkovClassifier(SCORE)):
        shares = pgd.explain(model, rows)
        assert_allclose(shares.sum(axis=1) + shares.attrs["base_value"], logit(model.predict_proba(rows)["yes"]))
    assert_allclose(shares["age"], 0.05 * rows["age"].fillna(0), atol=1e-12)


@pytest.mark.parametrize("under_class", [False, True])
def test_a_density_is_shared_by_the_definition(under_class):
    model = lab_model(under_class)
    prior, lab, cough, both = (
        model.predict_proba(row)["yes"].item()
        for row in ({"lab": None}, {"lab": 1.9}, {"cough": "yes"}, {"lab": 1.9, "cough": "yes"})
    )
    assert_allclose(lab, lab_posterior(under_class, 1.9)[:, 1].sum())
    shares = pgd.explain(model, {"lab": 1.9, "cough": "yes"}, scale="probability")
    assert_allclose(shares["lab"], (lab - prior + both - cough) / 2)


def test_against_a_background_a_curve_gets_its_own_rise():
    rows = patients(10, seed=1)
    background = with_gaps(patients(50, seed=2))
    for subject in (SCORE, fitted_score()):
        shares = pgd.explain(subject, rows, background)
        assert_allclose(shares["age"], 0.05 * (rows["age"] - background["age"].mean()))
        assert_allclose(
            shares["crp"], np.interp(rows["crp"], *CRP) - np.interp(background["crp"].dropna(), *CRP).mean()
        )
        assert_allclose(shares.sum(axis=1) + shares.attrs["base_value"], SCORE(rows))
        assert_allclose(pgd.explain(subject, rows, background, positive="no"), -shares)

    row = {"kidney": "good", "lab": 1.0, "cough": "no"}
    with pytest.raises(pgd.InputError, match="Leave out background="):
        pgd.explain(lab_model(True), row, row)


def test_a_curve_survives_the_splitting_of_a_large_term():
    names = tuple("abcdefg")
    f = pgd.DiscriminationFunction({name: [0, 1] for name in names}, {names: np.ones((2,) * 7)}, curves={"x": 2.0})
    row = dict.fromkeys(names, 0)
    assert_allclose(pgd.explain(f, row | {"x": 5.0}, row | {"x": 1.0})["x"], 8)


@pytest.mark.parametrize("under_class", [False, True])
def test_an_observed_number_counts_exactly_in_what_other_tests_are_worth(under_class):
    model = lab_model(under_class)
    for lab in (0.1, 0.9, 1.1, 1.9):
        joint = lab_posterior(under_class, lab)
        apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        nats = pgd.value_of_information(model, {"lab": lab})
        assert_allclose(nats[["kidney", "lab"]].iloc[0], [(joint * np.log(joint / apart)).sum(), 0])
        stands = joint.argmax(axis=1) == joint.sum(axis=0).argmax()
        assert_allclose(pgd.same_decision_probability(model, {"lab": lab}, ["kidney"]), joint.sum(axis=1) @ stands)


def test_a_decision_that_is_settled_on_the_bins_may_not_be_on_the_numbers():
    f = pgd.DiscriminationFunction({"s": [0, 1]}, {("s",): [-3, -1]}, curves={"x": 1.0})
    assert 0 < pgd.same_decision_probability(pgd.MarkovClassifier(f), {"x": 2.0}).item() < 1


def test_a_curve_with_one_bin_is_neither_valued_nor_filled():
    model = pgd.MarkovClassifier(SCORE)
    row = {"sex": "m", "crp": 3.0}
    for question in (pgd.value_of_information, pgd.same_decision_probability):
        with pytest.raises(pgd.InputError, match=r"'age'.*fit_fixed_discrimination"):
            question(model, row)
    with pytest.raises(pgd.InputError, match=r"'age'.*fit_fixed_discrimination"):
        model.impute(row, as_numbers=True)
    assert pgd.value_of_information(model, {"age": 60, "crp": 3.0})["sex"].item() > 0
    report = pgd.case_report(model, row).to_dict()
    assert report["next_tests"] is None
    assert "fit_fixed_discrimination" in report["notes"][0]


def test_imputation_heeds_the_raw_number_and_leaves_it():
    labs = [0.05, 0.95, 1.05, 1.95]
    for under_class in (False, True):
        filled = lab_model(under_class).impute(pd.DataFrame({"lab": labs}))
        is_poor = [lab_posterior(under_class, lab)[1].sum() > 0.5 for lab in labs]
        assert is_poor[2:] == [False, True]
        assert (filled["kidney"] == "poor").tolist() == is_poor
        assert filled["lab"].tolist() == labs


@pytest.mark.parametrize(("seed", "n_classes"), [(0, 2), (1, 2), (2, 3), (3, 3)])
def test_a_reason_holds_for_every_number_and_has_none_to_spare(seed, n_classes):
    model, rows = wavy_model(seed, n_classes)
    values = dense_values(model)
    reasons = pgd.sufficient_reason(model, rows)
    assert reasons.decision.tolist() == list(model.predict(rows))

    def settles(r, kept):
        fillings = grid_of(values | {name: [rows[name][r]] for name in kept})
        return (model.predict(fillings) == reasons.decision[r]).all()

    for r in rows.index:
        assert reasons.settled[r] == settles(r, rows.loc[r].dropna().index)
        if reasons.settled[r]:
            reason = set(reasons.cells.columns[reasons.cells.loc[r]])
            assert settles(r, reason)
            assert not any(settles(r, reason - {name}) for name in reason)


def test_without_a_range_a_line_is_in_every_reason():
    rows = pd.DataFrame({"sex": ["f", "m", "f"], "age": [90, 65, 10], "crp": [0, 0, 50]})
    assert pgd.sufficient_reason(SCORE, rows).cells.to_numpy().tolist() == [[0, 1, 0], [0, 1, 1], [0, 1, 0]]
    assert not pgd.sufficient_reason(pgd.MarkovClassifier(SCORE), {"sex": "f", "crp": 0}).settled.item()
    with pytest.warns(UserWarning, match="could only be bounded"):
        assert pgd.sufficient_reason(SCORE, {"sex": "f", "age": np.inf, "crp": 0}).cells["age"].item()


def test_reasons_with_uncertain_numbers_and_thresholds_are_true():
    reasons = pgd.sufficient_reason(fitted_score(), pd.DataFrame({"age": ["<38", "<70"]}))
    assert reasons.settled.tolist() == [True, False]
    assert reasons.cells["age"].tolist() == [True, False]

    model, rows = wavy_model(2, 3)
    rule = {"threshold": 0.3, "positive": 1}
    with pytest.warns(UserWarning, match="could only be bounded"):
        reasons = pgd.sufficient_reason(model, rows, **rule)
    for r in rows.index[reasons.settled]:
        kept = {name: [rows[name][r]] for name in rows if reasons.cells[name][r]}
        assert (model.predict(grid_of(dense_values(model) | kept), **rule) == reasons.decision[r]).all()


def test_a_density_under_the_class_is_never_freed():
    rows = pd.DataFrame({"kidney": "good", "cough": "no", "lab": [-3.0, None]})
    reasons = pgd.sufficient_reason(lab_model(True), rows)
    assert reasons.settled.tolist() == [True, False]
    assert reasons.cells.to_numpy().tolist() == [[0, 1, 0], [0, 0, 0]]
    assert not pgd.sufficient_reason(lab_model(False), rows).cells["lab"].any()


def test_a_change_to_a_bare_function_is_the_nearest_round_number():
    rows = pd.DataFrame({"sex": "f", "age": [60, 95, 60], "crp": [1.3, 1.3, 1.3]})
    # The decision changes at (4 − 0.104) / 0.05 = 77.92.
    changes = pgd.counterfactual(SCORE, rows, fixed=["crp"])
    assert changes.rows["age"].tolist() == [78, 77.9, 78]
    assert changes.decision.tolist() == ["yes", "no", "yes"]
    assert changes.proved.all()

    both = pgd.counterfactual(SCORE, {"sex": "f", "age": 45, "crp": "2 mg/L"}, fixed=["age"])
    assert both.rows.iloc[0].tolist() == ["m", 45, 67.9]
    never = pgd.counterfactual(SCORE, {"sex": "f", "age": 20, "crp": 2}, fixed=["age"])
    assert never.n_changed.isna().item()
    assert never.proved.item()
    assert pgd.counterfactual(SCORE, rows, to="no", fixed=["crp"]).n_changed.tolist() == [0, 1, 0]
    assert pgd.counterfactual(SCORE, rows[:0]).rows.empty


@pytest.mark.parametrize(
    ("slope", "intercept", "own", "expected"),
    [(1.0, 0.0, 0.0, 0.01), (1.0, 0.0, 7.0, -0.01), (1e-9, -5.55, 0.0, 5.56e9), (-1e6, -1.234, 0.0, -1.24e-6)],
)
def test_a_changed_number_is_round_on_any_scale(slope, intercept, own, expected):
    f = pgd.DiscriminationFunction({}, {}, intercept, curves={"x": slope})
    assert pgd.counterfactual(f, {"x": own}).rows["x"].item() == expected


@pytest.mark.parametrize(
    ("seed", "n_classes", "to", "rule"),
    [(0, 2, None, {}), (1, 2, None, {"threshold": 0.9}), (2, 3, None, {}), (3, 3, 1, {})],
)
def test_a_change_is_real_fewest_and_nearest(seed, n_classes, to, rule):
    model, rows = wavy_model(seed, n_classes)
    rule = rule and rule | {"positive": 1}
    values = dense_values(model)
    decisions = np.asarray(model.predict(rows, **rule))
    changes = pgd.counterfactual(model, rows, to=to, **rule)
    new_decisions = np.asarray(model.predict(changes.rows, **rule))

    def reaching(r, freed):
        trials = grid_of({name: values[name] if name in freed else [rows[name][r]] for name in rows})
        decided = np.asarray(model.predict(trials, **rule))
        return trials[decided != decisions[r] if to is None else decided == to]

    for r in rows.index:
        observed = rows.loc[r].dropna().index
        sets = (freed for size in range(len(observed) + 1) for freed in combinations(observed, size))
        fewest = next((len(freed) for freed in sets if len(reaching(r, freed))), None)
        changed = [name for name in observed if changes.rows[name][r] != rows[name][r]]
        assert changes.proved[r] or to is not None
        if fewest is None:
            assert changes.decision[r] is None
            continue
        assert changes.n_changed[r] == len(changed) == fewest
        assert new_decisions[r] == changes.decision[r]
        for name in set(changed) - {"s"}:
            number = changes.rows[name][r]
            assert number == round(number, 3)
            assert values[name][0] <= number <= values[name][-1]
            if fewest == 1:
                nearest = (reaching(r, [name])[name] - rows[name][r]).abs().min()
                assert abs(number - rows[name][r]) <= nearest + 0.01


@pytest.mark.parametrize("under_class", [False, True])
def test_a_density_changes_to_where_the_closed_form_turns(under_class):
    labs = np.linspace(0, 4, 401)
    first = next(lab for lab in labs if lab_posterior(under_class, lab)[:, 1].sum() > 0.5)
    changes = pgd.counterfactual(lab_model(under_class), {"lab": 0.3})
    assert changes.rows["lab"].item() == round(first, 2)
    assert changes.proved.item()


def test_a_cell_that_names_a_bin_changes_to_a_number():
    model = fitted_score()
    row = {"sex": "f", "age": model.discrimination.state_names["age"][5], "crp": 1.3}
    assert pgd.counterfactual(model, row, fixed=["crp"]).rows["age"].item() == 78


def test_a_state_for_a_missing_value_stands_beside_the_curve():
    states = {"x": [pd.Interval(-np.inf, np.inf, closed="left"), "missing"]}
    steps = pgd.DiscriminationFunction(states, {("x",): [1, -1]}).coded
    steps = replace(steps, domain=steps.domain.knowing(informative=("x",), ranges={"x": (0.0, 10.0, 1.0)}))
    f = as_function(with_curves(steps, {"x": Curve.line(np.array([0.0, 0.1]))}))
    model = pgd.MarkovClassifier(f)
    rows = pd.DataFrame({"x": [5.0, np.nan]})
    assert pgd.sufficient_reason(model, rows).cells["x"].all()
    changes = pgd.counterfactual(model, rows)
    assert_allclose(changes.rows["x"], [np.nan, 0])
    assert list(model.predict(changes.rows)) == changes.decision.tolist() == [-1, 1]
    assert_allclose(pgd.explain(model, rows, rows)["x"], [1.25, -1.25])


def test_a_report_names_numbers():
    model = fitted_score()
    row = {"sex": "f", "age": 61.5, "crp": 1.3}
    report = pgd.case_report(model, row, fixed=["crp"])
    facts = json.loads(json.dumps(report.to_dict()))
    assert facts["change"]["cells"] == [{"variable": "age", "to": 78}]
    assert_allclose(facts["change"]["probability"], model.predict_proba(row | {"age": 78})["yes"])
    text = " ".join(str(report).split())
    assert "age from 61.5 to 78." in text
    assert "The reason: age = 61.5" in text
    assert "read only as its bin" in " ".join(pgd.case_report(model, {"crp": 1.3}).to_dict()["notes"])


def test_a_number_in_conflict_is_given_the_probability_of_its_bin():
    conflict = pgd.case_report(lab_model(False), {"kidney": "poor", "lab": -1.5}).to_dict()["conflict"]
    densities = stats.norm.pdf(-1.5, [0, 2])
    masses = stats.norm.cdf(LAB_CUTS[0], [0, 2])
    assert_allclose(conflict["nats"], np.log(densities @ [0.6, 0.4] / densities[1]))
    assert conflict["variable"] == "lab"
    assert_allclose([conflict["alone"], conflict["given_others"]], [masses @ [0.6, 0.4], masses[1]])
