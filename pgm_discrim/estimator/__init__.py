"""What is learnt from raw tables: the scikit-learn estimators, the estimators for pgmpy, and f's graph."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgm_discrim.estimator.boosted_classifier import BoostedDiscriminationClassifier
    from pgm_discrim.estimator.classifier import FixedDiscriminationClassifier
    from pgm_discrim.estimator.parameter_estimators import ConditionalLikelihoodEstimator, FixedDiscriminationEstimator
    from pgm_discrim.estimator.table_questions import interaction_tests, learn_graph

__all__ = [
    "BoostedDiscriminationClassifier",
    "ConditionalLikelihoodEstimator",
    "FixedDiscriminationClassifier",
    "FixedDiscriminationEstimator",
    "interaction_tests",
    "learn_graph",
]

_MODULES = {
    "BoostedDiscriminationClassifier": "boosted_classifier",
    "ConditionalLikelihoodEstimator": "parameter_estimators",
    "FixedDiscriminationClassifier": "classifier",
    "FixedDiscriminationEstimator": "parameter_estimators",
    "interaction_tests": "table_questions",
    "learn_graph": "table_questions",
}


def __getattr__(name: str) -> Any:
    # These load scikit-learn or pgmpy, which scoring with a saved fit does not need.
    if name in _MODULES:
        return getattr(importlib.import_module(f"pgm_discrim.estimator.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
