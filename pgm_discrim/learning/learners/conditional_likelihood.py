"""Training a network's CPDs by conditional likelihood: Greiner and Zhou's extended logistic regression.

Each column is a softmax. Pseudo-counts that follow a *centre* network shrink it toward that network's own column.
A table that is learnt from the rows alone has no column of its own, so its term of f gets logistic regression's ridge
penalty, which unlike pseudo-counts holds a rare state as firmly as a common one.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.fitting.cpd_counts import cell_probabilities
from pgm_discrim.fitting.cpd_layout import CpdLayout
from pgm_discrim.fitting.em import Effort, Fitted, weighted_sum
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.inference import TableCounter
from pgm_discrim.learning.learners.softmax_regression import row_losses
from pgm_discrim.support.arrays import Floats, Ints, Mask, logsumexp, softmax
from pgm_discrim.support.progress import report_step

_RIDGE = 0.125  # The curvature of one pseudo-count in a cell of a 2 × 4 table, so that one scale serves both penalties.
_COUNTS_BESIDE_RIDGE = 0.05  # Enough to hold what the ridge leaves free, and too little to shrink f.
_COUNT_CURVATURE = 0.1  # A guess at the loss's curvature per row in a cell. It only scales L-BFGS's variables.
_EXTRA_SHARE = 1e-3  # Added to each cell's share of the rows in that guess, so that a rare cell's scale stays finite.
_EVALUATIONS_PER_ITERATION = 20  # L-BFGS may evaluate the loss this many times ``max_iter``.
_GRADIENT_TOL = 1e-10  # L-BFGS's test on the gradient. It is tiny, so that the user's ``tol`` decides when to stop.
_OUT_OF_ITERATIONS = 1  # SciPy's status for a search that reached its limit of iterations or evaluations.


class ConditionalLoss:
    """−Σ weight · ln p(label | the row's other cells), for labelled rows, with its gradient.

    A row that has all the variables of the class's tables is looked up. For the others, the gradient is the expected
    counts without the label less those with it.
    """

    def __init__(self, cpds: CpdLayout, rows: WeightedRows) -> None:
        target = cpds.domain.target
        predictor_scopes = []
        cells_by_class = []
        for scope, cells in zip(cpds.scopes, cpds.views(np.arange(cpds.layout.size)), strict=True):
            if target in scope:
                predictor_scopes.append(tuple(i for i in scope if i != target))
                cells_by_class.append(_by_class(cells, scope.index(target)))
        self._class_tables = Layout(predictor_scopes, cpds.domain.sizes)
        self._class_cells = np.hstack(cells_by_class)  # Their places in the network's vector, a line per class.

        complete = self._class_tables.complete(rows.codes)
        self._complete = rows.where(complete)

        # Each other row is counted twice: without its label at its weight, and with it at minus its weight.
        incomplete = rows.where(~complete)
        unlabelled_codes = incomplete.codes.copy()
        cpds.domain.labels(unlabelled_codes)[:] = -1
        self._paired_codes = np.hstack([unlabelled_codes, incomplete.codes])
        self._signed_weights = np.concatenate([incomplete.weights, -incomplete.weights])
        self._counter = TableCounter(cpds.domain, cpds.scopes, conditionals=True, near_class=True)
        self.weight = float(rows.weights.sum())

    def __call__(self, logs: Floats) -> tuple[float, Floats]:
        """The loss under these log-CPDs, and its gradient in them."""
        paired_logs, gradient = self._counter.count(logs, self._paired_codes, self._signed_weights)

        complete = self._complete
        scores = self._class_tables.gather(logs[self._class_cells], complete.codes)
        residuals = softmax(scores) * complete.weights - complete.by_class
        gradient[self._class_cells] += self._class_tables.scatter(residuals, complete.codes)
        loss = complete.weights @ row_losses(scores, complete) + self._signed_weights @ paired_logs
        return float(loss), gradient


def _by_class(cells: Ints, class_axis: int) -> Ints:
    """One table's cells, shaped (classes, other cells)."""
    return np.moveaxis(cells, class_axis, 0).reshape(cells.shape[class_axis], -1)


@dataclass(frozen=True)
class Prior:
    """The penalties that hold the CPDs near a centre network.

    Attributes
    ----------
    logs
        The centre's log-CPDs.
    counts
        Each cell's share of one pseudo-count.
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

        In the new tables, the centre has the class's effect on its children multiplied by ``sharpness``. A generative
        estimate counts the evidence of related predictors twice, so a blunter centre is often better.
        """
        target = cpds.domain.target
        class_axes = {t: cpds.scopes[t].index(target) for t in new if target in cpds.scopes[t]}

        centre = logs.copy()
        tables = cpds.views(centre)
        for t, class_axis in class_axes.items():
            if target in cpds.scopes[t][:-1]:
                tables[t][...] = _blunted(tables[t], class_axis, sharpness)

        counts = cell_probabilities(cpds, centre) * np.where(cpds.cells(class_axes), _COUNTS_BESIDE_RIDGE, 1.0)
        free = (centre > -np.inf) & ~cpds.cells(frozen)
        places = cpds.views(np.arange(len(centre)))
        ridged = [_by_class(places[t], class_axis) for t, class_axis in class_axes.items()]
        return cls(centre, counts * free, free, ridged)

    def ridge(self, logs: Floats) -> tuple[float, Floats]:
        """The ridge penalty that goes with one pseudo-count, and its gradient.

        It is half the squared change in each table's term of f, less the term's mean, as in a logistic regression.
        """
        centred_change = np.zeros(len(logs))
        for cells in self._ridged_by_shape:
            change = np.subtract(logs[cells], self.logs[cells], out=np.zeros(cells.shape), where=self.free[cells])
            change -= change.mean(axis=1, keepdims=True)
            centred_change[cells] = change - change.mean(axis=2, keepdims=True)
        return _RIDGE * float(centred_change @ centred_change) / 2, _RIDGE * centred_change * self.free

    @cached_property
    def _ridged_by_shape(self) -> list[Ints]:
        """The ``ridged`` tables in stacks of one shape, each shaped (tables, classes, other cells)."""
        shapes = dict.fromkeys(cells.shape for cells in self.ridged)
        return [np.stack([cells for cells in self.ridged if cells.shape == shape]) for shape in shapes]


def _blunted(log_cpd: Floats, class_axis: int, sharpness: float) -> Floats:
    """A log-CPD in which the class's effect on the child is multiplied by ``sharpness``. Zeros stay zeros."""
    is_possible = log_cpd > -np.inf
    finite_logs = np.where(is_possible, log_cpd, 0.0)
    n_classes_possible = np.maximum(is_possible.sum(axis=class_axis, keepdims=True), 1)
    mean_over_classes = finite_logs.sum(axis=class_axis, keepdims=True) / n_classes_possible
    blunted = log_cpd + (1 - sharpness) * (mean_over_classes - finite_logs)
    return np.asarray(blunted - logsumexp(blunted)[..., None])


def train(
    cpds: CpdLayout, loss: ConditionalLoss, prior: Prior, prior_weight: float, start: Floats, effort: Effort
) -> Fitted:
    """Minimise the loss plus the penalty of ``prior_weight`` pseudo-counts, by L-BFGS. Zeros stay zeros."""
    from scipy.optimize import minimize

    if prior_weight == math.inf or not prior.free.any():
        return Fitted(prior.logs, converged=True, n_iter=0)
    pseudo_counts = prior_weight * prior.counts
    log_prior_at_centre = weighted_sum(pseudo_counts, cpds.normalized(prior.logs))
    scale = _preconditioner(prior, prior_weight, loss.weight)

    def logs_at(scaled_change: Floats) -> Floats:
        logs = start.copy()
        logs[prior.free] += scale * scaled_change
        return cpds.normalized(logs)

    def objective(scaled_change: Floats) -> tuple[float, Floats]:
        logs = logs_at(scaled_change)
        log_loss, gradient = loss(logs)
        ridge, ridge_gradient = prior.ridge(logs)
        gradient += prior_weight * ridge_gradient - pseudo_counts
        gradient -= np.exp(logs) * cpds.totals(gradient)  # The chain rule through each column's softmax.
        report_step(f"log-loss {log_loss / loss.weight:.4f} with {prior_weight:,.3g} pseudo-counts")
        penalized = log_loss + prior_weight * ridge + log_prior_at_centre - weighted_sum(pseudo_counts, logs)
        return penalized, scale * gradient[prior.free]

    options = {
        "maxiter": effort.max_iter,
        "maxfun": _EVALUATIONS_PER_ITERATION * effort.max_iter,
        "ftol": effort.tol,
        "gtol": _GRADIENT_TOL,
    }
    result = minimize(objective, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return Fitted(logs_at(result.x), converged=result.status != _OUT_OF_ITERATIONS, n_iter=int(result.nit))


def _preconditioner(prior: Prior, prior_weight: float, rows_weight: float) -> Floats:
    """For each free cell, a guess at the objective's curvature, to the power −1/2."""
    loss_curvature = _COUNT_CURVATURE * rows_weight
    curvature = prior_weight * prior.counts + loss_curvature * (prior.counts + _EXTRA_SHARE)
    for cells in prior.ridged:
        curvature[cells] += prior_weight * _RIDGE + loss_curvature * prior.counts[cells] / _COUNTS_BESIDE_RIDGE
    return curvature[prior.free] ** -0.5
