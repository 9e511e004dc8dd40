"""What the two estimators start from: arcs that were changed by hand, and columns of raw numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.base import DAG

import pgm_discrim as pgd
from tests.editing.networks import joint, refitted, rows_of
from tests.learning.estimators.test_on_dag import ARCS, ward
from tests.random_cases import network

Fixed, Conditional = pgd.FixedDiscriminationEstimator, pgd.ConditionalLikelihoodEstimator


@pytest.mark.parametrize("estimator", [Fixed("PBC", equivalent_sample_size=700), Conditional("PBC")])
@pytest.mark.parametrize("parent", ["age", "season"])
def test_a_node_that_gained_a_parent_by_hand_starts_from_its_old_cpd(estimator, parent):
    hepar2 = pgd.example_network("hepar2")
    old = hepar2.get_cpds("itching").values[0]
    rows = rows_of(hepar2, "PBC", 20, np.random.default_rng(0)).assign(season=["summer", "winter"] * 10)
    hepar2.add_edge(parent, "itching")
    with pytest.raises(pgd.InputError, match="add_parent" if parent == "age" else "no CPD|add_parent"):
        pgd.update(hepar2, rows, sample_size=700)

    new = hepar2.fit(rows, estimator=estimator).get_cpds("itching")
    assert hepar2.check_model()
    assert new.variables == ["itching", "bilirubin", parent]
    assert np.abs(new.values[0] - old[:, None]).mean() < 0.03
    assert np.ptp(old) > 0.5


@pytest.mark.parametrize(("removed", "added"), [([("bronc", "dysp")], []), ([("smoke", "lung")], [("lung", "smoke")])])
def test_a_node_that_lost_a_parent_starts_from_its_distribution_given_the_rest(removed, added):
    asia = pgd.example_network("asia")
    states = {node: ["yes", "no"] for node in asia}
    old = joint(asia, states)
    rows = rows_of(asia, "xray", 10, np.random.default_rng(0))
    asia.remove_edges_from(removed)
    asia.add_edges_from(added)
    for cpd in refitted(asia, rows, Conditional("xray", np.inf)).cpds:
        family = old.marginal(cpd.variables, {})
        assert_allclose(cpd.values, family / family.sum(axis=0), atol=1e-12)


def test_numbers_get_the_classifier_s_bins_or_the_user_s():
    X, y = ward()
    X = X.assign(sex=X["sex"].map({"f": 0, "m": 1}), age=X["age"].map("{} years".format, na_action="ignore"))
    rows = X.assign(ill=y)
    with_steps = pgd.FixedDiscriminationClassifier("generative", structure="naive").fit(X, y)
    expected = with_steps.model_.discrimination.state_names
    estimator = Conditional("ill", 10).fit(DAG(ARCS), rows)
    for name in ("age", "pulse", "sex"):
        assert estimator.state_names_[name] == expected[name]
    assert len(expected["pulse"]) == 6

    cut = Conditional("ill", 10, bins={"pulse": [60, 100]}).fit(DAG(ARCS), rows)
    assert cut.state_names_["pulse"][1] == pd.Interval(60.0, 100.0, closed="left")
    with pytest.raises(pgd.InputError, match="has its states already"):
        Fixed("lung", bins={"smoke": [1]}).fit(network("asia"), {"smoke": ["yes"]})


def test_a_class_of_many_numbers_is_not_binned():
    rows = pd.DataFrame({"y": np.arange(400) % 20, "x": np.arange(400) % 2})
    assert Conditional("y", 10).fit(DAG([("y", "x")]), rows).state_names_["y"] == list(range(20))
