"""Hugin's NET language."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from pgm_discrim.errors import FileError
from pgm_discrim.io.networks.attributes import Attribute, interval_states, read_attribute
from pgm_discrim.io.networks.builder import MOST_PARENTS, NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.probabilities import Numbers, require_weights, unnormalised, written_counts, written_rows
from pgm_discrim.io.networks.refusals import left_to_function, malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.tokens import Tokens, unquoted
from pgm_discrim.model.network import Network
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing

_OTHER_NODES = ("continuous", "decision", "function", "instance", "temporal")
_USED = ("states", "subtype", "state_values", "data", "model_data")
_UNQUOTED_STATES = re.compile(r'^([ \t]*states = \()([^"\n]*) \);$', re.MULTILINE)  # As aGrUM writes them.
_ANNOTATIONS = ("name", "label", "position", "experience", "fading", "latent")
# How the files of release 0.3.0 begin. In them a count of 0 means that a column has no cases yet, and may learn.
_RELEASE_0_3 = ("net\n{\n}\nnode ", "net\r\n{\r\n}\r\nnode ")
_INNERMOST_LIST = re.compile(r"\(([^()]*)\)")


def parse_net(text: str, builder: NetworkBuilder) -> None:
    """Put the network of a NET file into ``builder``. It may be a class, if that has no instances of others."""
    if 'software = "aGrUM' not in text or not _UNQUOTED_STATES.search(text):
        return _parse(text, builder)
    try:
        return _parse(_UNQUOTED_STATES.sub(_quoted, text), builder)
    except FileError as error:
        raise FileError(
            f"{error} pyAgrum wrote this file and does not quote states, so one with a space is read as two. If so, "
            "save the network as BIFXML."
        ) from None


def _quoted(found: re.Match[str]) -> str:
    return found[1] + " ".join('"' + state.replace("\\", "\\\\") + '"' for state in found[2].split()) + ");"


def _parse(text: str, builder: NetworkBuilder) -> None:
    tokens, potentials = Tokens(text, percent_comments=True), []
    if in_class := tokens.accept("class"):
        builder.name = tokens.take()
        tokens.expect("{")
    while not tokens.accept("}") if in_class else tokens.peek():
        line = tokens.line
        tokens.accept("discrete")
        if tokens.accept("net"):
            builder.name = _block(tokens, line).get("name", Attribute("", line)).word
        elif tokens.accept("node"):
            name = unquoted(tokens.take())
            node, blank = _block(tokens, line), Attribute("", line)
            builder.add_variable(name, _states(name, node, builder), line)
            builder.add_display(name, node.get("label", blank).word, node.get("position", blank).items(2))
            if node.get("latent", blank).word == "true":
                builder.latents.append(name)
        elif tokens.accept("potential"):
            potentials.append((_family_names(tokens, line), line, _block(tokens, line)))
        elif tokens.accept("utility"):
            builder.utilities.append(unquoted(tokens.take()))
            _block(tokens, line)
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


def _block(tokens: Tokens, line: int) -> dict[str, Attribute]:
    """Read attributes in braces, and keep those that are of use."""
    found = {}
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.accept(";"):
            continue
        name = tokens.take()
        value = read_attribute(tokens, name, line)
        if name in found and name in _USED:
            raise malformed(value.line, f"{shown(name)} is set twice in one block")
        if name in _USED + _ANNOTATIONS:
            found[name] = value
    return found


def _states(name: str, node: dict[str, Attribute], builder: NetworkBuilder) -> list[str]:
    """A node's labels. Where they are blank, as Hugin leaves them for numbers and intervals, its values as text."""
    labels = node["states"].items() if "states" in node else []
    if any(labels) and len(set(labels)) == len(labels):
        return labels
    subtype = node["subtype"].word if "subtype" in node else "label"
    if subtype == "boolean":
        return ["false", "true"]
    if subtype in ("number", "interval") and (given := node.get("state_values")):
        words, values = given.items(), Numbers(given.text, given.line).values
        if subtype == "interval" and not (values[:-1] <= values[1:]).all():
            raise malformed(given.line, f"the ends of the intervals of {shown(name)} are not in rising order")
        states = words if subtype == "number" else interval_states(words)
        if labels and len(labels) != len(states):
            cause = f"{shown(name)} has {len(labels):,} states, but its state_values make {len(states):,}"
            raise malformed(given.line, cause)
        return states
    if len(labels) > 1 and not any(labels):
        builder.notes.append(f"The states of {shown(name)} have no labels, and were numbered from 0.")
        return [str(i) for i in range(len(labels))]
    return labels


def _family_names(tokens: Tokens, line: int) -> list[str]:
    """Read ``( child | parent parent )``."""
    tokens.expect("(")
    children, _, parents = (Attribute(part, line).items(MOST_PARENTS) for part in tokens.until("){};").partition("|"))
    tokens.expect(")")
    if len(children) != 1:
        raise malformed(line, f"a potential needs one node before its bar, and has {listing(children) or 'none'}")
    return children + parents


def _add_potentials(
    potentials: list[tuple[list[str], int, dict[str, Attribute]]], builder: NetworkBuilder, zero_is_fixed: bool
) -> None:
    """Add the tables, with one note for each way in which some were not plain probabilities."""
    uniform, generated, scaled = [], [], []
    for names, line, potential in (own for own in potentials if own[0][0] not in builder.utilities):
        family, data, model = builder.family(names, line), potential.get("data"), potential.get("model_data")
        if model is not None and model.items(0):
            if data is None:
                raise left_to_function(model.line, names[0])
            generated.append(names[0])
        if data is None:
            uniform.append(names[0])
            rows = np.full((family.n_rows, family.shape[-1]), 1 / family.shape[-1])
        else:
            rows, was_scaled = _table(family, data)
            scaled += [names[0]] * was_scaled
        builder.add_table(family, rows)
        if counts := potential.get("experience"):
            builder.add_counts(family, counts.text, counts.line, zero_is_fixed)
        if fading := potential.get("fading"):
            builder.add_fading(family, fading.text, fading.line)
    for names, note in (
        (scaled, "have rows that do not sum to 1. They were taken for counts and normalised, as Hugin does"),
        (uniform, "have no data. They were made uniform, as in Hugin"),
        (generated, "have both expressions and numbers. The numbers were used, so check that they are up to date"),
    ):
        if names:
            builder.notes.append(f"The potentials of {listing(names)} {note}.")


def _table(family: NodeFamily, data: Attribute) -> tuple[Floats, bool]:
    """A potential's rows, and whether they had to be normalised."""
    numbers, width = Numbers(data.text, data.line), family.shape[-1]
    rows = numbers.require(family.n_rows * width, family.title).reshape(-1, width)
    require_weights(rows, family.row_title, lambda row: numbers.line_of(row * width))
    if not unnormalised(rows):
        return rows, False
    # Any numbers can be normalised, so only the parentheses can show that these are in the wrong order.
    if any(len(Numbers(found[1], data.line).values) % width for found in _INNERMOST_LIST.finditer(data.text)):
        raise malformed(data.line, f"the parentheses in {family.title} do not hold rows of {width:,} numbers")
    with np.errstate(over="ignore"):
        sums = rows.sum(axis=1)
    for row in np.flatnonzero((sums == 0) | np.isinf(sums))[:1].tolist():
        cause = f"{family.row_title(row)} sums to {sums[row]:g}, so it cannot be normalised"
        raise malformed(numbers.line_of(row * width), cause)
    return rows / sums[:, None], True


def net_lines(network: Network) -> Iterator[str]:
    """The lines of a NET file. The names must be ones that the format can hold."""
    space = network.space
    yield 'net\n{\n    software = "pgm_discrim";\n}'
    for name, states in zip(space.variables, space.states, strict=True):
        labels = " ".join(f'"{state}"' for state in states)
        yield f"node {name}\n{{\n    states = ({labels});"
        if label := network.annotations.get("labels", {}).get(name):
            text = " ".join(label.split()).replace("\\", "\\\\").replace('"', "'")  # pyAgrum refuses an escaped quote.
            yield f'    label = "{text}";'
        if position := network.annotations.get("positions", {}).get(name):
            yield f"    position = ({position[0]:.0f} {position[1]:.0f});"
        if name in network.latents:
            yield '    latent = "true";'
        yield "}"
    for cpd in network.cpds.values():
        child, *parents = map(str, cpd.variables)
        header = " ".join([child, "|", *parents] if parents else [child])
        # pgmpy takes "node" and a space for a declaration, even at the end of a name such as lymph_node.
        yield "potential (" + header.replace("node ", "node\n    ") + ")\n{"
        lists = [f"({row})" for row in written_rows(cpd.values)]
        for size in reversed(cpd.values.shape[1:]):
            lists = ["(" + "\n        ".join(lists[i : i + size]) + ")" for i in range(0, len(lists), size)]
        yield f"    data = {lists[0]};"
        if cpd.counts is not None:
            for attribute, numbers in written_counts(cpd.counts, zero_is_fixed=True).items():
                yield f"    {attribute} = ({numbers});"
        yield "}"
