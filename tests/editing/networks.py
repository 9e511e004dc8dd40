"""Small networks, rows drawn from them, and their joint tables."""

import pickle

import numpy as np
import pandas as pd

import pgm_discrim as pgd
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from tests.oracle import Joint, records, space
from tests.random_cases import bayesian, cpd

DAGS = {
    "spouse": {"a": "", "y": "", "b": "ya"},
    "two children, one spouse": {"a": "", "y": "", "b": "ya", "c": "ya"},
    "V among the children": {"y": "", "a": "y", "b": "y", "c": "yab"},
    "parents and a grandchild": {"a": "", "b": "", "y": "ab", "c": "ya", "d": "c"},
    "a chain under a V": {"a": "", "y": "", "b": "ya", "c": "yb"},
    "TAN": {"y": "", "a": "y", "b": "ya", "c": "yb", "d": "ya"},
}


def drawn_network(parents, rng, sizes=(2, 3, 3), latents=()):
    states = {name: [f"s{k}" for k in range(rng.choice(sizes))][::-1] for name in parents}
    shapes = {name: [len(states[p]) for p in own] for name, own in parents.items()}
    columns = {name: np.moveaxis(rng.dirichlet([2] * len(states[name]), shapes[name]), -1, 0) for name in parents}
    return bayesian([cpd(states, name, own, columns[name]) for name, own in parents.items()], latents), states


def shifted(net, rng, size=0.7):
    cpds = [table.copy() for table in net.cpds]
    for table in cpds:
        table.values = table.values * np.exp(size * rng.normal(size=table.values.shape))
        table.values /= table.values.sum(axis=0)
    return bayesian(cpds)


def rows_of(net, target, n, rng, missing=0.0):
    rows = pgd.MarkovClassifier.from_pgmpy(net, target, predictors=[v for v in net if v != target]).sample(n, rng)
    return rows.mask(rng.random(rows.shape) < missing)


def refitted(net, data, estimator, weights=None):
    return bayesian(estimator.fit(net, data, weights).parameters_, net.latents)


def joint(net, states):
    return Joint.of_factors(net.cpds, states)


def agreeing(states, rows):
    """For each row, which cells of the joint table agree with it."""
    grid = space(states)
    return np.array([np.all([pd.isna(v) | (grid[k] == v) for k, v in row.items()], axis=0) for row in records(rows)])


def objective(p, matches, imaginary):
    return np.log(matches @ p.ravel()).sum() + imaginary[imaginary > 0] @ np.log(p.ravel()[imaginary > 0])


def posteriors(net, states, summed=()):
    p = joint(net, states).p.sum(axis=tuple(list(states).index(name) for name in summed), keepdims=True)
    with np.errstate(invalid="ignore"):
        return p / p.sum(axis=list(states).index("y"), keepdims=True)


def values_of(net):
    return {table.variable: table.values for table in net.cpds}


def counts_of(net):
    return {name: cpd.counts.sizes for name, cpd in network_of(net).cpds.items() if cpd.counts is not None}


def family_sums(cells, states, table):
    """An array over all variables, summed to the axes of a CPD."""
    return np.einsum(cells, range(len(states)), [list(states).index(name) for name in table.variables])


def snapshot(net):
    return list(net.edges), pickle.dumps((values_of(net), net.graph))
