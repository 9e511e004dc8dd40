from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.random_cases import binary, random_function, random_rows, random_states, ring, rngs


@settings(max_examples=25)
@given(rngs)
def test_values_are_the_average_over_permutations(rng):
    f = random_function(rng, states=random_states(rng, 4), largest=4)
    rows, background = random_rows(rng, f.state_names, 2).set_axis([9, 9]), random_rows(rng, f.state_names, 7)
    values, contrast = pgd.explain(f, rows, background, positive="a", negative="b"), f.contrast("a", "b")
    expected = dict.fromkeys(f.variables, 0.0)
    for order in permutations(f.variables):
        mixed = background
        for name in order:
            mixed, before = mixed.assign(**{name: rows[name].iloc[1]}), mixed
            expected[name] += (contrast(mixed).mean() - contrast(before).mean()) / 24
    assert values.index.tolist() == [9, 9]
    assert values.iloc[1].to_dict() == pytest.approx(expected, abs=1e-10)


def test_hundreds_of_variables_sum_to_the_row_less_the_background():
    rng = np.random.default_rng(0)
    f, rows = ring(400, rng)[0], pd.DataFrame(rng.integers(2, size=(60, 400)))
    values = pgd.explain(f, rows[:10], rows)
    assert_allclose(values.sum(axis=1), f(rows[:10]) - f(rows).mean(), atol=1e-9)
    assert values.attrs["base_value"] == pytest.approx(f(rows).mean())


def test_a_large_table_is_split_first_and_refused_only_if_it_cannot_be():
    states = binary(range(17))
    ones, zeros = (pd.DataFrame(np.full((1, 17), value)) for value in (1, 0))
    additive = pgd.from_callable(lambda rows: rows.to_numpy() @ np.arange(17.0), states)
    assert_allclose(pgd.explain(additive, ones, zeros).iloc[0], np.arange(17))
    with pytest.raises(pgd.TooLargeError, match="smaller terms"):
        pgd.explain(pgd.from_callable(lambda rows: rows.prod(axis=1), states), ones, zeros)


def test_bad_input_is_named():
    rng = np.random.default_rng(0)
    f = random_function(rng, 3)
    rows, two = random_rows(rng, f.state_names, 5), f.contrast("a", "b")
    for arguments, message in (
        ((f, rows, rows), "positive="),
        ((two, rows, rows[:0]), "no rows"),
        ((two, rows.mask(rows != 0), rows), "impute"),
    ):
        with pytest.raises(pgd.InputError, match=message):
            pgd.explain(*arguments)


@given(rngs)
def test_a_gap_in_the_background_follows_its_column(rng):
    f = random_function(rng, 2, random_states(rng, 3))
    rows, background = random_rows(rng, f.state_names, 3), random_rows(rng, f.state_names, 4)
    gappy = background.copy()
    gappy.iloc[0, :2] = None
    spread = [background[:1].assign(x0=a, x1=b) for a in background["x0"][1:] for b in background["x1"][1:]]
    expected, found = pgd.explain(f, rows, pd.concat([*spread, *[background[1:]] * 9])), pgd.explain(f, rows, gappy)
    assert_allclose(found, expected, atol=1e-12)
    assert found.attrs["base_value"] == pytest.approx(expected.attrs["base_value"])
