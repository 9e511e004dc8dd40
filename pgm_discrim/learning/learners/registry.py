"""The learners that the ``estimator`` option can name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pgm_discrim.errors import InputTypeError
from pgm_discrim.learning.learners.external import ExternalLearner
from pgm_discrim.learning.learners.fewest_errors import FewestErrorsLearner
from pgm_discrim.learning.learners.hinge import hinge
from pgm_discrim.learning.learners.logistic import generative, logistic, weighted
from pgm_discrim.learning.learners.protocol import Learner
from pgm_discrim.learning.learners.regularised import RegularisedLearner
from pgm_discrim.support.arguments import require_choice
from pgm_discrim.support.wording import listing

_LOGISTIC = RegularisedLearner(logistic, ("penalty", "shrinkage", "back_off"))

LEARNERS: Mapping[str, Learner] = {
    "logistic": _LOGISTIC,
    "hinge": RegularisedLearner(hinge, ("penalty", "back_off"), gives_margins=True),
    "weighted": RegularisedLearner(weighted, ("penalty", "shrinkage", "back_off")),
    "error": FewestErrorsLearner(_LOGISTIC),
    "generative": RegularisedLearner(generative, ("back_off",), discriminative=False),
}


def learner_for(estimator: Any) -> Learner:
    """The learner with this name, or the one that fits this scikit-learn classifier."""
    if isinstance(estimator, str):
        require_choice("estimator", estimator, LEARNERS)
        return LEARNERS[estimator]
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")) or isinstance(estimator, type):
        raise InputTypeError(f"estimator must be one of {listing(LEARNERS)} or a classifier; got {estimator!r}.")
    return ExternalLearner(estimator)
