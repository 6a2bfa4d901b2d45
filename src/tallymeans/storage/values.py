"""Python values as JSON and arrays. Whatever JSON lacks is an object with one key, its tag."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from tallymeans._data.table.bins import Interval
from tallymeans._data.table.schema import ColumnKind
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Array
from tallymeans.bayes.mixed.registry import KINDS
from tallymeans.storage import scalars
from tallymeans.storage.archive import PLAIN_KINDS

_SHORT_LIST = 32  # a longer one of strings, or of NumPy scalars, goes into arrays
_STRINGS_AT_A_TIME = 2**16
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_STATE_WORDS = 624


class Packer:
    """What can be a label or a column's name keeps its very type. A container only its items."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def pack(self, value: Any, where: str) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": str(value)}
        if (
            isinstance(value, np.ndarray)
            or nw.dependencies.is_into_series(value)
            or nw.dependencies.is_into_dataframe(value)
            or nw.dependencies.is_pandas_index(value)
        ):
            return self._pack_array(np.asarray(value), where)
        if isinstance(value, ColumnKind):
            return value.plain()
        if isinstance(value, Interval):
            return str(value)
        if isinstance(value, Mapping):
            if len(value) > _SHORT_LIST:
                items = self._pack_list(list(value.values()), where)
            else:
                items = [self.pack(item, f"{where}.{key}") for key, item in value.items()]
            return {"dict": [self._pack_list(list(value), where), items]}
        if isinstance(value, list | range):
            return self._pack_list(value, where)
        if type(value) in _COLLECTIONS.values():
            items = value if type(value) is tuple else sorted(value, key=repr)
            return {type(value).__name__: self._pack_list(items, where)}
        if isinstance(value, np.random.RandomState):
            state: Any = value.get_state(legacy=False)
            if state["bit_generator"] == "MT19937":
                words, position = state["state"]["key"], state["state"]["pos"]
                return {"random": [self._keep(words), position, state["has_gauss"], state["gauss"]]}
        if (scalar := scalars.taken_apart(value)) is not None:
            tag, parts = scalar
            return {tag: self.pack(parts, where)}
        if (name := scalars.dtype_name(value)) is not None:
            return {"dtype": name}
        what = "callable" if callable(value) else type(value).__name__
        raise TypeError(f"Cannot save {where}: a {what} cannot be stored without pickle.")

    def _keep(self, array: Array) -> str:
        self.arrays[name := f"array{len(self.arrays)}"] = array
        return name

    def _pack_array(self, array: Array, where: str) -> Any:
        if array.dtype.kind in PLAIN_KINDS:
            return {"array": self._keep(array)}
        return {"objects": [list(array.shape), self._pack_list(array.ravel().tolist(), where)]}

    def _pack_list(self, values: Any, where: str) -> Any:
        kinds = set(map(type, values))
        if kinds == {np.ndarray} and _stand_side_by_side(values):
            widths = np.array([table.shape[1] for table in values], np.int64)
            return {"tables": [self._keep(np.concatenate(values, axis=1)), self._keep(widths)]}
        if len(values) > _SHORT_LIST and len(kinds) == 1:
            if kinds == {str}:
                return self._pack_strings(values)
            if kinds == {np.str_}:
                return {"numpy_strings": self._pack_strings(values)}
            if isinstance(first := values[0], np.generic) and first.dtype.kind in "biuf":
                return {"scalars": self._keep(np.array(values))}
        return [self.pack(value, where) for value in values]

    def _pack_strings(self, values: Any) -> Any:
        encoded, lengths = bytearray(), np.empty(len(values), np.int64)
        for span in cut(range(len(values)), _STRINGS_AT_A_TIME):
            encoded += "".join(values[span]).encode(errors="surrogatepass")
            lengths[span] = list(map(len, values[span]))
        text = np.frombuffer(encoded, np.uint8)
        return {"strings": [self._keep(text), self._keep(lengths)]}


class Unpacker:
    def __init__(self, arrays: dict[str, Array]) -> None:
        # Each array is handed out once, so a small header cannot multiply a large one.
        self._arrays = dict(arrays)

    def unpack(self, packed: Any) -> Any:
        if isinstance(packed, list):
            return list(map(self.unpack, packed))
        if not isinstance(packed, dict):
            return packed
        ((tag, body),) = packed.items()
        match tag:
            case "float":
                return float(body)
            case "scalar":  # of format version 1
                return self._take(body).reshape(())[()]
            case "scalars":
                return list(self._take(body).reshape(-1))
            case "numpy_strings":
                return list(map(np.str_, self.unpack(body)))
            case "array":
                return self._take(body)
            case "objects":
                return np.fromiter(self.unpack(body[1]), object).reshape(body[0])
            case "strings":
                return self._strings(*map(self._take, body))
            case "tables":
                joined, widths = map(self._take, body)
                if widths.min() < 1 or widths.sum(dtype=float) != joined.shape[1]:
                    raise ValueError("the widths of its tables do not add up.")
                return np.split(joined, np.cumsum(widths[:-1]), axis=1)
            case "dict":
                return dict(zip(*self.unpack(body), strict=True))
            case "tuple" | "set" | "frozenset":
                return _COLLECTIONS[tag](self.unpack(body))
            case "dtype":
                return np.dtype(body).type
            case "column":
                return _column(packed)
            case "random":
                return _random_state(self._take(body[0]), *body[1:])
            case _:
                return scalars.put_together(tag, self.unpack(body))

    def _take(self, name: str) -> Array:
        if name not in self._arrays:
            raise ValueError(f"it lacks the array {name!r}, or uses it twice.")
        return self._arrays.pop(name)

    @staticmethod
    def _strings(encoded: Array, lengths: Array) -> list[str]:
        text = encoded.tobytes().decode(errors="surrogatepass")
        if lengths.dtype != np.int64 or lengths.min() < 0 or lengths.sum(dtype=float) != len(text):
            raise ValueError("the lengths of its strings do not add up.")
        starts = np.concatenate([[0], np.cumsum(lengths)])
        return [
            text[start:stop]
            for span in cut(range(len(lengths)), _STRINGS_AT_A_TIME)
            for start, stop in itertools.pairwise(starts[span.start : span.stop + 1].tolist())
        ]


def _stand_side_by_side(arrays: list[Array]) -> bool:
    forms = {(array.dtype, array.shape[:1], array.ndim, array.size > 0) for array in arrays}
    return forms == {(np.dtype(np.float64), arrays[0].shape[:1], 2, True)}


def _column(plain: dict[str, Any]) -> ColumnKind:
    column = ColumnKind.from_plain(plain)
    if column.kind not in (*KINDS, "numeric", "drop") or (column.kind == "binned") != bool(
        column.bins
    ):
        raise ValueError(
            f"it has a column of the kind {column.kind!r} with {len(column.bins)} bins."
        )
    return column


def _random_state(words: Array, position: int, has_gauss: int, gauss: float) -> Any:
    # NumPy would read wherever the position points.
    if words.shape != (_STATE_WORDS,) or not 0 <= position <= _STATE_WORDS:
        raise ValueError("its random state is malformed.")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", words, position, has_gauss, gauss))
    return random
