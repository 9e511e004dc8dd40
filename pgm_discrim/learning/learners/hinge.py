"""Learning f by hinge loss."""

from __future__ import annotations

import warnings

import numpy as np

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.learning.learners.training_set import PAIR_PENALTY, Setting, TrainingSet


def hinge(training: TrainingSet, setting: Setting) -> DiscriminationFunction:
    """A linear SVM on the terms' cells, one class against the rest. Its scale is that of a margin."""
    from scipy.sparse import diags_array
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    rows, layout = training.complete, training.terms(edges=np.isfinite(setting.back_off))
    scale = layout.per_cell([PAIR_PENALTY**-0.5 if len(scope) > 1 else 1.0 for scope in layout.scopes])
    design = (layout.design(rows.codes) @ diags_array(scale)).tocsr()
    design.indices, design.indptr = design.indices.astype(np.int32), design.indptr.astype(np.int32)
    values = np.zeros((rows.n_classes, layout.size))
    machine = LinearSVC(loss="hinge", C=1 / setting.penalty, fit_intercept=False, tol=1e-2, random_state=training.seed)
    for k in range(rows.n_classes == 2, rows.n_classes):
        own = rows.labels == k
        if own.all() or not own.any():
            values[k, 0] = 1.0 if own.any() else -1.0
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Validation judges the result as it is.
            values[k] = machine.fit(design, own, sample_weight=rows.weights).coef_[0] * scale
    return rows.function(layout.unpack(values))
