"""The scikit-learn estimator with the stages of its fit, and the parameter estimators for pgmpy."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgm_discrim.estimator.classifier import FixedDiscriminationClassifier
    from pgm_discrim.estimator.parameter_estimators import ConditionalLikelihoodEstimator, FixedDiscriminationEstimator

__all__ = ["ConditionalLikelihoodEstimator", "FixedDiscriminationClassifier", "FixedDiscriminationEstimator"]


def __getattr__(name: str) -> Any:
    # The classes load scikit-learn or pgmpy, which scoring with a saved fit does not need.
    if name in __all__:
        module = "classifier" if name.endswith("Classifier") else "parameter_estimators"
        return getattr(importlib.import_module(f"pgm_discrim.estimator.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
