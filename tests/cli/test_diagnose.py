import json
from pathlib import Path

import pytest

import pgm_discrim as pgd
from tests.cli.test_commands import bif, probabilities, run
from tests.diagnosis.test_diagnosis import GENIE, PRICES, liver
from tests.random_cases import network


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pump.xdsl").write_text(GENIE)
    Path("pump.csv").write_text("ticket,Gauge,Floor\n7,Green,\n8,Red,\n")


def test_prices_error_costs_and_an_uncertain_finding():
    Path("prices.csv").write_text(
        "Test;Cost\n" + "".join(f"{n.upper()};{c}\n".replace(".", ",") for n, c in PRICES.items())
    )
    Path("ward.csv").write_text("sex,ESR\nfemale,a200_50|a49_15\n")
    costs = ["--costs", "prices.csv", "--error-cost", "pbc:present=3000", "--error-cost", "500"]
    found = json.loads(run("diagnose", bif("hepar2"), "ward.csv", "--fault", "PBC", *costs, "--json").stdout)
    row = {"sex": "female", "ESR": pgd.Likelihood.none_of("a14_0")}
    assert found["plan"]["expected_cost"] == pytest.approx(liver(3000, 500).plan(row).expected_cost)
    scored = probabilities(run("predict", bif("hepar2"), "ward.csv", "--target", "PBC").stdout)
    expected = pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC").predict_proba(row)
    assert scored.to_numpy() == pytest.approx(expected.to_numpy())


def test_the_files_roles():
    printed = run("diagnose", "pump.xdsl", "pump.csv", "--row", "2", "--html", "out.html").stdout
    assert "(row 2)" in printed
    assert "Test next: Puddle? (Floor), at no cost" in printed
    assert 'class="tree"' in Path("out.html").read_text(encoding="utf-8")
    assert (
        "Test next: Puddle? (Floor)" in run("explain", "pump.xdsl", "pump.csv", "--row", "2", "--target", "Leak").stdout
    )


def test_a_saved_estimator_with_numbers_as_states():
    Path("t.csv").write_text("y,a,b\n" + "0,1,1\n0,2,1\n1,3,2\n1,3,1\n0,1,2\n" * 20)
    run("fit", "t.csv", "--target", "y", "--output", "m.json")
    Path("new.csv").write_text("a,b\n1|2,\n")
    found = json.loads(run("diagnose", "m.json", "new.csv", "--json").stdout)
    expected = pgd.load("m.json").predict_proba({"a": pgd.Likelihood.any_of(1, 2)})
    assert found["faults"][0]["probability"] == pytest.approx(expected.max())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Gauge,1\nFloor,2\n", "must name the columns test and cost"),
        ("test,cost\nGauge,1 €\nFloor,$2\n", "different units, as in '1 €', '$2'"),
        ("test,cost\nGauge,1\nFloor,\n", "'Floor' has no cost"),
        ("test,cost\nGauge,1\n,2\n", "has no test beside it"),
        ("test,cost\nGauge,1\nFloor,<2\n", "'<2'"),
        ("test,cost\nGauge,-1\n", "at least 0"),
        ("test,cost\nGauge,1\ngauge,2\n", "listed twice"),
        ("test,cost\nGage,1\n", "Did you mean 'Gauge'"),
        ("test,cost\nLeak,1\n", "both a fault and a test"),
    ],
)
def test_bad_costs(text, message):
    Path("costs.csv").write_text(text, encoding="utf-8")
    assert message in run("diagnose", "pump.xdsl", "pump.csv", "--costs", "costs.csv", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "test,cost\nGauge,$1\nFloor,$12.50\n",
        "Test;Cost (€)\nGauge;1 €\nFloor;12,50 €\n",
        "test,cost\nGauge,1\nFloor,12.5\nTotal,13.5\n",
        "Details,Values\ntest,cost\nGauge,1\nFloor,12.5\n",
        "test,cost\nTotal,$13.50\nGauge,$1\nFloor,$12.50\n",
    ],
)
def test_prices_as_they_are_typed(text):
    Path("costs.csv").write_text(text, encoding="utf-8")
    found = run("diagnose", "pump.xdsl", "pump.csv", "--costs", "costs.csv", "--error-cost", "$500", "--json").stdout
    assert [(test["test"], test["cost"]) for test in json.loads(found)["next_tests"]] == [("Floor", 12.5)]


def test_labels_and_the_decimal_mark_in_the_costs():
    Path("costs.csv").write_text('test,cost\nPuddle?,"1,200"\n')
    assert "--decimal" in run("diagnose", "pump.xdsl", "pump.csv", "--costs", "costs.csv", status=1).stderr
    command = ("diagnose", "pump.xdsl", "pump.csv", "--costs", "costs.csv", "--decimal", ".", "--json")
    assert "Give it with --error-cost" in run(*command, status=1).stderr
    found = run(*command, "--error-cost", "5000").stdout
    assert [(own["test"], own["cost"]) for own in json.loads(found)["next_tests"]] == [("Floor", 1200)]


def test_bad_flags():
    assert "Repeat the flag" in run("diagnose", "pump.xdsl", "pump.csv", "--fault", "Leak,Clog", status=2).stderr
    assert "--fault" in run("diagnose", bif("asia"), "pump.csv", status=1).stderr
    assert "FAULT:STATE=COST" in run("diagnose", "pump.xdsl", "pump.csv", "--error-cost", "Leak", status=2).stderr
    assert "'Damp'" in run("diagnose", "pump.xdsl", "pump.csv", "--error-cost", "Leak:Damp=3", status=1).stderr
