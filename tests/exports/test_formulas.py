"""The formulas of densities, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.exports.formulas import formula_of
from pgm_discrim.rows.number_terms import Density

TAILS = np.geomspace(1e-12, 0.5, 200)


@pytest.mark.parametrize(
    ("family", "parameters", "most_pieces"),
    [
        ("norm", {"loc": 1e6, "scale": 0.01}, 1),
        ("lognorm", {"s": 2, "loc": -3, "scale": 40}, 1),
        ("gamma", {"a": 0.2, "scale": 1e-4}, 100),
        ("gamma", {"a": 400}, 100),
        ("weibull_min", {"c": 12, "scale": 80}, 100),
        ("beta", {"a": 0.5, "b": 40}, 100),
        ("uniform", {"loc": 1e7, "scale": 1}, 20),
        ("logistic", {"loc": 5}, 100),
        ("laplace", {}, 20),
        ("triang", {"c": 0.3}, 150),
        ("truncnorm", {"a": -1, "b": np.inf, "loc": 1}, 100),
        ("cauchy", {}, 800),
    ],
)
def test_a_formula_is_the_log_density_over_all_but_its_farthest_tails(family, parameters, most_pieces):
    density = Density(family, parameters)
    curve, support, _ = formula_of(density, "x")
    distribution = density.frozen()
    numbers = np.concatenate([distribution.ppf(TAILS), distribution.isf(TAILS)])
    numbers = numbers[~np.isclose(numbers[:, None], support, rtol=1e-6, atol=0).any(axis=1) | (family == "uniform")]
    numbers = numbers[(numbers > support.low) & (numbers < support.high)]
    assert len(numbers) > 100
    assert_allclose(curve(support.positions(numbers))[:, 0], distribution.logpdf(numbers), atol=3e-8, rtol=0)
    assert len(curve.knots) - 1 <= most_pieces
    assert not curve.coefficients[:-2, [0, -1]].any() or most_pieces == 1  # Far out, no power can take over.


def test_a_density_with_a_hole_is_refused():
    with pytest.raises(pgd.InputError, match="The dgamma density of 'x'"):
        formula_of(Density("dgamma", {"a": 3}), "x")
