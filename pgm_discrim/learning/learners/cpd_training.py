"""Training a DAG's CPDs for their decisions, with the prior that does best on held-out rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.em import Effort, Fitted, NetworkRows, run_em
from pgm_discrim.fitting.seen_rows import were_fitted_to
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.conditional_likelihood import ConditionalLoss, Prior, train
from pgm_discrim.learning.learners.folds import splits
from pgm_discrim.support.arrays import Floats

_SHARPNESSES = (0.0, 0.25, 1.0)  # The values of ``Prior.of``'s ``sharpness`` that are tried for new CPDs.
_PRIOR_WEIGHTS = 4.0 ** np.arange(2, -8, -1)  # The pseudo-counts per real row that validation tries, strongest first.
_STEP_COST = 0.5  # Each step to a weaker prior must gain so many held-out nats, so that luck cannot lead far.
_RELEARNING_COST = 3.0  # The held-out nats that giving up the network's own CPDs must gain: a likelihood ratio of 20.
_VALIDATION_TOL = 1e-5  # The finest tolerance of a fit on a fold, which only has to rank the priors.
_VALIDATION_ITER = 100  # The most iterations of a fit on a fold.
_CENTRE_TOL = 1e-6  # EM for the generative estimate stops here, since training moves on from it anyway.


class Trained(NamedTuple):
    """The result of training.

    Attributes
    ----------
    fitted
        The trained log-CPDs.
    sample_size
        The pseudo-counts that held them near their centre. It is infinite if the centre itself did best.
    relearnt
        The network's own CPDs that validation gave up, in favour of learning them from the rows alone.
    """

    fitted: Fitted
    sample_size: float
    relearnt: Sequence[int] = ()


class _Choice(NamedTuple):
    """A prior, and its score on the held-out rows, of which less is better."""

    score: float
    relearnt: Sequence[int]
    sharpness: float
    counts_per_row: float


@dataclass(frozen=True)
class CpdTraining:
    """CPDs to train, and the rows to train them on. A CPD goes by its place in ``cpds.scopes``.

    Attributes
    ----------
    start
        The log-CPDs before training.
    rows
        The rows, of which some must have a label. The others help only the add-one estimate.
    absent, frozen
        The CPDs that the network lacks; and those that may not change.
    """

    cpds: CpdLayout
    start: Floats
    rows: WeightedRows
    effort: Effort
    absent: Sequence[int]
    frozen: frozenset[int] = frozenset()

    @cached_property
    def generative(self) -> Floats:
        """The network's log-CPDs, with the add-one estimate in place of those that it lacks."""
        return self._add_one_estimate(self._labelled, relearnt=())

    def with_sample_size(self, sample_size: float) -> Trained:
        """Train with so many pseudo-counts, which follow ``generative``."""
        prior = Prior.of(self.cpds, self.generative, self.frozen)
        return Trained(train(self.cpds, self._loss, prior, sample_size, prior.logs, self.effort), sample_size)

    def validated(self, rng: np.random.Generator) -> Trained:
        """Train under the prior that cross-validation prefers."""
        choice = self._best_choice(rng)
        centre = self._add_one_estimate(self._labelled, choice.relearnt) if choice.relearnt else self.generative
        prior = self._prior(centre, choice.relearnt, choice.sharpness)
        sample_size = self._loss.weight * choice.counts_per_row
        fitted = train(self.cpds, self._loss, prior, sample_size, prior.logs, self.effort)
        return Trained(fitted, sample_size, choice.relearnt)

    @cached_property
    def _labelled(self) -> WeightedRows:
        return self.rows.labelled()

    @cached_property
    def _loss(self) -> ConditionalLoss:
        return ConditionalLoss(self.cpds, self._labelled.merged())

    def _prior(self, centre: Floats, relearnt: Sequence[int], sharpness: float) -> Prior:
        return Prior.of(self.cpds, centre, self.frozen, [*self.absent, *relearnt], sharpness)

    def _add_one_estimate(self, labelled: WeightedRows, relearnt: Sequence[int]) -> Floats:
        """``start``, with the absent and the ``relearnt`` CPDs estimated from these rows and all unlabelled ones."""
        if not self.absent and not relearnt:
            return self.start
        unlabelled = self.rows.where(self.rows.labels < 0)
        rows = NetworkRows(self.cpds, labelled.joined(unlabelled).merged())

        is_estimated = self.cpds.cells([*self.absent, *relearnt])
        one_each = np.where(is_estimated & (self.start > -np.inf), 1.0, 0.0)  # Zeros stay zeros.

        def m_step(logs: Floats, counts: Floats) -> Floats:
            return np.where(is_estimated, self.cpds.from_counts(counts, logs), logs)

        rough_effort = Effort(max(self.effort.tol, _CENTRE_TOL), self.effort.max_iter)
        return run_em(rows, one_each, self.start, m_step, rough_effort).logs

    def _relearnable(self) -> list[int]:
        """The network's own CPDs that hold the class, and whose variables all occur in the rows."""
        is_observed = self._labelled.codes.max(axis=1) >= 0
        return [
            t
            for t, scope in enumerate(self.cpds.scopes)
            if self.cpds.domain.target in scope
            and is_observed[list(scope)].all()
            and t not in self.absent
            and t not in self.frozen
        ]

    def _sets_to_relearn(self) -> list[list[int]]:
        """What validation chooses between: keeping the network's own CPDs, and relearning those with the class."""
        relearnable = self._relearnable()
        if not relearnable:
            return [[]]
        if were_fitted_to(self.rows, self.cpds, relearnable):
            return [relearnable]  # No row is held out from them, so they would win unfairly.
        return [[], relearnable]

    def _best_choice(self, rng: np.random.Generator) -> _Choice:
        """The centre, and the weight of the prior around it, with the least held-out loss."""
        weights_are_counts = bool((self._labelled.weights % 1 == 0).all())
        observation_weight = 1.0 if weights_are_counts else self._loss.weight / len(self._labelled)
        folds = splits(self._labelled, weights_are_counts, rng)
        if not folds:
            return _Choice(0.0, (), _SHARPNESSES[0], 1.0)
        validation = _Validation(self.cpds, folds, observation_weight, self.effort)

        choices = []
        for relearnt in self._sets_to_relearn():
            centres = [self._add_one_estimate(training, relearnt) for training, _ in folds]
            cost = _RELEARNING_COST * observation_weight if relearnt else 0.0
            for sharpness in _SHARPNESSES if self.absent or relearnt else (1.0,):
                priors = [self._prior(centre, relearnt, sharpness) for centre in centres]
                score, counts_per_row = validation.best_weight(priors)
                choices.append(_Choice(score + cost, relearnt, sharpness, counts_per_row))
        return min(choices, key=lambda choice: choice.score)


class _Validation:
    """Folds on which priors are scored. Each fold is its training rows and its held-out rows.

    ``observation_weight`` is the weight of one real row, which is the unit of the costs.
    """

    def __init__(
        self,
        cpds: CpdLayout,
        folds: Sequence[tuple[WeightedRows, WeightedRows]],
        observation_weight: float,
        effort: Effort,
    ) -> None:
        self._cpds = cpds
        self._training_losses = [ConditionalLoss(cpds, training) for training, _ in folds]
        self._held_out_losses = [ConditionalLoss(cpds, held_out) for _, held_out in folds]
        self._step_cost = _STEP_COST * observation_weight
        self._effort = Effort(max(effort.tol, _VALIDATION_TOL), min(effort.max_iter, _VALIDATION_ITER))

    def best_weight(self, priors: Sequence[Prior]) -> tuple[float, float]:
        """The least held-out loss, and the pseudo-counts per real row that give it, which may be infinite.

        Each fold has one of the ``priors``. The prior weakens in steps, each fit starting from the last, until two
        steps in a row have done worse than the best.
        """
        fold_logs = [prior.logs for prior in priors]
        scores = {}
        for n_steps, counts_per_row in enumerate((math.inf, *_PRIOR_WEIGHTS.tolist())):
            for k, (loss, prior) in enumerate(zip(self._training_losses, priors, strict=True)):
                prior_weight = counts_per_row * loss.weight
                fold_logs[k] = train(self._cpds, loss, prior, prior_weight, fold_logs[k], self._effort).logs
            held_out_loss = sum(loss(logs)[0] for loss, logs in zip(self._held_out_losses, fold_logs, strict=True))
            scores[counts_per_row] = held_out_loss + self._step_cost * n_steps
            last_two = list(scores.values())[-2:]
            if min(last_two) > min(scores.values()):
                break
        best = min(scores, key=scores.__getitem__)
        return scores[best], best
