"""A fitted model as a flat list of steps, and the names that each step gives its columns."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from tallymeans._base.names import output_names


def steps_of(model: Any) -> list[Any]:
    """Searches, frozen models and pipelines are opened, however they are nested."""
    if isinstance(model, FrozenEstimator):
        return steps_of(model.estimator)
    if isinstance(model, Pipeline):
        return [leaf for _, step in model.steps for leaf in steps_of(step)]
    if hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    return [] if model is None or isinstance(model, str) else [model]


def taken_apart(model: Any) -> tuple[list[Any], Any]:
    """The steps before the last, and that one."""
    *steps, last = steps_of(model) or [model]
    return steps, last


def names_after(step: Any, names: Any) -> Any:
    """None if the step cannot name its output, as a text cleaner cannot."""
    try:
        # A step that was fitted on a frame knows its own input, and refuses other names.
        return output_names(step, None if hasattr(step, "feature_names_in_") else names)
    except AttributeError:
        return None


def through(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X
