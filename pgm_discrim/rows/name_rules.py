"""Which names each format of network files can hold, and the nearest such name to one that it cannot.

BIF, NET and XMLBIF are held to what both pgmpy and pyAgrum load. NET's variables are also identifiers, as Hugin
requires, and so is every name in XDSL, as GeNIe requires.

``write_network`` renames by these rules, and a cell finds its renamed state by them.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from pgm_discrim.rows.spelling import identifier, with_only

_BIF_KEYWORDS = {"network", "variable", "probability", "property", "type", "discrete", "default", "table"}
_NET_KEYWORDS = {"net", "node", "potential", "data", "experience"}


@dataclass(frozen=True)
class NameRules:
    """A format's rules. Each function returns a name that the format can hold, and leaves such a name as it is.

    ``ignores_case`` says that variables must differ by more than their letter case.
    """

    variable: Callable[[str], str]
    state: Callable[[str], str]
    ignores_case: bool = False


def _ascii(text: str) -> str:
    """Letters without their accents. A letter with no plain form, as in Chinese, becomes its code, such as u70ed."""
    letters = []
    for letter in unicodedata.normalize("NFKD", text):
        if unicodedata.combining(letter):
            continue
        needs_code = letter.isalnum() and not letter.isascii()
        letters.append(f"u{ord(letter):04x}" if needs_code else letter)
    return "".join(letters)


def _bif_word(text: str) -> str:
    """The nearest text that BIF takes for one word, and for neither a number nor a keyword."""
    word = with_only(r"A-Za-z0-9_.?%\-", _ascii(text))
    word = re.sub(r"^([0-9]+)[.?%-]", r"\1_", word)
    if not re.match(r"[A-Za-z_]|[0-9]+[A-DF-Za-df-z_]", word):  # pyAgrum reads digits and an e as a number.
        word = f"_{word}"
    return f"{word}_" if word in _BIF_KEYWORDS else word


def _bif_variable(text: str) -> str:
    # pgmpy takes "table" or "default" before a digit, sign or e for the start of a list of numbers.
    return re.sub(r"(table|default)(?=[-.eE0-9])", r"\1_", _bif_word(text))


def _bif_state(text: str) -> str:
    return text if re.fullmatch(r"[+-]?[0-9]+", text) else _bif_word(text)


def _net_variable(text: str) -> str:
    word = with_only("A-Za-z0-9_", _ascii(text))
    if word[0].isdigit():
        return f"_{word}"
    return f"{word}_" if word in _NET_KEYWORDS else word


def _net_state(text: str) -> str:
    # Even inside quotes, pgmpy splits at spaces, commas and parentheses, and finds comments and "data=".
    text = _ascii(text.replace("≤", "<=").replace("≥", ">="))
    return re.sub(r'(?:[^!-~]|[(),"\\])+|/(?=[/*])|(?<=data)=', "_", text) or "_"


def _xml_text(text: str) -> str:
    # XML has no control characters, and pyAgrum turns any run of white space into one space.
    single_spaced = re.sub(r"[ \t\r\n]+", " ", text).strip()
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "_", single_spaced) or "_"


BIF = NameRules(_bif_variable, _bif_state, ignores_case=True)
NET = NameRules(_net_variable, _net_state)
XMLBIF = NameRules(_xml_text, _xml_text)
XDSL = NameRules(identifier, identifier)
