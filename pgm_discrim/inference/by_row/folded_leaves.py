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

import numpy as np

from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table
from pgm_discrim.rows.domain import MAX_STATES, Domain
from pgm_discrim.support.arrays import Codes, Floats, Scope, logsumexp

_USUAL_CELLS = 2**14  # In a folded table. Larger ones fall out of the processor's cache.
_PATTERNS = 2**11  # With many classes a table may grow to this many cells per class, since a row reads one run of them.
_ALL_CELLS = 2**24  # Those larger tables, together.
_DIAGNOSTIC = (
    0.9  # With this share of its tables holding the class, barren missing values could cut off little of a network.
)


class FoldedLeaves:
    """A model's ``tables`` and ``domain`` with its leaves folded, and ``recode`` for its rows.

    Each group's code takes the place of one of its variables. The others stay in the domain, but in no table.
    """

    def __init__(self, tables: Sequence[Table], domain: Domain) -> None:
        self._sizes, self._n_classes = list(domain.sizes), domain.n_classes
        self._most_cells = max(_USUAL_CELLS, min(_PATTERNS * domain.n_classes, _ALL_CELLS // max(1, len(tables))))
        self._tables, self._numbers = dict(enumerate(tables)), count(len(tables))
        self._holders = {i: set(found) for i, found in holders_of(table.scope for table in tables).items()}
        self._folded: set[int] = set()  # Their codes count from 0 for "missing", and may stand for a group.
        self._joins: list[tuple[int, int, int]] = []  # A code takes in another, which has this many values.
        if sum(table.has_class for table in tables) >= _DIAGNOSTIC * len(tables):
            self._fold_branches()
            self._join_siblings()
            self._absorb_small_tables()
        else:
            self._fold_leaves()
            self._join_siblings()
        self.tables = list(self._tables.values())
        states = (tuple(range(self._sizes[i])) if i in self._folded else own for i, own in enumerate(domain.states))
        self.domain = Domain(domain.variables, tuple(states))

    def recode(self, codes: Codes) -> Codes:
        """The rows with each group's code in place."""
        folded = codes.copy() if self._folded else codes
        for i in self._folded:
            folded[i] += 1
        for i, other, size in self._joins:
            folded[i] = folded[i] * size + folded[other]
        return folded

    def _fold_leaves(self) -> None:
        """A lone leaf stays: dropping it as barren may free its parents, which is better."""
        leaves = {next(iter(found)): i for i, found in self._holders.items() if len(found) == 1 and self._can_fold(i)}
        parents = {i: self._parents(i) for i in leaves.values()}
        n_siblings = Counter(parents.values())
        for i, own in parents.items():
            if not own or n_siblings[own] > 1:
                self._fold(i)

    def _fold_branches(self) -> None:
        """Fold variables from the leaves inward, while that joins no new pair of parents and the tables stay small."""
        waiting = sorted(self._holders, key=lambda i: -len(self._holders[i]))
        while waiting:
            if (i := waiting.pop()) not in self._folded and self._can_fold(i):
                waiting[:0] = self._parents(i)
                self._fold(i)

    def _scope(self, i: int) -> set[int]:
        return {j for t in self._holders[i] for j in self._tables[t].scope}

    def _parents(self, i: int) -> Scope:
        return tuple(sorted(self._scope(i) - self._folded - {i}))

    def _cells(self, scope: set[int]) -> int:
        return self._n_classes * math.prod(self._sizes[i] for i in scope)

    def _can_fold(self, i: int) -> bool:
        tables, scope = [self._tables[t] for t in self._holders[i]], self._scope(i)
        if self._sizes[i] >= MAX_STATES or not all(table.has_class for table in tables):
            return False
        if len(tables) == 1 and not scope & self._folded:
            return True
        small = self._cells(scope - {i}) * (self._sizes[i] + 1) <= self._most_cells
        return small and any(set(table.scope) >= scope - self._folded for table in tables)

    def _fold(self, i: int) -> None:
        """Replace the tables that hold a variable by one, in which its code also stands for those folded before."""
        groups, parents = sorted(self._scope(i) & self._folded), self._parents(i)
        values = self._take(self._holders[i], (i, *groups, *parents))
        self._sizes[i] += 1
        self._folded.add(i)
        self._put(i, groups, parents, np.concatenate([logsumexp(values, axis=0)[None], values]))

    def _join_siblings(self) -> None:
        """Let groups with the same parents share a table, smallest first."""
        latest: dict[Scope, int] = {}
        for i in sorted((i for i in self._folded if self._holders[i]), key=lambda i: self._sizes[i]):
            parents = self._parents(i)
            first = latest.setdefault(parents, i)
            if first != i and self._cells({first, i, *parents}) <= self._most_cells:
                values = self._take(self._holders[first] | self._holders[i], (first, i, *parents))
                self._put(first, [i], parents, values)
            else:
                latest[parents] = i

    def _absorb_small_tables(self) -> None:
        """Add each table of the class to the smallest other one that has all its variables."""
        for t, table in list(self._tables.items()):
            if not table.has_class:
                continue
            hosts = set.intersection(*(self._holders[i] for i in table.scope)) if table.scope else set(self._tables)
            if hosts := {other for other in hosts - {t} if self._tables[other].has_class}:
                host = min(sorted(hosts), key=lambda other: self._tables[other].values.size)
                scope = self._tables[host].scope
                self._tables[host] = Table(scope, self._tables[host].values + self._take({t}, scope))

    def _take(self, numbers: set[int], scope: Scope) -> Floats:
        """Remove some tables, and return their sum over ``scope`` and the class."""
        values = np.zeros((*(self._sizes[i] for i in scope), self._n_classes))
        for t in sorted(numbers):
            table = self._tables.pop(t)
            values += table.over(scope)
            for i in table.scope:
                self._holders[i].discard(t)
        return values

    def _put(self, i: int, others: list[int], parents: Scope, values: Floats) -> None:
        """Add a table over ``i``, ``others`` and ``parents``, with the axes of the first two as one code in ``i``."""
        for other in others:
            self._joins.append((i, other, self._sizes[other]))
            self._sizes[i] *= self._sizes[other]
        number = next(self._numbers)
        self._tables[number] = Table((i, *parents), values.reshape(self._sizes[i], *values.shape[1 + len(others) :]))
        for j in (i, *parents):
            self._holders[j].add(number)
