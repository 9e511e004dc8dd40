"""The potentials of some ``Evidence``, in the two forms that the methods of inference take them."""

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


class StateWeights(NamedTuple):
    """The potentials on single variables, for the kernels, which start a missing value's states at these weights.

    Attributes
    ----------
    lines
        Shaped (variables, rows): the line of ``logs`` that each cell has, or -1. Without potentials it is empty.
    logs
        Shaped (lines, states of the largest variable), with a peak of 0 on each line.
    log_scale
        For each row, what the lines leave out: their peaks, and the potentials of the cells that have a state.
    """

    lines: NDArray[np.int32] = np.zeros((0, 0), dtype=np.int32)
    logs: Floats = np.zeros((0, 0))
    log_scale: Floats = np.zeros(1)

    @staticmethod
    def of(evidence: Evidence, keep: int = -1) -> StateWeights:
        """The variable ``keep`` counts as missing in every row."""
        if not evidence.potentials:
            return NO_WEIGHTS
        unary = {i: potential for i, potential in evidence.potentials.items() if potential.is_on_states_of(i)}
        n_lines = sum(len(potential.logs) for potential in unary.values())
        width = max((potential.by_state.shape[1] for potential in unary.values()), default=0)
        require_memory(16 * n_lines * width, "The uncertain findings", "Pass fewer rows at a time")
        lines = np.full(evidence.codes.shape, -1, dtype=np.int32)
        logs = np.full((n_lines, width), -np.inf)
        log_scale = np.zeros(len(evidence))

        first = 0
        for variable, potential in unary.items():
            tables = potential.by_state
            choices = potential.choices
            peaks = tables.max(axis=1)
            is_possible = peaks > -np.inf
            logs[first : first + len(tables), : tables.shape[1]] = tables - np.where(is_possible, peaks, 0.0)[:, None]
            codes = evidence.codes[variable]
            position = len(lines) - 1 if variable == CLASS else variable
            is_summed = (codes < 0) | (position == keep)
            lines[variable] = np.where(is_summed & (choices > 0) & is_possible[choices], first + choices, -1)
            log_scale += np.where(is_summed, peaks[choices], tables[choices, codes])
            first += len(tables)
        return StateWeights(lines, logs, log_scale)

    def for_tree(self, in_logs: bool) -> tuple[NDArray[np.int32], Floats]:
        """The ``lines``, and their weights as logarithms or as probabilities."""
        return self.lines, self.logs if in_logs or not self.logs.size else np.exp(self.logs)

    @property
    def least_log(self) -> float:
        """A bound under the logarithm of what the lines multiply any row by, unless that is zero."""
        if not self.lines.size:
            return 0.0
        most_lines = int((self.lines >= 0).sum(axis=0).max())
        return most_lines * float(self.logs.min(where=self.logs > -np.inf, initial=0.0))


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
    wider = Domain.join(StateSpace(names, states), domain.target_name, domain.classes)
    joint = evidence.joint_potentials
    tables = [Table((*scope, selector), np.moveaxis(logs[choices], 0, -2)) for scope, logs, choices in joint]
    unary = {i: potential for i, potential in evidence.potentials.items() if potential.is_on_states_of(i)}
    codes = np.insert(evidence.codes, selector, np.arange(n_rows), axis=0)
    seed, keep = (wider.target if i == domain.target else i for i in (query.seed, query.keep))

    try:
        found = answer(tables, wider, query._replace(seed=seed, keep=keep), Evidence(codes, unary))
    except RowTooLargeError as error:
        error.codes = np.delete(error.codes, selector)
        raise

    if len(found.filled):
        found = found._replace(filled=np.delete(found.filled, selector, axis=0))
    if len(found.marginals):
        first_state = sum(domain.predictors.sizes)
        found = found._replace(marginals=np.delete(found.marginals, np.s_[first_state : first_state + n_rows], axis=0))
    n_added_cells = sum(table.values.size for table in tables)
    return found._replace(counts=found.counts[:-n_added_cells])
