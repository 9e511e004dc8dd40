"""The package's errors and warnings, and helpers for wording them."""

from __future__ import annotations

import difflib
import importlib
import inspect
import os
import warnings
from collections.abc import Hashable, Iterable, Mapping
from types import ModuleType
from typing import Any


class PgmDiscrimError(Exception):
    """Base of every error that the package raises."""


class InputError(PgmDiscrimError, ValueError):
    """An argument has a value that cannot be used."""


class InputTypeError(PgmDiscrimError, TypeError):
    """An argument is of a kind that cannot be used."""


class FileError(InputError):
    """A file cannot be read or written."""


class NotMarkovError(InputError):
    """A function has an interaction that the graph forbids. ``variables`` is the offending pair."""

    def __init__(self, message: str, variables: tuple[Hashable, ...] = ()) -> None:
        super().__init__(message)
        self.variables = variables


class NonPositiveError(InputError):
    """A table holds a zero where the theory needs a strictly positive model."""


class UnknownStateError(InputError):
    """A value is none of its variable's states."""


class TooLargeError(InputError):
    """The work would pass a stated limit. Nothing was allocated."""


class UndecidedError(PgmDiscrimError):
    """A search ran out of its budget. ``known`` holds what was proved before it did."""

    def __init__(self, message: str, known: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.known = dict(known or {})


class NoSingleModelError(PgmDiscrimError, AttributeError):
    """An average of models was asked for its one model."""


class MissingExtraError(PgmDiscrimError, ImportError):
    """An optional dependency is not installed."""


class PgmDiscrimWarning(UserWarning):
    """Base of every warning that the package gives."""


class ImpossibleRowsWarning(PgmDiscrimWarning):
    """Zeros in the model rule out every class for some rows."""


class ConvergenceWarning(PgmDiscrimWarning):
    """A fit stopped before it reached its tolerance."""


def warn(message: str, category: type[Warning] = PgmDiscrimWarning) -> None:
    """Warn at the first caller outside the package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(names: Iterable[object], most: int = 8) -> str:
    """The reprs of the first few names, and how many more there are."""
    items = list(names)
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(number: int, noun: str) -> str:
    """'1 row' or '2 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def closest(name: object, candidates: Iterable[Hashable], cutoff: float = 0.6) -> list[Hashable]:
    """The candidate that ``name`` most looks like, in a list that is empty when none does."""
    spelled = {str(candidate).casefold(): candidate for candidate in candidates}
    return [spelled[text] for text in difflib.get_close_matches(str(name).casefold(), spelled, 1, cutoff)]


def suggestion(name: object, candidates: Iterable[Hashable]) -> str:
    """A sentence that offers the closest candidate, or lists them."""
    options = list(candidates)
    near = closest(name, options)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from {listing(options) or 'nothing'}."


def require_choice(name: str, value: object, options: Iterable[str]) -> None:
    """Raise unless the argument called ``name`` is one of the options."""
    choices = list(options)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices)}; got {value!r}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"This needs {package}, from the '{extra}' extra. In a clone of pgm_discrim run "
            f'pip install ".[{extra}]", or anywhere run pip install {package}'
        ) from error
