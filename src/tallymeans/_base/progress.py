"""Telling scikit-learn's callbacks, such as its progress bar, how a fit is going."""

from collections.abc import Callable
from typing import Any, Self


class Task:
    """A fit or a part of one. It begins when it is made."""

    def __init__(self, context: Any, arguments: dict[str, Any]) -> None:
        self._context, self._arguments = context, arguments
        #: Whether a callback has asked that this task's subtasks stop.
        self.is_called_off = False
        self._parent: Task | None = None
        context.call_on_fit_task_begin(**arguments)

    @classmethod
    def of_fit(
        cls, estimator: Any, X: Any, y: Any, sample_weight: Any, n_subtasks: int = 0
    ) -> Self:
        """For a method under scikit-learn's `with_callbacks`."""
        metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
        context = estimator._init_callback_context(max_subtasks=n_subtasks)
        return cls(context, {"estimator": estimator, "X": X, "y": y, "metadata": metadata})

    def subtask(self, name: str, most_subtasks: int = 0) -> "Task":
        context = self._context.subcontext(task_name=name, max_subtasks=most_subtasks)
        task = Task(context, self._arguments)
        task._parent = self
        return task

    def end(self, attributes: Callable[[], dict[str, Any]] | None = None) -> None:
        """`attributes`, called only if a callback asks, would make the estimator fit to predict."""
        stop = self._context.call_on_fit_task_end(
            reconstruction_attributes=attributes, **self._arguments
        )
        if stop and self._parent:
            self._parent.is_called_off = True
