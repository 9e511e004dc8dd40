"""Raw numbers: a kept logistic regression beside imputers, and the estimator's curves beside steps."""

import warnings

import numpy as np
import pandas as pd
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pgm_discrim as pgd
from benchmarks.common import MIXED_TABLES, blanked, duration, print_table, timed

TABLES_OF_NUMBERS = ("diabetes", "ionosphere", "vehicle", "segment", "spambase", "electricity")
SHARES_MISSING = (0.3, 0.6)
MOST_TEST_ROWS = 600


def _numbers_and_labels(data, name):
    X, y = data.get(name)
    X = X.select_dtypes("number").astype(float)
    return X.loc[:, X.nunique() > 1], y.astype(str)


def _folds(X, y):
    """The training rows and labels, and the test rows and labels, of each of three folds."""
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        test = np.random.default_rng(0).permutation(test)[:MOST_TEST_ROWS]
        yield X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def _kept_regression(X_train, y_train, X_test, y_test):
    """The largest error in log-odds, the time of the fit, and the log-losses: ours and then each imputer's."""
    regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)).fit(X_train, y_train)
    f = pgd.from_sklearn(regression, data=X_train)
    seconds, model = timed(lambda: pgd.fit_fixed_discrimination(f, X_train, show_progress=False))

    scores = regression.decision_function(X_test)
    error = np.abs(model.discrimination(X_test) - (scores if scores.ndim == 1 else scores - scores[:, :1])).max()

    imputers = [SimpleImputer().fit(X_train), IterativeImputer(max_iter=5, random_state=0).fit(X_train)]
    losses = []
    for share in SHARES_MISSING:
        rows = blanked(X_test, share)
        filled = (pd.DataFrame(imputer.transform(rows), columns=rows.columns) for imputer in imputers)
        probabilities = [model.predict_proba(rows), *map(regression.predict_proba, filled)]
        losses.append([log_loss(y_test, each) for each in probabilities])
    return error, seconds, losses


def _kept_regressions(data):
    all_ratios = []
    for name in TABLES_OF_NUMBERS:
        if not data.get(name):
            continue
        by_fold = [_kept_regression(*fold) for fold in _folds(*_numbers_and_labels(data, name))]
        errors, seconds, losses = zip(*by_fold, strict=True)
        mean_losses = np.mean(losses, axis=0)
        ratios = mean_losses[:, 0] / mean_losses[:, 1:].min(axis=1)
        all_ratios.append(ratios)
        yield name, f"{max(errors):.0e}", *_formatted(ratios), duration(min(seconds))
    if all_ratios:
        yield "Geometric mean", "", *_formatted(np.exp(np.log(all_ratios).mean(axis=0))), ""


def _formatted(ratios):
    return [f"{ratio:.2f}" for ratio in ratios]


def _estimators(X, y):
    """The default estimator, and the one with its numbers cut into five steps."""
    return [pgd.FixedDiscriminationClassifier(n_bins=n_bins, random_state=0).fit(X, y) for n_bins in ("auto", 5)]


def _curves_over_steps(data):
    all_ratios = []
    for name in MIXED_TABLES:
        if not data.get(name) or data.get(name)[0].select_dtypes("number").empty:
            continue
        losses = np.zeros((2, 1 + len(SHARES_MISSING)))
        for X_train, y_train, X_test, y_test in _folds(*data.get(name)):
            for k, estimator in enumerate(_estimators(X_train, y_train)):
                tables = (blanked(X_test, share) for share in (0, *SHARES_MISSING))
                losses[k] += [log_loss(y_test, estimator.predict_proba(table)) for table in tables]
        all_ratios.append(losses[0] / losses[1])
        yield name, *_formatted(all_ratios[-1])
    if all_ratios:
        yield "Geometric mean", *_formatted(np.exp(np.log(all_ratios).mean(axis=0)))


def largest_step(estimator, rows):
    """The most that any row's probability jumps, as one of its numbers crosses a cut."""
    below = []
    above = []
    for name, states in estimator.model_.discrimination.state_names.items():
        for cut in [state.left for state in states[1:] if isinstance(state, pd.Interval)]:
            below.append(rows.assign(**{name: np.nextafter(cut, -np.inf)}))
            above.append(rows.assign(**{name: cut}))
    return np.abs(estimator.predict_proba(pd.concat(above)) - estimator.predict_proba(pd.concat(below))).max()


def _steps(data):
    for name in ("heart.c", "diabetes"):
        if not data.get(name):
            continue
        X, y = data.get(name)
        tables = (X.dropna(), blanked(X, 0.5))
        yield (
            name,
            *(f"{100 * largest_step(estimator, rows):.1f}" for estimator in _estimators(X, y) for rows in tables),
        )


def run(data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        header = ("Data", "Error on complete rows", "30% missing", "60% missing", "Fit")
        print_table("A kept logistic regression", header, _kept_regressions(data))
        header = ("Data", "Complete", "30% missing", "60% missing")
        print_table("The estimator's log-loss with curves, over that with five steps", header, _curves_over_steps(data))
        header = ("Data", "Curves", "Curves, half missing", "Five steps", "Five steps, half missing")
        print_table("The largest step at a cut, in points", header, _steps(data))
