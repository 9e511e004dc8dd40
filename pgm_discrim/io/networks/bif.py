"""The Bayesian Interchange Format (BIF) 0.15, and Microsoft's DSC, from which it was simplified.

DSC says ``node`` for ``variable``, labels a row with the numbers of its parents' states, and adds some punctuation.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from operator import getitem
from typing import NamedTuple

import numpy as np

from pgm_discrim.io.networks.builder import MAX_PARENTS, NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.number_properties import NUMBER_PROPERTY, number_word
from pgm_discrim.io.networks.probabilities import LabelledRows, Numbers, noisy_max_rows, whole_table, written_rows
from pgm_discrim.io.networks.refusals import left_to_function, malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.tokens import Tokens
from pgm_discrim.model.network import Network
from pgm_discrim.rows.domain import MAX_STATES
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import counted, listing

# Labels may hold brackets and semicolons, so a row's labels end at the first ")" that only numbers follow.
_ROW = re.compile(r'\s*\(((?:[^{}"]*"[^"\n]*"){0,62}?[^{}"]*?)\)(?: *:)?([^;(){}\[\]"]*)(?:;|(?=\}))')
_QUOTED = r'"[^"\n]*"'
_BRACKETED = r'[\[(][^\[\]()"\n]{0,200}[\])\[]'
_INTERVAL = r"[\[(][-+.,;\d einfEINF]{3,200}[\])\[]"
# The ways to split a list of names, likeliest first. Each pattern matches the pieces that keep their commas and spaces,
# and then, as group 1, what separates the names.
_SPLITTERS = [
    re.compile(rf"{_QUOTED}|{_INTERVAL}|(,)"),
    re.compile(rf"{_QUOTED}|{_INTERVAL}|([\s,|]+)"),
    re.compile(rf"{_QUOTED}|(,)"),
    re.compile(rf"{_QUOTED}|{_BRACKETED}|(,)"),
]
_PLAIN_LIST = re.compile(r"\s*\w+(?:\s*,\s*\w+){0,200}\s*")
_BRACED = re.compile(r"\{[^{};\n]*\}")
_BAR = re.compile(rf"({_QUOTED})|\|")
_LATENT = re.compile(r'property\s+"?latent\s*=\s*true"?\s*;?')
_NUMBER = re.compile(rf'property\s+"?{NUMBER_PROPERTY}\s*=\s*(\w*)')
_FUNCTION = re.compile(r'(?:property[\s"]+)?function\b[\s=:"]*(\w*)')
_KEYWORD_LOOKAHEAD = 20  # More characters than any keyword has, so only the text's very end can be the start of one.


class _TableBlock(NamedTuple):
    """A probability block that has yet to be read: the text in its parentheses, its line, and where its body starts."""

    header: str
    line: int
    body_start: int


def parse_bif(text: str, builder: NetworkBuilder, dsc: bool = False) -> None:
    """Put the network of a BIF file, or of a DSC file, into ``builder``."""
    tokens = Tokens(text)
    table_blocks = _read_declarations(tokens, builder, dsc)

    # Tables come second, since a file may declare a variable after a table that uses it.
    spellings = _variable_spellings(builder)
    for block in table_blocks:
        family = builder.family(_family_names(block.header, spellings), block.line)
        tokens.at = block.body_start
        builder.add_table(family, _read_table(tokens, family, builder, dsc))


def parse_dsc(text: str, builder: NetworkBuilder) -> None:
    """Put the network of a DSC file into ``builder``."""
    parse_bif(text, builder, dsc=True)


def _read_declarations(tokens: Tokens, builder: NetworkBuilder, dsc: bool) -> list[_TableBlock]:
    """Read the network's name and its variables from the whole file. Returns the probability blocks, unread."""
    variable_keyword = "node" if dsc else "variable"
    table_blocks = []
    network_line = 0
    while tokens.peek():
        line = tokens.line
        if tokens.accept(";") or (dsc and tokens.accept("belief")):
            continue
        if tokens.accept("network"):
            if network_line and builder.states:
                cause = f"the file holds several networks, and the first starts on line {network_line}"
                raise malformed(line, cause, "Keep one")
            network_line = line
            builder.name = _read_network_name(tokens, line, dsc)
        elif tokens.accept(variable_keyword):
            _read_variable(tokens, builder, line)
        elif tokens.accept("probability"):
            table_blocks.append(_pass_table(tokens, line))
        else:
            _pass_stray_text(tokens, builder, line, ("network", variable_keyword, "probability"))
    return table_blocks


def _read_network_name(tokens: Tokens, line: int, dsc: bool) -> str:
    """Read the name after ``network``, and pass the block of properties, which DSC may leave out."""
    name = _bare_name(tokens.take() if dsc else tokens.until("{};"))
    if not dsc or tokens.peek() == "{":
        tokens.expect("{")
        while not tokens.accept("}"):
            _read_statement(tokens, line)
    return name


def _pass_stray_text(tokens: Tokens, builder: NetworkBuilder, line: int, keywords: Sequence[str]) -> None:
    """Move on to the next line that starts with a keyword. The specification allows any text between blocks."""
    word = tokens.peek()
    start = tokens.text.index(word, tokens.at)
    upcoming = tokens.text[start : start + _KEYWORD_LOOKAHEAD]
    if any(keyword.startswith(upcoming) for keyword in ("belief", *keywords)):
        raise tokens.cut_short()
    if not builder.ignored:
        builder.ignored = f"{shown(word)}, on line {line}, starts no known block and was ignored"

    next_block = re.compile(rf"^[ \t]*(?:{'|'.join(keywords)})\b|\Z", re.MULTILINE)
    tokens.at = next(next_block.finditer(tokens.text, start + 1)).start()


def _bare_name(text: str) -> str:
    """A name without its quotes and padding."""
    return text.replace('"', " ").strip()


def _splittings(text: str, limit: int) -> Iterator[list[str]]:
    """The ways to read a list of names, likeliest first. None has more than ``limit`` + 1 names.

    The specification separates by commas or spaces, but other writers leave both unquoted inside names, as in
    ``very low`` and ``(0,40]``. The caller knows how many names there must be, and which, and so can choose.
    """
    if _PLAIN_LIST.fullmatch(text):  # The usual case, for which the splitters are needlessly slow.
        yield text.replace(",", " ").split()[: limit + 1]
    for splitter in _SPLITTERS:
        yield list(islice(_split(text, splitter), limit + 1))


def _split(text: str, splitter: re.Pattern[str]) -> Iterator[str]:
    """The names in a list, as one of the ``_SPLITTERS`` separates them. Blank ones are left out."""
    start = 0
    for match in splitter.finditer(text):
        if not match[1]:
            continue
        name = text[start : match.start()].strip()
        if name:
            yield _bare_name(name)
        start = match.end()
    last_name = text[start:].strip()
    if last_name:
        yield _bare_name(last_name)


def _read_statement(tokens: Tokens, line: int) -> str:
    """Pass and return a statement that is free text, such as a property, in the block that began on ``line``."""
    start = tokens.at
    tokens.until(";{}", stray_quote=True)
    while tokens.match(_BRACED):
        tokens.until(";{}", stray_quote=True)
    if tokens.peek() == "{":
        raise tokens.unclosed_block(line)
    tokens.accept(";")
    return tokens.text[start : tokens.at].strip()


def _read_variable(tokens: Tokens, builder: NetworkBuilder, line: int) -> None:
    """Read a variable's name and block, and declare it."""
    name = _bare_name(tokens.until("{};"))
    if "\n" in name:
        raise malformed(line, f"expected '{{' after the name {shown(name.splitlines()[0])}")

    states = None
    last_statement = ""
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.peek() != "type":
            last_statement = _read_statement(tokens, line)
            if _LATENT.fullmatch(last_statement):
                builder.latents.append(name)
            number = _NUMBER.match(last_statement)
            if number:
                builder.add_number(name, number[1], line)
        elif states is None:
            states = _read_states(tokens, name)
        else:
            raise malformed(tokens.line, f"{shown(name)} has a second list of states")
    if states is None:
        ending = f", and ends with {shown(last_statement)}" if last_statement else ""
        raise malformed(line, f"the block of {shown(name)} has no statement that starts with 'type discrete'{ending}")
    builder.add_variable(name, states, line)


def _read_states(tokens: Tokens, name: str) -> list[str]:
    """Read ``type discrete [ 2 ] { a, b };``."""
    line = tokens.line
    tokens.expect("type")
    tokens.accept(":", "=")
    if tokens.peek().lower() in ("continuous", "decision", "utility"):
        raise not_a_chance_node(line, name, tokens.peek().lower())
    tokens.take()
    tokens.expect("[")
    if not re.fullmatch(r"[0-9]{1,30}", tokens.peek()):
        raise tokens.unexpected("the number of states")
    n_states = int(tokens.take())
    if n_states > MAX_STATES:
        raise malformed(line, f"{shown(name)} has more than the limit of {MAX_STATES:,} states", "Merge some")
    tokens.expect("]")

    tokens.accept("=")
    tokens.expect("{")
    text = tokens.until("{}")
    tokens.expect("}")
    tokens.accept(";")
    for states in _splittings(text, n_states):
        if len(states) == n_states:
            return states
    raise malformed(line, f"{shown(name)} is declared with {counted(n_states, 'state')}, but lists {shown(text)}")


def _pass_table(tokens: Tokens, line: int) -> _TableBlock:
    """Pass a probability block, and return what is needed to read it later."""
    tokens.expect("(")
    header = tokens.until("{};").rstrip()
    if not header.endswith(")") or not tokens.accept("{"):
        raise malformed(line, "expected a table's variables in parentheses, and then '{'")
    body_start = tokens.at
    tokens.until("{}")
    if not tokens.accept("}"):
        raise tokens.unclosed_block(line)
    return _TableBlock(header[:-1], line, body_start)


def _variable_spellings(builder: NetworkBuilder) -> dict[str, str]:
    """Each variable under its name, and in lower case if it is the only one so spelled. Some files vary the case."""
    by_lower_case: dict[str, list[str]] = {}
    for name in builder.states:
        by_lower_case.setdefault(name.lower(), []).append(name)
    unambiguous = {lower: names[0] for lower, names in by_lower_case.items() if len(names) == 1}
    exact = {name: name for name in builder.states}
    return unambiguous | exact


def _family_names(header: str, spellings: dict[str, str]) -> list[str]:
    """The variables in ``child | parent, parent``. Without the bar and the commas it means the same."""
    text = _BAR.sub(lambda match: match[1] or ",", header)
    candidates = []
    for words in _splittings(text, MAX_PARENTS + 1):
        names = [spellings.get(word) or spellings.get(word.lower(), word) for word in words]
        if all(name in spellings for name in names):
            return names
        candidates.append(names)
    # The builder will refuse an undeclared name. It gets the second way to split, which also splits at spaces.
    return candidates[1]


def _row_offsets(family: NodeFamily, dsc: bool) -> list[dict[str, int]]:
    """For each parent, what the label of each of its states adds to the number of a row."""
    offsets = []
    for i, states in enumerate(family.states[1:]):
        stride = math.prod(family.shape[i + 1 : -1])
        labels = map(str, range(len(states))) if dsc else states
        offsets.append({label: code * stride for code, label in enumerate(labels)})
    return offsets


def _read_table(tokens: Tokens, family: NodeFamily, builder: NetworkBuilder, dsc: bool) -> Floats:
    """Read the body of a probability block. Returns its table, shaped (rows, states of the child)."""
    table = LabelledRows(family, tokens.line_at, builder.notes)
    offsets = _row_offsets(family, dsc)
    all_numbers = None  # The table as one list, if the block gives it so.
    function = None  # The name of a function that stands for the rows left out.
    function_line = 0
    while True:
        while row := _ROW.match(tokens.text, tokens.at):
            tokens.at = row.end()
            table.add(_row_number(row, offsets, family, tokens), row[2], row.start(2))

        line = tokens.line
        word = tokens.peek()
        if tokens.accept("}"):
            break
        if tokens.accept("default"):
            tokens.accept(":", "=")
            place = tokens.at
            table.add_default(tokens.until(";}"), place)
        elif tokens.accept("table") or (not family.parents and word[0] in "0123456789."):
            if all_numbers is not None:
                raise malformed(line, f"{family.title} is given twice")
            numbers_line = tokens.line_at(tokens.at)
            all_numbers = Numbers(tokens.until(";}"), numbers_line)
        elif word in ("property", "function"):
            declaration = _FUNCTION.match(_read_statement(tokens, family.line))
            if declaration:
                function = declaration[1]
                function_line = line
        elif not tokens.accept(";"):
            raise malformed(line, f"expected a row such as (a, b) 0.2, 0.8; but found {shown(tokens.until(';}'))}")

    if all_numbers is not None:
        if table.is_given.any():
            raise malformed(all_numbers.line, f"{family.title} is given both whole and row by row")
        return whole_table(family, all_numbers, child_slowest=True)
    if function is not None and not table.is_given.all():
        _fill_by_function(table, family, offsets, function, function_line)
    return table.finish()


def _row_number(row: re.Match[str], offsets: Sequence[dict[str, int]], family: NodeFamily, tokens: Tokens) -> int:
    """Which row of the table a match of ``_ROW`` gives. ``offsets`` are those of ``_row_offsets``."""
    n_parents = len(offsets)
    labels = row[1].split(",", n_parents)
    if len(labels) == n_parents:  # The usual case, for which the splitters are needlessly slow.
        try:
            return sum(map(getitem, offsets, map(str.strip, labels)))
        except KeyError:
            pass

    candidates = [labels for labels in _splittings(row[1], n_parents) if len(labels) == n_parents]
    for labels in candidates:
        if all(label in states for label, states in zip(labels, offsets, strict=True)):
            return sum(map(getitem, offsets, labels))

    line = tokens.line_at(row.start(1))
    if re.search(r"\)[\d\s.,eE+-]+\(", row[1]):
        raise malformed(line, f"a row of {family.title} does not end with a semicolon")
    if candidates:
        for label, states, parent in zip(candidates[0], offsets, family.parents, strict=True):
            if label not in states:
                raise malformed(line, f"{shown(label)} is not a state of {shown(parent)}, which has {listing(states)}")
    raise malformed(line, f"{family.title} has {counted(n_parents, 'parent')}, but a row is for {shown(row[1])}")


def _fill_by_function(
    table: LabelledRows, family: NodeFamily, offsets: Sequence[dict[str, int]], function: str, line: int
) -> None:
    """Work out the rows that ``function max`` leaves out: a noisy-MAX gate, in which first states mean "absent".

    The file gives the row with no cause present, and each row with one. If the child can occur with no cause, the
    file does not say whether the other rows include that leak, so it is refused.
    """
    # For each parent, the rows in which every other parent is absent.
    single_cause_rows = [np.array(list(by_label.values())) for by_label in offsets]
    needed_rows = np.unique(np.concatenate([[0], *single_cause_rows]))
    leak = table.rows[0].copy()
    has_no_leak = leak[0] == 1 and not leak[1:].any()
    has_just_needed_rows = table.default is None and np.array_equal(np.flatnonzero(table.is_given), needed_rows)
    if not (function == "max" and has_no_leak and has_just_needed_rows):
        raise left_to_function(line, family.child)

    # With the first row standing in for the missing ones, a fault in a given row can still be put on its own line.
    missing = ~table.is_given
    table.rows[missing] = leak
    table.places[missing] = table.places[0]
    table.finish()

    effects = [table.rows[rows] for rows in single_cause_rows]
    table.rows[missing] = noisy_max_rows(leak, effects)[missing]


def bif_lines(network: Network) -> Iterator[str]:
    """The lines of a BIF file. The names must be ones that the format can hold."""
    space = network.space
    yield "network unknown {\n}"
    for name, states in zip(space.variables, space.states, strict=True):
        yield f"variable {name} {{\n    type discrete [ {len(states)} ] {{ {', '.join(map(str, states))} }};"
        if name in network.latents:
            yield "    property latent = true;"
        if name in network.numbers:
            yield f"    property {NUMBER_PROPERTY} = {number_word(name, network.numbers[name])};"
        yield "}"

    for cpd in network.cpds.values():
        child, *parents = map(str, cpd.variables)
        rows = written_rows(cpd.values, ", ")
        if parents:
            yield f"probability ( {child} | {', '.join(parents)} ) {{"
            parent_states = [map(str, network.states(parent)) for parent in parents]
            for labels, row in zip(product(*parent_states), rows, strict=True):
                yield f"    ( {', '.join(labels)} ) {row};"
        else:
            yield f"probability ( {child} ) {{"
            yield f"    table {rows[0]};"
        yield "}"
