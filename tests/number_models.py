"""Small models with curves and with densities, for the tests of cases and of diagnosis."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import pgm_discrim as pgd
from pgm_discrim.core.table import Table
from pgm_discrim.inference import Distribution
from pgm_discrim.model.classifier import as_model
from pgm_discrim.rows.domain import bin_states
from pgm_discrim.rows.number_terms import Density, DensityTerm

CRP = ([0, 10, 100], [0.0, 0.8, 1.5])
SCORE = pgd.DiscriminationFunction(
    {"sex": ["f", "m"]}, {("sex",): [0, 0.5]}, -4, classes=("no", "yes"), target="ill", curves={"age": 0.05, "crp": CRP}
)

PRIOR = np.array([[0.55, 0.05], [0.15, 0.25]])  # By kidney, then by ill.
LAB_CUTS = [0.0, 1.0, 2.0]


def patients(n=300, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(60, 12, n).round(1)
    crp = np.exp(rng.normal(2 + (age - 60) / 20, 1)).round(2)
    return pd.DataFrame({"sex": rng.choice(["f", "m"], n), "age": age, "crp": crp})


@cache
def fitted_score():
    return pgd.fit_fixed_discrimination(SCORE, patients())


def lab_means(under_class):
    """The lab test's mean, by kidney and then by ill."""
    return np.array([[0.0, 1.5], [1.0, 3.0]]) if under_class else np.array([[0.0, 0.0], [2.0, 2.0]])


@cache
def lab_model(under_class):
    """A normal lab test whose parents are kidney and perhaps the class, beside a cough that tells nothing of kidney."""
    means = lab_means(under_class)
    masses = np.diff(stats.norm.cdf(np.array([-np.inf, *LAB_CUTS, np.inf])[:, None, None], means), axis=0)
    states = {"kidney": ["good", "poor"], "lab": bin_states(LAB_CUTS), "cough": ["no", "yes"]}
    function = pgd.DiscriminationFunction(states, {}, classes=("no", "yes"), target="ill").coded

    depth = 2 if under_class else 1
    densities = tuple(Density("norm", {"loc": mean, "scale": 1.0}) for mean in means[:, :depth].ravel())
    parent_states = (("good", "poor"), ("no", "yes"))[:depth]
    logs = np.log(masses[..., :depth])
    term = DensityTerm(("kidney", "ill")[:depth], parent_states, logs.reshape(len(logs), -1), densities)

    tables = [Table((0,), np.log(PRIOR)), Table((2,), np.log([[0.8, 0.3], [0.2, 0.7]])), Table((1, 0), logs)]
    with_class = tuple(table for table in tables if table.has_class)
    function = replace(function, domain=function.domain.knowing(numbers={"lab": term}), tables=with_class)
    return as_model(Distribution(function, [table for table in tables if not table.has_class]))


def lab_posterior(under_class, lab):
    """p(kidney, ill | lab), in closed form."""
    joint = PRIOR * stats.norm.pdf(lab, lab_means(under_class))
    return joint / joint.sum()
