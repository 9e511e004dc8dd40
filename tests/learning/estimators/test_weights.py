"""Counts of copies, and survey and class weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import pgm_discrim as pgd
from pgm_discrim import FixedDiscriminationClassifier as Classifier
from pgm_discrim.learning.estimators import stages
from tests import oracle
from tests.random_cases import binary, votes

X, y = votes()
X = X.iloc[:, :6]


def chances(weights, rows=X, labels=y, **options):
    return Classifier(random_state=0, **options).fit(rows, labels, weights).predict_proba(rows)


def rare_class(n, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.integers(5, size=(n, 12)))
    return rows, (rng.random(n) < np.where(rows[0] == 0, 0.14, 0.04)).astype(int)


@pytest.mark.parametrize("whole", [False, True])
def test_class_weights_do_not_overfit_the_rare_class(whole):
    (rows, labels), (new, truth) = rare_class(600, 0), rare_class(5000, 1)
    weights = np.where(labels, 15, 1) if whole else compute_sample_weight("balanced", labels)
    found = Classifier(random_state=0).fit(rows, labels, weights).predict_proba(new)
    assert log_loss(truth, found, sample_weight=compute_sample_weight("balanced", truth)) < 0.75
    assert found[:, 1].mean() > 0.3


def test_no_weighted_row_is_on_both_sides_of_a_fold(monkeypatch):
    made, splits = [], stages.splits
    monkeypatch.setattr(stages, "splits", lambda *arguments: made.extend(splits(*arguments)) or made)
    rows, labels = rare_class(200, 0)
    chances(np.random.default_rng(0).lognormal(size=200), rows, labels)
    assert sum(len(held_out) for _, held_out in made) == 200
    for training, held_out in made:
        assert set(map(tuple, training.codes.T)).isdisjoint(map(tuple, held_out.codes.T))


@pytest.mark.parametrize("weight", [1 / 435, 1e-8, 2, 100])
def test_equal_weights_change_nothing(weight):
    assert_array_equal(chances(np.full(435, weight)), chances(None))


def test_the_scale_of_survey_weights_means_nothing():
    weights = np.random.default_rng(0).integers(1000, 9000, 435)
    with pytest.warns(pgd.PgmDiscrimWarning, match='read as relative weights.*weight_kind="counts"'):
        whole = chances(weights)
    assert_allclose(whole, chances(weights / weights.sum()), atol=1e-4)
    assert_array_equal(whole, chances(weights, weight_kind="relative"))


def test_counts_are_copies():
    counts = np.random.default_rng(0).choice([0, 1, 1, 2, 3], 435)
    copies = Classifier(random_state=0).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert_allclose(chances(counts), copies.predict_proba(X), atol=1e-6)
    many = np.random.default_rng(0).integers(1, 10, 435)
    with pytest.warns(pgd.PgmDiscrimWarning, match='read as counts of copies.*weight_kind="relative"'):
        assert_array_equal(chances(many), chances(many, weight_kind="counts"))


def test_a_table_of_frequencies_is_counts_however_large_they_are():
    table = oracle.space(binary("aby"))
    counts = np.array([900, 100, 100, 900, 200, 800, 700, 300])
    assert_allclose(chances(counts, table[["a", "b"]], table["y"])[::2, 1], counts[1::2] / 1000, atol=0.02)


def test_an_identifier_is_dropped_whatever_the_weights():
    with pytest.warns(pgd.PgmDiscrimWarning, match="'id' .identifier-like"):
        assert Classifier().fit(X.assign(id=range(435)), y, np.full(435, 2)).dropped_ == {"id": "identifier-like"}
