"""Netica's text format, DNET-1, as far as discrete or discretised chance nodes with tables."""

from __future__ import annotations

import re
from functools import partial

from pgm_discrim.io.networks.attributes import Attribute, interval_states, read_attribute
from pgm_discrim.io.networks.builder import MAX_PARENTS, NetworkBuilder
from pgm_discrim.io.networks.probabilities import Numbers, deterministic_rows, whole_table
from pgm_discrim.io.networks.refusals import (
    MAX_LEVELS,
    left_to_function,
    malformed,
    not_a_chance_node,
    shown,
    too_deep,
)
from pgm_discrim.io.networks.tokens import Tokens
from pgm_discrim.rows.matching import Matcher

_USED_ATTRIBUTES = (
    "kind",
    "discrete",
    "states",
    "levels",
    "parents",
    "probs",
    "functable",
    "equation",
    "numstates",
    "numcases",
    "title",
    "statetitles",
    "delays",
    "persist",
)
_WAY_OUT = "Export the network from Netica or GeNIe as NET or XDSL"


def parse_netica(text: str, builder: NetworkBuilder) -> None:
    """Put the network of a DNE file into ``builder``."""
    tokens = Tokens(text)
    network_line = tokens.line
    tokens.expect("bnet")
    builder.name = tokens.take()
    tokens.expect("{")

    chance_nodes = []
    while not tokens.accept("}"):
        line = tokens.line
        if not tokens.accept("node"):
            _read_statement(tokens, network_line)
            continue
        name = tokens.take()
        node = _read_node_block(tokens, name, line)
        if _add_variable(name, node, line, builder):
            chance_nodes.append((name, node, line))
    tokens.accept(";")
    if tokens.peek():
        raise malformed(tokens.line, "more follows the first Netica network", "Keep one network in the file")

    for name, node, line in chance_nodes:
        _add_table(name, node, line, builder)


def _read_node_block(tokens: Tokens, name: str, line: int) -> dict[str, Attribute]:
    """Read the braces after a node's name. Returns the attributes that are of use."""
    if tokens.peek() == "(":
        raise malformed(line, f"the Netica node {shown(name)} inherits from a class, which is not read", _WAY_OUT)
    tokens.expect("{")
    attributes = {}
    while not tokens.accept("}"):
        attributes.update(_read_statement(tokens, line))
    return attributes


def _read_statement(tokens: Tokens, block_line: int) -> dict[str, Attribute]:
    """Read an attribute, or pass a block such as a node's ``visual``. Returns the attribute if it is of use."""
    if tokens.accept(";"):
        return {}
    name = tokens.take()
    if tokens.peek() == "=" or name == "node":
        value = read_attribute(tokens, name, block_line)
        return {name: value} if name in _USED_ATTRIBUTES else {}

    tokens.until("{};")
    tokens.expect("{")
    depth = 1
    while depth:
        tokens.until("{}")
        depth += 1 if tokens.take() == "{" else -1
        if depth > MAX_LEVELS:
            raise too_deep(tokens.line)
    return {}


def _add_variable(name: str, node: dict[str, Attribute], line: int, builder: NetworkBuilder) -> bool:
    """Declare a chance node. Returns False for a utility, or a constant such as a title, which are left out."""
    kind = node["kind"].word.lower() if "kind" in node else "nature"
    if kind in ("constant", "assume"):
        return False
    if kind == "utility":
        builder.utilities.append(name)
        return False
    if kind == "disconnected":
        cause = f"{shown(name)} is a disconnected input, so the file is a fragment from a Netica library"
        raise malformed(line, cause, "Link it to a parent in a whole network, and save that")
    if kind != "nature":
        raise not_a_chance_node(line, name, f"Netica {kind}")
    if _is_continuous(node) and "levels" not in node:
        raise not_a_chance_node(line, name, "Netica continuous")
    if "delays" in node or "persist" in node:
        raise malformed(line, f"the Netica node {shown(name)} has time delays", "Expand the network in time first")

    builder.add_variable(name, _node_states(name, node), line)
    title = node["title"].word if "title" in node else ""
    builder.add_display(name, title, position=())
    return True


def _node_states(name: str, node: dict[str, Attribute]) -> list[str]:
    """A node's states, from the first that it has of names, levels, titles, and a number of states."""
    states = node["states"].items() if "states" in node else _level_states(name, node)
    if not states and "statetitles" in node:
        states = node["statetitles"].items()
    if not states and "numstates" in node and re.fullmatch("[0-9]{1,5}", node["numstates"].word):
        states = [str(i) for i in range(int(node["numstates"].word))]
    return states


def _add_table(name: str, node: dict[str, Attribute], line: int, builder: NetworkBuilder) -> None:
    """Add a chance node's counts and its table, which lists either probabilities or one state for each row."""
    parents = node["parents"].items(MAX_PARENTS) if "parents" in node else []
    family = builder.family([name, *parents], line)
    if "numcases" in node:
        builder.add_counts(family, node["numcases"].text, node["numcases"].line)

    if "probs" in node:
        numbers = Numbers(node["probs"].text, node["probs"].line)
        builder.add_table(family, whole_table(family, numbers))
    elif "functable" in node:
        results = node["functable"].items(family.n_rows)
        by_state = Matcher(family.states[0])
        by_level = Matcher(_level_states(name, node))
        code_of = partial(_result_code, by_state, by_level, family.shape[-1])
        builder.add_table(family, deterministic_rows(family, results, code_of, node["functable"].line))
    elif "equation" in node:
        raise left_to_function(line, name)


def _is_continuous(node: dict[str, Attribute]) -> bool:
    return "discrete" in node and node["discrete"].word != "TRUE"


def _level_states(name: str, node: dict[str, Attribute]) -> list[str]:
    """A discrete node's levels, or the intervals between a continuous node's, which may rise or fall."""
    levels = node["levels"].items() if "levels" in node else []
    if not (levels and _is_continuous(node)):
        return levels
    values = Numbers(node["levels"].text, node["levels"].line).values
    if (values[:-1] <= values[1:]).all():
        return interval_states(levels)
    if (values[:-1] >= values[1:]).all():
        return interval_states(levels[::-1])[::-1]
    raise malformed(node["levels"].line, f"the levels of {shown(name)} neither rise nor fall")


def _result_code(by_state: Matcher, by_level: Matcher, n_states: int, result: str) -> int | None:
    """The position of an entry of a ``functable``: a state, # and its position, or a number among the levels."""
    if re.fullmatch("#[0-9]{1,5}", result):
        codes = [int(result[1:])]
    else:
        codes = [by_state.named(result), by_level.named(result)]
    return next((code for code in codes if 0 <= code < n_states), None)
