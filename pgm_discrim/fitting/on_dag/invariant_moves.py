"""The changes to a network's CPDs that leave its discrimination function as it is.

In logarithms they are linear. A table may gain any function of its predictors, and two tables may *transfer* any
function of the variables that they share, the class included: one gains what the other loses. Every sum of such moves
keeps f exactly. What is hard is that each column must still sum to 1.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.lookup import cell_positions
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import arranged
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.support.arrays import Floats, Mask, Scope


class _InvariantMove(NamedTuple):
    """Any function of the variables in ``scope``, which one CPD gains. In a transfer, an earlier CPD loses it."""

    scope: Scope
    gainer: int
    loser: int | None = None


class KeptFunction:
    """Which CPDs f ties together, and how they may move. A CPD goes by its place in ``cpds.scopes``.

    Parameters
    ----------
    latents
        Variables that f sums out. Their joint distribution with the class, given the others, is kept too.
    frozen
        CPDs that may not change. They are neither tied nor free.

    Attributes
    ----------
    holding
        The CPDs that hold the class, or are linked to one that does through latent variables.
    tied
        The CPDs in ``holding`` that are not frozen. A CPD that is neither tied nor frozen is *free*.
    homes
        For a tied CPD, an earlier one that holds all its parents, if there is one. Its columns' sums can go there.
    unsolved
        The tied CPDs whose sums cannot be moved away so: the children of V-structures.
    feeding
        The unsolved CPDs, and the CPDs whose sums end up in one of them.
    """

    def __init__(self, cpds: CpdLayout, latents: Collection[int] = (), frozen: Collection[int] = ()) -> None:
        self.cpds = cpds
        self.frozen = frozen
        self._class_and_latents = {cpds.domain.target, *latents}

        holders = holders_of(cpds.scopes)
        self.holding = self._linked_to_class(holders)
        self.tied = [t for t in self.holding if t not in frozen]
        self._tied_holders = {i: tables.intersection(self.tied) for i, tables in holders.items()}

        self.homes: dict[int, int] = {}
        self.unsolved: list[int] = []
        for t in self.tied:
            parents = cpds.scopes[t][:-1]
            if self._class_and_latents.isdisjoint(parents):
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

    def _linked_to_class(self, holders: Mapping[int, set[int]]) -> list[int]:
        """The CPDs that hold the class or a latent variable that is linked to it. ``holders`` has each variable's."""
        reached = set()
        pending = [self.cpds.domain.target]
        while pending:
            variable = pending.pop()
            reached.add(variable)
            neighbours = {i for t in holders[variable] for i in self.cpds.scopes[t]}
            pending += (neighbours & self._class_and_latents) - reached
        return sorted({t for variable in reached for t in holders[variable]})

    def first_holder(self, scope: Scope) -> int | None:
        """The earliest tied CPD that has all these variables."""
        holder_sets = sorted((self._tied_holders[i] for i in scope), key=len)
        return min(set.intersection(*holder_sets), default=None)

    def _tied_with_any(self, variables: Scope) -> set[int]:
        """The tied CPDs that have at least one of these variables."""
        return {t for i in variables for t in self._tied_holders[i]}

    def reachable(self, logs: Floats) -> Mask:
        """The cells of tied CPDs, less the columns whose parents are ruled out by a zero in an earlier tied CPD.

        Such a column has no effect on f, and nothing constrains it.
        """
        scopes = self.cpds.scopes
        reachable = self.cpds.cells(self.tied)
        reachable_tables = self.cpds.views(reachable)
        log_tables = self.cpds.views(logs)
        possible_cells: dict[int, Mask] = {}  # For each CPD so far that rules anything out.
        for t in self.tied:
            parents = scopes[t][:-1]
            for earlier in possible_cells.keys() & self._tied_with_any(parents):
                shared = [i for i in scopes[earlier] if i in parents]
                other_axes = tuple(axis for axis, i in enumerate(scopes[earlier]) if i not in parents)
                possible_states = possible_cells[earlier].any(axis=other_axes)
                reachable_tables[t] &= arranged(possible_states, shared, scopes[t])
            is_possible = reachable_tables[t] & (log_tables[t] > -np.inf)
            if not is_possible.all():
                possible_cells[t] = is_possible
        return reachable

    def moves(self, tables: Collection[int]) -> Any:
        """A sparse matrix with a row per cell, and a column for each move that these CPDs start.

        A function of some variables makes one move for each combination of their states.
        """
        from scipy.sparse import csr_array

        domain = self.cpds.domain
        layout = self.cpds.layout
        rows = [np.zeros(0, dtype=np.intp)]
        columns = [np.zeros(0, dtype=np.intp)]
        signs = [np.zeros(0)]
        n_moves = 0
        all_moves = [move for t in sorted(tables) for move in self._moves_of(t)]
        for scope, gainer, loser in all_moves:
            for t, sign in ((gainer, 1.0), (loser, -1.0)):
                if t is None:
                    continue
                cells = np.arange(layout.offsets[t], layout.offsets[t + 1])
                move_of_cell = cell_positions(scope, domain.shape(scope), layout.scopes[t], layout.shapes[t])
                rows.append(cells)
                columns.append(n_moves + move_of_cell)
                signs.append(np.full(len(cells), sign))
            n_moves += domain.cells(scope)
        places = (np.concatenate(rows), np.concatenate(columns))
        return csr_array((np.concatenate(signs), places), (layout.size, n_moves))

    def _moves_of(self, t: int) -> Iterator[_InvariantMove]:
        """The functions that one CPD can gain.

        It needs a transfer only for each largest set of variables that it shares with an earlier CPD. Outside
        ``feeding`` it needs none, since moving its sums to its home is that transfer.
        """
        scopes = self.cpds.scopes
        predictors = tuple(i for i in scopes[t] if i not in self._class_and_latents)
        yield _InvariantMove(predictors, gainer=t)
        if t not in self.feeding:
            return

        earlier_tables = sorted(other for other in self._tied_with_any(scopes[t]) if other < t)
        losers = {frozenset(scopes[t]).intersection(scopes[earlier]): earlier for earlier in earlier_tables}
        for shared, loser in losers.items():
            if shared & self._class_and_latents and not any(shared < other for other in losers):
                yield _InvariantMove(tuple(sorted(shared)), gainer=t, loser=loser)
