"""Rao's score test of Δ_iΔ_j f ≡ 0, which needs one fit for all the pairs that a graph lacks.

Where a pair's cells hold enough information, the statistic follows the χ² distribution. Elsewhere its distribution is
simulated, with labels drawn from the null fit, and it is first deflated for that fit's overconfidence.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement, groupby
from typing import Any

import numpy as np

from pgm_discrim.core.graphs import Graph, cliques
from pgm_discrim.errors import TooLargeError
from pgm_discrim.learning.interactions.null_fit import BLOCK_CELLS, TILTS, LabelCounts, NullFit, drawn_counts
from pgm_discrim.support.arrays import Floats, Scope, logsumexp, softmax
from pgm_discrim.support.clock import check_deadline

_ENOUGH_INFORMATION = 5.0  # In every direction of a pair's interaction, for χ² to hold: the usual five rows a cell.
_SLIGHT = 1.02  # Nor does χ² hold if overfitting inflates the statistic by more than this.
_NO_INFORMATION = 1e-6
_MOST_COEFFICIENTS = 1500  # In one pair's interaction.
_ROWS_PER_COEFFICIENT = 2  # With fewer, the null fit is too poor for any test.
_FEW_EXCEEDING = 10  # With fewer simulations above the statistic, a tail that could matter is estimated by tilting.


@dataclass(frozen=True)
class PairTest:
    """The test of one pair. ``method`` says how the p-value was found, or why there is none."""

    pair: Scope
    statistic: float = math.nan
    df: int = 0
    p_value: float = math.nan
    method: str = ""


def run_tests(
    table: LabelCounts, graph: Graph, pairs: Sequence[Scope], rng: np.random.Generator, deadline: float = math.inf
) -> list[PairTest]:
    """A test for each pair, in order, with the rest of the graph allowed. Each edge of the graph needs its own fit."""
    absent = [pair for pair in pairs if not graph.has_edge(*pair)]
    found: dict[Scope, PairTest] = {}
    reason = "the time ran out"
    try:
        for group in [*[absent] * bool(absent), *([pair] for pair in pairs if graph.has_edge(*pair))]:
            if len(table.counts) < 2:
                reason = "the usable rows have fewer than two classes"
                break
            rest = graph.copy()
            rest.remove_edges_from(group)  # type: ignore[arg-type]
            for test in ScoreTests(NullFit(table, rest, deadline), rest, rng, len(pairs), deadline).run(group):
                found[test.pair] = test
    except TimeoutError:
        pass
    except TooLargeError:
        if deadline == math.inf:
            raise
        reason = "the regression is too large for the memory limit"
    return [found.get(pair, PairTest(pair, method=f"none: {reason}")) for pair in pairs]


def holm(p_values: Floats) -> Floats:
    """Holm's adjustment, which bounds the chance of any false finding. NaN stays NaN, and is not counted."""
    order = np.argsort(p_values)[: int((~np.isnan(p_values)).sum())]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1.0)
    return adjusted


class ScoreTests:
    """Tests pairs that the null's graph lacks. With no ``rng``, every p-value is χ²'s, which is enough to rank them."""

    def __init__(
        self, null: NullFit, graph: Graph, rng: np.random.Generator | None, n_tests: int, deadline: float
    ) -> None:
        self._null, self._graph, self._rng, self._n_tests, self._deadline = null, graph, rng, n_tests, deadline

    def run(self, pairs: Sequence[Scope]) -> Iterator[PairTest]:
        """The tests, in any order. Pairs with equally many coefficients go through the same array operations."""
        table = self._null.table
        n_rows = len(table.totals[self._null.blocks[0]])
        others = {pair: self._closed(pair) for pair in pairs}
        widths = {pair: sum(table.width(pair, free) for free in others[pair]) for pair in pairs}
        for width, group in groupby(sorted(pairs, key=widths.__getitem__), widths.__getitem__):
            alike, size = list(group), width * self._null.n_odds
            if not 0 < size <= _MOST_COEFFICIENTS:
                why = f"the interaction has {size:,} coefficients" if size else "one of the two never varies"
                yield from (PairTest(pair, method=f"none: {why}") for pair in alike)
                continue
            step = max(1, BLOCK_CELLS // (width * max(n_rows, size * self._null.n_odds, 1000)))
            for start in range(0, len(alike), step):
                check_deadline(self._deadline)
                chunk = alike[start : start + step]
                yield from self._chunk(chunk, partial(self._lines, [(pair, others[pair]) for pair in chunk]))

    def _lines(self, pairs: Sequence[tuple[Scope, list[Scope]]], rows: slice) -> Floats:
        """The indicators of pairs, each with its ``_closed``, shaped (pairs, coefficients, rows)."""
        table = self._null.table
        return np.array([np.vstack([table.indicators(rows, pair, free) for free in own]) for pair, own in pairs], float)

    def _closed(self, pair: Scope) -> list[Scope]:
        """The other variables of each clique that joining the pair would make."""
        common = set(self._graph[pair[0]]).intersection(self._graph[pair[1]])
        return cliques(self._graph.subgraph(common)) if common else [()]

    def _chunk(self, pairs: Sequence[Scope], indicators: Callable[[slice], Floats]) -> Iterator[PairTest]:
        """``indicators`` gives the pairs' ``_lines`` for a block of rows."""
        from scipy.stats import chi2

        null, odds, residuals = self._null, self._null.n_odds, self._null.residuals

        def kept(lines_of: Callable[[slice], Floats]) -> Callable[[slice], Floats]:
            """The same function, worked out only once if the table is one block."""
            return lines_of if len(null.blocks) > 1 else partial(lambda whole, _: whole, lines_of(null.blocks[0]))

        lines_of = kept(null.identifiable(kept(indicators)))
        n, width, _ = lines_of(slice(0, 1)).shape
        own, cross = np.zeros((n, odds, width, odds, width)), np.zeros((n, odds, width, odds, null.n_lines))
        scores = np.zeros((odds, n * width, 1))
        for rows in null.blocks:
            check_deadline(self._deadline)
            lines, design = lines_of(rows), null.design(rows)
            scores += lines.reshape(n * width, -1) @ residuals[:, rows, None]
            for k, m in combinations_with_replacement(range(odds), 2):
                weighted = lines * null.weights(k, m, rows)
                own[:, k, :, m] = own[:, m, :, k] = own[:, k, :, m] + weighted @ lines.transpose(0, 2, 1)
                shared = (weighted.reshape(n * width, -1) @ design.T).reshape(n, width, -1)
                cross[:, k, :, m] = cross[:, m, :, k] = cross[:, k, :, m] + shared
        explained = (cross.reshape(n * odds * width, -1) @ null.inverse_factor.T).reshape(n, odds * width, -1)
        information, axes = np.linalg.eigh(own.reshape(n, odds * width, -1) - explained @ explained.transpose(0, 2, 1))
        informative = information > _NO_INFORMATION + 1e-10 * np.abs(own).max(axis=(1, 2, 3, 4))[:, None]
        whiten = (axes * (informative / np.sqrt(np.maximum(information, _NO_INFORMATION)))[:, None]).transpose(0, 2, 1)

        def statistics(chosen: Any, scores: Any) -> Any:
            """From scores shaped (classes, the chosen pairs' coefficients, samples)."""
            scores = scores.reshape(odds, -1, width, scores.shape[-1]).transpose(1, 0, 2, 3)
            return ((whiten[chosen] @ scores.reshape(len(scores), odds * width, -1)) ** 2).sum(axis=1)

        def simulated_scores(rows: slice) -> Any:
            lines = lines_of(rows)[sparse]
            return lines.reshape(-1, lines.shape[-1]).astype(np.float32) @ self._simulated(rows)

        observed, df = statistics(slice(None), scores)[:, 0], informative.sum(axis=1)
        enough_rows = null.table.totals.sum() * odds >= _ROWS_PER_COEFFICIENT * (len(null.factor) + df)
        sparse = (informative & (information < _ENOUGH_INFORMATION)).any(axis=1)
        sparse = (sparse | (null.inflation > _SLIGHT)) & enough_rows if self._rng is not None else sparse & False
        simulated = iter(statistics(sparse, sum(map(simulated_scores, null.blocks))) if sparse.any() else ())
        penalised = ", on a penalised fit" * null.is_penalised
        for p, (pair, tail) in enumerate(zip(pairs, chi2.sf(observed, np.maximum(df, 1)).tolist(), strict=True)):
            test = PairTest(pair, float(observed[p]), int(df[p]), tail, "chi-squared" + penalised)
            if not df[p]:
                test = PairTest(
                    pair, method="none: the rows hold no information on it, as its cells are empty or of one class"
                )
            elif not enough_rows[p]:
                test = replace(
                    test, p_value=math.nan, method=f"none: too few rows for {len(null.factor) + df[p]:,} coefficients"
                )
            elif sparse[p]:
                values, deflated = next(simulated), test.statistic / null.inflation
                exceeding, tail = int((values >= deflated * (1 - 1e-4)).sum()), float(chi2.sf(deflated, test.df))
                # Nearly certain labels hardly vary in simulation, so a trace of the penalty would stand out.
                p_value = max((exceeding + 1) / (len(values) + 1), tail / 2)
                if exceeding < _FEW_EXCEEDING and tail * self._n_tests < 0.5:
                    effects = partial(self._effects, lines_of, p, explained[p], whiten[p][informative[p]])
                    p_value = max(tail, self._far_tail(effects, test.df, deflated), exceeding / (2 * len(values)))
                test = replace(test, p_value=p_value, method="simulated" + penalised)
            yield test

    @cached_property
    def _simulated(self) -> Any:
        assert self._rng is not None
        return self._null.simulated_residuals(self._rng)

    def _effects(
        self, lines_of: Callable[[slice], Floats], p: int, explained: Floats, whiten: Floats, rows: slice
    ) -> Floats:
        """Shaped (classes, rows, df): what a label adds to pair p's whitened score, beside the commonest."""
        null = self._null
        direct = whiten.reshape(len(whiten), null.n_odds, -1) @ lines_of(rows)[p]
        absorbed = (whiten @ explained @ null.inverse_factor).reshape(len(whiten), null.n_odds, -1) @ null.design(rows)
        return np.pad((direct - absorbed).transpose(1, 2, 0), ((1, 0), (0, 0), (0, 0)))

    def _far_tail(self, effects_of: Callable[[slice], Floats], df: int, statistic: float) -> float:
        """P(the statistic is at least this) by importance sampling, from labels tilted in many directions."""
        assert self._rng is not None
        rng, null = self._rng, self._null
        tilts = rng.normal(size=(df, TILTS))
        tilts *= math.sqrt(statistic) * rng.random(TILTS) / np.linalg.norm(tilts, axis=0)
        scores, log_sums = np.zeros((TILTS, df)), np.zeros(TILTS)
        for rows in null.blocks:
            check_deadline(self._deadline)
            effects, totals, chances = effects_of(rows), null.table.totals[rows], null.probabilities[:, rows]
            effects = effects - (chances[..., None] * effects).sum(axis=0)
            matters = totals * (chances * (effects**2).sum(axis=-1)).sum(axis=0) > 1e-3 / len(null.table.totals)
            if matters.any():
                effects, totals, chances = effects[:, matters], totals[matters], chances[:, matters]
                logs = np.log(np.maximum(chances, 1e-300))[..., None] + effects @ tilts
                counts = drawn_counts(rng, totals[:, None], softmax(logs))
                scores += counts.reshape(-1, TILTS).T @ effects.reshape(-1, df)
                log_sums += totals @ logsumexp(logs, axis=0)
        log_ratios = logsumexp(scores @ tilts - log_sums, axis=1)
        return float(np.exp(-log_ratios[(scores**2).sum(axis=1) >= statistic * (1 - 1e-4)]).sum())
