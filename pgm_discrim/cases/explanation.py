"""Why a row got its posterior: each cell's share of it."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
import pandas as pd

from pgm_discrim.cases.interventional import against_background
from pgm_discrim.cases.shapley import CoalitionValue, Shapley, ShapleyValues
from pgm_discrim.core.decisions import class_sides
from pgm_discrim.errors import ConvergenceWarning, InputError, warn
from pgm_discrim.learning.marginalizing.marginalizer import MarginalizingSubject
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import CaseQuery, row_seed
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.arguments import require_choice, require_number, warn_unused
from pgm_discrim.support.arrays import Floats, Seed
from pgm_discrim.support.progress import counting_rows
from pgm_discrim.support.signals import interruptible

_DEFAULT_TOL = 0.01  # As in the signature of ``explain``.
_LEAST_TOL = 1e-6  # The smallest ``tol`` that is accepted.


@interruptible
def explain(
    f: Any,
    data: Any,
    background: Any = None,
    *,
    target: Hashable | None = None,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    scale: Literal["auto", "log_odds", "probability"] = "auto",
    tol: float = 0.01,
    seed: Seed = 0,
    on_unknown: OnUnknown = "error",
    show_progress: bool | None = None,
) -> pd.DataFrame:
    """Each finding's contribution to a row's posterior, as Shapley values.

    Without a background, the value of a coalition S is P(class | the findings in S). The Shapley values add up to the
    move from the prior to the row's posterior, and a missing value gets 0. They are exact for up to 14 findings that
    can affect the class, and are otherwise sampled.

    With a background, it is the mean of f with the other cells taken from a background row. These interventional
    values are exact, and add up to f(row) less the background's mean. That needs complete rows, and no zeros.

    Either way, a number with a curve or a density counts as itself, and not as its bin.

    Parameters
    ----------
    f, target
        A ``MarkovClassifier``, a fitted estimator, or a network and its class variable; or with a background, a
        function. For a ``MarginalizingClassifier`` the values are always sampled.
    data
        The rows: a DataFrame, or a dict for one row.
    background
        Rows to compare with, such as the training rows. A missing value in them follows its column's observed values.
    positive, negative
        The classes to contrast; by default the positive one of two, or else the second, which then heads the printed
        table. Without a background, ``positive`` alone means that class against the rest.
    scale
        ``"auto"`` is ``"log_odds"``, unless the model's zeros can rule a class out, as the estimator of a
        ``MarginalizingClassifier`` may; then it is ``"probability"``.
    tol
        The largest standard error of a sampled Shapley value, on that scale. Exact values have none.
    seed
        For the sampling. A row's values do not depend on the other rows.
    on_unknown, show_progress
        As in ``MarkovClassifier.predict_proba``.

    Returns
    -------
    pandas.DataFrame
        A column per predictor, with the data's index; NaN, with one warning, for an impossible row. ``.attrs`` has
        the ``base_value`` that the values move from, their ``scale``, the largest ``standard_error`` (0.0 if all are
        exact), and the ``classes`` as (negative, positive).

    References
    ----------
    Lundberg and Lee, *A unified approach to interpreting model predictions* (2017).

    Examples
    --------
    >>> model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), target="lung")
    >>> shares = pgd.explain(model, {"smoke": "yes", "xray": "yes"}, positive="yes")
    >>> shares[["smoke", "xray"]].round(3), round(shares.attrs["base_value"], 3)
    (   smoke   xray
     0  0.101  0.49, 0.055)
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [0, 1]}, {("a", "b"): [[0, 0], [1, 5]]})
    >>> pgd.explain(f, {"a": 1, "b": 1}, background={"a": 0, "b": 0})
         a    b
    0  3.0  2.0
    """
    require_choice("scale", scale, ("auto", "log_odds", "probability"))
    sets_tol = tol != _DEFAULT_TOL
    sets_seed = not isinstance(seed, int) or seed != 0
    tol = require_number("tol", tol, _LEAST_TOL)
    first_seed = row_seed(seed)
    subject = subject_of(f, target)

    if background is not None:
        if scale == "probability":
            raise InputError("With a background the values are log-odds. Leave out background= or scale=.")
        warn_unused("values against a background are exact", tol=sets_tol, seed=sets_seed)
        table = against_background(subject, data, background, positive, negative, on_unknown, show_progress)
        return _headed(table, subject.function.coded.domain, positive)

    if isinstance(subject, MarginalizingSubject):
        from pgm_discrim.cases.any_classifier import sampled_shapley  # It loads scikit-learn.

        marginalizer = subject.marginalizer
        rows = marginalizer.rows(data)
        domain = marginalizer.domain
        if scale == "auto":
            scale = "probability"
        payoff = CoalitionValue(*class_sides(domain, positive, negative), scale)
        shapley_values = sampled_shapley(marginalizer, rows, payoff, tol, first_seed, show_progress)
    else:
        query = CaseQuery("explain without a background", subject, data, on_unknown)
        rows = query.rows
        domain = query.domain
        if scale == "auto":
            scale = "probability" if query.inference.has_zeros else "log_odds"
        payoff = CoalitionValue(*class_sides(domain, positive, negative), scale)
        shapley_values = _by_inference(query, payoff, tol, first_seed, show_progress)
    return _headed(_as_table(shapley_values, rows, domain, payoff, tol), domain, positive)


def _by_inference(
    query: CaseQuery, payoff: CoalitionValue, tol: float, seed: int, show_progress: bool | None
) -> ShapleyValues:
    """The Shapley values of the query's rows, with each coalition's posterior worked out by the model."""
    shapley = Shapley(query, payoff, tol, seed, math.inf)

    def explain_block(evidence: Evidence) -> Floats:
        """The values with the standard errors below them, since ``map`` joins one array from each block."""
        rows, copies = evidence.distinct()
        stacked = np.full((query.domain.n_predictors + 1, len(rows)), np.nan)
        with counting_rows() as advance:
            full_values = payoff(query.scorer.class_scores(rows))
            for r, full_value in enumerate(full_values):
                if not math.isnan(full_value):
                    values, error = shapley.of_row(rows.row(r), full_value)
                    if not np.isnan(values).any():
                        stacked[:-1, r] = values
                        stacked[-1, r] = error
                advance(len(copies) / len(rows))
        query.n_impossible += int(np.isnan(stacked[-1, copies]).sum())
        return stacked[:, copies]

    stacked = query.map(explain_block, "Their values are NaN", show_progress)
    return ShapleyValues(values=stacked[:-1], standard_errors=stacked[-1], base_value=shapley.base_value)


def _as_table(
    shapley_values: ShapleyValues, rows: Rows, domain: Domain, payoff: CoalitionValue, tol: float
) -> pd.DataFrame:
    """The result of ``explain``, with a warning if sampling stopped short of ``tol``."""
    negative = domain.classes[payoff.negatives[0]] if len(payoff.negatives) == 1 else "the rest"
    error = float(np.nan_to_num(shapley_values.standard_errors).max(initial=0.0))
    table = pd.DataFrame(shapley_values.values.T, index=rows.index, columns=name_index(domain.predictors.variables))
    table.attrs.update(
        base="prior",
        base_value=shapley_values.base_value,
        scale=payoff.scale,
        classes=(negative, domain.classes[payoff.positive]),
        target=domain.target_name,
        standard_error=error,
    )
    if error > tol:
        warn(f"Sampling stopped at a standard error of {error:.2g}, over tol={tol:g}.", ConvergenceWarning)
    return table


def _headed(table: pd.DataFrame, domain: Domain, positive: Hashable | None) -> pd.DataFrame:
    """The table, headed by the name of the class that it explains.

    The heading is left out if the user's arguments or the classes' names already say which class that is.
    """
    if positive is None and domain.positive is None:
        _, explained_class = table.attrs["classes"]
        table.columns.name = f"{table.attrs['target']} = {explained_class}"
    return table
