import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from pgm_discrim.fitting.family import Family
from tests import oracle
from tests.random_cases import random_function, random_terms, rngs

STEP = 1e-5


def family_and_point(rng):
    f = random_function(rng)
    terms = random_terms(rng, f.state_names)
    family = Family.on_scopes(f, [tuple(map(f.variables.index, scope)) for scope in terms])
    return f, terms, family, np.concatenate([values.ravel() for values in terms.values()])


@given(rngs)
def test_marginals_are_those_of_the_whole_table(rng):
    f, terms, family, g = family_and_point(rng)
    joint = oracle.Joint.of_equation_5(f, terms)
    assert_allclose(family.at(g).marginals, np.concatenate([joint.marginal(s).ravel() for s in terms]), atol=1e-12)


@pytest.mark.parametrize("temperature", [1.0, 7.0])
@given(rngs)
def test_gradients_and_hessian_products_match_finite_differences(temperature, rng):
    _, _, family, g = family_and_point(rng)
    direction = rng.normal(size=len(g))
    if len(g) > 4 and rng.random() < 0.3:
        g[family.layout.slices()[np.diff(family.layout.offsets).argmax()]][1:2] = -np.inf
    below, here, above = (family.at(g + step * direction, temperature).distribution for step in (-STEP, 0, STEP))
    assert here.marginals @ direction == pytest.approx((above.log_z - below.log_z) / (2 * STEP), abs=1e-7)
    assert_allclose(here.curvature(direction), (above.marginals - below.marginals) / (2 * STEP), atol=1e-7)
