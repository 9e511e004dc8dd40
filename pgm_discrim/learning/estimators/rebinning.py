"""From the fine bins that the pilot model sees to the model's own."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.rows.bins import bin_medians
from pgm_discrim.rows.domain import Domain, StateSpace, bin_states
from pgm_discrim.rows.scales import levels
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Ints


@dataclass(frozen=True)
class Recoding:
    """A new domain, and for each variable that changed, the new code of each old one."""

    domain: Domain
    codes: Mapping[int, Ints]

    def __call__(self, rows: WeightedRows) -> WeightedRows:
        codes = rows.codes.copy()
        for i, new in self.codes.items():
            codes[i] = np.append(new, MISSING)[codes[i]]
        return WeightedRows(self.domain, codes, rows.weights)


def in_numeric_order(domain: Domain) -> Recoding:
    """Counts sorted as numbers, which they are not if they came as text: "10" is before "2"."""
    orders = {
        i: np.argsort([*own, *[np.inf] * domain.informative[i]], kind="stable")
        for i in range(domain.n_predictors)
        if (own := levels(domain, i)) is not None
    }
    states = tuple(tuple(own[k] for k in orders[i]) if i in orders else own for i, own in enumerate(domain.states))
    return Recoding(Domain(domain.variables, states, domain.reading), {i: np.argsort(own) for i, own in orders.items()})


def merged_bins(table: EncodedTable, places: Mapping[int, Ints]) -> Recoding:
    """Wider bins for some columns. ``places`` has, for each of their fine bins, the bin that it goes into."""
    old, codes = table.rows.domain, {}
    states, medians = old.predictors.state_names(), dict(old.reading.medians)
    for i, own in places.items():
        name = old.variables[i]
        fine: list[Any] = states[name]
        cuts = [fine[last].right for last in np.flatnonzero(np.diff(own))]
        states[name], medians[name] = bin_states(cuts) + fine[len(own) :], bin_medians(*table.numbers[name], cuts)
        codes[i] = np.append(own, own[-1] + 1) if old.informative[i] else own
    space = StateSpace.of(states, replace(old.reading, medians=medians))
    return Recoding(Domain.join(space, old.target_name, old.classes), codes)
