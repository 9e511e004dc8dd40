"""Seeded random functions, models, networks and rows."""

from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

import pgm_discrim as pgd
from pgm_discrim.core.table import Table
from pgm_discrim.inference import Distribution, hidden_variable
from pgm_discrim.model.classifier import as_model
from tests import oracle

rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)
network = cache(pgd.example_network)


DATA = Path(__file__).parent / "data"


def binary(names):
    return {name: [0, 1] for name in names}


def table_1():
    return pgd.DiscriminationFunction({1: [0, 1], 2: [1, 2, 3]}, {(1, 2): [[-1, 5, 2], [3, -7, -4]]})


def random_states(rng, n=None, fewest=1):
    n = n or rng.integers(2, 6)
    return {f"x{i}": [f"s{k}" for k in range(max(fewest, rng.choice([1, 2, 2, 2, 3, 3])))] for i in range(n)}


def random_terms(rng, states, tail=(), count=None, largest=3, scale=1.0):
    terms = {}
    for _ in range(count or rng.integers(1, 6)):
        size = rng.integers(1, min(largest, len(states)) + 1)
        scope = tuple(rng.choice(list(states), size, replace=False).tolist())
        terms[scope] = scale * rng.normal(size=[len(states[name]) for name in scope] + list(tail))
    return terms


def random_function(rng, n_classes=None, states=None, **options):
    states, n_classes = states or random_states(rng), n_classes or rng.choice([2, 2, 3, 4])
    tail = (n_classes,) if n_classes > 2 else ()
    terms = random_terms(rng, states, tail, **options)
    return pgd.DiscriminationFunction(states, terms, rng.normal(size=tail), classes=list("abcd")[:n_classes])


def random_rows(rng, states, n, missing=0.0):
    rows = pd.DataFrame({name: rng.choice(own, n, p=rng.dirichlet([3] * len(own))) for name, own in states.items()})
    return rows.mask(rng.random(rows.shape) < missing)


def uncertain_rows(rng, states, n):
    """Rows with states, missing values and every kind of uncertain finding."""

    def cell(own):
        kind, some = rng.integers(7), rng.permutation(own).tolist()[: max(1, len(own) - 1)]
        if kind == 0:
            return pgd.Likelihood(dict(zip(own, rng.uniform(0.01, 3, len(own)), strict=True)))
        if kind == 1:
            return pgd.Likelihood(dict(zip(some, rng.uniform(0.01, 3, len(some)), strict=True)))
        if kind == 2 and len(own) > 1:
            return pgd.Likelihood.none_of(some[0]) if rng.random() < 0.5 else pgd.Likelihood.any_of(*some)
        return some[0] if kind < 5 else None

    return pd.DataFrame({name: [cell(own) for _ in range(n)] for name, own in states.items()}, dtype=object)


def factor(states, scope, values):
    return DiscreteFactor(list(scope), np.shape(values), np.ravel(values), {name: states[name] for name in scope})


def cpd(states, child, parents, values):
    shape = [len(states[name]) for name in parents]
    names = {name: states[name] for name in (child, *parents)}
    columns = np.reshape(values, (len(states[child]), -1))
    return TabularCPD(child, len(states[child]), columns, list(parents) or None, shape or None, names)


def bayesian(cpds, latents=()):
    model = DiscreteBayesianNetwork()
    for table in cpds:
        model.add_node(table.variable)
    model.add_edges_from([(parent, table.variable) for table in cpds for parent in table.variables[1:]])
    model.add_cpds(*cpds)
    model.latents = set(latents)
    return model


def markov(factors):
    model = DiscreteMarkovNetwork()
    for phi in factors:
        for name in phi.variables:
            model.add_node(name)
        model.add_edges_from(list(combinations(phi.variables, 2)))
    model.add_factors(*factors)
    return model


def random_bayesian(rng, zeros=0.0):
    """A DAG over some predictors and the class y, which may stand anywhere in it."""
    states = random_states(rng) | {"y": list("abc")[: rng.integers(2, 4)]}
    order, cpds = rng.permutation(list(states)).tolist(), []
    for place, child in enumerate(order):
        parents = [name for name in rng.permutation(order[:place]).tolist() if rng.random() < 0.45]
        values = rng.uniform(0.05, 1, [len(states[name]) for name in (child, *parents)])
        values[(rng.random(values.shape) < zeros) & (values < values.max(axis=0))] = 0
        cpds.append(cpd(states, child, parents, values / values.sum(axis=0)))
    return bayesian(cpds), states


def random_mixture(rng, zeros=0.0, scale=1.0):
    """A model whose g has the hidden variable H in some tables, and its joint table, H included."""
    f = random_function(rng)
    f = pgd.DiscriminationFunction(f.state_names, f.terms, f.intercept, classes=f.classes, target="y")
    hidden = hidden_variable(rng.integers(2, 7), [])
    states = f.state_names | hidden.state_names()
    g = random_terms(rng, f.state_names, count=1)
    for scope, values in random_terms(rng, f.state_names, (hidden.sizes[0],), scale=scale).items():
        values[(rng.random(values.shape) < zeros) & (np.arange(values.size) > 0).reshape(values.shape)] = -np.inf
        g[(*scope, "H")] = values
    tables = [Table(tuple(map(list(states).index, scope)), values[..., None]) for scope, values in g.items()]
    wide = pgd.DiscriminationFunction(states, f.terms, f.intercept, classes=f.classes, target="y")
    return as_model(Distribution(f.coded, tables, True, hidden)), oracle.Joint.of_equation_5(wide, g)


def ring(n, rng, scale=1.0):
    edges = [(i, (i + 1) % n) for i in range(n)]
    terms = {edge: scale * rng.normal(size=(2, 2)) for edge in edges}
    return pgd.DiscriminationFunction(binary(range(n)), terms), edges


def votes():
    table = pgd.load_votes()
    return table.drop(columns="Class"), table["Class"]


def raw_table(n=400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": np.arange(n),
            "name": [f"row {i}" for i in range(n)],
            "constant": "same",
            "empty": np.nan,
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.uniform(0, 80, n)),
            "spent": np.where(rng.random(n) < 0.9, 0, rng.exponential(50, n)),
            "member": rng.random(n) < 0.5,
            "size": pd.Categorical(rng.choice(["s", "m", "l"], n), ["s", "m", "l", "xl"]),
            "children": pd.array(rng.choice([0, 1, 2, None], n), "Int64"),
        }
    )
    return table, pd.Series(((table["age"] > 40) & table["member"]) | (table["spent"] > 0), name="bought")


def asia_and_lung():
    """A new copy of the asia network, and its classifier of lung cancer."""
    asia = pgd.example_network("asia")
    return asia, pgd.MarkovClassifier.from_pgmpy(asia, "lung")
