"""The two estimators' log-loss and accuracy as cells go missing, beside what users would pick instead."""

import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import pgm_discrim as pgd
from benchmarks.common import blanked, duration, print_table, timed
from benchmarks.networks import add_one_network

SHARES = (0.0, 0.3, 0.6)
OURS = ("fixed", "boosted")
CLASSIC = ("logistic", "naive Bayes", "TAN")


def _ours(X, y):
    return pgd.FixedDiscriminationClassifier(random_state=0, show_progress=False).fit(X, y)


def _one_hot(X):
    return np.hstack([np.where(X[[name]].isna(), np.nan, pd.get_dummies(X[name])) for name in X])


def _scorers(X, y):
    """Each method, fitted, as a function from rows to probabilities."""
    means = _one_hot(X).mean(axis=0)
    regression = LogisticRegression(max_iter=1000).fit(_one_hot(X), y)
    copies = pd.concat([blanked(X, share, seed) for seed, share in enumerate(SHARES, 10)])
    # Early stopping watches whole rows that no copy shares, since the copies would leak into each other.
    watched = np.tile(np.random.default_rng(0).random(len(X)) < 0.15, len(SHARES))
    labels = np.tile(y, len(SHARES))
    boosting = HistGradientBoostingClassifier(max_iter=300, early_stopping=True, random_state=0)
    boosting.fit(copies[~watched], labels[~watched], X_val=copies[watched], y_val=labels[watched])
    table = X.assign(**{y.name: y})
    networks = {name: add_one_network(table, y.name, tan=name == "TAN") for name in CLASSIC[1:]}
    return {
        "fixed": _ours(X, y).predict_proba,
        "boosted": pgd.BoostedDiscriminationClassifier(random_state=0, show_progress=False).fit(X, y).predict_proba,
        "logistic": lambda rows: regression.predict_proba(np.where(np.isnan(hot := _one_hot(rows)), means, hot)),
        "boosting": boosting.predict_proba,
    } | {name: pgd.MarkovClassifier.from_pgmpy(network, y.name).predict_proba for name, network in networks.items()}


def _cross_validate(X, y):
    """{share: {method: (log-loss, accuracy)}} over five folds."""
    chances = defaultdict(lambda: np.empty((len(y), y.nunique())))
    for fold, (train, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
        for method, score in _scorers(X.iloc[train], y.iloc[train]).items():
            for share in SHARES:
                chances[share, method][test] = score(blanked(X.iloc[test], share, fold))
    results = defaultdict(dict)
    for (share, method), p in chances.items():
        results[share][method] = (log_loss(y.cat.codes, p), np.mean(p.argmax(axis=1) == y.cat.codes))
    return results


def _fit_time(name, X, y):
    hot = OneHotEncoder().fit_transform(X)
    ours, _ = timed(lambda: _ours(X, y), 3)
    times = []
    for threads in (None, 1):
        with warnings.catch_warnings(), threadpool_limits(threads):
            warnings.simplefilter("ignore")
            times.append(timed(lambda: LogisticRegressionCV().fit(hot, y))[0])
    return name, duration(ours), *map(duration, times), f"{ours / min(times):.2f}×"


def run(data):
    lines, ratios, times = [], [], []
    for name in ("votes", "car", "adult", "dna"):
        if (found := data.get(name)) is None:
            continue
        complete = found[0].notna().all(axis=1)
        X, y = (part[complete].astype(str).astype("category") for part in found)
        for share, scores in _cross_validate(X, y).items():
            best = min(CLASSIC, key=lambda method: scores[method][0])
            ratios.append([[scores[own][0] / scores[peer][0] for own in OURS] for peer in (best, "boosting")])
            losses = [f"{scores[method][0]:.3f}" for method in (*OURS, *CLASSIC, "boosting")]
            accuracy = " / ".join(f"{scores[method][1]:.3f}" for method in (*OURS, best, "boosting"))
            lines.append((name, f"{share:.0%}", *losses, "{:.2f} / {:.2f}".format(*ratios[-1][0]), accuracy))
        if name in ("adult", "dna"):
            times.append(_fit_time(name, X, y))
    methods = ("Fixed", "Boosted", "Logistic", "Naive Bayes", "TAN", "Histogram boosting")
    last = ("Ours over best of three", "Accuracy: fixed / boosted / best of three / histogram")
    print_table("Log-loss", ("Data", "Blanked", *methods, *last), lines)
    means, worst = np.exp(np.log(ratios).mean(axis=0)), np.max(ratios, axis=0)[0]
    for k, own in enumerate(OURS):
        print(f"\n{own}: over the best of three, geometric mean {means[0, k]:.3f} and worst {worst[k]:.3f};", end=" ")
        print(f"over histogram boosting, geometric mean {means[1, k]:.3f}.")
    if times:
        print_table(
            "Time to fit",
            ("Data", "Ours", "LogisticRegressionCV", "The same, on one thread", "Over the faster"),
            times,
        )
    if titanic := data.get("titanic"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pgd.PgmDiscrimWarning)
            folds = StratifiedKFold(5, shuffle=True, random_state=0)
            accuracy = cross_val_score(pgd.FixedDiscriminationClassifier(random_state=0), *titanic, cv=folds).mean()
        print(
            f"\ntitanic.csv as it is: accuracy {accuracy:.3f}, against "
            f"{titanic[1].value_counts(normalize=True).max():.3f} for the commonest class."
        )
