"""Reading MODEL, and matching the names that the user typed."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import click

from pgm_discrim.core.decisions import Scorer
from pgm_discrim.errors import InputError
from pgm_discrim.io.files import name_of, read_bytes
from pgm_discrim.io.models.saving import parse_saved
from pgm_discrim.io.networks.reader import as_pgmpy_reads_it, network_text, parse_network
from pgm_discrim.model.arguments import subject_of
from pgm_discrim.model.network import Network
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
    """Read MODEL: a ``Network`` from a network file, or the saved object from JSON."""
    data, name = read_bytes(path), name_of(path)
    with options_as_flags({"encoding": "--model-encoding"}):
        text = network_text(data, name, encoding)
    is_saved = text.lstrip().startswith(("{", "["))
    return parse_saved(data, name, scorer_only) if is_saved else parse_network(text, name)


def _checked_target(path: str, found: Network | Domain, target: str | None, smoothing: float) -> Hashable:
    """The class variable of a network or of a saved model's domain, once --target and --smoothing fit it."""
    if isinstance(found, Network):
        if target is None:
            advice = suggestion("", found.space.variables)
            raise click.UsageError(f"{name_of(path)} is a network, so name its class with --target. {advice}")
        return named(target, found.space.variables, "a variable of the network")
    if smoothing:
        raise click.UsageError("--smoothing applies to a network file, not to a saved model.")
    return found.target_name if target is None else named(target, [found.target_name], "the class of this saved model")


def domain_of(saved: Any) -> Domain:
    """The variables of a saved function, model or estimator."""
    return subject_of(saved).domain


def read_model(path: str, target: str | None, smoothing: float, encoding: str | None) -> tuple[Any, Hashable]:
    """Read MODEL: a pgmpy network or a saved object, and its class variable."""
    found = read_model_file(path, encoding)
    if isinstance(found, Network):
        variable = _checked_target(path, found, target, smoothing)
        return as_pgmpy_reads_it(found), variable
    return found, _checked_target(path, domain_of(found), target, smoothing)


def read_scorer(path: str, target: str | None, smoothing: float, encoding: str | None) -> Scorer:
    """Read MODEL as what scores rows, without loading pgmpy or scikit-learn."""
    found = read_model_file(path, encoding, scorer_only=True)
    if isinstance(found, Network):
        return subject_of(as_classifier(found, path, target, smoothing)).scorer
    scorer: Scorer = found
    _checked_target(path, scorer.domain, target, smoothing)
    return scorer


def as_classifier(found: Any, path: str, target: str | None, smoothing: float) -> Any:
    """What ``read_model_file`` gave, as a model argument that needs no target. A network does not load pgmpy."""
    if isinstance(found, Network):
        return subject_of(found, _checked_target(path, found, target, smoothing), smoothing=smoothing)
    _checked_target(path, domain_of(found), target, smoothing)
    return found
