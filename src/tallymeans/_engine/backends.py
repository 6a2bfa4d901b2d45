"""Which kernels this installation and this processor can run."""

import functools
import importlib
import importlib.util
import warnings
from types import SimpleNamespace

from tallymeans._kernels import python

_NATIVE = "tallymeans._kernels.native"


@functools.cache
def load_backends() -> dict[str, SimpleNamespace]:
    """Each usable backend's kernel modules, slowest backend first."""
    backends = {
        "python": SimpleNamespace(**{name: getattr(python, name) for name in python.__all__})
    }
    if importlib.util.find_spec(_NATIVE) is None:
        return backends
    failures = []
    instruction_sets = []
    try:
        instruction_sets = importlib.import_module(f"{_NATIVE}.cpu").instruction_sets()
    except (ImportError, ValueError) as error:
        failures.append(f"processor detection: {error}")
    for backend in instruction_sets:
        try:
            modules = {
                name: importlib.import_module(f"{_NATIVE}.{name}_{backend}")
                for name in python.__all__
            }
        # An extension built for another NumPy raises ValueError.
        except (ImportError, ValueError) as error:
            failures.append(f"{backend}: {error}")
        else:
            backends[backend] = SimpleNamespace(**modules)
    if failures:
        warnings.warn(
            f"tallymeans could not load its compiled kernels ({'; '.join(failures)}). "
            f"It will use the {list(backends)[-1]!r} backend; reinstalling may help.",
            RuntimeWarning,
            stacklevel=2,
        )
    return backends


def available_backends() -> list[str]:
    """Name the backends that can run here, slowest first. The last one is the default."""
    return list(load_backends())
