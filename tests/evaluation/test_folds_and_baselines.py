"""Cross-validating networks and DAGs, and scoring other libraries' classifiers, against loops written by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.base import DAG, PDAG
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE
from sklearn.datasets import load_wine
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import pgm_discrim as pgd
from tests.editing.networks import refitted, rows_of, shifted, snapshot
from tests.learning.estimators.test_on_dag import ARCS, ward
from tests.random_cases import network

FOLDS = KFold(3, shuffle=True, random_state=0)
WINE = load_wine(as_frame=True).frame


def by_hand(fit, rows, target):
    parts = []
    for training, held_out in FOLDS.split(rows):
        model = pgd.MarkovClassifier.from_pgmpy(fit(rows.iloc[training]), target)
        parts.append(model.predict_proba(rows.iloc[held_out], on_unknown="missing"))
    return pd.concat(parts).sort_index()


@pytest.mark.parametrize(
    "estimator",
    [
        pgd.FixedDiscriminationEstimator("bronc"),
        pgd.ConditionalLikelihoodEstimator("bronc", 20),
        DiscreteBayesianEstimator(prior_type="K2"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_network_is_refitted_in_each_fold_and_left_as_it_was(estimator):
    asia = network("asia")
    rng = np.random.default_rng(0)
    rows = rows_of(shifted(asia, rng, 1.5), "bronc", 600, rng)
    rows = rows.mask(rng.random(rows.shape) < 0.1).assign(bronc=rows["bronc"])
    before = snapshot(asia)
    evaluation = pgd.evaluate(asia, rows, target="bronc", folds=FOLDS, estimator=estimator)
    assert snapshot(asia) == before
    assert not hasattr(estimator, "parameters_")

    expected = by_hand(lambda training: refitted(asia, training, estimator.clone()), rows, "bronc")
    assert_allclose(evaluation.probabilities, expected[["yes", "no"]], atol=1e-9)
    starts_from_own = not isinstance(estimator, DiscreteBayesianEstimator)
    assert ("started from the network's own CPDs" in str(evaluation.cautions)) == starts_from_own


@pytest.mark.parametrize(
    "estimator", [None, DiscreteBayesianEstimator(), pgd.FixedDiscriminationClassifier(random_state=0)]
)
def test_a_dag_is_cross_validated_on_raw_numbers_with_missing_values(estimator):
    X, y = ward()
    rows = X.assign(ill=y.mask(np.arange(len(y)) < 7))
    evaluation = pgd.evaluate(DAG(ARCS), rows, target="ill", folds=3, estimator=estimator)
    assert (evaluation.n_unlabelled, evaluation.n_impossible) == (7, 0)
    assert evaluation.variables == ["age", "sex", "pulse", "dizzy"]
    assert evaluation.scores.value["log_loss"] < 0.8 * evaluation.baseline["log_loss"]
    on_sex = pgd.evaluate(DAG(ARCS), rows, target="ill", folds=3, estimator=estimator, variables=["sex"])
    assert on_sex.scores.value["log_loss"] > 0.9 * evaluation.baseline["log_loss"]


@pytest.mark.parametrize("first_fit", [DiscreteMLE(), pgd.ConditionalLikelihoodEstimator("y", 0.1)])
@pytest.mark.parametrize("estimator", [None, pgd.ConditionalLikelihoodEstimator("y")])
def test_cpds_that_have_seen_the_rows_cannot_flatter_the_scores(first_fit, estimator):
    """The labels are noise, so an honest score is no better than the baseline."""
    rows = (
        pd.DataFrame(np.random.default_rng(0).integers(2, size=(120, 31))).add_prefix("x").rename(columns={"x0": "y"})
    )
    fitted = DiscreteBayesianNetwork([("y", name) for name in rows.columns[1:]]).fit(rows, estimator=first_fit).copy()
    assert pgd.evaluate(fitted, rows, target="y").scores.value["log_loss"] < 0.62
    assert pgd.evaluate(fitted, rows, target="y", folds=3, estimator=estimator).scores.value["log_loss"] > 0.67
    with pytest.raises(pgd.InputError, match="were fitted to these rows"):
        pgd.evaluate(fitted, rows, target="y", folds=3, estimator=pgd.FixedDiscriminationEstimator("y"))


@pytest.mark.parametrize(
    "classifier", [make_pipeline(StandardScaler(), LogisticRegression()), HistGradientBoostingClassifier(max_iter=5)]
)
def test_any_classifier_gets_scikit_learn_s_own_scores(classifier):
    X = WINE.drop(columns="target")
    evaluation = pgd.evaluate(classifier, WINE, target="target", folds=FOLDS)
    expected = cross_val_predict(classifier, X, WINE["target"], cv=FOLDS, method="predict_proba")
    assert_allclose(evaluation.probabilities, expected)
    assert evaluation.scores.value["log_loss"] == pytest.approx(log_loss(WINE["target"], expected))

    two_columns = pgd.evaluate(classifier, WINE, target="target", folds=FOLDS, variables=["ash", "hue"])
    expected = cross_val_predict(classifier, X[["ash", "hue"]], WINE["target"], cv=FOLDS, method="predict_proba")
    assert_allclose(two_columns.probabilities, expected)


@pytest.mark.parametrize("has_names", [True, False])
def test_a_fitted_classifier_gets_its_own_columns_with_their_gaps(has_names):
    X = WINE[["hue", "ash"]].mask(np.random.default_rng(0).random((len(WINE), 2)) < 0.2)
    inputs = X if has_names else X.to_numpy()
    classifier = HistGradientBoostingClassifier(max_iter=5).fit(inputs, WINE["target"])
    rows = WINE.assign(**X) if has_names else X.assign(target=WINE["target"])
    evaluation = pgd.evaluate(classifier, rows, target="target")
    assert_allclose(evaluation.probabilities, classifier.predict_proba(inputs))
    assert evaluation.by_missing["rows"].to_dict() == X.isna().sum(axis=1).value_counts().to_dict()
    assert "flatter" in evaluation.cautions[0]


def test_bad_input():
    X, y = ward()
    rows = X.assign(ill=y)
    fitted = HistGradientBoostingClassifier(max_iter=2).fit(X[["age", "pulse"]], y)
    for model, options, message in [
        (DAG(ARCS), {}, "cross-validate it with folds=5"),
        (DAG(ARCS), {"folds": 3, "estimator": DiscreteMLE}, "must be an object that fits"),
        (DAG(ARCS), {"folds": 3, "estimator": LogisticRegression()}, "must be an object that fits"),
        (DAG(ARCS), {"folds": 3, "estimator": pgd.ConditionalLikelihoodEstimator("sex")}, "is for the class 'sex'"),
        (DAG(ARCS), {"folds": 3, "target": "il"}, "'il' is not a variable"),
        (DAG(ARCS), {"estimator": DiscreteMLE()}, "with folds=5"),
        (fitted, {"folds": 3, "estimator": DiscreteMLE()}, "refits a network or a DAG"),
        (fitted, {"target": None}, "Name it with target="),
        (fitted, {"variables": ["age"]}, "fitted with 'pulse'"),
        (FrozenEstimator(fitted), {"folds": 3}, "frozen estimator"),
        (LogisticRegression(), {}, "not fitted"),
        (LinearSVC(), {"folds": 3}, "no predict_proba"),
    ]:
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            pgd.evaluate(model, rows, **{"target": "ill"} | options)


def test_a_pdag_is_scored_as_a_dag_of_its_class():
    X, y = ward()
    pdag = PDAG(undirected_ebunch=[("ill", "pulse"), ("pulse", "dizzy")])
    scores = [
        pgd.evaluate(graph, X.assign(ill=y), target="ill", folds=2).scores
        for graph in (pdag, DAG([("ill", "pulse"), ("pulse", "dizzy")]))
    ]
    assert_allclose(*scores, rtol=1e-4)


@pytest.mark.filterwarnings("error::pgm_discrim.PgmDiscrimWarning")
def test_a_count_that_one_fold_lacks_gives_no_warning():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"births": [9, *rng.integers(0, 4, 89)], "ill": rng.choice(["yes", "no"], 90)})
    found = pgd.evaluate(pgd.FixedDiscriminationClassifier(random_state=0), rows, target="ill", folds=3)
    assert found.confusion.to_numpy().sum() == 90
