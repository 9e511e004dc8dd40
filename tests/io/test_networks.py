import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pgmpy.readwrite import BIFReader, BIFWriter, NETWriter, XMLBIFReader, XMLBIFWriter

import pgm_discrim as pgd
from tests import oracle
from tests.cases import network, rngs

BIF = str(BIFWriter(network("asia")))
NET = """net { name = "a node"; }
% A comment about a node x { }
discrete node rain { label = "node http://x"; states = ("a lot" "none (dry)"); }
node wet { states = ("yes" "no"); }
potential (rain) { data = (2.5e-01 0.75); }
potential (wet | rain) { data = ((0.9 0.1) % a lot
  (0.2 0.8)); }
"""
HAZARDS = [
    "table",
    "default",
    "variable",
    "property",
    "probability",
    "1",
    "e",
    "-",
    ".",
    " ",
    ",",
    "(",
    ")",
    "{",
    "}",
    "/",
    "*",
    "|",
    ";",
    '"',
    "A",
    "a",
    "é",
    "<=",
    "\n",
    "$",
]
names = st.one_of(
    st.lists(st.sampled_from(HAZARDS), max_size=3).map("".join),
    st.integers(-2, 2),
    st.just(pd.Interval(-np.inf, 0.5)),
    st.just((1, "a")),
)


@pytest.fixture(autouse=True, scope="module")
def _one_grammar():
    """pgmpy takes a second to build the same BIF grammar for each reader."""
    grammar = BIFReader.get_variable_grammar(None), BIFReader.get_probability_grammar(None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(BIFReader, "get_variable_grammar", lambda _: grammar[0])
        patch.setattr(BIFReader, "get_probability_grammar", lambda _: grammar[1])
        yield


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "network").write_bytes(content if isinstance(content, bytes) else content.encode())
        return pgd.read_network(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        BIF,
        gzip.compress(BIF.encode()),
        BIF.replace("\n", " \r\n").rstrip().encode("utf-8-sig"),
        BIF.replace("network unknown {", 'network "variable test" { property "x = (1) 2";').replace(
            "}\nprob", "} /* c */ prob"
        ),
        str(XMLBIFWriter(network("asia").copy()))
        .replace("<PROPERTY />", "<PROPERTY>a=b=c</PROPERTY>")
        .encode("utf-16"),
        str(NETWriter(network("asia"))),
    ],
    ids=["bif", "gzip", "windows", "annotated", "xmlbif", "net"],
)
def test_each_format_gives_the_same_joint(read, content):
    expected = oracle.Joint.of_factors(network("asia").cpds)
    assert_allclose(oracle.Joint.of_factors(read(content).cpds, expected.state_names).p, expected.p)


def test_net_with_comments_and_spaces_in_states(read):
    joint = oracle.Joint.of_factors(read(NET).cpds)
    assert joint.marginal(["wet"], {"rain": "none (dry)"}).tolist() == pytest.approx([0.2, 0.8])
    assert joint.state_names["rain"] == ["a lot", "none (dry)"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("MARKOV\n1\n2\n1\n1 0\n2\n1 2.5e-07", "UAI"),
        ("a,b\n1,2\n", "not a network"),
        (BIF[:-12], "on line .*still open"),
        (BIF[: BIF.index("probability ( xray")], "'xray' has no CPD"),
        (BIF.replace("( yes ) 0.6, 0.4;", ""), "summing to 1"),
        (BIF.replace("( yes ) 0.6, 0.4;", "default 0.6, 0.4;"), "default row"),
        (BIF.replace("xray", "LUNG"), "letter case"),
        (str(XMLBIFWriter(network("asia").copy()))[:-40], "line"),
        (NET.replace("discrete node", "continuous node"), "continuous"),
    ],
    ids=range(9),
)
def test_what_would_be_misread_is_refused(read, content, message):
    with pytest.raises(pgd.FileError, match=f"network.*{message}"):
        read(content)


@pytest.mark.parametrize(("suffix", "reader"), [(".bif", BIFReader), (".xmlbif", XMLBIFReader)])
@settings(max_examples=80)
@given(st.dictionaries(names, st.lists(names, min_size=1, max_size=3, unique=True), min_size=2, max_size=3), rngs)
def test_pgmpy_reads_back_any_names_with_the_same_probabilities(tmp_path, suffix, reader, states, rng):
    f = pgd.DiscriminationFunction(states, {tuple(states): 9 * rng.normal(size=list(map(len, states.values())))})
    model, path = pgd.MarkovClassifier(f), tmp_path / f"model{suffix}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        renamed = pgd.write_network(model, path)
    assert [str(renamed) in str(w.message) for w in caught] == [True] * bool(renamed)
    expected = oracle.Joint.of_model(model)
    spelled = {
        renamed.variables.get(name, str(name)): [renamed.states.get(name, {}).get(state, str(state)) for state in own]
        for name, own in expected.state_names.items()
    }
    for found in (reader(str(path)).get_model(), pgd.read_network(path)):
        assert_allclose(oracle.Joint.of_factors(found.cpds, spelled).p, expected.p, rtol=1e-9)


def test_states_may_be_spelled_like_keywords(tmp_path):
    states = {"a": ["default"], "b": ["property x", "table"], "d": ["table"]}
    assert not pgd.write_network(pgd.MarkovClassifier(pgd.DiscriminationFunction(states, {})), tmp_path / "m.bif")
    assert pgd.read_network(tmp_path / "m.bif").states == states | {"C": ["-1", "1"]}


def test_only_a_model_goes_to_a_known_format(tmp_path):
    f = pgd.from_pgmpy(network("asia"), "bronc")
    with pytest.raises(pgd.InputTypeError, match="fit_fixed_discrimination"):
        pgd.write_network(f, tmp_path / "a.bif")
    with pytest.raises(pgd.FileError, match="must end in"):
        pgd.write_network(pgd.MarkovClassifier(f), tmp_path / "a.uai")
    assert not list(tmp_path.iterdir())
