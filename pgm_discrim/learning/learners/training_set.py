"""One set of labelled rows, prepared for the learners of f, with the generative estimate that they start from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table
from pgm_discrim.fitting.structures import Structure, dependence, smaller_terms
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import Distribution
from pgm_discrim.learning.learners.imputation import filled_copies, shuffled_shares
from pgm_discrim.learning.learners.term_cells import TermCells
from pgm_discrim.support.arrays import Floats, Scope

PAIR_PENALTY = 4.0
"""How much harder terms of several variables are penalised than terms of one."""
USUAL_BACK_OFF = 10.0
"""The ``back_off`` of the generative model that fills missing values, smooths g and is the yardstick of validation."""

_SOLVER_COPIES = 16  # The memory check leaves room for this many copies of f's terms, as a solver holds several.


@dataclass(frozen=True)
class Setting:
    """How f is regularised.

    Attributes
    ----------
    penalty
        The weight of the ridge penalty on f's distance from its centre.
    shrinkage
        That centre, as a multiple of the generative log-odds.
    back_off
        Pseudo-counts that shrink each generative table toward naive Bayes. Infinity drops the edges,
        from f as well.
    """

    penalty: float
    shrinkage: float
    back_off: float


class FamilyCounts:
    """Counts of each family, and of each shorter one that drops its last parents, with the class."""

    def __init__(self, rows: WeightedRows, structure: Structure) -> None:
        rows.domain.require_tables(structure.families, rows.n_classes, smaller_terms())
        self._families = structure.families
        self._class_counts = rows.counts(())
        self._counts: list[list[Floats]] = []  # By family, and then by the number of parents that are kept.
        for *parents, child in self._families:
            self._counts.append([rows.counts((*parents[:n_kept], child)) for n_kept in range(len(parents) + 1)])

    def tables(self, back_off: float) -> list[Table]:
        """ln p(class), then ln p(child | parents, class) for each family.

        Each table backs off to the one with a parent less, which counts as ``back_off`` rows. The table with
        no parents backs off to the child's distribution over all classes. An infinite ``back_off`` drops the parents.
        """
        class_counts = self._class_counts + 1
        tables = [Table((), np.log(class_counts / class_counts.sum()))]
        for family, (without_parents, *with_parents) in zip(self._families, self._counts, strict=True):
            child_counts = without_parents.sum(axis=1, keepdims=True) + 1
            estimate = _smoothed(without_parents, child_counts / child_counts.sum(), 1.0)
            if back_off < np.inf:
                for counts in with_parents:
                    estimate = _smoothed(counts, estimate[..., None, :, :], back_off)
                tables.append(Table(family, np.log(estimate)))
            else:
                tables.append(Table(family[-1:], np.log(estimate)))
        return tables


def _smoothed(counts: Floats, prior: Floats, weight: float) -> Floats:
    """Conditional probabilities from the counts, with ``weight`` pseudo-counts per column that follow ``prior``."""
    return np.asarray((counts + weight * prior) / (counts.sum(axis=-2, keepdims=True) + weight))


class TrainingSet:
    """Labelled rows with their structure, generative estimate and imputations, each made when first needed."""

    def __init__(self, rows: WeightedRows, choose_structure: StructureChoice, seed: int) -> None:
        self.rows = rows
        self.seed = seed
        self.structure = choose_structure(self)
        self.counts = FamilyCounts(rows, self.structure)
        self._generative: dict[float, list[Table]] = {}
        self._term_cells: dict[bool, TermCells] = {}

    @cached_property
    def information(self) -> Floats:
        """The mutual information of each pair of predictors, given the class."""
        return dependence(self.rows)

    def generative(self, back_off: float) -> list[Table]:
        """The log tables of the generative estimate on the structure. See ``FamilyCounts.tables``."""
        if back_off not in self._generative:
            self._generative[back_off] = self.counts.tables(back_off)
        return self._generative[back_off]

    @cached_property
    def generative_model(self) -> Distribution:
        """The generative estimate at the usual back-off, as a distribution over the rows and their classes."""
        return Distribution(self.rows.function(self.generative(USUAL_BACK_OFF)).coded)

    @cached_property
    def complete(self) -> WeightedRows:
        """The rows with their missing values filled, for the learners that need every cell."""
        return self.completed(self.rows)

    def completed(self, rows: WeightedRows) -> WeightedRows:
        """The rows with their missing values drawn, a few times each, from the generative model given the label."""
        if rows.codes.min(initial=0) >= 0:
            return rows
        rng = np.random.default_rng(self.seed)
        copies, _ = filled_copies(rows, self.generative_model, rng, self._shuffled_shares)
        return copies.merged()

    @cached_property
    def _shuffled_shares(self) -> dict[int, float]:
        return shuffled_shares(self.rows)

    def terms(self, edges: bool = True) -> Layout:
        """The layout of f: the constant, a term per predictor, and with ``edges`` a term per larger scope."""
        singles: list[Scope] = [(i,) for i in range(self.rows.n_predictors)]
        larger = [scope for scope in self.structure.scopes if edges and len(scope) > 1]
        self.rows.domain.require_tables(larger, _SOLVER_COPIES * self.rows.n_classes, smaller_terms())
        return Layout([(), *singles, *larger], self.rows.domain.sizes)

    def term_cells(self, edges: bool) -> TermCells:
        """The ``terms`` on the ``complete`` rows, arranged for a solver."""
        if edges not in self._term_cells:
            self._term_cells[edges] = TermCells(self.terms(edges), self.complete.codes)
        return self._term_cells[edges]


class Fold(NamedTuple):
    """One fold of cross-validation, with its training rows prepared for the learners."""

    training: TrainingSet
    held_out: WeightedRows


Fit: TypeAlias = Callable[[TrainingSet, Setting], DiscriminationFunction]
"""A function that learns f at one setting."""


StructureChoice: TypeAlias = Callable[[TrainingSet], Structure]
"""A function that gives the structure for a set of rows, so that each fold can learn its own."""
