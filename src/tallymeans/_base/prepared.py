"""Tables that are derived from a model's attributes once, and kept beside it for later calls.

They are no part of its state, and never go stale. A replaced attribute is another object. A change
in place is found by comparing bytes. That would take longer than the call for a large table, so
the ones that a fit publishes are sealed: they cannot be changed in place.
"""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from tallymeans._kernels.arrays import Array

Value = TypeVar("Value")

#: A larger table is sealed.
MOST_WRITABLE_BYTES = 2**20


class _Source(NamedTuple):
    """An attribute as it was. An array's bytes are kept unless it is sealed."""

    value: Any
    snapshot: bytes | None

    @staticmethod
    def of(value: Any) -> "_Source":
        is_compared = isinstance(value, np.ndarray) and _SEALED.get(id(value)) is not value
        return _Source(value, value.tobytes("A") if is_compared else None)

    def is_still(self, value: Any) -> bool:
        if isinstance(value, np.ndarray):
            # Unlike ==, startswith reads an array where it lies.
            return value is self.value and (
                self.snapshot is None
                or (not value.dtype.hasobject and self.snapshot.startswith(value.ravel("A")))
            )
        # Anything else, such as a list, could have changed unseen.
        return type(value) is type(self.value) and isinstance(value, _PLAIN) and value == self.value


_PLAIN = (int, float, str, np.generic, type(None))
_SEALED: WeakValueDictionary[int, Array] = WeakValueDictionary()
_KEPT: WeakKeyDictionary[Any, dict[Hashable, tuple[list[_Source], Any]]] = WeakKeyDictionary()


def sealed(table: Array) -> Array:
    """The table as it is published. Nothing else may hold it."""
    if table.nbytes <= MOST_WRITABLE_BYTES or id(table) in _SEALED:
        return table
    # A view of a read-only array cannot be made writable again.
    (table.base if isinstance(table.base, np.ndarray) else table).flags.writeable = False
    view = table.view()
    view.flags.writeable, _SEALED[id(view)] = False, view
    return view


def prepared(
    model: Any, key: Hashable, sources: tuple[Any, ...], make: Callable[[], Value]
) -> Value:
    """What `make` derives from the sources. It must not refer to the model, or that never dies."""
    entry = _KEPT.get(model, {}).get(key)
    if entry is not None and all(map(_Source.is_still, entry[0], sources)):
        return entry[1]
    return keep(model, key, sources, make())


def keep(model: Any, key: Hashable, sources: tuple[Any, ...], value: Value) -> Value:
    _KEPT.setdefault(model, {})[key] = list(map(_Source.of, sources)), value
    return value


def take(model: Any, key: Hashable, sources: tuple[Any, ...]) -> Any:
    """What was kept, if it still holds, for the caller alone to change."""
    entry = _KEPT.get(model, {}).pop(key, None)
    return entry[1] if entry and all(map(_Source.is_still, entry[0], sources)) else None


def forget(model: Any) -> None:
    _KEPT.pop(model, None)
