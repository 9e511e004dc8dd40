"""A network as a model argument. What is made from it is kept for as long as the network lives and is unchanged."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.core.graphs import Graph
from pgm_discrim.model.adapters.pgmpy.annotations import annotations_of, numbers_of
from pgm_discrim.model.adapters.pgmpy.log_odds import from_pgmpy, graph_to_draw
from pgm_discrim.model.adapters.pgmpy.network_graphs import target_or_outcome
from pgm_discrim.model.adapters.pgmpy.network_tables import choose_predictors, contents_of, is_bayesian, network_of
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.model.network import Annotations, Network
from pgm_discrim.model.subject import Subject
from pgm_discrim.support.arguments import require_number

T = TypeVar("T")

_MAX_CONVERSIONS = 16
"""How many conversions of one network are kept: enough for a loop over its diseases. Each may hold a junction tree."""


class _ConversionCache(NamedTuple):
    """A network's ``contents`` when it was last read, and what was made from those, with the latest used last."""

    contents: list[Any]
    conversions: dict[Hashable, Any]


_caches: dict[int, _ConversionCache] = {}
"""The cache of each living network, by the network's id."""


def _conversions_of(network: Any) -> dict[Hashable, Any]:
    """What was made from a network. Every entry is compared with the last call's, so a change made in place is seen."""
    if isinstance(network, Network):  # Only the command line passes one, and it serves one call.
        return {}
    contents = contents_of(network)
    cache = _caches.get(id(network))
    if cache is None:
        weakref.finalize(network, _caches.pop, id(network), None)
    if cache is None or cache.contents != contents:
        cache = _ConversionCache(contents, {})
        _caches[id(network)] = cache
    return cache.conversions


class NetworkSubject(Subject):
    """A Bayesian or Markov network, with the arguments of ``from_pgmpy``. ``given`` is the user's own object."""

    without_cpds = (
        "This one is undirected. Pass MarkovClassifier.from_pgmpy(network, target=...).to_bayesian_network()."
    )

    def __init__(
        self, given: Any, target: Hashable | None, predictors: Iterable[Hashable] | None, smoothing: float
    ) -> None:
        self.given = given
        self._target = target_or_outcome(given, target)
        chosen = choose_predictors(given, self._target, predictors)
        self._predictors = None if predictors is None else chosen
        self._smoothing = require_number("smoothing", smoothing, 0.0, 1.0)
        self._arguments = (self._target, tuple(chosen), predictors is None, self._smoothing)
        self._conversions = _conversions_of(given)

    @property
    def model(self) -> MarkovClassifier:
        return self._converted(MarkovClassifier.from_pgmpy)

    @property
    def function(self) -> DiscriminationFunction:
        """The log-odds. They need only the tables that reach the class, and may fit where the whole model does not."""
        return self._converted(from_pgmpy)

    @property
    def network(self) -> Network | None:
        if not is_bayesian(self.given):
            return None
        return self._cached(network_of, lambda: network_of(self.given).smoothed(self._smoothing))

    @property
    def annotations(self) -> Annotations:
        return annotations_of(self.given)

    def graph(self) -> Graph:
        """The moral graph, whose edges say whether moralising added them."""
        # The function is cheaper than the model, but there is none if a number depends on a hidden node.
        predictors = self.domain.predictors.variables if numbers_of(self.given) else self.function.variables
        return graph_to_draw(self.given, self._target, predictors)

    def remembered(self, make: Callable[[Subject], T]) -> T:
        return self._cached(make, lambda: make(self))

    def _converted(self, convert: Callable[..., T]) -> T:
        """What a function with the arguments of ``from_pgmpy`` makes of the network."""
        options = {"predictors": self._predictors, "smoothing": self._smoothing}
        return self._cached(convert, lambda: convert(self.given, self._target, **options))

    def _cached(self, kind: Hashable, make: Callable[[], T]) -> T:
        """The conversion of this kind with these arguments, from a least-recently-used cache or else from ``make``."""
        key = (kind, self._arguments)
        conversion: T | None = self._conversions.pop(key, None)  # Putting it back makes it the latest.
        if conversion is None:
            conversion = make()
        self._conversions[key] = conversion
        for stale_key in list(self._conversions)[:-_MAX_CONVERSIONS]:
            self._conversions.pop(stale_key, None)
        return conversion
