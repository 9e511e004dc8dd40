"""Inference row by row, on models with enough cycles and zeros to need all of it, and on real networks."""

import os
import signal
import threading
import time
import tracemalloc
import warnings
from itertools import combinations
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

import pgm_discrim as pgd
from pgm_discrim.inference.by_row import elimination as row_elimination
from pgm_discrim.inference.by_row import folded_leaves
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.inference.circuit.method import Circuits
from pgm_discrim.inference.log_linear import family as families
from pgm_discrim.inference.tree.propagation import Propagation
from pgm_discrim.support import progress
from tests import oracle
from tests.inference.test_distribution import grid_model
from tests.random_cases import bayesian, binary, cpd, network, random_bayesian, random_function, random_rows, rngs

from_pgmpy = pgd.MarkovClassifier.from_pgmpy
pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")


def tangled(rng):
    """A network of 13 variables with many cycles and zeros, and its joint table."""
    states = {name: list(range(rng.integers(2, 4))) for name in rng.permutation([*"abcdefghijkl", "y"]).tolist()}
    names = list(states)
    tables = []
    zeros = rng.choice([0, 0.3, 0.6])
    for place, child in enumerate(names):
        parents = rng.permutation(names[:place])[:3].tolist()
        values = rng.uniform(0.05, 1, [len(states[name]) for name in (child, *parents)])
        values[(rng.random(values.shape) < zeros) & (values < values.max(axis=0))] = 0
        tables.append(cpd(states, child, parents, values / values.sum(axis=0)))
    operands = [part for table in tables for part in (table.values, list(map(names.index, table.variables)))]
    return from_pgmpy(bayesian(tables), "y"), oracle.Joint(states, np.einsum(*operands, range(13), optimize=True))


def blanked(rows, share, seed=0):
    return rows.mask(np.random.default_rng(seed).random(rows.shape) < share)


@pytest.mark.usefixtures("engine")
@settings(max_examples=15)
@given(rngs)
def test_every_query_on_tangled_networks(rng):
    model, joint = tangled(rng)
    rows = blanked(model.sample(4, rng).astype(object), rng.choice([0.5, 0.8]), rng)
    assert_allclose(model.predict_proba(rows), joint.posteriors("y", rows), atol=1e-13)
    expected = [joint.weights([], row) for row in oracle.records(rows)]
    assert_allclose(np.exp(model.log_probability(rows)), expected, rtol=1e-11)
    modes, best, drawn = (oracle.records(model.impute(rows, method=m)) for m in ("mode", "joint", "sample"))
    for r, row in enumerate(oracle.records(rows)):
        gaps = [name for name in row if pd.isna(row[name])]
        chances = joint.marginal(gaps, row)
        assert chances[tuple(best[r][name] for name in gaps)] == pytest.approx(chances.max(), rel=1e-11)
        assert chances[tuple(drawn[r][name] for name in gaps)] > 0
        for axis, name in enumerate(gaps):
            marginal = np.einsum(chances, range(len(gaps)), [axis])
            assert marginal[modes[r][name]] == pytest.approx(marginal.max(), rel=1e-11)


@pytest.mark.usefixtures("engine")
@settings(max_examples=25)
@given(rngs)
def test_arcs_that_make_no_difference(rng):
    states = {name: list(range(rng.integers(2, 4))) for name in rng.permutation([*"abcdefgh", "y"]).tolist()}
    names = list(states)
    tables = []
    for place, child in enumerate(names):
        family = [child, *rng.permutation(names[:place])[:3].tolist()]
        shape = [len(states[name]) for name in family]
        values = np.broadcast_to(rng.uniform(0.05, 1, np.where(rng.random(len(shape)) < 0.4, 1, shape)), shape).copy()
        values[(-1,) * len(shape)] *= rng.choice([1, 1, 2])  # One cell may be all that an arc changes.
        tables.append(cpd(states, child, family[1:], values / values.sum(axis=0)))
    operands = [part for table in tables for part in (table.values, list(map(names.index, table.variables)))]
    joint = oracle.Joint(states, np.einsum(*operands, range(9), optimize=True))
    model = from_pgmpy(bayesian(tables), "y")
    rows = blanked(model.sample(8, rng).drop(columns="y").astype(object), 0.6, rng)
    assert_allclose(model.predict_proba(rows), joint.posteriors("y", rows), atol=1e-13)


@pytest.mark.usefixtures("engine")
def test_a_zero_behind_an_arc_that_makes_no_difference_rules_a_row_out():
    states = {"y": [0, 1], "x": [0, 1], "idle": [0, 1], "never": [0, 1]}
    tables = [
        cpd(states, "y", [], [0.5, 0.5]),
        cpd(states, "idle", [], [0.3, 0.7]),
        cpd(states, "x", ["y", "idle"], [[[0.2, 0.2], [0.6, 0.6]], [[0.8, 0.8], [0.4, 0.4]]]),
        cpd(states, "never", ["idle"], [[1, 1], [0, 0]]),
    ]
    rows = pd.DataFrame({"x": [0, 0], "never": [0, 1]})
    assert_allclose(from_pgmpy(bayesian(tables), "y").predict_proba(rows), [[0.25, 0.75], [np.nan, np.nan]])


@pytest.mark.usefixtures("engine")
@settings(max_examples=25)
@given(rngs)
def test_a_diagnostic_network_s_branches_fold_exactly(rng):
    states = {name: list(range(rng.integers(2, 5))) for name in "yabcdefghij"}
    names = list(states)
    tables = []
    zeros = rng.choice([0, 0.3])
    for place, child in enumerate(names):
        parents = [] if place in (0, 7) else ["y"]
        parents += rng.permutation(names[1:place])[: rng.choice([0, 1, 1, 2])].tolist()
        values = rng.uniform(0.05, 1, [len(states[name]) for name in (child, *parents)])
        values[(rng.random(values.shape) < zeros) & (values < values.max(axis=0))] = 0
        tables.append(cpd(states, child, parents, values / values.sum(axis=0)))
    operands = [part for table in tables for part in (table.values, list(map(names.index, table.variables)))]
    model = from_pgmpy(bayesian(tables), "y")
    joint = oracle.Joint(states, np.einsum(*operands, range(11), optimize=True))
    rows = blanked(model.sample(12, rng).astype(object), rng.choice([0.3, 0.7]), rng)
    with mock.patch.multiple(folded_leaves, _USUAL_CELLS=int(rng.choice([64, 2**14])), _PATTERNS=1):
        assert_allclose(model.predict_proba(rows), joint.posteriors("y", rows), atol=1e-13)


@given(rngs)
def test_the_joint_filling_is_the_most_probable_and_an_impossible_row_keeps_its_gaps(rng):
    net, states = random_bayesian(rng, zeros=0.5)
    joint = oracle.Joint.of_factors(net.cpds, states)
    rows = random_rows(rng, states, 8, missing=0.5)
    filled = from_pgmpy(net, "y").impute(rows, method="joint")
    for before, after in zip(oracle.records(rows), oracle.records(filled), strict=True):
        gaps = [name for name in before if pd.isna(before[name])]
        most = joint.weights(gaps, before).max()
        assert [name for name in after if pd.isna(after[name])] == ([] if most else gaps)
        assert joint.weights([], after) == pytest.approx(most)


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("seed", range(3))
def test_draws_from_a_network_with_zeros_follow_it(seed):
    model, joint = tangled(np.random.default_rng(seed))
    n = 20_000
    evidence = model.sample(1, 0)[["c", "k"]].iloc[0].to_dict()
    drawn = model.impute(pd.DataFrame([evidence | {"y": None}] * n), method="sample", seed=0)
    for rows, given_ in ((model.sample(n, 1), {}), (drawn, evidence)):
        p = joint.marginal(list("aeiy"), given_)
        counts = np.bincount(np.ravel_multi_index(rows[list("aeiy")].to_numpy(int).T, p.shape), minlength=p.size)
        assert not counts[p.ravel() == 0].any()
        assert chisquare(counts[p.ravel() > 0], n * p[p > 0]).pvalue > 1e-4


@pytest.mark.usefixtures("engine")
@settings(max_examples=30)
@given(rngs)
def test_tables_that_span_thousands_of_nats_are_exact(rng):
    f = random_function(rng, 2, scale=rng.choice([100, 400, 3000]))
    logs = f.to_array()[..., None] * [-0.5, 0.5]
    rows = random_rows(rng, f.state_names, 6, missing=0.5)
    model = pgd.MarkovClassifier(f)
    for r, row in enumerate(oracle.records(rows)):
        index = tuple(slice(None) if pd.isna(row[v]) else labels.index(row[v]) for v, labels in f.state_names.items())
        expected = logsumexp(logs[index].reshape(-1, 2), axis=0) - logsumexp(logs)
        log_joint = [model.log_probability(rows[r : r + 1].assign(C=label)).item() for label in f.classes]
        assert_allclose(log_joint, expected, atol=1e-9)


def test_a_row_too_large_is_named_before_anything_is_allocated():
    model, rows = grid_model(30)
    rows = rows[:3].astype(float).set_axis(pd.Index(["ann", "bob", "cy"], name="patient"))
    rows.iloc[0, 5] = np.nan
    rows.iloc[1, 1:] = np.nan
    model.predict_proba(rows[:1])
    tracemalloc.start()
    with pytest.raises(pgd.TooLargeError, match=r"At patient 'bob': .*899 missing values.*over the limit of 1.0 GiB"):
        model.predict_proba(rows)
    assert tracemalloc.get_traced_memory()[1] < 2**25
    tracemalloc.stop()


def test_modes_fall_back_on_one_query_per_gap(monkeypatch):
    """With no evidence every node is barren, which only the queries about single variables can use."""
    net = network("insurance")
    expected = from_pgmpy(net, "Age").impute({"Age": None, "Mileage": None})
    monkeypatch.setattr(MethodChoice, "tree_within", lambda *_: None)
    with pgd.set_limits(memory=2**16):
        assert from_pgmpy(net, "Age").impute({"Age": None, "Mileage": None}).equals(expected)


def test_the_method_is_chosen_by_cost(monkeypatch):
    used = []
    collect = Propagation.log_joint
    answer = row_elimination.RowElimination.answer
    monkeypatch.setattr(Propagation, "log_joint", lambda *a: used.append("tree") or collect(*a))
    monkeypatch.setattr(row_elimination.RowElimination, "answer", lambda *a: used.append("rows") or answer(*a))
    model, rows = grid_model(8)
    monkeypatch.setattr(Circuits, "quicker_than", lambda *_: None)
    rows = pd.concat([rows] * 40)
    model.predict_proba(blanked(rows, 0.05))
    on_tree = model.predict_proba(rows[[0, 63]])
    from_pgmpy(network("asia"), "bronc").predict_proba({"smoke": "yes"})
    assert used == ["rows", "tree", "tree"]
    assert_allclose(grid_model(8)[0].predict_proba(rows[[0, 63]][:3]), on_tree[:3], rtol=1e-12)
    assert used[3:] == ["rows"]


@pytest.mark.parametrize(("name", "target"), [("water", "CBODD_12_30"), ("pathfinder", "Fault"), ("link", "N22_d_m")])
def test_real_networks_agree_with_pyagrum(name, target):
    from benchmarks.networks import Agrum

    net = network(name)
    model = from_pgmpy(net, target)
    peer = Agrum(net, target)
    complete = model.sample(200, 0)
    rows = blanked(complete.drop(columns=target), 0.3)
    with pgd.set_limits(threads=1):
        alone = model.predict_proba(rows)
    assert_allclose(alone[:10], peer.predict_proba(rows[:10]), atol=2e-6)
    with pgd.set_limits(threads=3):
        assert_allclose(model.predict_proba(pd.concat([rows] * 10))[-200:], alone, rtol=1e-12)
    codes = {v: complete[v].cat.codes for v in complete}
    logs = sum(np.log(table.values[tuple(codes[v] for v in table.variables)]) for table in net.cpds)
    assert_allclose(model.log_probability(complete), logs, atol=2e-6)
    assert np.isfinite(model.log_probability(model.impute(rows[:20], method="joint"))).all()
    assert_allclose(model.marginal(target, rows.iloc[0].dropna()).values, alone.iloc[0], atol=1e-12)


def test_ctrl_c_stops_the_kernel_in_the_middle_of_a_row(monkeypatch):
    model, rows = grid_model(16)
    entered = threading.Event()
    left = threading.Event()
    states = []
    model.predict_proba(blanked(rows, 0.1))
    answer_rows = row_elimination.answer_rows

    def watched(workspace, *arguments):
        if threading.current_thread() is not threading.main_thread() and not entered.is_set():
            entered.set()
            os.kill(os.getpid(), signal.SIGINT)
            give_up = time.monotonic() + 30
            while not workspace.progress["stop"][0] and time.monotonic() < give_up:
                time.sleep(0.01)
            states.append(answer_rows(workspace, *arguments))
            left.set()
            return states[-1]
        return answer_rows(workspace, *arguments)

    watched.compiled = answer_rows.compiled
    monkeypatch.setattr(row_elimination, "answer_rows", watched)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    with pgd.set_limits(threads=1), pytest.raises(KeyboardInterrupt):
        model.predict_proba(rows[[0]][:3])
    signal.signal(signal.SIGINT, before)
    assert left.wait(30)  # An interrupt that comes while the thread starts does not wait for it.
    assert states == [0]
    monkeypatch.undo()
    assert_allclose(model.predict_proba(rows[[0]][:1]).sum(axis=1), 1)


def test_long_predictions_show_progress(monkeypatch, capsys):
    model, rows = grid_model(30)
    rows = blanked(pd.concat([rows] * 10), 0.1)
    model.predict_proba(rows[:9])
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.0)
    model.predict_proba(rows)
    assert not capsys.readouterr().err
    model.predict_proba(rows, show_progress=True)
    assert int(capsys.readouterr().err.partition("/500")[0].split()[-1]) < 500


def all_pairs(n, rng):
    terms = {pair: 0.3 * rng.normal(size=(2, 2)) for pair in combinations(range(n), 2)}
    return pgd.DiscriminationFunction(binary(range(n)), terms)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_one_dense_table_gives_the_tree_s_fit(monkeypatch, missing):
    rng = np.random.default_rng(0)
    f = all_pairs(5, rng)
    rows = random_rows(rng, f.state_names | {"C": [-1, 1]}, 300, missing)
    on_tree = pgd.fit_fixed_discrimination(f, rows, equivalent_sample_size=5)
    monkeypatch.setattr(families, "_LARGE_TABLE", 0)
    dense = pgd.fit_fixed_discrimination(f, rows, equivalent_sample_size=5)
    assert_allclose(oracle.Joint.of_model(dense).p, oracle.Joint.of_model(on_tree).p, atol=1e-7)
    assert dense.report.log_likelihood[-1] == pytest.approx(on_tree.report.log_likelihood[-1])


def test_all_pairs_of_22_predictors_fit_under_the_default_limit():
    rng = np.random.default_rng(0)
    f = all_pairs(22, rng)
    rows = pd.DataFrame(rng.integers(2, size=(500, 22)))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = pgd.fit_fixed_discrimination(f, rows, equivalent_sample_size=4, show_progress=False)
    assert_allclose(model.marginal([3, 17]).values, (pd.crosstab(rows[3], rows[17]) + 1) / 504, atol=1e-9)
    both = rows.iloc[[0, 0]].copy()
    both.iloc[1, 0] = 1 - both.iloc[0, 0]
    weights = np.array([1 + 4 / 2**22, 4 / 2**22])
    expected = weights @ softmax(f(both)[:, None] * [0, 1], axis=1) / weights.sum()
    assert_allclose(model.predict_proba(rows[:1].drop(columns=0)), [expected], rtol=1e-9)
