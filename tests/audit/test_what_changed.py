"""``compare`` on edited networks, on models with other bins or states, and on labelled rows."""

import json

import numpy as np
import pytest
from scipy.stats import ttest_rel

import pgm_discrim as pgd
from tests.learning.estimators.test_on_dag import ward
from tests.random_cases import network

ASIA = network("asia")
CASES = pgd.MarkovClassifier.from_pgmpy(ASIA, "lung").sample(400, seed=0).drop(columns="either")
NOTHING = {kind: [] for kind in ("nodes_added", "nodes_removed", "arcs_added", "arcs_removed", "states", "cpds")}


def differences(edited):
    return pgd.compare(ASIA, edited).differences


def test_each_edit_is_listed_and_nothing_else():
    assert differences(ASIA.copy()) == NOTHING
    assert "the same nodes, arcs, states and probabilities" in str(pgd.compare(ASIA, ASIA))

    with_test = pgd.add_finding(ASIA, "ct", "lung", sensitivity=0.9, specificity=0.8)
    assert differences(with_test) == NOTHING | {"nodes_added": ["ct"], "arcs_added": [("lung", "ct")]}
    assert differences(pgd.add_parent(ASIA, "xray", "smoke")) == NOTHING | {"arcs_added": [("smoke", "xray")]}
    assert differences(pgd.remove_nodes(ASIA, "xray")) == NOTHING | {
        "nodes_removed": ["xray"],
        "arcs_removed": [("either", "xray")],
    }
    renamed = {"variable": "smoke", "first": ["yes", "no"], "second": ["yes", "never"]}
    assert differences(pgd.change_states(ASIA, "smoke", {"no": "never"})) == NOTHING | {"states": [renamed]}

    split = differences(pgd.change_states(ASIA, "smoke", {"yes": {"heavy": 0.4, "light": 0.6}}))
    assert {entry["variable"]: entry["change"] for entry in split["cpds"]} == dict.fromkeys(["smoke", "lung", "bronc"])


def test_a_cpd_s_largest_change_is_found_by_name_in_any_order_of_states():
    updated = pgd.update(ASIA, {"smoke": ["no"] * 50, "lung": ["yes"] * 50}, sample_size=100, nodes="lung")
    (entry,) = differences(updated)["cpds"]
    assert entry == {
        "variable": "lung",
        "change": pytest.approx(0.495),
        "state": "yes",
        "given": {"smoke": "no"},
        "first": 0.01,
        "second": pytest.approx(0.505),
    }
    report = pgd.compare(ASIA, updated, names=("old", "new"))
    assert "lung = yes if smoke = no" in str(report)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["differences"]["cpds"][0]["variable"] == "lung"

    swapped = pgd.change_states(ASIA, "smoke", {"yes": "no", "no": "yes"})
    changes = {entry["variable"]: entry["change"] for entry in differences(swapped)["cpds"]}
    assert changes == pytest.approx({"bronc": 0.3, "lung": 0.09})


def test_models_with_other_bins_each_read_the_raw_rows_and_get_a_paired_interval():
    X, y = ward()
    coarse, fine = (pgd.FixedDiscriminationClassifier(n_bins=n, random_state=0).fit(X, y) for n in (2, 6))
    X, y = ward(seed=1)
    report = pgd.compare(coarse, fine, X.assign(ill=y))
    assert report.agreement == pytest.approx((coarse.predict(X) == fine.predict(X)).mean())
    assert report.same_decisions is False
    assert report.differences is None

    first, second = (-model.predict_log_proba(X)[np.arange(len(y)), (y == "yes") * 1] for model in (coarse, fine))
    low, high = ttest_rel(second, first).confidence_interval()
    expected = {"first": first.mean(), "second": second.mean(), "difference": (second - first).mean()}
    assert report.log_loss == pytest.approx(expected | {"rows": 600, "low": low, "high": high})
    assert "second FixedDiscriminationClassifier is better" in " ".join(str(report).split())
    assert pgd.compare(coarse, fine, X).log_loss is None
    with pytest.raises(pgd.InputError, match="Pass rows as data="):
        pgd.compare(coarse, fine)


@pytest.mark.parametrize(
    ("mapping", "note"),
    [
        ({"yes": {"heavy": 0.4, "light": 0.6}}, "smoke = yes in the first is taken as heavy or light in the second."),
        ({"yes": "present", "no": "absent"}, "The states of smoke are matched by their order"),
        ({"yes": {"heavy": 0.4, "light": 0.6}, "no": "never"}, "The figures say nothing of how those states differ."),
    ],
)
def test_an_edit_of_states_that_keeps_the_answers_shows_no_disagreement(mapping, note):
    edited = pgd.change_states(ASIA, "smoke", mapping)
    new_cases = pgd.MarkovClassifier.from_pgmpy(edited, "lung").sample(300, seed=0).drop(columns="either")
    assert note in pgd.compare(ASIA, edited, target="lung").notes[0]
    for rows in (None, CASES, new_cases):
        for pair in ((ASIA, edited), (edited, ASIA)):
            report = pgd.compare(*pair, rows, target="lung")
            assert (report.agreement, report.divergence) == pytest.approx((1, 0), abs=1e-12)
            assert rows is None or report.log_loss["rows"] == len(rows)


def test_renamed_or_merged_states_hide_no_disagreement():
    small = pgd.remove_nodes(ASIA, ["either", "xray", "dysp", "tub", "asia"])
    good, useless = (pgd.add_finding(small, "ct", "lung", sensitivity=s, specificity=s) for s in (0.99, 0.5))
    renamed = pgd.compare(good, pgd.change_states(useless, "ct", {"positive": "abnormal"}), target="lung")
    assert renamed.agreement == pytest.approx(pgd.compare(good, useless, target="lung").agreement)
    assert (renamed.same_decisions, renamed.witness["ct"]) == (False, "positive")

    shares = {"yes": {"high": 0.9, "mid": 0.09, "low": 0.01}, "no": {"high": 0.001, "mid": 0.499, "low": 0.5}}
    graded = pgd.add_finding(small, "grade", "lung", shares)
    merged = pgd.change_states(graded, "grade", {"high": "raised", "mid": "raised"})
    report = pgd.compare(graded, merged, target="lung")
    assert report.agreement == pytest.approx(1 - (0.055 * 0.9 + 0.945 * 0.001))  # Only "high" decides for cancer.

    split = pgd.change_states(ASIA, "smoke", {"yes": {"heavy": 0.4, "light": 0.6}})
    with pytest.raises(pgd.UnknownStateError, match="'pipe'"):
        pgd.compare(ASIA, split, CASES.assign(smoke="pipe"), target="lung")

    outside_the_blanket = pgd.change_states(ASIA, "xray", {"yes": "shadow"})
    assert pgd.compare(ASIA, outside_the_blanket, target="lung").same_decisions is True


def test_labels_that_are_impossible_or_unreadable_are_said():
    certain = pgd.add_finding(ASIA, "biopsy", "lung", sensitivity=1.0, specificity=1.0)
    report = pgd.compare(ASIA, certain, CASES.assign(biopsy="negative"), target="lung")
    assert report.log_loss["difference"] == np.inf
    assert "infinite" in str(report)

    report = pgd.compare(ASIA, certain, CASES.assign(lung="perhaps"), target="lung")
    assert report.log_loss is None
    assert "'perhaps'" in report.notes[0]
