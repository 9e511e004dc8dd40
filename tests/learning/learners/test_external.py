"""A user's classifier inside the estimator, against the same classifier fitted directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pgm_discrim as pgd
from pgm_discrim import FixedDiscriminationClassifier as Classifier
from tests.random_cases import votes

X = votes()[0][["V1", "V2", "V3", "V10"]].dropna()
CODES = (votes()[1][X.index] == "republican").to_numpy(dtype=int)


def direct(estimator, y):
    return make_pipeline(OneHotEncoder(), estimator).fit(X, y)


class CodesOnly(LogisticRegression):
    def fit(self, X, y):
        if set(y) != {0, 1}:
            raise ValueError("Invalid classes.")
        return super().fit(X, y)


class Backwards(LogisticRegression):
    """Lists its classes in reverse order."""

    def fit(self, X, y):
        classes, codes = np.unique(y, return_inverse=True)
        super().fit(X, 1 - codes).classes_ = classes[::-1]
        return self


@pytest.mark.parametrize("labels", [(1, 2), ("no", "yes"), (True, False), (7.0, -1.0), ("b", "c", "a")], ids=str)
def test_class_weights_name_the_user_s_labels(labels):
    y = np.array(labels)[CODES + (len(labels) - 2) * (X["V1"] == "y").to_numpy(dtype=int)]
    estimator = LogisticRegression(class_weight={labels[0]: 20}, tol=1e-10, max_iter=1000)
    clf = Classifier(estimator, random_state=0).fit(X, y)
    assert_allclose(clf.predict_proba(X), direct(estimator, y).predict_proba(X), atol=1e-5)


def test_the_classifier_s_own_order_of_classes_does_not_matter():
    y = np.array(["no", "yes"])[CODES]
    expected = direct(LogisticRegression(tol=1e-10), y).predict_proba(X)
    assert_allclose(Classifier(Backwards(tol=1e-10)).fit(X, y).predict_proba(X), expected, atol=1e-6)


def test_a_classifier_that_takes_only_codes_gets_them_with_a_warning():
    y = np.array(["no", "yes"])[CODES]
    with pytest.warns(pgd.PgmDiscrimWarning, match="refused the labels 'no', 'yes'"):
        clf = Classifier(CodesOnly(tol=1e-10)).fit(X, y)
    assert_allclose(clf.predict_proba(X), direct(CodesOnly(tol=1e-10), CODES).predict_proba(X), atol=1e-6)
    with pytest.raises(ValueError, match="'C' parameter"):
        Classifier(LogisticRegression(C=-1)).fit(X, y)


def test_a_frozen_classifier_must_know_the_labels_or_their_codes():
    y = np.array(["no", "yes"])[CODES]
    for known in (y, CODES):
        peer = direct(LogisticRegression(), known)
        assert_allclose(Classifier(FrozenEstimator(peer)).fit(X, y).predict_proba(X), peer.predict_proba(X))
    with pytest.raises(pgd.InputError, match="other columns or classes"):
        Classifier(FrozenEstimator(direct(LogisticRegression(), np.array(["yes", "zero"])[CODES]))).fit(X, y)


def test_a_threshold_that_f_cannot_hold_warns_once_and_the_score_is_kept():
    estimator = FixedThresholdClassifier(LogisticRegression(tol=1e-10), threshold=0.1)
    with pytest.warns(pgd.PgmDiscrimWarning, match="another label") as caught:
        clf = Classifier(estimator, random_state=0).fit(X, CODES)
    assert len(caught) == 1
    assert_allclose(clf.predict_proba(X), direct(estimator, CODES).predict_proba(X), atol=1e-6)
