"""Sensitivity and credible intervals, against networks that are really changed."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose
from scipy.stats import beta

import pgm_discrim as pgd
from pgm_discrim.inference.choice import MethodChoice
from tests import oracle
from tests.random_cases import bayesian, cpd, network, random_bayesian, rngs, uncertain_rows


def weights_with(net, states, row, changed=None, cell=None, value=None):
    """p(y, row) by the whole table, with one entry set and the rest of its column in proportion."""
    names, p = list(states), 1.0
    for table in net.cpds:
        values = table.values.copy()
        if table is changed:
            column = values[(slice(None), *cell[1:])]
            column[cell[0]] = 0
            column[:] = column / column.sum() if column.any() else 1 / (len(column) - 1)
            column *= 1 - value
            column[cell[0]] = value
        axes = [names.index(name) for name in table.variables]
        p = p * np.expand_dims(values.transpose(np.argsort(axes)), [a for a in range(len(names)) if a not in axes])
    return oracle.Joint(states, p).weights(["y"], row)


def decision_of(weights, rule):
    if not rule:
        return weights.argmax()
    return 0 if weights[0] > rule["threshold"] * weights.sum() else 1 + weights[1:].argmax()


@pytest.mark.parametrize("tree", [True, False])
@given(rng=rngs)
@settings(max_examples=30)
def test_every_entry_against_the_changed_network(tree, monkeypatch, rng):
    if not tree:
        monkeypatch.setattr(MethodChoice, "tree_within", lambda *_: None)
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.4]))
    (row,) = oracle.records(uncertain_rows(rng, states, 1).drop(columns="y"))
    assume((now := weights_with(net, states, row)).sum() > 0)
    rule = {"threshold": 0.3, "positive": "a"} if rng.random() < 0.4 else {}
    table, decision = pgd.sensitivity(net, row, "y", **rule), decision_of(now, rule)
    followed = 0 if rule else decision
    assert (table.attrs["positive"], table.attrs["decision"]) == ("abc"[followed], "abc"[decision])
    assert table["derivative"].abs().is_monotonic_decreasing
    lines = {(line["node"], line["state"], *line["given"].values()): line for line in table.to_dict("records")}
    for changed in (own for own in net.cpds if own.cardinality[0] > 1):
        for cell in np.ndindex(changed.values.shape):
            value, key = (
                changed.values[cell],
                (changed.variable, *(states[v][k] for v, k in zip(changed.variables, cell, strict=True))),
            )
            first, last = (weights_with(net, states, row, changed, cell, end) for end in (0, 1))
            ends = [own[followed] / own.sum() for own in (first, last) if own.sum() > 0]
            grid = np.linspace(1e-6, 1 - 1e-6, 101)
            flipped = [t for t in grid if decision_of((1 - t) * first + t * last, rule) != decision]
            if key not in lines:
                assert np.ptp(ends) < 1e-12
                assert not flipped
                continue
            line, (below, above) = lines[key], ((1 - t) * first + t * last for t in (value - 1e-7, value + 1e-7))
            slope = (above[followed] / above.sum() - below[followed] / below.sum()) / 2e-7
            assert_allclose([line["value"], line["low"], line["high"]], [value, min(ends), max(ends)], atol=1e-10)
            assert line["derivative"] == pytest.approx(slope, rel=1e-5, abs=1e-7)
            assert all(abs(t - value) >= abs(line["flips_at"] - value) - 1e-9 for t in flipped)
            if not math.isnan(line["flips_at"]):
                tie = weights_with(net, states, row, changed, cell, line["flips_at"])
                tie = tie / tie.sum()
                margins = [*(tie[decision] - np.delete(tie, decision)), tie[0] - rule.get("threshold", 9)]
                assert np.abs(margins).min() < 1e-9


def test_a_zero_can_matter_most():
    table = pgd.sensitivity(network("asia"), {"either": "yes", "tub": "no"}, "lung")
    first = table[table["state"] == "yes"].iloc[0]
    assert (first["node"], first["given"], first["value"]) == ("either", {"lung": "no", "tub": "no"}, 0)
    assert (first["derivative"], first["flips_at"]) == pytest.approx((-0.945 / 0.055, 0.055 / 0.945))


@pytest.mark.parametrize(("name", "target"), [("hepar2", "PBC"), ("pathfinder", "Fault")])
def test_setting_an_entry_to_its_flipping_value_gives_a_tie(name, target):
    row = pgd.MarkovClassifier.from_pgmpy(network(name), target).sample(1, 3).drop(columns=target).iloc[0][::9]
    table = pgd.sensitivity(network(name), row, target).dropna(subset="flips_at").query("0 < value < 1")
    line, net = table.iloc[0], pgd.example_network(name)
    own = net.get_cpds(line["node"])
    column = own.values[(slice(None), *(own.state_names[v].index(line["given"][v]) for v in own.variables[1:]))]
    column *= (1 - line["flips_at"]) / (column.sum() - line["value"])
    column[own.state_names[line["node"]].index(line["state"])] = line["flips_at"]
    best = pgd.MarkovClassifier.from_pgmpy(net, target).predict_proba(row).iloc[0].nlargest(2)
    assert best.iloc[0] == pytest.approx(best.iloc[1], abs=1e-6)


def test_one_column_has_its_beta_interval():
    states = {"y": ["a", "b"], "x": [0, 1]}
    net = bayesian([cpd(states, "y", [], [0.7, 0.3]), cpd(states, "x", ["y"], [[1.0, 0.5], [0.0, 0.5]])])
    found = pgd.credible_interval(net, {"x": [None, 1]}, "y", sample_size=40, level=0.9, n_draws=8000)
    assert_allclose(found, [[0.3, *beta.ppf([0.05, 0.95], 12, 28)], [1, 1, 1]], atol=0.006)
    remembered = pgd.update(net, {"y": ["b"] * 10}, sample_size=40)
    found = pgd.credible_interval(remembered, {}, "y", positive="a", n_draws=8000)
    assert_allclose(found, [[0.56, *beta.ppf([0.025, 0.975], 28, 22)]], atol=0.008)


@pytest.mark.parametrize(("tree", "size"), [(True, 100), (True, 10_000), (False, 1000)])
def test_intervals_hold_the_posteriors_of_drawn_networks(tree, size, monkeypatch):
    rng = np.random.default_rng(size)
    net, states = random_bayesian(np.random.default_rng(11), zeros=0.2)
    joint, rows = oracle.Joint.of_factors(net.cpds, states), uncertain_rows(rng, states, 12).drop(columns="y")
    rows = rows[[joint.weights([], row) > 0 and 0 < joint.marginal(["y"], row)[1] < 1 for row in oracle.records(rows)]]
    if not tree:
        monkeypatch.setattr(MethodChoice, "tree_within", lambda *_: None)
    found = pgd.credible_interval(net, rows, "y", sample_size=size)
    assert_allclose(found[1:2], pgd.credible_interval(net, rows[1:2], "y", sample_size=size), atol=1e-12)
    counts, held = [size * joint.marginal(own.variables) for own in net.cpds], []
    for _ in range(400):
        drawn = net.copy()
        for own, alphas in zip(drawn.cpds, counts, strict=True):
            gammas = np.where(own.values > 0, rng.gamma(np.where(alphas.any(axis=0), alphas, own.values)) + 1e-300, 0)
            own.values = gammas / gammas.sum(axis=0)
        weights = np.array([weights_with(drawn, states, row) for row in oracle.records(rows)])
        chances = weights[:, 1] / weights.sum(axis=1)
        held.append((found["low"] - 1e-12 <= chances) & (chances <= found["high"] + 1e-12))
    assert len(rows) > 4
    assert 0.92 < np.mean(held) < 0.98


def test_bad_input():
    asia, impossible = network("asia"), {"tub": "yes", "either": "no"}
    for ask in (pgd.sensitivity, pgd.credible_interval):
        with pytest.raises(pgd.InputTypeError, match=r"needs a Bayesian network.*to_bayesian_network"):
            ask(asia.to_markov_model(), {}, "lung")
        with pytest.raises(pgd.InputTypeError, match="its to_bayesian_network"):
            ask(pgd.MarkovClassifier.from_pgmpy(asia, "lung"), {}, "lung")
    with pytest.raises(pgd.InputError, match="probability zero"):
        pgd.sensitivity(asia, impossible, "lung")
    with pytest.raises(pgd.InputError, match="takes one row"):
        pgd.sensitivity(asia, {"tub": ["yes", "no"]}, "lung")
    with pytest.raises(pgd.InputError, match=r"no counts for .* sample_size="):
        pgd.credible_interval(asia, {}, "lung")
    for options, message in (
        ({"level": 95}, "level"),
        ({"level": 0.999}, "n_draws=20000"),
        ({"positive": "maybe"}, "maybe"),
    ):
        with pytest.raises(pgd.InputError, match=message):
            pgd.credible_interval(asia, {}, "lung", sample_size=10, **options)
    with pytest.warns(pgd.ImpossibleRowsWarning):
        found = pgd.credible_interval(
            asia, pd.DataFrame([impossible, {}], ["p", "q"]), "lung", sample_size=10, n_draws=50
        )
    assert found.isna().all(axis=1).to_dict() == {"p": True, "q": False}


def test_findings_too_strong_for_a_zeros_derivative_are_refused():
    states = {name: [0, 1] for name in ("y", *range(200))}
    tables = [cpd(states, k, ["y"], [[0.99, 0.01], [0.01, 0.99]]) for k in range(200)]
    with pytest.raises(pgd.NonPositiveError, match="But for a zero"):
        pgd.sensitivity(bayesian([cpd(states, "y", [], [1.0, 0.0]), *tables]), dict.fromkeys(range(200), 1), "y")


def test_a_case_report_says_what_there_is_to_say():
    asia, row = network("asia"), {"smoke": "yes", "xray": "yes"}
    plain = pgd.case_report(asia, row, target="lung")
    assert "conflict" not in str(plain)
    assert "credible" not in str(plain)
    entries, table = plain.to_dict()["entries"], pgd.sensitivity(asia, row, "lung")
    assert [abs(entry["derivative"]) for entry in entries] == pytest.approx(table["derivative"].abs()[:6:2].tolist())
    assert "P(either = " in str(plain)
    assert pgd.case_report(pgd.MarkovClassifier.from_pgmpy(asia, "lung"), row).facts.entries is None
    counted = pgd.update(asia, {"asia": ["no"]}, sample_size=300)
    interval, expected = (
        pgd.case_report(counted, row, target="lung").facts.interval,
        pgd.credible_interval(counted, row, "lung", positive="yes"),
    )
    assert [interval["low"], interval["high"]] == pytest.approx(expected.iloc[0, 1:].tolist())
    odd = {"bronc": "yes", "either": "yes", "dysp": "yes", "xray": "no"}
    report, joint = pgd.case_report(asia, odd, target="lung"), oracle.Joint.of_factors(asia.cpds)
    apart = math.prod(joint.weights([], {name: state}) for name, state in odd.items())
    assert report.facts.conflict["nats"] == pytest.approx(math.log(apart / joint.weights([], odd)))
    assert "xray = no fits least: the others take its probability from 89.0% to 2.0%" in " ".join(str(report).split())


def test_a_rare_column_is_not_lost_beside_a_likely_one():
    states = {"y": ["a", "b"], "h": ["a", "b"], "t": ["a", "b"]}
    tables = [
        cpd(states, "y", [], [1, 1e-20]),
        cpd(states, "h", ["y"], [[1, 0], [1e-17, 1]]),
        cpd(states, "t", ["h"], np.full((2, 2), 0.5)),
    ]
    lines = pgd.sensitivity(bayesian(tables), {"t": "a"}, "y").query("node == 't' and state == 'a'")
    (line,) = [line for line in lines.itertuples() if line.given == {"h": "a"}]
    assert line.low == pytest.approx(1e-17 / (1e-17 + 1e-20))
    assert np.isnan(line.flips_at)


@pytest.mark.parametrize("make", [pgd.FixedDiscriminationClassifier, pgd.BoostedDiscriminationClassifier])
def test_the_sensitivity_of_an_estimator_is_that_of_its_network(make):
    votes = pgd.load_votes()
    X = votes[["V3", "V4", "V5"]].assign(score=np.arange(len(votes)) % 50 + 9.5 * (votes["Class"] == "democrat"))
    clf = make(random_state=0).fit(X, votes["Class"])
    row = {"V4": "y", "score": 31.0}
    table = pgd.sensitivity(clf, row, positive="democrat")
    expected = pgd.sensitivity(clf.model_.to_bayesian_network(), row, "Class", positive="democrat")
    assert table.attrs["probability"] == pytest.approx(clf.predict_proba(row)[0, 0])
    assert len(table) > 4
    assert_allclose(np.sort(table["derivative"]), np.sort(expected["derivative"]), atol=1e-9)

    with pytest.raises(pgd.InputTypeError, match=r"not shares of counted cases.*bootstrap"):
        pgd.credible_interval(clf, row, sample_size=len(X))
    with pytest.raises(pgd.InputTypeError, match="keeps no CPDs"):
        pgd.sensitivity(clf.model_, row)
