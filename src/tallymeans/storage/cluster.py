"""The stored state of the K-means estimators."""

from typing import Any

import numpy as np

from tallymeans.cluster.minibatch import MiniBatchKMeans
from tallymeans.cluster.stream import Memory
from tallymeans.storage.fields import COUNTS, Fields


def restore_centres(model: Any, fields: Fields) -> dict[str, Any]:
    d = fields.columns()
    k = len(fields.table("cluster_centers_", (-1, d), "finite", "df"))
    if "labels_" in fields:
        fields.positions("labels_", -1, k, "i")
    if "history_" in fields:
        fields.table("history_", (-1, k, d), "finite", "df")
    if "inertia_" in fields:
        fields.number("inertia_", COUNTS)
    if "n_iter_" in fields:
        fields.whole("n_iter_")
    return fields.taken | {"_n_features_out": k}


def store_stream(model: MiniBatchKMeans) -> dict[str, Any]:
    weights, errors, n_unreviewed = model._memory
    return {
        "weights": weights,
        "errors": errors,
        "unreviewed": n_unreviewed,
        "random": model._random,
        "unrounded": model._unrounded,
    }


def restore_stream(model: MiniBatchKMeans, fields: Fields) -> dict[str, Any]:
    fields.whole("n_steps_")
    attributes = restore_centres(model, fields)
    k = len(attributes["cluster_centers_"])
    weights, errors = (fields.table(name, (k,), COUNTS) for name in ("weights", "errors"))
    random = fields.value(
        "random", "a random state", lambda r: isinstance(r, np.random.RandomState)
    )
    shape, unrounded = attributes["cluster_centers_"].shape, None
    if "unrounded" in fields and fields.raw("unrounded") is not None:
        unrounded = fields.table("unrounded", shape, "finite")
    return attributes | {
        "_unrounded": unrounded,
        "_memory": Memory(weights, errors, fields.whole("unreviewed")),
        "_random": random,
    }
