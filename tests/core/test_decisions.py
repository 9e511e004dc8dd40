import numpy as np
import pytest

import pgm_discrim as pgd
from pgm_discrim.core.decisions import DecisionRule, winners
from pgm_discrim.rows.domain import Domain, StateSpace


def rule(threshold, positive="b", classes="ab"):
    return DecisionRule.of(Domain.join(StateSpace.of({}), "y", classes), threshold, positive)


@pytest.mark.parametrize("threshold", [1e-9, 0.2, 0.5, 0.9])
def test_the_positive_class_is_chosen_above_the_threshold(threshold):
    rng = np.random.default_rng(0)
    p = np.append(rng.random(500), [threshold * (1 - 1e-9), threshold * (1 + 1e-9)])
    scores = np.log([1 - p, p]) + rng.normal(size=502) * 100
    assert (rule(threshold)(scores) == (p > threshold)).all()
    assert (rule(threshold, "a")(scores[::-1]) == (p <= threshold)).all()
    assert rule(threshold)(np.log([[1 - threshold], [threshold]])) == 0


def test_the_ends_are_exact_where_probabilities_would_round():
    scores = np.array([[0, -2000], [-2000, 0], [0, -np.inf], [-np.inf, 0], [-np.inf, -np.inf], [3, 3]]).T
    assert rule(0.0)(scores).tolist() == [1, 1, 0, 1, -1, 1]
    assert rule(1.0)(scores).tolist() == [0, 0, 0, 0, -1, 0]
    assert rule(0.5)(scores).tolist() == winners(scores).tolist() == [0, 1, 0, 1, -1, 0]


def test_below_the_threshold_the_most_probable_other_class_is_chosen():
    scores = np.log([[0.5, 0.3, 0.2], [0.1, 0.7, 0.2], [0.45, 0.15, 0.4], [0.05, 0.9, 0.05]]).T
    assert rule(0.25, "b", "abc")(scores).tolist() == [1, 1, 0, 1]
    assert rule(0.8, "b", "abc")(scores).tolist() == [0, 2, 0, 1]


def test_a_threshold_is_a_probability_of_a_named_class():
    for bad in (-0.1, 1.1, np.nan, "0.5"):
        with pytest.raises(pgd.InputError, match="threshold must be a finite number from 0 to 1"):
            rule(bad)
    with pytest.raises(pgd.InputError, match="Name the one that threshold= is about with positive="):
        rule(0.5, positive=None, classes="abc")
    with pytest.raises(pgd.UnknownStateError, match="'z'"):
        rule(0.5, "z")
    with pytest.warns(pgd.PgmDiscrimWarning, match="positive="):
        assert rule(None, "a").attrs == {}
    assert rule(0.1, "a").attrs == {"threshold": 0.1, "threshold_class": "a"}
