"""Tests of interactions, against R, against the textbook formula, and in seeded simulations."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import chi2

import pgm_discrim as pgd
from pgm_discrim.learning.interactions.score_tests import holm

VOTES = pgd.load_votes()[["Class", "V2", "V3", "V5", "V10", "V11"]]
# From R 4.2 on the 360 complete rows: anova(glm(Class ~ ., binomial), glm(Class ~ . + V2:V3, binomial), test="Rao").
RAO = {
    "V2 V3": 1.748212,
    "V2 V5": 0.104342,
    "V2 V10": 0.993028,
    "V2 V11": 0.142473,
    "V3 V5": 0.136894,
    "V3 V10": 0.593715,
    "V3 V11": 0.000314,
    "V5 V10": 0.094237,
    "V5 V11": 0.484944,
    "V10 V11": 0.370912,
}
# The same beside V2:V10 + V10:V11, with the degrees of freedom. V2:V11 closes a triangle, and so brings V2:V10:V11.
RAO_WITH_EDGES = {"V2 V11": (0.215507, 2), "V2 V10": (0.750899, 1), "V3 V5": (0.169127, 1)}


def by_pair(tests):
    return tests.set_index(tests["first"] + " " + tests["second"])


def simulated(rng, n, n_classes=2, scale=0.6, planted=0.0):
    """Six predictors of three states, each often a copy of the one before. Only x0 and x3 can interact."""
    x = rng.integers(3, size=(6, n))
    for j in range(1, 6):
        x[j] = np.where(rng.random(n) < 0.5, x[j - 1], x[j])
    scores = sum(scale * rng.normal(size=(3, n_classes))[column] for column in x)
    scores -= scores.mean(axis=0)
    scores[:, 0] += planted * np.where(x[0] == x[3], 1, -1)
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return pd.DataFrame(x.T).add_prefix("x").astype("category").assign(y=labels)


def test_statistics_match_r_and_gaps_are_accounted_for():
    with pytest.warns(pgd.PgmDiscrimWarning, match="360 complete rows with a label, and leave out 75.*'V2'"):
        tests = pgd.interaction_tests(VOTES, "Class")
    assert tests.attrs == {"n_rows": 360, "n_left_out": 75}
    assert by_pair(tests)["statistic"].to_dict() == pytest.approx(RAO, abs=2e-6)
    assert tests["p_value"].to_numpy() == pytest.approx(chi2.sf(tests["statistic"], 1), abs=0.07)
    assert tests["p_value"].is_monotonic_increasing
    beside = by_pair(pgd.interaction_tests(VOTES.dropna(), "Class", [("V2", "V10"), ("V11", "V10")]))
    assert set(beside.index[beside["in_graph"]]) == {"V2 V10", "V10 V11"}
    for pair, expected in RAO_WITH_EDGES.items():
        assert tuple(beside.loc[pair, ["statistic", "df"]]) == pytest.approx(expected, abs=2e-6)


def test_three_classes_match_the_textbook_formula():
    table = simulated(np.random.default_rng(0), 20_000, 3, 0.3, planted=0.05)[["x0", "x1", "x3", "y"]]
    counts = table.groupby(["x0", "x1", "x3"], observed=True)["y"].value_counts().unstack()
    hot = pd.get_dummies(counts.index.to_frame(), drop_first=True).astype(float)
    small = np.column_stack([np.ones(len(hot)), hot])
    large = np.column_stack([small, *(hot[f"x0_{a}"] * hot[f"x3_{b}"] for a in (1, 2) for b in (1, 2))])

    def scores(x):
        return np.column_stack([np.zeros(len(small)), small @ x.reshape(-1, 2)])

    fit = minimize(lambda x: -(counts * log_softmax(scores(x), 1)).sum().sum() / 20_000, np.zeros(14), tol=1e-9)
    p = softmax(scores(fit.x), axis=1)[:, 1:]
    n = counts.sum(axis=1).to_numpy()
    score = (large.T @ (counts.to_numpy()[:, 1:] - n[:, None] * p)).ravel()
    information = sum(
        k * np.kron(np.outer(x, x), np.diag(q) - np.outer(q, q)) for k, x, q in zip(n, large, p, strict=True)
    )
    test = by_pair(pgd.interaction_tests(table, "y")).loc["x0 x3"]
    expected = score @ np.linalg.solve(information, score)
    assert (test["statistic"], test["df"], test["method"]) == (pytest.approx(expected, rel=1e-4), 8, "chi-squared")
    assert test["p_value"] == pytest.approx(chi2.sf(expected, 8), rel=1e-2)


@pytest.mark.parametrize(("n", "n_classes", "scale"), [(150, 2, 0.6), (150, 3, 0.6), (150, 2, 1.5), (800, 2, 0.6)])
def test_true_hypotheses_are_rejected_at_about_the_level(n, n_classes, scale):
    rng = np.random.default_rng(0)
    tests = pd.concat(pgd.interaction_tests(simulated(rng, n, n_classes, scale), "y") for _ in range(40))
    assert 0.02 <= (tests["p_value"].dropna() < 0.05).mean() <= 0.08
    assert (tests["adjusted_p_value"] < 0.05).sum() <= 6


def test_a_planted_pair_is_found_and_dependence_alone_is_not():
    rng = np.random.default_rng(0)
    for n_classes in (2, 3, 2, 3):
        table = simulated(rng, 800, n_classes, planted=1.0)
        best = pgd.interaction_tests(table, "y").iloc[0]
        assert (best["first"], best["second"]) == ("x0", "x3")
        assert best["adjusted_p_value"] < 1e-3
        assert list(pgd.learn_graph(table, "y").edges) == [("x0", "x3")]
        assert not pgd.learn_graph(simulated(rng, 800, n_classes), "y").edges


def test_a_far_tail_in_sparse_cells_is_not_taken_for_chi_squared():
    """Four rows with both symptoms have the rare class. That is about as unlikely as 0.05^4, and not 1e-17."""
    cells = [(0, 0, 0)] * 950 + [(0, 0, 1)] * 50 + [(1, 1, 1)] * 4
    cells += [(*pair, y) for pair in ((0, 1), (1, 0)) for y in [0] * 950 + [1] * 50]
    test = pgd.interaction_tests(pd.DataFrame(cells, columns=["a", "b", "y"]), "y").iloc[0]
    assert chi2.sf(test["statistic"], 1) < 1e-12
    assert 1e-6 < test["p_value"] < 1e-4


def test_hard_tables_give_a_p_value_or_say_why_not():
    separable = pgd.interaction_tests(pgd.load_votes().dropna(), "Class")
    assert separable["method"].str.contains("penalised|none: ").all()
    assert separable["adjusted_p_value"].min() > 0.05
    table = simulated(np.random.default_rng(0), 300)
    tiny = pgd.interaction_tests(table[:12], "y")
    assert tiny["p_value"].isna().all()
    assert tiny["method"].str.startswith("none: ").all()
    copied = by_pair(pgd.interaction_tests(table.assign(x1=table["x0"]), "y"))
    assert "no information" in copied.loc["x0 x1", "method"]
    with pytest.warns(pgd.PgmDiscrimWarning, match="use the 0 complete rows"):
        none = pgd.interaction_tests(table.assign(x0=table["x0"][::2], x1=table["x1"][1::2]), "y")
    assert (none["method"] == "none: no row is complete").all()
    with pytest.raises(pgd.InputError, match="Did you mean 'y'"):
        pgd.interaction_tests(table, "yy")


def test_holm_s_adjustment():
    assert holm(np.array([0.04, np.nan, 0.01, 0.03, 0.6])) == pytest.approx(
        [0.09, np.nan, 0.04, 0.09, 0.6], nan_ok=True
    )


def test_the_search_uses_rows_with_gaps_and_stops_in_time():
    rng = np.random.default_rng(0)
    table = simulated(rng, 3000, planted=1.2)
    gappy = table.mask(rng.random(table.shape) < 0.2)
    graph = pgd.learn_graph(gappy, "y")
    assert (list(graph.edges), list(graph), graph.graph["finished"]) == ([("x0", "x3")], list(table)[:-1], True)
    assert "missing values drawn" in graph.graph["rows"]
    with pytest.warns(pgd.PgmDiscrimWarning, match="stopped after 0 seconds.*time_limit="):
        assert not pgd.learn_graph(table, "y", time_limit=0).graph["finished"]


def test_the_estimator_learns_the_graph():
    table = simulated(np.random.default_rng(0), 2000, planted=1.2)
    x = table.drop(columns="y")
    y = table["y"]
    learned, tan = [
        pgd.FixedDiscriminationClassifier(structure=s, random_state=0).fit(x[:800], y[:800]) for s in ("learned", "tan")
    ]
    assert list(learned.model_.discrimination.interaction_graph().edges) == [("x0", "x3")]
    assert learned.score(x[800:], y[800:]) > tan.score(x[800:], y[800:]) + 0.02


@pytest.mark.parametrize("size", [5, 7, 30])
def test_a_decisive_predictor_makes_no_interaction_with_its_near_copy(size):
    rng = np.random.default_rng(0)
    alarms = 0
    edges = 0
    for _ in range(15):
        a, c = rng.random((2, 1000)) < [[0.3], [0.5]]
        table = pd.DataFrame({"a": a, "b": a ^ (rng.random(1000) < 0.2), "c": c})
        table["y"] = rng.logistic(size=1000) < np.where(a, size, -size)
        alarms += (pgd.interaction_tests(table, "y")["adjusted_p_value"] < 0.05).any()
        edges += len(pgd.learn_graph(table, "y").edges)
    assert max(alarms, edges) <= 2


def test_three_cells_of_four_cannot_show_an_interaction():
    model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung")
    for seed in range(3):
        table = model.sample(2000, seed=seed)[["tub", "either", "smoke", "lung"]]
        assert by_pair(pgd.interaction_tests(table, "lung")).loc["tub either", "df"] == 0
        assert not pgd.learn_graph(table, "lung").edges
        assert not (pgd.interaction_tests(model.sample(2000, seed=seed), "lung")["adjusted_p_value"] < 0.05).any()


def test_each_pair_gets_its_own_simulations_beside_pairs_that_cannot_be_tested():
    rows = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung").sample(300, seed=0)
    tests = pgd.interaction_tests(rows.drop(columns="dysp"), "lung")
    p_values = tests.set_index(["first", "second"]).p_value
    assert p_values.isna().any()
    # In these rows the three pairs have one statistic, so equal simulations must give one p-value.
    assert p_values["asia", "tub"] == p_values["asia", "either"] == p_values["asia", "xray"]
    assert p_values["smoke", "either"] == pytest.approx(0.14, abs=0.03)
