"""Many rows' scores in NumPy. They are the kernel's, but for rounding and a constant in each row.

This is bucket elimination in one order for all rows. A message depends only on the findings that went into it. So it is
worked out once for each of its *versions*, which are the combinations of those findings that occur. The subsets of one
row's findings, which Shapley values need, give most messages only a few.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.table import arranged
from pgm_discrim.inference.by_row.workspace import CELL_BYTES, Workspace
from pgm_discrim.inference.ordering import eliminate, elimination_turns, first_bucket
from pgm_discrim.inference.potentials import StateWeights
from pgm_discrim.inference.protocol import Query
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope, first_of_each, log
from pgm_discrim.support.limits import require_memory

_CELL_SECONDS = 4e-9  # One cell of a bucket's product, with its share of the sum, as measured on pathfinder.
_CELLS_AT_ONCE = 2**16  # Versions are worked out in batches that stay in the processor's second cache.
_WORKING_COPIES = 3  # Multiplying a bucket out holds the product so far, the next factor, and their product.
_VERSION = -1  # The axis of versions, as a variable of a scope.


@dataclass
class _Factor:
    """A table, a variable's findings or a message.

    Attributes
    ----------
    examples
        For each version, a row that has it.
    versions
        The cells, with an axis for the versions and one for each variable of ``scope``. A message gets them late.
    """

    scope: Scope
    examples: Ints
    version_of_row: Ints
    versions: Floats

    def over(self, scope: Scope) -> Floats:
        """The versions, arranged to broadcast against those of a factor over ``scope``."""
        return np.asarray(arranged(self.versions, (_VERSION, *self.scope), (_VERSION, *scope)))


class _Bucket(NamedTuple):
    """The factors that hold a variable when its turn comes, and the message that summing it out leaves."""

    variable: int
    factors: list[_Factor]
    message: _Factor


class SharedMessages:
    """The plan for some rows' scores of ``query.keep``. ``work`` has the model's tables as probabilities.

    Planning raises ``TooLargeError`` if the work would pass the memory limit.

    Attributes
    ----------
    seconds
        About how long ``scores`` takes.
    """

    def __init__(self, work: Workspace, query: Query, codes: Codes, weights: StateWeights) -> None:
        self._work = work
        self._sizes = work.variables["size"]
        self._keep = query.keep
        self._codes = codes.copy()
        self._codes[query.keep] = -1
        self._vector_indices = weights.vector_indices if weights.vector_indices.size else np.full(codes.shape, -1)
        self._vector_logs = weights.logs
        self.seconds = 0.0
        self._n_cells = 0.0

        is_dropped = self._dropped_tables(query.dropping)
        factors = [self._sliced(t, is_dropped[t]) for t in np.flatnonzero(~is_dropped.all(axis=1)).tolist()]
        gaps = {i for factor in factors for i in factor.scope} - {query.keep}
        factors += [self._findings(i) for i in (*sorted(gaps), query.keep)]

        steps = eliminate((factor.scope for factor in factors), self._sizes.tolist(), gaps)
        turns = elimination_turns(steps)
        filed: list[list[_Factor]] = [[] for _ in range(len(steps) + 1)]  # The last list is for ``keep`` alone.
        for factor in factors:
            filed[first_bucket(factor.scope, turns)].append(factor)
        self._buckets: deque[_Bucket] = deque()
        for bucket_factors, (i, separator) in zip(filed, steps, strict=False):
            bucket = self._planned(i, bucket_factors, separator)
            self._buckets.append(bucket)
            filed[first_bucket(separator, turns)].append(bucket.message)
        self._last_factors = filed[-1]

    def scores(self) -> Floats:
        """The scores, shaped (states, rows)."""
        while self._buckets:  # A message is let go with the bucket that took it in.
            self._fill_message(self._buckets.popleft())
        scores = np.zeros((self._codes.shape[1], self._sizes[self._keep]))
        for factor in self._last_factors:
            scores += log(factor.over((self._keep,)))[factor.version_of_row]
        return scores.T

    def _reserve(self, n_cells: float, n_passing: float = 0.0) -> None:
        """Count cells that will be held, beside ``n_passing`` that are soon let go, against the memory limit."""
        self._n_cells += n_cells
        require_memory(int(CELL_BYTES * (self._n_cells + n_passing)), "The rows' messages", "")

    def _axes(self, t: int) -> Any:
        table = self._work.tables[t]
        return self._work.axes[table["first_axis"] : table["stop_axis"]]

    def _dropped_tables(self, dropping: int) -> Mask:
        """Which tables each row drops with a barren node, as ``drop_barren`` finds them. Shaped (tables, rows)."""
        may_be_barren = (self._codes < 0) & (self._vector_indices < 0)
        may_be_barren[self._keep] = False
        n_rows = self._codes.shape[1]
        n_holders = self._work.variables["holders_stop"] - self._work.variables["holders_start"]
        degrees = np.repeat(n_holders[:, None], n_rows, axis=1)
        is_dropped = np.zeros((len(self._work.tables), n_rows), dtype=bool)

        waiting = set(range(len(is_dropped)))
        while waiting:
            t = waiting.pop()
            axes = self._axes(t)
            droppable = axes["variable"][axes["droppable"] <= dropping]
            has_barren = (may_be_barren[droppable] & (degrees[droppable] == 1)).any(axis=0)
            is_newly_dropped = has_barren & ~is_dropped[t]
            is_dropped[t] |= is_newly_dropped
            degrees[axes["variable"]] -= is_newly_dropped
            for i in axes["variable"]:
                if (is_newly_dropped & (degrees[i] == 1)).any():
                    variable = self._work.variables[i]
                    waiting.update(self._work.holders[variable["holders_start"] : variable["holders_stop"]].tolist())
        return is_dropped

    def _sliced(self, t: int, is_dropped: Mask) -> _Factor:
        """A table, fixed at the variables that all rows observe. Its cells are 1 for the rows that drop it."""
        variables = self._axes(t)["variable"]
        shape = self._sizes[variables]
        cells = self._work.values[self._work.tables[t]["base"] :][: shape.prod()].reshape(shape)
        is_fixed = (self._codes[variables] >= 0).all(axis=1)
        fixed_codes = self._codes[variables[is_fixed]]
        examples, version_of_row = first_of_each(np.vstack([fixed_codes, is_dropped]))

        fixed_first = cells.transpose(np.argsort(~is_fixed, kind="stable"))
        copies = np.broadcast_to(fixed_first, (len(examples), *fixed_first.shape))
        versions = copies[(np.arange(len(examples)), *fixed_codes[:, examples])]
        versions[is_dropped[examples]] = 1.0
        return _Factor(tuple(variables[~is_fixed].tolist()), examples, version_of_row, versions)

    def _findings(self, i: int) -> _Factor:
        """The weights that each row's finding, certain or not, gives the states of variable i."""
        examples, version_of_row = first_of_each(np.vstack([self._codes[i], self._vector_indices[i]]))
        self._reserve(len(examples) * self._sizes[i])
        versions = np.ones((len(examples), self._sizes[i]))
        for weights, row in zip(versions, examples, strict=True):
            if self._codes[i, row] >= 0:
                weights[:] = np.arange(len(weights)) == self._codes[i, row]
            elif self._vector_indices[i, row] >= 0:
                weights[:] = np.exp(self._vector_logs[self._vector_indices[i, row], : len(weights)])
        return _Factor((i,), examples, version_of_row, versions)

    def _planned(self, i: int, factors: list[_Factor], separator: Scope) -> _Bucket:
        """Variable i's bucket, with a message whose cells are counted but not yet worked out."""
        examples, version_of_row = first_of_each(np.array([factor.version_of_row for factor in factors]))
        version_cells = self._sizes[list(separator)].prod(dtype=float)
        product_cells = version_cells * self._sizes[i]
        self._reserve(len(examples) * version_cells, n_passing=_WORKING_COPIES * product_cells)
        self.seconds += _CELL_SECONDS * len(examples) * product_cells
        return _Bucket(i, factors, _Factor(separator, examples, version_of_row, np.empty(0)))

    def _fill_message(self, bucket: _Bucket) -> None:
        """Work out a message's versions. Each is divided by its largest cell, which changes only a row's constant."""
        message = bucket.message
        scope = (bucket.variable, *message.scope)
        smallest_first = sorted(bucket.factors, key=lambda factor: len(factor.scope))
        operands = [(factor.over(scope), factor.version_of_row) for factor in smallest_first]
        message.versions = np.empty((len(message.examples), *self._sizes[list(message.scope)]))

        batch_size = max(1, _CELLS_AT_ONCE // self._sizes[list(scope)].prod())
        for start in range(0, len(message.examples), batch_size):
            rows = message.examples[start : start + batch_size]
            product = reduce(np.multiply, (versions[version_of_row[rows]] for versions, version_of_row in operands))
            sums = product.sum(axis=1)
            peaks = sums.max(axis=tuple(range(1, sums.ndim)), keepdims=True)
            message.versions[start : start + batch_size] = sums / np.where(peaks > 0, peaks, 1.0)
