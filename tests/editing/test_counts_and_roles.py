"""Counts belong to the numbers that they were made with. They, the labels and the roles survive what keeps those."""

import copy
import pickle

import pandas as pd
import pyagrum
import pytest
from numpy.testing import assert_allclose
from pgmpy import readwrite
from pgmpy.factors.discrete import NoisyORCPD

import pgm_discrim as pgd
from tests.cli.test_commands import probabilities, run
from tests.editing.networks import counts_of
from tests.random_cases import DATA, asia_and_lung, bayesian, cpd

ASIA, MODEL = asia_and_lung()
CASES = MODEL.sample(10_000, seed=0)
SMOKERS = {"smoke": ["yes"] * 100}


def counted():
    return pgd.update(ASIA, CASES[:1], sample_size=9)


def p_smoke(network):
    return network.get_cpds("smoke").get_value(smoke="yes")


@pytest.mark.parametrize(
    "estimator", [pgd.FixedDiscriminationEstimator("lung"), pgd.ConditionalLikelihoodEstimator("dysp", 10)]
)
@pytest.mark.parametrize("start", [counted, lambda: pgd.example_network("asia")])
def test_our_estimators_leave_the_counts_of_their_rows(estimator, start):
    refitted = start().fit(CASES, estimator=estimator).copy()
    assert counts_of(refitted)["smoke"] == pytest.approx(10_010)
    assert p_smoke(pgd.update(refitted, SMOKERS)) == pytest.approx((10_010 * p_smoke(refitted) + 100) / 10_110)


def test_a_refit_of_some_nodes_leaves_the_counts_of_the_others():
    refitted = counted().fit(CASES, estimator=pgd.FixedDiscriminationEstimator("lung", nodes=["asia"]))
    assert [counts_of(refitted)[name] for name in ("asia", "smoke")] == pytest.approx([10_010, 10])


def test_after_any_other_change_update_asks_for_a_sample_size(tmp_path):
    edited, replaced = counted(), counted()
    edited.get_cpds("smoke").values[:] = [0.3, 0.7]
    replaced.add_cpds(cpd(ASIA.states, "smoke", [], [0.3, 0.7]))
    pgd.write_network(edited, tmp_path / "edited.net")
    for network in (edited, edited.copy(), replaced, pgd.read_network(tmp_path / "edited.net")):
        with pytest.raises(pgd.InputError, match="no counts for 'smoke', or has other numbers"):
            pgd.update(network, SMOKERS)
        assert p_smoke(pgd.update(network, SMOKERS, sample_size={"smoke": 100})) == pytest.approx(0.65)
    with pytest.raises(pgd.InputError, match="no counts for"):
        pgd.update(counted().fit(CASES), SMOKERS)


@pytest.mark.parametrize(
    "copied",
    [
        lambda network: network.copy().copy(),
        lambda network: network.do(["Model"]),
        lambda network: network.with_role("outcomes", "Pump"),
        lambda network: pickle.loads(pickle.dumps(network)).copy(),
        copy.deepcopy,
    ],
)
def test_counts_labels_and_roles_survive_a_copy(copied, tmp_path):
    text = (DATA / "faults" / "genie_flags.xdsl").read_text()
    drawing = '<extensions><genie><node id="Listen"><name>By ear</name></node></genie></extensions></smile>'
    (tmp_path / "pump.xdsl").write_text(text.replace("</smile>", drawing))
    network = pgd.update(pgd.read_network(tmp_path / "pump.xdsl"), {"Pump": "worn"}, sample_size=99)
    assert counts_of(copied(network))["Pump"] == pytest.approx(100)
    cases = pgd.MarkovClassifier.from_pgmpy(network, "Pump").sample(500, seed=0)
    for later in (copied(network), copied(network).fit(cases)):
        diagnosis = pgd.Diagnosis(later)
        assert (list(diagnosis.tests), diagnosis.labels) == (["Model", "Listen"], {"Listen": "By ear"})


def test_an_intervention_drops_only_the_counts_of_its_node():
    assert set(ASIA) - set(counts_of(counted().do(["xray"]))) == {"xray"}


def test_roles_and_noisy_ors_are_kept():
    states = {name: ["True", "False"] for name in "abc"}
    network = bayesian(
        [cpd(states, "a", [], [0.3, 0.7]), cpd(states, "b", [], [0.4, 0.6]), NoisyORCPD("c", [0.8, 0.6], ["a", "b"])]
    )
    network = network.with_role("outcomes", "c", inplace=True) or network
    rows = pd.DataFrame({"a": ["True", "False"] * 10, "b": "True", "new": ["u", "v"] * 10})
    for later in (
        pgd.update(network, rows[["a", "b"]], sample_size=10, nodes=["a"]),
        pgd.add_nodes(network, rows, {"new": ["a"]}),
        copy.deepcopy(network).fit(
            rows[["a", "b"]], estimator=pgd.ConditionalLikelihoodEstimator("a", 10, nodes=["a"])
        ),
    ):
        assert later.get_role("outcomes") == ["c"]
        assert type(later.get_cpds("c")) is NoisyORCPD
        assert later.get_cpds("c") is not network.get_cpds("c")
        later.with_role("exposures", "c", inplace=True)
    assert network.get_roles() == ["outcomes"]


@pytest.mark.parametrize("nodes", [None, ["asia"]])
def test_smoothing_does_not_add_up_over_calls(nodes):
    options = {"smoothing": 0.01, "nodes": nodes}
    network = pgd.update(ASIA, CASES[:1], sample_size=1e6, **options)
    for row in range(1, 20):
        network = pgd.update(network, CASES[row : row + 1], **options)
    at_once = pgd.update(ASIA, CASES[:20], sample_size=1e6, **options)
    for table in at_once.cpds:
        assert_allclose(network.get_cpds(table.variable).values, table.values, atol=1e-12)
    assert network.get_cpds("asia").values[0] < 0.015


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        ("bif", readwrite.BIFReader),
        ("net", readwrite.NETReader),
        ("bifxml", readwrite.XMLBIFReader),
        ("xdsl", readwrite.XDSLReader),
    ],
)
def test_latent_nodes_come_back_latent(suffix, reader, tmp_path):
    asia, path = pgd.example_network("asia"), str(tmp_path / f"asia.{suffix}")
    asia.latents = {"tub"}
    pgd.write_network(asia, path)
    assert pgd.read_network(path).latents == {"tub"}
    assert "tub" not in pgd.Diagnosis(pgd.read_network(path), "lung").tests
    assert len(reader(path).get_model()) == 8
    if suffix != "xdsl":
        assert pyagrum.loadBN(path).size() == 8
    (tmp_path / "rows.csv").write_text("xray\nyes\n")
    found = probabilities(run("predict", path, str(tmp_path / "rows.csv"), "--target", "lung").stdout)
    assert found["yes"].item() == pytest.approx(0.489, abs=0.001)

    again = pgd.read_network(path)
    again.latents = set()
    pgd.write_network(again, path)
    assert pgd.read_network(path).latents == set()


def test_so_does_a_boosted_model_s_hidden_variable(tmp_path):
    votes = pgd.load_votes()
    boosted = pgd.BoostedDiscriminationClassifier(n_components=2, max_cells=400, random_state=0)
    pgd.write_network(boosted.fit(votes[["V3", "V4", "V5"]], votes["Class"]), tmp_path / "m.xmlbif")
    assert pgd.read_network(tmp_path / "m.xmlbif").latents == {"H"}


@pytest.mark.parametrize("suffix", ["net", "xdsl", "xmlbif"])
def test_hugin_s_fixed_columns_stay_and_its_fading_is_the_default(suffix, tmp_path):
    rows = {"A": ["a0", "a0", "a1"], "B": "b1"}
    updated = pgd.update(pgd.read_network(DATA / "faults" / "hugin_experience.net"), rows)
    assert_allclose(updated.get_cpds("A").values[0], (2.5 + 2) / (5 + 3))
    pgd.write_network(updated, tmp_path / f"again.{suffix}")
    if suffix == "net":
        assert "experience = (-1.0 0.0);" in (tmp_path / "again.net").read_text()
    again = pgd.read_network(tmp_path / f"again.{suffix}")
    assert counts_of(pgd.update(again, rows))["A"] == pytest.approx(8 / 2 + 3)
    assert counts_of(pgd.update(again, rows, fading=1))["A"] == pytest.approx(8 + 3)
    for keep in (None, "A"):
        assert_allclose(pgd.update(again, rows, keep=keep).get_cpds("B").values, [[0.9, 0.9], [0.1, 0.1]])
    assert_allclose(pgd.credible_interval(again, {"A": "a0"}, "B"), 0.1, atol=1e-6)
    with pytest.warns(pgd.PgmDiscrimWarning, match="replaces the counts"):
        assert pgd.update(again, rows, sample_size=2).get_cpds("B").values[0, 0] < 0.5


def test_a_cpd_that_no_row_reaches_keeps_its_counts():
    network = pgd.update(ASIA, CASES[:300], sample_size=1000)
    network.fit(CASES[["smoke", "xray", "lung"]][:300], estimator=pgd.ConditionalLikelihoodEstimator("lung", 10))
    assert counts_of(network)["dysp"].sum() == pytest.approx(1300)
