"""What the formats share: names and states as text, and variable elimination as a fixed list of steps."""

from __future__ import annotations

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

RULED_OUT = -1e30
"""The logarithm of zero in ONNX and SQL, where infinities are not portable. A sum under half of it is ruled out."""
SMALLER = (
    "Keep fewer findings, with MarkovClassifier.from_pgmpy(network, target, predictors=[...]), or fit a boosted "
    "estimator with a lower max_cells"
)


def as_texts(names: Iterable[Hashable], what: str) -> list[str]:
    """Names as text, which must still tell them apart."""
    texts = [str(name).encode(errors="backslashreplace").decode() for name in names]
    if repeated := sorted(text for text in set(texts) if texts.count(text) > 1 or not text or "\0" in text):
        raise InputError(f"As text, {what} must be different and printable, and {listing(repeated)} is not. Rename it.")
    return texts


def takes_numbers(domain: Domain, i: int) -> bool:
    """Whether a variable is a number that the model bins. States that only spell intervals stay text."""
    return domain.matchers[i].binned and isinstance(domain.states[i][0], pd.Interval)


def spellings(domain: Domain, i: int) -> dict[str, int]:
    """The code of each state's text, of the usual other ways to write a number or a boolean, and of missing values."""
    matcher, states = domain.matchers[i], domain.states[i]
    found = {text: k for k, text in enumerate(as_texts(states, f"the states of {domain.variables[i]!r}"))}
    others = ["", *map(str, domain.reading.missing_values)]
    for key in map(spelling, states):
        if not isinstance(key, str):
            others += [repr(float(key)), repr(float(key)).removesuffix(".0")]
        elif key in ("true", "false"):
            others += [key, key.title(), key.upper(), str(int(key == "true"))]
    return {text: code for text in others if (code := matcher.code(text)) != UNKNOWN} | found


class Bucket(NamedTuple):
    """One step: add up some ``tables`` and the messages of earlier ``steps``, and sum the ``variable`` out."""

    variable: int
    rest: Scope
    tables: list[int]
    steps: list[int]


def plain_tables(tables: Sequence[Table], domain: Domain) -> list[tuple[Scope, Floats]]:
    """The tables, with the class as a variable like the others. Constants are left out."""
    found = (
        (joint_scope(table, domain), table.values if table.has_class else table.values[..., 0]) for table in tables
    )
    return [(scope, values) for scope, values in found if scope]


def buckets_of(scopes: Sequence[Scope], domain: Domain, variables: Iterable[int], most: int, what: str) -> list[Bucket]:
    """The steps that sum these predictors out, and last the class's. ``what`` takes ``most`` cells at most."""
    steps = [*eliminate(scopes, domain.sizes, list(variables)), (domain.target, ())]
    if (cells := sum(domain.cells((i, *rest)) for i, rest in steps)) > most:
        raise TooLargeError(
            f"Summing out this model's missing values takes {amount(cells)} cells, and {what} takes at most {most:,}. "
            f"{SMALLER}. Or export complete rows' answers as .sql."
        )
    turn, buckets = {i: t for t, (i, _) in enumerate(steps)}, [Bucket(i, rest, [], []) for i, rest in steps]
    for t, scope in enumerate(scopes):
        buckets[min(map(turn.__getitem__, scope))].tables.append(t)
    for t, (_, rest) in enumerate(steps[:-1]):
        buckets[min(map(turn.__getitem__, rest), default=-1)].steps.append(t)
    return buckets
