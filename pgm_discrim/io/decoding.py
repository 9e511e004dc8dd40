"""From a file's bytes to its text."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO, Any

from pgm_discrim.errors import FileError, InputError, warn
from pgm_discrim.support.wording import option

_BLOCK_BYTES = 2**18  # Lines are read this many bytes at a time, so that memory does not grow with the file.
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Western, Cyrillic, Greek and East Asian. With cp1250 or Big5 among them, a Western "£" or "µg" is misread.
_CODE_PAGES = ["cp1252", "cp1251", "cp1253", "gb18030", "cp932", "cp949"]


def replayed(head: bytes, rest: IO[bytes], name: str) -> IO[bytes]:
    """A stream that gives the bytes of ``head``, and then those of ``rest``. ``name`` is for messages."""
    return io.BufferedReader(_Replayed(head, rest, name))


class _Replayed(io.RawIOBase):
    """A stream that gives the bytes already taken from another, then the rest of it. A pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: IO[bytes], name: str) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest
        self._name = name

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or read_some(self._rest, len(buffer), self._name)
        buffer[: len(data)] = data
        return len(data)


def read_some(stream: IO[bytes], size: int, name: str) -> bytes:
    """Up to ``size`` bytes of a stream that may be decompressing, with its complaints turned into ``FileError``."""
    try:
        return stream.read(size)
    except Exception as error:  # xopen's decompressors vary by platform, and their errors share no other base.
        if isinstance(error, FileError | MemoryError) or getattr(error, "errno", None):
            raise
        raise FileError(f"{name} is truncated or damaged: {error}. Copy or compress it again.") from error


def text_lines(stream: IO[bytes], name: str, encoding: str | None = None) -> Iterator[str]:
    """The lines of a stream, each ending in a line feed however the file ends it.

    Unless ``encoding`` is given, it is told from the first block that is not plain ASCII. Bytes that are not text in
    that encoding raise ``UnicodeError``.
    """
    block = b""
    while not encoding:
        block = stream.read(_BLOCK_BYTES) + stream.readline()
        if not block:
            break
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
    """The encoding that chardet finds likeliest for these bytes, with a warning if it is not Unicode."""
    import chardet

    guess = chardet.detect(
        block,
        max_bytes=len(block),
        include_encodings=_UNICODE + _CODE_PAGES,
        no_match_encoding=None,
        compat_names=False,
    )
    encoding = guess["encoding"] or "utf-8"  # Decoding with this then fails, at the first byte that is no text.
    if encoding not in _UNICODE:
        warn(
            f"{name} is not Unicode, and was read as {encoding}. If letters look wrong, name its encoding with "
            f"{option('encoding')}."
        )
    return encoding
