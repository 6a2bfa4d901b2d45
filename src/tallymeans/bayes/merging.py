"""One model from several that were fitted on different rows."""

import functools
import operator
from collections.abc import Iterable
from numbers import Number
from typing import Any, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tallymeans._base.labels import encode_labels, positions_in
from tallymeans._base.values import InvalidValuesError
from tallymeans._kernels.arguments import Array
from tallymeans.bayes.base import NaiveBayes

Model = TypeVar("Model", bound=NaiveBayes[Any])


def merge(models: Iterable[Model]) -> Model:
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
        if difference := _difference(parts[0], part):
            raise ValueError(f"Parts 0 and {number} cannot be merged: they differ in {difference}.")

    classes = encode_labels(_all_labels([part.classes_ for part in parts]), "the parts")[0]
    merged = clone(parts[0])
    merged._check_model(len(classes), parts[0].n_features_in_)
    tallies = (
        part._tally_so_far().placed(positions_in(classes, part.classes_), len(classes))
        for part in parts
    )
    kept = parts[0]._kept_attributes()
    kept.pop("loo_score_", None)
    try:
        with np.errstate(all="ignore"):
            tally = functools.reduce(operator.add, tallies)
            merged._publish_tally(tally, classes, kept)
    except InvalidValuesError:
        raise ValueError("The parts' sums overflow float64. Rescale the data.") from None
    return merged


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
        "the type of their labels": _label_kind(model.classes_),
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
