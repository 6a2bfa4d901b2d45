"""The stored state of a pipeline's earlier steps."""

from typing import Any

import numpy as np

from tallymeans.storage.fields import COUNTS, Fields
from tallymeans.text.counter import WordCounter


def restore_words(model: WordCounter, fields: Fields) -> dict[str, Any]:
    return model._term_attributes(fields.vocabulary("vocabulary_"))


def restore_tfidf(model: Any, fields: Fields) -> dict[str, Any]:
    d = fields.columns()
    if model.use_idf:
        fields.table("idf_", (d,), "weights", "df")
    return fields.taken


def restore_scaler(model: Any, fields: Fields) -> dict[str, Any]:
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
    return fields.taken
