from itertools import combinations, product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import pgm_discrim as pgd
from pgm_discrim.theory.xor import search as xor_search
from tests import oracle
from tests.random_cases import binary, random_function, random_states, random_terms, ring, rngs

ROUTES = {
    "enumeration": ("enumerate", {"_NODES_BY_RESTART": 0}),
    "milp": ("milp", {"_NODES_BY_RESTART": 0}),
    "sampling, then bounds": ("auto", {"MAX_ENUMERATED": 0}),
    "branching alone": ("auto", {"MAX_ENUMERATED": 0, "_TRIED_CELLS": 0, "_SCREENED_CELLS": 0}),
    "restarts, then milp": ("auto", {"MAX_ENUMERATED": 0, "_TRIED_CELLS": 0, "_NODES_BY_RESTART": (1, 2, 3)}),
}


def verify(f, witness):
    assert {*witness.states, *witness.context} == set(f.variables)
    for sides in product((0, 1), repeat=len(witness.states)):
        row = witness.context | {name: pair[s] for (name, pair), s in zip(witness.states.items(), sides, strict=True)}
        value = f(pd.DataFrame([row]))[0]
        assert value > 0 if sides.count(0) % 2 == 0 else value <= 0


@pytest.mark.parametrize("route", ROUTES)
@settings(max_examples=30)
@given(rngs)
def test_each_route_equals_brute_force(route, rng):
    states, (method, limits) = random_states(rng, 5, fewest=2), ROUTES[route]
    terms = random_terms(rng, states, count=4)
    if rng.random() < 0.4:  # Whole numbers make many ties.
        terms = {scope: np.round(values) for scope, values in terms.items()}
    if rng.random() < 0.5:  # Zeros rule out either class, and where two terms clash, both.
        for values in terms.values():
            values += rng.choice([0, np.inf, -np.inf], values.shape, p=[0.8, 0.1, 0.1])
    f, largest = pgd.DiscriminationFunction(states, terms), 0
    with mock.patch.multiple(xor_search, **limits):
        for size in (1, 2, 3):
            for axes in combinations(range(5), size):
                witness = pgd.find_xor(f, [f.variables[axis] for axis in axes], method=method)
                assert (witness is not None) == oracle.has_xor(f.to_array(), axes)
                if witness:
                    verify(f, witness)
                    largest = size
        assert pgd.xor_order(f, method=method) == largest


def test_an_xor_in_one_context_among_2_to_the_60_is_found_and_its_absence_proved():
    states, pair = binary(range(62)), {(0, 1): [[0.4, -0.4], [-0.4, 0.4]]}
    pulls = {(i,): [-1.0 - i / 100, 0] for i in range(2, 62)}
    f = pgd.DiscriminationFunction(states, pair | pulls)
    for method in ("auto", "milp"):
        verify(f, pgd.find_xor(f, [0, 1], method=method))
        assert pgd.find_xor(f - 0.5, [0, 1], method=method) is None
    assert pgd.xor_order(f) == 2
    assert pgd.xor_order(f - 0.5) == 0
    with pytest.raises(pgd.TooLargeError, match='method="auto"'):
        pgd.find_xor(f, [0, 1], method="enumerate")


def test_running_out_of_time_is_never_an_answer():
    f, _ = ring(100, np.random.default_rng(0))
    assert pgd.find_xor(f, [0, 2], time_limit=0) is None
    with pytest.raises(pgd.UndecidedError, match="time_limit") as caught:
        pgd.find_xor(f, [0, 1], time_limit=0)
    assert caught.value.known["variables"] == (0, 1)
    with pytest.raises(pgd.UndecidedError) as caught:
        pgd.xor_order(f, time_limit=0)
    assert caught.value.known == {"at_least": 0, "at_most": 2}


def test_more_classes_need_a_contrast():
    f = random_function(np.random.default_rng(0), 3)
    with pytest.raises(pgd.InputError, match="positive="):
        pgd.xor_order(f)
    assert pgd.xor_order(f, positive="c", negative="b") == pgd.xor_order(f.contrast("c", "b"))
