"""Rao's score test of Δ_iΔ_j f ≡ 0, which needs one fit for all the pairs that a graph lacks.

Where a pair's cells hold enough information, the statistic follows the χ² distribution. Elsewhere its distribution is
simulated, with labels drawn from the null fit, and it is first deflated for that fit's overconfidence.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations_with_replacement, groupby
from typing import Any, TypeAlias

import numpy as np

from pgm_discrim.core.graphs import Graph, cliques
from pgm_discrim.errors import TooLargeError
from pgm_discrim.learning.interactions.null_fit import BLOCK_CELLS, TILTS, LabelCounts, NullFit, drawn_counts
from pgm_discrim.support.arrays import Floats, Mask, Scope, logsumexp, softmax
from pgm_discrim.support.budget import UNLIMITED, Budget

_ENOUGH_INFORMATION = 5.0  # In every direction of a pair's interaction, for χ² to hold: the usual five rows a cell.
_SLIGHT_INFLATION = 1.02  # Nor does χ² hold if overfitting inflates the statistic by more than this.
_NO_INFORMATION = 1e-6  # A direction with less information is not tested, and adds no degree of freedom.
_CANCELLATION = 1e-10  # Nor is one under this share of the pair's largest entry, which rounding could have left.
_MOST_COEFFICIENTS = 1500  # In one pair's interaction. The time of its test grows with the cube of this.
_ROWS_PER_COEFFICIENT = 2  # With fewer, the null fit is too poor for any test.
_FEW_EXCEEDING = 10  # With fewer simulations above the statistic, a tail that could matter is estimated by tilting.
_COULD_MATTER = 0.5  # A tail could matter if it is under this after Bonferroni's correction.
_TIED_SHARE = 1 - 1e-4  # A simulated statistic of this share of the observed one ties: it has only single precision.
_NEGLIGIBLE_VARIANCE = 1e-3  # Tilting saves time by skipping rows that together add at most this to a score's variance.
_SMALLEST_PROBABILITY = 1e-300  # Keeps the logarithm of a probability finite.
_FEWEST_CELLS_PER_LINE = 1000  # A line is budgeted at least so many cells, which limits a short table's pairs at once.

# Counted work: of one pair in Python, and of the cube of its coefficients. Tilting takes several passes.
_PAIR_NANOSECONDS = 1e6
_CUBE_NANOSECONDS = 1.0
_TILTING_PASSES = 20

_ByBlock: TypeAlias = Callable[[slice], Floats]
"""A function that gives an array for any one block of the table's rows."""


@dataclass(frozen=True)
class PairTest:
    """The test of one pair. ``method`` says how the p-value was found, or why there is none."""

    pair: Scope
    statistic: float = math.nan
    df: int = 0
    p_value: float = math.nan
    method: str = ""


def run_tests(
    table: LabelCounts, graph: Graph, pairs: Sequence[Scope], rng: np.random.Generator, budget: Budget = UNLIMITED
) -> list[PairTest]:
    """A test for each pair, in order, with the rest of the graph allowed. Each edge of the graph needs its own fit."""
    absent = [pair for pair in pairs if not graph.has_edge(*pair)]
    groups = [absent] if absent else []  # The pairs of a group share one null fit.
    groups += [[pair] for pair in pairs if graph.has_edge(*pair)]
    tests: dict[Scope, PairTest] = {}
    why_untested = "the search reached its limit"
    try:
        for group in groups:
            if len(table.counts) < 2:
                why_untested = "the usable rows have only one class" if len(table.counts) else "no row is complete"
                break
            null_graph = graph.copy()
            null_graph.remove_edges_from(group)  # type: ignore[arg-type]
            null = NullFit(table, null_graph, budget)
            for test in ScoreTests(null, null_graph, rng, len(pairs), budget).run(group):
                tests[test.pair] = test
    except TimeoutError:
        pass
    except TooLargeError:
        if budget is UNLIMITED:
            raise
        why_untested = "the regression is too large for the memory limit"
    return [tests.get(pair, PairTest(pair, method=f"none: {why_untested}")) for pair in pairs]


def holm(p_values: Floats) -> Floats:
    """Holm's adjustment, which bounds the chance of any false finding. NaN stays NaN, and is not counted."""
    n_tests = int((~np.isnan(p_values)).sum())
    order = np.argsort(p_values)[:n_tests]  # NaN sorts last.
    scaled = p_values[order] * np.arange(n_tests, 0, -1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1.0)
    return adjusted


class _PairScores:
    """The score statistics of several pairs that have equally many coefficients.

    ``indicators`` gives the pairs' lines for a block of rows, shaped (pairs, lines, rows). A pair has a coefficient for
    each of its lines and each log-odds.

    Attributes
    ----------
    observed, df
        Each pair's statistic and degrees of freedom.
    is_sparse
        Whether some direction of each pair's interaction has too little information for χ² to hold.
    """

    def __init__(self, null: NullFit, indicators: _ByBlock, budget: Budget) -> None:
        self._null = null
        self._lines_of = self._cached(null.identifiable(self._cached(indicators)))
        self._n_pairs, self._width, _ = self._lines_of(slice(0, 1)).shape
        scores, within_pair, with_null = self._sums_over_rows(budget)

        # What the null's own coefficients can explain is taken out of each pair's information.
        n_coefficients = null.n_odds * self._width
        explained = with_null.reshape(self._n_pairs * n_coefficients, -1) @ null.inverse_factor.T
        self._explained = explained.reshape(self._n_pairs, n_coefficients, -1)
        absorbed = self._explained @ self._explained.transpose(0, 2, 1)
        information, axes = np.linalg.eigh(within_pair.reshape(self._n_pairs, n_coefficients, -1) - absorbed)

        largest_entries = np.abs(within_pair).max(axis=(1, 2, 3, 4))
        self._informative = information > _NO_INFORMATION + _CANCELLATION * largest_entries[:, None]
        scales = np.where(self._informative, 1 / np.sqrt(np.maximum(information, _NO_INFORMATION)), 0.0)
        self._whitening = (axes * scales[:, None]).transpose(0, 2, 1)
        self.observed = self._statistics(slice(None), scores)[:, 0]
        self.df = self._informative.sum(axis=1)
        self.is_sparse = (self._informative & (information < _ENOUGH_INFORMATION)).any(axis=1)

    def _cached(self, lines_of: _ByBlock) -> _ByBlock:
        """A function that gives the same lines, and works them out only once if the table is one block."""
        if len(self._null.blocks) > 1:
            return lines_of
        lines = lines_of(self._null.blocks[0])
        return lambda _: lines

    def _sums_over_rows(self, budget: Budget) -> tuple[Floats, Floats, Floats]:
        """The pairs' scores, the information among each pair's coefficients, and that between them and the null's."""
        null = self._null
        n_pairs = self._n_pairs
        n_odds = null.n_odds
        width = self._width
        residuals = null.residuals
        scores = np.zeros((n_odds, n_pairs * width, 1))
        within_pair = np.zeros((n_pairs, n_odds, width, n_odds, width))
        with_null = np.zeros((n_pairs, n_odds, width, n_odds, null.n_lines))
        for rows in null.blocks:
            budget.spend(null.nanoseconds(n_pairs * width * n_odds) / len(null.blocks))
            lines = self._lines_of(rows)
            design = null.design(rows)
            scores += lines.reshape(n_pairs * width, -1) @ residuals[:, rows, None]
            for k, m in combinations_with_replacement(range(n_odds), 2):
                weighted = lines * null.weights(k, m, rows)
                within_pair[:, k, :, m] += weighted @ lines.transpose(0, 2, 1)
                with_null[:, k, :, m] += (weighted.reshape(n_pairs * width, -1) @ design.T).reshape(n_pairs, width, -1)
                if k != m:
                    within_pair[:, m, :, k] = within_pair[:, k, :, m]
                    with_null[:, m, :, k] = with_null[:, k, :, m]
        return scores, within_pair, with_null

    def _statistics(self, chosen: slice | Mask, scores: Any) -> Any:
        """The chosen pairs' statistics, shaped (pairs, samples), from scores shaped (log-odds, all lines, samples)."""
        n_odds = self._null.n_odds
        by_pair = scores.reshape(n_odds, -1, self._width, scores.shape[-1]).transpose(1, 0, 2, 3)
        whitened = self._whitening[chosen] @ by_pair.reshape(len(by_pair), n_odds * self._width, -1)
        return (whitened**2).sum(axis=1)

    def simulated(self, chosen: Mask, residuals_of: _ByBlock) -> Any:
        """The chosen pairs' statistics on simulated residuals, shaped (pairs, simulations)."""
        scores: Any = 0
        for rows in self._null.blocks:
            lines = self._lines_of(rows)[chosen]
            scores = scores + lines.reshape(-1, lines.shape[-1]).astype(np.float32) @ residuals_of(rows)
        return self._statistics(chosen, scores)

    def label_effects(self, place: int, rows: slice) -> Floats:
        """What each label adds to one pair's whitened score, beside the commonest label. Shaped (classes, rows, df)."""
        null = self._null
        whitening = self._whitening[place][self._informative[place]]
        df = len(whitening)
        direct = whitening.reshape(df, null.n_odds, -1) @ self._lines_of(rows)[place]
        through_null = whitening @ self._explained[place] @ null.inverse_factor
        absorbed = through_null.reshape(df, null.n_odds, -1) @ null.design(rows)
        effects = (direct - absorbed).transpose(1, 2, 0)
        return np.pad(effects, ((1, 0), (0, 0), (0, 0)))  # The commonest label adds zero.


class ScoreTests:
    """Tests pairs that the null's graph lacks. With no ``rng``, every p-value is χ²'s, which is enough to rank them."""

    def __init__(
        self, null: NullFit, graph: Graph, rng: np.random.Generator | None, n_tests: int, budget: Budget
    ) -> None:
        self._null = null
        self._graph = graph
        self._rng = rng
        self._n_tests = n_tests
        self._budget = budget

    def run(self, pairs: Sequence[Scope]) -> Iterator[PairTest]:
        """The tests, in any order. Pairs with equally many coefficients go through the same array operations."""
        table = self._null.table
        n_odds = self._null.n_odds
        block_rows = len(table.totals[self._null.blocks[0]])
        contexts = {pair: self._contexts(pair) for pair in pairs}
        widths = {pair: sum(table.width(pair, context) for context in contexts[pair]) for pair in pairs}
        for width, group in groupby(sorted(pairs, key=widths.__getitem__), widths.__getitem__):
            alike = list(group)
            size = width * n_odds
            if not 0 < size <= _MOST_COEFFICIENTS:
                why = f"the interaction has {size:,} coefficients" if size else "one of the two never varies"
                yield from (PairTest(pair, method=f"none: {why}") for pair in alike)
                continue
            cells_per_pair = width * max(block_rows, size * n_odds, _FEWEST_CELLS_PER_LINE)
            at_once = max(1, BLOCK_CELLS // cells_per_pair)
            for start in range(0, len(alike), at_once):
                chunk = alike[start : start + at_once]
                self._budget.spend(len(chunk) * (_PAIR_NANOSECONDS + _CUBE_NANOSECONDS * size**3))
                yield from self._test_together(chunk, partial(self._indicators, chunk, contexts))

    def _contexts(self, pair: Scope) -> list[Scope]:
        """The other variables of each clique that joining the pair would make."""
        common = set(self._graph[pair[0]]).intersection(self._graph[pair[1]])
        return cliques(self._graph.subgraph(common)) if common else [()]

    def _indicators(self, pairs: Sequence[Scope], contexts: dict[Scope, list[Scope]], rows: slice) -> Floats:
        """The indicators of each pair's cells in each of its contexts, shaped (pairs, lines, rows)."""
        table = self._null.table
        by_pair = []
        for pair in pairs:
            in_contexts = [table.indicators(rows, pair, context) for context in contexts[pair]]
            by_pair.append(np.vstack(in_contexts))
        return np.array(by_pair, float)

    def _test_together(self, pairs: Sequence[Scope], indicators: _ByBlock) -> Iterator[PairTest]:
        """Test pairs that have equally many lines. ``indicators`` gives those lines for a block of rows."""
        from scipy.stats import chi2

        null = self._null
        scores = _PairScores(null, indicators, self._budget)
        n_coefficients = len(null.factor) + scores.df
        enough_rows = null.table.totals.sum() * null.n_odds >= _ROWS_PER_COEFFICIENT * n_coefficients
        if self._rng is None:
            needs_simulation = np.zeros(len(pairs), dtype=bool)
        else:
            needs_simulation = (scores.is_sparse | (null.inflation > _SLIGHT_INFLATION)) & enough_rows
        simulations = {}
        if needs_simulation.any():
            statistics = scores.simulated(needs_simulation, self._simulated_residuals)
            simulations = dict(zip(np.flatnonzero(needs_simulation).tolist(), statistics, strict=True))

        tails = chi2.sf(scores.observed, np.maximum(scores.df, 1)).tolist()
        note = ", on a penalised fit" if null.is_penalised else ""
        for place, pair in enumerate(pairs):
            statistic = float(scores.observed[place])
            df = int(scores.df[place])
            if not df:
                why = "the rows hold no information on it, as its cells are empty or of one class"
                yield PairTest(pair, method=f"none: {why}")
            elif not enough_rows[place]:
                why = f"too few rows for {n_coefficients[place]:,} coefficients"
                yield PairTest(pair, statistic, df, method=f"none: {why}")
            elif needs_simulation[place]:
                effects_of = partial(scores.label_effects, place)
                p_value = self._simulated_p_value(statistic, df, simulations[place], effects_of)
                yield PairTest(pair, statistic, df, p_value, "simulated" + note)
            else:
                yield PairTest(pair, statistic, df, tails[place], "chi-squared" + note)

    @cached_property
    def _simulated_residuals(self) -> _ByBlock:
        """One set of simulations, which all pairs share."""
        assert self._rng is not None
        return self._null.simulated_residuals(self._rng)

    def _simulated_p_value(self, statistic: float, df: int, simulated: Floats, effects_of: _ByBlock) -> float:
        """One pair's p-value from its ``simulated`` statistics, or by tilting if too few of those reach its own."""
        from scipy.stats import chi2

        deflated = statistic / self._null.inflation
        n_exceeding = int((simulated >= deflated * _TIED_SHARE).sum())
        chi2_tail = float(chi2.sf(deflated, df))
        if n_exceeding < _FEW_EXCEEDING and chi2_tail * self._n_tests < _COULD_MATTER:
            return max(chi2_tail, self._far_tail(effects_of, df, deflated), n_exceeding / (2 * len(simulated)))
        # Nearly certain labels hardly vary in simulation, so without this floor a trace of the penalty would stand out.
        return max((n_exceeding + 1) / (len(simulated) + 1), chi2_tail / 2)

    def _far_tail(self, effects_of: _ByBlock, df: int, statistic: float) -> float:
        """P(the statistic is at least this) by importance sampling, from labels tilted in many directions."""
        assert self._rng is not None
        rng = self._rng
        null = self._null
        tilts = rng.normal(size=(df, TILTS))
        tilts *= math.sqrt(statistic) * rng.random(TILTS) / np.linalg.norm(tilts, axis=0)
        scores = np.zeros((TILTS, df))
        log_normalisers = np.zeros(TILTS)
        for rows in null.blocks:
            self._budget.spend(_TILTING_PASSES * null.nanoseconds(TILTS) / len(null.blocks))
            totals = null.table.totals[rows]
            probabilities = null.probabilities[:, rows]
            effects = effects_of(rows)
            effects = effects - (probabilities[..., None] * effects).sum(axis=0)
            variances = totals * (probabilities * (effects**2).sum(axis=-1)).sum(axis=0)
            matters = variances > _NEGLIGIBLE_VARIANCE / len(null.table.totals)
            if not matters.any():
                continue
            effects = effects[:, matters]
            totals = totals[matters]
            log_probabilities = np.log(np.maximum(probabilities[:, matters], _SMALLEST_PROBABILITY))
            tilted_logs = log_probabilities[..., None] + effects @ tilts
            counts = drawn_counts(rng, totals[:, None], softmax(tilted_logs))
            scores += counts.reshape(-1, TILTS).T @ effects.reshape(-1, df)
            log_normalisers += totals @ logsumexp(tilted_logs, axis=0)
        log_ratios = logsumexp(scores @ tilts - log_normalisers, axis=1)
        in_tail = (scores**2).sum(axis=1) >= statistic * _TIED_SHARE
        return float(np.exp(-log_ratios[in_tail]).sum())
