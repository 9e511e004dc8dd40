"""Logistic regression that is smooth in each number, as tables. It does well where trees need many steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import added_into
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.folds import FoldedRows, class_scores
from pgm_discrim.learning.learners.softmax_regression import ridge, softmax_regression
from pgm_discrim.rows.scales import scaled_levels, standard_ranks, standardised
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.progress import report_step

_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)  # Tried in turn, while the loss falls.
_USUAL_PENALTY = 3.0  # For a table too small to validate.
_DESIGN_ENTRIES = 2**22  # Rows times terms, past which a sample of the rows serves these few coefficients.
_MOST_PRODUCTS = 400  # Features that are products of two columns.
_FEW_CATEGORIES = 6  # A column with more is in no product.
_MOST_ROTATED = 1000  # With more features and more rows than this, a rotation would cost more than it saves.
_BUMPS = np.linspace(-1.5, 1.5, 5)  # The standardised ranks at which a curved term has bumps.

# The size of each feature, and so its freedom under one penalty, beside a standardised number's 1.
_CONSTANT, _CATEGORY, _PRODUCT = 5.0, 1.5, 0.5
_NEARLY_LINEAR = (0.3, 0.2, 0.0)  # The rank, its square, and the bumps.
_CURVED = (1.0, 0.5, 0.5)


def smooth_terms(folds: FoldedRows, layout: Layout, pairs: Sequence[Scope] | None, rng: np.random.Generator) -> Floats:
    """Each fold's regression as tables on the layout's cliques, shaped (folds, classes, cells), less the prior.

    With no ``pairs`` it is nearly linear in the numbers. Otherwise it is curved, with products for the first pairs.
    """
    from scipy.sparse import block_diag, coo_array

    domain, prior = folds.rows.domain, folds.prior()
    scopes, bases = zip(*_features(folds.rows, pairs), strict=True)
    terms, basis = Layout(scopes, domain.sizes), block_diag(list(map(coo_array, bases)), format="csr")
    if len(folds.rows) * len(scopes) > _DESIGN_ENTRIES:
        folds = folds.taken(rng.permutation(len(folds.rows))[: max(2000, _DESIGN_ENTRIES // len(scopes))])
    flats = []
    for coefficients in _ridge_path(terms.design(folds.rows.codes) @ basis, folds, prior):
        tables = terms.unpack(class_scores((basis @ coefficients.T).T))
        flats.append(layout.pack(added_into(tables, layout.scopes, domain, len(prior), "Lower max_cells"), len(prior)))
    return np.array(flats)


def _features(rows: WeightedRows, pairs: Sequence[Scope] | None) -> Iterator[tuple[Scope, Any]]:
    """Each term's scope, and its features' values in its cells, shaped (cells, features)."""
    from scipy.linalg import block_diag
    from scipy.sparse import eye_array

    yield (), np.array([[_CONSTANT]])
    rank_size, square_size, bump_size = _NEARLY_LINEAR if pairs is None else _CURVED
    factors = {}
    for i, levels in enumerate(scaled_levels(rows.domain.predictors)):
        shares = rows.shares(i)
        if levels is not None:
            observed = shares[: len(levels)] / shares[: len(levels)].sum()
            number, rank = standardised(levels, observed), standard_ranks(observed)
            bumps = np.exp(-((rank[:, None] - _BUMPS) ** 2) / 0.6)
            curves = np.column_stack([number, rank_size * rank, square_size * (rank**2 - 1), bump_size * bumps])
            missing = np.eye(len(shares) - len(levels))  # A state for a missing value gets a feature of its own.
            yield (i,), block_diag(curves, 2 * _CATEGORY * missing)
            factors[i] = np.append(rank + number.clip(-3, 3), np.zeros(len(missing)))[:, None] / 2
        elif len(shares) == 2:
            factors[i] = 2 * (np.array([[0.0], [1.0]]) - shares[1])
            yield (i,), factors[i]
        else:
            yield (i,), _CATEGORY * eye_array(len(shares))
            if len(shares) <= _FEW_CATEGORIES:
                factors[i] = _CATEGORY * (np.eye(len(shares)) - shares)
    n_products = 0
    for i, j in pairs or ():
        if i in factors and j in factors and n_products < _MOST_PRODUCTS:
            yield (i, j), _PRODUCT * np.kron(factors[i], factors[j])
            n_products += factors[i].shape[1] * factors[j].shape[1]


def _ridge_path(design: Any, folds: FoldedRows, prior: Floats) -> Floats:
    """The coefficients, shaped (folds, free scores, features), at the penalty with the least held-out loss."""
    rows, rotation = folds.rows, None
    if min(design.shape) <= _MOST_ROTATED and 10 * design.nnz >= design.shape[0] * design.shape[1]:
        # Uncorrelated features leave the penalty as it is, and L-BFGS then needs far fewer steps.
        design = design.toarray()
        rotation = _principal_axes(design * np.sqrt(rows.weights)[:, None])
        design = design @ rotation
    squares = (design * design).T @ rows.weights
    found = np.zeros((len(folds), 1 if rows.n_classes == 2 else rows.n_classes, design.shape[1]))
    least, offset = np.inf, prior[:, None, None]
    # All folds are one regression, with scores shaped (classes, folds, rows), so they share each pass over the design.
    weights = np.array([folds.training_weights(k) for k in range(len(folds))])
    labels = (rows.labels == np.arange(rows.n_classes)[:, None, None]) * weights

    def scores(coefficients: Floats) -> Floats:
        free = coefficients.reshape(-1, design.shape[1]) @ design.T
        return np.ascontiguousarray(class_scores(free.reshape(*found.shape[:2], -1).swapaxes(0, 1)))

    def transpose(residuals: Floats) -> Floats:
        free = residuals[-found.shape[1] :].swapaxes(0, 1).reshape(-1, len(rows))
        return np.asarray(free @ design).reshape(found.shape)

    for penalty in _PENALTIES if folds.held.any() else [_USUAL_PENALTY]:
        report_step("fitting smooth terms")
        scale = 1 / np.sqrt(penalty + 0.05 * squares)
        trial, _ = softmax_regression(
            scores, transpose, offset, labels, weights, ridge(penalty), found, scale, maxiter=100, ftol=1e-5
        )
        loss = folds.loss(list((scores(trial) + offset).swapaxes(0, 1)))
        if loss >= least:
            break
        found, least = trial, loss
    return found if rotation is None else found @ rotation.T


def _principal_axes(matrix: Floats) -> Floats:
    """Orthonormal columns that span the matrix's rows, and along which those are uncorrelated."""
    if matrix.shape[1] <= len(matrix):
        return np.asarray(np.linalg.eigh(matrix.T @ matrix)[1])
    return np.asarray(np.linalg.svd(matrix, full_matrices=False)[2].T)
