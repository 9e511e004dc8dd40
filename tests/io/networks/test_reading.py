"""Network files that must be read, each with its right values."""

import gzip
import itertools
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.readwrite import BIFReader, BIFWriter, NETReader, NETWriter, XMLBIFReader, XMLBIFWriter

import pgm_discrim as pgd
from pgm_discrim.rows.intervals import intervals_of
from tests import oracle
from tests.cli.test_commands import probabilities, run
from tests.random_cases import network

DATA = Path(__file__).parents[2] / "data" / "networks"
EXPECTED = json.loads((DATA / "expected.json").read_text(encoding="utf-8"))
BIF, NET, XML, XDSL = ((DATA / n).read_text() for n in ("control.bif", "control.net", "control.xml", "xdsl_cpt.xdsl"))
HEAT = np.array([[[0.6, 0.3, 0.1], [0.5, 0.3, 0.2]], [[0.25, 0.4, 0.35], [0.05, 0.15, 0.8]]]).transpose(2, 0, 1)
ASIA = str(BIFWriter(network("asia")))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "network").write_bytes(content if isinstance(content, bytes) else content.encode())
        return pgd.read_network(path, **options)

    return read


def edit(text, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize("name", EXPECTED)
def test_each_kind_of_file_gives_its_posterior(name):
    case = EXPECTED[name]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = pgd.read_network(DATA / name, encoding=case.get("encoding"))
    assert ["normalised" in str(w.message) for w in caught] == [True] * (name == "net_counts.net")
    assert found.check_model()
    joint, value = oracle.Joint.of_factors(found.cpds), case["evidence"]["Heat"]
    heat = found.states["Heat"]
    (state,) = [heat[i] for i, interval in intervals_of(heat).items() if value in interval] or [str(value)]
    assert found.states[case["target"]] == list(case["posterior"])
    posterior = joint.marginal([case["target"]], {"Heat": state})
    assert_allclose(posterior, list(case["posterior"].values()), rtol=1e-12)


@pytest.mark.parametrize(
    "content",
    [
        ASIA,
        gzip.compress(ASIA.encode()),
        ASIA.replace("\n", " \r\n").rstrip().encode("utf-8-sig"),
        edit(ASIA, "network unknown {", 'network "variable test" { property "x = (1) 2";', "}\nprob", "} /* c */ prob"),
        edit(str(XMLBIFWriter(network("asia").copy())), "<PROPERTY />", "<PROPERTY>a=b=c</PROPERTY>").encode("utf-16"),
        str(NETWriter(network("asia"))),
    ],
    ids=["bif", "gzip", "windows", "annotated", "xmlbif", "net"],
)
def test_what_pgmpy_writes_gives_the_same_joint(read, content):
    expected = oracle.Joint.of_factors(network("asia").cpds)
    assert_allclose(oracle.Joint.of_factors(read(content).cpds, expected.state_names).p, expected.p)


def test_a_network_is_the_one_that_pgmpy_reads_in_every_order_and_bit(read):
    text = str(BIFWriter(network("child")))
    ours, theirs = read(text), BIFReader(string=text).get_model()
    assert (ours.name, list(ours.nodes)) == (theirs.name, list(theirs.nodes))
    assert list(ours.edges(data=True)) == list(theirs.edges(data=True))
    for a, b in zip(ours.cpds, theirs.cpds, strict=True):
        assert (a.variables, a.state_names) == (b.variables, b.state_names)
        assert_array_equal(a.values, b.values)


SPELLINGS = {
    "one line": " ".join(BIF.split()),
    "no spaces": edit(BIF, " {", "{", " ( ", "(", " )", ")", ", ", ",", ") ", ")", "[ ", "[", " ]", "]"),
    "no network block": BIF[BIF.index("variable") :],
    "tables first": BIF[BIF.index("probability") :] + BIF[: BIF.index("probability")],
    "other letter case": edit(BIF, "Heat | Wear, Noise", "HEAT | wear, Noise"),
    "comments": edit(BIF, "0.6, 0.3", "0.6, // 0.7 }\n /* variable x {\n ; */ 0.3"),
    "properties": edit(BIF, " {\n", ' {\n property "a;}"; property url http://a.org/b;\n'),
    "odd properties": edit(BIF, "Wear {", 'Wear { property 5" disk;\n property a = {1: 2}; position = (1, 2);'),
    "no last semicolon": edit(BIF, "0.8;", "0.8", "hot };", "hot }"),
    "default first": edit(BIF, "(high, loud) 0.05, 0.15, 0.8;", "", "(low, quiet)", "default .05 .15 .8; (low, quiet)"),
    "exponents": edit(BIF, "0.05, 0.15", "5E-2, +1.5e-01"),
    "net comments": edit(NET, "(0.5 0.3 0.2))", "(0.5 0.3 0.2)) % Wear=low; (1) }\n"),
    "net labels": edit(NET, "  states", '  label = "50% node x { \\" //"; HR_Desc = "two\nlines";\n  states'),
    "net flat": edit(NET, ") (", " ", "node", "discrete node", "(Wear)", "(Wear |)"),
    "net class": "class pump { inputs = ();" + NET[NET.index("node") :] + "}",
    "net experience": edit(NET, "data = (0.7 0.3);", "experience = (9); data = (0.7 0.3); model_data = ();"),
    "xml prefixes": edit(XML, "<GIVEN>", "<b:given> ", "</GIVEN>", "\n</b:given>", "0.6 0.3", "0.6 <!-- x --> 0.3"),
    "xml after a blank line": "\n" + XML,
    "xml dtd": edit(XML, "<BIF ", '<!DOCTYPE BIF [<!ATTLIST VARIABLE TYPE (nature|decision) "nature">]><BIF '),
    "xml entries": edit(
        XML,
        "<TABLE>0.6 0.3 0.1 0.5 0.3 0.2 0.25 0.4 0.35 0.05 0.15 0.8</TABLE>",
        "<DEFAULT><TABLE>0.6 0.3 0.1</TABLE></DEFAULT>"
        "<ENTRY><VALUE>high</VALUE><VALUE>quiet</VALUE><TABLE>0.25 0.4 0.35</TABLE></ENTRY>"
        "<ENTRY><VALUE>high</VALUE><VALUE>loud</VALUE><TABLE>0.05 0.15 0.8</TABLE></ENTRY>"
        "<ENTRY><VALUE>low</VALUE><VALUE>loud</VALUE><TABLE>0.5 0.3 0.2</TABLE></ENTRY>",
    ),
    "dsc default": edit((DATA / "pump.dsc").read_text(), "(1, 0) :", "default :"),
    "netica extras": edit(
        (DATA / "pump.dne").read_text(),
        "node Wear {",
        'visual V { font = font {size = 9;}; };\nnode T { kind = CONSTANT; };\nnode Wear { title = "a\\\n b";',
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_of_one_network(read, name):
    found = read(SPELLINGS[name])
    assert list(found) == ["Wear", "Noise", "Heat"]
    assert found.get_cpds("Heat").variables == ["Heat", "Wear", "Noise"]
    assert_array_equal(found.get_cpds("Heat").values, HEAT)


@pytest.mark.parametrize(
    "states",
    [
        ("very quiet", "very loud"),
        ("<=50K", ">50K"),
        ("[0,40)", "[40,90)"),
        ("[0;40[", "[40;90]"),
        ("[0, 40[", "(40, inf)"),
        ("x [a", "b]"),
        ("|[a", "b]"),
        ("(a,b)", "(c, d)"),
        ("table", "default"),
        ("0.5", "1e3"),
        ("a|b", "é:c"),
        ('"a, b"', '"c) 1; {d}"'),
    ],
    ids=str,
)
def test_bif_states_of_any_spelling(read, states):
    found = read(edit(BIF, "quiet", states[0], "loud", states[1]))
    assert found.states["Noise"] == [state.strip('"') for state in states]
    assert_array_equal(found.get_cpds("Heat").values, HEAT)


@pytest.mark.parametrize("name", ["wear", "table1", "variable", "noise level", "0", '"a|b, c"'])
def test_bif_variables_of_any_spelling(read, name):
    heat = read(edit(BIF, "Noise", name)).get_cpds("Heat")
    assert heat.variables == ["Heat", "Wear", name.strip('"')]
    assert_array_equal(heat.values, HEAT)


@pytest.mark.parametrize(
    ("declaration", "states"),
    [
        ('states = ("a lot" "none (dry)" "5\\" %");', ["a lot", "none (dry)", '5" %']),
        ("states = ([1;2[ [2;3[ [3;4] );", ["[1;2[", "[2;3[", "[3;4]"]),
        ("subtype = number; state_values = (-1 0.5 70);", ["-1", "0.5", "70"]),
        ('subtype = number; states = ("a" "b" "c"); state_values = (1 2 3);', ["a", "b", "c"]),
        ('subtype = interval; states = ("" "" ""); state_values = (0 1 6 9);', ["[0, 1)", "[1, 6)", "[6, 9]"]),
        ("subtype = interval; state_values = (-infinity 0 0 infinity);", ["[-inf, 0)", "[0, 0]", "(0, inf)"]),
    ],
)
def test_net_states(read, declaration, states):
    assert read(edit(NET, 'states = ("cool" "warm" "hot");', declaration)).states["Heat"] == states


@pytest.mark.parametrize(
    ("content", "message", "wear"),
    [
        (edit(NET, "(0.7 0.3)", "(6 2)"), "'Wear' have rows that do not sum to 1", [0.75, 0.25]),
        (edit(NET, "data = (0.7 0.3);", ""), "'Wear' have no data", [0.5, 0.5]),
        (edit(NET, "(0.7 0.3);", "(0.7 0.3); model_data = (a == b);"), "both expressions and numbers", [0.7, 0.3]),
        (edit(NET, '"low" "high"', '"" ""'), "numbered from 0", [0.7, 0.3]),
        ("Made by Ann.\n" + BIF, "'Made', on line 1, starts no known block", [0.7, 0.3]),
        (edit(BIF, "table 0.7, 0.3;", "() 0.7, 0.3;\n() 0.1, 0.9;"), "Line 14 gives .* again", [0.1, 0.9]),
        (edit(XML, "</NETWORK>", "</NETWORK><NETWORK/>"), "Only its first network", [0.7, 0.3]),
    ],
    ids=range(7),
)
def test_what_is_not_read_as_written_gets_one_warning(read, content, message, wear):
    with pytest.warns(pgd.PgmDiscrimWarning, match=message) as caught:
        assert read(content).get_cpds("Wear").values.tolist() == wear
    assert len(caught) == 1


def test_rounded_rows_are_kept_as_they_are(read):
    for text in (BIF, NET, XML, XDSL):
        assert read(edit(text, "0.7", "0.699")).get_cpds("Wear").values.tolist() == [0.699, 0.3]


def test_a_table_longer_than_one_chunk(read):
    values = np.random.default_rng(0).dirichlet(np.ones(30_000))
    states, numbers = ", ".join(map(str, range(30_000))), ", ".join(map(repr, values.tolist()))
    for word in ("table", "()"):
        text = f"variable a {{ type discrete [30000] {{ {states} }}; }} probability (a) {{ {word} {numbers}; }}"
        assert_array_equal(read(text).cpds[0].values, values)


def test_noisy_max_is_the_strongest_of_independent_effects(read):
    rng, orders = np.random.default_rng(0), [[2, 0, 1], [1, 0]]  # Each parent's states, from the strongest.
    effects = [np.vstack([rng.dirichlet(np.ones(3), len(order) - 1), [0, 0, 1]]) for order in orders]
    leak = rng.dirichlet(np.ones(3))
    parameters = " ".join(map(repr, np.vstack([*effects, leak]).ravel().tolist()))
    node = (
        '<noisymax id="Alarm"><state id="loud"/><state id="soft"/><state id="off"/><parents>Heat Wear</parents>'
        f"<strengths>2 0 1 1 0</strengths><parameters>{parameters}</parameters></noisymax></nodes>"
    )
    expected = np.zeros((3, 3, 2))
    for heat, wear, a, b, c in itertools.product(range(3), range(2), *[range(3)] * 3):
        chance = effects[0][orders[0].index(heat), a] * effects[1][orders[1].index(wear), b] * leak[c]
        expected[min(a, b, c), heat, wear] += chance
    assert_allclose(read(edit(XDSL, "</nodes>", node)).get_cpds("Alarm").values, expected, rtol=1e-14)


def test_encodings(read):
    with pytest.warns(pgd.PgmDiscrimWarning, match="cp1252.*encoding=") as caught:
        assert read(edit(BIF, "hot", "très").encode("cp1252")).states["Heat"][2] == "très"
    assert len(caught) == 1
    declared = edit(XML, "hot", "Żary", '"1.0"', '"1.0" encoding="windows-1250"')
    for actual in ("cp1250", "utf-8"):
        assert read(declared.encode(actual)).states["Heat"][2] == "Żary"
    assert read(declared.encode("iso8859-2"), encoding="iso8859-2").states["Heat"][2] == "Żary"
    with pytest.raises(pgd.InputError, match="name of a text encoding"):
        read(BIF, encoding="klingon")


def test_the_commands_take_a_network_s_encoding(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path, flag = str(DATA / "bif_gbk.bif"), ("--model-encoding", "gbk")
    pd.DataFrame({"Heat": ["热"]}).to_csv("rows.csv", index=False)
    result = run("predict", path, "rows.csv", "--target", "Wear", *flag)
    assert_allclose(probabilities(result.stdout), [list(EXPECTED["bif_gbk.bif"]["posterior"].values())])
    assert not result.stderr
    assert "高" in run("analyze", path, "--target", "Wear", *flag).stdout
    run("export", path, "pump.xdsl", *flag)
    assert pgd.read_network("pump.xdsl").states["Wear"] == ["低", "高"]
    messages = run("predict", path, "rows.csv", "--target", "Wear", status=1).stderr
    assert messages.count("--model-encoding") == 1
    assert "--on-unknown" in messages


def test_parsing_and_writing_do_not_load_pgmpy(tmp_path):
    script = (
        "import sys; from pgm_discrim.cli.commands import main\n"
        "for a, b in zip(sys.argv[1:], sys.argv[2:]): main(['export', a, b], standalone_mode=False)\n"
        "assert 'pgmpy' not in sys.modules"
    )
    paths = [DATA / "control.bif", *(tmp_path / f"pump.{suffix}" for suffix in ("net", "xml", "xdsl", "bif"))]
    subprocess.run([sys.executable, "-c", script, *paths], cwd=Path(pgd.__file__).parents[1], check=True)
    assert_array_equal(pgd.read_network(paths[-1]).get_cpds("Heat").values, HEAT)


def agrum_tables(path):
    """{variable: (states, the variable of each axis, values)} as pyAgrum reads them, or None if it refuses."""
    import pyagrum

    load = {".bif": "loadBIF", ".net": "loadNET"}.get(path.suffix, "loadBIFXML")
    twin = pyagrum.BayesNet()
    try:
        getattr(twin, load)(str(path))
    except pyagrum.GumException:
        return None
    return {
        name: (list(twin.variable(name).labels()), list(twin.cpt(name).names[::-1]), twin.cpt(name).toarray().copy())
        for name in twin.names()
    }


def assert_agrum_agrees(found, tables, normalise=False):
    assert set(tables) == set(found)
    for cpd in found.cpds:
        states, axes, values = tables[cpd.variable]
        values = values.transpose([axes.index(name) for name in cpd.variables])
        assert states == cpd.state_names[cpd.variable]
        assert_allclose(cpd.values, values / values.sum(axis=0) if normalise else values, atol=2e-6)


FOLDER = os.environ.get("PGM_DISCRIM_NETWORKS")
OTHERS = sorted(p for p in Path(FOLDER).iterdir() if p.suffix in (".bif", ".net", ".xml", ".xdsl")) if FOLDER else []


@pytest.mark.skipif(not FOLDER, reason="set PGM_DISCRIM_NETWORKS to a folder of files that other tools wrote")
@pytest.mark.filterwarnings("ignore:.*taken for counts")
@pytest.mark.parametrize("path", OTHERS, ids=lambda path: path.name)
def test_files_of_other_tools_agree_with_another_reader(path):
    """The other reader is pyAgrum. For what that refuses, it is pgmpy. pyAgrum misreads XDSL, so that is done here."""
    pytest.importorskip("pyagrum")
    found = pgd.read_network(path)
    assert found.check_model()
    if path.suffix == ".xdsl":
        nodes = ElementTree.parse(path).find("nodes")
        assert [node.get("id") for node in nodes] == list(found)
        for node in nodes.findall("cpt"):
            cpd = found.get_cpds(node.get("id"))
            assert cpd.variables[1:] == node.findtext("parents", "").split()
            assert cpd.get_values().T.ravel().tolist() == list(map(float, node.findtext("probabilities").split()))
        for node in nodes.findall("deterministic"):
            cpd = found.get_cpds(node.get("id"))
            certain = [cpd.state_names[cpd.variable][row.tolist().index(1)] for row in cpd.get_values().T]
            assert certain == node.findtext("resultingstates").split()
    elif tables := agrum_tables(path):
        assert_agrum_agrees(found, tables, normalise=path.suffix == ".net")
    else:
        theirs = {".bif": BIFReader, ".net": NETReader, ".xml": XMLBIFReader}[path.suffix](str(path)).get_model()
        assert theirs.states == found.states
        for cpd in theirs.cpds:
            assert found.get_cpds(cpd.variable).variables == cpd.variables
            assert_array_equal(found.get_cpds(cpd.variable).values, cpd.values)
