"""Checking the stored state of the steps that a pipeline may take from scikit-learn."""

from typing import Any

import numpy as np

from tallymeans._data.fields import COUNTS, Fields


def check_tfidf(model: Any, fields: Fields) -> None:
    d = fields.columns()
    if model.use_idf:
        fields.table("idf_", (d,), "weights", "df")


def check_scaler(model: Any, fields: Fields) -> None:
    d = fields.columns()
    uses = {"mean_": model.with_mean, "var_": model.with_std, "scale_": model.with_std}
    for name, is_used in uses.items():
        if fields.raw(name) is None and not is_used:
            fields.taken[name] = None
        else:
            fields.table(name, (d,), "numbers", "df")
    if np.ndim(fields.raw("n_samples_seen_")):
        fields.table("n_samples_seen_", (d,), COUNTS, "dfl")
    else:
        fields.number("n_samples_seen_", COUNTS)
