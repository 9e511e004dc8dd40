"""What releases 0.1.0 and 0.2.0 pickled still opens. The files in ``data`` are fixed for good."""

import json
import lzma
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd

DATA = Path(__file__).parents[1] / "data"
EXPECTED = json.loads((DATA / "release_0_1_expected.json").read_text())
EXPECTED_0_2 = json.loads(lzma.decompress((DATA / "release_0_2_expected.json.xz").read_bytes()))

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
holds_frames = pytest.mark.skipif(int(pd.__version__.split(".")[0]) < 3, reason="pandas 3 pickled these DataFrames")


def unpickled(name):
    return pickle.loads((DATA / f"release_0_1_{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ["function", "network_model", "fitted_model", "estimator", "aode"])
def test_a_pickle_answers_as_it_did_and_can_be_stored_again(name, tmp_path):
    stored = unpickled(name)
    pgd.save(stored, tmp_path / "saved.json")
    for found in (stored, pickle.loads(pickle.dumps(stored)), pgd.load(tmp_path / "saved.json")):
        answer = found if name == "function" else found.predict_proba
        assert_allclose(answer(pd.DataFrame(EXPECTED[name]["rows"])), EXPECTED[name]["answers"], atol=1e-12)


def test_a_pickled_estimator_is_whole_and_can_be_fitted_again():
    clf, votes = unpickled("estimator"), pgd.load_votes()
    assert clf.get_params() == pgd.FixedDiscriminationClassifier(random_state=0, widen=False, n_bins=3).get_params()
    assert clf.feature_names_in_.tolist() == ["V3", "V4", "V5", "score"]
    assert clf.model_.report.n_rows == 435
    assert clf.fit(votes[["V3", "V4"]], votes["Class"]).score(votes, votes["Class"]) > 0.9


def test_the_models_of_a_pickled_estimator_know_its_spellings_of_a_missing_value():
    model = unpickled("aode").models_[0]
    assert model.predict_proba({"V3": "y", "score": -999}).equals(model.predict_proba({"V3": "y"}))


def test_pickled_results_read_as_they_did():
    results = unpickled("results")
    for name in ("check", "xor", "renamed", "fit_report", "error"):
        assert repr(results[name]) == EXPECTED["results"][name]
    assert isinstance(results["check"], pgd.Check)
    assert isinstance(results["xor"], pgd.Xor)
    assert results["error"].variables == ("a", "b")
    assert EXPECTED["report"].items() <= results["report"].to_dict().items()
    assert "<svg" in results["report"].to_html()
    assert results["representation"].function.predict(pd.DataFrame({"a": [0, 0], "b": [0, 1]})).tolist() == [-1, 1]


def unpickled_0_2(name):
    return pickle.loads(lzma.decompress((DATA / f"release_0_2_{name}.pickle.xz").read_bytes()))


def assert_contains(found, stored):
    """Every stored key, number and name is found. Keys may have been added since, and sentences reworded."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains(found[key], value)
    elif isinstance(stored, list):
        for pair in zip(found, stored, strict=True):
            assert_contains(*pair)
    elif isinstance(stored, str) and " " in stored:
        assert isinstance(found, str)
    else:
        assert found == (pytest.approx(stored, abs=1e-12) if isinstance(stored, float) else stored)


@pytest.mark.parametrize("when", ["fresh", "used"])  # Pickled before and after answering queries.
@pytest.mark.parametrize(
    "name", ["function", "network_model", "fitted_model", "mixture_model", "estimator", "aode", "boosted"]
)
def test_a_pickle_of_0_2_answers_as_it_did_and_can_be_stored_again(name, when, tmp_path):
    stored, expected = unpickled_0_2(name)[when], EXPECTED_0_2[name]
    rows = pd.DataFrame(expected["rows"])
    pgd.save(stored, tmp_path / "saved.json")
    for found in (stored, pickle.loads(pickle.dumps(stored)), pgd.load(tmp_path / "saved.json")):
        assert_allclose(
            found(rows) if name == "function" else found.predict_proba(rows), expected["answers"], atol=1e-12
        )
    if name != "function":
        assert_allclose(pgd.value_of_information(stored, rows), expected["information"], atol=1e-10)


@pytest.mark.parametrize("name", ["estimator", "aode", "boosted"])
def test_an_estimator_of_0_2_keeps_its_options_and_can_be_fitted_again(name):
    clf, votes = unpickled_0_2(name)["used"], pgd.load_votes()
    assert clf.get_params()["missing_values"] == [-999]
    assert clf.get_params()["bins"] == ({"score": [0, 1]} if name == "boosted" else None)
    assert clf.feature_names_in_.tolist() == ["V3", "V4", "V5", "V11", "score"]
    X = votes[["V3", "V4"]].assign(score=np.linspace(-1, 2, len(votes)))
    assert clf.fit(X, votes["Class"]).score(X, votes["Class"]) > 0.9


@holds_frames
@pytest.mark.parametrize("name", ["fixed", "conditional"])
def test_a_pgmpy_estimator_of_0_2_keeps_its_cpds_and_fits_them_again(name):
    estimator, expected = unpickled_0_2("refits")[name], EXPECTED_0_2["refits"]
    assert {cpd.variable: cpd.values.ravel().tolist() for cpd in estimator.parameters_} == expected[name]
    assert estimator.report_.n_rows == 120
    again = pgd.example_network("asia").fit(pd.DataFrame(expected["rows"]), estimator=estimator)
    for cpd in again.get_cpds():
        assert_allclose(cpd.values.ravel(), expected[name][cpd.variable], atol=1e-5)


@holds_frames
@pytest.mark.parametrize("name", EXPECTED_0_2["reports"])
def test_a_report_of_0_2_gives_its_figures_and_renders(name):
    report = unpickled_0_2("reports")[name]
    assert_contains(json.loads(json.dumps(report.to_dict())), EXPECTED_0_2["reports"][name])
    assert len(str(report).splitlines()) > 1
    assert "</html>" in report.to_html()


@holds_frames
def test_results_of_0_2_read_as_they_did():
    results, expected = unpickled_0_2("results"), EXPECTED_0_2["results"]
    for name in ("check", "violation", "xor", "renamed", "fit_report", "error"):
        assert repr(results[name]) == expected[name]
    assert results["reasons"].cells.to_dict("list") == expected["reasons"]
    assert results["counterfactuals"].rows.to_dict("list") == expected["counterfactuals"]
    assert results["undecided"].known == {"at_least": 2}
    assert len(results["conflict"].conflict) == 4
    assert results["representation"].function.predict(pd.DataFrame({"a": [0, 0], "b": [0, 1]})).tolist() == [-1, 1]
    assert results["simplified"].interaction_graph().number_of_edges() == 0


def assert_classes_are_found(modules):
    """Each is unpickled in a process that has not imported the package, as a stored pickle may be."""
    script = """
import json, pickle, sys
found = {name: pickle.loads(f"c{module}\\n{name}\\n.".encode()) for name, module in json.load(sys.stdin)}
import pgm_discrim as pgd
print([name for name, value in found.items() if value is not getattr(pgd, name)])
"""
    classes = [(name, module) for name, module in modules.items() if name[0].isupper()]
    classes.sort(key=lambda entry: entry[0] != "Xor")  # The first import is of a module whose folders are gone.
    done = subprocess.run([sys.executable, "-c", script], input=json.dumps(classes), capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


def test_every_public_class_of_0_2_is_found_under_its_module_of_then():
    assert_classes_are_found(EXPECTED_0_2["modules"])


def test_public_classes_pickle_under_names_that_no_move_changes():
    classes = [getattr(pgd, name) for name in pgd.__all__ if name[0].isupper()]
    assert {cls.__module__ for cls in classes} == {"pgm_discrim", "pgm_discrim.errors"}
    assert all(pickle.loads(pickle.dumps(cls)) is cls for cls in classes)
