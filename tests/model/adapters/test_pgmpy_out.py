import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pgmpy.inference import BeliefPropagation, VariableElimination

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import binary, random_bayesian, random_function, random_states, random_terms, ring, rngs


@settings(max_examples=25)
@given(rngs)
def test_pgmpy_s_own_inference_gives_our_answers(rng):
    f = random_function(rng, states=random_states(rng, 5), largest=2)
    g = random_terms(rng, f.state_names, largest=2)
    model = pgd.MarkovClassifier(f, g)
    joint = oracle.Joint.of_equation_5(f, g)
    evidence = {"x0": "s0", "x3": "s0"}
    factors = model.to_factors()
    assert {frozenset(phi.variables) for phi in factors} == {frozenset([*c, "C"]) for c in nx.find_cliques(model.graph)}
    assert oracle.Joint.of_factors(factors).z == pytest.approx(1)
    field = model.to_markov_network()
    directed = model.to_bayesian_network()
    for exported, tables in ((field, field.factors), (directed, directed.cpds)):
        assert exported.check_model()
        assert_allclose(oracle.Joint.of_factors(tables, joint.state_names).p, joint.p, atol=1e-13)
        for engine in (VariableElimination, BeliefPropagation):
            for asked in ("C", "x1"):
                values = engine(exported).query([asked], evidence, show_progress=False).values
                assert_allclose(values / values.sum(), joint.marginal([asked], evidence), atol=1e-9)


@given(rngs)
def test_models_with_zeros_keep_their_joint(rng):
    network, states = random_bayesian(rng, zeros=0.5)
    model = pgd.MarkovClassifier.from_pgmpy(network, "y")
    expected = oracle.Joint.of_factors(network.cpds, states).p
    assert model.to_bayesian_network().check_model()
    for tables in (model.to_factors(), model.to_bayesian_network().cpds):
        assert_allclose(oracle.Joint.of_factors(tables, states).p, expected, atol=1e-13)


def test_huge_terms_that_offset_each_other_do_not_overflow():
    base, edges = ring(5, np.random.default_rng(0))
    push = np.array([[0.0, 0.0], [4000.0, 4000.0]])
    f = base + pgd.DiscriminationFunction(base.state_names, {edges[1]: push, edges[0]: -push.T})
    joint = oracle.Joint.of_factors(pgd.MarkovClassifier(f, {(): 5000}).to_factors(), f.state_names | {"C": [-1, 1]})
    assert joint.z == pytest.approx(1)
    assert_allclose(joint.p, oracle.Joint.of_equation_5(base, {}).p, rtol=1e-9)


def test_a_wide_naive_bayes_goes_through_variable_elimination():
    f = pgd.DiscriminationFunction(binary(range(40)), {(i,): [-3, 3] for i in range(40)})
    model = pgd.MarkovClassifier(f)
    evidence = {0: 1, 1: 1, 2: 0}
    values = VariableElimination(model.to_markov_network()).query(["C"], evidence, show_progress=False).values
    assert_allclose(values / values.sum(), model.predict_proba(pd.DataFrame([evidence])).iloc[0])
    assert values.sum() == pytest.approx(np.exp(model.log_probability(pd.DataFrame([evidence])).item()))


def test_entries_that_pgmpy_cannot_hold_are_pointed_out():
    model = pgd.MarkovClassifier(pgd.DiscriminationFunction(binary("a"), {("a",): [0, 3000]}))
    with pytest.warns(pgd.PgmDiscrimWarning, match="below 1e-304"):
        model.to_factors()
