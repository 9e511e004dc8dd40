"""What ``write_network`` writes comes back the same through our readers, pgmpy's and pyAgrum's."""

import doctest
import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader, NETReader, XDSLReader, XMLBIFReader

import pgm_discrim as pgd
from pgm_discrim.rows.intervals import intervals_of
from tests import oracle
from tests.io.networks.test_reading import agrum_tables, assert_agrum_agrees
from tests.random_cases import network, rngs
from tests.test_docs import blocks

READERS = {".bif": BIFReader, ".net": NETReader, ".bifxml": XMLBIFReader, ".xdsl": XDSLReader}
WORDS = "table default variable property probability network type node net potential data states <= 10 e5 -inf_to_1"
HAZARDS = [*WORDS.split(), *"1e-. ,(){}[]/*|;\"'Aaé热\n\t\0$%&<>=\\_+?#½\u0301\xa0\x85"]
names = st.one_of(
    st.lists(st.sampled_from(HAZARDS), max_size=3).map("".join),
    st.integers(-2, 2),
    st.sampled_from([pd.Interval(-np.inf, 0.5), (1, "a"), 0.5, 3.0, -1e-7, "(0,40]", pd.Timestamp(2020, 1, 1)]),
)


def named_states(fewest):
    return st.dictionaries(names, st.lists(names, min_size=fewest, max_size=3, unique=True), min_size=2, max_size=4)


@pytest.fixture(autouse=True, scope="module")
def _one_grammar():
    """pgmpy takes a second to build the same BIF grammar for each reader."""
    grammar = BIFReader.get_variable_grammar(None), BIFReader.get_probability_grammar(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BIFReader, "get_variable_grammar", lambda _: grammar[0])
        patch.setattr(BIFReader, "get_probability_grammar", lambda _: grammar[1])
        yield


def random_network(states, rng):
    """A network whose nodes, and each node's parents, are in no particular order. Some probabilities are tiny."""
    variables, result = list(states), DiscreteBayesianNetwork()
    for name in variables:
        result.add_node(name)
    order = [variables[i] for i in rng.permutation(len(variables))]
    for place, child in enumerate(order):
        parents = [order[i] for i in rng.permutation(place) if rng.random() < 0.7]
        for parent in parents:
            result.add_edge(parent, child)
        cards = [len(states[parent]) for parent in parents]
        values = rng.dirichlet(np.full(len(states[child]), 0.1), int(np.prod(cards))).T
        own = {name: states[name] for name in (child, *parents)}
        result.add_cpds(TabularCPD(child, len(values), values, parents or None, cards or None, own))
    return result


def write(model, path):
    """Write, and check that there is one warning if any name changed, and otherwise none."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        renamed = pgd.write_network(model, path)
    assert [str(renamed) in str(w.message) for w in caught] == [True] * bool(renamed)
    return renamed


def spelled(renamed, states):
    return {
        renamed.variables.get(name, str(name)): [renamed.states.get(name, {}).get(state, str(state)) for state in own]
        for name, own in states.items()
    }


@pytest.mark.parametrize("suffix", READERS)
@settings(max_examples=120)
@given(named_states(1), rngs)
def test_a_network_comes_back_bit_for_bit_with_its_dag(tmp_path, suffix, states, rng):
    original, path = random_network(states, rng), tmp_path / f"network{suffix}"
    expected = spelled(write(original, path), states)
    new = dict(zip(states, expected, strict=True))
    ours = pgd.read_network(path)
    assert suffix == ".xdsl" or list(ours) == list(expected)
    for found in (ours, READERS[suffix](str(path)).get_model()):
        assert found.states == expected
        for cpd in original.cpds:
            twin = found.get_cpds(new[cpd.variable])
            assert twin.variables == [new[name] for name in cpd.variables]
            assert set(found.predecessors(twin.variable)) == set(twin.variables[1:])
            assert_array_equal(twin.values, cpd.values)
    assert not write(ours, path)


@pytest.mark.parametrize("suffix", [".bif", ".net", ".bifxml"])
@settings(max_examples=120)
@given(named_states(2), rngs)
def test_pyagrum_loads_any_names(tmp_path, suffix, states, rng):
    pytest.importorskip("pyagrum")
    write(random_network(states, rng), path := tmp_path / f"network{suffix}")
    assert_agrum_agrees(pgd.read_network(path), agrum_tables(path))


@given(named_states(1), rngs)
def test_xdsl_has_identifiers_and_parents_before_children(tmp_path, states, rng):
    write(random_network(states, rng), path := tmp_path / "network.xdsl")
    seen = set()
    for node in ElementTree.parse(path).find("nodes"):
        assert seen.issuperset(node.findtext("parents", "").split())
        assert all(re.fullmatch(r"[^\W\d_]\w*", item.get("id")) for item in (node, *node.findall("state")))
        seen.add(node.get("id"))


@pytest.mark.parametrize("suffix", [*READERS, ".xml", ".XMLBIF.gz"])
@settings(max_examples=15)
@given(named_states(1), rngs)
def test_a_model_keeps_its_joint(tmp_path, suffix, states, rng):
    f = pgd.DiscriminationFunction(states, {tuple(states): 9 * rng.normal(size=list(map(len, states.values())))})
    model, path = pgd.MarkovClassifier(f), tmp_path / f"model{suffix}"
    expected = oracle.Joint.of_model(model)
    found = spelled(write(model, path), expected.state_names)
    assert_allclose(oracle.Joint.of_factors(pgd.read_network(path).cpds, found).p, expected.p, rtol=1e-9)


STATES = ["very low", "10-19", "<=50K", ">50K", "12+", "table", "Zoë", "a-b.c", 7, -1, 2.0, 0.5]


@pytest.mark.parametrize(
    ("suffix", "variables", "states"),
    [
        (
            ".bif",
            "_0 type_ default_ lymph_node a_b A_b_2",
            "very_low 10_19 le_50K gt_50K 12_plus table_ Zoe a-b.c 7 -1 2 from_0_5_to_0_5",
        ),
        (".net", "_0 type default lymph_node a_b A_b", "very_low 10-19 <=50K >50K 12+ table Zoe a-b.c 7 -1 2.0 0.5"),
        (".xml", None, None),
        (
            ".xdsl",
            "x0 type default lymph_node a_b A_b",
            "very_low x10_19 le_50K gt_50K x12_plus table Zoë a_b_c from_7_to_7 from_minus_1_to_minus_1 from_2_to_2 "
            "from_0_5_to_0_5",
        ),
    ],
)
def test_names_change_as_little_as_the_format_allows(tmp_path, suffix, variables, states):
    given = {name: ["x", "y"] for name in (0, "type", "default", "lymph_node", "a_b", "A b")} | {0: STATES}
    found = spelled(write(random_network(given, np.random.default_rng(0)), tmp_path / f"m{suffix}"), given)
    assert list(found) == (variables.split() if variables else list(map(str, given)))
    assert next(iter(found.values())) == (states.split() if states else list(map(str, STATES)))


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.parametrize(
    "states",
    [
        [pd.Interval(-np.inf, -1.5, "left"), pd.Interval(-1.5, 1e-7, "left"), pd.Interval(1e-7, np.inf, "left")],
        ["(0,40]", "(40, 90.5]"],
        ["-inf_to_18", "18_to_30", "30_to_inf"],
        ["'\\'(-inf-20.5]\\''", "'\\'(20.5-inf)\\''"],
    ],
    ids=range(4),
)
def test_written_states_spell_the_same_intervals(tmp_path, suffix, states):
    write(random_network({"x": states}, np.random.default_rng(0)), path := tmp_path / f"m{suffix}")
    assert len(intervals_of(states)) == len(states)
    assert intervals_of(pgd.read_network(path).states["x"]) == intervals_of(states)


@pytest.mark.parametrize("suffix", READERS)
def test_raw_numbers_score_the_same_after_a_round_trip(tmp_path, suffix):
    bins = [pd.Interval(-np.inf, -1.5, "left"), pd.Interval(-1.5, 0.1, "left"), pd.Interval(0.1, np.inf, "left")]
    states = {"dose": [0, 0.5, 2.0, -0.1], "age": bins, "y": ["no", "yes"]}
    original = random_network(states, np.random.default_rng(1))
    write(original, path := tmp_path / f"m{suffix}")
    rows = pd.DataFrame({"dose": [0, 0.5, 2, -0.1], "age": [-1.5, 0.1, -7, 0.09]})
    before, after = (pgd.MarkovClassifier.from_pgmpy(found, "y") for found in (original, pgd.read_network(path)))
    assert_allclose(after.predict_proba(rows), before.predict_proba(rows))
    assert_allclose(after.log_probability(rows), before.log_probability(rows))


def test_a_pyagrum_network_can_be_written(tmp_path):
    original = pytest.importorskip("pyagrum").fastBN("a{x|y}->b[3]<-c{u|v|w}")
    write(original, path := tmp_path / "m.xml")
    found = pgd.read_network(path).get_cpds("b")
    assert_array_equal(found.get_value(b="2", a="y", c="u"), original.cpt("b")[{"b": 2, "a": "y", "c": "u"}])


def test_the_manual_s_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(blocks("docs/networks.md", "pycon"), {}, "networks", None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 3)


def test_only_a_model_or_a_bayesian_network_goes_to_a_known_format(tmp_path):
    f = pgd.from_pgmpy(network("asia"), "bronc")
    with pytest.raises(pgd.InputTypeError, match="fit_fixed_discrimination"):
        pgd.write_network(f, tmp_path / "a.bif")
    with pytest.raises(pgd.InputTypeError, match=r"undirected.*target="):
        pgd.write_network(pgd.MarkovClassifier(f).to_markov_network(), tmp_path / "a.bif")
    with pytest.raises(pgd.InputError, match="has no CPD"):
        pgd.write_network(DiscreteBayesianNetwork([("a", "b")]), tmp_path / "a.bif")
    with pytest.raises(pgd.InputError, match="nothing to write"):
        pgd.write_network(DiscreteBayesianNetwork(), tmp_path / "a.bif")
    with pytest.raises(pgd.FileError, match="must end in"):
        pgd.write_network(pgd.MarkovClassifier(f), tmp_path / "a.uai")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:Some names had to change")
@pytest.mark.parametrize("suffix", ["bif", "net", "xdsl"])
def test_old_rows_find_the_states_that_a_file_renamed(suffix, tmp_path):
    child = pgd.change_states(pgd.example_network("child"), "Sick", {"yes": "très malade", "no": "well (so far)"})
    model = pgd.MarkovClassifier.from_pgmpy(child, target="Disease")
    rows = model.sample(300, seed=0).astype(str)
    pgd.write_network(child, tmp_path / f"child.{suffix}")
    again = pgd.MarkovClassifier.from_pgmpy(pgd.read_network(tmp_path / f"child.{suffix}"), target="Disease")
    np.testing.assert_allclose(again.predict_proba(rows), model.predict_proba(rows), atol=1e-12)
