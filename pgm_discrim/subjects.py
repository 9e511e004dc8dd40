"""One reading of whatever the user asks about: a function, a model, a fitted estimator or a network."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from pgm_discrim.adapters.pgmpy.log_odds import from_pgmpy, moral_graph
from pgm_discrim.adapters.pgmpy.network_tables import is_network
from pgm_discrim.core.decisions import Scorer
from pgm_discrim.core.function import DiscriminationFunction, require_function
from pgm_discrim.core.graphs import Graph, graph_of, named_graph
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.inference import Distribution
from pgm_discrim.model import MarkovClassifier
from pgm_discrim.support.wording import option


@dataclass(frozen=True)
class Subject:
    """What was found in the user's object.

    Attributes
    ----------
    function
        Its log-odds.
    model
        Its joint distribution, or None for a bare function or a network.
    network
        The pgmpy or pyAgrum model itself, if it was one.
    """

    function: DiscriminationFunction
    model: MarkovClassifier | None = None
    network: Any = None

    def graph(self) -> Graph:
        """The named graph that the subject is Markov to. A network's edges say whether moralising added them."""
        f = self.function
        if self.network is not None:
            return moral_graph(self.network, f.target, f.variables)
        if self.model is not None:
            return self.model.graph
        return named_graph(graph_of(f.coded.layout.scopes, len(f.variables)), f.coded.domain)

    def require_model(self, task: str) -> MarkovClassifier:
        """The model, or an error that says how to get one. ``task`` names what needs it."""
        if self.model is None:
            raise InputTypeError(
                f"{task} needs a MarkovClassifier or a fitted estimator, and f alone does not say how likely rows "
                "are. Make one with fit_fixed_discrimination or MarkovClassifier.from_pgmpy."
            )
        return self.model


class _NoTargetError(InputError, InputTypeError):
    """A wrong value where a target can be named, and a wrong type where it cannot."""


def read_subject(
    given: Any,
    target: Hashable | None = None,
    predictors: Iterable[Hashable] | None = None,
    smoothing: float = 0.0,
) -> Subject:
    """Find the function, and the model if there is one. A network needs ``target``, and takes the other options."""
    if not isinstance(target, Hashable):
        raise InputTypeError(f"The target is the class's name; got a {type(target).__name__}. Pass rows as data=.")
    if is_network(given):
        if target is None:
            raise _NoTargetError(
                "A network does not say which variable is the class. Name it with target=, or where there is "
                "no such argument, convert the model with from_pgmpy."
            )
        return Subject(from_pgmpy(given, target, predictors=predictors, smoothing=smoothing), network=given)
    if isinstance(getattr(type(given), "model_", None), property):  # An estimator, whose package is above this one.
        given = given.model_
    is_model = isinstance(given, MarkovClassifier)
    subject = Subject(given.discrimination, given) if is_model else Subject(require_function(given))
    if target is not None and target != subject.function.target:
        raise InputError(f"The class of this model is {subject.function.target!r}, not {target!r}. Leave it out.")
    if predictors is not None or smoothing:
        raise InputError(
            f"predictors= and {option('smoothing')} apply when a network is read. Pass the network itself."
        )
    return subject


def read_scorer(given: Any) -> tuple[Scorer, list[Distribution]]:
    """What scores rows for a function, a model or a fitted estimator, and its distributions: none, one, or AODE's."""
    if isinstance(given, Distribution):
        return given, [given]
    if isinstance(getattr(type(given), "model_", None), property):
        state = given.coded
        return state, [model.coded for model in state.models]
    subject = read_subject(given)
    return (subject.function.coded, []) if subject.model is None else (subject.model.coded, [subject.model.coded])
