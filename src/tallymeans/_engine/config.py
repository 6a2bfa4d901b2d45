"""The backend and thread count in force, and `kernels`, which follows them."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from contextvars import ContextVar
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallymeans._engine.backends import available_backends, load_backends


def _checked_backend(name: str, source: str) -> str:
    if name not in available_backends():
        raise ValueError(f"{source} is {name!r}, but only {available_backends()} can run here.")
    return name


_DEFAULT_BACKEND = _checked_backend(
    os.environ.get("TALLYMEANS_BACKEND") or available_backends()[-1], "TALLYMEANS_BACKEND"
)
_backend = ContextVar("backend", default=_DEFAULT_BACKEND)
_n_threads: ContextVar[int | None] = ContextVar("n_threads", default=None)


@functools.cache
def _container_quota() -> int | None:
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return math.ceil(int(quota) / int(period))
    except (OSError, ValueError):
        return None


def thread_count() -> int:
    if (chosen := _n_threads.get()) is not None:
        return chosen
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # OpenMP allows a list, one count for each level of nesting.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    caps = [_container_quota(), int(requested) if requested.isdecimal() else None]
    return min([cores or 1, *filter(None, caps)])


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


def is_compiled() -> bool:
    return _backend.get() != "python"


class _ActiveKernels:
    def __getattribute__(self, name: str) -> Any:
        return getattr(load_backends()[_backend.get()], name)


# Every backend has the python backend's names and signatures.
if TYPE_CHECKING:
    from tallymeans._kernels import python

    kernels = python
else:
    kernels = _ActiveKernels()
