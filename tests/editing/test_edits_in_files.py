"""An edited GeNIe file comes back with its drawing, its roles and its counts."""

from xml.etree import ElementTree

import pyagrum
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.editing.networks import counts_of
from tests.editing.test_counts_and_roles import DATA

DRAWING = """<extensions><genie version="1.0" name="flags">
<node id="Pump"><name>The pump</name><interior color="ff0000"/><position>10 10 90 40</position></node>
<node id="Model"><name>Model</name><position>110 10 190 40</position></node>
<node id="Alarm"><name>Alarm</name><position>10 110 90 140</position></node>
<node id="Listen"><name>Listen</name><position>110 110 190 140</position></node>
<textbox><caption>Checked in May</caption></textbox>
</genie></extensions>
<cases><case name="first"><evidence node="Alarm" state="off"/><evidence node="Listen" state="loud"/></case></cases>
</smile>"""


@pytest.fixture
def pump(tmp_path):
    text = (DATA / "faults" / "genie_flags.xdsl").read_text().replace("</smile>", DRAWING)
    (tmp_path / "pump.xdsl").write_text(text)
    return pgd.update(pgd.read_network(tmp_path / "pump.xdsl"), {"Model": ["old"]}, sample_size=100)


def through_file(network, tmp_path):
    pgd.write_network(network, tmp_path / "edited.xdsl")
    back = pgd.read_network(tmp_path / "edited.xdsl")
    assert pyagrum.loadBN(str(tmp_path / "edited.xdsl")).sizeArcs() == len(network.edges)
    assert not any(pgd.compare(network, back).differences.values())
    for name, sizes in counts_of(network).items():
        assert_allclose(counts_of(back)[name], sizes)

    root = ElementTree.parse(tmp_path / "edited.xdsl").getroot()
    assert [shape.get("id") for shape in root.iterfind("extensions/genie/node")] == list(network)
    assert root.find("extensions/genie/node/interior").get("color") == "ff0000"
    assert root.findtext("extensions/genie/textbox/caption") == "Checked in May"
    return back, root


def test_new_nodes_are_drawn_and_are_tests(pump, tmp_path):
    edited = pgd.add_finding(pump, "Oil", "Pump", sensitivity=0.99, specificity=0.98, sample_size=50)
    edited = pgd.add_parent(edited, "Pump", "Dust", odds_ratio=3, prevalence=0.2)
    back, _ = through_file(edited, tmp_path)
    for network in (edited, back):
        assert set(pgd.Diagnosis(network).tests) == {"Model", "Listen", "Oil", "Dust"}
    assert pgd.update(back, {"Pump": ["worn"], "Oil": ["negative"]}).get_cpds("Oil").values[1, 0] > 0.09


def test_faults_and_defaults_follow_their_states(pump, tmp_path):
    edited = pgd.change_states(pump, "Pump", {"worn": {"bearing": 0.5, "seal": 0.5}})
    edited = pgd.change_states(edited, "Alarm", {"off": "silent"})
    back, root = through_file(edited, tmp_path)
    flagged = {state.get("id"): set(state.attrib) - {"id"} for state in root.iter("state") if len(state.attrib) > 1}
    assert flagged == {"bearing": {"fault"}, "seal": {"fault"}, "silent": {"default"}}
    assert [entry.get("node") for entry in root.iter("evidence")] == ["Listen"]
    good = pgd.Diagnosis(pump).predict_proba({}).iloc[0, -1]
    assert pgd.Diagnosis(back).predict_proba({}).iloc[0, -1] == pytest.approx(good)


def test_a_removed_node_leaves_the_drawing(pump, tmp_path):
    _, root = through_file(pgd.remove_nodes(pump, "Listen"), tmp_path)
    assert [entry.get("node") for entry in root.iter("evidence")] == ["Alarm"]
