"""The changes to a network's CPDs that leave its discrimination function as it is.

In logarithms they are linear. A table may gain any function of its predictors, and two tables may *transfer* any
function of the variables that they share, the class included: one gains what the other loses. Every sum of such moves
keeps f exactly. What is hard is that each column must still sum to 1.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import cell_positions
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import arranged
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.support.arrays import Floats, Mask, Scope


class KeptFunction:
    """Which CPDs f ties together, and how they may move.

    Parameters
    ----------
    latents
        Variables that f sums out. Their joint distribution with the class, given the others, is kept too.
    frozen
        CPDs that may not change. They are neither tied nor free.

    Attributes
    ----------
    holding, tied
        The CPDs that hold the class, or are linked to one that does through latent variables; and those of them that
        are not frozen. The others are free.
    homes
        For a tied CPD, an earlier one that holds all its parents, if there is one. Its columns' sums can go there.
    unsolved
        The tied CPDs whose sums cannot be moved away so: the children of V-structures.
    feeding
        Those, and the CPDs whose sums end up in one of them.
    """

    def __init__(self, cpds: CpdLayout, latents: Collection[int] = (), frozen: Collection[int] = ()) -> None:
        self.cpds, self._pinned = cpds, {cpds.domain.target, *latents}
        holders = holders_of(cpds.scopes)
        reached, pending = set(), [cpds.domain.target]
        while pending:
            reached.add(i := pending.pop())
            pending += {j for t in holders[i] for j in cpds.scopes[t] if j in self._pinned} - reached
        self.holding = sorted({t for i in reached for t in holders[i]})
        self.tied, self.frozen = [t for t in self.holding if t not in frozen], frozen
        self._holders = {i: held.intersection(self.tied) for i, held in holders.items()}
        self.homes: dict[int, int] = {}
        self.unsolved: list[int] = []
        for t in self.tied:
            parents = cpds.scopes[t][:-1]
            if self._pinned.isdisjoint(parents):
                continue  # Its sums depend on predictors alone, so dividing by them is a move.
            home = self.first_holder(parents)
            if home is not None and home < t:
                self.homes[t] = home
            else:
                self.unsolved.append(t)
        self.feeding = set(self.unsolved)
        for t, home in self.homes.items():
            if home in self.feeding:
                self.feeding.add(t)

    def first_holder(self, scope: Scope) -> int | None:
        """The earliest tied CPD that has all these variables."""
        return min(set.intersection(*sorted((self._holders[i] for i in scope), key=len)), default=None)

    def reachable(self, logs: Floats) -> Mask:
        """The cells of tied CPDs, less the columns whose parents are ruled out by a zero in an earlier tied CPD.

        Such a column has no effect on f, and nothing constrains it.
        """
        scopes, reachable = self.cpds.scopes, self.cpds.cells(self.tied)
        marks, values = self.cpds.views(reachable), self.cpds.views(logs)
        possible: dict[int, Mask] = {}
        for t in self.tied:
            parents = scopes[t][:-1]
            for s in possible.keys() & {s for i in parents for s in self._holders[i]}:
                others = tuple(axis for axis, i in enumerate(scopes[s]) if i not in parents)
                marks[t] &= arranged(possible[s].any(axis=others), [i for i in scopes[s] if i in parents], scopes[t])
            if not (own := marks[t] & (values[t] > -np.inf)).all():
                possible[t] = own
        return reachable

    def moves(self, tables: Collection[int]) -> Any:
        """A sparse matrix with a row per cell, and a column for each move that these CPDs start."""
        from scipy.sparse import csr_array

        domain, layout = self.cpds.domain, self.cpds.layout
        none = np.zeros(0, dtype=np.intp)
        rows, columns, signs, n_moves = [none], [none], [np.zeros(0)], 0
        for scope, moved in (move for t in sorted(tables) for move in self._moves_of(t)):
            for t, sign in zip(moved, (1.0, -1.0), strict=False):
                rows.append(np.arange(layout.offsets[t], layout.offsets[t + 1]))
                columns.append(n_moves + cell_positions(scope, domain.shape(scope), layout.scopes[t], layout.shapes[t]))
                signs.append(np.full(len(rows[-1]), sign))
            n_moves += domain.cells(scope)
        return csr_array(
            (np.concatenate(signs), (np.concatenate(rows), np.concatenate(columns))), (layout.size, n_moves)
        )

    def _moves_of(self, t: int) -> Iterator[tuple[Scope, tuple[int, ...]]]:
        """The variables of each function that a CPD can gain, with that CPD and any earlier one that loses it.

        It needs a transfer only for each largest set of variables that it shares with an earlier CPD. Outside
        ``feeding`` it needs none, since moving its sums to its home is that transfer.
        """
        scopes = self.cpds.scopes
        yield tuple(i for i in scopes[t] if i not in self._pinned), (t,)
        if t in self.feeding:
            earlier = sorted({s for i in scopes[t] for s in self._holders[i] if s < t})
            shared = {frozenset(scopes[t]).intersection(scopes[s]): s for s in earlier}
            for variables, s in shared.items():
                if variables & self._pinned and not any(variables < other for other in shared):
                    yield tuple(sorted(variables)), (t, s)
