"""The one protocol for model arguments.

A public function calls ``subject_of`` on whatever the user gave, and then asks the ``Subject`` for what it needs. A
class of a higher layer, such as an estimator, takes part by deriving from ``ModelArgument``.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

from pgm_discrim.core.decisions import Scorer
from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import Graph, graph_of, named_graph
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.inference import Distribution
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.network import Annotations, Network, marks_of
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.wording import option

T = TypeVar("T")


class ModelArgument:
    """An object that the public functions take as a model."""

    def __subject__(self, target: Hashable | None) -> Subject:
        """The object as a classifier of ``target``, or of its own class if that is None."""
        raise NotImplementedError


class Refittable(ModelArgument):
    """One of the package's scikit-learn classifiers, which can be fitted again on other rows."""


def is_fitted(estimator: object) -> bool:
    """Whether ``fit`` has been called, by scikit-learn's own test."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


class Subject(ModelArgument):
    """A model argument, read as a classifier. Each part is made when it is first asked for.

    A kind of subject that lacks a part raises an error there, which says why, and what to pass in its place.
    """

    without_cpds = ""
    """Why ``network`` is None, and the way out."""
    has_tables = True
    """Whether its answers come from tables, and not from calling another library's classifier."""

    def __subject__(self, target: Hashable | None) -> Subject:
        """The subject itself, once ``target`` is found to be its class."""
        if target is not None and target != self.domain.target_name:
            raise InputError(
                f"The class of this model is {self.domain.target_name!r}, not {target!r}. Leave out {option('target')}."
            )
        return self

    @property
    def model(self) -> MarkovClassifier | None:
        """The joint distribution, or None for a function."""
        raise NotImplementedError

    @property
    def function(self) -> DiscriminationFunction:
        """The log-odds."""
        return self.require_model("The log-odds").discrimination

    @property
    def scorer(self) -> Scorer:
        """What matches rows to the variables, and scores them."""
        model = self.model
        return self.function.coded if model is None else model.coded

    @property
    def domain(self) -> Domain:
        return self.scorer.domain

    @property
    def distributions(self) -> list[Distribution]:
        """The distributions whose average it is: none for a function, several for AODE, and otherwise one."""
        model = self.model
        return [] if model is None else [model.coded]

    @property
    def has_distribution(self) -> bool:
        """Whether there is a distribution over the predictors, as there is for all but a function."""
        return True

    @property
    def network(self) -> Network | None:
        """The user's own Bayesian network, after any smoothing, if the subject is one."""
        return None

    @property
    def annotations(self) -> Annotations:
        """The labels and the diagnostic roles of the network that the subject is, or was made from."""
        return marks_of(self.domain)

    @property
    def dropped(self) -> Sequence[Hashable]:
        """The training columns that an estimator left out. A user may still name them, and they are passed over."""
        return ()

    def graph(self) -> Graph:
        """The graph over the predictors' names that the subject is Markov to."""
        return self.require_model("A graph").graph

    def remembered(self, make: Callable[[Subject], T]) -> T:
        """``make(self)``. A network keeps the result between calls, so it must not refer to the user's object."""
        return make(self)

    def require_distribution(self, task: str) -> None:
        """Refuse a function, with the ways to a model. ``task`` names what needs one."""
        if not self.has_distribution:
            raise InputTypeError(
                f"{task} needs a distribution over the predictors, and a DiscriminationFunction has none. Pass the "
                "model that fit_fixed_discrimination(f, data) gives, or the network that f came from, with target=."
            )

    def require_model(self, task: str) -> MarkovClassifier:
        """The one joint distribution. ``task`` names what needs it."""
        self.require_distribution(task)
        model = self.model
        assert model is not None
        return model

    def require_network(self, task: str) -> Network:
        """The Bayesian network. ``task`` names what needs its CPDs."""
        network = self.network
        if network is None:
            raise InputTypeError(f"{task} needs a Bayesian network with its CPDs. {self.without_cpds}")
        return network


class FunctionSubject(Subject):
    """A ``DiscriminationFunction``, which decides complete rows and knows nothing of how likely they are."""

    without_cpds = "A DiscriminationFunction has none. Pass the network that it came from, with target=."

    def __init__(self, function: DiscriminationFunction) -> None:
        self._function = function

    @property
    def model(self) -> None:
        return None

    @property
    def function(self) -> DiscriminationFunction:
        return self._function

    @property
    def has_distribution(self) -> bool:
        return False

    def graph(self) -> Graph:
        coded = self._function.coded
        return named_graph(graph_of(coded.layout.scopes, coded.domain.n_predictors), coded.domain)


class ModelSubject(Subject):
    """A ``MarkovClassifier``."""

    without_cpds = (
        "A MarkovClassifier keeps no CPDs and no counts. Pass the network that it came from, or its "
        "to_bayesian_network(), with target=."
    )

    def __init__(self, model: MarkovClassifier) -> None:
        self._model = model

    @property
    def model(self) -> MarkovClassifier:
        return self._model
