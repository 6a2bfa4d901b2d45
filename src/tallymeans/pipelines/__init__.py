"""Explanations and descriptions of a model that ends a scikit-learn pipeline, in one call."""

from typing import Any

from scipy import sparse

from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.clustered import ClusteredNB
from tallymeans.bayes.explanation import Explanation
from tallymeans.bayes.mixed.base import TableNB
from tallymeans.cluster.base import Clusterer
from tallymeans.cluster.description import Description
from tallymeans.cluster.mixed.estimator import MixedKMeans
from tallymeans.pipelines.steps import names_after, taken_apart, through
from tallymeans.pipelines.units import in_original_units


def explain(model: Any, X: Any, between: Any = None) -> Explanation:
    """A Naive Bayes model's `explain`, also through a fitted pipeline. X may be one string."""
    steps, last = _ending_in(model, NaiveBayes)
    X = [X] if isinstance(X, str) else X
    return last.explain(through(steps, X), between, feature_names=_names_after(steps, last))


def top_features(model: Any, n: int = 10) -> dict[Any, list[str]]:
    """A Naive Bayes model's `top_features`, also through a fitted pipeline."""
    steps, last = _ending_in(model, NaiveBayes)
    return last.top_features(n, feature_names=_names_after(steps, last))


def describe(model: Any, X: Any, n: int = 5, *, sample_weight: Any = None) -> Description:
    """A K-means model's `describe`, also through a fitted pipeline, in the units before scaling."""
    steps, last = _ending_in(model, Clusterer)
    if isinstance(last, MixedKMeans):
        return last.describe(through(steps, X), n, sample_weight=sample_weight)
    clustered, shown = in_original_units(steps, X)
    is_words = sparse.issparse(clustered) and not shown.has_scaled_table
    return last._describe(clustered, shown.values, n, shown.names, sample_weight, is_words)


def _ending_in(model: Any, kind: type) -> tuple[list[Any], Any]:
    steps, last = taken_apart(model)
    if kind is NaiveBayes and isinstance(last, ClusteredNB):
        raise TypeError("A ClusteredNB's evidence is about its parts: ask its estimator_ instead.")
    if not isinstance(last, kind):
        family = "Naive Bayes" if kind is NaiveBayes else "K-means"
        raise TypeError(
            f"Expected a {family} model of tallymeans, or a pipeline that ends in one, "
            f"but found {type(last).__name__}."
        )
    return steps, last


def _names_after(steps: list[Any], last: Any) -> Any:
    if isinstance(last, TableNB) and last._is_by_name:
        return None
    names = None
    for step in steps:
        names = names_after(step, names)
    return names
