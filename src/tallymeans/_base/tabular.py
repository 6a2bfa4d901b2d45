"""What the estimators of tables share: columns by name, and kinds that are stored plainly."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator
from tallymeans._data.fields import Fields
from tallymeans._data.table.bins import Interval
from tallymeans._data.table.parsing import parsed
from tallymeans._data.table.reading import Table, as_table, has_names, matching_table
from tallymeans._data.table.record import as_record
from tallymeans._data.table.schema import ColumnKind, Schema


class TableEstimator(Estimator):
    columns_: Schema
    _is_by_name: bool

    def _read_first(self, X: Any) -> tuple[Any, dict[str, Any]]:
        table = as_table(X, type(self).__name__)
        return table, column_attributes(list(table.columns), has_names(X))

    def _read(self, X: Any) -> Any:
        record = as_record(X, self.columns_) if self.__dict__.get("_is_by_name") else None
        return record or parsed(self._matching(X), self.columns_)[0]

    def _matching(self, X: Any) -> Table:
        check_is_fitted(self, "columns_")
        needed = [name for name, kind in self.columns_.items() if kind.kind != "drop"]
        return matching_table(X, type(self).__name__, [*self.columns_], needed, self._is_by_name)

    def _kept_attributes(self) -> dict[str, Any]:
        own = {"columns_": self.columns_, "_is_by_name": self._is_by_name}
        return super()._kept_attributes() | own

    def _check_kinds(self, fields: Fields, d: int) -> Schema:
        return fields.value(
            "columns_",
            f"the kinds of {d} columns",
            lambda kinds: len(kinds) == d and all(type(v) is ColumnKind for v in kinds.values()),
        )

    def __getstate__(self) -> dict[str, Any]:
        return _with_kinds(super().__getstate__(), _plain_kind)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_with_kinds(state, _kind_from_plain))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.string = False, True
        tags.input_tags.allow_nan = True
        return tags


def column_attributes(names: list[Hashable], is_by_name: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"n_features_in_": len(names), "_is_by_name": is_by_name}
    if all(isinstance(name, str) for name in names):
        attributes["feature_names_in_"] = np.array(names, object)
    return attributes


def _with_kinds(state: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A pickle's attributes, with a change made to each column's entry."""
    changed = {
        name: {column: change(entry) for column, entry in state[name].items()}
        for name in ("columns", "columns_")
        if type(state.get(name)) is dict
    }
    return state | changed


def _plain_kind(entry: Any) -> Any:
    if isinstance(entry, ColumnKind):
        return entry.plain()
    is_bins = isinstance(entry, list | tuple) and any(isinstance(v, Interval) for v in entry)
    return list(map(str, entry)) if is_bins else entry


def _kind_from_plain(entry: Any) -> Any:
    is_plain = isinstance(entry, dict) and list(entry) == ["column"]
    return ColumnKind.from_plain(entry) if is_plain else entry
