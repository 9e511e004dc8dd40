"""``update``, against the closed form, and against EM on the joint table."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.models import DiscreteBayesianNetwork

import pgm_discrim as pgd
from tests.editing.networks import (
    DAGS,
    agreeing,
    counts_of,
    drawn_network,
    family_sums,
    joint,
    posteriors,
    rows_of,
    shifted,
    snapshot,
    values_of,
)
from tests.oracle import space
from tests.random_cases import bayesian, network, random_bayesian, rngs


def assert_same_cpds(ours, theirs, atol=1e-12):
    for name, values in values_of(theirs).items():
        assert_allclose(values_of(ours)[name], values, rtol=0, atol=atol, err_msg=name)


def shares(counts, otherwise):
    totals = counts.sum(axis=0)
    return np.divide(counts, totals, out=otherwise.copy(), where=totals > 0)


@given(rngs)
def test_complete_rows_give_the_dirichlet_mean_in_any_batches(rng):
    net, states = random_bayesian(rng, zeros=0.2)
    rows, size, p = rows_of(shifted(net, rng), "y", 60, rng), rng.uniform(1, 200), joint(net, states).p
    seen = agreeing(states, rows).sum(axis=0).reshape(p.shape)
    whole, before = pgd.update(net, rows, sample_size=size), snapshot(net)
    for table in net.cpds:
        counts = family_sums(size * p + seen, states, table)
        assert_allclose(whole.get_cpds(table.variable).values, shares(counts, table.values), atol=1e-12)
        assert_array_equal(whole.get_cpds(table.variable).values == 0, table.values == 0)
        assert_allclose(counts_of(whole)[table.variable], counts.sum(axis=0), atol=1e-9)
    first, second = sorted(rng.choice(np.arange(1, 60), 2, replace=False))
    parts = pgd.update(net, rows[second:], sample_size=size)
    parts = pgd.update(pgd.update(pickle.loads(pickle.dumps(parts)), rows[:first]), rows[first:second])
    assert_same_cpds(parts, whole)
    assert snapshot(net) == before


@settings(max_examples=15)
@given(rngs)
def test_missing_values_give_a_fixed_point_of_em_on_the_joint_table(rng):
    net, states = random_bayesian(rng, zeros=0.15)
    rows = rows_of(shifted(net, rng), "y", 80, rng, missing=0.35).drop(columns="x0")
    new = pgd.update(net, rows, sample_size=20, tol=1e-13)
    p, matches = joint(new, states).p, agreeing(states, rows)
    expected = (matches / (matches @ p.ravel())[:, None]).sum(axis=0).reshape(p.shape) * p
    for table in net.cpds:
        counts = family_sums(20 * joint(net, states).p + expected, states, table)
        assert_allclose(new.get_cpds(table.variable).values, shares(counts, table.values), atol=2e-5)


@settings(max_examples=15)
@given(rngs)
def test_uncertain_findings_give_a_fixed_point_of_em_on_the_joint_table(rng):
    net, states = random_bayesian(rng, zeros=0.15)
    rows = rows_of(shifted(net, rng), "y", 40, rng, missing=0.3).astype(object)
    matches = agreeing(states, rows.drop(columns=["x0", "y"])).astype(float)
    for name in ("x0", "y"):
        weights = rng.uniform(0.1, 1, (len(rows), len(states[name])))
        rows[name] = [pgd.Likelihood(dict(zip(states[name], row, strict=True))) for row in weights]
        matches *= weights[:, space(states)[name].map(list(states[name]).index).to_numpy(int)]
    new = pgd.update(net, rows, sample_size=20, tol=1e-13)
    p = joint(new, states).p
    expected = (matches / (matches @ p.ravel())[:, None]).sum(axis=0).reshape(p.shape) * p
    for table in net.cpds:
        counts = family_sums(20 * joint(net, states).p + expected, states, table)
        assert_allclose(new.get_cpds(table.variable).values, shares(counts, table.values), atol=2e-5)


@pytest.mark.parametrize("keep", [None, "lung"])
@pytest.mark.parametrize("on_unknown", ["error", "missing"])
def test_old_records_still_count_after_their_state_is_split(keep, on_unknown):
    finer = pgd.change_states(network("asia"), "asia", {"yes": {"long": 0.25, "short": 0.75}})
    new = pgd.update(finer, {"asia": ["long|short"] * 100}, sample_size=100, keep=None, on_unknown=on_unknown)
    assert_allclose(new.get_cpds("asia").values, [0.505 * 0.25, 0.505 * 0.75, 0.495], atol=1e-7)
    assert counts_of(new)["asia"] == pytest.approx(200)

    rows = rows_of(network("asia"), "lung", 300, np.random.default_rng(0)).astype(object)
    coarse = pgd.update(network("asia"), rows, sample_size=100, keep=keep)
    rows["asia"] = rows["asia"].replace("yes", "long|short")
    fine = pgd.update(finer, rows, sample_size=100, keep=keep, on_unknown=on_unknown)
    assert_same_cpds(pgd.change_states(fine, "asia", {"long": "yes", "short": "yes"}), coarse, atol=1e-5)


def test_an_uncertain_finding_that_the_zeros_rule_out_is_left_out():
    finer = pgd.change_states(network("asia"), "lung", {"yes": {"early": 0.5, "late": 0.5}})
    rows = {"lung": ["early|late", "no"], "either": ["no", "no"]}
    with pytest.warns(pgd.PgmDiscrimWarning, match="1 row"):
        new = pgd.update(finer, rows, sample_size=10)
    assert counts_of(new)["lung"].sum() == pytest.approx(11)


def test_a_sample_size_that_forgets_cases_is_pointed_out():
    rows = {"smoke": ["yes"] * 300}
    january = pgd.update(network("asia"), rows, sample_size=1000)
    with pytest.warns(pgd.PgmDiscrimWarning, match="replaces the counts of 1,300 cases"):
        pgd.update(january, rows, sample_size=1000)
    with_test = pgd.add_finding(network("asia"), "ct", "lung", sensitivity=0.9, specificity=0.8, sample_size=200)
    with pytest.warns(pgd.PgmDiscrimWarning, match="replaces the counts of 200 cases"):
        pgd.update(with_test, rows, sample_size=700, nodes=["ct"])
    assert counts_of(pgd.update(january, rows, sample_size={"smoke": 10}))["smoke"] == pytest.approx(310)


def test_a_network_that_would_memorise_its_cases_is_pointed_out():
    votes = pgd.load_votes().dropna().iloc[:, :13]
    classifier = pgd.FixedDiscriminationClassifier(random_state=0).fit(votes.iloc[:180, 1:], votes["Class"][:180])
    wide = classifier.model_.to_bayesian_network()
    with pytest.warns(pgd.PgmDiscrimWarning, match="single cases take them over.*keep="):
        pgd.update(wide, votes[180:], sample_size=50)
    kept = pgd.MarkovClassifier.from_pgmpy(pgd.update(wide, votes[180:], sample_size=50, keep="Class"), "Class")
    assert_allclose(kept.predict_proba(votes), classifier.predict_proba(votes.iloc[:, 1:]), atol=1e-9)


def test_rows_that_say_nothing_of_a_node_add_nothing_to_its_counts():
    new = pgd.update(network("asia"), {"smoke": ["yes"] * 30}, sample_size=10)
    assert counts_of(new)["smoke"] == pytest.approx(40)
    assert_allclose(counts_of(new)["bronc"], [5, 5])
    assert_allclose(new.get_cpds("bronc").values, network("asia").get_cpds("bronc").values)


def test_fading_weights_and_sizes_by_node():
    asia, rows = network("asia"), pd.DataFrame({"smoke": ["yes", "no"], "asia": "no", "n": [30, 10]})
    sizes = {"smoke": 100, "asia": 10}
    first = pgd.update(asia, rows, sample_size=sizes, nodes=list(sizes), sample_weight="n")
    assert first.get_cpds("smoke").values[0] == pytest.approx(80 / 140)
    assert first.get_cpds("asia").values[0] == pytest.approx(0.1 / 50)
    second = pgd.update(first, {"smoke": "yes", "asia": "yes"}, nodes="smoke", fading=0.5)
    assert second.get_cpds("smoke").values[0] == pytest.approx(41 / 71)
    assert counts_of(second) == pytest.approx({"smoke": 71, "asia": 50})
    assert counts_of(first) == pytest.approx({"smoke": 140, "asia": 50})
    with pytest.raises(pgd.InputError, match=r"no counts for .*'tub'.*sample_size="):
        pgd.update(second, rows, sample_weight="n")


@given(rngs)
def test_other_nodes_stay_bit_for_bit(rng):
    net, _ = random_bayesian(rng, zeros=0.2)
    rows = rows_of(shifted(net, rng), "y", 50, rng, missing=rng.choice([0, 0.3]))
    new = pgd.update(net, rows, sample_size=5, nodes=["y", "x1"], smoothing=rng.choice([0, 0.01]))
    for name in set(net) - {"y", "x1"}:
        assert_array_equal(values_of(new)[name], values_of(net)[name])
        assert not np.shares_memory(values_of(new)[name], values_of(net)[name])


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("name", DAGS)
def test_keep_holds_f_and_is_the_fixed_discrimination_fit(name, missing):
    rng = np.random.default_rng(0)
    net, states = drawn_network(DAGS[name], rng)
    rows = rows_of(shifted(net, rng), "y", 200, rng, missing)
    new = pgd.update(net, rows, sample_size=30, keep="y")
    assert_same_cpds(new, bayesian(pgd.FixedDiscriminationEstimator("y", None, 30).fit(net, rows).parameters_), 1e-4)
    assert_allclose(posteriors(pgd.update(new, rows, keep="y"), states), posteriors(net, states), atol=1e-9)
    assert np.abs(joint(new, states).p - joint(net, states).p).max() > 1e-3


def test_rows_that_contradict_a_zero_are_counted_and_the_zero_stays():
    rows = pd.DataFrame({"lung": ["yes", "yes", "no"], "either": ["no", "yes", "no"]})
    with pytest.warns(pgd.ImpossibleRowsWarning, match="rule out 1 row.*smoothing="):
        new = pgd.update(network("asia"), rows, sample_size=10)
    assert_same_cpds(new, pgd.update(network("asia"), rows[1:], sample_size=10))
    smoothed = pgd.update(network("asia"), rows, sample_size=10, smoothing=1e-6)
    assert smoothed.get_cpds("either").values.min() > 0


def test_a_latent_node_stays_latent_and_a_pyagrum_network_is_taken():
    rng = np.random.default_rng(0)
    net, _ = drawn_network(DAGS["TAN"], rng, latents=["a"])
    rows = rows_of(shifted(net, rng), "y", 100, rng).drop(columns="a")
    new = pgd.update(net, rows, sample_size=10)
    assert new.latents == {"a"}
    assert np.abs(values_of(new)["a"] - values_of(net)["a"]).max() > 1e-3
    theirs = pytest.importorskip("pyagrum").fastBN("a{x|y}->b{u|v}")
    updated = pgd.update(theirs, {"a": ["x"] * 10}, sample_size=10)
    assert updated.get_cpds("a").values[0] == pytest.approx((theirs.cpt("a")[0] + 1) / 2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sample_size": None}, "no counts for .*sample_size="),
        ({"sample_size": {"smoke": 5}}, "no counts for"),
        ({"sample_size": {"smok": 5}}, "Did you mean 'smoke'"),
        ({"sample_size": 0}, "above 0"),
        ({"sample_size": -1}, "sample_size"),
        ({"sample_size": float("nan")}, "sample_size"),
        ({"sample_size": float("inf")}, "sample_size"),
        ({"fading": 0}, "above 0"),
        ({"fading": 1.5}, "fading"),
        ({"nodes": ["smok"]}, "Did you mean 'smoke'"),
        ({"nodes": []}, "names no node"),
        ({"keep": "lungs"}, "Did you mean 'lung'"),
        ({"data": {"smoke": ["often"]}}, "often"),
        ({"data": {"height": [3]}}, "column"),
        ({"data": pd.DataFrame({"smoke": []})}, "no rows"),
        ({"network": DiscreteBayesianNetwork([("smoke", "lung")])}, "smoke"),
        ({"network": "asia.bif"}, "read_network"),
    ],
)
def test_bad_input_is_named(options, words):
    with pytest.raises((pgd.InputError, pgd.InputTypeError), match=words):
        pgd.update(**{"network": network("asia"), "data": {"smoke": ["yes"]}, "sample_size": 10} | options)
