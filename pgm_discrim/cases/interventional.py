"""Exact interventional Shapley values of the log-odds, term by term."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.core.factorization import essential
from pgm_discrim.core.function import require_binary
from pgm_discrim.core.lookup import Layout, distinct
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.learning.estimators.fitted import EstimatorSubject
from pgm_discrim.model.subject import Subject
from pgm_discrim.rows.domain import name_index
from pgm_discrim.rows.encoding import OnUnknown, Rows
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

    Shapley values are linear in f, so each term is shared among its own few variables.
    """
    function = subject.function
    if positive is None and negative is None and function.coded.domain.positive is not None:
        positive = function.classes[function.coded.domain.positive]
    binary = require_binary(function, positive, negative)
    binary.coded.require_positive("An explanation")
    if any(len(table.scope) > _SMALL_TERM for table in binary.coded.tables):
        binary = essential(binary)
    layout, domain = binary.coded.layout, binary.coded.predictors
    for scope in layout.scopes:
        if (work := 2 ** len(scope) * domain.cells(scope)) > MAX_WORK:
            raise TooLargeError(
                f"Sharing the term over {listing(domain.names(scope))} takes {amount(work)} steps, over the limit of "
                f"{amount(MAX_WORK)}. Explain a function with smaller terms."
            )
    reader = subject.scorer if isinstance(subject, EstimatorSubject) else binary.coded
    rows, usual_rows = reader.rows(data, on_unknown), reader.rows(background, on_unknown)
    if not len(usual_rows):
        raise InputError("The background has no rows. Pass the training rows, or one reference row.")
    terms = [table.values[..., 1] - table.values[..., 0] for table in binary.coded.tables]
    usual = _background_shares(usual_rows, layout.scopes)
    require_memory(8 * len(rows) * len(domain), "The table of explanations", "Explain fewer rows at once")

    def share_out(codes: Codes) -> Floats:
        values = np.zeros((len(domain), binary.coded.require_complete(codes).shape[1]))
        for scope, term, weights in zip(layout.scopes, terms, usual, strict=True):
            if scope:
                cells, copies = distinct(codes[list(scope)])
                values[list(scope)] += _shapley(term, weights, cells)[:, copies]
        return values

    values = rows.map(lambda evidence: share_out(evidence.codes), show_progress, "refuse")
    result = pd.DataFrame(values.T, index=rows.frame.index, columns=name_index(domain.variables), copy=False)
    result.attrs["base_value"] = float(sum((term * weights).sum() for term, weights in zip(terms, usual, strict=True)))
    result.attrs.update(target=binary.target, classes=binary.classes, scale="log_odds", standard_error=0.0)
    return result


def _background_shares(rows: Rows, scopes: Sequence[Scope]) -> list[Floats]:
    """The background's share in each cell of each scope. A missing value follows its column's observed values."""
    variables = sorted({i for scope in scopes for i in scope})
    layout = Layout([*scopes, *((i,) for i in variables)], [size + 1 for size in rows.domain.sizes])
    blocks = (evidence.codes for _, evidence in rows.blocks("refuse"))
    counts = sum(layout.scatter(np.ones((1, codes.shape[1])), codes + np.int16(1)) for codes in blocks)
    tables = [table.values[..., 0] / len(rows) for table in layout.unpack(np.asarray(counts))]
    seen = {i: table[1:] for i, table in zip(variables, tables[len(scopes) :], strict=True)}
    if empty := [i for i in variables if not seen[i].any()]:
        raise InputError(
            f"The background has no value for {listing(rows.domain.names(empty))}. Fill it with a model's impute, "
            "or give explain a model and no background. fit_fixed_discrimination makes one from a function."
        )
    for t, scope in enumerate(scopes):
        for axis, i in enumerate(scope):
            values = np.moveaxis(tables[t], axis, -1)
            tables[t] = np.moveaxis(values[..., 1:] + values[..., :1] * seen[i] / seen[i].sum(), -1, axis)
    return tables[: len(scopes)]


def _shapley(term: Floats, background: Floats, cells: Codes) -> Floats:
    """One term's Shapley values at the given ``cells``, shaped (variables, cells).

    ``background`` holds the share of the background rows in each cell of the term. Each coalition's value is added
    to its members and subtracted from the other variables, with Shapley's weights.
    """
    n = term.ndim
    values = np.zeros(cells.shape)
    for inside in product((False, True), repeat=n):
        own, others = (tuple(axis for axis in range(n) if inside[axis] == side) for side in (True, False))
        payoff = np.tensordot(term, background.sum(axis=own), (others, range(len(others))))[tuple(cells[list(own)])]
        if own:
            values[list(own)] += payoff / (n * math.comb(n - 1, len(own) - 1))
        if others:
            values[list(others)] -= payoff / (n * math.comb(n - 1, len(own)))
    return values
