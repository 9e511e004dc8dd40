"""Refitting real networks on their own DAGs, beside pgmpy's estimators."""

import logging
import warnings

import numpy as np
import pandas as pd
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteEM, DiscreteMLE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from threadpoolctl import threadpool_limits

import pgm_discrim as pgd
from benchmarks.common import (
    MIXED_TABLES,
    blanked,
    duration,
    in_new_process,
    peak_megabytes,
    print_table,
    require_close,
    timed,
)
from benchmarks.networks import add_one_network

ROWS = 5000
NETWORKS = {"hepar2": "PBC", "win95pts": "PrtMem", "pathfinder": "Fault"}


def shifted_rows(name, target, n=ROWS):
    """Rows from the network with each probability multiplied by a lognormal factor, of sigma 0.5."""
    network, rng = pgd.example_network(name), np.random.default_rng(0)
    for cpd in network.cpds:
        cpd.values = cpd.values * rng.lognormal(sigma=0.5, size=cpd.values.shape)
        cpd.normalize()
    return pgd.MarkovClassifier.from_pgmpy(network, target).sample(n, seed=0)


def _model(network, cpds, target):
    network = network.copy()
    network.cpds = list(cpds)
    return pgd.MarkovClassifier.from_pgmpy(network, target)


def _refit(name, target, missing):
    network, rows = pgd.example_network(name), shifted_rows(name, target)
    old, data = pgd.MarkovClassifier.from_pgmpy(network, target), blanked(rows, missing)
    old.predict_proba(data[:100]), old.log_probability(data[:100])
    seconds, fitted = timed(lambda: pgd.FixedDiscriminationEstimator(target, show_progress=False).fit(network, data))
    report, new = fitted.report_, _model(network, fitted.parameters_, target)
    require_close(new.predict_proba(rows), old.predict_proba(rows), 1e-9, name)
    pairs = [(network.get_cpds(cpd.variable), cpd) for cpd in fitted.parameters_]
    free = _model(network, (own if target in own.variables else cpd for own, cpd in pairs), target)
    free_gain = free.log_probability(data).sum() - report.log_likelihood_before
    peak = peak_megabytes()
    on_graph = "not run"  # The slowest case gets only the fit on its DAG, to keep the run short.
    if not (missing and name == "pathfinder"):
        on_graph = duration(timed(lambda: pgd.fit_fixed_discrimination(old, data, show_progress=False))[0])
    theirs, _ = timed(lambda: DiscreteMLE(state_names=network.states).fit(network, data))
    gains = f"{report.log_likelihood_gain / ROWS:.2f} ({free_gain / ROWS:.2f})"
    ours = duration(seconds) + ("" if report.converged else ", stopped short")
    changed = f"{report.changed_decisions:.1%}"
    return name, f"{missing:.0%}", ours, f"{peak:.0f} MB", gains, changed, on_graph, duration(theirs)


def _per_round():
    """pgmpy's EM drops every row with a gap, and sums out absent columns only. So whole columns are absent here."""
    for name, target, absent in (("asia", "lung", ["tub", "bronc"]), ("sachs", "Akt", ["Mek", "PKC", "PIP3"])):
        network, rows = pgd.example_network(name), shifted_rows(name, target).drop(columns=absent)
        seconds, fitted = timed(lambda: pgd.FixedDiscriminationEstimator(target).fit(network, rows), 3)  # noqa: B023
        ours = seconds / fitted.report_.n_iter
        bare, sizes = DiscreteBayesianNetwork(network.edges, latents=set(absent)), network.get_cardinality()
        rounds = [DiscreteEM(latent_card=sizes, max_iter=n, seed=0, show_progress=False) for n in (1, 2)]
        one, two = (timed(lambda em=em: em.fit(bare, rows))[0] for em in rounds)  # noqa: B023
        theirs = two - one
        yield name, f"{len(absent)} of {len(network)}", duration(ours), duration(theirs), f"{theirs / ours:,.0f}×"


def _log_loss(network, target, rows):
    probabilities = pgd.MarkovClassifier.from_pgmpy(network, target).predict_proba(rows).to_numpy()
    return -np.log(probabilities[np.arange(len(rows)), rows[target].cat.codes]).mean()


def _conditional(data):
    for name in ("votes", "car", "dna"):
        if not (found := data.get(name)):
            continue
        target = found[1].name
        table = found[0].assign(**{target: found[1]}).dropna().astype(str).astype("category")
        for tan in (False, True):
            results = []
            for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(table, table[target]):
                training, held = table.iloc[train], table.iloc[test]
                add_one = add_one_network(training, target, tan)
                bare, estimator = (
                    DiscreteBayesianNetwork(add_one.edges),
                    pgd.ConditionalLikelihoodEstimator(target, show_progress=False),
                )
                seconds, _ = timed(lambda: bare.fit(training, estimator=estimator))  # noqa: B023
                results.append((_log_loss(bare, target, held), _log_loss(add_one, target, held), seconds))
            ours, theirs, seconds = np.mean(results, axis=0)
            yield name, "TAN" if tan else "naive Bayes", f"{ours:.3f}", f"{theirs:.3f}", duration(seconds)


def _beside_logistic(data):
    """Naive Bayes has the f of a logistic regression on one-hot columns, so it should predict as well."""
    ratios = []
    for name in ("votes", "car", "dna", *MIXED_TABLES):
        if not (found := data.get(name)):
            continue
        X = found[0].apply(lambda own: pd.qcut(own, 5, False, duplicates="drop") if own.nunique() > 16 else own)
        X, y = X.astype(object).fillna("missing").astype(str), found[1].astype(str)
        table = X.loc[:, X.nunique() > 1].assign(y=y).astype("category")
        onehot, results = pd.get_dummies(table.drop(columns="y")).to_numpy(float), []
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(table, y):
            naive = DiscreteBayesianNetwork([("y", column) for column in table.columns.drop("y")])
            naive.fit(table.iloc[train], estimator=pgd.ConditionalLikelihoodEstimator("y", show_progress=False))
            search = GridSearchCV(
                LogisticRegression(max_iter=1000, tol=1e-6), {"C": np.logspace(-3, 3, 13)}, scoring="neg_log_loss"
            ).fit(onehot[train], y.iloc[train])
            fitted = add_one_network(table.iloc[train], "y", False)
            fitted.fit(table.iloc[train], estimator=pgd.ConditionalLikelihoodEstimator("y", show_progress=False))
            losses = [_log_loss(network, "y", table.iloc[test]) for network in (naive, fitted)]
            results.append((*losses, -search.score(onehot[test], y.iloc[test])))
        from_dag, from_fitted, theirs = np.mean(results, axis=0)
        ratios.append(max(from_dag, from_fitted) / theirs)
        yield name, f"{from_dag:.3f}", f"{from_fitted:.3f}", f"{theirs:.3f}", f"{ratios[-1]:.2f}"
    yield "Geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.2f}"


def run(data):
    logging.getLogger("pgmpy").setLevel("ERROR")
    header = ("Network", "Missing", "On its DAG", "Peak memory", "Gain a row", "Decisions changed")
    lines = (in_new_process(_refit, *case, missing) for case in NETWORKS.items() for missing in (0.0, 0.3))
    print_table("Refitting", (*header, "On the moral graph", "DiscreteMLE"), lines)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        print_table("A round of EM", ("Network", "Columns absent", "Ours", "DiscreteEM", "Ratio"), _per_round())
    print_table("Conditional likelihood", ("Data", "DAG", "Log-loss", "Add-one", "Time"), _conditional(data))
    header = ("Data", "From the DAG", "From a fitted network", "Logistic", "Ratio")
    with threadpool_limits(1):  # The regressions are small, and take many times as long on several threads.
        print_table("Beside logistic regression", header, _beside_logistic(data))
