from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given

import pgm_discrim as pgd
from tests import oracle
from tests.random_cases import binary, random_function, random_states, rngs

CHAIN = [("a", "b"), ("b", "c")]


def test_a_chain_makes_196_decisions_and_each_refusal_is_a_least_conflict():
    rows, made = oracle.space(binary("abc")).set_axis(list("stuvwxyz")), 0
    for labels in map(np.array, product((-1, 1), repeat=8)):
        result = pgd.represent(rows, labels, CHAIN)
        if result:
            made += 1
            assert (labels * result.function(rows) >= 1 - 1e-9).all()
            assert pgd.check_markov(result.function, CHAIN)
            continue
        kept = list(result.positions)
        assert result.conflict.equals(rows.iloc[kept])
        signed = labels[kept, None] * oracle.design(binary("abc"), CHAIN)[kept]
        assert np.linalg.matrix_rank(signed) == len(kept) - 1
        weights = np.linalg.svd(signed.T)[2][-1]
        assert (weights / weights[0] > 1e-9).all()
    assert made == 196


@given(rngs)
def test_a_function_s_own_decisions_are_representable(rng):
    f = random_function(rng, states=random_states(rng, 4))
    rows = oracle.space(f.state_names)
    result = pgd.represent(rows.assign(y=f.predict(rows)), "y", scopes=list(f.terms))
    assert result.function.predict(rows).tolist() == f.predict(rows).tolist()


def test_scopes_are_finer_than_their_graph():
    rows = oracle.space(binary("abc"))
    parity, pairs = rows.sum(axis=1) % 2, [*CHAIN, ("a", "c")]
    assert pgd.represent(rows, parity, pairs)
    assert len(pgd.represent(rows, parity, scopes=pairs).conflict) == 8


def test_twins_and_bad_input():
    rows = pd.DataFrame({"a": [0, 1, 2, 1]})
    assert pgd.represent(rows, list("xyxz"), []).positions == (1, 3)
    for table, labels, message in (
        (rows, [1], "label for each"),
        (rows.mask(rows == 2), [0, 1, 0, 1], "'a' has missing values"),
    ):
        with pytest.raises(pgd.InputError, match=message):
            pgd.represent(table, labels, [])
