"""Checking class labels and numbering them."""

from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import column_or_1d

from tallymeans._base.cells import is_missing
from tallymeans._base.matrices import refuse_lazy
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import cut
from tallymeans._kernels.arguments import Array, Floats, Labels

NO_LABELS = "This estimator requires y to be passed, but the target y is None."

_ROWS_AT_A_TIME = 2**16


def encode_labels(y: Any, name: str = "y") -> tuple[Array, Labels]:
    """The distinct labels, sorted, and each row's position among them."""
    labels = _as_column(y, name)
    if len(labels) == 0:
        raise ValueError(f"{name} holds no labels.")
    if labels.dtype.kind in "iub":
        lowest, highest = int(labels.min()), int(labels.max())
        if highest - lowest < _ROWS_AT_A_TIME and highest < 2**63:
            return _encode_small_range(labels, lowest, highest)
    if labels.dtype.kind in "OT":
        return _encode_objects(labels, name)
    spans = cut(range(len(labels)), _ROWS_AT_A_TIME)
    classes = np.unique(np.concatenate([np.unique(labels[span]) for span in spans]))
    if classes.dtype.kind in "fcmM":
        _check_classes(classes, labels, name)
    codes = np.empty(len(labels), np.int32)
    for span in spans:
        codes[span] = np.searchsorted(classes, labels[span])
    return classes, codes


def positions_in(classes: Array, labels: Array) -> Labels:
    """Where each label stands among the classes, or -1."""
    position = {label: number for number, label in enumerate(_comparable(classes))}
    return np.array([position.get(label, -1) for label in _comparable(labels)], np.int32)


def _comparable(labels: Array) -> list[Any]:
    # As Python objects, the same moment in two units could be an int and a datetime.
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _as_column(y: Any, name: str) -> Array:
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    if y is None:
        raise ValueError(NO_LABELS)
    refuse_lazy(y, name)
    if np.ma.is_masked(y):
        _refuse_missing(name, np.flatnonzero(y.mask)[0], "masked")
    if nw.dependencies.is_into_series(y):
        return np.asarray(y.to_numpy())
    labels = column_or_1d(y, warn=True)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        # NumPy has made text of any NaN or number among the strings.
        _encode_objects(np.array(y, object).ravel(), name)
    return labels


def _encode_small_range(labels: Array, lowest: int, highest: int) -> tuple[Array, Labels]:
    codes = np.subtract(
        labels,
        np.int64(lowest),
        out=np.empty(len(labels), np.int32),
        dtype=np.int64,
        casting="unsafe",
    )
    spans = cut(range(len(labels)), _ROWS_AT_A_TIME)
    seen = np.zeros(highest - lowest + 1, bool)
    for span in spans:
        seen[codes[span]] = True
        if seen.all():
            break
    else:
        ranks = np.cumsum(seen, dtype=np.int32) - 1
        for span in spans:
            codes[span] = ranks[codes[span]]
    return (np.flatnonzero(seen) + lowest).astype(labels.dtype), codes


def _encode_objects(labels: Array, name: str) -> tuple[Array, Labels]:
    try:
        distinct, codes = kernels.distinct.number_objects(labels.astype(object, copy=False))
    except TypeError as error:
        raise TypeError(f"Unknown label type: {name} must hold single values ({error}).") from None
    for code, label in enumerate(distinct):
        if is_missing(label):
            _refuse_missing(name, (codes == code).argmax(), label)
        if isinstance(label, Real) and label % 1 != 0:
            _refuse_continuous(name, label)
    try:
        order = sorted(range(len(distinct)), key=distinct.__getitem__)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in distinct})
        raise TypeError(f"The labels in {name} cannot be sorted: they are {kinds}.") from None
    ranks = np.argsort(order).astype(np.int32)
    return np.fromiter(distinct, object, len(distinct))[order], ranks[codes]


def _check_classes(classes: Array, labels: Array, name: str) -> None:
    if classes.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold class labels.")
    if not np.isfinite(classes).all():
        row = np.flatnonzero(~np.isfinite(labels))[0]
        _refuse_missing(name, row, labels[row])
    if classes.dtype.kind == "f" and len(fractions := classes[classes != np.trunc(classes)]):
        _refuse_continuous(name, fractions[0])


def _refuse_missing(name: str, row: Any, label: Any) -> None:
    raise ValueError(
        f"Input {name} contains NaN, infinity or a missing label: row {row} is {label}."
    )


def _refuse_continuous(name: str, label: Any) -> None:
    raise ValueError(
        f"Unknown label type: continuous. {name} must hold class labels, but it has {label}."
    )


def read_labels(y: Any, n_rows: int) -> tuple[Array, Labels]:
    classes, labels = encode_labels(y)
    if len(labels) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(labels)} labels."
        )
    return classes, labels


def place(table: Floats, positions: Labels, n_classes: int) -> Floats:
    """A table with a row a class, with its rows at these positions among more."""
    placed = np.zeros((n_classes, *table.shape[1:]))
    placed[positions] = table
    return placed
