"""Uncertain findings: what a user puts in a cell, and the codes that stand for them."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.rows.spelling import MISSING, UNKNOWN, plain
from pgm_discrim.support.arrays import Codes, Floats, Ints
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.public import public

FIRST_UNCERTAIN = -3
"""The k-th likelihood has the code ``FIRST_UNCERTAIN - k``. It is negative, since no state is fixed."""
NO_LIKELIHOODS: Floats = np.zeros((0, 0))
_MOST = FIRST_UNCERTAIN - int(np.iinfo(np.int16).min)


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
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung")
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
        self._weights, self.others = {plain(state): float(weight) for state, weight in weights.items()}, 0.0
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
        return cls(dict.fromkeys(_listed(states), 1.0))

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
        self._weights, self.others = dict.fromkeys(self._weights, 0.0), 1.0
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
        return (type(self).none_of, tuple(self._weights)) if self.others else (type(self), (self._weights,))

    def __repr__(self) -> str:
        if set(self._weights.values()) == {1 - self.others}:
            return f"Likelihood.{'none_of' if self.others else 'any_of'}({', '.join(map(repr, self._weights))})"
        return f"Likelihood({self._weights!r})"

    def __str__(self) -> str:
        if set(self._weights.values()) == {1 - self.others}:
            return "not " * bool(self.others) + (" nor " if self.others else " or ").join(map(str, self._weights))
        return " or ".join(f"{state} (likelihood {weight:.3g})" for state, weight in self._weights.items() if weight)


def _listed(states: Sequence[Any]) -> Sequence[Any]:
    if not states or not all(isinstance(state, Hashable) for state in states):
        raise InputError(f"Give one or more states, each as an argument of its own; got {list(states)!r}.")
    return states


class TooManyLikelihoodsError(TooLargeError):
    """The codes have run out. ``Rows.blocks`` then takes fewer rows at once."""


class Likelihoods:
    """The uncertain findings of some rows, each as a vector over its variable's states, with a peak of 1.

    Attributes
    ----------
    kept
        Whether codes must stay valid from one block of rows to the next.
    cells
        By variable, the rows of the latest block whose cells were given as uncertain.
    """

    def __init__(self, space: Any) -> None:
        """``space`` is the ``StateSpace``, which is defined above this module."""
        self._space, self.kept = space, False
        self._codes: dict[tuple[float, ...], int] = {}
        self._values = NO_LIKELIHOODS
        self._states: dict[Hashable, int] = {}
        self.cells: dict[int, Ints] = {}

    def start_block(self) -> None:
        self.cells = {}
        if not self.kept:
            self._codes, self._values = {}, NO_LIKELIHOODS

    def continued(self) -> Likelihoods:
        """A copy for more rows, in which these findings keep their codes."""
        other = Likelihoods(self._space)
        other._codes, other._values, other.kept = dict(self._codes), self.values, True
        return other

    def __len__(self) -> int:
        return len(self._codes)

    @property
    def values(self) -> Floats:
        """Shaped (likelihoods, states of the largest variable among them)."""
        if len(self._values) < len(self._codes):
            width = max(map(len, self._codes))
            require_memory(48 * width * len(self._codes), "The uncertain findings", "Pass fewer rows at a time")
            self._values = np.array([own + (0.0,) * (width - len(own)) for own in self._codes])
        return self._values

    def weights(self, position: int, codes: Codes) -> Floats:
        """``cell_weights`` for one variable."""
        return cell_weights(codes[None], [self._space.sizes[position]], self.values)

    def require_room(self, n_more: int) -> None:
        if len(self._codes) + n_more > _MOST:
            raise TooManyLikelihoodsError(
                f"This takes at most {_MOST:,} different uncertain findings at once. Pass fewer rows at a time."
            )

    def code(self, position: int, value: Any) -> int:
        """The code of a ``Likelihood``, or of text such as ``"mild|severe"`` or ``"<50"``. All else is ``UNKNOWN``."""
        matcher = self._space.matchers[position]
        if isinstance(value, Likelihood):
            return self.code_of(self._vector(position, value))
        if not isinstance(value, str):
            return UNKNOWN
        states = set(map(matcher.code, value.split("|")) if "|" in value else matcher.spanned(value))
        if min(states, default=UNKNOWN) < 0:
            return UNKNOWN
        return self.code_of([float(k in states) for k in range(self._space.sizes[position])])

    def code_of(self, weights: Sequence[float]) -> int:
        """A state's own code if only that one has weight, ``MISSING`` if all have the same, and otherwise a new one."""
        peak = max(weights)
        if weights.count(0.0) == len(weights) - 1:
            return weights.index(peak)
        if min(weights) == peak:
            return MISSING
        self.require_room(1)
        return self._codes.setdefault(tuple([own / peak for own in weights]), FIRST_UNCERTAIN - len(self._codes))

    def _vector(self, position: int, finding: Likelihood) -> list[float]:
        space, name, known = self._space, self._space.variables[position], self._states
        weights, given = [finding.others] * space.sizes[position], dict[int, float]()
        if space.informative[position]:
            weights[-1] = 0.0
        for state, weight in finding.weights.items():
            if (code := known.get(key := (position, state, type(state)))) is None:
                code = known[key] = space.code(position, state)
            if given.setdefault(code, weight) != weight:
                raise InputError(
                    f"{finding!r} gives two weights to {space.states[position][code]!r} of {name!r}. Keep one."
                )
            weights[code] = weight
        if not any(weights):
            raise InputError(f"{finding!r} rules out every state of {name!r}. Leave some state possible.")
        return weights


def cell_weights(codes: Codes, sizes: Sequence[int], likelihoods: Floats) -> Floats:
    """What some variables' cells, of any kind, multiply their states by; shaped (all their states, rows)."""
    cells, states = codes.repeat(sizes, axis=0), np.arange(sum(sizes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    weights = ((cells < 0) | (cells == states[:, None])).astype(np.float64)
    if len(likelihoods):
        lines, rows = np.nonzero(cells < MISSING)
        weights[lines, rows] = likelihoods[FIRST_UNCERTAIN - cells[lines, rows], states[lines]]
    return np.asarray(weights)


def has_uncertain(codes: Codes) -> bool:
    return bool(codes.size and codes.min() < MISSING)


def no_meaning(name: Hashable, place: str = "") -> InputError:
    """The error for an uncertain finding where none is taken."""
    return InputError(
        f"{name!r} has an uncertain finding{place}, which has no meaning here. It has one in a model's predictions, "
        "the questions about cases without a background, and a Diagnosis. Give the cell a state, or leave it missing."
    )
