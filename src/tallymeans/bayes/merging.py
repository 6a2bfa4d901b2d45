"""One model from several that were fitted on different rows."""

from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tallymeans._data.labels import encode_labels, positions_in
from tallymeans._data.tallies.base import add_up
from tallymeans._data.values import InvalidValuesError
from tallymeans._kernels.arrays import Array
from tallymeans.bayes.base import NaiveBayes


def merge[Model: NaiveBayes[Any]](models: Iterable[Model]) -> Model:
    """Return the Naive Bayes model of all the rows that the given ones were fitted on.

    Parameters
    ----------
    models : iterable of fitted estimators
        Of one type, with the same parameters and columns. They may have seen different classes
        and categories, and are left as they are.
    """
    if isinstance(models, NaiveBayes):
        raise TypeError("merge takes a list of models, not a single one.")
    parts = list(models)
    if not parts:
        raise ValueError("merge needs at least one model.")
    for number, part in enumerate(parts):
        if not isinstance(part, NaiveBayes):
            raise TypeError(
                f"merge takes tallymeans' Naive Bayes models, but part {number} is a {type(part)}."
            )
        if not hasattr(part, "classes_"):
            raise NotFittedError(f"Part {number} is not fitted.")
    if all(type(part) is type(parts[0]) for part in parts):
        parts = list(parts[0]._aligned(parts[1:]))
    for number, part in enumerate(parts):
        if difference := _difference(parts[0], part):
            raise ValueError(f"Parts 0 and {number} cannot be merged: they differ in {difference}.")

    merged, kept = clone(parts[0]), parts[0]._kept_attributes()
    kept.pop("loo_score_", None)
    tallies = [(part.classes_, part._tally_so_far()) for part in parts]
    publish(merged, *add_tallies(merged, tallies, kept["n_features_in_"]), kept)
    return merged


@np.errstate(all="ignore")
def add_tallies(
    model: NaiveBayes[Any], parts: Sequence[tuple[Array, Any]], n_columns: int
) -> tuple[Array, Any]:
    """From the classes and the tally of each part of the rows, those of them all."""
    for number, (classes, _) in enumerate(parts):
        if (theirs := _label_kind(classes)) != (ours := _label_kind(parts[0][0])):
            raise ValueError(
                f"Parts 0 and {number} cannot be merged: they differ in the type of their labels "
                f"({ours!r} and {theirs!r})."
            )
    classes = encode_labels(_all_labels([own for own, _ in parts]), "the parts")[0]
    model._check_size(len(classes), n_columns)
    return classes, add_up(t.placed(positions_in(classes, own), len(classes)) for own, t in parts)


@np.errstate(all="ignore")
def publish(model: NaiveBayes[Any], classes: Array, tally: Any, columns: dict[str, Any]) -> None:
    """Make the model that of rows which are no longer at hand."""
    model._check_model(len(classes), columns["n_features_in_"])
    try:
        tally, columns = model._settled(tally, columns)
        model._publish_tally(tally, classes, columns)
    except InvalidValuesError:
        raise ValueError("The parts' sums overflow float64. Rescale the data.") from None


def _all_labels(classes: list[Array]) -> Array:
    labels = np.concatenate(classes)
    if labels.dtype.kind == "f" and all(some.dtype.kind in "iu" for some in classes):
        # NumPy joins int64 and uint64 as floats, which cannot hold them all.
        whole = [label for some in classes for label in some.tolist()]
        return np.array(whole, np.int64 if max(whole) < 2**63 else object)
    return labels


def _difference(first: NaiveBayes[Any], other: NaiveBayes[Any]) -> str | None:
    ours, theirs = _traits(first), _traits(other)
    for name in ours | theirs:
        if not np.array_equal(ours.get(name), theirs.get(name)):  # type: ignore[arg-type]
            return f"{name} ({ours.get(name)!r} and {theirs.get(name)!r})"
    return None


def _traits(model: NaiveBayes[Any]) -> dict[str, Any]:
    """What must agree between the parts, the type first."""
    traits = {
        "type": type(model).__name__,
        **model._traits(),
    }
    if traits.get("priors") is not None or traits.get("class_prior") is not None:
        traits["the classes that their fixed priors belong to"] = model.classes_
    return traits


def _label_kind(classes: Array) -> str:
    label = classes[0]
    if isinstance(label, Number | np.bool_):
        return "number"
    return next((kind.__name__ for kind in (str, bytes) if isinstance(label, kind)), "other")
