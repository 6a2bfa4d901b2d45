"""Choosing a backend, and that the chosen one is what runs."""

import inspect

import numpy as np
import pytest
from scipy import sparse
from support import BAYES, ROOT, counts, run_python

import tallymeans
from tallymeans._engine import config
from tallymeans._engine.backends import load_backend
from tallymeans._kernels import python

KERNELS = [name for name, value in vars(python).items() if inspect.ismodule(value)]
KERNELS = [name for name in KERNELS if not hasattr(getattr(python, name), "__path__")]


def test_the_forced_backend_runs_on_every_thread(backend, monkeypatch, tiny_blocks):
    used = set()

    class Spy:
        def __init__(self, name):
            self.name = name

        def __getattr__(self, kernel):
            used.add((self.name, kernel))
            return getattr(load_backend(self.name), kernel)

    monkeypatch.setattr(config, "load_backend", Spy)
    monkeypatch.setattr("tallymeans.cluster.method._LEAST_WORK", 0)
    monkeypatch.setattr("tallymeans.cluster.assign.dense.is_worth_sifting", lambda *_: True)
    X, y = counts(300, 6, 3)
    with tallymeans.config_context(n_threads=3):
        for rows in (X, sparse.csr_array(X)):
            for name in BAYES:
                getattr(tallymeans, name)().fit(rows, y).predict(rows)
            tallymeans.KMeans(2, max_iter=2).fit(rows)
            tallymeans.KMeans(2, max_iter=2).fit(rows[:9])
        tallymeans.KMeans(8, max_iter=2).fit(counts(70, 20, 2)[0]).predict(counts(300, 20, 2)[0])
        tallymeans.ComplementNB(alpha="auto").fit(X, y)
        tallymeans.WordCounter().fit(["déjà vu"])
        tallymeans.MultinomialNB().fit(*counts(4, 50, 2)).predict(np.ones((500, 50)))
        tallymeans.WeightedNB({0: "text"}).fit([["some words", 1], ["more", 2]], [0, 1])
    assert tallymeans.get_config()["backend"] == backend
    assert used >= {(backend, kernel) for kernel in KERNELS}
    # A helper may still be leaving an earlier test's job.
    assert {name for name, kernel in used if kernel != "waiting"} == {backend}
    # A compiled module's BACKEND comes from the compiler's own target macros.
    assert backend == load_backend(backend).assign.BACKEND


def test_only_the_backend_in_use_is_loaded(compiled):
    code = """if True:
        import sys, tallymeans
        tallymeans.KMeans(1).fit([[0], [2]])
        print(*{name.rpartition("_")[2] for name in sys.modules if ".native." in name})
    """
    loaded = run_python(code, TALLYMEANS_BACKEND=compiled).stdout.split()
    assert set(loaded) & set(tallymeans.available_backends()) == {compiled}


def functions_of(owner):
    return {
        name: value
        for name, value in vars(owner).items()
        if not name.startswith("_")
        and (inspect.isbuiltin(value) or inspect.ismethoddescriptor(value))
    }


@pytest.mark.parametrize("kernel", KERNELS)
def test_every_kernel_has_a_twin_with_its_signature(compiled, kernel):
    native, twin = getattr(load_backend(compiled), kernel), getattr(python, kernel)
    pairs = [(function, getattr(twin, name)) for name, function in functions_of(native).items()]
    for kind in (value for name, value in vars(native).items() if not name.startswith("_")):
        if isinstance(kind, type) and kind.__module__.startswith("tallymeans._kernels.native"):
            own = getattr(twin, kind.__name__)
            pairs += [(method, getattr(own, name)) for name, method in functions_of(kind).items()]
    assert pairs
    for function, other in pairs:
        assert [*inspect.signature(function).parameters] == [*inspect.signature(other).parameters]


def test_the_twins_mirror_the_compiled_kernels():
    folder = ROOT / "src/tallymeans/_kernels"
    native, twins = (
        {
            file.relative_to(folder / side).with_suffix("").as_posix()
            for file in (folder / side).rglob(pattern)
        }
        for side, pattern in (("native", "*.pyx"), ("python", "[!_]*.py"))
    )
    assert native - twins == {"read/conversion", "runtime/cpu"}
    assert twins < native
    assert {name.rpartition("/")[2] for name in twins} == set(KERNELS)


def test_settings_nest_and_are_restored():
    before = tallymeans.get_config()
    with tallymeans.config_context(n_threads=5):
        with pytest.raises(KeyError), tallymeans.config_context(backend="python"):
            raise KeyError(inside := tallymeans.get_config())
        assert inside == {"backend": "python", "n_threads": 5}
        assert tallymeans.get_config() == before | {"n_threads": 5}
    assert tallymeans.get_config() == before


@pytest.mark.parametrize("setting", [{"backend": "gpu"}, {"n_threads": 0}, {"n_threads": 1.5}])
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))), tallymeans.config_context(**setting):
        pass


def test_the_environment_sets_the_defaults():
    code = "import tallymeans; print(tallymeans.get_config())"
    result = run_python(code, TALLYMEANS_BACKEND="python", OMP_NUM_THREADS="1")
    assert result.stdout.strip() == str({"backend": "python", "n_threads": 1})
    assert "TALLYMEANS_BACKEND is 'gpu'" in run_python(code, TALLYMEANS_BACKEND="gpu").stderr


@pytest.mark.skipif(len(tallymeans.available_backends()) == 1, reason="nothing was compiled")
def test_extensions_that_fail_to_load_give_one_warning():
    code = """if True:
        import sys
        for name in ("baseline", "avx2", "avx512"):
            sys.modules[f"tallymeans._kernels.native.score_{name}"] = None
        import tallymeans
        print(tallymeans.available_backends(), tallymeans.KMeans(1).fit([[0], [2]]).inertia_)
    """
    result = run_python(code, TALLYMEANS_BACKEND="")
    assert result.stdout.strip() == "['python'] 2.0"
    assert result.stderr.count("RuntimeWarning") == 1
    assert "score_baseline" in result.stderr


def test_kernels_refuse_arrays_that_do_not_fit(compiled):
    decide = load_backend(compiled).decide
    with pytest.raises(ValueError, match="wrong type, layout or size"):
        decide.best_classes(np.zeros((2, 3)), np.zeros(3), np.zeros(5, np.int32))
