"""A space of functions, as the user names it: a graph's F_G, or the sums of terms on given scopes."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from pgm_discrim.core.graphs import GraphLike, as_graph, cliques, graph_of
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.wording import suggestion


def read_space(
    graph: GraphLike | None, scopes: Iterable[Any] | None, variables: Sequence[Hashable] | None
) -> tuple[list[Hashable], list[Scope]]:
    """The variables, and the scopes of the terms as positions among them, from the user's graph or scopes.

    A graph's scopes are its cliques. If ``variables`` is None, they are those that the structure mentions.
    """
    if (graph is None) == (scopes is None):
        raise InputError("Give either a graph or scopes=. A graph with no edges is [].")
    if graph is not None:
        named = as_graph(graph)
        groups: list[Any] = [(node,) for node in named] + list(named.edges)
    else:
        groups = list(scopes or ())
        for group in groups:
            if isinstance(group, str) or not isinstance(group, Iterable):
                raise InputTypeError(f"A scope is a tuple of variables; got {group!r}. For one, write ({group!r},).")
    mentioned = list(dict.fromkeys(name for group in groups for name in group))
    position = {name: i for i, name in enumerate(mentioned if variables is None else variables)}
    for name in mentioned:
        if name not in position:
            raise InputError(f"{name!r} is not a known variable. {suggestion(name, position)}")
    found = [tuple(sorted({position[name] for name in group})) for group in groups]
    return list(position), found if graph is None else cliques(graph_of(found, len(position)))
