"""Network files that must be refused, each with its line and its cause."""

import contextlib
import gc
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgm_discrim as pgd
from pgm_discrim.io.networks.reader import parse_network
from tests.io.networks.test_reading import BIF, DATA, NET, XDSL, XML, edit

DSC, DNE, NOISY, FIXED = (
    (DATA / name).read_text() for name in ("pump.dsc", "pump.dne", "bif_noisy_max.bif", "xdsl_deterministic.xdsl")
)
WHOLE = {"bif": BIF, "net": NET, "xmlbif": XML, "xdsl": XDSL, "dsc": DSC, "dne": DNE}
GATE = edit(
    XDSL,
    "</nodes>",
    '<noisymax id="A"><state id="on"/><state id="off"/><parents>Wear</parents>\n<strengths>1 0</strengths>\n'
    "<parameters>0.8 0.2\n0 1\n0.1 0.9</parameters></noisymax></nodes>",
)
ENTITIES = '<!DOCTYPE BIF [\n<!ENTITY a "aaaa">\n<!ENTITY b "&a;&a;&a;">]>\n<BIF '
CASES = [
    ("MARKOV\n1\n2\n1\n1 0\n2\n1 2.5e-07", 1, "UAI"),
    ("a,b\n1,2\n", 1, "not a network"),
    ((DATA / "pump.arff").read_text(), 1, "not a network"),
    ("<!DOCTYPE html>\n<html><br></html>", 1, "web page"),
    ("\n<ANALYSISNOTEBOOK/>", 2, "XBN"),
    ("net pump\n{\n HEADER = { ID = pump; };\n};", 1, "DSL"),
    ("network a { }", 1, "no variables"),
    (edit(BIF, "0.15, 0.8", "0.15, O.8"), 23, "'O.8' is not a number"),
    (edit(BIF, "0.15, 0.8", "0.15, 0_8"), 23, "'0_8' is not a number"),
    (edit(BIF, "0.15, 0.8", "0.15, nan"), 23, "holds nan"),
    (edit(BIF, "0.05, 0.15", "-0.05, 0.25"), 23, "holds -0.05"),
    (edit(BIF, "0.15, 0.8", "0.15, 0.7"), 23, "the row for ('high', 'loud') in the table of 'Heat' sums to 0.9"),
    (edit(BIF, "0.15, 0.8", "0.95"), 23, "has 2 numbers, and needs 3"),
    (edit(BIF, "0.7, 0.3", "0,7 0,3"), 13, "decimal commas"),
    (edit(BIF, "(high, loud)", "(high, load)"), 23, "'load' is not a state of 'Noise'"),
    (edit(BIF, "(high, loud)", "(high)"), 23, "has 2 parents"),
    (edit(BIF, "network", "/* a\nb */ // c\nnetwork", "(high, loud)", "(hi, loud)"), 25, "'hi' is not a state"),
    (edit(BIF, "(low, loud) 0.5, 0.3, 0.2;", ""), 19, "the row for ('low', 'loud') in the table of 'Heat' is missing"),
    (edit(BIF, "0.3, 0.2;", "0.3, 0.2"), 21, "semicolon"),
    (edit(BIF, "(low) ", "default ", "(high) ", "default "), 17, "second default"),
    (edit(BIF, "(low) 0.9, 0.1;", "table 0.9 0.35 0.1 0.65;"), 16, "both whole and row by row"),
    (edit(BIF, "(low) 0.9, 0.1;\n  (high)", "table 0.9, 0.1,"), 16, "only if the child's state changes fastest"),
    (edit(BIF, "Heat | Wear, Noise", "Heat | Wear, Nose"), 19, "'Nose' is not a declared variable"),
    (edit(BIF, "Heat | Wear, Noise", "Heat | Wear, Wear"), 19, "names 'Wear' twice"),
    (edit(BIF, "variable Noise", "variable Wear"), 6, "already declared, on line 3"),
    (edit(BIF, "variable Noise", "varible Noise"), 15, "'varible', on line 6, starts no known block"),
    (edit(BIF, "quiet, loud }", "loud, loud }"), 6, "the state 'loud' twice"),
    (edit(BIF, "type discrete [ 3 ]", "typ discrete [ 3 ]"), 9, "ends with 'typ discrete"),
    (edit(BIF, "[ 3 ]", "[ 4 ]"), 10, "declared with 4 states"),
    (edit(BIF, "[ 3 ]", "[ 3000000000 ]"), 10, "limit of 32,767 states"),
    (edit(BIF, "discrete [ 3 ] { cool, warm, hot }", "continuous"), 10, "'Heat' is a continuous node"),
    (edit(BIF, "high };\n}", "high };\n"), 6, "the one from line 3 has not been closed"),
    (edit(BIF, "0.3;\n}", "0.3;\n"), 15, "the one from line 12 has not been closed"),
    (edit(BIF, "{ quiet", '{ "quiet'), 7, "quotation mark is never closed"),
    (edit(BIF, "variable Heat", "/* variable Heat"), 9, "never closed"),
    (edit(BIF, "( Wear )", "( Wear | Heat )", "table", "default"), 19, "cycle"),
    (BIF[: BIF.index("probability ( Heat")], 9, "'Heat' is declared here, but the file has no table for it"),
    (BIF + "probability ( Wear ) { table 0.5 0.5; }", 25, "already has a table, on line 12"),
    (edit(NOISY, "function max", "function plus"), 20, "rows left to a function"),
    (edit(NOISY, "1, 0;", "0.9, 0.1;"), 20, "rows left to a function"),
    (edit(NOISY, "0.6, 0.4", "0.6, 0.5"), 22, "sums to 1.1"),
    (edit(NET, "node Heat", "continuous node Heat"), 12, "'Heat' is a continuous node"),
    (edit(NET, "node Heat", "discrete decision Heat"), 12, "'Heat' is a decision node"),
    (edit(NET, "node Heat", "instance Heat : Boiler ()"), 12, "'Heat' is an instance node"),
    (edit(NET, "data = (0.7 0.3);", "model_data = (Binomial (1, 0.3));"), 18, "rows left to a function"),
    (edit(NET, "(0.35 0.65)", "\n(0 0)"), 23, "the row for ('high') in the table of 'Noise' sums to 0"),
    (edit(NET, "(0.35 0.65)", "\n\n(-1 2)"), 24, "holds -1"),
    (edit(NET, "(0.7 0.3)", "(1e308 1e308)"), 18, "sums to inf"),
    (edit(NET, "(0.6 0.3 0.1) (0.5 0.3 0.2)", "(6 5) (3 3) (1 2)"), 26, "do not hold rows of 3 numbers"),
    (edit(NET, "data = (0.7 0.3);", "experience = (1)\ndata = (0.7 0.3);"), 18, "lacks its semicolon"),
    (edit(NET, '"high");\n}', '"high");\n'), 8, "the one from line 4 has not been closed"),
    (edit(NET, '"high")', '"high)'), 6, "quotation mark is never closed"),
    (edit(NET, "(Noise | Wear)", "(Noise Wear)"), 20, "one node before its bar"),
    (edit(NET, "potential (Wear)", "potental (Wear)"), 16, "found 'potental'"),
    (edit(NET, '"cool" "warm" "hot");', '"" "" ""); subtype = number; state_values = (1 2);'), 14, "make 2"),
    (edit(NET, "(0.7 0.3)", "(" * 10**5 + "0.7 0.3" + ")" * 10**5), 18, "limit of 100 levels"),
    (edit(XML, "<NAME>Noise</NAME>", "<NAME>Noise & co</NAME>"), 10, "malformed XML"),
    (edit(XML, "<NAME>Noise</NAME>", "<!-- <NAME>Noise</NAME>"), 10, "malformed XML"),
    (edit(XML, "<NAME>Noise</NAME>", ""), 9, "needs one <name>"),
    (edit(XML, '"nature">\n<NAME>Heat', '"decision">\n<NAME>Heat'), 13, "'Heat' is a decision node"),
    (edit(XML, " 0.35 0.65", "<!--\n-->\n0.35 0.6"), 20, "sums to 0.95"),
    (edit(XML, "0.9 0.1 0.35", "0.9 0.35 0.1"), 18, "only if the child's state changes slowest"),
    (edit(XML, "<BIF ", ENTITIES), 3, "XML entity 'a'"),
    (edit(XML, "<BIF ", '<!DOCTYPE BIF SYSTEM "bif.dtd"><BIF ', "pump", "&name;"), 4, "XML entity 'name'"),
    (edit(XML, "<BIF ", "<!DOCTYPE BIF [" + '<!ATTLIST a b CDATA "c">' * 101 + "]><BIF "), 2, "limit of 100"),
    (edit(XML, "pump", "<a>" * 10**5), 4, "limit of 100 levels"),
    (edit(XDSL, "</nodes>", '<decision id="Fix"/></nodes>'), 7, "'Fix' is a decision node"),
    (edit(XDSL, "</nodes>", '<equation id="T"/></nodes>'), 7, "'T' is a continuous (equation) node"),
    (edit(XDSL, "</nodes>", '</nodes><dynamic><cpt id="Wear" order="1"/></dynamic>'), 7, "dynamic"),
    (edit(FIXED, "warm hot<", "warm<"), 6, "needs 4 resulting states"),
    (edit(FIXED, "warm hot<", "warm red<"), 6, "'red' is not a state of 'Heat'"),
    (edit(GATE, "1 0<", "1 1<"), 8, "each state of 'Wear' once"),
    (edit(GATE, "\n0 1\n", "\n0.5 0.5\n"), 10, "must have no effect"),
    (edit(DSC, "(1, 1)", "(1, 2)"), 22, "'2' is not a state of 'Noise'"),
    (edit(DNE, "probs = (0.7, 0.3);", 'equation = "P (Wear | ) = 0.5";'), 4, "rows left to a function"),
    (edit(DNE, "NATURE", "DECISION"), 4, "Netica decision node"),
    (edit(DNE, "TRUE", "FALSE"), 4, "Netica continuous node"),
    (edit(DNE, "node Noise", "node Noise (Wear)"), 11, "inherits"),
]


@pytest.mark.parametrize(("content", "line", "cause"), CASES, ids=[f"{i} {c[2][:30]}" for i, c in enumerate(CASES)])
def test_a_refusal_names_the_file_the_line_and_the_cause(tmp_path, content, line, cause):
    (path := tmp_path / "pump").write_text(content)
    with pytest.raises(pgd.FileError, match=f"^{re.escape(str(path))}, line {line}: .*{re.escape(cause)}") as caught:
        pgd.read_network(path)
    assert "truncated" not in str(caught.value)
    assert gc.isenabled()


def test_a_binary_format_is_named(tmp_path):
    (tmp_path / "pump.neta").write_bytes(bytes(range(256)))
    with pytest.raises(pgd.FileError, match="Netica's binary format"):
        pgd.read_network(tmp_path / "pump.neta")


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_cut_anywhere_is_refused_as_truncated_unless_it_ends_with_a_block(kind):
    text = WHOLE[kind].rstrip("\n;")
    for end in range(45, len(text)):
        cut = text[:end].rstrip()
        between_blocks = kind in ("bif", "net", "dsc") and cut.endswith("\n}")
        wanted = "no table for it" if between_blocks else f"line {cut.count(chr(10)) + 1}: .*truncated"
        with pytest.raises(pgd.FileError, match=wanted):
            parse_network(text[:end], "pump")


def wide(kind, parents, tables=1):
    """A short file in which each of some children has a table over many binary parents."""
    roots, children = [f"p{i}" for i in range(parents)], [f"c{i}" for i in range(tables)]
    given = " ".join(roots)
    if kind == "bif":
        return "".join(f"variable {v} {{ type discrete [2] {{ a, b }}; }}\n" for v in roots + children) + "".join(
            f"probability ( {v} | {given} ) {{ default 0.5 0.5; }}\n" for v in children
        )
    if kind == "net":
        return "".join(f'node {v} {{ states = ("a" "b"); }}\n' for v in roots + children) + "".join(
            f"potential ( {v} | {given} ) {{ }}\n" for v in children
        )
    states = '<state id="a"/><state id="b"/>'
    gate = f"<parents>{given}</parents><strengths>{'0 1 ' * parents}</strengths>"
    gate += f"<parameters>{'0.5 0.5 0 1 ' * parents} 0 1</parameters>"
    nodes = [f'<cpt id="{v}">{states}<probabilities>1 0</probabilities></cpt>\n' for v in roots]
    nodes += [f'<noisymax id="{v}">{states}{gate}</noisymax>\n' for v in children]
    return f"<smile><nodes>{''.join(nodes)}</nodes></smile>"


@pytest.mark.parametrize("kind", ["bif", "net", "xdsl"])
@pytest.mark.parametrize(
    ("parents", "tables", "error", "message"),
    [
        (40, 1, pgd.TooLargeError, "the table of 'c0', of 2.2e12 cells.*over the limit of 4.0 MiB"),
        (13, 50, pgd.TooLargeError, "the table of 'c[1-9]', of 16,384 cells.*over the limit"),
        (200, 1, pgd.FileError, "limit of 61 parents"),
    ],
)
def test_huge_tables_are_refused_within_the_memory_limit(kind, parents, tables, error, message):
    text = wide(kind, parents, tables)
    tracemalloc.start()
    try:
        with pgd.set_limits(memory=2**22), pytest.raises(error, match=rf"^pump, line \d+: .*{message}"):
            parse_network(text, "pump")
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_flood_of_xml_elements_is_refused():
    with pgd.set_limits(memory=2**20), pytest.raises(pgd.TooLargeError, match="pump, line 4: the XML so far"):
        parse_network(edit(XML, "pump", "<a/>" * 10**5), "pump")


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@settings(max_examples=400)
@given(st.sampled_from([*WHOLE.values(), NOISY, GATE]), st.randoms(use_true_random=True))
def test_a_damaged_file_is_refused_or_is_still_a_network(text, random):
    pieces = re.findall(r"[\w.]+|\W", text)
    for _ in range(random.randint(1, 3)):
        pieces[random.randrange(len(pieces))] = random.choice(["", '"', "-1", "inf", "\0", random.choice(pieces)])
    with contextlib.suppress(pgd.FileError):
        for values in (cpd.values for cpd in parse_network("".join(pieces), "pump").cpds.values()):
            assert values.min() >= 0
            assert abs(values.sum(axis=0) - 1).max() < 0.011
