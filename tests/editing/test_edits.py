"""Each thing that an edit claims to keep, against the whole joint table."""

from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose, assert_array_equal

import pgm_discrim as pgd
from tests.editing.networks import counts_of, drawn_network, rows_of, snapshot, values_of
from tests.oracle import Joint, space
from tests.random_cases import bayesian, cpd, network, random_bayesian, rngs


def some_network(rng):
    """A random network that may have zeros, counts and a latent node, and its states."""
    net, states = random_bayesian(rng, zeros=rng.choice([0, 0.3, 0.8]))
    if rng.random() < 0.5:
        net = pgd.update(net, rows_of(net, "y", 20, rng), sample_size=100)
    if rng.random() < 0.3:
        net.latents = {next(iter(states))}
    return net, states


def marginal(net, names):
    """The joint table of some nodes, by summing the whole one."""
    joint = Joint.of_factors(net.cpds, {table.variable: table.state_names[table.variable] for table in net.cpds})
    order = list(joint.state_names)
    return np.einsum(joint.p, range(len(order)), [order.index(name) for name in names])


def assert_keeps_the_rest(old, new, touched):
    """The other CPDs stay bit for bit with their counts, and every old node keeps its number of cases."""
    assert new.check_model()
    assert set(new.latents) == set(old.latents) & set(new)
    for name in set(old) & set(new) - set(touched):
        assert new.get_cpds(name).variables == old.get_cpds(name).variables
        assert_array_equal(values_of(new)[name], values_of(old)[name])
        assert_array_equal(counts_of(new).get(name), counts_of(old).get(name))
    for name in counts_of(old).keys() & set(new):
        assert counts_of(new)[name].sum() == pytest.approx(counts_of(old)[name].sum())


@given(rngs)
@settings(max_examples=30)
def test_a_finding_keeps_the_old_joint_table_and_has_its_distribution(rng):
    net, states = some_network(rng)
    before = snapshot(net)
    parents = rng.permutation(list(states))[: rng.integers(1, 3)].tolist()
    keys = list(space({name: states[name] for name in parents}).itertuples(index=False, name=None))
    columns = rng.dirichlet([1, 1, 1], len(keys))
    distribution = {key: dict(zip("lmh", column, strict=True)) for key, column in zip(keys, columns, strict=True)}
    new = pgd.add_finding(net, "new", parents, dict(reversed(distribution.items())), sample_size=80)

    assert_allclose(marginal(new, states), marginal(net, states), atol=1e-14)
    shares = marginal(net, parents)
    assert_allclose(marginal(new, [*parents, "new"]).reshape(-1, 3), shares.reshape(-1, 1) * columns, atol=1e-14)
    assert_allclose(counts_of(new)["new"], 80 * shares, atol=1e-10)
    assert_keeps_the_rest(net, new, [])
    assert snapshot(net) == before


def test_sensitivity_and_specificity_give_bayes_rule_for_the_positive_state():
    hepar2 = network("hepar2")
    prior = pgd.MarkovClassifier.from_pgmpy(hepar2, "PBC").predict_proba({})["present"].item()
    sizes = {"present": 40, "absent": 160}
    new = pgd.add_finding(hepar2, "gp210", "PBC", sensitivity=0.27, specificity=0.98, sample_size=sizes)
    risks = pgd.MarkovClassifier.from_pgmpy(new, "PBC").predict_proba({"gp210": ["positive", "negative"]})["present"]
    odds = prior / (1 - prior) * np.array([0.27 / 0.02, 0.73 / 0.98])
    assert_allclose(risks, odds / (1 + odds))

    study = pd.DataFrame({"PBC": "present", "gp210": ["positive"] * 10})
    assert pgd.update(new, study, nodes="gp210").get_cpds("gp210").values[0, 0] == pytest.approx((10.8 + 10) / 50)


@given(rngs)
def test_a_parent_keeps_the_child_given_its_old_parents_and_has_the_odds_ratios(rng):
    net, states = some_network(rng)
    before = snapshot(net)
    child = str(rng.choice([name for name in states if len(states[name]) > 1]))
    old = net.get_cpds(child)
    others = sorted(set(states) - {*old.variables, *nx.descendants(net, child)})
    if others and rng.random() < 0.7:
        parent, options = others[0], {}
    else:
        parent, options = "new", {"prevalence": {"a": 0.2, "b": 0.7, "c": 0.1}}
    parent_states = states.get(parent, "abc")
    ratios = np.exp(rng.normal(size=len(parent_states)) * rng.choice([1, 8]))
    odds_ratio = dict(zip(parent_states, ratios, strict=True))
    new = pgd.add_parent(net, child, parent, odds_ratio=odds_ratio, positive=states[child][0], **options)

    assert_allclose(marginal(new, old.variables), marginal(net, old.variables), atol=1e-13)
    if parent == "new":
        assert_allclose(marginal(new, states), marginal(net, states), atol=1e-13)
    values = new.get_cpds(child).values
    is_open = (old.values[0] > 0) & (old.values[1:].sum(axis=0) > 0)
    odds = values[0][is_open] / values[1:].sum(axis=0)[is_open]
    assert_allclose(odds / odds[:, :1], np.broadcast_to(ratios / ratios[0], odds.shape), rtol=1e-9)
    assert_array_equal(values == 0, np.broadcast_to(old.values[..., None] == 0, values.shape))
    assert_allclose(
        values[1] * old.values[1:].sum(axis=0)[..., None], old.values[1][..., None] * values[1:].sum(axis=0)
    )
    assert_keeps_the_rest(net, new, [child])
    assert snapshot(net) == before


def test_an_arc_without_a_ratio_changes_nothing_and_is_learnt_from_the_old_cpd():
    hepar2 = network("hepar2")
    rows = rows_of(hepar2, "PBC", 60, np.random.default_rng(0))
    counted = pgd.update(hepar2, rows[:1], sample_size=700)
    new = pgd.add_parent(counted, "itching", "sex")
    old_values = values_of(counted)["itching"]
    assert_array_equal(values_of(new)["itching"], np.stack([old_values] * 2, axis=-1))

    shares = pgd.MarkovClassifier.from_pgmpy(counted, "PBC").marginal(["bilirubin", "sex"]).values
    sizes = counts_of(counted)["itching"][:, None] * shares / shares.sum(axis=1, keepdims=True)
    assert_allclose(counts_of(new)["itching"], sizes, rtol=1e-6)
    seen = rows.groupby(["itching", "bilirubin", "sex"], observed=False).size().to_numpy().reshape(2, 4, 2)
    expected = (old_values[..., None] * sizes + seen) / (sizes + seen.sum(axis=0))
    assert_allclose(values_of(pgd.update(new, rows))["itching"], expected, rtol=1e-6)


def test_a_new_root_has_counts_to_go_on_from_and_several_states_can_be_positive():
    child = pgd.update(network("child"), {"Sick": "yes"}, sample_size=500)
    new = pgd.add_parent(child, "Disease", "rubella", odds_ratio=3, prevalence=0.1, positive=["TGA", "Fallot"])
    risks = values_of(new)["Disease"][1:3].sum(axis=0)
    odds = risks / (1 - risks)
    assert_allclose(odds[:, 0] / odds[:, 1], 3)
    assert values_of(pgd.update(new, {"rubella": ["yes"] * 99}))["rubella"][0] == pytest.approx((50.1 + 99) / 600)
    sure = pgd.add_parent(child, "Disease", "rubella", prevalence=0.1, sample_size=20)
    assert counts_of(sure)["rubella"] == 20


@given(rngs)
@settings(max_examples=100)
def test_removing_nodes_keeps_the_joint_table_of_the_others(rng):
    if rng.random() < 0.5:
        net, states = some_network(rng)
    else:
        names = list("abcdefg")
        parents = {name: [other for other in names[:k] if rng.random() < 0.4] for k, name in enumerate(names)}
        net, states = drawn_network(parents, rng, sizes=(2,))
    before = snapshot(net)
    removed = rng.permutation(list(states))[: rng.integers(1, max(2, len(states)))].tolist()
    kept = [name for name in states if name not in removed]
    assume(kept)
    new = pgd.remove_nodes(net, removed)

    assert set(new) == set(kept)
    assert_allclose(marginal(new, kept), marginal(net, kept), rtol=1e-11, atol=0)
    assert_keeps_the_rest(net, new, {child for name in removed for child in net[name]})
    assert snapshot(net) == before


def arcs_after_reversals(dag, node, children):
    """The number of arcs that Shachter's reversals leave in this order; or None if one would close a cycle."""
    dag = nx.DiGraph(dag.edges)
    for child in children:
        dag.remove_edge(node, child)
        if nx.has_path(dag, node, child):
            return None
        parents = {*dag.pred[node], *dag.pred[child]}
        dag.add_edges_from([(child, node), *((parent, name) for parent in parents for name in (node, child))])
    dag.remove_node(node)
    return dag.number_of_edges()


@given(rngs)
@settings(max_examples=30)
def test_no_order_of_reversals_leaves_fewer_arcs(rng):
    parents = {"p": [], "q": [], "r": [], "x": ["p"]}
    for name in "abcd":
        parents[name] = ["x", *(other for other in parents if other != "x" and rng.random() < 0.3)]
    net, _ = drawn_network(parents, rng, sizes=(2,))
    counts = [arcs_after_reversals(net, "x", order) for order in permutations("abcd")]
    assert len(pgd.remove_nodes(net, "x").edges) <= min(count for count in counts if count is not None)


def test_the_children_of_a_deterministic_node_are_not_joined():
    states = {name: [0, 1] for name in ["root", "copy", *range(50)]}
    children = [cpd(states, k, ["copy"], [[0.9, 0.2], [0.1, 0.8]]) for k in range(50)]
    root = cpd(states, "root", [], [0.3, 0.7])
    new = pgd.remove_nodes(bayesian([root, cpd(states, "copy", ["root"], [[0, 1], [1, 0]]), *children]), "copy")
    assert set(new.edges) == {("root", k) for k in range(50)}
    assert_array_equal(values_of(new)[7], [[0.2, 0.9], [0.8, 0.1]])


@given(rngs)
def test_splitting_and_renaming_keep_the_joint_table(rng):
    net, states = some_network(rng)
    before = snapshot(net)
    node = str(rng.choice(list(states)))
    first, *rest = states[node]
    mapping = {first: {"low": 0.25, "high": 0.75}, **{state: f"{state}!" for state in rest[:1]}}
    new = pgd.change_states(net, node, mapping)

    order = [node, *(name for name in states if name != node)]
    old_joint = marginal(net, order)
    assert_allclose(marginal(new, order), [0.25 * old_joint[0], 0.75 * old_joint[0], *old_joint[1:]], atol=1e-14)
    assert new.states[node] == ["low", "high", *(mapping.get(state, state) for state in rest)]
    assert_keeps_the_rest(net, new, [node, *net[node]])
    assert snapshot(net) == before

    merged = pgd.change_states(new, node, {"low": first, "high": first})
    assert_allclose(marginal(merged, order), old_joint, atol=1e-13)
    for name, sizes in counts_of(net).items():
        assert_allclose(counts_of(merged)[name], sizes)


@given(rngs)
def test_merging_keeps_each_family_and_the_whole_table_where_it_says_so(rng):
    net, states = some_network(rng)
    node = str(rng.choice([name for name in states if len(states[name]) > 1]))
    new = pgd.change_states(net, node, {states[node][0]: "both", states[node][-1]: "both"})

    def merged(names):
        table = np.moveaxis(marginal(net, names), names.index(node), 0)
        return np.moveaxis(np.array([table[0] + table[-1], *table[1:-1]]), 0, names.index(node))

    for name in (node, *net[node]):
        family = merged(new.get_cpds(name).variables)
        assert_allclose(values_of(new)[name] * family.sum(axis=0), family, atol=1e-13)
    if not net[node] or (len(net[node]) == 1 and not net.get_parents(node)):
        assert_allclose(marginal(new, list(states)), merged(list(states)), atol=1e-13)
    assert_keeps_the_rest(net, new, [node, *net[node]])


TEST = {"sensitivity": 0.9, "specificity": 0.8}
HALVES = {"a": 0.5, "b": 0.5}


@pytest.mark.parametrize(
    ("edit", "arguments", "options", "message"),
    [
        (pgd.add_finding, ["Xray", "lung"], TEST, "has a node 'xray' already"),
        (pgd.add_finding, ["ct", "lungs"], TEST, "Did you mean 'lung'"),
        (pgd.add_finding, ["ct", []], TEST, "without parents"),
        (pgd.add_finding, ["ct", "lung"], {}, "Give either"),
        (pgd.add_finding, ["ct", "lung"], {"sensitivity": 0.9}, "both sensitivity= and specificity="),
        (pgd.add_finding, ["ct", "lung"], TEST | {"sensitivity": 94}, "percentage. Give it as 0.94"),
        (pgd.add_finding, ["ct", "lung"], TEST | {"specificity": "80%"}, "specificity must be a number"),
        (pgd.add_finding, ["ct", ["lung", "tub"]], TEST, "several parents"),
        (pgd.add_finding, ["ct", "lung"], TEST | {"sample_size": 0}, "above 0"),
        (pgd.add_finding, ["ct", "lung", {"yes": HALVES}], {}, "leaves out lung='no'"),
        (pgd.add_finding, ["ct", "lung", {"yes": HALVES, "no": {"a": 0.5}}], {}, "lung='no'.*sum to 0.5"),
        (pgd.add_finding, ["ct", "lung", {"yes": HALVES, "no": {"a": 70, "b": 30}}], {}, "percentage"),
        (pgd.add_finding, ["ct", "lung", {"yes": HALVES, "maybe": HALVES}], {}, "no state 'maybe'"),
        (pgd.add_finding, ["ct", "lung", {"yes": 0.9, "no": 0.1}], {}, "as {state: probability}"),
        (pgd.add_finding, ["ct", ["lung", "tub"], {"yes": HALVES}], {}, "must be a tuple"),
        (pgd.add_parent, ["smoke", "xray"], {}, "cycle smoke -> lung -> either -> xray -> smoke"),
        (pgd.add_parent, ["lung", "lung"], {}, "cycle"),
        (pgd.add_parent, ["lung", "smoke"], {}, "parent of 'lung' already"),
        (pgd.add_parent, ["lung", "radon"], {}, "give its prevalence="),
        (pgd.add_parent, ["lung", "asia"], {"prevalence": 0.1}, "already.*leave out prevalence="),
        (pgd.add_parent, ["lung", "radon"], {"prevalence": 12}, "percentage"),
        (pgd.add_parent, ["lung", "radon"], {"prevalence": {"a": 0.5, "b": 0.4}}, "sum to 0.9"),
        (
            pgd.add_parent,
            ["lung", "radon"],
            {"prevalence": HALVES, "odds_ratio": 2},
            "odds_ratio={the exposed state: 2}",
        ),
        (pgd.add_parent, ["lung", "asia"], {"odds_ratio": 0}, "above 0"),
        (pgd.add_parent, ["lung", "asia"], {"odds_ratio": {"yes": -0.4}}, "above 0"),
        (pgd.add_parent, ["lung", "asia"], {"odds_ratio": {"often": 2}}, "no state 'often'"),
        (pgd.add_parent, ["lung", "asia"], {"odds_ratio": 2, "positive": ["yes", "no"]}, "only some"),
        (pgd.remove_nodes, [["lung", "liver"]], {}, "'liver' is not"),
        (pgd.remove_nodes, [list(network("asia"))], {}, "every node"),
        (pgd.change_states, ["smoke", {"often": "yes"}], {}, "no state 'often'. Its states are 'yes', 'no'"),
        (pgd.change_states, ["smoke", {"yes": {"a": 0.5, "b": 0.2}}], {}, "split of 'yes'.*sum to 0.7"),
        (pgd.change_states, ["smoke", {"yes": {"a": 40, "b": 60}}], {}, "percentage"),
        (pgd.change_states, ["smoke", {"yes": ["a", "b"]}], {}, "give each new state its share"),
        (pgd.change_states, ["smoke", {"yes": None}], {}, "None or NaN as a state"),
        (pgd.change_states, ["smoke", ["a", "b"]], {}, "mapping must be"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(edit, arguments, options, message):
    asia = pgd.example_network("asia")
    before = snapshot(asia)
    with pytest.raises(pgd.PgmDiscrimError, match=message):
        edit(asia, *arguments, **options)
    assert snapshot(asia) == before


def test_a_positive_state_that_the_names_do_not_tell_is_asked_for():
    net = pgd.change_states(network("asia"), "lung", {"yes": "left", "no": "right"})
    with pytest.raises(pgd.InputError, match="detects with positive="):
        pgd.add_finding(net, "ct", "lung", **TEST)
    with pytest.raises(pgd.InputError, match="about with positive="):
        pgd.add_parent(net, "lung", "asia", odds_ratio=2)
    assert_allclose(values_of(pgd.add_finding(net, "ct", "lung", **TEST, positive="right"))["ct"][0], [0.2, 0.9])


def test_tables_past_the_memory_limit_are_refused():
    with pytest.raises(pgd.TooLargeError, match="latents"):
        pgd.remove_nodes(network("pathfinder"), "Fault")
    many = dict.fromkeys(range(2000), 1 / 2000)
    with pgd.set_limits(memory=10**6), pytest.raises(pgd.TooLargeError, match="fewer parents"):
        pgd.add_parent(network("hepar2"), "ggtp", "new", prevalence=many)


def test_one_sample_size_for_the_old_nodes_leaves_a_study_s_size_alone():
    wider = pgd.add_finding(
        network("asia"), "ct", "lung", sensitivity=0.94, specificity=0.73, sample_size={"yes": 2000, "no": 9}
    )
    updated = pgd.update(wider, {"lung": ["yes"] * 10, "ct": ["negative", "positive"] * 5}, sample_size=100)
    assert updated.get_cpds("ct").values[0, 0] == pytest.approx((0.94 * 2000 + 5) / 2010)


def test_a_test_may_detect_some_states_of_many():
    hepar2 = network("hepar2")
    options = {"sensitivity": 0.9, "specificity": 0.8}
    wider = pgd.add_finding(hepar2, "scan", "Cirrhosis", positive=["decompensate", "compensate"], **options)
    assert_allclose(wider.get_cpds("scan").values[0], [0.9, 0.9, 0.2])
    with pytest.raises(pgd.InputError, match="positive="):
        pgd.add_finding(hepar2, "scan", "Cirrhosis", **options)


def test_slips_that_would_pass_for_an_edit_are_named():
    asia = network("asia")
    with pytest.raises(pgd.InputError, match="'lo' and 'low'"):
        pgd.add_finding(asia, "t", "lung", {"yes": {"hi": 0.5, "lo": 0.5}, "no": {"hi": 0.1, "low": 0.9}})
    with pytest.raises(pgd.InputError, match="'Present', 'present'"):
        pgd.change_states(network("hepar2"), "Cirrhosis", {"compensate": "present", "decompensate": "Present"})
    with pytest.raises(pgd.UnknownStateError, match="To merge"):
        pgd.change_states(asia, "smoke", {"any": ["yes", "no"]})
    with pytest.warns(pgd.PgmDiscrimWarning, match="counts against"):
        pgd.add_finding(asia, "t", "lung", sensitivity=0.9, specificity=0.05)
    finer = pgd.change_states(asia, "smoke", {"yes": {"a": 0.5, "b": 0.5}})
    with pytest.raises(pgd.InputError, match="uncertain finding"):
        pgd.add_nodes(finer, {"smoke": ["a|b", "no"], "cough": ["yes", "no"]}, {"cough": ["smoke"]})


def test_compare_names_the_cpds_that_a_split_leaves_unmatched():
    asia = pgd.example_network("asia")
    text = " ".join(str(pgd.compare(asia, pgd.change_states(asia, "xray", {"yes": {"a": 0.5, "b": 0.5}}))).split())
    assert "The probabilities of xray cannot be matched" in text
    assert "CPDs that changed" not in text


def test_cases_and_controls_are_shared_among_their_states():
    child = pgd.example_network("child")
    prior = pgd.MarkovClassifier.from_pgmpy(child, target="Disease").predict_proba({}).iloc[0]
    is_case = prior.index.isin(["TGA", "Fallot"])
    study = {"sensitivity": 0.9, "specificity": 0.8, "sample_size": {"cases": 80, "controls": 120}}
    wider = pgd.add_finding(child, "echo", "Disease", positive=["TGA", "Fallot"], **study)
    expected = prior * np.where(is_case, 80 / prior[is_case].sum(), 120 / prior[~is_case].sum())
    assert_allclose(counts_of(wider)["echo"], expected, rtol=1e-6)
    assert_allclose(counts_of(pgd.add_finding(pgd.example_network("asia"), "ct", "lung", **study))["ct"], [80, 120])
    with pytest.raises(pgd.InputError, match="number of controls"):
        pgd.add_finding(
            child, "echo", "Disease", positive="TGA", **study | {"sample_size": {"cases": 8, "controls": 0}}
        )


def test_compare_matches_the_states_that_a_file_renamed():
    spaced = pgd.change_states(pgd.example_network("asia"), "smoke", {"yes": "heavy use"})
    updated = pgd.update(spaced, {"smoke": ["heavy use"] * 100}, sample_size=100)
    differences = pgd.compare(spaced, pgd.change_states(updated, "smoke", {"heavy use": "heavy_use"})).differences
    assert [(entry["variable"], entry["change"]) for entry in differences["cpds"]] == [("smoke", pytest.approx(0.25))]
    assert [entry["variable"] for entry in differences["states"]] == ["smoke"]
