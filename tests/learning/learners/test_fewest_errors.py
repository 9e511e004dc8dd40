"""Error minimisation at any scale of the weights, against every threshold function of three bits."""

import numpy as np
import pytest

import pgm_discrim as pgd
from pgm_discrim.fitting import structures
from pgm_discrim.fitting.weighted_rows import WeightedRows
from pgm_discrim.learning.learners.fewest_errors import minimize_error
from pgm_discrim.learning.learners.training_set import Setting, TrainingSet
from tests.random_cases import binary, random_rows
from tests.solver_faults import FAULTS, break_solver

RNG = np.random.default_rng(0)  # On these rows the logistic fit does not make the fewest errors.
ROWS = random_rows(RNG, binary("abc"), 120)
LABELS = ((ROWS.sum(axis=1) + (RNG.random(120) < 0.2)) % 2).to_numpy()
UNEVEN = 10 ** RNG.uniform(-4, 0, 120)


def fewest(weights):
    planes = np.array(np.meshgrid(*[range(-3, 4)] * 3, np.arange(-6.5, 7))).reshape(4, -1)
    wrong = (ROWS.assign(one=1).to_numpy() @ planes > 0) != LABELS[:, None]
    return (weights @ wrong).min() / weights.sum()


def minimised(weights):
    domain = pgd.DiscriminationFunction(binary("abc"), {}, classes=[0, 1]).coded.domain
    rows = WeightedRows(domain, np.vstack([ROWS.to_numpy().T, LABELS]).astype(np.int16), weights).merged()
    learnt = minimize_error(TrainingSet(rows, lambda _: structures.naive(3), 0), Setting(1.0, 0.0, 10.0), 60.0)
    return learnt.function, learnt.figures


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e-8, 1.0, 1e8, 1e22])
@pytest.mark.parametrize("weights", [np.ones(120), UNEVEN], ids=["even", "uneven"])
def test_the_minimum_and_its_proof_do_not_depend_on_the_scale(weights, scale):
    f, bounds = minimised(scale * weights)
    reached = np.average(f.predict(ROWS) != LABELS, weights=weights)
    assert [reached, bounds["error"], bounds["lower_bound"]] == pytest.approx([fewest(weights)] * 3, abs=1e-7)


@pytest.mark.filterwarnings("ignore:.*weight:pgm_discrim.PgmDiscrimWarning")
def test_tiny_weights_through_fit():
    clf = pgd.FixedDiscriminationClassifier("error", "naive", 0).fit(ROWS, LABELS, np.full(120, 1e-8))
    found = [1 - clf.score(ROWS, LABELS), clf.selection_["error"], clf.selection_["lower_bound"]]
    assert found == pytest.approx([fewest(np.ones(120))] * 3)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("solver", ["milp", "linprog"])
def test_a_failed_solver_warns_and_proves_nothing(monkeypatch, solver, fault):
    break_solver(monkeypatch, solver, fault)
    with pytest.warns(pgd.ConvergenceWarning, match="solver failed"):
        _, bounds = minimised(np.ones(120))
    assert bounds["lower_bound"] - 1e-9 <= fewest(np.ones(120)) < bounds["error"]
