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
_MAX_COMPONENTS = 24  # Unless there are more classes. Prediction with missing values takes time in proportion.
_CELLS_PER_ROW = 128  # The cliques' cells for one class and component. More did not lower the loss.
_ROOM_FOR_EDGES = 4  # Components are cut until the cliques can have this many times the cells of no edges at all.
_MIN_BINS = 2  # No column is cut down to fewer.
_N_LEARNERS = 4  # In the stack that makes f.
_BYTES_PER_CELL = 48  # Six copies of a clique's cell in each component, and in each class of each learner.


@dataclass(frozen=True)
class SizePlan:
    """How ``max_cells`` is shared out.

    Attributes
    ----------
    n_components
        The most components of g.
    clique_cells
        The most cells of all cliques together, for one class and one component.
    n_bins
        The most bins of each column whose bins are learnt.
    """

    n_components: int
    clique_cells: int
    n_bins: Mapping[int, int]


def plan_size(rows: WeightedRows, wanted_bins: Mapping[int, int], max_cells: int, n_components: int | None) -> SizePlan:
    """Keep within ``max_cells``, first with fewer components unless the user fixed them, and then with fewer bins."""
    sizes = rows.domain.predictors.sizes
    n_classes = rows.n_classes
    n_rows = rows.weights.sum()

    # These count the cells of a model with no edges, for one class and one component.
    unbinned_cells = sum(rows.domain.informative[i] if i in wanted_bins else size for i, size in enumerate(sizes))
    wanted_cells = unbinned_cells + sum(wanted_bins.values())
    min_cells = unbinned_cells + _MIN_BINS * len(wanted_bins)

    if not n_components:
        n_supported = max(n_classes, min(int(n_rows / _ROWS_PER_COMPONENT), _MAX_COMPONENTS))
        n_affordable = max_cells // (n_classes * _ROOM_FOR_EDGES * wanted_cells)
        n_components = max(1, min(n_supported, n_affordable))
    n_components = min(n_components, len(rows), MAX_STATES)

    available_cells = max_cells // (n_classes * n_components)
    if available_cells < min_cells:
        reducible = "components, columns or categories" if n_components > 1 else "columns or categories"
        raise InputError(
            f"The {max_cells:,} cells of {option('max_cells')} are too few for {counted(len(sizes), 'column')}, "
            f"{n_classes:,} classes and {counted(n_components, 'component')}: a model with no edges has "
            f"{min_cells * n_classes * n_components:,} cells. Allow at least that many, or use fewer {reducible}."
        )

    granted_share = min(1.0, (available_cells - min_cells) / max(1, wanted_cells - min_cells))
    n_bins = {i: _MIN_BINS + int(granted_share * (n_wanted - _MIN_BINS)) for i, n_wanted in wanted_bins.items()}
    useful_cells = max(int(_CELLS_PER_ROW * n_rows), _ROOM_FOR_EDGES * wanted_cells)
    return SizePlan(n_components, min(available_cells, useful_cells), n_bins)


def require_room(cells: int, n_classes: int, n_components: int) -> None:
    """Refuse cliques with these cells, for one class and component, if fitting them would pass the memory limit."""
    n_bytes = _BYTES_PER_CELL * cells * (_N_LEARNERS * n_classes + n_components)
    require_memory(n_bytes, f"A model of {cells * n_classes * n_components:,} cells", f"Lower {option('max_cells')}")


@dataclass(frozen=True)
class Recoding:
    """A change of states, which is called on rows. ``new_codes`` maps the old codes of each variable that changed."""

    domain: Domain
    new_codes: Mapping[int, Ints]

    def __call__(self, rows: WeightedRows) -> WeightedRows:
        codes = rows.codes.copy()
        for i, new_codes in self.new_codes.items():
            codes[i] = np.append(new_codes, MISSING)[codes[i]]  # MISSING is -1, so it picks the last entry.
        return WeightedRows(self.domain, codes, rows.weights)


def in_numeric_order(domain: Domain) -> Recoding:
    """The recoding that sorts numeric states as numbers. They are not if they came as text: "10" is before "2"."""
    states = list(domain.states)
    new_codes = {}
    for i in range(domain.n_predictors):
        numbers = levels(domain, i)
        if numbers is None:
            continue
        missing_state = [np.inf] if domain.informative[i] else []  # It stays last.
        order = np.argsort([*numbers, *missing_state], kind="stable")
        states[i] = tuple(domain.states[i][code] for code in order)
        new_codes[i] = np.argsort(order)
    return Recoding(Domain(domain.variables, tuple(states), domain.reading), new_codes)


def merged_bins(table: EncodedTable, wide_bins: Mapping[int, Ints]) -> Recoding:
    """The recoding that gives some columns wider bins. ``wide_bins`` has the one that each fine bin goes into."""
    domain = table.rows.domain
    states = domain.predictors.state_names()
    medians = dict(domain.reading.medians)
    new_codes = {}
    for i, wide_bin in wide_bins.items():
        name = domain.variables[i]
        fine_states: list[Any] = states[name]
        cuts = [fine_states[last].right for last in np.flatnonzero(np.diff(wide_bin))]
        missing_state = fine_states[len(wide_bin) :]  # Empty, unless the column's missing values are informative.
        states[name] = bin_states(cuts) + missing_state
        medians[name] = bin_medians(*table.numbers[name], cuts)
        new_codes[i] = np.append(wide_bin, wide_bin[-1] + 1) if domain.informative[i] else wide_bin
    predictors = StateSpace.of(states, replace(domain.reading, medians=medians))
    return Recoding(Domain.join(predictors, domain.target_name, domain.classes), new_codes)
