"""A number's curve or densities from JSON, in saved models and in the network files that can hold them."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from pgm_discrim.errors import InputError
from pgm_discrim.io.models.json_values import decode
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.number_terms import CurveTerm, Density, DensityTerm, NumberTerm

_MOST_POWERS = 10  # So that the largest number's highest power is finite.


class SavedNumber(Struct):
    """What ``number_fields`` wrote."""

    variable: Any
    parents: list[Any]
    parent_states: list[list[Any]]
    bin_logs: list[int | float | Literal["-inf"]]
    knots: list[int | float] = []
    coefficients: list[int | float] = []
    densities: list[tuple[str, dict[str, int | float]]] = []

    def build(self) -> tuple[Hashable, NumberTerm]:
        """The variable's name, and its term."""
        variable = decode(self.variable)
        parents = tuple(map(decode, self.parents))
        parent_states = tuple(tuple(map(decode, states)) for states in self.parent_states)
        n_columns = math.prod(map(len, parent_states))
        if len(parents) != len(parent_states) or not self.bin_logs or not n_columns or len(self.bin_logs) % n_columns:
            raise InputError(f"expected a value for each bin of {variable!r} and each state of its parents")
        bin_logs = np.array(self.bin_logs, dtype=np.float64).reshape(-1, n_columns)
        if self.densities:
            return variable, DensityTerm(parents, parent_states, bin_logs, self._densities(n_columns))
        return variable, CurveTerm(parents, parent_states, bin_logs, self._curve(n_columns))

    def _curve(self, n_columns: int) -> Curve:
        knots = np.array(self.knots, dtype=np.float64)
        n_per_power = (len(knots) - 1) * n_columns
        has_right_size = n_per_power > 0 and len(self.coefficients) % n_per_power == 0
        if not has_right_size or not 0 < len(self.coefficients) <= _MOST_POWERS * n_per_power:
            raise InputError("expected a curve's coefficients for each piece and each class")
        if (np.diff(knots) <= 0).any():
            raise InputError("expected a curve's knots to rise")
        return Curve(knots, np.array(self.coefficients, dtype=np.float64).reshape(-1, len(knots) - 1, n_columns))

    def _densities(self, n_columns: int) -> tuple[Density, ...]:
        from scipy import stats

        if len(self.densities) != n_columns:
            raise InputError("expected a density for each state of the parents")
        densities = tuple(Density(family, dict(parameters)) for family, parameters in self.densities)
        for density in densities:
            # Only a distribution may be called, and no other of SciPy's functions that a file might name.
            if not isinstance(getattr(stats, density.family, None), stats.rv_continuous):
                raise InputError(f"{density.family!r} is no continuous distribution of scipy.stats")
            try:
                is_valid = not np.isnan(density.frozen().support()).any()
            except TypeError:
                is_valid = False
            if not is_valid:
                raise InputError(f"{density.family} does not take the parameters {density.parameters}")
        return densities
