"""Variables and their states, in order. Below the public methods, both are known by position alone."""

from __future__ import annotations

import math
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgm_discrim.errors import InputError, InputTypeError, UnknownStateError
from pgm_discrim.rows.doubts import doubt_about
from pgm_discrim.rows.likelihoods import Likelihood, uncertain_finding_error
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.polarity import positive_state
from pgm_discrim.rows.reading import Reading
from pgm_discrim.rows.spelling import MISSING, GapSpellings, is_missing, plain
from pgm_discrim.support.arrays import Codes, Mask, Scope
from pgm_discrim.support.limits import BYTES_PER_ENTRY, require_memory, require_table
from pgm_discrim.support.wording import listing, suggestion

StateNames: TypeAlias = Mapping[Any, Iterable[Any]]

MAX_STATES = int(np.iinfo(np.int16).max)  # Codes are int16.
STATES_LISTED = 12  # The most states that a message about a mismatch lists.


def checked_states(variable: Hashable, states: Iterable[Hashable]) -> tuple[Hashable, ...]:
    """A variable's states as a tuple: ordered, distinct, hashable and none of them missing."""
    if isinstance(states, str | Set) or not isinstance(states, Iterable):
        raise InputTypeError(f"The states of {variable!r} must be an ordered list; got {states!r}.")
    plain_states = tuple(map(plain, states))
    try:
        has_repeats = len(set(plain_states)) < len(plain_states)
    except TypeError as error:
        raise InputTypeError(f"The states of {variable!r} must be hashable: {error}.") from error
    if not 0 < len(plain_states) <= MAX_STATES:
        raise InputError(f"{variable!r} needs from 1 to {MAX_STATES:,} states; got {len(plain_states):,}.")
    if has_repeats:
        raise InputError(f"{variable!r} lists a state twice in {listing(plain_states)}. Give each state once.")
    if any(map(is_missing, plain_states)):
        raise InputError(f"{variable!r} has None or NaN as a state, which means a missing cell. Rename it.")
    return plain_states


def bin_states(cuts: Iterable[float]) -> list[Any]:
    """Intervals that cover all numbers, closed on the left as in scikit-learn's binning."""
    ends = [-math.inf, *map(float, cuts), math.inf]
    return [pd.Interval(left, right, closed="left") for left, right in pairwise(ends)]


def default_target(taken: Container[Hashable]) -> str:
    """The name of a class that was given none: "C", with underscores added while that name is taken."""
    name = "C"
    while name in taken:
        name += "_"
    return name


def name_index(names: Sequence[Hashable]) -> pd.Index[Any]:
    """An index that keeps each name as it is: tuples stay tuples and integers stay integers."""
    are_of_one_type = len(set(map(type, names))) == 1
    return pd.Index(list(names), dtype=None if are_of_one_type else object, tupleize_cols=False)


@dataclass(frozen=True)
class StateSpace:
    """Variables, each with its ordered states. A state's position is its code."""

    variables: tuple[Hashable, ...]
    states: tuple[tuple[Hashable, ...], ...]
    reading: Reading = field(default_factory=Reading, compare=False)

    @staticmethod
    def of(state_names: StateNames, reading: Reading | None = None) -> StateSpace:
        """The space of a user's ``{variable: [states]}``."""
        if not isinstance(state_names, Mapping):
            raise InputTypeError(f"state_names must be {{variable: [states]}}; got {type(state_names).__name__}.")
        states = tuple(checked_states(variable, states) for variable, states in state_names.items())
        return StateSpace(tuple(map(plain, state_names)), states, reading or Reading())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.variables, self.states, self.reading)  # Leaves the cached look-ups out of pickles.

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle of release 0.1.0, which had no ``reading``, and held the look-ups."""
        vars(self).update(variables=state["variables"], states=state["states"], reading=Reading())

    def __len__(self) -> int:
        return len(self.variables)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.states))

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        return {variable: i for i, variable in enumerate(self.variables)}

    @cached_property
    def matchers(self) -> tuple[Matcher, ...]:
        """For each variable, the ``Matcher`` that finds a cell among its states."""
        reading = self.reading
        gaps = GapSpellings(reading.missing_values)
        counts = set(reading.counts)
        never_negative = {name for name, (low, *_) in reading.ranges.items() if low >= 0}
        return tuple(
            Matcher(states, gaps, name in counts, reading.upcast, is_informative, name in never_negative)
            for name, states, is_informative in zip(self.variables, self.states, self.informative, strict=True)
        )

    @cached_property
    def informative(self) -> tuple[bool, ...]:
        """For each variable, whether its last state stands for a missing value."""
        names = set(self.reading.informative)
        return tuple(variable in names for variable in self.variables)

    @cached_property
    def missing_codes(self) -> list[int]:
        """The row in which every value is missing."""
        return [
            size - 1 if is_informative else MISSING
            for size, is_informative in zip(self.sizes, self.informative, strict=True)
        ]

    def state_names(self, scope: Iterable[int] | None = None) -> dict[Hashable, list[Hashable]]:
        """``{variable: [states]}`` for the variables of a scope, or by default for all."""
        if scope is None:
            scope = range(len(self))
        return {self.variables[i]: list(self.states[i]) for i in scope}

    def names(self, scope: Iterable[int]) -> tuple[Hashable, ...]:
        return tuple(self.variables[i] for i in scope)

    def shape(self, scope: Iterable[int]) -> tuple[int, ...]:
        return tuple(self.sizes[i] for i in scope)

    def cells(self, scope: Iterable[int]) -> int:
        """The number of cells in a table over the scope."""
        return math.prod(self.shape(scope))

    def require_table(self, scope: Scope, depth: int, way_out: str) -> None:
        """Refuse a table over ``scope``, with ``depth`` numbers per cell, that would pass the memory limit."""
        require_table(self.cells(scope), depth, self.names(scope), way_out)

    def require_tables(self, scopes: Sequence[Scope], depth: int, way_out: str) -> None:
        """Refuse tables with ``depth`` numbers per cell that would pass the memory limit, alone or together."""
        largest = max(scopes, key=self.cells, default=())
        self.require_table(largest, depth, way_out)
        n_entries = depth * sum(map(self.cells, scopes))
        require_memory(BYTES_PER_ENTRY * n_entries, f"A set of {len(scopes):,} tables", way_out)

    def has(self, name: Any) -> bool:
        """Whether a name, which need not be hashable, is one of the variables."""
        try:
            return name in self.positions
        except TypeError:
            return False

    def position(self, variable: Hashable) -> int:
        if not self.has(variable):
            raise InputError(f"{variable!r} is not a known variable. {suggestion(variable, self.variables)}")
        return self.positions[variable]

    def scope(self, variables: Any) -> Scope:
        """Positions of one variable or of several. A set is put in the variables' order."""
        if self.has(variables) or isinstance(variables, str) or not isinstance(variables, Iterable):
            return (self.position(variables),)
        scope = tuple(map(self.position, variables))
        if len(set(scope)) < len(scope):
            raise InputError(f"A variable is named twice in {listing(self.names(scope))}. Name each once.")
        return tuple(sorted(scope)) if isinstance(variables, Set) else scope

    def unknown_state(self, position: int, value: object, place: str = "", way_out: str = "") -> UnknownStateError:
        """The error for a value that is none of the states, with its two readings if it has two."""
        statement = f"{self.variables[position]!r} has the value {plain(value)!r}{place}"
        doubt = doubt_about(value, self.matchers[position])
        if doubt:
            return UnknownStateError(f"{statement}. {doubt}")
        return UnknownStateError(
            f"{statement}, which does not match exactly one of its states: "
            f"{listing(self.states[position], STATES_LISTED)}. Correct the value{way_out}."
        )

    def code(self, position: int, value: object) -> int:
        """The code of a value that must be one of a variable's states."""
        code = self.matchers[position].code(value)
        if code >= 0:
            return code
        if isinstance(value, Likelihood):
            raise uncertain_finding_error(self.variables[position])
        raise self.unknown_state(position, value)

    def assignment(self, states: Mapping[Any, Any] | None) -> dict[int, int]:
        """A user's ``{variable: state}`` as ``{position: code}``."""
        if states is None:
            return {}
        if not isinstance(states, Mapping | pd.Series):
            raise InputTypeError(f"Expected {{variable: state}}; got {states!r}.")
        state_at = {self.position(name): state for name, state in states.items()}
        return {i: self.code(i, state) for i, state in state_at.items()}

    def center(self, states: Mapping[Any, Any] | None) -> list[int]:
        """A whole row of codes: the given states, and the first state elsewhere."""
        codes = self.assignment(states)
        return [codes.get(i, 0) for i in range(len(self))]

    def row(self, codes: Iterable[int]) -> dict[Hashable, Hashable]:
        """One complete row of codes as ``{variable: state}``."""
        return {name: states[code] for name, states, code in zip(self.variables, self.states, codes, strict=True)}

    def column(self, position: int, codes: Any) -> pd.Categorical:
        """One variable's codes as a categorical of its states."""
        return pd.Categorical.from_codes(codes, name_index(self.states[position]))

    def frame(self, codes: Codes, *, categorical: bool = True) -> pd.DataFrame:
        """Rows of codes as a DataFrame of states."""
        columns = {
            i: self.column(i, codes[i]) if categorical else name_index(self.states[i]).take(codes[i])
            for i in range(len(self))
        }
        frame = pd.DataFrame(columns, index=pd.RangeIndex(codes.shape[1]))
        return frame.set_axis(name_index(self.variables), axis=1)


class Domain(StateSpace):
    """A classifier's variables: the predictors, which keep their own positions, and the class.

    Other code asks the domain where the class stands, in scopes and in blocks of codes.
    """

    @classmethod
    def join(cls, predictors: StateSpace, target: Hashable | None, classes: Sequence[Hashable]) -> Domain:
        """The predictors with a class variable. A ``target`` of None is named "C", or "C_" if that is taken."""
        if len(classes) < 2:
            raise InputError(f"A classifier needs at least two classes; got {listing(classes)}.")
        if target is None:
            target = default_target(predictors.positions)
        elif predictors.has(target):
            raise InputError(f"The target {target!r} is also a predictor. Give the class another name.")
        return cls((*predictors.variables, plain(target)), (*predictors.states, tuple(classes)), predictors.reading)

    def knowing(self, **facts: Any) -> Domain:
        """A copy of the domain, with these fields of its ``Reading`` changed."""
        return Domain(self.variables, self.states, replace(self.reading, **facts))

    @cached_property
    def predictors(self) -> StateSpace:
        return StateSpace(self.variables[: self.target], self.states[: self.target], self.reading)

    @property
    def n_predictors(self) -> int:
        return len(self.variables) - 1

    @property
    def target(self) -> int:
        """The position of the class variable."""
        return self.n_predictors

    @property
    def target_name(self) -> Hashable:
        return self.variables[self.target]

    @property
    def classes(self) -> tuple[Hashable, ...]:
        return self.states[self.target]

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @cached_property
    def positive(self) -> int | None:
        """The position of the positive one of two classes; or None if no user, file or name says which."""
        if self.n_classes != 2:
            return None
        if self.reading.named_positive:
            return 1
        faults = self.reading.marks.get("faults", {}).get(self.target_name, ())
        if len(faults) == 1 and faults[0] in self.classes:
            return self.classes.index(faults[0])
        return positive_state(self.classes)

    def class_in_view(self, positive: Hashable | None) -> int:
        """The class that a result speaks of, and names: the user's, or else the positive one, or else the second."""
        if positive is not None:
            return self.code(self.target, positive)
        return 1 if self.positive is None else self.positive

    @cached_property
    def class_index(self) -> pd.Index[Any]:
        return name_index(self.classes)

    def labels(self, codes: Codes) -> Codes:
        """The class codes in a block of rows, as a view."""
        labels: Codes = codes[self.target]
        return labels

    def predictor_codes(self, codes: Codes) -> Codes:
        """The predictors' codes in a block of rows, as a view."""
        return codes[: self.target]

    def has_gaps(self, codes: Codes) -> Mask:
        """Which rows lack some predictor."""
        return np.asarray(self.predictor_codes(codes).min(axis=0, initial=0) < 0)


def class_array(classes: Sequence[Any]) -> NDArray[Any]:
    """The labels as scikit-learn's ``classes_``."""
    return name_index([plain(label) for label in classes]).to_numpy(copy=True)
