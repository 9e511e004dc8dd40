"""Finding the contexts in which boxes are XORs, by branch and bound with mini-bucket bounds (Kask and Dechter, 2001).

``search.py`` defines boxes, corners and contexts. Context variables are fixed one after another, and a partial context
is dropped once even its best completion fails. Besides each corner, the mean of the signed corners over each face of
the box must be positive. Most terms cancel in those means, which makes their bounds tight. The bounds are loosened by
the rounding that they may suffer, so running out of candidates proves that there is no such context.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from pgm_discrim.core.table import Table
from pgm_discrim.support.arrays import Codes, Floats, Ints, Scope
from pgm_discrim.support.clock import check_deadline
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.xor.branching_kernels import (
    CANDIDATE,
    FINISHED,
    GAVE_UP,
    MESSAGE,
    TERM,
    ZEROS,
    MiniBuckets,
    Path,
    branch,
)

_MOST_FACE_VARIABLES = 6  # Up to this many variables, all 3^n faces of a box are bounded. Past it, only the corners.
_BOX_TERM_WEIGHT = 4  # In choosing what to branch on first, a term that holds a variable of the box counts so often.
_PERTURBATION = 0.5  # A restart multiplies each variable's count by a log-normal factor of this spread.
_BUCKET_BOUNDS = 2**11  # A mini-bucket grows to so many cells times faces. Larger ones cost more than they prune.


@dataclass(frozen=True)
class _Input:
    """A term, a table of zeros, or a message; and where it starts. It is ``near`` if the box changes a message."""

    kind: int
    start: int
    strides: dict[int, int]
    near: bool = False


class Branching:
    """The search over a function's ``tables``, whose ``zeros`` mark where each class is ruled out.

    ``least_margin`` is the smallest positive value that f can take, where that is known, and otherwise 0. ``slack``
    is how far rounding may have moved the tables' sum from f.
    """

    def __init__(
        self, tables: Sequence[Table], zeros: Sequence[Table], sizes: Sequence[int], least_margin: float, slack: float
    ) -> None:
        self._sizes, self._least_margin, self._slack = sizes, least_margin, slack
        parts = [*(table.values.ravel() for table in tables), *((table.values @ [1, 2]).ravel() for table in zeros)]
        self._values, starts = np.concatenate([*parts, [0.0]]), np.cumsum([0, *map(len, parts)]).tolist()
        self._terms = [
            _Input(TERM if t < len(tables) else ZEROS, starts[t], self._strides(table.scope))
            for t, table in enumerate((*tables, *zeros))
        ]

    def _strides(self, scope: Sequence[int]) -> dict[int, int]:
        return {i: math.prod(self._sizes[j] for j in scope[a + 1 :]) for a, i in enumerate(scope)}

    def candidates(
        self, scope: Scope, boxes: Ints, most_nodes: int, deadline: float, restart: int = 0
    ) -> Iterator[tuple[int, Codes | None]]:
        """A box's number, with a row in which it may be an XOR, or with None if it needs more than ``most_nodes``.

        Each ``restart`` perturbs the order of the variables in its own way.
        """
        uses = Counter(
            i
            for term in self._terms
            for i in [*term.strides] * (1 if term.strides.keys().isdisjoint(scope) else _BOX_TERM_WEIGHT)
        )
        factors = np.random.default_rng(restart).lognormal(0.0, _PERTURBATION * bool(restart), len(self._sizes))
        context = sorted(uses.keys() - set(scope), key=lambda i: (-uses[i] * factors[i], i))
        m = self._mini_buckets(scope, context)
        shape, depths = (len(m.sizes) + 1, int(m.sizes.max()), len(m.needed)), np.zeros((2, len(m.sizes)), np.intp)
        counters, offsets = np.array([0, -1, 0], dtype=np.intp), np.zeros(len(m.sides), dtype=np.intp)
        path = Path(counters, depths[0], np.empty(shape), np.empty(shape[:2]), depths[1], offsets)
        while (status := branch(m, boxes, most_nodes, path)) != FINISHED:
            check_deadline(deadline)
            if status == CANDIDATE:
                row = np.zeros(len(self._sizes), dtype=np.int16)
                row[context] = path.states[: len(context)]
                yield int(counters[0]), row
            elif status == GAVE_UP:
                yield int(counters[0]) - 1, None

    def _mini_buckets(self, scope: Scope, context: list[int]) -> MiniBuckets:
        """Partition each variable's bucket, the last variable's first. With no variable, one of one state stands in."""
        sides, halves, even = _faces(len(scope))
        sizes, turn = [self._sizes[i] for i in context] or [1], {i: t for t, i in enumerate(context)}
        waiting: list[list[tuple[set[int], _Input]]] = [[] for _ in range(len(sizes) + 1)]
        for term in self._terms:
            own = {turn[i] for i in term.strides if i in turn}
            waiting[max(own, default=-1)].append((own, term))
        buckets, inputs = list[tuple[int, ...]](), list[tuple[int, int, int]]()
        at_depth, axes, strides = list[int](), list[int](), list[int]()
        n_lines, most = 0, _BUCKET_BOUNDS // len(even)
        for depth in range(len(sizes) - 1, -2, -1):
            at_depth.append(len(buckets))
            groups: list[tuple[set[int], list[_Input]]] = [(set(), [])] * (depth < 0)
            for own, term in sorted(waiting[depth], key=lambda pair: -len(pair[0])):
                fits = (g for g in groups if own <= g[0] or math.prod(sizes[t] for t in own | g[0]) <= most)
                if (group := next(fits, None)) is None:
                    groups.append(group := (set(), []))
                group[0].update(own)
                group[1].append(term)
            for own, terms in groups:
                order, cells = sorted(own), math.prod(sizes[t] for t in own)
                near = any(term.near or not term.strides.keys().isdisjoint(scope) for term in terms)
                buckets.append((depth, near, len(axes), len(inputs), n_lines, n_lines + cells))
                axes += order
                for term in terms:
                    inputs.append((term.kind, term.start, len(strides)))
                    strides += [term.strides.get(i, 0) for i in (*(context[t] for t in order), *scope)]
                if depth >= 0:
                    message = _Input(MESSAGE, n_lines + cells, self._strides([context[t] for t in order[:-1]]), near)
                    waiting[max(order[:-1], default=-1)].append((set(order[:-1]), message))
                n_lines += cells + cells // (sizes[depth] if depth >= 0 else 1)
        buckets.append((-1, False, len(axes), len(inputs), n_lines, n_lines))
        require_memory(8 * n_lines * len(even), "The search for this XOR", "Ask about fewer variables")
        at_depth = [*at_depth[-2::-1], at_depth[-1]]
        numbers = (np.array(own, dtype=np.intp) for own in (sizes, buckets, at_depth, axes))
        rest = np.array(inputs, dtype=np.intp).reshape(-1, 3), np.array(strides, dtype=np.intp), self._values
        needed = self._least_margin * even - self._slack
        return MiniBuckets(*numbers, *rest, sides, halves, needed, np.empty((n_lines, len(even))))  # type: ignore[call-arg,arg-type]


@cache
def _faces(n: int) -> tuple[Ints, Ints, Floats]:
    """``sides`` and ``halves`` of a box of n variables, and the share of each face's corners that are even."""
    faces = sorted(product(range(2 + (n <= _MOST_FACE_VARIABLES)), repeat=n), key=lambda face: face.count(2))
    places, halves = {face: place for place, face in enumerate(faces)}, []
    for face in faces[2**n :]:
        free = face.index(2)
        halves.append([places[(*face[:free], side, *face[free + 1 :])] for side in (0, 1)])
    even = np.array([0.5 if 2 in face else face.count(0) % 2 == 0 for face in faces])
    sides = np.column_stack([faces[: 2**n], even[: 2**n]]).astype(np.intp)
    return sides, np.array(halves, dtype=np.intp).reshape(-1, 2), even
