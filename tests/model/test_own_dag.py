"""A model that came from a network goes back to that network's DAG, with only the arcs that new shares need."""

import warnings

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.editing.networks import joint
from tests.random_cases import network, random_bayesian, rngs


def states_of(net):
    return {cpd.variable: cpd.state_names[cpd.variable] for cpd in net.cpds}


def exported(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return model.to_bayesian_network(), " ".join(str(warning.message) for warning in caught)


@given(rngs)
def test_new_shares_add_arcs_only_among_the_ancestors_and_name_each(rng):
    old, *_ = random_bayesian(rng)
    states = states_of(old)
    model = pgd.MarkovClassifier.from_pgmpy(old, "y")
    assert set(model.to_bayesian_network().edges) == set(old.edges)

    prior = model.predict_proba({}).iloc[0]
    shares = rng.dirichlet(np.ones(len(prior))) * (prior > 0)
    new, message = exported(model.with_prevalence(dict(shares / shares.sum())))
    assert new.check_model()
    assert set(old.edges) <= set(new.edges)
    ancestors = nx.ancestors(old, "y")
    for parent, child in set(new.edges) - set(old.edges):
        assert {parent, child} <= ancestors
        assert f"{parent!r} -> {child!r}" in message
    assert bool(message) == (len(new.edges) > len(old.edges))

    factors = (shares / shares.sum() / prior.where(prior > 0, 1.0)).to_numpy()
    axis = list(states).index("y")
    expected = np.moveaxis(np.moveaxis(joint(old, states).p, axis, -1) * factors, -1, axis)
    assert_allclose(joint(new, states).p, expected, atol=1e-11)


@given(rngs)
def test_summed_out_nodes_leave_the_same_distribution(rng):
    old, *_ = random_bayesian(rng)
    states = states_of(old)
    kept = {name: listed for name, listed in states.items() if name == "y" or rng.random() < 0.6}
    new, _ = exported(pgd.MarkovClassifier.from_pgmpy(old, "y", predictors=[name for name in kept if name != "y"]))
    assert new.check_model()
    assert_allclose(joint(new, kept).p, joint(old, states).marginal(list(kept), {}), atol=1e-11)


def test_hepar2_needs_one_more_arc_also_after_saving(tmp_path):
    hepar2 = network("hepar2")
    shifted = pgd.MarkovClassifier.from_pgmpy(hepar2, "PBC").with_prevalence({"present": 0.1, "absent": 0.9})
    pgd.save(shifted, tmp_path / "model.json")
    for model in (shifted, pgd.load(tmp_path / "model.json")):
        with pytest.warns(pgd.PgmDiscrimWarning, match="gains 1 arc: 'age' -> 'sex'"):
            new = model.to_bayesian_network()
        assert len(new.edges) == 124
        assert {entry["variable"] for entry in pgd.compare(hepar2, new).differences["cpds"]} == {"PBC", "age", "sex"}
