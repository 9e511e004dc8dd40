"""Names, numbers and options as strict JSON, with their types kept."""

from __future__ import annotations

import datetime
import json
import math
import re
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.rows.spelling import is_missing, plain

# The deepest nesting in a saved file. It keeps a parser far from Python's limit on recursion.
MAX_DEPTH = 40
# A JSON string, which may be cut short, or a run of characters that are neither quotes nor brackets.
_ALL_BUT_BRACKETS = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[^"\[\]{}]+')


def encode(value: Any) -> Any:
    """A value as JSON. JSON's own types stay as they are, and others become an object whose one key names the type."""
    value = plain(value)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or type(value) in (str, bool, int, float):
        return value
    if isinstance(value, list | np.ndarray):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, set | frozenset):
        return {"set": encode(sorted(value, key=repr))}
    if isinstance(value, dict):
        return {"dict": [encode(list(pair)) for pair in value.items()]}
    if isinstance(value, pd.Interval):
        return {"interval": encode([value.left, value.right, value.closed])}
    if isinstance(value, datetime.datetime | np.datetime64) and not is_missing(value):
        kind = "timestamp" if isinstance(value, pd.Timestamp | np.datetime64) else "datetime"
        return {kind: pd.Timestamp(value).isoformat()}
    if isinstance(value, datetime.date) and not is_missing(value):
        return {"date": value.isoformat()}
    if isinstance(value, nx.Graph):
        kind = "dag" if value.is_directed() else "graph"
        edges = [list(edge) for edge in value.edges()]
        return {kind: encode([list(value), edges])}
    raise InputTypeError(
        f"{value!r} is a {type(value).__name__}, which cannot be saved. Names must be strings, integers, floats, "
        "booleans, dates, intervals, or tuples of these."
    )


def decode(node: Any) -> Any:
    """The value that ``encode`` wrote as ``node``. Anything else raises ``ValueError`` or ``TypeError``."""
    if isinstance(node, list):
        return [decode(item) for item in node]
    if not isinstance(node, dict):
        return node
    match [(kind, decode(content)) for kind, content in node.items()]:
        case [("float", "inf" | "-inf" | "nan" as spelled)]:
            return math.nan if spelled == "nan" else float(spelled)
        case [("tuple", list(items))]:
            return tuple(items)
        case [("set", list(items))]:
            return set(items)
        case [("dict", list(pairs))]:
            return dict(pairs)
        case [("timestamp", str(text))] if text[:1].isdigit():
            return pd.Timestamp(text)
        case [("datetime", str(text))]:
            return datetime.datetime.fromisoformat(text)
        case [("date", str(text))]:
            return datetime.date.fromisoformat(text)
        case [("interval", [left, right, closed])]:
            return pd.Interval(left, right, closed)
        case [("graph" | "dag" as kind, [list(nodes), list(edges)])]:
            graph: nx.Graph[Any] = nx.DiGraph() if kind == "dag" else nx.Graph()
            graph.add_nodes_from(nodes)
            graph.add_edges_from((start, end) for start, end in edges)
            return graph
    raise InputError(f"the object with the keys {list(node)} is not a value that save writes")


def encode_name(name: Any) -> Any:
    """The name of a variable, a state or a class as JSON. It is refused unless it would come back hashable."""
    node = encode(name)
    try:
        hash(decode(node))
    except TypeError as error:
        raise InputTypeError(f"The name {name!r} cannot be saved. Use a string, a number or a tuple.") from error
    return node


def encode_numbers(values: Any) -> list[float | str]:
    """An array as a flat list in C order. JSON has no infinities, so they become strings."""
    return [value if math.isfinite(value) else str(value) for value in np.ravel(values).tolist()]


def require_shallow(text: str, name: str) -> None:
    """Raise ``TooLargeError`` if JSON text nests past ``MAX_DEPTH``, before any parser recurses into it."""
    brackets = np.frombuffer(_ALL_BUT_BRACKETS.sub("", text).encode(), dtype=np.uint8)
    is_opening = np.isin(brackets, list(b"[{"))
    depth_changes = np.where(is_opening, 1, -1).astype(np.int8)
    if depth_changes.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
        raise TooLargeError(
            f"{name} nests its values past the limit of {MAX_DEPTH} levels. Use flatter names, or check the file."
        )


def parse(text: str) -> Any:
    """Strict JSON as Python's lists and dicts.

    ``reader.py`` checks the result with the library msgspec, which has a JSON parser too. That parser is not used,
    because it would refuse a name that holds a lone surrogate.
    """

    def refuse(constant: str) -> None:
        raise InputError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
