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
from pgm_discrim.support.wording import closest, dropping, listing

_CELLS_TRIED = 1000  # The first so many filled cells of an unused column show what it holds.
_FITTING_SHARE = 0.8  # A misnamed column may have typos too, and a column of comments may have a bare "no".
_SIMILAR_NAME = 0.75  # difflib's ratio from which one name looks like a slip for another, as "smoker" for "smoke".


def match_columns(wanted: Sequence[Hashable], columns: Sequence[Hashable]) -> dict[Hashable, int]:
    """Where each wanted name stands among the columns: exactly, or by spelling where just one fits."""
    where = {name: j for j, name in enumerate(columns)}
    found = {name: where[name] for name in wanted if name in where}
    if len(where) < len(columns):
        repeated = [name for name, j in found.items() if columns.index(name) != j]
        if repeated:
            raise InputError(f"The data has more than one column named {listing(repeated)}. Keep one of each.")
    if len(found) in (len(wanted), len(columns)):
        return found
    found |= _matched_by(_loosely, wanted, columns, found)
    # "CRP (mg/L)" is the column of crp. Whether its unit is the model's is checked with its cells.
    return found | _matched_by(lambda name: _loosely(name_and_unit(name)[0]), wanted, columns, found)


def unmatched_columns(wanted: Sequence[Hashable], table: pd.DataFrame) -> list[int]:
    """The places of the table's columns that are none of the wanted names."""
    matched = set(match_columns(wanted, table.columns.tolist()).values())
    return [j for j in range(table.shape[1]) if j not in matched]


def _matched_by(
    key_of: Callable[[Hashable], Hashable],
    wanted: Sequence[Hashable],
    columns: Sequence[Hashable],
    found: Mapping[Hashable, int],
) -> dict[Hashable, int]:
    """More matches than those ``found``: where just one absent name and one unused column have the same key."""
    taken = set(found.values())
    absent: dict[Hashable, list[Hashable]] = {}
    unused: dict[Hashable, list[int]] = {}
    for name in wanted:
        if name not in found:
            absent.setdefault(key_of(name), []).append(name)
    for j, name in enumerate(columns):
        if j not in taken:
            unused.setdefault(key_of(name), []).append(j)
    return {names[0]: unused[key][0] for key, names in absent.items() if len(names) == len(unused.get(key, ())) == 1}


def under_names(data: Any, labels: Mapping[Hashable, str], names: Sequence[Hashable]) -> Any:
    """The table, with each column that bears a variable's label renamed, unless that variable has its own column."""
    if not labels or (frame := named_frame(data)) is None:
        return data
    columns: list[Any] = frame.columns.tolist()
    own = match_columns(names, columns)
    owners: dict[Hashable, Hashable] = {label: name for name, label in labels.items() if name not in own}
    free = [j for j in range(len(columns)) if j not in own.values()]
    found = match_columns(list(owners), [columns[j] for j in free])
    for label, k in found.items():
        columns[free[k]] = owners[label]
    return frame.set_axis(name_index(columns), axis=1) if found else data


def _loosely(name: Hashable) -> Hashable:
    """A column's spelling, with underscores for spaces and punctuation, as LightGBM and network files rename it."""
    key = spelling(name)
    return identifier(key) if isinstance(key, str) and re.search(r"\w", key) else key


def warn_of_respelled(column_of: Mapping[Hashable, Hashable]) -> None:
    """Say which variables were found in a column of another spelling, apart from a unit or spaces for underscores."""
    respelled = {
        name: column
        for name, column in column_of.items()
        if name not in (column, name_and_unit(column)[0], str(column).replace(" ", "_"))
    }
    if respelled:
        warn(f"Read the columns {listing(respelled.values())} as {listing(respelled)}: they differ in spelling only.")


def refuse_lost_findings(
    domain: Domain, table: pd.DataFrame, unused: Sequence[int], absent: Sequence[int], ignored: Collection[Hashable]
) -> None:
    """Refuse an unused column that a user would expect to count.

    That is one for a latent node, or one whose values fit a variable that has no column of its own.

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
    known = match_columns([*ignored, *reading.left_out, *reading.columns], names).values()
    latent_at = {k: name for name, k in match_columns(reading.latent, names).items()}
    for k in sorted(set(range(len(names))).difference(known)):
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
    alike = closest(name, domain.names(absent), _SIMILAR_NAME)
    named = {*alike, *_mentioned(name, domain.names(absent))}
    n_cells = sum(cells.values())
    takers = []
    for i in absent:
        # With a name like the variable's, one fitting value is enough.
        most_misfits = n_cells - 1 if domain.variables[i] in named else (1 - _FITTING_SHARE) * n_cells
        if _takes(domain, i, cells, most_misfits, in_range=domain.variables[i] not in named):
            takers.append(domain.variables[i])
    if takers:
        takers = list(dict.fromkeys([*closest(name, takers, 0.0), *takers]))
        which = "which has" if len(takers) == 1 else "which have"
        raise InputError(
            f"The column {name!r} is none of the model's variables, but its values fit {listing(takers)}, {which} no "
            f"column. If it is {'that' if len(takers) == 1 else 'one of those'}, rename it. If not, {dropping(name)}."
        )
    if alike:
        warn(f"{alike[0]!r} has no column and counts as missing. {name!r} looks like it, but has other values.")


def _takes(domain: Domain, position: int, cells: Mapping[Any, int], most_misfits: float, in_range: bool) -> bool:
    """Whether a variable could take a column's values, but for so many cells; with ``in_range``, inside its range."""
    known = training_range(domain, position) if in_range else None
    n_misfits = 0
    for value, copies in cells.items():
        quantity = None if known is None else quantity_of(value)
        is_outside = known is not None and quantity is not None and not known.low <= quantity.number <= known.high
        if is_outside or not _is_finding(domain.matchers[position], value):
            n_misfits += copies
            if n_misfits > most_misfits:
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
