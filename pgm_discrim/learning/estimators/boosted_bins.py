"""The boosted model's bins: their share of ``max_cells``, and how they are made from the pilot model's finer ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgm_discrim.errors import InputError
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.raw_table.encoding import EncodedTable
from pgm_discrim.rows.bins import bin_medians
from pgm_discrim.rows.domain import MAX_STATES, Domain, StateSpace, bin_states
from pgm_discrim.rows.scales import levels
from pgm_discrim.rows.spelling import MISSING
from pgm_discrim.support.arrays import Ints
from pgm_discrim.support.limits import require_memory
from pgm_discrim.support.wording import counted, option

_ROWS_PER_COMPONENT = 25  # Smaller clusters than this on average did worse.
_MOST_COMPONENTS = 24  # Unless there are more classes. Prediction with missing values takes time in proportion.
_CELLS_PER_ROW = 128  # The cliques' cells for one class and component. More did not lower the loss.
_ROOM_FOR_EDGES = 4  # Components are cut until the cliques can have this many times the cells of no edges at all.
_BYTES_PER_CELL = 48  # Six copies of a clique's cell in each component, and in each class of each of the four learners.


@dataclass(frozen=True)
class SizePlan:
    """The most components; the cliques' cells for one class and component; and the bins of each column to rebin."""

    n_components: int
    clique_cells: int
    n_bins: Mapping[int, int]


def plan_size(rows: WeightedRows, wanted_bins: Mapping[int, int], max_cells: int, n_components: int | None) -> SizePlan:
    """Keep within ``max_cells``, first with fewer components unless the user fixed them, and then with fewer bins."""
    sizes, n_classes, n_rows = rows.domain.predictors.sizes, rows.n_classes, rows.weights.sum()
    fixed = sum(rows.domain.informative[i] if i in wanted_bins else size for i, size in enumerate(sizes))
    no_edges = fixed + sum(wanted_bins.values())
    usual = max(n_classes, min(int(n_rows / _ROWS_PER_COMPONENT), _MOST_COMPONENTS))
    n_components = n_components or max(1, min(usual, max_cells // (n_classes * _ROOM_FOR_EDGES * no_edges)))
    n_components = min(n_components, len(rows), MAX_STATES)
    room, least = max_cells // (n_classes * n_components), fixed + 2 * len(wanted_bins)
    if room < least:
        raise InputError(
            f"The {max_cells:,} cells of {option('max_cells')} are too few for "
            f"{counted(len(sizes), 'column')}, "
            f"{n_classes:,} classes and {counted(n_components, 'component')}: a model with no edges has "
            f"{least * n_classes * n_components:,} cells. Allow at least that many, or use fewer "
            f"{'components, ' * (n_components > 1)}columns or categories."
        )
    share = min(1.0, (room - least) / max(1, no_edges - least))
    cells = min(room, max(int(_CELLS_PER_ROW * n_rows), _ROOM_FOR_EDGES * no_edges))
    return SizePlan(n_components, cells, {i: 2 + int(share * (n - 2)) for i, n in wanted_bins.items()})


def require_room(cells: int, n_classes: int, n_components: int) -> None:
    """Refuse cliques with these cells, for one class and component, if fitting them would pass the memory limit."""
    what = f"A model of {cells * n_classes * n_components:,} cells"
    require_memory(_BYTES_PER_CELL * cells * (4 * n_classes + n_components), what, f"Lower {option('max_cells')}")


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
