"""``case_report`` and ``pgm-discrim explain``: their figures against enumeration, their words, and bad input."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import entropy

import pgm_discrim as pgd
from pgm_discrim.cases.report import facts as case_facts
from pgm_discrim.support import clock
from tests import oracle
from tests.cases.test_real_cases import model_of, patients
from tests.cli.test_commands import bif, run
from tests.learning.estimators.test_classifier import raw_table
from tests.random_cases import table_1, votes

SMOKER = {"smoke": "yes", "dysp": "yes", "xray": "yes"}


def words(report):
    return " ".join(str(report).split())


def test_the_figures_are_those_of_the_joint_table():
    model = model_of("asia", "lung")
    joint, report = oracle.Joint.of_model(model), pgd.case_report(model, SMOKER, variables=["tub", "asia", "smoke"])
    facts, p = json.loads(json.dumps(report.to_dict(), allow_nan=False)), joint.marginal(["tub", "lung"], SMOKER)
    posterior, prior = p.sum(0)[0], joint.marginal(["lung"])[0]
    assert facts["classes"][0] == {
        "class": "yes",
        "probability": pytest.approx(posterior),
        "prior": pytest.approx(prior),
    }
    assert sum(entry["push"] for entry in facts["pushes"]["values"]) == pytest.approx(posterior - prior)
    nats = entropy(p.sum(0)) + entropy(p.sum(1)) - entropy(p.ravel())
    share = pytest.approx(nats / entropy(p.sum(0)))
    assert facts["next_tests"][0] == {"variable": "tub", "nats": pytest.approx(nats), "share": share}
    both = joint.marginal(["tub", "asia", "lung"], SMOKER)
    assert facts["same_decision"]["probability"] == pytest.approx(both[both[..., 0] >= both[..., 1]].sum())
    assert (facts["settled"], facts["reason"], facts["change"]["cells"]) == (
        False,
        None,
        [{"variable": "xray", "to": "no"}],
    )
    assert facts["change"]["probability"] == pytest.approx(joint.marginal(["lung"], SMOKER | {"xray": "no"})[1])
    assert f"lung = yes, with probability {posterior:.1%}" in words(report)


@pytest.mark.parametrize(
    ("row", "options", "phrases"),
    [
        (
            {"tub": "no", "either": "yes"},
            {},
            ["100%", "ruled out", "It is settled", "The reason: tub = no, either = yes."],
        ),
        ({}, {}, ["0 findings and 7 missing values", "with probability 94.5%.", "not settled"]),
        (SMOKER, {"fixed": list(SMOKER)}, ["No change to the findings would alter"]),
        ({"smoke": "yes"}, {"variables": ["asia"]}, ["None of the tests that you named"]),
        (SMOKER, {"threshold": 0.2, "positive": "no"}, ["lung = no, with probability 27.6%", "is above 20%"]),
    ],
)
def test_the_words_fit_the_case(row, options, phrases):
    text = words(pgd.case_report(model_of("asia", "lung"), row, **options))
    assert not [phrase for phrase in phrases if phrase not in text], text


def test_sampled_figures_carry_their_errors_and_a_cut_search_claims_nothing():
    model = model_of("hepar2", "PBC")
    row = patients(model, 30, 0.5).iloc[1]
    report = pgd.case_report(model, row, time_limit=0)
    assert report.to_dict()["pushes"]["standard_error"] > 0
    assert "standard error" in words(report)
    assert not report.to_dict()["change"]["proved"]
    assert "smallest change" not in words(report)


def test_compiling_a_kernel_takes_nothing_from_a_time_limit(monkeypatch):
    import numba

    import pgm_discrim.support.jit.kernel  # noqa: F401

    monkeypatch.setattr(clock, "time", type("Stopped", (), {"monotonic": staticmethod(lambda: 0.0)}))
    before = clock.now()
    numba.njit(lambda: 1)()
    assert clock.now() < before


def test_an_impossible_row_has_no_decision():
    with pytest.warns(pgd.ImpossibleRowsWarning) as caught:
        report = pgd.case_report(model_of("asia", "lung"), {"tub": "yes", "either": "no"})
    assert (len(caught), report.to_dict()["decision"]) == (1, None)
    assert "no decision" in words(report)
    assert "no decision" in report.to_html()


def test_findings_or_a_change_that_only_other_tables_rule_out_are_called_so():
    model = model_of("asia", "bronc")
    with pytest.warns(pgd.ImpossibleRowsWarning) as caught:
        report = pgd.case_report(model, {"smoke": "no", "either": "no", "tub": "yes"})
    assert (len(caught), report.to_dict()["ruled_out"]) == (1, True)
    assert "In short - Check the findings: the model gives them probability zero" in words(report)
    row = {"smoke": "no", "either": "no", "lung": "no", "tub": "no", "dysp": "yes"}
    report = pgd.case_report(model, row, fixed=["dysp"])
    assert (report.to_dict()["ruled_out"], model.log_probability(row | {"either": "yes"})[0]) == (False, -np.inf)
    assert "either from no to yes. The decision would be no (64.5%). But the model gives" in words(report)


def test_a_part_that_is_too_large_leaves_a_note(monkeypatch):
    def refuse(*_, **__):
        raise pgd.TooLargeError("It needs 9 GiB.")

    monkeypatch.setattr(case_facts.ReasonFinder, "reasons", refuse)
    report = pgd.case_report(model_of("asia", "lung"), SMOKER)
    assert (report.to_dict()["settled"], report.to_dict()["decision"]) == (None, "yes")
    assert "settled" not in words(report)
    assert "The reason could not be worked out. It needs 9 GiB." in words(report)


def test_a_raw_row_keeps_its_numbers_and_warns_once():
    table, labels = raw_table()
    with pytest.warns(pgd.PgmDiscrimWarning, match="Left out"):
        clf = pgd.FixedDiscriminationClassifier(random_state=0, informative_gaps=False).fit(table, labels)
    row = table[:1].assign(age=33.5, size="unheard of", member=True, spent=0, children=1)
    with pytest.warns(pgd.PgmDiscrimWarning, match="unseen") as caught:
        report = pgd.case_report(clf, row, fixed=[name for name in row if name != "age"])
    assert (len(caught), report.to_dict()["gaps"]) == (1, ["size"])
    with pytest.warns(pgd.PgmDiscrimWarning, match="unseen"):
        assert report.to_dict()["classes"][0]["probability"] == pytest.approx(clf.predict_proba(row).max())
    assert "age from 33.5 to " in words(report)
    assert "size = unheard of is not among the model's values, and counts as missing" in words(report)
    assert "inf" not in words(report)


def test_names_stay_text_in_a_page_with_a_chart():
    bad, tags = "<script>alert(1)</script>{{ 7 * 7 }}", []

    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.extend([tag, *dict(attributes)])

    states = {bad: [bad, "b"], f"{bad}2": [0, 1]}
    f = pgd.DiscriminationFunction(states, {(name,): [-1.0, 2.0] for name in states}, classes=[bad, "<b>"])
    report = pgd.case_report(pgd.MarkovClassifier(f), {bad: bad})
    for html in (report.to_html(), report._repr_html_()):
        Page().feed(html)
        assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in html
    assert "rect" in tags
    assert not {"script", "b", "src", "href", "link"} & set(tags)


def test_bad_input_is_named():
    model, (X, y) = model_of("asia", "lung"), votes()
    aode = pgd.FixedDiscriminationClassifier("generative", "aode", 0).fit(X[["V3", "V4"]], y)
    for attempt, message in (
        (lambda: pgd.case_report(model, pd.DataFrame([SMOKER] * 2)), "one row, and got 2"),
        (lambda: pgd.case_report(model, SMOKER, fixed=["smok"]), "Did you mean 'smoke'"),
        (lambda: pgd.case_report(model, {"smoke": "maybe"}), "'maybe'"),
        (lambda: pgd.case_report(model, SMOKER, time_limit=np.nan), "time_limit"),
        (lambda: pgd.case_report(table_1(), {1: 0, 2: 1}), "needs a distribution over the predictors"),
        (lambda: pgd.case_report(aode, {"V3": "y"}), "AODE.*works with"),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            attempt()


def test_the_command_reports_on_the_row_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("id;Smoke;dysp;xray\n1;no;?;\n2;yes;yes;yes\n")
    command = ("explain", bif("asia"), "rows.csv", "--target", "lung")
    found = run(*command, "--row", "2", "--json", "--html", "case.html", "--fixed", "XRAY", "--testable", "tub")
    expected = pgd.case_report(pgd.example_network("asia"), SMOKER, target="lung", fixed="xray", variables="tub")
    assert json.loads(found.stdout)["change"]["cells"] == expected.to_dict()["change"]["cells"]
    written = Path("case.html").read_text(encoding="utf-8")
    assert written.partition("<h3>")[2] == expected.to_html().partition("<h3>")[2]
    assert "(row 2)</h2>" in written
    first = run(*command)
    assert "1 finding and 6 missing values" in first.stdout
    assert "Choose one with --row" in first.stderr
    assert "Name the real tests with --testable" in " ".join(run(*command, "--row", "2").stdout.split())
    assert "Name the real tests" not in expected.to_html()
    assert "no row 3: the table has 2 rows" in run(*command, "--row", "3", status=1).stderr
    assert (
        "--fixed 'xrey' is not a predictor. Did you mean 'xray'?" in run(*command, "--fixed", "xrey", status=1).stderr
    )
    run(*command, "--html", "rows.csv", status=2)
    Path("rows.csv").write_text("smoke,xray\nyes,yes\n,\nno,no\n")
    shifted = run(*command, "--row", "2")
    assert "(row 2)" in shifted.stdout
    assert "skipped the empty rows on line 3" in shifted.stderr


def test_findings_with_no_effect_are_accounted_for():
    report = pgd.case_report(pgd.example_network("asia"), {"smoke": "yes", "asia": "yes", "bronc": "no"}, target="tub")
    assert "No effect of note: smoke = yes, bronc = no." in str(report).replace(
        "bronc = no, smoke = yes", "smoke = yes, bronc = no"
    )
    for finding in ("smoke = yes", "bronc = no"):
        assert re.search(f">{finding}</td><td [^>]*>0</td>", report.to_html())
