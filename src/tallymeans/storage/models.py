"""Models as records: a type, its parameters, and its fitted state."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.bernoulli import BernoulliNB
from tallymeans.bayes.categorical import CategoricalNB
from tallymeans.bayes.clustered import ClusteredNB
from tallymeans.bayes.complement import ComplementNB
from tallymeans.bayes.gaussian import GaussianNB
from tallymeans.bayes.mixed.estimator import MixedNB
from tallymeans.bayes.multinomial import MultinomialNB
from tallymeans.cluster.base import BaseKMeans
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.minibatch import MiniBatchKMeans
from tallymeans.storage import bayes, cluster, mixed, transformers
from tallymeans.storage.fields import Fields
from tallymeans.text.counter import WordCounter


def to_record(model: Any, is_fitted: bool = True) -> dict[str, Any]:
    if type(model) is Pipeline:
        steps = [
            [name, step if step is None or isinstance(step, str) else to_record(step)]
            for name, step in model.steps
        ]
        return {"type": "Pipeline", "parameters": _parameters(model) | {"steps": steps}}
    if type(model) not in _CODECS:
        raise TypeError(
            f"Cannot save a {type(model).__module__}.{type(model).__name__}: only tallymeans' "
            "estimators, TfidfTransformer, StandardScaler and pipelines of them can be stored."
        )
    record: dict[str, Any] = {"type": type(model).__name__, "parameters": _parameters(model)}
    if isinstance(inner := record["parameters"].get("estimator"), BaseEstimator):
        record["parameters"]["estimator"] = to_record(inner, is_fitted=False)
    if output := getattr(model, "_sklearn_output_config", {}).get("transform"):
        record["output"] = output
    if is_fitted:
        check_is_fitted(model)
        public = {name: v for name, v in vars(model).items() if name[-1] == "_" != name[0]}
        record["state"] = public | _CODECS[type(model)].store(model)
    return record


def _parameters(model: Any) -> dict[str, Any]:
    """scikit-learn's defaults vary by version, so they are left to the one that loads."""
    parameters = model.get_params(deep=False)
    if isinstance(model, Estimator):
        return parameters
    defaults = inspect.signature(type(model)).parameters
    return {name: value for name, value in parameters.items() if value != defaults[name].default}


def from_record(record: Any, is_fitted: bool = True) -> Any:
    parameters = dict(record["parameters"])
    if record["type"] == "Pipeline":
        parameters["steps"] = [
            (name, step if step in (None, "passthrough") else from_record(step))
            for name, step in parameters["steps"]
        ]
        # scikit-learn 1.9 takes only a list here. Format version 1 may hold 1.10's default.
        if isinstance(names := parameters.get("transform_input"), tuple):
            parameters["transform_input"] = None if names == ("X_val",) else list(names)
        return Pipeline(**parameters)
    kind = next((kind for kind in _CODECS if kind.__name__ == record["type"]), None)
    if kind is None:
        raise ValueError(f"it holds a {record['type']!r}, which this release does not have.")
    if parameters.get("estimator") is not None:
        parameters["estimator"] = from_record(parameters["estimator"], is_fitted=False)
    model = kind(**parameters)
    if "output" in record:
        model.set_output(transform=record["output"])
    if is_fitted:
        vars(model).update(_CODECS[kind].restore(model, Fields(record["state"], kind.__name__)))
        _check_parameters(model)
    return model


def _check_parameters(model: Any) -> None:
    if isinstance(model, NaiveBayes):
        model._check_model(len(model.classes_), model.n_features_in_)
    elif isinstance(model, BaseKMeans):
        model._check_parameters()
    elif isinstance(model, WordCounter):
        model._tokenizer()


def _restore_clustered(model: ClusteredNB, fields: Fields) -> dict[str, Any]:
    k, d, inner = (
        bayes.take_classes(fields),
        fields.columns(),
        from_record(fields.raw("estimator_")),
    )
    if type(inner) is MixedNB or not isinstance(inner, NaiveBayes) or inner.n_features_in_ != d:
        fields.refuse("estimator_", f"a Naive Bayes model of {d} columns")
    parts = fields.positions("part_classes_", len(inner.classes_), k, "l")
    if len(np.unique(parts)) != k or (np.diff(parts) < 0).any():
        fields.refuse("part_classes_", "in order, with every class")
    return fields.taken | {"estimator_": inner}


class _Codec(NamedTuple):
    """`store` gives what the public attributes lack; `restore` gives all the attributes."""

    restore: Callable[[Any, Fields], dict[str, Any]]
    store: Callable[[Any], dict[str, Any]] = lambda model: {}


_CODECS: dict[type, _Codec] = {
    BernoulliNB: _Codec(bayes.restore_bernoulli, bayes.store_bernoulli),
    CategoricalNB: _Codec(bayes.restore_categorical, bayes.store_categorical),
    ClusteredNB: _Codec(_restore_clustered, lambda m: {"estimator_": to_record(m.estimator_)}),
    ComplementNB: _Codec(bayes.restore_counting),
    GaussianNB: _Codec(bayes.restore_gaussian, bayes.store_gaussian),
    KMeans: _Codec(cluster.restore_centres),
    MiniBatchKMeans: _Codec(cluster.restore_stream, cluster.store_stream),
    MixedNB: _Codec(mixed.restore_mixed, mixed.store_mixed),
    MultinomialNB: _Codec(bayes.restore_counting),
    StandardScaler: _Codec(transformers.restore_scaler),
    TfidfTransformer: _Codec(transformers.restore_tfidf),
    WordCounter: _Codec(
        transformers.restore_words, lambda m: {"vocabulary_": m._vocabulary().terms}
    ),
}
