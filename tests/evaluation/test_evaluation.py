"""``evaluate``, against scikit-learn's metrics, and its verdicts on models with known flaws."""

import json
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pgm_discrim as pgd
from benchmarks import coverage
from pgm_discrim.evaluation import confidence, scores
from tests.cli.test_commands import bif, run
from tests.random_cases import network, random_bayesian, rngs, votes


@given(rngs)
@settings(max_examples=15)
def test_scores_equal_scikit_learns(rng):
    model = pgd.MarkovClassifier.from_pgmpy(random_bayesian(rng, zeros=rng.choice([0, 0.2]))[0], "y")
    rows, classes = model.sample(150, rng), list(model.classes)
    y = rows.pop("y").astype(str)
    assume(y.nunique() == len(classes))
    rows = rows.mask(rng.random(rows.shape) < 0.3)
    rule = {"threshold": 0.3, "positive": "b"} if rng.random() < 0.5 else {}
    found, p, picks = (
        pgd.evaluate(model, rows.assign(y=y), variables=list(rows), **rule),
        model.predict_proba(rows),
        model.predict(rows, **rule),
    )
    binary = len(classes) == 2
    rounded = p.round(13)  # Rounding noise is a tie.
    expected = {
        "accuracy": metrics.accuracy_score(y, picks),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, picks),
        "log_loss": metrics.log_loss(y, p),
        "brier": metrics.brier_score_loss(y, p["b"], pos_label="b")
        if binary
        else ((pd.get_dummies(y) - p) ** 2).sum(axis=1).mean(),
        "auc": metrics.roc_auc_score(y, rounded["b"] if binary else rounded, multi_class="ovr"),
    }
    if binary or rule:
        expected["sensitivity"] = metrics.recall_score(y == "b", picks == "b")
        expected["specificity"] = metrics.recall_score(y != "b", picks != "b")
        expected["precision"] = metrics.precision_score(y == "b", picks == "b", zero_division=np.nan)
    observed, predicted = calibration_curve(
        *((y == "b", p["b"]) if binary or rule else (y == p.idxmax(axis=1), p.max(axis=1))), n_bins=10
    )
    assert_allclose(found.calibration[["observed", "predicted"]].T, [observed, predicted], atol=1e-12)
    expected["calibration_error"] = found.calibration["rows"] @ np.abs(observed - predicted) / len(y)
    assert found.scores["value"].to_dict() == pytest.approx(expected, nan_ok=True)
    known = found.scores.dropna()
    assert ((known["low"] <= known["value"] + 1e-12) & (known["value"] <= known["high"] + 1e-12)).all()
    assert_allclose(found.scores.loc["accuracy"][1:], binomtest((y == picks).sum(), 150).proportion_ci(method="wilson"))
    assert (found.confusion.to_numpy() == metrics.confusion_matrix(y, picks)).all()
    assert_allclose(found.by_missing["accuracy"], (y == picks).groupby(rows.isna().sum(axis=1)).mean())
    assert found.surprises["probability"].iloc[0] == pytest.approx(min(p.loc[r, y[r]] for r in y.index))
    assert found.baseline["log_loss"] == pytest.approx(
        metrics.log_loss(y, np.tile(y.value_counts(normalize=True)[classes], (150, 1)))
    )


def test_the_intervals_hold_the_true_scores():
    rng = np.random.default_rng(0)

    def table(n):
        p = rng.dirichlet([1, 1, 1], n).T
        labels = (p.cumsum(axis=0) < rng.random(n)).sum(axis=0)
        return scores.score_table(np.log(p), p, labels, p.argmax(axis=0), 1).drop("calibration_error")

    truth = table(200_000)["value"]
    held = np.mean([truth.between(*table(150)[["low", "high"]].T.to_numpy()) for _ in range(150)], axis=0)
    assert held.min() > 0.89
    assert held.mean() < 0.98


@cache
def liver():
    model = pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC")
    return model, model.sample(3000, 0)[["PBC", "sex", "age", "itching", "ESR", "bilirubin"]]


def naive(scale):
    """A model whose log-odds are the true ones times ``scale``, and rows of the true one."""
    states = {name: [0, 1] for name in "abcd"}
    models = [
        pgd.MarkovClassifier(pgd.DiscriminationFunction(states, {(name,): [-own, own] for name in states}))
        for own in (0.6 * scale, 0.6)
    ]
    return models[0], models[1].sample(3000, 0)


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (liver, ["better than", "well calibrated"]),
        (lambda: naive(2), ["better than", "overconfident"]),
        (lambda: naive(0.5), ["better than", "underconfident"]),
        (lambda: naive(-1), ["worse than", "labels are swapped"]),
        (
            lambda: (liver()[0].with_prevalence({"present": 0.1, "absent": 0.9}), liver()[1]),
            ["better than", "See with_prevalence"],
        ),
        (lambda: (liver()[0], liver()[1].query("ESR != 'a14_0'")), ["better than", "well calibrated"]),
        (lambda: (liver()[0], liver()[1][:5]), ["too few"]),
        (lambda: (liver()[0], liver()[1].query("PBC == 'absent'")), ["Every row is of the class absent"]),
    ],
)
def test_verdicts(case, words):
    found = pgd.evaluate(*case())
    assert len(found.verdict) == len(words)
    assert all(word in sentence for word, sentence in zip(words, found.verdict, strict=True))
    assert found.verdict[0][:40] in str(found).split("\n- ")[1]
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["n_rows"] == len(found.labels)
    assert "Confusion matrix" in found.to_html()


def test_labels_in_any_spelling_and_rows_without_one():
    model, rows = liver()
    typed = (
        rows[:200]
        .assign(PBC=rows["PBC"].astype(str).str.upper().mask(rows.index % 4 == 0, "?"))
        .rename(columns={"PBC": "pbc"})
    )
    found = pgd.evaluate(network("hepar2"), typed, target="PBC")
    assert found.scores.equals(pgd.evaluate(model, rows[:200][rows.index[:200] % 4 > 0]).scores)
    assert "Left out: 50 rows without a label" in str(found)
    d = pgd.Diagnosis(network("hepar2"), ["PBC", "Cirrhosis"])
    assert_allclose(pgd.evaluate(d, typed.assign(Cirrhosis="compensate"), target="PBC").scores, found.scores)


def test_impossible_rows_and_classes():
    rows = pd.DataFrame(
        {"lung": ["yes", "yes", "no", "yes"], "either": ["no", "yes", "no", "no"], "tub": ["no", "no", "no", "yes"]}
    )
    with pytest.warns(pgd.ImpossibleRowsWarning, match="1 row"):
        found = pgd.evaluate(network("asia"), rows, target="lung", variables=["either", "tub"])
    assert (found.scores["value"]["log_loss"], found.n_impossible, found.surprises.index[0]) == (np.inf, 1, 0)
    assert "In 1 case it gives the true class probability 0" in " ".join(str(found).split())
    assert found.to_dict()["scores"]["log_loss"]["value"] == "inf"


def test_what_the_scores_leave_unsaid():
    asia = network("asia")
    rows = pgd.MarkovClassifier.from_pgmpy(asia, "smoke").sample(400, 0)
    assert pgd.evaluate(asia, rows, target="smoke", positive="yes").cautions == []
    assert pgd.evaluate(asia, rows, "smoke").positive == "yes"
    rows.loc[[7, 9], ["tub", "either"]] = "yes", "no"
    assert "findings of 2 scored rows, such as row 7" in pgd.evaluate(asia, rows, target="smoke").cautions[0]
    with pytest.warns(UserWarning, match="count as missing, such as 'bronc=maybe"):
        pgd.evaluate(asia, rows.assign(bronc="maybe"), target="smoke", on_unknown="missing")
    with pytest.raises(pgd.InputTypeError, match="Put the labels in the data"):
        pgd.evaluate(asia, rows, rows["smoke"])
    clf = pgd.FixedDiscriminationClassifier(structure="naive").fit(rows[["bronc"]], rows["smoke"])
    found = pgd.evaluate(clf, rows[["bronc", "smoke"]], threshold=0.01)
    assert found.cautions[0].endswith("Use other rows, or folds=5.")
    assert found.baseline["accuracy"] == rows["smoke"].value_counts(normalize=True).max()


@pytest.mark.parametrize("positive", [None, "yes", "no"])
def test_a_diagnosis_is_scored_by_its_own_decisions(positive):
    d = pgd.Diagnosis(network("asia"), "lung", errors={"yes": 5000, "no": 500})
    rows = pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung").sample(500, 0)[["smoke", "dysp", "lung"]]
    expected = metrics.confusion_matrix(
        rows["lung"], d.predict(rows.drop(columns="lung"))["lung"], labels=["yes", "no"]
    )
    assert expected[:, 0].all()
    assert (pgd.evaluate(d, rows, positive=positive).confusion.to_numpy() == expected).all()


def test_a_few_confident_errors_do_not_decide_the_verdict():
    certain = pgd.DiscriminationFunction({"a": [0, 1]}, {("a",): [-40.0, 40.0]})
    rows = pd.DataFrame({"a": [0, 1] * 100, certain.target: [1, 0] * 5 + [0, 1] * 95})
    rows[certain.target] = np.array(certain.classes)[rows[certain.target]]
    assert "better than always answering the class shares, by the Brier score" in pgd.evaluate(certain, rows).verdict[0]


def test_cross_validation_and_every_kind_of_estimator():
    X, y = votes()
    X, table = X[["V3", "V4", "V5"]], X[["V3", "V4", "V5"]].assign(party=y)
    clf, folds = (
        pgd.FixedDiscriminationClassifier(structure="naive", random_state=0, informative_gaps=False),
        StratifiedKFold(3),
    )
    found = pgd.evaluate(clf, table, target="party", folds=folds)
    assert_allclose(found.probabilities, cross_val_predict(clf, X, y, cv=folds, method="predict_proba"), atol=1e-9)
    assert not hasattr(clf, "classes_")
    assert "cross-validation on 435 cases" in str(pgd.evaluate(clf, table, target="party", folds=2))
    kept = pgd.MarginalizingClassifier(
        make_pipeline(OneHotEncoder(), LogisticRegression()), random_state=0, informative_gaps=False
    )
    for own in (kept, clf.set_params(structure="aode")):
        found = pgd.evaluate(own.fit(X, y), table, target="party")
        assert_allclose(found.probabilities, own.predict_proba(X), atol=1e-12)
        assert found.by_missing["rows"].to_dict() == X.isna().sum(axis=1).value_counts().to_dict()
    for options, message in (
        ({"folds": 1}, "at least 2"),
        ({"folds": 999}, "Use fewer"),
        ({"folds": ShuffleSplit(2)}, "exactly once"),
    ):
        with pytest.raises(pgd.InputError, match=message):
            pgd.evaluate(clf, table, target="party", **options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: rows.drop(columns="PBC"), {}, "no column 'PBC' with the true classes"),
        (lambda rows: rows.assign(PBC=None), {}, "No row of the data has a label"),
        (lambda rows: rows[:0], {}, "No row of the data has a label"),
        (lambda rows: rows.assign(PBC="ill"), {"on_unknown": "missing"}, "'PBC' has the value 'ill' at row 0"),
        (lambda rows: rows, {"folds": 3}, "needs an estimator, a Bayesian network or a DAG"),
        (lambda rows: rows, {"positive": "ill"}, "'ill'"),
    ],
)
def test_bad_input(change, options, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        pgd.evaluate(liver()[0], change(liver()[1][:30]), **options)


def test_the_plots_draw_the_reports_figures():
    found = pgd.evaluate(liver()[0], liver()[1][:400], positive="present")
    assert_allclose(pgd.plot.calibration(found).lines[1].get_ydata().astype(float), found.calibration["observed"])
    curve, point = pgd.plot.roc(found, ax=plt.subplots()[1]).lines[1:]
    value = found.scores["value"]
    assert metrics.auc(*curve.get_data()) == pytest.approx(value["auc"])
    assert_allclose(point.get_xydata(), [[1 - value["specificity"], value["sensitivity"]]])
    row, net = {"smoke": "yes", "xray": "yes"}, pgd.example_network("asia")
    table = pgd.sensitivity(net, row, "lung")
    ax = pgd.plot.sensitivity(table.query("node == 'lung' and state == 'yes'"), change=0.05)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["P(lung = yes | smoke = yes) = 0.1"]
    for bar, value in zip(ax.patches, (0.05, 0.15), strict=True):
        net.get_cpds("lung").values[:, 0] = value, 1 - value
        assert bar.get_x() + bar.get_width() == pytest.approx(
            pgd.MarkovClassifier.from_pgmpy(net, "lung").predict_proba(row).iloc[0, 0]
        )
    for plot in (pgd.plot.roc, pgd.plot.calibration, pgd.plot.sensitivity):
        with pytest.raises(pgd.InputTypeError, match="Expected the result of"):
            plot(net)
    plt.close("all")


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, rows = liver()
    rows[:300].to_csv("ward.csv", index=False, sep=";")
    flags = ["--target", "pbc", "--positive", "present", "--threshold", "0.2", "--json", "--html", "out.html"]
    found = json.loads(run("evaluate", bif("hepar2"), "ward.csv", *flags).stdout)
    expected = pgd.evaluate(model, rows[:300], positive="present", threshold=0.2)
    assert found["scores"]["sensitivity"]["value"] == expected.scores["value"]["sensitivity"]
    assert found["surprises"][0]["row"] == expected.surprises.index[0] + 1
    run("fit", "ward.csv", "--target", "PBC", "--output", "m.json")
    assert "cross-validation" in run("evaluate", "m.json", "ward.csv", "--folds", "2").stdout
    assert "--target" in run("evaluate", bif("hepar2"), "ward.csv", status=2).stderr


def test_rounding_noise_is_a_tie():
    labels = (np.arange(100) < 30).astype(np.intp)
    risks = np.where(labels, 0.7, 0.7000000000000001)
    chances = np.array([1 - risks, risks])
    assert scores.score_table(np.log(chances), chances, labels, np.ones(100, np.intp), 1)["value"]["auc"] == 0.5
    assert len(scores.calibration_table(risks, labels > 0)) == 1
    assert scores.tied_levels(np.array([1e-30, 2e-30, 1 - 1e-13, 1 - 1e-14])).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(("n_positives", "prevalence"), [(3, 0.01), (None, 0.01), (None, 0.3)])
def test_the_intervals_hold_with_few_positives_too(n_positives, prevalence, monkeypatch):
    monkeypatch.setattr(coverage, "POPULATION", 300_000)
    held = coverage.interval_coverage(300, prevalence, 1.5, n_positives=n_positives, n_samples=250)
    assert held[["auc", "calibration_error", "log_loss", "brier"]].min() >= 0.93


def test_newcombe_s_interval_solves_its_equation():
    area, low, high = confidence.area_under_curve(0.8, 5, 45)
    for end in (low, high):
        variance = end * (1 - end) * (1 + 24 * ((1 - end) / (2 - end) + end / (1 + end))) / (5 * 45)
        assert abs(area - end) == pytest.approx(1.96 * variance**0.5, rel=1e-4)
    assert low < area < high
    assert confidence.area_under_curve(1.0, 3, 3).high == 1
