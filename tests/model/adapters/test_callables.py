import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from tests.random_cases import binary, random_function, ring, rngs


@given(rngs)
def test_a_function_is_recovered_with_and_without_its_graph(rng):
    f = random_function(rng)
    for graph in (None, f.interaction_graph()):
        converted = pgd.from_callable(f, f.state_names, graph=graph, classes=f.classes)
        assert_allclose(converted.to_array(), f.to_array(), atol=1e-10)


def test_a_graph_needs_only_as_many_rows_as_its_dimension_and_a_test():
    rng = np.random.default_rng(0)
    f, edges = ring(60, rng)
    asked = []
    converted = pgd.from_callable(lambda rows: asked.append(len(rows)) or f(rows), f.state_names, graph=edges)
    assert asked == [pgd.dimension(edges, 2), 512]
    rows = pd.DataFrame(rng.integers(2, size=(50, 60)))
    assert_allclose(converted(rows), f(rows), atol=1e-10)
    with pytest.raises(pgd.NotMarkovError, match=r"\(7, 8\) are not joined") as caught:
        pgd.from_callable(f, f.state_names, graph=edges[:7] + edges[8:])
    assert caught.value.variables == (7, 8)
    with pytest.raises(pgd.TooLargeError, match="graph="):
        pgd.from_callable(f, f.state_names)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda rows: [0.0], "must return shape"),
        (lambda rows: rows["a"] * np.nan, "nan at"),
        (lambda rows: np.where(rows["a"], np.inf, 0), "smoothing"),
        (lambda rows: ["x"] * len(rows), "real numbers"),
    ],
)
def test_bad_answers_are_named(fn, message):
    with pytest.raises(pgd.InputError, match=message):
        pgd.from_callable(fn, binary("ab"), graph=[])
