"""Every check of scikit-learn's ``check_estimator``, on each of the three classifiers."""

from unittest import SkipTest

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

import pgm_discrim as pgd

CLASSIFIERS = [
    pgd.FixedDiscriminationClassifier(random_state=0),
    pgd.BoostedDiscriminationClassifier(random_state=0, max_cells=2000),
    pgd.MarginalizingClassifier(LogisticRegression(), n_draws=4, random_state=0),
]

SKIPPED = {
    "check_array_api_input": "The classifiers take tables and NumPy arrays, and claim no support for the array API.",
}


@parametrize_with_checks(CLASSIFIERS)
@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
def test_scikit_learn_s_checks(estimator, check):
    name = getattr(check, "func", check).__name__
    if name in SKIPPED:
        pytest.skip(SKIPPED[name])
    try:
        check(estimator)
    except SkipTest as skipped:
        pytest.fail(f"scikit-learn skipped {name}, for which SKIPPED has no reason: {skipped}")
