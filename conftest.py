"""Settings for all tests, and the names that the docstrings' examples use."""

import doctest
import inspect
import os

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import pgm_discrim as pgd
from pgm_discrim.support.jit import kernel as jit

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
# Interpreted kernels round differently, and when they give way to machine code depends on the tests that ran before.
# So this process always compiles. tests/support/test_jit.py, the notebooks and the subprocesses cover the other way.
jit._LONGEST_CALL = 0.0  # noqa: SLF001


_from_module = doctest.DocTestFinder._from_module  # noqa: SLF001


def _is_defined_in(finder, module, item):
    """doctest goes by ``__module__``, which for a public class is the package, and so would skip its examples."""
    if inspect.isclass(item) and item.__module__ == "pgm_discrim":
        return f"\nclass {item.__name__}" in inspect.getsource(module)
    return _from_module(finder, module, item)


doctest.DocTestFinder._from_module = _is_defined_in  # noqa: SLF001


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace, request):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(pgd=pgd, pd=pd, folder=request.getfixturevalue("tmp_path"))
