import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import special

from pgm_discrim.support import budget
from pgm_discrim.support.arrays import largest_first, softmax
from pgm_discrim.support.threads import meanwhile
from tests.random_cases import rngs


def test_a_task_on_the_side_gives_its_result_or_its_error():
    with meanwhile(lambda: 3) as result:
        assert result() == 3
    with meanwhile(lambda: 1 / 0) as result, pytest.raises(ZeroDivisionError):
        result()


def test_a_task_on_the_side_ends_with_its_block():
    def endless():
        while True:
            budget.UNLIMITED.spend(1)

    with pytest.raises(KeyboardInterrupt), meanwhile(endless):
        raise KeyboardInterrupt
    assert not budget.cancelled


@settings(max_examples=20)
@given(rngs)
def test_softmax_of_one_row_of_many_and_of_mostly_impossible_classes(rng):
    scores = rng.normal(scale=300, size=(40, rng.choice([1, 50, 2000])))
    scores[rng.random(scores.shape) < rng.choice([0, 0.95])] = -np.inf
    with np.errstate(invalid="ignore"):
        assert_allclose(softmax(scores), special.softmax(scores, axis=0), rtol=1e-12)


def test_rounding_does_not_rank_equal_values():
    assert largest_first([0.3, 0.1 + 0.2, 0.5]).tolist() == [2, 0, 1]
    assert largest_first([1e-300, 2e-300, 0.0]).tolist() == [1, 0, 2]
    assert largest_first([0.0, 1e-17, 1e-9], noise=1e-14).tolist() == [2, 0, 1]
    assert largest_first([1.0, np.inf, np.nan, -np.inf, np.inf]).tolist() == [1, 4, 0, 3, 2]
    assert largest_first([]).tolist() == []
