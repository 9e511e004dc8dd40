"""How ``compare`` sums up its disagreements."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest

import pgm_discrim as pgd
from tests.random_cases import binary, network


def test_the_groups_are_the_planted_ones():
    states = binary("abcdef")
    f = pgd.DiscriminationFunction(states, {("f",): [1.0, 2.0]})
    flips = {("a", "b"): [[0, 0], [0, -9]], ("c", "d", "e"): np.where(np.arange(8).reshape(2, 2, 2) == 0, -9, 0)}
    comparison = pgd.compare(f, f + pgd.DiscriminationFunction(states, flips), names=("old", "<new>"))
    rules = [{entry["variable"]: entry["state"] for entry in group["findings"]} for group in comparison.groups]
    assert rules == [{name: states[name][k] for name in names} for names, k in (("ab", 1), ("cde", 0))]
    assert [entry[key] for entry in comparison.groups for key in ("rate", "share")] == pytest.approx(
        [1, 8 / 11, 1, 3 / 11]
    )
    assert comparison.changes == ({"first": 1, "second": -1, "share": pytest.approx(11 / 32)},)
    assert "old and <new>" in str(comparison)
    assert "old and &lt;new&gt;" in comparison.to_html()
    assert 'class="chart' in comparison.to_html()
    assert json.loads(json.dumps(comparison.to_dict()))["names"] == ["old", "<new>"]


def test_the_groups_figures_are_those_of_the_rows():
    model = pgd.MarkovClassifier.from_pgmpy(network("child"), "Disease")
    other = model.with_prevalence(dict(zip(model.classes, [0.5, 0.1, 0.1, 0.1, 0.1, 0.1], strict=True)))
    rows = model.sample(2000, 0).drop(columns="Disease")
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    comparison, differ = pgd.compare(model, other, rows), model.predict(rows) != other.predict(rows)
    assert comparison.names == ("the first model", "the second model")
    assert comparison.groups
    left = pd.Series(True, rows.index)
    for group in comparison.groups:
        inside = left.copy()
        for name, state in (entry.values() for entry in group["findings"]):
            inside &= rows[name].isna() if state is None else rows[name] == state
        assert (group["rate"], group["share"]) == pytest.approx((differ[inside].mean(), inside[differ].mean()))
        left &= ~inside
    assert sum(entry["share"] for entry in comparison.changes) == pytest.approx(differ.mean())


def test_a_lone_row_is_no_group_and_names_are_two():
    states = binary("abc")
    f, rows = (
        pgd.DiscriminationFunction(states, {(name,): [0.0, 1.0] for name in states}),
        itertools.product(*states.values()),
    )
    assert "No few findings" in str(pgd.compare(f - 2.5, f - 3.5, pd.DataFrame(rows, columns=list(states))))
    with pytest.raises(pgd.InputError, match="names must be two"):
        pgd.compare(f, f, names="ab")


def test_ties_are_pointed_out():
    f = pgd.DiscriminationFunction({"a": [0, 1, 2]}, {("a",): [0.0, -0.1, 1.0]})
    assert pgd.compare(f, f + 0.2).notes == (
        "In 50.0% of the disagreements, one of the two has a tie between both decisions.",
    )
