"""Reading what a user passes to an edit: nodes, states and probabilities."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError, UnknownStateError
from pgm_discrim.model.network import Network
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.polarity import positive_state
from pgm_discrim.support.arrays import Mask
from pgm_discrim.support.wording import listing, suggestion

_SUM_SLACK = 1e-6  # Shares that were worked out, or typed with seven digits, sum to 1 within this.


def require_node(network: Network, name: Any) -> Hashable:
    """The node of this name."""
    if not network.space.has(name):
        raise InputError(f"{name!r} is not a node of the network. {suggestion(name, network.nodes)}")
    return network.nodes[network.space.positions[name]]


def require_new_name(network: Network, name: Any, way_out: str) -> None:
    """Refuse a name that a node has, in any spelling that would match the same column of a table."""
    if name is None or not isinstance(name, Hashable):
        raise InputTypeError(f"A new node needs a name, such as a text; got {name!r}.")
    taken = match_columns([name], list(network.nodes))
    if taken:
        raise InputError(f"The network has a node {network.nodes[taken[name]]!r} already. {way_out}.")


def state_code(network: Network, node: Hashable, state: Any) -> int:
    """The position of one of a node's states, which the user names."""
    code = network.space.matchers[network.space.positions[node]].named(state)
    if code < 0:
        raise UnknownStateError(f"{node!r} has no state {state!r}. Its states are {listing(network.states(node), 12)}.")
    return code


def by_state_code(network: Network, node: Hashable, entries: Mapping[Any, Any]) -> dict[int, Any]:
    """A user's ``{state: entry}`` for one node, by the states' positions."""
    by_code: dict[int, Any] = {}
    for state, entry in entries.items():
        code = state_code(network, node, state)
        if code in by_code:
            raise InputError(f"The state {network.states(node)[code]!r} of {node!r} is named twice. Name it once.")
        by_code[code] = entry
    return by_code


def positive_code(network: Network, node: Hashable) -> int | None:
    """The positive one of a node's two states: its file's fault, or the one beside "no" or the like; or else None."""
    states = network.states(node)
    faults = network.annotations.get("faults", {}).get(node, [])
    if len(states) == 2 and len(faults) == 1 and faults[0] in states:
        return states.index(faults[0])
    return positive_state(states)


def positive_states(network: Network, node: Hashable, positive: Any, role: str) -> Mask:
    """Which of a node's states the user's ``positive`` names: one, a list, or by default the ``positive_code``.

    ``role`` says what those states are, as in "the test detects".
    """
    states = network.states(node)
    if positive is None:
        code = positive_code(network, node)
        if code is None:
            raise InputError(f"{node!r} has the states {listing(states)}. Name the one that {role} with positive=.")
        codes = [code]
    else:
        named = positive if isinstance(positive, list | set | tuple) and positive not in states else [positive]
        codes = [state_code(network, node, state) for state in named]
    is_positive = np.isin(np.arange(len(states)), codes)
    if is_positive.all() or not is_positive.any():
        raise InputError(f"positive= sets some states of {node!r} against the others. Name only some.")
    return is_positive


def is_mapping(value: Any) -> bool:
    """Whether a value gives its entries by key, as a dict or a Series does."""
    return isinstance(value, Mapping | pd.Series)


def require_probability(what: str, value: Any) -> float:
    """A number from 0 to 1. ``what`` names it, as the subject of a sentence."""
    if not isinstance(value, Real) or isinstance(value, bool) or math.isnan(value):
        raise InputTypeError(f"{what} must be a number from 0 to 1, such as 0.85; got {value!r}.")
    probability = float(value)
    if 1 < probability <= 100:
        raise InputError(f"{what} is {probability:g}, which looks like a percentage. Give it as {probability / 100:g}.")
    if not 0 <= probability <= 1:
        raise InputError(f"{what} must be from 0 to 1; got {probability:g}.")
    return probability


def require_shares(what: str, shares: Any) -> dict[Hashable, float]:
    """A user's ``{state: probability}``, whose numbers sum to 1. ``what`` names it, as in "the prevalence"."""
    if not is_mapping(shares):
        raise InputTypeError(f"Give {what} as {{state: probability}}; got {shares!r}.")
    checked = {state: require_probability(f"In {what}, {state!r}", share) for state, share in shares.items()}
    total = sum(checked.values())
    if abs(total - 1) > _SUM_SLACK:
        raise InputError(
            f"In {what}, the probabilities sum to {total:.6g}, and not to 1. Add any state that is left out, or divide "
            "rounded figures by their sum."
        )
    return checked


def require_sample_size(what: str, value: Any) -> float:
    """A number of cases, which is above 0."""
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{what} must be a number of cases above 0; got {value!r}.")
    return float(value)
