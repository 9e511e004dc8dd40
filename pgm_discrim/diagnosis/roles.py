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
from pgm_discrim.model.network import Annotations
from pgm_discrim.rows.domain import Domain
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.rows.polarity import is_normal_word, positive_state
from pgm_discrim.support.arrays import Floats
from pgm_discrim.support.wording import listing, option


@dataclass(frozen=True, eq=False)
class Fault:
    """A variable to decide on. ``losses`` is shaped (true states, decisions).

    ``marked`` has the states that are faults, unless the others' names say that they are normal.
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
        if unpriced := domain.names(i for i, cost in self.costs.items() if math.isnan(cost)):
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
    if isinstance(names, str) or not isinstance(names, Iterable) or (isinstance(names, tuple) and names in known):
        return [names]
    if isinstance(names, Set):
        return sorted(names, key=lambda name: list(known).index(name) if name in known else -1)
    return list(names.index if isinstance(names, pd.Series) and names.dtype.kind in "iuf" else names)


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
        if domain.has(name) and name not in faults and state in domain.states[domain.positions[name]]:
            assumed[domain.positions[name]] = domain.states[domain.positions[name]].index(state)
    return assumed


def read_roles(
    model: Distribution, annotations: Annotations, left_out: Collection[Hashable], faults: list[Any], **given: Any
) -> Roles:
    """The roles that ``Diagnosis`` was ``given``. Columns that an estimator ``left_out`` are passed over."""
    domain = model.domain

    def scope(names: Any) -> list[int]:
        return list(domain.scope([name for name in listed(names, domain.variables) if name not in [*left_out]]))

    variables = list(domain.scope(faults))
    fixed = scope(() if given["fixed"] is None else given["fixed"])
    tests = given["tests"]
    if isinstance(tests, pd.DataFrame):
        raise InputTypeError('tests must be {node: cost}. For a table, pass table.set_index("test")["cost"].')
    if tests is None:
        tests = [name for name in default_tests(domain, annotations, faults) if domain.positions[name] not in fixed]
    tested = domain.names(scope(list(tests.keys()) if has_prices(tests) else tests))
    prices = read_prices({name: tests[name] for name in tested}) if has_prices(tests) else annotations.get("costs", {})
    costs = {domain.positions[name]: prices.get(name, 0.0) for name in tested}
    _require_testable(costs, variables, domain)

    errors = errors_by_fault(given["errors"], variables, domain)
    marked = _fault_states(model, variables, given["normal"], annotations)
    mandatory = scope([name for name in annotations.get("mandatory", ()) if domain.has(name)])
    unranked = scope([name for name in annotations.get("unranked", ()) if domain.has(name) and name not in faults])
    return Roles(
        faults=tuple(Fault(i, *decisions_and_losses(errors[i], i, domain), marked[i]) for i in variables),
        costs=costs,
        fixed=tuple(fixed),
        labels=checked_labels(given["labels"], annotations, domain, left_out),
        has_error_costs=given["errors"] is not None,
        mandatory=tuple(i for i in mandatory if i in costs),
        unranked=tuple(unranked),
        assumed=tuple(assumed_states(domain, annotations, faults).items()),
    )


def _require_testable(tests: Collection[int], faults: list[int], domain: Domain) -> None:
    if both := domain.names(i for i in faults if i in tests):
        raise InputError(
            f"{listing(both)} cannot be both a fault and a test. Leave it out of one of the two. For a test that "
            "shows the fault itself, add a child node."
        )
    if telling := domain.names(i for i in tests if domain.informative[i]):
        raise InputError(
            f'In {listing(telling)}, "missing" is a state of its own, so it cannot also mean "not tested yet". Name '
            f"the tests without it, or fit without it in {option('informative_gaps')}."
        )


def _fault_states(
    model: Distribution, faults: list[int], normal: Any, annotations: Annotations
) -> dict[int, tuple[Hashable, ...]]:
    """Each fault's states but the normal one. That is the user's, the file's, the one named so, or the likeliest."""
    domain = model.domain
    if normal is not None and len(faults) == 1 and not isinstance(normal, Mapping):
        normal = {domain.variables[faults[0]]: normal}
    if normal is not None and not isinstance(normal, Mapping):
        raise InputTypeError(f"normal must be {{fault: its normal state}}; got {type(normal).__name__}.")
    given = domain.assignment(normal)
    if others := domain.names(i for i in given if i not in faults):
        raise InputError(
            f"{option('normal')} names {listing(others)}, which is none of the faults: {listing(domain.names(faults))}."
        )

    marked = {}
    for i in faults:
        states = domain.states[i]
        in_file = annotations.get("faults", {}).get(domain.variables[i])
        if i not in given and (in_file or len(faults) == 1 or any(map(is_normal_word, states))):
            marked[i] = tuple(in_file or ())
        else:
            normal_state = given[i] if i in given else _normal_without_a_word(model, i)
            marked[i] = tuple(state for k, state in enumerate(states) if k != normal_state)
    return marked


def _normal_without_a_word(model: Distribution, fault: int) -> int:
    """The negative one of two names such as "y" and "n"; or else, as for codes, the state with the highest prior."""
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
    domain.scope([name for name in labels or () if name not in left_out])
    chosen = {**annotations.get("labels", {}), **(labels or {})}
    words = {name: " ".join(str(chosen.get(name, name)).split()) or str(name) for name in domain.variables}
    counts = pd.Series(words.values()).value_counts()
    return {name: text if counts[text] == 1 else f"{text} ({name})" for name, text in words.items() if name in chosen}
