"""``subject_of``: the one reader of the model that a public function is given."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable
from typing import Any

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network, require_network
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.network_subject import NetworkSubject
from pgm_discrim.model.subject import FunctionSubject, ModelArgument, ModelSubject, Refittable, Subject
from pgm_discrim.support.frames import named_frame
from pgm_discrim.support.wording import option


def subject_of(
    given: Any,
    target: Hashable | None = None,
    predictors: Iterable[Hashable] | None = None,
    smoothing: float = 0.0,
) -> Subject:
    """The classifier that a public function was given, checked.

    Parameters
    ----------
    given
        A network, a function, a model, or any ``ModelArgument``, such as a fitted estimator or a ``Diagnosis``.
    target, predictors, smoothing
        As in ``from_pgmpy``. A network needs ``target``, unless it has one outcome. With anything else it must be the
        class, if it is given.
    """
    _require_name(target)
    if is_network(given):
        return NetworkSubject(given, target, predictors, smoothing)
    subject = _model_argument(given).__subject__(target)
    if predictors is not None or smoothing:
        raise InputError(
            f"predictors= and {option('smoothing')} apply when a network is read. Pass the network itself."
        )
    return subject


def _require_name(target: Any) -> None:
    if isinstance(target, Hashable):
        return
    advice = "Name one variable" if isinstance(target, list | set) else "Check the arguments' order, or name them"
    raise InputTypeError(f"The target is the class's name; got a {type(target).__name__}. {advice}.")


def _model_argument(given: Any) -> ModelArgument:
    if isinstance(given, ModelArgument):
        return given
    if isinstance(given, MarkovClassifier):
        return ModelSubject(given)
    if isinstance(given, DiscriminationFunction):
        return FunctionSubject(given)
    if has_graph(given):
        require_network(given)  # Its message says what kind of graph is taken.
    raise InputTypeError(
        "Expected a MarkovClassifier, one of this package's fitted classifiers, a pgmpy or pyAgrum network, or a "
        f"DiscriminationFunction; got {type(given).__name__}. {_way_to_a_model(given)}".rstrip()
    )


def _way_to_a_model(given: Any) -> str:
    """Advice on an object that is refused. Other libraries' objects are known here only by their conventions."""
    converts = "gives its function f, and fit_fixed_discrimination(f, data) a model with that f."
    if isinstance(given, str | os.PathLike):
        return "The model comes first. Read a network file with read_network, or a saved model with load."
    if isinstance(given, type):
        return "That is a class: pass an object of it."
    if isinstance(getattr(given, "best_estimator_", None), Refittable):
        return "Pass its best_estimator_."
    if hasattr(given, "named_steps") and isinstance(given[-1], Refittable):
        return "Pass its last step, pipeline[-1], and rows that the other steps have transformed."
    if hasattr(given, "predict"):
        return f"from_sklearn {converts} For explain and value_of_information, MarginalizingClassifier will do too."
    if hasattr(given, "fit"):
        return "Pass the network that you fitted with it, and target=."
    if callable(given):
        return f"from_callable {converts}"
    if named_frame(given) is not None:
        return "The model comes before the rows. To learn one from a table, fit a FixedDiscriminationClassifier."
    return ""
