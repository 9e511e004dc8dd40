"""The rows on which two classifiers are compared: a user's table, or the classifiers' own."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgm_discrim.audit.compare.shared_numbers import SharedNumber, rebinned
from pgm_discrim.audit.compare.sides import Shared, Side, is_binned
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import distinct
from pgm_discrim.errors import InputError, warn
from pgm_discrim.fitting.population import Population, own_rows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.columns import match_columns
from pgm_discrim.rows.encoding import Encoder, OnUnknown, Rows, read_label_codes
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Codes, Floats, Mask
from pgm_discrim.support.wording import counted, listing

_MOST_DRAWS = 2**16
"""The size of the sample for a small model. More draws would give smaller standard errors, and take longer."""
_FEWEST_DRAWS = 2**13
"""The size below which the sample never falls, however large the model."""
_WORK = 2**24
"""The budget for variables times draws, which gives a large model fewer draws."""
_MOST_LISTED = 2**18
"""A model with no more rows than this is averaged over exactly. The docstring of ``compare`` gives the number."""


@dataclass(frozen=True)
class ComparedRows:
    """Rows in the shared domain's codes, and their description in words.

    A user's rows also have their pandas ``index``, and ``labels`` if they have a column for the class.
    """

    population: Population
    description: str
    index: Any = None
    labels: Codes | None = None

    def where(self, is_kept: Mask, description: str) -> ComparedRows:
        """Some of the rows, with shares that sum to 1."""
        rows = self.population.where(is_kept)
        return ComparedRows(
            replace(rows, shares=rows.shares / rows.shares.sum()),
            description,
            None if self.index is None else self.index[is_kept],
            None if self.labels is None else self.labels[is_kept],
        )


def rows_of_data(
    first: Side, second: Side, shared: Shared, data: Any, on_unknown: OnUnknown, notes: list[str]
) -> ComparedRows:
    """A user's table, in which each classifier reads the columns and the states that it knows."""
    variables = shared.domain.variables
    first_data = data
    second_data = data
    if shared.twins:
        frame = first.scorer.rows(data, on_unknown, variables).frame
        first_data, second_data = _without_foreign_states(first, second, list(shared.twins), frame)

    first_rows = first.scorer.rows(first_data, on_unknown, variables)
    second_rows = second.scorer.rows(second_data, on_unknown, variables)
    codes = np.maximum(first.to_shared(first_rows.codes("nearest")), second.to_shared(second_rows.codes("nearest")))
    n_rows = codes.shape[1]
    labels = _labels(first, second, first_rows.frame, on_unknown, notes)
    description = f"the {counted(n_rows, 'row')} of the data"
    numbers = _raw_numbers([(first, first_rows), (second, second_rows)], shared, codes)
    return ComparedRows(
        Population(codes, np.ones(n_rows), numbers=numbers), description, first_rows.frame.index, labels
    )


def _raw_numbers(tables: list[tuple[Side, Rows]], shared: Shared, codes: Codes) -> dict[int, Floats]:
    """By shared place, the raw numbers that either classifier uses. A mark for a missing value, as -999, is none."""
    numbers: dict[int, Floats] = {}
    for side, rows in tables:
        for name in filter(side.domain.predictors.has, side.domain.reading.numbers):
            position = side.domain.positions[name]
            is_in_bin = np.isin(side.own_codes(position, codes), list(side.domain.matchers[position].intervals))
            place = shared.domain.positions[name]
            numbers[place] = np.where(is_in_bin, rows.numbers(position), numbers.get(place, np.nan))
    return numbers


def _without_foreign_states(first: Side, second: Side, disputed: list[Hashable], frame: Any) -> list[Any]:
    """The table for each classifier, without the cells that only the other knows. Its translations fill those in."""
    is_known = []
    for side in (first, second):
        rows = Encoder(side.domain).rows(frame, on_unknown="missing", quiet=True)
        is_known.append(rows.codes("nearest")[list(side.domain.scope(disputed))] >= 0)

    places = match_columns(disputed, frame.columns.tolist())
    tables = []
    for known_here, known_there in (is_known, is_known[::-1]):
        table = frame.copy(deep=False)
        for name, is_foreign in zip(disputed, known_there & ~known_here, strict=True):
            if is_foreign.any():
                table.isetitem(places[name], frame.iloc[:, places[name]].astype(object).mask(is_foreign).array)
        tables.append(table)
    return tables


def _labels(first: Side, second: Side, frame: Any, on_unknown: OnUnknown, notes: list[str]) -> Codes | None:
    """Each row's class, from a column that has the name of either classifier's; or None if they have no log-loss."""
    places = match_columns([first.domain.target_name], frame.columns.tolist())
    places = places or match_columns([second.domain.target_name], frame.columns.tolist())
    if not places or first.domain.reading.is_margin or second.domain.reading.is_margin:
        return None
    try:
        return read_label_codes(frame.iloc[:, next(iter(places.values()))], first.domain, on_unknown)
    except InputError as error:
        notes.append(f"The log-loss is left out, since the labels could not be read. {error}")
        return None


def rows_of_models(
    first: Side, second: Side, shared: Shared, numbers: list[SharedNumber], rng: np.random.Generator
) -> ComparedRows:
    """The rows to compare on when there is no data."""
    settled = [number.name for number in numbers if number.is_binned_by_all]
    disputed = [name for name in shared.twins if name not in settled]
    untranslated = [name for name in disputed if is_binned(first, name) or is_binned(second, name)]
    if untranslated or (disputed and not (first.models and second.models)):
        raise InputError(
            f"The two have other states or bins for {listing(untranslated or disputed)}, so the rows of one mean "
            "nothing to the other. Pass rows as data=, which each then reads in its own way."
        )
    domain = shared.domain
    n_variables = len(domain) - len(shared.twins)
    n_draws = int(np.clip(_WORK // len(domain), _FEWEST_DRAWS, _MOST_DRAWS))
    modelled = [side for side in (first, second) if side.models]
    # A variable that no row has could never make the two disagree.
    covering = [side for side in modelled if len(side.domain) == n_variables]
    if numbers and not covering and len(modelled) != 1:
        raise InputError(
            f"The raw numbers of {listing(number.name for number in numbers)} matter, and neither classifier says how "
            "they are spread among all the variables. Pass rows as data=."
        )
    if not modelled:
        uniform = Distribution(CodedFunction(domain, ()))
        return ComparedRows(own_rows(uniform, n_draws, _MOST_LISTED, rng), "all rows, counted alike")

    if not covering and len(modelled) == 2:
        description = f"{n_draws:,} draws from the first classifier, completed by the second"
        return ComparedRows(_rows_of_both(first, second, n_draws, rng), description)

    source = (covering or modelled)[0]
    rows = _rows_of_one(source, numbers, n_draws, rng)
    other = second if source is first else first
    if not other.models:
        absent = [i for i in sorted(other.variables) if rows.codes[i, 0] < 0]
        if absent:
            raise InputError(
                f"The function needs {listing(domain.names(absent))}, which the model lacks. Pass rows as data=."
            )
    ordinal = "first" if source is first else "second"
    description = f"the {ordinal} classifier's own rows"
    if math.isfinite(rows.n_draws):
        description += f", by {rows.n_draws:,} draws"
    return ComparedRows(rows, description)


def _rows_of_one(side: Side, numbers: list[SharedNumber], n_draws: int, rng: np.random.Generator) -> Population:
    """One classifier's own rows. In an average of models, each model gives an equal part."""
    draws_per_model = math.ceil(n_draws / len(side.models))
    most_listed = _MOST_LISTED // len(side.models)
    positions = {number.place: side.domain.positions[number.name] for number in numbers if side in number.readers}
    parts = [own_rows(model, draws_per_model, most_listed, rng, numbered=positions.values()) for model in side.models]
    codes = side.to_shared(np.hstack([part.codes for part in parts]))
    shares = np.concatenate([part.shares for part in parts])
    columns = {number.place: np.full(len(shares), np.nan) for number in numbers}
    for place, position in positions.items():
        columns[place] = np.concatenate([part.numbers[position] for part in parts])
    return rebinned(Population(codes, shares, sum(part.n_draws for part in parts), columns), numbers)


def _rows_of_both(first: Side, second: Side, n_draws: int, rng: np.random.Generator) -> Population:
    """Draws from the first classifier, to which the second adds its other variables, given the rest and the class."""
    draws_per_model = math.ceil(n_draws / len(first.models))
    drawn = np.hstack([model.sample(draws_per_model, rng) for model in first.models])[:, :n_draws]
    codes = second.completed(first.to_shared(drawn), rng)
    codes[-1] = MISSING  # A population has no labels.
    distinct_codes, copies = distinct(codes)
    return Population(distinct_codes, np.bincount(copies) / n_draws, n_draws)


def scorable_rows(compared: ComparedRows, first: Side, second: Side, notes: list[str]) -> ComparedRows:
    """Leave out the rows with a missing value that a function would need. The warning is also added to ``notes``."""
    rows = compared.population
    needed = sorted(i for side in (first, second) if not side.models for i in side.variables)
    is_complete = rows.codes[needed].min(axis=0, initial=0) >= 0
    if is_complete.all():
        return compared

    problem = f"A function cannot sum missing values out, and {(~is_complete).sum():,} rows lack some of its variables"
    way_out = "To use them, make it a model with fit_fixed_discrimination."
    if not is_complete.any():
        raise InputError(f"{problem}. {way_out}")
    note = f"{problem}, so they are left out. {way_out}"
    warn(note)
    notes.append(note)
    return compared.where(is_complete, f"the data's other {counted(int(is_complete.sum()), 'row')}")


def allowed_rows(compared: ComparedRows, first: Side, notes: list[str]) -> tuple[ComparedRows, Floats]:
    """The rows on which the first classifier allows some class, with shares that sum to 1, and its scores for them.

    If any rows are left out, a sentence that says so is added to ``notes``.
    """
    rows = compared.population
    scores = first.scores(rows)
    is_allowed = scores.max(axis=0) > -np.inf
    if not is_allowed.any():
        raise InputError("There is no row to compare on that the first classifier allows. Pass some as data=.")
    if not is_allowed.all():
        n_ruled_out = int((~is_allowed).sum())
        notes.append(f"The first rules out every class for {counted(n_ruled_out, 'row')}, which do not count.")

    return compared.where(is_allowed, compared.description), scores[:, is_allowed]
