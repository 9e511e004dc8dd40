"""A CPD's probabilities and counts as the text that every format's writer needs."""

from __future__ import annotations

import numpy as np

from pgm_discrim.model.network import Counts
from pgm_discrim.support.arrays import Floats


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
