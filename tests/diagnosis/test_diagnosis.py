"""Diagnosis, against the whole joint table and a plain recursive plan."""

import json
import math
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination

import pgm_discrim as pgd
from pgm_discrim.diagnosis.planning import information, policy
from pgm_discrim.inference import joint_table
from pgm_discrim.inference.choice import MethodChoice
from tests import oracle
from tests.random_cases import bayesian, cpd, network, random_bayesian, random_mixture, rngs, uncertain_rows, votes

PRICES = {"ama": 40, "le_cells": 30, "ggtp": 15, "cholesterol": 10, "bilirubin": 10, "platelet": 8, "ESR": 5}
PRICES |= {"itching": 1, "sex": 0.1, "age": 0.1}


class Plain:
    """A random problem, and its answers by enumeration."""

    def __init__(self, rng):
        if rng.random() < 0.15:
            model, self.joint = random_mixture(rng)
            self.states = model.discrimination.state_names | {"y": list(model.classes)}
        else:
            model, self.states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
            self.joint = oracle.Joint.of_factors(model.cpds, self.states)
        others = [name for name in self.states if name != "y"]
        self.faults = ["y", *others[: rng.integers(2)]]
        self.tests = {
            name: float(rng.choice([0, 0, 0.1, 0.1, 0.3, 1, 5])) for name in others if name not in self.faults
        }
        self.losses, errors, self.solved = {}, {}, {}
        for fault in self.faults:
            n, kind = len(self.states[fault]), rng.integers(3)
            costs = rng.choice([0.0, 4, 4, 20], n) if kind else np.ones(n)
            self.losses[fault] = costs[:, None] * (1 - np.eye(n)) if kind < 2 else rng.choice([0.0, 2, 9, 30], (n, 3))
            table = pd.DataFrame(self.losses[fault], self.states[fault])[::-1]
            errors[fault] = [1, dict(zip(self.states[fault], costs, strict=True)), table][kind]
        self.d = pgd.Diagnosis(model, self.faults, tests=self.tests, errors=errors)
        rows = uncertain_rows(rng, self.states, 6).mask(rng.random((6, len(self.states))) < 0.5, None)
        self.rows = rows[[self.mass(row) > 0 for row in oracle.records(rows)]]

    def mass(self, row):
        return self.joint.weights([], row)

    def posterior(self, names, row):
        hard = {name: pgd.Likelihood.any_of(cell) for name, cell in row.items() if isinstance(cell, str)}
        return self.joint.marginal(names, row | hard)

    def risk(self, row):
        return sum((self.posterior([fault], row) @ self.losses[fault]).min() for fault in self.faults)

    def after(self, row, test, then):
        pairs = zip(self.states[test], self.posterior([test], row), strict=True)
        return sum(chance * then(row | {test: state}) for state, chance in pairs if chance > 0)

    def open(self, row, barred=()):
        return [name for name in self.tests if not isinstance(row.get(name), str) and name not in barred]

    def worth(self, row, test, barred=()):
        """The least expected cost of a plan that begins with this test, or with None that stops."""
        if test is None:
            return self.risk(row)
        return self.tests[test] + self.after(row, test, lambda later: self.best(later, barred))

    def best(self, row, barred=()):
        if (key := (frozenset(row.items()), tuple(barred))) not in self.solved:
            self.solved[key] = min(self.worth(row, test, barred) for test in [None, *self.open(row, barred)])
        return self.solved[key]

    def cost_of(self, plan, row):
        test = plan.next_test(row)
        return (
            self.risk(row)
            if test is None
            else self.tests[test] + self.after(row, test, lambda later: self.cost_of(plan, later))
        )


@pytest.mark.parametrize("tree", [True, False])
@given(rng=rngs)
def test_posteriors_decisions_and_single_tests(tree, monkeypatch, rng):
    if not tree:
        monkeypatch.setattr(MethodChoice, "tree_within", lambda *_: None)
    plain = Plain(rng)
    found, decided = plain.d.predict_proba(plain.rows), plain.d.predict(plain.rows)
    for r, row in enumerate(oracle.records(plain.rows)):
        for fault, losses in plain.losses.items():
            assert_allclose(found[fault].iloc[r], p := plain.posterior([fault], row), atol=1e-12)
            pick = decided[fault].iloc[r]
            assert (p @ losses)[plain.states[fault].index(pick) if isinstance(pick, str) else pick] == pytest.approx(
                (p @ losses).min()
            )
        table = plain.d.next_tests(row)
        assert (np.diff(table["saving"] - table["cost"]) <= 1e-12).all()
        for test, line in table.iterrows():
            p = plain.posterior([test, *plain.faults], row).reshape(len(plain.states[test]), -1)
            apart = np.outer(p.sum(axis=1), p.sum(axis=0))
            expected = plain.tests[test], (p[p > 0] * np.log(p[p > 0] / apart[p > 0])).sum()
            assert_allclose(line, [*expected, plain.risk(row) - plain.after(row, test, plain.risk)], atol=1e-10)
        assert {name for name in plain.tests if row[name] is None} <= set(table.index) <= set(plain.open(row))


@pytest.mark.parametrize("by_tables", [False, True])
@given(rng=rngs)
@settings(max_examples=30)
def test_the_plan_is_the_cheapest_from_any_row(by_tables, monkeypatch, rng):
    if by_tables:
        monkeypatch.setattr(policy, "_SOLVING_NANOSECONDS", 0.0)
        monkeypatch.setattr(policy, "_WORTH_TABLES", 0.0)
        monkeypatch.setattr(joint_table, "_CELL_NANOSECONDS", 0.0)
    plain = Plain(rng)
    rows = [{}, *oracle.records(plain.rows[:2])]
    plan = plain.d.plan(start := rows[rng.integers(len(rows))])
    assert (plan.optimal, plan.standard_error) == (True, 0)
    assert plan.expected_cost == pytest.approx(plain.best(start), abs=1e-10)
    assert plain.cost_of(plan, start) == pytest.approx(plan.expected_cost, abs=1e-10)
    for row in rows:
        assert plain.worth(row, test := plan.next_test(row)) == pytest.approx(best := plain.best(row), abs=1e-10)
        assert (test is None) == (plain.risk(row) <= best + 1e-10)


@given(rngs)
@settings(max_examples=40)
def test_simulate_costs_what_the_plan_expects_and_passes_over_what_a_case_lacks(rng):
    plain = Plain(rng)
    cases = oracle.space(plain.states)
    chances = plain.joint.marginal(list(plain.states)).ravel()
    cases, chances = cases[chances > 0], chances[chances > 0]
    found = plain.d.simulate(cases)
    assert list(found) == ["tests", "test_cost", *plain.faults, "error_cost"]
    assert chances @ (found["test_cost"] + found["error_cost"]) == pytest.approx(
        plain.d.plan().expected_cost, abs=1e-10
    )
    assume(plain.tests)
    lacking = cases[:6].mask((rng.random(cases[:6].shape) < 0.4), None)
    for case, line in zip(oracle.records(lacking), plain.d.simulate(lacking).to_dict("records"), strict=True):
        row, absent = {}, [name for name in plain.tests if pd.isna(case[name])]
        assert not {*absent} & {*line["tests"]}
        assert line["test_cost"] == pytest.approx(sum(plain.tests[name] for name in line["tests"]))
        row = {name: case[name] for name in line["tests"]}
        assert plain.risk(row) == pytest.approx(plain.best(row, absent), abs=1e-10)
        assert math.isnan(line["error_cost"]) == any(pd.isna(case[fault]) for fault in plain.faults)


@given(rngs)
@settings(max_examples=25)
def test_a_plan_over_some_tests_is_not_called_optimal_and_reports_its_own_cost(monkeypatch, rng):
    monkeypatch.setattr(policy, "_SOLVING_NANOSECONDS", 0.0)
    plain = Plain(rng)
    plan = plain.d.plan(time_limit=0)
    if plan.optimal:
        assert plan.expected_cost == pytest.approx(plain.best({}), abs=1e-10)
    assert plain.best({}) - 1e-10 <= plain.cost_of(plan, {}) <= plan.expected_cost + 1e-10


@cache
def liver(miss=1000, alarm=1000):
    return pgd.Diagnosis(network("hepar2"), "PBC", tests=PRICES, errors={"PBC": {"present": miss, "absent": alarm}})


@pytest.mark.parametrize(("errors", "cost"), [((1000, 1000), 107.8), ((3000, 500), 130.2), ((300, 300), 46.3)])
def test_ten_tests_for_one_liver_disease(errors, cost):
    plan = liver(*errors).plan(time_limit=60)
    assert (round(plan.expected_cost, 1), plan.optimal) == (cost, True)


def test_the_plan_ends_for_a_patient_whose_decision_is_never_settled():
    truth = {"ama": "absent", "ESR": "a49_15", "cholesterol": "a239_0", "le_cells": "absent", "ggtp": "a29_10"}
    truth |= {"bilirubin": "a1_0", "platelet": "a299_150", "itching": "present", "sex": "female", "age": "age31_50"}
    plan, known = pickle.loads(pickle.dumps(liver().plan(time_limit=60))), {}
    while (test := plan.next_test(known)) is not None:
        assert test not in known
        known[test] = truth[test]
    assert liver().simulate(truth, time_limit=60)["tests"].item() == list(known)
    assert 0 < len(known) < 10


@given(rngs)
def test_where_the_order_does_not_matter_the_cheapest_test_comes_first(rng):
    states = {name: [0, 1] for name in "abcy"}
    parity = np.indices((2, 2, 2)).sum(axis=0).ravel() % 2
    roots = [cpd(states, name, [], [p, 1 - p]) for name, p in zip("abc", rng.uniform(0.3, 0.7, 3), strict=True)]
    model = bayesian([*roots, cpd(states, "y", "abc", [1 - parity, parity])])
    prices = dict(zip("abc", rng.uniform(0, 3, 3), strict=True))
    found = pgd.Diagnosis(model, "y", tests=prices, errors=100).simulate({"a": 0, "b": 1, "c": 0})
    assert found["tests"].item() == sorted(prices, key=prices.get)


def test_with_many_tests_the_simulated_cost_agrees_with_sampled_cases():
    alarm = network("alarm")
    tests = {name: 1 + k % 7 for k, name in enumerate(alarm) if name not in ("HYPOVOLEMIA", "LVFAILURE", "LVEDVOLUME")}
    d = pgd.Diagnosis(alarm, ["HYPOVOLEMIA", "LVFAILURE"], tests=tests, errors=100)
    plan = d.plan(time_limit=2)
    found = d.simulate(pgd.MarkovClassifier.from_pgmpy(alarm, "LVFAILURE").sample(20_000, 0), time_limit=2)
    costs = found["test_cost"] + found["error_cost"]
    assert not plan.optimal
    assert abs(costs.mean() - plan.expected_cost) < 3.5 * math.hypot(costs.sem(), plan.standard_error)
    few = pgd.Diagnosis(
        alarm, d.faults, tests={name: tests[name] for name in ("CVP", "PCWP", "HISTORY", "BP")}, errors=100
    )
    assert plan.expected_cost < few.plan().expected_cost


def test_two_tests_that_tell_nothing_alone_are_found_among_many():
    states = {name: [0, 1] for name in ["y", *(f"x{k}" for k in range(30))]}
    tables = [cpd(states, "y", ["x7", "x8"], [[0.99, 0.01, 0.01, 0.99], [0.01, 0.99, 0.99, 0.01]])]
    tables += [cpd(states, name, [], [0.5, 0.5]) for name in ("x7", "x8")]
    tables += [
        cpd(states, name, ["y"], [[0.52, 0.48], [0.48, 0.52]]) for name in states if name not in ("y", "x7", "x8")
    ]
    d = pgd.Diagnosis(bayesian(tables), "y", tests=dict.fromkeys(list(states)[1:], 3), errors=100)
    assert (d.next_tests()["saving"] < 3).all()
    assert (d.plan().expected_cost, d.plan().next_test({"x8": 1})) == (pytest.approx(7), "x7")


def test_information_about_many_faults_is_sampled(monkeypatch):
    d = pgd.Diagnosis(network("hepar2"), ["PBC", "THepatitis", "ChHepatitis", "Steatosis", "Cirrhosis"], tests=PRICES)
    exact = d.next_tests({"ama": "absent"})
    monkeypatch.setattr(information, "_MOST_COMBINATIONS", 64)
    sampled = d.next_tests({"ama": "absent"})
    assert exact.attrs["standard_error"] == 0 < sampled.attrs["standard_error"]
    assert (sampled - exact)["information"].abs().max() < 4 * sampled.attrs["standard_error"]


@pytest.mark.parametrize(
    ("name", "faults"), [("hepar2", ["PBC", "Cirrhosis", "ChHepatitis"]), ("pathfinder", ["F20", "Fault"])]
)
def test_large_networks_agree_with_pgmpy(name, faults):
    rows = pgd.MarkovClassifier.from_pgmpy(network(name), faults[0]).sample(3, 0).drop(columns=faults[:2])
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.7).drop(columns=faults[2:])
    found = pgd.Diagnosis(network(name), faults).predict_proba(rows)
    for r, row in rows.iterrows():
        for fault in faults:
            expected = VariableElimination(network(name)).query(
                [fault], row.dropna().to_dict(), elimination_order="MinFill", show_progress=False
            )
            assert_allclose(found[fault].iloc[r], expected.values, atol=1e-6)


def test_a_fitted_estimator_with_bins_and_a_column_that_it_left_out():
    X, y = votes()
    X = X[["V3", "V4", "V11"]].assign(age=np.random.default_rng(0).normal(50, 9, len(X)), same=1)
    with pytest.warns(pgd.PgmDiscrimWarning, match="Left out"):
        clf = pgd.FixedDiscriminationClassifier(random_state=0, informative_gaps=False).fit(X, y)
    d = pgd.Diagnosis(clf, tests={"V3": 1, "V4": 4, "V11": 1, "age": 1, "same": 1}, errors=100)
    assert_allclose(d.predict_proba(X)["Class"], clf.predict_proba(X), atol=1e-12)
    assert d.predict(X)["Class"].tolist() == clf.predict(X).tolist()
    found = d.simulate(X.assign(Class=y), known="age")
    assert (found["error_cost"] == 100 * (found["Class"] != y)).all()
    assert found["error_cost"].mean() < 10
    assert "Test next: V" in str(d.report({"age": 44.5}))
    clf.set_params(informative_gaps=["V4"]).fit(X.drop(columns="same"), y)
    with pytest.raises(pgd.InputError, match="In 'V4', \"missing\" is a state"):
        pgd.Diagnosis(clf)
    assert pgd.Diagnosis(clf, tests=["V3"]).plan().optimal


def test_an_impossible_row_gets_nan_and_one_warning():
    d, row = pgd.Diagnosis(network("asia"), ["bronc", "smoke"]), {"lung": "yes", "either": "no"}
    rows = pd.DataFrame([row, {"lung": "no"}, row])
    for ask, holds in (
        (lambda: d.predict_proba(rows), lambda found: found.isna().all(axis=1).tolist() == [True, False, True]),
        (lambda: d.predict(rows), lambda found: found["bronc"].tolist() == [None, "no", None]),
        (lambda: d.simulate(rows, known=list(row)), lambda found: found["bronc"].tolist() == [None, "no", None]),
        (lambda: d.next_tests(row), lambda found: found["saving"].isna().all()),
        (lambda: d.plan(row), lambda found: math.isnan(found.expected_cost) and not found.optimal),
        (lambda: d.plan().next_test(row), lambda found: found is None),
        (lambda: d.report(row), lambda found: "probability zero" in found.to_html() and not found.to_dict()["plan"]),
    ):
        with pytest.warns(pgd.ImpossibleRowsWarning) as caught:
            assert holds(ask())
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faults": None}, "marks no targets"),
        ({"faults": []}, "faults is empty"),
        ({"faults": ["lung", "tubb"]}, "Did you mean 'tub'"),
        ({"faults": ["lung", "lung"]}, "named twice"),
        ({"tests": {"xray": -1}}, "cost of 'xray' must be a finite number of at least 0"),
        ({"tests": pd.Series({"xray": math.nan})}, "'xray' has no cost"),
        ({"tests": {"xray": "thirty"}}, "cost of 'xray'"),
        ({"tests": ["xrai"]}, "Did you mean 'xray'"),
        ({"tests": ["xray", "lung"]}, "'lung' cannot be both a fault and a test"),
        ({"tests": pd.DataFrame({"test": ["xray"], "cost": [1]})}, "set_index"),
        ({"fixed": ["smok"]}, "Did you mean 'smoke'"),
        ({"labels": {"smok": "Smoker"}}, "Did you mean 'smoke'"),
        ({"errors": -1}, "error on 'lung'"),
        ({"errors": {"Lung cancer": 5}}, "Write it as {'lung': {'yes': cost}}"),
        ({"errors": {"lung": {"maybe": 5}}}, "name 'maybe', but its states are 'yes', 'no'"),
        ({"errors": pd.DataFrame({"yes": [1], "no": [2]}, ["treat"])}, "transpose it"),
        ({"errors": {"lung": {"yes": math.nan}}}, "error on 'lung'"),
        ({"errors": {"lung": pd.DataFrame({"treat": [1]}, ["yes"])}}, "a line for each of 'yes', 'no'"),
        ({"errors": {"lung": pd.DataFrame({"treat": [1, None]}, ["yes", "no"])}}, "error on 'lung'"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.Diagnosis(network("asia"), **{"faults": "lung"} | options)


def test_bad_rows():
    d = pgd.Diagnosis(network("asia"), "lung")
    with pytest.raises(pgd.InputError, match="one row, and got 2"):
        d.plan({"xray": ["yes", "no"]})
    with pytest.raises(pgd.UnknownStateError, match="'xray' has the value 'dark'"):
        d.next_tests({"xray": "dark"})
    with pytest.warns(pgd.PgmDiscrimWarning, match="no variable 'cough'"):
        d.report({"xray": "yes", "cough": "dry"})
    assert d.predict_proba(pd.DataFrame({"xray": []})).shape == (0, 2)
    assert d.simulate(pd.DataFrame({"xray": []})).shape == (0, 4)


GENIE = """<smile version="1.0" id="Pump"><nodes>
<cpt id="Leak" diagtype="target"><state id="Dry"/><state id="Wet" fault="true"/>
<probabilities>0.9 0.1</probabilities></cpt>
<cpt id="Clog" diagtype="target"><state id="Open"/><state id="Shut" fault="true"/>
<probabilities>0.8 0.2</probabilities></cpt>
<cpt id="Flow"><state id="Full"/><state id="Low"/><parents>Leak Clog</parents>
<probabilities>0.99 0.01 0.1 0.9 0.2 0.8 0 1</probabilities></cpt>
<cpt id="Gauge" diagtype="observation"><state id="Green"/><state id="Red"/><parents>Flow</parents>
<probabilities>0.95 0.05 0.1 0.9</probabilities></cpt>
<cpt id="Floor" diagtype="observation"><state id="Dry"/><state id="Wet"/><parents>Leak</parents>
<probabilities>0.95 0.05 0.2 0.8</probabilities></cpt>
</nodes><extensions><genie><node id="Leak"><name>Seal &lt;b&gt;leaks</name></node>
<node id="Floor"><name>Puddle?</name></node>
</genie></extensions></smile>"""


@pytest.fixture
def pump(tmp_path):
    (tmp_path / "pump.xdsl").write_text(GENIE)
    return pgd.read_network(tmp_path / "pump.xdsl")


def test_roles_come_from_the_file(pump):
    d = pgd.Diagnosis(pump)
    assert (d.faults, d.tests, d.labels) == (
        ["Leak", "Clog"],
        {"Gauge": 0, "Floor": 0},
        {"Leak": "Seal <b>leaks", "Floor": "Puddle?"},
    )
    assert list(pgd.Diagnosis(pump, "Flow", fixed="Gauge").tests) == ["Floor"]
    report = pgd.case_report(pump, {"Gauge": "Red"}, target="Leak")
    assert [entry["variable"] for entry in report.to_dict()["next_tests"]] == ["Floor"]
    assert "Test next: Puddle? (Floor)" in str(report)
    held = pgd.Diagnosis(pump, tests=["Flow"], fixed="Floor", labels={"Gauge": "The dial"})
    report = pgd.case_report(held, {"Gauge": "Red", "Floor": "Wet"}, target="Leak")
    assert [cell["variable"] for cell in report.to_dict()["change"]["cells"]] == ["Gauge"]
    assert "while Puddle? cannot change: The dial from Red to Green" in " ".join(str(report).split())
    with pytest.raises(pgd.InputError, match="Name it with target=, from 'Leak', 'Clog'"):
        pgd.case_report(d, {})


def test_the_report(pump):
    d = pgd.Diagnosis(pump, tests={"Gauge": 1, "Floor": 2}, errors=50)
    report = d.report({"Gauge": "Red"})
    facts, text = json.loads(json.dumps(report.to_dict(), allow_nan=False)), " ".join(str(report).split())
    assert [(entry["fault"], entry["state"]) for entry in facts["faults"][:2]] == [("Clog", "Shut"), ("Leak", "Wet")]
    assert facts["plan"]["expected_cost"] == d.plan({"Gauge": "Red"}).expected_cost
    assert sum(branch["probability"] for branch in facts["plan"]["tree"]["branches"]) == pytest.approx(1)
    assert "Test next: Puddle? (Floor), at a cost of 2." in text
    assert "decide Seal <b>leaks = Wet, and no other fault" in text
    page = report.to_html()
    assert "<b>leaks" not in page
    assert (page.count("<ul"), page.count("<li>")) == (page.count("</ul"), page.count("</li"))
    assert "Stop: no test is left" in str(d.report({"Gauge": "Red", "Floor": "Dry"}))
    assert "Stop: it is proved" in str(pgd.Diagnosis(pump, tests={"Floor": 1}, errors=50).report({"Gauge": "Green"}))
    assert "every test costs more" in str(pgd.Diagnosis(pump, tests={"Floor": 1}, errors=1).report())


def test_a_column_may_bear_a_label(pump):
    d = pgd.Diagnosis(pump)
    assert d.predict_proba(pd.DataFrame({"id": [1], "puddle?": ["Wet"]})).equals(d.predict_proba({"Floor": "Wet"}))
    assert d.report({"Puddle?": "Wet"}).facts.findings == {"Floor": "Wet"}
    assert pgd.case_report(pump, {"Puddle?": "Wet"}, target="Leak").facts.findings == {"Floor": "Wet"}


def test_a_case_report_decides_as_the_diagnosis_does_or_says_that_it_does_not(pump):
    errors = {"Leak": {"Wet": 5000, "Dry": 1}, "Clog": pd.DataFrame({"flush": [1, 0]}, ["Open", "Shut"])}
    d = pgd.Diagnosis(pump, errors=errors)
    assert pgd.case_report(d, {}, target="Leak").facts.decision == d.predict({})["Leak"].item() == "Wet"
    assert "least expected cost" in pgd.case_report(d, {}, target="Clog").facts.notes[0]


def test_virtual_evidence_and_forgotten_likelihoods():
    d, states = pgd.Diagnosis(network("asia"), ["lung", "tub"]), {"lung": ["yes", "no"], "xray": ["yes", "no"]}
    found = d.predict_proba({"dysp": "yes"}, virtual_evidence=[cpd(states, name, [], [0.8, 0.2]) for name in states])
    assert_allclose(
        found, d.predict_proba({"dysp": "yes"} | dict.fromkeys(states, pgd.Likelihood({"yes": 4, "no": 1})))
    )
    for ask in (d.report, d.predict_proba):
        with pytest.raises(pgd.InputError, match="Put them in a Likelihood"):
            ask({"xray": {"yes": 0.8, "no": 0.2}}, on_unknown="missing")
    with pytest.raises(pgd.InputError, match="known names 'dysp'"):
        d.simulate({"xray": "yes"}, known="dysp")
