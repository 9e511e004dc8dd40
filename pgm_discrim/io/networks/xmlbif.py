"""XMLBIF 0.3, and JavaBayes's version 0.2 of 1998, which has other tags and the other order of numbers."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from pgm_discrim.io.networks.builder import NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.number_properties import NUMBER_PROPERTY, number_json
from pgm_discrim.io.networks.probabilities import LabelledRows, Numbers, whole_table, written_counts, written_rows
from pgm_discrim.io.networks.refusals import malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.xml_tree import Element
from pgm_discrim.model.network import Network
from pgm_discrim.support.arrays import Floats


def parse_xmlbif(root: Element, builder: NetworkBuilder) -> None:
    """Put the network under a ``<BIF>`` element into ``builder``."""
    networks = root.all("network")
    network = networks[0] if networks else root.one("network")  # With none, ``one`` raises the error.
    if len(networks) > 1:
        builder.notes.append(f"Only its first network was read. Another starts on line {networks[1].line}.")
    names = network.texts("name")
    builder.name = names[0] if names else ""

    for variable in network.all("variable"):
        _add_variable(variable, builder)
    for definition in network.all("definition", "probability"):
        is_old_version = definition.tag == "probability" and root.attributes.get("version") != "0.3"
        _add_table(definition, builder, child_slowest=is_old_version)


def _add_variable(variable: Element, builder: NetworkBuilder) -> None:
    """Declare a discrete chance node, or note a utility. Any other kind is refused."""
    name = variable.one("name").text.strip()
    declared_kind = variable.attributes.get("type", "")
    if declared_kind.lower() == "utility":
        builder.utilities.append(name)
        return
    for kind in (declared_kind, *variable.texts("type")):
        if kind.lower() not in ("", "nature", "chance", "discrete"):
            raise not_a_chance_node(variable.line, name, kind.lower())

    builder.add_variable(name, variable.texts("outcome", "value"), variable.line)
    if _properties(variable).get("latent") == "true":
        builder.latents.append(name)


def _add_table(definition: Element, builder: NetworkBuilder, child_slowest: bool) -> None:
    """Add a chance node's table and counts. ``child_slowest`` is the order of a table that is given as one list."""
    child = definition.one("for").text.strip()
    if child in builder.utilities:
        return
    family = builder.family([child, *definition.texts("given")], definition.line)
    if definition.all("entry", "default"):
        rows = _table_from_entries(definition, family, builder)
    else:
        table = definition.one("table")
        rows = whole_table(family, Numbers(table.text, table.line), child_slowest)
    builder.add_table(family, rows)

    properties = {key: (text, definition.line) for key, text in _properties(definition).items()}
    builder.add_properties(family, properties)


def _properties(element: Element) -> dict[str, str]:
    """An element's properties, which are texts of the form ``name = value``."""
    properties = {}
    for text in element.texts("property"):
        name, _, value = text.partition("=")
        properties[name.strip()] = value.strip()
    return properties


def _table_from_entries(definition: Element, family: NodeFamily, builder: NetworkBuilder) -> Floats:
    """A table that version 0.2 gives row by row."""
    if definition.all("table"):
        raise malformed(definition.line, f"{family.title} is given both whole and row by row")
    table = LabelledRows(family, lambda line: line, builder.notes)  # In XML, a row's place is its line.
    parent_codes = [{state: code for code, state in enumerate(states)} for states in family.states[1:]]
    for entry in definition.all("entry", "default"):
        numbers = entry.one("table")
        if entry.tag == "default":
            table.add_default(numbers.text, numbers.line)
            continue

        labels = entry.texts("value")
        if len(labels) != len(parent_codes) or not all(map(dict.__contains__, parent_codes, labels)):
            raise malformed(entry.line, f"{family.title} has no row for {shown(', '.join(labels))}")
        row = 0
        for label, codes in zip(labels, parent_codes, strict=True):
            row = row * len(codes) + codes[label]
        table.add(row, numbers.text, numbers.line)
    return table.finish()


def xmlbif_lines(network: Network) -> Iterator[str]:
    """The lines of an XMLBIF 0.3 file. The names must be ones that the format can hold."""

    def element(tag: str, name: object) -> str:
        return f"    <{tag}>{escape(str(name), quote=False)}</{tag}>"

    space = network.space
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for name, states in zip(space.variables, space.states, strict=True):
        yield '<VARIABLE TYPE="nature">'
        yield element("NAME", name)
        yield from (element("OUTCOME", state) for state in states)
        if name in network.latents:
            yield element("PROPERTY", "latent = true")
        yield "</VARIABLE>"
    for cpd in network.cpds.values():
        yield "<DEFINITION>"
        yield element("FOR", cpd.child)
        yield from (element("GIVEN", parent) for parent in cpd.parents)
        yield "    <TABLE>" + "\n        ".join(written_rows(cpd.values)) + "</TABLE>"
        if cpd.counts is not None:
            for key, numbers in written_counts(cpd.counts).items():
                yield element("PROPERTY", f"{key} = ({numbers})")
        if cpd.child in network.numbers:
            yield element("PROPERTY", f"{NUMBER_PROPERTY} = {number_json(cpd.child, network.numbers[cpd.child])}")
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"
