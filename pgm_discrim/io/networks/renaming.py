"""Giving variables and states distinct names that a format can hold, and recording what changed."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal

import pandas as pd

from pgm_discrim.io.networks.name_rules import NameRules
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.intervals import interval_identifier, intervals_of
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
    """The name that each state would like. One that stands for numbers gets a name that those numbers still match."""
    names = [_state_name(str(state), spell) for state in states]
    intervals = intervals_of(states)
    # A variable's intervals change together, since which ends "1_to_3" holds depends on the states beside it.
    respell = any(isinstance(states[i], str) and names[i] != states[i] for i in intervals)
    for i, interval in intervals.items():
        if respell or isinstance(states[i], pd.Interval):
            names[i] = interval_identifier(interval)
    return names


def _state_name(text: str, spell: Callable[[str], str]) -> str:
    """A number that the format cannot hold becomes a whole number if it is one, or else the interval of just itself."""
    name = spell(text)
    if name == text or not NUMBER.fullmatch(text) or not math.isfinite(value := float(text)):
        return name
    whole = str(int(Decimal(text)))
    if Decimal(whole) == Decimal(text) and spell(whole) == whole:
        return whole
    return interval_identifier(pd.Interval(value, value, "both"))


def _distinct(
    names: Sequence[Hashable], wanted: Sequence[str], spell: Callable[[str], str], key: Callable[[str], str] = str
) -> tuple[str, ...]:
    """The wanted names, with a number after each that is already taken. Names that need no change choose first."""
    result, taken, numbers = list(wanted), set(), Counter[str]()
    for place in sorted(range(len(names)), key=lambda i: (wanted[i] != str(names[i]), not isinstance(names[i], str))):
        while key(result[place]) in taken:
            numbers[wanted[place]] += 1
            result[place] = spell(f"{wanted[place]}_{numbers[wanted[place]] + 1}")
        taken.add(key(result[place]))
    return tuple(result)


def writable(space: StateSpace, rules: NameRules) -> tuple[StateSpace, Renamed]:
    """The variables and states under names that follow a format's rules, and the changes."""
    wanted = [rules.variable(str(name)) for name in space.variables]
    variables = _distinct(space.variables, wanted, rules.variable, str.lower if rules.ignores_case else str)
    states = tuple(_distinct(own, _state_names(own, rules.state), rules.state) for own in space.states)

    def changes(old: Sequence[Hashable], new: Sequence[str]) -> dict[Hashable, str]:
        return {before: after for before, after in zip(old, new, strict=True) if str(before) != after}

    by_variable = {
        name: changes(old, new) for name, old, new in zip(space.variables, space.states, states, strict=True)
    }
    renamed = Renamed(
        changes(space.variables, variables), {name: found for name, found in by_variable.items() if found}
    )
    return StateSpace(variables, states), renamed
