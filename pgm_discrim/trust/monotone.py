"""``check_monotone``: whether more of a finding never speaks less for a class."""

from __future__ import annotations

import contextlib
import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import class_sides
from pgm_discrim.errors import InputError, InputTypeError, TooLargeError
from pgm_discrim.fitting.population import own_rows
from pgm_discrim.fitting.row_numbers import typical_numbers
from pgm_discrim.inference import Distribution
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.case_query import row_seed
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Seed
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import listing
from pgm_discrim.trust.falls import Fall, Falls
from pgm_discrim.trust.walks import Walk, has_curve, numeric_order, require_no_density, rising_walk

_MOST_LISTED_ROWS = 2**16  # ``share`` is an exact sum if the model has at most so many rows.
_DRAWN_ROWS = 4000  # With more rows than that, ``share`` is a mean over so many draws.
_MOST_STATES_SHOWN = 12  # The most states that an error's message lists.


class _ResultRow(NamedTuple):
    """One variable's row in the result of ``check_monotone``. The defaults are those of a monotone variable."""

    holds: bool = True
    drop: float = 0.0
    from_state: Hashable = None
    to_state: Hashable = None
    witness: dict[Hashable, Hashable] | None = None
    share: float = 0.0
    against: Hashable = None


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

    It covers every complete row. One in which zeros rule out both classes has no log-odds, and is stepped over. A
    variable with a curve is checked over all raw numbers, within its bins and across every cut. One whose effect
    depends on a number's densities raises ``UndecidedError``.

    Parameters
    ----------
    model, target
        A ``MarkovClassifier``, a fitted estimator, a function, or a network and its class variable.
    order
        ``{variable: its states, from least to most in favour of positive}``. States may be left out. Where they are
        numbers or intervals, ``"increasing"`` or ``"decreasing"`` will do. A variable with a curve may also list
        numbers, to compare just those; or bins, in rising or falling order, for all the numbers in them.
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
        With a curve the step is between two numbers: across a cut, or along a stretch on which the curve only falls.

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
    function = subject.function.coded
    domain = function.domain
    rng = np.random.default_rng(row_seed(seed))
    followed, rivals = class_sides(domain, positive, negative)
    walks = _walks(order, function, followed, rivals)
    falls = Falls(function, followed, rivals)
    largest_falls = {i: falls.largest(i, walk) for i, walk in walks.items()}

    joint = None
    population = None
    with contextlib.suppress(TooLargeError):
        if subject.has_distribution and any(largest_falls.values()):
            joint = subject.distributions[0]
            population = own_rows(joint, _DRAWN_ROWS, _MOST_LISTED_ROWS, rng, numbered=())  # Other curves cancel.
    zeros = None if population is None else falls.zeros_in(population.codes)

    result_rows = []
    largest_error = 0.0
    for i, fall in largest_falls.items():
        if fall is None:
            result_rows.append(_ResultRow())
            continue
        share = np.nan
        if population is not None and zeros is not None:
            share, error = population.mean(falls.breaking(i, walks[i], population.codes, zeros))
            largest_error = max(largest_error, error)
        from_state, to_state = fall.ends(domain.states[i])
        result_row = _ResultRow(
            holds=False,
            drop=fall.drop,
            from_state=from_state,
            to_state=to_state,
            witness=_witness(domain, joint, i, fall, rng),
            share=share,
            against=domain.classes[fall.rival],
        )
        result_rows.append(result_row)

    index = name_index(domain.names(walks)).rename("variable")
    table = pd.DataFrame(result_rows, index=index, columns=list(_ResultRow._fields), dtype=object)
    table = table.astype({"holds": bool, "drop": float, "share": float})
    table.attrs.update(positive=domain.classes[followed], standard_error=largest_error)
    if positive is None and domain.positive is None:
        table.columns.name = f"{domain.target_name} = {domain.classes[followed]}"
    return table


def _walks(order: Any, f: CodedFunction, positive: int, rivals: list[int]) -> dict[int, Walk]:
    """The user's ``order``, checked, as a walk along each predictor."""
    if not isinstance(order, Mapping):
        raise InputTypeError(f"order must be {{variable: its states in order}}; got {type(order).__name__}.")
    domain = f.domain
    walks = {}
    for name, states in order.items():
        if name == domain.target_name:
            raise InputError(f"{name!r} is the class. Give orders for predictors.")
        i = domain.predictors.position(name)
        require_no_density(f, i)
        if isinstance(states, str) and states in ("increasing", "decreasing"):
            walk = rising_walk(f, i, _increasing_order(domain, i, name), positive, rivals)
            walks[i] = walk if states == "increasing" else walk.backward()
        elif isinstance(states, str | Set) or not isinstance(states, Iterable):
            raise InputTypeError(
                f'The order of {name!r} must be a list of states, "increasing" or "decreasing"; got {states!r}.'
            )
        elif has_curve(domain, i):
            walks[i] = _listed_walk(f, i, list(states), positive, rivals)
        else:
            walks[i] = Walk(_listed_order(domain, i, name, states))
    return walks


def _listed_walk(f: CodedFunction, i: int, values: list[Any], positive: int, rivals: list[int]) -> Walk:
    """The walk through the numbers, or through all numbers of the bins, that the user listed for a curve's variable."""
    domain = f.domain
    name = domain.variables[i]
    codes = [domain.code(i, value) for value in values]
    rising = [code for code in _increasing_order(domain, i, name) if code in codes]
    if len(values) > 1 and all(isinstance(value, numbers.Real) for value in values) and set(rising) == set(codes):
        return Walk.through(domain, i, np.array(values, dtype=np.float64))
    if len(values) < 2 or codes not in (rising, rising[::-1]):
        raise InputError(
            f'{name!r} has a curve, so its order must be "increasing" or "decreasing", two or more numbers, or two or '
            f"more of its bins in rising or falling order; got {listing(values, _MOST_STATES_SHOWN) or 'none'}."
        )
    walk = rising_walk(f, i, rising, positive, rivals)
    return walk if codes == rising else walk.backward()


def _increasing_order(domain: Domain, i: int, name: Hashable) -> list[int]:
    """The codes of a predictor whose states must be numbers or intervals, from the least to the greatest."""
    codes = numeric_order(domain, i)
    if codes is None:
        raise InputError(
            f"The states of {name!r} are text, and not numbers or pandas intervals. List them in order: "
            f"{listing(domain.states[i], _MOST_STATES_SHOWN)}."
        )
    return codes


def _listed_order(domain: Domain, i: int, name: Hashable, states: Iterable[Any]) -> list[int]:
    """The codes of the states that the user listed for a predictor."""
    codes = [domain.code(i, state) for state in states]
    repeated = sorted(code for code, count in Counter(codes).items() if count > 1)
    if repeated:
        raise InputError(
            f"The order of {name!r} repeats {listing(domain.states[i][k] for k in repeated)}. List each state once."
        )
    if len(codes) < min(2, domain.sizes[i]):
        raise InputError(
            f"The order of {name!r} needs two or more of its states: {listing(domain.states[i], _MOST_STATES_SHOWN)}."
        )
    return codes


def _witness(
    domain: Domain, joint: Distribution | None, i: int, fall: Fall, rng: np.random.Generator
) -> dict[Hashable, Hashable]:
    """The row before the step. Cells that play no part are drawn from the model, if it allows the others."""
    row = np.full((len(domain), 1), MISSING, dtype=np.int16)
    for j, state in fall.context.items():
        row[j] = state
    row[i] = fall.start
    if joint is not None:
        with contextlib.suppress(TooLargeError):
            row = joint.draw(Evidence(row), rng)
    codes = domain.predictor_codes(row)[:, 0].clip(0)  # A cell that is still missing takes its first state.
    witness = domain.predictors.row(codes.tolist())
    for j, code in enumerate(codes):
        if has_curve(domain, j) and code in domain.matchers[j].intervals:
            witness[domain.variables[j]] = fall.numbers[0] if j == i else float(typical_numbers(domain, j)[code])
    return witness
