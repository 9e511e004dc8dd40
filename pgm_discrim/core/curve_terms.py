"""The curves of a function: reading a user's, and keeping them through the function's algebra.

A curve's variable has bins, like any other number, and the function's tables hold one value of the curve for each bin.
The ``CurveTerm`` in the domain's reading has the rest. So whatever works on the tables alone sees the curve as steps.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import Domain, StateSpace, bin_states
from pgm_discrim.rows.intervals import number_inside
from pgm_discrim.rows.number_terms import CurveTerm
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing


def read_curves(curves: Any, n_classes: int) -> dict[Hashable, Curve]:
    """A user's ``curves``, each with a log-potential for every class."""
    if not isinstance(curves, Mapping):
        raise InputTypeError(f"curves must be {{variable: a slope, or (points, values)}}; got {curves!r}.")
    return {name: _read_curve(name, entry, n_classes) for name, entry in curves.items()}


def _read_curve(name: Hashable, entry: Any, n_classes: int) -> Curve:
    if isinstance(entry, Curve):  # As ``DiscriminationFunction.curves`` gives it.
        return entry.mixed(np.array([[0.0, 1.0]])) if n_classes == 2 and entry.coefficients.shape[-1] == 1 else entry
    class_shape = (n_classes,) if n_classes > 2 else ()
    slope = "a slope" if n_classes == 2 else f"{n_classes} slopes"
    value = "a value" if n_classes == 2 else f"{n_classes} values"
    refusal = InputError(
        f"The curve of {name!r} must be {slope}, or (points, values) with rising points and {value} for each, all "
        f"finite; got {entry!r}."
    )
    try:
        is_slope = isinstance(entry, numbers.Real) or all(isinstance(part, numbers.Real) for part in entry)
        arrays = [np.asarray(part, dtype=np.float64) for part in ([entry] if is_slope else entry)]
    except (TypeError, ValueError) as error:
        raise refusal from error
    if not all(np.isfinite(array).all() for array in arrays):
        raise refusal
    if is_slope and arrays[0].shape == class_shape:
        return Curve.line(_per_class(arrays[0], n_classes))

    if is_slope or len(arrays) != 2:
        raise refusal
    points, values = arrays
    if (
        points.ndim != 1
        or len(points) < 2
        or (np.diff(points) <= 0).any()
        or values.shape != (len(points), *class_shape)
    ):
        raise refusal
    return Curve.through(points, _per_class(values, n_classes))


def _per_class(log_odds: Floats, n_classes: int) -> Floats:
    return log_odds if n_classes > 2 else np.stack([np.zeros_like(log_odds), log_odds], axis=-1)


def curves_of(domain: Domain) -> dict[Hashable, CurveTerm]:
    """The curves of a domain's predictors that are about its own class, with their columns in its classes' order."""
    curves = {}
    for name, term in domain.reading.numbers.items():
        if isinstance(term, CurveTerm) and term.parents == (domain.target_name,) and domain.predictors.has(name):
            picks_class = np.array([[old == new for new in domain.classes] for old in term.parent_states[0]], float)
            is_in_order = term.parent_states[0] == domain.classes
            curves[name] = term if is_in_order else term.mixed(picks_class, domain.target_name, domain.classes)
    return curves


def require_only_curves(domain: Domain, task: str) -> None:
    """Refuse a domain with numbers that have densities, or curves about another node, which ``task`` would lose."""
    others = [name for name in domain.reading.numbers if domain.has(name) and name not in curves_of(domain)]
    if others:
        raise InputError(
            f"{task} would lose the distributions of {listing(others)}, which are no curves of f. Use the network "
            "itself, or leave those nodes out with predictors=."
        )


def with_curves(
    f: CodedFunction, curves: Mapping[Hashable, Curve], bin_logs: Mapping[Hashable, Floats] | None = None
) -> CodedFunction:
    """f plus some curves. A variable that f lacks gets one bin, or a bin between each two of its curve's points.

    ``bin_logs`` has the values that the tables get for each variable's bins. By default they are the curve's at a
    number inside each.
    """
    states = f.predictors.state_names()
    for name, curve in curves.items():
        has_few_knots = len(curve.coefficients) <= 2
        states.setdefault(name, bin_states(curve.knots[1:-1] if has_few_knots else ()))
    domain = Domain.join(StateSpace.of(states, f.domain.reading), f.domain.target_name, f.domain.classes)

    terms = dict(domain.reading.numbers)
    old_terms = curves_of(domain)
    tables = list(f.tables)
    for name, curve in curves.items():
        i = domain.positions[name]
        logs = np.zeros((domain.sizes[i], domain.n_classes))  # A state for a missing value gets nothing from the curve.
        curve_logs = bin_logs[name] if bin_logs else curve(_numbers_in_bins(domain, i))
        logs[: len(curve_logs)] = curve_logs
        tables.append(Table((i,), logs))

        term = CurveTerm((domain.target_name,), (domain.classes,), curve_logs, curve)
        if name in old_terms:
            term = replace(term, bin_logs=curve_logs + old_terms[name].bin_logs, curve=curve + old_terms[name].curve)
        terms[name] = term
    return CodedFunction(domain.knowing(numbers=terms), tuple(tables), f.precision)


def _numbers_in_bins(domain: Domain, position: int) -> Floats:
    """A typical number in each of a variable's bins: its median in training, if that is known."""
    name = domain.variables[position]
    matcher = domain.matchers[position]
    if not matcher.binned:
        raise InputError(
            f"{name!r} has a curve, so it is a number, but its states are {listing(domain.states[position])}. Leave it "
            "out of state_names."
        )
    medians = domain.reading.medians.get(name)
    return np.array(medians or [number_inside(interval) for interval in matcher.intervals.values()])


def without_curves(f: CodedFunction) -> tuple[CodedFunction, dict[Hashable, Curve]]:
    """The two parts of f: its tables, less what they hold of its curves; and those curves."""
    terms = curves_of(f.domain)
    tables = list(f.tables)
    for name, term in terms.items():
        i = f.domain.positions[name]
        logs = np.zeros((f.domain.sizes[i], f.domain.n_classes))
        logs[: len(term.bin_logs)] = -term.bin_logs
        tables.append(Table((i,), logs))
    others = {name: term for name, term in f.domain.reading.numbers.items() if name not in terms}
    steps = CodedFunction(f.domain.knowing(numbers=others), tuple(tables), f.precision)
    return steps, {name: term.curve for name, term in terms.items()}


def changing_curves(domain: Domain, change: Callable[[CurveTerm], CurveTerm]) -> Domain:
    """The domain with each of its curves changed, in the way that its function's tables are."""
    if not domain.reading.numbers:
        return domain
    changed = {name: change(term) for name, term in curves_of(domain).items()}
    return domain.knowing(numbers={**domain.reading.numbers, **changed})


def with_bins(steps: CodedFunction, states: Mapping[Hashable, list[Any]]) -> CodedFunction:
    """A function without curves, with other bins for some variables.

    Each new bin must lie within an old one, unless the tables do not depend on that variable.
    """
    old = steps.domain
    medians = {name: of_bins for name, of_bins in old.reading.medians.items() if name not in states}
    predictors = StateSpace.of({**steps.predictors.state_names(), **states}, replace(old.reading, medians=medians))
    domain = Domain.join(predictors, old.target_name, old.classes)
    tables = list(steps.tables)
    for name, new_states in states.items():
        i = old.positions[name]
        inside = [number_inside(interval) for interval in domain.matchers[i].intervals.values()]
        old_codes = old.matchers[i].bin(np.array(inside)).clip(min=0).tolist()
        old_codes += [old.sizes[i] - 1] * (len(new_states) - len(inside))  # A state for a missing value stays last.
        tables = [t.holding(t.values.take(old_codes, t.scope.index(i))) if i in t.scope else t for t in tables]
    return CodedFunction(domain, tuple(tables), steps.precision)


def has_steps(steps: CodedFunction, name: Hashable) -> bool:
    """Whether a function without curves depends on which bin a variable is in."""
    i = steps.domain.positions[name]
    alone = [table.values for table in steps.tables if table.scope == (i,)]
    jointly = [np.moveaxis(t.values, t.scope.index(i), 0) for t in steps.tables if i in t.scope and len(t.scope) > 1]
    by_bin = [np.sum(alone, axis=0), *jointly] if alone else jointly
    return not all(np.allclose(values, values[:1], rtol=0, atol=steps.precision / 1000) for values in by_bin)
