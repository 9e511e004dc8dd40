"""Files as other tools write them, where those depart from a format or use its rarer parts."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyagrum
import pytest
from numpy.testing import assert_allclose
from odf.opendocument import OpenDocumentSpreadsheet
from odf.table import CoveredTableCell, Table, TableCell, TableRow
from odf.text import P
from pandas.testing import assert_frame_equal

import pgm_discrim as pgd
from pgm_discrim.rows.intervals import intervals_of

DATA = Path(__file__).parents[2] / "data" / "faults"
PUMPS = pd.DataFrame(
    {
        "load": [1.5, 2.5],
        "noise": pd.Categorical(["low", "high"], ["low", "high"]),
        "state": pd.Categorical(["ok", "worn"], ["ok", "worn"]),
    }
)


@pytest.fixture
def edited(tmp_path):
    def edited(name, *changes):
        text = (DATA / name).read_text()
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return edited


def chance(path, target, state, **findings):
    return pgd.MarkovClassifier.from_pgmpy(pgd.read_network(path), target).predict_proba(findings)[state].item()


@pytest.mark.parametrize("name", ["comment", "data_same_line", "spaces", "states_spaces", "tabs", "trailing_comma"])
def test_arff_is_split_as_weka_splits_it(name):
    assert_frame_equal(pgd.read_table(DATA / f"arff_{name}.arff"), PUMPS[: 1 if name == "states_spaces" else 2])


def test_arff_keeps_what_is_quoted_and_empty_cells(edited):
    path = edited(
        "arff_comment.arff", "noise {low,high}", "noise string", "1.5,low,ok", "1.5 'a % b, c'\tok,", "2.5,high", ",50%"
    )
    table = pgd.read_table(path)
    assert (table["noise"].tolist(), table["load"].isna().tolist()) == (["a % b, c", "50%"], [False, True])
    assert_frame_equal(
        pgd.read_table(edited("arff_comment.arff", "1.5,low,ok", "{0 1.5}", "@data", "@data % rows")), PUMPS
    )


@pytest.mark.parametrize("dag", ["a->c<-b", "b[3]->c;a[4]->c;d->c[3];a->d", "c[3];d->c;a[4]->c;b[3]->c"])
def test_pyagrum_s_xdsl_has_its_first_parent_fastest(dag, tmp_path):
    written = pyagrum.fastBN(dag)
    pyagrum.saveBN(written, str(path := tmp_path / "net.xdsl"))
    with pytest.warns(pgd.PgmDiscrimWarning, match="pyAgrum wrote the tables of 'c'"):
        table = pgd.read_network(path).get_cpds("c")
    for index in np.ndindex(table.values.shape):
        assert table.values[index] == pytest.approx(
            written.cpt("c")[dict(zip(table.variables, index, strict=True))], abs=1e-5
        )


def test_pyagrum_s_net_has_unquoted_states(tmp_path):
    written = pyagrum.fastBN("a[0,1,2.5]->b{x|z%}")
    pyagrum.saveBN(written, str(path := tmp_path / "net.net"))
    assert chance(path, "b", "z%", a=2) == pytest.approx(written.cpt("b")[{"a": 1, "b": 1}])
    path.write_text(path.read_text().replace("(x z% )", "(x y z% )"))
    with pytest.raises(pgd.FileError, match="pyAgrum wrote this file and does not quote states"):
        pgd.read_network(path)


@pytest.mark.parametrize("table", ["(yes, yes, yes, no)", "((yes, #0), (#0, #1))"])
def test_netica_s_function_tables(table, edited):
    path = edited("netica_functable.dne", "(yes, yes, yes, no)", table)
    assert (chance(path, "Leak", "yes"), chance(path, "Leak", "no", Seal="sound")) == pytest.approx((0.28, 0.8))
    with pytest.raises(pgd.FileError, match="'@undef' is not a state of 'Leak'"):
        pgd.read_network(edited("netica_functable.dne", "yes, no); }", "yes, @undef); }"))


def test_netica_s_discretised_nodes(edited):
    name, low, high = "netica_discretised.dne", 0.56 / 0.59, 0.14 / 0.41
    assert [chance(DATA / name, "State", "ok", Load=x) for x in (0, 5, 10, 20)] == pytest.approx([low, low, high, high])
    falling = edited(name, "(0, 10, 20)", "(INFINITY, 10, -INFINITY)")
    assert [chance(falling, "State", "ok", Load=x) for x in (-5, 10)] == pytest.approx([high, low])
    assert chance(edited(name, "probs = (0.8, 0.2, 0.1, 0.9)", "functable = (12.5, 3)"), "State", "ok", Load=15) == 1
    counted = edited(name, "states = (ok, worn)", "numstates = 2")
    assert chance(counted, "State", "0", Load=5) == pytest.approx(low)
    with pytest.raises(pgd.FileError, match="neither rise nor fall"):
        pgd.read_network(edited(name, "(0, 10, 20)", "(0, 30, 20)"))
    with pytest.raises(pgd.FileError, match="fragment from a Netica library"):
        pgd.read_network(edited(name, "State { kind = NATURE", "State { kind = DISCONNECTED"))


def test_a_noisy_max_node_needs_no_strengths():
    table = pgd.read_network(DATA / "genie_no_strengths.xdsl").get_cpds("B").get_values()
    assert_allclose(table[0], [1 - 0.2 * 0.9, 0.1])


def test_a_noisy_adder_is_refused_for_what_it_is():
    with pytest.raises(pgd.FileError, match="'B' is a noisy-adder node"):
        pgd.read_network(DATA / "genie_noisyadder.xdsl")


def test_utility_nodes_are_left_out(edited, tmp_path):
    (net := tmp_path / "pump.net").write_text(
        'node state { states = ("ok" "worn"); } utility cost { } potential (state) { data = (0.7 0.3); } '
        "potential (cost | state) { data = (0 -5); }"
    )
    utility = '<VARIABLE TYPE="utility"><NAME>cost</NAME></VARIABLE><DEFINITION><FOR>cost</FOR><GIVEN>state</GIVEN>'
    for path in (
        DATA / "genie_utility_leaf.xdsl",
        net,
        edited("weka_all.xml", "</NETWORK>", f"{utility}<TABLE>0 -5</TABLE></DEFINITION></NETWORK>"),
        edited(
            "netica_discretised.dne",
            "State",
            "state",
            "};\n};",
            "};node cost { kind = UTILITY; parents = (state); };};",
        ),
    ):
        with pytest.warns(pgd.PgmDiscrimWarning, match="utility nodes 'cost' were left out"):
            assert chance(path, "state", "ok") == pytest.approx(0.7)
    with pytest.raises(pgd.FileError, match="'noise' depends on the utility node 'cost'"):
        pgd.read_network(edited("genie_utility_leaf.xdsl", "state</parents><prob", "cost</parents><prob"))


@pytest.mark.parametrize(
    ("name", "expected"), [("weka_all.xml", 0.7), ("genie_bins.xdsl", 0.28 / 0.34), ("bnlearn_bins.bif", 0.56 / 0.59)]
)
def test_a_number_finds_another_tool_s_bin(name, expected):
    assert chance(DATA / name, "state", "ok", load=5) == pytest.approx(expected)
    assert_allclose(
        pgd.MarkovClassifier.from_pgmpy(pgd.read_network(DATA / name), "state").predict_proba({"load": [5.0] * 20})[
            "ok"
        ],
        expected,
    )


def test_the_ends_of_those_bins():
    def ends(*states):
        return [str(interval) for interval in intervals_of(states).values()]

    assert ends("s1_below_4", "s2_4_8_5", "s3_8_5_9", "s4_9_up") == [
        "[-inf, 4.0)",
        "[4.0, 8.5)",
        "[8.5, 9.0)",
        "[9.0, inf)",
    ]
    assert ends("[-2.4_5.5]", "_5.5_1e+03]", "[1_2_") == ["[-2.4, 5.5]", "(5.5, 1000.0]", "[1.0, 2.0)"]
    assert (
        ends("s1_below_4", "s2_5_8", "s3_8_up") == ends("s1_below_4", "high") == ends("All") == ends("'All'", "b") == []
    )


def test_a_bif_file_of_several_networks_is_named(tmp_path):
    (path := tmp_path / "two.bif").write_text((DATA / "bnlearn_bins.bif").read_text() * 2)
    with pytest.raises(pgd.FileError, match="line 16: the file holds several networks"):
        pgd.read_network(path)


def test_merged_cells_in_ods_repeat_their_value_as_in_xlsx(tmp_path):
    def cell(text, **options):
        made = TableCell(valuetype="string", **options)
        made.addElement(P(text=text))
        return made

    book, sheet = OpenDocumentSpreadsheet(), Table(name="rows")
    book.spreadsheet.addElement(sheet)
    for cells, options in [
        ([TableCell()], {"numberrowsrepeated": 2}),
        ([cell("a"), cell("b"), cell("ward")], {}),
        ([cell("x", numbercolumnsrepeated=2), cell("east", numberrowsspanned=3)], {}),
        ([cell("y", numbercolumnsrepeated=2), CoveredTableCell()], {"numberrowsrepeated": 2}),
        ([cell("z"), cell("z"), cell("west")], {}),
    ]:
        sheet.addElement(row := TableRow(**options))
        for one in cells:
            row.addElement(one)
    book.write(saved := io.BytesIO())
    (path := tmp_path / "rows.ods").write_bytes(saved.getvalue())
    assert pgd.read_table(path)["ward"].tolist() == ["east", "east", "east", "west"]
