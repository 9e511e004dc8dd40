"""Monotonicity, against every row."""

from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import bayesian, cpd, network, random_bayesian, rngs


def falls(odds, steps):
    """Shaped (steps, contexts..., rivals), from log-odds whose first axis is the variable's."""
    with np.errstate(invalid="ignore"):
        return np.nan_to_num([odds[a] - odds[b] for a, b in steps], nan=0, posinf=np.inf, neginf=-np.inf)


@given(rngs)
def test_against_enumeration(rng):
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
    joint, names = oracle.Joint.of_factors(net.cpds, states), [name for name in states if name != "y"]
    own = oracle.Joint.of_factors([table for table in net.cpds if "y" in table.variables], states)
    negative = "c" if len(states["y"]) == 3 and rng.random() < 0.5 else None
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(own.p)
        odds = logs[..., [1]] - logs[..., [2] if negative else [0, 2][: len(states["y"]) - 1]]
    order = {name: rng.permutation(states[name]).tolist() for name in names if len(states[name]) > 1}
    table = pgd.check_monotone(net, order, target="y", positive="b", negative=negative)
    assert table.index.tolist() == list(order)
    for name, line in table.iterrows():
        codes, along = [states[name].index(state) for state in order[name]], np.moveaxis(odds, names.index(name), 0)
        single, every = (falls(along, steps) for steps in (pairwise(codes), combinations(codes, 2)))
        assert line["holds"] == (every.max() < 1e-9)
        assert line["drop"] == pytest.approx(max(0, single.max() if single.max() > 1e-9 else every.max()), abs=1e-9)
        contexts = joint.p.sum(axis=(names.index(name), -1))
        assert line["share"] == pytest.approx(contexts[(every > 1e-9).any(axis=(0, -1))].sum(), abs=1e-12)
        if not line["holds"]:
            f = pgd.from_pgmpy(net, "y", positive="b", negative=line["against"])
            before, after = f([line["witness"], line["witness"] | {name: line["to_state"]}])
            assert (line["witness"][name], before - after) == (line["from_state"], pytest.approx(line["drop"]))


def test_a_fall_across_an_impossible_state():
    states = {"y": ["no", "yes"], "x": [1, 2, 3]}
    net = bayesian([cpd(states, "y", [], [0.5, 0.5]), cpd(states, "x", ["y"], [[0.2, 0.8], [0, 0], [0.8, 0.2]])])
    line = pgd.check_monotone(net, {"x": "increasing"}, target="y").loc["x"]
    assert (line["holds"], line["from_state"], line["to_state"], line["drop"]) == (
        False,
        1,
        3,
        pytest.approx(np.log(16)),
    )


def test_hepar2_is_not_monotone_in_bilirubin():
    order = {"bilirubin": ["a1_0", "a6_2", "a19_7", "a88_20"], "ama": ["absent", "present"]}
    table = pgd.check_monotone(network("hepar2"), order, target="PBC", positive="present")
    assert table["holds"].tolist() == [False, True]
    assert 0 < table.attrs["standard_error"] < 0.01
    assert len(table["witness"].iloc[0]) == 69


def test_numbers_and_intervals_need_no_list_and_analyze_reports_them():
    states = {"dose": ["10", "2", "0.5"], "age": ["(60,90]", "(0,30]", "(30,60]"], "k": [0, 1, 2], "sex": ["f", "m"]}
    terms = {("dose",): [3, 2, 1], ("age",): [-2, 0, -1], ("k", "sex"): [[0, 0], [1, 2], [3, 1.5]]}
    f = pgd.DiscriminationFunction(states, terms)
    table = pgd.check_monotone(f, {"dose": "increasing", "age": "decreasing", "k": "increasing"})
    assert table["drop"].tolist() == [0, 0, 0.5]
    assert table["share"].isna().tolist() == [False, False, True]
    report = pgd.analyze(f)
    trends = {
        own["variable"]: (own["direction"], own["change"], own["from_state"])
        for own in report.to_dict()["monotonicity"]
    }
    assert trends == {"dose": ("increasing", 0, None), "age": ("decreasing", 0, None), "k": ("not monotone", -0.5, 1)}
    assert "not monotone in k" in str(report)
    assert "Monotonicity" not in str(pgd.analyze(network("asia"), "bronc"))


def test_an_estimators_bins():
    X = pd.DataFrame({"x": np.linspace(-2, 2, 400), "z": np.tile(np.linspace(0, 1, 20), 20)})
    clf = pgd.FixedDiscriminationClassifier(structure="naive", n_bins=7, random_state=0).fit(X, X["x"].abs() > 1)
    line = pgd.check_monotone(clf, {"x": "increasing"}).loc["x"]
    assert (line["holds"], line["from_state"].right < 0, line["share"]) == (False, True, pytest.approx(1))


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"smoke": ["no", "yes", "no"]}, "repeats 'no'"),
        ({"smoke": ["no", "often"]}, "'smoke' has the value 'often'"),
        ({"smoke": ["no"]}, "two or more"),
        ({"smoke": "increasing"}, "not numbers or pandas intervals. List them in order: 'yes', 'no'"),
        ({"smoke": "up"}, "must be a list"),
        ({"smoke": {"yes", "no"}}, "must be a list"),
        ({"smok": ["no", "yes"]}, "Did you mean 'smoke'"),
        ({"lung": ["no", "yes"]}, "is the class"),
        (["smoke"], "order must be"),
    ],
)
def test_bad_orders(order, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.check_monotone(network("asia"), order, target="lung")
