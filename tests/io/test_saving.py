import base64
import datetime
import gzip
import json
import os
import re
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import random_bayesian, random_rows, rngs, table_1, votes

DATA = Path(__file__).parents[1] / "data"
KINDS = ["function", "model", "estimator"]
intervals = st.builds(
    pd.Interval, st.integers(-9, 0) | st.just(-np.inf), st.floats(1, np.inf), st.sampled_from(["left", "both"])
)
moments = (
    st.dates()
    | st.datetimes().map(lambda moment: moment.replace(fold=0))
    | st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2100, 1, 1)).map(
        lambda moment: pd.Timestamp(moment.isoformat(), tz=datetime.timezone.utc)
    )
)
names = st.recursive(
    st.text() | st.integers() | st.floats(allow_nan=False) | st.booleans() | intervals | moments,
    lambda inner: st.tuples(inner, inner),
    max_leaves=3,
)


def copied(obj, path):
    pgd.save(obj, path)
    return pgd.load(path)


@given(st.dictionaries(names, st.lists(names, min_size=1, max_size=3, unique=True), min_size=1, max_size=3), st.data())
def test_names_keep_their_types_and_values_their_bits(tmp_path, states, data):
    terms = {
        (name,): data.draw(st.lists(st.floats(allow_nan=False), min_size=len(own), max_size=len(own)))
        for name, own in states.items()
    }
    f = pgd.DiscriminationFunction(
        states, terms, classes=data.draw(st.lists(names, min_size=2, max_size=2, unique=True))
    )
    back = copied(f, tmp_path / "f.json")
    assert repr((back.state_names, back.classes, back.target)) == repr((f.state_names, f.classes, f.target))
    assert [values.tobytes() for values in back.terms.values()] == [
        np.array(values).tobytes() for values in terms.values()
    ]
    json.loads((tmp_path / "f.json").read_text(), parse_constant=pytest.fail)


@pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")
@settings(max_examples=30)
@given(rngs)
def test_models_with_zeros_and_fitted_models_answer_as_before(tmp_path, rng):
    network, states = random_bayesian(rng, zeros=0.3)
    rows = random_rows(rng, states, 20, missing=0.3)
    fitted = pgd.fit_fixed_discrimination(pgd.from_pgmpy(network, "y", smoothing=0.1), random_rows(rng, states, 9))
    for model in (pgd.MarkovClassifier.from_pgmpy(network, "y"), fitted):
        back = copied(model, tmp_path / "m.json.gz")
        assert_array_equal(back.predict_proba(rows), model.predict_proba(rows))
        assert_array_equal(back.log_probability(rows), model.log_probability(rows))
        assert (back.report, back.graph.edges) == (model.report, model.graph.edges)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"structure": "aode", "back_off": np.inf},
        {"structure": [("V3", "V4")], "estimator": "error", "missing_values": ("?",)},
    ],
)
def test_estimators_come_back_whole(tmp_path, options):
    X, y = votes()
    X = X[["V3", "V4", "V5"]]
    clf = pgd.FixedDiscriminationClassifier(random_state=3, **options).fit(X, y == "democrat")
    back = copied(clf, tmp_path / "clf.json")
    assert (back.get_params(), back.selection_, vars(back).keys()) == (
        clf.get_params(),
        clf.selection_,
        vars(clf).keys(),
    )
    assert_array_equal(back.predict_proba(X.to_numpy()), clf.predict_proba(X))
    assert back.predict(X).dtype == bool


def test_an_inner_estimator_is_described_and_a_graph_is_kept(tmp_path):
    X, y = votes()
    clf = pgd.FixedDiscriminationClassifier(LogisticRegression(), nx.Graph([("V1", "V2")])).fit(X, y)
    back = copied(clf, tmp_path / "clf.json")
    assert_array_equal(back.predict_proba(X), clf.predict_proba(X))
    assert back.structure.edges == clf.structure.edges
    with pytest.raises(pgd.InputError, match="not saved: LogisticRegression"):
        back.fit(X, y)


def test_a_file_of_format_2_opens():
    """It is fixed for good, and has a hidden variable and packed tables."""
    clf, expected = pgd.load(DATA / "format_2_boosted.json"), json.loads((DATA / "format_2_expected.json").read_text())
    rows = votes()[0][expected["columns"]][:8]
    assert (type(clf), clf.class_weight) == (pgd.BoostedDiscriminationClassifier, {"democrat": 2})
    assert_allclose(clf.predict_proba(rows), expected["predict_proba"], rtol=1e-10)
    assert_allclose(clf.model_.log_probability(rows), expected["log_probability"], rtol=1e-10)


def test_files_of_format_1_open():
    """These files are fixed for good: every release must read them as they are."""
    f, model, clf = (pgd.load(DATA / f"format_1_{kind}.json") for kind in KINDS)
    assert repr(f.state_names) == repr({("a", 1): [True, False], 2: [0.5, "x", pd.Interval(1, np.inf, "left")]})
    assert f.to_array().tolist() == [[1.25, np.inf, -0.75], [0.25, -np.inf, 3.25]]
    assert model.report.n_rows == 4
    assert_allclose(model.marginal([1]).values, [0.25, 0.75], atol=1e-8)
    assert_allclose(model.discrimination.to_array(), table_1().to_array())
    expected = json.loads((DATA / "format_1_expected.json").read_text())
    assert_allclose(clf.predict_proba(pd.DataFrame(expected["rows"])), expected["probabilities"], atol=1e-12)


def places(node, path=()):
    yield path
    if isinstance(node, dict | list):
        for key in list(node if isinstance(node, dict) else range(len(node)))[:20]:
            yield from places(node[key], (*path, key))


@pytest.mark.filterwarnings("ignore:.*is not Unicode")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=150)
@given(rngs)
def test_a_damaged_file_gives_our_error_or_a_working_object(tmp_path, kind, rng):
    data = bytearray((DATA / f"format_1_{kind}.json").read_bytes())
    if rng.random() < 0.3:
        data[rng.integers(len(data))] = rng.integers(256)
        data = data[: rng.integers(len(data))] if rng.random() < 0.3 else data
    else:
        node = root = json.loads(data)
        options = list(places(root))[1:]
        *parents, key = options[rng.integers(len(options))]
        for parent in parents:
            node = node[parent]
        junk = [
            None,
            -1,
            0,
            10**400,
            0.5,
            True,
            "",
            "inf",
            [],
            [[]],
            {},
            {"tuple": [[]]},
            {"float": "nan"},
            {"interval": [1]},
        ]
        node[key] = junk[rng.integers(len(junk))]
        if rng.random() < 0.2:
            del node[key]
        data = json.dumps(root).encode()
    (path := tmp_path / "damaged.json").write_bytes(data)
    try:
        obj = pgd.load(path)
    except pgd.PgmDiscrimError as error:
        message = str(error)
    else:
        message = path.name
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pgd.PgmDiscrimWarning)
            f = obj if kind == "function" else getattr(obj, "model_", obj).discrimination
            rows = oracle.space(f.state_names)
            assert list(obj.predict(rows)) == list(copied(obj, path).predict(rows))
    assert path.name in message


def test_newer_huge_and_deep_files_are_refused(tmp_path):
    root, path = json.loads((DATA / "format_1_function.json").read_text()), tmp_path / "m.json"
    variables = [{"name": i, "states": [0, 1]} for i in range(50)]
    huge = root["function"] | {
        "variables": variables,
        "tables": [{"scope": list(range(50)), "origin": "", "values": []}],
    }
    for text, error, message in (
        (json.dumps(root | {"format_version": 5}), pgd.FileError, "newer.*Upgrade"),
        (json.dumps(root | {"function": huge}), pgd.TooLargeError, "limit of 1.0 GiB"),
        (
            json.dumps(root | {"function": huge | {"tables": [{"scope": [0], "values": [1]}]}}),
            pgd.FileError,
            r"function\.tables\[0\]",
        ),
        ("[" * 10**6, pgd.TooLargeError, "40 levels"),
        ("{}", pgd.FileError, '"format"'),
    ):
        path.write_text(text)
        with pytest.raises(error, match=f"m.json.*{message}"):
            pgd.load(path)
    path.write_bytes(gzip.compress(b"[" + b" " * 10**7))
    with pgd.set_limits(memory=10**7), pytest.raises(pgd.TooLargeError, match="limit"):
        pgd.load(path)


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "f.json").write_text("old")
    odd = pgd.DiscriminationFunction({"root": [1j]}, {})
    monkeypatch.setattr(os, "fsync", full)
    for obj, message in (
        (odd, "complex"),
        (table_1(), "No space"),
        (pgd.FixedDiscriminationClassifier(), "not fitted"),
        (1, "got int"),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            pgd.save(obj, path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("kind", KINDS)
def test_all_of_a_format_1_file_is_there_when_it_is_saved_again(tmp_path, kind):
    pgd.save(pgd.load(DATA / f"format_1_{kind}.json"), tmp_path / "again.json")
    again, old = (json.loads(path.read_text()) for path in (tmp_path / "again.json", DATA / f"format_1_{kind}.json"))
    if kind == "estimator":
        old[kind]["options"] |= {"weight_kind": "auto", "bins": None, "class_weight": None, "show_progress": None}
        old[kind]["boosted"] = False
    assert again == old | {"format_version": 4}


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 4), (np.float64, 8)])
def test_large_tables_are_packed_and_keep_their_bits(tmp_path, dtype, width):
    values = np.random.default_rng(0).normal(size=(40, 50)).astype(dtype).astype(float)
    values[0, :2] = -np.inf, -0.0
    f = pgd.DiscriminationFunction({"a": range(40), "b": range(50)}, {})
    back = copied(pgd.MarkovClassifier(f, {("a", "b"): values}), path := tmp_path / "m.json")
    assert back.coded.g[0].values.tobytes() == values.tobytes()
    assert path.stat().st_size < 1000 + values.size * width * 4 / 3
    root = json.loads(path.read_text())
    packed = root["model"]["g"][0]["values"]
    assert_array_equal(np.frombuffer(base64.b64decode(packed["base64"]), packed["dtype"]), values.ravel())
    not_numbers = base64.b64encode(np.full(values.size, np.nan, dtype).tobytes()).decode()
    for damage, message in (
        ({"base64": packed["base64"][64:]}, "expected 2,000 values"),
        ({"base64": "AAAA"}, "middle of a number"),
        ({"base64": "*"}, "base64"),
        ({"base64": not_numbers}, "each finite"),
        ({"dtype": "O"}, "dtype"),
    ):
        root["model"]["g"][0]["values"] = packed | damage
        path.write_text(json.dumps(root))
        with pytest.raises(pgd.FileError, match=message) as caught:
            pgd.load(path)
        assert "model.g[0]" in str(caught.value)


def test_huge_integers_and_lone_surrogates_are_names(tmp_path):
    states = {"\ud800": [10**400, "\udfff"], -(2**70): ["inf", np.inf]}
    f = pgd.DiscriminationFunction(states, {("\ud800",): [1, -np.inf]}, target="\udc80")
    back = copied(f, tmp_path / "f.json")
    assert (back.state_names, back.target) == (f.state_names, "\udc80")
    assert_array_equal(back.to_array(), f.to_array())


@pytest.mark.parametrize(
    ("path", "junk", "place"),
    [
        (["averaged"], 1, "averaged"),
        (["options", "unheard_of"], 1, "options"),
        (["columns", 1], {"graph": [[1], [[1]]]}, "columns[1]"),
        (["models", 0, "report", "n_iter"], 10**6, "models[0].report"),
        (["models", 0, "g", 0, "scope"], [99], "models[0].g[0]"),
        (["models", 0, "function", "tables", 1, "values", 0], "inf", "models[0].function.tables[1]"),
        (["models", 0, "function", "tables", 1, "values", 0], None, "models[0].function.tables[1].values[0]"),
        (["models", 0, "function", "variables", 1, "name"], [], "models[0].function.variables[1].name"),
    ],
)
def test_damage_is_named_with_its_place(tmp_path, path, junk, place):
    root = json.loads((DATA / "format_1_estimator.json").read_text())
    node = root["estimator"]
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = junk
    (tmp_path / "m.json").write_text(json.dumps(root))
    with pytest.raises(pgd.FileError, match=re.escape(f"m.json is damaged at estimator.{place}: ")):
        pgd.load(tmp_path / "m.json")
