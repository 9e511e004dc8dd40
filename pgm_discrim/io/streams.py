"""Streams of bytes that may be decompressing, and that cannot be rewound."""

from __future__ import annotations

import io
from typing import IO, Any

from pgm_discrim.errors import FileError


def replayed(head: bytes, rest: IO[bytes], name: str) -> IO[bytes]:
    """A stream of the bytes that were taken from another, and then of its ``rest``. ``name`` is for messages."""
    return io.BufferedReader(_Replayed(head, rest, name))


class _Replayed(io.RawIOBase):
    """A stream that gives the bytes already taken from another, then the rest of it. A pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: IO[bytes], name: str) -> None:
        self._head, self._rest, self._name = io.BytesIO(head), rest, name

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
