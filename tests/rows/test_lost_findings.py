"""A column that a user would expect to count is used or refused, and never dropped."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.factors.discrete import TabularCPD
from sklearn.linear_model import LogisticRegression

import pgm_discrim as pgd
from tests.cli.test_commands import probabilities, run
from tests.random_cases import DATA, asia_and_lung, bayesian, cpd

ASIA, MODEL = asia_and_lung()
WARD = pgd.read_network(DATA / "clinic" / "ward.xmlbif")
SUSPECTED = pgd.Likelihood({"yes": 9, "no": 1})


def glucose_table():
    rng = np.random.default_rng(0)
    ill = rng.random(300) < 0.4
    X = pd.DataFrame({"glucose": rng.normal(100 + 60 * ill, 15).round(1), "age": rng.normal(50, 10, 300).round(1)})
    return X, pd.Series(np.where(ill, "yes", "no"), name="ill")


@pytest.mark.parametrize(
    "ask",
    [
        MODEL.predict_proba,
        MODEL.log_probability,
        MODEL.impute,
        lambda row: pgd.explain(MODEL, row),
        lambda row: pgd.case_report(ASIA, row, target="lung"),
        lambda row: pgd.Diagnosis(ASIA, "lung").report(row),
        lambda row: pgd.update(ASIA, row, sample_size=10),
        lambda row: pgd.evaluate(MODEL, row | {"lung": "yes"}),
    ],
)
@pytest.mark.parametrize("cell", ["yes", pgd.Likelihood({"yes": 0.8, "no": 0.2})])
def test_a_misnamed_column_is_refused(ask, cell):
    with pytest.raises(pgd.InputError, match=r"'cxr' is none of .* fit 'xray'.* rename it\. If not, drop it"):
        ask({"smoke": "yes", "cxr": cell})


@pytest.mark.parametrize(
    "estimator",
    [pgd.FixedDiscriminationClassifier(structure="naive"), pgd.MarginalizingClassifier(LogisticRegression())],
)
def test_an_estimator_refuses_a_renamed_number_and_takes_an_id_in_its_place(estimator):
    X, y = glucose_table()
    estimator.set_params(random_state=0).fit(X, y)
    with pytest.raises(pgd.InputError, match=r"'glu' is none of .* fit 'glucose'"):
        estimator.predict(X.rename(columns={"glucose": "glu"}))
    beside = X[["age"]].assign(patient_id=np.arange(300) // 2, anything=np.arange(300), visit_date=20240301)
    assert_allclose(estimator.predict_proba(beside), estimator.predict_proba(X[["age"]]))


def test_labels_under_another_name_are_refused_where_they_count():
    cases = MODEL.sample(50, seed=0).rename(columns={"lung": "diagnosis"})
    with pytest.raises(pgd.InputError, match=r"'diagnosis' is none of .* fit 'lung'"):
        pgd.update(ASIA, cases, sample_size=10)
    assert len(MODEL.predict(cases)) == 50
    assert pgd.fit_fixed_discrimination(MODEL, cases).report.n_rows == 50
    with pytest.raises(pgd.InputError, match="'diagnosis' is none of"):
        pgd.fit_fixed_discrimination(MODEL, cases.assign(xray=None))


def test_bookkeeping_beside_a_few_nodes_is_passed_over():
    findings = pd.DataFrame({"fever": ["yes", "no", None]})
    table = findings.assign(
        id=[1, 2, 3], date=pd.date_range("2024-03-01", periods=3), comment=["no", "call back", "seen"], empty=None
    )
    model = pgd.MarkovClassifier.from_pgmpy(WARD, "ill")
    assert model.predict_proba(table).equals(model.predict_proba(findings))
    assert len(pgd.update(WARD, table.assign(w=[2, 7, 60]), sample_size=10, sample_weight="w")) == len(WARD)


def test_nodes_that_predictors_left_out_are_passed_over(tmp_path):
    model = pgd.MarkovClassifier.from_pgmpy(ASIA, "lung", predictors=["smoke", "xray"])
    pgd.save(model, tmp_path / "m.json")
    for stored in (model, pickle.loads(pickle.dumps(model)), pgd.load(tmp_path / "m.json")):
        assert stored.predict_proba({"smoke": "yes", "dysp": "yes"})["yes"].item() == pytest.approx(0.1)


def test_the_shell_says_how_to_ignore_a_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pgd.write_network(ASIA, "asia.bif")
    Path("rows.csv").write_text("smoke,on leave,lung\nyes,yes,no\n")
    command = ("predict", "asia.bif", "rows.csv", "--target", "lung")
    assert "If not, pass --ignore 'on leave'." in run(*command, status=1).stderr
    assert probabilities(run(*command, "--ignore", "on leave").stdout)["yes"].item() == pytest.approx(0.1)
    assert run(*command, "--keep", "on leave").stdout.startswith("on leave,prediction")
    assert "--ignore 'nope' is not a column" in run(*command, "--ignore", "nope", status=1).stderr
    for other in (
        ("explain", "--target", "lung"),
        ("evaluate", "--target", "lung"),
        ("diagnose", "--fault", "tub"),
        ("update", "--sample-size", "9", "-o", "new.net"),
        ("refit", "--target", "smoke", "--equivalent-sample-size", "1000", "-o", "new.net"),
    ):
        assert "--ignore" in run(other[0], "asia.bif", "rows.csv", *other[1:], status=1).stderr
        run(other[0], "asia.bif", "rows.csv", *other[1:], "--ignore", "on leave")


def test_a_value_for_a_latent_node_is_refused(tmp_path):
    asia = pgd.example_network("asia")
    asia.latents = {"either"}
    model = pgd.MarkovClassifier.from_pgmpy(asia, "lung")
    pgd.save(model, tmp_path / "m.json")
    row = {"either": "no", "xray": "yes"}
    for ask in (
        model.predict_proba,
        pgd.load(tmp_path / "m.json").predict_proba,
        pgd.Diagnosis(asia, "lung").predict_proba,
        lambda row: pgd.explain(asia, row, target="lung"),
    ):
        with pytest.raises(pgd.InputError, match="values for 'either', which is latent"):
            ask(row)
    assert model.predict_proba(row | {"either": None})["yes"].item() == pytest.approx(0.489, abs=0.001)
    asia.latents = set()
    assert pgd.MarkovClassifier.from_pgmpy(asia, "lung").predict_proba(row)["yes"].item() == 0


def test_an_uncertain_finding_about_the_class_counts_everywhere():
    row = {"smoke": "yes", "lung": SUSPECTED}
    table = {"smoke": "yes", "lung": [SUSPECTED, "yes", None]}
    virtual = TabularCPD("lung", 2, [[0.9], [0.1]], state_names={"lung": ["yes", "no"]})
    assert_allclose(MODEL.predict_proba(table)["yes"], [0.5, 0.1, 0.1])
    assert_allclose(MODEL.predict_proba(row, virtual_evidence=[virtual])["yes"], 0.9)
    assert_allclose(pgd.Diagnosis(ASIA, "lung").predict_proba(row)["lung", "yes"], 0.5)
    shares = pgd.explain(MODEL, row)
    assert shares.sum(axis=1).item() + shares.attrs["base_value"] == pytest.approx(0.5)
    assert pgd.case_report(ASIA, row, target="lung").to_dict()["classes"][0]["probability"] == pytest.approx(0.5)
    assert pgd.sensitivity(ASIA, row, "lung").attrs["probability"] == pytest.approx(0.5)
    assert_allclose(pgd.credible_interval(ASIA, row, "lung", sample_size=1e9), 0.5, atol=0.001)
    information = pgd.Diagnosis(ASIA, "lung").next_tests(row)["information"]["xray"]
    assert pgd.value_of_information(MODEL, row)["xray"].item() == pytest.approx(information)
    with pytest.raises(pgd.InputError, match="different uncertain findings about the class"):
        pgd.explain(MODEL, table)
    with pytest.raises(pgd.InputError, match="'lung' has an uncertain finding, which cannot be used here"):
        pgd.compare(MODEL, MODEL, row)


@pytest.mark.parametrize(
    "estimator",
    [pgd.FixedDiscriminationClassifier(structure="aode"), pgd.MarginalizingClassifier(LogisticRegression())],
)
def test_an_uncertain_finding_about_the_class_counts_in_an_estimator(estimator):
    estimator.set_params(random_state=0).fit(*glucose_table())
    no, yes = estimator.predict_proba({"glucose": 130})[0]
    assert estimator.predict_proba({"glucose": 130, "ill": SUSPECTED})[0, 1] == pytest.approx(9 * yes / (9 * yes + no))


def test_an_uncertain_finding_about_the_class_counts_as_text_in_the_shell(tmp_path):
    (tmp_path / "rows.csv").write_text("fever,pain\n?,mild|severe\n?,mild\n")
    done = run("predict", str(DATA / "clinic/ward.xmlbif"), str(tmp_path / "rows.csv"), "--target", "pain")
    assert_allclose(probabilities(done.stdout), [[0, 5 / 9, 4 / 9], [0.4, 1 / 3, 4 / 15]])


def test_a_table_of_frequencies_needs_its_weights():
    states = {"ill": ["yes", "no"], "fever": ["yes", "no"]}
    network = bayesian([cpd(states, "ill", [], [0.5, 0.5]), cpd(states, "fever", ["ill"], np.full((2, 2), 0.5))])
    model = pgd.MarkovClassifier.from_pgmpy(network, "ill")
    table = pgd.read_table(DATA / "clinic" / "counts.csv")
    for use in (
        lambda: pgd.update(network, table, sample_size=10),
        lambda: pgd.ConditionalLikelihoodEstimator("ill").fit(network, table),
        lambda: pgd.fit_fixed_discrimination(model, table),
        lambda: model.with_prevalence(data=table),
    ):
        with pytest.raises(pgd.InputError, match='To count all 1,000, pass sample_weight="n"'):
            use()
    with pytest.raises(pgd.InputError, match="To count all 1,000, repeat each row"):
        pgd.evaluate(model, table)
    weighted = pgd.update(network, table, sample_size=10, sample_weight="n")
    assert weighted.get_cpds("ill").values[0] == pytest.approx(45 / 1010)
    assert pgd.update(network, pd.concat([table, table]), sample_size=10).get_cpds("ill").values[0] == 0.5


def test_compare_draws_rows_that_have_every_variable():
    def with_marker(name):
        states = ASIA.states | {name: ["high", "low"]}
        return bayesian([*ASIA.cpds, cpd(states, name, ["bronc"], [[0.97, 0.03], [0.03, 0.97]])])

    wider = with_marker("marker")
    forth = pgd.compare(ASIA, wider, target="bronc").agreement
    back = pgd.compare(wider, ASIA, target="bronc").agreement
    assert forth == pytest.approx(back)
    assert forth < 0.9
    both = pgd.compare(wider, with_marker("other"), target="bronc")
    assert both.agreement == pytest.approx(0.97**2 + 0.03**2, abs=0.01)


def test_findings_in_the_index_or_under_a_longer_name_are_refused():
    rows = pd.DataFrame({"xray": ["yes", "pending", "pending"], "smoke": "yes"})
    with pytest.raises(pgd.InputError, match=r"'xray' is the table's index.*reset_index"):
        MODEL.predict_proba(rows.set_index("xray"))
    with pytest.raises(pgd.InputError, match=r"'XRAY result' is none of .* fit 'xray'"):
        MODEL.predict_proba(rows.rename(columns={"xray": "XRAY result"}))


def test_missing_values_by_column_are_refused_and_not_ignored(tmp_path):
    table = pd.DataFrame({"glucose": [0, 90, 140, 0] * 10, "ill": ["no", "no", "yes", "yes"] * 10})
    table.to_csv(tmp_path / "rows.csv", index=False)
    by_column = {"glucose": [0]}
    for estimator in (pgd.FixedDiscriminationClassifier, pgd.BoostedDiscriminationClassifier):
        with pytest.raises(pgd.InputTypeError, match="takes no dict"):
            estimator(missing_values=by_column).fit(table[["glucose"]], table["ill"])
    with pytest.raises(pgd.InputTypeError, match="takes no dict"):
        pgd.read_table(tmp_path / "rows.csv", missing_values=by_column)


def test_a_state_that_pandas_read_as_missing_is_pointed_out(tmp_path):
    child = pgd.example_network("child")
    path = tmp_path / "cases.csv"
    pgd.MarkovClassifier.from_pgmpy(child, target="Disease").sample(200, seed=0)[["DuctFlow"]].assign(Sick="no").to_csv(
        path, index=False
    )
    with pytest.warns(pgd.PgmDiscrimWarning, match="'DuctFlow' has missing values, and never its state 'None'"):
        pgd.update(child, pd.read_csv(path), sample_size=500)
    pgd.update(child, pgd.read_table(path), sample_size=500)

    model = pgd.MarkovClassifier.from_pgmpy(child, target="Disease")
    with pytest.warns(pgd.PgmDiscrimWarning, match="'DuctFlow' has missing values, and never its state 'None'"):
        model.predict_proba(pd.read_csv(path))
    rows = pgd.read_table(path)
    with_gaps = rows.assign(DuctFlow=rows["DuctFlow"].mask(rows.index % 7 == 0))
    model.predict_proba(with_gaps)
    model.predict_proba(with_gaps.replace("None", "none"))
