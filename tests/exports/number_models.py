"""Models with curves and with densities, each with rows that have ordinary and awkward numbers."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import pgm_discrim as pgd
from pgm_discrim.core.curve_terms import with_curves
from pgm_discrim.core.function import as_function
from pgm_discrim.inference import Distribution
from pgm_discrim.inference.latent import LatentDistribution
from pgm_discrim.model.classifier import as_model
from pgm_discrim.rows.curves import Curve
from pgm_discrim.rows.domain import bin_states
from pgm_discrim.rows.intervals import interval_identifier
from pgm_discrim.rows.number_terms import Density, DensityTerm
from tests.core.test_curves import SCORE, patients
from tests.random_cases import bayesian, cpd

FAR_OUT = "ignore:.*far outside the range"
STATES = {"kidney": ["good", "poor"], "sex": ["f", "m"], "ill": ["no", "yes"]}
FINDINGS = {  # Each one's parents, its cuts, and its density for each of their states.
    "sodium": (
        ("ill", "sex"),
        [135, 142],
        [Density("norm", {"loc": m, "scale": m / 40}) for m in (140, 141, 133, 136)],
    ),
    "creatinine": (("kidney",), [1, 2], [Density("lognorm", {"s": 0.3}), Density("lognorm", {"s": 0.5, "scale": 2})]),
    "days": (("ill",), [3], [Density("expon", {"scale": 2}), Density("gamma", {"a": 3, "scale": 2})]),
    "share": (
        ("kidney", "ill"),
        [0.5],
        [
            Density("uniform", {"scale": 0.8}),
            Density("beta", {"a": 2, "b": 3}),
            Density("t", {"df": 4, "loc": 0.5, "scale": 0.2}),
            Density("weibull_max", {"c": 2, "loc": 1}),
        ],
    ),
}


def with_values(rows, name, values):
    """The rows, and then copies of the first with these values of one column."""
    return pd.concat([rows, rows.iloc[[0] * len(values)].assign(**{name: values})], ignore_index=True)


def around(points):
    return [*points, *np.nextafter(points, np.inf), *np.nextafter(points, -np.inf)]


def score_rows():
    rows = with_values(patients(8, seed=1), "crp", [*around([0.0, 10.0, 100.0]), np.inf, -np.inf])
    return with_values(rows, "age", [np.inf, -np.inf, 1e300])


def fitted_score():
    model = pgd.fit_fixed_discrimination(SCORE, patients())
    cuts = [state.left for state in model.discrimination.state_names["age"][1::8]]
    return model, with_values(score_rows(), "age", around(cuts))


def three_classes():
    """Curves of many pieces, and steep lines whose infinities oppose each other."""
    knots = np.linspace(-3, 3, 41)
    waves = Curve(knots, np.random.default_rng(0).normal(size=(4, 40, 3)))  # It jumps at each knot.
    f = pgd.DiscriminationFunction({}, {}, classes=list("abc"), curves={"x": [9, 3, -5], "z": [-7, 1, 4], "w": waves})
    rows = pd.DataFrame(np.random.default_rng(0).normal(0, [0.1, 0.1, 2], (12, 3)), columns=["x", "z", "w"])
    rows = with_values(rows, "w", around(knots[[1, 3, 32, 39]]))
    rows.loc[[1, 2], ["x", "z"]] = [[np.inf, np.inf], [-np.inf, -np.inf]]
    return pgd.MarkovClassifier(f), rows


def steps_and_gaps():
    """A curve beside a table on the same number, whose last state is for a missing value, as -1 is."""
    states = {"age": [*bin_states([65]), "missing"], "sex": STATES["sex"]}
    steps = pgd.DiscriminationFunction(states, {("age", "sex"): [[0, 1], [2, 0.5], [-1, 3]]}).coded
    domain = steps.domain.knowing(informative=("age",), missing_values=(-1,))
    f = as_function(with_curves(replace(steps, domain=domain), {"age": Curve.line(np.array([0.01, -0.02]))}))
    return pgd.MarkovClassifier(f), pd.DataFrame({"age": [30, 65, 80, np.nan, -1, -2], "sex": list("fmfmfm")})


def laboratory(hidden=()):
    """Findings with densities under the class and other parents. The ``hidden`` nodes stay in the tables."""
    states = dict(STATES)
    cpds = [cpd(states, "sex", [], [0.5, 0.5]), cpd(states, "ill", ["sex"], [[0.8, 0.7], [0.2, 0.3]])]
    terms = {}
    for name, (parents, cuts, densities) in FINDINGS.items():
        states[name] = list(map(interval_identifier, bin_states(cuts)))
        masses = np.diff([density.frozen().cdf([-np.inf, *cuts, np.inf]) for density in densities]).T
        cpds.append(cpd(states, name, parents, masses))
        terms[name] = DensityTerm(parents, tuple(tuple(states[u]) for u in parents), np.log(masses), tuple(densities))
    cpds.append(cpd(states, "kidney", ["ill"], [[0.9, 0.4], [0.1, 0.6]]))

    order = [*FINDINGS, "sex", "kidney"]
    on_bins = pgd.MarkovClassifier.from_pgmpy(bayesian(cpds), "ill", predictors=order).coded
    assert list(on_bins.domain.predictors.variables) == order
    coded = Distribution(replace(on_bins.function, domain=on_bins.domain.knowing(numbers=terms)), on_bins.g)
    return as_model(LatentDistribution(coded, len(hidden)) if hidden else coded)


def laboratory_rows():
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(STATES[name], 10) for name in ("sex", "kidney")}
    numbers = {"sodium": rng.normal(138, 5, 10), "creatinine": rng.lognormal(0.3, 0.5, 10)}
    rows = pd.DataFrame(columns | numbers | {"days": rng.gamma(2, 2, 10), "share": rng.uniform(0, 0.8, 10)})
    rows.loc[0, "kidney"] = "good"
    rows = with_values(rows, "sodium", [135.0, 142.0, 20.0, 1e4])
    rows = with_values(rows, "days", [0.0, 1e-9, 3.0, 90.0])
    return with_values(rows, "share", [0.0, 0.5, 0.8, 0.9, 0.999])


def ill_by_hand(row):
    """p(ill | a row of the laboratory), straight from the joint density."""
    joint = np.einsum("is,ik->ksi", [[0.8, 0.7], [0.2, 0.3]], [[0.9, 0.1], [0.4, 0.6]])
    for cell in np.ndindex(joint.shape):
        codes = dict(zip(STATES, cell, strict=True))
        joint[cell] *= all(pd.isna(row.get(u)) or row[u] == STATES[u][codes[u]] for u in ("kidney", "sex"))
        for name, (parents, _, densities) in FINDINGS.items():
            density = densities[np.ravel_multi_index([codes[u] for u in parents], [2] * len(parents))]
            if not pd.isna(row.get(name)):
                joint[cell] *= getattr(stats, density.family).pdf(row[name], **density.parameters)
    return joint[..., 1].sum() / joint.sum()


NUMBER_KINDS = {
    "score": lambda: (pgd.MarkovClassifier(SCORE), score_rows()),
    "fitted score": fitted_score,
    "three classes": three_classes,
    "steps and gaps": steps_and_gaps,
    "laboratory": lambda: (laboratory(), laboratory_rows()),
}
USUAL = {"sex": "f", "kidney": "good", "creatinine": 1.0, "sodium": 140.0, "days": 1.0, "share": 0.2}
IMPOSSIBLE = pd.DataFrame([USUAL | {"days": -np.inf}, USUAL | {"days": -0.5}, USUAL | {"share": 1.5}])
"""Rows of the laboratory that have no density. The last would have one if the kidney were poor."""


def incomparable():
    """Rows of the laboratory with a number whose densities cannot be compared, and their answers on its bin."""
    model = number_kind("laboratory")[0]
    states = model.discrimination.state_names
    cells = [("sodium", np.inf, -1), ("sodium", -np.inf, 0), ("sodium", 1e12, -1), ("days", np.inf, -1)]
    rows = pd.DataFrame([USUAL | {name: number} for name, number, _ in cells])
    on_bins = pd.DataFrame([USUAL | {name: states[name][place]} for name, _, place in cells])
    return rows, model.predict_proba(on_bins)


@cache
def number_kind(name):
    return NUMBER_KINDS[name]()


def tolerance(name):
    """Densities other than the normal and the lognormal are followed to 1e-8."""
    return 1e-8 if name == "laboratory" else 1e-11
