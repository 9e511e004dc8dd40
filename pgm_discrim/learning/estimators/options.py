"""The estimator's options, checked before any work starts, and the learners that ``estimator=`` can name."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from pgm_discrim.errors import InputTypeError
from pgm_discrim.learning.learners.external import ExternalLearner
from pgm_discrim.learning.learners.fewest_errors import FewestErrorsLearner
from pgm_discrim.learning.learners.protocol import Learner
from pgm_discrim.learning.learners.regularised import RegularisedLearner, generative, hinge, logistic, weighted
from pgm_discrim.learning.raw_table.encoding import TableOptions
from pgm_discrim.support.arguments import require_choice, require_count, require_number
from pgm_discrim.support.wording import listing

_TABLE_OPTIONS = ("missing_values", "weight_kind", "bins", "class_weight", "informative_gaps")
_LEAST_SETTINGS = {"penalty": 1e-12, "shrinkage": 0.0, "back_off": 1e-12}  # The two that divide must be positive.

_LOGISTIC = RegularisedLearner(logistic, ("penalty", "shrinkage", "back_off"))

LEARNERS: Mapping[str, Learner] = {
    "logistic": _LOGISTIC,
    "hinge": RegularisedLearner(hinge, ("penalty", "back_off"), gives_margins=True),
    "weighted": RegularisedLearner(weighted, ("penalty", "shrinkage", "back_off")),
    "error": FewestErrorsLearner(_LOGISTIC),
    "generative": RegularisedLearner(generative, ("back_off",), discriminative=False),
}
"""The learners that ``estimator=`` can name."""


def learner_for(estimator: Any) -> Learner:
    """The learner with this name, or the one that fits this scikit-learn classifier."""
    if isinstance(estimator, str):
        require_choice("estimator", estimator, LEARNERS)
        return LEARNERS[estimator]
    has_methods = hasattr(estimator, "fit") and hasattr(estimator, "get_params")
    if not has_methods or isinstance(estimator, type):
        raise InputTypeError(f"estimator must be one of {listing(LEARNERS)} or a classifier; got {estimator!r}.")
    return ExternalLearner(estimator)


@dataclass(frozen=True)
class Options:
    """The options that the stages read. None leaves a choice to the fit.

    Attributes
    ----------
    fixed
        The fields of ``Setting`` that the user gave.
    sample_size
        The user's ``equivalent_sample_size``.
    """

    table: TableOptions
    learner: Learner
    fixed: Mapping[str, float]
    sample_size: float | None
    widen: bool | None
    time_limit: float
    tol: float
    max_iter: int
    seed: int

    @classmethod
    def read(cls, params: Mapping[str, Any]) -> Options:
        """The checked options, from an estimator's ``get_params``."""
        widen = params["widen"]
        if not isinstance(widen, bool | np.bool_):
            require_choice("widen, unless True or False,", widen, ["auto"])
        n_bins = None if params["n_bins"] == "auto" else require_count("n_bins", params["n_bins"], 2)
        return cls(
            table=table_options(params, n_bins),
            learner=learner_for(params["estimator"]),
            fixed=_fixed_settings(params),
            sample_size=_number_unless_auto(params, "equivalent_sample_size"),
            widen=None if isinstance(widen, str) else bool(widen),
            time_limit=require_number("time_limit", params["time_limit"]),
            tol=require_number("tol", params["tol"]),
            max_iter=require_count("max_iter", params["max_iter"], 1),
            seed=seed_of(params["random_state"]),
        )


def table_options(params: Mapping[str, Any], n_bins: int | None) -> TableOptions:
    """Those of an estimator's ``get_params`` that are about the raw table."""
    return TableOptions(n_bins, **{name: params[name] for name in _TABLE_OPTIONS if name in params})


def seed_of(random_state: Any) -> int:
    """One number from which all of a fit's draws follow."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def is_auto(value: Any) -> bool:
    """Whether an option is left at "auto". It may be an array, which cannot simply be compared."""
    return isinstance(value, str) and value == "auto"


def _fixed_settings(params: Mapping[str, Any]) -> dict[str, float]:
    """The fields of ``Setting`` that the user did not leave at "auto", as checked numbers."""
    fixed = {}
    for name, least in _LEAST_SETTINGS.items():
        if name == "back_off" and params[name] == math.inf:
            fixed[name] = math.inf
        elif not is_auto(params[name]):
            fixed[name] = require_number(name, params[name], least)
    return fixed


def _number_unless_auto(params: Mapping[str, Any], name: str) -> float | None:
    return None if is_auto(params[name]) else require_number(name, params[name], 0.0)
