"""f as one SELECT that SQLite, DuckDB and PostgreSQL all run.

The query turns each predictor into its state's number, scores each different row of those once, and joins the answers
back. SQL has no portable way to drop working columns from ``SELECT *``, and the join does that. A predictor with a
curve or densities brings its raw number along too.
"""

from __future__ import annotations

import math
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.curve_terms import has_steps, with_bins
from pgm_discrim.core.decisions import require_log_odds
from pgm_discrim.core.table import merged
from pgm_discrim.errors import InputError, TooLargeError
from pgm_discrim.exports.parts import RULED_OUT, as_texts, has_numeric_input, spellings
from pgm_discrim.exports.raw_terms import RawTerm, raw_terms
from pgm_discrim.exports.sql_numbers import number_expression, term_score, working_columns
from pgm_discrim.exports.sql_syntax import float_literal, joined
from pgm_discrim.rows.domain import Domain, bin_states
from pgm_discrim.rows.matching import Matcher, stored_forms
from pgm_discrim.rows.polarity import TRUTHS
from pgm_discrim.rows.spelling import MISSING, MISSING_TEXTS
from pgm_discrim.support.arrays import Floats, Scope
from pgm_discrim.support.libraries import import_extra
from pgm_discrim.support.wording import listing

_MAX_VALUES = 500_000  # The most numbers and comparisons in one query, which then has about 15 MB.
_MAX_COEFFICIENTS = 50_000  # Of curves. SQLite's time to prepare a query grows as their square: 5 s for 20,000.
_MAX_COLUMNS = 1600  # PostgreSQL's limit for a table.
_LONGEST_NAME = 63  # PostgreSQL cuts a name off after this many bytes.
_LEAST_EXPONENT = -700  # PostgreSQL's exp raises an error where it would underflow.

_Case = tuple[str, int]
"""One branch of a CASE expression: a condition in SQL, and the code of the cells that meet it."""


def _string_literal(text: str) -> str:
    return str(import_extra("sqlglot", "sql").exp.Literal.string(text).sql())


def _identifier(name: str) -> str:
    return str(import_extra("sqlglot", "sql").exp.to_identifier(name, quoted=True).sql())


def _folded(name: str) -> str:
    """The name that PostgreSQL stores for one without quotes. Only its ASCII letters go into lower case."""
    return name.encode().lower().decode()


def sql_text(function: CodedFunction, table: str, lower_case: bool = False) -> str:
    """The query, on the table of that name. ``ward.cases`` has a schema, and ``db.ward.cases`` a database too."""
    terms = _class_terms(function)
    function = _without_offsets(function, terms)
    domain = function.domain
    read_by_terms = {i for term in terms for i in (term.variable, *term.scope[:-1])}
    variables = [*function.layout.variables, *sorted(read_by_terms.difference(function.layout.variables))]
    labels = as_texts(domain.classes, "the classes")
    require_log_odds(domain, "A query of probabilities")
    outputs = [*_probability_names(labels), "decision"]
    all_names = as_texts([*domain.names(variables), *outputs], "the predictors' names and the outputs'")
    _require_size(function, terms, len(variables))

    columns = all_names[: len(variables)]
    if lower_case:
        table = _folded(table)
        columns = as_texts(map(_folded, columns), "the predictors' names in lower case")
    source = _table_reference(table)
    cells = {i: f"t.{_identifier(column)}" for i, column in zip(variables, columns, strict=True)}
    codes = {f"x{i}": _code_expression(domain, i, cell) for i, cell in cells.items()}
    numbers = {f"n{term.variable}": number_expression(cells[term.variable], term) for term in terms}
    if not codes:  # A constant function still needs a column to join on.
        codes["x"] = "0"

    answers = zip(_answers(domain, labels), outputs, strict=True)
    selected = ",\n  ".join(f"{expression} AS {_identifier(name)}" for expression, name in answers)
    subquery = _scoring_subquery(function, terms, source, codes, numbers)
    same_keys = joined([f"s.{column} = {key}" for column, key in (codes | numbers).items()], "\n  AND ")
    return f"SELECT t.*,\n  {selected}\nFROM {source} AS t\nLEFT JOIN (\n  {subquery}\n) AS s ON {same_keys}\n"


def _class_terms(function: CodedFunction) -> list[RawTerm]:
    """The raw numbers' terms that depend on the class. On a complete row, the others add the same to every class."""
    domain = function.domain
    for name in filter(domain.reading.numbers.__contains__, domain.names(function.layout.variables)):
        hidden = [parent for parent in domain.reading.numbers[name].parents if not domain.has(parent)]
        if hidden:
            raise InputError(
                f"The numbers of {name!r} depend on {listing(hidden)}, which a query cannot sum out. Export as .onnx "
                "or .html, or keep those nodes among the predictors."
            )
    terms = {name: term for name, term in domain.reading.numbers.items() if domain.target_name in term.parents}
    return raw_terms(domain.knowing(numbers=terms), domain) if terms else []


def _without_offsets(function: CodedFunction, terms: list[RawTerm]) -> CodedFunction:
    """The function less its curves' offsets. A number whose bins then play no part is left with one."""
    curves = [term for term in terms if term.has_mass is None]
    if not curves:
        return function
    domain = function.domain
    steps = replace(function, tables=(*function.tables, *(term.offset_table(domain) for term in curves)))
    parents = {i for term in terms for i in term.scope}
    one_bin = {}
    for i in {term.variable for term in curves} - parents:
        cuts = [interval.left for interval in domain.matchers[i].intervals.values()][1:]
        takes_any_number = list(domain.states[i]) == bin_states(cuts)
        if takes_any_number and not has_steps(steps, domain.variables[i]):
            one_bin[domain.variables[i]] = bin_states(())
    return with_bins(steps, one_bin)


def _table_reference(table: str) -> str:
    """A table's name in SQL. Two or three words between points are quoted one by one, and any other name whole."""
    is_qualified = re.fullmatch(r"\w+(\.\w+){1,2}", table)
    names = table.split(".") if is_qualified else as_texts([table], "table=")
    return ".".join(map(_identifier, names))


def _answers(domain: Domain, labels: list[str]) -> list[str]:
    """The expressions of each class's probability, and last of the decision. ``labels`` are the classes as text."""
    probabilities = [f"{_weight(k)} / s.total" for k in range(len(labels))]
    are_integers = all(type(label) is int for label in domain.classes)
    literals = labels if are_integers else list(map(_string_literal, labels))
    branches = " ".join(f"WHEN s.s{k} THEN {literal}" for k, literal in enumerate(literals))
    return [*probabilities, f"CASE WHEN s.total > 0 THEN CASE s.top {branches} END END"]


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


def _scoring_subquery(
    function: CodedFunction, terms: list[RawTerm], source: str, codes: dict[str, str], numbers: dict[str, str]
) -> str:
    """Each different row of codes and numbers, with its scores, their ``top``, and the ``total`` weight or NULL.

    The stages are materialised, or the database would copy each score's text to wherever it is used.
    """
    classes = range(function.domain.n_classes)
    key_columns = [f"{key} AS {column}" for column, key in (codes | numbers).items()]
    scores = _scores(function, terms)
    score_columns = [f"CAST({score} AS DOUBLE PRECISION) AS s{k}" for k, score in enumerate(scores)]
    conditions = [f"{column} >= 0" for column in codes]
    conditions.append(f"top > {float_literal(RULED_OUT / 2)}")
    has_answer = joined(conditions, " AND ")
    total = joined([_weight(k) for k in classes], " + ")

    stages = [_stage("pgd_0", key_columns, f"{source} AS t", distinct=True)]
    latest = "pgd_0"
    for step, columns in enumerate(working_columns(terms), start=1):
        stages.append(_stage(f"pgd_0_{step}", ["*", *columns], latest))
        latest = f"pgd_0_{step}"
    stages += [
        _stage("pgd_1", ["*", *score_columns], latest),
        _stage("pgd_2", ["*", f"{_top_score(classes)} AS top"], "pgd_1"),
        _stage("pgd_3", ["*", f"CASE WHEN {has_answer} THEN {total} END AS total"], "pgd_2 AS s"),
    ]
    return f"WITH {', '.join(stages)}\n  SELECT * FROM pgd_3"


def _stage(name: str, columns: list[str], source: str, distinct: bool = False) -> str:
    """One materialised query of a WITH clause."""
    select = "SELECT DISTINCT" if distinct else "SELECT"
    column_list = ",\n      ".join(columns)
    return f"{name} AS MATERIALIZED (\n    {select} {column_list}\n    FROM {source}\n  )"


def _top_score(classes: range) -> str:
    """The largest of the classes' scores, as the first that is no less than any later one."""
    branches = []
    for k in classes[:-1]:
        beats_later_classes = joined([f"s{k} >= s{j}" for j in classes[k + 1 :]], " AND ")
        branches.append(f"WHEN {beats_later_classes} THEN s{k}")
    return f"CASE {' '.join(branches)} ELSE s{classes[-1]} END"


def _weight(k: int) -> str:
    """One class's unnormalised probability, which is 1 for the class with the top score."""
    return f"CASE WHEN s.s{k} - s.top > {_LEAST_EXPONENT} THEN EXP(s.s{k} - s.top) ELSE 0 END"


def _require_size(function: CodedFunction, terms: list[RawTerm], n_variables: int) -> None:
    """Refuse a function whose query would have too many values, columns or coefficients."""
    n_classes = function.domain.n_classes
    # With two classes the first is usually taken off both, which leaves only the second to be written.
    counted_values = function.flat[1:] if n_classes == 2 else function.flat
    n_comparisons = n_classes**2 // 2
    n_values = int(np.isfinite(counted_values).sum()) + n_comparisons
    n_number_columns = len(terms) + sum(map(len, working_columns(terms)))
    n_columns = n_variables + n_number_columns + n_classes + 2  # Beside those: the scores, ``top`` and ``total``.
    if n_values > _MAX_VALUES or n_columns > _MAX_COLUMNS:
        raise TooLargeError(
            f"The query would have {n_values:,} values and {n_columns:,} columns, and takes at most "
            f"{_MAX_VALUES:,} and {_MAX_COLUMNS:,}. Export the smaller f that simplify gives, fit a boosted "
            "estimator with a lower max_cells, or export as .onnx."
        )
    n_coefficients = sum(np.count_nonzero(formula.curve.coefficients) for term in terms for formula in term.formulas)
    if n_coefficients > _MAX_COEFFICIENTS:
        raise TooLargeError(
            f"The query's curves and densities would have {n_coefficients:,} coefficients, and it takes at most "
            f"{_MAX_COEFFICIENTS:,}. Export as .onnx."
        )


def _code_expression(domain: Domain, i: int, column: str) -> str:
    """The expression of a predictor's code, which is -1 for a cell that is missing or matches no state."""
    matcher = domain.matchers[i]
    states = domain.states[i]
    cases: list[_Case] = []
    if domain.informative[i]:  # The last state is then the one for a missing value.
        states = states[:-1]
        cases.append((f"{column} IS NULL", matcher.missing))

    are_numbers = all(type(state) is int or (type(state) is float and math.isfinite(state)) for state in states)
    if has_numeric_input(domain, i):
        cases += _bin_cases(column, matcher)
        if domain.variables[i] in domain.reading.numbers:  # Infinity is known from NaN and text by its negative.
            cases.append((f"-{column} < {float_literal(-sys.float_info.max)}", matcher.code(math.inf)))
    elif are_numbers and not matcher.truths:  # The states 0 and 1 may be booleans, which are compared as text.
        cases += _number_cases(column, states, matcher)
    else:
        cell = f"CAST({column} AS TEXT)"
        codes = spellings(domain, i)
        cases += _text_cases(cell, codes)
        cases += _other_spellings(cell, codes, matcher)

    branches = " ".join(f"WHEN {test} THEN {max(code, MISSING)}" for test, code in cases)
    return f"CASE {branches} ELSE -1 END"


def _bin_cases(column: str, matcher: Matcher) -> list[_Case]:
    """Tests for the numbers that mean a missing value, and then for each bin in rising order."""
    cell = f"+{column}"  # The unary plus stops SQLite from comparing a column of text as text.
    missing_numbers = filter(math.isfinite, matcher.missing_numbers)
    cases = [(f"{cell} = {float_literal(number)}", matcher.missing) for number in missing_numbers]

    edges, codes = matcher.bin_edges()
    for e in range(1, len(edges) - 1):
        code_below, code_at, code_above = codes[2 * e : 2 * e + 3]
        if code_below != code_at:
            cases.append((f"{cell} < {float_literal(edges[e])}", code_below))
        if code_at != code_above:
            cases.append((f"{cell} <= {float_literal(edges[e])}", code_at))
    cases.append((f"{cell} <= {float_literal(sys.float_info.max)}", codes[-2]))  # NaN and text are above that.
    return cases


def _number_cases(column: str, states: Sequence[Hashable], matcher: Matcher) -> list[_Case]:
    """Tests for states that are numbers, for the other forms in which a float is stored, and for missing values."""
    cases = [(f"{column} = {state!r}", code) for code, state in enumerate(states)]
    for code, state in enumerate(states):
        if isinstance(state, float):
            cases += [(f"{column} = {float_literal(form)}", code) for form in stored_forms(state)[1:]]
    missing_numbers = filter(math.isfinite, matcher.missing_numbers)
    cases += [(f"{column} = {number!r}", matcher.missing) for number in missing_numbers]
    return cases


def _text_cases(cell: str, codes: dict[str, int]) -> list[_Case]:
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
        test = f"{cell} = {_string_literal(text)}"
        if text and len(codes_alike[collated(text)]) > 1:
            test += f" AND LENGTH(REPLACE({cell}, {_string_literal(text)}, '')) = 0"
        if code >= 0:
            cases.append((test, code))
    return cases


def _other_spellings(cell: str, codes: dict[str, int], matcher: Matcher) -> list[_Case]:
    """Tests for booleans and other words for yes and no, for decimals padded with zeros, and for missing values."""

    def is_among(expression: str, texts: Iterable[str]) -> str:
        return f"{expression} IN ({', '.join(map(_string_literal, texts))})"

    cases = []
    for truth, code in matcher.truths.items():
        words = [word for word, meaning in TRUTHS.items() if meaning is truth]
        cases.append((is_among(f"LOWER({cell})", words), code))
    letters = [str(state).lower() for state in matcher.states]
    if sorted(letters) == ["f", "t"]:  # A database may load such a column as booleans.
        cases += [(f"{cell} = {_string_literal(word)}", letters.index(word[0])) for word in ("true", "false")]

    digits = {f"{int(truth)}.0": code for truth, code in matcher.truths.items()}
    for text, code in (digits | codes).items():
        if code >= 0 and re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and matcher.code(f"{text}0") == code:
            cases.append((f"RTRIM({cell}, '0') = {_string_literal(text.rstrip('0'))}", code))
    if matcher.missing >= 0:
        words = sorted(text for text in MISSING_TEXTS if matcher.code(text) == matcher.missing)
        cases.append((is_among(cell, words), matcher.missing))
    return list(dict.fromkeys(cases))


def _scores(function: CodedFunction, terms: list[RawTerm]) -> list[str]:
    """The expression of each class's log-potential. Where no zero forbids it, that of the first is taken off all."""
    tables = []
    for table in merged(function.tables):
        first_class = table.values[..., :1]
        values = table.values - first_class if first_class.min() > -np.inf else table.values
        tables.append((table.scope, values))

    scores = []
    for k in range(function.domain.n_classes):
        lookups = [_lookup(scope, values[..., k]) for scope, values in tables if values[..., k].any()]
        lookups += filter(None, (term_score(term, k, function.domain.informative[term.variable]) for term in terms))
        scores.append(joined(lookups or ["0"], "\n        + "))
    return scores


def _lookup(scope: Scope, values: Floats) -> str:
    """A table as nested CASEs, with the commonest branch of each as its ELSE."""
    if values.min() == values.max():
        return float_literal(max(float(values.flat[0]), RULED_OUT))
    branches = [_lookup(scope[1:], at_state) for at_state in values]
    commonest, n_copies = Counter(branches).most_common(1)[0]
    if n_copies == len(branches):
        return commonest
    others = " ".join(f"WHEN {code} THEN {branch}" for code, branch in enumerate(branches) if branch != commonest)
    return f"CASE x{scope[0]} {others} ELSE {commonest} END"
