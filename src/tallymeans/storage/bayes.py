"""What is stored of the Naive Bayes models for matrices, beside their public attributes."""

from typing import Any

import numpy as np

from tallymeans._base.moments import MomentTally
from tallymeans._kernels.arguments import Floats
from tallymeans.bayes.bernoulli import BernoulliNB
from tallymeans.bayes.categorical import CATEGORY_LIMIT, CategoricalNB, level_starts
from tallymeans.bayes.complement import ComplementNB
from tallymeans.bayes.gaussian import GaussianNB
from tallymeans.storage.fields import COUNTS, Fields

_MOMENTS = {"weight": COUNTS, "anchor": "finite", "offset": "finite", "scatter": COUNTS}


def take_classes(fields: Fields) -> int:
    def are_sound(labels: Any) -> bool:
        is_flat = isinstance(labels, np.ndarray) and labels.ndim == 1
        return is_flat and len(set(labels)) == len(labels) > 0

    return len(fields.value("classes_", "one or more distinct values", are_sound))


def take_tuning(fields: Fields, n_classes: int) -> None:
    rules = {"alpha_": COUNTS, "loo_score_": COUNTS, "temperature_": "finite and above 0"}
    for name, rule in (rules | {"length_power_": "probabilities"}).items():
        if name in fields:
            fields.number(name, rule)
    if "class_bias_" in fields:
        fields.table("class_bias_", (n_classes,), "finite")


def _take_shared(fields: Fields, is_discrete: bool = True) -> tuple[int, int]:
    k, d = take_classes(fields), fields.columns()
    fields.table("class_count_", (k,), COUNTS)
    if is_discrete:
        fields.table("class_log_prior_", (k,), "logarithms")
    take_tuning(fields, k)
    return k, d


def restore_counting(model: Any, fields: Fields) -> dict[str, Any]:
    k, d = _take_shared(fields)
    fields.table("feature_count_", (k, d), COUNTS)
    if isinstance(model, ComplementNB):
        fields.table("feature_all_", (d,), COUNTS)
    fields.table(
        "feature_log_prob_", (k, d), "weights" if "feature_all_" in fields else "logarithms"
    )
    return fields.taken


def store_bernoulli(model: BernoulliNB) -> dict[str, Any]:
    return {"missing": model._tally_so_far().missing} if np.any(model._missing_count) else {}


def restore_bernoulli(model: BernoulliNB, fields: Fields) -> dict[str, Any]:
    shape = _take_shared(fields)
    fields.table("feature_count_", shape, COUNTS)
    log_prob = fields.table("feature_log_prob_", shape, "logarithms of probabilities")
    attributes = dict(fields.taken) | model._probability_attributes(log_prob.T.copy())
    missing = fields.table("missing", shape, COUNTS) if "missing" in fields else 0.0
    return attributes | {"_missing_count": missing}


def store_categorical(model: CategoricalNB) -> dict[str, Any]:
    return {name: model._joined(name)[0] for name in ("category_count_", "feature_log_prob_")}


def restore_categorical(model: CategoricalNB, fields: Fields) -> dict[str, Any]:
    k, d = _take_shared(fields)
    fields.positions("n_categories_", d, CATEGORY_LIMIT + 1, "l")
    starts = level_starts(fields.table("n_categories_", (d,), "finite and above 0", "l"), k)
    for name, rule in (("category_count_", COUNTS), ("feature_log_prob_", "logarithms")):
        fields.taken[name] = np.split(fields.table(name, (k, starts[-1]), rule), starts[1:-1], 1)
    return fields.taken


def store_moments(tally: MomentTally) -> dict[str, Any]:
    return {name: getattr(tally, name) for name in _MOMENTS}


def take_moments(fields: Fields, class_weights: Floats, n_columns: int) -> MomentTally:
    shape = len(class_weights), n_columns
    return MomentTally(
        class_weights, *(fields.table(n, shape, rule) for n, rule in _MOMENTS.items())
    )


def store_gaussian(model: GaussianNB) -> dict[str, Any]:
    return store_moments(model._moments)


def restore_gaussian(model: GaussianNB, fields: Fields) -> dict[str, Any]:
    k, d = _take_shared(fields, is_discrete=False)
    fields.table("class_prior_", (k,), COUNTS)
    fields.table("theta_", (k, d), "finite")
    fields.table("var_", (k, d), COUNTS)
    if np.ndim(fields.raw("epsilon_")):
        fields.table("epsilon_", (d,), COUNTS)
    else:
        fields.number("epsilon_", COUNTS)
    return dict(fields.taken) | {"_moments": take_moments(fields, fields.taken["class_count_"], d)}
