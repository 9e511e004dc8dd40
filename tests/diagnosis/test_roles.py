"""What a Diagnosis takes for a fault, a test, a normal state and a cost, when the user does not say."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.cli.test_commands import run
from tests.random_cases import DATA, asia_and_lung, bayesian, cpd

ASIA, MODEL = asia_and_lung()
CASES = MODEL.sample(2000, seed=0)


def genie(name):
    return pgd.read_network(DATA / "faults" / f"genie_{name}.xdsl")


def words(report):
    return " ".join(str(report).split())


def test_recorded_cases_are_not_predicted_from_their_own_faults():
    diagnosis = pgd.Diagnosis(ASIA, ["lung", "bronc"])
    for predict in (diagnosis.predict, diagnosis.predict_proba):
        with pytest.raises(
            pgd.InputError, match=r"Every row has the fault 'bronc' already.*evaluate or Diagnosis.simulate"
        ):
            predict(CASES.drop(columns="lung"))
    assert diagnosis.predict({"bronc": "yes"})["bronc"].item() == "yes"
    assert diagnosis.predict({"bronc": ["yes", None]})["bronc"].tolist() == ["yes", "no"]


@pytest.mark.parametrize("subject", [ASIA, MODEL, pgd.Diagnosis(ASIA, "lung")], ids=["network", "model", "diagnosis"])
def test_a_deterministic_descendant_counts_only_if_it_is_named(subject):
    found = pgd.evaluate(subject, CASES, target="lung")
    assert found.scores.equals(pgd.evaluate(MODEL, CASES.drop(columns="either")).scores)
    assert "The findings used are asia, tub, smoke, bronc, xray, dysp." in words(found)
    assert "Not used, as no tests for lung: either. To use such a column, name it with variables=." in words(found)
    assert (
        pgd.evaluate(subject, CASES, target="lung", variables=["either", "tub"]).scores["value"]["sensitivity"] > 0.98
    )

    def suggested(**options):
        report = pgd.case_report(subject, {"smoke": "yes"}, target="lung", **options)
        return [test["variable"] for test in report.to_dict()["next_tests"]]

    assert suggested()[0] == "xray"
    assert "either" not in suggested()
    assert suggested(variables=["either", "xray"])[0] == "either"


def test_a_function_of_noisy_findings_is_still_a_test():
    states = ASIA.states | {"copy": ["yes", "no"], "referred": ["yes", "no"]}
    copies = [
        cpd(states, child, [parent], [[1, 0], [0, 1]]) for child, parent in (("copy", "either"), ("referred", "xray"))
    ]
    tests = pgd.Diagnosis(bayesian([*ASIA.cpds, *copies]), "lung").tests
    assert {"either", "copy", "referred"} & set(tests) == {"referred"}


def test_a_diagnosis_is_scored_on_its_tests_and_fixed_nodes():
    diagnosis = pgd.Diagnosis(ASIA, "lung", tests=["xray"], fixed=["smoke"], labels={"xray": "Chest film"})
    found = pgd.evaluate(diagnosis, CASES.rename(columns={"xray": "Chest film"}))
    assert found.variables == ["smoke", "xray"]
    assert found.scores.equals(pgd.evaluate(MODEL, CASES[["smoke", "xray", "lung"]]).scores)
    with pytest.raises(pgd.InputError, match="no test for 'lung', only 'either'"):
        pgd.evaluate(diagnosis, CASES[["either", "lung"]])
    with pytest.raises(pgd.InputError, match=r"names 'xrey', which is no column.*Did you mean 'xray'"):
        pgd.evaluate(diagnosis, CASES, variables="xrey")


@pytest.mark.parametrize("names", [["ja", "nein"], [0, 1], [1, 0]])
def test_without_a_word_the_normal_state_is_the_likeliest(names):
    states = dict.fromkeys(ASIA, names)
    network = bayesian([cpd(states, table.variable, table.variables[1:], table.values) for table in ASIA.cpds])
    faults, row = ["tub", "lung", "bronc"], {"dysp": names[0]}
    assert f"Most probable: bronc = {names[0]} (83.4%), lung" in words(pgd.Diagnosis(network, faults).report(row))
    named = pgd.Diagnosis(network, faults, normal={"tub": names[0]})
    assert f"Most probable: tub = {names[1]} (98.1%)" in words(named.report(row))
    with pytest.raises(pgd.InputError, match="normal= names 'xray', which is none of the faults"):
        pgd.Diagnosis(network, faults, normal={"xray": names[0]})


def test_costs_that_are_given_in_part_are_refused(tmp_path):
    with pytest.raises(pgd.InputError, match="if 'lung' is truly 'no'"):
        pgd.Diagnosis(ASIA, "lung", errors={"yes": 3000})
    with pytest.raises(pgd.InputError, match="what an error on 'tub' costs"):
        pgd.Diagnosis(ASIA, ["lung", "tub"], errors={"lung": 3000})
    priced = pgd.Diagnosis(ASIA, "lung", tests={"xray": 30})
    for use in (
        priced.plan,
        priced.report,
        lambda: priced.simulate(CASES),
        lambda: pgd.export(priced, tmp_path / "p.html"),
    ):
        with pytest.raises(pgd.InputError, match=r"cost of a wrong decision, which is not given. Give it with errors="):
            use()
    assert priced.predict({"xray": "no"})["lung"].item() == "no"
    assert pgd.Diagnosis(ASIA, "lung", tests=["xray"]).plan().optimal


def test_a_genie_file_s_prices_count():
    for tests in (None, ["Listen", "Teardown"]):
        plan = pgd.Diagnosis(genie("costs"), tests=tests, errors=100).plan()
        assert (plan.next_test(), plan.expected_cost) == ("Listen", pytest.approx(11))
    with pytest.raises(pgd.InputError, match=r"price of 'Teardown' depends on other nodes.*with tests="):
        pgd.Diagnosis(genie("conditional_cost"), errors=100).plan()
    priced = pgd.Diagnosis(genie("conditional_cost"), tests={"Listen": 1, "Teardown": 100}, errors=100)
    assert priced.plan().expected_cost == pytest.approx(11)


def test_a_default_state_is_entered_unless_the_case_says_otherwise():
    network = genie("flags")
    diagnosis = pgd.Diagnosis(network)
    silent, ringing = 0.01 / (0.01 + 0.792), 0.19 / (0.19 + 0.008)
    assert_allclose(diagnosis.predict_proba({"Alarm": [None, "off", "on"]})["Pump", "worn"], [silent, silent, ringing])
    for report in (diagnosis.report(), pgd.case_report(diagnosis, {}), pgd.case_report(network, {}, target="Pump")):
        assert "Alarm = off is assumed" in words(report)
        assert "1.2%" in words(report)
    assert "assumed" not in words(diagnosis.report({"Alarm": "off"}))
    cases = pd.DataFrame({"Alarm": [None, "on"], "Pump": ["good", "worn"]})
    assert_allclose(pgd.evaluate(diagnosis, cases).probabilities["worn"], [silent, ringing])
    assert diagnosis.simulate(cases)["Pump"].tolist() == ["good", "worn"]
    with pytest.raises(pgd.InputError, match="'Siren' is none of the model's variables"):
        diagnosis.predict({"Listen": "loud", "Siren": "on"})


@pytest.mark.parametrize("time_limit", [10, 0])
def test_mandatory_tests_come_first_and_unranked_ones_never(time_limit, monkeypatch):
    if not time_limit:
        monkeypatch.setattr("pgm_discrim.diagnosis.planning.policy._SOLVING_NANOSECONDS", 0.0)
    network = genie("flags")
    assert list(pgd.Diagnosis(network).next_tests().index) == ["Model", "Listen"]
    assert "Test next: Model, which the file makes mandatory" in words(pgd.case_report(network, {}, target="Pump"))
    diagnosis = pgd.Diagnosis(network, tests={"Listen": 1, "Model": 7}, errors={"worn": 1000, "good": 10})
    plan = diagnosis.plan(time_limit=time_limit)
    assert [plan.next_test(), plan.next_test({"Model": "old"})] == ["Model", "Listen"]
    without = diagnosis.plan({"Model": "old"}).expected_cost
    assert abs(plan.expected_cost - 7 - without) <= 2 * plan.standard_error + 1e-9
    assert "The file makes it mandatory" in words(diagnosis.report())
    assert diagnosis.simulate({"Model": ["new", None], "Listen": "quiet"})["tests"].tolist() == [
        ["Model", "Listen"],
        ["Listen"],
    ]


def test_the_shell_takes_normal_states_and_the_file_s_prices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pgd.write_network(ASIA, "asia.bif")
    Path("rows.csv").write_text("dysp,Listen\nyes,?\n")
    command = ("diagnose", "asia.bif", "rows.csv", "--fault", "tub", "--fault", "lung")
    assert "Most probable: tub = no" in run(*command, "--normal", "tub=yes").stdout
    assert "truly 'no'" in run(*command, "--error-cost", "tub=9", "--error-cost", "lung:yes=9", status=1).stderr
    conditional = str(DATA / "faults" / "genie_conditional_cost.xdsl")
    assert "with --costs" in run("diagnose", conditional, "rows.csv", "--error-cost", "100", status=1).stderr


def test_a_file_s_marks_stay_with_the_classifier(tmp_path):
    model = pgd.MarkovClassifier.from_pgmpy(genie("costs"), "Pump")
    pgd.save(model, tmp_path / "m.json")
    for later in (model.with_prevalence({"worn": 0.2, "good": 0.8}), pgd.load(tmp_path / "m.json")):
        assert pgd.Diagnosis(later, errors=100).plan().expected_cost == pytest.approx(11)
        assert pgd.evaluate(later, model.sample(50, seed=0)).positive == "worn"
    flagged = pgd.MarkovClassifier.from_pgmpy(genie("flags"), "Pump")
    assert "Alarm = off is assumed" in words(pgd.case_report(flagged, {}))
    with pytest.warns(pgd.PgmDiscrimWarning, match="cannot hold GeNIe's prices"):
        pgd.write_network(genie("costs"), tmp_path / "m.net")


def test_evaluate_follows_the_normal_state_and_says_what_it_assumed():
    network = genie("flags")
    cases = pgd.MarkovClassifier.from_pgmpy(network, "Pump").sample(50, seed=0)
    assert pgd.evaluate(pgd.Diagnosis(network, normal="worn"), cases).positive == "good"
    assert "default states were assumed: Alarm = off" in words(pgd.evaluate(pgd.Diagnosis(network), cases))
    named = pgd.evaluate(pgd.Diagnosis(network), cases, variables=["Listen"])
    assert named.scores.equals(pgd.evaluate(network, cases[["Listen", "Pump"]], target="Pump").scores)
    with pytest.raises(pgd.InputError, match="names 'weight', which the model lacks"):
        pgd.evaluate(network, cases.assign(weight=70), target="Pump", variables=["Listen", "weight"])


def test_the_shell_does_not_diagnose_a_recorded_case_from_its_diagnosis(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pgd.write_network(ASIA, "asia.bif")
    command = ("diagnose", "asia.bif", "rows.csv", "--fault", "lung", "--row", "1")
    Path("rows.csv").write_text("xray,lung\nyes,yes\nno,no\n")
    assert "lung = yes (48.9%)" in run(*command).stdout
    Path("rows.csv").write_text("xray,lung\nyes,yes\nno,?\n")
    assert "lung = yes (100%)" in run(*command).stdout
