"""Per-row log-potentials on any scope, with their scale, against the whole joint table."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import pgm_discrim as pgd
from pgm_discrim.inference import potentials
from pgm_discrim.inference.by_row import elimination
from pgm_discrim.rows.evidence import CLASS, Evidence, Potential
from tests import oracle
from tests.random_cases import bayesian, cpd, random_bayesian, rngs

N_ROWS = 7


def random_evidence(rng, model):
    """Possible rows with missing values, and potentials on single variables, on the class, and on whole tables."""
    domain = model.domain
    codes = model.sample(N_ROWS, rng)
    codes[rng.random(codes.shape) < 0.5] = -1
    codes[-1] = -1
    by_variable = {}
    for variable in [*range(domain.n_predictors), CLASS]:
        scope, depth = ((), domain.n_classes) if variable == CLASS else ((variable,), 1)
        if variable != CLASS and rng.random() < 0.3:
            table = model.tables[rng.integers(len(model.tables))]
            scope = table.scope
            depth = table.values.shape[-1]
        logs = rng.normal(rng.normal(scale=5), rng.choice([1, 400]), size=(3, *domain.shape(scope), depth))
        logs[0] = 0.0
        if rng.random() < 0.5:
            by_variable[variable] = Potential(scope, logs, rng.integers(3, size=N_ROWS))
    return Evidence(codes, by_variable)


def log_tables(joint, evidence):
    """For each row, the logarithm of the joint table times its evidence."""
    with np.errstate(divide="ignore"):
        tables = np.repeat(np.log(joint.p)[None], len(evidence), axis=0)
    for r, *cell in np.ndindex(tables.shape):
        if any(code not in (-1, state) for code, state in zip(evidence.codes[:, r], cell, strict=True)):
            tables[(r, *cell)] = -np.inf
        for scope, logs, choices in evidence.potentials.values():
            tables[(r, *cell)] += logs[(choices[r], *(cell[i] for i in scope), cell[-1] % logs.shape[-1])]
    return tables


def case(rng):
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
    model = pgd.MarkovClassifier.from_pgmpy(net, "y").coded
    joint = oracle.Joint.of_factors(net.cpds, {name: states[name] for name in model.domain.variables})
    evidence = random_evidence(rng, model)
    return model, evidence, log_tables(joint, evidence)


def summed_to(tables, position):
    """Shaped (states, rows)."""
    return logsumexp(np.moveaxis(tables, position + 1, 0).reshape(tables.shape[position + 1], len(tables), -1), axis=2)


@given(rngs)
@settings(max_examples=30)
def test_scores_and_posteriors_keep_the_scale(engine, monkeypatch, rng):
    monkeypatch.setattr(elimination, "ROWS_WITH_TABLES", 4)
    model, evidence, tables = case(rng)
    by_class = summed_to(tables, model.domain.target)
    assert_allclose(model.log_joint(evidence), by_class, atol=1e-9)
    assert_allclose(model.log_probability(evidence), logsumexp(by_class, axis=0), atol=1e-9)
    assert_allclose(softmax(model.class_scores(evidence), axis=0), softmax(by_class, axis=0), atol=1e-10)

    variables = list(range(len(model.domain)))
    states, log_rows = model.posteriors(variables, evidence)
    assert_allclose(states, np.vstack([softmax(summed_to(tables, i), axis=0) for i in variables]), atol=1e-10)
    assert_allclose(log_rows - log_rows[0], logsumexp(by_class, axis=0) - logsumexp(by_class[:, 0]), atol=1e-9)


@given(rngs)
@settings(max_examples=20)
def test_the_most_probable_filling_heeds_the_potentials(rng):
    model, evidence, tables = case(rng)
    filled = model.best(evidence)
    assert_allclose(tables[(np.arange(N_ROWS), *filled)], tables.reshape(N_ROWS, -1).max(axis=1), atol=1e-9)


def test_draws_follow_a_potential_on_two_variables():
    states = {name: [0, 1] for name in "aby"}
    coins = [cpd(states, name, [], [0.5, 0.5]) for name in "ab"]
    model = pgd.MarkovClassifier.from_pgmpy(bayesian([*coins, cpd(states, "y", "ab", np.full((2, 4), 0.5))]), "y")
    logs = np.log([np.ones((2, 2)), [[6, 1], [1, 2]]])[..., None]
    n_rows = 2 * potentials.ROWS_WITH_TABLES
    row = Evidence(Evidence.blank(3).codes, {0: Potential((0, 1), logs, np.array([1]))})
    drawn = model.coded.draw(row.repeated(n_rows), np.random.default_rng(0))
    assert np.bincount(2 * drawn[0] + drawn[1]) / n_rows == pytest.approx([0.6, 0.1, 0.1, 0.2], abs=0.02)


@given(rngs)
@settings(max_examples=20)
def test_rows_keep_their_own_potentials_when_they_are_moved(rng):
    model, evidence, _ = case(rng)
    expected = model.log_joint(evidence)
    order = rng.integers(N_ROWS, size=12)
    joined = Evidence.joined([evidence.take(order[:5]), *map(evidence.row, order[5:])])
    assert_allclose(model.log_joint(pickle.loads(pickle.dumps(joined))), expected[:, order], atol=1e-9)
    rows, copies = evidence.take(order).distinct()
    assert len(rows) <= len(set(order))
    assert_allclose(model.log_joint(rows)[:, copies], expected[:, order], atol=1e-9)
    nothing = evidence.keeping(np.zeros(evidence.codes.shape, dtype=bool))
    assert not nothing.has_finding.any()
