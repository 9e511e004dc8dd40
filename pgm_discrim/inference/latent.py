"""A network whose hidden nodes stay in its tables, to keep its arcs or because summing them out takes too much room."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.table import Table
from pgm_discrim.inference.distribution import Distribution
from pgm_discrim.inference.summation import reaching_class, sum_out
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import Encoder
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arrays import Floats

WAY_OUT = (
    "Prediction, Diagnosis, explain and value_of_information do not sum the hidden nodes out. For this call, use "
    "MarkovClassifier.from_pgmpy with them among its predictors="
)


class LatentDistribution(Distribution):
    """The distribution ``whole``, whose last ``n_hidden`` predictors are missing in every row, and in no answer.

    Unlike a mixture's hidden variable, they may share tables with the class. So ``function`` and ``g`` have to sum them
    out, and may raise ``TooLargeError``.
    """

    def __init__(self, whole: Distribution, n_hidden: int) -> None:
        self._whole = whole
        self._whole_domain = whole.domain
        self.tables = whole.tables
        self.centered = False

        n_visible = whole.domain.n_predictors - n_hidden
        self.hidden: StateSpace = StateSpace.of(whole.domain.state_names(range(n_visible, n_visible + n_hidden)))

        reading = whole.domain.reading
        reading |= Reading(latent=tuple(name for name in self.hidden.variables if name not in reading.left_out))
        visible = StateSpace.of(whole.domain.state_names(range(n_visible)), reading)
        self.domain = Domain.join(visible, whole.domain.target_name, whole.domain.classes)

    @property
    def is_mixture(self) -> bool:
        return False

    @property
    def has_function(self) -> bool:
        return False

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.domain)

    @cached_property
    def function(self) -> CodedFunction:  # type: ignore[override]
        """f, with the hidden nodes summed out of the tables that they link to the class."""
        hidden = range(self.domain.n_predictors, self._whole_domain.n_predictors)
        linked_tables, linked_hidden = reaching_class(self.tables, hidden)
        summed = sum_out(linked_tables, linked_hidden, self._whole_domain, WAY_OUT)
        class_tables = tuple(table for table in summed if table.has_class)
        return replace(self.whole.function, domain=self.domain, tables=class_tables)

    @cached_property
    def g(self) -> tuple[Table, ...]:  # type: ignore[override]
        """The tables without the class that are left once all hidden nodes are summed out."""
        hidden = range(self.domain.n_predictors, self._whole_domain.n_predictors)
        summed = sum_out(self.tables, hidden, self._whole_domain, WAY_OUT)
        return tuple(table for table in summed if not table.has_class)

    def shifted(self, shift: Floats) -> Distribution:
        n_hidden = len(self._whole_domain) - len(self.domain)
        return LatentDistribution(self.whole.shifted(shift), n_hidden)
