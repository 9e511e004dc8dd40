import logging

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim import fit_fixed_discrimination as fit
from pgm_discrim.fitting import counts
from tests import oracle
from tests.random_cases import random_function, random_rows, random_states


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(host="127.0.0.1", **options) as local, Client(local):
        yield


def case(missing):
    rng = np.random.default_rng(0)
    f = random_function(rng, 3, random_states(rng, 5, fewest=2), count=6, largest=2)
    rows = random_rows(rng, f.state_names | {"C": list(f.classes)}, 1000, missing).assign(w=rng.random(1000))
    return f, rows, [rows[:0], *(rows[start : start + 300] for start in range(0, 1000, 300))]


def agree(a, b):
    assert_allclose(oracle.Joint.of_model(a).p, oracle.Joint.of_model(b).p, atol=1e-9, rtol=0)
    assert (a.report.n_rows, a.report.n_incomplete) == (b.report.n_rows, b.report.n_incomplete)


@pytest.mark.parametrize(("missing", "kept"), [(0, 2**24), (0.2, 2**24), (0.2, 0)])
def test_chunks_and_dask_agree_with_one_table(cluster, monkeypatch, missing, kept):
    f, rows, chunks = case(missing)
    whole = fit(f, rows, sample_weight="w")
    monkeypatch.setattr(counts, "_KEPT_BYTES", kept)
    agree(fit(f, chunks, sample_weight="w"), whole)
    agree(fit(f, dd.from_pandas(rows, npartitions=3), sample_weight="w"), whole)


def test_dask_prediction_is_lazy_and_keeps_the_index(cluster):
    f, rows, _ = case(0.2)
    model = fit(f, rows)
    table = dd.from_pandas(rows, npartitions=3)
    for method in (model.predict_proba, model.predict_probability, model.log_probability):
        lazy = method(table).compute()
        expected = method(rows)
        assert_allclose(lazy, expected, atol=1e-9)
        assert lazy.index.equals(rows.index)
    assert model.predict(table).compute().tolist() == model.predict(rows).tolist()
    with pytest.raises(pgd.UnknownStateError, match="'typo'"):
        fit(f, dd.from_pandas(rows.assign(x0="typo"), npartitions=2))


def test_an_iterator_serves_complete_rows_only():
    f, rows, chunks = case(0)
    agree(fit(f, iter(chunks)), fit(f, rows))
    with pytest.raises(pgd.InputError, match=r"repeated passes.*list of DataFrames"):
        fit(f, iter(case(0.2)[2]))
    with pytest.raises(pgd.InputError, match="weights in a column"):
        fit(f, chunks, sample_weight=np.ones(1000))


def test_a_source_that_changes_between_passes_is_caught(monkeypatch):
    class Shrinking:
        def __iter__(self):
            chunks.pop()
            return iter(chunks)

    f, _, chunks = case(0.2)
    monkeypatch.setattr(counts, "_KEPT_BYTES", 0)
    with pytest.raises(pgd.InputError, match="second pass"):
        fit(f, Shrinking())


def test_pandas_chunked_reader(tmp_path):
    f, rows, _ = case(0)
    rows.to_csv(tmp_path / "rows.csv")
    with pd.read_csv(tmp_path / "rows.csv", chunksize=128) as reader:
        agree(fit(f, reader), fit(f, rows))
