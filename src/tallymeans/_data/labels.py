"""Checking class labels and numbering them."""

import itertools
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import column_or_1d

from tallymeans._data.matrices import refuse_lazy
from tallymeans._data.numbering import number_values
from tallymeans._data.table.cells import is_missing
from tallymeans._data.table.columns import Column
from tallymeans._engine.config import kernels
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Labels

NO_LABELS = "This estimator requires y to be passed, but the target y is None."

_ROWS_AT_A_TIME = 2**16


def encode_labels(y: Any, name: str = "y") -> tuple[Array, Labels]:
    """The distinct labels, sorted, and each row's position among them."""
    if (
        not isinstance(y, np.ndarray)
        and nw.dependencies.is_into_series(y)
        and len(y) > _ROWS_AT_A_TIME
    ):
        column = Column.of_series(name, nw.from_native(y, series_only=True))
        if column.is_all_strings():
            return _encode_strings(column, name)
    labels = _as_column(y, name)
    if len(labels) == 0:
        raise ValueError(f"{name} holds no labels.")
    if labels.dtype.kind in "OT":
        return _encode_objects(labels, name)
    classes, codes = number_values(labels)
    if classes.dtype.kind in "fcmM":
        _check_classes(classes, labels, name)
    return classes, codes


def _encode_strings(column: Column, name: str) -> tuple[Array, Labels]:
    """Without making a Python string for each row."""
    spans, codes = cut(range(len(column)), _ROWS_AT_A_TIME), np.empty(len(column), np.int32)
    found = run_all(lambda span: column.take(span).distinct(), spans)
    classes, ranks = _encode_objects(np.array([v for own, _ in found for v in own], object), name)
    starts = [0, *itertools.accumulate(len(own) for own, _ in found)]
    run_all(
        lambda i: ranks[starts[i] :].take(found[i][1], out=codes[spans[i]], mode="clip"),
        range(len(spans)),
    )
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
