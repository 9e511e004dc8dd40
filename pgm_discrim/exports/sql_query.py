"""f as one SELECT that SQLite, DuckDB and PostgreSQL all run.

The query turns each predictor into its state's number, scores each different row of those once, and joins the answers
back. SQL has no portable way to drop working columns from ``SELECT *``, and the join does that.
"""

from __future__ import annotations

import math
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.decisions import require_log_odds
from pgm_discrim.core.table import merged
from pgm_discrim.errors import TooLargeError
from pgm_discrim.exports.parts import RULED_OUT, as_texts, spellings, takes_numbers
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.matching import Matcher, stored_forms
from pgm_discrim.rows.polarity import TRUTHS
from pgm_discrim.rows.spelling import MISSING, MISSING_TEXTS
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.libraries import import_extra

_MOST_VALUES = 500_000  # Numbers and comparisons in one query, which then has about 15 MB.
_MOST_COLUMNS = 1600  # PostgreSQL's limit for a table.
_LONGEST_NAME = 63  # In bytes. PostgreSQL cuts off the rest.
_LEAST_EXPONENT = -700  # PostgreSQL's exp raises an error where it would underflow.
_LONGEST_CHAIN = 30  # Longer sums are grouped in brackets, since SQLite limits the depth of an expression.


def _text(text: str) -> str:
    return str(import_extra("sqlglot", "sql").exp.Literal.string(text).sql())


def _name(name: str) -> str:
    return str(import_extra("sqlglot", "sql").exp.to_identifier(name, quoted=True).sql())


def _folded(name: str) -> str:
    """The name that PostgreSQL stores for one without quotes. Only its ASCII letters go into lower case."""
    return name.encode().lower().decode()


def _number(value: float) -> str:
    """With an exponent, without which DuckDB reads a decimal of limited precision."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _joined(parts: Sequence[str], operator: str) -> str:
    if len(parts) > _LONGEST_CHAIN:
        groups = [parts[start : start + _LONGEST_CHAIN] for start in range(0, len(parts), _LONGEST_CHAIN)]
        return _joined([f"({_joined(group, operator)})" for group in groups], operator)
    return operator.join(parts)


def sql_text(function: CodedFunction, table: str, lower_case: bool = False) -> str:
    """The query, on the table of that name. ``ward.cases`` has a schema, and ``db.ward.cases`` a database too."""
    domain, variables = function.domain, function.layout.variables
    labels = as_texts(domain.classes, "the classes")
    require_log_odds(domain, "A query of probabilities")
    outputs = [*_probability_names(labels), "decision"]
    names = as_texts([*domain.names(variables), *outputs], "the predictors' names and the outputs'")
    _require_size(function)
    if lower_case:
        table = _folded(table)
        names = as_texts(map(_folded, names[: len(variables)]), "the predictors' names in lower case")
    is_qualified = re.fullmatch(r"\w+(\.\w+){1,2}", table)
    source = ".".join(map(_name, table.split(".") if is_qualified else as_texts([table], "table=")))
    codes = {f"x{i}": _code(domain, i, f"t.{_name(name)}") for i, name in zip(variables, names, strict=False)}
    codes = codes or {"x": "0"}
    labels = labels if all(type(label) is int for label in domain.classes) else list(map(_text, labels))
    decision = " ".join(f"WHEN s.s{k} THEN {label}" for k, label in enumerate(labels))
    results = [f"{_weight(k)} / s.total" for k in range(len(labels))]
    results.append(f"CASE WHEN s.total > 0 THEN CASE s.top {decision} END END")
    selected = ",\n  ".join(f"{own} AS {_name(name)}" for own, name in zip(results, outputs, strict=True))
    matching = _joined([f"s.{column} = {code}" for column, code in codes.items()], "\n  AND ")
    return (
        f"SELECT t.*,\n  {selected}\nFROM {source} AS t\nLEFT JOIN (\n  {_scored(function, source, codes)}\n) AS s "
        f"ON {matching}\n"
    )


def _probability_names(labels: Sequence[str]) -> list[str]:
    """``p_<class>`` for each class. Names that a database would cut or take for the same get the class's number."""

    def cut(name: str, n_bytes: int) -> str:
        return name.encode()[:n_bytes].decode(errors="ignore")

    names = [f"p_{label}" for label in labels]
    while True:
        copies = Counter(cut(name, _LONGEST_NAME).casefold() for name in names)
        if len(copies) == len(names):
            return names
        for k, name in enumerate(names):
            if copies[cut(name, _LONGEST_NAME).casefold()] > 1:
                suffix = f"_{k + 1}"
                names[k] = cut(name, _LONGEST_NAME - len(suffix)) + suffix


def _scored(function: CodedFunction, source: str, codes: dict[str, str]) -> str:
    """Each different row of codes, with its scores, their ``top``, and the ``total`` weight or NULL for no answer.

    The stages are materialised, or the database would copy each score's text to wherever it is used.
    """
    classes = range(function.domain.n_classes)
    firsts = [f"WHEN {_joined([f's{k} >= s{j}' for j in classes[k + 1 :]], ' AND ')} THEN s{k}" for k in classes[:-1]]
    answered = _joined([*(f"{column} >= 0" for column in codes), f"top > {_number(RULED_OUT / 2)}"], " AND ")
    stages = [
        (f"{source} AS t", [f"{code} AS {column}" for column, code in codes.items()]),
        ("pgd_0", ["*", *(f"CAST({own} AS DOUBLE PRECISION) AS s{k}" for k, own in enumerate(_scores(function)))]),
        ("pgd_1", ["*", f"CASE {' '.join(firsts)} ELSE s{classes[-1]} END AS top"]),
        ("pgd_2 AS s", ["*", f"CASE WHEN {answered} THEN {_joined(list(map(_weight, classes)), ' + ')} END AS total"]),
    ]
    steps = []
    for number, (origin, columns) in enumerate(stages):
        selected = "DISTINCT " * (not number) + ",\n      ".join(columns)
        steps.append(f"pgd_{number} AS MATERIALIZED (\n    SELECT {selected}\n    FROM {origin}\n  )")
    return f"WITH {', '.join(steps)}\n  SELECT * FROM pgd_3"


def _weight(k: int) -> str:
    return f"CASE WHEN s.s{k} - s.top > {_LEAST_EXPONENT} THEN EXP(s.s{k} - s.top) ELSE 0 END"


def _require_size(function: CodedFunction) -> None:
    n_classes, n_columns = function.domain.n_classes, len(function.layout.variables)
    n_values = int(np.isfinite(function.flat[n_classes == 2 :]).sum()) + n_classes**2 // 2
    if n_values > _MOST_VALUES or n_columns + n_classes + 2 > _MOST_COLUMNS:
        raise TooLargeError(
            f"The query would have {n_values:,} values and {n_columns + n_classes + 2:,} columns, and takes at most "
            f"{_MOST_VALUES:,} and {_MOST_COLUMNS:,}. Export the smaller f that simplify gives, fit a boosted "
            f"estimator "
            "with a lower max_cells, or export as .onnx."
        )


def _code(domain: Domain, i: int, column: str) -> str:
    """A predictor's code, or -1. The unary plus stops SQLite from comparing a column of text as text."""
    matcher, states = domain.matchers[i], domain.states[i][: domain.sizes[i] - domain.informative[i]]
    cases = [(f"{column} IS NULL", matcher.missing)] * domain.informative[i]
    are_numbers = all(type(state) is int or (type(state) is float and math.isfinite(state)) for state in states)
    if takes_numbers(domain, i):
        cases += [
            (f"+{column} = {_number(own)}", matcher.missing) for own in matcher.missing_numbers if math.isfinite(own)
        ]
        ends, codes = matcher.bin_edges()
        for e, end in list(enumerate(ends))[1:-1]:
            cases += [(f"+{column} < {_number(end)}", codes[2 * e])] * (codes[2 * e] != codes[2 * e + 1])
            cases += [(f"+{column} <= {_number(end)}", codes[2 * e + 1])] * (codes[2 * e + 1] != codes[2 * e + 2])
        cases.append((f"+{column} <= {_number(sys.float_info.max)}", codes[-2]))  # NaN and text are above that.
    elif are_numbers and not matcher.truths:  # The states 0 and 1 may be booleans, which are compared as text.
        cases += [(f"{column} = {state!r}", k) for k, state in enumerate(states)]
        fractions = [(k, state) for k, state in enumerate(states) if isinstance(state, float)]
        cases += [(f"{column} = {_number(form)}", k) for k, state in fractions for form in stored_forms(state)[1:]]
        cases += [(f"{column} = {own!r}", matcher.missing) for own in matcher.missing_numbers if math.isfinite(own)]
    else:
        cell = f"CAST({column} AS TEXT)"
        known = spellings(domain, i)
        cases += _text_cases(cell, known)
        cases += _other_spellings(cell, known, matcher)
    return f"CASE {' '.join(f'WHEN {test} THEN {max(code, MISSING)}' for test, code in cases)} ELSE -1 END"


def _text_cases(cell: str, codes: dict[str, int]) -> list[tuple[str, int]]:
    """A test for each text that has a code. A column's collation may take two states, such as A and a, for equal.

    REPLACE compares bytes whatever the collation, so it tells those apart.
    """

    def collated(text: str) -> str:
        return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))

    codes_alike = defaultdict(set)
    for text, code in codes.items():
        codes_alike[collated(text)].add(code)
    cases = []
    for text, code in codes.items():
        test = f"{cell} = {_text(text)}"
        if text and len(codes_alike[collated(text)]) > 1:
            test += f" AND LENGTH(REPLACE({cell}, {_text(text)}, '')) = 0"
        if code >= 0:
            cases.append((test, code))
    return cases


def _other_spellings(cell: str, known: dict[str, int], matcher: Matcher) -> list[tuple[str, int]]:
    """Tests for booleans and other words for yes and no, for decimals padded with zeros, and for missing values."""

    def is_among(expression: str, texts: Iterable[str]) -> str:
        return f"{expression} IN ({', '.join(map(_text, texts))})"

    cases = []
    for truth, code in matcher.truths.items():
        words = [word for word, meaning in TRUTHS.items() if meaning is truth]
        cases.append((is_among(f"LOWER({cell})", words), code))
    letters = [str(state).lower() for state in matcher.states]
    if sorted(letters) == ["f", "t"]:  # A database may load such a column as booleans.
        cases += [(f"{cell} = {_text(word)}", letters.index(word[0])) for word in ("true", "false")]

    digits = {f"{int(truth)}.0": code for truth, code in matcher.truths.items()}
    for text, code in (digits | known).items():
        if code >= 0 and re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and matcher.code(f"{text}0") == code:
            cases.append((f"RTRIM({cell}, '0') = {_text(text.rstrip('0'))}", code))
    if matcher.missing >= 0:
        words = sorted(text for text in MISSING_TEXTS if matcher.code(text) == matcher.missing)
        cases.append((is_among(cell, words), matcher.missing))
    return list(dict.fromkeys(cases))


def _scores(function: CodedFunction) -> list[str]:
    """Each class's log-potential. Where no zero forbids it, that of the first is taken off all."""
    tables = merged(function.tables)
    terms = [(t.scope, t.values - t.values[..., :1] if t.values[..., 0].min() > -np.inf else t.values) for t in tables]
    parts = (
        [_lookup(scope, values[..., k]) for scope, values in terms if values[..., k].any()]
        for k in range(function.domain.n_classes)
    )
    return [_joined(own or ["0"], "\n        + ") for own in parts]


def _lookup(scope: Scope, values: Floats) -> str:
    """A table as nested CASEs, with the commonest branch of each as its ELSE."""
    if values.min() == values.max():
        return _number(max(float(values.flat[0]), RULED_OUT))
    branches = [_lookup(scope[1:], own) for own in values]
    ((usual, n_usual),) = Counter(branches).most_common(1)
    others = " ".join(f"WHEN {k} THEN {own}" for k, own in enumerate(branches) if own != usual)
    return usual if n_usual == len(branches) else f"CASE x{scope[0]} {others} ELSE {usual} END"
