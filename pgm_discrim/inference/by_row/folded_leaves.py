"""Summing the class's leaves out in advance, for every way in which a row can observe or lack them.

A leaf is a predictor that only one table holds. Given an extra state for "missing", whose entries are the sum over
its other states, it is never a missing value. Leaves with the same parents then share one table and one code. In a
diagnostic network, where nearly every table holds the class, whole branches fold in the same way, so that a row costs
far fewer look-ups. It serves for the class's scores only.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table
from pgm_discrim.rows.domain import MAX_STATES, Domain
from pgm_discrim.support.arrays import Codes, Floats, Scope, logsumexp

_USUAL_CELLS = 2**14  # The most cells in a folded table. Larger ones fall out of the processor's cache.
_PATTERNS = 2**11  # With many classes a table may grow to this many cells per class, since a row reads one run of them.
_ALL_CELLS = 2**24  # The most cells in all the tables that grow so, taken together.
# With this share of its tables holding the class, barren missing values could cut off little of a network.
_DIAGNOSTIC_SHARE = 0.9


class _Join(NamedTuple):
    """The code of ``variable`` takes in that of ``absorbed``, which has ``n_codes`` values, as its last digit."""

    variable: int
    absorbed: int
    n_codes: int


class FoldedLeaves:
    """A model's ``tables`` and ``domain`` with its leaves folded, and ``recode`` for its rows.

    Each group's code takes the place of one of its variables. The others stay in the domain, but in no table.
    """

    def __init__(self, tables: Sequence[Table], domain: Domain) -> None:
        self._sizes = list(domain.sizes)
        self._n_classes = domain.n_classes
        cells_per_table = _ALL_CELLS // max(1, len(tables))
        self._max_cells = max(_USUAL_CELLS, min(_PATTERNS * domain.n_classes, cells_per_table))
        self._tables = dict(enumerate(tables))
        self._new_numbers = count(len(tables))
        self._holders = {i: set(numbers) for i, numbers in holders_of(table.scope for table in tables).items()}
        # A folded variable's code counts from 0 for "missing", and may stand for a group of variables.
        self._folded: set[int] = set()
        self._joins: list[_Join] = []

        if sum(table.has_class for table in tables) >= _DIAGNOSTIC_SHARE * len(tables):
            self._fold_branches()
            self._join_siblings()
            self._absorb_small_tables()
        else:
            self._fold_leaves()
            self._join_siblings()

        self.tables = list(self._tables.values())
        states = list(domain.states)
        for i in self._folded:
            states[i] = tuple(range(self._sizes[i]))
        self.domain = Domain(domain.variables, tuple(states))

    def recode(self, codes: Codes) -> Codes:
        """The rows with each group's code in place."""
        recoded = codes.copy() if self._folded else codes
        for i in self._folded:
            recoded[i] += 1
        for i, absorbed, n_codes in self._joins:
            recoded[i] = recoded[i] * n_codes + recoded[absorbed]
        return recoded

    def _fold_leaves(self) -> None:
        """Fold at most one leaf of each table, if it has no parents or shares them with another leaf.

        A lone leaf stays: dropping it as barren may free its parents, which is better.
        """
        leaf_of_table = {}
        for i, numbers in self._holders.items():
            if len(numbers) == 1 and self._can_fold(i):
                (t,) = numbers
                leaf_of_table[t] = i

        parents_of = {i: self._parents(i) for i in leaf_of_table.values()}
        n_siblings = Counter(parents_of.values())
        for i, parents in parents_of.items():
            if not parents or n_siblings[parents] > 1:
                self._fold(i)

    def _fold_branches(self) -> None:
        """Fold variables from the leaves inward, while that joins no new pair of parents and the tables stay small."""
        waiting = sorted(self._holders, key=lambda i: -len(self._holders[i]))
        while waiting:
            i = waiting.pop()
            if i not in self._folded and self._can_fold(i):
                waiting[:0] = self._parents(i)
                self._fold(i)

    def _scope(self, i: int) -> set[int]:
        """All variables of the tables that hold variable i."""
        return {j for t in self._holders[i] for j in self._tables[t].scope}

    def _parents(self, i: int) -> Scope:
        """The variables that share a table with variable i, and are not folded."""
        return tuple(sorted(self._scope(i) - self._folded - {i}))

    def _cells(self, scope: set[int]) -> int:
        """The cells of a table over these variables and the class."""
        return self._n_classes * math.prod(self._sizes[i] for i in scope)

    def _can_fold(self, i: int) -> bool:
        """Whether a variable's tables all hold the class, and can become one small table that joins no new parents."""
        tables = [self._tables[t] for t in self._holders[i]]
        scope = self._scope(i)
        if self._sizes[i] >= MAX_STATES or not all(table.has_class for table in tables):
            return False
        if len(tables) == 1 and not scope & self._folded:
            return True
        if self._cells(scope - {i}) * (self._sizes[i] + 1) > self._max_cells:
            return False
        return any(set(table.scope) >= scope - self._folded for table in tables)

    def _fold(self, i: int) -> None:
        """Replace the tables that hold a variable by one, in which its code also stands for those folded before."""
        groups = sorted(self._scope(i) & self._folded)
        parents = self._parents(i)
        values = self._take(self._holders[i], (i, *groups, *parents))
        when_missing = logsumexp(values, axis=0)
        self._sizes[i] += 1
        self._folded.add(i)
        self._put(i, groups, parents, np.concatenate([when_missing[None], values]))

    def _join_siblings(self) -> None:
        """Let groups with the same parents share a table, smallest first."""
        groups = [i for i in self._folded if self._holders[i]]
        growing_group: dict[Scope, int] = {}  # For each set of parents, the group that takes in the next.
        for i in sorted(groups, key=lambda i: self._sizes[i]):
            parents = self._parents(i)
            host = growing_group.setdefault(parents, i)
            if host != i and self._cells({host, i, *parents}) <= self._max_cells:
                values = self._take(self._holders[host] | self._holders[i], (host, i, *parents))
                self._put(host, [i], parents, values)
            else:
                growing_group[parents] = i

    def _absorb_small_tables(self) -> None:
        """Add each table of the class to the smallest other one that has all its variables."""
        for t, table in list(self._tables.items()):
            if not table.has_class:
                continue
            covering = set.intersection(*(self._holders[i] for i in table.scope)) if table.scope else set(self._tables)
            hosts = sorted(other for other in covering - {t} if self._tables[other].has_class)
            if hosts:
                host = min(hosts, key=lambda other: self._tables[other].values.size)
                scope = self._tables[host].scope
                self._tables[host] = Table(scope, self._tables[host].values + self._take({t}, scope))

    def _take(self, numbers: set[int], scope: Scope) -> Floats:
        """Remove some tables, and give their sum, with an axis for each variable of ``scope`` and for the class."""
        values = np.zeros((*(self._sizes[i] for i in scope), self._n_classes))
        for t in sorted(numbers):
            table = self._tables.pop(t)
            values += table.over(scope)
            for i in table.scope:
                self._holders[i].discard(t)
        return values

    def _put(self, i: int, absorbed: list[int], parents: Scope, values: Floats) -> None:
        """Add a table over ``i``, ``absorbed`` and ``parents``, with the axes of the first two as one code in ``i``."""
        for j in absorbed:
            self._joins.append(_Join(i, j, self._sizes[j]))
            self._sizes[i] *= self._sizes[j]
        remaining_shape = values.shape[1 + len(absorbed) :]
        number = next(self._new_numbers)
        self._tables[number] = Table((i, *parents), values.reshape(self._sizes[i], *remaining_shape))
        for j in (i, *parents):
            self._holders[j].add(number)
