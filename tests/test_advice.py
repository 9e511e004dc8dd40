"""Each refusal's advice, followed to the letter, ends in an answer."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from pgmpy.base import DAG, PDAG
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.svm import SVC, LinearSVC

import pgm_discrim as pgd
from tests.random_cases import bayesian, cpd

pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")

RNG = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RNG.normal(size=(1500, 12))).add_prefix("x")
LABELS = (NUMBERS.sum(axis=1) + NUMBERS["x0"] * NUMBERS["x1"] > 0).rename("y")
TWO_NUMBERS = NUMBERS[["x0", "x1"]]
FLAGS = (NUMBERS.iloc[:, :3] > 0) * 1
VOTES = pgd.load_votes()
X, y = VOTES.iloc[:, 1:6], VOTES["Class"]
XOR = pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): [[1, -1], [-1, 1]]}, target="y")
AB = pd.DataFrame(RNG.integers(2, size=(50, 2)), columns=["a", "b"])
model_of, fit, Ours = pgd.MarkovClassifier.from_pgmpy, pgd.fit_fixed_discrimination, pgd.FixedDiscriminationClassifier


def asia():
    return pgd.example_network("asia")


def smooth():
    return model_of(asia(), "lung", smoothing=1e-6)


def dense(n=40):
    terms = {pair: RNG.normal(size=(2, 2)) / 9 for pair in combinations(range(n), 2)}
    return pgd.DiscriminationFunction(dict.fromkeys(range(n), (0, 1)), terms)


def wide_rows(n=40):
    return pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, n)))


def hidden_cause():
    states = {"y": [0, 1], "h": [0, 1]} | {i: [0, 1] for i in range(40)}
    leaves = [cpd(states, i, "h", [[0.8, 0.3], [0.2, 0.7]]) for i in range(40)]
    network = bayesian([cpd(states, "y", [], [0.5, 0.5]), cpd(states, "h", "y", [[0.9, 0.2], [0.1, 0.8]]), *leaves])
    network.latents = {"h"}
    return network


def booster(**options):
    return LGBMClassifier(verbose=-1, n_jobs=1, **options).fit(NUMBERS, LABELS)


def with_products():
    return make_pipeline(PolynomialFeatures(), LogisticRegression()).fit(TWO_NUMBERS, LABELS)


def encoded(final, labels=LABELS):
    return make_pipeline(OneHotEncoder(), final).fit(FLAGS, labels)


def forest():
    return RandomForestClassifier(5, random_state=0).fit(NUMBERS, LABELS)


def naive_bayes(alpha):
    return CategoricalNB(alpha=alpha, force_alpha=True).fit(FLAGS.assign(x0=FLAGS["x0"] * LABELS), LABELS)


THREE = FLAGS.sum(axis=1) % 3
ZERO = pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): [[1, -np.inf], [-1, 1]]})

# The refused call, words of its advice, and the calls that follow each part of that advice.
CASES = {
    "zeros in a check": (
        lambda: pgd.check_markov(asia(), [], target="lung"),
        r"MarkovClassifier.from_pgmpy\(network, target=\.\.\., smoothing=1e-6\)",
        lambda: pgd.check_markov(smooth(), []),
    ),
    "zeros in an explanation": (
        lambda: pgd.explain(asia(), {"either": "no"}, target="lung", scale="log_odds"),
        'scale="probability".*smoothing=1e-6',
        lambda: pgd.explain(asia(), {"either": "no"}, target="lung", scale="probability"),
        lambda: pgd.explain(smooth(), {"either": "no"}, scale="log_odds"),
    ),
    "impossible evidence": (
        lambda: model_of(asia(), "lung").marginal("xray", {"lung": "yes", "either": "no"}),
        "smoothing=1e-6",
        lambda: smooth().marginal("xray", {"lung": "yes", "either": "no"}),
    ),
    "zeros in a term to split": (
        lambda: fit(model_of(asia(), "lung"), smooth().sample(50, 0), []),
        "Join those variables.*smoothing=1e-6.*simplify",
        lambda: fit(model_of(asia(), "lung"), smooth().sample(50, 0), pgd.moral_graph(asia(), "lung")),
        lambda: fit(pgd.simplify(smooth(), []), smooth().sample(50, 0), []),
    ),
    "zeros in naive Bayes": (
        lambda: pgd.from_sklearn(naive_bayes(0.0)),
        "from_sklearn takes smoothing=",
        lambda: pgd.from_sklearn(naive_bayes(0.0), smoothing=0.01),
    ),
    "an unknown state in a function": (
        lambda: XOR({"a": 0, "b": 7}),
        r"Correct the value\.$",
        lambda: XOR({"a": 0, "b": 1}),
    ),
    "an unknown state in a function's reason": (
        lambda: pgd.sufficient_reason(XOR, {"a": 0, "b": 7}),
        r"Correct the value\.$",
        lambda: pgd.sufficient_reason(XOR, {"a": 0, "b": 1}),
    ),
    "an unknown state in a model": (
        lambda: smooth().predict({"smoke": "odd"}),
        'on_unknown="missing"',
        lambda: smooth().predict({"smoke": "odd"}, on_unknown="missing"),
    ),
    "a function on an incomplete row": (
        lambda: XOR({"a": 0}),
        "fit_fixed_discrimination, then its predict_proba",
        lambda: fit(XOR, AB).predict_proba({"a": 0}),
        lambda: XOR(fit(XOR, AB).impute({"a": 0})),
    ),
    "a model where a function is needed": (
        lambda: pgd.MarkovClassifier(smooth()),
        r"\.discrimination",
        lambda: pgd.MarkovClassifier(smooth().discrimination),
    ),
    "a graph that f does not fit": (
        lambda: pgd.factorize(XOR, []),
        r"interaction_graph.*simplify\(f, graph, data=rows\)",
        lambda: pgd.factorize(XOR, XOR.interaction_graph()),
        lambda: pgd.factorize(pgd.simplify(XOR, [], data=AB), []),
    ),
    "a DAG as a graph": (
        lambda: pgd.check_markov(smooth(), asia()),
        "moral_graph",
        lambda: pgd.check_markov(smooth(), pgd.moral_graph(asia(), "lung")),
    ),
    "a DAG that the model does not fit": (
        lambda: smooth().to_bayesian_network([("lung", name) for name in asia() if name != "lung"]),
        "Leave structure= out.*FixedDiscriminationEstimator",
        lambda: smooth().to_bayesian_network(),
    ),
    "a DAG without tables": (
        lambda: pgd.analyze(DAG(asia().edges), "lung"),
        "cardinality=",
        lambda: pgd.analyze(DAG(asia().edges), "lung", cardinality=2),
    ),
    "a PDAG of no DAG": (
        lambda: pgd.moral_graph(square(), "a"),
        "to_dag",
        lambda: pgd.moral_graph(square().to_dag(), "a"),
    ),
    "a tree too wide": (
        lambda: fit(dense(), wide_rows()),
        r"simplify\(f, max_edges=10, data=rows\)",
        lambda: fit(pgd.simplify(dense(), max_edges=10, data=wide_rows(), time_limit=3), wide_rows()),
    ),
    "a hidden cause of many findings": (
        lambda: pgd.from_pgmpy(hidden_cause(), "y"),
        r"MarkovClassifier.from_pgmpy.*predictors=",
        lambda: model_of(hidden_cause(), "y", predictors=["h", *range(40)]).predict_proba({0: 1}),
    ),
    "a default booster": (
        lambda: pgd.from_sklearn(booster()),
        r"max_depth=(\d).*interaction_constraints.*MarginalizingClassifier",
        lambda depth: pgd.from_sklearn(booster(max_depth=int(depth))),
        lambda _: fit(
            pgd.from_sklearn(booster(interaction_constraints=[[0, 1], [2, 3]])), NUMBERS, equivalent_sample_size=9
        ),
    ),
    "a forest on numbers": (
        lambda: pgd.from_sklearn(forest()),
        r"bins=(\d+) and data=",
        lambda bins: pgd.from_sklearn(forest(), bins=int(bins), data=NUMBERS),
    ),
    "a forest on too many numbers": (
        lambda: pgd.from_sklearn(RandomForestClassifier(2).fit(wide_rows(), LABELS[:200])),
        "too many columns.*use MarginalizingClassifier.$",
        lambda: pgd.MarginalizingClassifier(RandomForestClassifier(2)).fit(wide_rows(), LABELS[:200]),
    ),
    "a product of numbers": (
        lambda: pgd.from_sklearn(with_products()),
        r"Leave the products out.*bins=(\d+) and data=",
        lambda _: pgd.from_sklearn(LogisticRegression().fit(TWO_NUMBERS, LABELS)),
        lambda bins: pgd.from_sklearn(with_products(), bins=int(bins), data=TWO_NUMBERS),
    ),
    "a pairwise vote": (
        lambda: pgd.from_sklearn(encoded(SVC(), THREE)),
        "LinearSVC or OneVsRestClassifier",
        lambda: pgd.from_sklearn(encoded(LinearSVC(), THREE)),
        lambda: pgd.from_sklearn(encoded(OneVsRestClassifier(SVC()), THREE)),
    ),
    "a network as an estimator": (
        lambda: pgd.from_sklearn(asia()),
        "from_pgmpy",
        lambda: pgd.from_pgmpy(asia(), "lung"),
    ),
    "a callable of many variables": (
        lambda: pgd.from_callable(lambda rows: rows[0] * 1.0, dense().state_names),
        "graph=",
        lambda: pgd.from_callable(lambda rows: rows[0] * 1.0, dense().state_names, graph=[]),
    ),
    "a bound with too many digits": (
        lambda: pgd.decision_bound(scopes=[tuple(range(26)), (99,)], cardinality=2),
        "log10=True",
        lambda: pgd.decision_bound(scopes=[tuple(range(26)), (99,)], cardinality=2, log10=True),
    ),
    "too many decisions": (
        lambda: pgd.count_decisions(scopes=[(i,) for i in range(9)], cardinality=2),
        "decision_bound",
        lambda: pgd.decision_bound(scopes=[(i,) for i in range(9)], cardinality=2),
    ),
    "AODE": (
        lambda: pgd.case_report(Ours(structure="aode", random_state=0).fit(X, y), X[:1]),
        r'models_.*structure="tan"',
        lambda: pgd.case_report(Ours(structure="aode", random_state=0).fit(X, y).models_[0], X[:1]),
    ),
    "an empty column of the background": (
        lambda: pgd.explain(XOR, AB[:1], AB.assign(b=None)),
        r"fit_fixed_discrimination",
        lambda: pgd.explain(XOR, AB[:1], fit(XOR, AB).impute(AB.assign(b=None))),
        lambda: pgd.explain(fit(XOR, AB), AB[:1]),
    ),
    "incomplete rows to simplify on": (
        lambda: pgd.simplify(XOR, [], data=AB.mask(AB.index.to_series() < 5)),
        "dropna",
        lambda: pgd.simplify(XOR, [], data=AB.mask(AB.index.to_series() < 5).dropna()),
    ),
    "an iterator of incomplete rows": (
        lambda: fit(XOR, iter([AB.mask(AB.index.to_series() < 5)])),
        "list of DataFrames",
        lambda: fit(XOR, [AB.mask(AB.index.to_series() < 5)]),
    ),
    "weights with another index": (
        lambda: fit(XOR, AB, sample_weight=pd.Series(1.0, AB.index + 1)),
        "to_numpy",
        lambda: fit(XOR, AB, sample_weight=pd.Series(1.0, AB.index + 1).to_numpy()),
    ),
    "too few cells": (
        lambda: pgd.BoostedDiscriminationClassifier(0, max_cells=5).fit(X, y),
        r"no edges has (\d+) cells. Allow at least that many",
        lambda cells: pgd.BoostedDiscriminationClassifier(0, max_cells=int(cells)).fit(X, y),
    ),
    "a network with no f": (
        lambda: DiscreteBayesianNetwork([("Class", "V2")]).fit(
            VOTES, estimator=pgd.FixedDiscriminationEstimator("Class")
        ),
        "ConditionalLikelihoodEstimator",
        lambda: DiscreteBayesianNetwork([("Class", "V2")]).fit(
            VOTES, estimator=pgd.ConditionalLikelihoodEstimator("Class")
        ),
    ),
    "a network for a fit's history": (
        lambda: pgd.plot.convergence(asia()),
        "fit_fixed_discrimination",
        lambda: pgd.plot.convergence(fit(XOR, AB)).figure.clear(),
    ),
    "a function with zeros as a model": (
        lambda: fit(ZERO, AB),
        "Replace the infinite",
        lambda: fit(pgd.DiscriminationFunction(ZERO.state_names, {("a", "b"): [[1, -30], [-1, 1]]}), AB),
    ),
    "a model in a network file": (
        lambda: pgd.analyze(smooth(), smoothing=0.1),
        "Pass the network itself",
        lambda: pgd.analyze(asia(), "lung", smoothing=0.1),
    ),
}


def square():
    return PDAG(undirected_ebunch=["ab", "bc", "cd", "da"])


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:invalid value")
@pytest.mark.parametrize("name", CASES)
def test_the_advice_works(name):
    refused, advice, *ways = CASES[name]
    with pytest.raises(pgd.PgmDiscrimError, match=advice) as caught:
        refused()
    for way in ways:
        way(*re.search(advice, str(caught.value)).groups())
