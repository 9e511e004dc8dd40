"""Which columns of recorded cases a model is scored on. Records also hold what no one knew before the diagnosis."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgm_discrim.diagnosis.model import DiagnosisModel
from pgm_discrim.diagnosis.roles import listed
from pgm_discrim.errors import InputError
from pgm_discrim.rows.columns import match_columns, unmatched_columns
from pgm_discrim.rows.domain import Domain
from pgm_discrim.support.wording import listing, option, suggestion


@dataclass(frozen=True)
class ChosenFindings:
    """The variables whose columns are used, those whose columns are passed over, and any default states by name."""

    used: tuple[Hashable, ...]
    passed_over: tuple[Hashable, ...]
    assumed: Mapping[Hashable, Hashable]


def named_columns(table: pd.DataFrame, variables: Any) -> pd.DataFrame:
    """The columns that the user's ``variables`` names, in the table's order."""
    columns = table.columns.tolist()
    names = listed(variables, columns)
    places = match_columns(names, columns)
    absent = [name for name in names if name not in places]
    if absent:
        raise InputError(
            f"{option('variables')} names {absent[0]!r}, which is no column of findings in the data. "
            f"{suggestion(absent[0], columns)}"
        )
    return table.iloc[:, sorted(places.values())]


def choose_findings(
    table: pd.DataFrame, domain: Domain, diagnosis: DiagnosisModel | None, are_named: bool
) -> tuple[pd.DataFrame, ChosenFindings]:
    """The table without the columns that are passed over, and a record of the choice.

    If the columns ``are_named`` by the user, all are used. Otherwise a diagnosis uses what it can observe, and any
    other model uses all but the class's deterministic descendants.
    """
    places = match_columns(domain.predictors.variables, table.columns.tolist())
    assumed = {} if diagnosis is None else _default_states(diagnosis)
    if are_named:
        _require_known_columns(table, domain)
        assumed = {name: state for name, state in assumed.items() if name in places}
        return table, ChosenFindings(used=tuple(places), passed_over=(), assumed=assumed)

    if diagnosis is None:
        allowed = set(places) - domain.reading.determined_by([domain.target_name])
    else:
        roles = diagnosis.roles
        allowed = {*diagnosis.domain.names([*roles.costs, *roles.fixed, *roles.unranked]), *assumed}
    used = tuple(name for name in places if name in allowed)
    passed_over = tuple(name for name in places if name not in allowed)
    if passed_over and not used:
        raise InputError(
            f"The data has no test for {domain.target_name!r}, only {listing(passed_over)}. To score the model on "
            f"that, name it with {option('variables')}."
        )
    if passed_over:
        dropped_places = {places[name] for name in passed_over}
        table = table.iloc[:, [place for place in range(table.shape[1]) if place not in dropped_places]]
    return table, ChosenFindings(used, passed_over, assumed)


def _default_states(diagnosis: DiagnosisModel) -> dict[Hashable, Hashable]:
    """By name, the state that an observation has unless a case says otherwise."""
    space = diagnosis.domain
    return {space.variables[i]: space.states[i][code] for i, code in diagnosis.roles.assumed}


def _require_known_columns(table: pd.DataFrame, domain: Domain) -> None:
    """Raise an error if the user's ``variables``, which are this table's columns, include one that the model lacks."""
    unknown_places = unmatched_columns([*domain.variables, *domain.reading.columns], table)
    unknown = table.columns[unknown_places].tolist()
    if unknown:
        raise InputError(f"{option('variables')} names {listing(unknown)}, which the model lacks. Leave it out.")
