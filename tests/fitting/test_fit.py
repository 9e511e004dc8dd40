import json
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim import fit_fixed_discrimination as fit
from pgm_discrim.fitting import iterations
from tests import oracle
from tests.random_cases import binary, random_function, random_rows, ring, rngs, table_1

METHODS = ["auto", "ipf"]


def labelled_rows(rng, f, n, missing=0.0):
    return random_rows(rng, f.state_names | {"C": list(f.classes)}, n, missing)


@pytest.mark.parametrize("method", METHODS)
def test_both_solvers_match_loglin(method):
    reference = json.loads((Path(__file__).parents[1] / "data" / "votes_cycle.json").read_text())
    terms = {tuple(term["scope"]): term["values"] for term in reference["terms"]}
    f = pgd.DiscriminationFunction(
        reference["state_names"], terms, reference["intercept"], classes=reference["classes"]
    )
    model = fit(f, pgd.load_votes().dropna(subset=list(f.variables)), list(terms), method=method)
    assert model.report.n_rows == reference["rows"]
    assert_allclose(model.marginal([*f.variables, "C"]).values, reference["joint"], atol=1e-7, rtol=0)


@settings(max_examples=30)
@given(rngs)
def test_the_fit_is_stationary_keeps_f_and_never_lowers_the_likelihood(rng):
    f = random_function(rng, largest=2)
    rows = labelled_rows(rng, f, 60, missing=rng.choice([0, 0.25]))
    weights = rng.uniform(0.5, 2, len(rows))
    prior = rng.uniform(1, 5)
    graph = nx.compose(f.interaction_graph(), nx.cycle_graph(f.variables))
    for method in METHODS:
        model = fit(f, rows, graph, method=method, sample_weight=weights, equivalent_sample_size=prior, max_iter=5000)
        joint = oracle.Joint.of_model(model)
        assert np.diff(model.report.log_likelihood).min(initial=0) > -1e-9
        odds = np.log(joint.p / joint.p[..., :1])
        assert_allclose(odds[..., 1] if len(f.classes) == 2 else odds, f.to_array(), atol=1e-9)
        filled = np.full(joint.p.shape, prior / joint.p.size)
        for row, weight in zip(oracle.records(rows), weights, strict=True):
            allowed = np.ones(joint.p.shape, dtype=bool)
            for axis, (name, states) in enumerate(joint.state_names.items()):
                if not pd.isna(row[name]):
                    allowed &= np.indices(joint.p.shape)[axis] == states.index(row[name])
            filled += weight * allowed * joint.p / joint.p[allowed].sum()
        for clique in nx.find_cliques(graph):
            assert_allclose(
                joint.marginal(clique), oracle.Joint(joint.state_names, filled).marginal(clique), atol=1.01e-8, rtol=0
            )
        total = weights @ model.log_probability(rows) + prior * np.log(joint.p).mean()
        assert model.report.log_likelihood[-1] == pytest.approx(total)


def test_labels_play_no_part_on_complete_rows_and_weights_are_copies():
    rng = np.random.default_rng(0)
    f = ring(4, rng)[0]
    rows = labelled_rows(rng, f, 80)
    copies = rng.integers(3, size=80)
    expected = oracle.Joint.of_model(fit(f, rows.loc[rows.index.repeat(copies)])).p
    shuffled = pd.Series(copies).sample(frac=1, random_state=0)
    for weights in (copies, shuffled, "w"):
        assert_allclose(
            oracle.Joint.of_model(fit(f, rows.drop(columns="C").assign(w=copies), sample_weight=weights)).p,
            expected,
            atol=1e-12,
        )


def test_incomplete_rows_are_used_and_counted():
    votes = pgd.load_votes()
    f = pgd.DiscriminationFunction(
        {f"V{i}": ["n", "y"] for i in range(1, 17)},
        {("V4",): [-4, 4]},
        classes=("democrat", "republican"),
        target="Class",
    )
    report = fit(f, votes.assign(Class=votes["Class"].mask(votes.index < 35))).report
    assert (report.n_rows, report.n_incomplete, report.n_labelled, report.converged) == (435, 203, 400, True)
    assert len(report.log_likelihood) == report.n_iter
    with pytest.warns(pgd.PgmDiscrimWarning, match="no labels in a column 'Class'"):
        model = fit(f, votes.drop(columns="Class"))
    assert model.marginal(["V16"]).values[1] == pytest.approx((votes["V16"].dropna() == "y").mean(), abs=1e-7)


def test_a_maximum_on_the_boundary_with_no_empty_marginal():
    """Every row breaks just one of four constraints that cannot all hold, so no other row can have mass."""
    rows = oracle.space(binary(range(4)))
    rows = rows[((rows[0] != rows[1]) * 1 + (rows[1] != rows[2]) + (rows[2] != rows[3]) + (rows[3] == rows[0])) == 1]
    f, edges = ring(4, np.random.default_rng(0))
    model = fit(f, rows, edges)
    assert np.exp(model.log_probability(rows)).sum() == pytest.approx(1, abs=1e-6)


def test_rows_in_empty_cells_need_smoothing_only_when_their_gaps_meet_the_zeros():
    f = pgd.DiscriminationFunction({"a": [0, 1, 2], "b": [0, 1]}, {("b",): [0, 1]})
    rows = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    probe = pd.DataFrame({"a": [2, 2], "b": [1, None]})
    with pytest.warns(pgd.ImpossibleRowsWarning, match="equivalent_sample_size="):
        chances = fit(f, rows, [("a", "b")]).predict_proba(probe)[1]
    assert_allclose(chances, [1 / (1 + np.exp(-1)), np.nan])
    assert fit(f, rows, [("a", "b")], equivalent_sample_size=1).predict_proba(probe).notna().all().all()


@pytest.mark.parametrize(("n", "scale"), [(2000, 1), (12, 300)])
def test_functions_that_separate_the_classes_sharply_converge(n, scale):
    rng = np.random.default_rng(0)
    f, _ = ring(n, rng, scale)
    chance = rng.uniform(0.2, 0.8, (2, n))
    rows = pd.DataFrame((rng.random((600, n)) < chance[rng.integers(2, size=600)]).astype(int))
    model = fit(f, rows, max_iter=60)
    assert_allclose(model.marginal([5, 6]).values, pd.crosstab(rows[5], rows[6], normalize=True), atol=2e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"graph": []}, r"\(1, 2\) interact"),
        ({"method": "newton"}, "method must be"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter must be"),
        ({"equivalent_sample_size": np.nan}, "equivalent_sample_size must be"),
        ({"sample_weight": [1]}, "one per row"),
        ({"sample_weight": [1, -1]}, "negative"),
        ({"sample_weight": [0, 0]}, "zero"),
        ({"sample_weight": "w"}, "column 'w'"),
        ({"data": pd.DataFrame({1: [], 2: []})}, "no rows"),
        ({"data": []}, "no rows"),
        ({"data": "rows.csv"}, "got str"),
        ({"data": pd.DataFrame({"C": [1]})}, "only the class"),
        ({"data": pd.DataFrame({1: [0], 2: [1], "C": [0]})}, "'C' has the value 0"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        fit(table_1(), **{"data": pd.DataFrame({1: [0, 1], 2: [1, 2]})} | options)


def test_a_progress_bar_shows_on_long_fits_only(monkeypatch, capsys):
    rows = oracle.space(table_1().state_names)
    sweep = iterations.ipf_sweep
    fit(table_1(), rows)
    assert not capsys.readouterr().err
    monkeypatch.setattr("pgm_discrim.support.progress.DELAY_SECONDS", 0.01)
    monkeypatch.setattr(iterations, "ipf_sweep", lambda *arguments: time.sleep(0.15) or sweep(*arguments))
    fit(table_1(), rows, method="ipf", show_progress=False)
    assert not capsys.readouterr().err
    fit(table_1(), rows, method="ipf", show_progress=True)
    assert "marginal error" in capsys.readouterr().err


def test_an_interrupted_fit_changes_nothing(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    votes = pgd.load_votes()
    graph = nx.Graph([("V3", "V4")])
    estimator = pgd.FixedDiscriminationClassifier(structure=graph, random_state=0).fit(
        votes[["V3", "V4"]], votes["Class"]
    )
    f = estimator.model_.discrimination
    before = estimator.predict_proba(votes)
    values = f.to_array()
    monkeypatch.setattr(iterations, "maximize", interrupt)
    for attempt in (lambda: fit(f, votes, graph), lambda: estimator.fit(votes[["V3", "V4", "V5"]], votes["V1"])):
        with pytest.raises(KeyboardInterrupt):
            attempt()
    assert (estimator.predict_proba(votes) == before).all()
    assert (f.to_array() == values).all()
    assert votes.equals(pgd.load_votes())
    assert list(graph) == ["V3", "V4"]
