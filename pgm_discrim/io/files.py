"""Opening files that may be compressed, and writing files all or nothing."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import secrets
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeAlias, cast

import safer

from pgm_discrim.errors import FileError, InputTypeError
from pgm_discrim.io.decoding import read_some, replayed, text_lines
from pgm_discrim.support import limits
from pgm_discrim.support.signals import removed_on_termination
from pgm_discrim.support.wording import closest, option

FilePath: TypeAlias = str | os.PathLike[str]

# How much of a file's start is looked at to tell its format.
SAMPLE_BYTES = 2**18
# How many layers of compression are undone, as when a server gzips an .xz file.
_MAX_COMPRESSION_LAYERS = 3
# How much ``read_bytes`` reads between checks of the memory limit. It is a round figure.
_CHUNK_BYTES = 2**20
# The memory that is allowed for each byte of a file that is read whole, since parsing makes copies.
_MEMORY_PER_BYTE = 4
# How alike, from 0 to 1, a file's name must be to a missing one's for the error to suggest it.
_MIN_NAME_SIMILARITY = 0.8
# How much of a file's name goes into that of its scratch file, which must fit the file system's limit too.
_SCRATCH_NAME_CHARACTERS = 50

ZIP_SIGNATURE = b"PK\x03\x04"
_ZIP_ENCRYPTED_FLAG = 1
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}  # The first is in an .xlsx archive, the second in an .ods.


def name_of(path: FilePath) -> str:
    """What messages call the file: its path as given, or "standard input" for ``-``."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Expected the path of a file; got {type(path).__name__}.")
    return "standard input" if path == "-" else os.fspath(path)


def _sampled(stream: IO[bytes], name: str) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a stream, and a stream that still starts with them."""
    head = read_some(stream, SAMPLE_BYTES, name)
    return head, replayed(head, stream, name)


def _decompressed(file: IO[bytes], name: str, stack: ExitStack) -> tuple[bytes, IO[bytes]]:
    """The first bytes of a file and a stream of all its bytes, both after undoing any compression.

    A plain file comes back itself, so that it can still seek. ``stack`` takes charge of closing the decompressors.
    """
    from xopen import xopen

    rewindable = file.seekable() and file.tell() == 0
    head, stream = _sampled(file, name)
    for _ in range(_MAX_COMPRESSION_LAYERS):
        if head.startswith(b"BZh") and head[4:10] != b"1AY&SY":  # xopen would take this text for bzip2.
            break
        # The stream has no name, so xopen goes by its contents. With threads=0 it starts no subprocess.
        inner = xopen(stream, "rb", threads=0)
        if inner is stream:
            break
        rewindable = False
        head, stream = _sampled(stack.enter_context(inner), name)
    if rewindable:
        file.seek(0)
        return head, file
    return head, stream


@contextmanager
def opened(path: FilePath, *, workbooks: bool = False) -> Iterator[tuple[bytes, IO[bytes]]]:
    """Open a file, or standard input for ``-``, and give its first bytes and a stream of all its bytes.

    Both are decompressed, whatever the file is called. A file that is missing, empty or damaged raises ``FileError``.
    So does a workbook, unless ``workbooks`` is set: it is then given as the zip archive that it is.
    """
    name = name_of(path)
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
            head, stream = _decompressed(file, name, stack)
            if head.startswith(ZIP_SIGNATURE):
                stream = seekable(stream)
                archive = stack.enter_context(zipfile.ZipFile(stream))
                if _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                    member = stack.enter_context(archive.open(_only_member(archive, name)))
                    head, stream = _sampled(member, name)
                elif workbooks:
                    stream.seek(0)
                else:
                    raise FileError(f"{name} is a spreadsheet workbook, which can only be read as a table of data.")
            if not head.removeprefix(codecs.BOM_UTF8).strip():
                raise FileError(f"{name} is empty. Save or export it again.")
            yield head, stream
    except FileNotFoundError as error:
        raise FileError(f"{name} does not exist. {_advice_for_missing_file(Path(path))}") from error
    except (zipfile.BadZipFile, NotImplementedError) as error:  # The second is for a zip version or method.
        raise FileError(f"{name} is truncated or damaged: {error}. Copy or compress it again.") from error
    except OSError as error:
        raise FileError(f"{name} cannot be read: {error.strerror or error}. Check the path and the file.") from error


def _advice_for_missing_file(path: Path) -> str:
    """A sentence that suggests a file of a similar name in the same folder, if there is one."""
    folder = path.parent
    neighbours = os.listdir(folder) if folder.is_dir() else []
    similar_names = closest(path.name, neighbours, _MIN_NAME_SIMILARITY)
    if not similar_names:
        return "Check the path."
    suggestion = folder / str(similar_names[0])
    return f"Did you mean {str(suggestion)!r}?"


def seekable(stream: IO[bytes]) -> IO[bytes]:
    """The stream itself, or its contents in memory if it cannot seek."""
    return stream if stream.seekable() else io.BytesIO(stream.read())


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    """The one file in a zip archive, not counting folders and the extras that macOS adds."""
    members = [
        member for member in archive.infolist() if not member.is_dir() and not member.filename.startswith("__MACOSX/")
    ]
    if len(members) != 1 or members[0].flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise FileError(f"{name} is an archive that is encrypted or does not hold just one file. Unpack it first.")
    return members[0]


def read_bytes(path: FilePath) -> bytes:
    """A whole file, decompressed. Parsing makes copies, so it may take only a quarter of the memory limit."""
    chunks = []
    n_bytes = 0
    with opened(path) as (_, stream):
        while chunk := stream.read(_CHUNK_BYTES):
            n_bytes += len(chunk)
            memory = _MEMORY_PER_BYTE * n_bytes
            limits.require_memory(memory, f"Reading {name_of(path)} so far", "Check that it is the right file")
            chunks.append(chunk)
    return b"".join(chunks)


def decoded(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a whole file's bytes, with line feeds for its line endings. ``name`` is for messages."""
    try:
        return "".join(text_lines(io.BytesIO(data), name, encoding)).removeprefix("\ufeff")
    except UnicodeError as error:
        raise FileError(
            f"{name} is binary, truncated or not readable as text: {error}. Save it as UTF-8, or name its encoding "
            f"with {option('encoding')}."
        ) from error


@contextmanager
def replacing(path: FilePath) -> Iterator[IO[str]]:
    """A stream of UTF-8 text that takes the file's place only if the ``with`` block ends without an error.

    A name that ends in ``.gz`` is compressed, with no date, so that the same text gives the same bytes. A link is
    followed, and the file keeps its permissions. A device or a pipe cannot be replaced, and is written directly.
    """
    name = name_of(path)
    destination = Path(path).expanduser()
    try:
        is_device_or_pipe = destination.exists() and not destination.is_file()
        # Left to choose the scratch file, safer would make a new file readable by its owner alone.
        scratch_name = f".{destination.name[:_SCRATCH_NAME_CHARACTERS]}.{secrets.token_hex(4)}.tmp"
        scratch = destination.resolve().parent / scratch_name
        with (
            removed_on_termination(scratch),
            destination.open("wb")
            if is_device_or_pipe
            else cast(IO[bytes], safer.open(destination, "wb", temp_file=scratch)) as file,
        ):
            compressor = None
            if destination.suffix.lower() == ".gz":
                compressor = gzip.GzipFile("", "wb", fileobj=file, mtime=0)
            stream = io.TextIOWrapper(compressor or file, encoding="utf-8", errors="backslashreplace", newline="")
            try:
                yield stream
            finally:
                stream.detach()  # Closing it would close the file, which safer takes for success.
                if compressor:
                    compressor.close()

            if not is_device_or_pipe:  # safer does not wait for the disk, which may only now say that it is full.
                file.flush()
                os.fsync(file.fileno())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"{name} cannot be written: {error.strerror or error}. Choose another path.") from error
