import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import BernoulliNB, CategoricalNB
from sklearn.pipeline import make_pipeline as chain
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

import pgm_discrim as pgd
from tests.random_cases import random_rows

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
WIDE = {f"v{i}": list("pqrs")[: 2 + i % 3] for i in range(16)}  # Too many rows to tabulate.


def data(n_classes, states=WIDE):
    rng = np.random.default_rng(0)
    X = random_rows(rng, states, 300)
    return X, ((X["v0"] == "p") * 1 + (X["v1"] == "q") * (X["v2"] != "r") + (rng.random(300) < 0.2)) % n_classes


def hot(**options):
    return OneHotEncoder(sparse_output=False, **options)


def expected(estimator, X):
    scores = (
        estimator.decision_function(X) if hasattr(estimator, "decision_function") else estimator.predict_log_proba(X)
    )
    scores = scores if scores.ndim == 1 else scores - scores[:, :1]
    return scores[:, 1] if scores.shape[1:] == (2,) else scores


def mixed():
    return make_column_transformer(
        (hot(drop="first", min_frequency=70), ["v5", "v2"]),
        (OrdinalEncoder(), slice(6, 9)),
        ("drop", ["v3"]),
        remainder=hot(),
    )


PIPELINES = {
    "logistic": lambda: chain(OneHotEncoder(), LogisticRegression()),
    "dropped and infrequent": lambda: chain(hot(drop="if_binary", max_categories=3), RidgeClassifier()),
    "linear svm": lambda: chain(mixed(), StandardScaler(), LinearSVC()),
    "sgd": lambda: chain(
        SimpleImputer(strategy="most_frequent"), hot(), SelectKBest(k=9), SGDClassifier(random_state=0)
    ),
    "polynomial features": lambda: chain(mixed(), PolynomialFeatures(2), RidgeClassifier()),
    "polynomial kernel": lambda: chain(hot(), OneVsRestClassifier(SVC(kernel="poly", degree=2, coef0=1))),
    "categorical nb": lambda: chain(OrdinalEncoder(min_frequency=40), CategoricalNB()),
    "made dense": lambda: chain(OneHotEncoder(), FunctionTransformer(lambda X: X.toarray()), RidgeClassifier()),
    "bernoulli nb": lambda: chain(hot(), BernoulliNB()),
    "boosting": lambda: chain(mixed(), GradientBoostingClassifier(n_estimators=20, random_state=0)),
    "histogram boosting": lambda: chain(
        OrdinalEncoder(), HistGradientBoostingClassifier(max_depth=3, max_iter=15, categorical_features=[2, 5, 8])
    ),
    "search": lambda: GridSearchCV(chain(hot(), LogisticRegression()), {"logisticregression__C": [0.1, 1]}, cv=2),
}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", PIPELINES)
def test_terms_equal_the_estimator_s_scores(name, n_classes):
    estimator = PIPELINES[name]().fit(*data(n_classes))
    f = pgd.from_sklearn(estimator)
    rows = random_rows(np.random.default_rng(1), WIDE, 300)
    assert_allclose(f(rows), expected(estimator, rows), atol=1e-8, rtol=0)
    assert f.classes == tuple(range(n_classes))
    assert max(map(len, f.terms)) <= 3


def test_a_cubic_kernel_and_native_categoricals():
    X, y = data(2)
    for estimator, rows in (
        (chain(hot(), SVC(kernel="poly", degree=3)), X),
        (HistGradientBoostingClassifier(max_depth=2, max_iter=10), X.astype("category")),
    ):
        assert_allclose(pgd.from_sklearn(estimator.fit(rows, y))(rows), estimator.decision_function(rows), atol=1e-8)


def test_bare_estimators_take_their_states_and_names_from_the_user():
    X, y = data(2)
    codes = OrdinalEncoder().fit_transform(X)
    bayes = CategoricalNB().fit(codes, y)
    assert_allclose(pgd.from_sklearn(bayes)(pd.DataFrame(codes)), expected(bayes, codes), atol=1e-10)
    assert_allclose(pgd.from_sklearn(bayes, state_names=WIDE)(X), expected(bayes, codes), atol=1e-10)
    linear = LogisticRegression().fit(codes, y)
    f = pgd.from_sklearn(linear, state_names={name: range(len(states)) for name, states in WIDE.items()})
    assert_allclose(f(pd.DataFrame(codes, columns=X.columns)), linear.decision_function(codes), atol=1e-10)
    assert_allclose(pgd.from_sklearn(linear)(pd.DataFrame(codes)), linear.decision_function(codes), atol=1e-10)


def test_binned_numbers_and_encoders_that_saw_gaps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": range(99), "x": rng.normal(size=99), "c": rng.choice(np.array(["a", "b", None]), 99)})
    columns = make_column_transformer((KBinsDiscretizer(4, strategy="uniform"), ["x"]), (hot(), ["c"]))
    estimator = chain(columns, LogisticRegression()).fit(X, X["x"] > 0)
    f = pgd.from_sklearn(estimator)
    rows = X.dropna().assign(x=lambda rows: 3 * rows["x"])
    assert (f.variables, f.state_names["c"]) == (("x", "c"), ["a", "b"])
    assert_allclose(f(rows), estimator.decision_function(rows), atol=1e-10)


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([SVC()], "kernel 'rbf'"),
        ([RandomForestClassifier(5, random_state=0)], "RandomForest"),
        ([PCA(3), LogisticRegression()], "PCA"),
    ],
)
def test_other_estimators_are_tabulated_if_small_and_otherwise_refused(steps, reason):
    X, y = data(2)
    small = chain(hot(), *steps).fit(X.iloc[:, :4], y)
    assert_allclose(pgd.from_sklearn(small)(X), expected(small, X.iloc[:, :4]), atol=1e-8)
    with pytest.raises(pgd.TooLargeError, match=reason):
        pgd.from_sklearn(chain(hot(), *steps).fit(X, y))


def test_what_has_no_function_is_refused():
    X, y = data(3)
    for estimator, message in (
        (chain(hot(), SVC(kernel="linear")).fit(X[["v0"]], y), "votes pairwise"),
        (chain(hot(), LogisticRegression()), "not fitted"),
        (chain(hot(), LinearRegression()).fit(X, y), "not a classifier"),
        ("logistic", "got str"),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            pgd.from_sklearn(estimator)
