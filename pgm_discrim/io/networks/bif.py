"""The Bayesian Interchange Format (BIF) 0.15, and Microsoft's DSC, from which it was simplified.

DSC says ``node`` for ``variable``, labels a row with the numbers of its parents' states, and adds some punctuation.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import islice, product
from operator import getitem

import numpy as np

from pgm_discrim.io.networks.builder import MOST_PARENTS, NetworkBuilder, NodeFamily
from pgm_discrim.io.networks.probabilities import LabelledRows, Numbers, noisy_max_rows, whole_table, written_rows
from pgm_discrim.io.networks.refusals import left_to_function, malformed, not_a_chance_node, shown
from pgm_discrim.io.networks.tokens import Tokens
from pgm_discrim.model.network import Network
from pgm_discrim.rows.domain import MAX_STATES
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import counted, listing

# Labels may hold brackets and semicolons, so a row's labels end at the first ")" that only numbers follow.
_ROW = re.compile(r'\s*\(((?:[^{}"]*"[^"\n]*"){0,62}?[^{}"]*?)\)(?: *:)?([^;(){}\[\]"]*)(?:;|(?=\}))')
_QUOTED, _BRACKETED = r'"[^"\n]*"', r'[\[(][^\[\]()"\n]{0,200}[\])\[]'
_INTERVAL = r"[\[(][-+.,;\d einfEINF]{3,200}[\])\[]"
# The pieces of a list that keep their commas and spaces, and then what separates its items.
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
_FUNCTION = re.compile(r'(?:property[\s"]+)?function\b[\s=:"]*(\w*)')


def parse_bif(text: str, builder: NetworkBuilder, dsc: bool = False) -> None:
    """Put the network of a BIF file, or of a DSC file, into ``builder``."""
    tokens, tables, first = Tokens(text), [], 0
    keywords = ("belief", "network", "node" if dsc else "variable", "probability")
    next_block = re.compile(rf"^[ \t]*(?:{'|'.join(keywords[1:])})\b|\Z", re.MULTILINE)
    while word := tokens.peek():
        line = tokens.line
        if tokens.accept(";") or (dsc and tokens.accept("belief")):
            continue
        if tokens.accept("network"):
            if first and builder.states:
                raise malformed(
                    line, f"the file holds several networks, and the first starts on line {first}", "Keep one"
                )
            first = line
            builder.name = _name(tokens.take() if dsc else tokens.until("{};"))
            if not dsc or tokens.peek() == "{":
                tokens.expect("{")
                while not tokens.accept("}"):
                    _statement(tokens, line)
        elif tokens.accept(keywords[2]):
            _variable(tokens, builder, line)
        elif tokens.accept("probability"):
            tables.append(_pass_table(tokens, line))
        else:  # The specification allows any text between blocks.
            start = tokens.text.index(word, tokens.at)
            if any(keyword.startswith(tokens.text[start : start + 20]) for keyword in keywords):
                raise tokens.cut_short()
            builder.ignored = builder.ignored or f"{shown(word)}, on line {line}, starts no known block and was ignored"
            tokens.at = next(next_block.finditer(tokens.text, start + 1)).start()
    # Tables come second, since a file may declare a variable after a table that uses it.
    spellings = _spellings(builder)
    for header, line, tokens.at in tables:
        family = builder.family(_family_names(header, spellings), line)
        builder.add_table(family, _table(tokens, family, builder, dsc))


def parse_dsc(text: str, builder: NetworkBuilder) -> None:
    """Put the network of a DSC file into ``builder``."""
    parse_bif(text, builder, dsc=True)


def _name(text: str) -> str:
    return text.replace('"', " ").strip()


def _splittings(text: str, most: int) -> Iterator[list[str]]:
    """The ways to read a list of names, likeliest first. None has more than ``most`` + 1 names.

    The specification separates by commas or spaces, but other writers leave both unquoted inside names, as in
    ``very low`` and ``(0,40]``. The caller knows how many names there must be, and which, and so can choose.
    """
    if _PLAIN_LIST.fullmatch(text):  # The usual case, for which the splitters are needlessly slow.
        yield text.replace(",", " ").split()[: most + 1]
    for splitter in _SPLITTERS:
        yield list(islice(_split(text, splitter), most + 1))


def _split(text: str, splitter: re.Pattern[str]) -> Iterator[str]:
    start = 0
    for found in splitter.finditer(text):
        if found[1]:
            if item := text[start : found.start()].strip():
                yield _name(item)
            start = found.end()
    if item := text[start:].strip():
        yield _name(item)


def _statement(tokens: Tokens, line: int) -> str:
    """Pass and return a statement that is free text, such as a property, in the block that began on ``line``."""
    start = tokens.at
    tokens.until(";{}", stray_quote=True)
    while tokens.match(_BRACED):
        tokens.until(";{}", stray_quote=True)
    if tokens.peek() == "{":
        raise tokens.unclosed_block(line)
    tokens.accept(";")
    return tokens.text[start : tokens.at].strip()


def _variable(tokens: Tokens, builder: NetworkBuilder, line: int) -> None:
    name, states, passed = _name(tokens.until("{};")), None, ""
    if "\n" in name:
        raise malformed(line, f"expected '{{' after the name {shown(name.splitlines()[0])}")
    tokens.expect("{")
    while not tokens.accept("}"):
        if tokens.peek() != "type":
            passed = _statement(tokens, line)
            if _LATENT.fullmatch(passed):
                builder.latents.append(name)
        elif states is None:
            states = _states(tokens, name)
        else:
            raise malformed(tokens.line, f"{shown(name)} has a second list of states")
    if states is None:
        found = f", and ends with {shown(passed)}" if passed else ""
        raise malformed(line, f"the block of {shown(name)} has no statement that starts with 'type discrete'{found}")
    builder.add_variable(name, states, line)


def _states(tokens: Tokens, name: str) -> list[str]:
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
    if (count := int(tokens.take())) > MAX_STATES:
        raise malformed(line, f"{shown(name)} has more than the limit of {MAX_STATES:,} states", "Merge some")
    tokens.expect("]")
    tokens.accept("=")
    tokens.expect("{")
    text = tokens.until("{}")
    tokens.expect("}")
    tokens.accept(";")
    for states in _splittings(text, count):
        if len(states) == count:
            return states
    raise malformed(line, f"{shown(name)} is declared with {counted(count, 'state')}, but lists {shown(text)}")


def _pass_table(tokens: Tokens, line: int) -> tuple[str, int, int]:
    """Pass a probability block. Returns the text in its parentheses, its line, and where its body starts."""
    tokens.expect("(")
    header = tokens.until("{};").rstrip()
    if not header.endswith(")") or not tokens.accept("{"):
        raise malformed(line, "expected a table's variables in parentheses, and then '{'")
    body = tokens.at
    tokens.until("{}")
    if not tokens.accept("}"):
        raise tokens.unclosed_block(line)
    return header[:-1], line, body


def _spellings(builder: NetworkBuilder) -> dict[str, str]:
    """Each variable under its name, and in lower case if it is the only one so spelled. Some files vary the case."""
    by_lower: dict[str, list[str]] = {}
    for name in builder.states:
        by_lower.setdefault(name.lower(), []).append(name)
    return {key: names[0] for key, names in by_lower.items() if len(names) == 1} | {
        name: name for name in builder.states
    }


def _family_names(header: str, spellings: dict[str, str]) -> list[str]:
    """The variables in ``child | parent, parent``. Without the bar and the commas it means the same."""
    text = _BAR.sub(lambda found: found[1] or ",", header)
    ways = []
    for names in _splittings(text, MOST_PARENTS + 1):
        ways.append([spellings.get(name) or spellings.get(name.lower(), name) for name in names])
        if all(name in spellings for name in ways[-1]):
            return ways[-1]
    return ways[1]


def _table(tokens: Tokens, family: NodeFamily, builder: NetworkBuilder, dsc: bool) -> Floats:
    """Read the body of a probability block."""
    given, whole, function = LabelledRows(family, tokens.line_at, builder.notes), None, None
    labels = [tuple(map(str, range(len(own)))) if dsc else own for own in family.states[1:]]
    # What each parent's state adds to the number of a row.
    strides = [math.prod(family.shape[i + 1 : -1]) for i in range(len(labels))]
    offsets = [{label: i * step for i, label in enumerate(own)} for own, step in zip(labels, strides, strict=True)]
    while True:
        while found := _ROW.match(tokens.text, tokens.at):
            tokens.at = found.end()
            given.add(_row_number(found, offsets, family, tokens), found[2], found.start(2))
        line, word = tokens.line, tokens.peek()
        if tokens.accept("}"):
            break
        if tokens.accept("default"):
            tokens.accept(":", "=")
            place = tokens.at
            given.add_default(tokens.until(";}"), place)
        elif tokens.accept("table") or (not labels and word[0] in "0123456789."):
            if whole is not None:
                raise malformed(line, f"{family.title} is given twice")
            line = tokens.line_at(tokens.at)
            whole = Numbers(tokens.until(";}"), line)
        elif word in ("property", "function"):
            if named := _FUNCTION.match(_statement(tokens, family.line)):
                function = (named[1], line)
        elif not tokens.accept(";"):
            raise malformed(line, f"expected a row such as (a, b) 0.2, 0.8; but found {shown(tokens.until(';}'))}")
    if whole is not None:
        if (given.places >= 0).any():
            raise malformed(whole.line, f"{family.title} is given both whole and row by row")
        return whole_table(family, whole, child_slowest=True)
    if function is not None and (given.places < 0).any():
        _fill_by_function(given, family, strides, *function)
    return given.finish()


def _row_number(row: re.Match[str], offsets: Sequence[dict[str, int]], family: NodeFamily, tokens: Tokens) -> int:
    """Which row of the table a match of ``_ROW`` gives."""
    parts = row[1].split(",", len(offsets))
    if len(parts) == len(offsets):
        try:
            return sum(map(getitem, offsets, map(str.strip, parts)))
        except KeyError:
            pass
    ways = [labels for labels in _splittings(row[1], len(offsets)) if len(labels) == len(offsets)]
    for labels in ways:
        if all(label in own for label, own in zip(labels, offsets, strict=True)):
            return sum(map(getitem, offsets, labels))
    line = tokens.line_at(row.start(1))
    if re.search(r"\)[\d\s.,eE+-]+\(", row[1]):
        raise malformed(line, f"a row of {family.title} does not end with a semicolon")
    for label, own, parent in zip(ways[0] if ways else (), offsets, family.names[1:], strict=False):
        if label not in own:
            raise malformed(line, f"{shown(label)} is not a state of {shown(parent)}, which has {listing(own)}")
    raise malformed(line, f"{family.title} has {counted(len(offsets), 'parent')}, but a row is for {shown(row[1])}")


def _fill_by_function(
    given: LabelledRows, family: NodeFamily, strides: Sequence[int], function: str, line: int
) -> None:
    """Work out the rows that ``function max`` leaves out: a noisy-MAX gate, in which first states mean "absent".

    The file gives the row with no cause present, and each row with one. If the child can occur with no cause, the
    file does not say whether the other rows include that leak, so it is refused.
    """
    singles = [np.arange(size) * step for size, step in zip(family.shape[:-1], strides, strict=True)]
    needed = np.unique(np.concatenate([[0], *singles]))
    leak = given.rows[0].copy()
    certain = function == "max" and given.default is None and leak[0] == 1 and not leak[1:].any()
    if not certain or not np.array_equal(np.flatnonzero(given.places >= 0), needed):
        raise left_to_function(line, family.names[0])
    missing = given.places < 0
    given.rows[missing], given.places[missing] = leak, given.places[0]
    given.finish()  # Checks the rows that were given, while a fault can still be put on its own line.
    given.rows[missing] = noisy_max_rows(leak, [given.rows[rows] for rows in singles])[missing]


def bif_lines(network: Network) -> Iterator[str]:
    """The lines of a BIF file. The names must be ones that the format can hold."""
    space = network.space
    yield "network unknown {\n}"
    for name, states in zip(space.variables, space.states, strict=True):
        yield f"variable {name} {{\n    type discrete [ {len(states)} ] {{ {', '.join(map(str, states))} }};"
        if name in network.latents:
            yield "    property latent = true;"
        yield "}"
    for cpd in network.cpds.values():
        child, *parents = map(str, cpd.variables)
        yield f"probability ( {child} | {', '.join(parents)} ) {{" if parents else f"probability ( {child} ) {{"
        labels = product(*(map(str, network.states(parent)) for parent in parents))
        for label, row in zip(labels, written_rows(cpd.values, ", "), strict=True):
            yield f"    ( {', '.join(label)} ) {row};" if parents else f"    table {row};"
        yield "}"
