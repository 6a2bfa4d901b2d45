"""The names of a model's features, and which of them to show."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Positions


class Names:
    """They become strings only as they are read: a post needs few of a model's 100,000 words."""

    def __init__(self, given: Any, n_features: int) -> None:
        self._given, self._n_features = given, n_features

    def __len__(self) -> int:
        return self._n_features

    def __iter__(self) -> Iterator[str]:
        return self._spelt(range(len(self))) if self._given is None else map(str, self._given)

    def __getitem__(self, columns: Positions) -> Array:
        return np.fromiter(self._spelt(columns.tolist()), object, len(columns))

    def _spelt(self, columns: Iterable[int]) -> Iterator[str]:
        given = self._given
        return (f"x{column}" if given is None else str(given[column]) for column in columns)


def output_names(step: Any, input_names: Any = None) -> Any:
    """A transformer's. Our vectorisers have them at hand."""
    if hasattr(step, "_terms"):
        return step._terms()
    return step.get_feature_names_out(*[] if input_names is None else [input_names])


def names_of(model: Any, given: Any) -> Names:
    """From a list or a vectoriser, or else from the frame that the model was fitted on."""
    if given is None:
        given = getattr(model, "feature_names_in_", None)
    elif hasattr(given, "get_feature_names_out"):
        given = output_names(given)
    if not (given is None or isinstance(given, list | tuple | np.ndarray)):
        given = list(given)
    if given is not None and len(given) != model.n_features_in_:
        raise ValueError(f"There are {len(given)} names for {model.n_features_in_} features.")
    return Names(given, model.n_features_in_)


def feature_names(model: Any, given: Any) -> Array:
    return np.fromiter(names_of(model, given), object)


def strongest(strengths: Floats, n: int) -> Positions:
    """The features to name: up to `n` of positive strength, strongest first, ties in order."""
    columns = np.flatnonzero(strengths > 0)
    if len(columns) > n:
        columns = columns[strengths[columns] >= np.partition(strengths[columns], -n)[-n]]
    return columns[np.argsort(-strengths[columns], kind="stable")[:n]]
