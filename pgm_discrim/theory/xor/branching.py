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
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.table import Table
from pgm_discrim.support.arrays import Codes, Floats, Ints, Scope
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.limits import require_memory
from pgm_discrim.theory.xor.branching_kernels import (
    BOX,
    CANDIDATE,
    FINISHED,
    GAVE_UP,
    MESSAGE,
    TERM,
    WORK,
    ZEROS,
    MiniBuckets,
    Path,
    branch,
)

_MOST_FACE_VARIABLES = 6
"""Up to this many variables, all 3^n faces of a box are bounded. Past it, only the corners are."""
_BOX_TERM_WEIGHT = 4
"""In choosing what to branch on first, a term that holds a variable of the box counts this many times."""
_PERTURBATION = 0.5
"""A restart multiplies each variable's count of terms by a log-normal factor of this spread."""
_BUCKET_BOUNDS = 2**11
"""A mini-bucket grows to this many cells times faces. Larger ones cost more than they prune."""
_BYTES_PER_BOUND = 8
"""A bound is one float64."""
_FREE = 2
"""In a face of a box, a variable is fixed at side 0 or side 1, or else has this mark."""


@dataclass(frozen=True)
class _Input:
    """Something that a mini-bucket adds up: a term, a table of zeros, or a message.

    Attributes
    ----------
    kind
        ``TERM``, ``ZEROS`` or ``MESSAGE``.
    start
        Its first cell in the flat values, or for a message its first cell in ``MiniBuckets.bounds``.
    strides
        The stride of each of its variables.
    depends_on_box
        For a message, whether it changes from one box to another.
    """

    kind: int
    start: int
    strides: dict[int, int]
    depends_on_box: bool = False


@dataclass
class _MiniBucket:
    """Inputs that are bounded together, and the depths of all their context variables."""

    depths: set[int] = field(default_factory=set)
    inputs: list[_Input] = field(default_factory=list)


# The counted work of planning, for each table; of one call of the kernel; and of one unit of the kernel's own count.
_PLANNING_NANOSECONDS = 40_000.0
_CALL_NANOSECONDS = 20_000.0
_WORK_NANOSECONDS = 0.7


class _Faces(NamedTuple):
    """The faces of a box, with the corners first and the whole box last.

    ``sides`` and ``halves`` are as in ``MiniBuckets``. ``even_shares`` has the share of each face's corners that are
    even.
    """

    sides: Ints
    halves: Ints
    even_shares: Floats


class Branching:
    """The search over a function's ``tables``, whose ``zeros`` mark where each class is ruled out.

    ``least_margin`` is the smallest positive value that f can take, where that is known, and otherwise 0. ``slack``
    is how far rounding may have moved the tables' sum from f.
    """

    def __init__(
        self, tables: Sequence[Table], zeros: Sequence[Table], sizes: Sequence[int], least_margin: float, slack: float
    ) -> None:
        self._sizes = sizes
        self._n_tables = len(tables) + len(zeros)
        self._least_margin = least_margin
        self._slack = slack

        flat_tables = [table.values.ravel() for table in tables]
        flat_tables += [(table.values @ [1, 2]).ravel() for table in zeros]  # A bit for each class that is ruled out.
        self._values = np.concatenate([*flat_tables, [0.0]])
        starts = np.cumsum([0, *map(len, flat_tables)]).tolist()
        self._terms = [
            _Input(TERM if t < len(tables) else ZEROS, starts[t], self._strides(table.scope))
            for t, table in enumerate((*tables, *zeros))
        ]

    def candidates(
        self, scope: Scope, boxes: Ints, most_nodes: int, budget: Budget, restart: int = 0
    ) -> Iterator[tuple[int, Codes | None]]:
        """Yield a box's number with each row in which it may be an XOR, or with None if it needs over ``most_nodes``.

        ``boxes`` is shaped (boxes, variables of ``scope``, 2). Each ``restart`` perturbs the order of the context
        variables in its own way.
        """
        budget.spend(_PLANNING_NANOSECONDS * self._n_tables)
        context = self._branching_order(scope, restart)
        plan = self._mini_buckets(scope, context)
        path = _new_path(plan)
        while True:
            status = branch(plan, boxes, most_nodes, path)
            budget.count(_CALL_NANOSECONDS + _WORK_NANOSECONDS * int(path.counters[WORK]))
            if status == FINISHED:
                return
            if budget.is_spent:
                raise TimeoutError
            if status == CANDIDATE:
                row = np.zeros(len(self._sizes), dtype=np.int16)
                row[context] = path.states[: len(context)]
                yield int(path.counters[BOX]), row
            elif status == GAVE_UP:
                yield int(path.counters[BOX]) - 1, None

    def _strides(self, scope: Sequence[int]) -> dict[int, int]:
        """Each variable's stride in a flattened table over this scope."""
        return {i: math.prod(self._sizes[j] for j in scope[axis + 1 :]) for axis, i in enumerate(scope)}

    def _branching_order(self, scope: Scope, restart: int) -> list[int]:
        """The context variables, with those that are in the most terms first."""
        uses: Counter[int] = Counter()
        for term in self._terms:
            weight = 1 if term.strides.keys().isdisjoint(scope) else _BOX_TERM_WEIGHT
            for i in term.strides:
                uses[i] += weight

        spread = _PERTURBATION if restart else 0.0
        factors = np.random.default_rng(restart).lognormal(0.0, spread, len(self._sizes))
        return sorted(uses.keys() - set(scope), key=lambda i: (-uses[i] * factors[i], i))

    def _mini_buckets(self, scope: Scope, context: list[int]) -> MiniBuckets:
        """Plan the mini-bucket elimination of the ``context`` variables, from the last to the first.

        A variable's *depth* is its place in ``context``. Each input waits in the bucket of its deepest variable, or at
        depth -1 if it has none. If there is no context variable, one with a single state stands in.
        """
        faces = _faces(len(scope))
        n_faces = len(faces.even_shares)
        sizes = [self._sizes[i] for i in context] or [1]
        depth_of = {i: depth for depth, i in enumerate(context)}

        waiting: list[list[tuple[set[int], _Input]]] = [[] for _ in range(len(sizes) + 1)]
        for term in self._terms:
            depths = {depth_of[i] for i in term.strides if i in depth_of}
            waiting[max(depths, default=-1)].append((depths, term))

        buckets: list[tuple[int, ...]] = []
        first_buckets: list[int] = []
        axes: list[int] = []
        inputs: list[tuple[int, int, int]] = []
        strides: list[int] = []
        n_bound_cells = 0
        for depth in range(len(sizes) - 1, -2, -1):
            first_buckets.append(len(buckets))
            mini_buckets = _partition(waiting[depth], sizes, _BUCKET_BOUNDS // n_faces)
            if depth < 0 and not mini_buckets:  # The search starts from the sum of the constants, even if that is 0.
                mini_buckets = [_MiniBucket()]

            for mini_bucket in mini_buckets:
                bucket_axes = sorted(mini_bucket.depths)
                variables = [context[axis] for axis in bucket_axes]
                n_cells = math.prod(sizes[axis] for axis in bucket_axes)
                message_start = n_bound_cells + n_cells
                depends_on_box = any(
                    source.depends_on_box or not source.strides.keys().isdisjoint(scope)
                    for source in mini_bucket.inputs
                )

                buckets.append((depth, depends_on_box, len(axes), len(inputs), n_bound_cells, message_start))
                axes += bucket_axes
                for source in mini_bucket.inputs:
                    inputs.append((source.kind, source.start, len(strides)))
                    strides += [source.strides.get(i, 0) for i in (*variables, *scope)]

                n_message_cells = n_cells
                if depth >= 0:
                    n_message_cells //= sizes[depth]
                    message = _Input(MESSAGE, message_start, self._strides(variables[:-1]), depends_on_box)
                    message_depths = set(bucket_axes[:-1])
                    waiting[max(message_depths, default=-1)].append((message_depths, message))
                n_bound_cells = message_start + n_message_cells
        # This only marks where the last mini-bucket ends.
        buckets.append((-1, False, len(axes), len(inputs), n_bound_cells, n_bound_cells))

        require_memory(
            _BYTES_PER_BOUND * n_bound_cells * n_faces, "The search for this XOR", "Ask about fewer variables"
        )
        *deepest_first, constants_bucket = first_buckets
        return MiniBuckets(
            sizes=np.array(sizes, dtype=np.intp),
            buckets=np.array(buckets, dtype=np.intp),
            at_depth=np.array([*reversed(deepest_first), constants_bucket], dtype=np.intp),
            axes=np.array(axes, dtype=np.intp),
            inputs=np.array(inputs, dtype=np.intp).reshape(-1, 3),
            strides=np.array(strides, dtype=np.intp),
            values=self._values,
            sides=faces.sides,
            halves=faces.halves,
            needed=self._least_margin * faces.even_shares - self._slack,
            bounds=np.empty((n_bound_cells, n_faces)),
        )


def _partition(bucket: list[tuple[set[int], _Input]], sizes: list[int], most_cells: int) -> list[_MiniBucket]:
    """Split one bucket's inputs, each with the depths of its variables, into mini-buckets by first-fit decreasing.

    An input joins a mini-bucket if it brings no new variable, or if the joint table has at most ``most_cells``.
    """
    mini_buckets: list[_MiniBucket] = []
    for depths, source in sorted(bucket, key=lambda pair: -len(pair[0])):
        for mini_bucket in mini_buckets:
            if depths <= mini_bucket.depths or math.prod(sizes[d] for d in depths | mini_bucket.depths) <= most_cells:
                break
        else:
            mini_bucket = _MiniBucket()
            mini_buckets.append(mini_bucket)
        mini_bucket.depths.update(depths)
        mini_bucket.inputs.append(source)
    return mini_buckets


def _new_path(plan: MiniBuckets) -> Path:
    """The state of a search that has yet to start its first box."""
    n_depths = len(plan.sizes)
    most_states = int(plan.sizes.max())
    return Path(
        counters=np.array([0, -1, 0, 0], dtype=np.intp),
        states=np.zeros(n_depths, dtype=np.intp),
        rooms=np.empty((n_depths + 1, most_states, len(plan.needed))),
        least_rooms=np.empty((n_depths + 1, most_states)),
        digits=np.zeros(n_depths, dtype=np.intp),
        corner_offsets=np.zeros(len(plan.sides), dtype=np.intp),
    )


@cache
def _faces(n_variables: int) -> _Faces:
    """The faces that are bounded in a box of this many variables. Each comes after the two halves that make it up."""
    marks = (0, 1, _FREE) if n_variables <= _MOST_FACE_VARIABLES else (0, 1)
    faces = sorted(product(marks, repeat=n_variables), key=lambda face: face.count(_FREE))
    places = {face: place for place, face in enumerate(faces)}
    n_corners = 2**n_variables

    halves = []
    for face in faces[n_corners:]:
        free = face.index(_FREE)
        halves.append([places[(*face[:free], side, *face[free + 1 :])] for side in (0, 1)])

    even_shares = np.array([0.5 if _FREE in face else face.count(0) % 2 == 0 for face in faces])
    sides = np.column_stack([faces[:n_corners], even_shares[:n_corners]]).astype(np.intp)
    return _Faces(sides, np.array(halves, dtype=np.intp).reshape(-1, 2), even_shares)
