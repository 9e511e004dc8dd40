"""Bytes into text, by chardet."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO

from pgm_discrim.errors import InputError, warn
from pgm_discrim.io.streams import replayed
from pgm_discrim.support.wording import option

_BLOCK_BYTES = 2**18  # Lines are read this many bytes at a time, so that memory does not grow with the file.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Western, Cyrillic, Greek and East Asian. With cp1250 or Big5 among them, a Western "£" or "µg" is misread.
_CODE_PAGES = ["cp1252", "cp1251", "cp1253", "gb18030", "cp932", "cp949"]


def text_lines(stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """The lines of a stream, each ending in a line feed however the file ends it.

    Unless ``encoding`` is given, it is told from the first block that is not plain ASCII. Bytes that are not text in
    that encoding raise ``UnicodeError``.
    """
    block = b""
    while not encoding and (block := stream.read(_BLOCK_BYTES) + stream.readline()):
        if block.isascii() and b"\0" not in block:
            yield from io.StringIO(block.decode(), newline=None)
        else:
            encoding = _encoding_of(block, name)
    try:
        text = io.TextIOWrapper(replayed(block, stream, name), encoding or "ascii")
    except LookupError as error:
        raise InputError(f"encoding must be the name of a text encoding; got {encoding!r}.") from error
    yield from text


def _encoding_of(block: bytes, name: str) -> str:
    import chardet

    guess = chardet.detect(
        block,
        max_bytes=len(block),
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding=None,
        compat_names=False,
    )
    encoding = guess["encoding"] or "utf-8"  # Which then fails, at the first byte that is no text.
    if encoding not in _UNICODE:
        warn(
            f"{name} is not Unicode, and was read as {encoding}. If letters look wrong, name its encoding with "
            f"{option('encoding')}."
        )
    return encoding
