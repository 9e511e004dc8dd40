"""``Network``: a Bayesian network as plain data, in which each node has a typed CPD.

Files are parsed into it and written from it, pgmpy's and pyAgrum's networks are converted to it, and every fit or edit
is a function from one ``Network`` to another. None of its parts is changed in place, so networks share them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict, cast

import networkx as nx
import numpy as np

from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.support.arrays import Floats, Mask
from pgm_discrim.support.wording import listing

FEWER_PARENTS = "Use a DAG with fewer parents, or fewer states"
"""The way out when a network's tables would pass the memory limit."""
LATENT_STATES = (0, 1)
"""The states of a latent node for which none are given: the fewest with which it can matter."""


@dataclass(frozen=True, eq=False)
class Counts:
    """The Dirichlet counts of a CPD, which Hugin calls its *experience*.

    A *column* of a CPD is the child's distribution at one state of each parent. Each array here has a number for each
    column, with an axis for each of the CPD's parents.

    Attributes
    ----------
    sizes
        How many cases each column stands for.
    fading
        What ``update`` multiplies each size by, unless it is told otherwise; or None.
    fixed
        Which columns never learn; or None.
    checksum
        What identifies the rows that one of the package's estimators fitted the CPD to; or None.
    """

    sizes: Floats
    fading: Floats | None = None
    fixed: Mask | None = None
    checksum: int | None = None

    def taken(self, states: list[int], axis: int) -> Counts:
        """The counts of the columns at these states of one parent, in that order."""
        fading = None if self.fading is None else self.fading.take(states, axis)
        fixed = None if self.fixed is None else self.fixed.take(states, axis)
        return Counts(self.sizes.take(states, axis), fading, fixed)


@dataclass(frozen=True, eq=False)
class Factor:
    """A table of potentials, as a Markov network has them. ``values`` has an axis for each of the ``variables``.

    ``single_precision`` says that the values may have been rounded to float32, which calls for a wider tolerance.
    """

    variables: tuple[Hashable, ...]
    values: Floats
    _: KW_ONLY
    single_precision: bool = False

    @property
    def origin(self) -> str:
        """What messages call the table."""
        return f"the factor over {listing(self.variables)}"

    def smoothed_values(self, share: float) -> Floats:
        """The values, mixed with this share of a flat table."""
        return np.asarray((1 - share) * self.values + share * self.values.mean())


@dataclass(frozen=True, eq=False)
class Cpd(Factor):
    """A node's conditional probabilities as a table. The first variable is the child, and the others its parents."""

    counts: Counts | None = None

    @property
    def child(self) -> Hashable:
        return self.variables[0]

    @property
    def parents(self) -> tuple[Hashable, ...]:
        return self.variables[1:]

    @property
    def origin(self) -> str:
        return cpd_origin(self.child)

    @property
    def is_deterministic(self) -> bool:
        """Whether the child has parents, and one possible state for each combination of theirs."""
        n_columns = self.values.size // len(self.values)
        return bool(self.parents) and np.count_nonzero(self.values) == n_columns

    def with_values(self, values: Floats, counts: Counts | None = None) -> Cpd:
        """A plain table over the same variables, with other numbers."""
        return Cpd(self.variables, values, counts, single_precision=self.single_precision)

    def smoothed_values(self, share: float) -> Floats:
        """The values, with each column mixed with this share of the uniform distribution."""
        return np.asarray((1 - share) * self.values + share * self.values.mean(axis=0))


@dataclass(frozen=True, eq=False)
class NativeCpd(Cpd):
    """A CPD that pgmpy holds as more than a table, such as a noisy-OR. ``native`` is pgmpy's own object.

    It goes back to pgmpy in that form. A fit or an edit that changes its numbers gives a plain ``Cpd``.
    """

    native: Any = None


@dataclass(frozen=True, eq=False)
class UnknownCpd(Cpd):
    """The place of a CPD that has yet to be learnt. Its columns are uniform."""

    @staticmethod
    def on(space: StateSpace, family: tuple[Hashable, ...]) -> UnknownCpd:
        """The CPD of a child and its parents. Its values take no memory."""
        scope = space.scope(list(family))
        space.require_table(scope, 1, FEWER_PARENTS)
        shape = space.shape(scope)
        return UnknownCpd(family, np.broadcast_to(1 / shape[0], shape))


class Annotations(TypedDict, total=False):
    """What a network's file says beside the probabilities. Each entry but the last is by node.

    Attributes
    ----------
    labels, positions
        The name to show, and (x, y) in the drawing.
    faults, untestable
        The nodes that a file marks as targets, each with the states that it marks as faults. And if it marks some
        nodes as observations, the others.
    unranked, mandatory
        The observations that are never to be suggested, and those that come before all others.
    defaults
        The state that an observation has unless a case says otherwise.
    costs
        The price of an observation, or NaN if it depends on other nodes.
    xdsl
        The text of the GeNIe file that the network was read from.
    """

    labels: dict[Hashable, str]
    positions: dict[Hashable, tuple[float, float]]
    faults: dict[Hashable, list[Hashable]]
    untestable: list[Hashable]
    unranked: list[Hashable]
    mandatory: list[Hashable]
    defaults: dict[Hashable, Hashable]
    costs: dict[Hashable, float]
    xdsl: str


def distinct_labels(labels: Mapping[Hashable, str], nodes: Iterable[Hashable]) -> dict[Hashable, str]:
    """Some nodes' labels, each on one line. Where two nodes would read alike, their names are added."""
    shown = {}
    for name in nodes:
        on_one_line = " ".join(str(labels.get(name, name)).split())
        shown[name] = on_one_line or str(name)
    n_uses = Counter(shown.values())
    return {name: text if n_uses[text] == 1 else f"{text} ({name})" for name, text in shown.items() if name in labels}


def diagnostic_marks(annotations: Annotations) -> dict[str, Any]:
    """The annotations that stay true of any model made from the network: all but its drawing and its file."""
    return {key: value for key, value in annotations.items() if key not in ("positions", "xdsl")}


def marks_of(space: StateSpace) -> Annotations:
    """The ``diagnostic_marks`` that a model remembers of its network."""
    return cast(Annotations, dict(space.reading.marks))


@dataclass(frozen=True, eq=False)
class Network:
    """A Bayesian network: variables with their states, and one CPD for each.

    Attributes
    ----------
    space
        The nodes and their states, in order. Every CPD has its states in this order.
    cpds
        Each node's CPD, by the node's name.
    latents
        The nodes that are never observed.
    numbers
        For each node whose raw number says more than its bin: how numbers are spread *within* each bin. The CPD has the
        bins' masses, so a term stays valid when a fit changes those.
    annotations
        Labels, the drawing, and the roles in a diagnosis.
    file_format
        The format that it was read from, such as ``"BIF"``, if any.
    graph_attributes, node_attributes
        What pgmpy keeps on the graph and on each node, such as the network's name and pgmpy's roles.
    """

    space: StateSpace
    cpds: Mapping[Hashable, Cpd]
    _: KW_ONLY
    latents: frozenset[Hashable] = frozenset()
    numbers: Mapping[Hashable, NumberTerm] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=Annotations)
    file_format: str = ""
    graph_attributes: Mapping[str, Any] = field(default_factory=dict)
    node_attributes: Mapping[Hashable, Mapping[str, Any]] = field(default_factory=dict)

    @property
    def nodes(self) -> tuple[Hashable, ...]:
        return self.space.variables

    @cached_property
    def dag(self) -> nx.DiGraph[Hashable]:
        """The arcs, as a networkx graph. Do not change it."""
        dag: nx.DiGraph[Hashable] = nx.DiGraph()
        dag.add_nodes_from(self.nodes)
        for cpd in self.cpds.values():
            dag.add_edges_from((parent, cpd.child) for parent in cpd.parents)
        return dag

    @property
    def has_counts(self) -> bool:
        """Whether any CPD remembers how many cases it stands for."""
        return any(cpd.counts is not None for cpd in self.cpds.values())

    def states(self, node: Hashable) -> tuple[Hashable, ...]:
        return self.space.states[self.space.position(node)]

    def with_states(self, states: Mapping[Hashable, Iterable[Hashable]]) -> Network:
        """The network with these nodes added or given other states. Follow it by ``with_cpds`` for their tables."""
        return replace(self, space=StateSpace.of({**self.space.state_names(), **states}))

    def with_cpds(self, cpds: Iterable[Cpd]) -> Network:
        """The network with these CPDs added, or put in the place of their nodes' old ones."""
        return replace(self, cpds={**self.cpds, **by_child(cpds)})

    def with_numbers(self, numbers: Mapping[Hashable, NumberTerm]) -> Network:
        """The network with these nodes' terms added, or put in the place of their old ones."""
        return replace(self, numbers={**self.numbers, **numbers})

    def without(self, nodes: Collection[Hashable]) -> Network:
        """The network without some nodes, which no other node may have as a parent, and without their annotations."""
        gone = set(nodes)
        annotations: Any = {}
        for key, entries in self.annotations.items():
            if isinstance(entries, dict):
                entries = {node: entry for node, entry in entries.items() if node not in gone}
            elif isinstance(entries, list):
                entries = [node for node in entries if node not in gone]
            annotations[key] = entries
        cpds = {node: cpd for node, cpd in self.cpds.items() if node not in gone}
        space = StateSpace.of({node: self.states(node) for node in self.nodes if node not in gone})
        numbers = {node: term for node, term in self.numbers.items() if node not in gone}
        latents = self.latents - gone
        return replace(self, space=space, cpds=cpds, latents=latents, numbers=numbers, annotations=annotations)

    def smoothed(self, share: float) -> Network:
        """The network with each column mixed with this share of the uniform distribution, which removes its zeros."""
        if not share:
            return self
        return self.with_cpds(Cpd(cpd.variables, cpd.smoothed_values(share), cpd.counts) for cpd in self.cpds.values())


def cpd_origin(node: Hashable) -> str:
    """What messages call a node's CPD. A model's table keeps this text, and is known by it when it is exported."""
    return f"the CPD of {node!r}"


def by_child(cpds: Iterable[Cpd]) -> dict[Hashable, Cpd]:
    """CPDs in the form of ``Network.cpds``."""
    return {cpd.child: cpd for cpd in cpds}
