"""``change_states``: renaming, merging and splitting a node's states."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pgm_discrim.editing.edits.arguments import by_state_code, is_mapping, require_node, require_shares
from pgm_discrim.editing.edits.shares import conditional, joint_shares
from pgm_discrim.errors import InputError, InputTypeError, UnknownStateError
from pgm_discrim.learning.raw_table.columns import lookalikes
from pgm_discrim.model.adapters.pgmpy.export import pgmpy_network
from pgm_discrim.model.adapters.pgmpy.network_tables import network_of
from pgm_discrim.model.network import FEWER_PARENTS, Annotations, Counts, Cpd, Network
from pgm_discrim.model.number_columns import have_same_shapes, with_parent_states
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.support.arrays import Floats, Ints
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork


class _Moves(NamedTuple):
    """Where each old state's probability goes: ``shares[k]`` of the state ``sources[k]`` to the state ``targets[k]``.

    The moves are sorted by their targets, which are positions in the new ``states``.
    """

    states: list[Hashable]
    sources: Ints
    targets: Ints
    shares: Floats

    @property
    def merges(self) -> bool:
        """Whether some new state is made of several old ones."""
        return len(self.sources) > len(self.states)

    def combined(self, by_move: Any, axis: int = 0, combine: np.ufunc = np.add) -> Any:
        """An array with a place for each move along ``axis``, reduced to a place for each new state."""
        firsts = np.searchsorted(self.targets, np.arange(len(self.states)))
        return combine.reduceat(by_move, firsts, axis=axis)

    def moved(self, amounts: Floats, axis: int) -> Floats:
        """Probabilities or counts by old state along ``axis``, as those of the new states."""
        by_move = np.moveaxis(amounts, axis, -1)[..., self.sources] * self.shares
        return np.asarray(np.moveaxis(self.combined(by_move, -1), -1, axis))


@interruptible
def change_states(network: Any, node: Hashable, mapping: Mapping[Any, Any]) -> DiscreteBayesianNetwork:
    """Rename, merge or split a node's states.

    Renaming and splitting keep the joint distribution: the parts of a split state act as it did, until ``update`` tells
    them apart. Merging keeps the node's distribution given its parents, and each child's given its own. It keeps every
    answer only if the node has no children, or has one child and no parents. Otherwise ``compare`` shows how far a
    target's answers moved. The CPDs of all other nodes stay bit for bit.

    A number's distributions follow the states of its parents. Merging states under which they differ is refused, and
    so is changing the bins of such a number.

    Parameters
    ----------
    network
        A Bayesian network of pgmpy or pyAgrum. It is not changed.
    node
        The node whose states change.
    mapping
        ``{old: new}`` renames a state, and merges those that get one name. ``{old: {new: share, ...}}`` splits one, in
        the same shares under all states of the parents. States that are left out stay.

    Returns
    -------
    pgmpy.models.DiscreteBayesianNetwork
        A new network, with the old one's labels and drawing. The children's counts are merged or split likewise.

    Examples
    --------
    >>> asia = pgd.example_network("asia")
    >>> finer = pgd.change_states(asia, "smoke", {"yes": {"heavy": 0.4, "light": 0.6}, "no": "never"})
    >>> finer.get_cpds("smoke").state_names["smoke"], finer.get_cpds("smoke").values
    (['heavy', 'light', 'never'], array([0.2, 0.3, 0.5]))
    """
    old = network_of(network)
    node = require_node(old, node)
    if node in old.numbers:
        raise InputError(
            f"The states of {node!r} are bins that follow its distributions, and cannot change. For other states, take "
            "it out with remove_nodes, and add it again with those states' probabilities, or with bins=."
        )
    moves = _read_moves(old, node, mapping)
    edited = old.with_states({node: moves.states}).with_numbers(_moved_terms(old, node, moves))
    own_cpd = old.cpds[node]
    children = [old.cpds[child] for child in old.dag.successors(node)]
    scopes = [edited.space.scope(list(cpd.variables)) for cpd in (own_cpd, *children)]
    edited.space.require_tables(scopes, 1, FEWER_PARENTS)

    new_cpds = [own_cpd.with_values(moves.moved(own_cpd.values, 0), own_cpd.counts)]
    for cpd, weights in zip(children, _merging_weights(old, node, children, moves), strict=True):
        new_cpds.append(_child_cpd(cpd, node, moves, weights))
    annotations = _with_moved_marks(old, node, moves)
    return pgmpy_network(replace(edited.with_cpds(new_cpds), annotations=annotations))


def _read_moves(network: Network, node: Hashable, mapping: Any) -> _Moves:
    """The user's ``mapping``, checked. Each new state takes the place of the first old one that goes into it."""
    if not is_mapping(mapping):
        raise InputTypeError(f"mapping must be {{old state: new state}} or {{old: {{new: share}}}}; got {mapping!r}.")
    try:
        changes = by_state_code(network, node, mapping)
    except UnknownStateError as error:
        advice = "Each key is one old state. To merge some, give them one new name: {old: new, other: new}."
        raise UnknownStateError(f"{error} {advice}") from None
    positions: dict[Hashable, int] = {}
    moves = []
    for source, state in enumerate(network.states(node)):
        for new_state, share in _parts(state, changes.get(source, state)).items():
            target = positions.setdefault(new_state, len(positions))
            moves.append((target, source, share))
    for alike in lookalikes(positions):
        if not set(alike) <= set(network.states(node)):
            raise InputError(
                f"{node!r} would have the states {listing(alike)}, which differ only in spelling. To merge them, spell "
                "them one way."
            )
    targets, sources, shares = map(np.array, zip(*sorted(moves), strict=True))
    return _Moves(list(positions), sources, targets, shares)


def _parts(state: Hashable, change: Any) -> dict[Hashable, float]:
    """The new states that an old one goes into, each with its share."""
    if is_mapping(change):
        shares = require_shares(f"the split of {state!r}", change)
        total = sum(shares.values())
        return {new_state: share / total for new_state, share in shares.items()}
    if not isinstance(change, Hashable):
        raise InputTypeError(
            f"To split {state!r}, give each new state its share, as in {{new: 0.4, ...}}; got {change!r}."
        )
    return {change: 1.0}


def _moved_terms(network: Network, node: Hashable, moves: _Moves) -> dict[Hashable, NumberTerm]:
    """The terms that depend on the node, on its new states. Each takes the columns of the old states that it has."""
    sources = [network.states(node)[source] for source in moves.sources]
    targets = [moves.states[target] for target in moves.targets]
    source_of = dict(zip(targets, sources, strict=True))  # Of merged states, the last.
    terms = {}
    for name, term in network.numbers.items():
        if node not in term.parents:
            continue
        terms[name] = with_parent_states(term, node, moves.states, [source_of[state] for state in moves.states])
        before = with_parent_states(term, node, targets, sources)
        after = with_parent_states(terms[name], node, targets, targets)
        if not have_same_shapes(before, after):
            raise InputError(
                f"{name!r} has different distributions under states of {node!r} that would be merged. Take it out with "
                "remove_nodes, merge them, and add it again with a distribution for each new state."
            )
    return terms


def _merging_weights(network: Network, node: Hashable, children: list[Cpd], moves: _Moves) -> list[Floats | None]:
    """For each child, p(the node's old state | the child's other parents), with the node's axis last.

    They are None if no states are merged, since each new column is then a copy.
    """
    if not moves.merges:
        return [None] * len(children)
    groups = [[*(parent for parent in cpd.parents if parent != node), node] for cpd in children]
    return [conditional(joint, joint.ndim - 1) for joint in joint_shares(network, groups, exact=True)]


def _child_cpd(cpd: Cpd, node: Hashable, moves: _Moves, state_weights: Floats | None) -> Cpd:
    """A child's CPD on the node's new states. A merged state's column is the weighted mean of its old ones."""
    axis = cpd.variables.index(node)
    columns = np.moveaxis(cpd.values, axis, -1)[..., moves.sources]
    if state_weights is not None:
        weights = state_weights[..., moves.sources] * moves.shares
        is_possible = moves.combined(weights, -1)[..., moves.targets] > 0
        weights = np.where(is_possible, weights, 1.0)  # Any mean serves a state that cannot occur there.
        weights /= moves.combined(weights, -1)[..., moves.targets]
        columns = moves.combined(columns * weights, -1)
    counts = None if cpd.counts is None else _moved_counts(cpd.counts, axis - 1, moves)
    return cpd.with_values(np.moveaxis(columns, -1, axis), counts)


def _moved_counts(counts: Counts, axis: int, moves: _Moves) -> Counts:
    """A child's counts on the node's new states. A merged column fades least, and learns if any part of it did."""
    by_move = counts.taken(moves.sources.tolist(), axis)
    fading = None if by_move.fading is None else moves.combined(by_move.fading, axis, np.maximum)
    fixed = None if by_move.fixed is None else moves.combined(by_move.fixed, axis, np.logical_and)
    return Counts(moves.moved(counts.sizes.clip(min=0), axis), fading, fixed)


def _with_moved_marks(network: Network, node: Hashable, moves: _Moves) -> Annotations:
    """The annotations, in which a file's faulty states and its default state go by their new names.

    A new state is a fault if all that went into it were. A default state that was split is no default any more.
    """
    annotations = network.annotations.copy()
    old_states = network.states(node)
    if node in annotations.get("faults", {}):
        was_fault = np.array([old_states[source] in annotations["faults"][node] for source in moves.sources])
        is_fault = moves.combined(was_fault, combine=np.logical_and)
        annotations["faults"] = {**annotations["faults"], node: [moves.states[k] for k in np.flatnonzero(is_fault)]}
    if node in annotations.get("defaults", {}):
        defaults = dict(annotations["defaults"])
        old_default = defaults.pop(node)
        targets = moves.targets[[old_states[source] == old_default for source in moves.sources]]
        if len(targets) == 1:
            defaults[node] = moves.states[targets[0]]
        annotations["defaults"] = defaults
    return annotations
