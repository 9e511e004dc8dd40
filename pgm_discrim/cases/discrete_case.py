"""One row's question about raw numbers, as a question about states, which the searches on f's tree can answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pgm_discrim.cases.number_line import NumberLine, NumberStates
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import Scorer
from pgm_discrim.core.table import Table, merged
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.evidence import Evidence, Key, NumberOf, Potential
from pgm_discrim.support.arrays import Codes, Floats

# Log-odds beyond this are *vast*, as a line's are towards infinity. The tree tells a tie from a margin by the size of
# its tables, so vast log-odds are cut down to what just outweighs all the rest.
_VAST = 1e6
_LARGEST_CUT = 750.0  # No threshold strictly between 0 and 1 has larger log-odds, in double precision.


class DiscreteCase:
    """A row, f and the model, with a few states in place of each number's bins: the row's own, then those ``offered``.

    A number that the row lacks, and for which no states are offered, keeps its bins.

    Attributes
    ----------
    domain, function, row
        All three are on the new states. The row has no raw numbers, since the function's tables hold them.
    has_vast_number
        Whether the log-odds of one of the row's own numbers were cut down. Then the function proves nothing.
    """

    def __init__(
        self,
        scorer: Scorer,
        function: CodedFunction,
        row: Evidence,
        lines: Mapping[int, NumberLine],
        offered: Mapping[int, NumberStates],
    ) -> None:
        self._scorer = scorer
        self._real_row = row
        self._lines = lines
        self._states = dict(offered)
        self.has_vast_number = False
        codes = row.codes.copy()
        for i, line in lines.items():
            if codes[i, 0] >= 0:
                own_state = line.own_state(row)
                self._states[i] = own_state.followed_by(offered[i]) if i in offered else own_state
                self.has_vast_number |= bool(_spans(own_state.logs).max() > _VAST)
                codes[i] = 0

        real = function.domain
        states = list(real.predictors.states)
        for i, new_states in self._states.items():
            states[i] = tuple(range(len(new_states.bins)))
        self.domain = Domain.join(StateSpace(real.predictors.variables, tuple(states)), real.target_name, real.classes)
        self.function = replace(function, domain=self.domain, tables=tuple(merged(self._tables(function))))

        uncertain: dict[Key, Potential] = {
            key: potential._replace(logs=self._on_new_states(potential.logs, potential.scope, first_axis=1))
            for key, potential in row.on_bins().potentials.items()
        }
        self.row = Evidence(codes, uncertain)

    def _tables(self, function: CodedFunction) -> list[Table]:
        """f's tables on the new states, and one more for what each number adds to its bin."""
        tables = [table.holding(self._on_new_states(table.values, table.scope)) for table in function.tables]
        number_logs = {i: states.logs for i, states in self._states.items() if self._lines[i].bears_on_class}
        spans = [_spans(logs) for logs in number_logs.values()]
        ordinary_size = function.finite_size + sum(span.max(where=span <= _VAST, initial=0.0) for span in spans)
        outweighs_the_rest = 2 * ordinary_size + _LARGEST_CUT
        for i, logs in number_logs.items():
            scope = self._lines[i].scope
            values = self._on_new_states(_with_gaps_up_to(logs, outweighs_the_rest), scope, first_axis=1)
            tables.append(Table((i, *scope), values))
        return tables

    def _on_new_states(self, values: Floats, scope: Sequence[int], first_axis: int = 0) -> Floats:
        """An array with an axis for each variable of a scope, in which each new state has the entries of its bin."""
        for axis, i in enumerate(scope, first_axis):
            if i in self._states:
                values = values.take(self._states[i].bins, axis)
        return values

    def real_rows(self, codes: Codes) -> Evidence:
        """Rows of the new states, shaped (variables, rows), as the model takes them."""
        rows = self._real_row.with_codes(codes.copy())
        potentials = dict(rows.potentials)
        for i, states in self._states.items():
            rows.codes[i] = states.bins[codes[i]]
            logs = np.concatenate([np.zeros_like(states.logs[:1]), states.logs[codes[i]]])
            potentials[NumberOf(i)] = Potential(self._lines[i].scope, logs, np.arange(1, len(logs)))
        return Evidence(rows.codes, potentials)

    def class_scores(self, evidence: Evidence) -> Floats:
        """The model's own scores for rows of the new states."""
        return self._scorer.class_scores(self.real_rows(evidence.codes))

    def new_numbers(self, row: Codes) -> dict[int, float]:
        """By variable, the offered numbers that a row of the new states has."""
        numbers = {i: float(states.numbers[row[i]]) for i, states in self._states.items()}
        return {i: number for i, number in numbers.items() if not np.isnan(number)}


def _spans(logs: Floats) -> Floats:
    """The largest finite log-odds between two classes, which lie along the last axis."""
    least = logs.min(axis=-1, where=logs > -np.inf, initial=np.inf)
    return np.asarray(np.maximum(logs.max(axis=-1) - least, 0.0))


def _with_gaps_up_to(logs: Floats, widest: float) -> Floats:
    """Log-potentials with the best class at 0, and each other at most ``widest`` below the one just above it."""
    best_first = np.argsort(-logs, axis=-1)
    ranked = np.take_along_axis(logs, best_first, axis=-1)
    with np.errstate(invalid="ignore"):
        gaps = -np.diff(ranked, axis=-1, prepend=ranked[..., :1])
    narrowed = np.empty_like(logs)
    np.put_along_axis(narrowed, best_first, -np.fmin(gaps, widest).cumsum(axis=-1), axis=-1)
    return np.where(logs > -np.inf, narrowed, -np.inf)
