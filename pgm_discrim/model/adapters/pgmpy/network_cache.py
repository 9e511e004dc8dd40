"""A network's function and model, kept between calls for as long as the network lives and is unchanged."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from pgm_discrim.core.function import DiscriminationFunction
from pgm_discrim.model.adapters.pgmpy.log_odds import from_pgmpy
from pgm_discrim.model.adapters.pgmpy.network_tables import choose_predictors, contents_of
from pgm_discrim.model.classifier import MarkovClassifier
from pgm_discrim.support.arguments import require_number

T = TypeVar("T")

_MOST_KEPT = 16  # Conversions of one network: enough for a loop over its diseases. Each may hold a junction tree.
_kept: dict[int, tuple[Any, dict[Hashable, Any]]] = {}
"""By the id of a living network: what it held when it was last read, and its conversions, the latest last."""


class NetworkClassifier:
    """A network read as a classifier, with the arguments of ``from_pgmpy``.

    Every entry of every table is compared with the last call's, so a change made in place is seen.
    """

    def __init__(self, network: Any, target: Hashable, predictors: Iterable[Hashable] | None, smoothing: float) -> None:
        self._network, self._target = network, target
        self._predictors = choose_predictors(network, target, predictors)
        self._are_named = predictors is not None
        self._smoothing = require_number("smoothing", smoothing, 0.0, 1.0)
        key, contents = id(network), contents_of(network)
        if key not in _kept:
            weakref.finalize(network, _kept.pop, key, None)
        if key not in _kept or _kept[key][0] != contents:
            _kept[key] = contents, {}
        self._conversions = _kept[key][1]

    @property
    def function(self) -> DiscriminationFunction:
        return self.converted(from_pgmpy)

    @property
    def model(self) -> MarkovClassifier:
        return self.converted(MarkovClassifier.from_pgmpy)

    def converted(self, convert: Callable[..., T]) -> T:
        """What a function with the arguments of ``from_pgmpy`` makes of the network. It must not refer to it."""
        key = (convert, self._target, tuple(self._predictors), self._are_named, self._smoothing)
        predictors = self._predictors if self._are_named else None
        found: T = self._conversions.pop(key, None) or convert(
            self._network, self._target, predictors=predictors, smoothing=self._smoothing
        )
        self._conversions[key] = found
        for old in list(self._conversions)[:-_MOST_KEPT]:
            self._conversions.pop(old, None)
        return found
