"""What every report is made of: sections of sentences and tables, which the text and the HTML both show."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Section:
    """A heading, a few sentences, and perhaps a table. The HTML draws any ``bars`` beside its rows."""

    title: str
    sentences: list[str]
    header: tuple[str, ...] = ()
    rows: list[tuple[str, ...]] = field(default_factory=list)
    bars: list[float] = field(default_factory=list)


def names(listed: Iterable[Hashable], most: int = 12, joint: str = ", ") -> str:
    """The first ``most`` names, without quotes, and how many more there are."""
    items = list(map(str, listed))
    return joint.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def edge_names(edges: Iterable[Sequence[Hashable]]) -> str:
    """The first few edges, and how many more there are."""
    return names((f"{a} – {b}" for a, b in edges), 4)


def figure(value: float | None, form: str) -> str:
    """A number for a table's cell, or nothing if there is none."""
    return "" if value is None or math.isnan(value) else format(value, form)
