"""What a network carries beside its probabilities: each CPD's counts, and its file's labels, drawing and roles."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np

from pgm_discrim.core.table import arranged
from pgm_discrim.model.adapters.pgmpy.network_tables import values_of
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Floats, Mask, Scope

_KEY = "pgm_discrim"
_ROUNDING = 1e-12  # The relative change that normalising a CPD again can cause. Its counts still hold then.


class Counts(NamedTuple):
    """The Dirichlet counts of a CPD, which Hugin calls its *experience*. Each array has an axis per parent.

    Attributes
    ----------
    parents
        The states of each parent, in the order of the axes.
    sizes
        How many cases each column stands for.
    fading
        What ``update`` multiplies each of those by, unless it is told otherwise; or None.
    fixed
        Which columns never learn; or None.
    """

    parents: dict[Hashable, list[Hashable]]
    sizes: Floats
    fading: Floats | None = None
    fixed: Mask | None = None


class Annotations(TypedDict, total=False):
    """Each entry but the last is by node.

    Attributes
    ----------
    counts
        Those of each CPD that still has the numbers that they were made with.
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

    counts: dict[Hashable, Counts]
    labels: dict[Hashable, str]
    positions: dict[Hashable, tuple[float, float]]
    faults: dict[Hashable, list[Hashable]]
    untestable: list[Hashable]
    unranked: list[Hashable]
    mandatory: list[Hashable]
    defaults: dict[Hashable, Hashable]
    costs: dict[Hashable, float]
    xdsl: str


@dataclass(frozen=True, eq=False)
class Experience:
    """A CPD's counts, with the numbers that they were made with. They hold for no others."""

    counts: Counts
    variables: list[Hashable]
    values: Floats

    def holds_for(self, cpd: Any) -> bool:
        values = values_of(cpd)
        if list(cpd.variables) != self.variables or values.shape != self.values.shape:
            return False
        return bool((np.abs(values - self.values) <= _ROUNDING * self.values).all())


def annotations_of(network: Any) -> Annotations:
    """A network's annotations. Do not change their entries: networks share them."""
    annotations: Annotations = getattr(network, "graph", {}).get(_KEY, {}).copy()
    # Pickles of release 0.3.0 have their counts here, and not on the CPDs.
    counts = {name: Counts(*entry) for name, entry in annotations.pop("counts", {}).items()}
    for cpd in getattr(network, "cpds", ()):
        if (experience := getattr(cpd, "experience", None)) is not None:
            counts.pop(cpd.variable, None)
            if experience.holds_for(cpd):
                counts[cpd.variable] = experience.counts
    if counts:
        annotations["counts"] = counts
    return annotations


def diagnostic_marks(annotations: Annotations) -> dict[str, Any]:
    """The annotations that stay true of any model made from the network."""
    return {key: value for key, value in annotations.items() if key not in ("counts", "positions", "xdsl")}


def marks_of(space: StateSpace) -> Annotations:
    """The ``diagnostic_marks`` that a model remembers of its network."""
    return cast(Annotations, dict(space.reading.marks))


def annotate(network: Any, annotations: Annotations) -> None:
    """Put annotations on a network that the package has just built, and on its CPDs."""
    from pgm_discrim.model.adapters.pgmpy.carriers import AnnotatedNetwork

    others = annotations.copy()
    counts = others.pop("counts", {})
    for cpd in network.cpds:
        set_counts(cpd, counts.get(cpd.variable))
    network.graph.pop(_KEY, None)
    if others:
        network.__class__ = AnnotatedNetwork
        network.graph[_KEY] = others


def set_counts(cpd: Any, counts: Counts | None) -> None:
    """Tie counts to the present numbers of a CPD that the package has just built; or with None, take any away."""
    from pgmpy.factors.discrete import TabularCPD

    from pgm_discrim.model.adapters.pgmpy.carriers import CountedCPD

    if counts is None:
        vars(cpd).pop("experience", None)
        return
    if type(cpd) is TabularCPD:
        cpd.__class__ = CountedCPD
    cpd.experience = Experience(counts, list(cpd.variables), values_of(cpd).copy())


def column_counts(annotations: Annotations, space: StateSpace, child: int, parents: Scope) -> Counts | None:
    """A node's counts, with the axes and states of ``parents``; or None if it has none, or had other parents then."""
    counts = annotations.get("counts", {}).get(space.variables[child])
    wanted = space.state_names(parents)
    if counts is None or _as_sets(counts.parents) != _as_sets(wanted):
        return None
    axes = [space.positions[name] for name in counts.parents]

    def aligned(values: Any) -> Any:
        if values is None:
            return None
        for axis, (name, states) in enumerate(counts.parents.items()):
            values = values.take([states.index(state) for state in wanted[name]], axis)
        return np.asarray(arranged(np.asarray(values), axes, parents))

    return Counts(wanted, aligned(counts.sizes), aligned(counts.fading), aligned(counts.fixed))


def _as_sets(states: Mapping[Hashable, Sequence[Hashable]]) -> dict[Hashable, set[Hashable]]:
    return {name: set(own) for name, own in states.items()}
