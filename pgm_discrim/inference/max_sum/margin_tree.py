"""Max-sum: the largest margin of one class over another, over all ways to fill or change a row.

By Theorem 1 a margin is a sum of f's small terms, so its maximum takes one pass on f's own junction tree, however
wide the network's is. Tables without the class play no part.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from threading import Event
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import DecisionRule
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table
from pgm_discrim.inference.max_sum.cell_ranking import CellRanking
from pgm_discrim.inference.ordering import eliminate, elimination_cells
from pgm_discrim.inference.tree.junction_tree import JunctionTree, Shape
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, add_into
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.progress import current_bar
from pgm_discrim.support.threads import split_rows
from pgm_discrim.support.wording import amount

_TIE = 1e-13  # A margin of at most this share of the tables' size is a tie, which rounding has blurred.
_LEAST_TIE = 1e-300  # Keeps a tie's offset above zero when all tables are zero.
_CERTAIN_FACTOR = 8  # The margin ``certain`` is this many times all that could count against it.
# What each cell of the tree counts against the memory limit, for each class: room for four float64 copies.
_BYTES_PER_CELL = 32
_FLOAT_BYTES = 8
_MARGIN_NANOSECONDS = 1.0  # The counted work of one cell or link of the tree, for one rival and one number of changes.
_BLANKS_PER_PASS = 8  # Blanking this many cells of a row counts as one more pass over the tree.
_WORK_PER_CALL = 10**7  # Some milliseconds of work for one call of a kernel, so that Ctrl-C is seen.


class ClassPairs:
    """Pairs of classes, each a rival and the class that it must overtake, and how to count a margin.

    A class that a table rules out cannot win, whatever else holds. One that overtakes a class which is ruled out
    has the margin ``certain``, which is more than all finite terms together. ``offsets`` is added to each margin, so
    that the rival is chosen just where the sum is positive: it settles ties, and holds the threshold.
    """

    def __init__(self, function: CodedFunction, rivals: Any, holders: Any, rule: DecisionRule) -> None:
        self._rivals, self._holders = np.broadcast_arrays(np.atleast_1d(rivals), holders)
        size = function.finite_size
        finite_cut = abs(rule.cut) if math.isfinite(rule.cut) else 0.0
        # The other classes together outweigh the best one among them by at most this, so a threshold's test can be made
        # pairwise.
        slack = 0.0 if rule.threshold is None else math.log(len(rule.classes) - 1)
        self.certain = _CERTAIN_FACTOR * (size + finite_cut + slack + 1)

        tie = _TIE * size + _LEAST_TIE
        self.offsets: Floats = np.where(self._rivals > self._holders, -tie, tie)  # A tie goes to the earlier class.
        if rule.threshold is not None:
            # At a threshold of 1, a row that allows only the positive class goes to the first of the others.
            first_other_class = 1 if rule.positive == 0 else 0
            max_cuts = np.where(self._holders == first_other_class, np.inf, self.certain / 2)
            cuts = np.clip(rule.cut, -self.certain / 2, max_cuts) + tie
            self.offsets = np.where(self._rivals == rule.positive, -cuts, self.offsets)
            self.offsets = np.where(self._holders == rule.positive, cuts + slack, self.offsets)

    def margins(self, potentials: Floats) -> Floats:
        """Log-potentials with a last axis over the classes, as margins with a last axis over the pairs."""
        of_rivals = potentials[..., self._rivals]
        of_holders = potentials[..., self._holders]
        with np.errstate(invalid="ignore"):
            return np.where(of_rivals == -np.inf, -np.inf, np.minimum(of_rivals - of_holders, self.certain))


class MarginTree:
    """f's junction tree, with a pass that maximises margins. A decision is a class's position."""

    def __init__(self, function: CodedFunction) -> None:
        domain = function.domain
        steps = eliminate(function.layout.scopes, domain.sizes, function.layout.variables)
        n_cells = elimination_cells(steps, domain.sizes)
        subject = f"The junction tree of f's own terms, with {amount(n_cells)} cells,"
        require_memory(_BYTES_PER_CELL * n_cells * domain.n_classes, subject, "Use a function with fewer interactions")

        self._function = function
        self._tree = JunctionTree(steps, domain)
        self._ranking = CellRanking(function)
        self._potentials = _potentials_by_class(self._tree, function.tables)
        self._shape = _shape_of(self._tree)

    def against(self, decision: int | list[int], rule: DecisionRule, to: int | None = None) -> DecisionMargins:
        """The margins over a decision: of the class ``to``, or of every other class.

        Unless the rule is pairwise, a positive margin is needed for the decision to change, but may not be enough.
        """
        others = [k for k in range(self._function.domain.n_classes) if k != decision]
        class_pairs = ClassPairs(self._function, others if to is None else to, decision, rule)
        margins = np.ascontiguousarray(class_pairs.margins(self._potentials))
        margins[-1] += class_pairs.offsets
        return DecisionMargins(self._function, class_pairs, self._tree, self._shape, margins, self._ranking)


def _potentials_by_class(tree: JunctionTree, tables: Sequence[Table]) -> Floats:
    """The tables added into the tree's cliques, shaped (cells, classes).

    The class runs along the last axis and is in no clique, so the root has a single cell.
    """
    scopes = [*tree.cliques[:-1], ()]
    addends_by_clique: dict[int, list[Floats]] = {}
    for table in tables:
        b = tree.home(table.scope)
        addends_by_clique.setdefault(b, []).append(table.over(scopes[b]))

    first_cell = tree.wiring.first_cell
    root = len(scopes) - 1
    potentials = np.zeros((first_cell[root] + 1, tree.n_classes))
    for b, addends in addends_by_clique.items():
        cells = potentials[first_cell[b] : first_cell[b + 1]]
        add_into(cells.reshape(*tree.domain.shape(scopes[b]), -1), addends)
    return potentials


def _shape_of(tree: JunctionTree) -> Shape:
    """What the max-sum kernels need of a tree beyond its wiring."""
    domain = tree.domain
    axes_by_clique = []
    for clique in tree.cliques:
        separator = clique[:-1]
        axes_by_clique.append([(i, domain.cells(separator[a + 1 :])) for a, i in enumerate(separator)])
    axes, first_axis = _end_to_end(axes_by_clique)

    children, first_child = _end_to_end(tree.children)
    parent = np.full(len(tree.cliques), -1, dtype=np.intp)
    for b, clique_children in enumerate(tree.children):
        parent[clique_children] = b

    cliques_of = holders_of(tree.cliques[:-1])
    holders, first_holder = _end_to_end([sorted(cliques_of.get(i, ())) for i in range(len(domain))])
    sizes = np.array(domain.sizes, dtype=np.intp)
    return Shape(sizes, axes.reshape(-1, 2), first_axis, children, first_child, parent, holders, first_holder)


def _end_to_end(lists: Sequence[Sequence[Any]]) -> tuple[Ints, Ints]:
    """The lists joined in one array, and where each starts in it, with the total length last."""
    starts = np.cumsum([0, *map(len, lists)], dtype=np.intp)
    return np.array(list(chain.from_iterable(lists)), dtype=np.intp), starts


@dataclass(frozen=True)
class DecisionMargins:
    """Whether and how some rival can overtake one decision. In rows of codes, a missing value may take any state."""

    _function: CodedFunction
    _pairs: ClassPairs
    _tree: JunctionTree
    _shape: Shape
    _margins: Floats
    _ranking: CellRanking

    def largest(self, codes: Codes) -> Floats:
        """Each pair's largest margin, offset included, over the fillings of each row; shaped (pairs, rows)."""
        nothing_to_blank = np.zeros((codes.shape[1], 0), dtype=np.intp)
        largest, _ = self._shrink(codes, nothing_to_blank)
        return largest

    def settled(self, codes: Codes) -> Mask:
        """For each row, whether the decision stands under every filling of its missing values."""
        return np.asarray(~(self.largest(codes) > 0).any(axis=0))

    def reasons(self, codes: Codes) -> tuple[Mask, Mask]:
        """Which rows are settled, and for each of those a set of cells that settles it with none to spare.

        Cells are dropped one at a time while the rest suffice, the least helpful first, which gives short reasons.
        """
        orders = self._ranking.least_helpful_first(self._pairs.margins, codes)
        largest, shrunk_rows = self._shrink(codes, orders)
        settled = ~(largest > 0).any(axis=0)

        variables = list(self._function.layout.variables)
        in_reason = np.zeros((len(self._function.domain), codes.shape[1]), dtype=bool)
        in_reason[variables] = (shrunk_rows[:, variables].T >= 0) & settled
        return np.asarray(settled), in_reason

    def fewest_changes(self, row: Codes, free: Mask, budget: Budget) -> tuple[int, Codes | None]:
        """The fewest changes among the observed, ``free`` cells that can let a rival win, and a row with them made.

        The row is None if the budget or the memory ran out first, and the number is then a lower bound. The caller
        must know that some changes can let a rival win. ``settled`` tells that, given the row with the free cells
        blanked.
        """
        from pgm_discrim.inference.max_sum.kernels import fewest_changes

        free = np.ascontiguousarray(free)
        bytes_per_count = _FLOAT_BYTES * self._tree.n_entries * self._margins.shape[1]
        lower_bound = 0
        max_changes = 1
        while bytes_per_count * (max_changes + 1) <= limits.current.memory:
            changed = row.copy()
            budget.count(_MARGIN_NANOSECONDS * self._tree.work * self._margins.shape[1] * (max_changes + 1))
            n_changes = fewest_changes(self._tree.wiring, self._shape, self._margins, free, max_changes, changed)
            if n_changes >= 0:
                return n_changes, changed
            lower_bound = max_changes + 1
            max_changes *= 2
            if lower_bound > free.sum() or budget.is_spent:
                break
        return lower_bound, None

    def _shrink(self, codes: Codes, orders: Ints) -> tuple[Floats, Codes]:
        """Blank each settled row's cells in its order, while it stays settled.

        Gives the largest margins before any blanking, shaped (pairs, rows), and the rows after it, shaped (rows,
        variables).
        """
        from pgm_discrim.inference.max_sum.kernels import shrink

        rows = np.array(codes.T, order="C")
        n_pairs = self._margins.shape[1]
        largest = np.zeros((len(rows), n_pairs))
        work_per_row = self._tree.work * n_pairs * (1 + orders.shape[1] // _BLANKS_PER_PASS)
        rows_per_call = max(1, _WORK_PER_CALL // work_per_row)
        bar = current_bar()
        cancelled = Event()

        def task(start: int, stop: int) -> None:
            for first in range(start, stop, rows_per_call):
                if cancelled.is_set():
                    return
                block = slice(first, min(first + rows_per_call, stop))
                shrink(self._tree.wiring, self._shape, self._margins, rows[block], orders[block], largest[block])
                bar.advance(block.stop - first if orders.size else 0)

        split_rows(task, len(rows), work_per_row, cancel=cancelled.set)
        return largest.T, rows
