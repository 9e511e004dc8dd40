"""A diagnosis with curves and densities, against closed forms and ``predict_proba``."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.number_models import SCORE, fitted_score, lab_model, lab_posterior, patients

LABS = [0.05, 0.95, 1.05, 1.95, 3.5]
ERROR = 100
KIDNEY_PRICE = 3


def saving_of_kidney(under_class, lab):
    joint = lab_posterior(under_class, lab)
    return ERROR * (joint.sum(axis=0).min() - joint.min(axis=1).sum())


@pytest.mark.parametrize("under_class", [False, True])
def test_faults_have_their_closed_form(under_class):
    diagnosis = pgd.Diagnosis(lab_model(under_class), ["ill", "kidney"])
    probabilities = diagnosis.predict_proba(pd.DataFrame({"lab": LABS}))
    joints = np.array([lab_posterior(under_class, lab) for lab in LABS])
    assert_allclose(probabilities["ill"], joints.sum(axis=1))
    assert_allclose(probabilities["kidney"], joints.sum(axis=2))


@pytest.mark.parametrize("under_class", [False, True])
def test_a_plan_follows_the_raw_result(under_class):
    diagnosis = pgd.Diagnosis(lab_model(under_class), tests={"lab": 0.1, "kidney": KIDNEY_PRICE}, errors=ERROR)
    plan = pickle.loads(pickle.dumps(diagnosis.plan()))
    assert plan.next_test() == "lab"

    labs = np.linspace(-1, 3.8, 13)
    savings = np.array([saving_of_kidney(under_class, lab) for lab in labs])
    from_a_number = diagnosis.plan({"lab": 1.5})
    for lab, saving in zip(labs, savings, strict=True):
        row = {"lab": lab}
        assert_allclose(diagnosis.next_tests(row)["saving"]["kidney"], saving, atol=1e-9)
        risk = ERROR * lab_posterior(under_class, lab).sum(axis=0).min()
        assert_allclose(diagnosis.plan(row).expected_cost, risk - max(0, saving - KIDNEY_PRICE))
        assert plan.next_test(row) == from_a_number.next_test(row) == ("kidney" if saving > KIDNEY_PRICE else None)
    assert from_a_number.next_test() == "lab"

    cases = pd.DataFrame({"lab": labs, "kidney": "poor"})
    followed = diagnosis.simulate(cases)
    assert followed["tests"].tolist() == [["lab", "kidney"] if pays else ["lab"] for pays in savings > KIDNEY_PRICE]
    cases.loc[savings <= KIDNEY_PRICE, "kidney"] = None
    assert followed["ill"].tolist() == list(lab_model(under_class).predict(cases))


def test_curves_count_in_predictions_simulations_and_reports():
    model = fitted_score()
    rows = patients(15, seed=1)
    diagnosis = pgd.Diagnosis(model, tests={"age": 1, "crp": 2, "sex": 0.5}, errors=ERROR)
    assert_allclose(diagnosis.predict_proba(rows)["ill"], model.predict_proba(rows))

    followed = diagnosis.simulate(rows, known=["age"])
    is_seen = [[name == "age" or name in tests for name in rows] for tests in followed["tests"]]
    assert followed["ill"].tolist() == list(model.predict(rows.where(np.array(is_seen))))

    report = diagnosis.report({"age": 61.5})
    facts = report.to_dict()
    assert facts["findings"] == [{"variable": "age", "value": 61.5}]
    first = facts["faults"][0]
    assert_allclose(first["probability"], model.predict_proba({"age": 61.5})[first["state"]])
    assert "testing 'crp' assumes" in " ".join(str(report).split())


def test_a_curve_with_one_bin_is_no_test():
    diagnosis = pgd.Diagnosis(pgd.MarkovClassifier(SCORE), errors=ERROR)
    for question in (diagnosis.next_tests, diagnosis.plan, diagnosis.report):
        with pytest.raises(pgd.InputError, match=r"'age'.*fit_fixed_discrimination"):
            question({"crp": 3.0})
    assert diagnosis.plan({"age": 70, "crp": 3.0}).next_test({"age": 70, "crp": 3.0}) == "sex"
