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
from pgm_discrim.inference.ordering import Step, eliminate
from pgm_discrim.inference.protocol import DRAW, DROP_EXACT, DROP_ROUNDED, MARGINALS, SCORE, Answer, Method, Query
from pgm_discrim.inference.summation import summed_to
from pgm_discrim.inference.tree.junction_tree import JunctionTree
from pgm_discrim.inference.tree.method import CELL_NANOSECONDS, TreeMethod, tree_supports
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import RowTooLargeError
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support import limits
from pgm_discrim.support.arrays import Codes, Floats, Ints, Scope

_BUILDING_CELL = 100.0  # Building one cell of the tree.
_PLANNING_VARIABLE = 150_000.0  # Finding the tree's shape, per variable.
_PLANNING_ONCE = 20 * _PLANNING_VARIABLE  # A one-off query must be this slow to look for a tree, which may not exist.
_LANES_WORTH = 8  # The tree's pass for one row costs as much as this many rows of a full batch.
_SMALL_TREE = 2**13  # A tree with this many cells takes a few microseconds a row, which nothing else beats by much.
_SMALL_TREE_PER_TABLE = 64  # Nor does anything beat this many cells per table, the cost of slicing it.
_UNCOUNTED = 2.0  # Where a circuit can win, elimination takes this many times its estimate, in planning and slicing.
_LONG_RUN = 48  # So many draws of one row repay elimination's slower pass up, since its pass down is quicker.
_FEW_MARGINAL_ROWS = 256  # A marginal of up to this many rows is worked out row by row, unless the model is small.
_MARGINAL_BLOCK = 2**14  # Rows of a marginal that are scored at once, which bounds its working memory.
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
        self.tables, self._domain, self._specialised, self._layout = tables, domain, specialised, layout
        self.variables = range(domain.n_predictors) if variables is None else variables
        self.built: TreeMethod | None = None
        self._class_only = variables is not None
        # No tree worth building has fewer cells.
        self._least = max((table.values.size for table in tables), default=1) if plan else math.inf

    def answer(
        self,
        query: Query,
        evidence: Evidence,
        rng: np.random.Generator | None = None,
        weights: Floats | None = None,
        passed: Sequence[Method] = (),
    ) -> Answer:
        """``Method.answer`` by the quickest method but those ``passed``. Rows that it cannot answer go to the next."""
        method = self._quickest(query, evidence, passed)
        try:
            answer = method.answer(query, evidence, rng, weights)
        except RowTooLargeError as error:
            if self.built in passed or not tree_supports(query, evidence, self._domain.target):
                raise
            try:
                method = self.tree()  # Its order may be better than the row's own, as on a grid.
            except TooLargeError:
                raise error from None
            answer = method.answer(query, evidence, rng, weights)
        if np.count_nonzero(again := np.isnan(answer.scores[0])) and not isinstance(method, RowElimination):
            others = self.answer(query, evidence.where(again), rng, passed=(*passed, method))
            for part in ("scores", "filled", "marginals"):
                own, other = getattr(answer, part), getattr(others, part)
                if own.size and other.size:
                    own[:, again] = other
        return answer

    def draw_seeded(self, evidence: Evidence, seeds: Ints) -> Codes:
        """Joint draws of the missing values, in which each row's follows from its own seed, whatever the others are."""
        query = Query(DRAW, dropping=DROP_ROUNDED)
        special = self._specialised()
        if special is None:
            return self.by_row.answer(query, evidence, seeds).filled
        answer = special.answer(query, Evidence(evidence.codes), seeds)
        again = np.isnan(answer.scores[0]) | evidence.needs_summing
        if again.any():
            answer.filled[:, again] = self.by_row.answer(query, evidence.where(again), seeds[again]).filled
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
        parts = []
        for start in range(0, n_rows, _MARGINAL_BLOCK):
            rows = Evidence.blank(len(self._domain), min(_MARGINAL_BLOCK, n_rows - start))
            for i, code in observed.items():
                rows.codes[i] = code
            rows.codes[leading] = grid(self._domain.shape(leading), start, start + len(rows))
            parts.append(self.by_row.answer(query, rows).scores.T)
        return np.vstack(parts).reshape(self._domain.shape(scope))

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        """``Method.nanoseconds``, by the methods that do not depend on earlier calls."""
        return (self._always(query, evidence, ()) or self._elimination(evidence)).nanoseconds(query, evidence)

    def _always(self, query: Query, evidence: Evidence, passed: Sequence[Method]) -> Method | None:
        """The method that is the quickest for this query on any rows, if there is one."""
        on_tree = tree_supports(query, evidence, self._domain.target)
        special = (query.task == SCORE and on_tree) or (query.task in (DRAW, MARGINALS) and query.keep < 0)
        if special and not evidence.potentials and (first := self._specialised()) is not None and first not in passed:
            return first
        if not on_tree:
            return self._elimination(evidence)
        tried = passed and any(isinstance(own, TreeMethod | CircuitMethod) for own in passed)
        return self._elimination(evidence) if tried else self.small

    def _quickest(self, query: Query, evidence: Evidence, passed: Sequence[Method]) -> Method:
        codes = evidence.codes
        n_rows = len(evidence)
        if query.task == DRAW and (special := self._specialised()) is not None:
            n_runs = 1 + np.count_nonzero((codes[:, 1:] != codes[:, :-1]).any(axis=0))
            passed = (*passed, special) if n_rows >= _LONG_RUN * n_runs else passed
        if (method := self._always(query, evidence, passed)) is not None:
            return method
        no_tree = self.built is None and (n_rows <= _SAMPLED_ROWS or self._least == math.inf)
        may_trace = query.task == SCORE and n_rows > _SAMPLED_ROWS and len(self.variables) > 0
        may_trace, elimination = may_trace and not evidence.potentials, self._elimination(evidence)
        if query.task == DRAW or not n_rows or (no_tree and not may_trace):  # A draw's method must not vary.
            return elimination
        by_row = n_rows * elimination.nanoseconds(query, sampled_rows(evidence))
        if (
            may_trace
            and (circuit := self._circuits.quicker_than(_UNCOUNTED * by_row / n_rows, query, evidence)) is not None
        ):
            return circuit
        if no_tree or (query.one_off and self.built is None and by_row < _PLANNING_ONCE * len(self.variables)):
            return elimination
        return self.tree_quicker_than(by_row, n_rows) or elimination

    def tree_quicker_than(self, nanoseconds: float, n_rows: int) -> TreeMethod | None:
        """The tree, if one pass for so many rows takes less than this, with any building."""
        per_cell = CELL_NANOSECONDS * max(n_rows, _LANES_WORTH)
        if self.built is not None:
            return self.built if self.built.tree.size * per_cell < nanoseconds else None
        return self.tree_within((nanoseconds - _PLANNING_VARIABLE * len(self.variables)) / (per_cell + _BUILDING_CELL))

    def _elimination(self, evidence: Evidence) -> RowElimination:
        """Folded leaves take no potentials."""
        return self._unfolded if self._class_only and evidence.potentials else self.by_row

    @cached_property
    def _unfolded(self) -> RowElimination:
        return RowElimination(self.tables, self._domain)

    @cached_property
    def by_row(self) -> RowElimination:
        return RowElimination(self.tables, self._domain, class_only=self._class_only)

    @cached_property
    def _circuits(self) -> Circuits:
        return Circuits(self.tables, self._domain, self.variables, cache(self._order))

    @cached_property
    def small(self) -> TreeMethod | None:
        """The tree, if it is the quicker way for any rows."""
        return self.tree_within(max(_SMALL_TREE, _SMALL_TREE_PER_TABLE * len(self.tables)))

    def tree(self, steps: Sequence[Step] | None = None) -> TreeMethod:
        """The tree however large, or ``TooLargeError``."""
        if self.built is None:
            tree = JunctionTree(steps or self._order(), self._domain, self._layout.scopes if self._layout else ())
            self.built = TreeMethod(tree, self.tables, self._layout)
        return self.built

    def tree_within(self, cells: float) -> TreeMethod | None:
        """The tree, if it has at most this many cells and fits in memory."""
        cells = min(cells, limits.current.memory / 64)
        if cells < self._least:
            return None
        steps = self._order(int(2 * cells))
        found = sum(self._domain.cells((i, *rest)) for i, rest in steps)
        if found > cells:
            self._least = min(found, 2 * cells)
            return None
        with contextlib.suppress(TooLargeError):
            return self.tree(steps)
        self._least = math.inf
        return None

    def _order(self, *budget: int) -> list[Step]:
        scopes = [joint_scope(table, self._domain) for table in self.tables]
        return eliminate(scopes, self._domain.sizes, self.variables, *budget)
