"""Choosing a backend, and that the chosen one is what runs."""

import importlib
import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from support import BAYES, counts, run_python

import tallymeans
from tallymeans._engine.backends import load_backends
from tallymeans._kernels import python


def test_the_forced_backend_runs_on_every_thread(backend, monkeypatch, tiny_blocks):
    used = set()

    class Spy:
        def __init__(self, module):
            self.module = module

        def __getattr__(self, name):
            # A compiled module's BACKEND comes from the compiler's own target macros.
            used.add((self.module.BACKEND, self.module.__name__))
            return getattr(self.module, name)

    for name, modules in load_backends().items():
        spies = SimpleNamespace(**{kernel: Spy(m) for kernel, m in vars(modules).items()})
        monkeypatch.setitem(load_backends(), name, spies)
    X, y = counts(300, 6, 3)
    with tallymeans.config_context(n_threads=3):
        for rows in (X, sparse.csr_array(X)):
            for name in BAYES:
                getattr(tallymeans, name)().fit(rows, y).predict(rows)
            tallymeans.KMeans(2, max_iter=2).fit(rows)
            tallymeans.KMeans(2, max_iter=2).fit(rows[:9])
        tallymeans.MultinomialNB().fit(*counts(4, 50, 2)).predict(np.ones((500, 50)))
        tallymeans.MixedNB({0: "text"}).fit([["some words"]], [0])
    assert tallymeans.get_config()["backend"] == backend
    assert {name for name, _ in used} == {backend}
    assert len(used) == len(python.__all__)


@pytest.mark.parametrize("kernel", python.__all__)
def test_every_kernel_has_a_twin_with_its_signature(compiled, kernel):
    native = importlib.import_module(f"tallymeans._kernels.native.{kernel}_{compiled}")
    functions = {
        name: value
        for name, value in vars(native).items()
        if type(value).__name__ == "cython_function_or_method"
    }
    if kernel == "assign":
        for name in ("assign", "move_to"):
            functions[f"Search.{name}"] = getattr(native.Search, name)
    if kernel == "words":
        for name in ("numbers_of", "words", "select", "in_order"):
            functions[f"Lexicon.{name}"] = getattr(native.Lexicon, name)
    assert functions
    for path, function in functions.items():
        twin = getattr(python, kernel)
        for name in path.split("."):
            twin = getattr(twin, name)
        assert [*inspect.signature(function).parameters] == [*inspect.signature(twin).parameters]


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
    decide = load_backends()[compiled].decide
    with pytest.raises(ValueError, match="wrong type, layout or size"):
        decide.best_classes(np.zeros((2, 3)), np.zeros(3), np.zeros(5, np.int32))
