"""Training a network's CPDs by conditional likelihood: Greiner and Zhou's extended logistic regression.

Each column is a softmax. Pseudo-counts that follow a *centre* network shrink it toward that network's own column.
A table that the network lacks has no column of its own, so its term of f gets logistic regression's ridge penalty,
which unlike pseudo-counts holds a rare state as firmly as a common one.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.editing.em import Effort, Fitted, weighted_sum
from pgm_discrim.fitting.cpd_counts import cell_probabilities
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import TableCounter
from pgm_discrim.learning.learners.softmax_regression import row_losses
from pgm_discrim.support.arrays import Floats, Ints, Mask, logsumexp, softmax
from pgm_discrim.support.progress import report_step

SHARPNESSES = (0.0, 0.25, 1.0)
"""The values of ``Prior.of``'s ``sharpness`` that validation tries, for CPDs that the network lacks."""
_PRIOR_WEIGHTS = 4.0 ** np.arange(2, -8, -1)  # The pseudo-counts per real row that validation tries, strongest first.
_STEP_COST = 0.5  # Each step to a weaker prior must gain so many held-out nats, so that luck cannot lead far.
_VALIDATION_TOL, _VALIDATION_ITER = 1e-5, 100  # Fits on folds only have to rank the priors.
_RIDGE = 0.125  # The curvature of one pseudo-count in a cell of a 2 × 4 table, so that one scale serves both penalties.
_COUNTS_BESIDE_RIDGE = 0.05  # Enough to hold what the ridge leaves free, and too little to shrink f.
_COUNT_CURVATURE = 0.1  # A guess at the loss's curvature per row in a cell. It only scales L-BFGS's variables.


class ConditionalLoss:
    """−Σ weight · ln p(label | the row's other cells), for labelled rows, with its gradient.

    A row that has all the variables of the class's tables is looked up. For the others, the gradient is the expected
    counts without the label less those with it.
    """

    def __init__(self, cpds: CpdLayout, rows: WeightedRows) -> None:
        target, numbers = cpds.domain.target, cpds.views(np.arange(cpds.layout.size))
        held = [(scope, cells) for scope, cells in zip(cpds.scopes, numbers, strict=True) if target in scope]
        self._layout = Layout([tuple(i for i in scope if i != target) for scope, _ in held], cpds.domain.sizes)
        self._cells = np.hstack(
            [np.moveaxis(cells, s.index(target), 0).reshape(rows.n_classes, -1) for s, cells in held]
        )
        complete = self._layout.complete(rows.codes)
        self._complete, gaps = rows.where(complete), rows.where(~complete)
        unlabelled = gaps.codes.copy()
        cpds.domain.labels(unlabelled)[:] = -1
        self._codes, self._signed = np.hstack([unlabelled, gaps.codes]), np.concatenate([gaps.weights, -gaps.weights])
        self._counter = TableCounter(cpds.domain, cpds.scopes, conditionals=True, near_class=True)
        self.weight = float(rows.weights.sum())

    def __call__(self, logs: Floats) -> tuple[float, Floats]:
        log_sums, gradient = self._counter.count(logs, self._codes, self._signed)
        rows = self._complete
        scores = self._layout.gather(logs[self._cells], rows.codes)
        gradient[self._cells] += self._layout.scatter(softmax(scores) * rows.weights - rows.by_class, rows.codes)
        return float(rows.weights @ row_losses(scores, rows) + self._signed @ log_sums), gradient


@dataclass(frozen=True)
class Prior:
    """What holds the CPDs near a centre network.

    Attributes
    ----------
    logs, counts
        The centre, and each cell's share of one pseudo-count.
    free
        The cells that may change.
    ridged
        For each table under the ridge penalty, its cells' places, shaped (classes, other cells).
    """

    logs: Floats
    counts: Floats
    free: Mask
    ridged: list[Ints]

    @classmethod
    def of(
        cls, cpds: CpdLayout, logs: Floats, frozen: Collection[int], new: Collection[int] = (), sharpness: float = 1.0
    ) -> Prior:
        """Pseudo-counts that follow the network, and a ridge penalty on what the ``new`` tables say of the class.

        In those, the centre has the class's effect on its children multiplied by ``sharpness``. A generative estimate
        counts the evidence of related predictors twice, so a blunter centre is often better.
        """
        logs, target, places = logs.copy(), cpds.domain.target, cpds.views(np.arange(len(logs)))
        views, held = cpds.views(logs), [t for t in new if target in cpds.scopes[t]]
        for t in held:
            if target in cpds.scopes[t][:-1]:
                mean = views[t].mean(axis=cpds.scopes[t].index(target), keepdims=True)
                views[t] += (1 - sharpness) * (mean - views[t])
                views[t] -= logsumexp(views[t])[..., None]
        counts = cell_probabilities(cpds, logs) * np.where(cpds.cells(held), _COUNTS_BESIDE_RIDGE, 1.0)
        ridged = [np.moveaxis(places[t], cpds.scopes[t].index(target), 0) for t in held]
        free = (logs > -np.inf) & ~cpds.cells(frozen)
        return cls(logs, counts * free, free, [cells.reshape(len(cells), -1) for cells in ridged])

    def ridge(self, logs: Floats) -> tuple[float, Floats]:
        """The ridge penalty that goes with one pseudo-count, and its gradient.

        It is half the squared change in each table's term of f, less the term's mean, as in a logistic regression.
        """
        gradient = np.zeros(len(logs))
        for cells in self._stacked:
            change = logs[cells] - self.logs[cells]
            change -= change.mean(axis=1, keepdims=True)
            gradient[cells] = change - change.mean(axis=2, keepdims=True)
        return _RIDGE * float(gradient @ gradient) / 2, _RIDGE * gradient

    @cached_property
    def _stacked(self) -> list[Ints]:
        shapes = dict.fromkeys(cells.shape for cells in self.ridged)
        return [np.stack([cells for cells in self.ridged if cells.shape == shape]) for shape in shapes]


def train(
    cpds: CpdLayout, loss: ConditionalLoss, prior: Prior, prior_weight: float, start: Floats, effort: Effort
) -> Fitted:
    """Minimise the loss plus the penalty of ``prior_weight`` pseudo-counts. Zeros stay zeros."""
    from scipy.optimize import minimize

    if prior_weight == math.inf or not prior.free.any():
        return Fitted(prior.logs, True, 0)
    live, counts = prior.free, prior_weight * prior.counts
    at_centre, guess = weighted_sum(counts, cpds.normalized(prior.logs)), _COUNT_CURVATURE * loss.weight
    curvature = counts + guess * (prior.counts + 1e-3)
    for cells in prior.ridged:
        curvature[cells] += prior_weight * _RIDGE + guess * prior.counts[cells] / _COUNTS_BESIDE_RIDGE
    scale = curvature[live] ** -0.5

    def network(scaled: Floats) -> Floats:
        logs = start.copy()
        logs[live] += scale * scaled
        return cpds.normalized(logs)

    def objective(scaled: Floats) -> tuple[float, Floats]:
        logs = network(scaled)
        (value, gradient), (penalty, slope) = loss(logs), prior.ridge(logs)
        gradient += prior_weight * slope - counts
        gradient -= np.exp(logs) * cpds.totals(gradient)
        report_step(f"log-loss {value / loss.weight:.4f} with {prior_weight:,.3g} pseudo-counts")
        return value + prior_weight * penalty + at_centre - weighted_sum(counts, logs), scale * gradient[live]

    options = {"maxiter": effort.max_iter, "maxfun": 20 * effort.max_iter, "ftol": effort.tol, "gtol": 1e-10}
    result = minimize(objective, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return Fitted(network(result.x), result.status != 1, int(result.nit))


def choose_prior_weight(
    cpds: CpdLayout,
    folds: Sequence[tuple[WeightedRows, WeightedRows]],
    priors: Sequence[Prior],
    unit: float,
    effort: Effort,
) -> tuple[float, float]:
    """The least held-out loss, and the pseudo-counts per real row that give it, which may be infinite.

    There is a prior for each fold. The prior weakens in steps, each fit starting from the last, until the loss has
    risen twice. ``unit`` is the weight of one observation.
    """
    if not folds:
        return 0.0, 1.0
    rough = Effort(max(effort.tol, _VALIDATION_TOL), min(effort.max_iter, _VALIDATION_ITER))
    losses = [(ConditionalLoss(cpds, training), ConditionalLoss(cpds, held_out)) for training, held_out in folds]
    networks, scores = [prior.logs for prior in priors], {}
    for prior_weight in (math.inf, *_PRIOR_WEIGHTS.tolist()):
        for k, ((loss, _), prior) in enumerate(zip(losses, priors, strict=True)):
            networks[k] = train(cpds, loss, prior, prior_weight * loss.weight, networks[k], rough).logs
        scores[prior_weight] = sum(held_out(logs)[0] for (_, held_out), logs in zip(losses, networks, strict=True))
        scores[prior_weight] += _STEP_COST * unit * (len(scores) - 1)
        if min(list(scores.values())[-2:]) > min(scores.values()):
            break
    best = min(scores, key=scores.__getitem__)
    return scores[best], best
