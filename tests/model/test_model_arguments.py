"""Every function that takes a model takes every kind of model, and answers alike."""

import contextlib
import gc
import inspect
import json
import sqlite3
import tempfile
import weakref
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyagrum
import pytest
from pgmpy.base import DAG
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import pgm_discrim as pgd
from pgm_discrim.model.arguments import subject_of
from tests.random_cases import bayesian, cpd

STATES = {"y": ["ill", "well"], "a": ["0", "1"], "b": ["0", "1"], "c": ["0", "1"]}
ROW = {"a": "1", "b": "0", "c": "1"}
PART = {"a": "1"}


def network():
    return bayesian(
        [
            cpd(STATES, "y", [], [0.3, 0.7]),
            cpd(STATES, "a", "y", [[0.2, 0.9], [0.8, 0.1]]),
            cpd(STATES, "b", "ya", [[[0.1, 0.6], [0.7, 0.2]], [[0.9, 0.4], [0.3, 0.8]]]),
            cpd(STATES, "c", "b", [[0.4, 0.75], [0.6, 0.25]]),
        ]
    )


def as_pyagrum(net):
    other = pyagrum.fastBN("y{ill|well}->a{0|1}->b{0|1}->c{0|1};y->b")
    for table in net.cpds:
        for index in np.ndindex(table.values.shape):
            other.cpt(table.variable)[dict(zip(table.variables, index, strict=True))] = table.values[index]
    return other


MODEL = pgd.MarkovClassifier.from_pgmpy(network(), "y")
DATA = MODEL.sample(300, 0).astype(str)
X = DATA.drop(columns="y")


@cache
def kind(name):
    """The object, the ``target`` that it needs, and the model or function that must answer as it does."""
    if name in ("estimator", "boosted"):
        make = pgd.FixedDiscriminationClassifier if name == "estimator" else pgd.BoostedDiscriminationClassifier
        fitted = make(random_state=0).fit(X, DATA["y"])
        return fitted, {}, fitted.model_
    if name in ("model", "function"):
        expected_model = MODEL if name == "model" else MODEL.discrimination
        return expected_model, {"target": "y"}, expected_model
    given = {"pgmpy": network(), "markov": network().to_markov_model(), "pyagrum": as_pyagrum(network())}[name]
    return given, {"target": "y"}, pgd.MarkovClassifier.from_pgmpy(given, "y")


def written(write, suffix, read):
    def call(model, **target):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / f"model.{suffix}"
            write(model, path, **target)
            return pgd.explain(read(path), ROW, X[:9], target="y", positive="ill")

    return call


def exported(model, **target):
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(sqlite3.connect(":memory:")) as database:
        path = Path(folder) / "model.sql"
        pgd.export(model, path, **target)
        X[:9].to_sql("cases", database)
        return pd.read_sql(path.read_text(), database).sort_values("index")["p_ill"]


def drawn(plot):
    def call(model, **target):
        figure = np.ravel(plot(model, **target))[0].figure
        plt.close(figure)
        return sorted(text.get_text() for ax in figure.axes for text in [*ax.texts, *ax.get_yticklabels(), ax.title])

    return call


CALLS = {
    "analyze": lambda m, **t: pgd.analyze(m, **t).findings.graph_dimension,
    "case_report": lambda m, **t: pgd.case_report(m, PART, **t).to_dict()["classes"],
    "check_independence": lambda m, **t: pgd.check_independence(m, "a", "b", **t).holds,
    "check_markov": lambda m, **t: pgd.check_markov(m, [("a", "b")], **t).holds,
    "check_monotone": lambda m, **t: pgd.check_monotone(m, {"a": "increasing"}, **t)["drop"],
    "evaluate": lambda m, **t: pgd.evaluate(m, DATA[:40], **t).scores["value"],
    "compare": lambda m, **t: pgd.compare(m, MODEL, X, **t).agreement,
    "counterfactual": lambda m, **t: pgd.counterfactual(m, ROW, **t).rows,
    "explain": lambda m, **t: pgd.explain(m, ROW, X[:9], **t),
    "export": exported,
    "factorize": lambda m, **t: pgd.factorize(m, **t)(X),
    "find_xor": lambda m, **t: repr(pgd.find_xor(m, ["a", "b"], **t)),
    "fit_fixed_discrimination": lambda m, **t: pgd.fit_fixed_discrimination(m, DATA, **t).predict_proba(ROW),
    "mobius_terms": lambda m, **t: list(pgd.mobius_terms(m, **t).values()),
    "moral_graph": lambda m, **t: pgd.moral_graph(m, **t).has_edge("a", "b"),
    "same_decision_probability": lambda m, **t: pgd.same_decision_probability(m, PART, **t),
    "save": written(pgd.save, "json", pgd.load),
    "simplify": lambda m, **t: pgd.explain(pgd.simplify(m, max_edges=0, data=X, **t), ROW, X[:9]),
    "sufficient_reason": lambda m, **t: pgd.sufficient_reason(m, ROW, **t).cells,
    "value_of_information": lambda m, **t: pgd.value_of_information(m, PART, **t),
    "write_network": lambda m, **t: written(pgd.write_network, "net", pgd.read_network)(m, **t).sum(axis=1),
    "xor_order": lambda m, **t: pgd.xor_order(m, **t),
    "plot.effects": drawn(pgd.plot.effects),
    "plot.graph": drawn(pgd.plot.graph),
    "plot.simplification": drawn(pgd.plot.simplification),
    "plot.terms": drawn(pgd.plot.terms),
}
NEED_G = {"case_report", "same_decision_probability", "value_of_information", "write_network", "plot.simplification"}


def plain(result):
    def numbers(value):
        array = np.asarray(value)
        return (array.round(6) + 0.0).tolist() if array.dtype.kind == "f" else array.tolist()

    return json.loads(json.dumps(result, default=numbers), parse_float=lambda text: round(float(text), 6))


def test_the_calls_cover_every_function_that_takes_a_model():
    public = {name: getattr(pgd, name) for name in pgd.__all__}
    public |= {f"plot.{name}": getattr(pgd.plot, name) for name in pgd.plot.__all__}
    firsts = {
        name: [*inspect.signature(item).parameters][:1] for name, item in public.items() if inspect.isfunction(item)
    }
    takers = {
        name for name, first in firsts.items() if {*first} & {"f", "model", "model_or_function", "a", "obj", "subject"}
    }
    # Left out are a converter, the plot of a fit's history, and that of numbers, which this network lacks.
    assert takers - {"from_pgmpy", "plot.convergence", "plot.curves"} == CALLS.keys()
    assert set(pgd.__all__) <= set(dir(pgd))


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@pytest.mark.parametrize("name", ["model", "function", "pgmpy", "markov", "pyagrum", "estimator", "boosted"])
@pytest.mark.parametrize("call", CALLS)
def test_every_function_takes_every_kind(call, name):
    given, target, reference = kind(name)
    if name == "function" and call in NEED_G:
        with pytest.raises(pgd.PgmDiscrimError, match=r"fit_fixed_discrimination\(f, data\)"):
            CALLS[call](given)
        assert CALLS[call](pgd.fit_fixed_discrimination(given, DATA)) is not None
    else:
        assert plain(CALLS[call](given, **target)) == plain(CALLS[call](reference))


@pytest.mark.parametrize("call", sorted(CALLS.keys() - {"write_network", "compare"}))
def test_a_network_needs_its_target_and_a_model_refuses_another(call):
    with pytest.raises(pgd.InputError, match="target="):
        CALLS[call](network())
    with pytest.raises(pgd.InputError, match="The class of this model is 'y', not 'a'"):
        CALLS[call](MODEL, target="a")


def test_the_advice_for_a_wrong_kind_works(tmp_path):
    path = tmp_path / "net.bif"
    pgd.write_network(network(), path)
    numbers = X.astype(int)
    ours = pgd.FixedDiscriminationClassifier(random_state=0)
    states = {name: [0, 1] for name in X}

    def around(f):
        return pgd.fit_fixed_discrimination(f, numbers.assign(y=DATA["y"]))

    for given, advice, follow in [
        (path, "read_network", pgd.read_network),
        (GridSearchCV(ours, {"k": [1]}, cv=2).fit(X, DATA["y"]), "best_estimator_", lambda s: s.best_estimator_),
        (make_pipeline(ours).fit(X, DATA["y"]), r"pipeline\[-1\]", lambda pipeline: pipeline[-1]),
        (
            LogisticRegression().fit(numbers, DATA["y"]),
            "from_sklearn.*fit_fixed_discrimination",
            lambda model: around(pgd.from_sklearn(model, state_names=states, target="y")),
        ),
        (
            lambda rows: rows["a"] - 0.5,
            "from_callable.*fit_fixed_discrimination",
            lambda fn: around(pgd.from_callable(fn, states, classes=STATES["y"], target="y")),
        ),
        (DATA, "fit a FixedDiscriminationClassifier", lambda table: ours.fit(X, table["y"])),
        (DAG(network().edges), "fit a network", lambda dag: type(network())(dag.edges).fit(DATA)),
    ]:
        with pytest.raises(pgd.InputTypeError, match=advice):
            pgd.case_report(given, PART, target="y")
        assert pgd.case_report(follow(given), PART, target="y").to_dict()["decision"] in STATES["y"]


def chance(net):
    return pgd.case_report(net, PART, target="y").to_dict()["classes"][0]["probability"]


def test_a_network_is_converted_once_and_never_stale():
    net = network()
    assert subject_of(net, "y").model is subject_of(net, "y").model
    assert chance(net) == pytest.approx(0.24 / 0.31)
    net.get_cpds("y").values[:] = [0.5, 0.5]
    assert chance(net) == pytest.approx(0.4 / 0.45)
    net.add_cpds(cpd(STATES, "a", "y", [[0.4, 0.9], [0.6, 0.1]]))
    assert chance(net) == pytest.approx(0.3 / 0.35)
    net.latents = {"c"}
    assert pgd.value_of_information(net, PART, target="y").columns.tolist() == ["a", "b"]
    other = as_pyagrum(network())
    assert chance(other) == pytest.approx(0.24 / 0.31)
    other.cpt("y").fillWith([0.5, 0.5])
    assert chance(other) == pytest.approx(0.4 / 0.45)


def test_a_conversion_is_freed_with_its_network():
    net = network()
    kept = weakref.ref(subject_of(net, "y").model)
    del net
    gc.collect()
    gc.collect()
    assert kept() is None


@pytest.mark.parametrize("name", ["model", "function", "estimator", "boosted"])
def test_predict_takes_a_threshold_for_either_class(name):
    given, _, reference = kind(name)
    ill = (MODEL if name == "function" else reference).predict_proba(X)["ill"]
    assert list(given.predict(X, threshold=0.1, positive="ill")) == list(np.where(ill > 0.1, "ill", "well"))
    assert list(given.predict(X, threshold=0.1, positive="well")) == list(np.where(1 - ill > 0.1, "well", "ill"))
    with pytest.raises(pgd.InputError, match="Name the one that threshold= is about"):
        given.predict(X, threshold=0.1)


def test_output_that_uses_a_threshold_names_its_class():
    rule = {"threshold": 0.1, "positive": "ill"}
    for result in (
        MODEL.predict(PART, **rule),
        pgd.same_decision_probability(MODEL, PART, **rule),
        pgd.sufficient_reason(MODEL, PART, **rule).decision,
        pgd.counterfactual(MODEL, PART, **rule).decision,
    ):
        assert (result.attrs["threshold"], result.attrs["threshold_class"]) == (0.1, "ill")
    assert "choose ill if its probability is above 10%" in " ".join(str(pgd.case_report(MODEL, PART, **rule)).split())


def test_no_option_is_dropped_in_silence():
    background = pd.concat([X[:9], X[:1].assign(a="odd")])
    with pytest.raises(pgd.UnknownStateError):
        pgd.explain(MODEL, ROW, background)
    expected = pgd.explain(MODEL, ROW, background.replace({"odd": None}))
    assert pgd.explain(MODEL, ROW, background, on_unknown="missing").equals(expected)
    with pytest.warns(pgd.PgmDiscrimWarning, match="positive="):
        pgd.case_report(MODEL, PART, positive="ill")
    with pytest.warns(pgd.PgmDiscrimWarning, match="top="):
        plt.close(pgd.plot.terms(MODEL, ["a"], top=2).figure)
    with pytest.warns(pgd.PgmDiscrimWarning, match="tol= and seed="):
        pgd.explain(MODEL, ROW, X[:9], tol=0.5, seed=3)
    with pytest.warns(pgd.PgmDiscrimWarning, match="seed="):
        MODEL.impute(PART, seed=3)


def test_a_probability_that_equals_the_threshold_is_not_above_it():
    asia = pgd.example_network("asia")
    model = pgd.MarkovClassifier.from_pgmpy(asia, "bronc")
    row = {"smoke": "yes"}
    assert [model.predict(row, threshold=t, positive="yes").item() for t in (0.6, 0.6 - 1e-9)] == ["no", "yes"]


def test_the_plot_of_one_explained_row_finds_that_row_in_the_data():
    rows = pd.DataFrame({"a": ["0", "1"]})
    ax = pgd.plot.explanation(pgd.explain(MODEL, rows).iloc[1], rows)
    plt.close(ax.figure)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a = 1"]
