"""Models with a hidden variable in g, against the joint table. The case questions meet them in their own tests."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

import pgm_discrim as pgd
from pgm_discrim.core.table import Table
from pgm_discrim.inference import Distribution, hidden_variable
from pgm_discrim.model.classifier import as_model
from tests import oracle
from tests.random_cases import binary, random_mixture, random_rows, rngs


def possible_rows(model, rng, n, missing):
    rows = model.sample(n, rng).astype(object)
    return rows.mask(rng.random(rows.shape) < missing)


@pytest.mark.parametrize("quick", [True, False])
@given(rngs)
def test_posteriors_and_log_probabilities_with_gaps_and_zeros(quick, rng):
    model, joint = random_mixture(rng, zeros=rng.choice([0, 0.4]), scale=rng.choice([1, 20]))
    if not quick:
        model.coded.methods = model.coded.whole.methods
        model.coded.class_methods = model.coded.whole.class_methods
    rows = possible_rows(model, rng, 20, 0.4)
    assert_allclose(model.predict_proba(rows), joint.posteriors("y", rows), rtol=1e-9)
    expected = [np.log(joint.weights([], row)) for row in oracle.records(rows)]
    assert_allclose(model.log_probability(rows), expected, atol=1e-9)


@given(rngs)
def test_the_log_odds_of_complete_rows_are_f(rng):
    model, joint = random_mixture(rng, scale=3.0)
    logs = np.log(joint.marginal([*model.discrimination.variables, "y"]))
    odds = logs - logs[..., :1]
    assert_allclose(model.discrimination.to_array(), odds[..., 1] if len(model.classes) == 2 else odds, atol=1e-9)


@given(rngs)
def test_marginals_and_imputations(rng):
    model, joint = random_mixture(rng, zeros=rng.choice([0, 0.3]), scale=2.0)
    assert_allclose(model.marginal(["H", "x0"], {"y": "a"}).values, joint.marginal(["H", "x0"], {"y": "a"}), atol=1e-12)
    rows = possible_rows(model, rng, 6, 0.5)
    filled = (oracle.records(model.impute(rows, method=method)) for method in ("mode", "joint"))
    for before, modes, best in zip(oracle.records(rows), *filled, strict=True):
        gaps = [name for name, state in before.items() if pd.isna(state)]
        for name in gaps:
            chances = joint.marginal([name], before)
            assert chances[joint.state_names[name].index(modes[name])] == pytest.approx(chances.max())
        assert joint.weights(["H"], best).max() == pytest.approx(joint.weights([*gaps, "H"], before).max())


@pytest.mark.parametrize("seed", range(3))
def test_samples_and_drawn_imputations_follow_the_joint(seed):
    model, joint = random_mixture(np.random.default_rng(seed), scale=1.5)
    names = ["x0", "x1", "y"]
    sample = model.sample(20_000, 0)
    assert "H" not in sample
    for rows, evidence in (
        (sample, {}),
        (model.impute(sample[:5000].assign(x0=None, x1=None, y="a"), method="sample", seed=0), {"y": "a"}),
    ):
        asked = [name for name in names if name not in evidence]
        counts = rows.value_counts(asked).reindex(pd.MultiIndex.from_product([joint.state_names[v] for v in asked]))
        expected = len(rows) * joint.marginal(asked, evidence).ravel()
        assert len(expected) == 1 or chisquare(counts.fillna(0), expected).pvalue > 1e-3


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("run", [1, 10, 2000])
def test_draws_follow_each_row_s_own_distribution(seed, run):
    """Rows come alone, in runs that share a pass, and in runs long enough to go to elimination."""
    rng = np.random.default_rng(seed)
    model, joint = random_mixture(rng, zeros=0.3 * (seed % 2), scale=1.5)
    rows = possible_rows(model, rng, 2, 0.6).assign(x0=None)
    picks = np.arange(4000) // run % 2
    filled = model.impute(rows.iloc[picks], method="sample", seed=seed)
    for r, row in enumerate(oracle.records(rows)):
        asked = [name for name, state in row.items() if pd.isna(state)][:3]
        cells = pd.MultiIndex.from_product([joint.state_names[name] for name in asked])
        counts = filled[picks == r].value_counts(asked).reindex(cells).fillna(0).to_numpy()
        expected = 2000 * joint.marginal(asked, row).ravel()
        assert not counts[expected == 0].any()
        assert (np.abs(counts - expected) <= 4 * np.sqrt(expected) + 1).all()


@pytest.mark.parametrize("scale", [1.0, 300.0])
def test_a_long_chain_does_not_underflow(scale):
    """Two thousand columns, and components that disagree by hundreds of nats at each."""
    rng = np.random.default_rng(0)
    n = 2000
    odds = rng.normal(size=(n, 2))
    g = scale * rng.normal(size=(n, 2, 3))
    f = pgd.DiscriminationFunction(binary(range(n)), {(i,): odds[i] for i in range(n)})
    tables = [Table((i, n), g[i, ..., None]) for i in range(n)]
    model = as_model(Distribution(f.coded, tables, True, hidden_variable(3, [])))
    rows = pd.DataFrame(rng.integers(2, size=(4, n))).mask(rng.random((4, n)) < 0.5)
    logs = g[..., None] + odds[:, :, None, None] * np.array([-0.5, 0.5])
    allowed = rows.isna().to_numpy()[..., None] | (rows.to_numpy()[..., None] == np.arange(2))
    scores = logsumexp(logsumexp(np.where(allowed[..., None, None], logs, -np.inf), axis=2).sum(axis=1), axis=1)
    assert_allclose(model.predict_proba(rows), softmax(scores, axis=1), rtol=1e-7)


@settings(max_examples=20)
@given(rngs)
def test_exports_have_the_joint_and_a_latent_node(rng):
    model, joint = random_mixture(rng, zeros=rng.choice([0, 0.3]))
    bayesian = model.to_bayesian_network()
    markov = model.to_markov_network()
    for network, factors in ((bayesian, bayesian.cpds), (markov, markov.factors)):
        assert (network.check_model(), set(network.latents)) == (True, {"H"})
        assert_allclose(oracle.Joint.of_factors(factors, joint.state_names).p, joint.p, atol=1e-12)
    rows = possible_rows(model, rng, 10, 0.4).drop(columns="y")
    assert_allclose(pgd.MarkovClassifier.from_pgmpy(bayesian, "y").predict_proba(rows), model.predict_proba(rows))


@settings(max_examples=15)
@given(rngs)
def test_files_and_pickles_keep_the_mixture(tmp_path, rng):
    model, _ = random_mixture(rng, zeros=0.2)
    rows = possible_rows(model, rng, 10, 0.4)
    pgd.save(model, tmp_path / "m.json")
    for back in (pgd.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))):
        assert (back.hidden, repr(back)) == (model.hidden, repr(model))
        assert_array_equal(back.log_probability(rows), model.log_probability(rows))
    root = json.loads((tmp_path / "m.json").read_text())
    for hidden, message in ((root["model"]["hidden"] | {"name": "x0"}, "one name"), (None, "different positions")):
        (tmp_path / "m.json").write_text(json.dumps(root | {"model": root["model"] | {"hidden": hidden}}))
        with pytest.raises(pgd.FileError, match=message):
            pgd.load(tmp_path / "m.json")


def two_coins():
    """a and b agree only through H."""
    f = pgd.DiscriminationFunction(binary("ab"), {("a",): [-1, 1]})
    tables = [Table((i, 2), np.log([[0.9, 0.1], [0.1, 0.9]])[..., None]) for i in range(2)]
    return as_model(Distribution(f.coded, tables, True, hidden_variable(2, [])))


def test_checks_and_the_report_say_what_is_given():
    model = two_coins()
    assert (list(model.graph.nodes), list(model.graph.edges)) == (["a", "b"], [])
    for check in (pgd.check_markov(model, []), pgd.check_independence(model, "a", "b")):
        assert check
        assert "its hidden variable 'H'?" in str(check)
    assert "hidden" not in str(pgd.check_markov(model.discrimination, []))
    assert "its hidden variable 'H', of 2 states" in " ".join(str(pgd.analyze(model)).split())
    assert pgd.value_of_information(model, {"a": [None], "b": [None]})["b"].iloc[0] > 0.01  # b is in no term of f.


def test_a_refit_keeps_f_and_says_that_the_mixture_goes():
    model = two_coins()
    with pytest.warns(pgd.PgmDiscrimWarning, match="not the hidden variable 'H'"):
        refitted = pgd.fit_fixed_discrimination(model, random_rows(np.random.default_rng(0), binary("ab"), 30, 0.2))
    assert (refitted.hidden, pgd.compare(refitted, model).same_decisions) == ({}, True)
    assert_allclose(refitted.discrimination.to_array(), model.discrimination.to_array())
