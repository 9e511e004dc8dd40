"""The installed command. Most cases run it in this process, which saves loading pgmpy for each."""

import csv
import io
import json
import subprocess
import sys
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

import pgm_discrim as pgd
from pgm_discrim.io.tables import delimited
from tests.random_cases import network, table_1

COMMAND = str(Path(sys.executable).with_name("pgm-discrim"))
VOTES = pgd.load_votes()[["Class", "V3", "V4", "V5", "V11"]]


def bif(name):
    return str(files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz")


def run(*arguments, status=0):
    (entry,) = entry_points(group="console_scripts", name="pgm-discrim")
    result = CliRunner().invoke(entry.load(), arguments, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def probabilities(text):
    return pd.read_csv(io.StringIO(text), dtype=object).iloc[:, 1:].map(float)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VOTES.to_csv("votes.csv", index=False)


def test_the_demo():
    done = subprocess.run([COMMAND, "demo"], capture_output=True, text=True, check=True)
    assert not done.stderr
    for words in (
        "Jeff",
        "Moral graph: V",
        "Markov to the graph? Yes",
        "Clique terms",
        "Mean imputation",
        "VariableElimination",
    ):
        assert words in done.stdout


def test_help_and_import_load_nothing_heavy():
    for command in ([COMMAND, "--help"], ["-c", "from pgm_discrim import analyze, plot"]):
        log = subprocess.run([sys.executable, "-X", "importtime", *command], capture_output=True, text=True, check=True)
        loaded = {line.split("|")[-1].strip().partition(".")[0] for line in log.stderr.splitlines()}
        assert "pandas" in loaded
        assert not loaded & {"pgmpy", "sklearn", "matplotlib", "numba", "dask"}
    assert pgd.__version__ in run("--version").stdout
    assert all(
        "pgm-discrim " + name in run(name, "--help").stdout
        for name in ("analyze", "fit", "predict", "explain", "export")
    )


def test_predict_loads_neither_scikit_learn_nor_pgmpy():
    run("fit", "votes.csv", "--target", "Class", "--output", "m.json")
    run("export", "m.json", "m.bif")
    for model in (["m.json"], ["m.bif", "--target", "Class"]):
        command = [sys.executable, "-X", "importtime", COMMAND, "predict", *model, "votes.csv"]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        assert len(done.stdout.splitlines()) == 436
        assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"pgmpy", "sklearn"}


@pytest.mark.parametrize(("name", "target"), [("asia", "lung"), ("pathfinder", "Fault")])
def test_a_few_rows_get_the_same_answers_without_the_kernels(name, target):
    model = pgd.MarkovClassifier.from_pgmpy(network(name), target)
    rows = model.sample(6, 0)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < np.linspace(0, 0.7, 6)[:, None])
    rows.to_csv("rows.csv", index=False)
    pgd.save(model, "m.json")
    command = [sys.executable, "-X", "importtime", COMMAND, "predict", "m.json", "rows.csv"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert " numba\n" not in done.stderr
    assert_allclose(probabilities(done.stdout), model.predict_proba(rows), atol=1e-13)


def test_pipes_from_end_to_end():
    data = Path("votes.csv").read_bytes()
    # These come first, so that the subprocesses find the same machine code on disk, and round alike.
    run("fit", "votes.csv", "--target", "Class", "--output", "m.json")
    clf = pgd.FixedDiscriminationClassifier(random_state=0).fit(VOTES.drop(columns="Class"), VOTES["Class"])
    expected = clf.predict_proba(VOTES)
    fitted = subprocess.run(
        [COMMAND, "fit", "-", "--target", "class", "-o", "-"], input=data, capture_output=True, check=True
    )
    assert fitted.stdout == Path("m.json").read_bytes()
    scored = subprocess.run([COMMAND, "predict", "m.json", "-"], input=data, capture_output=True, check=True)
    assert (probabilities(scored.stdout.decode()) == expected).all().all()
    assert not fitted.stderr + scored.stderr
    pd.concat([VOTES] * 100).to_csv("many.csv", index=False)
    with subprocess.Popen(
        [COMMAND, "predict", "m.json", "many.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"prediction,democrat,republican\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(("name", "target"), [("asia", "lung"), ("alarm", "HYPOVOLEMIA"), ("hepar2", "PBC")])
def test_from_bif_to_a_report_and_predictions(name, target):
    found = json.loads(run("analyze", bif(name), "--target", target, "--json", "--html", "r.html").stdout)
    assert set(found["blanket"]) == set(network(name).get_markov_blanket(target))
    assert target in Path("r.html").read_text(encoding="utf-8")
    model = pgd.MarkovClassifier.from_pgmpy(network(name), target)
    rows = model.sample(30, 0)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    rows.to_csv("rows.csv", index=False)
    assert_allclose(
        probabilities(run("predict", bif(name), "rows.csv", "--target", target).stdout), model.predict_proba(rows)
    )


def test_a_fitted_model_goes_to_bif_and_pgmpy_agrees():
    run(
        "fit",
        "votes.csv",
        "--target",
        "Class",
        "-o",
        "m.json",
        "--structure",
        "kdb",
        "--estimator",
        "weighted",
        "--no-widen",
    )
    run("export", "m.json", "m.bif")
    ours, theirs = (
        probabilities(run("predict", "m.json", "votes.csv").stdout),
        VariableElimination(BIFReader("m.bif").get_model()),
    )
    for r in range(20):
        evidence = VOTES.iloc[r, 1:].dropna().to_dict()
        assert_allclose(theirs.query(["Class"], evidence, show_progress=False).values, ours.iloc[r])
    assert "Classifier of Class: democrat against" in run("analyze", "m.json", "--positive", "DEMOCRAT").stdout


def test_retyped_tables_give_the_clean_predictions_in_order_across_blocks(monkeypatch):
    table = VOTES.assign(score=np.random.default_rng(0).normal(size=435).round(2) + (VOTES["Class"] == "democrat"))
    table.to_csv("clean.csv", index=False)
    run("fit", "clean.csv", "--target", "Class", "-o", "m.json")
    expected = run("predict", "m.json", "clean.csv").stdout
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 500)
    retyped = table.iloc[:, ::-1].replace({"y": " Y", "n": "N "}).rename(columns=str.swapcase)
    Path("retyped.csv").write_text(
        "Votes\n\n" + retyped.to_csv(index=False, sep=";", decimal=",", na_rep="?"), "utf-16"
    )
    table.to_parquet("table.parquet")
    for name in ("retyped.csv", "table.parquet"):
        assert run("predict", "m.json", name).stdout == expected


def test_a_number_that_means_a_gap_does_so_in_prediction_too():
    pd.DataFrame({"x": [*np.linspace(0, 1, 40), -999, -999], "y": [0] * 20 + [1] * 20 + [0, 1]}).to_csv(
        "t.csv", index=False
    )
    run("fit", "t.csv", "--target", "y", "-o", "m.json", "--missing-values", "-999")
    assert_allclose(probabilities(run("predict", "m.json", "t.csv").stdout)[-2:], 0.5, atol=0.05)


def test_labels_stay_text_and_states_named_like_gaps_stay_states():
    labels = ["=1+1", "+x", "-2", "@a", "-1-1"]
    f = pgd.DiscriminationFunction({"a": ["NA", "None", "null", "?", "1,5"]}, {("a",): np.eye(5)}, classes=labels)
    Path("rows.csv").write_text('a,id\nNA,1\nNone,2\nnull,3\n?,4\n"1,5",5\n')
    for obj in (f, pgd.MarkovClassifier(f)):
        pgd.save(obj, "m.json")
        header, *rows = csv.reader(io.StringIO(run("predict", "m.json", "rows.csv").stdout))
        assert header[1:] == [row[0] for row in rows] == ["'=1+1", "'+x", "-2", "'@a", "'-1-1"]


def test_impossible_rows_keep_their_lines_with_one_warning(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CELLS", 1)
    Path("rows.csv").write_text("tub,either\n" + "yes,no\nno,no\n" * 20)
    result = run("predict", bif("asia"), "rows.csv", "--target", "lung")
    assert result.stdout.splitlines()[1:] == [",,", "no,0.0,1.0"] * 20
    assert result.stderr.count("\n") == 1
    assert "20 rows" in result.stderr
    assert "--smoothing" in result.stderr


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (
            "fit votes.csv --target Clas -o out",
            1,
            "votes.csv: The target 'Clas' is not a column. Did you mean 'Class'?",
        ),
        ("fit nothing.csv --target Class -o out", 1, "nothing.csv does not exist"),
        ("fit ragged.csv --target 1 -o out", 1, "ragged.csv, line 3"),
        ("fit votes.csv --target Class -o nowhere/m.json", 1, "folder does not exist"),
        ("predict m.json typo.csv -o out", 1, "typo.csv: 2 has the value 9 at line 3"),
        ("predict m.json votes.csv -o out", 1, "No column"),
        ("predict m.json typo.csv --target D -o out", 1, "not the class of this saved model"),
        ("predict new.json votes.csv -o out", 1, "new.json has format_version 9"),
        ("analyze votes.csv --target Class --html out", 1, "not a network"),
        ("analyze ASIA --target lunk --html out", 1, "Did you mean 'lung'?"),
        ("export m.json out", 1, "must end in"),
        ("analyze ASIA", 2, "--target"),
        ("fit votes.csv --target Class", 2, "--output"),
        ("fit votes.csv --target Class -o ./votes.csv", 2, "same file"),
        ("predict m.json votes.csv -o link", 2, "same file"),
        ("analyze m.json --html m.json", 2, "same file"),
        ("predict - -", 2, "standard input"),
        ("predict m.json votes.csv --sep ab", 2, "one ASCII character"),
    ],
)
def test_a_failure_gives_one_message_and_changes_no_file(line, status, message):
    pgd.save(pgd.MarkovClassifier(table_1()), "m.json")
    Path("link").symlink_to("votes.csv")
    contents = {"out": "old", "ragged.csv": "1,2\n0,1\n0\n", "typo.csv": "1,2\n0,1\n0,9\n"}
    for name, text in (contents | {"new.json": '{"format": "pgm_discrim", "format_version": 9}'}).items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*(bif("asia") if word == "ASIA" else word for word in line.split()), status=status)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("Error:")) == ("", 1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_refit_goes_from_a_network_file_to_a_network_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = pgd.example_network("asia")
    pgd.write_network(network, "asia.bif")
    rows = pgd.MarkovClassifier.from_pgmpy(network, "bronc").sample(300, seed=0).assign(n=[1.5, 2, 3] * 100)
    rows.loc[::3, "dysp"] = None
    rows.loc[4, ["lung", "either"]] = ["yes", "no"]
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    for flags, kind in (
        ([], pgd.FixedDiscriminationEstimator),
        (["--discriminative"], pgd.ConditionalLikelihoodEstimator),
    ):
        result = run(
            "refit", "asia.bif", "rows.csv", "--target", "BRONC", "-o", "new.net", "--weights", "n", "--json", *flags
        )
        assert "1 row, which the fit leaves out: line 6" in result.stderr
        assert "--smoothing" in result.stderr
        with pytest.warns(pgd.ImpossibleRowsWarning):
            expected = kind("bronc").fit(network, rows, "n")
        assert json.loads(result.stdout)["log_likelihood_gain"] == pytest.approx(expected.report_.log_likelihood_gain)
        written = pgd.read_network("new.net")
        assert (list(written), set(written.edges), written.states) == (
            list(network),
            set(network.edges),
            network.states,
        )
        assert all(written.get_cpds(table.variable) == table for table in expected.parameters_)
    for output, status in (("asia.bif", 2), ("new.json", 1)):
        run("refit", "asia.bif", "rows.csv", "--target", "bronc", "-o", output, status=status)


def test_compare_and_analyze_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    VOTES.to_csv("votes.csv", index=False)
    for structure in ("tan", "naive"):
        run(
            "fit",
            "votes.csv",
            "--target",
            "Class",
            "--estimator",
            "generative",
            "--structure",
            structure,
            "-o",
            f"{structure}.json",
        )
    run("export", "naive.json", "naive.bif")
    expected = pgd.compare(pgd.load("tan.json"), pgd.load("naive.json"), VOTES)
    found = json.loads(
        run("compare", "tan.json", "naive.bif", "--target", "Class", "--data", "votes.csv", "--json").stdout
    )
    assert (found["agreement"], found["divergence"]) == pytest.approx((expected.agreement, expected.divergence))
    assert "That is proved" in run("compare", "naive.json", "naive.bif", "--target", "Class").stdout
    assert "--target" in run("compare", "tan.json", "naive.bif", status=2).stderr
    tests = json.loads(run("analyze", "tan.json", "--data", "votes.csv", "--json").stdout)["tests"]
    assert tests == pgd.analyze(pgd.load("tan.json"), data=VOTES).to_dict()["tests"]
    assert len(tests) == 3


def test_a_boosted_fit_serves_every_command():
    run("fit", "votes.csv", "--target", "Class", "--boosted", "--components", "2", "--max-cells", "500", "-o", "m.json")
    clf = pgd.BoostedDiscriminationClassifier(0, 500, 2).fit(VOTES.drop(columns="Class"), VOTES["Class"])
    assert_allclose(probabilities(run("predict", "m.json", "votes.csv").stdout), clf.predict_proba(VOTES), atol=1e-12)
    assert "hidden variable" in " ".join(run("analyze", "m.json").stdout.split())
    assert "The decision is" in run("explain", "m.json", "votes.csv", "--row", "3").stdout


def test_fit_holds_the_named_columns_monotone():
    dose = np.linspace(0, 10, 300)
    table = pd.DataFrame({"dose": dose, "ill": np.where(np.abs(dose - 4) > 2, "yes", "no")})
    table.to_csv("doses.csv", index=False)
    fit = ("fit", "doses.csv", "--target", "ill", "-o", "m.json")
    run(*fit, "--increasing", "dose")
    assert (np.diff(pgd.load("m.json").predict_proba(table[["dose"]])[:, 1]) >= -1e-12).all()
    assert "by both" in run(*fit, "--increasing", "dose", "--decreasing", "dose", status=2).stderr
    assert "--increasing can be used only without" in run(*fit, "--boosted", "--increasing", "dose", status=2).stderr


def test_fit_balances_classes_and_names_an_option_of_the_other_estimator():
    fit = ("fit", "votes.csv", "--target", "Class", "-o", "m.json")
    run(*fit, "--balanced")
    assert_allclose(pgd.load("m.json").model_.marginal("Class").values, 0.5, atol=0.03)
    assert "--structure can be used only without" in run(*fit, "--boosted", "--structure", "tan", status=2).stderr
    assert "--max-cells can be used only with" in run(*fit, "--max-cells", "9", status=2).stderr
