"""Reading GeNIe's XDSL, with the roles that its diagnostic mode gives the nodes."""

from __future__ import annotations

import math

import numpy as np

from pgm_discrim.io.networks.builder import MAX_PARENTS, NetworkBuilder, NodeFamily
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
UTILITY_TAGS = ("utility", "mau")
"""The tags of utility nodes. The second is a multi-attribute utility, which combines others."""


def parse_xdsl(root: Element, builder: NetworkBuilder) -> None:
    """Put the network under a ``<smile>`` element into ``builder``. Nodes and states go by their ids."""
    builder.name = root.attributes.get("id", "")
    all_nodes = root.one("nodes").children
    _require_static(root, all_nodes)
    builder.utilities += [node.attributes.get("id", "") for node in all_nodes if node.tag in UTILITY_TAGS]
    nodes = [node for node in all_nodes if node.tag not in UTILITY_TAGS]

    for node in nodes:
        _add_variable(node, builder)
    _add_tables(nodes, builder, by_agrum(root))
    note_roles(root, nodes, builder.annotations)
    _add_drawing(root, builder)


def _require_static(root: Element, nodes: list[Element]) -> None:
    """Refuse a dynamic network, whose nodes repeat over time."""
    temporal_nodes = [node for node in nodes if "dynamic" in node.attributes]
    for element in temporal_nodes + root.all("dynamic"):
        if element.children:
            raise malformed(element.line, "the network is dynamic", "Unroll it in GeNIe, and save the result")


def _add_variable(node: Element, builder: NetworkBuilder) -> None:
    """Declare a node, if it is of a kind whose table can be read."""
    name = node.attributes.get("id", "")
    if node.tag == "noisyadder":
        cause = f"{shown(name)} is a noisy-adder node, whose table is not worked out from its weights"
        raise malformed(node.line, cause, "In GeNIe, change its type to a general chance node, and save again")
    if node.tag not in _TABLE_READERS:
        raise not_a_chance_node(node.line, name, _KINDS.get(node.tag, node.tag))
    states = [state.attributes.get("id", "") for state in node.all("state")]
    if not all(states):
        raise malformed(node.line, f"a state of {shown(name)} has no id", "Name its states in GeNIe")
    builder.add_variable(name, states, node.line)


def _add_tables(nodes: list[Element], builder: NetworkBuilder, is_agrum: bool) -> None:
    """Add each node's table, and the properties that hold its counts and say whether it is latent."""
    reordered = []
    for node in nodes:
        parents = " ".join(node.texts("parents")).split(maxsplit=MAX_PARENTS)
        family = builder.family([node.attributes["id"], *parents], node.line)
        rows = _TABLE_READERS[node.tag](node, family)
        if is_agrum and node.tag == "cpt" and len(parents) > 1:
            rows = _with_last_parent_fastest(rows, family)
            reordered.append(family.child)
        builder.add_table(family, rows)

        properties = {
            element.attributes.get("id", ""): (element.text.strip(), element.line) for element in node.all("property")
        }
        builder.add_properties(family, properties)
        if "latent" in properties and properties["latent"][0] == "true":
            builder.latents.append(family.child)

    if reordered:
        builder.notes.append(
            f"pyAgrum wrote the tables of {listing(reordered)} with the first parent's state changing fastest, as its "
            "versions up to 3.3.1 do. They were read so. GeNIe and pgmpy read them in the format's order, wrongly."
        )


def _with_last_parent_fastest(rows: Floats, family: NodeFamily) -> Floats:
    """The rows of a table in the usual order, given them with the first parent's state changing fastest."""
    parent_sizes = family.shape[:-1]
    child_first = rows.reshape(*reversed(parent_sizes), -1).T  # Transposing also puts the parents back in order.
    return np.moveaxis(child_first, 0, -1).reshape(rows.shape)


def _add_drawing(root: Element, builder: NetworkBuilder) -> None:
    """Note each node's label and position from GeNIe's drawing, whose submodels may nest."""
    pending = _genie_elements(root)
    while pending:
        drawing = pending.pop()
        pending += drawing.all("submodel")
        for shape in drawing.all("node"):
            if shape.attributes.get("id") in builder.states:
                label = "".join(shape.texts("name"))
                position = " ".join(shape.texts("position")).split()
                builder.add_display(shape.attributes["id"], label, position)


def _genie_elements(root: Element) -> list[Element]:
    """The ``<genie>`` elements, which hold the drawing and the name of the program that wrote the file."""
    return [genie for extensions in root.all("extensions") for genie in extensions.all("genie")]


def by_agrum(root: Element) -> bool:
    """Whether pyAgrum wrote the file."""
    return any(genie.attributes.get("app", "").startswith("aGrUM") for genie in _genie_elements(root))


def _numbers(node: Element, tag: str) -> Numbers:
    """The numbers in a node's one child with this tag."""
    element = node.one(tag)
    return Numbers(element.text, element.line)


def _cpt(node: Element, family: NodeFamily) -> Floats:
    """The table of a node that lists all its probabilities."""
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
    *parent_sizes, n_states = family.shape
    child = shown(family.child)
    numbers = _numbers(node, "parameters")
    n_distributions = sum(parent_sizes) + 1
    parameters = numbers.require(n_distributions * n_states, f"the list of parameters of {child}").reshape(-1, n_states)

    def line_of_row(row: int) -> int:
        return numbers.line_of(row * n_states)

    require_distributions(parameters, lambda _: f"a distribution of {child}", line_of_row)
    strengths = _strengths(node, parent_sizes)
    orders = strengths.require(sum(parent_sizes), f"the list of strengths of {child}")

    # ``noisy_max_rows`` takes the child's states in rising order, so they are reversed for it, and back afterwards.
    effects = []
    start = 0
    for parent, size in zip(family.parents, parent_sizes, strict=True):
        stop = start + size
        order = orders[start:stop]
        effect = parameters[start:stop]
        if not np.array_equal(np.sort(order), np.arange(size)):
            raise malformed(strengths.line, f"the strengths of {child} must list each state of {shown(parent)} once")
        if effect[-1, :-1].any():
            cause = f"the weakest state of {shown(parent)} must have no effect on the noisy-MAX node {child}"
            raise malformed(line_of_row(stop - 1), cause)
        effects.append(effect[np.argsort(order), ::-1])
        start = stop
    leak = parameters[-1, ::-1]
    rows = noisy_max_rows(leak, effects)[:, ::-1]

    require_distributions(rows, family.row_title, lambda _: numbers.line)  # Rounding adds up over the parents.
    return rows


def _strengths(node: Element, parent_sizes: list[int]) -> Numbers:
    """A noisy-MAX node's ``strengths``. If it has none, they list each parent's states in order."""
    if parent_sizes and node.all("strengths"):
        return _numbers(node, "strengths")
    in_order = " ".join(str(state) for size in parent_sizes for state in range(size))
    return Numbers(in_order, node.line)


_TABLE_READERS = {"cpt": _cpt, "deterministic": _deterministic, "noisymax": _noisy_max}
"""For each tag of a chance node, the function that gives its table, shaped (rows, states of the child)."""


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
        defaults = _flagged_states(node, "default")
        if defaults:
            annotations.setdefault("defaults", {})[name] = defaults[0]

    for section in root.all("observationcost"):
        for entry in section.all("node"):
            name = entry.attributes.get("id", "")
            if name in by_name:
                annotations.setdefault("costs", {})[name] = _price(entry.one("cost"))


def _has_flag(element: Element, flag: str) -> bool:
    return element.attributes.get(flag) in ("true", "1")


def _flagged_states(node: Element, flag: str) -> list[str]:
    return [state.attributes["id"] for state in node.all("state") if _has_flag(state, flag)]


def _price(cost: Element) -> float:
    """An observation's one price, or NaN if the file has several. A negative one counts as free."""
    prices = set(Numbers(cost.text, cost.line).values.clip(min=0).tolist())
    return prices.pop() if len(prices) == 1 and math.isfinite(max(prices)) else math.nan
