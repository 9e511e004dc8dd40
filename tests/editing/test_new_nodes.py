"""``add_nodes``: what it leaves alone, and what it learns."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

import pgm_discrim as pgd
from tests.editing.networks import counts_of, rows_of, snapshot, values_of
from tests.random_cases import network, random_bayesian, rngs


def study(n=1500):
    """As many cases of lung cancer as controls. ``scan`` depends on lung and smoke, and ``level`` on lung."""
    rng, pool = np.random.default_rng(7), pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung").sample(40 * n, 0)
    rows = pool.groupby("lung", observed=True).head(n).reset_index(drop=True)
    ill, smokes = rows["lung"] == "yes", rows["smoke"] == "yes"
    return rows.assign(
        scan=np.where(rng.random(len(rows)) < 0.1 + 0.5 * ill + 0.3 * smokes, "+", "-"),
        level=rng.normal(2.0 * ill),
        noise=rng.choice(["a", "b"], len(rows)),
    )


@settings(max_examples=20)
@given(rngs)
@pytest.mark.filterwarnings("ignore:The rows show no parent", "ignore:No row with")
def test_old_cpds_stay_bit_for_bit_and_old_rows_keep_their_answers(rng):
    net, _ = random_bayesian(rng, zeros=0.2)
    rows, before = rows_of(net, "y", 80, rng), snapshot(net)
    rows = rows.assign(t=np.where(rng.random(80) < 0.8, rows["y"], "other"), u=rng.normal(size=80))
    rows = rows.mask(rng.random(rows.shape) < 0.2)
    wider = pgd.add_nodes(net, rows, {"t": None, "u": ["t", "x0"]})
    assert wider.check_model()
    assert snapshot(net) == before
    for name in net:
        assert_array_equal(values_of(wider)[name], values_of(net)[name])
        assert wider.get_cpds(name).variables == net.get_cpds(name).variables
    old, new = (pgd.MarkovClassifier.from_pgmpy(own, "y").predict_proba(rows[list(net)]) for own in (net, wider))
    assert_allclose(new, old, rtol=0, atol=1e-14)


@pytest.mark.parametrize("missing", [0.0, 0.2])
def test_a_case_control_study_gives_the_true_parents_and_cpd(missing):
    rows = study()
    rows = rows.mask((np.random.default_rng(1).random(rows.shape) < missing) & (rows.columns != "lung"))
    wider = pgd.add_nodes(network("asia"), rows, ["scan", "level"])
    assert set(wider.get_parents("scan")) == {"lung", "smoke"}
    assert wider.get_parents("level") == ["lung"]
    for lung, smoke, truth in (("yes", "yes", 0.9), ("no", "yes", 0.4), ("no", "no", 0.1)):
        assert wider.get_cpds("scan").get_value(scan="+", lung=lung, smoke=smoke) == pytest.approx(truth, abs=0.045)
    assert pgd.MarkovClassifier.from_pgmpy(wider, "lung").predict_proba({})["yes"][0] == pytest.approx(0.055)
    assert len(pgd.add_nodes(network("asia"), rows, "scan", max_parents=1).get_parents("scan")) == 1


def test_a_parent_that_no_row_has_is_summed_out():
    rng, rows = np.random.default_rng(7), pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung").sample(20_000, 0)
    rows["cough"] = rng.random(len(rows)) < np.where(rows["bronc"] == "yes", 0.8, 0.1)
    with pytest.warns(UserWarning, match="No row has 'bronc'.*random sample"):
        table = pgd.add_nodes(network("asia"), rows.drop(columns="bronc"), {"cough": "bronc"}).get_cpds("cough")
    assert_allclose(table.values[1], [0.8, 0.1], atol=0.02)


@pytest.mark.parametrize("suffix", ["xmlbif", "net", "xdsl"])
def test_numbers_find_their_bins_later_also_from_a_file(suffix, tmp_path):
    wider = pgd.add_nodes(network("asia"), study(), {"level": ["lung"]}, bins={"level": [-0.5, 1.25]})
    rows, levels = (
        pd.DataFrame({"level": [-99, -0.5, 1.2499, 1.25, 99]}),
        wider.get_cpds("level").values[[0, 1, 1, 2, 2]],
    )
    expected = 0.055 * levels[:, 0] / (levels @ [0.055, 0.945])
    with pytest.warns(UserWarning, match="level"):
        pgd.write_network(wider, tmp_path / f"wider.{suffix}")
    for own in (wider, pgd.read_network(tmp_path / f"wider.{suffix}")):
        assert_allclose(pgd.MarkovClassifier.from_pgmpy(own, "lung").predict_proba(rows)["yes"], expected)
        later = pgd.update(own, rows.assign(lung="yes"), nodes="level")
        assert_allclose(counts_of(later)["level"], [1500 + 1.5 + 5, 1500 + 1.5])


def test_a_column_that_depends_on_nothing_gets_a_warning():
    with pytest.warns(UserWarning, match="no parent for 'noise'"):
        assert not pgd.add_nodes(network("asia"), study(), ["noise"]).get_parents("noise")


def test_rows_that_old_zeros_rule_out_count_only_with_smoothing():
    rows = pd.DataFrame({"lung": "yes", "either": ["yes"] * 4 + ["no"] * 2, "t": ["a", "b"] * 3})
    with pytest.warns(pgd.ImpossibleRowsWarning, match="2 rows.*smoothing="):
        assert counts_of(pgd.add_nodes(network("asia"), rows, {"t": []}))["t"] == pytest.approx(5)
    wider = pgd.add_nodes(network("asia"), rows, {"t": []}, smoothing=1e-6)
    assert counts_of(wider)["t"] == pytest.approx(7)
    assert_array_equal(values_of(wider)["either"], values_of(network("asia"))["either"])


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        (["xray"], "has 'xray' already"),
        (["scam"], "Did you mean 'scan'"),
        ([], "names no column"),
        ({"scan": ["lungs"]}, "Did you mean 'lung'"),
        ({"scan": ["scan"]}, "cycle through 'scan'"),
        ({"scan": ["noise"], "noise": ["scan"]}, "cycle"),
        (["same"], "'same' is constant"),
        (["name"], "'name' is identifier-like"),
        ([["scan"]], "nodes must be"),
    ],
)
def test_bad_input_is_named(nodes, words):
    rows = study(30).assign(same="x", name=[f"p{i}" for i in range(60)])
    with pytest.raises((pgd.InputError, pgd.InputTypeError), match=words):
        pgd.add_nodes(network("asia"), rows, nodes)


def test_a_study_of_cases_alone_gets_a_warning():
    with pytest.warns(UserWarning, match="No row with 'scan' has 'lung' in the state 'no'"):
        pgd.add_nodes(network("asia"), study(50).query("lung == 'yes'"), {"scan": ["lung"]})


def test_a_table_of_counts_and_listed_missing_values():
    rows = study(200)[["lung", "scan"]]
    counted = rows.assign(scan=rows["scan"].mask(rows.index % 7 == 0, "lost")).value_counts().reset_index()
    ours = pgd.add_nodes(network("asia"), counted, "scan", sample_weight="count", missing_values=["lost"])
    assert_allclose(
        values_of(ours)["scan"], values_of(pgd.add_nodes(network("asia"), rows[rows.index % 7 > 0], "scan"))["scan"]
    )
    shifted = pgd.MarkovClassifier.from_pgmpy(ours, "scan").with_prevalence(
        data=rows.value_counts().reset_index(), sample_weight="count"
    )
    assert shifted.predict_proba({})["+"][0] == pytest.approx((rows["scan"] == "+").mean())


def test_the_raw_table_still_matches_what_a_file_renamed(tmp_path):
    rows = study(200).rename(columns={"scan": "CT (chest)"})
    wider = pgd.add_nodes(network("asia"), rows, ["CT (chest)"])
    with pytest.warns(UserWarning, match="CT_chest_"):
        pgd.write_network(wider, tmp_path / "wider.xdsl")
    assert "<name>CT (chest)</name>" in (tmp_path / "wider.xdsl").read_text()
    with pytest.warns(UserWarning, match="differ in spelling only"):
        found = pgd.MarkovClassifier.from_pgmpy(pgd.read_network(tmp_path / "wider.xdsl"), "lung").predict_proba(rows)
    assert_allclose(found, pgd.MarkovClassifier.from_pgmpy(wider, "lung").predict_proba(rows))
