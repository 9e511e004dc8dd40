import json
from html.parser import HTMLParser
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from pgmpy.base import DAG
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator
from scipy.special import rel_entr

import pgm_discrim as pgd
from pgm_discrim.audit.structure.importance import ImportanceEstimator
from pgm_discrim.theory.xor.search import XorSearch
from tests import oracle
from tests.audit.test_simplify_and_compare import least_divergence, random_model
from tests.learning.test_interactions import simulated
from tests.random_cases import bayesian, binary, cpd, network, random_function, rngs, votes


def pairs(edges):
    return {"".join(sorted(edge)) for edge in edges}


def ban(names="abcdey", latents=()):
    """c is nearly the XOR of a and b in one class; d ignores its parent a; e hangs off c and d."""
    a, b, c, d, e, y = names
    states, xor = binary(names), np.array([[[0.5, 0.9], [0.5, 0.1]], [[0.5, 0.1], [0.5, 0.9]]])
    even, leaning = [0.5, 0.5], np.array([[0.55, 0.45], [0.45, 0.55]])
    tables = [cpd(states, root, [], even) for root in (y, a, b)]
    tables += [cpd(states, c, [a, b, y], [xor, 1 - xor]), cpd(states, d, [a, y], np.stack([leaning] * 2, axis=1))]
    return bayesian([*tables, cpd(states, e, [c, d], [[0.1, 0.2, 0.3, 0.9], [0.9, 0.8, 0.7, 0.1]])], latents)


def test_a_small_network_whose_answers_are_known():
    report = pgd.analyze(ban(), "y")
    summary = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert summary["blanket"] == list("abcd")
    assert pairs(summary["added_edges"]) == {"ab", "cd"}
    assert pairs(summary["unused_edges"]) == {"ad"}
    assert pairs(summary["inert_edges"]) == {"cd", "ce", "de"}
    assert pairs(summary["cliques"]) == {"abc", "ad"}
    assert (summary["family_dimension"], summary["graph_dimension"], summary["decision_bound"]) == (10, 10, 55648)
    assert [term["variables"] for term in summary["terms"]] == [list("abc"), ["d"]]
    assert [term["strength"] for term in summary["terms"]] == pytest.approx([np.log(9) / 2, np.log(0.55 / 0.45)])
    answers = {"".join(xor["variables"]): xor["status"] for xor in summary["xors"]}
    assert answers == {"ab": "found", "ac": "found", "bc": "found", "abc": "found", "ad": "ruled out"}
    assert str(report).splitlines()[3] == "In short"
    assert "leave 1 unused: a – d" in str(report)


def test_hidden_nodes_are_summed_out_first():
    summary = pgd.analyze(ban(latents=["c"]), "y").to_dict()
    assert (summary["blanket"], summary["family_dimension"]) == (list("abde"), 16)


def test_families_can_have_fewer_dimensions_than_their_moral_graph():
    states, rng = binary("abcxzwy"), np.random.default_rng(0)
    families = {"y": "", "a": "", "b": "", "c": "", "x": "aby", "z": "bcy", "w": "acy"}
    model = bayesian([cpd(states, v, p, rng.dirichlet([1, 1], 2 ** len(p)).T) for v, p in families.items()])
    summary = pgd.analyze(model, "y").to_dict()
    assert (summary["family_dimension"], summary["graph_dimension"]) == (19, 20)


def test_hepar2():
    summary = pgd.analyze(network("hepar2"), "PBC", time_limit=0).to_dict()
    assert (summary["family_dimension"], summary["blanket_rows"]) == (399, 169_869_312)
    assert {xor["status"] for xor in summary["xors"]} == {"undecided"}
    assert summary["importance"] is None
    assert "reached its limit" in summary["notes"][0]


def test_strengths_add_up_to_the_variance_and_each_class_is_set_against_the_first():
    f = random_function(np.random.default_rng(5), 3, count=5)
    summary, pair = pgd.analyze(f).to_dict(), pgd.analyze(f, positive="c", negative="b").to_dict()
    assert sum(term["strength"] ** 2 for term in pair["terms"]) == pytest.approx(f.contrast("c", "b").to_array().var())
    assert {(xor["positive"], xor["negative"]) for xor in summary["xors"]} == {("b", "a"), ("c", "a")}
    for xor in summary["xors"] + pair["xors"]:
        array = f.contrast(xor["positive"], xor["negative"]).to_array()
        assert (xor["status"] == "found") == oracle.has_xor(array, list(map(f.variables.index, xor["variables"])))


def test_zeros_leave_out_only_what_differences_define():
    report = pgd.analyze(network("asia"), "lung")
    summary = report.to_dict()
    assert (summary["family_dimension"], summary["terms"], summary["unused_edges"]) == (5, None, None)
    assert [entry["variable"] for entry in summary["importance"]] == ["either", "tub", "smoke"]
    assert [xor["status"] for xor in summary["xors"]] == ["ruled out"]
    assert "CPD of 'either'" in summary["notes"][0]
    assert "smoothing=" in str(report)
    assert pgd.analyze(network("asia"), "lung", smoothing=1e-3).to_dict()["terms"]


@settings(max_examples=20)
@given(rngs)
def test_the_weighted_parts_match_the_whole_table(rng):
    model = random_model(rng)
    f, joint, summary = model.discrimination, oracle.Joint.of_model(model), pgd.analyze(model).to_dict()
    json.dumps(summary, allow_nan=False)
    p = joint.p.reshape(-1, len(f.classes))
    for entry in summary["importance"] or ():
        without = joint.p.sum(axis=f.variables.index(entry["variable"]), keepdims=True)
        expected = (
            joint.p.sum(axis=-1, keepdims=True) * without / np.maximum(without.sum(axis=-1, keepdims=True), 1e-300)
        )
        assert entry["nats"] == pytest.approx(rel_entr(joint.p, expected).sum(), abs=1e-12)
    edges = summary["simplifications"][-1]["edges"] if summary["blanket"] else []
    for entry in (summary["edge_importance"] or ())[:2]:
        least = least_divergence(p, f.state_names, [edge for edge in edges if edge != entry["variables"]])
        assert entry["nats"] == pytest.approx(least, rel=0.01, abs=1e-5)
    for entry in (summary["simplifications"] or ())[:2]:
        assert entry["divergence"] == pytest.approx(
            least_divergence(p, f.state_names, entry["edges"]), rel=0.01, abs=1e-5
        )
    chances = [xor["probability"] for xor in summary["xors"] if xor["witness"]]
    assert chances == sorted(chances, reverse=True)
    for xor in summary["xors"][: len(chances)]:
        assert xor["probability"] == pytest.approx(joint.weights([], dict(xor["witness"]["context"])))


def test_the_likeliest_context_of_an_xor_is_the_one_shown():
    terms = {("a", "b"): [[1, -1], [-1, 1]], ("c",): [0.0, 0.5, 0.1, 5.0]}
    model = pgd.MarkovClassifier(
        pgd.DiscriminationFunction(binary("ab") | {"c": range(4)}, terms), {("c",): [0, 0, 3, 5]}
    )
    (xor,), chances = pgd.analyze(model).to_dict()["xors"], model.marginal("c").values
    assert xor["witness"]["context"] == [["c", 2]]
    assert (xor["probability"], xor["share"]) == pytest.approx((chances[2], chances[:3].sum()))


def test_data_tells_a_real_edge_from_one_that_fitted_noise():
    table = simulated(np.random.default_rng(0), 800, planted=1.0)
    dag = DiscreteBayesianNetwork(
        [*(("y", name) for name in table.columns[:-1]), ("x0", "x3"), ("x1", "x5"), ("x2", "x4")]
    )
    gappy = table.assign(x1=table["x1"][10:])
    report = pgd.analyze(dag.fit(table, DiscreteBayesianEstimator(prior_type="K2")), "y", gappy)
    tests = report.to_dict()["tests"]
    assert [(t["first"], t["second"]) for t in tests if t["adjusted_p_value"] < 0.05] == [("x0", "x3")]
    assert "The data cannot tell 2 of the 3 edges tested from noise" in str(report)
    assert "790 of the data's 800 rows" in " ".join(str(report).split())
    f = pgd.from_pgmpy(dag, "y")
    assert pgd.analyze(f).to_dict()["importance"] is None
    assert pgd.analyze(f, data=gappy).to_dict()["edge_importance"][0]["variables"] == ["x0", "x3"]
    with pytest.raises(pgd.InputError, match="no column 'y'"):
        pgd.analyze(f, data=table.drop(columns="y"))


def test_a_dag_without_cpds_gets_the_structural_part():
    net = ban(latents=["c"])
    dag, whole = DAG(net.edges, latents={"c"}), pgd.analyze(net, "y").to_dict()
    for cardinality in (2, dict.fromkeys(net, 2)):
        summary = pgd.analyze(dag, "y", cardinality=cardinality).to_dict()
        for key in ("family_dimension", "graph_dimension", "decision_bound", "blanket_rows"):
            assert summary[key] == whole[key]
        assert pairs(summary["allowed_edges"]) == pairs(whole["allowed_edges"])
        assert (summary["xors"], summary["importance"], summary["terms"]) == (None, None, None)
        assert "upper bounds" in summary["notes"][-1]
    with pytest.raises(pgd.InputTypeError, match="cardinality="):
        pgd.analyze(dag, "y")
    assert "upper bounds" in whole["notes"][-1]
    with pytest.raises(pgd.InputError, match="has its own states"):
        pgd.analyze(net, "y", cardinality=5)
    with pytest.raises(pgd.InputError, match="lacks 'a'"):
        pgd.analyze(dag, "y", cardinality=dict.fromkeys("bcdey", 2))


def test_a_dag_takes_its_states_from_data_and_its_class_from_its_role():
    dag = DAG([("y", "a"), ("y", "b"), ("a", "b")]).with_role("outcomes", "y")
    rows = pd.DataFrame({"y": ["no", "yes"] * 6, "a": list("pqr") * 4, "b": [1, 2, 3, 4] * 3})
    assert pgd.analyze(dag, data=rows).to_dict()["family_dimension"] == 12
    with pytest.raises(pgd.InputError, match="no column for 'b'"):
        pgd.analyze(dag, data=rows[["y", "a"]])


def test_a_network_s_one_outcome_is_its_class():
    net = ban().with_role("outcomes", "y")
    assert pgd.analyze(net).to_dict()["terms"] == pgd.analyze(net, "y").to_dict()["terms"]
    assert pgd.from_pgmpy(net).target == pgd.MarkovClassifier.from_pgmpy(net).target == "y"
    with pytest.raises(pgd.InputError, match="target="):
        pgd.analyze(net.with_role("outcomes", ["y", "a"]))


def test_a_fitted_model_s_extra_edges_cannot_affect_the_class():
    X, y = votes()
    clf = pgd.FixedDiscriminationClassifier(structure="naive", widen=True, random_state=0).fit(X[["V3", "V4"]], y)
    summary = pgd.analyze(clf.model_).to_dict()
    assert (summary["inert_edges"], summary["graph_dimension"]) == ([["V3", "V4"]], 3)
    with pytest.raises(pgd.InputError, match="'Class', not 'V3'"):
        pgd.analyze(clf, "V3")
    with pytest.raises(pgd.InputError, match="target"):
        pgd.analyze(ban())


def test_names_stay_text_in_self_contained_html():
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update([tag], dict(attributes))

        def handle_data(self, data):
            text.append(data)

    names = ["<b>", "a&b", "$x$", '"><script>', "e", "<i>y"]
    report = pgd.analyze(ban(names), names[-1])
    for html in (report.to_html(), report._repr_html_()):
        seen, text = set(), []
        Page().feed(html)
        assert "svg" in seen
        assert not seen & {"b", "i", "script", "link", "src", "href"}
        assert all(name in "".join(text) for name in names)


def summary_with_one(monkeypatch, method, error):
    """The report on sachs as one line, when one of the searches for importance fails after its first result."""
    whole = getattr(ImportanceEstimator, method)

    def cut_short(*given):
        yield from islice(whole(*given), 1)
        raise error

    monkeypatch.setattr(ImportanceEstimator, method, cut_short)
    return " ".join(str(pgd.analyze(network("sachs"), "PKA")).split())


@pytest.mark.parametrize(
    ("method", "claim", "admission"),
    [
        (
            "of_predictors",
            "The findings that matter most are",
            "findings matter most is not known, since only 1 of the 7",
        ),
        ("of_edges", "The edges that matter most are", "edges matter most is not known, since only 1 of the 7"),
        ("of_graphs", "The simplest graph found", "is not known, since the search stopped at 0 of the 7 edges"),
    ],
)
def test_the_summary_claims_nothing_that_a_search_did_not_finish(monkeypatch, method, claim, admission):
    assert claim in " ".join(str(pgd.analyze(network("sachs"), "PKA")).split())
    text = summary_with_one(monkeypatch, method, TimeoutError)
    assert claim not in text
    assert admission in text


def test_the_notes_name_the_limit_that_was_reached(monkeypatch):
    text = summary_with_one(monkeypatch, "of_edges", pgd.TooLargeError("Too large."))
    assert "The memory limit came before the importance of 6 edges. Allow more with set_limits" in text
    assert "time_limit" not in text


def test_without_complete_rows_the_summary_says_so():
    rows = pgd.MarkovClassifier.from_pgmpy(network("asia"), "bronc").sample(50, 0)
    rows = rows.assign(smoke=rows["smoke"][::2], dysp=rows["dysp"][1::2])
    text = " ".join(str(pgd.analyze(network("asia"), "bronc", rows)).split())
    assert "could not be tested: no row has a label and a complete Markov blanket" in text


def test_edges_of_cliques_too_large_for_the_rows_are_tested_alone(monkeypatch):
    monkeypatch.setattr("pgm_discrim.audit.analyze.report._USUAL_SECONDS", 1.5)
    table = simulated(np.random.default_rng(0), 800, planted=1.0)
    noise = {f"z{i}": np.random.default_rng(i).integers(6, size=800) for i in range(1, 6)}
    table = table.assign(**noise)
    states = {name: sorted(table[name].unique()) for name in ["x0", "x3", *noise]}
    whole_clique = np.random.default_rng(0).normal(size=[len(labels) for labels in states.values()])
    f = pgd.DiscriminationFunction(
        states, {tuple(states): whole_clique}, target="y", classes=sorted(table["y"].unique())
    )
    report = pgd.analyze(f, data=table[[*states, "y"]])
    tests = report.to_dict()["tests"]
    assert [(t["first"], t["second"]) for t in tests if t["adjusted_p_value"] < 0.05] == [("x0", "x3")]
    assert "21 edges could be tested only without the other edges" in " ".join(str(report).split())


def test_a_hard_xor_question_is_asked_again_and_takes_its_supersets_with_it(monkeypatch):
    """No pair is an XOR, so once the later pass has shown that, the triple is no longer open."""
    f = pgd.DiscriminationFunction(binary("abc"), {tuple("abc"): np.arange(8.0).reshape(2, 2, 2) ** 3 + 1})
    expected, decide, asked = pgd.analyze(f).to_dict()["xors"], XorSearch.decide, set()

    def slow_at_first(self, scope, *rest):
        if scope not in asked:
            asked.add(scope)
            raise TimeoutError
        return decide(self, scope, *rest)

    monkeypatch.setattr(XorSearch, "decide", slow_at_first)
    assert pgd.analyze(f).to_dict()["xors"] == expected
    assert [finding["status"] for finding in expected] == ["ruled out"] * 3
    assert (0, 1, 2) in asked


def test_one_thread_gives_the_same_report():
    with pgd.set_limits(threads=1):
        alone = pgd.analyze(ban(), "y", time_limit=60).to_dict()
    with pgd.set_limits(threads=2):
        assert pgd.analyze(ban(), "y", time_limit=60).to_dict() == alone


def test_the_theory_comes_last_and_is_folded():
    report = pgd.analyze(ban(), "y")
    shown, _, folded = report.to_html().partition('<details class="folded">')
    assert "The simplest graph" in shown
    assert [word for word in ("XOR", "Dimension", "free parameters") if word in shown or word not in folded] == []
    assert (
        str(report).index("The findings that matter") < str(report).index("Simpler graphs") < str(report).index("XOR")
    )


def test_a_model_on_a_dag_knows_which_edges_moralising_added():
    def added(*arguments, **options):
        return {frozenset(edge) for edge in pgd.analyze(*arguments, **options).to_dict()["added_edges"]}

    asia = pgd.example_network("asia")
    married = {frozenset(("lung", "tub")), frozenset(("bronc", "either"))}
    assert added(pgd.MarkovClassifier.from_pgmpy(asia, target="smoke")) == married == added(asia, target="smoke")

    votes = pgd.load_votes()
    dag = DAG([("V3", "Class"), ("V11", "Class"), ("Class", "V4")])
    clf = pgd.FixedDiscriminationClassifier(structure=dag, random_state=0)
    assert added(clf.fit(votes[["V3", "V4", "V11"]], votes["Class"])) == {frozenset(("V3", "V11"))}
