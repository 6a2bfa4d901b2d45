"""Which kernels this installation and processor can run. A backend is loaded when first used."""

import functools
import importlib
import importlib.util
import pkgutil
import warnings
from types import SimpleNamespace
from typing import Any

_NATIVE = "tallymeans._kernels.native"
#: An extension that was built for another NumPy raises ValueError.
_LOAD_ERRORS = (ImportError, ValueError)


@functools.cache
def load_backend(backend: str) -> Any:
    """An object with the backend's kernel modules, by name."""
    if backend == "python":
        return importlib.import_module("tallymeans._kernels.python")
    modules = {}
    for module in pkgutil.iter_modules(importlib.import_module(_NATIVE).__path__):
        name, _, built_for = module.name.rpartition("_")
        if built_for in (backend, "any"):
            modules[name] = importlib.import_module(f"{_NATIVE}.{module.name}")
    return SimpleNamespace(**modules)


def usable_backends(preferred: str | None) -> tuple[str, ...]:
    """Slowest first. Loads the preferred one, or else the fastest that is not broken."""
    names, failures = ["python"], []
    try:
        if importlib.util.find_spec(_NATIVE):
            names += importlib.import_module(f"{_NATIVE}.cpu").instruction_sets()
    except _LOAD_ERRORS as error:
        failures.append(f"processor detection: {error}")
    for name in sorted(names, key=lambda name: name == preferred)[::-1]:
        try:
            load_backend(name)
            break
        except _LOAD_ERRORS as error:
            failures.append(f"{name}: {error}")
            names.remove(name)
    if failures:
        warnings.warn(
            f"tallymeans could not load its compiled kernels ({'; '.join(failures)}). "
            f"It will use the {names[-1]!r} backend; reinstalling may help.",
            RuntimeWarning,
            stacklevel=2,
        )
    return tuple(names)
