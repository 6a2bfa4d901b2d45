"""A stored model's fields, each checked as it is taken."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from tallymeans._kernels.arrays import Array, Floats

_RULES: dict[str, Callable[[Floats], Array]] = {
    "finite": np.isfinite,
    "finite and not negative": lambda values: (values >= 0) & (values < np.inf),
    "finite and above 0": lambda values: (values > 0) & (values < np.inf),
    "logarithms": lambda values: values < np.inf,
    "logarithms of probabilities": lambda values: values <= 1e-9,
    "weights": lambda values: values > -np.inf,
    "probabilities": lambda values: ~((values < 0) | (values > 1)),
    "numbers": lambda values: np.ones_like(values, bool),
}
COUNTS = "finite and not negative"


class Fields:
    """`taken` gathers the fields that have passed.

    A pickle's are not checked: it must give back the model as it was, whatever was done to it.
    """

    def __init__(self, stored: Any, owner: str, is_checked: bool = True) -> None:
        self._stored, self._owner, self.is_checked = dict(stored), owner, is_checked
        self.taken: dict[str, Any] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._stored

    def refuse(self, name: str, expected: str) -> NoReturn:
        raise ValueError(f"{self._owner} is inconsistent: {name} must be {expected}.")

    def raw(self, name: str) -> Any:
        if name not in self._stored:
            self.refuse(name, "present")
        return self._stored[name]

    def value(self, name: str, expected: str, is_sound: Callable[[Any], Any]) -> Any:
        value = self.raw(name)
        if self.is_checked and not is_sound(value):
            self.refuse(name, expected)
        self.taken[name] = value
        return value

    def whole(self, name: str, least: int = 0) -> int:
        expected = f"a whole number of at least {least}"
        return self.value(name, expected, lambda n: isinstance(n, Integral) and int(n) >= least)

    def number(self, name: str, rule: str) -> Any:
        return self.value(
            name, rule, lambda x: isinstance(x, Real) and _RULES[rule](np.array(x, float))
        )

    def table(self, name: str, shape: tuple[int, ...], rule: str, dtypes: str = "d") -> Array:
        """A size of -1 in `shape` is any but 0."""
        table = np.asarray(self.raw(name))
        if not self.is_checked:
            return table
        fits = table.ndim == len(shape) and all(
            size == wanted or (wanted == -1 and size)
            for size, wanted in zip(table.shape, shape, strict=True)
        )
        if not fits or table.dtype.kind not in "iuf":
            self.refuse(name, f"numbers of shape {shape}, not {table.dtype} of shape {table.shape}")
        if not _RULES[rule](table).all():
            self.refuse(name, rule)
        self.taken[name] = table if table.dtype.char in dtypes else table.astype(dtypes[0])
        return self.taken[name]

    def positions(self, name: str, length: int, stop: int, dtype: str) -> Array:
        if np.asarray(self.raw(name)).dtype.kind not in "iu" or np.max(self.raw(name)) >= stop:
            self.refuse(name, f"whole numbers below {stop}")
        return self.table(name, (length,), COUNTS, dtype)

    def within(self, stored: Any, owner: str) -> Fields:
        return Fields(stored, owner, self.is_checked)

    def classes(self) -> int:
        """Take `classes_`, and return their number."""

        def are_sound(labels: Any) -> bool:
            is_flat = isinstance(labels, np.ndarray) and labels.ndim == 1
            return is_flat and len(set(labels)) == len(labels) > 0

        return len(self.value("classes_", "one or more distinct values", are_sound))

    def columns(self) -> int:
        """Take the attributes that every estimator has, and return the number of columns."""
        n_columns = self.whole("n_features_in_", 1)
        if "feature_names_in_" in self:
            self.value(
                "feature_names_in_",
                f"{n_columns} strings",
                lambda names: (
                    np.shape(names) == (n_columns,) and all(isinstance(n, str) for n in names)
                ),
            )
        return n_columns
