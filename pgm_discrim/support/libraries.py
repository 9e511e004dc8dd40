"""Other libraries: importing an optional one, and recognising their objects without importing them."""

from __future__ import annotations

import importlib
from functools import lru_cache
from types import ModuleType

from pgm_discrim.errors import MissingExtraError


def import_extra(module: str, extra: str, package: str | None = None) -> ModuleType:
    """Import an optional dependency, or say how to install it. ``package`` is its name for pip, if another."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingExtraError(
            f"This needs {package}, from the '{extra}' extra. In a clone of pgm_discrim run "
            f'pip install ".[{extra}]", or anywhere run pip install {package}'
        ) from error


def class_names(value: object, package: str) -> frozenset[str]:
    """The names of the classes from ``package``, given in lower case, that ``value`` is an instance of."""
    return _names_from_package(type(value).__mro__, package)


@lru_cache(256)
def _names_from_package(classes: tuple[type, ...], package: str) -> frozenset[str]:
    return frozenset(cls.__name__ for cls in classes if cls.__module__.partition(".")[0].lower() == package)


def is_pgmpy(value: object, *names: str) -> bool:
    """Whether ``value`` is of one of these pgmpy classes. Not every release of pgmpy has them all."""
    return not class_names(value, "pgmpy").isdisjoint(names)
