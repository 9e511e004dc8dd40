"""A converted estimator gives the same answers on raw rows, or says how it does not."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import ensemble, linear_model, naive_bayes
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline as chain
from sklearn.pipeline import make_union
from sklearn.preprocessing import Binarizer, KBinsDiscretizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import random_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
STATES = {name: list("pqr") for name in "abcd"}
SPACE = oracle.space(STATES)


def numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"w": rng.normal(size=600), "x": np.where(rng.random(600) < 0.2, 0, rng.normal(5, 3, 600))})
    return X.round(1), rng.random(600) < expit(X["x"] - 4 + X["w"])


def bins(n, **options):
    options = {"strategy": "uniform", "encode": "onehot-dense"} | options
    return KBinsDiscretizer(n, **options)


def beside_bins(step):
    return make_column_transformer((bins(4), ["w", "x"]), (step, ["x"]))


def words(n_classes):
    rng = np.random.default_rng(0)
    X = random_rows(rng, STATES, 600)
    return X, ((X["a"] == "p") * 1 + (X["b"] == "q") + (rng.random(600) < 0.3)) % n_classes


def hot(estimator):
    return chain(OneHotEncoder(sparse_output=False), estimator)


BINNED = {
    "imputed zero": lambda: chain(SimpleImputer(missing_values=0), bins(5)),
    "flagged zero": lambda: make_union(bins(5), MissingIndicator(missing_values=0)),
    "two imputers": lambda: chain(SimpleImputer(missing_values=0), SimpleImputer(missing_values=0.1), bins(5)),
    "imputed value far outside": lambda: chain(SimpleImputer(missing_values=-999), bins(5)),
    "two binnings": lambda: beside_bins(bins(7)),
    "single precision": lambda: bins(9, strategy="quantile", quantile_method="linear", dtype=np.float32),
}


@pytest.mark.filterwarnings("ignore:Bins whose width")
@pytest.mark.parametrize("name", BINNED)
def test_binned_columns_are_exact_on_raw_numbers(name):
    X, y = numbers()
    estimator = chain(BINNED[name](), LogisticRegression()).fit(X, y)
    f = pgd.from_sklearn(estimator)
    ends = np.array([state.left for state in f.state_names["x"][1:]])
    awkward = [*ends, *np.nextafter(ends, -99), *np.nextafter(ends, 99), -999, -1e4, 1e4]
    rows = pd.concat([X, pd.DataFrame({"w": 0.3, "x": awkward})])
    assert_allclose(f(rows), estimator.decision_function(rows), atol=1e-5)


def test_an_imputer_s_value_on_a_cut_or_among_categories_is_a_state():
    X = pd.DataFrame({"x": [-2, -1, 0, 0, 0, 1, 2, 2] * 5})
    for encoder in (bins(4), OneHotEncoder(), make_union(bins(2), OneHotEncoder())):
        imputer = SimpleImputer(missing_values=0, strategy="most_frequent")
        estimator = chain(imputer, encoder, LogisticRegression()).fit(X, X["x"] % 2 == 0)
        assert_allclose(pgd.from_sklearn(estimator)(X), estimator.decision_function(X), atol=1e-10)


def test_intervals_that_are_an_encoder_s_categories_stay_intervals():
    X, y = numbers()
    cut = X.apply(pd.cut, bins=[-20, 0, 1, 20])
    estimator = chain(OneHotEncoder(handle_unknown="ignore"), LogisticRegression()).fit(cut, y)
    assert_allclose(pgd.from_sklearn(estimator)(X), estimator.decision_function(cut), atol=1e-10)


@pytest.mark.parametrize("step", [StandardScaler(), Binarizer(threshold=4.05), "passthrough"], ids=str)
def test_a_score_that_changes_within_a_bin_is_refused_unless_the_values_are_listed(step):
    X, y = numbers()
    trees = chain(beside_bins(step), ensemble.GradientBoostingClassifier(n_estimators=5)).fit(X, y)
    assert_allclose(pgd.from_sklearn(trees)(X), trees.decision_function(X), atol=1e-10)  # Their thresholds split bins.
    estimator = chain(beside_bins(step), LogisticRegression()).fit(X, y)
    with pytest.raises(pgd.InputError, match=r"changes within the bin .* of 'x'"):
        pgd.from_sklearn(estimator)
    f = pgd.from_sklearn(estimator, state_names={"x": np.unique(X["x"])})
    assert_allclose(f(X), estimator.decision_function(X), atol=1e-10)


def test_the_user_s_intervals_must_respect_the_cuts_and_the_imputer():
    X = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 5, 0]})
    estimator = chain(SimpleImputer(missing_values=0), bins(2), LogisticRegression()).fit(X, X["x"] > 2)
    for breaks, closed in (([1, 3.01, 6], "left"), ([1, 3, 6], "right"), ([-1, 3, 6], "left")):
        with pytest.raises(pgd.InputError, match="changes within"):
            pgd.from_sklearn(estimator, state_names={"x": pd.IntervalIndex.from_breaks(breaks, closed)})
    f = pgd.from_sklearn(estimator, state_names={"x": [0, *pd.IntervalIndex.from_breaks([-1, 2, 3, 6], "left")]})
    assert_allclose(f(X), estimator.decision_function(X), atol=1e-10)


@pytest.mark.parametrize("outside", [False, True])
def test_a_moved_threshold_is_reported_with_the_share_of_labels_that_change(outside):
    inner = hot(LogisticRegression()) if outside else LogisticRegression()
    moved = FixedThresholdClassifier(inner, threshold=0.2)
    estimator = (moved if outside else hot(moved)).fit(*words(2))
    with pytest.warns(pgd.PgmDiscrimWarning, match="another label") as caught:
        f = pgd.from_sklearn(estimator)
    (message,) = (str(warning.message) for warning in caught)
    share = float(re.search(r"\(([\d.]+)%\)", message)[1]) / 100
    assert share == pytest.approx((f.predict(SPACE) != estimator.predict(SPACE)).mean(), abs=0.04)
    assert "predict_proba" not in message
    assert max(map(len, f.terms)) == 1


@pytest.mark.parametrize(
    ("final", "n_classes", "factor"),
    [
        (ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=20), 2, 2),
        (OneVsRestClassifier(LogisticRegression()), 3, None),
        (linear_model.SGDClassifier("log_loss", random_state=0), 3, None),
        (ensemble.AdaBoostClassifier(n_estimators=10, random_state=0), 3, 0.5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_other_probabilities_are_reported_with_the_size_of_the_gap(final, n_classes, factor):
    estimator = hot(final).fit(*words(n_classes))
    with pytest.warns(pgd.PgmDiscrimWarning, match="predict_proba differs") as caught:
        odds = pgd.from_sklearn(estimator)(SPACE)
    (message,) = (str(warning.message) for warning in caught)
    odds = np.column_stack([0 * odds, odds]) if n_classes == 2 else odds
    assert f"up to {np.abs(softmax(odds, axis=1) - estimator.predict_proba(SPACE)).max():.2g}." in message
    assert "another label" not in message
    assert (f"{factor} * f" if factor else "from_callable") in message
    if factor:
        assert_allclose(softmax(factor * odds, axis=1), estimator.predict_proba(SPACE), atol=1e-9)


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "final",
    [
        LogisticRegression(C=1e6),
        LinearSVC(),
        LinearDiscriminantAnalysis(),
        linear_model.Perceptron(),
        linear_model.RidgeClassifier(),
        naive_bayes.GaussianNB(),
        naive_bayes.ComplementNB(),
        KNeighborsClassifier(2),  # Many ties.
        DecisionTreeClassifier(),  # Many zeros.
        ensemble.RandomForestClassifier(4, random_state=0),
        ensemble.HistGradientBoostingClassifier(max_iter=5),
        MLPClassifier(5, max_iter=20, random_state=0),
        CalibratedClassifierCV(LinearSVC(), cv=2),
    ],
    ids=lambda final: type(final).__name__,
)
def test_a_faithful_conversion_gives_no_warning(final, n_classes):
    X, y = words(n_classes)
    for dtype in (np.float64, np.float32):
        estimator = chain(OneHotEncoder(sparse_output=False, dtype=dtype), final).fit(X, "class " + y.astype(str))
        assert (pgd.from_sklearn(estimator).predict(SPACE) == estimator.predict(SPACE)).mean() > 0.95
