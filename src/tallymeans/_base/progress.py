"""Telling scikit-learn's callbacks, such as its progress bar, how a fit is going."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import sklearn
from sklearn.utils.metadata_routing import process_routing

from tallymeans._data.errors import ParameterError


class _Call(NamedTuple):
    """What the hooks are told: the same data, and for each its own metadata."""

    data: dict[str, Any]
    metadata_at_begin: Any
    metadata_at_end: Any
    translate: Callable[[dict[str, Any]], dict[str, Any]] = dict


class Task:
    """A fit or a part of one. It begins when it is made."""

    def __init__(self, context: Any, call: _Call, parent: Task | None = None) -> None:
        self._context, self._call, self._parent = context, call, parent
        #: Whether a callback has asked that this task's subtasks stop.
        self.is_called_off = False
        context.call_on_fit_task_begin(metadata=call.metadata_at_begin, **call.data)

    @classmethod
    def of_fit(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        params: dict[str, Any],
        n_subtasks: int | None = 0,
        method: str = "fit",
    ) -> Task:
        """For a method under scikit-learn's `with_callbacks`. `params` are its extra keywords."""
        metadata = _routed(estimator, method, sample_weight, params)
        if not any("callback" in name for name in list(vars(estimator))):
            return SILENT
        context = estimator._init_callback_context(method, max_subtasks=n_subtasks)
        return cls(context, _Call({"estimator": estimator, "X": X, "y": y}, *metadata))

    def translated(self, translate: Callable[[dict[str, Any]], dict[str, Any]]) -> Task:
        """For an estimator whose attributes are not those that its subtasks report."""
        if self is not SILENT:
            self._call = self._call._replace(translate=translate)
        return self

    def subtask(self, name: str, most_subtasks: int | None = 0) -> Task:
        context = self._context.subcontext(task_name=name, max_subtasks=most_subtasks)
        return Task(context, self._call, self)

    def end(self, attributes: Callable[[], dict[str, Any]] | None = None) -> None:
        """`attributes`, called only if a callback asks, would make the estimator fit to predict."""
        call = self._call
        if attributes and self._parent:
            attributes = partial(lambda given: call.translate(given()), attributes)
        stop = self._context.call_on_fit_task_end(
            reconstruction_attributes=attributes, metadata=call.metadata_at_end, **call.data
        )
        if stop and self._parent:
            self._parent.is_called_off = True


class _Silent(Task):
    """For work that no callback hears of."""

    def __init__(self) -> None:
        self.is_called_off = False

    def subtask(self, name: str, most_subtasks: int | None = 0) -> Task:
        return self

    def end(self, attributes: Callable[[], dict[str, Any]] | None = None) -> None:
        pass


SILENT = _Silent()


def _routed(
    estimator: Any, method: str, sample_weight: Any, params: dict[str, Any]
) -> tuple[Any, Any]:
    """The metadata for the hook at a task's beginning, and for the one at its end."""
    metadata = params if sample_weight is None else params | {"sample_weight": sample_weight}
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(estimator, method, **metadata).callback
        return routed.on_fit_task_begin, routed.on_fit_task_end
    if params:
        raise ParameterError(
            f"{type(estimator).__name__}.{method} got the unexpected keyword argument(s) "
            f"{sorted(params)}. Extra ones go to callbacks, which needs "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return metadata, metadata
