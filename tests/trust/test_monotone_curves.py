"""``check_monotone`` over raw numbers, against dense grids."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import bin_states
from tests.audit.numbered_models import CLASSES, fitted, grid_of, lab_test, step, with_curves
from tests.core.test_curves import SCORE


def checked(f, variable, order="increasing"):
    """The result for one variable, once any fall that it names is found to be real."""
    result = pgd.check_monotone(f, {variable: order}).loc[variable]
    if not result["holds"]:
        f = getattr(f, "discrimination", f)
        assert result["witness"][variable] == result["from_state"]
        assert_allclose(f(result["witness"]) - f(result["witness"] | {variable: result["to_state"]}), result["drop"])
    return result


def test_a_slope_with_one_bin_rises_and_does_not_fall():
    for classifier in (SCORE, fitted()):
        for name in ("age", "crp"):
            assert checked(classifier, name)["holds"]
            result = checked(classifier, name, "decreasing")
            assert result["from_state"] > result["to_state"]
    assert_allclose(result[["drop", "share"]].astype(float), [1.5, 1], rtol=3e-3)


def test_a_narrow_dip_inside_a_piece_is_found():
    cubic = Curve(np.array([0.0, 1.0]), np.array([1.0, 0.0, -3e-4, 0.0]).reshape(4, 1, 1))  # It turns at ±0.01.
    result = checked(with_curves(x=cubic), "x")
    assert_allclose([result["from_state"], result["to_state"], result["drop"]], [-0.01, 0.01, 4e-6])


def test_a_step_down_at_a_cut_is_found_although_the_bins_rise():
    result = checked(with_curves(age=0.05) + step("age", 65, -0.1), "age")
    assert (result["from_state"], result["to_state"]) == (64.999, 65)
    assert_allclose(result["drop"], 0.1, rtol=2e-3)
    assert checked(with_curves(age=0.05) + step("age", 65, 0.1), "age")["holds"]


@pytest.mark.parametrize("seed", range(25))
def test_curves_with_tables_on_the_same_number(seed):
    rng = np.random.default_rng(seed)
    curve = (np.sort(rng.choice(20, 4, replace=False)), np.cumsum(rng.normal(1.2, 1, 4)))
    table = np.cumsum(rng.normal(1.2, 1, (3, 2)), axis=0)
    f = pgd.DiscriminationFunction({"x": bin_states([5, 12]), "b": [0, 1]}, {("x", "b"): table}, **CLASSES)
    f += with_curves(x=curve, z=-1.0)
    on_grid = f(grid_of(b=[0, 1], z=[0.0], x=np.arange(-100, 2100) / 100)).reshape(2, -1)
    assert checked(f, "x")["holds"] == (np.diff(on_grid).min() > -1e-9)


def test_listed_numbers_and_bins():
    f = with_curves(x=([0, 1, 2, 3], [0, 2, 1, 3]))
    bins = f.state_names["x"]
    assert checked(f, "x", [0, 2, 3])["holds"]
    assert checked(f, "x", [0, 1, 1.5])["drop"] == 0.5
    assert checked(f, "x", bins[:2])["holds"]
    assert checked(f, "x", bins)["drop"] == pytest.approx(1, rel=3e-3)
    assert not checked(f, "x", bins[1::-1])["holds"]
    for order in (bins[:1], [bins[0], bins[2], bins[1]], []):
        with pytest.raises(pgd.InputError, match="has a curve, so its order must be"):
            checked(f, "x", order)


def test_each_rival_class_is_checked_and_densities_are_refused():
    f = pgd.DiscriminationFunction({}, {}, classes=list("abc"), curves={"x": [0, 1, 2]})
    assert pgd.check_monotone(f, {"x": "increasing"}, positive="c")["holds"].all()
    assert pgd.check_monotone(f, {"x": "increasing"}, positive="b")["against"].tolist() == ["c"]
    for order in ({"x": "increasing"}, {"sex": ["f", "m"]}):
        with pytest.raises(pgd.UndecidedError, match="densities of 'x'"):
            pgd.check_monotone(lab_test(), order)


def test_the_numbers_beside_a_cut_at_zero_are_short():
    result = checked(with_curves(x=1.0) + step("x", 0, -2), "x")
    assert (result["from_state"], result["to_state"]) == (-0.001, 0)
