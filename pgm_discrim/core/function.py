"""The discrimination function of Definition 2, as a sum of small terms."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgm_discrim.core import decisions, mobius
from pgm_discrim.core.coded_function import DOUBLE_TOLERANCE, ROUNDING, CodedFunction
from pgm_discrim.core.curve_terms import (
    changing_curves,
    curves_of,
    has_steps,
    read_curves,
    require_only_curves,
    with_bins,
    with_curves,
    without_curves,
)
from pgm_discrim.core.graphs import Graph, graph_of, named_graph
from pgm_discrim.core.table import Table, joint_scope, merged, read_terms, total
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import Domain, StateNames, StateSpace, checked_states, default_target
from pgm_discrim.support.arguments import require_number
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.public import public
from pgm_discrim.support.signals import interruptible
from pgm_discrim.support.wording import counted, listing, option


@public
class DiscriminationFunction:
    """The log-odds f(x) = intercept + Σ terms + Σ curves, of ``classes[1]`` against ``classes[0]`` (Definition 2).

    Each term is stored with one log-potential per class, so a zero that rules one class out leaves the odds
    between the others intact.
    Functions add, subtract and scale: ``f + g``, ``f - g``, ``2 * f``.

    Parameters
    ----------
    state_names
        ``{variable: [states]}``, for every predictor.
    terms
        ``{(variable, ...): array}``, with axes in that order. With K > 2 classes each array has a last
        axis of K log-odds against ``classes[0]``. An infinite entry rules a class out.
    intercept
        A number, or K numbers with K > 2 classes.
    classes
        The labels, as ``(negative, positive)`` when there are two.
    target
        The name of the class variable. By default ``"C"``, with underscores added while a predictor
        has that name.
    curves
        ``{variable: curve}`` for terms of one raw number, which needs no states. A curve is a slope; or
        ``(points, values)``, which are joined by lines and flat beyond the ends. With K > 2 classes a slope or a value
        is K log-odds.

    References
    ----------
    *Markov Property in Generative Classifiers*, Definitions 1 and 2.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1], "b": [1, 2, 3]}, {("a", "b"): [[-1, 5, 2], [3, -7, -4]]})
    >>> f(pd.DataFrame({"a": [0, 1], "b": [2, 3]}))
    array([ 5., -4.])
    >>> f.difference("a").difference("b").to_array()
    array([[  0.,   0.,   0.],
           [  0., -16., -10.]])
    """

    __array_ufunc__ = None  # Lets a NumPy scalar on the left defer to __rmul__.

    def __init__(
        self,
        state_names: StateNames,
        terms: Mapping[Any, ArrayLike],
        intercept: ArrayLike = 0.0,
        *,
        classes: Iterable[Hashable] = (-1, 1),
        target: Hashable | None = None,
        curves: Mapping[Any, Any] | None = None,
    ) -> None:
        predictors = StateSpace.of(state_names)
        labels = checked_states("classes", classes)
        has_class_axis = len(labels) > 2
        class_shape = (len(labels),) if has_class_axis else ()
        if has_class_axis and isinstance(intercept, numbers.Real):
            intercept = [0.0] + [intercept] * (len(labels) - 1)

        all_terms = read_terms({(): intercept}, predictors, "intercept", class_shape)
        all_terms += read_terms(terms, predictors, "terms", class_shape)
        tables = [Table(scope, as_potentials(values, has_class_axis)) for scope, values in all_terms]
        read = read_curves({} if curves is None else curves, len(labels))
        if target is None:
            target = default_target({*predictors.variables, *read})
        self.coded = CodedFunction(Domain.join(predictors, target, labels), tuple(tables))
        if read:
            self.coded = with_curves(self.coded, read)

    @classmethod
    def _of(
        cls,
        predictors: StateSpace,
        tables: Iterable[Table],
        classes: Sequence[Hashable],
        target: Hashable,
        precision: float,
    ) -> DiscriminationFunction:
        """Rebuild a pickled function. Stored pickles call this by name, with these arguments."""
        return as_function(CodedFunction(Domain.join(predictors, target, classes), tuple(tables), precision))

    def _with(self, tables: Iterable[Table]) -> DiscriminationFunction:
        """A function over the same domain, with these tables."""
        return as_function(replace(self.coded, tables=tuple(tables)))

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The predictors, in order."""
        return self.coded.predictors.variables

    @property
    def state_names(self) -> dict[Hashable, list[Hashable]]:
        """Each predictor's states, in the order of the tables' axes."""
        return self.coded.predictors.state_names()

    @property
    def classes(self) -> tuple[Hashable, ...]:
        """The labels. Log-odds are against the first."""
        return self.coded.domain.classes

    @property
    def target(self) -> Hashable:
        """The name of the class variable."""
        return self.coded.domain.target_name

    @property
    def terms(self) -> dict[tuple[Hashable, ...], Floats]:
        """``{scope: log-odds}``, with one read-only array for each set of variables. The curves are not in them."""
        return dict(self._terms)

    @property
    def curves(self) -> dict[Hashable, Curve]:
        """``{variable: curve}``. Call one on an array of numbers for their log-odds, in one column, or K with K > 2
        classes.
        """
        to_log_odds = np.eye(len(self.classes))
        to_log_odds[0] -= 1
        if len(self.classes) == 2:
            to_log_odds = to_log_odds[:, 1:]
        return {name: term.curve.mixed(to_log_odds) for name, term in curves_of(self.coded.domain).items()}

    @cached_property
    def _terms(self) -> dict[tuple[Hashable, ...], Floats]:
        steps, curves = without_curves(self.coded)
        only_curves = {(steps.domain.positions[name],) for name in curves}
        tables = merged(table for table in steps.tables if table.scope)
        tables = [table for table in tables if table.scope not in only_curves or np.abs(table.values).max() > ROUNDING]
        terms = {self.coded.predictors.names(table.scope): decisions.log_odds(table.values) for table in tables}
        for values in terms.values():
            values.setflags(write=False)
        return terms

    @property
    def intercept(self) -> float | Floats:
        """The constant term: a number, or K of them with K > 2 classes."""
        constants = (table.values for table in self.coded.tables if not table.scope)
        value = decisions.log_odds(sum(constants, np.zeros(len(self.classes))))
        return value if value.ndim else float(value)

    @interruptible
    def __call__(self, data: Any) -> Floats:
        """The log-odds of each row.

        Parameters
        ----------
        data
            The rows: a DataFrame, or a dict for one row. Only the columns that have terms are needed, and they must
            have no missing values.

        Returns
        -------
        numpy.ndarray
            One number per row, or with K > 2 classes an array of shape (rows, K).
        """
        odds = decisions.score_rows(self.coded, self.coded.rows(data), lambda scores: decisions.log_odds(scores.T).T)
        return np.ascontiguousarray(odds.T)

    @interruptible
    def predict(self, data: Any, *, threshold: float | None = None, positive: Hashable | None = None) -> NDArray[Any]:
        """The decision for each row: by default the most probable class. A tie goes to the earlier class.

        Parameters
        ----------
        data
            The rows, with no missing values in the columns that have terms.
        threshold, positive
            The decision rule, as in ``MarkovClassifier.predict``.

        Returns
        -------
        numpy.ndarray
            One label per row, or None where zeros rule every class out.
        """
        rule = decisions.DecisionRule.of(self.coded.domain, threshold, positive)
        class_codes = decisions.score_rows(self.coded, self.coded.rows(data), rule)
        return decisions.labels(class_codes, self.classes)

    def to_array(self) -> Floats:
        """The log-odds of every possible row, as one table. A curve counts by one value for each of its bins.

        Returns
        -------
        numpy.ndarray
            An axis per predictor, in the order of ``variables``, and with K > 2 classes a last axis of length K.
        """
        predictors = self.coded.predictors
        scope = tuple(range(len(predictors)))
        potentials = total(self.coded.tables, scope, predictors, len(self.classes), "Work with f.terms")
        return decisions.log_odds(potentials)

    def difference(self, variables: Any, center: Mapping[Any, Any] | None = None) -> DiscriminationFunction:
        """How f changes when some variables leave a reference state: Δ_A f(x) = f(x) − f(center_A, x_−A).

        Parameters
        ----------
        variables
            One variable, or the set A of them.
        center
            ``{variable: state}``, the reference states. A variable that it omits is centred at its first state.

        Returns
        -------
        DiscriminationFunction
            The difference, over the same predictors.

        References
        ----------
        *Markov Property in Generative Classifiers*, Definition 3.
        """
        self.coded.require_positive("A difference")
        predictors = self.coded.predictors
        center_codes = predictors.center(center)
        fixed = {i: center_codes[i] for i in predictors.scope(variables)}
        tables = list(mobius.differenced(self.coded.tables, fixed))
        if not self.coded.domain.reading.numbers:
            return self._with(tables)

        # The other variables' curves cancel. A centre that is a raw number counts as that, and not as its bin.
        require_only_curves(self.coded.domain, "A difference")
        kept = {name: term for name, term in curves_of(self.coded.domain).items() if predictors.position(name) in fixed}
        for name, term in kept.items():
            number = None if center is None else center.get(name)
            if isinstance(number, numbers.Real):
                center_bin = np.array([fixed[predictors.position(name)]])
                tables.append(Table((), -term.log_factors(np.array([float(number)]), center_bin)[0]))
        return function_over(self.coded.domain.knowing(numbers=kept), tables, self.coded.precision)

    def interaction_graph(self, tol: float | None = None) -> Graph:
        """The smallest graph that f fits: two predictors are joined where their second difference is not zero.

        Parameters
        ----------
        tol
            Interactions of at most this size count as zero. The default is 1e-9, or 1e-5 for tables that came in
            single precision, and grows with the largest entry once rounding would pass it.

        Returns
        -------
        networkx.Graph
            A node per predictor.

        References
        ----------
        *Markov Property in Generative Classifiers*, Theorem 1.
        """
        predictors = self.coded.predictors
        graph = graph_of(self.coded.pairs(tol), len(predictors))
        return named_graph(graph, predictors)

    def contrast(self, positive: Hashable, negative: Hashable) -> DiscriminationFunction:
        """The log-odds of one class against another, ln p(positive | x) − ln p(negative | x).

        Parameters
        ----------
        positive, negative
            Two different labels.

        Returns
        -------
        DiscriminationFunction
            A function whose classes are ``(negative, positive)``.
        """
        domain = self.coded.domain
        class_codes = [domain.code(domain.target, label) for label in (negative, positive)]
        if class_codes[0] == class_codes[1]:
            raise InputError(f"positive and negative are both {positive!r}. Name two different classes.")
        tables = [table.holding(table.values[..., class_codes]) for table in self.coded.tables]
        labels = [self.classes[k] for k in class_codes]
        binary_domain = Domain.join(domain.predictors, self.target, labels).knowing(named_positive=True)
        return function_over(binary_domain, tables, self.coded.precision)

    def __add__(self, other: DiscriminationFunction | float) -> DiscriminationFunction:
        if isinstance(other, DiscriminationFunction):
            return _sum(self, other)
        if not isinstance(other, numbers.Real):
            return NotImplemented
        shift = require_number("A constant", other, -math.inf)
        constant = Table((), np.array([0.0] + [shift] * (len(self.classes) - 1)))
        return self._with([*self.coded.tables, constant])

    __radd__ = __add__

    def __mul__(self, factor: float) -> DiscriminationFunction:
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        scale = require_number("A factor", factor, -math.inf)
        if scale <= 0:
            self.coded.require_positive("Subtracting a function, or scaling it by zero or less,")
        tables = tuple(table.holding(scale * table.values) for table in self.coded.tables)
        require_only_curves(self.coded.domain, "Scaling f")
        domain = changing_curves(
            self.coded.domain, lambda term: replace(term, bin_logs=scale * term.bin_logs, curve=term.curve * scale)
        )
        if domain.reading.is_margin and scale != -1:  # A factor sets a margin's scale, and a minus sign does not.
            domain = domain.knowing(is_margin=False)
        return function_over(domain, tables, self.coded.precision)

    __rmul__ = __mul__

    def __neg__(self) -> DiscriminationFunction:
        return self * -1.0

    def __sub__(self, other: DiscriminationFunction | float) -> DiscriminationFunction:
        return self + -other

    def __truediv__(self, divisor: float) -> DiscriminationFunction:
        return self * (1 / divisor)

    def __repr__(self) -> str:
        first, *others = self.classes
        if len(others) == 1:
            meaning = f"positive={others[0]!r}, negative={first!r}"
        else:
            meaning = f"{listing(others)} against {first!r}"
        size = f"{counted(len(self.coded.predictors), 'predictor')}, {counted(len(self._terms), 'term')}"
        if self.curves:
            size += f", {counted(len(self.curves), 'curve')}"
        return f"DiscriminationFunction(target={self.target!r}, {meaning}; {size})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self.coded.predictors, self.coded.tables, self.classes, self.target, self.coded.precision)


def as_function(coded: CodedFunction) -> DiscriminationFunction:
    """The public function whose ``coded`` attribute is this one."""
    function = DiscriminationFunction.__new__(DiscriminationFunction)
    function.coded = coded
    return function


def function_over(
    domain: Domain, tables: Iterable[Table], precision: float = DOUBLE_TOLERANCE
) -> DiscriminationFunction:
    """The function that is the sum of these tables, each of which has a class axis."""
    return as_function(CodedFunction(domain, tuple(tables), precision))


def require_function(f: object) -> DiscriminationFunction:
    """``f`` itself, if it is a discrimination function."""
    if not isinstance(f, DiscriminationFunction):
        raise InputTypeError(
            f"Expected a DiscriminationFunction; got {type(f).__name__}. Convert it with from_pgmpy, "
            "from_sklearn or from_callable, or take a model's .discrimination."
        )
    return f


def choose_contrast(
    f: DiscriminationFunction, positive: Hashable | None, negative: Hashable | None
) -> DiscriminationFunction:
    """``f`` for the pair of classes that the user named, if any. Of two classes, naming one is enough."""
    if positive is None and negative is None:
        return f
    if positive is None or negative is None:
        if len(f.classes) > 2:
            raise InputError(
                f"{f.target!r} has the classes {listing(f.classes)}: name both "
                f"{option('positive')} and {option('negative')}. "
                "One class against the rest is not a sum of small terms."
            )
        domain = f.coded.domain
        if positive is None:
            positive = f.classes[1 - domain.code(domain.target, negative)]
        else:
            negative = f.classes[1 - domain.code(domain.target, positive)]
    return f.contrast(positive, negative)


def require_binary(
    f: DiscriminationFunction, positive: Hashable | None, negative: Hashable | None
) -> DiscriminationFunction:
    """``f`` for the pair of classes that the user named. With more than two classes, a pair must be named."""
    f = choose_contrast(f, positive, negative)
    if len(f.classes) > 2:
        raise InputError(
            f"{f.target!r} has the classes {listing(f.classes)}. Name the two to contrast, with "
            f"{option('positive')} and {option('negative')} or with f.contrast(positive, negative)."
        )
    return f


def as_potentials(log_odds: Floats, per_class: bool) -> Floats:
    """Log-odds as one log-potential per class, along a last axis. +inf becomes -inf for the other class.

    With ``per_class`` they have that axis already.
    """
    if per_class:
        if log_odds.max() == np.inf:
            raise InputError("With more than two classes a term cannot hold +inf. Give the other classes -inf.")
        return log_odds
    certain = log_odds == np.inf
    return np.stack([np.where(certain, -np.inf, 0.0), np.where(certain, 0.0, log_odds)], axis=-1)


def _sum(f: DiscriminationFunction, g: DiscriminationFunction) -> DiscriminationFunction:
    """f + g, with variables, states and classes matched by name."""
    if f.coded.domain.reading.numbers or g.coded.domain.reading.numbers:
        return _sum_with_curves(f, g)
    precision = max(f.coded.precision, g.coded.precision)
    if f.coded.domain is g.coded.domain:
        return function_over(f.coded.domain, merged([*f.coded.tables, *g.coded.tables]), precision)

    only_in_g = {name: states for name, states in g.state_names.items() if not f.coded.predictors.has(name)}
    predictors = StateSpace.of(f.state_names | only_in_g, f.coded.domain.reading | g.coded.domain.reading)
    tables = merged([*f.coded.tables, *_moved_tables(g, predictors, f.classes)])
    return function_over(Domain.join(predictors, f.target, f.classes), tables, precision)


def _sum_with_curves(f: DiscriminationFunction, g: DiscriminationFunction) -> DiscriminationFunction:
    """f + g, as the sum of their tables and of their curves. If only one has steps on a number, its bins serve."""
    for function in (f, g):
        require_only_curves(function.coded.domain, "Adding functions")
    f_steps, f_curves = without_curves(f.coded)
    g_steps, g_curves = without_curves(g.coded)
    for name in (f_curves.keys() | g_curves.keys()) & f.state_names.keys() & g.state_names.keys():
        if name in g_curves and not has_steps(g_steps, name):
            g_steps = with_bins(g_steps, {name: f.state_names[name]})
        elif name in f_curves and not has_steps(f_steps, name):
            f_steps = with_bins(f_steps, {name: g.state_names[name]})

    steps = _sum(as_function(f_steps), as_function(g_steps)).coded
    to_f_classes = np.array([[label == wanted for wanted in f.classes] for label in g.classes], dtype=np.float64)
    g_curves = {name: curve.mixed(to_f_classes) for name, curve in g_curves.items()}
    return as_function(with_curves(with_curves(steps, f_curves), g_curves))


def _moved_tables(g: DiscriminationFunction, predictors: StateSpace, classes: Sequence[Hashable]) -> list[Table]:
    """g's tables over other predictors, which include its own, and in their order of the states and of the classes."""
    source = g.coded.domain
    new_positions = [predictors.position(name) for name in g.variables]
    wanted_states = [*(predictors.states[i] for i in new_positions), classes]

    state_orders = []
    for name, wanted, present in zip(source.variables, wanted_states, source.states, strict=True):
        if set(wanted) != set(present):
            raise InputError(
                f"The two functions disagree on the states of {name!r}: {listing(wanted)} against "
                f"{listing(present)}. Give both the same ones."
            )
        state_orders.append([present.index(state) for state in wanted])

    tables = []
    for table in g.coded.tables:
        scope = tuple(new_positions[i] for i in table.scope)
        index = np.ix_(*(state_orders[i] for i in joint_scope(table, source)))
        tables.append(Table(scope, table.values[index], table.origin))
    return tables
