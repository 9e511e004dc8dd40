"""The one place that chooses which method of inference answers a block of rows.

Elimination row by row visits only the cells of each row's missing values, at several times the junction tree's cost
per cell. A circuit is quicker than either on many rows, but takes a while to build. Costs are in
nanoseconds, as measured on pgmpy's networks; only their ratios matter.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from pgm_discrim.core.lookup import Layout, grid
from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.errors import TooLargeError
from pgm_discrim.inference.by_row.elimination import RowElimination
from pgm_discrim.inference.circuit.method import CircuitMethod, Circuits
from pgm_discrim.inference.mixture.component_tree import ComponentTree
from pgm_discrim.inference.ordering import Step, eliminate, elimination_cells
from pgm_discrim.inference.protocol import DRAW, DROP_EXACT, DROP_ROUNDED, MARGINALS, SCORE, Answer, Method, Query
from pgm_discrim.inference.summation import summed_to
from pgm_discrim.inference.tree.junction_tree import TREE_BYTES_PER_CELL, JunctionTree
from pgm_discrim.inference.tree.method import CELL_NANOSECONDS, TreeMethod, tree_supports
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import RowTooLargeError
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Mask, Scope

_BUILDING_CELL_NANOSECONDS = 100.0  # Building one cell of the tree.
_PLANNING_NANOSECONDS = 150_000.0  # Finding the tree's shape, per variable.
# A one-off query must be this slow, per variable, to look for a tree, which may not exist.
_ONE_OFF_NANOSECONDS = 20 * _PLANNING_NANOSECONDS
_LEAST_BILLED_ROWS = 8  # The tree's pass for one row costs as much as this many rows of a full batch.
_SMALL_TREE_CELLS = 2**13  # A tree with this many cells takes a few microseconds a row, which nothing beats by much.
_SMALL_TREE_CELLS_PER_TABLE = 64  # Nothing beats this many cells per table, which is the cost of slicing the table.
_ORDER_BUDGET_FACTOR = 2  # The search for an order gives up at this many times the cells that a tree may have.
# Where a circuit can win, elimination takes this many times its estimate, because of planning and slicing.
_ELIMINATION_OVERHEAD = 2.0
_MANY_DRAWS = 48  # This many draws of one row repay elimination's slower pass up, since its pass down is quicker.
_FEW_MARGINAL_ROWS = 256  # A marginal of up to this many rows is worked out row by row, unless the model is small.
_MARGINAL_BLOCK_ROWS = 2**14  # Rows of a marginal that are scored at once, which bounds its working memory.
_NEARLY_BLANK = 0.85  # With a larger share of cells missing, dropping barren nodes gains more than folding leaves.
_SAMPLED_ROWS = 6  # Rows of a block whose own cost is estimated.


def sampled_rows(evidence: Evidence) -> Evidence:
    """A few rows of a block, on which to estimate its cost."""
    step = max(1, math.ceil(len(evidence) / _SAMPLED_ROWS))
    return evidence if step == 1 else evidence.take(np.arange(0, len(evidence), step))


class MethodChoice:
    """Answers any query about the product of some tables. Each method is prepared only if and when it pays.

    Parameters
    ----------
    variables
        The predictors that the tables hold, if only the class's scores will be asked for. By default, all.
    specialised
        Makes a method that goes first for draws, marginals, and the scores that the tree could give; or None.
    layout
        The order of the tables' cells, for ``COUNTS``.
    plan
        False if the tree is known to be the slower way. It is then built only for a row that needs it.

    Attributes
    ----------
    built
        The junction tree, once there is one.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        domain: Domain,
        variables: Collection[int] | None = None,
        *,
        specialised: Callable[[], ComponentTree | None] = lambda: None,
        layout: Layout | None = None,
        plan: bool = True,
    ) -> None:
        self.tables = tables
        self.variables = range(domain.n_predictors) if variables is None else variables
        self.built: TreeMethod | None = None
        self._domain = domain
        self._specialised = specialised
        self._layout = layout
        self._class_only = variables is not None
        # No tree worth building has fewer cells. Each search that fails raises this bound, and so is not repeated.
        self._least_tree_cells = max((table.values.size for table in tables), default=1) if plan else math.inf

    def answer(
        self,
        query: Query,
        evidence: Evidence,
        rng: np.random.Generator | None = None,
        weights: Floats | None = None,
        tried: Sequence[Method] = (),
    ) -> Answer:
        """Answer by the quickest method that has not been ``tried``. Rows that it cannot answer go to the next."""
        method = self._quickest(query, evidence, tried)
        try:
            answer = method.answer(query, evidence, rng, weights)
        except RowTooLargeError as error:
            if self.built in tried or not tree_supports(query, evidence, self._domain.target):
                raise
            try:
                method = self.tree()  # The tree's order may be better than the row's own, as on a grid.
            except TooLargeError:
                raise error from None
            answer = method.answer(query, evidence, rng, weights)

        passed_on = np.isnan(answer.scores[0])
        if np.count_nonzero(passed_on) and not isinstance(method, RowElimination):
            retried = self.answer(query, evidence.where(passed_on), rng, tried=(*tried, method))
            _overwrite_rows(answer, passed_on, retried)
        return answer

    def draw_seeded(self, evidence: Evidence, seeds: Ints) -> Codes:
        """Joint draws of the missing values, in which each row's follows from its own seed, whatever the others are."""
        query = Query(DRAW, dropping=DROP_ROUNDED)
        specialised = self._specialised()
        if specialised is None:
            return self.by_row.answer(query, evidence, seeds).filled

        answer = specialised.answer(query, Evidence(evidence.codes), seeds)
        passed_on = np.isnan(answer.scores[0]) | evidence.needs_summing
        if passed_on.any():
            answer.filled[:, passed_on] = self.by_row.answer(query, evidence.where(passed_on), seeds[passed_on]).filled
        return answer.filled

    def log_marginal(self, scope: Scope, observed: Mapping[int, int], way_out: str) -> Floats:
        """ln p(scope, observed) up to a constant, with an axis for each variable of ``scope``."""
        if self.small or self._domain.cells(scope[:-1]) > _FEW_MARGINAL_ROWS:
            with contextlib.suppress(TooLargeError):
                return summed_to(self.tables, scope, observed, self._domain, way_out)
        return self._log_marginal_by_row(scope, observed)

    def _log_marginal_by_row(self, scope: Scope, observed: Mapping[int, int]) -> Floats:
        """``log_marginal`` from one row for each cell of all but the scope's last variable."""
        *leading, last = scope
        query = Query(SCORE, keep=last, dropping=DROP_EXACT)
        n_rows = self._domain.cells(leading)
        blocks = []
        for start in range(0, n_rows, _MARGINAL_BLOCK_ROWS):
            rows = Evidence.blank(len(self._domain), min(_MARGINAL_BLOCK_ROWS, n_rows - start))
            for i, code in observed.items():
                rows.codes[i] = code
            rows.codes[leading] = grid(self._domain.shape(leading), start, start + len(rows))
            blocks.append(self.by_row.answer(query, rows).scores.T)
        return np.vstack(blocks).reshape(self._domain.shape(scope))

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        """An estimate of the time for one of these rows, by the methods that do not depend on earlier calls."""
        method = self._clear_winner(query, evidence, ()) or self._elimination(query, evidence)
        return method.nanoseconds(query, evidence)

    def _clear_winner(self, query: Query, evidence: Evidence, tried: Sequence[Method]) -> Method | None:
        """The method that is the quickest for this query on any rows; or None if costs must be compared."""
        suits_tree = tree_supports(query, evidence, self._domain.target)
        suits_specialised = (query.task == SCORE and suits_tree) or (query.task in (DRAW, MARGINALS) and query.keep < 0)
        if suits_specialised and not evidence.potentials:
            specialised = self._specialised()
            if specialised is not None and specialised not in tried:
                return specialised

        if not suits_tree:
            return self._elimination(query, evidence)
        if tried and any(isinstance(method, TreeMethod | CircuitMethod) for method in tried):
            return self._elimination(query, evidence)
        return self.small

    def _quickest(self, query: Query, evidence: Evidence, tried: Sequence[Method]) -> Method:
        """The method that should answer these rows, of those that have not been ``tried``."""
        if query.task == DRAW:
            specialised = self._specialised()
            if specialised is not None and _has_long_runs(evidence.codes):
                tried = (*tried, specialised)
        winner = self._clear_winner(query, evidence, tried)
        if winner is not None:
            return winner
        if query.task == DRAW or not len(evidence):  # A draw's method must not vary.
            return self._elimination(query, evidence)
        return self._quickest_by_estimates(query, evidence)

    def _quickest_by_estimates(self, query: Query, evidence: Evidence) -> Method:
        """A circuit or the tree, if one beats elimination's estimated time on these rows; or else elimination."""
        elimination = self._elimination(query, evidence)
        n_rows = len(evidence)
        has_many_rows = n_rows > _SAMPLED_ROWS
        may_use_tree = self.built is not None or (has_many_rows and self._least_tree_cells != math.inf)
        may_use_circuit = query.task == SCORE and has_many_rows and len(self.variables) > 0 and not evidence.potentials
        if not may_use_tree and not may_use_circuit:
            return elimination

        time_to_beat = n_rows * elimination.nanoseconds(query, sampled_rows(evidence))
        if may_use_circuit:
            circuit = self._circuits.quicker_than(_ELIMINATION_OVERHEAD * time_to_beat / n_rows, query, evidence)
            if circuit is not None:
                return circuit

        if not may_use_tree:
            return elimination
        if query.one_off and self.built is None and time_to_beat < _ONE_OFF_NANOSECONDS * len(self.variables):
            return elimination
        return self.tree_quicker_than(time_to_beat, n_rows) or elimination

    def tree_quicker_than(self, nanoseconds: float, n_rows: int) -> TreeMethod | None:
        """The tree, if one pass for ``n_rows`` rows takes less than this time, with any planning and building."""
        time_per_cell = CELL_NANOSECONDS * max(n_rows, _LEAST_BILLED_ROWS)
        if self.built is not None:
            return self.built if self.built.tree.size * time_per_cell < nanoseconds else None
        time_after_planning = nanoseconds - _PLANNING_NANOSECONDS * len(self.variables)
        return self.tree_within(time_after_planning / (time_per_cell + _BUILDING_CELL_NANOSECONDS))

    def _elimination(self, query: Query, evidence: Evidence) -> RowElimination:
        """The elimination that suits these rows.

        One with folded leaves takes no potentials, and cannot drop the barren nodes that make up a nearly blank row.
        """
        if not self._class_only:
            return self.by_row
        may_drop = query.dropping == DROP_ROUNDED and len(evidence) > 0
        is_nearly_blank = may_drop and np.mean(evidence.codes < 0) > _NEARLY_BLANK
        return self._unfolded if evidence.potentials or is_nearly_blank else self.by_row

    @cached_property
    def _unfolded(self) -> RowElimination:
        return RowElimination(self.tables, self._domain)

    @cached_property
    def by_row(self) -> RowElimination:
        """Elimination row by row. Its leaves are folded if only the class's scores will be asked for."""
        return RowElimination(self.tables, self._domain, class_only=self._class_only)

    @cached_property
    def _circuits(self) -> Circuits:
        return Circuits(self.tables, self._domain, self.variables, cache(self._order))

    @cached_property
    def small(self) -> TreeMethod | None:
        """The tree, if it is so small that it is the quicker way for any rows."""
        return self.tree_within(max(_SMALL_TREE_CELLS, _SMALL_TREE_CELLS_PER_TABLE * len(self.tables)))

    def tree(self, steps: Sequence[Step] | None = None) -> TreeMethod:
        """The tree, however large it is. Raises ``TooLargeError`` if it does not fit in memory."""
        if self.built is None:
            projected = self._layout.scopes if self._layout else ()
            tree = JunctionTree(steps or self._order(), self._domain, projected)
            self.built = TreeMethod(tree, self.tables, self._layout)
        return self.built

    def tree_within(self, cells: float) -> TreeMethod | None:
        """The tree, if it has at most this many cells and fits in memory."""
        max_cells = min(cells, limits.current.memory / TREE_BYTES_PER_CELL)
        if max_cells < self._least_tree_cells:
            return None

        budget = _ORDER_BUDGET_FACTOR * max_cells
        steps = self._order(int(budget))
        n_cells = elimination_cells(steps, self._domain.sizes)
        if n_cells > max_cells:
            self._least_tree_cells = min(n_cells, budget)
            return None

        try:
            return self.tree(steps)
        except TooLargeError:
            self._least_tree_cells = math.inf
            return None

    def _order(self, budget: int | None = None) -> list[Step]:
        """An elimination order for the tree or a circuit. ``budget`` is the most cells that are of any use."""
        scopes = [joint_scope(table, self._domain) for table in self.tables]
        if budget is None:
            return eliminate(scopes, self._domain.sizes, self.variables)
        return eliminate(scopes, self._domain.sizes, self.variables, budget)


def _has_long_runs(codes: Codes) -> bool:
    """Whether runs of equal rows have a mean length of at least ``_MANY_DRAWS``."""
    differs_from_previous = (codes[:, 1:] != codes[:, :-1]).any(axis=0)
    n_runs = 1 + np.count_nonzero(differs_from_previous)
    return bool(codes.shape[1] >= _MANY_DRAWS * n_runs)


def _overwrite_rows(answer: Answer, rows: Mask, replacement: Answer) -> None:
    """Write the results of ``replacement`` into these rows of ``answer``."""
    for field in ("scores", "filled", "marginals"):
        results = getattr(answer, field)
        new_results = getattr(replacement, field)
        if results.size and new_results.size:
            results[:, rows] = new_results
