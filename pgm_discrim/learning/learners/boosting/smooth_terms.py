"""Logistic regression that is smooth in each number, as tables. It does well where trees need many steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pgm_discrim.core.lookup import Layout
from pgm_discrim.core.table import Table, added_into
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.folds import FoldedRows, class_scores
from pgm_discrim.learning.learners.softmax_regression import ridge, softmax_regression
from pgm_discrim.rows.scales import scaled_levels, standard_ranks, standardised
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.progress import report_step

# The penalties, which are tried in turn while the held-out loss falls.
_PENALTIES = (1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_USUAL_PENALTY = 3.0  # The penalty for a table that is too small to validate.
# If rows times terms is more than this, a sample of the rows is enough to fit these few coefficients.
_DESIGN_ENTRIES = 2**22
_MIN_SAMPLE = 2000  # The fewest rows in that sample.
_MAX_PRODUCTS = 400  # The most features that are products of two columns.
_FEW_CATEGORIES = 6  # A column with more categories than this is in no product.
_MAX_DEVIATIONS = 3  # In a product, a number is clipped to this many standard deviations.
_BUMPS = np.linspace(-1.5, 1.5, 5)  # The standardised ranks at which a curved term has Gaussian bumps.
_BUMP_SPREAD = 0.6  # Twice the variance of each bump.

_MAX_ROTATED = 1000  # With more features and more rows than this, a rotation would cost more than it saves.
_MAX_SPARSITY = 10  # Nor is a design rotated, and so made dense, if it has more cells than this for each nonzero one.
_TYPICAL_CURVATURE = 0.05  # The p(1 − p) that the preconditioner assumes for every row.
_MAX_ITERATIONS = 100  # The most iterations of L-BFGS at each penalty.
_LOSS_TOL = 1e-5  # L-BFGS stops when a step lowers the loss by a smaller share than this.


class _CurveSizes(NamedTuple):
    """The sizes of the features that let a number's term bend: its rank, the rank's square, and the bumps."""

    rank: float
    square: float
    bumps: float


# The size of each feature, and so its freedom under one penalty, beside a standardised number's 1.
_CONSTANT_SIZE = 5.0
_CATEGORY_SIZE = 1.5
_MISSING_STATE_SIZE = 2 * _CATEGORY_SIZE
_PRODUCT_SIZE = 0.5
_NEARLY_LINEAR = _CurveSizes(rank=0.3, square=0.2, bumps=0.0)
_CURVED = _CurveSizes(rank=1.0, square=0.5, bumps=0.5)


class SmoothTerms(NamedTuple):
    """A regression on each fold.

    Attributes
    ----------
    by_fold
        Its tables on the cliques, shaped (folds, classes, cells), less the prior.
    by_variable
        The part of those that is each variable's own term, as the mean over folds, shaped (states, classes).
    """

    by_fold: Floats
    by_variable: dict[int, Floats]


def smooth_terms(
    folds: FoldedRows, layout: Layout, pairs: Sequence[Scope] | None, rng: np.random.Generator
) -> SmoothTerms:
    """Each fold's regression, as tables on the layout's cliques.

    With no ``pairs`` it is nearly linear in the numbers. Otherwise it is curved, with products for the first pairs.
    """
    from scipy.sparse import block_diag, coo_array

    domain = folds.rows.domain
    prior = folds.prior()
    n_classes = len(prior)

    scopes, features = zip(*_features(folds.rows, pairs), strict=True)
    term_layout = Layout(scopes, domain.sizes)
    basis = block_diag(list(map(coo_array, features)), format="csr")  # Shaped (all terms' cells, all features).
    if len(folds.rows) * len(scopes) > _DESIGN_ENTRIES:
        n_sampled = max(_MIN_SAMPLE, _DESIGN_ENTRIES // len(scopes))
        folds = folds.taken(rng.permutation(len(folds.rows))[:n_sampled])

    def term_tables(coefficients: Floats) -> list[Table]:
        return term_layout.unpack(class_scores((basis @ coefficients.T).T))

    coefficients_by_fold = _ridge_path(term_layout.design(folds.rows.codes) @ basis, folds, prior)
    terms_by_fold = []
    for coefficients in coefficients_by_fold:
        clique_tables = added_into(term_tables(coefficients), layout.scopes, domain, n_classes, "Lower max_cells")
        terms_by_fold.append(layout.pack(clique_tables, n_classes))
    mean_tables = term_tables(coefficients_by_fold.mean(axis=0))
    by_variable = {table.scope[0]: table.values for table in mean_tables if len(table.scope) == 1}
    return SmoothTerms(np.array(terms_by_fold), by_variable)


def _features(rows: WeightedRows, pairs: Sequence[Scope] | None) -> Iterator[tuple[Scope, Any]]:
    """Each term's scope, and its features' values in its cells, shaped (cells, features)."""
    from scipy.sparse import eye_array

    yield (), np.array([[_CONSTANT_SIZE]])

    curve_sizes = _NEARLY_LINEAR if pairs is None else _CURVED
    factors = {}  # The centred features with which each column enters a product.
    for i, levels in enumerate(scaled_levels(rows.domain.predictors)):
        shares = rows.shares(i)
        if levels is not None:
            features, factors[i] = _number_features(levels, shares, curve_sizes)
            yield (i,), features
        elif len(shares) == 2:
            factors[i] = 2 * (np.array([[0.0], [1.0]]) - shares[1])
            yield (i,), factors[i]
        else:
            yield (i,), _CATEGORY_SIZE * eye_array(len(shares))
            if len(shares) <= _FEW_CATEGORIES:
                factors[i] = _CATEGORY_SIZE * (np.eye(len(shares)) - shares)

    n_products = 0
    for i, j in pairs or ():
        if i in factors and j in factors and n_products < _MAX_PRODUCTS:
            yield (i, j), _PRODUCT_SIZE * np.kron(factors[i], factors[j])
            n_products += factors[i].shape[1] * factors[j].shape[1]


def _number_features(levels: Floats, shares: Floats, sizes: _CurveSizes) -> tuple[Floats, Floats]:
    """A numeric column's features, shaped (states, features); and its one feature in products, shaped (states, 1).

    ``levels`` has the number of each state, but for a last state that may stand for a missing value.
    """
    from scipy.linalg import block_diag

    level_shares = shares[: len(levels)] / shares[: len(levels)].sum()
    number = standardised(levels, level_shares)
    rank = standard_ranks(level_shares)
    bumps = np.exp(-((rank[:, None] - _BUMPS) ** 2) / _BUMP_SPREAD)
    curves = np.column_stack([number, sizes.rank * rank, sizes.square * (rank**2 - 1), sizes.bumps * bumps])

    n_missing_states = len(shares) - len(levels)  # A state for a missing value gets a feature of its own.
    features = block_diag(curves, _MISSING_STATE_SIZE * np.eye(n_missing_states))
    rank_plus_number = rank + number.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
    factor = np.append(rank_plus_number, np.zeros(n_missing_states))[:, None] / 2
    return features, factor


def _ridge_path(design: Any, folds: FoldedRows, prior: Floats) -> Floats:
    """The coefficients, shaped (folds, free scores, features), at the penalty with the least held-out loss.

    All folds are one regression, with scores shaped (classes, folds, rows), so they share each pass over the design.
    """
    rows = folds.rows
    rotation = None
    if min(design.shape) <= _MAX_ROTATED and _MAX_SPARSITY * design.nnz >= design.shape[0] * design.shape[1]:
        # Uncorrelated features leave the penalty as it is, and L-BFGS then needs far fewer steps.
        design = design.toarray()
        rotation = _principal_axes(design * np.sqrt(rows.weights)[:, None])
        design = design @ rotation

    n_folds = len(folds)
    n_free_scores = 1 if rows.n_classes == 2 else rows.n_classes
    n_features = design.shape[1]
    feature_squares = (design * design).T @ rows.weights
    offset = prior[:, None, None]
    weights = np.array([folds.training_weights(fold) for fold in range(n_folds)])
    labels = (rows.labels == np.arange(rows.n_classes)[:, None, None]) * weights

    def scores(coefficients: Floats) -> Floats:
        free_scores = coefficients.reshape(-1, n_features) @ design.T
        free_scores = free_scores.reshape(n_folds, n_free_scores, -1).swapaxes(0, 1)
        return np.ascontiguousarray(class_scores(free_scores))

    def transpose(residuals: Floats) -> Floats:
        free_residuals = residuals[-n_free_scores:].swapaxes(0, 1).reshape(-1, len(rows))
        return np.asarray(free_residuals @ design).reshape(n_folds, n_free_scores, n_features)

    best = np.zeros((n_folds, n_free_scores, n_features))
    best_loss = np.inf
    penalties = _PENALTIES if folds.held.any() else (_USUAL_PENALTY,)
    for penalty in penalties:
        report_step("fitting smooth terms")
        scale = 1 / np.sqrt(penalty + _TYPICAL_CURVATURE * feature_squares)
        trial, _ = softmax_regression(
            scores,
            transpose,
            offset,
            labels,
            weights,
            ridge(penalty),
            best,
            scale,
            maxiter=_MAX_ITERATIONS,
            ftol=_LOSS_TOL,
        )
        scores_by_fold = (scores(trial) + offset).swapaxes(0, 1)
        loss = folds.loss(list(scores_by_fold))
        if loss >= best_loss:
            break
        best = trial
        best_loss = loss
    return best if rotation is None else best @ rotation.T


def _principal_axes(matrix: Floats) -> Floats:
    """Orthonormal columns that span the matrix's rows, and along which those are uncorrelated."""
    if matrix.shape[1] <= len(matrix):
        _, eigenvectors = np.linalg.eigh(matrix.T @ matrix)
        return np.asarray(eigenvectors)
    _, _, right_vectors = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(right_vectors.T)
