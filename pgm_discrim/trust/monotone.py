"""``check_monotone``: whether more of a finding never speaks less for a class."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.decisions import class_sides
from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.fitting.population import own_rows
from pgm_discrim.inference import Distribution
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import row_seed
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing
from pgm_discrim.trust.falls import Fall, Falls, numeric_order

_DRAWS, _MOST_LISTED = 4000, 2**16  # The rows behind ``share``: drawn, unless the model has few enough to list.
_COLUMNS = ["holds", "drop", "from_state", "to_state", "witness", "share", "against"]


@interruptible
def check_monotone(
    model: Any,
    order: Mapping[Any, Any],
    *,
    target: Hashable | None = None,
    positive: Hashable | None = None,
    negative: Hashable | None = None,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Prove that a higher state of a variable never lowers the log-odds of a class, or find a row where it does.

    It covers every complete row. One in which zeros rule out both classes has no log-odds, and is stepped over.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, a function, or a network and its class variable.
    order
        ``{variable: its states, from least to most in favour of positive}``. States may be left out. Where they are
        numbers or intervals, ``"increasing"`` or ``"decreasing"`` will do.
    positive, negative
        The classes to contrast; by default the positive one of two, or else the second. Among more, ``positive``
        alone is checked against each other class, which proves its probability monotone if it holds.
    seed
        For ``share``, if the model has over 65,536 rows.

    Returns
    -------
    pandas.DataFrame
        By variable: whether it ``holds``, and the largest ``drop`` in log-odds over one step, or 0. That step is
        ``from_state`` to ``to_state``, in the ``witness`` row, ``against`` that class. ``share`` is the probability of
        a row whose other cells allow a fall, with its ``standard_error`` in ``.attrs``; a function gives NaN.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definition 3: this is the sign of the first difference. Van der Gaag,
    Bodlaender and Feelders, *Monotonicity in Bayesian Networks* (2004).

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1, 2], "b": [0, 1]}, {("a", "b"): [[0, 1], [1, 4], [2, 3]]})
    >>> pgd.check_monotone(f, {"a": "increasing", "b": "increasing"})[["holds", "drop", "witness"]]
              holds  drop           witness
    variable
    a         False   1.0  {'a': 1, 'b': 1}
    b          True   0.0              None
    """
    subject = subject_of(model, target)
    function, rng = subject.function.coded, np.random.default_rng(row_seed(seed))
    domain = function.domain
    orders, falls = _orders(order, domain), Falls(function, *class_sides(domain, positive, negative))
    found = {i: falls.largest(i, own) for i, own in orders.items()}
    joint, rows = None, None
    with contextlib.suppress(TooLargeError):
        if subject.has_distribution and any(found.values()):
            rows = own_rows(joint := subject.distributions[0], _DRAWS, _MOST_LISTED, rng)
    zeros, error = None if rows is None else falls.zeros_in(rows.codes), 0.0
    lines: list[tuple[Any, ...]] = []
    for i, fall in found.items():
        if fall is None:
            lines.append((True, 0.0, None, None, None, 0.0, None))
            continue
        share, own = (
            (np.nan, 0.0)
            if rows is None or zeros is None
            else rows.mean(falls.breaking(i, orders[i], rows.codes, zeros))
        )
        states, error = domain.states[i], max(error, own)
        witness = _witness(domain, joint, i, fall, rng)
        lines.append(
            (False, fall.drop, states[fall.start], states[fall.end], witness, share, domain.classes[fall.rival])
        )
    table = pd.DataFrame(lines, name_index(domain.names(found)).rename("variable"), _COLUMNS, dtype=object)
    table = table.astype({"holds": bool, "drop": float, "share": float})
    followed = domain.classes[class_sides(domain, positive, negative)[0]]
    table.attrs.update(positive=followed, standard_error=error)
    if positive is None and domain.positive is None:
        table.columns.name = f"{domain.target_name} = {followed}"
    return table


def _orders(order: Any, domain: Domain) -> dict[int, list[int]]:
    if not isinstance(order, Mapping):
        raise InputTypeError(f"order must be {{variable: its states in order}}; got {type(order).__name__}.")
    found = {}
    for name, states in order.items():
        if name == domain.target_name:
            raise InputError(f"{name!r} is the class. Give orders for predictors.")
        i = domain.predictors.position(name)
        if isinstance(states, str) and states in ("increasing", "decreasing"):
            if (codes := numeric_order(domain, i)) is None:
                raise InputError(
                    f"The states of {name!r} are text, and not numbers or pandas intervals. List them in order: "
                    f"{listing(domain.states[i], 12)}."
                )
            found[i] = codes if states == "increasing" else codes[::-1]
            continue
        if isinstance(states, str | Set) or not isinstance(states, Iterable):
            raise InputTypeError(
                f'The order of {name!r} must be a list of states, "increasing" or "decreasing"; got {states!r}.'
            )
        found[i] = codes = [domain.code(i, state) for state in states]
        if repeated := sorted({code for code in codes if codes.count(code) > 1}):
            raise InputError(
                f"The order of {name!r} repeats {listing(domain.states[i][k] for k in repeated)}. List each state once."
            )
        if len(codes) < min(2, domain.sizes[i]):
            raise InputError(f"The order of {name!r} needs two or more of its states: {listing(domain.states[i], 12)}.")
    return found


def _witness(
    domain: Domain, joint: Distribution | None, i: int, fall: Fall, rng: np.random.Generator
) -> dict[Hashable, Hashable]:
    """The row before the step. Cells that play no part are drawn from the model, if it allows the others."""
    row = np.full((len(domain), 1), MISSING, dtype=np.int16)
    row[[*fall.context, i], 0] = [*fall.context.values(), fall.start]
    with contextlib.suppress(TooLargeError):
        row = row if joint is None else joint.draw(Evidence(row), rng)
    return domain.predictors.row(domain.predictor_codes(row)[:, 0].clip(0).tolist())
