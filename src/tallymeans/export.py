"""Fitted models as scikit-learn's own, which ONNX and the other exporters take."""

import copy
import inspect
from typing import Any, NoReturn

import numpy as np
import sklearn.cluster
import sklearn.naive_bayes
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator, public_attributes
from tallymeans.bayes.bernoulli import BernoulliNB
from tallymeans.bayes.categorical import CategoricalNB
from tallymeans.bayes.complement import ComplementNB
from tallymeans.bayes.gaussian import GaussianNB
from tallymeans.bayes.multinomial import MultinomialNB
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.minibatch import MiniBatchKMeans
from tallymeans.text.counter import WordCounter

_CLASSIFIERS = BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
#: With it a column gives no evidence, and float32 can still hold it.
_BOUNDLESS_VARIANCE = 1e30
_MOST_LOST = 1e-5  # to rounding, as a share of the centres' variance


def to_sklearn(model: Any) -> Any:
    """Return the fitted scikit-learn estimator that predicts the same. It shares no arrays.

    Parameters
    ----------
    model : a fitted estimator that scikit-learn has too, or a `Pipeline`
        Those are the five classic classifiers and both K-means. Other libraries' steps are copied.
        K-means whose centres are far from the origin becomes a pipeline that first centres rows.

    Raises
    ------
    TypeError, ValueError
        If scikit-learn has no equivalent of the estimator, or of one of its settings.
    """
    if isinstance(model, Pipeline):
        pipeline = copy.copy(model)
        pipeline.steps = [
            (name, step if step in (None, "passthrough") else to_sklearn(step))
            for name, step in model.steps
        ]
        return pipeline
    if not isinstance(model, Estimator):
        return _foreign(model)
    if type(model) in _CLASSIFIERS:
        return _classifier(model)
    if type(model) in (KMeans, MiniBatchKMeans):
        return _k_means(model)
    advice = " It reads words by other rules: fit with scikit-learn's vectoriser in its place."
    raise TypeError(
        f"scikit-learn has no equivalent of {type(model).__name__}."
        + advice * isinstance(model, WordCounter)
    )


def _foreign(model: Any) -> Any:
    if not hasattr(model, "get_params"):
        raise TypeError(f"to_sklearn takes a fitted estimator, not a {type(model).__name__}.")
    for inner in model.get_params(deep=True).values():
        if isinstance(inner, Estimator):
            raise TypeError(
                f"to_sklearn looks only into pipelines, but a {type(inner).__name__} is inside a "
                f"{type(model).__name__}. Convert that estimator itself, such as a best_estimator_."
            )
    return copy.deepcopy(model)


def _refuse(model: Any, what: str) -> NoReturn:
    raise ValueError(f"scikit-learn has no equivalent of a {type(model).__name__} with {what}.")


def _blank(kind: Any, model: Any) -> BaseEstimator:
    """With the parameters that it has too. Its own defaults stand for our "auto"."""
    known = inspect.signature(kind).parameters
    parameters = {
        name: copy.deepcopy(value)
        for name, value in model.get_params().items()
        if name in known and not (isinstance(value, str) and value == "auto")
    }
    return kind(**parameters)


def _fitted_attributes(model: Any) -> dict[str, Any]:
    def own(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(own, value))
        return value.copy() if isinstance(value, np.ndarray) else value

    ours_alone = "alpha_", "loo_score_", "history_"
    return {name: own(v) for name, v in public_attributes(model).items() if name not in ours_alone}


def _classifier(model: Any) -> BaseEstimator:
    check_is_fitted(model)
    if "temperature_" in vars(model):
        _refuse(model, "calibrate=True")
    theirs = _blank(getattr(sklearn.naive_bayes, type(model).__name__), model)
    vars(theirs).update(_fitted_attributes(model))
    if isinstance(model, GaussianNB):
        is_silent = (theirs.var_ == 0).any(axis=0)
        theirs.var_[:, is_silent] = _BOUNDLESS_VARIANCE
        theirs.theta_[:, is_silent] = theirs.theta_[0, is_silent]
        return theirs
    theirs.alpha = getattr(model, "alpha_", theirs.alpha)
    log_prob = np.hstack(theirs.feature_log_prob_)
    is_certain = isinstance(model, BernoulliNB) and (np.exp(log_prob) == 1).any()
    if is_certain or not np.isfinite(log_prob).all():
        _refuse(model, "probabilities of 0, as alpha=0 gives")
    if isinstance(model, ComplementNB) and np.isinf(model._log_prior()).any():
        _refuse(model, "a class that has had no rows")
    return theirs


def _k_means(model: Any) -> BaseEstimator:
    check_is_fitted(model)
    if model.metric != "euclidean":
        _refuse(
            model,
            f"metric={model.metric!r}. For the labels of rows that are not all zeros, convert "
            "make_pipeline(Normalizer(), KMeans.from_centers(model.cluster_centers_))",
        )
    kind, centres = getattr(sklearn.cluster, type(model).__name__), model.cluster_centers_
    # A fit on one row gives it the private settings that its version needs.
    theirs = kind(1, random_state=0).fit(centres[:1]).set_params(**_blank(kind, model).get_params())
    for name in "labels_", "inertia_", "n_iter_":
        del vars(theirs)[name]
    vars(theirs).update(_fitted_attributes(model), _n_features_out=len(centres))
    if isinstance(model, MiniBatchKMeans):
        theirs._counts = model._online.weights.astype(centres.dtype)
    output = getattr(model, "_sklearn_output_config", {}).get("transform")
    return _about_the_origin(theirs.set_output(transform=output))


def _about_the_origin(k_means: Any) -> BaseEstimator:
    """scikit-learn measures by norms and products, which lose the digits of far centres."""
    centres = k_means.cluster_centers_
    middle = centres.mean(axis=0, dtype=np.float64).astype(centres.dtype)
    lost = np.finfo(centres.dtype).eps * np.square(middle, dtype=np.float64).sum()
    if len(centres) == 1 or lost <= _MOST_LOST * centres.var(axis=0, dtype=np.float64).sum():
        return k_means
    centring = StandardScaler(with_std=False).fit(middle[None])
    if hasattr(k_means, "feature_names_in_"):
        centring.feature_names_in_ = vars(k_means).pop("feature_names_in_")
    k_means.cluster_centers_ = centres - middle
    return make_pipeline(centring.set_output(transform="default"), k_means)
