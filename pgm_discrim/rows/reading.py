"""What a model remembers of its source, beside its states and its tables, so that it reads rows as that would."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pgm_discrim.rows.number_terms import NumberTerm


@dataclass(frozen=True)
class Reading:
    """What a model remembers of the table, the network or the classifier that it came from.

    It travels in the domain, so an estimator, its model and its f all read rows alike.

    Attributes
    ----------
    missing_values
        The values that mark a missing value in any column, labels included.
    counts
        The variables whose states are numbers on a scale. An unseen number is read as the nearest.
    medians
        For each binned variable, the median of the training values in each bin.
    columns
        All the training columns in order, if some are not predictors. An array of that width has them all.
    upcast
        Whether a float32 is compared with a bin's ends by its exact value, as other libraries do, and not as written.
    unnamed
        Whether the variables 0, 1, ... are positions, in a table whose own labels the estimator did not keep.
    informative
        The variables whose last state stands for a missing value.
    ranges
        For each column of numbers, the fields of its ``TrainingRange``.
    units
        For each column of numbers, the unit that its training cells had.
    left_out
        The network's nodes that ``predictors=`` left out. Their columns are passed over.
    latent
        The network's latent nodes, which were summed out. A value for one is refused, since it could not count.
    deterministic
        The network's nodes whose state follows for certain from their parents', each with those parents.
    marks
        What a network's file says of its nodes for diagnosis, such as labels and prices: some of its ``Annotations``.
    named_positive
        Whether the user named the second of two classes as the positive one.
    is_margin
        Whether f is a classifier's score on a scale of its own, which gives decisions but no probabilities.
    numbers
        For each binned variable whose raw number says more than its bin: its curve, or its densities.
    hidden
        The states of the nodes that stay hidden in a model with ``numbers``, which may depend on them. It is not saved,
        since the model's tables tell it.
    """

    missing_values: tuple[Any, ...] = ()
    counts: tuple[Hashable, ...] = ()
    medians: Mapping[Hashable, tuple[float, ...]] = field(default_factory=dict)
    columns: tuple[Hashable, ...] = ()
    upcast: bool = False
    unnamed: bool = False
    informative: tuple[Hashable, ...] = ()
    ranges: Mapping[Hashable, tuple[float, ...]] = field(default_factory=dict)
    units: Mapping[Hashable, str] = field(default_factory=dict)
    left_out: tuple[Hashable, ...] = ()
    latent: tuple[Hashable, ...] = ()
    deterministic: tuple[tuple[Hashable, tuple[Hashable, ...]], ...] = ()
    marks: Mapping[str, Any] = field(default_factory=dict)
    named_positive: bool = False
    is_margin: bool = False
    numbers: Mapping[Hashable, NumberTerm] = field(default_factory=dict)
    hidden: Mapping[Hashable, tuple[Hashable, ...]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Open a pickle, which may be of a release that had fewer fields."""
        vars(self).update(vars(Reading()) | state)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __or__(self, other: Reading) -> Reading:
        """The reading of a sum of two functions. Where they differ, the first holds."""
        merged_fields = {
            entry.name: _merged(getattr(self, entry.name), getattr(other, entry.name)) for entry in fields(self)
        }
        merged_fields["columns"] = self.columns or other.columns
        return Reading(**merged_fields)

    def without(self, columns: Collection[Hashable]) -> Reading:
        """The reading with nothing about the values of these training columns."""
        return replace(
            self,
            counts=tuple(name for name in self.counts if name not in columns),
            informative=tuple(name for name in self.informative if name not in columns),
            medians={name: medians for name, medians in self.medians.items() if name not in columns},
            ranges={name: extent for name, extent in self.ranges.items() if name not in columns},
            units={name: unit for name, unit in self.units.items() if name not in columns},
        )

    def determined_by(self, names: Iterable[Hashable]) -> set[Hashable]:
        """The deterministic descendants of some nodes: those that they reach through deterministic nodes alone.

        Such a node, like asia's ``either``, is defined by them. It restates a diagnosis, and is no test for it.
        """
        sources = set(names)
        reached = set(sources)
        while True:
            children = {node for node, parents in self.deterministic if reached.intersection(parents)}
            if children <= reached:
                return reached - sources
            reached |= children


def _merged(first: Any, second: Any) -> Any:
    """One field of two readings: the union of mappings or tuples, in which the first wins, or either of two flags."""
    if isinstance(first, Mapping):
        return {**second, **first}
    if isinstance(first, tuple):
        return tuple(dict.fromkeys(first + second))
    return first or second
