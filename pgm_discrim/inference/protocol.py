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
SCORE = 0  # ln of the tables' product, summed over the missing values, for each state of ``keep``.
ESTIMATE = 1  # Only the cost of doing so.
DRAW = 2  # One joint draw of the missing values.
BEST = 3  # Their most probable joint state.
MARGINALS = 4  # The distribution of each one.
MODES = 5  # The most probable state of each one.
COUNTS = 6  # The distribution of each table's cells, weighted and summed over the rows.

# Which tables may be dropped with a missing variable that no other table holds: a Bayesian network's barren nodes.
KEEP_ALL = 0
DROP_EXACT = 1  # Those whose sum over the variable is constant.
DROP_ROUNDED = 2  # Also those where it would be, but for the rounding of a file's digits.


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


class Method(Protocol):
    """One exact way to answer queries about a product of tables. ``MethodChoice`` picks among them."""

    def nanoseconds(self, query: Query, evidence: Evidence) -> float:
        """An estimate of the time for one of these rows, which is the same on every machine and in every call."""

    def answer(
        self, query: Query, evidence: Evidence, rng: np.random.Generator | None = None, weights: Floats | None = None
    ) -> Answer:
        """Answer for each row. ``DRAW`` needs ``rng``, and ``COUNTS`` a weight per row."""


def row_seeds(rng: np.random.Generator | Ints, n_rows: int) -> Ints:
    """The number from which each row's draw follows: those given, or new ones from a generator."""
    return rng if isinstance(rng, np.ndarray) else np.asarray(rng.integers(2**62, size=n_rows))


def summed_over_classes(scores: Floats, codes: Codes) -> Floats:
    """Scores by class as those of a query that keeps no variable, in which a row's label counts. NaN stays."""
    passed = np.isnan(scores[:1])
    return np.where(passed, np.nan, logsumexp(given_labels(np.where(passed, 0.0, scores), codes[-1]), axis=0))
