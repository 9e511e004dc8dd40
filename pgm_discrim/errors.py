"""The package's errors and warnings."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Hashable, Mapping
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
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
