"""The potentials of some ``Evidence``, in the two forms that the methods of inference take them.

Those on a single variable become ``StateWeights``. Those that span several variables become ordinary tables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.table import Table
from pgm_discrim.inference.protocol import Answer, Query
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import RowTooLargeError
from pgm_discrim.rows.evidence import CLASS, Evidence
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.limits import require_memory

ROWS_WITH_TABLES = 2**12
"""Rows whose joint potentials become tables at once. Each is a state of one variable, and so must fit an int16."""

_BYTES_PER_WEIGHT = 16  # A float64 for the logarithm, and another for its exponential.


class StateWeights(NamedTuple):
    """The potentials on single variables, for the kernels, which start a missing value's states at these weights.

    Attributes
    ----------
    vector_indices
        Shaped (variables, rows): which vector of ``logs`` each cell has, or -1. Without potentials it is empty.
    logs
        The different vectors of log-weights, shaped (vectors, states of the largest variable). Each peaks at 0.
    log_scale
        For each row, what the vectors leave out: their peaks, and the potentials of the cells that have a state.
    """

    vector_indices: NDArray[np.int32] = np.zeros((0, 0), dtype=np.int32)
    logs: Floats = np.zeros((0, 0))
    log_scale: Floats = np.zeros(1)

    @staticmethod
    def of(evidence: Evidence, keep: int = -1) -> StateWeights:
        """The weights of the rows' potentials on single variables. ``keep`` counts as missing in every row."""
        if not evidence.potentials:
            return NO_WEIGHTS
        unary = {i: potential for i, potential in evidence.potentials.items() if potential.is_on_states_of(i)}
        n_vectors = sum(len(potential.logs) for potential in unary.values())
        width = max((potential.by_state.shape[1] for potential in unary.values()), default=0)
        require_memory(_BYTES_PER_WEIGHT * n_vectors * width, "The uncertain findings", "Pass fewer rows at a time")
        vector_indices = np.full(evidence.codes.shape, -1, dtype=np.int32)
        logs = np.full((n_vectors, width), -np.inf)
        log_scale = np.zeros(len(evidence))

        first_vector = 0
        for variable, potential in unary.items():
            tables = potential.by_state
            n_tables, n_states = tables.shape
            peaks = tables.max(axis=1)
            is_possible = peaks > -np.inf
            logs[first_vector : first_vector + n_tables, :n_states] = (
                tables - np.where(is_possible, peaks, 0.0)[:, None]
            )

            choices = potential.choices
            codes = evidence.codes[variable]
            position = len(vector_indices) - 1 if variable == CLASS else variable
            is_summed = (codes < 0) | (position == keep)
            has_vector = is_summed & (choices > 0) & is_possible[choices]
            vector_indices[variable] = np.where(has_vector, first_vector + choices, -1)
            log_scale += np.where(is_summed, peaks[choices], tables[choices, codes])
            first_vector += n_tables
        return StateWeights(vector_indices, logs, log_scale)

    def for_tree(self, in_logs: bool) -> tuple[NDArray[np.int32], Floats]:
        """The ``vector_indices``, and the weight vectors as logarithms or as probabilities."""
        if in_logs or not self.logs.size:
            return self.vector_indices, self.logs
        return self.vector_indices, np.exp(self.logs)

    @property
    def least_log(self) -> float:
        """A lower bound on the logarithm of what the weights multiply any row by, unless they multiply it by zero."""
        if not self.vector_indices.size:
            return 0.0
        most_vectors = int((self.vector_indices >= 0).sum(axis=0).max())
        return most_vectors * float(self.logs.min(where=self.logs > -np.inf, initial=0.0))


NO_WEIGHTS = StateWeights()


def row_tables(row: Evidence) -> list[Table]:
    """One row's potentials, as tables like the model's own."""
    return [Table(scope, logs[choices[0]]) for scope, logs, choices in row.potentials.values() if choices[0]]


def with_joint_tables(
    answer: Callable[[Sequence[Table], Domain, Query, Evidence], Answer],
    domain: Domain,
    query: Query,
    evidence: Evidence,
) -> Answer:
    """Answer for rows whose potentials span several variables, by a method that takes only those on single ones.

    The domain gains one more predictor, whose state is the row's number, and each joint potential becomes an ordinary
    table that holds it. ``answer`` gets those tables, and the domain, the query and the rows with that predictor.
    """
    selector = domain.n_predictors
    n_rows = len(evidence)
    names = (*domain.predictors.variables, object())
    states = (*domain.predictors.states, tuple(range(n_rows)))
    wider_domain = Domain.join(StateSpace(names, states), domain.target_name, domain.classes)

    tables = []
    for scope, logs, choices in evidence.joint_potentials:
        tables.append(Table((*scope, selector), np.moveaxis(logs[choices], 0, -2)))
    unary = {i: potential for i, potential in evidence.potentials.items() if potential.is_on_states_of(i)}
    wider_codes = np.insert(evidence.codes, selector, np.arange(n_rows), axis=0)
    wider_query = query._replace(
        seed=wider_domain.target if query.seed == domain.target else query.seed,
        keep=wider_domain.target if query.keep == domain.target else query.keep,
    )

    try:
        wider_answer = answer(tables, wider_domain, wider_query, Evidence(wider_codes, unary))
    except RowTooLargeError as error:
        error.codes = np.delete(error.codes, selector)
        raise

    scores, filled, marginals, counts = wider_answer
    if len(filled):
        filled = np.delete(filled, selector, axis=0)
    if len(marginals):
        first_state = sum(domain.predictors.sizes)
        marginals = np.delete(marginals, np.s_[first_state : first_state + n_rows], axis=0)
    n_added_cells = sum(table.values.size for table in tables)
    return Answer(scores, filled, marginals, counts[:-n_added_cells])
