"""What the estimator asks of every way to learn f."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.learning.learners.training_set import Fold, TrainingSet


@dataclass(frozen=True)
class Task:
    """What a learner is told about the fit that it is part of.

    Attributes
    ----------
    fixed
        The fields of ``Setting`` that are not to be tuned, with their values.
    n_models
        How many models are fitted and averaged: one per predictor for AODE, and otherwise 1.
    must_fit_structure
        Whether the user gave the graph, so that f may have no interaction outside it.
    time_limit
        Seconds for any search, shared among the models.
    """

    fixed: Mapping[str, float]
    n_models: int
    must_fit_structure: bool
    time_limit: float


@dataclass(frozen=True)
class Learnt:
    """A learnt f, with the figures that the learner reports about it in ``selection_``."""

    function: DiscriminationFunction
    figures: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Tuned:
    """A learner whose settings have been chosen.

    Attributes
    ----------
    learn
        Gives the final f for a training set.
    fold_functions
        An f for each fold, with which g's smoothing is validated.
    may_blend
        Whether f may be moved toward the generative log-odds, where that helps with missing values.
    settings
        The chosen settings for ``selection_``, or None if the learner has none of ours.
    """

    learn: Callable[[TrainingSet], Learnt]
    fold_functions: Sequence[DiscriminationFunction]
    may_blend: bool = False
    settings: list[dict[str, float]] | None = None


class Learner(Protocol):
    """A way to get f from labelled rows. To add one, implement this and list it in ``options.LEARNERS``."""

    @property
    def discriminative(self) -> bool:
        """Whether f is trained for its decisions. Such an f is sharp, and gains from a g with more edges."""

    @property
    def follows_structure(self) -> bool:
        """Whether f's terms are those of the training set's structure, so that each structure gives its own f."""

    def tune(self, all_rows: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        """Choose the settings on the folds. ``all_rows`` has every labelled row. With few rows there are no folds."""
