"""The columns of a network's ``NumberTerm``, as its parents' states are renamed, split or left out."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.number_terms import CurveTerm, DensityTerm, NumberTerm


def with_parent_states(
    term: NumberTerm, parent: Hashable, states: Sequence[Hashable], sources: Sequence[Hashable]
) -> NumberTerm:
    """The term with other ``states`` for one parent. Each takes the columns of its old state in ``sources``."""
    axis = term.parents.index(parent)
    old_columns = np.arange(term.bin_logs.shape[1]).reshape([len(listed) for listed in term.parent_states])
    columns = old_columns.take([term.parent_states[axis].index(source) for source in sources], axis).ravel()
    parent_states = (*term.parent_states[:axis], tuple(states), *term.parent_states[axis + 1 :])
    bin_logs = term.bin_logs[:, columns]
    if isinstance(term, DensityTerm):
        return DensityTerm(term.parents, parent_states, bin_logs, tuple(term.densities[k] for k in columns))
    assert isinstance(term, CurveTerm)
    curve = Curve(term.curve.knots, term.curve.coefficients[..., columns])
    return replace(term, parent_states=parent_states, bin_logs=bin_logs, curve=curve)


def has_columns_for(term: NumberTerm, space: StateSpace) -> bool:
    """Whether the space has all the term's parents, with no state that the term lacks."""
    return all(
        space.has(parent) and set(space.states[space.positions[parent]]) <= set(states)
        for parent, states in zip(term.parents, term.parent_states, strict=True)
    )


def on_states_of(term: NumberTerm, space: StateSpace) -> NumberTerm:
    """The term with just the states that its parents have in a space, in that order."""
    for parent, old_states in zip(term.parents, term.parent_states, strict=True):
        states = space.states[space.positions[parent]]
        if states != old_states:
            term = with_parent_states(term, parent, states, states)
    return term


def have_same_shapes(first: NumberTerm, second: NumberTerm) -> bool:
    """Whether two terms that were taken from one have the same distribution within each bin, column by column."""
    if not np.array_equal(first.bin_logs, second.bin_logs):
        return False
    if isinstance(first, CurveTerm) and isinstance(second, CurveTerm):
        return np.array_equal(first.curve.coefficients, second.curve.coefficients)
    return isinstance(first, DensityTerm) and isinstance(second, DensityTerm) and first.densities == second.densities
