"""Theorem 1: splitting a function into terms on a graph's cliques, or showing why it does not split."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pgm_discrim.core import mobius
from pgm_discrim.core.function import DiscriminationFunction, function_over
from pgm_discrim.core.graphs import Graph, cliques, is_complete
from pgm_discrim.core.pruning import holders_of
from pgm_discrim.core.table import Table, total
from pgm_discrim.errors import NotMarkovError
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.public import public
from pgm_discrim.support.wording import counted

_SEARCH_CELLS = 2**14
"""Up to this many rows, all are searched for a violation's largest value. It affects the witness, not the verdict."""


@public
@dataclass(frozen=True)
class Violation:
    """A witness: Δ_iΔ_j f, centred at ``center``, equals ``value`` at the row ``at``.

    To verify it, take f at ``at``, subtract f with i at its centre and f with j at its centre, and add f
    with both there (Equation 3).

    Attributes
    ----------
    variables
        The pair (i, j).
    value
        The second difference.
    at, center
        ``{variable: state}`` over all predictors.
    label
        The class whose log-odds, or for a model whose ln p(x, class), was differenced.
    """

    variables: tuple[Hashable, ...]
    value: float
    at: dict[Hashable, Hashable] = field(repr=False)
    center: dict[Hashable, Hashable] = field(repr=False)
    label: Hashable

    def __str__(self) -> str:
        i, j = self.variables
        moved = ", ".join(f"{name}={state!r}" for name, state in self.at.items() if state != self.center[name])
        return f"Δ_{i} Δ_{j} = {self.value:.6g} at {moved} (class {self.label!r}; other variables at the centre)"


class _Extreme(NamedTuple):
    """A value of a sum of tables, with the ``{variable: code}`` and the class at which the sum takes it."""

    value: float
    codes: dict[int, int]
    class_code: int


def violations(
    tables: Sequence[Table], pairs: Iterable[Scope], domain: StateSpace, classes: Sequence[Hashable], center: list[int]
) -> tuple[Violation, ...]:
    """A witness for each of the ``pairs``, which must interact in the sum of ``tables``; largest first."""
    holders = holders_of(table.scope for table in tables)
    center_row = domain.row(center)
    witnesses = []
    for i, j in pairs:
        tables_with_both = [tables[t] for t in sorted(holders[i] & holders[j])]
        first_difference = mobius.differenced(tables_with_both, {i: center[i]})
        second_difference = mobius.differenced(first_difference, {j: center[j]})
        extreme = _largest(second_difference, domain, len(classes), center)

        states = {domain.variables[variable]: domain.states[variable][code] for variable, code in extreme.codes.items()}
        label = classes[extreme.class_code]
        witnesses.append(Violation(domain.names((i, j)), extreme.value, center_row | states, dict(center_row), label))
    return tuple(sorted(witnesses, key=lambda violation: -abs(violation.value)))


def _largest(tables: list[Table], domain: StateSpace, n_classes: int, center: list[int]) -> _Extreme:
    """Where the tables' sum is largest in size.

    All rows are searched if they are few. Otherwise each table's cells are searched in turn, with the other
    variables at the centre, so the value found may not be the largest of all.
    """
    union = tuple(sorted({i for table in tables for i in table.scope}))
    searched_scopes = [union] if domain.cells(union) <= _SEARCH_CELLS else [table.scope for table in tables]

    best = _Extreme(0.0, {}, 0)
    for scope in searched_scopes:
        fixed = {i: center[i] for i in union if i not in scope}
        values = total((table.at(fixed) for table in tables), scope, domain, n_classes, "Use smaller terms")
        index = np.unravel_index(np.abs(values).argmax(), values.shape)
        value = float(values[index])
        if abs(value) > abs(best.value):
            *cell, class_code = map(int, index)
            best = _Extreme(value, dict(zip(scope, cell, strict=True)), class_code)
    return best


def require_markov(f: DiscriminationFunction, graph: Graph, tol: float | None = None) -> None:
    """Raise NotMarkovError, naming the worst pair, unless f is in F_G."""
    pairs = [pair for pair in f.coded.pairs(tol) if not graph.has_edge(*pair)]
    if pairs:
        predictors = f.coded.predictors
        worst = violations(f.coded.odds("A check"), pairs, predictors, f.classes, predictors.center(None))[0]
        raise NotMarkovError(
            f"f does not fit the graph: {worst.variables!r} interact but are not joined, as {worst}. "
            f"Add {counted(len(pairs), 'edge')}, which check_markov lists, or use f.interaction_graph(). Or take the "
            "closest function that does fit, from simplify(f, graph, data=rows).",
            worst.variables,
        )


def within(f: DiscriminationFunction, graph: Graph) -> DiscriminationFunction:
    """f itself if its terms lie in the graph's cliques, and otherwise an equal function whose terms do."""
    if all(is_complete(graph, table.scope) for table in f.coded.tables):
        return f
    require_markov(f, graph)
    return on_scopes(f, cliques(graph))


def essential(f: DiscriminationFunction) -> DiscriminationFunction:
    """An equal function on the smallest scopes possible: the largest sets of variables that really interact in f."""
    odds = f.coded.odds("The analysis")
    supports = mobius.largest_supports(odds, len(f.variables), f.coded.tolerance(None))
    return on_scopes(f, supports)


def on_scopes(f: DiscriminationFunction, scopes: Sequence[Scope]) -> DiscriminationFunction:
    """f rewritten as a constant and one table per scope. Möbius terms that lie within no scope are dropped."""
    domain = f.coded.predictors
    n_classes = len(f.classes)
    domain.require_tables(scopes, n_classes, "Use a graph with smaller cliques, and simplify to put f on it")
    odds = [*f.coded.odds("Factorisation"), Table((), np.zeros(n_classes))]
    tables, _ = mobius.placed(odds, scopes, domain.sizes, n_classes, domain.center(None))
    return function_over(f.coded.domain, tables, f.coded.precision)
