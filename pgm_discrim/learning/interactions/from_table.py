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
from pgm_discrim.fitting import structures
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.interactions.edge_search import EdgeSearch
from pgm_discrim.learning.interactions.null_fit import LabelCounts
from pgm_discrim.learning.interactions.score_tests import PairTest, holm, run_tests
from pgm_discrim.learning.learners.training_set import TrainingSet
from pgm_discrim.learning.raw_table.encoding import EncodedTable, TableOptions, encode_table
from pgm_discrim.model.adapters.pgmpy.log_odds import moralised
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.encoding import require_frame
from pgm_discrim.support.arguments import require_count, require_number
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.budget import Budget
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing, option, suggestion

_MOSTLY_COMPLETE = 0.5  # The search uses complete rows alone if they are at least this share of the labelled ones.
_COLUMNS_NAMED = 3  # The warning of incomplete rows names so many of the columns with the most missing values.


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
    >>> pgd.interaction_tests(votes, target="Class")[["first", "second", "statistic", "df"]].round(2)
      first second  statistic  df
    0    V5    V11       0.31   1
    1    V3    V11       0.03   1
    2    V3     V5       0.01   1
    """
    table = _encoded(data, target, n_bins, missing_values, sort_by_name=False)
    domain = table.rows.domain
    complete_rows = table.rows.where(table.rows.complete)
    given_graph = as_graph([] if graph is None else moralised(graph, domain.target_name))
    given_graph.remove_nodes_from(table.dropped)
    allowed = read_graph(given_graph, domain.predictors, domain.target_name)
    n_left_out = len(table.rows) - len(complete_rows)
    if n_left_out:
        _warn_of_incomplete(table.rows, n_left_out)
    pairs = list(combinations(range(domain.n_predictors), 2))
    tests = run_tests(LabelCounts(complete_rows), allowed, pairs, np.random.default_rng(seed))
    result = _tests_frame(tests, domain, allowed)
    result.attrs = {"n_rows": len(complete_rows), "n_left_out": n_left_out}
    return result


def _warn_of_incomplete(rows: WeightedRows, n_left_out: int) -> None:
    n_missing = (rows.codes < 0).sum(axis=1)
    most_missing = np.argsort(-n_missing, kind="stable")[:_COLUMNS_NAMED].tolist()
    names = rows.domain.names(i for i in most_missing if n_missing[i])
    warn(
        f"The tests use the {counted(len(rows) - n_left_out, 'complete row')} with a label, and leave out "
        f"{n_left_out:,}. Dropping the columns with the most missing values would keep more: {listing(names)}."
    )


def _tests_frame(tests: list[PairTest], domain: Domain, allowed: Graph) -> pd.DataFrame:
    """A line for each test, the smallest p-value first."""
    pairs = [test.pair for test in tests]
    p_values = np.array([test.p_value for test in tests], dtype=np.float64)
    frame = pd.DataFrame(
        {
            "first": name_index([domain.variables[i] for i, _ in pairs]),
            "second": name_index([domain.variables[j] for _, j in pairs]),
            "in_graph": np.array([allowed.has_edge(*pair) for pair in pairs], dtype=bool),
            "statistic": np.array([test.statistic for test in tests], dtype=np.float64),
            "df": np.array([test.df for test in tests], dtype=np.int64),
            "p_value": p_values,
            "adjusted_p_value": holm(p_values),
            "method": [test.method for test in tests],
        }
    )
    return frame.sort_values(["p_value", "statistic"], ascending=[True, False], kind="stable", ignore_index=True)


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
    >>> list(pgd.learn_graph(pgd.MarkovClassifier(f).sample(500, seed=0), target="C").edges)
    [('a', 'b')]
    """
    seconds = require_number("time_limit", time_limit)
    table = _encoded(data, target, n_bins, missing_values, sort_by_name=True)
    domain = table.rows.domain
    search_seed = int(np.random.default_rng(seed).integers(2**31))
    by_position = searched_graph(table.rows.labelled(), search_seed, seconds)
    graph: Graph = nx.empty_graph(table.columns)
    graph.add_edges_from(named_graph(by_position, domain).edges)
    undecided = [domain.names(pair) for pair in by_position.graph["undecided"]]
    graph.graph.update(by_position.graph, undecided=undecided)
    return graph


def searched_graph(rows: WeightedRows, seed: int, seconds: float) -> Graph:
    """Search for the edges that labelled rows need, as ``learn_graph`` does. The nodes are predictors' positions."""
    search_rows, description = _rows_for_search(rows, seed)
    search = EdgeSearch(LabelCounts(search_rows), Budget.timed(seconds))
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
    undecided = [pair for pair in search.waiting if not graph.has_edge(*pair)]
    graph.graph.update(rows=description, finished=finished, undecided=undecided)
    return graph


def _rows_for_search(rows: WeightedRows, seed: int) -> tuple[WeightedRows, str]:
    """Complete rows to search on, and a phrase that tells the user how they were got."""
    complete_rows = rows.where(rows.complete)
    if complete_rows.weights.sum() >= _MOSTLY_COMPLETE * rows.weights.sum():
        return complete_rows, "the rows with a label and no missing value"
    filled = TrainingSet(rows, lambda training: structures.tan(training.information), seed).complete
    observed_share = float(np.average((rows.predictor_codes >= 0).mean(axis=0), weights=rows.weights))
    weights = filled.weights * observed_share**2  # About this share of the rows has both values of a pair.
    description = "the labelled rows, with their missing values drawn from a TAN model"
    return WeightedRows(rows.domain, filled.codes, weights), description


def _encoded(
    data: Any, target: Hashable, n_bins: int | None, missing_values: Any, *, sort_by_name: bool
) -> EncodedTable:
    """Split the labels from a raw table, and encode both as the estimators do."""
    frame = require_frame(data)
    if not isinstance(target, Hashable):
        raise InputTypeError(
            f"target names the data's column of labels; got a {type(target).__name__}. Add it as a column."
        )
    places = match_columns([target], frame.columns.tolist())
    if not places:
        raise InputError(f"The target {target!r} is not a column of the data. {suggestion(target, frame.columns)}")
    labels = pd.Series(frame.iloc[:, places[target]], name=target)
    if n_bins is not None:
        n_bins = require_count("n_bins", n_bins, 2)
    predictors = frame.drop(columns=[frame.columns[places[target]]])
    return encode_table(predictors, labels, None, TableOptions(n_bins, missing_values), sort_by_name)
