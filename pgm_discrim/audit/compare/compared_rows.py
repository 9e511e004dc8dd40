"""The rows on which two classifiers are compared: a user's table, or the classifiers' own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgm_discrim.audit.compare.sides import Side
from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.lookup import distinct, select
from pgm_discrim.errors import InputError, warn
from pgm_discrim.fitting.population import Population, own_rows
from pgm_discrim.inference import Distribution
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.encoding import OnUnknown
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Floats, Mask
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
    """Rows in the shared domain's codes, their description in words, and their pandas index if they are a user's."""

    population: Population
    description: str
    index: Any = None

    def index_where(self, is_kept: Mask) -> Any:
        """The index of some of the rows, or None if they have no index."""
        return None if self.index is None else self.index[is_kept]


def rows_of_data(first: Side, second: Side, domain: Domain, data: Any, on_unknown: OnUnknown) -> ComparedRows:
    """A user's table, in which each classifier reads the columns that it knows."""
    first_rows = first.scorer.rows(data, on_unknown, domain.variables)
    second_rows = second.scorer.rows(data, on_unknown, domain.variables)
    codes = np.maximum(first.to_shared(first_rows.codes("nearest")), second.to_shared(second_rows.codes("nearest")))
    n_rows = codes.shape[1]
    description = f"the {counted(n_rows, 'row')} of the data"
    return ComparedRows(Population(codes, np.ones(n_rows)), description, first_rows.frame.index)


def rows_of_models(first: Side, second: Side, domain: Domain, rng: np.random.Generator) -> ComparedRows:
    """The rows to compare on when there is no data."""
    n_draws = int(np.clip(_WORK // len(domain), _FEWEST_DRAWS, _MOST_DRAWS))
    modelled = [side for side in (first, second) if side.models]
    if not modelled:
        uniform = Distribution(CodedFunction(domain, ()))
        return ComparedRows(own_rows(uniform, n_draws, _MOST_LISTED, rng), "all rows, counted alike")

    # A variable that no row has could never make the two disagree.
    covering = [side for side in modelled if len(side.domain) == len(domain)]
    if not covering and len(modelled) == 2:
        description = f"{n_draws:,} draws from the first classifier, completed by the second"
        return ComparedRows(_rows_of_both(first, second, n_draws, rng), description)

    source = (covering or modelled)[0]
    rows = _rows_of_one(source, n_draws, rng)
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


def _rows_of_one(side: Side, n_draws: int, rng: np.random.Generator) -> Population:
    """One classifier's own rows. In an average of models, each model gives an equal part."""
    draws_per_model = math.ceil(n_draws / len(side.models))
    most_listed = _MOST_LISTED // len(side.models)
    parts = [own_rows(model, draws_per_model, most_listed, rng) for model in side.models]
    codes = side.to_shared(np.hstack([part.codes for part in parts]))
    shares = np.concatenate([part.shares for part in parts])
    return Population(codes, shares, sum(part.n_draws for part in parts))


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
    kept = Population(select(rows.codes, is_complete), rows.shares[is_complete])
    return ComparedRows(kept, f"the data's other {counted(len(kept), 'row')}", compared.index_where(is_complete))


def allowed_rows(compared: ComparedRows, first: Side, notes: list[str]) -> tuple[ComparedRows, Floats]:
    """The rows on which the first classifier allows some class, with shares that sum to 1, and its scores for them.

    If any rows are left out, a sentence that says so is added to ``notes``.
    """
    rows = compared.population
    scores = first.scores(rows.codes)
    is_allowed = scores.max(axis=0) > -np.inf
    if not is_allowed.any():
        raise InputError("There is no row to compare on that the first classifier allows. Pass some as data=.")
    if not is_allowed.all():
        n_ruled_out = int((~is_allowed).sum())
        notes.append(f"The first rules out every class for {counted(n_ruled_out, 'row')}, which do not count.")

    shares = rows.shares[is_allowed]
    kept = Population(select(rows.codes, is_allowed), shares / shares.sum(), rows.n_draws)
    return ComparedRows(kept, compared.description, compared.index_where(is_allowed)), scores[:, is_allowed]
