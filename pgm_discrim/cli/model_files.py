"""Reading MODEL, and matching the names that the user typed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import click

from pgm_discrim.errors import InputError
from pgm_discrim.io.files import name_of, read_bytes
from pgm_discrim.io.models.saving import parse_saved
from pgm_discrim.io.networks.reader import network_text, parse_network, pgmpy_network
from pgm_discrim.io.networks.record import PlainNetwork
from pgm_discrim.model.adapters.pgmpy.log_odds import cpd_distribution
from pgm_discrim.model.classifier import as_model
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.wording import options_as_flags, suggestion


def named(typed: str, names: Sequence[Hashable], what: str, role: str = "The target") -> Hashable:
    """The one of ``names`` that the user meant by ``typed``, which may differ from it in letter case or in type."""
    found = match_columns([typed], names)
    if not found:
        raise InputError(f"{role} {typed!r} is not {what}. {suggestion(typed, names)}")
    return names[found[typed]]


def read_model_file(path: str, encoding: str | None, scorer_only: bool = False) -> Any:
    """Read MODEL: a ``PlainNetwork`` from a network file, or the saved object from JSON."""
    data, name = read_bytes(path), name_of(path)
    with options_as_flags({"encoding": "--model-encoding"}):
        text = network_text(data, name, encoding)
    is_saved = text.lstrip().startswith(("{", "["))
    return parse_saved(data, name, scorer_only) if is_saved else parse_network(text, name)


def _checked_target(path: str, found: PlainNetwork | Domain, target: str | None, smoothing: float) -> Hashable:
    """The class variable of a network or of a saved model's domain, once --target and --smoothing fit it."""
    if isinstance(found, PlainNetwork):
        if target is None:
            advice = suggestion("", found.space.variables)
            raise click.UsageError(f"{name_of(path)} is a network, so name its class with --target. {advice}")
        return named(target, found.space.variables, "a variable of the network")
    if smoothing:
        raise click.UsageError("--smoothing applies to a network file, not to a saved model.")
    return found.target_name if target is None else named(target, [found.target_name], "the class of this saved model")


def read_model(path: str, target: str | None, smoothing: float, encoding: str | None) -> tuple[Any, Hashable]:
    """Read MODEL: a pgmpy network or a saved object, and its class variable."""
    saved = read_model_file(path, encoding)
    if isinstance(saved, PlainNetwork):
        variable = _checked_target(path, saved, target, smoothing)
        return pgmpy_network(saved), variable
    return saved, _checked_target(path, saved.coded.domain, target, smoothing)


def read_classifier(
    path: str, target: str | None, smoothing: float, encoding: str | None, scorer_only: bool = False
) -> Any:
    """Read MODEL as a classifier: the saved object, or a network's ``MarkovClassifier``, without loading pgmpy.

    ``scorer_only`` gives its ``coded`` side, which spares loading scikit-learn too.
    """
    return as_classifier(read_model_file(path, encoding, scorer_only), path, target, smoothing, scorer_only)


def as_classifier(saved: Any, path: str, target: str | None, smoothing: float, scorer_only: bool = False) -> Any:
    """``read_classifier``, from what ``read_model_file`` gave."""
    if isinstance(saved, PlainNetwork):
        variable = _checked_target(path, saved, target, smoothing)
        coded = cpd_distribution(saved.space, saved.tables, variable, smoothing, saved.latents, saved.annotations)
        return coded if scorer_only else as_model(coded)
    _checked_target(path, (saved if scorer_only else saved.coded).domain, target, smoothing)
    return saved
