"""The names of a model's features, and which of them to show."""

from typing import Any

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Positions


def feature_names(model: Any, given: Any) -> Array:
    """From a list or a vectoriser, or else from the frame that the model was fitted on."""
    if given is None:
        given = getattr(model, "feature_names_in_", None)
    elif hasattr(given, "get_feature_names_out"):
        given = given.get_feature_names_out()
    if given is None:
        given = [f"x{column}" for column in range(model.n_features_in_)]
    names = np.fromiter(map(str, given), object)
    if len(names) != model.n_features_in_:
        raise ValueError(f"There are {len(names)} names for {model.n_features_in_} features.")
    return names


def strongest(strengths: Floats, n: int) -> Positions:
    """The features to name: up to `n` of positive strength, strongest first, ties in order."""
    columns = np.flatnonzero(strengths > 0)
    if len(columns) > n:
        columns = columns[strengths[columns] >= np.partition(strengths[columns], -n)[-n]]
    return columns[np.argsort(-strengths[columns], kind="stable")[:n]]
