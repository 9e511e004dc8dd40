"""pyAgrum networks, against pyAgrum's own inference."""

import numpy as np
import pandas as pd
import pyagrum as gum
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import pgm_discrim as pgd
from pgm_discrim.model.adapters.pgmpy.network_tables import read_tables

VALUES = {
    "word": ["x", "y", "z"],
    "span": [-1, 0, 1],
    "whole": [1, 5, 90],
    "real": [0.5, 1.25],
    "bins": [0.5, 1.0, 1.5, 2.9, 3.0],
    "open": [-50.0, 0.0, 1.0, 2.5, 70.0],
}


def every_kind():
    gum.initRandom(1)
    return gum.fastBN(
        "c{no|maybe|yes}->word{x|y|z}->span[-1,1]<-c;whole{1|5|90}->c;c->bins[0.5,1.5,3.0]<-real{0.5|1.25};"
        "c->open+[0.,1.,2.5]<-bins"
    )


def posteriors(network, target, rows):
    """pyAgrum's answers. It reads each value from its text, and so finds a number's bin itself."""
    answers = []
    for row in rows.to_dict("records"):
        engine = gum.LazyPropagation(network)
        engine.setEvidence({k: network.variable(k).index(str(v)) for k, v in row.items() if not pd.isna(v)})
        answers.append(engine.posterior(target).tolist())
    return np.array(answers)


def raw_rows(n=80):
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.choice(values, n) for name, values in VALUES.items()})


def pairs(graph):
    return set(map(frozenset, graph.edges))


def test_every_kind_of_variable_takes_raw_values():
    network = every_kind()
    rows = raw_rows()
    f = pgd.from_pgmpy(network, "c")
    model = pgd.MarkovClassifier.from_pgmpy(network, "c")
    assert f.classes == ("no", "maybe", "yes")
    assert f.state_names == {name: VALUES[name] for name in ("word", "span", "whole", "real")} | {
        "bins": [pd.Interval(0.5, 1.5, "left"), pd.Interval(1.5, 3.0, "both")],
        "open": [pd.Interval(-np.inf, 1.0, "left"), pd.Interval(1.0, np.inf, "left")],
    }
    expected = posteriors(network, "c", rows)
    assert_allclose(f(rows), np.log(expected / expected[:, :1]), atol=1e-10)
    gaps = rows.astype(object).mask(np.random.default_rng(1).random(rows.shape) < 0.4)
    assert_allclose(model.predict_proba(gaps), posteriors(network, "c", gaps), atol=1e-12)
    with pytest.raises(pgd.UnknownStateError, match=r"3\.01"):
        f(rows.assign(bins=3.01))


def test_bins_closed_in_different_ways_serve_as_class_and_are_sampled_and_saved(tmp_path):
    network = every_kind()
    rows = raw_rows(20).drop(columns="bins")
    as_class = pgd.MarkovClassifier.from_pgmpy(network, "bins")
    assert_allclose(as_class.predict_proba(rows), posteriors(network, "bins", rows))
    model = pgd.MarkovClassifier.from_pgmpy(network, "c")
    sample = model.sample(50, 0)
    assert set(sample["bins"]) == set(as_class.classes)
    pgd.save(model, tmp_path / "model.json")
    assert_allclose(pgd.load(tmp_path / "model.json").predict_proba(sample), model.predict_proba(sample))
    assert model.to_bayesian_network().check_model()


@pytest.mark.parametrize(
    "kind",
    "NoisyOR NoisyORNet NoisyAND Logit OR AND MAX MIN SUM MEDIAN AMPLITUDE COUNT EXISTS FORALL".split(),  # noqa: SIM905
)
def test_noisy_and_aggregator_tables(kind):
    gum.initRandom(2)
    network = gum.fastBN("p[2]->q[2];r[2]")
    weighted = kind.startswith(("Noisy", "Logit"))
    size = 4 if kind in ("SUM", "COUNT") else 2
    getattr(network, f"add{kind}")(gum.RangeVariable("z", "", 0, size - 1), *[0.1] * weighted)
    for parent, weight in (("q", 0.3), ("p", 0.8), ("r", 0.55)):
        network.addWeightedArc(parent, "z", weight) if weighted else network.addArc(parent, "z")
    network.add("seen[3]")
    network.addArc("z", "seen")
    network.generateCPT("seen")
    rows = pd.DataFrame([(q, r, seen) for q in (0, 1) for r in (0, 1) for seen in (0, 2)], columns=["q", "r", "seen"])
    model = pgd.MarkovClassifier.from_pgmpy(network, "p")
    assert_allclose(model.predict_proba(rows), posteriors(network, "p", rows), atol=1e-12)


def test_the_tables_are_pyagrum_s_cell_by_cell_after_a_node_is_erased():
    network = every_kind()
    network.erase("whole")
    network.generateCPTs()
    states, tables = read_tables(network)
    assert list(states) == [table.variables[0] for table in tables] == ["c", "word", "span", "bins", "real", "open"]
    for table in tables:
        for cell in np.ndindex(table.values.shape):
            assert table.values[cell] == network.cpt(table.variables[0])[dict(zip(table.variables, cell, strict=True))]


def test_graphs_reports_plots_and_structures(tmp_path):
    network = every_kind()
    moral = {frozenset(network.variable(i).name() for i in edge) for edge in network.moralGraph().edges()}
    moral = {edge for edge in moral if "c" not in edge}
    assert pairs(pgd.moral_graph(network, "c")) == moral
    assert set(pgd.analyze(network, "c").to_dict()["blanket"]) == set(VALUES)
    assert {text.get_text() for text in pgd.plot.graph(network, "c").texts} == {*VALUES, "c"}
    rows = raw_rows(200)
    labels = pd.Series(np.arange(200) % 2, name="c")
    estimator = clone(pgd.FixedDiscriminationClassifier("generative", network)).fit(rows, labels)
    assert pairs(estimator.model_.graph) == moral
    pgd.save(estimator, tmp_path / "model.json")
    assert pairs(pgd.load(tmp_path / "model.json").fit(rows, labels).model_.graph) == moral
    with pytest.raises(pgd.InputTypeError, match="moral_graph"):
        pgd.dimension(network, 2)


def test_numbers_that_pyagrum_rounded_on_loading_make_no_interaction(tmp_path):
    network = gum.fastBN("a->c<-b")
    odds = np.outer([1, 3], [1, 7]) / 5
    network.cpt("c")[:] = np.stack([1 / (1 + odds), odds / (1 + odds)], axis=-1)
    gum.saveBN(network, str(tmp_path / "additive.bif"))
    assert pgd.check_markov(pgd.from_pgmpy(gum.loadBN(str(tmp_path / "additive.bif")), "c"), [])


def test_what_cannot_be_read_is_named():
    wide = gum.BayesNet()
    wide.addOR(gum.LabelizedVariable("any", "", 2))
    for i in range(45):
        wide.addArc(wide.add(f"p{i}", 2), wide.idFromName("any"))
    with pytest.raises(pgd.TooLargeError, match="aggregator"):
        pgd.from_pgmpy(wide, "p0")
    assert len(pgd.moral_graph(wide, "any").edges) == 45 * 44 // 2
    unfilled = gum.BayesNet()
    unfilled.add("a", 2)
    with pytest.raises(pgd.InputError, match="CPD of 'a'"):
        pgd.from_pgmpy(unfilled, "a")
    with pytest.raises(pgd.InputTypeError, match=r"pyAgrum BayesNet; got DAG\.$"):
        pgd.from_pgmpy(unfilled.dag(), "a")
