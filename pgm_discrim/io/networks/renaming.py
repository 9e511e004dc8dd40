"""Giving variables and states distinct names that a format can hold, and recording what changed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import pandas as pd

from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.intervals import interval_identifier, intervals_of
from pgm_discrim.rows.name_rules import NameRules
from pgm_discrim.rows.spelling import NUMBER
from pgm_discrim.support.public import public


@public
@dataclass(frozen=True)
class Renamed:
    """The names that had to change in a network file. It is true if any did.

    Attributes
    ----------
    variables
        ``{variable: new name}``.
    states
        ``{variable: {state: new name}}``, under each variable's old name.
    """

    variables: dict[Hashable, str]
    states: dict[Hashable, dict[Hashable, str]]

    def __bool__(self) -> bool:
        return bool(self.variables or self.states)

    def __str__(self) -> str:
        lines = [f"variable {old!r} is {new!r}" for old, new in self.variables.items()]
        for name, states in self.states.items():
            lines.append(f"in {name!r}, " + ", ".join(f"{str(old)!r} is {new!r}" for old, new in states.items()))
        return "; ".join(lines)


def _state_names(states: Sequence[Hashable], spell: Callable[[str], str]) -> list[str]:
    """The preferred name of each state, before the names are made distinct.

    A state that stands for numbers gets a name that those numbers still match.
    """
    names = [_state_name(str(state), spell) for state in states]
    intervals = intervals_of(states)
    # A variable's intervals change together, since which ends "1_to_3" holds depends on the states beside it.
    any_interval_changed = any(isinstance(states[i], str) and names[i] != states[i] for i in intervals)
    for i, interval in intervals.items():
        if any_interval_changed or isinstance(states[i], pd.Interval):
            names[i] = interval_identifier(interval)
    return names


def _state_name(text: str, spell: Callable[[str], str]) -> str:
    """One state's name as the format spells it.

    A number that the format cannot hold becomes a whole number if it is one, or else the interval of just itself.
    """
    name = spell(text)
    if name == text or not NUMBER.fullmatch(text):
        return name
    value = float(text)
    if not math.isfinite(value):
        return name

    integer_text = str(int(Decimal(text)))
    if Decimal(integer_text) == Decimal(text) and spell(integer_text) == integer_text:
        return integer_text
    return interval_identifier(pd.Interval(value, value, "both"))


def _distinct(
    names: Sequence[Hashable], wanted: Sequence[str], spell: Callable[[str], str], key: Callable[[str], str] = str
) -> tuple[str, ...]:
    """The wanted names, with a number after each that is already taken. Names with the same ``key`` count as one."""

    def turn(i: int) -> tuple[bool, bool]:
        """Names that need no change choose first, and among those the ones that were text already."""
        return wanted[i] != str(names[i]), not isinstance(names[i], str)

    new_names = list(wanted)
    taken = set()
    n_clashes = Counter[str]()
    for i in sorted(range(len(names)), key=turn):
        while key(new_names[i]) in taken:
            n_clashes[wanted[i]] += 1
            new_names[i] = spell(f"{wanted[i]}_{n_clashes[wanted[i]] + 1}")
        taken.add(key(new_names[i]))
    return tuple(new_names)


def _changes(old_names: Sequence[Hashable], new_names: Sequence[str]) -> dict[Hashable, str]:
    """The new name of each old one whose text differs from it."""
    return {old: new for old, new in zip(old_names, new_names, strict=True) if str(old) != new}


def writable(space: StateSpace, rules: NameRules) -> tuple[StateSpace, Renamed]:
    """The variables and states under names that follow a format's rules, and the changes."""
    wanted = [rules.variable(str(name)) for name in space.variables]
    new_variables = _distinct(space.variables, wanted, rules.variable, str.lower if rules.ignores_case else str)

    new_states = []
    state_changes = {}
    for variable, states in zip(space.variables, space.states, strict=True):
        state_names = _distinct(states, _state_names(states, rules.state), rules.state)
        new_states.append(state_names)
        changes = _changes(states, state_names)
        if changes:
            state_changes[variable] = changes

    renamed = Renamed(_changes(space.variables, new_variables), state_changes)
    return StateSpace(new_variables, tuple(new_states)), renamed
