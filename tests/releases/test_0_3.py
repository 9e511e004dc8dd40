"""What release 0.3.0 saved, pickled and wrote still opens. The files in ``data/release_0_3`` are fixed for good."""

import json
import lzma
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.diagnosis.planning.policy import Policy
from tests.releases.test_0_1_and_0_2 import DATA, assert_classes_are_found, assert_contains, holds_frames

FOLDER = DATA / "release_0_3"
EXPECTED = json.loads(lzma.decompress((FOLDER / "expected.json.xz").read_bytes()))
MODELS = ["function", "network_model", "summed_model", "hidden_model", "estimator", "informative", "aode", "boosted"]

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")


def unpickled(name):
    return pickle.loads(lzma.decompress((FOLDER / f"{name}.pickle.xz").read_bytes()))


def assert_has_cpds(cpds, expected):
    assert {cpd.variable for cpd in cpds} == set(expected)
    for cpd in cpds:
        assert_allclose(cpd.values.ravel(), expected[cpd.variable], atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_as_it_did_and_can_be_stored_again(name, tmp_path):
    rows = pd.DataFrame(EXPECTED[name]["rows"])
    for stored in (unpickled(name), pgd.load(FOLDER / f"{name}.json.gz")):
        pgd.save(stored, tmp_path / "saved.json")
        for model in (stored, pickle.loads(pickle.dumps(stored)), pgd.load(tmp_path / "saved.json")):
            answers = model(rows) if name == "function" else model.predict_proba(rows)
            assert_allclose(answers, EXPECTED[name]["answers"], atol=1e-12)


@holds_frames
def test_a_marginalizing_classifier_answers_as_it_did():
    stored = unpickled("marginalizing")
    rows = pd.DataFrame(EXPECTED["marginalizing"]["rows"])
    for classifier in (stored, pickle.loads(pickle.dumps(stored))):
        assert_allclose(classifier.predict_proba(rows), EXPECTED["marginalizing"]["answers"], atol=1e-10)


@pytest.mark.parametrize("source", ["pickle", "net", "xdsl", "xmlbif"])
def test_a_network_goes_on_from_its_counts(source):
    network = unpickled("networks")["counted"] if source == "pickle" else pgd.read_network(FOLDER / f"counted.{source}")
    assert_has_cpds(network.get_cpds(), EXPECTED["counted"]["cpds"])
    updated = pgd.update(network, pd.DataFrame(EXPECTED["counted"]["rows"]))
    assert_has_cpds(updated.get_cpds(), EXPECTED["counted"]["updated"])


def test_a_bif_file_has_its_numbers():
    assert_has_cpds(pgd.read_network(FOLDER / "counted.bif").get_cpds(), EXPECTED["counted"]["cpds"])


@pytest.mark.parametrize("name", ["genie", "flags", "hugin"])
def test_a_network_from_another_tool_can_be_written_again(name, tmp_path):
    path = tmp_path / ("again.net" if name == "hugin" else "again.xdsl")
    pgd.write_network(unpickled("networks")[name], path)
    assert_has_cpds(pgd.read_network(path).get_cpds(), EXPECTED["networks"][name])


@holds_frames
@pytest.mark.parametrize("name", ["fixed", "conditional"])
def test_a_pgmpy_estimator_keeps_its_cpds(name):
    estimator = unpickled("refits")[name]
    assert_has_cpds(estimator.parameters_, EXPECTED["refits"][name])
    assert estimator.report_.n_rows == 100


@holds_frames
@pytest.mark.parametrize("name", EXPECTED["diagnoses"])
def test_a_diagnosis_and_its_plan_answer_as_they_did(name):
    expected = EXPECTED["diagnoses"][name]
    rows = pd.DataFrame(expected["rows"])
    diagnosis = unpickled("diagnoses")[name]
    assert diagnosis.tests == expected["tests"]
    assert_allclose(diagnosis.predict_proba(rows), expected["answers"], atol=1e-12)
    assert diagnosis.predict(rows).to_numpy().tolist() == expected["decisions"]
    assert "In short" in str(diagnosis.report(expected["start"], time_limit=0.5))

    plan = unpickled("plans")[name]
    assert plan.expected_cost == expected["expected_cost"]
    assert plan.optimal == expected["optimal"]
    assert plan.next_test(expected["start"]) == expected["next_test"]
    assert repr(plan).startswith("Plan(")


def test_a_plan_from_uncertain_findings_goes_on_without_solving_again(monkeypatch):
    plan = unpickled("uncertain_plan")
    start = {"asia": pgd.Likelihood({"yes": 40, "no": 1}), "dysp": pgd.Likelihood({"yes": 3, "no": 1})}
    assert plan.next_test({}) == "smoke"
    monkeypatch.setattr(Policy, "plan_at", None)
    for stored in (plan, pickle.loads(pickle.dumps(plan))):
        rows = (start, start | {"smoke": "yes"}, start | {"smoke": "no"}, start | {"xray": "no"})
        assert [stored.next_test(row) for row in rows] == ["smoke", "dysp", None, None]


@holds_frames
@pytest.mark.parametrize("name", EXPECTED["reports"])
def test_a_report_gives_its_figures_and_renders(name):
    report = unpickled("reports")[name]
    assert_contains(json.loads(json.dumps(report.to_dict())), EXPECTED["reports"][name])
    assert len(str(report).splitlines()) > 1
    assert "</html>" in report.to_html()


def test_an_uncertain_finding_weighs_as_it_did():
    model = unpickled("network_model")
    risk = model.predict_proba({"xray": unpickled("likelihood")})["yes"]
    assert np.round(risk, 3).tolist() == [0.163]


def test_every_public_class_is_found_under_its_module_of_then():
    assert_classes_are_found(EXPECTED["modules"])


def test_a_count_of_zero_in_a_net_file_still_learns(tmp_path):
    text = (FOLDER / "counted.net").read_text()
    (tmp_path / "zero.net").write_text(re.sub(r"experience = \(\S+\);", "experience = (0.0);", text))
    updated = pgd.update(pgd.read_network(tmp_path / "zero.net"), {"smoke": ["yes"] * 99})
    assert updated.get_cpds("smoke").values[0] > 0.99
