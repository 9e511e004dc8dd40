"""Keeping a ``Network``'s annotations, counts and numbers on pgmpy's objects, which have no place for them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgm_discrim.core.table import arranged
from pgm_discrim.errors import warn
from pgm_discrim.model.network import Annotations, Counts, Network
from pgm_discrim.model.number_columns import has_columns_for
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.rows.number_terms import CurveTerm, NumberTerm
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.libraries import class_names

GRAPH_KEY = "pgm_discrim"
"""The entry of a pgmpy network's ``graph`` attribute that holds its annotations."""

_NOTHING: Mapping[str, Any] = {}
"""The annotations of a network that has none. It is always one object, since ``contents_of`` compares identities."""
_ROUNDING = 1e-12
"""The relative change that normalising a CPD again can cause. Its counts still hold then."""


def values_of(factor: Any) -> NDArray[Any]:
    """A pgmpy factor's values as an array, with an axis per variable. pgmpy may hold them in NumPy or in torch."""
    values = getattr(factor, "values", None)
    if class_names(values, "torch"):
        values = values.detach().cpu().numpy()  # type: ignore[union-attr]
    return np.asarray(values)


@dataclass(frozen=True, eq=False)
class Experience:
    """A pgmpy CPD's counts, with the numbers that they were made with. They hold for no other numbers."""

    counts: Counts
    variables: list[Hashable]
    values: Floats

    def holds_for(self, cpd: Any) -> bool:
        """Whether a pgmpy CPD still has the variables and, up to rounding, the numbers that were counted."""
        return _is_unchanged(cpd, self.variables, self.values)


@dataclass(frozen=True, eq=False)
class WithinBins:
    """The term of a pgmpy CPD's number, with the bins and the table that it was made with."""

    term: NumberTerm
    bins: list[Hashable]
    variables: list[Hashable]
    values: Floats

    def holds_for(self, cpd: Any) -> bool:
        """Whether a pgmpy CPD still has those bins. Densities also need its numbers, which they gave."""
        if list(cpd.state_names[cpd.variable]) != self.bins:
            return False
        return isinstance(self.term, CurveTerm) or _is_unchanged(cpd, self.variables, self.values)


def _is_unchanged(cpd: Any, variables: list[Hashable], old_values: Floats) -> bool:
    """Whether a pgmpy CPD has these variables and, up to rounding, these numbers."""
    values = values_of(cpd)
    if list(cpd.variables) != variables or values.shape != old_values.shape:
        return False
    return bool((np.abs(values - old_values) <= _ROUNDING * old_values).all())


def stored_annotations(model: Any) -> Mapping[str, Any]:
    """What the package has stored on a network's graph. pyAgrum's networks have nothing."""
    stored: Mapping[str, Any] = getattr(model, "graph", {}).get(GRAPH_KEY, _NOTHING)
    return stored


def annotations_of(model: Any) -> Annotations:
    """The annotations of any network. Do not change their entries: networks share them."""
    if isinstance(model, Network):
        return model.annotations
    annotations: Any = {key: value for key, value in stored_annotations(model).items() if key != "counts"}
    return annotations  # type: ignore[no-any-return]


def numbers_of(model: Any) -> Mapping[Hashable, NumberTerm]:
    """The terms of any network's numbers. A warning names each that no longer holds, which is left out."""
    if isinstance(model, Network):
        return model.numbers
    cpds = getattr(model, "cpds", ())
    carriers = [cpd for cpd in cpds if getattr(cpd, "within_bins", None) is not None]
    if not carriers:
        return {}

    space = StateSpace.of({name: states for cpd in cpds for name, states in cpd.state_names.items()})
    numbers = {}
    for cpd in carriers:
        if cpd.within_bins.holds_for(cpd) and has_columns_for(cpd.within_bins.term, space):
            numbers[cpd.variable] = cpd.within_bins.term
        else:
            warn_of_lost_number(cpd.variable, "its CPD or a parent was changed by hand")
    return numbers


def warn_of_lost_number(node: Hashable, cause: str) -> None:
    warn(
        f"The distributions of {node!r} no longer hold, since {cause}. Its numbers now count only by their bins. To "
        "give it new ones, take it out with remove_nodes, and add it again."
    )


def counts_of(model: Any, cpd: Any) -> Counts | None:
    """The counts of one of a pgmpy network's CPDs, along that CPD's own axes, if it still has their numbers."""
    experience: Experience | None = getattr(cpd, "experience", None)
    if experience is not None:
        return experience.counts if experience.holds_for(cpd) else None
    entry = stored_annotations(model).get("counts", {}).get(cpd.variable)
    return None if entry is None else _counts_of_release_0_3(cpd, *entry)


def _counts_of_release_0_3(
    cpd: Any, stored_states: Mapping[Hashable, Sequence[Hashable]], sizes: Floats
) -> Counts | None:
    """A CPD's counts from a pickle of 0.3.0, or None if its parents or their states have changed since.

    Such pickles hold each node's ``sizes`` on the graph, with the ``stored_states`` that its parents had then.
    """
    parents = list(cpd.variables[1:])
    states_then = {name: set(states) for name, states in stored_states.items()}
    states_now = {name: set(cpd.state_names[name]) for name in parents}
    if states_then != states_now:
        return None

    stored_axes = [parents.index(name) for name in stored_states]
    counts = Counts(np.asarray(arranged(np.asarray(sizes), stored_axes, range(len(parents)))))
    for axis, name in enumerate(parents):
        order = [list(stored_states[name]).index(state) for state in cpd.state_names[name]]
        counts = counts.taken(order, axis)
    return counts


def attach_annotations(model: Any, annotations: Annotations) -> None:
    """Put annotations on a pgmpy network that the package has just built."""
    from pgm_discrim.model.adapters.pgmpy.carriers import AnnotatedNetwork

    if annotations:
        model.__class__ = AnnotatedNetwork
        model.graph[GRAPH_KEY] = annotations


def attach_counts(cpd: Any, counts: Counts | None) -> None:
    """Tie counts to the present numbers of a pgmpy CPD that the package has just built. None takes any away."""
    from pgmpy.factors.discrete import TabularCPD

    from pgm_discrim.model.adapters.pgmpy.carriers import CountedCPD

    if counts is None:
        vars(cpd).pop("experience", None)
        return
    if type(cpd) is TabularCPD:
        cpd.__class__ = CountedCPD
    cpd.experience = Experience(counts, list(cpd.variables), values_of(cpd).copy())


def attach_number(cpd: Any, term: NumberTerm | None) -> None:
    """Tie a number's term to a pgmpy CPD that the package has just built. None takes any away."""
    from pgmpy.factors.discrete import TabularCPD

    from pgm_discrim.model.adapters.pgmpy.carriers import CountedCPD

    if term is None:
        vars(cpd).pop("within_bins", None)
        return
    if type(cpd) is TabularCPD:
        cpd.__class__ = CountedCPD
    bins = list(cpd.state_names[cpd.variable])
    cpd.within_bins = WithinBins(term, bins, list(cpd.variables), values_of(cpd).copy())
