import pickle
import tracemalloc
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import (
    binary,
    random_bayesian,
    random_function,
    random_rows,
    random_states,
    random_terms,
    ring,
    rngs,
)


def random_model(rng, **options):
    f = random_function(rng, **options)
    g = random_terms(rng, f.state_names)
    return pgd.MarkovClassifier(f, g), oracle.Joint.of_equation_5(f, g)


def grid_model(side):
    rng = np.random.default_rng(0)
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    f = pgd.DiscriminationFunction(binary(graph), {edge: 0.1 * rng.normal(size=(2, 2)) for edge in graph.edges})
    return pgd.MarkovClassifier(f), pd.DataFrame(rng.integers(2, size=(50, side**2)))


@pytest.mark.usefixtures("engine")
@given(rngs)
def test_posteriors_and_log_probabilities_with_gaps(rng):
    model, joint = random_model(rng)
    rows = random_rows(rng, joint.state_names, 25, missing=0.4)
    assert_allclose(model.predict_proba(rows), joint.posteriors("C", rows), rtol=1e-9)
    expected = [np.log(joint.weights([], row)) for row in oracle.records(rows)]
    assert_allclose(model.log_probability(rows), expected, atol=1e-10)


@pytest.mark.usefixtures("engine")
@given(rngs)
def test_marginals_come_in_the_order_asked(rng):
    model, joint = random_model(rng)
    names = rng.permutation(list(joint.state_names)).tolist()
    asked = names[:2]
    evidence = {name: joint.state_names[name][-1] for name in names[2 : rng.integers(2, 5)]}
    factor = model.marginal(asked, evidence)
    assert factor.variables == asked
    assert factor.state_names == {name: joint.state_names[name] for name in asked}
    assert_allclose(factor.values, joint.marginal(asked, evidence), atol=1e-12)


@pytest.mark.usefixtures("engine")
@given(rngs)
def test_imputation_gives_each_gap_its_most_probable_state(rng):
    model, joint = random_model(rng)
    rows = random_rows(rng, joint.state_names, 10, missing=0.4).drop(columns="x0")
    filled = model.impute(rows)
    assert filled.columns.tolist() == [*rows.columns, "x0"]
    for before, after in zip(oracle.records(rows), oracle.records(filled), strict=True):
        for name, states in joint.state_names.items():
            if pd.isna(before.get(name)):
                chances = joint.marginal([name], before)
                assert chances[states.index(after[name])] == pytest.approx(chances.max())
            else:
                assert after[name] == before[name]


def test_imputation_keeps_the_types_and_spellings_of_the_table():
    states = {"n": ["0", "1"], "c": ["lo", "hi"], "x": list(pd.interval_range(0, 2))}
    model = pgd.MarkovClassifier(pgd.DiscriminationFunction(states, {}), {(v,): [0, 1] for v in states})
    rows = pd.DataFrame({"id": [1, 2], "n": [1, None], "c": pd.Categorical(["lo", None]), "x": [0.5, None]}, [3, 3])
    filled = model.impute(rows)
    assert filled.to_numpy().tolist() == [[1, 1.0, "lo", 0.5], [2, 1.0, "hi", pd.Interval(1, 2)]]
    assert filled.dtypes.astype(str).tolist() == ["int64", "float64", "category", "object"]
    assert filled.index.tolist() == [3, 3]
    assert rows.isna().sum().sum() == 3


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize("seed", range(4))
def test_samples_and_drawn_imputations_follow_the_joint(seed):
    rng = np.random.default_rng(seed)
    n = 40_000
    model, joint = random_model(rng, states=random_states(rng, 4, fewest=2), scale=0.5)
    evidence = {"x1": "s1"}
    drawn = model.impute(pd.DataFrame({"x1": ["s1"] * n, "C": None}), method="sample", seed=seed)
    for rows, given_ in ((model.sample(n, seed), {}), (drawn, evidence)):
        names = [name for name in joint.state_names if name not in given_]
        p = joint.marginal(names, given_)
        cells = np.ravel_multi_index([pd.Categorical(rows[v], joint.state_names[v]).codes for v in names], p.shape)
        assert chisquare(np.bincount(cells, minlength=p.size), n * p.ravel()).pvalue > 1e-3
    assert model.sample(9, 1).equals(model.sample(9, 1))
    assert model.sample(0).shape == (0, 5)


def cancelling_posterior(cpds, states, row):
    """The product of the tables that hold the class or reach one through the row's gaps."""
    gaps = {name for name in states if name == "y" or pd.isna(row[name])}
    reached = {"y"}
    for _ in states:
        reached |= {name for table in cpds if reached & set(table.variables) for name in table.variables} & gaps
    joint = oracle.Joint.of_factors([table for table in cpds if reached & set(table.variables)], states)
    with np.errstate(invalid="ignore"):
        return joint.marginal(["y"], row)


@pytest.mark.usefixtures("engine")
@given(rngs)
def test_zeros_cancel_just_where_the_row_separates_them_from_the_class(rng):
    network, states = random_bayesian(rng, zeros=0.5)
    rows = random_rows(rng, states, 12, missing=0.35)
    expected = np.array([cancelling_posterior(network.cpds, states, row) for row in oracle.records(rows)])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_allclose(pgd.MarkovClassifier.from_pgmpy(network, "y").predict_proba(rows), expected, atol=1e-12)
    assert [w.category for w in caught] == [pgd.ImpossibleRowsWarning] * int(np.isnan(expected).any())


@pytest.mark.usefixtures("engine")
def test_rows_that_underflow_are_exact():
    """The first half of a chain favours one class by e^1500, and the second half the other."""
    n = 1000
    rng = np.random.default_rng(0)
    slopes = np.repeat([3.0, -3.0], n // 2)
    couplings = rng.normal(size=(n - 1, 2, 2))
    f = pgd.DiscriminationFunction(binary(range(n)), {(i,): [-w, w] for i, w in enumerate(slopes)})
    model = pgd.MarkovClassifier(f, {(i, i + 1): couplings[i] for i in range(n - 1)})
    rows = pd.DataFrame(np.ones((3, n)))
    rows.iloc[0, [5, 700]] = np.nan
    rows.iloc[1, 10:990] = np.nan
    rows.iloc[2, ::2] = np.nan

    def forward(row, c):
        local = np.where(np.isnan(row)[:, None] | (row[:, None] == [0, 1]), c * slopes[:, None] * [-0.5, 0.5], -np.inf)
        alpha = local[0]
        for i in range(1, n):
            alpha = logsumexp(alpha[:, None] + couplings[i - 1], axis=0) + local[i]
        return logsumexp(alpha)

    logs = np.array([[forward(row, c) for c in (-1, 1)] for row in [*rows.to_numpy(), np.full(n, np.nan)]])
    assert_allclose(model.predict_proba(rows), softmax(logs[:3], axis=1), rtol=1e-8)
    assert_allclose(model.log_probability(rows), logsumexp(logs[:3], axis=1) - logsumexp(logs[3]), rtol=1e-11)
    chances = model.marginal([5], rows.iloc[0].dropna().to_dict()).values
    assert model.impute(rows[:1])[5].item() == chances.argmax()
    assert model.impute(rows.iloc[[0] * 300], method="sample", seed=0)[5].mean() == pytest.approx(chances[1], abs=0.1)


def test_a_network_too_wide_for_a_tree_still_scores_rows_with_a_few_gaps():
    model, rows = grid_model(30)
    both = pd.concat([rows[:1]] * 2).astype(float)
    both[7] = [0, 1]
    odds = model.discrimination(both)
    expected = softmax([logsumexp(-odds / 2), logsumexp(odds / 2)])
    assert_allclose(model.predict_proba(both.drop(columns=7)), [expected] * 2)
    with pytest.raises(pgd.TooLargeError, match=r"At row 0: .*899 missing values.*Observe more"):
        model.predict_proba(rows[[0]])
    with pytest.raises(pgd.TooLargeError, match=r"width 30 .*largest clique holds .*fewer or shorter cycles"):
        pgd.fit_fixed_discrimination(model.discrimination, rows)


def test_a_ten_by_ten_grid_is_fitted_and_the_limit_is_adjustable():
    model, rows = grid_model(10)
    fitted = pgd.fit_fixed_discrimination(model.discrimination, rows, equivalent_sample_size=4)
    assert_allclose(fitted.marginal([44, 45]).values, (pd.crosstab(rows[44], rows[45]) + 1) / 54, atol=1e-8)
    with pgd.set_limits(memory=10**6), pytest.raises(pgd.TooLargeError, match="over the limit of 1,000,000 bytes"):
        pgd.fit_fixed_discrimination(model.discrimination, rows)


def test_working_memory_does_not_grow_with_the_rows_and_threads_do_not_matter():
    model = pgd.MarkovClassifier(ring(30, np.random.default_rng(0))[0])
    rows = model.sample(70_000, 0).drop(columns=[3, 17])
    peaks = []
    with pgd.set_limits(threads=1):
        alone = model.predict_proba(rows)
    for table in (pd.concat([rows] * 2), pd.concat([rows] * 10)):  # Each has several whole blocks.
        tracemalloc.start()
        with pgd.set_limits(threads=3):
            result = model.predict_proba(table)
        peaks.append(tracemalloc.get_traced_memory()[1] - result.to_numpy().nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
    assert_allclose(result[: len(rows)], alone, rtol=1e-14)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(rows), alone, rtol=1e-14)


@pytest.mark.usefixtures("engine")
def test_bad_queries_are_named():
    model = pgd.MarkovClassifier(pgd.DiscriminationFunction(binary("ab"), {}), {("a",): [0, -np.inf]})
    for call, message in (
        (lambda: model.marginal(["b"], {"a": 1}), "probability zero"),
        (lambda: model.marginal(["a"], {"a": 0}), "in the evidence too"),
        (lambda: model.marginal(["a"], {"b": 5}), "value 5"),
        (lambda: model.sample(-1), "whole number"),
        (lambda: model.predict(pd.DataFrame({"a": [0]}), on_unknown="skip"), "on_unknown"),
        (lambda: pgd.MarkovClassifier(model.discrimination, {("a",): [0, np.inf]}), r"\+inf"),
        (lambda: pgd.MarkovClassifier(model), "discrimination"),
    ):
        with pytest.raises(pgd.PgmDiscrimError, match=message):
            call()
    with pytest.warns(pgd.ImpossibleRowsWarning, match="1 row"):
        assert model.impute(pd.DataFrame({"a": [1, 0], "b": [None, None]}))["b"].isna().tolist() == [True, False]


@pytest.mark.usefixtures("engine")
def test_a_model_with_no_predictors_gives_its_prior():
    model = pgd.MarkovClassifier(pgd.DiscriminationFunction({}, {}, np.log(3)))
    assert_allclose(model.predict_proba(pd.DataFrame({"x": [1]})), [[0.25, 0.75]])
    assert_allclose(model.to_factors()[0].values, [0.25, 0.75])
