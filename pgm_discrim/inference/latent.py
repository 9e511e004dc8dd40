"""A network whose hidden nodes stay in its tables: for its arcs, for numbers that depend on them, or to save room."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import cached_property

from pgm_discrim.core.coded_function import CodedFunction
from pgm_discrim.core.table import Table
from pgm_discrim.errors import InputError
from pgm_discrim.inference.distribution import Distribution
from pgm_discrim.inference.summation import reaching_class, sum_out
from pgm_discrim.rows.domain import Domain, StateSpace
from pgm_discrim.rows.encoding import Encoder
from pgm_discrim.rows.number_terms import NumberTerm
from pgm_discrim.rows.reading import Reading
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing

WAY_OUT = (
    "Prediction, Diagnosis, explain and value_of_information do not sum the hidden nodes out. For this call, use "
    "MarkovClassifier.from_pgmpy with them among its predictors="
)


class LatentDistribution(Distribution):
    """The distribution ``whole``, whose last ``n_hidden`` predictors are missing in every row, and in no answer.

    Unlike a mixture's hidden variable, they may share tables with the class. So ``function`` and ``g`` have to sum them
    out, and may raise ``TooLargeError``. There is no ``function`` if a raw number bears on the class through them.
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
        if reading.numbers:
            reading = replace(reading, hidden=dict(zip(self.hidden.variables, self.hidden.states, strict=True)))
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
        linked_names = self._whole_domain.names(linked_hidden)
        numbers = terms_of_function(self.domain.reading.numbers, self.hidden.variables, linked_names)
        domain = self.domain.knowing(numbers=numbers, hidden={})

        summed = sum_out(linked_tables, linked_hidden, self._whole_domain, WAY_OUT)
        class_tables = tuple(table for table in summed if table.has_class)
        return replace(self.whole.function, domain=domain, tables=class_tables)

    @cached_property
    def g(self) -> tuple[Table, ...]:  # type: ignore[override]
        """The tables without the class that are left once all hidden nodes are summed out."""
        hidden = range(self.domain.n_predictors, self._whole_domain.n_predictors)
        summed = sum_out(self.tables, hidden, self._whole_domain, WAY_OUT)
        return tuple(table for table in summed if not table.has_class)

    def shifted(self, shift: Floats) -> Distribution:
        n_hidden = len(self._whole_domain) - len(self.domain)
        return LatentDistribution(self.whole.shifted(shift), n_hidden)


def terms_of_function(
    numbers: Mapping[Hashable, NumberTerm], hidden: Collection[Hashable], linked: Collection[Hashable]
) -> dict[Hashable, NumberTerm]:
    """The numbers' terms that f keeps once the ``hidden`` nodes are summed out.

    A term on a hidden node that is ``linked`` to the class is refused. One on other hidden nodes cancels in f.
    """
    for name, term in numbers.items():
        linked_parents = [parent for parent in term.parents if parent in linked]
        if linked_parents:
            raise InputError(
                f"The numbers of {name!r} bear on the class through {listing(linked_parents)}, which is hidden, so the "
                "log-odds are no sum of tables and curves. Predict with MarkovClassifier.from_pgmpy. For f, list the "
                f"hidden nodes among the predictors=, or leave {name!r} out of them."
            )
    return {name: term for name, term in numbers.items() if not any(parent in hidden for parent in term.parents)}
