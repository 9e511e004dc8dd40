import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgmpy.base import DAG
from pgmpy.estimators import TreeSearch
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mutual_info_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.svm import SVC

import pgm_discrim as pgd
from pgm_discrim import FixedDiscriminationClassifier as Classifier
from tests import oracle
from tests.random_cases import binary, random_rows, raw_table, votes

X, y = votes()
FULL = X.notna().all(axis=1)
FEW = ["V3", "V4", "V5", "V11", "V12"]


def edges(graph):
    return set(map(frozenset, graph.edges))


def test_it_works_in_pipelines_and_searches():
    pipeline = make_pipeline(FunctionTransformer(lambda table: table[FEW]), Classifier(penalty=1.0, random_state=0))
    search = GridSearchCV(pipeline, {"fixeddiscriminationclassifier__structure": ["naive", "tan"]}, cv=2).fit(X, y)
    assert search.best_score_ > 0.93
    assert cross_val_score(Classifier(random_state=0), X[FEW].to_numpy(), y.to_numpy(), cv=2).min() > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("estimator", ["logistic", "hinge", "weighted", "error", "generative"])
def test_every_way_to_get_f_learns_an_interaction_from_rows_with_gaps(estimator, n_classes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(n_classes, size=(700, 3)), columns=list("abc"))
    labels = (rows["a"] + rows["b"]) % n_classes
    clf = Classifier(estimator, random_state=0).fit(rows[:500].mask(rng.random((500, 3)) < 0.1), labels[:500])
    assert clf.score(rows[500:], labels[500:]) == 1
    assert log_loss(labels[500:], clf.predict_proba(rows[500:])) < 0.2
    assert_allclose(clf.predict_proba(rows[["a", "c"]]), 1 / n_classes, atol=0.2)
    assert clf.model_.report.converged


def test_structures_limit_f_and_only_learnt_ones_widen_g():
    def fitted(structure, **options):
        model = Classifier("logistic", structure, 0, penalty=1.0, back_off=10.0, **options).fit(X, y).model_
        return model.discrimination.interaction_graph(), model.graph

    assert [len(graph.edges) for graph in fitted("naive")] == [0, 0]
    tree, wide = fitted("tan")
    assert nx.is_tree(tree)
    assert edges(tree) < edges(wide)
    assert edges(fitted("tan", widen=False)[1]) == edges(tree)
    assert max(map(len, nx.find_cliques(fitted("kdb", k=3)[0]))) == 4
    cycle = nx.cycle_graph(FEW)
    assert list(map(edges, fitted(cycle))) == list(map(edges, fitted(list(cycle.edges)))) == [edges(cycle)] * 2
    dag = DAG([("V3", "V5"), ("V4", "V5")])
    assert list(map(edges, fitted(dag))) == [edges(nx.complete_graph(["V3", "V4", "V5"]))] * 2


def test_the_tree_has_the_greatest_conditional_information():
    rows, labels, graph = X[FULL][FEW], y[FULL], nx.complete_graph(FEW)
    for a, b in graph.edges:
        graph.edges[a, b]["weight"] = sum(
            len(part) * mutual_info_score(part[a], part[b]) for _, part in rows.groupby(labels)
        )
    model = Classifier("generative", back_off=1.0).fit(rows, labels).model_
    assert edges(model.graph) == edges(nx.maximum_spanning_tree(graph))


def test_plain_settings_give_scikit_learn_s_logistic_regression():
    clf = Classifier(structure="naive", penalty=2.0, shrinkage=0.0).fit(X[FULL], y[FULL])
    peer = make_pipeline(OneHotEncoder(), LogisticRegression(C=1.0, tol=1e-8)).fit(X[FULL], y[FULL])
    assert_allclose(clf.predict_proba(X[FULL]), peer.predict_proba(X[FULL]), atol=5e-3)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(tol=1e-10),
        make_pipeline(OrdinalEncoder(), CategoricalNB()),
        GradientBoostingClassifier(n_estimators=5, max_depth=1),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_user_s_estimator_is_kept_exactly_and_left_unfitted(estimator):
    rows, labels = X[FULL][FEW], y[FULL]
    clf = Classifier(estimator, random_state=0).fit(rows, labels)
    peer = clone(estimator) if hasattr(estimator, "steps") else make_pipeline(OneHotEncoder(), clone(estimator))
    assert_allclose(clf.predict_proba(rows), peer.fit(rows, labels).predict_proba(rows), atol=1e-6)
    assert not hasattr(estimator, "classes_")


def test_error_minimisation_reaches_the_brute_force_minimum_and_reports_its_gap():
    rng = np.random.default_rng(3)
    rows = random_rows(rng, binary("abc"), 120)
    labels = (rows.sum(axis=1) + (rng.random(120) < 0.2)) % 2
    weights = np.array(np.meshgrid(*[range(-3, 4)] * 3, np.arange(-6.5, 7))).reshape(4, -1)
    fewest = (((rows.assign(one=1).to_numpy() @ weights) > 0) != labels.to_numpy()[:, None]).mean(axis=0).min()
    clf = Classifier("error", "naive", 0).fit(rows, labels)
    assert 1 - clf.score(rows, labels) == pytest.approx(fewest) == clf.selection_["error"]
    assert clf.gap_ == pytest.approx(0, abs=1e-9)
    stopped = Classifier("error", "naive", 0, time_limit=0).fit(rows, labels)
    assert stopped.selection_["lower_bound"] <= fewest <= stopped.selection_["error"]
    assert stopped.gap_ > 0


def test_aode_averages_the_joints_of_its_members():
    clf = Classifier("generative", "aode", 0).fit(X[FEW], y)
    assert [max(dict(model.graph.degree).items(), key=lambda item: item[1]) for model in clf.models_] == [
        (v, 4) for v in FEW
    ]
    joints = [[np.exp(m.log_probability(X.assign(Class=label))) for label in clf.classes_] for m in clf.models_]
    assert_allclose(clf.predict_proba(X), softmax(np.log(np.mean(joints, axis=0)), axis=0).T)
    for ask in (lambda: clf.model_, lambda: pgd.analyze(clf)):
        with pytest.raises(pgd.PgmDiscrimError, match="models_"):
            ask()
    assert not hasattr(clf, "model_")


def test_a_seed_repeats_the_fit_exactly():
    first, second = (Classifier(random_state=1).fit(X, y) for _ in range(2))
    assert (first.predict_proba(X) == pickle.loads(pickle.dumps(second)).predict_proba(X)).all()


def test_a_raw_table_goes_in_as_it_is():
    table, labels = raw_table()
    before = table.copy()
    with pytest.warns(pgd.PgmDiscrimWarning, match="'id'.*'name'.*'constant'.*'empty'") as caught:
        clf = Classifier(random_state=0, informative_gaps=False).fit(table, labels)
    assert len(caught) == 1
    assert clf.dropped_ == {
        "id": "identifier-like",
        "name": "identifier-like",
        "constant": "constant",
        "empty": "empty",
    }
    assert clf.score(table, labels) > 0.9
    assert clf.predict(table).dtype == bool
    assert table.equals(before)
    model, complete = clf.model_, table.dropna(subset=["age", "children"])
    assert_allclose(model.predict_proba(table), clf.predict_proba(table[table.columns[::-1]]))
    assert pgd.analyze(clf).to_dict()["target"] == "bought"
    shares = pgd.explain(model, complete, complete)
    causes = {"age": complete["age"] > 40, "member": complete["member"], "spent": complete["spent"] > 0}
    sizes = shares.abs().mean()
    assert sizes[list(causes)].min() > 4 * sizes[["size", "children"]].max()
    for name, present in causes.items():
        assert shares[name][present].min() > 0 > shares[name][~present].mean(), name
    assert (shares[causes["spent"]].idxmax(axis=1) == "spent").all()  # Spending alone settles the label.
    assert model.to_bayesian_network().check_model()
    with pytest.warns(pgd.PgmDiscrimWarning, match="unseen.*size=xl.*children=4") as caught:
        unseen = clf.predict_proba(table.assign(size="xl", children=4, age=85.0))
    assert len(caught) == 1
    assert_allclose(unseen, clf.predict_proba(table.assign(size=None, children=2, age=80.0)))


def test_rows_without_a_label_help_to_fit_g():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": np.r_[rng.integers(2, size=100), np.ones(900)], "b": rng.integers(2, size=1000)})
    clf = Classifier(equivalent_sample_size=0.0, random_state=0).fit(rows, rows["a"].where(rows.index < 100))
    assert (clf.model_.report.n_rows, clf.model_.report.n_labelled) == (1000, 100)
    assert clf.model_.marginal(["a"]).values[1] == pytest.approx(rows["a"].mean(), abs=1e-5)


def test_words_for_a_gap_are_reported_and_can_be_chosen():
    rows, labels = pd.DataFrame({"region": ["NA", "EU", "None", "AS"] * 9}), ["x", "y"] * 18
    with pytest.warns(pgd.PgmDiscrimWarning, match="'NA' as a missing cell in 'region'; 'None' as a state"):
        assert Classifier().fit(rows, labels).model_.discrimination.state_names["region"] == ["AS", "EU", "None"]
    clf = Classifier(missing_values=["None"]).fit(rows, labels)
    assert clf.model_.discrimination.state_names["region"] == ["AS", "EU", "NA"]
    assert clf.predict(rows[:2]).tolist() == ["x", "y"]


def test_doubtful_values_are_pointed_out():
    labels = [0, 1] * 20
    with pytest.warns(pgd.PgmDiscrimWarning, match="'Aa', 'aa' in 'a'"):
        Classifier().fit(pd.DataFrame({"a": ["aa", "bb", "Aa", "bb"] * 10}), labels)
    with pytest.raises(pgd.InputError, match="holds numbers, but also 'clotted'"):
        Classifier().fit(pd.DataFrame({"a": [*np.linspace(0, 1, 39), "clotted"]}), labels)


def test_with_every_column_left_out_it_predicts_the_prior():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        clf = Classifier().fit(pd.DataFrame({"a": [1] * 400}), [0, 0, 0, 1] * 100)
    assert_allclose(clf.predict_proba(pd.DataFrame({"a": [1]})), [[0.75, 0.25]], atol=0.01)


def plain_tan(table, target):
    """The joint of an add-one TAN, with pgmpy's tree and pgmpy's parameters."""
    tree = TreeSearch(table, root_node=table.columns[0], n_jobs=1).estimate("tan", target, show_progress=False)
    network = DiscreteBayesianNetwork(tree.edges).fit(table, DiscreteBayesianEstimator(prior_type="K2"))
    return oracle.Joint.of_factors(network.cpds)


def test_it_beats_a_plain_tan_on_complete_and_on_blanked_rows():
    rng = np.random.default_rng(0)
    rows = oracle.space({name: range(4) for name in "abcde"}).sample(frac=1, random_state=0)
    labels = (rows["a"] * rows["b"] + rows["c"] > 2 * rows["d"]) * 1
    train, test, blanked = rows[:700], rows[700:], rows[700:].mask(rng.random((324, 5)) < 0.3)
    ours = Classifier(random_state=0).fit(train, labels[:700])
    tan = plain_tan(train.assign(label=labels), "label")
    guessing = log_loss(labels[700:], np.full(324, labels[:700].mean()))
    for table, factor in ((test, 0.7), (blanked, 1.0)):
        yardstick = log_loss(labels[700:], tan.posteriors("label", table))
        assert log_loss(labels[700:], ours.predict_proba(table)) < factor * yardstick
        assert yardstick < 0.8 * guessing


@pytest.mark.parametrize(
    ("options", "rows", "labels", "message"),
    [
        ({}, X[:0], y[:0], "no rows"),
        ({}, X, ["a"] * 435, "only one class"),
        ({}, X, y[:9], "one label per row"),
        ({}, X[["V1", "V1"]], y, "more than one column"),
        ({"estimator": "forest"}, X, y, "estimator must be"),
        ({"structure": "tree"}, X, y, "structure must be"),
        ({"structure": [("V1", "v2")]}, X, y, "Did you mean 'V2'"),
        ({"penalty": -1}, X, y, "penalty must be"),
        ({"estimator": SVC(), "structure": "aode"}, X, y, "AODE needs"),
        ({"estimator": SVC(kernel="poly"), "structure": [("V3", "V4")]}, X[FEW], y, "does not fit the graph"),
    ],
)
def test_bad_input_is_named(options, rows, labels, message):
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        Classifier(**options).fit(rows, labels)
