"""Exact interventional Shapley values of the log-odds, term by term."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.factorization import essential
from pgm_discrim.core.function import DiscriminationFunction, function_over, require_binary
from pgm_discrim.core.lookup import Layout, distinct
from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError, NonPositiveError, TooLargeError
from pgm_discrim.learning.estimators.fitted import EstimatorSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import Domain, StateSpace, name_index
from pgm_discrim.rows.encoding import OnUnknown, Rows
from pgm_discrim.rows.evidence import Evidence, NumberOf
from pgm_discrim.rows.raw_numbers import placed_terms
from pgm_discrim.support.arrays import Codes, Floats, Scope
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import amount, listing

MAX_WORK = 2**31
"""The most steps, counted as coalitions times cells, for one term. It admits a term of 15 binary variables."""
_SMALL_TERM = 6
"""If a term has more variables than this, f is first split into its smallest terms, as the cost is exponential."""


def against_background(
    subject: Subject,
    data: Any,
    background: Any,
    positive: Hashable | None,
    negative: Hashable | None,
    on_unknown: OnUnknown,
    show_progress: bool | None,
) -> pd.DataFrame:
    """``explain`` with a background: a coalition's value is the mean of f with the other cells from the background.

    Shapley values are linear in f, so each term is shared among its own few variables. What a raw number adds
    to its bin is a term of one variable, which gets all of it.
    """
    function = _log_odds_function(subject.function, positive, negative)
    coded = function.coded
    scopes = coded.layout.scopes
    predictors = coded.predictors
    _require_small_terms(scopes, predictors)

    reader = subject.scorer if isinstance(subject, EstimatorSubject) else coded
    rows = reader.rows(data, on_unknown)
    background_rows = reader.rows(background, on_unknown)
    if not len(background_rows):
        raise InputError("The background has no rows. Pass the training rows, or one reference row.")
    terms = [table.values[..., 1] - table.values[..., 0] for table in coded.tables]
    background_shares = _background_shares(background_rows, scopes)
    numbers = _numbers_in_f(coded.domain)
    number_means = _mean_number_odds(background_rows, numbers, function.classes)
    require_memory(8 * len(rows) * len(predictors), "The table of explanations", "Explain fewer rows at once")

    def explain_block(evidence: Evidence) -> Floats:
        coded.require_complete(evidence.codes)
        values = np.zeros((len(predictors), len(evidence)))
        for scope, term, shares in zip(scopes, terms, background_shares, strict=True):
            if scope:
                cells, copies = distinct(evidence.codes[list(scope)])
                values[list(scope)] += _shapley_of_term(term, shares, cells)[:, copies]
        for i, mean in zip(numbers, number_means, strict=True):
            values[i] += _number_odds(rows.domain, evidence, i, function.classes) - mean
        return values

    values = rows.map(explain_block, show_progress, "refuse")
    background_mean = sum((term * shares).sum() for term, shares in zip(terms, background_shares, strict=True))
    table = pd.DataFrame(values.T, index=rows.frame.index, columns=name_index(predictors.variables), copy=False)
    table.attrs.update(
        base_value=float(background_mean + number_means.sum()),
        target=function.target,
        classes=function.classes,
        scale="log_odds",
        standard_error=0.0,
    )
    return table


def _log_odds_function(
    function: DiscriminationFunction, positive: Hashable | None, negative: Hashable | None
) -> DiscriminationFunction:
    """f for the two classes to contrast. It must have no zeros, and is split up if it has a large term."""
    default_positive = function.coded.domain.positive
    if positive is None and negative is None and default_positive is not None:
        positive = function.classes[default_positive]
    binary = require_binary(function, positive, negative)
    binary.coded.require_positive("An explanation")
    if any(len(table.scope) > _SMALL_TERM for table in binary.coded.tables):
        split = essential(binary).coded
        # A number that has no table left would not be read.
        for_numbers = [Table((i,), np.zeros((split.domain.sizes[i], 2))) for i in _numbers_in_f(split.domain)]
        return function_over(split.domain, [*split.tables, *for_numbers], split.precision)
    return binary


def _numbers_in_f(domain: Domain) -> list[int]:
    """The variables whose raw numbers add to the log-odds. Each must do so by itself."""
    terms = {i: term for i, term in placed_terms(domain).items() if domain.target_name in term.term.parents}
    for i, term in terms.items():
        if term.scope:
            raise InputError(
                f"The density of {domain.variables[i]!r} depends on {listing(domain.names(term.scope))} as well as on "
                "the class, and such a number cannot be explained against a background. Leave out background=."
            )
    return list(terms)


def _number_odds(domain: Domain, evidence: Evidence, variable: int, classes: Sequence[Hashable]) -> Floats:
    """What each row's raw number adds to its bin's log-odds, of the second of two ``classes`` against the first."""
    potential = evidence.potentials.get(NumberOf(variable))
    if potential is None:
        return np.zeros(len(evidence))
    logs = potential.logs[:, [domain.classes.index(label) for label in classes]]
    if not np.isfinite(logs).all():
        raise NonPositiveError(
            f"Some number of {domain.variables[variable]!r} rules a class out, so its log-odds are infinite and cannot "
            'be shared. Leave out background=, and use scale="probability".'
        )
    return np.asarray((logs[:, 1] - logs[:, 0])[potential.choices])


def _mean_number_odds(rows: Rows, variables: list[int], classes: Sequence[Hashable]) -> Floats:
    """The mean of each variable's ``_number_odds``, over the rows in which it is not missing."""
    sums = np.zeros(len(variables))
    counts = np.zeros(len(variables))
    if variables:
        for _, evidence in rows.blocks("refuse"):
            sums += [_number_odds(rows.domain, evidence, i, classes).sum() for i in variables]
            counts += (evidence.codes[variables] >= 0).sum(axis=1)
    return sums / counts


def _require_small_terms(scopes: Sequence[Scope], predictors: StateSpace) -> None:
    for scope in scopes:
        work = 2 ** len(scope) * predictors.cells(scope)
        if work > MAX_WORK:
            raise TooLargeError(
                f"Sharing the term over {listing(predictors.names(scope))} takes {amount(work)} steps, over the limit "
                f"of {amount(MAX_WORK)}. Explain a function with smaller terms."
            )


def _background_shares(rows: Rows, scopes: Sequence[Scope]) -> list[Floats]:
    """The background's share in each cell of each scope. A missing value follows its column's observed values."""
    variables = sorted({i for scope in scopes for i in scope})
    tables = _shares_with_gaps(rows, [*scopes, *((i,) for i in variables)])
    scope_tables = tables[: len(scopes)]
    observed_shares = {i: table[1:] for i, table in zip(variables, tables[len(scopes) :], strict=True)}

    never_observed = [i for i in variables if not observed_shares[i].any()]
    if never_observed:
        raise InputError(
            f"The background has no value for {listing(rows.domain.names(never_observed))}. Fill it with a model's "
            "impute, or give explain a model and no background. fit_fixed_discrimination makes one from a function."
        )

    for t, scope in enumerate(scopes):
        for axis, i in enumerate(scope):
            shares = np.moveaxis(scope_tables[t], axis, -1)
            from_gaps = shares[..., :1] * observed_shares[i] / observed_shares[i].sum()
            scope_tables[t] = np.moveaxis(shares[..., 1:] + from_gaps, -1, axis)
    return scope_tables


def _shares_with_gaps(rows: Rows, scopes: Sequence[Scope]) -> list[Floats]:
    """The rows' share in each cell of each scope. Every axis has one more place, at 0, for a missing value."""
    layout = Layout(scopes, [size + 1 for size in rows.domain.sizes])
    counts = sum(
        layout.scatter(np.ones((1, len(evidence))), evidence.codes + np.int16(1))
        for _, evidence in rows.blocks("refuse")
    )
    return [table.values[..., 0] / len(rows) for table in layout.unpack(np.asarray(counts))]


def _shapley_of_term(term: Floats, background: Floats, cells: Codes) -> Floats:
    """One term's Shapley values at the given ``cells``, shaped (variables, cells).

    ``background`` holds the share of the background rows in each cell of the term. Each coalition's value is added
    to its members and subtracted from the other variables, with Shapley's weights.
    """
    n = term.ndim
    values = np.zeros(cells.shape)
    for is_member in product((False, True), repeat=n):
        members = [axis for axis in range(n) if is_member[axis]]
        others = [axis for axis in range(n) if not is_member[axis]]
        shares_of_others = background.sum(axis=tuple(members))
        mean_over_others = np.tensordot(term, shares_of_others, (others, range(len(others))))
        payoff = mean_over_others[tuple(cells[members])]
        if members:
            values[members] += payoff / (n * math.comb(n - 1, len(members) - 1))
        if others:
            values[others] -= payoff / (n * math.comb(n - 1, len(members)))
    return values
