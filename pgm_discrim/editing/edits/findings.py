"""``add_finding``: a new test or symptom, from the figures that a paper gives."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from difflib import SequenceMatcher
from itertools import combinations, islice, product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgm_discrim.editing.edits.arguments import (
    is_mapping,
    positive_states,
    require_new_name,
    require_probability,
    require_sample_size,
    require_shares,
    state_code,
)
from pgm_discrim.editing.edits.densities import binned, is_distribution, read_density
from pgm_discrim.editing.edits.shares import joint_shares
from pgm_discrim.errors import InputError, InputTypeError, warn
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.network import FEWER_PARENTS, Counts, Cpd, Network
from pgm_discrim.rows.number_terms import DensityTerm
from pgm_discrim.support.arguments import warn_unused
from pgm_discrim.support.arrays import Floats, Mask, log
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

_MOST_LISTED = 6  # The columns that an error names, of those that are left out.
_MISSPELLING = 0.8  # The similarity, by difflib, of names that differ in about one letter of five.
_LEAST_SHARE = 1e-12  # Gives a state that the network rules out a count above zero.
_ROUNDING = 1e-12  # So that a test of no use, such as 0.7 and 0.3, passes.


@interruptible
def add_finding(
    network: Any,
    name: Hashable,
    parents: Any,
    distribution: Mapping[Any, Any] | None = None,
    *,
    sensitivity: float | None = None,
    specificity: float | None = None,
    positive: Hashable | None = None,
    sample_size: float | Mapping[Any, float] | None = None,
) -> DiscreteBayesianNetwork:
    """Add a test or a symptom from published figures, as a new child of some nodes.

    It keeps every old CPD bit for bit, and so every answer for a row without the new finding. The finding is taken to
    be independent of all other nodes, given its parents.

    Parameters
    ----------
    network
        A Bayesian network of pgmpy or pyAgrum. It is not changed.
    name
        The new node's name.
    parents
        A node, or a list of nodes.
    distribution
        ``{the parent's state: {state: probability}}``, with an entry for every state of the parent. For several
        parents each key is a tuple of states, in the order of ``parents``. For a lab value, each entry is a continuous
        distribution of ``scipy.stats``, such as ``norm(5, 2)``. The node's states are then fine bins, which is all that
        pgmpy sees. In this package a raw number counts by its own density.
    sensitivity, specificity
        In place of ``distribution``, for one parent. The new states are "positive" and "negative".
    positive
        The parent's state that the test detects, or a list of such states. Of two, by default the one beside "no",
        "absent" or the like.
    sample_size
        The size of the study, for ``update`` and ``credible_interval``. A number is shared among the parents' states as
        the network expects them. Where the study says how many it had of each, give ``{the parent's state: cases}``; or
        with ``sensitivity``, ``{"cases": 80, "controls": 120}``.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A new network, with the old one's counts, labels and drawing.

    Examples
    --------
    >>> asia = pgd.example_network("asia")
    >>> wider = pgd.add_finding(asia, "ct", "lung", sensitivity=0.94, specificity=0.73)
    >>> pgd.MarkovClassifier.from_pgmpy(wider, target="lung").predict_proba({"ct": ["positive", None]}).round(3)
         yes     no
    0  0.168  0.832
    1  0.055  0.945
    """
    old = network_of(network)
    require_new_name(old, name, "Choose another name, or take it out with remove_nodes first")
    parent_names = list(old.space.names(old.space.scope(parents)))
    if not parent_names:
        raise InputError("A finding without parents says nothing about the other nodes. Name one or more.")

    has_accuracy = sensitivity is not None or specificity is not None
    if has_accuracy == (distribution is not None):
        raise InputError("Give either distribution, or sensitivity= and specificity=.")
    if has_accuracy:
        distribution, is_case = _test_distribution(old, parent_names, sensitivity, specificity, positive)
        sample_size = _sizes_by_state(old, parent_names[0], is_case, sample_size)
    else:
        warn_unused("distribution names the parents' states itself", positive=positive is not None)
    entries = _by_column(old, parent_names, distribution, "distribution")
    if any(map(is_distribution, entries.values())):
        states, values, term = _table_of_number(old, name, parent_names, entries)
        edited = old.with_numbers({name: term})
    else:
        states, values = _table(old, name, parent_names, entries)
        edited = old

    cpd = Cpd((name, *parent_names), values, _study_counts(old, parent_names, sample_size))
    return pgmpy_network(edited.with_states({name: states}).with_cpds([cpd]))


def _test_distribution(
    network: Network, parents: list[Hashable], sensitivity: Any, specificity: Any, positive: Hashable | None
) -> tuple[dict[Hashable, dict[str, float]], Mask]:
    """The ``distribution`` of a test with this sensitivity and specificity, and the parent's states that it detects."""
    if sensitivity is None or specificity is None:
        raise InputError("A test needs both sensitivity= and specificity=. Give the other one too.")
    true_positive = require_probability("sensitivity", sensitivity)
    true_negative = require_probability("specificity", specificity)
    if len(parents) > 1:
        raise InputError(
            "sensitivity= and specificity= are for one parent, but there are several parents. Give distribution, as "
            '{states: {"positive": 0.9, "negative": 0.1}, ...}.'
        )
    (parent,) = parents
    is_detected = positive_states(network, parent, positive, "the test detects")
    if true_positive + true_negative < 1 - _ROUNDING:
        warn(
            f"With a sensitivity of {true_positive:g} and a specificity of {true_negative:g}, a positive result counts "
            f"against {parent!r}. If that is a rate of false positives, the specificity is {1 - true_negative:g}."
        )
    if_present = {"positive": true_positive, "negative": 1 - true_positive}
    if_absent = {"positive": 1 - true_negative, "negative": true_negative}
    states = network.states(parent)
    columns = (if_present if detected else if_absent for detected in is_detected)
    return dict(zip(states, columns, strict=True)), is_detected


def _sizes_by_state(network: Network, parent: Hashable, is_case: Mask, sample_size: Any) -> Any:
    """A ``sample_size`` of cases and controls, with each group shared among its states as the network expects them.

    Any other ``sample_size`` comes back as it is.
    """
    states = network.states(parent)
    if not is_mapping(sample_size) or set(sample_size.keys()) != {"cases", "controls"} or "cases" in states:
        return sample_size
    (shares,) = joint_shares(network, [[parent]], exact=False)
    sizes = np.empty(len(states))
    for group, is_member in (("cases", is_case), ("controls", ~is_case)):
        weights = np.maximum(shares[is_member], _LEAST_SHARE)
        sizes[is_member] = require_sample_size(f"The number of {group}", sample_size[group]) * weights / weights.sum()
    return dict(zip(states, sizes.tolist(), strict=True))


def _refuse_misspelt_states(columns: list[dict[Hashable, float]], states: list[Hashable]) -> None:
    """Refuse two states of similar names that no column has both of. Each would be ruled out where the other stands."""
    sometimes_left_out = [state for state in states if not all(state in column for column in columns)]
    for first, second in combinations(sometimes_left_out, 2):
        if not isinstance(first, str) or not isinstance(second, str):
            continue
        are_alike = SequenceMatcher(None, first.casefold(), second.casefold()).ratio() >= _MISSPELLING
        if are_alike and not any(first in column and second in column for column in columns):
            raise InputError(
                f"distribution has the states {first!r} and {second!r}, but never in one column. If they are one "
                "state, spell it one way. If not, list both in a column, with 0 where that is meant."
            )


def _table_of_number(
    network: Network, name: Hashable, parents: list[Hashable], entries: Mapping[tuple[int, ...], Any]
) -> tuple[list[Any], Floats, DensityTerm]:
    """The bins of a finding that has a distribution of numbers in each column, its CPD's values, and its term."""
    densities = tuple(
        read_density(f"the column for {_described(network, parents, codes)}", entries[codes])
        for codes in sorted(entries)
    )
    bins, masses = binned(densities)
    wider = network.with_states({name: bins}).space
    scope = wider.scope([name, *parents])
    wider.require_table(scope, 1, FEWER_PARENTS)
    term = DensityTerm(tuple(parents), tuple(map(network.states, parents)), log(masses), densities)
    return bins, masses.reshape(wider.shape(scope)), term


def _table(
    network: Network, name: Hashable, parents: list[Hashable], entries: Mapping[tuple[int, ...], Any]
) -> tuple[list[Any], Floats]:
    """The finding's states, in the order in which they are first named, and its CPD's values."""
    columns = {}
    for codes, entry in entries.items():
        columns[codes] = require_shares(f"the column for {_described(network, parents, codes)}", entry)

    states = list(dict.fromkeys(state for column in columns.values() for state in column))
    _refuse_misspelt_states(list(columns.values()), states)
    wider = network.with_states({name: states}).space
    scope = wider.scope([name, *parents])
    wider.require_table(scope, 1, FEWER_PARENTS)
    values = np.zeros(wider.shape(scope))
    for codes, column in columns.items():
        np.moveaxis(values, 0, -1)[codes] = [column.get(state, 0.0) for state in states]
    return states, values


def _study_counts(network: Network, parents: list[Hashable], sample_size: Any) -> Counts | None:
    """How many of the study's cases stand behind each column."""
    if sample_size is None:
        return None
    if not is_mapping(sample_size):
        (shares,) = joint_shares(network, [parents], exact=False)
        return Counts(require_sample_size("sample_size", sample_size) * shares)
    sizes = np.zeros(network.space.shape(network.space.scope(parents)))
    for codes, size in _by_column(network, parents, sample_size, "sample_size").items():
        sizes[codes] = require_sample_size(f"sample_size for {_described(network, parents, codes)}", size)
    return Counts(sizes)


def _by_column(network: Network, parents: list[Hashable], entries: Any, argument: str) -> dict[tuple[int, ...], Any]:
    """A user's entry for each combination of the parents' states, by those states' positions."""
    if not is_mapping(entries) and not isinstance(entries, pd.DataFrame):
        raise InputTypeError(f"{argument} must be a dict with the states of {listing(parents)} as its keys.")
    by_codes: dict[tuple[int, ...], Any] = {}
    for key, entry in entries.items():
        codes = _column_codes(network, parents, key, argument)
        if codes in by_codes:
            raise InputError(f"{argument} names {_described(network, parents, codes)} twice. Name it once.")
        by_codes[codes] = entry

    all_columns = product(*(range(len(network.states(parent))) for parent in parents))
    left_out = list(islice((codes for codes in all_columns if codes not in by_codes), _MOST_LISTED + 1))
    if left_out:
        named = "; ".join(_described(network, parents, codes) for codes in left_out[:_MOST_LISTED])
        more = "; and more" if len(left_out) > _MOST_LISTED else ""
        raise InputError(f"{argument} leaves out {named}{more}. Give an entry for every state of the parents.")
    return by_codes


def _column_codes(network: Network, parents: list[Hashable], key: Any, argument: str) -> tuple[int, ...]:
    """The positions of the states in one key: a tuple with a state of each parent, or the one parent's state."""
    is_one_state = len(parents) == 1 and (not isinstance(key, tuple) or key in network.states(parents[0]))
    states = (key,) if is_one_state else key
    if not isinstance(states, tuple) or len(states) != len(parents):
        raise InputError(f"Each key of {argument} must be a tuple with a state of {listing(parents)}; got {key!r}.")
    return tuple(state_code(network, parent, state) for parent, state in zip(parents, states, strict=True))


def _described(network: Network, parents: list[Hashable], codes: tuple[int, ...]) -> str:
    return ", ".join(f"{parent}={network.states(parent)[code]!r}" for parent, code in zip(parents, codes, strict=True))
