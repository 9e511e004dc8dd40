"""``interaction_tests`` and ``learn_graph``: what a raw table says about the graph of its f."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from pgm_discrim.core.graphs import Graph, as_graph, named_graph, read_graph
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.interactions.edge_search import EdgeSearch
from pgm_discrim.learning.interactions.null_fit import LabelCounts
from pgm_discrim.learning.interactions.score_tests import holm, run_tests
from pgm_discrim.learning.learners import structures
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable, TableOptions, encode_table
from pgm_discrim.model.adapters.pgmpy.log_odds import moralised
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.support import clock
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing, option, suggestion

_MOSTLY_COMPLETE = 0.5  # The search uses complete rows alone if they are at least this share of the labelled ones.


@interruptible
def interaction_tests(
    data: Any,
    target: Hashable,
    graph: Any = None,
    *,
    seed: Seed = 0,
    n_bins: int | None = None,
    missing_values: Collection[Any] | None = None,
) -> pd.DataFrame:
    """Test, for each pair of a table's predictors, that they do not interact in the log-odds: Δ_iΔ_j f ≡ 0.

    It is Rao's score test of two nested logistic regressions. It does not test independence given the class: predictors
    can depend on each other and still need no edge in f. Only rows with a label and no missing value are used, with a
    warning if that leaves any out.

    Parameters
    ----------
    data
        The raw table, which is read as ``FixedDiscriminationClassifier`` reads it.
    target
        The column of labels, with two or more classes.
    graph
        The edges to allow under both hypotheses, as a graph or a list; a DAG is moralised. By default, none. Each of
        its edges is tested with the others allowed.
    seed
        For the p-values that are simulated, because a pair's cells are sparse.
    n_bins, missing_values
        The bins for a numeric column, and the values that mark a missing value, as in the estimator.

    Returns
    -------
    pandas.DataFrame
        A line per pair, the smallest p-value first: ``first``, ``second``, ``in_graph``, ``statistic``, ``df``,
        ``p_value``, ``adjusted_p_value`` (by Holm's method), and ``method``, which says how the p-value was found or
        why it is NaN. ``attrs`` has ``n_rows`` and ``n_left_out``.

    References
    ----------
    *Markov Property in Generative Classifiers*, Theorem 1 and Lemma 5.

    Examples
    --------
    >>> votes = pgd.load_votes()[["Class", "V3", "V5", "V11"]].dropna()
    >>> pgd.interaction_tests(votes, "Class")[["first", "second", "statistic", "df"]].round(2)
      first second  statistic  df
    0    V5    V11       0.31   1
    1    V3    V11       0.03   1
    2    V3     V5       0.01   1
    """
    table = _encoded(data, target, n_bins, missing_values, False)
    domain, rows = table.rows.domain, table.rows.where(table.rows.complete)
    named = as_graph([] if graph is None else moralised(graph, domain.target_name))
    named.remove_nodes_from(table.dropped)
    edges = read_graph(named, domain.predictors, domain.target_name)
    n_left_out = len(table.rows) - len(rows)
    if n_left_out:
        gaps = (table.rows.codes < 0).sum(axis=1)
        worst = domain.names(i for i in np.argsort(-gaps, kind="stable")[:3].tolist() if gaps[i])
        warn(
            f"The tests use the {counted(len(rows), 'complete row')} with a label, and leave out {n_left_out:,}. "
            f"Dropping the columns with the most missing values would keep more: {listing(worst)}."
        )
    pairs = list(combinations(range(domain.n_predictors), 2))
    tests = run_tests(LabelCounts(rows), edges, pairs, np.random.default_rng(seed))
    p_values = np.array([test.p_value for test in tests], dtype=np.float64)
    result = pd.DataFrame(
        {
            "first": name_index([domain.variables[i] for i, _ in pairs]),
            "second": name_index([domain.variables[j] for _, j in pairs]),
            "in_graph": np.array([edges.has_edge(*pair) for pair in pairs], dtype=bool),
            "statistic": np.array([test.statistic for test in tests], dtype=np.float64),
            "df": np.array([test.df for test in tests], dtype=np.int64),
            "p_value": p_values,
            "adjusted_p_value": holm(p_values),
            "method": [test.method for test in tests],
        }
    ).sort_values(["p_value", "statistic"], ascending=[True, False], kind="stable", ignore_index=True)
    result.attrs = {"n_rows": len(rows), "n_left_out": n_left_out}
    return result


@interruptible
def learn_graph(
    data: Any,
    target: Hashable,
    *,
    seed: Seed = 0,
    time_limit: float = 60.0,
    n_bins: int | None = None,
    missing_values: Collection[Any] | None = None,
) -> Graph:
    """Search for the graph that a table's log-odds need.

    Edges are added one at a time while they are significant at 5%, corrected for the number of pairs, and then dropped
    if later ones explain them. So a missing edge is one that the data cannot show, and an interaction of three
    predictors is found only if some pair of them shows too.

    Parameters
    ----------
    data, target, n_bins, missing_values
        As in ``interaction_tests``. If under half of the labelled rows are complete, the missing values are drawn from
        a TAN model, and the rows count for less.
    seed
        For those draws.
    time_limit
        Seconds, after which it warns, and gives the edges so far.

    Returns
    -------
    networkx.Graph
        A node per predictor. Its ``graph["rows"]`` says how the rows were used, and ``graph["finished"]`` whether the
        search ended. If not, ``graph["undecided"]`` lists the pairs that had looked promising by then.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({v: [0, 1] for v in "abc"}, {("a", "b"): [[1, -1], [-1, 1]], ("c",): [0, 1]})
    >>> list(pgd.learn_graph(pgd.MarkovClassifier(f).sample(500, seed=0), "C").edges)
    [('a', 'b')]
    """
    seconds, table = require_number("time_limit", time_limit), _encoded(data, target, n_bins, missing_values, True)
    found = searched_graph(table.rows.labelled(), int(np.random.default_rng(seed).integers(2**31)), seconds)
    graph: Graph = nx.empty_graph(table.columns)
    graph.add_edges_from(named_graph(found, table.rows.domain).edges)
    graph.graph.update(found.graph, undecided=[table.rows.domain.names(pair) for pair in found.graph["undecided"]])
    return graph


def searched_graph(rows: WeightedRows, seed: int, seconds: float) -> Graph:
    """``learn_graph`` for labelled rows, over positions."""
    used, how = rows.where(rows.complete), "the rows with a label and no missing value"
    if used.weights.sum() < _MOSTLY_COMPLETE * rows.weights.sum():
        filled = TrainingSet(rows, lambda training: structures.tan(training.information), seed).complete
        seen = float(np.average((rows.predictor_codes >= 0).mean(axis=0), weights=rows.weights))
        used = WeightedRows(rows.domain, filled.codes, filled.weights * seen**2)  # The share that has both of a pair.
        how = "the labelled rows, with their missing values drawn from a TAN model"
    search = EdgeSearch(LabelCounts(used), clock.now() + seconds)
    try:
        search.run()
        finished = True
    except TimeoutError:
        finished = False
        warn(
            f"The search for edges stopped after {seconds:g} seconds, so the graph may lack some, or have some too "
            f"many. Allow more time with {option('time_limit')}."
        )
    graph: Graph = nx.empty_graph(rows.n_predictors)
    graph.add_edges_from(sorted(search.graph.edges))
    graph.graph.update(
        rows=how, finished=finished, undecided=[pair for pair in search.waiting if not graph.has_edge(*pair)]
    )
    return graph


def _encoded(data: Any, target: Hashable, n_bins: int | None, missing_values: Any, by_name: bool) -> EncodedTable:
    frame = require_frame(data)
    if not isinstance(target, Hashable):
        raise InputTypeError(
            f"target names the data's column of labels; got a {type(target).__name__}. Add it as a column."
        )
    found = match_columns([target], frame.columns.tolist())
    if not found:
        raise InputError(f"The target {target!r} is not a column of the data. {suggestion(target, frame.columns)}")
    labels = pd.Series(frame.iloc[:, found[target]], name=target)
    bins = None if n_bins is None else require_count("n_bins", n_bins, 2)
    return encode_table(
        frame.drop(columns=[frame.columns[found[target]]]), labels, None, TableOptions(bins, missing_values), by_name
    )
