"""Models of every kind that ``export`` takes, each with rows to score."""

import warnings
from functools import cache

import numpy as np
import pandas as pd

import pgm_discrim as pgd
from tests.random_cases import bayesian, cpd, network, random_bayesian, random_mixture, random_rows, raw_table, votes

HOSTILE = {
    "</script><b id='x'>": ["it's", 'say "no"'],
    "__proto__": ["constructor", "a&b=c#d %41"],
    'x"); DROP TABLE cases; --': ["back\\", "é|<!--", "{{ 7 * 7 }}"],
    "y'": ["<img src=x onerror=alert(1)>", "'); --"],
}


def hostile():
    *names, target = HOSTILE
    rng = np.random.default_rng(0)
    cpds = [cpd(HOSTILE, name, [target], rng.dirichlet([1] * len(HOSTILE[name]), 2).T) for name in names]
    return pgd.MarkovClassifier.from_pgmpy(bayesian([cpd(HOSTILE, target, [], [0.4, 0.6]), *cpds]), target)


def with_rows(model, n=30):
    rows = model.sample(n, 0)
    return model, rows.drop(columns=model.target).astype(object)


def fitted(estimator, X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pgd.PgmDiscrimWarning)
        estimator.fit(X, y)
    return estimator, X.drop(columns=list(estimator.dropped_))[:40]


def with_zeros(seed):
    net = random_bayesian(np.random.default_rng(seed), zeros=0.25)[0]
    return with_rows(pgd.MarkovClassifier.from_pgmpy(net, "y"))


def mixture(seed):
    model = random_mixture(rng := np.random.default_rng(seed))[0]
    return model, random_rows(rng, model.discrimination.state_names, 20)


def extreme():
    """Log-odds far past what exp can take."""
    f = pgd.DiscriminationFunction({"a": [0, 1, 2], "b": [0.5, 1.5]}, {("a",): [-5e3, 0.25, 9e4], ("b",): [0, 1]})
    return pgd.MarkovClassifier(f), pd.DataFrame({"a": [0, 1, 2, 1], "b": [0.5, 0.5, 1.5, 1.5]})


KINDS = {
    "hepar2": lambda: with_rows(pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC"), 10),
    "pathfinder": lambda: with_rows(pgd.MarkovClassifier.from_pgmpy(network("pathfinder"), "Fault"), 5),
    "hostile": lambda: with_rows(hostile()),
    "extreme": extreme,
    "bins": lambda: fitted(pgd.FixedDiscriminationClassifier(random_state=0), *raw_table()),
    "boosted": lambda: fitted(pgd.BoostedDiscriminationClassifier(random_state=0), *raw_table()),
    "informative": lambda: fitted(
        pgd.FixedDiscriminationClassifier(structure="naive", informative_gaps=True, random_state=0), *votes()
    ),
    **{f"zeros {seed}": lambda seed=seed: with_zeros(seed) for seed in range(6)},
    **{f"mixture {seed}": lambda seed=seed: mixture(seed) for seed in range(3)},
}


@cache
def kind(name):
    return KINDS[name]()


def blanked(rows):
    return rows.mask(np.random.default_rng(1).random(rows.shape) < 0.3)


def classes_of(model):
    return list(model.classes_ if hasattr(model, "fit") else model.classes)
