"""The backend and thread count in force, and `kernels`, which follows them."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from contextvars import Context, ContextVar, copy_context
from numbers import Integral
from typing import TYPE_CHECKING, Any

import joblib
from threadpoolctl import ThreadpoolController

from tallymeans._engine.backends import load_backend, usable_backends

_REQUESTED_BACKEND = os.environ.get("TALLYMEANS_BACKEND")
_BACKENDS = usable_backends(_REQUESTED_BACKEND)


def available_backends() -> list[str]:
    """Name the backends that can run here, slowest first. The last one is the default."""
    return list(_BACKENDS)


def _checked_backend(name: str, source: str) -> str:
    if name not in available_backends():
        raise ValueError(f"{source} is {name!r}, but only {available_backends()} can run here.")
    return name


_DEFAULT_BACKEND = _checked_backend(_REQUESTED_BACKEND or _BACKENDS[-1], "TALLYMEANS_BACKEND")
_backend = ContextVar("backend", default=_DEFAULT_BACKEND)
_n_threads: ContextVar[int | None] = ContextVar("n_threads", default=None)


@functools.cache
def _limits() -> tuple[int, list[Any]]:
    """The cores within a container's quota, and the OpenMP runtimes. Both are slow to find."""
    return joblib.cpu_count(), ThreadpoolController().select(user_api="openmp").lib_controllers


def thread_count() -> int:
    """We use no OpenMP, but whatever holds scikit-learn's K-means to fewer threads holds us too."""
    if (chosen := _n_threads.get()) is not None:
        return chosen
    n_cores, runtimes = _limits()
    caps = [n_cores, *(runtime.num_threads for runtime in runtimes)]
    if hasattr(os, "sched_getaffinity"):
        caps.append(len(os.sched_getaffinity(0)))
    # OpenMP allows a list, one count for each level of nesting.
    if (requested := os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()).isdecimal():
        caps.append(int(requested))
    return min(filter(None, caps))


def settings_for_tasks(n_threads: int) -> Context:
    """The caller's settings. OpenMP's limit is the calling thread's alone, so it is written in."""
    context = copy_context()
    context.run(_n_threads.set, n_threads)
    return context


def with_settings_fixed[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """For a function that runs many short jobs: counting the threads takes as long as one."""

    @functools.wraps(function)
    def fixed(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        return settings_for_tasks(thread_count()).run(function, *arguments, **options)

    return fixed


def get_config() -> dict[str, Any]:
    """Return the settings in force: ``{"backend": ..., "n_threads": ...}``."""
    return {"backend": _backend.get(), "n_threads": thread_count()}


@contextlib.contextmanager
def config_context(*, backend: str | None = None, n_threads: int | None = None) -> Iterator[None]:
    """Change the settings inside a ``with`` block, for the current thread or task.

    Parameters
    ----------
    backend : str, optional
        One of `available_backends`.
    n_threads : int, optional
        The most threads that a call may use. It changes no result.
    """
    if n_threads is not None and (not isinstance(n_threads, Integral) or n_threads < 1):
        raise ValueError(f"n_threads must be a whole number of at least 1, not {n_threads!r}.")
    with contextlib.ExitStack() as undo:
        if backend is not None:
            undo.callback(_backend.reset, _backend.set(_checked_backend(backend, "backend")))
        if n_threads is not None:
            undo.callback(_n_threads.reset, _n_threads.set(int(n_threads)))
        yield


def backend_name() -> str:
    return _backend.get()


def is_compiled() -> bool:
    return _backend.get() != "python"


class _ActiveKernels:
    def __getattribute__(self, name: str) -> Any:
        return getattr(load_backend(_backend.get()), name)


# Every backend has the python backend's names and signatures.
if TYPE_CHECKING:
    from tallymeans._kernels import python

    kernels = python
else:
    kernels = _ActiveKernels()
