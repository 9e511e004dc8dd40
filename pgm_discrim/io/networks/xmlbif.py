"""XMLBIF 0.3, and JavaBayes's version 0.2 of 1998, which has other tags and the other order of numbers."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from pgm_discrim.io.networks.builder import NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.probabilities import LabelledRows, Numbers, whole_table, written_counts, written_rows
from pgm_discrim.io.networks.refusals import malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.xml_tree import Element
from pgm_discrim.model.network import Network
from pgm_discrim.support.arrays import Floats


def parse_xmlbif(root: Element, builder: NetworkBuilder) -> None:
    """Put the network under a ``<BIF>`` element into ``builder``."""
    network, *others = root.all("network") or [root.one("network")]
    if others:
        builder.notes.append(f"Only its first network was read. Another starts on line {others[0].line}.")
    builder.name = "".join(network.texts("name")[:1])
    for variable in network.all("variable"):
        name = variable.one("name").text.strip()
        if variable.attributes.get("type", "").lower() == "utility":
            builder.utilities.append(name)
            continue
        for kind in (variable.attributes.get("type", ""), *variable.texts("type")):
            if kind.lower() not in ("", "nature", "chance", "discrete"):
                raise not_a_chance_node(variable.line, name, kind.lower())
        builder.add_variable(name, variable.texts("outcome", "value"), variable.line)
        if _properties(variable).get("latent") == "true":
            builder.latents.append(name)
    for definition in network.all("definition", "probability"):
        if (child := definition.one("for").text.strip()) in builder.utilities:
            continue
        family = builder.family([child, *definition.texts("given")], definition.line)
        if definition.all("entry", "default"):
            rows = _entries(definition, family, builder)
        else:
            table = definition.one("table")
            old = definition.tag == "probability" and root.attributes.get("version") != "0.3"
            rows = whole_table(family, Numbers(table.text, table.line), child_slowest=old)
        builder.add_table(family, rows)
        builder.add_properties(family, {key: (text, definition.line) for key, text in _properties(definition).items()})


def _properties(element: Element) -> dict[str, str]:
    """An element's properties, which are texts of the form ``name = value``."""
    parts = (text.partition("=") for text in element.texts("property"))
    return {name.strip(): value.strip() for name, _, value in parts}


def _entries(definition: Element, family: NodeFamily, builder: NetworkBuilder) -> Floats:
    """A table that version 0.2 gives row by row."""
    if definition.all("table"):
        raise malformed(definition.line, f"{family.title} is given both whole and row by row")
    given = LabelledRows(family, lambda line: line, builder.notes)
    codes = [{state: i for i, state in enumerate(own)} for own in family.states[1:]]
    for entry in definition.all("entry", "default"):
        table, labels, row = entry.one("table"), entry.texts("value"), 0
        if entry.tag == "default":
            given.add_default(table.text, table.line)
            continue
        if len(labels) != len(codes) or not all(map(dict.__contains__, codes, labels)):
            raise malformed(entry.line, f"{family.title} has no row for {shown(', '.join(labels))}")
        for label, own in zip(labels, codes, strict=True):
            row = row * len(own) + own[label]
        given.add(row, table.text, table.line)
    return given.finish()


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
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"
