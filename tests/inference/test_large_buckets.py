"""Elimination on models whose buckets are large enough for vector arithmetic, against their joint tables."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.inference.by_row import bucket_kernels, panel_kernels, room_kernels, tile_kernels
from pgm_discrim.inference.by_row.elimination import RowElimination
from pgm_discrim.inference.choice import MethodChoice
from pgm_discrim.inference.protocol import MARGINALS, SCORE, Query
from pgm_discrim.rows.evidence import Evidence
from pgm_discrim.support.jit import kernel as jit
from tests import oracle
from tests.random_cases import bayesian, cpd, rngs

pytestmark = pytest.mark.filterwarnings("ignore::pgm_discrim.ImpossibleRowsWarning")


@pytest.fixture(autouse=True)
def _by_row(monkeypatch):
    monkeypatch.setattr(MethodChoice, "tree_within", lambda *_: None)


def entangled(rng, sizes, zeros, density=0.85):
    """A network whose observed leaves join most pairs of roots and some triples; and p(roots, every leaf is 1)."""
    roots = ["y", *(f"r{i}" for i in range(1, len(sizes)))]
    states = {name: list(range(size)) for name, size in zip(roots, sizes, strict=True)}
    families = [list(pair) for pair in combinations(roots, 2) if rng.random() < density]
    families += [rng.permutation(roots)[:3].tolist() for _ in range(3)]

    tables = [cpd(states, name, [], rng.dirichlet(np.full(len(states[name]), 3.0))) for name in roots]
    factors = [(table.values, table.variables) for table in tables]
    for number, family in enumerate(families):
        chances = rng.uniform(0.05, 0.95, [len(states[name]) for name in family])
        chances[rng.random(chances.shape) < zeros] = 0
        if zeros and chances.shape[0] > 3:
            chances[1] = 0  # A whole state is ruled out, so that the live ones do not follow each other.
        states[f"leaf{number}"] = [0, 1]
        tables.append(cpd(states, f"leaf{number}", family, np.array([1 - chances, chances])))
        factors.append((chances, family))

    joint = np.ones(sizes)
    for values, family in factors:
        axes = [roots.index(name) for name in family]
        absent = [axis for axis in range(len(roots)) if axis not in axes]
        joint *= np.expand_dims(values.transpose(np.argsort(axes)), absent)
    row = {name: 1 for name in states if name not in roots}
    model = pgd.MarkovClassifier.from_pgmpy(bayesian(tables), "y")
    expected = oracle.Joint({name: states[name] for name in roots}, joint)
    expected.z = joint.sum()
    return model, expected, row


def check(rng, sizes, zeros):
    model, joint, row = entangled(rng, sizes, zeros)
    rows = pd.DataFrame([row | {"r1": None}, row | {"r1": 0}])
    expected = joint.posteriors("y", rows[["r1"]])
    assert_allclose(model.predict_proba(rows), expected, rtol=1e-11)

    domain = model.coded.domain
    evidence = Evidence(model.coded.rows(rows[:1]).codes())
    marginals = RowElimination(model.coded.tables, domain).answer(Query(MARGINALS), evidence).marginals[:, 0]
    by_variable = dict(zip(domain.variables, np.split(marginals, np.cumsum(domain.sizes)), strict=False))
    for name in ("y", "r1", "r2", "r3"):
        assert_allclose(by_variable[name], joint.marginal([name]), atol=1e-12)

    drawn = model.impute(rows[:1].assign(y=None), method="sample", seed=0)
    assert np.isfinite(model.log_probability(drawn)).all()


@settings(max_examples=25)
@given(rngs)
def test_variables_with_many_states(rng):
    check(rng, rng.integers(2, 12, size=rng.integers(4, 7)).tolist(), zeros=rng.choice([0, 0.02]))


@pytest.mark.parametrize("sizes", [[2] * 21, [3, 600, 5, 4, 7], [40, 3, 37, 2, 19, 5], [3] * 4 + [2] * 15])
def test_long_messages_and_long_axes(sizes):
    check(np.random.default_rng(0), sizes, zeros=0)


def test_interpreted_vectors_give_the_same(monkeypatch):
    runs = []
    mean_by_panels = bucket_kernels.mean_by_panels
    monkeypatch.setattr(bucket_kernels, "mean_by_panels", lambda *call: runs.append(1) or mean_by_panels(*call))
    monkeypatch.setattr(jit.Kernel, "__call__", lambda self, *arguments: self._interpret(arguments))
    check(np.random.default_rng(0), [4, 7, 5, 6, 3], zeros=0.02)
    assert runs


def test_tables_that_are_multiplied_into_another_s_panels_give_the_same(monkeypatch):
    n_guests = []
    multiply_guests = panel_kernels._multiply_guests

    def counting(work, i, h, *rest):
        n_guests.append(sum(work.operands[o].host == h for o in range(work.progress[0].n_operands)))
        multiply_guests(work, i, h, *rest)

    monkeypatch.setattr(panel_kernels, "_multiply_guests", counting)
    monkeypatch.setattr(jit.Kernel, "__call__", lambda self, *arguments: self._interpret(arguments))
    model, joint, row = entangled(np.random.default_rng(1), [2] * 14, zeros=0.01)
    rows = pd.DataFrame([row | {"r1": None}])
    assert_allclose(model.predict_proba(rows), joint.posteriors("y", rows[["r1"]]), rtol=1e-11)
    assert max(n_guests) >= 2


def test_threads_that_claim_large_rows_answer_each_of_them():
    rng = np.random.default_rng(0)
    model, joint, row = entangled(rng, [2] * 21, zeros=0)
    roots = pd.DataFrame(rng.choice([0, 1, None], (40, 3)), columns=["r1", "r2", "r3"])
    with pgd.set_limits(threads=3):
        answers = model.predict_proba(pd.DataFrame(row | roots.to_dict("list")))
    assert_allclose(answers, joint.posteriors("y", roots), rtol=1e-11)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rngs)
def test_tiles_give_the_same(monkeypatch, rng):
    """Interpreted, so that tiles, vectors and reused rooms can be small."""
    monkeypatch.setattr(jit.Kernel, "__call__", lambda self, *arguments: self._interpret(arguments))
    monkeypatch.setattr(tile_kernels, "_LEAST_TILED_CELLS", 1)
    monkeypatch.setattr(tile_kernels, "_MOST_PRODUCTS", np.inf)
    monkeypatch.setattr(tile_kernels, "_TILE_CELLS", int(rng.choice([1, 8, 60])))
    monkeypatch.setattr(tile_kernels, "_LEAST_COVER", rng.choice([0.05, 0.5]))
    monkeypatch.setattr(room_kernels, "_REUSED_CELLS", int(rng.choice([1, 50])))
    monkeypatch.setattr(panel_kernels, "_LEAST_CELLS", int(rng.choice([1, 400])))
    monkeypatch.setattr(panel_kernels, "_PLAIN_TIME", rng.choice([0.7, 1e3]))
    sizes = rng.integers(2, 5, size=rng.integers(5, 9)).tolist()
    model, joint, row = entangled(rng, sizes, zeros=rng.choice([0, 0.03]), density=rng.uniform(0.2, 0.9))
    rows = pd.DataFrame([row | {"r1": None}, row | {"r1": 0}])
    assert_allclose(model.predict_proba(rows), joint.posteriors("y", rows[["r1"]]), rtol=1e-11)
    evidence = Evidence(model.coded.rows(rows[:1]).codes())
    scores = RowElimination(model.coded.tables, model.coded.domain).answer(Query(SCORE), evidence).scores
    assert_allclose(np.exp(scores[0, 0]), joint.z, rtol=1e-11)
