"""The one reader of model arguments: a function, a model, a fitted estimator, or a network with its target."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any, TypeVar

from pgm_discrim.core.decisions import Scorer
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import Graph, graph_of, named_graph
from pgm_discrim.errors import InputError, InputTypeError, NoSingleModelError
from pgm_discrim.inference import Distribution
from pgm_discrim.model.adapters.pgmpy.log_odds import graph_to_draw
from pgm_discrim.model.adapters.pgmpy.network_cache import NetworkClassifier
from pgm_discrim.model.adapters.pgmpy.network_graphs import has_graph, target_or_outcome
from pgm_discrim.model.adapters.pgmpy.network_tables import is_network, require_network
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.support.frames import named_frame
from pgm_discrim.support.wording import option

T = TypeVar("T")


class Subject:
    """The classifier that a public function was given, checked, with each part made when it is first needed.

    Parameters
    ----------
    target, predictors, smoothing
        As in ``from_pgmpy``. A network needs ``target``, unless it has one outcome. With anything else it must be the
        class, if it is given.

    Attributes
    ----------
    network, estimator
        What was given, if it was of that kind, and otherwise None.
    """

    def __init__(
        self,
        given: Any,
        target: Hashable | None = None,
        predictors: Iterable[Hashable] | None = None,
        smoothing: float = 0.0,
    ) -> None:
        if not isinstance(target, Hashable):
            advice = (
                "Name one variable" if isinstance(target, list | set) else "Check the arguments' order, or name them"
            )
            raise InputTypeError(f"The target is the class's name; got a {type(target).__name__}. {advice}.")
        self.network = given if is_network(given) else None
        self.estimator = given if is_estimator(given) else None
        if self.network is not None:
            self._source: Any = NetworkClassifier(given, target_or_outcome(given, target), predictors, smoothing)
            return
        if self.estimator is None and not isinstance(given, MarkovClassifier | DiscriminationFunction):
            raise _wrong_kind(given)
        self._source = given
        _require_target(self.scorer.domain.target_name, target)
        if predictors is not None or smoothing:
            raise InputError(
                f"predictors= and {option('smoothing')} apply when a network is read. Pass the network itself."
            )

    @cached_property
    def scorer(self) -> Scorer:
        """What matches rows to the variables and scores them."""
        scorer: Scorer = (self._source if self.network is None else self._source.model).coded
        return scorer

    @property
    def has_distribution(self) -> bool:
        """Whether there is a distribution over the predictors, as there is for all but a function."""
        return not isinstance(self._source, DiscriminationFunction)

    @cached_property
    def distributions(self) -> list[Distribution]:
        """None for a function, several for AODE, and otherwise one."""
        if self.estimator is not None:
            return [model.coded for model in self.estimator.models_]
        return [] if self.model is None else [self.model.coded]

    @property
    def model(self) -> MarkovClassifier | None:
        """The joint distribution, or None for a function."""
        if self.estimator is not None:
            if self.estimator.coded.averaged:
                raise NoSingleModelError(
                    "This needs one f, and AODE is an average of models. Pass a member of its models_, or fit with "
                    f"{option('structure', 'tan')}. AODE itself works with compare, explain without a background, "
                    "value_of_information and same_decision_probability."
                )
            return self.estimator.model_  # type: ignore[no-any-return]
        return (self._source if self.network is None else self._source.model) if self.has_distribution else None

    @property
    def function(self) -> DiscriminationFunction:
        """The log-odds. A network's need only the tables that reach the class, and may fit where its model does not."""
        if self.network is not None:
            return self._source.function  # type: ignore[no-any-return]
        return self._source if self.model is None else self.model.discrimination

    def converted(self, convert: Callable[..., T]) -> T:
        """``NetworkClassifier.converted``, for a network."""
        found: T = self._source.converted(convert)
        return found

    def graph(self) -> Graph:
        """The named graph that the subject is Markov to. A network's edges say whether moralising added them."""
        f = self.function
        if self.network is not None:
            return graph_to_draw(self.network, f.target, f.variables)
        if self.model is not None:
            return self.model.graph
        return named_graph(graph_of(f.coded.layout.scopes, len(f.variables)), f.coded.domain)

    def require_distribution(self, task: str) -> None:
        """Refuse a function, with the ways to a model. ``task`` names what needs one."""
        if not self.has_distribution:
            raise InputTypeError(
                f"{task} needs a distribution over the predictors, and a DiscriminationFunction has none. Pass the "
                "model that fit_fixed_discrimination(f, data) gives, or the network that f came from, with target=."
            )


def is_estimator(given: object) -> bool:
    """Whether ``given`` is one of the package's scikit-learn classifiers, whose layer is above this one."""
    return isinstance(getattr(type(given), "model_", None), property)


def is_marginalizing(given: object) -> bool:
    """Whether ``given`` is a ``MarginalizingClassifier``, which has no f to read."""
    return isinstance(getattr(type(given), "marginalizer", None), property)


def is_diagnosis(given: object) -> bool:
    """Whether ``given`` is a ``Diagnosis``, whose layer is above this one."""
    return hasattr(type(given), "classifier_of")


def marginalizer_of(given: Any, target: Hashable | None) -> Any:
    """The internal side of a ``MarginalizingClassifier``."""
    _require_target(given.marginalizer.domain.target_name, target)
    return given.marginalizer


def _require_target(own: Hashable, target: Hashable | None) -> None:
    if target not in (own, None):
        raise InputError(f"The class of this model is {own!r}, not {target!r}. Leave out {option('target')}.")


def _wrong_kind(given: Any) -> InputTypeError:
    """The error for what is no classifier of ours, with the way from that kind of object to one."""
    if is_marginalizing(given):
        return InputTypeError(
            "This needs the terms of f, and a MarginalizingClassifier only calls its estimator. Use explain without a "
            "background or value_of_information, which take it, and pickle to store it. Or pass its model_, an exact "
            "model of the same table, whose f is its own."
        )
    to_model = "gives its function f, and fit_fixed_discrimination(f, data) a model with that f."
    advice = ""
    if has_graph(given):
        require_network(given)
    elif isinstance(given, str | os.PathLike):
        advice = "The model comes first. Read a network file with read_network, or a saved model with load."
    elif is_diagnosis(given):
        advice = "Pass its model, with target= for a network."
    elif isinstance(given, type):
        advice = "That is a class: pass an object of it."
    elif is_estimator(best := getattr(given, "best_estimator_", None)) or is_marginalizing(best):
        advice = "Pass its best_estimator_."
    elif hasattr(given, "named_steps") and is_estimator(given[-1]):
        advice = "Pass its last step, pipeline[-1], and rows that the other steps have transformed."
    elif hasattr(given, "predict"):
        advice = f"from_sklearn {to_model} For explain and value_of_information, MarginalizingClassifier will do too."
    elif hasattr(given, "fit"):
        advice = "Pass the network that you fitted with it, and target=."
    elif callable(given):
        advice = f"from_callable {to_model}"
    elif named_frame(given) is not None:
        advice = "The model comes before the rows. To learn one from a table, fit a FixedDiscriminationClassifier."
    return InputTypeError(
        "Expected a MarkovClassifier, one of this package's fitted classifiers, a pgmpy or pyAgrum network, or a "
        f"DiscriminationFunction; got {type(given).__name__}. {advice}".rstrip()
    )
