"""One component of a mixture, fitted around a sharp f."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import pgm_discrim as pgd
from pgm_discrim.core.lookup import grid
from pgm_discrim.inference import ChordalFamily
from pgm_discrim.learning.mixtures.component_solver import fit_component
from tests.random_cases import binary


@pytest.mark.parametrize("seed", range(10))
def test_it_reaches_marginals_that_some_distribution_has(seed):
    rng, cliques = np.random.default_rng(seed), [(i, i + 1, i + 2) for i in range(8)]
    f = pgd.DiscriminationFunction(binary(range(10)), {own: 6 * rng.normal(size=(2, 2, 2)) for own in cliques}).coded
    family, rows = ChordalFamily(f.domain, cliques).fixing(f.tables), grid([2] * 10 + [1])
    chances = rng.dirichlet(np.full(1024, 0.02)) * 0.99 + 0.01 / 1024
    targets = family.layout.scatter(chances[None], rows)[0]
    component = fit_component(family, targets, softmax(f.scores(rows), axis=0) @ chances, 2e-3)
    assert component.converged
    joint = np.exp(family.layout.gather(component.g[None], rows) + f.scores(rows)).sum(axis=0)
    assert_allclose(family.layout.scatter(joint[None], rows)[0], targets, atol=0.02)
