"""Hugin's NET language."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgm_discrim.errors import FileError
from pgm_discrim.io.networks.attributes import Attribute, interval_states, read_attribute
from pgm_discrim.io.networks.builder import MAX_PARENTS, NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.number_properties import NUMBER_PROPERTY, number_word
from pgm_discrim.io.networks.probabilities import (
    Numbers,
    first_unnormalised,
    require_weights,
    written_counts,
    written_rows,
)
from pgm_discrim.io.networks.refusals import left_to_function, malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.tokens import Tokens, unquoted
from pgm_discrim.model.network import Cpd, Network
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing

_OTHER_NODES = ("continuous", "decision", "function", "instance", "temporal")
_MODEL_ATTRIBUTES = ("states", "subtype", "state_values", "data", "model_data")
_UNQUOTED_STATES = re.compile(r'^([ \t]*states = \()([^"\n]*) \);$', re.MULTILINE)  # As aGrUM writes them.
_ANNOTATION_ATTRIBUTES = ("name", "label", "position", "experience", "fading", "latent", NUMBER_PROPERTY)
# How the files of release 0.3.0 begin. In them a count of 0 means that a column has no cases yet, and may learn.
_RELEASE_0_3 = ("net\n{\n}\nnode ", "net\r\n{\r\n}\r\nnode ")
_INNERMOST_LIST = re.compile(r"\(([^()]*)\)")


class _NetPotential(NamedTuple):
    """A ``potential`` block: the names of a child and its parents, the block's line, and its attributes."""

    names: list[str]
    line: int
    attributes: dict[str, Attribute]


def parse_net(text: str, builder: NetworkBuilder) -> None:
    """Put the network of a NET file into ``builder``. It may be a class, if that has no instances of others."""
    if 'software = "aGrUM' not in text or not _UNQUOTED_STATES.search(text):
        return _parse(text, builder)
    try:
        return _parse(_UNQUOTED_STATES.sub(_with_quoted_states, text), builder)
    except FileError as error:
        raise FileError(
            f"{error} pyAgrum wrote this file and does not quote states, so one with a space is read as two. If so, "
            "save the network as BIFXML."
        ) from None


def _with_quoted_states(match: re.Match[str]) -> str:
    """A match of ``_UNQUOTED_STATES``, with each of its words made a string."""
    escaped_states = [state.replace("\\", "\\\\") for state in match[2].split()]
    strings = " ".join(f'"{state}"' for state in escaped_states)
    return f"{match[1]}{strings});"


def _parse(text: str, builder: NetworkBuilder) -> None:
    tokens = Tokens(text, percent_comments=True)
    in_class = tokens.accept("class")
    if in_class:
        builder.name = tokens.take()
        tokens.expect("{")

    potentials = []
    while True:
        is_at_end = tokens.accept("}") if in_class else not tokens.peek()
        if is_at_end:
            break
        line = tokens.line
        tokens.accept("discrete")
        if tokens.accept("net"):
            attributes = _read_block(tokens, line)
            builder.name = attributes["name"].word if "name" in attributes else ""
        elif tokens.accept("node"):
            _read_node(tokens, builder, line)
        elif tokens.accept("potential"):
            names = _read_family_names(tokens, line)
            potentials.append(_NetPotential(names, line, _read_block(tokens, line)))
        elif tokens.accept("utility"):
            builder.utilities.append(unquoted(tokens.take()))
            _read_block(tokens, line)
        elif tokens.peek() in _OTHER_NODES:
            kind = tokens.take()
            tokens.accept("node")
            raise not_a_chance_node(line, tokens.take(), kind)
        elif in_class:
            read_attribute(tokens, tokens.take(), line)
        elif not tokens.accept(";"):
            raise tokens.unexpected("'node' or 'potential'")

    if tokens.peek():
        raise malformed(tokens.line, "more follows the first class", "Export the model as one flat network")
    _add_potentials(potentials, builder, zero_is_fixed=not text.startswith(_RELEASE_0_3))


def _read_node(tokens: Tokens, builder: NetworkBuilder, line: int) -> None:
    """Read a chance node's name and block, and declare it."""
    name = unquoted(tokens.take())
    node = _read_block(tokens, line)
    builder.add_variable(name, _node_states(name, node, builder), line)

    blank = Attribute("", line)
    label = node.get("label", blank).word
    position = node.get("position", blank).items(2)
    builder.add_display(name, label, position)
    if node.get("latent", blank).word == "true":
        builder.latents.append(name)
    if NUMBER_PROPERTY in node:
        builder.add_number(name, node[NUMBER_PROPERTY].word, node[NUMBER_PROPERTY].line)


def _read_block(tokens: Tokens, line: int) -> dict[str, Attribute]:
    """Read attributes in braces, and keep those that are of use."""
    attributes = {}
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.accept(";"):
            continue
        name = tokens.take()
        value = read_attribute(tokens, name, line)
        if name in attributes and name in _MODEL_ATTRIBUTES:
            raise malformed(value.line, f"{shown(name)} is set twice in one block")
        if name in _MODEL_ATTRIBUTES + _ANNOTATION_ATTRIBUTES:
            attributes[name] = value
    return attributes


def _node_states(name: str, node: dict[str, Attribute], builder: NetworkBuilder) -> list[str]:
    """A node's labels. Where they are blank, as Hugin leaves them for numbers and intervals, its values as text."""
    labels = node["states"].items() if "states" in node else []
    if any(labels) and len(set(labels)) == len(labels):
        return labels
    subtype = node["subtype"].word if "subtype" in node else "label"
    if subtype == "boolean":
        return ["false", "true"]
    if subtype in ("number", "interval") and "state_values" in node:
        state_values = node["state_values"]
        words = state_values.items()
        values = Numbers(state_values.text, state_values.line).values
        if subtype == "interval" and not (values[:-1] <= values[1:]).all():
            raise malformed(state_values.line, f"the ends of the intervals of {shown(name)} are not in rising order")
        states = words if subtype == "number" else interval_states(words)
        if labels and len(labels) != len(states):
            cause = f"{shown(name)} has {len(labels):,} states, but its state_values make {len(states):,}"
            raise malformed(state_values.line, cause)
        return states
    if len(labels) > 1 and not any(labels):
        builder.notes.append(f"The states of {shown(name)} have no labels, and were numbered from 0.")
        return [str(i) for i in range(len(labels))]
    return labels


def _read_family_names(tokens: Tokens, line: int) -> list[str]:
    """Read ``( child | parent parent )``."""
    tokens.expect("(")
    before_bar, _, after_bar = tokens.until("){};").partition("|")
    children = Attribute(before_bar, line).items(MAX_PARENTS)
    parents = Attribute(after_bar, line).items(MAX_PARENTS)
    tokens.expect(")")
    if len(children) != 1:
        raise malformed(line, f"a potential needs one node before its bar, and has {listing(children) or 'none'}")
    return children + parents


def _add_potentials(potentials: list[_NetPotential], builder: NetworkBuilder, zero_is_fixed: bool) -> None:
    """Add the tables, with one note for each way in which some were not plain probabilities."""
    normalised_nodes = []
    uniform_nodes = []
    nodes_with_expressions = []
    for names, line, attributes in potentials:
        if names[0] in builder.utilities:
            continue
        family = builder.family(names, line)
        data = attributes.get("data")
        expressions = attributes.get("model_data")
        if expressions is not None and expressions.items(0):
            if data is None:
                raise left_to_function(expressions.line, family.child)
            nodes_with_expressions.append(family.child)

        if data is None:
            uniform_nodes.append(family.child)
            n_states = family.shape[-1]
            rows = np.full((family.n_rows, n_states), 1 / n_states)
        else:
            rows, was_normalised = _potential_rows(family, data)
            if was_normalised:
                normalised_nodes.append(family.child)
        builder.add_table(family, rows)

        if "experience" in attributes:
            builder.add_counts(family, attributes["experience"].text, attributes["experience"].line, zero_is_fixed)
        if "fading" in attributes:
            builder.add_fading(family, attributes["fading"].text, attributes["fading"].line)

    for names, note in (
        (normalised_nodes, "have rows that do not sum to 1. They were taken for counts and normalised, as Hugin does"),
        (uniform_nodes, "have no data. They were made uniform, as in Hugin"),
        (
            nodes_with_expressions,
            "have both expressions and numbers. The numbers were used, so check that they are up to date",
        ),
    ):
        if names:
            builder.notes.append(f"The potentials of {listing(names)} {note}.")


def _potential_rows(family: NodeFamily, data: Attribute) -> tuple[Floats, bool]:
    """A potential's table, shaped (rows, states of the child), and whether its rows had to be normalised."""
    numbers = Numbers(data.text, data.line)
    n_states = family.shape[-1]
    rows = numbers.require(family.n_rows * n_states, family.title).reshape(-1, n_states)
    require_weights(rows, family.row_title, lambda row: numbers.line_of(row * n_states))
    if first_unnormalised(rows) is None:
        return rows, False

    # Any numbers can be normalised, so only the parentheses can show that these are in the wrong order.
    for innermost in _INNERMOST_LIST.finditer(data.text):
        if len(Numbers(innermost[1], data.line).values) % n_states:
            raise malformed(data.line, f"the parentheses in {family.title} do not hold rows of {n_states:,} numbers")

    with np.errstate(over="ignore"):
        sums = rows.sum(axis=1)
    is_unusable = (sums == 0) | np.isinf(sums)
    if is_unusable.any():
        row = int(is_unusable.argmax())
        cause = f"{family.row_title(row)} sums to {sums[row]:g}, so it cannot be normalised"
        raise malformed(numbers.line_of(row * n_states), cause)
    return rows / sums[:, None], True


def net_lines(network: Network) -> Iterator[str]:
    """The lines of a NET file. The names must be ones that the format can hold."""
    yield 'net\n{\n    software = "pgm_discrim";\n}'
    yield from _node_lines(network)
    for cpd in network.cpds.values():
        yield from _potential_lines(cpd)


def _node_lines(network: Network) -> Iterator[str]:
    labels = network.annotations.get("labels", {})
    positions = network.annotations.get("positions", {})
    for name, states in zip(network.nodes, network.space.states, strict=True):
        strings = " ".join(f'"{state}"' for state in states)
        yield f"node {name}\n{{\n    states = ({strings});"
        if labels.get(name):
            one_line = " ".join(labels[name].split())
            label = one_line.replace("\\", "\\\\").replace('"', "'")  # pyAgrum refuses an escaped quote.
            yield f'    label = "{label}";'
        position = positions.get(name)
        if position:
            yield f"    position = ({position[0]:.0f} {position[1]:.0f});"
        if name in network.latents:
            yield '    latent = "true";'
        if name in network.numbers:
            yield f'    {NUMBER_PROPERTY} = "{number_word(name, network.numbers[name])}";'
        yield "}"


def _potential_lines(cpd: Cpd) -> Iterator[str]:
    child, *parents = map(str, cpd.variables)
    header = " ".join([child, "|", *parents] if parents else [child])
    # pgmpy takes "node" and a space for a declaration, even at the end of a name such as lymph_node.
    yield "potential (" + header.replace("node ", "node\n    ") + ")\n{"

    # The rows are nested in one level of parentheses for each parent, the last parent's innermost.
    lists = [f"({row})" for row in written_rows(cpd.values)]
    for size in reversed(cpd.values.shape[1:]):
        lists = ["(" + "\n        ".join(lists[i : i + size]) + ")" for i in range(0, len(lists), size)]
    yield f"    data = {lists[0]};"

    if cpd.counts is not None:
        for attribute, numbers in written_counts(cpd.counts, zero_is_fixed=True).items():
            yield f"    {attribute} = ({numbers});"
    yield "}"
