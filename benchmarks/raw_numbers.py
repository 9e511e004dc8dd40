"""A logistic regression on raw numbers, kept exactly, beside imputers in front of the same regression."""

import warnings

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pgm_discrim as pgd
from benchmarks.common import blanked, duration, print_table, timed

TABLES_OF_NUMBERS = ("diabetes", "ionosphere", "vehicle", "segment", "spambase", "electricity")
SHARES_MISSING = (0.3, 0.6)
MOST_TEST_ROWS = 600


def _numbers_and_labels(data, name):
    X, y = data.get(name)
    X = X.select_dtypes("number").astype(float)
    return X.loc[:, X.nunique() > 1], y.astype(str)


def kept_regression(X, y):
    """The largest error in log-odds, the ratios of log-losses with missing values, and the time of the fit."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    X_test = X_test[:MOST_TEST_ROWS]
    y_test = y_test[:MOST_TEST_ROWS]
    regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(X_train, y_train)
    f = pgd.from_sklearn(regression, data=X_train)
    seconds, model = timed(lambda: pgd.fit_fixed_discrimination(f, X_train, show_progress=False))

    scores = regression.decision_function(X_test)
    error = np.abs(model.discrimination(X_test) - (scores if scores.ndim == 1 else scores - scores[:, :1])).max()

    imputers = [SimpleImputer().fit(X_train), IterativeImputer(max_iter=5, random_state=0).fit(X_train)]
    ratios = []
    for share in SHARES_MISSING:
        rows = blanked(X_test, share)
        filled = (pd.DataFrame(imputer.transform(rows), columns=X.columns) for imputer in imputers)
        best_imputer = min(log_loss(y_test, regression.predict_proba(table)) for table in filled)
        ratios.append(log_loss(y_test, model.predict_proba(rows)) / best_imputer)
    return error, ratios, seconds


def _kept_regressions(data):
    all_ratios = []
    for name in TABLES_OF_NUMBERS:
        if not data.get(name):
            continue
        error, ratios, seconds = kept_regression(*_numbers_and_labels(data, name))
        all_ratios.append(ratios)
        yield name, f"{error:.0e}", *(f"{ratio:.2f}" for ratio in ratios), duration(seconds)
    if all_ratios:
        yield "Geometric mean", "", *(f"{ratio:.2f}" for ratio in np.exp(np.log(all_ratios).mean(axis=0))), ""


def run(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        header = ("Data", "Error on complete rows", "30% missing", "60% missing", "Fit")
        print_table("A kept logistic regression", header, _kept_regressions(data))
