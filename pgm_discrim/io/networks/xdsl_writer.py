"""Writing XDSL. A network that was read from such a file is written by editing it, so all else in it stays."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import networkx as nx
import numpy as np

from pgm_discrim.errors import warn
from pgm_discrim.io.networks.builder import NetworkBuilder
from pgm_discrim.io.networks.probabilities import written_counts, written_rows
from pgm_discrim.io.networks.xdsl import parse_xdsl
from pgm_discrim.io.networks.xml_tree import read_xml, strict_xml
from pgm_discrim.model.network import Cpd, Network
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.wording import listing

_BLANK = '<smile version="1.0" id="unknown" numsamples="10000"><nodes/></smile>'
_DEFINITION = ("parents", "probabilities", "resultingstates", "strengths", "parameters")
_REFERENCES = {"node": ["id"], "arccomment": ["parent", "child"], "evidence": ["node"]}  # They go with their nodes.
_OUR_PROPERTIES = ("experience", "fading", "latent")
_WIDTH, _HEIGHT = 96, 40  # Of a node that the file has not drawn.


def xdsl_lines(network: Network) -> Iterator[str]:
    """The lines of an XDSL file, in which parents must come before their children. The names must be identifiers."""
    source, space = network.annotations.get("xdsl", ""), network.space
    before = _network_in(source)  # This refuses any XML entity.
    builder = ElementTree.TreeBuilder(insert_comments=True)
    root = ElementTree.fromstring(strict_xml(source or _BLANK).strip(), ElementTree.XMLParser(target=builder))
    for element in root.iter():
        if isinstance(element.tag, str):
            element.tag = element.tag.rpartition("}")[2].lower()
    nodes = next(root.iter("nodes"))
    elements = {element.get("id", ""): element for element in nodes if isinstance(element.tag, str)}
    for node in network.nodes:
        cpd = network.cpds[node]
        element = elements.setdefault(str(node), Element("cpt", id=str(node)))
        if not _is_unchanged(cpd, network, before):
            _define(element, network, cpd)
        _set_properties(element, network, cpd)
    changed = {str(node) for node in before.nodes if not space.has(node) or network.states(node) != before.states(node)}
    nodes[:] = _in_order(elements, set(map(str, space.variables)), changed)
    names = {element.get("id", "") for element in nodes}
    for group in root.iter():
        group[:] = [part for part in group if all(part.get(key) in names for key in _REFERENCES.get(part.tag, ()))]
    _draw(root, network, set(before.nodes))
    ElementTree.indent(root, "\t")
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield ElementTree.tostring(root, "unicode")


def _network_in(source: str) -> Network:
    """The network of the file that is being edited, which has no nodes if there is no such file."""
    if not source:
        return Network(StateSpace((), ()), {})
    builder = NetworkBuilder()
    parse_xdsl(read_xml(source), builder)
    return builder.finish("XDSL")


def _is_unchanged(cpd: Cpd, network: Network, before: Network) -> bool:
    """Whether the file defines a node as the network does. It then keeps its form there, such as noisy-MAX."""
    old = before.cpds.get(cpd.child)
    if old is None or old.variables != cpd.variables:
        return False
    has_same_states = all(network.states(name) == before.states(name) for name in cpd.variables)
    return has_same_states and np.array_equal(old.values, cpd.values)


def _define(element: Element, network: Network, cpd: Cpd) -> None:
    """Make a node a table of these values. It keeps its attributes, its states' attributes and its properties."""
    known = {state.get("id"): state for state in element.findall("state")}
    others = [part for part in element if part.tag not in ("state", *_DEFINITION)]
    element.tag, element[:] = (
        "cpt",
        [known.get(s, Element("state", id=s)) for s in map(str, network.states(cpd.child))],
    )
    if cpd.parents:
        SubElement(element, "parents").text = " ".join(map(str, cpd.parents))
    SubElement(element, "probabilities").text = " ".join(written_rows(cpd.values))
    element.extend(others)


def _set_properties(element: Element, network: Network, cpd: Cpd) -> None:
    """Replace the properties in which a node keeps its counts, and whether it is latent."""
    properties = {} if cpd.counts is None else written_counts(cpd.counts)
    if cpd.child in network.latents:
        properties["latent"] = "true"
    element[:] = [part for part in element if part.tag != "property" or part.get("id") not in _OUR_PROPERTIES]
    for name, text in properties.items():
        SubElement(element, "property", id=name).text = text


def _in_order(elements: dict[str, Element], kept: set[str], changed: set[str]) -> list[Element]:
    """The network's nodes and the file's utilities, parents first, and otherwise as they were."""
    dag: nx.DiGraph[str] = nx.DiGraph()
    dag.add_nodes_from(name for name, element in elements.items() if name in kept or element.tag in ("utility", "mau"))
    dag.add_edges_from(
        [(parent, name) for name in dag for parent in (elements[name].findtext("parents") or "").split()]
    )
    stale = {child for name in changed & set(dag) for child in dag[name]} - kept
    stale |= {name for utility in stale for name in nx.descendants(dag, utility)}
    if stale:
        warn(f"The utility nodes {listing(sorted(stale))} were left out, since their parents' states have changed.")
    places = {name: place for place, name in enumerate(elements)}
    dag.remove_nodes_from(stale | (changed - kept))
    return [elements[name] for name in nx.lexicographical_topological_sort(dag, key=places.__getitem__)]


def _draw(root: Element, network: Network, old: set[Hashable]) -> None:
    """Put new nodes in GeNIe's drawing, in a row below the others."""
    labels, positions = network.annotations.get("labels", {}), network.annotations.get("positions", {})
    genie = root.find("extensions/genie")
    if genie is None:
        if not (labels or positions):
            return
        genie = SubElement(SubElement(root, "extensions"), "genie", version="1.0", name=root.get("id", ""))
    below = 2 * _HEIGHT + max((y for _, y in positions.values()), default=0)
    for turn, name in enumerate(name for name in network.space.variables if name not in old):
        x, y = positions.get(name, (20 + turn % 8 * 1.25 * _WIDTH, below + turn // 8 * 2 * _HEIGHT))
        shape = Element("node", id=str(name))
        SubElement(shape, "name").text = "".join(filter(str.isprintable, labels.get(name, str(name))))
        SubElement(shape, "interior", color="e5f6f7")
        SubElement(shape, "outline", color="000080")
        SubElement(shape, "font", color="000000", name="Arial", size="8")
        SubElement(shape, "position").text = f"{x:.0f} {y:.0f} {x + _WIDTH:.0f} {y + _HEIGHT:.0f}"
        genie.insert(
            max((place + 1 for place, part in enumerate(genie) if part.tag in ("node", "comment")), default=0), shape
        )
