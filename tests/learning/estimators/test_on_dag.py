"""``FixedDiscriminationClassifier`` on a DAG that holds the class, against the joint table and closed forms."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pgmpy.base import DAG
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import pgm_discrim as pgd
from tests.editing.networks import DAGS, drawn_network, joint, rows_of
from tests.oracle import records
from tests.random_cases import random_bayesian, rngs

Classifier = pgd.FixedDiscriminationClassifier
ARCS = [("age", "ill"), ("sex", "ill"), ("ill", "pulse"), ("age", "pulse"), ("pulse", "dizzy")]


def ward(n=600, seed=0):
    """Raw numbers and text with missing values, drawn on ``ARCS``, and a column that is noise."""
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 10, n).round(1)
    sex = rng.choice(["f", "m"], n)
    ill = rng.random(n) < 1 / (1 + np.exp(-(age - 60) / 8 - (sex == "m") + 0.5))
    pulse = (70 + 15 * ill - 0.3 * (age - 60) + rng.normal(0, 8, n)).round()
    dizzy = np.where(rng.random(n) < (pulse - 40) / 80, "often", "never")
    X = pd.DataFrame({"sex": sex, "pulse": pulse, "age": age, "dizzy": dizzy, "shoe": rng.normal(42, 2, n)})
    return X.mask(rng.random(X.shape) < 0.1), pd.Series(np.where(ill, "yes", "no"), name="ill")


def dag_of(arcs, isolated=(), latents=()):
    dag = DAG(arcs, latents=set(latents))
    dag.add_nodes_from(isolated)
    return dag


def arcs_of(classifier):
    return set(classifier.model_.to_bayesian_network().edges)


@settings(max_examples=12)
@given(rngs)
def test_any_dag_is_kept_and_its_network_gives_the_classifier_s_answers(rng):
    network, *_ = random_bayesian(rng)
    rows = rows_of(network, "y", 150, rng, missing=rng.choice([0, 0.2]))
    rows = rows.loc[:, (rows.nunique() > 1) | (rows.columns == "y")]
    if rows["y"].nunique() < 2 or rows.shape[1] < 2:
        return
    dag = nx.DiGraph(network).subgraph(rows.columns)
    X = rows.drop(columns="y")
    classifier = Classifier(structure=dag, random_state=0).fit(X, rows["y"])

    exported = classifier.model_.to_bayesian_network()
    assert set(exported.edges) == set(dag.edges)
    whole = joint(exported, {cpd.variable: cpd.state_names[cpd.variable] for cpd in exported.cpds})
    expected = np.array([whole.marginal(["y"], row) for row in records(X[:20])])
    assert_allclose(classifier.predict_proba(X[:20]), expected, atol=1e-8)


@pytest.mark.parametrize("extra_arcs", [[], [("shoe", "pulse")]], ids=["any f fits", "a V-structure"])
def test_only_the_blanket_affects_a_complete_row(extra_arcs):
    X, y = ward()
    classifier = Classifier(structure=dag_of(ARCS + extra_arcs, ["shoe"]), random_state=0).fit(X, y)
    assert arcs_of(classifier) == {*ARCS, *extra_arcs}
    assert ("pulse" in classifier.model_.discrimination.curves) == (not extra_arcs)
    assert classifier.model_.discrimination.variables == tuple(X.columns)

    complete = X.dropna()
    outside = {"dizzy": "often"} if extra_arcs else {"dizzy": "often", "shoe": 30.0 + complete["shoe"] / 4}
    assert_allclose(
        classifier.predict_proba(complete.assign(**outside)), classifier.predict_proba(complete), atol=1e-12
    )
    risk = classifier.predict_proba(pd.DataFrame({"dizzy": ["often", "never"]}))[:, 1]
    assert risk[0] > risk[1] + 0.05  # With the pulse missing, its child speaks for it.
    assert classifier.score(*ward(seed=1)) > 0.75


@pytest.mark.parametrize("name", DAGS)
def test_with_many_rows_it_finds_the_network_that_drew_them(name):
    rng = np.random.default_rng(0)
    network, _ = drawn_network(DAGS[name], rng)
    rows = rows_of(network, "y", 20_000, rng, missing=0.1)
    X = rows.drop(columns="y")
    classifier = Classifier(structure=network, random_state=0).fit(X, rows["y"])
    truth = pgd.MarkovClassifier.from_pgmpy(network, "y").predict_proba(X)[classifier.classes_]
    assert np.abs(classifier.predict_proba(X) - truth.to_numpy()).mean() < 0.012


@pytest.mark.parametrize("estimator", ["logistic", "hinge", "weighted", "generative", LogisticRegression()])
def test_without_a_v_structure_every_estimator_s_f_is_kept_exactly(estimator):
    X, y = ward()
    complete = X.dropna()[["age", "pulse", "sex"]]
    y = y[complete.index]
    arcs = [("age", "pulse"), ("age", "sex")]
    with_class = dag_of([*arcs, *(("ill", name) for name in complete)])
    kept, free = (Classifier(estimator, dag, random_state=0).fit(complete, y) for dag in (with_class, dag_of(arcs)))
    assert arcs_of(kept) == set(with_class.edges)
    assert_allclose(kept.predict_proba(complete), free.predict_proba(complete), atol=1e-6)


def test_beside_a_v_structure_other_estimators_are_refused_with_the_way_out():
    X, y = ward()
    dag = dag_of([*ARCS, ("shoe", "pulse")])
    with pytest.raises(pgd.InputError, match=r"V-structure.*structure=moral_graph"):
        Classifier("hinge", dag).fit(X, y)
    assert Classifier("hinge", pgd.moral_graph(dag, "ill")).fit(X, y).score(X, y) > 0.7
    assert arcs_of(Classifier("generative", dag).fit(X, y)) == set(dag.edges)
    with pytest.warns(pgd.PgmDiscrimWarning, match="penalty"):
        Classifier(structure=dag, penalty=1.0).fit(X, y)


def test_a_column_that_the_dag_lacks_is_left_out_and_named():
    X, y = ward()
    with pytest.warns(pgd.PgmDiscrimWarning, match="not in the DAG: 'shoe'"):
        classifier = Classifier(structure=dag_of(ARCS), random_state=0).fit(X, y)
    assert classifier.dropped_ == {"shoe": "not in the DAG"}
    assert classifier.feature_importances_[-1] == 0
    assert_allclose(classifier.predict_proba(X.to_numpy()), classifier.predict_proba(X.drop(columns="shoe")))


def test_the_class_takes_the_dag_s_name_if_y_has_none():
    X, y = ward()
    dag = dag_of(ARCS, ["shoe"])
    assert arcs_of(Classifier(structure=dag).fit(X, y.to_numpy())) == set(ARCS)
    one_arc = Classifier(structure=dag_of([("ill", "pulse")], X.columns))
    assert cross_val_predict(one_arc, X, y, cv=2, method="predict_proba").shape == (600, 2)


def test_a_forgotten_or_misspelt_column_is_not_taken_for_the_class():
    X, y = ward()
    with pytest.raises(pgd.InputError, match="the node 'age', which is not a column"):
        Classifier(structure=dag_of([("age", "pulse"), ("age", "shoe")])).fit(X[["pulse", "shoe"]], y)
    with pytest.raises(pgd.InputError, match="the node 'Age', which is not a column"):
        Classifier(structure=dag_of([("Age", "pulse"), ("Age", "shoe")])).fit(X, y.to_numpy())


@pytest.mark.parametrize("latents", [(), ("stress",)])
def test_the_arcs_outlast_saving_pickling_and_a_network_file(latents, tmp_path):
    X, y = ward()
    arcs = ARCS + [(latent, child) for latent in latents for child in ("pulse", "shoe")]
    classifier = Classifier(structure=dag_of(arcs, ["shoe"], latents), random_state=0).fit(X, y)
    pgd.save(classifier, tmp_path / "model.json")
    for copy in (pgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(classifier))):
        assert arcs_of(copy) == set(arcs)
        assert copy.model_.report == classifier.model_.report
        assert_allclose(copy.predict_proba(X), classifier.predict_proba(X), atol=1e-12)
    assert arcs_of(pgd.load(tmp_path / "model.json").fit(X, y)) == set(arcs)

    with pytest.warns(pgd.PgmDiscrimWarning, match="Some names had to change"):
        pgd.write_network(classifier, tmp_path / "model.xmlbif")
    network = pgd.read_network(tmp_path / "model.xmlbif")
    assert (set(network.edges), set(network.latents)) == (set(arcs), set(latents))
    from_file = pgd.MarkovClassifier.from_pgmpy(network, "ill").predict_proba(X)
    assert_allclose(from_file, classifier.predict_proba(X), atol=1e-9)

    for suffix in ("html", "onnx", "sql"):
        pgd.export(classifier, tmp_path / f"model.{suffix}")
    assert "pulse" in str(pgd.case_report(classifier, X.dropna().iloc[[0]]))
    assert "ill" in str(pgd.analyze(classifier))


def test_a_wider_g_keeps_the_dag_s_f():
    X, y = ward()
    narrow, wide = (
        Classifier(structure=dag_of(ARCS, ["shoe"]), widen=w, random_state=0).fit(X, y) for w in ("auto", True)
    )
    assert_allclose(wide.predict_proba(X.dropna()), narrow.predict_proba(X.dropna()), atol=1e-9)
    assert len(arcs_of(wide)) > len(ARCS)


def test_a_class_without_arcs_gets_its_prior():
    X, y = ward()
    classifier = Classifier(structure=dag_of([("age", "pulse")], ["ill", *X.columns])).fit(X, y)
    assert_allclose(classifier.predict_proba(X)[:, 1], (y == "yes").mean(), atol=0.005)
