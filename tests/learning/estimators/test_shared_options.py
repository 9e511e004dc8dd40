"""Class weights, bins, importances, the progress bar and nearly empty columns, on both estimators."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, rel_entr
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import pgm_discrim as pgd
from pgm_discrim.support import progress
from tests import oracle

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.uniform(0, 90, 900), "noise": RNG.choice(list("pqr"), 900), "flag": RNG.random(900) < 0.5})
y = pd.Series(np.where(RNG.random(900) < expit(3 * (X["age"] >= 65) + X["flag"] - 3), "ill", "well"), name="y")


@pytest.fixture(params=["fixed", "boosted"])
def make(request):
    if request.param == "fixed":
        return partial(pgd.FixedDiscriminationClassifier, random_state=0)
    return partial(pgd.BoostedDiscriminationClassifier, random_state=0, max_cells=2000, n_components=2)


def prior(clf):
    return clf.model_.marginal("y").values[0]


def test_class_weights_set_the_classes_proportions(make):
    balanced = make(class_weight="balanced").fit(X, y)
    assert prior(balanced) == pytest.approx(0.5, abs=0.03)
    by_rows = make(weight_kind="relative").fit(X, y, compute_sample_weight("balanced", y))
    assert_allclose(balanced.predict_proba(X), by_rows.predict_proba(X), atol=0.05)
    shift = logit(prior(make(class_weight={"ill": 4}).fit(X, y))) - logit((y == "ill").mean())
    assert shift == pytest.approx(np.log(4), abs=0.15)


def test_bins_are_kept_as_given(make, tmp_path):
    clf = make(bins={"age": np.array([18, 65, 200])}).fit(X, y)
    ends = [(state.left, state.right) for state in clf.model_.discrimination.state_names["age"]]
    assert ends == [(-np.inf, 18), (18, 65), (65, 200), (200, np.inf)]
    ill = clf.predict_proba(pd.DataFrame({"age": [18, 64.99, 65], "noise": "p", "flag": True}))[:, 0]
    assert ill[0] == ill[1] < ill[2] - 0.3
    pgd.save(clf, tmp_path / "clf.json")
    assert_allclose(pgd.load(tmp_path / "clf.json").fit(X, y).predict_proba(X), clf.predict_proba(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_weight": "even"}, "class_weight"),
        ({"class_weight": {"sick": 2}}, "'sick'"),
        ({"class_weight": {"ill": -1}}, "'ill'"),
        ({"bins": {"aeg": [1]}}, "'aeg'"),
        ({"bins": {"noise": [1]}}, "'noise'"),
        ({"bins": {"age": [1, np.nan]}}, "'age'"),
        ({"bins": {"age": 5}}, "'age'"),
        ({"bins": [1, 2]}, "bins"),
    ],
)
def test_bad_options_are_named(make, options, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        make(**options).fit(X, y)


def test_importances_are_the_shares_of_what_shuffling_moves(make):
    with pytest.raises(NotFittedError):
        make().feature_importances_  # noqa: B018
    with pytest.warns(pgd.PgmDiscrimWarning, match="same"):
        clf = make(bins={"age": [30, 65]}).fit(X.assign(same=1), y)
    joint = oracle.Joint.of_model(clf.model_).p
    rows = joint.sum(axis=-1)
    chances, nats = joint / rows[..., None], []
    for axis in range(3):
        margin = np.einsum(rows, range(3), [axis])
        moved = [rel_entr(chances, chances.take([k], axis=axis)).sum(axis=-1) for k in range(len(margin))]
        nats.append(np.tensordot(margin, moved, 1).ravel() @ rows.ravel())
    assert_allclose(clf.feature_importances_, [*nats / np.sum(nats), 0], atol=0.03)
    assert clf.feature_importances_[:3].argsort().tolist() == [1, 2, 0]


def test_a_long_fit_shows_its_stages_when_asked(make, capsys, monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    make().fit(X, y)
    assert capsys.readouterr() == ("", "")
    make(show_progress=True).fit(X, y)
    printed = capsys.readouterr()
    assert (printed.out, "Fitting" in printed.err) == ("", True)


def test_a_column_that_is_mostly_gaps_counts_only_if_its_few_cells_are_convincing(make):
    rng = np.random.default_rng(1)
    noise = pd.Series(rng.random(len(X)))
    clf = make().fit(X.assign(rare=noise.where(rng.random(len(X)) < 0.03)), y)
    assert log_loss(y, clf.predict_proba(X.assign(rare=rng.random(len(X))))) < 1.05 * log_loss(y, clf.predict_proba(X))
    telling = y.map({"ill": "+", "well": "-"}).mask(noise < 0.03, "+")
    clf = make().fit(X.assign(rare=telling.where(rng.random(len(X)) < 0.1)), y)
    assert log_loss(y, clf.predict_proba(X.assign(rare=telling))) < 0.5 * log_loss(y, clf.predict_proba(X))
