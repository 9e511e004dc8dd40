"""A fit that starts from a model, and the export on a given DAG."""

import pickle

import dask.dataframe as dd
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pgmpy.base import DAG

import pgm_discrim as pgd
from tests.editing.test_parameter_estimators import HIDDEN, agreeing, rows_of, shifted
from tests.oracle import Joint
from tests.random_cases import bayesian, cpd, markov, network, random_bayesian, rngs


def classifier(net, states):
    return pgd.MarkovClassifier.from_pgmpy(net, "y", predictors=list(states)[:-1])


@pytest.mark.parametrize("by_row", [False, True])
@settings(max_examples=25)
@given(rngs)
def test_the_fit_keeps_f_and_matches_the_marginals_of_real_and_imaginary_rows(by_row, rng):
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
    model = classifier(net, states)
    old = Joint.of_factors(net.cpds, states)
    rows = rows_of(shifted(net, rng), "y", 100, rng, rng.choice([0, 0.3]))
    graph = model.graph
    if rng.random() < 0.4:  # Only the edges that f's own tables need.
        graph = nx.compose_all([nx.empty_graph(model.graph), *map(nx.complete_graph, model.discrimination.terms)])
    with pytest.MonkeyPatch.context() as patch:
        if by_row:
            patch.setattr("pgm_discrim.inference.log_linear.on_tree._LARGE_TREE", 0)
            patch.setattr("pgm_discrim.inference.choice.MethodChoice.tree_within", lambda *_: None)
        fitted = pgd.fit_fixed_discrimination(model, rows, graph)
    np.testing.assert_array_equal(fitted.discrimination.to_array(), model.discrimination.to_array())
    assert nx.utils.edges_equal(fitted.graph.edges, graph.edges)
    new = Joint.of_model(fitted)
    shares = agreeing(states, rows) * new.p.ravel()
    data = Joint(states, (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0).reshape(old.p.shape) + 10 * old.p)
    for clique in nx.find_cliques(graph):
        assert_allclose(new.marginal(clique), data.marginal(clique), atol=1e-7)
    seen = new.p.sum(axis=-1) * old.p.sum(axis=-1) > 0
    assert_allclose(*(joint.p[seen] / joint.p[seen].sum(axis=-1, keepdims=True) for joint in (new, old)), atol=1e-10)


def test_hepar2_stays_itself_on_its_own_rows_with_hidden_nodes():
    model = pgd.MarkovClassifier.from_pgmpy(network("hepar2"), "PBC")
    rows = model.sample(6000, seed=0).drop(columns=HIDDEN)
    with pytest.warns(pgd.PgmDiscrimWarning, match="Only decisions on complete rows are guaranteed"):
        fitted = pgd.fit_fixed_discrimination(model, rows[:1000], equivalent_sample_size=1000)
    assert len(fitted.graph.edges) == 137
    assert (fitted.predict(rows[1000:]) != model.predict(rows[1000:])).mean() < 0.01
    assert_allclose(fitted.marginal("Cirrhosis").values, model.marginal("Cirrhosis").values, atol=0.02)


@pytest.mark.parametrize(
    "source", [lambda rows: rows, lambda rows: iter([rows[:5], rows[5:]]), lambda rows: dd.from_pandas(rows, 3)]
)
def test_impossible_rows_are_counted_named_and_saved(source, tmp_path):
    model = pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung")
    rows = model.sample(60, seed=0)
    rows.loc[[3, 40], ["tub", "either"]] = ["yes", "no"]
    with pytest.warns(pgd.ImpossibleRowsWarning, match="2 rows, which the fit leaves out: row 3, row 40"):
        fitted = pgd.fit_fixed_discrimination(model, source(rows))
    expected = pgd.fit_fixed_discrimination(model, rows.drop([3, 40]))
    pgd.save(fitted, tmp_path / "model.json")
    for restored in (pgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fitted))):
        assert (restored.report.n_impossible, restored.report.n_rows) == (2, 58)
        assert_allclose(restored.log_probability(rows), expected.log_probability(rows), atol=1e-6)


def test_a_dag_is_moralised_and_a_graph_too_small_for_zeros_is_refused():
    net = network("asia")
    model = pgd.MarkovClassifier.from_pgmpy(net, "lung")
    rows = model.sample(100, seed=0)
    for dag in (net, nx.DiGraph(net.edges)):
        assert nx.utils.edges_equal(pgd.fit_fixed_discrimination(model, rows, dag).graph.edges, model.graph.edges)
    with pytest.raises(pgd.NotMarkovError, match=r"'tub', 'either' holds zeros.*smoothing="):
        pgd.fit_fixed_discrimination(model, rows, [])


@given(rngs)
def test_a_model_comes_back_on_any_dag_that_holds_it_and_on_no_other(rng):
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
    old = Joint.of_factors(net.cpds, states)
    back = classifier(net, states).to_bayesian_network(structure=net)
    assert list(back) == list(net)
    for table in net.cpds:
        assert back.get_cpds(table.variable).to_factor() == table.to_factor()
    model = classifier(markov([table.to_factor() * 3.0 for table in net.cpds]), states)
    order = list(nx.topological_sort(net)) if rng.random() < 0.5 else rng.permutation(list(states)).tolist()
    arcs = [(a, b) for k, b in enumerate(order) for a in order[:k] if net.has_edge(a, b) or rng.random() < 0.5]
    families = [[name, *(a for a, b in arcs if b == name)] for name in order]
    counts = [np.where(old.marginal(f).any(axis=0), old.marginal(f), 1.0) for f in families]
    cpds = [cpd(states, f[0], f[1:], n / n.sum(axis=0)) for f, n in zip(families, counts, strict=True)]
    if np.allclose(Joint.of_factors(cpds, states).p, old.p, atol=1e-13, rtol=1e-10):
        other = model.to_bayesian_network(structure=arcs)
        assert set(other.edges) == set(arcs)
        assert_allclose(Joint.of_factors(other.cpds, states).p, old.p, atol=1e-12)
    else:
        with pytest.raises(pgd.NotMarkovError, match=r"does not factorise.*FixedDiscriminationEstimator"):
            model.to_bayesian_network(structure=arcs)


def test_an_arc_that_matters_only_in_a_very_rare_row_is_still_needed():
    states = {"a": [0, 1], "b": [0, 1], "y": [0, 1]}
    net = bayesian(
        [
            cpd(states, "y", [], [0.5, 0.5]),
            cpd(states, "a", [], [1, 1e-30]),
            cpd(states, "b", "a", [0.5, 0.9, 0.5, 0.1]),
        ]
    )
    with pytest.raises(pgd.NotMarkovError, match="a=1"):
        classifier(net, states).to_bayesian_network(structure=[])


def test_real_networks_come_back_and_wrong_structures_are_refused():
    net = network("pathfinder")
    model = pgd.MarkovClassifier.from_pgmpy(net, "Fault")
    back = model.to_bayesian_network(structure=net)
    for table in net.cpds:
        restored = back.get_cpds(table.variable)
        assert (restored.variables, restored.state_names) == (table.variables, table.state_names)
        assert_allclose(restored.values, table.values, rtol=1e-13)
    with pytest.raises(pgd.InputTypeError, match="no cycle"):
        model.to_bayesian_network(structure=[("F1", "F2"), ("F2", "F1")])
    with pytest.raises(pgd.InputError, match=r"'h', which the model lacks. Latent"):
        model.to_bayesian_network(structure=DAG([("h", "F1")], latents={"h"}))
