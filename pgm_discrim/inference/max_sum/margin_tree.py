"""Max-sum: the largest margin of one class over another, over all ways to fill or change a row.

By Theorem 1 a margin is a sum of f's small terms, so its maximum takes one pass on f's own junction tree, however
wide the network's is. Tables without the class play no part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.inference.max_sum.cell_ranking import CellRanking
from pgm_discrim.inference.ordering import eliminate
from pgm_discrim.inference.tree.junction_tree import JunctionTree, Shape, Wiring
from pgm_discrim.support import clock, limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, add_into
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows
from pgm_discrim.support.wording import amount

_TIE = 1e-13  # A margin of at most this share of the tables' size is a tie, which rounding has blurred.


def _packed(lists: Sequence[Sequence[Any]]) -> tuple[Ints, Ints]:
    starts = np.cumsum([0, *map(len, lists)], dtype=np.intp)
    return np.array([item for items in lists for item in items], dtype=np.intp), starts


class ClassPairs:
    """Pairs of classes, each a rival and the class that it must overtake, and how to count a margin.

    A class that a table rules out cannot win, whatever else holds. One that overtakes a class which is ruled out
    has the margin ``certain``, which is more than all finite terms together. ``offsets`` is added to each margin, so
    that the rival is chosen just where the sum is positive: it settles ties, and holds the threshold.
    """

    def __init__(self, function: CodedFunction, rivals: Any, holders: Any, rule: DecisionRule) -> None:
        self._rivals, self._holders = np.broadcast_arrays(np.atleast_1d(rivals), holders)
        size, cut = function.finite_size, rule.cut
        # The rest together outweigh the best of them by at most this, so a threshold's test can be made pairwise.
        slack = 0.0 if rule.threshold is None else math.log(len(rule.classes) - 1)
        self.certain = 8 * size + 8 * (abs(cut) if math.isfinite(cut) else 0.0) + 8 * slack + 8
        tie = _TIE * size + 1e-300
        self.offsets: Floats = np.where(self._rivals > self._holders, -tie, tie)
        if rule.threshold is not None:
            # At a threshold of 1, a row that allows only the positive class goes to the first of the others.
            most = np.where(self._holders == int(rule.positive == 0), np.inf, self.certain / 2)
            cuts = np.clip(cut, -self.certain / 2, most) + tie
            self.offsets = np.where(self._rivals == rule.positive, -cuts, self.offsets)
            self.offsets = np.where(self._holders == rule.positive, cuts + slack, self.offsets)

    def margins(self, potentials: Floats) -> Floats:
        """Log-potentials with a last axis over the classes, as margins with a last axis over the pairs."""
        ahead, behind = potentials[..., self._rivals], potentials[..., self._holders]
        with np.errstate(invalid="ignore"):
            return np.where(ahead == -np.inf, -np.inf, np.minimum(ahead - behind, self.certain))


class MarginTree:
    """f's junction tree, with a pass that maximises margins. A decision is a class's position."""

    def __init__(self, function: CodedFunction) -> None:
        domain, self._function = function.domain, function
        steps = eliminate(function.layout.scopes, domain.sizes, function.layout.variables)
        cells = sum(domain.cells((i, *rest)) for i, rest in steps)
        what = f"The junction tree of f's own terms, with {amount(cells)} cells,"
        require_memory(32 * cells * domain.n_classes, what, "Use a function with fewer interactions")
        self._tree = tree = JunctionTree(steps, domain)
        root, self._ranking = len(steps), CellRanking(function)
        homes: dict[int, list[Floats]] = {}
        for table in function.tables:
            b = tree.home(table.scope)
            homes.setdefault(b, []).append(table.over(tree.cliques[b] if b < root else ()))
        self._potentials = np.zeros((tree.wiring.cells[root] + 1, domain.n_classes))  # The root needs one cell.
        for b, parts in homes.items():
            place = self._potentials[tree.wiring.cells[b] : tree.wiring.cells[b + 1]]
            add_into(place.reshape(*domain.shape(tree.cliques[b] if b < root else ()), -1), parts)
        separators = [*(rest for _, rest in steps), ()]
        axes, first_axis = _packed([[(i, domain.cells(s[a + 1 :])) for a, i in enumerate(s)] for s in separators])
        holders, parent = holders_of(tree.cliques[:root]), np.full(root + 1, -1, dtype=np.intp)
        for b, children in enumerate(tree.below):
            parent[children] = b
        holding = _packed([sorted(holders.get(i, ())) for i in range(len(domain))])
        sizes = np.array(domain.sizes, dtype=np.intp)
        self._shape = Shape(sizes, axes.reshape(-1, 2), first_axis, *_packed(tree.below), parent, *holding)

    def against(self, decision: int | list[int], rule: DecisionRule, to: int | None = None) -> DecisionMargins:
        """The margins over a decision: of the class ``to``, or of every other class.

        Unless the rule is pairwise, a positive one is needed for the decision to change, but may not be enough.
        """
        others = [k for k in range(self._function.domain.n_classes) if k != decision]
        class_pairs = ClassPairs(self._function, others if to is None else to, decision, rule)
        margins = np.ascontiguousarray(class_pairs.margins(self._potentials))
        margins[-1] += class_pairs.offsets
        return DecisionMargins(
            self._function, class_pairs, self._tree, (self._tree.wiring, self._shape, margins), self._ranking
        )


@dataclass(frozen=True)
class DecisionMargins:
    """Whether and how some rival can overtake one decision. In rows of codes, a missing value may take any state."""

    _function: CodedFunction
    _pairs: ClassPairs
    _tree: JunctionTree
    _arrays: tuple[Wiring, Shape, Floats]
    _ranking: CellRanking

    def largest(self, codes: Codes) -> Floats:
        """Each pair's largest margin, offset included, over the fillings of each row; shaped (pairs, rows)."""
        return self._shrink(codes, np.zeros((codes.shape[1], 0), dtype=np.intp))[0]

    def settled(self, codes: Codes) -> Mask:
        """For each row, whether the decision stands under every filling of its missing values."""
        return np.asarray(~(self.largest(codes) > 0).any(axis=0))

    def reasons(self, codes: Codes) -> tuple[Mask, Mask]:
        """``settled``, and for each settled row a set of cells that settles it with none to spare.

        Cells are dropped one at a time while the rest suffice, the least helpful first, which gives short reasons.
        """
        variables, domain = list(self._function.layout.variables), self._function.domain
        largest, left = self._shrink(codes, self._ranking.least_helpful_first(self._pairs.margins, codes))
        settled, cells = ~(largest > 0).any(axis=0), np.zeros((len(domain), codes.shape[1]), dtype=bool)
        cells[variables] = (left[:, variables].T >= 0) & settled
        return np.asarray(settled), cells

    def fewest_changes(self, row: Codes, free: Mask, deadline: float) -> tuple[int, Codes | None]:
        """A least number of changes among the observed, ``free`` cells that can let a rival win, and such a row.

        The row is None if the deadline or the memory limit came first: the number is then a lower bound. Some
        number must do, which ``settled`` tells for the row with those cells blanked.
        """
        from pgm_discrim.inference.max_sum.kernels import fewest_changes

        least, most = 0, 1
        while 8 * self._tree.n_entries * (most + 1) * self._arrays[2].shape[1] <= limits.current.memory:
            changed = row.copy()
            if (found := fewest_changes(*self._arrays, np.ascontiguousarray(free), most, changed)) >= 0:
                return found, changed
            least, most = most + 1, 2 * most
            if least > free.sum() or clock.now() > deadline:
                break
        return least, None

    def _shrink(self, codes: Codes, orders: Ints) -> tuple[Floats, Codes]:
        from pgm_discrim.inference.max_sum.kernels import shrink

        rows, cancelled = np.array(codes.T, order="C"), Event()
        largest = np.zeros((len(rows), self._arrays[2].shape[1]))
        work = self._tree.work * self._arrays[2].shape[1] * (1 + orders.shape[1] // 8)
        step, bar = max(1, 10**7 // work), current_bar()  # Some milliseconds a call, so that Ctrl-C is seen.

        def task(start: int, stop: int) -> None:
            for first in range(start, stop, step):
                if not cancelled.is_set():
                    part = slice(first, min(first + step, stop))
                    shrink(*self._arrays, rows[part], orders[part], largest[part])
                    bar.advance((part.stop - first) * bool(orders.size))

        split_rows(task, len(rows), work, cancel=cancelled.set)
        return largest.T, rows
