"""Importing the package stays quick, because slow and optional libraries wait until they are used."""

import subprocess
import sys
from pathlib import Path

import pgm_discrim as pgd

DEFERRED = {
    "chardet",
    "click",
    "msgspec",
    "xopen",
    "dask",
    "distributed",
    "jinja2",
    "joblib",
    "llvmlite",
    "matplotlib",
    "numba",
    "pgmpy",
    "pyarrow",
    "scipy",
    "sklearn",
    "statsmodels",
    "threadpoolctl",
    "torch",
    "tqdm",
}
# pandas loads pyarrow where it is installed, so only what comes after pandas counts.
SCRIPT = """
import sys, pandas
before = set(sys.modules)
import pgm_discrim
print(*set(sys.modules) - before)
"""


def test_importing_the_package_loads_no_heavy_library():
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=Path(pgd.__file__).parents[1], text=True)
    loaded = {module.partition(".")[0] for module in modules.split()}
    assert "pgm_discrim" in loaded
    assert not loaded & DEFERRED
