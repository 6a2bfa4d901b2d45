"""Models as records: a type, its parameters, and its fitted state."""

import inspect
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator, public_attributes
from tallymeans._data.fields import Fields
from tallymeans.bayes.bernoulli import BernoulliNB
from tallymeans.bayes.categorical import CategoricalNB
from tallymeans.bayes.clustered import ClusteredNB
from tallymeans.bayes.complement import ComplementNB
from tallymeans.bayes.gaussian import GaussianNB
from tallymeans.bayes.mixed.estimator import MixedNB
from tallymeans.bayes.multinomial import MultinomialNB
from tallymeans.bayes.weighted.estimator import WeightedNB
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.minibatch import MiniBatchKMeans
from tallymeans.cluster.mixed.estimator import MixedKMeans
from tallymeans.storage.transformers import check_scaler, check_tfidf
from tallymeans.text.counter import WordCounter
from tallymeans.text.tfidf import TfidfVectorizer

_ESTIMATORS = (
    *(BernoulliNB, CategoricalNB, ClusteredNB, ComplementNB, GaussianNB, MixedNB, MultinomialNB),
    *(KMeans, MiniBatchKMeans, MixedKMeans, TfidfVectorizer, WeightedNB, WordCounter),
)
#: scikit-learn's steps, each with what checks its state.
_STEPS = {StandardScaler: check_scaler, TfidfTransformer: check_tfidf}
_TYPES: dict[str, Any] = {kind.__name__: kind for kind in (*_ESTIMATORS, *_STEPS)}


def to_record(model: Any, is_fitted: bool = True) -> dict[str, Any]:
    if type(model) is Pipeline:
        steps = [
            [name, step if step is None or isinstance(step, str) else to_record(step)]
            for name, step in model.steps
        ]
        return {"type": "Pipeline", "parameters": _parameters(model) | {"steps": steps}}
    if type(model) not in _TYPES.values():
        raise TypeError(
            f"Cannot save a {type(model).__module__}.{type(model).__name__}: only tallymeans' "
            "estimators, TfidfTransformer, StandardScaler and pipelines of them can be stored. "
            "skops.io.dump stores any pipeline without pickle, and takes all of our estimators."
        )
    record: dict[str, Any] = {"type": type(model).__name__, "parameters": _parameters(model)}
    if isinstance(inner := record["parameters"].get("estimator"), BaseEstimator):
        record["parameters"]["estimator"] = to_record(inner, is_fitted=False)
    if output := getattr(model, "_sklearn_output_config", {}).get("transform"):
        record["output"] = output
    if is_fitted:
        check_is_fitted(model)
        public = public_attributes(model)
        if "estimator_" in public:
            public["estimator_"] = to_record(public["estimator_"])
        record["state"] = public | (model._store_private() if isinstance(model, Estimator) else {})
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
        return Pipeline(**parameters)
    if (kind := _TYPES.get(record["type"])) is None:
        raise ValueError(f"it holds a {record['type']!r}, which this release does not have.")
    if parameters.get("estimator") is not None:
        parameters["estimator"] = from_record(parameters["estimator"], is_fitted=False)
    model = kind(**parameters)
    if "output" in record:
        model.set_output(transform=record["output"])
    if is_fitted:
        _restore(model, dict(record["state"]))
    return model


def _restore(model: Any, state: dict[str, Any]) -> None:
    if "estimator_" in state:
        state["estimator_"] = from_record(state["estimator_"])
    public = Fields(state, type(model).__name__)
    if not isinstance(model, Estimator):
        _STEPS[type(model)](model, public)
        return model.__dict__.update(public.taken)
    model._check_public(public)
    model.__dict__.update(public.taken)
    model.__dict__.update(model._restore_private(Fields(state, type(model).__name__)))
    model._check_loaded()
    model._seal_loaded()
