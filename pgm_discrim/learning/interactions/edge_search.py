"""A stepwise search for the edges that a table's f needs."""

from __future__ import annotations

import math
from itertools import combinations

import networkx as nx

from pgm_discrim.core.graphs import Graph
from pgm_discrim.errors import TooLargeError
from pgm_discrim.learning.interactions.null_fit import LabelCounts, NullFit
from pgm_discrim.learning.interactions.score_tests import PairTest, ScoreTests
from pgm_discrim.support.arrays import Scope
from pgm_discrim.support.budget import Budget

_LEVEL = 0.05  # About the chance of any false edge. Each pair is tested at this divided by the number of pairs.
_SHORTLIST = 200  # After an edge is added, only so many pairs are scored again, until none of them passes.


class EdgeSearch:
    """Adds the pair with the best score test while its likelihood ratio passes too, then drops edges that no longer do.

    The ratio guards against a score that a few rare rows inflate. ``graph`` holds the edges so far, so it is still of
    use after ``run`` has raised TimeoutError, and ``waiting`` the pairs that had passed the score test by then.
    """

    def __init__(self, table: LabelCounts, budget: Budget) -> None:
        self._table = table
        self._budget = budget
        self._pairs: list[Scope] = list(combinations(range(len(table.sizes)), 2))
        self._level = _LEVEL / max(1, len(self._pairs))
        self._tried: set[Scope] = set()
        self.graph: Graph = nx.empty_graph(len(table.sizes))
        self.waiting: list[Scope] = []

    def run(self) -> None:
        """Add edges, and then drop those that later ones explain."""
        if len(self._table.counts) < 2 or not self._pairs:
            return
        fit = self._add_edges()
        self._drop_edges(fit)

    def _add_edges(self) -> NullFit:
        """Try the best pair until none passes its score test, and return the fit on the resulting graph."""
        fit = self._fit(self.graph)
        shortlist: list[Scope] | None = None
        while True:
            ranked = self._ranked_tests(fit, shortlist or self._pairs)
            passing = [test for test in ranked if test.p_value < self._level]
            self.waiting = [test.pair for test in passing]
            if passing:
                fit = self._try_edge(fit, passing[0])
                shortlist = [test.pair for test in ranked[:_SHORTLIST]]
            elif shortlist is None or len(self._pairs) <= _SHORTLIST:
                return fit
            else:
                shortlist = None  # A pair outside it may pass by now.

    def _ranked_tests(self, fit: NullFit, candidates: list[Scope]) -> list[PairTest]:
        """The score tests of the candidates that have not been tried as edges, the most significant first."""
        pairs = [pair for pair in candidates if not self.graph.has_edge(*pair) and pair not in self._tried]
        tests = ScoreTests(fit, self.graph, None, len(pairs), self._budget).run(pairs)
        with_p_value = [test for test in tests if not math.isnan(test.p_value)]
        return sorted(with_p_value, key=lambda test: (test.p_value, -test.statistic))

    def _try_edge(self, fit: NullFit, test: PairTest) -> NullFit:
        """Join the pair if its likelihood ratio passes, and return the graph's fit. No pair is tried twice."""
        wider = self.graph.copy()
        wider.add_edge(*test.pair, df=test.df)
        self._tried.add(test.pair)
        try:
            larger = self._fit(wider)
        except TooLargeError:
            return fit
        if not self._ratio_passes(larger, fit, test.df):
            return fit
        self.graph = wider
        return larger

    def _drop_edges(self, fit: NullFit) -> None:
        """Remove each edge whose likelihood ratio no longer passes beside the others."""
        for edge, df in nx.get_edge_attributes(self.graph, "df").items():
            smaller = self._fit(nx.restricted_view(self.graph, [], [edge]))
            if not self._ratio_passes(fit, smaller, df):
                self.graph.remove_edge(*edge)
                fit = smaller

    def _fit(self, graph: Graph) -> NullFit:
        return NullFit(self._table, graph, self._budget, penalised=True)

    def _ratio_passes(self, larger: NullFit, smaller: NullFit, df: int) -> bool:
        """Whether the likelihood-ratio test prefers the larger of two nested fits."""
        from scipy.stats import chi2

        return bool(chi2.sf(2 * (larger.value - smaller.value), df) < self._level)
