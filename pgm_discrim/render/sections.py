"""What every report is made of: sections of sentences and tables, which the text and the HTML both show."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

_ROUNDING = 1e-12
_EDGES_NAMED = 4  # An edge takes two names, so a sentence lists fewer edges than it would nodes.


@dataclass(frozen=True)
class Section:
    """A heading, a few sentences, and perhaps a table. The HTML draws any ``bars`` after the last column, whose
    numbers they show. Bars that ``are_shares`` run from 0 to 100%, and others up to the largest.

    A ``tree`` has a line for each node, parents first: its depth, the branch that leads to it, and its text.
    A ``folded`` section is closed at first in the HTML. ``printed`` overrides how many rows the text has.
    """

    title: str
    sentences: list[str]
    header: tuple[str, ...] = ()
    rows: list[tuple[str, ...]] = field(default_factory=list)
    bars: list[float] = field(default_factory=list)
    are_shares: bool = False
    tree: Sequence[tuple[int, str, str]] = ()
    folded: bool = False
    printed: int | None = None


def names(listed: Iterable[Hashable], most: int = 12, joint: str = ", ") -> str:
    """The first ``most`` names, without quotes, and how many more there are."""
    items = list(map(str, listed))
    shown = joint.join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def edge_names(edges: Iterable[Sequence[Hashable]]) -> str:
    """The first few edges, and how many more there are."""
    return names((f"{a} – {b}" for a, b in edges), _EDGES_NAMED)


def without_noise(value: float) -> float:
    """A figure in nats or in probability, which is 0 if only rounding could have left it."""
    return 0.0 if abs(value) < _ROUNDING else value


def figure(value: float | None, form: str) -> str:
    """A number for a table's cell, or nothing if there is none."""
    return "" if value is None or math.isnan(value) else format(value, form)


def json_ready(value: Any) -> Any:
    """The value with tuples as lists, and with anything that JSON cannot hold as text."""
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return value
    return value if value is None or isinstance(value, str | int) else str(value)
