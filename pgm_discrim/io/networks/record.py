"""A Bayesian network as plain data: what the parsers give, and what the writers take."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import numpy as np

from pgm_discrim.model.adapters.pgmpy.annotations import Annotations, Counts, column_counts
from pgm_discrim.rows.domain import StateSpace
from pgm_discrim.support.arrays import Floats, Scope


@dataclass(frozen=True, eq=False)
class PlainNetwork:
    """Variables with their states, and one table of conditional probabilities for each.

    Attributes
    ----------
    space
        The variables and their states, in the file's order.
    tables
        (scope, probabilities), in the file's order. The scope holds positions in ``space``: the child's, and then
        its parents'. The array's axes follow it.
    name
        The network's name in the file, if it has one.
    format
        The format that it was read from, such as ``"BIF"``.
    annotations
        Counts, labels and the like.
    latents
        The nodes that are never observed.
    """

    space: StateSpace
    tables: list[tuple[Scope, Floats]]
    name: str = ""
    format: str = ""
    annotations: Annotations = field(default_factory=Annotations)
    latents: Collection[Hashable] = ()

    def counts(self, scope: Scope) -> Counts | None:
        """The counts of one table's columns, with an axis per parent, if it has any."""
        return column_counts(self.annotations, self.space, scope[0], scope[1:])


def written_rows(values: Floats, separator: str = " ") -> list[str]:
    """A table's distributions as text that reads back bit for bit. The last parent's state changes fastest."""
    rows = np.moveaxis(values, 0, -1).reshape(-1, len(values))
    return [separator.join(map(repr, row.tolist())) for row in rows]


def written_counts(counts: Counts, zero_is_fixed: bool = False) -> dict[str, str]:
    """The ``experience`` and any ``fading``, each as one list in which the last parent's state changes fastest.

    A column that never learns has a negative count. In Hugin's format, where ``zero_is_fixed``, it may have 0 too. So
    there a column that has no cases yet is written as the one row that ``update`` takes it to be worth.
    """
    sizes = np.asarray(counts.sizes)
    fixed = False if counts.fixed is None else counts.fixed
    if zero_is_fixed:
        sizes = np.where(fixed, np.minimum(sizes, 0.0), np.where(sizes == 0, 1.0, sizes))
    else:
        sizes = np.where(fixed, -1.0, sizes)
    tables = {"experience": sizes} if counts.fading is None else {"experience": sizes, "fading": counts.fading}
    return {name: " ".join(map(repr, np.ravel(values).tolist())) for name, values in tables.items()}
