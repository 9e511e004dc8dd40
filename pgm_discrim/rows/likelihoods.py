"""``Likelihood``: an uncertain finding, as a user puts it in a cell."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.spelling import plain
from pgm_discrim.support.public import public


@public
class Likelihood:
    """An uncertain finding, to put in a cell in place of a state: Pearl's virtual evidence.

    It multiplies the probability of each state by a weight. Only the weights' ratios matter. They are not the
    probabilities that the variable ends up with, which also depend on its prior and on the other findings.

    Parameters
    ----------
    weights
        ``{state: weight}``: how likely what you saw is under each state. States left out get 0.

    Attributes
    ----------
    others
        The weight of the states that are not listed: 1 for ``none_of``, and otherwise 0.

    References
    ----------
    Pearl, *Probabilistic Reasoning in Intelligent Systems* (1988).

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="lung")
    >>> model.predict_proba({"xray": ["yes", pgd.Likelihood({"yes": 0.8, "no": 0.2}), None]})["yes"].round(3).tolist()
    [0.489, 0.163, 0.055]
    """

    __slots__ = ("_hash", "_weights", "others")

    def __init__(self, weights: Mapping[Any, float]) -> None:
        if not isinstance(weights, dict | Mapping | pd.Series):
            raise InputTypeError(
                f"A Likelihood takes {{state: weight}}; got {weights!r}. For states alone, use any_of."
            )
        for state, weight in weights.items():
            if not isinstance(weight, float | Real) or not 0 <= weight < math.inf:
                raise InputError(f"The weight of {state!r} must be a finite number of at least 0; got {weight!r}.")

        self._weights = {plain(state): float(weight) for state, weight in weights.items()}
        self.others = 0.0
        if not any(self._weights.values()):
            raise InputError("A Likelihood of all zeros rules every state out. Give some state a positive weight.")
        self._hash = hash(frozenset(self._weights.items()))

    @classmethod
    def any_of(cls, *states: Hashable) -> Likelihood:
        """The finding that the variable is in one of these states. As text, that is ``"mild|severe"``.

        Parameters
        ----------
        *states
            The states that are possible.

        Returns
        -------
        Likelihood
            With a weight of 1 for those, and 0 for the others.
        """
        return cls(dict.fromkeys(_checked_arguments(states), 1.0))

    @classmethod
    def none_of(cls, *states: Hashable) -> Likelihood:
        """The finding that the variable is in none of these states.

        Parameters
        ----------
        *states
            The states that are ruled out.

        Returns
        -------
        Likelihood
            With a weight of 0 for those, and 1 for the others.
        """
        return cls.any_of(*states)._complemented()  # noqa: SLF001

    def _complemented(self) -> Likelihood:
        """Turn a new ``any_of`` into the ``none_of`` of the same states, in place."""
        self._weights = dict.fromkeys(self._weights, 0.0)
        self.others = 1.0
        return self

    @property
    def weights(self) -> dict[Hashable, float]:
        """``{state: weight}`` for the states that are listed."""
        return dict(self._weights)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Likelihood) and self._weights == other._weights

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        if self.others:
            return type(self).none_of, tuple(self._weights)
        return type(self), (self._weights,)

    def _is_set_of_states(self) -> bool:
        """Whether it only allows or rules out the listed states, as ``any_of`` and ``none_of`` do."""
        return set(self._weights.values()) == {1 - self.others}

    def __repr__(self) -> str:
        if not self._is_set_of_states():
            return f"Likelihood({self._weights!r})"
        constructor = "none_of" if self.others else "any_of"
        return f"Likelihood.{constructor}({', '.join(map(repr, self._weights))})"

    def __str__(self) -> str:
        if not self._is_set_of_states():
            weighted = (f"{state} (likelihood {weight:.3g})" for state, weight in self._weights.items() if weight)
            return " or ".join(weighted)
        if self.others:
            return "not " + " nor ".join(map(str, self._weights))
        return " or ".join(map(str, self._weights))


def _checked_arguments(states: Sequence[Any]) -> Sequence[Any]:
    if not states or not all(isinstance(state, Hashable) for state in states):
        raise InputError(f"Give one or more states, each as an argument of its own; got {list(states)!r}.")
    return states


def uncertain_finding_error(name: Hashable, place: str = "") -> InputError:
    """The error for an uncertain finding in a task that cannot use one. ``place`` says where it was found."""
    return InputError(
        f"{name!r} has an uncertain finding{place}, which cannot be used here. Give the cell one state, or leave it "
        "missing. Predictions, diagnoses, case reports, evaluate and update take such a finding."
    )
