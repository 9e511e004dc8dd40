"""The mark of a public class."""

from __future__ import annotations

from typing import TypeVar

T = TypeVar("T")


def public(cls: type[T]) -> type[T]:
    """Make a class pickle as ``pgm_discrim.<Name>``, so that stored pickles do not depend on the file that defines it.

    It goes above ``dataclass``, which reads the module that it replaces.
    """
    cls.__module__ = "pgm_discrim"
    return cls
