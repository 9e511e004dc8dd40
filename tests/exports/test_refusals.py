"""What ``export`` refuses, and its command."""

import pytest
from sklearn.dummy import DummyClassifier

import pgm_discrim as pgd
from pgm_discrim.exports import page, sql_query
from pgm_discrim.exports.onnx import model as onnx_model
from tests.cli.test_commands import bif, run
from tests.exports.models import kind
from tests.random_cases import bayesian, cpd, network, votes


def twins():
    states = {"y": ["a", "b"], 1: [0, 1], "1": [0, 1]}
    cpds = [cpd(states, name, ["y"], [[0.2, 0.6], [0.8, 0.4]]) for name in (1, "1")]
    return pgd.MarkovClassifier.from_pgmpy(bayesian([cpd(states, "y", [], [0.5, 0.5]), *cpds]), "y")


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        (lambda: kind("hepar2")[0], "m.pdf", "must end in .html, .onnx or .sql"),
        (lambda: kind("hepar2")[0], "m.html", r"takes [\d,]+ cells, and a page takes at most 900. Keep fewer"),
        (lambda: kind("hepar2")[0], "m.onnx", "an ONNX graph takes at most 900"),
        (lambda: kind("pathfinder")[0], "m.sql", r"would have [\d,]+ values .* at most 900 .* simplify"),
        (lambda: kind("extreme")[0].discrimination, "m.html", "fit_fixed_discrimination"),
        (lambda: kind("extreme")[0].discrimination, "m.onnx", "fit_fixed_discrimination"),
        (lambda: network("asia"), "m.html", "target"),
        (lambda: pgd.Diagnosis(network("asia"), "lung"), "m.sql", "as .html only"),
        (
            lambda: pgd.MarginalizingClassifier(DummyClassifier()).fit([[0], [1]] * 9, [0, 1] * 9),
            "m.onnx",
            "calls your own estimator",
        ),
        (lambda: DummyClassifier().fit(*votes()), "m.html", "from_sklearn"),
        (lambda: pgd.FixedDiscriminationClassifier(), "m.html", "not fitted"),
        *((twins, f"m.{suffix}", "must be different") for suffix in ("html", "onnx", "sql")),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_file(model, name, message, tmp_path, monkeypatch):
    for module, limit in ((page, "_MAX_CELLS"), (onnx_model, "_MAX_CELLS"), (sql_query, "_MAX_VALUES")):
        monkeypatch.setattr(module, limit, 900)
    (path := tmp_path / name).write_text("earlier")
    with pytest.raises((pgd.PgmDiscrimError, ValueError), match=message):
        pgd.export(model(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_the_command_writes_what_the_function_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "costs.csv").write_text("test;cost\nxray;30,5\nsmoke;1\n")
    asia = pgd.read_network(bif("asia"))
    d = pgd.Diagnosis(asia, ["lung", "tub"], tests={"xray": 30.5, "smoke": 1}, errors=500)
    for suffix, flags, model, options in (
        ("html", "--target lung", asia, {"target": "lung"}),
        ("html", "--target lung --target tub --costs costs.csv --error-cost 500 --title Chest", d, {"title": "Chest"}),
        ("onnx", "--target lung", asia, {"target": "lung"}),
        ("sql", "--target lung --table ward.cases", asia, {"target": "lung", "table": "ward.cases"}),
    ):
        run("export", bif("asia"), "--output", f"a.{suffix}", *flags.split())
        pgd.export(model, f"b.{suffix}", **options)
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
    assert "--target" in run("export", bif("asia"), "a.html", status=1).stderr
    assert "--output" in run("export", bif("asia"), status=2).stderr


def test_prices_that_can_never_pay_get_a_warning(tmp_path):
    with pytest.warns(pgd.PgmDiscrimWarning, match="No price is under the cost of an error, 1"):
        pgd.export(
            pgd.Diagnosis(network("asia"), "lung", tests={"xray": 30, "smoke": 0}, errors=1), tmp_path / "m.html"
        )
