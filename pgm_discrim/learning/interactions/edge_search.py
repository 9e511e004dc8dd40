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

_LEVEL = 0.05  # About the chance of any false edge. Each pair is tested at this divided by the number of pairs.
_SHORTLIST = 200  # After an edge is added, only so many pairs are scored again, until none of them passes.


class EdgeSearch:
    """Adds the pair with the best score test while its likelihood ratio passes too, then drops edges that no longer do.

    The ratio guards against a score that a few rare rows inflate. ``graph`` holds the edges so far, so it is still of
    use after ``run`` has raised TimeoutError, and ``waiting`` the pairs that had passed the score test by then.
    """

    def __init__(self, table: LabelCounts, deadline: float) -> None:
        self._table, self._deadline = table, deadline
        self._pairs: list[Scope] = list(combinations(range(len(table.sizes)), 2))
        self._level = _LEVEL / max(1, len(self._pairs))
        self.graph: Graph = nx.empty_graph(len(table.sizes))
        self.waiting: list[Scope] = []

    def run(self) -> None:
        if len(self._table.counts) < 2 or not self._pairs:
            return
        fit, refused = self._fit(self.graph), set[Scope]()
        shortlist: list[Scope] | None = None
        while True:
            pairs = [
                pair for pair in shortlist or self._pairs if not self.graph.has_edge(*pair) and pair not in refused
            ]
            tests = ScoreTests(fit, self.graph, None, len(pairs), self._deadline).run(pairs)
            ranked = sorted(
                (test for test in tests if not math.isnan(test.p_value)), key=lambda t: (t.p_value, -t.statistic)
            )
            passing = [test for test in ranked if test.p_value < self._level]
            self.waiting = [test.pair for test in passing]
            if passing:
                fit = self._added(fit, passing[0], refused)
            elif shortlist is None or len(self._pairs) <= _SHORTLIST:
                break
            shortlist = [test.pair for test in ranked[:_SHORTLIST]] if passing else None
        for edge, df in nx.get_edge_attributes(self.graph, "df").items():
            rest = nx.restricted_view(self.graph, [], [edge])
            if not self._passes(fit, smaller := self._fit(rest), df):
                self.graph.remove_edge(*edge)
                fit = smaller

    def _fit(self, graph: Graph) -> NullFit:
        return NullFit(self._table, graph, self._deadline, penalised=True)

    def _passes(self, larger: NullFit, smaller: NullFit, df: int) -> bool:
        from scipy.stats import chi2

        return bool(chi2.sf(2 * (larger.value - smaller.value), df) < self._level)

    def _added(self, fit: NullFit, test: PairTest, refused: set[Scope]) -> NullFit:
        """The fit with the pair joined, if that passes. Otherwise the same fit, and the pair is not offered again."""
        wider = self.graph.copy()
        wider.add_edge(*test.pair, df=test.df)
        refused.add(test.pair)
        try:
            larger = self._fit(wider)
        except TooLargeError:
            return fit
        if not self._passes(larger, fit, test.df):
            return fit
        self.graph = wider
        return larger
