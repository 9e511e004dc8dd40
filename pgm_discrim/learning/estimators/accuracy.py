"""The ``score`` of the package's classifiers, which reads labels as ``fit`` does."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from pgm_discrim.errors import InputError
from pgm_discrim.learning.raw_table.encoding import require_same_order
from pgm_discrim.learning.raw_table.gaps import factorized
from pgm_discrim.learning.raw_table.labels import label_column
from pgm_discrim.model.subject import Refittable
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.rows.weights import checked_weights


class RawLabelScoring(Refittable, ClassifierMixin):  # type: ignore[misc]
    """scikit-learn's ``ClassifierMixin``, for labels in any spelling and rows that have none."""

    def _fitted_domain(self) -> Domain:
        """The variables of the fit, whose class reads the labels. Each classifier gives it."""
        raise NotImplementedError

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labelled rows that ``predict`` gets right.

        Parameters
        ----------
        X, y, sample_weight
            As in ``fit``. Rows without a label do not count.

        Returns
        -------
        float
            The accuracy, from 0 to 1.
        """
        domain = self._fitted_domain()
        require_same_order(X, y=y, sample_weight=sample_weight)
        decisions = self.predict(X)
        matcher = domain.matchers[domain.target]
        picks, labels = factorized(label_column(y, len(decisions)))
        truths = np.array([*map(matcher.code, labels), MISSING])[picks]  # A label that is no class is a miss.
        weights = np.ones(len(truths)) if sample_weight is None else checked_weights(sample_weight, len(truths))
        weights = weights * (truths != MISSING)
        if not weights.any():
            raise InputError("No row has a label, so there is nothing to score. Pass rows whose class is known.")
        positions = {label: k for k, label in enumerate(domain.classes)}
        are_right = truths == [positions.get(decision, MISSING) for decision in decisions.tolist()]
        return float(np.average(are_right, weights=weights))
