"""The generative estimate of a network classifier, which the discriminative learners start from."""

from __future__ import annotations

import numpy as np

from pgm_discrim.core.table import Table
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.structures import Structure, smaller_terms
from pgm_discrim.support.arrays import Floats


class FamilyCounts:
    """Counts of each family, and of each shorter one that drops its last parents, with the class."""

    def __init__(self, rows: WeightedRows, structure: Structure) -> None:
        rows.domain.require_tables(structure.families, rows.n_classes, smaller_terms())
        self._families = structure.families
        self._classes = rows.counts(())
        self._counts = [
            [rows.counts((*family[:kept], family[-1])) for kept in range(len(family))] for family in self._families
        ]

    def tables(self, back_off: float) -> list[Table]:
        """ln p(class), then ln p(child | parents, class) for each family.

        Each table backs off to the one with a parent less, which counts as ``back_off`` rows. The table with
        no parents backs off to the child's distribution over all classes.
        """
        tables = [Table((), np.log((self._classes + 1) / (self._classes + 1).sum()))]
        for family, (alone, *longer) in zip(self._families, self._counts, strict=True):
            overall = alone.sum(axis=1, keepdims=True) + 1
            estimate = _towards(alone, overall / overall.sum(), 1.0)
            for counts in longer if back_off < np.inf else ():
                estimate = _towards(counts, estimate[..., None, :, :], back_off)
            tables.append(Table(family if back_off < np.inf else family[-1:], np.log(estimate)))
        return tables


def _towards(counts: Floats, prior: Floats, weight: float) -> Floats:
    """Conditional probabilities from the counts, with ``weight`` pseudo-counts per column that follow ``prior``."""
    return np.asarray((counts + weight * prior) / (counts.sum(axis=-2, keepdims=True) + weight))
