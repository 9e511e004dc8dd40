"""What GeNIe's diagnostic mode says of an XDSL file's nodes: targets, observations, default states and prices."""

from __future__ import annotations

import math

from pgm_discrim.io.networks.probabilities import Numbers
from pgm_discrim.io.networks.xml_tree import Element
from pgm_discrim.model.network import Annotations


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
