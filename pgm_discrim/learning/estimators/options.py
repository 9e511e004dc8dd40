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

_LOGISTIC = RegularisedLearner(logistic, ("penalty", "shrinkage", "back_off"))

LEARNERS: Mapping[str, Learner] = {
    "logistic": _LOGISTIC,
    "hinge": RegularisedLearner(hinge, ("penalty", "back_off"), gives_margins=True),
    "weighted": RegularisedLearner(weighted, ("penalty", "shrinkage", "back_off")),
    "error": FewestErrorsLearner(_LOGISTIC),
    "generative": RegularisedLearner(generative, ("back_off",), discriminative=False),
}


def learner_for(estimator: Any) -> Learner:
    """The learner with this name, or the one that fits this scikit-learn classifier."""
    if isinstance(estimator, str):
        require_choice("estimator", estimator, LEARNERS)
        return LEARNERS[estimator]
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")) or isinstance(estimator, type):
        raise InputTypeError(f"estimator must be one of {listing(LEARNERS)} or a classifier; got {estimator!r}.")
    return ExternalLearner(estimator)


@dataclass(frozen=True)
class Options:
    """The options that the stages read. None leaves a choice to the fit.

    Attributes
    ----------
    fixed
        The fields of ``Setting`` that the user gave.
    prior
        The user's ``equivalent_sample_size``.
    """

    table: TableOptions
    learner: Learner
    fixed: Mapping[str, float]
    prior: float | None
    widen: bool | None
    time_limit: float
    tol: float
    max_iter: int
    seed: int

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Options:
        """From an estimator's ``get_params``."""
        widen = given["widen"]
        if not isinstance(widen, bool | np.bool_):
            require_choice("widen, unless True or False,", widen, ["auto"])
        n_bins = None if given["n_bins"] == "auto" else require_count("n_bins", given["n_bins"], 2)
        return cls(
            table=table_options(given, n_bins),
            learner=learner_for(given["estimator"]),
            fixed=_numbers(given, "penalty", "shrinkage", "back_off"),
            prior=_numbers(given, "equivalent_sample_size").get("equivalent_sample_size"),
            widen=None if isinstance(widen, str) else bool(widen),
            time_limit=require_number("time_limit", given["time_limit"]),
            tol=require_number("tol", given["tol"]),
            max_iter=require_count("max_iter", given["max_iter"], 1),
            seed=seed_of(given["random_state"]),
        )


def table_options(given: Mapping[str, Any], n_bins: int | None) -> TableOptions:
    """Those of an estimator's ``get_params`` that are about the raw table."""
    shared = ("missing_values", "weight_kind", "bins", "class_weight", "informative_gaps")
    return TableOptions(n_bins, **{name: given[name] for name in shared if name in given})


def seed_of(random_state: Any) -> int:
    """One number from which all of a fit's draws follow."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def _numbers(given: Mapping[str, Any], *names: str) -> dict[str, float]:
    """Those of the named options that are not left at "auto", as checked numbers."""
    fixed = {}
    for name in names:
        value = given[name]
        if not (isinstance(value, str) and value == "auto"):
            least = 1e-12 if name in ("penalty", "back_off") else 0.0
            fixed[name] = math.inf if (name, value) == ("back_off", math.inf) else require_number(name, value, least)
    return fixed
