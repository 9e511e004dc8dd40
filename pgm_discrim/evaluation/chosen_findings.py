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
    if absent := [name for name in names if name not in places]:
        raise InputError(
            f"{option('variables')} names {absent[0]!r}, which is no column of findings in the data. "
            f"{suggestion(absent[0], columns)}"
        )
    return table.iloc[:, sorted(places.values())]


def choose_findings(
    table: pd.DataFrame, domain: Domain, diagnosis: DiagnosisModel | None, are_named: bool
) -> tuple[pd.DataFrame, ChosenFindings]:
    """The table without the columns that are passed over, and which those are. None are if all ``are_named``."""
    places = match_columns(domain.predictors.variables, table.columns.tolist())
    assumed = {}
    if diagnosis is None:
        allowed = set(places) - domain.reading.determined_by([domain.target_name])
    else:
        roles, space = diagnosis.roles, diagnosis.domain
        assumed = {space.variables[i]: space.states[i][state] for i, state in roles.assumed}
        allowed = {*space.names([*roles.costs, *roles.fixed, *roles.unranked]), *assumed}
    used = tuple(name for name in places if are_named or name in allowed)
    if are_named:
        assumed = {name: state for name, state in assumed.items() if name in used}
        unknown = unmatched_columns([*domain.variables, *domain.reading.columns], table)
        if others := table.columns[unknown].tolist():
            raise InputError(f"{option('variables')} names {listing(others)}, which the model lacks. Leave it out.")
    passed_over = tuple(name for name in places if name not in used)
    if passed_over and not used:
        raise InputError(
            f"The data has no test for {domain.target_name!r}, only {listing(passed_over)}. To score the model on "
            f"that, name it with {option('variables')}."
        )
    dropped = {places[name] for name in passed_over}
    kept = table.iloc[:, [j for j in range(table.shape[1]) if j not in dropped]] if dropped else table
    return kept, ChosenFindings(used, passed_over, assumed)
