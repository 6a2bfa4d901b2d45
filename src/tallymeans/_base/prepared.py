"""Tables that are derived from a model's attributes once, and kept beside it for later calls.

They are no part of its state, and never go stale. A replaced attribute is another object. A change
in place is found by comparing bytes. That would take longer than the call for a large table, so
those that a model names in `_sealed_attributes` are made read-only.
"""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary, finalize

import numpy as np

from tallymeans._kernels.arrays import Array

#: A larger table is sealed.
MOST_WRITABLE_BYTES = 2**20
_SEALED: WeakValueDictionary[int, Array] = WeakValueDictionary()
#: By the id of each model, since a subclass may be unhashable.
_KEPT: dict[int, dict[Hashable, _Entry]] = {}


class _Entry(NamedTuple):
    sources: tuple[Any, ...]
    snapshots: list[tuple[Any, bytes]]  # of the arrays among them that are not sealed
    value: Any

    def holds_for(self, sources: tuple[Any, ...]) -> bool:
        holds = all(map(operator.is_, self.sources, sources, strict=False))
        for array, snapshot in self.snapshots:
            # Unlike ==, startswith reads an array where it lies.
            holds = holds and snapshot.startswith(array.ravel("A"))
        return holds


def sealed(table: Array) -> Array:
    """The table as it is published. Nothing else may hold it."""
    if table.nbytes <= MOST_WRITABLE_BYTES or id(table) in _SEALED:
        return table
    # A view of a read-only array cannot be made writable again.
    (table.base if isinstance(table.base, np.ndarray) else table).flags.writeable = False
    view = table.view()
    view.flags.writeable, _SEALED[id(view)] = False, view
    return view


def prepared[Value](
    model: Any, key: Hashable, sources: tuple[Any, ...], make: Callable[[], Value]
) -> Value:
    """What `make` derives from these attributes. It must not hold the model, or that never dies."""
    entry = _KEPT.get(id(model), {}).get(key)
    if entry is not None and entry.holds_for(sources):
        return entry.value
    return keep(model, key, sources, make())


def keep[Value](model: Any, key: Hashable, sources: tuple[Any, ...], value: Value) -> Value:
    """Unless a source could change unseen, as a list could."""
    if all(map(_can_be_watched, sources)):
        arrays = [s for s in sources if isinstance(s, np.ndarray) and id(s) not in _SEALED]
        snapshots = [(array, array.tobytes("A")) for array in arrays]
        if id(model) not in _KEPT:
            finalize(model, _KEPT.pop, id(model), None)
        _KEPT.setdefault(id(model), {})[key] = _Entry(sources, snapshots, value)
    return value


def _can_be_watched(value: Any) -> bool:
    if isinstance(value, tuple):
        return not any(isinstance(v, np.ndarray) for v in value) and all(
            map(_can_be_watched, value)
        )
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    return value is None or isinstance(value, int | float | str | frozenset | np.generic)


def take(model: Any, key: Hashable, sources: tuple[Any, ...]) -> Any:
    """What was kept, if it still holds, for the caller alone to change."""
    entry = _KEPT.get(id(model), {}).pop(key, None)
    return entry.value if entry is not None and entry.holds_for(sources) else None


def forget(model: Any) -> None:
    _KEPT.get(id(model), {}).clear()
