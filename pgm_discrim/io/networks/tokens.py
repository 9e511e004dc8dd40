"""The tokenizer of the formats that are made of blocks in braces: BIF and NET, and their relatives DSC and DNE."""

from __future__ import annotations

import re
from functools import cache

from pgm_discrim.errors import FileError
from pgm_discrim.io.networks.refusals import MAX_LEVELS, malformed, shown, too_deep, truncated

# A string on one line, up to its closing quote.
_OPEN_STRING = r'"[^"\\\n]*(?:\\[\s\S][^"\\\n]*)*'
# A string runs over several lines only where it ends its statement. So a missing quote is found on its own line.
STRING = rf'{_OPEN_STRING}"|"[^"\\]*(?:\\[\s\S][^"\\]*)*"(?=[ \t]*;)'
_STRING = re.compile(STRING)
# Group 1 is the next token: a string, a word, one mark of punctuation, or "" at the end of the text.
_TOKEN = re.compile(rf'\s*({STRING}|[^\s{{}}()\[\];:,|="]+|\S|\Z)')
_TOO_MANY_PARENTHESES = re.compile(rf"\((?:\s*\(){{{MAX_LEVELS}}}")
# The // of an address such as http://example.org starts no comment.
_C_COMMENT = r"/\*[\s\S]*?(?:\*/|(?P<unclosed>\Z))|/(?<!:/)/[^\n]*"


@cache
def _any_of(characters: str) -> re.Pattern[str]:
    """The pattern that finds any one of these characters."""
    return re.compile(f"[{re.escape(characters)}]")


class Tokens:
    """A cursor in a file's text, from which the comments have been taken. Every line keeps its number.

    A token is a word, a string with its quotes, or one mark of punctuation. Tables would be slow to read token by
    token, so ``until`` and ``match`` take a whole stretch of text at once.
    """

    def __init__(self, text: str, percent_comments: bool = False) -> None:
        self.text = text
        self.at = 0
        # Lines are counted from the last position whose line was asked for, not from the start of the text.
        self._counted_position = 0
        self._counted_line = 1

        if "/*" in text or "//" in text or (percent_comments and "%" in text):
            comment = _C_COMMENT + (r"|%[^\n]*" if percent_comments else "")
            # Strings and escapes are matched too, so that nothing inside them starts a comment.
            self.text = re.sub(rf"{STRING}|\\.|(?P<comment>{comment})", self._blank_comment, text)
        nesting = _TOO_MANY_PARENTHESES.search(self.text)
        if nesting:
            raise too_deep(self.line_at(nesting.start()))

    def _blank_comment(self, match: re.Match[str]) -> str:
        """What replaces a comment: its line breaks, or else a space. Any other match stays as it is."""
        if match["unclosed"] is not None:
            raise malformed(self.line_at(match.start()), "a comment starts with /* and is never closed")
        if match["comment"] is None:
            return match[0]
        line_breaks = "\n" * match[0].count("\n")
        return line_breaks or " "

    def line_at(self, position: int) -> int:
        """The line that a position is on."""
        if position >= self._counted_position:
            self._counted_line += self.text.count("\n", self._counted_position, position)
        else:
            self._counted_line -= self.text.count("\n", position, self._counted_position)
        self._counted_position = position
        return self._counted_line

    def _next(self) -> re.Match[str]:
        match = _TOKEN.match(self.text, self.at)
        assert match is not None  # The pattern also matches the end of the text.
        return match

    @property
    def line(self) -> int:
        """The line of the next token."""
        return self.line_at(self._next().start(1))

    def peek(self) -> str:
        """The next token, which stays the next, or "" at the end of the text."""
        return self._next()[1]

    def take(self) -> str:
        """Pass and return the next token, which must be there."""
        match = self._next()
        token = match[1]
        if not token:
            raise self.cut_short()
        if token == '"':
            raise self._unclosed_quote(match.start(1))
        self.at = match.end()
        return token

    def accept(self, *tokens: str) -> bool:
        """Pass the next token if it is one of these, and say whether it was."""
        match = self._next()
        if match[1] not in tokens:
            return False
        self.at = match.end()
        return True

    def expect(self, token: str) -> None:
        """Pass the next token, which must be this one."""
        if not self.accept(token):
            raise self.unexpected(repr(token))

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Pass the text that matches here, if any does."""
        match = pattern.match(self.text, self.at)
        if match:
            self.at = match.end()
        return match

    def until(self, stops: str, stray_quote: bool = False) -> str:
        """Pass and return the text before the first of the characters ``stops`` that is outside a string.

        With ``stray_quote``, a quote that is never closed is an ordinary character, as in a remark about 5" disks.
        """
        start = self.at
        stop_pattern = _any_of(stops + '"')
        while stop := stop_pattern.search(self.text, self.at):
            self.at = stop.start()
            if stop[0] != '"':
                return self.text[start : self.at]
            is_escaped = self.text[self.at - 1] == "\\"
            if is_escaped or not self.match(_STRING):
                if not stray_quote:
                    raise self._unclosed_quote(self.at)
                stop_pattern = _any_of(stops)
        raise self.cut_short()

    def cut_short(self) -> FileError:
        """The error for a text that ends too soon."""
        return truncated(self.line_at(len(self.text.rstrip())))

    def unexpected(self, wanted: str) -> FileError:
        """The error for a next token that is not what the grammar needs. ``wanted`` says what that is."""
        match = self._next()
        token = match[1]
        is_last = not self.text[match.end() :].strip()
        if not token or (is_last and token != "}"):
            return self.cut_short()
        return malformed(self.line, f"expected {wanted}, but found {shown(token)}")

    def unclosed_block(self, line: int) -> FileError:
        """The error for a brace that opens a block inside the one that began on ``line``."""
        return malformed(self.line, f"a block starts here, but the one from line {line} has not been closed with }}")

    def _unclosed_quote(self, position: int) -> FileError:
        if "}" not in self.text[position:]:
            return self.cut_short()
        return malformed(self.line_at(position), "a quotation mark is never closed")


def unquoted(token: str) -> str:
    """The text of a string token, without its quotes and escapes. A word comes back as it is."""
    if token.startswith('"') and len(token) > 1:
        return re.sub(r"\\([\s\S])", r"\1", token[1:-1])
    return token
