"""Settings for all tests, and the names that the docstrings' examples use."""

import os

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import pgm_discrim as pgd

os.environ["MPLBACKEND"] = "agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # For the workers and the notebooks, which would otherwise spin on each other.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace, request):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(pgd=pgd, pd=pd, folder=request.getfixturevalue("tmp_path"))
