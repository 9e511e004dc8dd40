"""What each raw number adds to its bin, as the plain data that the three formats write out."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgm_discrim.core.table import Table, arranged
from pgm_discrim.exports.formulas import Formula, Support, formula_of
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.number_terms import CurveTerm, DensityTerm
from pgm_discrim.rows.raw_numbers import PlacedTerm
from pgm_discrim.support.arrays import Floats, Ints, Mask, Scope


class RawTerm(NamedTuple):
    """A table that each row fills in from its number: the ``formulas`` there, less the ``offsets`` of its bin.

    A row without the number has zeros. So has one whose densities cannot be compared: one of them is infinite, or all
    are under ``LOST_PEAK`` although the number is within a support, as an infinity may be.

    Attributes
    ----------
    variable
        The number's position.
    scope
        The table's variables, with the class as one like the others. A term without parents is given the class.
    columns
        The column for each cell of the table.
    formulas
        Their columns in turn are the term's.
    offsets
        Shaped (bins, columns), and finite.
    has_mass
        For densities, whether each bin has any mass in each column; and None for a curve. A column without mass in the
        row's bin is left to the model's tables: it gets zero, and is not compared.
    """

    variable: int
    scope: Scope
    columns: Ints
    formulas: list[Formula]
    offsets: Floats
    has_mass: Mask | None

    @property
    def supports(self) -> list[Support]:
        """The different supports of its densities."""
        return list(dict.fromkeys(formula.support for formula in self.formulas if formula.support))

    def offset_table(self, domain: Domain) -> Table:
        """Minus the offsets, as a table over the number's states and the term's scope."""
        by_state = np.zeros((domain.sizes[self.variable], *self.columns.shape))  # A state may be for a missing value.
        by_state[: len(self.offsets)] = -self.offsets[:, self.columns]
        axes = (self.variable, *self.scope)
        predictors = tuple(sorted(set(axes) - {domain.target}))
        return Table(predictors, arranged(by_state, axes, (*predictors, domain.target)))


def raw_terms(domain: Domain, whole: Domain) -> list[RawTerm]:
    """The terms of a domain's predictors, by positions in ``whole``, which may also have hidden variables."""
    terms = []
    for name in filter(domain.reading.numbers.__contains__, domain.predictors.variables):
        term = domain.reading.numbers[name]
        if isinstance(term, CurveTerm):
            formulas = [Formula(term.curve)]
        else:
            assert isinstance(term, DensityTerm)
            formulas = [formula_of(density, name) for density in term.densities]

        placed = PlacedTerm(whole, whole.positions[name], term)
        has_class = whole.target_name in term.parents or not term.parents
        scope = (*placed.scope, whole.target) if has_class else placed.scope
        columns = np.broadcast_to(placed.columns, whole.shape(scope)) if has_class else placed.columns[..., 0]
        has_mass = term.bin_logs > -np.inf if isinstance(term, DensityTerm) else None
        offsets = np.where(term.bin_logs > -np.inf, term.bin_logs, 0.0)
        terms.append(RawTerm(whole.positions[name], scope, columns, formulas, offsets, has_mass))
    return terms
