"""The learners whose strength of regularisation is chosen by cross-validation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.learning.learners.protocol import Learnt, Task, Tuned
from pgm_discrim.learning.learners.settings_search import START, SettingAverage, choose_settings
from pgm_discrim.learning.learners.training_set import Fit, Fold, TrainingSet


@dataclass(frozen=True)
class RegularisedLearner:
    """A ``Learner`` made from a function that fits f at one ``Setting``.

    Attributes
    ----------
    fit
        That function.
    settings
        The fields of ``Setting`` that it reads.
    gives_margins
        Whether its f has an arbitrary scale, which validation must turn into log-odds.
    """

    fit: Fit
    settings: tuple[str, ...]
    gives_margins: bool = False
    discriminative: bool = True
    follows_structure: bool = True

    def tune(self, whole: TrainingSet, folds: Sequence[Fold], task: Task) -> Tuned:
        average, functions = self.search(folds, task)
        return Tuned(
            lambda training: Learnt(average(partial(self.fit, training))),
            functions,
            may_blend=self.discriminative and not task.fixed,  # A blend would undo a setting that was fixed.
            settings=self.described(average),
        )

    def search(self, folds: Sequence[Fold], task: Task) -> tuple[SettingAverage, list[DiscriminationFunction]]:
        """The settings to fit at, with their weights, and the resulting f on each fold."""
        start = replace(START, **task.fixed)
        if not folds:
            return SettingAverage({start: 1.0}), []
        free = [name for name in self.settings if name not in task.fixed]
        average, functions = choose_settings(self.fit, folds, start, free, margins=self.gives_margins)
        # An average of models needs no average of settings inside each.
        return average.best() if task.n_models > 1 else average, functions

    def described(self, average: SettingAverage) -> list[dict[str, float]]:
        return [
            {"weight": weight} | {name: getattr(setting, name) for name in self.settings}
            for setting, weight in average.weights.items()
        ]
