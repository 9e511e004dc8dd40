"""The ``score`` of the package's classifiers, which reads labels as ``fit`` does."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgm_discrim.errors import InputError
from pgm_discrim.raw_table.encoding import require_same_order
from pgm_discrim.raw_table.gaps import factorized
from pgm_discrim.raw_table.labels import label_column
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.rows.weights import checked_weights


def accuracy(classifier: Any, domain: Domain, X: Any, y: Any, sample_weight: Any) -> float:
    """The weighted share of the labelled rows that a classifier gets right. A label that is no class is a miss."""
    require_same_order(X, y=y, sample_weight=sample_weight)
    decisions = classifier.predict(X)
    matcher = domain.matchers[domain.target]
    picks, labels = factorized(label_column(y, len(decisions)))
    truths = np.array([*map(matcher.code, labels), MISSING])[picks]
    weights = np.ones(len(truths)) if sample_weight is None else checked_weights(sample_weight, len(truths))
    weights = weights * (truths != MISSING)
    if not weights.any():
        raise InputError("No row has a label, so there is nothing to score. Pass rows whose class is known.")
    positions = {label: k for k, label in enumerate(domain.classes)}
    are_right = truths == [positions.get(decision, MISSING) for decision in decisions.tolist()]
    return float(np.average(are_right, weights=weights))
