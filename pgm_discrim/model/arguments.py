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
    argument: Any,
    target: Hashable | None = None,
    predictors: Iterable[Hashable] | None = None,
    smoothing: float = 0.0,
) -> Subject:
    """The classifier that a public function was given, checked.

    Parameters
    ----------
    argument
        A network, a function, a model, or any ``ModelArgument``, such as a fitted estimator or a ``Diagnosis``.
    target, predictors, smoothing
        As in ``from_pgmpy``. A network needs ``target``, unless it has one outcome. With anything else it must be the
        class, if it is given.
    """
    _require_target_name(target)
    if is_network(argument):
        return NetworkSubject(argument, target, predictors, smoothing)
    subject = _model_argument(argument).__subject__(target)
    if predictors is not None or smoothing:
        raise InputError(
            f"predictors= and {option('smoothing')} apply when a network is read. Pass the network itself."
        )
    return subject


def _require_target_name(target: Any) -> None:
    if isinstance(target, Hashable):
        return
    advice = "Name one variable" if isinstance(target, list | set) else "Check the arguments' order, or name them"
    raise InputTypeError(f"The target is the class's name; got a {type(target).__name__}. {advice}.")


def _model_argument(argument: Any) -> ModelArgument:
    """Any model but a network as a ``ModelArgument``. An object that is no model is refused, with advice."""
    if isinstance(argument, ModelArgument):
        return argument
    if isinstance(argument, MarkovClassifier):
        return ModelSubject(argument)
    if isinstance(argument, DiscriminationFunction):
        return FunctionSubject(argument)
    if has_graph(argument):
        require_network(argument)  # Its message says what kind of graph is taken.
    raise InputTypeError(
        "Expected a MarkovClassifier, one of this package's fitted classifiers, a pgmpy or pyAgrum network, or a "
        f"DiscriminationFunction; got {type(argument).__name__}. {_advice_for(argument)}".rstrip()
    )


def _advice_for(refused: Any) -> str:
    """How to get a model from an object that is refused. Other libraries' objects are known by their conventions."""
    converts = "gives its function f, and fit_fixed_discrimination(f, data) a model with that f."
    if isinstance(refused, str | os.PathLike):
        return "The model comes first. Read a network file with read_network, or a saved model with load."
    if isinstance(refused, type):
        return "That is a class: pass an object of it."
    if isinstance(getattr(refused, "best_estimator_", None), Refittable):
        return "Pass its best_estimator_."
    if hasattr(refused, "named_steps") and isinstance(refused[-1], Refittable):
        return "Pass its last step, pipeline[-1], and rows that the other steps have transformed."
    if hasattr(refused, "predict"):
        return f"from_sklearn {converts} For explain and value_of_information, MarginalizingClassifier will do too."
    if hasattr(refused, "fit"):
        return "Pass the network that you fitted with it, and target=."
    if callable(refused):
        return f"from_callable {converts}"
    if named_frame(refused) is not None:
        return "The model comes before the rows. To learn one from a table, fit a FixedDiscriminationClassifier."
    return ""
