"""Labelled tables and texts, each as (X, y, X_test, y_test). Without the data, made-up ones."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from . import workloads
from .workloads import DATA

TABLES = (
    [path.name.split(".")[0] for path in sorted(DATA.glob("tables/*"))] if DATA else ["made up"]
)
TEXTS = ["20news", "sms", "hotel", "waimai", "langid", "mr", "trec"] if DATA else ["20news"]
_REVIEWS = {"hotel": "ChnSentiCorp_htl_all", "waimai": "waimai_10k"}


def split(X, y):
    """The first 30% after a shuffle are the test rows."""
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [int(0.3 * len(y))])
    return X.iloc[train], np.asarray(y)[train], X.iloc[test], np.asarray(y)[test]


def _read(path):
    return pd.read_csv(DATA / path, keep_default_na=False, na_values=[""])


def table(name):
    if DATA is None:
        X, y = make_classification(20_000, 16, n_informative=6, random_state=0)
        return split(pd.DataFrame(X), y)
    X = _read(f"tables/{name}.csv.gz")
    return split(X, X.pop("label"))


def texts(name):
    if name == "20news":
        return *workloads.news_posts(), *workloads.news_posts("test")
    if name == "sms":
        lines = (DATA / "sms/SMSSpamCollection").read_text("utf-8").rstrip("\n").split("\n")
        frame = pd.DataFrame([line.split("\t", 1) for line in lines], columns=["label", "text"])
    else:
        frame = _read(
            f"chinese/{_REVIEWS[name]}.csv" if name in _REVIEWS else f"texts/{name}.csv.gz"
        )
    y = frame.pop("label")
    X, y, X_test, y_test = split(frame.iloc[:, 0].fillna(""), y)
    return X.tolist(), y, X_test.tolist(), y_test


def log_loss(model, X, y):
    own = model.predict_proba(X)[np.asarray(y)[:, None] == model.classes_]
    # A class that the fit never saw has no probability.
    own = np.pad(own, (0, len(y) - len(own)))
    return -np.log(np.maximum(own, 1e-15)).mean()
