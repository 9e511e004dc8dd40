"""What the formats share: names and states as text, and variable elimination as a fixed list of steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import pandas as pd

from pgm_discrim.core.table import Table, joint_scope
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.inference import eliminate
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.spelling import UNKNOWN, spelling
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.wording import amount, listing

RULED_OUT = -1e300
"""The logarithm of zero in ONNX and SQL, where infinities are not portable. A sum under half of it is ruled out.

It is far beyond a curve's value at an infinite number, and yet millions of it have a finite sum.
"""
_HOW_TO_SHRINK = (
    "Keep fewer findings, with MarkovClassifier.from_pgmpy(network, target=..., predictors=[...]), or fit a boosted "
    "estimator with a lower max_cells"
)


def as_texts(names: Iterable[Hashable], what: str) -> list[str]:
    """Names as text, which must still tell them apart."""
    texts = [str(name).encode(errors="backslashreplace").decode() for name in names]
    unusable = sorted(text for text, count in Counter(texts).items() if count > 1 or not text or "\0" in text)
    if unusable:
        raise InputError(f"As text, {what} must be different and printable, and {listing(unusable)} is not. Rename it.")
    return texts


def has_numeric_input(domain: Domain, i: int) -> bool:
    """Whether an exported model takes a variable as a number, which it bins, and not as text.

    That is so if it has a curve or densities, or its states are pandas intervals. Others that only spell intervals
    stay text.
    """
    has_term = domain.variables[i] in domain.reading.numbers
    return domain.matchers[i].binned and (has_term or isinstance(domain.states[i][0], pd.Interval))


def spellings(domain: Domain, i: int) -> dict[str, int]:
    """The code of each state's text, of the usual other ways to write a number or a boolean, and of missing values."""
    states = domain.states[i]
    state_texts = as_texts(states, f"the states of {domain.variables[i]!r}")
    state_codes = {text: code for code, text in enumerate(state_texts)}

    other_texts = ["", *map(str, domain.reading.missing_values)]
    for key in map(spelling, states):
        if not isinstance(key, str):
            numeral = repr(float(key))
            other_texts += [numeral, numeral.removesuffix(".0")]
        elif key in ("true", "false"):
            digit = "1" if key == "true" else "0"
            other_texts += [key, key.title(), key.upper(), digit]

    other_codes = {text: domain.matchers[i].code(text) for text in other_texts}
    return {text: code for text, code in other_codes.items() if code != UNKNOWN} | state_codes


class Bucket(NamedTuple):
    """One step of bucket elimination.

    It adds up some ``tables`` and the messages of earlier ``steps``, both given by their positions, and sums the
    ``variable`` out. That leaves a message over the ``rest``.
    """

    variable: int
    rest: Scope
    tables: list[int]
    steps: list[int]


def plain_tables(tables: Sequence[Table], domain: Domain) -> list[tuple[Scope, Floats]]:
    """Each table's scope and values, with the class as a variable like the others. Constants are left out."""
    plain = []
    for table in tables:
        scope = joint_scope(table, domain)
        if scope:
            plain.append((scope, table.values if table.has_class else table.values[..., 0]))
    return plain


def buckets_of(
    scopes: Sequence[Scope], domain: Domain, variables: Iterable[int], max_cells: int, format_name: str
) -> list[Bucket]:
    """The steps that sum these predictors out of tables with these scopes, and last the class's step.

    If they have more than ``max_cells`` in all, the error names the format by ``format_name``, such as "a page".
    """
    steps = [*eliminate(scopes, domain.sizes, list(variables)), (domain.target, ())]
    n_cells = sum(domain.cells((variable, *rest)) for variable, rest in steps)
    if n_cells > max_cells:
        raise TooLargeError(
            f"Summing out this model's missing values takes {amount(n_cells)} cells, and {format_name} takes at most "
            f"{max_cells:,}. {_HOW_TO_SHRINK}. Or export complete rows' answers as .sql."
        )

    # A table or a message goes to the first step that sums out one of its variables, or else to the class's.
    buckets = [Bucket(variable, rest, tables=[], steps=[]) for variable, rest in steps]
    step_of = {bucket.variable: step for step, bucket in enumerate(buckets)}
    for table, scope in enumerate(scopes):
        receiver = min(step_of[variable] for variable in scope)
        buckets[receiver].tables.append(table)
    for step, bucket in enumerate(buckets[:-1]):
        receiver = min((step_of[variable] for variable in bucket.rest), default=-1)
        buckets[receiver].steps.append(step)
    return buckets
