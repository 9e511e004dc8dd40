"""What every method of inference is asked, and what it answers.

A new kind of question is a task here, a branch in each method that can answer it, and nothing in the callers.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from pgm_discrim.core.decisions import given_labels
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arrays import Codes, Floats, Ints, logsumexp

# The tasks. The kernels rely on the last three being last.
SCORE = 0  # The logarithm of the tables' product, summed over the missing values, for each state of ``keep``.
ESTIMATE = 1  # Only the cost of ``SCORE``.
DRAW = 2  # One joint draw of the missing values.
BEST = 3  # The most probable joint state of the missing values.
MARGINALS = 4  # The distribution of each missing value.
MODES = 5  # The most probable state of each missing value.
COUNTS = 6  # The distribution of each table's cells, weighted and summed over the rows.

# Which tables may be dropped with a missing variable that no other table holds: a Bayesian network's barren nodes.
KEEP_ALL = 0  # No table is dropped.
DROP_EXACT = 1  # A table is dropped if its sum over the variable is constant.
DROP_ROUNDED = 2  # A table is also dropped if that sum would be constant but for the rounding of a file's digits.

TIE = 1e-12
"""Probabilities that differ by less than this share count as equal, so that rounding does not choose the mode."""

_SEED_LIMIT = 2**62  # Seeds stay below this, which leaves the kernels room to add to them within an int64.


class Query(NamedTuple):
    """What to work out for each row.

    Attributes
    ----------
    task
        ``SCORE``, ``DRAW`` or another of the tasks above.
    seed
        Only tables linked to this variable through missing values need take part, so scores are right up to a constant
        per row. With -1, all tables do.
    keep
        A variable that is not summed out, whether or not the row has it; or -1.
    dropping
        Which barren nodes may be dropped.
    logs
        Whether elimination works in logarithms from the start, and not only for rows that near underflow.
    one_off
        Whether no such rows will follow. A method is then prepared only if these rows alone repay it.
    """

    task: int
    seed: int = -1
    keep: int = -1
    dropping: int = KEEP_ALL
    logs: bool = False
    one_off: bool = False


class Answer(NamedTuple):
    """The results for a block of rows. Those that the task does not give are empty.

    Attributes
    ----------
    scores
        Shaped (states of ``keep``, rows), or (1, rows). NaN passes a row on to the next method.
    filled
        Shaped (variables, rows): a state for each missing value that took part. An impossible row keeps its -1s.
    marginals
        Shaped (all variables' states, rows): the probability of each state of each such missing value.
    counts
        For each cell of each table, Σ weight · p(cell | row). An impossible row adds nothing.
    """

    scores: Floats = np.zeros((1, 0))
    filled: Codes = np.zeros((0, 0), dtype=np.int16)
    marginals: Floats = np.zeros((0, 0))
    counts: Floats = np.zeros(0)


class Posteriors(NamedTuple):
    """The posteriors of some variables for a block of rows, with the probability of each row.

    Attributes
    ----------
    states
        Shaped (states, rows): p(state | row) for each state of each variable in turn. An impossible row has NaN.
    log_rows
        ln p(row), up to a constant that all rows share. It is -inf for an impossible row.
    """

    states: Floats
    log_rows: Floats


class Method(Protocol):
    """One exact way to answer queries about a product of tables. ``MethodChoice`` picks among them."""

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        """An estimate of the time for one of these rows, which is the same on every machine and in every call."""

    def answer(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None, weights: Floats | None = None
    ) -> Answer:
        """Answer for each row. ``DRAW`` needs ``rng``, and ``COUNTS`` a weight per row."""


def row_seeds(rng: np.random.Generator | Ints, n_rows: int) -> Ints:
    """One seed for each row's draw. ``rng`` is either a generator of new seeds, or the seeds themselves."""
    if isinstance(rng, np.ndarray):
        return rng
    return np.asarray(rng.integers(_SEED_LIMIT, size=n_rows))


def first_modes(probabilities: Floats) -> Ints:
    """Each row's most probable state, or the first of those that tie. ``probabilities`` is shaped (states, rows)."""
    ties_with_best = (1 + TIE) * probabilities >= probabilities.max(axis=0)
    return np.asarray(ties_with_best.argmax(axis=0))


def summed_over_classes(scores: Floats, codes: Codes) -> Floats:
    """Turn scores shaped (classes, rows) into those of a query that keeps no variable, shaped (1, rows).

    A row with a label gets that class's score, and any other the sum over the classes. A row with NaN keeps it.
    """
    is_passed_on = np.isnan(scores[:1])
    labelled_scores = given_labels(np.where(is_passed_on, 0.0, scores), codes[-1])
    return np.where(is_passed_on, np.nan, logsumexp(labelled_scores, axis=0))
