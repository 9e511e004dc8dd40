"""Saving and loading functions, models and estimators, as the JSON of docs/model-format.md."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

from pgm_discrim.errors import FileError
from pgm_discrim.io.files import FilePath, decoded, name_of, read_bytes, replacing
from pgm_discrim.io.models.json_values import parse, require_shallow
from pgm_discrim.io.models.writer import FORMAT_VERSION, file_fields
from pgm_discrim.support.signals import interruptible

FORMAT = "pgm_discrim"


@interruptible
def save(obj: Any, path: FilePath, *, target: Hashable | None = None) -> None:
    """Save a function, a model or a fitted estimator as JSON, compressed if the name ends in ``.gz``.

    Values come back bit for bit, and names keep their types. The file is replaced only once it is whole.
    A scikit-learn object given as an estimator's ``estimator`` is kept as a description only: the loaded
    estimator predicts as before, and needs that option set again before another ``fit``.

    Parameters
    ----------
    obj, target
        A ``DiscriminationFunction``, a ``MarkovClassifier``, a fitted estimator, or a network and its class variable,
        which is saved as its ``MarkovClassifier``. To keep a network's DAG, use ``write_network``.
    path
        The file to write. Its folder must exist.

    Returns
    -------
    None
        The result is the file, which ``load`` reads.

    Examples
    --------
    >>> f = pgd.DiscriminationFunction({"a": [0, 1]}, {("a",): [0.1, float("inf")]})
    >>> pgd.save(f, folder / "f.json")
    >>> pgd.load(folder / "f.json").terms
    {('a',): array([0.1, inf])}
    """
    text = saved_text(obj, target)
    with replacing(path) as stream:
        stream.write(text)


def saved_text(obj: Any, target: Hashable | None = None) -> str:
    """The contents of the file that ``save`` writes for this object."""
    text = json.dumps({"format": FORMAT, **file_fields(obj, target)}, allow_nan=False)
    require_shallow(text, "The saved file")
    return text + "\n"


@interruptible
def load(path: FilePath) -> Any:
    """Read what ``save`` wrote. No code in the file is run, and a damaged file raises ``FileError``.

    A table past the memory limit, or nesting deeper than 40 levels, raises ``TooLargeError``.

    Parameters
    ----------
    path
        The file, compressed or not, or ``"-"`` for standard input.

    Returns
    -------
    DiscriminationFunction, MarkovClassifier or estimator
        An object of the kind that was saved, which gives the same answers.
    """
    return parse_saved(read_bytes(path), name_of(path))


def parse_saved(data: bytes, name: str, scorer_only: bool = False) -> Any:
    """The object in a saved file's decompressed bytes. ``name`` is what messages call the file.

    ``scorer_only`` gives the object's ``coded`` side, which is enough to predict and loads no other library.
    """
    from pgm_discrim.io.models.reader import restored  # It loads msgspec, so it waits until it is needed.

    text = decoded(data, name)
    require_shallow(text, name)
    root = _parsed_json(text, name)
    _require_known_format(root, name)
    return restored(root, name, scorer_only)


def _parsed_json(text: str, name: str) -> Any:
    """The lists and dicts of a file's text. Text that is not whole JSON raises ``FileError``."""
    try:
        return parse(text)
    except ValueError as error:
        if not text.lstrip().startswith(("{", "[")):
            raise FileError(f"{name} is not a saved model, which is JSON. For a network, use read_network.") from error
        raise FileError(
            f"{name} is not whole JSON: {error}. It may be truncated, or not a saved model. Save it again."
        ) from error


def _require_known_format(root: Any, name: str) -> None:
    """Refuse JSON that this package did not write, or that a later release wrote in a newer format."""
    if not isinstance(root, dict) or root.get("format") != FORMAT:
        raise FileError(
            f'{name} is JSON, but has no "format": "{FORMAT}" at its top. Pass a file that save or fit wrote.'
        )
    version = root.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise FileError(
            f"{name} has format_version {version}, newer than the {FORMAT_VERSION} that this release "
            "reads. Upgrade pgm_discrim."
        )
