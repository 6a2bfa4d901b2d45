"""Following columns through a pipeline, so that they can be shown as they were before scaling."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing

from tallymeans.pipelines.steps import names_after, steps_of

_PROBED_CELLS = 2**20


class Shown(NamedTuple):
    """A step's output as the user knows it: a column for each of its columns."""

    values: Any
    names: Any
    #: Whether some of a table's columns were scaled, so that sparse output is not just words.
    has_scaled_table: bool = False


def in_original_units(steps: list[Any], X: Any) -> tuple[Any, Shown]:
    """The output of the steps, and what to show for it."""
    return _follow(steps, X, Shown(X, None))


def _follow(steps: list[Any], X: Any, shown: Shown) -> tuple[Any, Shown]:
    for step in steps:
        out = step.transform(X)
        given = getattr(step, "feature_names_in_", None) if shown.names is None else shown.names
        names, is_scaled = names_after(step, shown.names), shown.values is not X
        if isinstance(step, ColumnTransformer):
            shown = _by_part(step, X, shown._replace(names=given), out, names)
        elif _only_rescales(step, X, out):
            shown = shown._replace(names=names if given is None else given)
        elif is_scaled and isinstance(step, SelectorMixin):
            values = _safe_indexing(shown.values, step.get_support(), axis=1)
            kept = names if given is None else np.asarray(given)[step.get_support()]
            shown = shown._replace(values=values, names=kept)
        elif is_scaled and _is_imputer(step) and np.shape(out) == np.shape(X):
            shown = shown._replace(names=names if given is None else given)
        else:
            shown = Shown(out, names)
        X = out
    return X, shown


def _by_part(step: ColumnTransformer, X: Any, shown: Shown, out: Any, names: Any) -> Shown:
    parts, part_names, has_scalers, is_named = [], [], shown.values is not X, True
    for name, transformer, columns in step.transformers_:
        if not (width := len(range(out.shape[1])[step.output_indices_[name]])):
            continue
        taken, steps = _safe_indexing(X, columns, axis=1), steps_of(transformer)
        positions = _positions(step, columns)
        before = Shown(
            taken if shown.values is X else _safe_indexing(shown.values, positions, axis=1),
            None if shown.names is None else np.atleast_1d(np.asarray(shown.names)[positions]),
        )
        part, after = _follow(steps, taken, before)
        has_scalers |= after.values is not part
        parts.append(after.values)
        is_named &= after.names is not None
        part_names += (
            [f"{name}{j}" for j in range(width)] if after.names is None else [*after.names]
        )
    if sparse.issparse(out):
        values = sparse.hstack([sparse.csr_array(_numbers(part)) for part in parts], format="csr")
    else:
        values = np.hstack([p.toarray() if sparse.issparse(p) else _numbers(p) for p in parts])
    # The transformer's own names start with those of its parts, which are needed only to differ.
    is_clear = names is None or (is_named and len(set(part_names)) == len(part_names) == len(names))
    return Shown(values, part_names if is_clear else names, has_scalers)


def _positions(step: ColumnTransformer, columns: Any) -> Any:
    """The chosen columns by number, however they were named."""
    numbers = np.arange(step.n_features_in_)
    chosen = [columns.start, columns.stop] if isinstance(columns, slice) else np.ravel(columns)
    if not any(isinstance(key, str) for key in chosen):
        return numbers[columns if isinstance(columns, slice | int) else np.asarray(columns)]
    number_of = dict(zip(step.feature_names_in_, numbers, strict=True))
    if isinstance(columns, slice):
        return numbers[number_of.get(columns.start) : number_of.get(columns.stop, numbers[-1]) + 1]
    return np.array([number_of[key] for key in chosen])


def _numbers(values: Any) -> Any:
    return values if sparse.issparse(values) else np.asarray(values, np.float64)


def _is_imputer(step: Any) -> bool:
    return hasattr(step, "missing_values")


def _only_rescales(step: Any, X: Any, out: Any) -> bool:
    """Whether each column of the output is the same column of X in other units."""
    if isinstance(step, FunctionTransformer):
        is_alike = len(shape := getattr(X, "shape", ())) == 2 and shape == np.shape(out)
        return is_alike and out is not X and _keeps_order(X, out)
    is_encoder = hasattr(step, "categories_")
    is_invertible = isinstance(step, OneToOneFeatureMixin) and hasattr(step, "inverse_transform")
    return is_invertible and not is_encoder


def _keeps_order(X: Any, out: Any) -> bool:
    """Whether each column only rises with its input, or only falls, in a sample of the rows."""
    n_rows = min(X.shape[0], max(2, _PROBED_CELLS // X.shape[1]))
    rows = np.linspace(0, X.shape[0] - 1, n_rows, dtype=np.intp)
    try:
        before, after = (_numbers(_safe_indexing(values, rows)) for values in (X, out))
    except TypeError, ValueError:
        return False
    before, after = (v.toarray() if sparse.issparse(v) else v for v in (before, after))
    rises = np.diff(np.take_along_axis(after, before.argsort(axis=0), axis=0), axis=0)
    return not ((rises > 0).any(axis=0) & (rises < 0).any(axis=0)).any()
