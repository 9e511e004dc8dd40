"""Finding a model's variables among a table's columns, and refusing a column whose findings would be lost."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgm_discrim.errors import InputError, warn
from pgm_discrim.rows.domain import Domain, name_index
from pgm_discrim.rows.identifiers import are_row_numbers, is_named_like_date, is_named_like_id
from pgm_discrim.rows.likelihoods import Likelihood
from pgm_discrim.rows.matching import Matcher
from pgm_discrim.rows.measurements import training_range
from pgm_discrim.rows.quantities import name_and_unit, quantity_of
from pgm_discrim.rows.spelling import MISSING_TEXTS, identifier, plain, spelling
from pgm_discrim.support.frames import named_frame
from pgm_discrim.support.wording import closest, counted, dropping, listing

_CELLS_TRIED = 1000  # Only this many filled cells at the top of an unused column are looked at to tell what it holds.
_FITTING_SHARE = 0.8  # A misnamed column may have typos too, and a column of comments may have a bare "no".
_SIMILAR_NAME = 0.75  # difflib's ratio from which one name looks like a slip for another, as "smoker" for "smoke".
_PANDAS_GAPS = frozenset({"None", "NA", "N/A", "n/a", "NULL", "null"})  # Likely states that pandas reads as NaN.
_LONG_COLUMN = 50  # With fewer values than this, a state is often absent by chance.


def match_columns(wanted: Sequence[Hashable], columns: Sequence[Hashable]) -> dict[Hashable, int]:
    """Where each wanted name stands among the columns: exactly, or by spelling where just one fits."""
    place_of = {name: j for j, name in enumerate(columns)}
    matches = {name: place_of[name] for name in wanted if name in place_of}
    if len(place_of) < len(columns):
        repeated = [name for name, j in matches.items() if columns.index(name) != j]
        if repeated:
            raise InputError(f"The data has more than one column named {listing(repeated)}. Keep one of each.")
    if len(matches) in (len(wanted), len(columns)):
        return matches

    matches |= _matched_by(_loose_key, wanted, columns, matches)
    # "CRP (mg/L)" is the column of crp. Whether its unit is the model's is checked with its cells.
    matches |= _matched_by(_loose_key_without_unit, wanted, columns, matches)
    return matches


def unmatched_columns(wanted: Sequence[Hashable], table: pd.DataFrame) -> list[int]:
    """The places of the table's columns that are none of the wanted names."""
    matched = set(match_columns(wanted, table.columns.tolist()).values())
    return [j for j in range(table.shape[1]) if j not in matched]


def _matched_by(
    key_of: Callable[[Hashable], Hashable],
    wanted: Sequence[Hashable],
    columns: Sequence[Hashable],
    earlier_matches: Mapping[Hashable, int],
) -> dict[Hashable, int]:
    """Further matches, beyond the earlier ones: where just one absent name and one unused column have the same key."""
    taken = set(earlier_matches.values())
    absent: dict[Hashable, list[Hashable]] = {}
    unused: dict[Hashable, list[int]] = {}
    for name in wanted:
        if name not in earlier_matches:
            absent.setdefault(key_of(name), []).append(name)
    for j, name in enumerate(columns):
        if j not in taken:
            unused.setdefault(key_of(name), []).append(j)

    matches = {}
    for key, names in absent.items():
        places = unused.get(key, [])
        if len(names) == 1 and len(places) == 1:
            matches[names[0]] = places[0]
    return matches


def under_names(data: Any, labels: Mapping[Hashable, str], names: Sequence[Hashable]) -> Any:
    """The table, with each column that bears a variable's label renamed, unless that variable has its own column."""
    frame = named_frame(data) if labels else None
    if frame is None:
        return data
    columns: list[Any] = frame.columns.tolist()
    name_matches = match_columns(names, columns)
    unused = [j for j in range(len(columns)) if j not in name_matches.values()]

    name_of: dict[Hashable, Hashable] = {label: name for name, label in labels.items() if name not in name_matches}
    label_matches = match_columns(list(name_of), [columns[j] for j in unused])
    if not label_matches:
        return data
    for label, k in label_matches.items():
        columns[unused[k]] = name_of[label]
    return frame.set_axis(name_index(columns), axis=1)


def _loose_key(name: Hashable) -> Hashable:
    """A column's spelling, with underscores for spaces and punctuation, as LightGBM and network files rename it."""
    key = spelling(name)
    return identifier(key) if isinstance(key, str) and re.search(r"\w", key) else key


def _loose_key_without_unit(name: Hashable) -> Hashable:
    bare_name, _ = name_and_unit(name)
    return _loose_key(bare_name)


def warn_of_respelled(column_of: Mapping[Hashable, Hashable]) -> None:
    """Say which variables were found in a column of another spelling, apart from a unit or spaces for underscores."""
    respelled = {
        name: column
        for name, column in column_of.items()
        if name != column and name not in (name_and_unit(column)[0], str(column).replace(" ", "_"))
    }
    if respelled:
        warn(f"Read the columns {listing(respelled.values())} as {listing(respelled)}: they differ in spelling only.")


def warn_of_states_read_as_missing(domain: Domain, table: pd.DataFrame, places: Mapping[int, int]) -> None:
    """Warn of a state such as "None" that a long column never has, while it has NaN, as ``pd.read_csv`` leaves it.

    ``places`` has each variable's column.
    """
    if len(table) <= _LONG_COLUMN:
        return
    lost_states = {}
    for i, place in places.items():
        for state in sorted(_PANDAS_GAPS.intersection(domain.states[i])):
            column = table.iloc[:, place]
            if _has_state(column, domain.matchers[i], state):
                return  # pandas would have taken such a state out of every column.
            if _LONG_COLUMN <= column.count() < len(table):
                lost_states[domain.variables[i]] = state

    if lost_states:
        name, state = next(iter(lost_states.items()))
        others = f", like {counted(len(lost_states) - 1, 'other column')}" if len(lost_states) > 1 else ""
        warn(
            f"{name!r} has missing values, and never its state {state!r}{others}. If pandas read that state as "
            "missing, the result is wrong: read the file with read_table."
        )


def _has_state(column: pd.Series[Any], matcher: Matcher, state: Hashable) -> bool:
    """Whether a state is among a column's values or categories, in any spelling."""
    try:
        values = column.astype("category").cat.categories
    except (TypeError, NotImplementedError):  # Cells that cannot be hashed came from no text file.
        return True
    return matcher.code(state) in map(matcher.code, values)


def refuse_lost_findings(
    domain: Domain, table: pd.DataFrame, unused: Sequence[int], absent: Sequence[int], ignored: Collection[Hashable]
) -> None:
    """Refuse an unused column that a user would expect to count.

    Such a column is named after a latent node, or its values fit a variable that has no column of its own.

    Parameters
    ----------
    unused
        The places of the columns that match no variable.
    absent
        The positions of the variables that were looked for in vain.
    ignored
        The names of columns that have another use, such as the weights.
    """
    reading = domain.reading
    if not absent and not reading.latent:
        return
    names = table.columns[list(unused)].tolist()
    passed_over = match_columns([*ignored, *reading.left_out, *reading.columns], names).values()
    latent_at = {k: name for name, k in match_columns(reading.latent, names).items()}

    for k in sorted(set(range(len(names))).difference(passed_over)):
        cells = _filled_cells(table.iloc[:, unused[k]])
        if not cells:
            continue
        if k in latent_at:
            raise InputError(
                f"The data has values for {latent_at[k]!r}, which is latent in the network, so they could not count. "
                f"To use them, set network.latents -= {{{latent_at[k]!r}}}. Otherwise {dropping(names[k])}."
            )
        if _mentioned(names[k], domain.names(absent)) or not _is_bookkeeping(names[k], cells):
            _refuse_if_misnamed(domain, names[k], cells, absent)


def refuse_findings_in_index(domain: Domain, table: pd.DataFrame, absent: Sequence[int]) -> None:
    """Refuse a table whose index holds a variable that has no column. The readers of files number lines and rows."""
    for name in table.index.names:
        if name not in (None, "line", "row") and domain.positions.get(name) in absent:
            raise InputError(
                f"{name!r} is the table's index, where it would not count. To use it, call reset_index(). Otherwise "
                "call reset_index(drop=True)."
            )


def _filled_cells(column: pd.Series[Any]) -> dict[Any, int]:
    """How often each value occurs among a column's first filled cells. Values that cannot be hashed are no findings."""
    try:
        copies = column.dropna().iloc[:_CELLS_TRIED].value_counts(sort=False)
    except (TypeError, NotImplementedError):
        return {}
    return {plain(value): n for value, n in copies.items() if n and str(value).strip() not in MISSING_TEXTS}


def _mentioned(column: Hashable, variables: Sequence[Hashable]) -> list[Hashable]:
    """The variables whose names are among the words of a longer name, as crp is in "CRP (day 1)"."""
    words = re.split(r"[\W_]+", str(column).casefold())
    return [name for name in variables if str(name).casefold() in words and not is_named_like_id(column)]


def _is_bookkeeping(name: Hashable, cells: Mapping[Any, int]) -> bool:
    """Whether a column holds numbers that only name or date the rows. Any binned variable could take those."""
    keys = [spelling(value) for value in cells]
    if any(isinstance(key, str) for key in keys):
        return False
    if is_named_like_id(name) or is_named_like_date(name):
        return True
    return are_row_numbers(np.sort([float(key) for key in keys]), np.array(list(cells.values())))


def _refuse_if_misnamed(domain: Domain, name: Hashable, cells: Mapping[Any, int], absent: Sequence[int]) -> None:
    """Refuse an unused column whose values fit one of the ``absent`` variables; or warn if only its name is like one.

    ``cells`` says how often each of its values occurs.
    """
    absent_names = domain.names(absent)
    alike = closest(name, absent_names, _SIMILAR_NAME)
    suggested_by_name = {*alike, *_mentioned(name, absent_names)}
    n_cells = sum(cells.values())

    candidates = []
    for i, variable in zip(absent, absent_names, strict=True):
        if variable in suggested_by_name:  # Then one fitting value is enough.
            is_candidate = _takes(domain, i, cells, n_cells - 1, in_range=False)
        else:
            is_candidate = _takes(domain, i, cells, (1 - _FITTING_SHARE) * n_cells, in_range=True)
        if is_candidate:
            candidates.append(variable)

    if candidates:
        raise _misnamed(name, candidates)
    if alike:
        warn(f"{alike[0]!r} has no column and counts as missing. {name!r} looks like it, but has other values.")


def _misnamed(name: Hashable, candidates: Sequence[Hashable]) -> InputError:
    """The error for a column whose values fit these variables. It lists the one with the most similar name first."""
    most_similar = closest(name, candidates, 0.0)
    ordered = list(dict.fromkeys([*most_similar, *candidates]))
    have = "has" if len(ordered) == 1 else "have"
    meant = "that" if len(ordered) == 1 else "one of those"
    return InputError(
        f"The column {name!r} is none of the model's variables, but its values fit {listing(ordered)}, which {have} no "
        f"column. If it is {meant}, rename it. If not, {dropping(name)}."
    )


def _takes(domain: Domain, position: int, cells: Mapping[Any, int], max_misfits: float, in_range: bool) -> bool:
    """Whether a variable could take a column's values, but for so many cells; with ``in_range``, inside its range."""
    known_range = training_range(domain, position) if in_range else None
    n_misfits = 0
    for value, copies in cells.items():
        is_outside = False
        if known_range is not None:
            quantity = quantity_of(value)
            is_outside = quantity is not None and not known_range.low <= quantity.number <= known_range.high
        if is_outside or not _is_finding(domain.matchers[position], value):
            n_misfits += copies
            if n_misfits > max_misfits:
                return False
    return True


def _is_finding(matcher: Matcher, value: Any) -> bool:
    """Whether a value is one of a variable's states, or an uncertain finding about them."""
    if isinstance(value, Likelihood):
        return all(_is_finding(matcher, state) for state in value.weights)
    code = matcher.code(value)
    if code >= 0:
        return code != matcher.missing
    if isinstance(value, str) and "|" in value:
        return all(_is_finding(matcher, state) for state in value.split("|"))
    return bool(matcher.spanned(value))
