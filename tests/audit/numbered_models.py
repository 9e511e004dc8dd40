"""Small classifiers with curves or densities, for the tests of what must agree with their ``predict_proba``."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import pgm_discrim as pgd
from pgm_discrim.core.function import as_function
from pgm_discrim.rows.domain import bin_states
from pgm_discrim.rows.number_terms import Density, DensityTerm
from tests.core.test_curves import SCORE, patients

CLASSES = {"classes": ("no", "yes"), "target": "ill"}
ROWS = patients(600)
LABELLED = ROWS.assign(ill=np.where(np.random.default_rng(1).logistic(size=600) < SCORE(ROWS), "yes", "no"))
WITH_GAPS = LABELLED.mask((np.random.default_rng(2).random(LABELLED.shape) < 0.3) & (LABELLED.columns != "ill"))


@cache
def fitted():
    return pgd.fit_fixed_discrimination(SCORE, ROWS)


def with_curves(intercept=0.0, **curves):
    return pgd.DiscriminationFunction({}, {}, intercept, curves=curves, **CLASSES)


def step(variable, cut, height):
    return pgd.DiscriminationFunction({variable: bin_states([cut])}, {(variable,): [0, height]}, **CLASSES)


def lab_test(means=((0.0, 1.0), (0.5, 3.0))):
    """A model in which x is normal, with a mean for each sex and class. Its bins are cut at 1."""
    means = np.array(means)
    below = stats.norm.cdf(1, means)
    masses = np.stack([below, 1 - below])
    logs = np.log(masses)
    states = {"x": bin_states([1]), "sex": ["f", "m"]}
    f = pgd.DiscriminationFunction(states, {("x", "sex"): logs[..., 1] - logs[..., 0]}, **CLASSES)
    densities = tuple(Density("norm", {"loc": mean, "scale": 1.0}) for mean in means.ravel().tolist())
    term = DensityTerm(("sex", "ill"), (("f", "m"), ("no", "yes")), logs.reshape(2, 4), densities)
    f = as_function(replace(f.coded, domain=f.coded.domain.knowing(numbers={"x": term})))
    return pgd.MarkovClassifier(f, {("x", "sex"): logs.mean(axis=-1)})


def grid_of(**columns):
    return pd.MultiIndex.from_product(columns.values(), names=list(columns)).to_frame(index=False)
