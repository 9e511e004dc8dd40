"""Reading GeNIe's XDSL, with the roles that its diagnostic mode gives the nodes."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.io.networks.builder import MOST_PARENTS, NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.probabilities import (
    Numbers,
    deterministic_rows,
    noisy_max_rows,
    require_distributions,
    whole_table,
)
from pgm_discrim.io.networks.refusals import malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.xml_tree import Element
from pgm_discrim.model.network import Annotations
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing

_KINDS = {"equation": "continuous (equation)"}
"""What messages call the nodes whose tags do not say."""


def parse_xdsl(root: Element, builder: NetworkBuilder) -> None:
    """Put the network under a ``<smile>`` element into ``builder``. Nodes and states go by their ids."""
    readers = {"cpt": _cpt, "deterministic": _deterministic, "noisymax": _noisy_max}
    builder.name, nodes = root.attributes.get("id", ""), root.one("nodes").children
    for element in [*(node for node in nodes if "dynamic" in node.attributes), *root.all("dynamic")]:
        if element.children:
            raise malformed(element.line, "the network is dynamic", "Unroll it in GeNIe, and save the result")
    builder.utilities += [node.attributes.get("id", "") for node in nodes if node.tag in ("utility", "mau")]
    nodes = [node for node in nodes if node.tag not in ("utility", "mau")]
    reordered, is_agrum = [], by_agrum(root)
    for node in nodes:
        name = node.attributes.get("id", "")
        if node.tag == "noisyadder":
            cause = f"{shown(name)} is a noisy-adder node, whose table is not worked out from its weights"
            raise malformed(node.line, cause, "In GeNIe, change its type to a general chance node, and save again")
        if node.tag not in readers:
            raise not_a_chance_node(node.line, name, _KINDS.get(node.tag, node.tag))
        states = [state.attributes.get("id", "") for state in node.all("state")]
        if not all(states):
            raise malformed(node.line, f"a state of {shown(name)} has no id", "Name its states in GeNIe")
        builder.add_variable(name, states, node.line)
    for node in nodes:
        parents = " ".join(node.texts("parents")).split(maxsplit=MOST_PARENTS)
        family = builder.family([node.attributes["id"], *parents], node.line)
        rows = readers[node.tag](node, family)
        if is_agrum and node.tag == "cpt" and len(parents) > 1:
            rows = np.moveaxis(rows.reshape(*family.shape[-2::-1], -1).T, 0, -1).reshape(rows.shape)
            reordered.append(family.names[0])
        builder.add_table(family, rows)
        properties = {part.attributes.get("id", ""): (part.text.strip(), part.line) for part in node.all("property")}
        builder.add_properties(family, properties)
        if "latent" in properties and properties["latent"][0] == "true":
            builder.latents.append(family.names[0])
    note_roles(root, nodes, builder.annotations)
    pending = _genies(root)
    while pending:
        part = pending.pop()
        pending += part.all("submodel")
        for shape in (own for own in part.all("node") if own.attributes.get("id") in builder.states):
            builder.add_display(
                shape.attributes["id"], "".join(shape.texts("name")), " ".join(shape.texts("position")).split()
            )
    if reordered:
        builder.notes.append(
            f"pyAgrum wrote the tables of {listing(reordered)} with the first parent's state changing fastest, as its "
            "versions up to 3.3.1 do. They were read so. GeNIe and pgmpy read them in the format's order, wrongly."
        )


def _genies(root: Element) -> list[Element]:
    return [genie for part in root.all("extensions") for genie in part.all("genie")]


def by_agrum(root: Element) -> bool:
    """Whether pyAgrum wrote the file."""
    return any(genie.attributes.get("app", "").startswith("aGrUM") for genie in _genies(root))


def _numbers(node: Element, tag: str) -> Numbers:
    element = node.one(tag)
    return Numbers(element.text, element.line)


def _cpt(node: Element, family: NodeFamily) -> Floats:
    return whole_table(family, _numbers(node, "probabilities"))


def _deterministic(node: Element, family: NodeFamily) -> Floats:
    """The table of a node that lists its one state for each row."""
    element = node.one("resultingstates")
    codes = {state: i for i, state in enumerate(family.states[0])}
    return deterministic_rows(family, element.text.split(maxsplit=family.n_rows), codes.get, element.line)


def _noisy_max(node: Element, family: NodeFamily) -> Floats:
    """The table of a noisy-MAX node.

    ``strengths`` lists each parent's states, by number, from the strongest to the one with no effect. Without it
    they are in order. ``parameters`` has a distribution of the child for each of those in turn, without the leak, and
    last the leak's. The child's states also run from the strongest to "absent".
    """
    *sizes, width = family.shape
    child, numbers = shown(family.names[0]), _numbers(node, "parameters")
    given = numbers.require((sum(sizes) + 1) * width, f"the list of parameters of {child}").reshape(-1, width)
    require_distributions(given, lambda _: f"a distribution of {child}", lambda row: numbers.line_of(row * width))
    in_order = Numbers(" ".join(str(state) for size in sizes for state in range(size)), node.line)
    strengths = _numbers(node, "strengths") if sizes and node.all("strengths") else in_order
    orders, effects, start = strengths.require(sum(sizes), f"the list of strengths of {child}"), [], 0
    for parent, size in zip(family.names[1:], sizes, strict=True):
        order, effect = orders[start : start + size], given[start : start + size]
        start += size
        if not np.array_equal(np.sort(order), np.arange(size)):
            raise malformed(strengths.line, f"the strengths of {child} must list each state of {shown(parent)} once")
        if effect[-1, :-1].any():
            cause = f"the weakest state of {shown(parent)} must have no effect on the noisy-MAX node {child}"
            raise malformed(numbers.line_of((start - 1) * width), cause)
        effects.append(effect[np.argsort(order), ::-1])
    rows = noisy_max_rows(given[-1, ::-1], effects)[:, ::-1]
    require_distributions(rows, family.row_title, lambda _: numbers.line)  # Rounding adds up over the parents.
    return rows


def note_roles(root: Element, nodes: list[Element], annotations: Annotations) -> None:
    """Add the roles of a file's chance nodes to its annotations."""
    by_name = {node.attributes["id"]: node for node in nodes}
    observations = {name: node for name, node in by_name.items() if node.attributes.get("diagtype") == "observation"}
    for name, node in by_name.items():
        if node.attributes.get("diagtype") == "target":
            annotations.setdefault("faults", {})[name] = [*_flagged_states(node, "fault")]
    if observations:
        annotations["untestable"] = [name for name in by_name if name not in observations]

    # A file that ranks no observation at all has not used the flag.
    uses_ranks = any(_has_flag(node, "ranked") for node in observations.values())
    for name, node in observations.items():
        if _has_flag(node, "mandatory"):
            annotations.setdefault("mandatory", []).append(name)
        elif uses_ranks and not _has_flag(node, "ranked"):
            annotations.setdefault("unranked", []).append(name)
        if defaults := _flagged_states(node, "default"):
            annotations.setdefault("defaults", {})[name] = defaults[0]

    for section in root.all("observationcost"):
        for entry in section.all("node"):
            if (name := entry.attributes.get("id", "")) in by_name:
                annotations.setdefault("costs", {})[name] = _price(entry.one("cost"))


def _has_flag(element: Element, flag: str) -> bool:
    return element.attributes.get(flag) in ("true", "1")


def _flagged_states(node: Element, flag: str) -> list[str]:
    return [state.attributes["id"] for state in node.all("state") if _has_flag(state, flag)]


def _price(cost: Element) -> float:
    """An observation's one price, or NaN if the file has several. A negative one counts as free."""
    prices = set(Numbers(cost.text, cost.line).values.clip(min=0).tolist())
    return prices.pop() if len(prices) == 1 and math.isfinite(max(prices)) else math.nan
