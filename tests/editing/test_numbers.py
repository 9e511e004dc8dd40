"""A lab test in a network: its raw number counts under any parents, through every edit, fit and file."""

import copy
import pickle
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from scipy import integrate, stats
from scipy.special import expit, logsumexp

import pgm_discrim as pgd
from pgm_discrim.errors import ImpossibleRowsWarning, InputError, InputTypeError, PgmDiscrimWarning

NORMALS = {
    ("yes", "yes"): stats.norm(9, 2),
    ("yes", "no"): stats.norm(7, 1.5),
    ("no", "yes"): stats.norm(6, 1),
    ("no", "no"): stats.norm(loc=4, scale=1),
}
NUMBERS = [-60.0, -3.0, 4.0, 5.55, 6.1, 8.0, 14.0, 90.0]
ROWS = pd.DataFrame({"crp": NUMBERS, "xray": ["yes", None] * 4, "dysp": ["no", "yes", None, "yes"] * 2})


@pytest.fixture(scope="module")
def asia():
    return pgd.example_network("asia")


@pytest.fixture
def lab(asia):
    return pgd.add_finding(asia, "crp", ["lung", "bronc"], NORMALS, sample_size=1000)


@pytest.fixture(scope="module")
def curved():
    """A fitted model with two curves, and its rows."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.normal(50, 10, 300), "c r p": rng.gamma(2, 5, 300)})
    curves = {"age": 0.05, "c r p": ([0, 10, 40], [0.0, 0.8, 1.5])}
    f = pgd.DiscriminationFunction({}, {}, -3.0, curves=curves, classes=["well", "very ill"], target="y")
    model = pgd.fit_fixed_discrimination(f, rows)
    return model, rows.mask(rng.random(rows.shape) < 0.2)


def risks(network, rows, target="lung", **options):
    return pgd.MarkovClassifier.from_pgmpy(network, target, **options).predict_proba(rows).to_numpy()


def closed_form(asia, rows, target, distributions=NORMALS):
    """The posteriors by Bayes' rule on the whole joint table, with the densities themselves."""
    joint = VariableElimination(asia).query(list(asia.nodes), show_progress=False)
    cells = pd.DataFrame(product(*(joint.state_names[name] for name in joint.variables)), columns=joint.variables)
    with np.errstate(divide="ignore"):
        log_prior = np.log(joint.values.ravel())
    posteriors = []
    for row in rows.to_dict("records"):
        number = row.pop("crp")
        densities = {column: distribution.logpdf(number) for column, distribution in distributions.items()}
        logs = log_prior + [densities[column] for column in zip(cells["lung"], cells["bronc"], strict=True)]
        for name, state in row.items():
            logs = logs if pd.isna(state) else np.where(cells[name] == state, logs, -np.inf)
        by_class = np.array([logsumexp(logs[cells[target] == state]) for state in ("yes", "no")])
        posteriors.append(np.exp(by_class - logsumexp(by_class)))
    return np.array(posteriors)


@pytest.mark.parametrize("target", ["lung", "smoke", "tub"])
@pytest.mark.parametrize("bronc", ["observed", "missing", "latent", "left out"])
def test_a_normal_test_equals_the_closed_form(asia, lab, target, bronc):
    rows = ROWS.assign(bronc=["yes", "no", None, "no"] * 2) if bronc == "observed" else ROWS
    if bronc == "latent":
        lab.latents = {"bronc", "either"}
    options = {"predictors": list(ROWS)} if bronc == "left out" else {}
    model = pgd.MarkovClassifier.from_pgmpy(lab, target, **options)
    expected = closed_form(asia, rows, target)
    assert_allclose(model.predict_proba(rows), expected, rtol=1e-9, atol=1e-300)
    assert_allclose(model.predict_proba(rows.iloc[[3]]), expected[[3]], rtol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(rows), expected, atol=1e-9)


def test_a_bin_and_a_missing_number_are_integrals_of_the_joint_density(asia, lab):
    model = pgd.MarkovClassifier.from_pgmpy(lab, "smoke")
    parents = VariableElimination(asia).query(["lung", "bronc"], show_progress=False)
    bins = lab.get_cpds("crp").state_names["crp"]
    edges = [-10.0, *(state.left for state in bins[1:]), 30.0]

    # Gauss-Legendre quadrature within each bin, of p(x) and of p(x) P(smoke = yes | x).
    def density(numbers):
        return sum(
            parents.get_value(lung=key[0], bronc=key[1]) * normal.pdf(numbers) for key, normal in NORMALS.items()
        )

    def joint_density(numbers):
        return density(numbers) * model.predict_proba({"crp": numbers})["yes"].to_numpy()

    masses, joint_masses = (
        np.array([integrate.fixed_quad(integrand, low, high, n=60)[0] for low, high in pairwise(edges)])
        for integrand in (density, joint_density)
    )
    assert_allclose(model.predict_proba({"crp": bins})["yes"], joint_masses / masses, atol=1e-9)
    assert_allclose(model.predict_proba({})["yes"], joint_masses.sum(), atol=1e-9)


def test_another_prevalence_keeps_the_curves_and_densities(lab, curved):
    for model, rows in (curved, (pgd.MarkovClassifier.from_pgmpy(lab, "lung"), ROWS)):
        shifted = model.with_prevalence(dict(zip(model.classes, [0.3, 0.7], strict=True)))
        weighted = model.predict_proba(rows).to_numpy() * [0.3, 0.7] / model.predict_proba({}).to_numpy()
        assert_allclose(shifted.predict_proba(rows), weighted / weighted.sum(axis=1, keepdims=True), atol=1e-12)


def test_a_model_with_hidden_parents_is_saved_and_exported(lab, tmp_path):
    model = pgd.MarkovClassifier.from_pgmpy(lab, "tub", predictors=list(ROWS))
    assert set(model.hidden) == {"lung", "bronc"}
    pgd.save(model, tmp_path / "model.json")
    assert_allclose(pgd.load(tmp_path / "model.json").predict_proba(ROWS), risks(lab, ROWS, "tub"), atol=1e-12)
    assert_allclose(risks(model.to_bayesian_network(), ROWS, "tub"), risks(lab, ROWS, "tub"), atol=1e-12)


def test_the_function_keeps_the_number_or_refuses(asia, lab):
    row = pd.DataFrame([{**dict.fromkeys(["asia", "tub", "smoke", "bronc", "xray", "dysp"], "no"), "crp": 6.3}])
    lab.latents = {"either"}
    assert_allclose(expit(pgd.from_pgmpy(lab, "lung")(row)), closed_form(asia, row, "lung")[:, 1], rtol=1e-9)
    with pytest.raises(InputError, match="through 'bronc', which is hidden"):
        pgd.from_pgmpy(lab, "lung", predictors=["crp"])
    with pytest.raises(InputError, match="through 'bronc', which is hidden"):
        _ = pgd.MarkovClassifier.from_pgmpy(lab, "lung", predictors=["crp"]).discrimination
    assert pgd.from_pgmpy(lab, "lung", predictors=["xray"]).variables == ("xray",)


def test_the_bins_are_round_fine_and_exact(lab):
    assert lab.check_model()
    cpd = lab.get_cpds("crp")
    bins = cpd.state_names["crp"]
    assert all(round(interval.left, 2) == interval.left for interval in bins)
    assert 15 < len(bins) < 50
    assert cpd.values.max() < 0.15
    healthy = NORMALS["no", "no"]
    assert_allclose(cpd.values[-1, 1, 1], healthy.sf(bins[-1].left), rtol=1e-12)
    assert_allclose(cpd.values[:, 1, 1], [healthy.cdf(b.right) - healthy.cdf(b.left) for b in bins], atol=1e-15)
    by_pgmpy = VariableElimination(lab).query(["lung"], {"crp": bins[12]}, show_progress=False).values
    assert_allclose(risks(lab, {"crp": [bins[12]]})[0], by_pgmpy)


def test_supports_infinities_and_infinite_densities(asia):
    bounded = pgd.add_finding(asia, "x", "lung", {"yes": stats.uniform(0, 100), "no": stats.uniform(0, 50)})
    on_both = 0.055 / (0.055 + 2 * 0.945)
    assert_allclose(risks(bounded, {"x": [0, 50, 50.01, 100]})[:, 0], [on_both, on_both, 1, 1])
    with pytest.warns(ImpossibleRowsWarning):
        assert np.isnan(risks(bounded, {"x": [-1, 100.01]})).all()
    assert np.isfinite(risks(bounded, {"x": [-1, 100.01]}, smoothing=0.01)).all()

    steep = pgd.add_finding(asia, "x", "lung", {"yes": stats.lognorm(1, scale=9), "no": stats.gamma(0.5)})
    assert np.isfinite(risks(steep, {"x": [0, 1e-300, 1e300, np.inf]})).all()
    shifted = pgd.add_finding(asia, "x", "lung", {"yes": stats.norm(7), "no": stats.norm(5)})
    assert (risks(shifted, {"x": [1e5, 1e20, 1e300, np.inf]})[:, 0] > 0.9).all()
    apart = pgd.add_finding(asia, "x", "lung", {"yes": stats.norm(200), "no": stats.norm(0)})
    assert_allclose(risks(apart, {"x": [100.01]})[0, 0], expit(2 + np.log(0.055 / 0.945)), rtol=1e-9)


@pytest.mark.parametrize(
    ("entry", "error", "words"),
    [
        (stats.poisson(3), InputTypeError, "continuous"),
        (stats.norm, InputTypeError, "with its parameters"),
        ({"low": 1.0}, InputTypeError, "for every column"),
        (stats.norm(0, -1), InputError, "does not take"),
        (stats.norm([0, 1]), InputError, "array"),
    ],
)
def test_bad_distributions_are_refused(asia, entry, error, words):
    with pytest.raises(error, match=words):
        pgd.add_finding(asia, "x", "lung", {"yes": entry, "no": stats.norm()})


def test_densities_last_as_long_as_their_cpd(lab):
    expected = risks(lab, ROWS)
    for same in (lab.copy(), copy.deepcopy(lab), pickle.loads(pickle.dumps(lab))):
        assert_allclose(risks(same, ROWS), expected, rtol=1e-12)
    cpd = lab.get_cpds("crp")
    cpd.values[...] = 1 / len(cpd.values)
    with pytest.warns(PgmDiscrimWarning, match="'crp' no longer hold"):
        assert_allclose(risks(lab, {"crp": [9.0]})[0, 0], 0.055)


@pytest.mark.filterwarnings("ignore:.*(names had to change|cannot hold the network's counts)")
@pytest.mark.parametrize("suffix", ["bif", "net", "xdsl", "bifxml"])
def test_files_keep_densities_and_curves(lab, curved, suffix, tmp_path):
    path = tmp_path / f"network.{suffix}"
    model, rows = curved
    renamed = pgd.write_network(model, path)
    read_back = risks(pgd.read_network(path), rows.rename(columns=renamed.variables), "y")
    assert_allclose(read_back, model.predict_proba(rows), rtol=1e-9)
    assert "age" in pytest.importorskip("pyagrum").loadBN(str(path)).names()

    pgd.write_network(lab, path)
    pgd.write_network(pgd.read_network(path), path)
    assert_allclose(risks(pgd.read_network(path), ROWS), risks(lab, ROWS), rtol=1e-9)


@pytest.mark.filterwarnings("ignore:.*(names had to change|cannot hold the network's counts)")
@pytest.mark.parametrize(("suffix", "reader"), [("bif", "BIF"), ("net", "NET"), ("xdsl", "XDSL"), ("xmlbif", "XMLBIF")])
def test_pgmpy_reads_those_files(lab, suffix, reader, tmp_path):
    from pgmpy import readwrite

    path = tmp_path / f"network.{suffix}"
    pgd.write_network(lab, path)
    assert getattr(readwrite, f"{reader}Reader")(str(path)).get_model().check_model()


@pytest.mark.filterwarnings("ignore:.*names had to change")
@pytest.mark.parametrize(("old", "new"), [('"norm"', '"describe"'), ('["lung"', '["lungs"'), ('"bin_logs"', "[")])
def test_a_damaged_property_costs_a_warning(lab, old, new, tmp_path):
    path = tmp_path / "network.xmlbif"
    pgd.write_network(lab, path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.warns(PgmDiscrimWarning, match="count only by their bins"):
        pgd.read_network(path)


def test_curves_go_to_a_network_and_hold_for_any_target(curved):
    model, rows = curved
    network = model.to_bayesian_network()
    assert_allclose(risks(network, rows, "y"), model.predict_proba(rows), rtol=1e-9)

    sign = pgd.add_finding(network, "sign", "y", sensitivity=1, specificity=1, positive="very ill")
    assert_allclose(risks(sign, rows, "sign", predictors=list(rows))[:, ::-1], model.predict_proba(rows), rtol=1e-9)
    for export in (model.to_factors, model.to_markov_network):
        with pytest.warns(PgmDiscrimWarning, match="only the bins of 'age'"):
            export()


def test_edits_carry_the_distributions(lab):
    expected = risks(lab, ROWS)
    split = pgd.change_states(lab, "bronc", {"yes": {"mild": 0.3, "bad": 0.7}, "no": "none"})
    merged = pgd.change_states(split, "bronc", {"mild": "yes", "bad": "yes"})
    with_parent = pgd.add_parent(lab, "crp", "smoke")
    with_cause = pgd.add_parent(lab, "lung", "asbestos", odds_ratio=5, prevalence=0.04)
    for edited in (split, merged, with_parent, with_cause, pgd.remove_nodes(with_parent, ["smoke", "either"])):
        assert_allclose(risks(edited, ROWS), expected, atol=1e-12)
    assert "crp" not in pgd.remove_nodes(lab, ["crp", "bronc"])

    with pytest.raises(InputError, match=r"network\.latents"):
        pgd.remove_nodes(lab, "bronc")
    with pytest.raises(InputError, match="would be merged"):
        pgd.change_states(split, "bronc", {"mild": "none"})
    with pytest.raises(InputError, match="cannot change"):
        pgd.change_states(lab, "crp", {})


@pytest.mark.parametrize("parents", [["lung"], ["lung", "bronc"]])
def test_update_takes_the_raw_number_as_evidence(asia, parents):
    distributions = {key[: len(parents)]: distribution for key, distribution in NORMALS.items()}
    network = pgd.add_finding(asia, "crp", parents, distributions)
    rows = pd.DataFrame({"crp": [5.0, 6.3, 6.9, 7.7], "smoke": "yes"})
    updated = pgd.update(network, rows, sample_size={"lung": 20}, nodes=["lung"], tol=1e-12)

    # At EM's fixed point, the column is its 10 pseudo-counts plus the rows' own posteriors.
    all_columns = {key: distributions[key[: len(parents)]] for key in NORMALS}
    posteriors = closed_form(pgd.remove_nodes(updated, "crp"), rows, "lung", all_columns)
    assert_allclose(updated.get_cpds("lung").values[0, 0], (1 + posteriors[:, 0].sum()) / 14, rtol=1e-5)
    assert_allclose(risks(updated, rows), posteriors, rtol=1e-9)


def test_update_moves_the_masses_and_keeps_the_shape(lab):
    updated = pgd.update(lab, {"crp": [6.01] * 20, "lung": ["yes"] * 20, "bronc": ["no"] * 20}, nodes=["crp"])
    rows = {"crp": [6.01, 6.02], "bronc": ["no", "no"]}
    gains = np.diff(np.log(risks(lab, rows))) - np.diff(np.log(risks(updated, rows)))
    assert gains[0] > 0.4  # The cases are spread over several bins.
    assert_allclose(gains[0], gains[1])


def risks_after_cases(asia, n_cases, mean):
    """The updated and the true risks along a marker, whose mean in smokers was published as 2."""
    published = {"yes": stats.norm(2, 1), "no": stats.norm(0, 1)}
    network = pgd.add_finding(asia, "marker", "smoke", published, sample_size=20)
    rng = np.random.default_rng(0)
    smokes = rng.random(n_cases) < 0.5
    cases = {"smoke": np.where(smokes, "yes", "no"), "marker": rng.normal(np.where(smokes, mean, 0))}
    updated = pgd.update(network, cases, nodes=["marker"])

    markers = np.linspace(-1, 3.5, 100)
    truth = 1 / (1 + stats.norm(0, 1).pdf(markers) / stats.norm(mean, 1).pdf(markers))
    return risks(updated, {"marker": markers}, "smoke")[:, 0], truth


def test_a_few_cases_put_no_spikes_in_the_risk(asia):
    updated, truth = risks_after_cases(asia, 30, mean=2.0)
    assert np.abs(updated - truth).mean() < 0.05
    assert np.abs(np.diff(updated)).max() < 0.08


def test_many_cases_overrule_the_published_distributions(asia):
    updated, truth = risks_after_cases(asia, 20_000, mean=3.0)
    assert np.abs(updated - truth).mean() < 0.015


def test_the_estimators_keep_the_terms(lab, curved):
    rows = pgd.MarkovClassifier.from_pgmpy(lab, "lung").sample(200, seed=0)
    rows["crp"] = [NORMALS[key].ppf(0.7) for key in zip(rows["lung"], rows["bronc"], strict=True)]
    kept = lab.copy().fit(rows, estimator=pgd.FixedDiscriminationEstimator("lung"))
    complete = rows.drop(columns="lung")[:40]
    assert_allclose(risks(kept, complete), risks(lab, complete), atol=1e-8)
    trained = lab.copy().fit(rows, estimator=pgd.ConditionalLikelihoodEstimator("lung", 1e9))
    assert_allclose(risks(trained, ROWS), risks(lab, ROWS), atol=1e-4)

    model, rows = curved
    dag = DiscreteBayesianNetwork([("y", "age"), ("y", "c r p")])
    with pytest.raises(InputError, match="fit_fixed_discrimination"):
        pgd.FixedDiscriminationEstimator("y", model.discrimination).fit(dag, rows)
    dag.fit(rows.assign(y=model.predict(rows)), estimator=pgd.FixedDiscriminationEstimator("y", model))
    assert_allclose(risks(dag, rows.dropna(), "y"), model.predict_proba(rows.dropna()), atol=1e-8)


@pytest.mark.parametrize(("target", "latents"), [("lung", set()), ("smoke", {"bronc"}), ("tub", {"bronc", "lung"})])
def test_sensitivity_and_intervals_agree_with_predictions(lab, target, latents):
    lab.latents = latents
    row = ROWS.iloc[[4]].assign(dysp="yes")
    probability = risks(lab, row, target)[0, 0]
    table = pgd.sensitivity(lab, row, target, positive="yes")
    (derivative,) = table.query("node == 'bronc' and state == 'yes' and value == 0.6")["derivative"]
    moved = lab.copy()
    moved.get_cpds("bronc").values[:, 0] += [1e-7, -1e-7]
    assert_allclose(derivative, (risks(moved, row, target)[0, 0] - probability) / 1e-7, rtol=1e-4)

    sizes = dict.fromkeys(lab.nodes, 1e14)
    interval = pgd.credible_interval(lab, row, target, positive="yes", sample_size=sizes, n_draws=50)
    assert_allclose(interval.iloc[0], probability, rtol=1e-4)


def study(n_rows, prevalence):
    rng = np.random.default_rng(0)
    is_ill = rng.random(n_rows) < prevalence
    return pd.DataFrame({"lung": np.where(is_ill, "yes", "no"), "x": rng.normal(np.where(is_ill, 7, 5))})


@pytest.mark.parametrize(("n_rows", "prevalence"), [(2000, 0.5), (10_000, 0.02)])
def test_a_study_gives_a_smooth_risk(asia, n_rows, prevalence):
    wider = pgd.add_nodes(asia, study(n_rows, prevalence), {"x": ["lung"]})
    grid = np.arange(5, 8, 0.01)
    fitted = risks(wider, {"x": grid})[:, 0]
    assert np.abs(fitted - expit(2 * (grid - 6) + np.log(0.055 / 0.945))).max() < 0.1
    assert np.abs(np.diff(fitted)).max() < 0.01
    assert wider.check_model()
    assert wider.get_cpds("x").values.max() < 0.25
    assert_allclose(risks(wider, {"x": [None]})[0, 0], 0.055)

    stepped = pgd.add_nodes(asia, study(n_rows, prevalence), {"x": ["lung"]}, bins={"x": [6]})
    assert len(np.unique(risks(stepped, {"x": grid})[:, 0])) == 2


def test_a_study_keeps_a_sharp_threshold(asia):
    rng = np.random.default_rng(0)
    numbers = rng.normal(2, 0.8, 3000).round(1)
    rows = pd.DataFrame(
        {"x": numbers, "lung": np.where(rng.random(3000) < np.where(numbers < 1.15, 0.4, 0.005), "yes", "no")}
    )
    below, above = risks(pgd.add_nodes(asia, rows, {"x": ["lung"]}), {"x": [1.1, 1.2]})[:, 0]
    assert below > 0.25
    assert above < 0.03


def test_a_smooth_number_may_have_missing_parents_and_children(asia):
    rows = study(600, 0.5).assign(smoke=["yes", "no", None] * 200)
    rows["sign"] = np.where(rows["x"] > 6, "high", "low")
    wider = pgd.add_nodes(asia, rows, {"x": ["smoke", "lung"], "sign": ["x"]})
    assert wider.check_model()
    assert (np.diff(risks(wider, {"x": np.arange(5, 7, 0.1)})[:, 0]) > 0).all()
