"""Explanations and descriptions of a model that ends a scikit-learn pipeline, in one call."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.clustered import ClusteredNB
from tallymeans.bayes.explanation import Explanation
from tallymeans.bayes.mixed.estimator import MixedNB
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.description import Description


def explain(model: Any, X: Any, between: Any = None) -> Explanation:
    """A Naive Bayes model's `explain`, also through a fitted pipeline. X may be one string."""
    steps, last = _taken_apart(model, NaiveBayes)
    X = [X] if isinstance(X, str) else X
    return last.explain(_through(steps, X), between, feature_names=_names_after(steps, last))


def top_features(model: Any, n: int = 10) -> dict[Any, list[str]]:
    """A Naive Bayes model's `top_features`, also through a fitted pipeline."""
    steps, last = _taken_apart(model, NaiveBayes)
    return last.top_features(n, feature_names=_names_after(steps, last))


def describe(model: Any, X: Any, n: int = 5, *, sample_weight: Any = None) -> Description:
    """A K-means model's `describe`, also through a fitted pipeline, whose scalers are undone."""
    steps, last = _taken_apart(model, BaseKMeans)
    clustered = _through(steps, X)
    original = _unscaled(steps, clustered)
    is_table = original is not clustered and any(isinstance(s, ColumnTransformer) for s in steps)
    is_words = sparse.issparse(clustered) and not is_table
    names = _names_after(steps, last)
    return last._describe(clustered, original, n, names, sample_weight, is_words)


def _steps_of(model: Any) -> list[Any]:
    if isinstance(model, Pipeline):
        return [leaf for _, step in model.steps for leaf in _steps_of(step)]
    return [] if model is None or isinstance(model, str) else [model]


def _taken_apart(model: Any, kind: type) -> tuple[list[Any], Any]:
    *steps, last = _steps_of(getattr(model, "best_estimator_", model)) or [model]
    if kind is NaiveBayes and isinstance(last, ClusteredNB):
        raise TypeError("A ClusteredNB's evidence is about its parts: ask its estimator_ instead.")
    if not isinstance(last, kind):
        family = "Naive Bayes" if kind is NaiveBayes else "K-means"
        raise TypeError(
            f"Expected a {family} model of tallymeans, or a pipeline that ends in one, "
            f"but found {type(last).__name__}."
        )
    return steps, last


def _through(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def _names_after(steps: list[Any], last: Any) -> Any:
    if isinstance(last, MixedNB) and last._is_by_name:
        return None
    names = None
    for step in steps:
        try:
            names = step.get_feature_names_out(names)
        except AttributeError:
            # A step that cannot name its output, such as a text cleaner, starts the names afresh.
            names = None
    return names


def _unscaled(steps: list[Any], X: Any) -> Any:
    """Undo the last steps, for as long as they keep each column apart."""
    for step in reversed(steps):
        if isinstance(step, ColumnTransformer):
            return _unscaled_by_column(step, X)
        if not _is_scaler(step):
            break
        X = step.inverse_transform(X)
    return X


def _unscaled_by_column(step: ColumnTransformer, X: Any) -> Any:
    is_sparse = sparse.issparse(X)
    values: Any = sparse.csc_array(X) if is_sparse else np.asarray(X, np.float64)
    parts, has_scalers = [], False
    for name, transformer, _ in step.transformers_:
        part, steps = values[:, step.output_indices_[name]], _steps_of(transformer)
        part = part / ((step.transformer_weights or {}).get(name) or 1)
        if part.shape[1] and steps and _is_scaler(steps[-1]):
            part, has_scalers = _unscaled(steps, part.toarray() if is_sparse else part), True
        parts.append(part)
    if not has_scalers:
        return X
    return sparse.hstack(list(map(sparse.csr_array, parts))) if is_sparse else np.hstack(parts)


def _is_scaler(step: Any) -> bool:
    is_encoder = hasattr(step, "categories_")
    return (
        isinstance(step, OneToOneFeatureMixin)
        and hasattr(step, "inverse_transform")
        and not is_encoder
    )
