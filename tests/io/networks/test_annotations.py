"""Counts, labels and drawings, through each format that holds them."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.readwrite import NETReader, XDSLReader, XMLBIFReader

import pgm_discrim as pgd
from tests.editing.networks import counts_of, rows_of, values_of
from tests.io.networks.test_reading import DATA, NET, agrum_tables, assert_agrum_agrees, edit
from tests.random_cases import cpd, network, random_bayesian, rngs

GENIE = """<?xml version="1.0" encoding="ISO-8859-1"?>
<smile version="1.0" id="Pump" numsamples="500" discsamples="200">
<nodes>
<cpt id="Wear" diagtype="target" ranked="true"><state id="worn" fault="true" label="F1"/><state id="new"/>
<probabilities>0.2 0.8</probabilities><property id="owner">Maintenance</property></cpt>
<cpt id="Dust" diagtype="observation"><state id="some"/><state id="none"/><probabilities>0.4 0.6</probabilities></cpt>
<noisymax id="Noise" diagtype="observation" mandatory="true"><state id="loud"/><state id="quiet" default="true"/>
<parents>Wear Dust</parents><strengths>0 1 0 1</strengths>
<parameters>0.8 0.2 0 1 0.3 0.7 0 1 0.05 0.95</parameters></noisymax>
<deterministic id="Alarm"><state id="on"/><state id="off"/><parents>Noise</parents>
<resultingstates>on off</resultingstates></deterministic>
<utility id="Loss"><parents>Wear</parents><utilities>-100 0</utilities></utility>
</nodes>
<observationcost><node id="Noise"><cost>5</cost></node></observationcost>
<extensions><genie version="1.0" app="GeNIe 4.1" name="Pumpe f\xfcr &lt;Halle 2&gt;">
<comment>Checked &amp; signed</comment>
<node id="Wear"><name>Verschlei\xdf "alt"</name><position>10 20 110 60</position><comment>Bearings</comment></node>
<node id="Loss"><name>Loss</name><position>400 20 500 60</position></node>
<submodel id="Sensors"><name>Sensors</name><position>200 20 300 60</position>
<node id="Dust"><name>Dust</name><position>5 5 80 40</position></node>
<node id="Noise"><name>Noise level</name><position>5 90 80 130</position></node>
<node id="Alarm"><name>Alarm</name><position>5 190 80 230</position></node>
</submodel>
<textbox><caption>Draft</caption><position>1 2 3 4</position></textbox>
<arccomment parent="Wear" child="Noise">Rattles</arccomment>
</genie></extensions></smile>"""
ROWS = pd.DataFrame({"Wear": ["worn", "new"] * 10, "Dust": "some", "Noise": ["loud", "quiet"] * 10})


@pytest.fixture
def genie(tmp_path):
    (tmp_path / "pump.xdsl").write_bytes(GENIE.encode("latin-1"))
    with pytest.warns(UserWarning, match="Loss|cp1252"):
        return pgd.read_network(tmp_path / "pump.xdsl")


def written(net, path):
    pgd.write_network(net, path)
    return ElementTree.parse(path).getroot()


def canonical(element):
    return ElementTree.canonicalize(ElementTree.tostring(element), strip_text=True)


@settings(max_examples=10)
@given(rng=rngs)
@pytest.mark.parametrize("suffix", ["net", "xdsl", "xmlbif"])
def test_an_update_goes_on_from_a_file_as_from_memory(suffix, tmp_path_factory, rng):
    net, path = random_bayesian(rng, zeros=0.2)[0], tmp_path_factory.mktemp("counts") / f"net.{suffix}"
    rows = rows_of(net, "y", 40, rng)
    first = pgd.update(net, rows[:20], sample_size=7)
    pgd.write_network(first, path)
    ours, theirs = (values_of(pgd.update(own, rows[20:])) for own in (pgd.read_network(path), first))
    for name in net:
        counts = counts_of(first)[name]
        # In Hugin's format a count of 0 would stop the column from learning, so it is the one row that it is worth.
        expected = np.where(counts == 0, 1.0, counts) if suffix == "net" else counts
        assert_array_equal(counts_of(pgd.read_network(path))[name], expected)
        assert_allclose(ours[name], theirs[name], atol=1e-14)


def test_other_tools_still_read_files_with_counts(tmp_path):
    net = pgd.update(network("asia"), {"smoke": ["yes"] * 5, "lung": ["no"] * 5}, sample_size=10)
    for suffix, reader in {"net": NETReader, "xdsl": XDSLReader, "bifxml": XMLBIFReader}.items():
        pgd.write_network(net, path := tmp_path / f"asia.{suffix}")
        theirs = reader(str(path)).get_model()
        for table in net.cpds:
            assert_allclose(theirs.get_cpds(table.variable).values, table.values, err_msg=suffix)
        if suffix != "xdsl":
            assert_agrum_agrees(net, agrum_tables(path))
    with pytest.warns(UserWarning, match="cannot hold the network's counts"):
        pgd.write_network(net, tmp_path / "asia.bif")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (
            "pump.dne",
            "parents = (Wear, Noise);",
            "parents = (Wear, Noise); numcases = // Wear\n((1, 2), (3, 4));",
        ),
        ("pump.net", "| Wear Noise)\n{", "| Wear Noise)\n{ experience = (( 1 2 ) % low\n ( 3 4 ));"),
    ],
)
def test_netica_s_and_hugin_s_counts_are_read(file, old, new, tmp_path):
    text = NET if file.endswith(".net") else (DATA / file).read_text()
    (tmp_path / file).write_text(edit(text, old, new))
    net = pgd.read_network(tmp_path / file)
    assert_array_equal(counts_of(net)["Heat"], [[1, 2], [3, 4]])
    row = {name: net.states[name][k] for name, k in (("Heat", 0), ("Wear", 1), ("Noise", 0))}
    before = net.get_cpds("Heat").values[0, 1, 0]
    assert pgd.update(net, row, nodes="Heat").get_cpds("Heat").values[0, 1, 0] == pytest.approx((3 * before + 1) / 4)
    (tmp_path / file).write_text(edit(text, old, new.replace("4", "")))
    with pytest.warns(UserWarning, match="counts on line .* left out"):
        assert not counts_of(pgd.read_network(tmp_path / file))


def test_counts_are_dropped_with_a_parent():
    net = pgd.update(network("asia"), {"bronc": "yes", "either": "no", "dysp": "no"}, sample_size=10)
    row = {"bronc": "no", "either": "yes", "dysp": "yes"}
    net.remove_edge("bronc", "dysp")
    net.add_cpds(cpd(net.states, "dysp", ["either"], np.full((2, 2), 0.5)))
    with pytest.raises(pgd.InputError, match="no counts for 'dysp'"):
        pgd.update(net, row)


def test_a_genie_file_comes_back_as_it_was(genie, tmp_path):
    assert canonical(written(genie, tmp_path / "same.xdsl")) == canonical(
        ElementTree.parse(tmp_path / "pump.xdsl").getroot()
    )


@pytest.mark.filterwarnings("ignore:.*Loss")
def test_a_changed_genie_file_keeps_all_else(genie, tmp_path):
    new = pgd.add_nodes(pgd.update(genie, ROWS, sample_size=5, nodes="Wear"), ROWS.assign(Heat=ROWS["Noise"]), "Heat")
    old, root = ElementTree.parse(tmp_path / "pump.xdsl").getroot(), written(new, tmp_path / "new.xdsl")
    drawing, wear = root.find("extensions/genie"), root.find("nodes/cpt[@id='Wear']")
    drawing.remove(drawing.find("node[@id='Heat']"))
    for part in (
        "extensions",
        "observationcost",
        "nodes/noisymax/parameters",
        "nodes/utility",
        "nodes/cpt/state",
        "nodes/cpt/property",
    ):
        assert canonical(root.find(part)) == canonical(old.find(part))
    assert (wear.get("diagtype"), wear.findtext("property[@id='experience']")) == ("target", "25.0")
    for name, values in values_of(pgd.read_network(tmp_path / "new.xdsl")).items():
        assert_array_equal(values, values_of(new)[name])


@pytest.mark.filterwarnings("ignore:.*Loss")
def test_only_a_node_whose_numbers_moved_becomes_a_table(genie, tmp_path):
    root = written(pgd.update(genie, ROWS, sample_size=5), tmp_path / "new.xdsl")
    assert [node.tag for node in root.find("nodes")] == ["cpt", "cpt", "cpt", "deterministic", "utility"]
    assert root.find("nodes/cpt[@id='Noise']").get("mandatory") == "true"
    root = written(pgd.update(genie, ROWS[["Wear"]], sample_size=5), tmp_path / "new.xdsl")
    assert root.find("nodes/noisymax") is not None


def test_a_removed_node_leaves_the_drawing(genie, tmp_path):
    genie.remove_node("Alarm")
    genie.remove_node("Noise")
    root = written(genie, tmp_path / "new.xdsl")
    assert not {"Alarm", "Noise"} & {value for element in root.iter() for value in element.attrib.values()}


def test_labels_and_positions_pass_through_net(genie, tmp_path):
    with pytest.warns(UserWarning, match="cannot hold GeNIe's prices and default states"):
        pgd.write_network(genie, tmp_path / "pump.net")
    root = written(pgd.read_network(tmp_path / "pump.net"), tmp_path / "back.xdsl")
    wear = root.find("extensions/genie/node[@id='Wear']")
    assert (wear.findtext("name"), wear.findtext("position").split()[:2]) == ("Verschlei\xdf 'alt'", ["10", "20"])
    assert_agrum_agrees(genie, agrum_tables(tmp_path / "pump.net"))
    assert NETReader(str(tmp_path / "pump.net")).get_model().states == genie.states
