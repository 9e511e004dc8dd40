"""The boosted estimator as its user meets it."""

import pickle
from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import pgm_discrim as pgd
from pgm_discrim import BoostedDiscriminationClassifier as Classifier
from tests import oracle
from tests.random_cases import raw_table, votes


def drawn(n, seed):
    """Three noisy readings of one quantity, two categories, and log-odds with a bend and an XOR in them."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=n)
    X = pd.DataFrame({name: level + 0.4 * rng.normal(size=n) for name in "abc"})
    X = X.assign(u=pd.Categorical(rng.choice(["p", "q"], n)), v=pd.Categorical(rng.choice(["r", "s", "t"], n)))
    odds = 2 * (X["a"].abs() - 0.8) + X["b"] + np.where((X["u"] == "p") == (X["v"] == "r"), 1.5, -1.5)
    return X, pd.Series(rng.random(n) < expit(odds), name="y"), expit(odds)


def blanked(table, share):
    return table.mask(np.random.default_rng(0).random(table.shape) < share)


@cache
def fitted():
    X, y, _ = drawn(1500, 0)
    return Classifier(random_state=0, max_cells=40_000, n_components=4).fit(X, y)


def cells(model):
    sizes = {name: len(own) for name, own in model.discrimination.state_names.items()}
    hidden = np.prod([len(own) for own in model.hidden.values()])
    return len(model.classes) * hidden * sum(np.prod([sizes[v] for v in own]) for own in nx.find_cliques(model.graph))


def test_it_is_near_the_truth_on_complete_rows_and_beats_lightgbm_with_gaps():
    (X, y, _), (new, labels, truth) = drawn(1500, 0), drawn(4000, 1)
    assert log_loss(labels, fitted().predict_proba(new)) < 1.06 * log_loss(labels, truth)
    copies = pd.concat([blanked(X, share) for share in (0, 0.3, 0.6)])
    peer = LGBMClassifier(n_estimators=80, max_depth=4, verbose=-1, n_jobs=1).fit(copies, np.tile(y, 3))
    rows = blanked(new, 0.4)
    assert log_loss(labels, fitted().predict_proba(rows)) < log_loss(labels, peer.predict_proba(rows))


def test_bins_are_fine_where_f_is_steep_and_linear_and_few_where_it_is_a_step():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(5400, 1)) + 0.15 * rng.normal(size=(5400, 2)), columns=["a", "b"])
    train, new, truth = X[:400], X[400:], expit(20 * (X["a"] - X["b"]))
    y, clf = rng.random(len(X)) < truth, Classifier(random_state=0, n_components=1)
    assert log_loss(y[400:], clf.fit(train, y[:400]).predict_proba(new)) < 1.35 * log_loss(y[400:], truth[400:])
    fine = len(clf.model_.discrimination.state_names["a"])
    assert len(clf.fit(train, train["a"].abs() > 0.7).model_.discrimination.state_names["a"]) < 24 < 40 < fine


def test_a_cut_falls_on_the_threshold_of_a_rare_disease():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(8000, 4)).round(2), columns=list("abcd"))
    y = (X["a"] > 6.3) & (X["b"] > 0.6)
    clf = Classifier(random_state=0, n_components=1, max_cells=20_000).fit(X[:4000], y[:4000])
    assert clf.predict({"a": [6.0, 6.6], "b": [2.0, 2.0]}).tolist() == [False, True]
    assert log_loss(y[4000:], clf.predict_proba(X[4000:])) < 0.005


def test_bins_give_way_to_a_rule_on_four_numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 6)), columns=list("abcdef"))
    chances = np.where(((X["a"] > 0) == (X["b"] > 0.8)) & (X["c"] > -0.5) & (X["d"] < 0.5), 0.95, 0.05)
    y = rng.random(6000) < chances
    clf = Classifier(random_state=0, n_components=1, max_cells=60_000).fit(X[:3000], y[:3000])
    assert any(set("abcd") <= set(clique) for clique in nx.find_cliques(clf.model_.graph))
    assert log_loss(y[3000:], clf.predict_proba(X[3000:])) < 1.15 * log_loss(y[3000:], chances[3000:])


def test_ten_classes_that_need_many_edges():
    X, y = make_classification(2400, 6, n_informative=5, n_redundant=0, n_classes=10, class_sep=2, random_state=0)
    clf = Classifier(random_state=0, max_cells=400_000).fit(X[:1200], y[:1200])
    peer = LGBMClassifier(n_estimators=60, max_depth=4, verbose=-1, n_jobs=1).fit(X[:1200], y[:1200])
    assert log_loss(y[1200:], clf.predict_proba(X[1200:])) < 1.1 * log_loss(y[1200:], peer.predict_proba(X[1200:]))


def test_f_lies_in_a_chordal_graph_and_the_model_keeps_it():
    model, (rows, _, _) = fitted().model_, drawn(200, 2)
    assert (model.hidden, model.report.converged) == ({"H": [0, 1, 2, 3]}, True)
    assert nx.is_chordal(model.graph)
    assert model.graph.has_edge("u", "v")
    assert pgd.check_markov(model.discrimination, model.graph)
    assert pgd.check_markov(model, model.graph)
    in_bins = model.sample(200, seed=0)[list(rows.columns)]
    joint = [model.log_probability(in_bins.assign(y=label)) for label in (False, True)]
    assert_allclose(joint[1] - joint[0], model.discrimination(in_bins), atol=1e-9)
    assert_allclose(fitted().predict_proba(rows)[:, 1], expit(model.discrimination(rows)), atol=1e-12)


def test_gaps_are_summed_out_as_in_the_exported_network():
    X, y = votes()
    clf = Classifier(random_state=0, n_components=3).fit(X := X[["V3", "V4", "V5", "V11"]], y)
    network = clf.model_.to_bayesian_network()
    assert network.latents == {"H"}
    expected = oracle.Joint.of_factors(network.cpds).posteriors("Class", rows := blanked(X[:40], 0.4))
    assert_allclose(clf.predict_proba(rows), expected, rtol=1e-9)


def test_samples_and_imputations_resemble_the_rows():
    model, (X, y, _) = fitted().model_, drawn(1500, 0)
    sample = model.sample(5000, 0)
    assert sample["y"].astype(float).mean() == pytest.approx(y.mean(), abs=0.03)
    assert sample["a"].cat.codes.corr(sample["c"].cat.codes) > 0.6
    assert model.impute(X.assign(a=np.nan), as_numbers=True)["a"].corr(X["a"]) > 0.75


def test_the_case_questions_and_the_report_take_it():
    row = {"a": 1.9, "u": "p", "v": "r"}
    assert "The decision is y = True" in str(pgd.case_report(fitted(), row))
    report = pgd.analyze(fitted(), time_limit=2).to_dict()
    assert set(report["edge_importance"][0]["variables"]) == {"u", "v"}


@pytest.mark.parametrize("most", [60, 700, 5000])
def test_max_cells_bounds_the_model(most):
    X, y, _ = drawn(300, 0)
    clf = Classifier(random_state=0, max_cells=most).fit(X, y)
    assert cells(clf.model_) == clf.selection_["cells"] <= most


def test_a_seed_repeats_the_fit_and_files_and_pickles_keep_it(tmp_path):
    X, y, _ = drawn(150, 0)
    rows, options = blanked(X, 0.3), {"random_state": 4, "max_cells": 5000, "n_components": 2, "bins": {"a": [0, 1]}}
    pgd.save(clf := Classifier(**options).fit(rows, y), tmp_path / "clf.json")
    for other in (Classifier(**options).fit(rows, y), pgd.load(tmp_path / "clf.json"), pickle.loads(pickle.dumps(clf))):
        assert (type(other), other.selection_, other.get_params()) == (Classifier, clf.selection_, clf.get_params())
        assert_array_equal(other.predict_proba(rows), clf.predict_proba(rows))


def test_raw_tables_are_read_as_the_other_estimator_reads_them():
    X, y = raw_table()
    X = X.assign(H=X["size"].astype(str).where(X["member"], "?"))
    with pytest.warns(pgd.PgmDiscrimWarning) as ours:
        clf = Classifier(random_state=0, max_cells=20_000, n_components=2, informative_gaps=False).fit(X, y)
    with pytest.warns(pgd.PgmDiscrimWarning) as theirs:
        other = pgd.FixedDiscriminationClassifier("generative", "naive", informative_gaps=False).fit(X, y)
    assert (clf.dropped_, [str(w.message) for w in ours]) == (other.dropped_, [str(w.message) for w in theirs])
    assert (list(clf.model_.hidden), clf.score(X, y) > 0.95) == (["H_"], True)


def test_unlabelled_rows_shape_g():
    (X, y, _), (more, _, _) = drawn(200, 0), drawn(2000, 1)
    rows = pd.concat([X, more.assign(u="p")], ignore_index=True)
    clf = Classifier(random_state=0, max_cells=3000).fit(rows, y.astype(object).reindex(rows.index))
    assert clf.model_.marginal("u").get_value(u="p") == pytest.approx((rows["u"] == "p").mean(), abs=0.03)


def awkward_tables():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=60), "b": rng.choice(list("pqr"), 60), "c": rng.integers(2, size=60)})
    y = np.where(X["a"] > 0, "hi", "lo").astype(object)
    yield "two rows", X[:2].assign(b=["p", "q"], c=[0, 1]), ["hi", "lo"]
    yield "five rows", X[:5], y[:5]
    yield "one-row classes", X, [*y[:-2], "odd", "rare"]
    yield "every row a class", X[:8], list("stuvwxyz")
    yield "mostly gaps", blanked(X, 0.9), y
    yield "a column with two cells", X.assign(d=[1.5, 2.5] + [np.nan] * 58), y
    yield "a class with only gaps", X.mask(np.tile(y == "hi", (3, 1)).T), y
    yield "no use", X.assign(a=1.0, b="p", c=np.nan), y
    yield "equal rows", pd.concat([X[:2]] * 30), y
    yield "extremes", X.assign(a=X["a"] * 1e307, d=np.where(y == "hi", np.inf, 1e-310 * rng.random(60))), y


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@pytest.mark.parametrize(("X", "y"), [pytest.param(X, y, id=name) for name, X, y in awkward_tables()])
def test_awkward_tables_give_a_model(X, y):
    clf = Classifier(random_state=0).fit(X, y)
    chances = clf.predict_proba(pd.concat([X, blanked(X, 0.5)]))
    assert chances.min() > 0
    assert_allclose(chances.sum(axis=1), 1)
    prior = softmax(np.log(np.unique(y, return_counts=True)[1]))
    assert_allclose(clf.predict_proba(blanked(X[:1], 1.0))[0], prior, atol=0.12)
    assert clf.model_.to_bayesian_network().check_model()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_cells": 10}, pgd.InputError, r"too few .* has 22 cells"),
        ({"max_cells": "big"}, pgd.PgmDiscrimError, "max_cells"),
        ({"n_components": 0}, pgd.InputError, "n_components"),
        ({"n_components": 50, "max_cells": 1000}, pgd.InputError, "50 components"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        Classifier(**options).fit(*drawn(100, 0)[:2])


def test_a_model_past_the_memory_limit_is_refused_before_it_is_built():
    with pgd.set_limits(memory=10**6), pytest.raises(pgd.TooLargeError, match="Lower max_cells"):
        Classifier().fit(*drawn(1000, 0)[:2])
