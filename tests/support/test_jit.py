import importlib.util
import re
import threading
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from numpy.testing import assert_allclose

import pgm_discrim as pgd
from pgm_discrim.support.jit import kernel as jit
from tests.random_cases import bayesian, cpd, network, random_bayesian
from tests.support.test_signals import python

SOURCE = "from pgm_discrim.support.jit.kernel import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Loads the kernel anew, as a new process would."""
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"{tmp_path.name}.py").write_text(SOURCE)
    return lambda: importlib.reload(importlib.import_module(tmp_path.name)).double


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_costs_one_compilation(fresh, tmp_path, suffix):
    assert fresh()(1) == 2
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    for hits in (0, 1):
        double = fresh()
        assert double(2) == 4
        assert sum(double.compiled.stats.cache_hits.values()) == hits


@pytest.mark.parametrize(("changed", "expected"), [("nothing", "12 1"), ("helper", "7 0"), ("constants", "18 0")])
def test_an_upgrade_of_any_file_that_a_kernel_includes_runs_the_new_code(tmp_path, changed, expected):
    decorators = "from pgm_discrim.support.jit.kernel import lean_kernel, step\n"
    sources = {
        "constants": "FACTOR = 2\n",
        "helper": decorators + "from constants import FACTOR\n@step\ndef scaled(x): return FACTOR * x\n",
        "middle": decorators + "from helper import scaled\n@step\ndef passed_on(x): return scaled(x)\n",
        "entry": decorators + "from middle import passed_on\n@lean_kernel\ndef run(x): return passed_on(x)\n",
    }
    upgrades = {"constants": "FACTOR = 3\n", "helper": sources["helper"].replace("FACTOR * x", "1 + x")}
    script = "from entry import run; print(run(6), sum(run.compiled.stats.cache_hits.values()))"

    def answer_and_cache_hits():
        done = python("-B", "-c", script, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        return done.stdout.strip() or done.stderr

    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    assert answer_and_cache_hits() == "12 0"
    if changed in upgrades:
        (tmp_path / f"{changed}.py").write_text(upgrades[changed])
    assert answer_and_cache_hits() == expected


def test_a_full_disk_costs_a_compilation(fresh, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "save", full)
    assert fresh()(3) == 6


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("numba.core.caching", "FunctionCache.load_overload"),
        ("numba.core.caching", "FunctionCache.save_overload"),
        ("numba.core.caching", "FunctionCache.flush"),
        ("numba.core.caching", "IndexDataCacheFile._load_index"),
        ("numba.core.event", "TimingListener"),
        ("numba.core.cpu", "CPUTargetOptions._nrt"),
        ("numba.core.cpu", "CPUTargetOptions.no_cpython_wrapper"),
        ("numba.cpython.unsafe.numbers", "trailing_zeros"),
    ],
)
def test_numba_still_has_the_private_parts_that_jit_uses(module, name):
    try:
        attrgetter(name)(importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        pytest.fail(f"numba no longer has {module}.{name} ({error}). Update pgm_discrim/support/jit/compiler.py.")


def test_no_other_file_imports_a_private_module_of_numba():
    sources = Path(pgd.__file__).parent.rglob("*.py")
    users = [path.name for path in sources if re.search(r"(from|import) numba\.(?!extending)", path.read_text("utf-8"))]
    assert users == ["compiler.py"]


def module_of(tmp_path, monkeypatch, source):
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"{tmp_path.name}.py").write_text("from pgm_discrim.support.jit.kernel import *\n" + source)
    return importlib.import_module(tmp_path.name)


def test_a_kernel_is_interpreted_until_a_call_is_long_and_then_loaded_from_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_LONGEST_CALL", 0.03)
    source = "@kernel\ndef one(): return 1\n@interpretable(lambda n: n)\ndef more(n): return n + one()\n"
    module = module_of(tmp_path, monkeypatch, source)
    assert (module.more(5), jit.is_compiled(module.more)) == (6, False)
    assert (module.more(10**6), jit.is_compiled(module.more)) == (10**6 + 1, True)
    importlib.reload(module)
    assert (module.more(5), jit.is_compiled(module.more)) == (6, True)


def small_answers(rng):
    model = pgd.MarkovClassifier.from_pgmpy(random_bayesian(rng, zeros=rng.choice([0, 0.3]))[0], "y")
    rows = model.sample(12, rng).astype(object)
    rows = rows.mask(rng.random(rows.shape) < 0.5)
    filled = [model.impute(rows, method="sample", seed=0), model.impute(rows, method="joint")]
    unlabelled = rows.drop(columns="y")
    refitted = pgd.fit_fixed_discrimination(model, rows.assign(y=filled[0]["y"]), tol=1e-9)
    return [
        model.predict_proba(rows),
        *map(model.log_probability, [rows, *filled]),
        pgd.value_of_information(model, unlabelled),
        pgd.sufficient_reason(model, unlabelled).cells.astype(float),
        refitted.log_probability(rows).sum(),
    ]


@pytest.mark.filterwarnings("ignore::pgm_discrim.PgmDiscrimWarning")
@pytest.mark.parametrize("seed", range(6))
def test_interpreted_and_compiled_kernels_agree(seed, monkeypatch):
    def interpreted(self, *arguments):
        return self._interpret(arguments) if self._steps else compiled(self, *arguments)

    def compiled(self, *arguments):
        return jit._compiled(self.function)(*arguments)

    answers = []
    for call in (interpreted, compiled):
        monkeypatch.setattr(jit.Kernel, "__call__", call)
        answers.append(small_answers(np.random.default_rng(seed)))
    for first, second in zip(*answers, strict=True):
        assert_allclose(first, second, atol=1e-6)


def test_a_small_network_waits_for_no_compiler(tmp_path):
    script = """
import pgm_discrim as pgd
asia, row = pgd.example_network("asia"), {"smoke": "yes", "dysp": "yes", "xray": "yes"}
print(pgd.case_report(asia, row, target="lung", variables=["tub", "bronc"]), pgd.analyze(asia, "either"))
model = pgd.MarkovClassifier.from_pgmpy(asia, "bronc")
model.predict_proba(model.sample(100, 0)[["smoke", "xray"]])
"""
    done = python("-c", script, NUMBA_CACHE_DIR=str(tmp_path))
    assert "with probability 72.4%" in done.stdout, done.stderr
    assert not list(tmp_path.rglob("*.nbi"))


def test_another_process_compiles_a_kernel_that_was_interpreted_for_long(tmp_path, monkeypatch):
    monkeypatch.setattr(jit, "_LONGEST_CALL", 0.15)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    module = module_of(
        tmp_path, monkeypatch, "@interpretable(lambda cells: 1, 100.0)\ndef total(cells): return cells.sum()\n"
    )
    before = set(threading.enumerate())
    assert module.total(np.ones(3)) == 3
    assert set(threading.enumerate()) <= before

    module.total._seconds_left = 80.0
    assert (module.total(np.ones(4)), jit.is_compiled(module.total)) == (4, False)
    for waiter in set(threading.enumerate()) - before:
        waiter.join()
    assert module.total(np.ones(5)) == 5
    assert sum(module.total.compiled.stats.cache_hits.values()) == 1


@pytest.mark.parametrize("n_findings", [1, 12, 108])
def test_a_first_report_on_a_large_network_waits_for_no_compiler_and_is_the_same(n_findings, tmp_path):
    """Two of the first 12 findings contribute equally, and rounding must not rank them."""
    model = pgd.MarkovClassifier.from_pgmpy(network("pathfinder"), "Fault")
    row = model.sample(1, seed=0).drop(columns="Fault").iloc[0, :n_findings].to_dict()
    script = f"""
import pgm_discrim as pgd
from pgm_discrim.support.jit import compiler, kernel
compiler.compile_elsewhere = lambda *_, **__: None
kernel.time = type("Stopped", (), {{"monotonic": float}})  # A busy machine must not use up the time for interpreting.
print(pgd.case_report(pgd.example_network("pathfinder"), {row}, target="Fault"))
"""
    done = python("-c", script, NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("*.nbi"))
    assert done.stdout.strip() == str(pgd.case_report(network("pathfinder"), row, target="Fault")).strip()


@pytest.mark.parametrize("interpreted", [False, True])
def test_rounding_does_not_break_a_tie_between_modes(interpreted, monkeypatch):
    if interpreted:
        monkeypatch.setattr(jit.Kernel, "__call__", lambda self, *arguments: self._interpret(arguments))
    states = {"y": [0, 1, 2], "x": ["first", "second"]}
    for prior in np.random.default_rng(0).dirichlet([1, 1], 20):
        shares = [prior[0] / 2, prior[0] / 2, prior[1]]
        tables = [cpd(states, "y", [], shares), cpd(states, "x", ["y"], [[0.3, 0.7, 0.5], [0.7, 0.3, 0.5]])]
        model = pgd.MarkovClassifier.from_pgmpy(bayesian(tables), "y")
        assert model.impute({"x": None, "y": None})["x"].item() == "first"
