"""Which nodes are faults and which are tests, and what tests cost: a user's arguments and a file's marks, checked."""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import pandas as pd

from pgm_discrim.diagnosis.costs import decisions_and_losses, errors_by_fault, has_prices, read_prices
from pgm_discrim.errors import InputError, InputTypeError
from pgm_discrim.inference import Distribution
from pgm_discrim.model.network import Annotations, distinct_labels
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.polarity import is_normal_word, positive_state
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option


@dataclass(frozen=True, eq=False)
class Fault:
    """A variable to decide on.

    Attributes
    ----------
    decisions
        What can be decided about it. These are its states, unless the user gave a table of error costs.
    losses
        The cost of each decision under each true state, shaped (states, decisions).
    marked
        The states that are faults. It is empty where the states' names are left to say which are normal.
    """

    variable: int
    decisions: tuple[Hashable, ...]
    losses: Floats
    marked: tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Roles:
    """The part that each variable plays in a diagnosis. Variables are positions.

    Attributes
    ----------
    costs
        Each test's price, or NaN if the file's depends on other nodes.
    fixed
        What no one can change.
    labels
        The words to show for some names.
    has_error_costs
        Whether the faults' losses are the user's, and so in the prices' unit.
    mandatory
        The tests that come before all others, in order.
    unranked
        The observations that count when they are given, and are never suggested.
    assumed
        (variable, state) for each observation that has that state unless a case says otherwise.
    """

    faults: tuple[Fault, ...]
    costs: dict[int, float]
    fixed: tuple[int, ...]
    labels: dict[Hashable, str]
    has_error_costs: bool = True
    mandatory: tuple[int, ...] = ()
    unranked: tuple[int, ...] = ()
    assumed: tuple[tuple[int, int], ...] = ()

    @property
    def variables(self) -> list[int]:
        """The faults' positions."""
        return [fault.variable for fault in self.faults]

    def require_all_costs(self, domain: Domain) -> None:
        """Refuse to plan unless every price is known, and can be weighed against an error."""
        unpriced = domain.names(i for i, cost in self.costs.items() if math.isnan(cost))
        if unpriced:
            raise InputError(
                f"The file's price of {listing(unpriced)} depends on other nodes, and a plan takes one price for each "
                f"test. Give the prices with {option('tests')}."
            )
        if any(self.costs.values()) and not self.has_error_costs:
            raise InputError(
                "A plan weighs the tests' prices against the cost of a wrong decision, which is not given. Give it "
                f"with {option('errors')}, in the same unit."
            )


def is_normal(roles: Roles, domain: Domain, fault: Fault, state: Hashable) -> bool:
    """Whether a state is the absence of a fault. One lone fault has none, since all its states are ranked."""
    if len(roles.faults) == 1 or state not in domain.states[fault.variable]:
        return False
    return state not in fault.marked if fault.marked else is_normal_word(state)


def listed(names: Any, known: Collection[Hashable]) -> list[Any]:
    """One name or several, as a list. A set is put in the order of the ``known`` names."""
    is_one_tuple_name = isinstance(names, tuple) and names in known
    if isinstance(names, str) or not isinstance(names, Iterable) or is_one_tuple_name:
        return [names]
    if isinstance(names, Set):
        return sorted(names, key=lambda name: list(known).index(name) if name in known else -1)
    if isinstance(names, pd.Series) and names.dtype.kind in "iuf":  # Numbers by name, such as prices.
        return list(names.index)
    return list(names)


def default_tests(domain: Domain, annotations: Annotations, faults: Collection[Hashable]) -> list[Hashable]:
    """The file's ranked observations, and nodes added since; or else all but the faults and what they determine."""
    excluded = {*faults, *annotations.get("faults", ()), *annotations.get("unranked", ())}
    if "untestable" in annotations:
        excluded.update(annotations["untestable"])
    else:
        excluded.update(domain.reading.determined_by(faults))
    return [name for name in domain.variables if name not in excluded]


def assumed_states(domain: Domain, annotations: Annotations, faults: Collection[Hashable]) -> dict[int, int]:
    """The file's default states, as positions. A node that has lost its default state since has none."""
    assumed = {}
    for name, state in annotations.get("defaults", {}).items():
        if not domain.has(name) or name in faults:
            continue
        i = domain.positions[name]
        if state in domain.states[i]:
            assumed[i] = domain.states[i].index(state)
    return assumed


def read_roles(
    model: Distribution,
    annotations: Annotations,
    left_out: Collection[Hashable],
    faults: list[Hashable],
    *,
    tests: Any,
    errors: Any,
    fixed: Any,
    labels: Mapping[Any, str] | None,
    normal: Mapping[Any, Any] | None,
) -> Roles:
    """The roles, from the arguments of ``Diagnosis`` and from the file's ``annotations``.

    Columns that an estimator ``left_out`` are passed over.
    """
    domain = model.domain
    fault_positions = list(domain.scope(faults))
    fixed_positions = _positions(() if fixed is None else fixed, domain, left_out)
    if tests is None:
        candidates = default_tests(domain, annotations, faults)
        tests = [name for name in candidates if domain.positions[name] not in fixed_positions]
    costs = _test_costs(tests, domain, annotations, left_out)
    _require_testable(costs, fault_positions, domain)

    error_entries = errors_by_fault(errors, fault_positions, domain)
    marked = _fault_states(model, fault_positions, normal, annotations)
    mandatory_names = [name for name in annotations.get("mandatory", ()) if domain.has(name)]
    unranked_names = [name for name in annotations.get("unranked", ()) if domain.has(name) and name not in faults]
    mandatory = _positions(mandatory_names, domain, left_out)
    unranked = _positions(unranked_names, domain, left_out)

    coded_faults = []
    for i in fault_positions:
        decisions, losses = decisions_and_losses(error_entries[i], i, domain)
        coded_faults.append(Fault(i, decisions, losses, marked[i]))
    return Roles(
        faults=tuple(coded_faults),
        costs=costs,
        fixed=tuple(fixed_positions),
        labels=checked_labels(labels, annotations, domain, left_out),
        has_error_costs=errors is not None,
        mandatory=tuple(i for i in mandatory if i in costs),
        unranked=tuple(unranked),
        assumed=tuple(assumed_states(domain, annotations, faults).items()),
    )


def _positions(names: Any, domain: Domain, left_out: Collection[Hashable]) -> list[int]:
    """The positions of one name or several, but for those that are ``left_out``."""
    passed_over = list(left_out)  # A list, so that a name that cannot be hashed still reaches the domain's own check.
    return list(domain.scope([name for name in listed(names, domain.variables) if name not in passed_over]))


def _test_costs(
    tests: Any, domain: Domain, annotations: Annotations, left_out: Collection[Hashable]
) -> dict[int, float]:
    """Each test's price by position: the user's, or else the file's, or else 0."""
    if isinstance(tests, pd.DataFrame):
        raise InputTypeError('tests must be {node: cost}. For a table, pass table.set_index("test")["cost"].')
    if has_prices(tests):
        names = domain.names(_positions(list(tests.keys()), domain, left_out))
        prices = read_prices({name: tests[name] for name in names})
    else:
        names = domain.names(_positions(tests, domain, left_out))
        prices = annotations.get("costs", {})
    return {domain.positions[name]: prices.get(name, 0.0) for name in names}


def _require_testable(tests: Collection[int], faults: list[int], domain: Domain) -> None:
    tested_faults = domain.names(i for i in faults if i in tests)
    if tested_faults:
        raise InputError(
            f"{listing(tested_faults)} cannot be both a fault and a test. Leave it out of one of the two. For a test "
            "that shows the fault itself, add a child node."
        )
    with_informative_gaps = domain.names(i for i in tests if domain.informative[i])
    if with_informative_gaps:
        raise InputError(
            f'In {listing(with_informative_gaps)}, "missing" is a state of its own, so it cannot also mean '
            f'"not tested yet". Name the tests without it, or fit without it in {option("informative_gaps")}.'
        )


def _fault_states(
    model: Distribution, faults: list[int], normal: Any, annotations: Annotations
) -> dict[int, tuple[Hashable, ...]]:
    """Each fault's ``marked`` states, which are all but its normal state.

    The normal state is the first of these that exists: the user's choice, the file's, a state whose name says so, and
    the likeliest state.
    """
    domain = model.domain
    user_normals = _checked_normals(normal, faults, domain)
    marked = {}
    for i in faults:
        states = domain.states[i]
        marked_in_file = annotations.get("faults", {}).get(domain.variables[i])
        if i in user_normals:
            marked[i] = _all_but(states, user_normals[i])
        elif marked_in_file:
            marked[i] = tuple(marked_in_file)
        elif len(faults) == 1 or any(map(is_normal_word, states)):
            marked[i] = ()
        else:
            marked[i] = _all_but(states, _normal_without_a_word(model, i))
    return marked


def _all_but(states: tuple[Hashable, ...], code: int) -> tuple[Hashable, ...]:
    return tuple(state for k, state in enumerate(states) if k != code)


def _checked_normals(normal: Any, faults: list[int], domain: Domain) -> dict[int, int]:
    """The user's ``normal``, as a code by fault. A lone fault's state may be given without the fault's name."""
    if normal is not None and not isinstance(normal, Mapping):
        if len(faults) != 1:
            raise InputTypeError(f"normal must be {{fault: its normal state}}; got {type(normal).__name__}.")
        normal = {domain.variables[faults[0]]: normal}
    codes = domain.assignment(normal)
    others = domain.names(i for i in codes if i not in faults)
    if others:
        raise InputError(
            f"{option('normal')} names {listing(others)}, which is none of the faults: {listing(domain.names(faults))}."
        )
    return codes


def _normal_without_a_word(model: Distribution, fault: int) -> int:
    """The normal state of a fault that has no state with a name such as "absent".

    It is the negative one of two names such as "y" and "n". Otherwise, as for codes, it is the state with the highest
    prior.
    """
    states = model.domain.states[fault]
    positive = positive_state(states)
    if positive is not None and not all(str(state).lstrip("-").isdigit() for state in states):
        return 1 - positive
    no_findings = Evidence.blank(len(model.domain))
    return int(model.posteriors([fault], no_findings, rounded=True).states[:, 0].argmax())


def checked_labels(
    labels: Any, annotations: Annotations, domain: Domain, left_out: Collection[Hashable]
) -> dict[Hashable, str]:
    """The file's labels and the user's. Where two nodes would read alike, their names are added."""
    if labels is not None and not isinstance(labels, Mapping):
        raise InputTypeError(f"labels must be {{node: the words to show}}; got {type(labels).__name__}.")
    domain.scope([name for name in labels or () if name not in left_out])  # This refuses a name that is unknown.
    all_labels = {**annotations.get("labels", {}), **(labels or {})}

    return distinct_labels(all_labels, domain.variables)
