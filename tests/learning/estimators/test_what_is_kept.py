"""What a fit refuses, and what it must not remember of its rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import pgm_discrim as pgd
from tests.random_cases import DATA

VOTES = pgd.load_votes().dropna()
X, Y = VOTES.drop(columns="Class"), VOTES["Class"]


def naive(**options):
    return pgd.FixedDiscriminationClassifier(structure="naive", random_state=0, **options)


def twenty_names():
    ill = np.where(np.arange(20) % 3 == 0, "yes", "no")
    return pd.DataFrame({"patient": [f"patient-{k}" for k in range(20)], "fever": np.roll(ill, 3), "ill": ill})


@pytest.mark.parametrize("table", [pgd.read_table(DATA / "clinic" / "visits.csv"), twenty_names()])
def test_names_reach_no_file(table, tmp_path):
    with pytest.warns(pgd.PgmDiscrimWarning, match="'patient' .identifier-like.. To keep one as categories"):
        classifier = naive().fit(table.drop(columns="ill"), table["ill"])
    pgd.save(classifier, tmp_path / "m.json")
    pgd.export(classifier, tmp_path / "m.html")
    pgd.export(classifier, tmp_path / "m.sql")
    stored = [pickle.dumps(classifier), *(path.read_bytes() for path in tmp_path.iterdir())]
    assert not any(b"patient-" in contents for contents in stored)
    assert naive().fit(table[["patient", "fever"]].astype("category"), table["ill"]).dropped_ == {}


def test_a_pickled_marginalizing_classifier_holds_no_ones_record():
    rng = np.random.default_rng(0)
    ill = rng.random(200) < 0.5
    table = pd.DataFrame(
        {
            "name": [f"patient-{k}" for k in range(200)],
            "file": pd.Categorical([f"patient-{k}.pdf" for k in range(200)]),
            "record": rng.choice(10**9, 200),
            "weight": rng.normal(70 + 10 * ill, 10),
        }
    )
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), ["weight"])), LogisticRegression())
    classifier = pgd.MarginalizingClassifier(pipeline, random_state=0).fit(table, ill)
    stored = pickle.dumps(classifier)
    assert b"patient-" not in stored
    assert not any(number.tobytes() in stored for number in table["record"].to_numpy())
    weights = classifier._marginalizer.filler.columns[-1].donors
    assert weights.is_monotonic_increasing
    assert len(weights) <= 200 / 5
    assert_allclose(classifier.predict_proba(table[["weight"]]), classifier.estimator_.predict_proba(table))


def test_an_estimator_that_needs_what_was_withheld_says_how_to_keep_it():
    table = pd.DataFrame({"town": [f"town {k % 15}" for k in range(60)], "smoker": np.arange(60) % 2})
    classifier = pgd.MarginalizingClassifier(make_pipeline(OneHotEncoder(), LogisticRegression()), random_state=0)
    with pytest.raises(pgd.InputError, match=r"refused rows that lack 'town'.* fit with it categorical"):
        classifier.fit(table, table["smoker"].to_numpy()).predict({"smoker": 1})
    assert classifier.fit(table.astype({"town": "category"}), table["smoker"].to_numpy()).predict({"smoker": 1}) == 1


def test_averaged_probabilities_stay_between_0_and_1():
    table, labels = load_breast_cancer(return_X_y=True, as_frame=True)
    table = table.iloc[:, :10]
    regression = make_pipeline(StandardScaler(), LogisticRegression(C=1e4, max_iter=2000)).fit(table, labels)
    classifier = pgd.MarginalizingClassifier(FrozenEstimator(regression), random_state=0).fit(table, labels)
    chances = classifier.predict_proba(table.mask(np.random.default_rng(0).random(table.shape) < 0.3))
    assert chances.max() == 1
    assert log_loss(labels, chances) < 0.3
    with pytest.raises(pgd.InputError, match="frozen estimator is not refitted"):
        pgd.evaluate(classifier, table.assign(target=labels), folds=3)


@pytest.mark.parametrize(
    "estimator", [naive(), pgd.MarginalizingClassifier(make_pipeline(OneHotEncoder(), LogisticRegression()))]
)
def test_labels_or_weights_in_another_order_are_refused(estimator):
    table, labels = X[["V3", "V4"]].reset_index(drop=True), Y.reset_index(drop=True)
    shuffled = table.sample(frac=1, random_state=0)
    with pytest.raises(pgd.InputError, match=r"y has X's index in another order.*y\.loc\[X\.index\]"):
        estimator.fit(shuffled, labels)
    with pytest.raises(pgd.InputError, match="sample_weight has X's index in another order"):
        estimator.fit(shuffled, labels.loc[shuffled.index], pd.Series(np.linspace(1, 2, len(table))))
    assert estimator.fit(shuffled.to_numpy(), labels.loc[shuffled.index]).score(table.to_numpy(), labels) > 0.9


@pytest.mark.parametrize("machine", [LinearSVC(), RidgeClassifier()])
def test_a_margin_gives_no_probabilities_until_it_is_scaled(machine, tmp_path):
    margin = pgd.from_sklearn(make_pipeline(OneHotEncoder(), machine).fit(X, Y), target="Class")
    pgd.save(margin, tmp_path / "f.json")
    dag = DiscreteBayesianNetwork([("Class", name) for name in X])
    for f in (margin, -margin + 1, pgd.load(tmp_path / "f.json"), pickle.loads(pickle.dumps(margin))):
        for use in (
            lambda f: pgd.fit_fixed_discrimination(f, VOTES),
            pgd.MarkovClassifier,
            lambda f: pgd.FixedDiscriminationEstimator("Class", f).fit(dag, VOTES),
            lambda f: f.predict(X, threshold=0.2, positive="democrat"),
            lambda f: pgd.evaluate(f, VOTES),
            lambda f: pgd.export(f, tmp_path / "f.sql"),
        ):
            with pytest.raises(pgd.InputError, match=r"margin, whose scale is arbitrary.*factor \* f"):
                use(f)
    assert pgd.check_markov(margin, [])
    assert (margin.predict(X) == Y).mean() > 0.95
    assert pgd.fit_fixed_discrimination(3.0 * margin, VOTES).report.converged


def test_the_estimator_scales_a_margin_itself():
    classifier = naive(estimator=RidgeClassifier()).fit(X[:150], Y[:150])
    confidence = classifier.predict_proba(X[150:]).max(axis=1).mean()
    assert confidence == pytest.approx(classifier.score(X[150:], Y[150:]), abs=0.05)


@pytest.mark.filterwarnings("ignore:.*far outside the range")
def test_cross_validation_runs_on_heavy_tails():
    rng = np.random.default_rng(0)
    ill = rng.random(150) < 0.5
    table = pd.DataFrame({"ferritin": np.exp(rng.normal(3 * ill, 1.5)) ** 2, "noise": rng.standard_cauchy(150)})
    assert cross_val_score(naive(), table, ill, cv=5, error_score="raise").mean() > 0.7


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("patient_name", [f"person {k // 6}" for k in range(360)]),
        ("Name", [f"person {k}" if k < 8 else None for k in range(360)]),
        ("contact", [f"person {k}" if k < 50 else "anonymous" for k in range(360)]),
    ],
)
def test_so_are_names_that_recur_or_that_few_rows_have(name, cells):
    table = pd.DataFrame({name: cells, "drug name": [f"drug {k % 12}" for k in range(360)]})
    with pytest.warns(pgd.PgmDiscrimWarning, match="identifier-like"):
        assert list(naive().fit(table, np.arange(360) % 2).dropped_) == [name]


def test_a_count_is_not_learnt_as_a_predictor():
    table = VOTES[["V3", "V4", "Class"]].astype(str).value_counts().reset_index()
    with pytest.raises(pgd.InputError, match=r"table of frequencies.*pass it as sample_weight"):
        naive().fit(table.drop(columns="Class"), table["Class"])
    assert naive().fit(X[["V3", "V4"]].assign(count=np.arange(len(X)) % 4), Y).dropped_ == {}
