"""The estimators for ``network.fit``, against SciPy's SLSQP on whole joint tables, and against pgmpy's own."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from pgmpy.base import DAG
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator, DiscreteMLE
from pgmpy.parameter_estimator.base import DiscreteParameterEstimator
from scipy.linalg import orth
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import pgm_discrim as pgd
from pgm_discrim.fitting.on_dag.search_space import TiedCells
from pgm_discrim.fitting.on_dag.solver import TiedTables
from tests.editing.networks import (
    DAGS,
    agreeing,
    drawn_network,
    joint,
    objective,
    posteriors,
    refitted,
    rows_of,
    shifted,
    values_of,
)
from tests.random_cases import bayesian, cpd, network, random_bayesian, rngs, votes

Fixed, Conditional = pgd.FixedDiscriminationEstimator, pgd.ConditionalLikelihoodEstimator
HIDDEN = "THepatitis ChHepatitis RHepatitis fibrosis Steatosis Cirrhosis Hyperbilirubinemia carcinoma".split()  # noqa: SIM905


class Softmaxes:
    """A network's log joint table as a function of one free number per cell."""

    def __init__(self, net, states):
        self.net, self.names = net, list(states)
        self.start = np.concatenate([np.log(table.values).ravel() for table in net.cpds])
        grid = np.indices([len(own) for own in states.values()])
        self.cells = [tuple(grid[self.names.index(v)] for v in table.variables) for table in net.cpds]

    def __call__(self, x):
        parts = np.split(x, np.cumsum([table.values.size for table in self.net.cpds])[:-1])
        tables = [log_softmax(part.reshape(t.values.shape), 0) for part, t in zip(parts, self.net.cpds, strict=True)]
        return sum(table[cells] for table, cells in zip(tables, self.cells, strict=True))


def by_slsqp(net, states, matches, imaginary, rng):
    logs = Softmaxes(net, states)

    def drift(x):
        return np.diff(logs(x) - logs(logs.start), axis=logs.names.index("y")).ravel()

    # SLSQP needs independent constraints, so take a basis of the ways in which f can drift.
    basis = orth(np.array([drift(logs.start + rng.normal(size=len(logs.start))) for _ in range(150)]).T)
    found = minimize(
        lambda x: -objective(np.exp(logs(x)), matches, imaginary) / len(matches),
        logs.start,
        method="SLSQP",
        constraints={"type": "eq", "fun": lambda x: basis.T @ drift(x)},
        options={"ftol": 1e-12, "maxiter": 500},
    )
    assert np.abs(drift(found.x)).max() < 1e-7
    return -found.fun * len(matches)


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("name", DAGS)
def test_the_likelihood_matches_slsqp(name, missing):
    rng = np.random.default_rng(0)
    net, states = drawn_network(DAGS[name], rng, sizes={3: (3,), 4: (2, 3), 5: (2, 2, 2, 3)}[len(DAGS[name])])
    rows = rows_of(shifted(net, rng), "y", 300, rng, missing)
    new = refitted(net, rows, Fixed("y"))
    matches, imaginary = agreeing(states, rows), 10 * joint(net, states).p.ravel()
    assert_allclose(np.log(posteriors(new, states)), np.log(posteriors(net, states)), atol=1e-9)
    best = by_slsqp(net, states, matches, imaginary, rng)
    assert objective(joint(new, states).p, matches, imaginary) == pytest.approx(best, abs=1e-4)


@settings(max_examples=40)
@given(rngs)
def test_any_dag_keeps_f_its_zeros_and_its_shape_and_beats_the_tables_without_the_class(rng):
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3]))
    rows, size = rows_of(shifted(net, rng), "y", 80, rng), rng.choice([0, 5])
    estimator = Fixed("y", equivalent_sample_size=size)
    new = refitted(net, rows, estimator)
    before, after = (pgd.from_pgmpy(own, "y", predictors=list(states)[:-1]).to_array() for own in (net, new))
    assert_allclose(after, before, atol=1e-8)
    old, counted = joint(net, states), []
    for table in net.cpds:
        own = new.get_cpds(table.variable)
        assert (own.variables, own.state_names) == (table.variables, table.state_names)
        assert_allclose(own.values.sum(axis=0), 1, atol=1e-9)
        assert not own.values[table.values == 0].any()
        counts = size * old.marginal(table.variables)
        np.add.at(counts, tuple(rows[v].cat.codes for v in table.variables), 1)
        values = np.where(counts.any(axis=0), counts, table.values)
        free = cpd(states, table.variable, table.variables[1:], values / values.sum(axis=0))
        counted.append(table if "y" in table.variables else free)
        assert "y" in table.variables or np.allclose(own.values, free.values)
    matches, none = agreeing(states, rows), np.zeros(old.p.size)
    value = objective(joint(new, states).p, matches, none)
    assert value >= objective(joint(bayesian(counted), states).p, matches, none) - 1e-7
    assert estimator.report_.log_likelihood_after == pytest.approx(value)


@pytest.mark.parametrize("missing", [0.0, 0.3])
@pytest.mark.parametrize("size", [0, 10])
def test_on_tan_it_is_the_fixed_discrimination_fit(size, missing):
    rng = np.random.default_rng(1)
    net, states = drawn_network(DAGS["TAN"], rng)
    rows = rows_of(shifted(net, rng, 0.3), "y", 2000, rng, missing)
    model = pgd.fit_fixed_discrimination(pgd.MarkovClassifier.from_pgmpy(net, "y"), rows, equivalent_sample_size=size)
    expected = joint(model.to_bayesian_network(structure=net), states).p
    assert_allclose(joint(refitted(net, rows, Fixed("y", None, size)), states).p, expected, atol=2e-7)


@pytest.mark.parametrize("arcs", [[], [("V4", "V5"), ("V5", "V8")], [("V3", "V5"), ("V4", "V5")]])
def test_a_logistic_regression_becomes_cpds(arcs):
    (x, y), table = votes(), pgd.load_votes()
    whole = x.notna().all(axis=1)
    regression = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(x[whole], y[whole])
    f, dag = pgd.from_sklearn(regression), DiscreteBayesianNetwork([("Class", name) for name in x] + arcs)
    assert dag.fit(table, estimator=Fixed("Class", f)).check_model()
    ours = pgd.MarkovClassifier.from_pgmpy(dag, "Class")
    assert_allclose(ours.predict_proba(x[whole]), regression.predict_proba(x[whole]), atol=1e-9)
    if ("V3", "V5") not in arcs:
        expected = pgd.fit_fixed_discrimination(
            pgd.from_sklearn(regression, target="Class"), table, dag, equivalent_sample_size=10
        )
        assert_allclose(ours.log_probability(table), expected.log_probability(table), atol=1e-4)


@settings(max_examples=30)
@given(rngs)
def test_another_network_s_f_with_zeros_is_held(rng):
    net, states = random_bayesian(rng, zeros=0.25)
    f, rows = pgd.from_pgmpy(net, "y", predictors=list(states)[:-1]), rows_of(net, "y", 50, rng)
    dag = DAG(net.edges)
    dag.add_nodes_from(net)
    new = bayesian(Fixed("y", f).fit(dag, rows).parameters_)
    assert_allclose(pgd.from_pgmpy(new, "y", predictors=list(states)[:-1]).to_array(), f.to_array(), atol=1e-8)


def test_an_f_that_the_dag_cannot_hold_is_refused():
    rng = np.random.default_rng(0)
    net, states = drawn_network({"y": "", "a": "y", "b": "y", "c": "", "d": "yc"}, rng, sizes=[2])
    rows, names = rows_of(net, "y", 50, rng), {name: states[name] for name in "abcd"}
    for terms, own, message in [
        ({("a", "b"): [[0, 0], [0, 1]]}, names, "term over 'a', 'b'.*Add arcs"),
        ({("c",): [0, 1]}, names, "those of 'd' cannot both.*Join"),
        ({("e",): [0, 1]}, {"e": [0, 1]}, "'e' is a predictor of f, but not of the network"),
        ({("a",): [0, 1]}, {"a": ["s0", "other"]}, "states of 'a' are 's0', 'other' in f"),
    ]:
        with pytest.raises(pgd.InputError, match=message):
            net.fit(rows, estimator=Fixed("y", pgd.DiscriminationFunction(own, terms, classes=states["y"])))


def test_latent_nodes_keep_the_f_that_sums_them_out():
    rng = np.random.default_rng(2)
    parents = {"y": "", "h": "y", "a": "h", "b": "hy", "c": "a", "k": "", "d": "kc", "e": "k"}
    net, states = drawn_network(parents, rng, sizes=[2], latents="hk")
    rows, estimator = rows_of(shifted(net, rng), "y", 500, rng).drop(columns=["h", "k"]), Fixed("y")
    new = refitted(net, rows, estimator)
    for summed in ("", "hk"):
        assert_allclose(posteriors(new, states, summed), posteriors(net, states, summed), atol=1e-9)
    moved = {table["variable"] for table in estimator.report_.tables if table["change"] > 0.005}
    assert moved >= set("abcde")
    assert estimator.report_.changed_decisions == 0


def test_hepar2_keeps_its_decisions_when_eight_nodes_are_never_observed():
    net, rng = network("hepar2"), np.random.default_rng(0)
    rows = rows_of(net, "PBC", 6000, rng).drop(columns=HIDDEN)
    with pytest.warns(pgd.PgmDiscrimWarning, match=r"'Cirrhosis'.*never observes. Only decisions on complete rows"):
        new = refitted(net, rows[:1000], Fixed("PBC", equivalent_sample_size=1000))
    before, after = (pgd.MarkovClassifier.from_pgmpy(own, "PBC") for own in (net, new))
    assert (before.predict(rows[1000:]) != after.predict(rows[1000:])).mean() < 0.01
    assert_allclose(after.marginal("Cirrhosis").values, before.marginal("Cirrhosis").values, atol=0.02)
    complete = before.sample(500, seed=1)
    assert_allclose(after.discrimination(complete), before.discrimination(complete), atol=1e-8)


def test_a_network_too_large_for_a_junction_tree_is_refitted_row_by_row():
    net, rng = network("win95pts"), np.random.default_rng(0)
    rows = rows_of(shifted(net, rng), "PrtMem", 200, rng, 0.2)
    on_tree = Fixed("PrtMem").fit(net, rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pgm_discrim.inference.choice.MethodChoice.tree_within", lambda *_: None)
        by_row = Fixed("PrtMem").fit(net, rows)
    assert by_row.report_.log_likelihood_gain == pytest.approx(on_tree.report_.log_likelihood_gain, abs=0.01)


def test_constraints_that_cannot_be_met_hold_their_cells_and_say_so(monkeypatch):
    rng = np.random.default_rng(0)
    net, states = drawn_network({"a": "", "y": "", "b": "ya", "c": "y"}, rng, sizes=[3])
    monkeypatch.setattr("pgm_discrim.fitting.on_dag.solver._MOST_STAGES", 1)
    monkeypatch.setattr(TiedCells, "repaired", lambda _, point, *most: point)
    estimator = Fixed("y")
    new = refitted(net, rows_of(shifted(net, rng), "y", 300, rng), estimator)
    assert_allclose(posteriors(new, states), posteriors(net, states), atol=1e-9)
    assert_allclose(new.get_cpds("b").values, net.get_cpds("b").values, atol=1e-9)
    assert not np.allclose(new.get_cpds("c").values, net.get_cpds("c").values, atol=0.01)
    assert "stayed fixed" in str(estimator.report_)


def test_the_report_matches_the_two_networks():
    rng = np.random.default_rng(3)
    net, states = drawn_network(DAGS["parents and a grandchild"], rng)
    rows, estimator = rows_of(shifted(net, rng, 1.5), "y", 300, rng, 0.4), Fixed("y")
    weights = rng.integers(1, 4, len(rows))
    new, report = refitted(net, rows, estimator, weights), estimator.report_
    old_p, new_p = (joint(own, states).posteriors("y", rows) for own in (net, new))
    assert report.changed_decisions == pytest.approx(np.average(old_p.argmax(1) != new_p.argmax(1), weights=weights))
    assert report.changed_decisions > 0
    likelihoods = [weights @ np.log(agreeing(states, rows) @ joint(own, states).p.ravel()) for own in (net, new)]
    assert report.log_likelihood_gain == pytest.approx(likelihoods[1] - likelihoods[0])
    labels = rows["y"].cat.codes.to_numpy()
    assert report.log_loss_after == pytest.approx(
        np.average(-np.log(new_p[labels >= 0, labels[labels >= 0]]), weights=weights[labels >= 0])
    )
    for table in report.tables:
        cell = {table["variable"]: table["state"], **table["given"]}
        found = [own.get_cpds(table["variable"]).get_value(**cell) for own in (net, new)]
        assert found == pytest.approx([table["before"], table["after"]])
        if not table["given"]:
            gap = new.get_cpds(table["variable"]).values - net.get_cpds(table["variable"]).values
            assert table["change"] == pytest.approx(np.abs(gap).sum() / 2)
    assert [t["change"] for t in report.tables] == sorted((t["change"] for t in report.tables), reverse=True)
    assert json.loads(json.dumps(report.to_dict()))["n_rows"] == 300
    assert f"{report.changed_decisions:.2%}" in report.to_html()
    copies = refitted(net, rows.loc[rows.index.repeat(weights)], Fixed("y"))
    assert_allclose(joint(copies, states).p, joint(new, states).p, atol=1e-9)


@pytest.mark.parametrize("kind", [Fixed, Conditional])
def test_rows_that_the_network_rules_out_are_counted_and_named(kind):
    net = network("asia")
    rows = rows_of(net, "bronc", 60, np.random.default_rng(0)).set_axis([f"p{i}" for i in range(60)])
    rows.loc[["p3", "p7"], ["lung", "either"]] = ["yes", "no"]
    rows.loc["p7", "tub"] = None
    with pytest.warns(pgd.ImpossibleRowsWarning, match=r"2 rows.*row 'p3', row 'p7'.*smoothing="):
        fitted = kind("bronc").fit(net, rows)
    assert (fitted.report_.impossible_rows, fitted.report_.n_rows) == (("p3", "p7"), 58)
    for ours, theirs in zip(
        fitted.parameters_, kind("bronc").fit(net, rows.drop(["p3", "p7"])).parameters_, strict=True
    ):
        assert_allclose(ours.values, theirs.values)
    assert kind("bronc", smoothing=1e-6).fit(net, rows).report_.n_rows == 60
    with pytest.raises(pgd.InputError, match="rule out every row"):
        kind("bronc").fit(net, rows.loc[["p3"]])


@pytest.mark.parametrize("kind", [Fixed, Conditional])
def test_pgmpy_s_protocol_and_bad_input(kind):
    net = pgd.example_network("asia")
    rows, estimator = rows_of(net, "lung", 100, np.random.default_rng(0)), kind("lung", equivalent_sample_size=7)
    assert isinstance(estimator, DiscreteParameterEstimator)
    assert estimator.get_tag("supports_latent_variables")
    assert estimator.get_tag("supports_weighted_data")
    assert estimator.clone().get_params() == estimator.get_params()
    before = [table.values.copy() for table in net.cpds]
    for own, data, weights, message in [
        (kind("Lung"), rows, None, "Did you mean 'lung'"),
        (estimator, rows.astype(object).assign(xray="maybe"), None, "'maybe' at row 0.*on_unknown"),
        (estimator, rows[:0], None, "no rows"),
        (estimator, rows[["lung"]], None, "only the class"),
        (estimator, rows, np.zeros(100), "Every sample_weight is zero"),
        (estimator, rows, [1], "one per row"),
        (estimator, rows.assign(n=[1] * 99 + ["n/a"]), "n", "'n/a' at row 99"),
        (kind("lung", equivalent_sample_size=-1), rows, None, "at least 0"),
        (kind("lung", state_names={"xray": ["a", "b"]}), rows, None, "its CPD has 'yes', 'no'"),
    ]:
        with pytest.raises(pgd.InputError, match=message):
            net.fit(data, estimator=own, sample_weight=weights)
    assert all((table.values == values).all() for table, values in zip(net.cpds, before, strict=True))
    assert net.fit(rows, estimator=estimator) is net
    assert [table.variable for table in estimator.parameters_] == list(net)
    assert estimator.state_names_ == net.states


def test_an_interrupted_fit_leaves_the_network_as_it_was(monkeypatch):
    net = pgd.example_network("asia")
    rows, before = rows_of(net, "lung", 100, np.random.default_rng(0)), [table.copy() for table in net.cpds]

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TiedTables, "_tried", interrupt)
    with pytest.raises(KeyboardInterrupt):
        net.fit(rows, estimator=Fixed("lung"))
    assert all((a.values == b.values).all() for a, b in zip(net.cpds, before, strict=True))


def test_a_new_node_is_learnt_and_a_missing_f_is_refused():
    net, rng = pgd.example_network("asia"), np.random.default_rng(0)
    rows = rows_of(net, "lung", 200, rng).assign(cough=rng.choice([3.0, 1.0, 2.0], 200))
    net.add_edge("bronc", "cough")
    new = refitted(net, rows, Fixed("lung", equivalent_sample_size=0))
    assert new.states["cough"] == [1, 2, 3]
    assert new.get_cpds("cough").to_factor() == DiscreteMLE().fit(net, rows).parameters_[-1].to_factor()
    net.add_edge("lung", "cough")
    with pytest.raises(pgd.InputError, match=r"no CPD for 'cough'.*pass f="):
        Fixed("lung").fit(net, rows)
    with pytest.raises(pgd.InputError, match="'cough' has no CPD and no values"):
        Conditional("lung").fit(net, rows.drop(columns="cough"))


def test_a_fit_that_stops_early_warns_and_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("pgm_discrim.support.progress.DELAY_SECONDS", 0)
    rows = rows_of(network("asia"), "lung", 100, np.random.default_rng(0), 0.5)
    with pytest.warns(pgd.ConvergenceWarning, match="max_iter="):
        assert not Fixed("lung", max_iter=1, show_progress=True).fit(network("asia"), rows).report_.converged
    assert "Fitting" in capsys.readouterr().err


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("name", ["parents and a grandchild", "V among the children"])
def test_conditional_training_matches_a_general_optimiser(name, by_row, monkeypatch):
    if by_row:
        monkeypatch.setattr("pgm_discrim.inference.choice.MethodChoice.tree_within", lambda *_: None)
    rng = np.random.default_rng(0)
    net, states = drawn_network(DAGS[name], rng, sizes=[2, 2, 3])
    rows, logs = rows_of(shifted(net, rng), "y", 200, rng, 0.25), Softmaxes(net, states)
    with_label, without = agreeing(states, rows), agreeing(states, rows.drop(columns="y"))
    imaginary = 30 * joint(net, states).p.ravel()

    def loss(flat):
        return (logsumexp(flat, b=without, axis=-1) - logsumexp(flat, b=with_label, axis=-1)).sum() - imaginary @ flat

    best = minimize(lambda x: loss(logs(x).ravel()), logs.start, method="BFGS").fun
    new = refitted(net, rows, Conditional("y", 30, tol=1e-12))
    assert loss(np.log(joint(new, states).p).ravel()) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("arcs", [[], [(f"V{i}", f"V{i + 1}") for i in range(1, 16)]], ids=["naive", "chain"])
def test_conditional_training_beats_the_add_one_fit_on_held_out_votes(arcs):
    table, losses = pgd.load_votes().dropna().reset_index(drop=True), np.zeros(2)
    for fold in range(3):
        held = table[table.index % 3 == fold]
        for k, estimator in enumerate([Conditional("Class"), DiscreteBayesianEstimator(prior_type="K2")]):
            dag = DiscreteBayesianNetwork([("Class", name) for name in table.columns.drop("Class")] + arcs)
            model = pgd.MarkovClassifier.from_pgmpy(dag.fit(table.drop(held.index), estimator=estimator), "Class")
            losses[k] += (model.log_probability(held.drop(columns="Class")) - model.log_probability(held)).sum()
    assert losses[0] < 0.8 * losses[1]


def test_validation_keeps_a_true_network_and_corrects_a_wrong_one():
    rng = np.random.default_rng(0)
    net, _ = drawn_network(DAGS["TAN"], rng)
    on_own_rows = Conditional("y").fit(net, rows_of(net, "y", 500, rng)).report_
    assert on_own_rows.equivalent_sample_size >= 2000
    assert "rows alone" not in str(on_own_rows)

    other = shifted(net, rng, 2)
    corrected = refitted(net, rows_of(other, "y", 500, rng), Conditional("y"))
    held_out = rows_of(other, "y", 5000, rng)
    before, after, best = (
        pgd.evaluate(model, held_out, "y").scores.value["log_loss"] for model in (net, corrected, other)
    )
    assert after - best < 0.1 * (before - best)


def test_conditional_training_gives_a_latent_node_a_use():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(400, 2)), columns=["a", "b"]).eval("y = a != b")
    dag = DiscreteBayesianNetwork([("h", "a"), ("h", "b"), ("h", "y")], latents={"h"})
    estimator = Conditional("y", state_names={"h": range(6)})
    assert dag.fit(rows, estimator=estimator).check_model()
    assert (pgd.MarkovClassifier.from_pgmpy(dag, "y").predict(rows) == rows["y"]).all()
    with pytest.raises(pgd.InputError, match="No row has a label"):
        estimator.fit(dag, rows.drop(columns="y"))


def test_a_few_lucky_rows_do_not_lead_validation_away_from_a_true_network():
    net = network("asia")
    for seed in range(1, 7):  # Only the rare rows with tuberculosis say anything, and they often all agree.
        rows = pgd.MarkovClassifier.from_pgmpy(net, "lung").sample(300, seed=seed)
        assert refitted(net, rows, Conditional("lung")).get_cpds("lung").values[0, 0] == pytest.approx(0.1, abs=0.03)


def test_what_would_quietly_spoil_a_refit_is_said():
    net = network("asia")
    rows = rows_of(net, "lung", 50, np.random.default_rng(0))
    with pytest.raises(pgd.InputError, match="weights sum to 1, so all 50 rows together would count as one case"):
        Fixed("lung").fit(net, rows, np.full(50, 0.02))
    assert "of total weight 25" in str(Fixed("lung").fit(net, rows, np.full(50, 0.5)).report_)
    with pytest.warns(pgd.PgmDiscrimWarning, match="No value of 'lung' is one of the network's states"):
        Fixed("lung", on_unknown="missing").fit(
            net, rows.assign(lung=rows["lung"].cat.rename_categories(["ill", "well"]))
        )
    assert "became zero" in str(Fixed("lung", net, 0).fit(net, rows).report_)
    assert Conditional("lung", np.inf).fit(net, rows).report_.log_likelihood_gain == 0


@settings(max_examples=15)
@given(rngs)
def test_nodes_confines_either_estimator(rng):
    net, states = random_bayesian(rng, zeros=0.1)
    rows = rows_of(shifted(net, rng), "y", 100, rng, missing=rng.choice([0, 0.2]))
    nodes = rng.choice(list(net), rng.integers(1, len(net)), replace=False).tolist()
    kept, trained = Fixed("y", nodes=nodes), Conditional("y", 5, nodes=nodes)
    for estimator in (kept, trained):
        new = refitted(net, rows, estimator)
        for name in set(net) - set(nodes):
            assert np.array_equal(values_of(new)[name], values_of(net)[name])
        model = pgd.MarkovClassifier.from_pgmpy(new, "y")
        assert estimator.report_.log_likelihood_after == pytest.approx(model.log_probability(rows).sum())
    assert_allclose(posteriors(bayesian(kept.parameters_), states), posteriors(net, states), atol=1e-8)
    assert trained.report_.log_loss_after <= trained.report_.log_loss_before + 1e-12


def test_nodes_that_could_not_do_the_job_are_refused():
    asia, rows = network("asia").copy(), rows_of(network("asia"), "lung", 50, np.random.default_rng(0))
    with pytest.raises(pgd.InputError, match=r"changes the CPDs of .*'either'.*nodes="):
        Fixed("lung", network("asia"), nodes=["lung"]).fit(asia, rows)
    asia.remove_cpds("xray")
    with pytest.raises(pgd.InputError, match=r"no CPD for 'xray'.*nodes="):
        Conditional("lung", nodes=["lung"]).fit(asia, rows)


def test_the_report_shows_the_class_shares_and_other_nodes_decisions():
    net, rng = network("hepar2"), np.random.default_rng(0)
    model = pgd.MarkovClassifier.from_pgmpy(net, "PBC")
    usual = Fixed("PBC").fit(net, model.sample(600, rng)).report_
    assert not usual.shares_differ
    assert "with_prevalence" not in str(usual)
    rows = model.with_prevalence({"present": 0.05, "absent": 0.95}).sample(600, rng)
    for data in (rows.drop(columns="PBC"), rows):
        fitted = Fixed("PBC", nodes=[name for name in net if name != "PBC"][::2]).fit(net, data)
        assert "with_prevalence" in str(fitted.report_)
    report = json.loads(json.dumps(fitted.report_.to_dict()))
    share = (rows["PBC"] == "present").mean()
    assert report["class_shares"][0] == {
        "class": "present",
        "network": pytest.approx(0.3848, abs=1e-4),
        "data": pytest.approx(share),
    }
    moved = {entry["variable"]: entry["changed"] for entry in report["other_decisions"]}
    for name in ("ChHepatitis", "alcoholism", next(iter(moved))):
        old, new = (pgd.MarkovClassifier.from_pgmpy(own, name) for own in (net, bayesian(fitted.parameters_)))
        assert moved.get(name, 0) == pytest.approx((old.predict(rows) != new.predict(rows)).mean())
    assert max(moved.values()) > 0.02


def test_on_naive_bayes_conditional_training_predicts_as_well_as_a_tuned_logistic_regression():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X = X.apply(lambda column: pd.qcut(column, 5, labels=False))
    table, onehot = X.assign(y=y).astype("category"), OneHotEncoder().fit_transform(X)
    trained = DiscreteBayesianNetwork([("y", name) for name in X]).fit(table[::2], estimator=Conditional("y"))
    ours = log_loss(y[1::2], pgd.MarkovClassifier.from_pgmpy(trained, "y").predict_proba(table[1::2]))
    search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": np.logspace(-2, 2, 9)}, scoring="neg_log_loss")
    assert ours < 1.1 * log_loss(y[1::2], search.fit(onehot[::2], y[::2]).predict_proba(onehot[1::2]))


@pytest.mark.parametrize("first_fit", [DiscreteBayesianEstimator(prior_type="K2"), DiscreteBayesianEstimator()])
def test_a_network_that_was_fitted_to_the_rows_trains_as_well_as_its_bare_dag(first_fit):
    """Its CPDs have seen every row that validation holds out, so they must not be a candidate."""
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    table = X.iloc[:, 8:20].apply(lambda column: pd.qcut(column, 3, labels=False)).assign(y=y)
    arcs = [("y", name) for name in table.columns.drop("y")]
    fitted = DiscreteBayesianNetwork(arcs).fit(table, estimator=first_fit)

    from_fitted = Conditional("y").fit(fitted, table).report_
    from_bare = Conditional("y").fit(DiscreteBayesianNetwork(arcs), table).report_
    assert from_fitted.log_loss_after == pytest.approx(from_bare.log_loss_after, rel=1e-4)
    assert from_fitted.log_loss_after < 0.7 * from_fitted.log_loss_before
    assert "13 CPDs with the class came from the rows alone" in str(from_fitted)


def test_relearning_keeps_zeros_and_the_cpds_that_the_rows_cannot_judge():
    rng = np.random.default_rng(0)
    net, _ = drawn_network({"y": "", "a": "y", "b": "y", "c": "y", "unseen": "y"}, rng, sizes=(3,))
    net.get_cpds("a").values[:, 0] = [0.0, 0.3, 0.7]
    rows = rows_of(shifted(net, rng, 3), "y", 400, rng).drop(columns="unseen")
    estimator = Conditional("y")
    trained = values_of(refitted(net, rows, estimator))
    assert "4 CPDs with the class came from the rows alone" in " ".join(estimator.report_.notes)
    assert_allclose(trained["a"] == 0, values_of(net)["a"] == 0)
    assert_allclose(trained["unseen"], values_of(net)["unseen"])
