"""Pipelines that are additive in their numbers, against scikit-learn's own scores."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from sklearn.svm import SVC

import pgm_discrim as pgd
from tests.core.test_curves import by_hand, patients

X = patients()
NEW_ROWS = patients(seed=1)
INSIDE = NEW_ROWS[NEW_ROWS["crp"].between(X["crp"].min(), X["crp"].max())]
STEPS = {
    "raw": ("passthrough", True),
    "scaled": (make_pipeline(SimpleImputer(), StandardScaler()), True),
    "splined": (SplineTransformer(), True),
    "scaled and splined": (
        make_pipeline(MinMaxScaler(), SplineTransformer(knots="quantile", extrapolation="linear")),
        True,
    ),
    "squared": (
        make_pipeline(StandardScaler(), make_union(FunctionTransformer(), FunctionTransformer(np.square))),
        True,
    ),
    "logged": (make_pipeline(FunctionTransformer(np.log), StandardScaler()), False),
    "logged and splined": (make_pipeline(FunctionTransformer(np.log1p), SplineTransformer()), False),
    "rooted by name": (FunctionTransformer(lambda frame: np.sqrt(frame[["crp", "age"]])), False),
    "Box-Cox": (PowerTransformer("box-cox"), False),
    "ranked": (QuantileTransformer(n_quantiles=10), False),
    "a threshold": (Binarizer(threshold=50.05), False),
}


def labels(n_classes):
    noisy = by_hand(X) + np.random.default_rng(0).logistic(size=len(X))
    return pd.Series(pd.qcut(noisy, n_classes, labels=False), name="y")


def fitted(step, n_classes=2, classifier=None):
    columns = make_column_transformer((step, ["age", "crp"]), (OneHotEncoder(), ["sex"]))
    return make_pipeline(columns, classifier or LogisticRegression(max_iter=5000)).fit(X, labels(n_classes))


def log_odds(pipeline, rows):
    scores = pipeline.decision_function(rows)
    return scores if scores.ndim == 1 else scores - scores[:, :1]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", STEPS)
def test_f_is_the_pipeline_s_score(name, n_classes):
    step, is_polynomial = STEPS[name]
    pipeline = fitted(step, n_classes)
    f = pgd.from_sklearn(pipeline, data=X, target="y")
    assert f.variables == ("sex", "age", "crp")
    assert_allclose(f(INSIDE), log_odds(pipeline, INSIDE), atol=1e-9, rtol=0)
    if is_polynomial:
        assert len(f.curves["age"].knots) <= 9
        assert_allclose(
            f.curves["age"](np.array([900.0])) - f.curves["age"](np.array([60.0])), effect_of_900(pipeline), atol=1e-7
        )


def effect_of_900(pipeline):
    far, near = (log_odds(pipeline, X[:1].assign(age=age)) for age in (900.0, 60.0))
    return np.reshape(far - near, (1, -1))


@pytest.mark.parametrize("name", ["scaled", "scaled and splined", "squared"])
def test_polynomials_and_splines_need_no_data(name):
    pipeline = fitted(STEPS[name][0])
    assert_allclose(pgd.from_sklearn(pipeline)(NEW_ROWS), log_odds(pipeline, NEW_ROWS), atol=1e-9, rtol=0)


def test_the_model_has_the_classifier_s_probabilities_on_arrays_and_in_single_precision():
    numbers = X[["age", "crp"]].to_numpy(np.float32)
    for classifier in (GaussianNB(), LogisticRegression()):
        classifier.fit(numbers, labels(3))
        model = pgd.fit_fixed_discrimination(pgd.from_sklearn(classifier, data=numbers), numbers)
        assert_allclose(model.predict_proba(numbers), classifier.predict_proba(numbers), atol=1e-4)
        assert_allclose(
            model.predict_proba(np.full((1, 2), np.nan)), [classifier.predict_proba(numbers).mean(axis=0)], atol=0.02
        )


def test_columns_named_in_bins_stay_steps():
    with pytest.warns(pgd.PgmDiscrimWarning, match="it bins 'age'"):
        f = pgd.from_sklearn(fitted(StandardScaler()), data=X, bins={"age": [50, 70]})
    assert list(f.curves) == ["crp"]
    assert len(f.state_names["age"]) == 3


def test_what_is_no_sum_of_curves_is_refused_with_the_way_out():
    product = FunctionTransformer(lambda frame: frame[["age"]].to_numpy() * frame[["crp"]].to_numpy())
    for pipeline in (fitted(PolynomialFeatures()), fitted(product), fitted(StandardScaler(), classifier=SVC())):
        with pytest.raises(pgd.InputError, match="MarginalizingClassifier"):
            pgd.from_sklearn(pipeline, data=X)
    with pytest.raises(pgd.InputError, match="Pass the training rows as data="):
        pgd.from_sklearn(fitted(FunctionTransformer(np.log)))
