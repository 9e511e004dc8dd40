import sys
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest

import pgm_discrim as pgd
from pgm_discrim.render.drawing import label_lines
from pgm_discrim.render.edge_paths import EdgeLayout
from tests import oracle
from tests.audit.test_analyze import ban
from tests.random_cases import network, table_1


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def texts(items):
    return [item.get_text() for item in items]


def test_added_and_unused_edges_differ_without_colour():
    _, ax = plt.subplots()
    assert pgd.plot.graph(ban(), "y", ax=ax) is ax
    assert (
        sorted(patch.get_linestyle() not in ("-", "solid") for patch in ax.patches) == [False] * 7 + [True] * 4
    )  # Moralising also joins y to a and b.
    assert [line.get_marker() for line in ax.lines] == ["x"]
    assert {"allowed, but unused", "added by moralising"} <= set(texts(ax.get_legend().get_texts()))
    assert texts(pgd.plot.graph(pgd.moral_graph(ban(), "y")).get_legend().get_texts()) == ["added by moralising"]


@pytest.mark.parametrize(("name", "target", "n_labels"), [("hepar2", "PBC", 70), ("win95pts", "PrtMem", 76)])
def test_no_labels_overlap_and_no_edge_passes_through_a_node(name, target, n_labels):
    ax = pgd.plot.graph(network(name), target, importance=False)
    ax.figure.canvas.draw()
    boxes = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert len(boxes) == n_labels
    assert set(texts(ax.texts)) == set(network(name))
    assert min(text.get_size() for text in ax.texts) >= 7
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    for patch in ax.patches:
        line = patch.get_path().transformed(ax.transData)
        assert sum(line.intersects_bbox(box, filled=False) for box in boxes) == 2


def test_a_line_winds_between_the_rows_where_no_curve_is_clear():
    places = {(x, y): (10.0 * x + 5 + 5 * (y % 2), 5.0 * y + 2.5) for x in range(8) for y in range(8)}
    router = EdgeLayout(places, dict.fromkeys(places, (3.8, 1.2)), np.array([10.0, 5.0]))
    for a, b in [((0, 0), (7, 7)), ((7, 3), (0, 3)), ((4, 7), (4, 0))]:
        line = router.path(a, b)
        assert (tuple(line[0]), tuple(line[-1])) == (places[a], places[b])
        assert {node for node, place in places.items() if (abs(line - place) < (3.8, 1.2)).all(axis=1).any()} == {a, b}


def test_labels_break_only_at_spaces():
    assert label_lines("Hyperbilirubinemia_in_blood") == ["Hyperbilirubinemia_in_blood"]
    assert label_lines("well-known upper abdominal pain") == ["well-known upper", "abdominal pain"]


def test_width_shows_importance_and_graphs_share_a_layout():
    report = pgd.analyze(ban(), "y")
    nats = {tuple(entry["variables"]): entry["nats"] for entry in report.to_dict()["edge_importance"]}
    for ax in (pgd.plot.graph(report), pgd.plot.graph(ban(), "y")):
        names = {text.get_position(): text.get_text() for text in ax.texts}
        widths = {
            tuple(
                names[min(names, key=lambda place: np.abs(p - place).sum())] for p in line.get_path().vertices[[0, -1]]
            ): line.get_linewidth()
            for line in ax.patches
        }
        assert min(widths[edge] for edge in nats) > 3 * widths["a", "d"]
        sizes = {text.get_text(): text.get_size() for text in ax.texts}
        assert sizes["y"] >= sizes["c"] > sizes["d"] > sizes["e"]
        assert widths["y", "c"] > 3 * widths["y", "d"]
    graphs = [report, [("a", "e"), ("b", "c"), ("d", "a")]]
    places = [{t.get_text(): t.get_position() for t in pgd.plot.graph(graph, layout=graphs).texts} for graph in graphs]
    assert places[0] == places[1] | {"y": places[0]["y"]}
    with pytest.raises(pgd.InputError, match="layout= has 'z'"):
        pgd.plot.graph([("a", "z")], layout=graphs)


def test_effects_are_the_report_s_terms():
    report = pgd.analyze(network("hepar2"), "PBC", time_limit=0)
    terms = report.to_dict()["terms"]
    for axes in (pgd.plot.effects(report, top=12), pgd.plot.effects(network("hepar2"), "PBC", top=12)):
        for ax, term in zip(axes.ravel(), terms, strict=False):
            assert ax.get_title() == f"{' × '.join(term['variables'])}\nlog-odds of PBC = absent"
            values = np.array([float(text.replace("−", "-")) for text in texts(ax.texts)])
            assert np.sqrt((values**2).mean()) == pytest.approx(term["strength"], abs=0.006)


def test_with_zeros_effects_are_probabilities():
    model = pgd.MarkovClassifier.from_pgmpy(network("asia"), "lung")
    ax = pgd.plot.effects(model, top=1)
    assert ax.get_title() == "either\nprobability of lung = no"
    rows = oracle.space(model.discrimination.state_names).query("either == 'yes' or tub == 'no'")
    shares = np.exp(model.log_probability(rows))
    assert texts(ax.texts) == [
        f"{np.average(model.predict_proba(rows.assign(either='yes'))['no'], weights=shares):.1%}",
        "100.0%",
    ]


def test_simplification_plots_the_report_s_agreements():
    report = pgd.analyze(ban(), "y")
    ax = pgd.plot.simplification(report, label="BAN")
    assert ax.lines[0].get_xydata().tolist() == [
        [s["n_edges"], s["agreement"]] for s in report.to_dict()["simplifications"]
    ]
    assert ax.get_title().endswith(" y")
    with pytest.raises(pgd.InputError, match="data="):
        pgd.plot.simplification(table_1())


def test_a_heat_map_shows_states_and_values():
    ax = pgd.plot.terms(table_1())
    assert (texts(ax.get_xticklabels()), texts(ax.get_yticklabels())) == (["1", "2", "3"], ["0", "1"])
    assert texts(ax.texts) == ["−1.00", "+5.00", "+2.00", "+3.00", "−7.00", "−4.00"]
    axes = pgd.plot.terms(pgd.from_pgmpy(network("asia"), "lung"), top=2)
    assert {"+∞", "−∞", "none"} <= set(texts(axes[0].texts))


def test_an_explanation_s_bars_add_up():
    f = pgd.from_pgmpy(ban(), "y")
    rows = oracle.space(f.state_names)
    ax = pgd.plot.explanation(pgd.explain(f, rows, rows), rows, row=3, top=2)
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(f(rows)[3] - f(rows).mean())
    assert texts(ax.get_yticklabels())[-1] == "3 more, together"


def test_an_explanation_from_the_prior_names_its_scale_and_leaves_gaps_out():
    model = pgd.MarkovClassifier.from_pgmpy(pgd.example_network("asia"), "lung")
    row = {"smoke": "yes", "xray": "yes"}
    ax = pgd.plot.explanation(pgd.explain(model, row, positive="yes"), row)
    assert texts(ax.get_yticklabels()) == ["xray = yes", "smoke = yes"]
    assert ax.get_title().startswith(f"Probability {model.predict_proba(row)['yes'].item():.2f}, from a prior of 0.0")


def test_convergence_plots_the_report_s_errors():
    model = pgd.fit_fixed_discrimination(table_1(), oracle.space(table_1().state_names))
    assert np.allclose(pgd.plot.convergence(model).lines[0].get_ydata(), model.report.marginal_errors)
    with pytest.raises(pgd.InputError, match="no fit"):
        pgd.plot.convergence(pgd.MarkovClassifier(table_1()))


def test_names_are_not_read_as_mathematics():
    bad = r"$\nosuch{$"  # Drawing it as mathematics would raise.
    f = pgd.DiscriminationFunction(
        {bad: [bad, "<b>"], "a&b": [bad, 1]}, {(bad, "a&b"): np.eye(2)}, classes=("n", bad), target=bad * 2
    )
    rows = oracle.space(f.state_names)
    model = pgd.fit_fixed_discrimination(f, rows)
    plots = (
        pgd.plot.graph(f),
        pgd.plot.terms(f),
        pgd.plot.effects(f, top=1),
        pgd.plot.simplification(model, label=bad),
        pgd.plot.explanation(pgd.explain(f, rows, rows), rows),
        pgd.plot.convergence(model, label=bad),
    )
    for ax in plots:
        ax.figure.canvas.draw()
    assert bad in texts(plots[0].texts)


def test_a_missing_extra_gives_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(pgd.MissingExtraError, match=r'pip install "\.\[plot\]"'):
        pgd.plot.terms(table_1())
