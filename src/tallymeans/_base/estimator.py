"""The base of every estimator: it reads X, publishes a fit all at once, and gives its state."""

import copy
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tallymeans._base.prepared import MOST_WRITABLE_BYTES, forget, sealed
from tallymeans._data.fields import Fields
from tallymeans._data.frames import column_names
from tallymeans._data.matrices import as_rows, check_width, is_plain_array, is_plain_csr
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import copied

#: Of the state that saved files and pickles hold.
FORMAT_VERSION = 2
_STORED = "_tallymeans"


def all_or_nothing[Method: Callable[..., Any]](method: Method) -> Method:
    """Put the model back if the method fails after it has published, as in a closing callback."""

    @functools.wraps(method)
    def guarded(estimator: Any, *arguments: Any, **options: Any) -> Any:
        before = estimator.__dict__.copy()
        try:
            return method(estimator, *arguments, **options)
        except BaseException:
            estimator.__dict__ = before
            raise

    return cast(Method, guarded)


class Estimator(CallbackSupportMixin, BaseEstimator):
    """A fit changes nothing until `_publish`, so a failure or Ctrl-C leaves the model whole."""

    n_features_in_: int
    #: Attributes that only some fits have, which a new fit must not inherit.
    _optional_attributes: tuple[str, ...] = ("feature_names_in_",)
    #: What a fit sets besides the public attributes. It is stored as `_store_private` gives it.
    _private_attributes: tuple[str, ...] = ()
    #: Public tables that are read-only if they are large: see `prepared.py`.
    _sealed_attributes: tuple[str, ...] = ()
    #: Turns the attributes in a pickle of format version 1 into today's. `storage` sets it.
    _migrate_pickle: ClassVar[Callable[[Any, dict[str, Any]], None]]

    def _read_first(self, X: Any) -> tuple[Rows, dict[str, Any]]:
        """Read the rows of a new fit, and the attributes that describe their columns."""
        rows = as_rows(X, type(self).__name__)
        columns: dict[str, Any] = {"n_features_in_": rows.n_columns}
        if is_plain_array(X) or is_plain_csr(X) or rows is X:
            return rows, columns
        names = column_names(X) or []
        if len({name for name in names if type(name) is str}) == rows.n_columns:
            # scikit-learn's check is slow, and has nothing to say of distinct strings.
            columns["feature_names_in_"] = np.array(names, object)
        else:
            stand_in = copy.copy(self)
            validate_data(stand_in, X, skip_check_array=True)
            if hasattr(stand_in, "feature_names_in_"):
                columns["feature_names_in_"] = stand_in.feature_names_in_
        return rows, columns

    def _read(self, X: Any) -> Rows:
        """Read rows for a fitted model, whose columns they must match."""
        state = self.__dict__
        if "n_features_in_" not in state:
            check_is_fitted(self, "n_features_in_")
        if "feature_names_in_" in state or hasattr(X, "columns"):
            # scikit-learn's check is slow, and is needed only for what it has to say.
            names = state.get("feature_names_in_")
            if not (isinstance(names, np.ndarray) and names.tolist() == column_names(X)):
                validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        rows = as_rows(X, type(self).__name__)
        check_width(rows.n_columns, self.n_features_in_, type(self).__name__)
        return rows

    def _kept_attributes(self) -> dict[str, Any]:
        """What the first batch fixed, and a later one carries over."""
        names = ("n_features_in_", "feature_names_in_")
        return {name: self.__dict__[name] for name in names if name in self.__dict__}

    def _publish(self, attributes: dict[str, Any]) -> None:
        kept = self.__dict__.copy()
        for name in self._optional_attributes:
            kept.pop(name, None)
        tables = {n: sealed(attributes[n]) for n in self._sealed_attributes if n in attributes}
        self.__dict__ = kept | attributes | tables
        forget(self)

    def _seal_loaded(self) -> None:
        """Copies are sealed, since whoever loaded the model may hold its arrays."""
        for name in self._sealed_attributes:
            table = self.__dict__.get(name)
            if type(table) is np.ndarray and table.ndim == 2 and table.nbytes > MOST_WRITABLE_BYTES:
                self.__dict__[name] = sealed(copied(table))

    def _whole_state(self) -> dict[str, Any]:
        """Its attributes, with any that it makes only when they are read."""
        return self.__dict__

    def _store_private(self) -> dict[str, Any]:
        """The private attributes as plain values: arrays, numbers, strings, lists and dicts."""
        return {}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        """The private attributes again. The public ones are in place by now."""
        return {}

    def _check_public(self, fields: Fields) -> None:
        """Take each public attribute from a saved file's fields."""
        raise NotImplementedError

    def _check_loaded(self) -> None:
        """Check a loaded model's parameters."""

    def __getstate__(self) -> dict[str, Any]:
        self._whole_state()
        state = dict(super().__getstate__())
        if is_whole := all(name in state for name in self._private_attributes):
            state = {name: v for name, v in state.items() if name not in self._private_attributes}
        private = self._store_private() if is_whole and self._private_attributes else None
        return state | {_STORED: {"version": FORMAT_VERSION, "private": private}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (stored := state.pop(_STORED, None)) is None:
            self._migrate_pickle(state)
            return self._seal_loaded()
        if stored["version"] > FORMAT_VERSION:
            raise ValueError(
                f"This pickle's format is version {stored['version']}, and this release reads up "
                f"to version {FORMAT_VERSION}. A newer tallymeans wrote it: upgrade."
            )
        super().__setstate__(state)
        if stored["private"] is not None:
            fields = Fields(stored["private"], type(self).__name__, is_checked=False)
            self.__dict__.update(self._restore_private(fields))
        self._seal_loaded()

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin


def public_attributes(model: Any) -> dict[str, Any]:
    """What a fit has set, in a model of ours or of scikit-learn's."""
    state = model._whole_state() if isinstance(model, Estimator) else vars(model)
    return {name: v for name, v in state.items() if name.endswith("_") and name[0] != "_"}
