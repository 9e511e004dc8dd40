"""Exported graphs, run by onnxruntime."""

import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.exports.onnx import model as onnx_model
from tests.exports.models import KINDS, blanked, classes_of, kind
from tests.exports.number_models import (
    FAR_OUT,
    IMPOSSIBLE,
    NUMBER_KINDS,
    ill_by_hand,
    incomparable,
    laboratory,
    laboratory_rows,
    number_kind,
    tolerance,
)
from tests.random_cases import bayesian, cpd, network
from tests.support.test_signals import python


def run(path, rows):
    session = onnxruntime.InferenceSession(path)
    feed = {
        own.name: rows[own.name].to_numpy(float, na_value=np.nan)
        if own.type == "tensor(double)"
        else np.array(["" if pd.isna(cell) else str(cell) for cell in rows[own.name]], dtype=object)
        for own in session.get_inputs()
    }
    return session.run(["probabilities"], feed)[0]


def nodes_of(path):
    outer = list(onnx.load(path).graph.node)
    (loop,) = (node for node in outer if node.op_type == "Loop")
    return outer + list(loop.attribute[0].g.node)


@pytest.fixture(params=["tables", "circuit"])
def _either_form(request, monkeypatch):
    """Makes even a small model a circuit, if it can be one."""
    if request.param == "circuit":
        smaller_circuit = onnx_model._smaller_circuit
        monkeypatch.setattr(onnx_model, "_smaller_circuit", lambda *call: smaller_circuit(*call[:-1], 10**6))


@pytest.mark.usefixtures("_either_form")
@pytest.mark.parametrize("name", KINDS)
def test_the_graph_gives_our_probabilities(name, tmp_path):
    model, rows = kind(name)
    rows = pd.concat([rows, blanked(rows), rows[:1].mask(rows[:1].notna())], ignore_index=True)
    if not getattr(model, "model_", model).coded.class_methods.variables:
        with pytest.raises(pgd.InputError, match="No predictor can affect the class"):
            pgd.export(model, tmp_path / "m.onnx")
        return
    pgd.export(model, path := tmp_path / "m.onnx")
    assert_allclose(run(path, rows), model.predict_proba(rows), atol=1e-9, rtol=0)
    assert run(path, rows[:0]).shape == (0, len(classes_of(model)))
    graph = onnx.load(path)
    assert {node.domain for node in nodes_of(path)} == {""}
    described = {own.key: own.value for own in graph.metadata_props}
    assert json.loads(described["classes"]) == list(map(str, classes_of(model)))
    assert list(json.loads(described["states"])) == [own.name for own in graph.graph.input]


@pytest.mark.usefixtures("_either_form")
@pytest.mark.parametrize("n_states", [32, 33])
def test_an_inner_node_with_few_states_or_many(n_states, tmp_path):
    rng = np.random.default_rng(0)
    states = {"y": ["no", "yes"], "x": [f"s{k}" for k in range(n_states)], "z": ["low", "high"]}
    given_y = rng.dirichlet(np.ones(n_states), 2).T
    given_x = rng.dirichlet([1, 1], n_states).T
    tables = [cpd(states, "y", [], [0.5, 0.5]), cpd(states, "x", ["y"], given_y), cpd(states, "z", ["x"], given_x)]
    pgd.export(bayesian(tables), path := tmp_path / "m.onnx", target="y")
    rows = pd.DataFrame({"x": [states["x"][-1], None, "neither"], "z": "high"})
    weights = np.array([given_y[-1], given_x[1] @ given_y, [np.nan, np.nan]])
    assert_allclose(run(path, rows), weights / weights.sum(axis=1, keepdims=True))


@pytest.mark.filterwarnings("ignore:.*far outside the range")
def test_numbers_on_the_edges_of_bins(tmp_path):
    model, rows = kind("bins")
    ends = [state.right for state in model.model_.discrimination.state_names["age"] if isinstance(state, pd.Interval)][
        :-1
    ]
    ages = [*ends, *np.nextafter(ends, np.inf), *np.nextafter(ends, -np.inf), -1e300, 1e300]
    rows = rows.iloc[[0] * len(ages)].assign(age=ages, member=True, spent=0.0)
    pgd.export(model, tmp_path / "m.onnx")
    assert_allclose(run(tmp_path / "m.onnx", rows), expected := model.predict_proba(rows), atol=1e-9)
    assert np.ptp(expected[:, 0]) > 0.1


@pytest.mark.usefixtures("_either_form")
def test_an_unknown_state_or_an_impossible_row_gives_nan(tmp_path):
    pgd.export(network("asia"), tmp_path / "m.onnx", target="lung")
    rows = pd.DataFrame("", range(4), list(network("asia")))
    rows.loc[0, "xray"], rows.loc[1, "either"], rows.loc[2, ["tub", "either"]] = "maybe", "perhaps", ["yes", "no"]
    found = run(tmp_path / "m.onnx", rows)
    assert np.isnan(found[:3]).all()
    assert_allclose(found[3], [0.055, 0.945])


@pytest.mark.usefixtures("_either_form")
def test_1500_findings_do_not_underflow(tmp_path):
    states = {"y": ["a", "b"]} | {f"x{i}": ["rare", "usual"] for i in range(1500)}
    tables = [[[0.01, 0.02], [0.99, 0.98]], [[0.02, 0.01], [0.98, 0.99]]]
    cpds = [cpd(states, f"x{i}", ["y"], tables[i % 2]) for i in range(1500)]
    pgd.export(bayesian([cpd(states, "y", [], [0.5, 0.5]), *cpds]), tmp_path / "m.onnx", target="y")
    rows = pd.DataFrame("rare", range(2), list(states)[1:])
    rows.loc[1, "x0"] = None
    assert_allclose(run(tmp_path / "m.onnx", rows), [[1 / 2, 1 / 2], [2 / 3, 1 / 3]], atol=1e-9)


def test_widened_single_precision_numbers_fall_in_their_own_bins(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"depression": rng.normal(1.5, 1, 1000).round(1)})
    labels = rng.random(1000) < 1 / (1 + np.exp(1.5 - rows["depression"]))
    widened = rows.astype(np.float32).astype(float)
    for training in (rows, widened):
        model = pgd.FixedDiscriminationClassifier(random_state=0, n_bins=10).fit(training, labels)
        pgd.export(model, tmp_path / "m.onnx")
        assert_allclose(run(tmp_path / "m.onnx", widened), model.predict_proba(training), atol=1e-9)


@pytest.mark.filterwarnings(FAR_OUT)
@pytest.mark.parametrize("name", NUMBER_KINDS)
def test_curves_and_densities(name, tmp_path):
    model, rows = number_kind(name)
    rows = pd.concat([rows, blanked(rows), rows[:1].mask(rows[:1].notna())], ignore_index=True)
    pgd.export(model, path := tmp_path / "m.onnx")
    assert_allclose(run(path, rows), model.predict_proba(rows), atol=tolerance(name), rtol=0)
    assert run(path, rows[:0]).shape == (0, len(model.classes))
    assert len(nodes_of(path)) < 800


def test_densities_under_a_hidden_parent(tmp_path):
    rows = laboratory_rows()[:10].drop(columns="kidney")
    pgd.export(laboratory(hidden=["kidney"]), path := tmp_path / "m.onnx")
    assert_allclose(run(path, rows)[:, 1], [ill_by_hand(row) for row in rows.to_dict("records")], atol=1e-8)


def test_a_number_without_density_gives_nan(tmp_path):
    pgd.export(number_kind("laboratory")[0], path := tmp_path / "m.onnx")
    assert np.isnan(run(path, IMPOSSIBLE)).all()
    assert run(path, IMPOSSIBLE[-1:].assign(kidney=None)).tolist() == [[1, 0]]


def test_an_infinity_with_densities_counts_as_its_bin(tmp_path):
    rows, expected = incomparable()
    pgd.export(number_kind("laboratory")[0], path := tmp_path / "m.onnx")
    assert_allclose(run(path, rows), expected, atol=1e-8)


@pytest.mark.parametrize("n_rows", [1, 3, 4, 5, 9, 13])
def test_a_batch_of_any_size_goes_through_in_blocks(n_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_model, "_MAX_BLOCK_ROWS", 4)
    model, rows = kind("hepar2")
    rows = blanked(rows)[:n_rows]
    pgd.export(model, path := tmp_path / "m.onnx")
    assert_allclose(run(path, rows), model.predict_proba(rows), atol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak of memory from /proc.")
@pytest.mark.parametrize(("name", "target"), [("pathfinder", "Fault"), ("water", "CBODD_12_30")])
def test_a_large_network_takes_little_memory(name, target, tmp_path):
    model = pgd.MarkovClassifier.from_pgmpy(network(name), target)
    rows = blanked(model.sample(2000, 0).drop(columns=target))
    pgd.export(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "rows", **{name: rows[name].astype(object).fillna("").to_numpy(str) for name in rows})
    script = f"""
import os, numpy as np, onnxruntime
os.chdir({str(tmp_path)!r})
session = onnxruntime.InferenceSession("m.onnx")
rows = np.load("rows.npz")
np.save("answer", session.run(None, {{one.name: rows[one.name] for one in session.get_inputs()}})[0])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""
    peak_kilobytes = int(python("-c", script).stdout)
    assert peak_kilobytes < 400_000
    assert_allclose(np.load(tmp_path / "answer.npy"), model.predict_proba(rows), atol=1e-9)
