"""The base of every estimator: it reads X, and publishes a fit all at once."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from tallymeans._base.matrices import as_rows, check_width, is_plain_array, is_plain_csr
from tallymeans._engine.rows import Rows

Method = TypeVar("Method", bound=Callable[..., Any])

#: The most cells in one table of a model: 2 GiB of float64.
TABLE_LIMIT = 2**28


def check_table_size(n_cells: int, cause: str, advice: str) -> None:
    if n_cells > TABLE_LIMIT:
        raise ValueError(
            f"{cause} would need a table of {n_cells:,} cells, "
            f"and the limit is {TABLE_LIMIT:,}. {advice}"
        )


def all_or_nothing(method: Method) -> Method:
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

    def _read_first(self, X: Any) -> tuple[Rows, dict[str, Any]]:
        """Read the rows of a new fit, and the attributes that describe their columns."""
        rows = as_rows(X, type(self).__name__)
        columns: dict[str, Any] = {"n_features_in_": rows.n_columns}
        if not (is_plain_array(X) or is_plain_csr(X) or rows is X):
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
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        rows = as_rows(X, type(self).__name__)
        check_width(rows.n_columns, self.n_features_in_, type(self).__name__)
        return rows

    def _kept_attributes(self) -> dict[str, Any]:
        """What the first batch fixed, and a later one carries over."""
        names = ("n_features_in_", "feature_names_in_")
        return {name: self.__dict__[name] for name in names if name in self.__dict__}

    def _publish(self, attributes: dict[str, Any]) -> None:
        kept = {k: v for k, v in self.__dict__.items() if k not in self._optional_attributes}
        self.__dict__ = kept | attributes
