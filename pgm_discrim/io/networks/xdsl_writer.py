"""Writing XDSL. A network that was read from such a file is written by editing it, so all else in it stays."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import networkx as nx
import numpy as np

from pgm_discrim.errors import warn
from pgm_discrim.io.networks.builder import NetworkBuilder
from pgm_discrim.io.networks.number_properties import NUMBER_PROPERTY, number_json
from pgm_discrim.io.networks.probabilities import written_counts, written_rows
from pgm_discrim.io.networks.xdsl import UTILITY_TAGS, parse_xdsl
from pgm_discrim.io.networks.xml_tree import read_xml, strict_xml
from pgm_discrim.model.network import Annotations, Cpd, Network
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.wording import listing

_BLANK_FILE = '<smile version="1.0" id="unknown" numsamples="10000"><nodes/></smile>'
# The children of a node's element that define its table.
_DEFINITION_TAGS = ("parents", "probabilities", "resultingstates", "strengths", "parameters")
# For the tag of each element that is removed with a node, the attributes in which it names nodes.
_REFERENCES = {"node": ["id"], "arccomment": ["parent", "child"], "evidence": ["node"]}
_OUR_PROPERTIES = ("experience", "fading", "latent", NUMBER_PROPERTY)

# The layout, in GeNIe's pixels, of the nodes that the file has not drawn. These are round figures.
_NODE_WIDTH = 96
_NODE_HEIGHT = 40
_LEFT_MARGIN = 20
_COLUMN_SPACING = 120
_ROW_SPACING = 80
_NODES_PER_ROW = 8


def xdsl_lines(network: Network) -> Iterator[str]:
    """The lines of an XDSL file, in which parents must come before their children. The names must be identifiers."""
    source = network.annotations.get("xdsl", "")
    old_network = _network_in(source)  # This refuses any XML entity.
    root = _editable_tree(source or _BLANK_FILE)

    nodes = next(root.iter("nodes"))
    _update_nodes(nodes, network, old_network)
    _remove_dangling_references(root, nodes)
    _draw_new_nodes(root, network, set(old_network.nodes))

    ElementTree.indent(root, "\t")
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield ElementTree.tostring(root, "unicode")


def _editable_tree(source: str) -> Element:
    """The root of a file's XML, with its comments kept, and its tags in lower case without a namespace."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    root = ElementTree.fromstring(strict_xml(source).strip(), parser)
    for element in root.iter():
        if isinstance(element.tag, str):  # A comment's tag is a function.
            element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _update_nodes(nodes: Element, network: Network, old_network: Network) -> None:
    """Edit the ``<nodes>`` element, which defines ``old_network``, so that it defines ``network``."""
    elements = {element.get("id", ""): element for element in nodes if isinstance(element.tag, str)}
    role = _role_of_new_nodes(list(elements.values()))
    for node in network.nodes:
        cpd = network.cpds[node]
        element = elements.setdefault(str(node), Element("cpt", {"id": str(node), **role}))
        if not _is_unchanged(cpd, network, old_network):
            _define(element, network, cpd)
        _set_properties(element, network, cpd)

    changed = set()
    for node in old_network.nodes:
        if not network.space.has(node) or network.states(node) != old_network.states(node):
            changed.add(str(node))
    nodes[:] = _in_order(elements, set(map(str, network.nodes)), changed)


def _role_of_new_nodes(old_elements: list[Element]) -> dict[str, str]:
    """The attributes that make a new node a test, if the file marks its tests. Without them it could be none."""
    observations = [element for element in old_elements if element.get("diagtype") == "observation"]
    role = {"diagtype": "observation"} if observations else {}
    if any(element.get("ranked") == "true" for element in observations):
        role["ranked"] = "true"
    return role


def _remove_dangling_references(root: Element, nodes: Element) -> None:
    """Remove the shapes, arc comments and evidence of nodes or states that are no longer among the file's ``nodes``."""
    states = {node.get("id"): {state.get("id") for state in node.findall("state")} for node in nodes}

    def is_valid(element: Element) -> bool:
        if not all(element.get(attribute, "") in states for attribute in _REFERENCES.get(element.tag, ())):
            return False
        names_state = element.tag == "evidence" and "state" in element.attrib
        return not names_state or element.get("state") in states[element.get("node")]

    for parent in root.iter():
        parent[:] = [child for child in parent if is_valid(child)]


def _network_in(source: str) -> Network:
    """The network of the file that is being edited, which has no nodes if there is no such file."""
    if not source:
        return Network(StateSpace((), ()), {})
    builder = NetworkBuilder()
    parse_xdsl(read_xml(source), builder)
    return builder.finish("XDSL")


def _is_unchanged(cpd: Cpd, network: Network, old_network: Network) -> bool:
    """Whether the file defines a node as the network does. It then keeps its form there, such as noisy-MAX."""
    old = old_network.cpds.get(cpd.child)
    if old is None or old.variables != cpd.variables:
        return False
    has_same_states = all(network.states(name) == old_network.states(name) for name in cpd.variables)
    return has_same_states and np.array_equal(old.values, cpd.values)


def _define(element: Element, network: Network, cpd: Cpd) -> None:
    """Make a node a table of these values. It keeps its attributes, its states' attributes and its properties."""
    old_states = {state.get("id"): state for state in element.findall("state")}
    others = [child for child in element if child.tag not in ("state", *_DEFINITION_TAGS)]
    state_names = map(str, network.states(cpd.child))

    element.tag = "cpt"
    element[:] = [old_states.get(name, Element("state", id=name)) for name in state_names]
    _flag_states(element, network.annotations, cpd.child)
    if cpd.parents:
        SubElement(element, "parents").text = " ".join(map(str, cpd.parents))
    SubElement(element, "probabilities").text = " ".join(written_rows(cpd.values))
    element.extend(others)


def _flag_states(element: Element, annotations: Annotations, node: Hashable) -> None:
    """Mark a node's faults and its default state, which an edit may have renamed, merged or split."""
    faults = annotations.get("faults", {}).get(node)
    default = annotations.get("defaults", {}).get(node)
    for state in element.findall("state"):
        flags = {"default": state.get("id") == default}
        if faults is not None:
            flags["fault"] = state.get("id") in faults
        for flag, is_set in flags.items():
            if is_set:
                state.set(flag, "true")
            elif element.get("diagtype"):  # On a node without a role, the reader has not noted the flags.
                state.attrib.pop(flag, None)


def _set_properties(element: Element, network: Network, cpd: Cpd) -> None:
    """Replace the properties in which a node keeps its counts, its number's distributions, and whether it is latent."""
    properties = {} if cpd.counts is None else written_counts(cpd.counts)
    if cpd.child in network.latents:
        properties["latent"] = "true"
    if cpd.child in network.numbers:
        properties[NUMBER_PROPERTY] = number_json(cpd.child, network.numbers[cpd.child])
    element[:] = [child for child in element if child.tag != "property" or child.get("id") not in _OUR_PROPERTIES]
    for name, text in properties.items():
        SubElement(element, "property", id=name).text = text


def _in_order(elements: dict[str, Element], kept: set[str], changed: set[str]) -> list[Element]:
    """The elements of the network's nodes and of the file's utilities, parents first, and otherwise as they were.

    ``kept`` names the network's nodes, and ``changed`` those of the file that are gone or have other states. A utility
    that depends on one of those is left out, with a warning.
    """
    names = [name for name, element in elements.items() if name in kept or element.tag in UTILITY_TAGS]
    dag: nx.DiGraph[str] = nx.DiGraph()
    dag.add_nodes_from(names)
    for name in names:
        parents = (elements[name].findtext("parents") or "").split()
        dag.add_edges_from((parent, name) for parent in parents)

    children_of_changed = {child for name in changed & set(dag) for child in dag[name]}
    stale = children_of_changed - kept
    stale |= {name for utility in stale for name in nx.descendants(dag, utility)}
    if stale:
        warn(f"The utility nodes {listing(sorted(stale))} were left out, since their parents' states have changed.")
    dag.remove_nodes_from(stale | (changed - kept))

    places = {name: place for place, name in enumerate(elements)}
    return [elements[name] for name in nx.lexicographical_topological_sort(dag, key=places.__getitem__)]


def _draw_new_nodes(root: Element, network: Network, old_nodes: set[Hashable]) -> None:
    """Put new nodes in GeNIe's drawing. Those that have no position go in rows below the others."""
    labels = network.annotations.get("labels", {})
    positions = network.annotations.get("positions", {})
    genie = root.find("extensions/genie")
    if genie is None:
        if not (labels or positions):
            return
        genie = SubElement(SubElement(root, "extensions"), "genie", version="1.0", name=root.get("id", ""))

    first_row_y = _ROW_SPACING + max((y for _, y in positions.values()), default=0)
    new_nodes = [node for node in network.nodes if node not in old_nodes]
    for number, node in enumerate(new_nodes):
        row, column = divmod(number, _NODES_PER_ROW)
        grid_position = (_LEFT_MARGIN + column * _COLUMN_SPACING, first_row_y + row * _ROW_SPACING)
        x, y = positions.get(node, grid_position)
        shape = _node_shape(str(node), labels.get(node, str(node)), x, y)
        last_place = max((i for i, child in enumerate(genie) if child.tag in ("node", "comment")), default=-1)
        genie.insert(last_place + 1, shape)


def _node_shape(name: str, label: str, x: float, y: float) -> Element:
    """A node's element in GeNIe's drawing, with its top left corner at (x, y)."""
    shape = Element("node", id=name)
    SubElement(shape, "name").text = "".join(filter(str.isprintable, label))
    SubElement(shape, "interior", color="e5f6f7")
    SubElement(shape, "outline", color="000080")
    SubElement(shape, "font", color="000000", name="Arial", size="8")
    SubElement(shape, "position").text = f"{x:.0f} {y:.0f} {x + _NODE_WIDTH:.0f} {y + _NODE_HEIGHT:.0f}"
    return shape
