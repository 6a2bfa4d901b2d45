"""Known figures on public data. They need TALLYMEANS_DATA."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import CountVectorizer

from tallymeans import BernoulliNB, CategoricalNB, KMeans, MultinomialNB
from tallymeans.datasets import read_idx


@pytest.fixture(scope="module")
def news(data):
    vectorizer, parts = CountVectorizer(), []
    for name, encode in (("train", vectorizer.fit_transform), ("test", vectorizer.transform)):
        with gzip.open(data / f"20news/{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
            posts = [json.loads(line) for line in lines]
        parts += encode(post["text"] for post in posts), np.array([post["label"] for post in posts])
    return parts


def test_newsgroups(backend, news):
    X, y, X_test, y_test = news
    assert np.sum(MultinomialNB().fit(X, y).predict(X_test) == y_test) == 5821


def test_the_tutorials_smoothing_on_newsgroups(news):
    X, y, X_test, y_test = news
    scores = [BernoulliNB(beta=b).fit(X, y).score(X_test, y_test) for b in (None, X.shape[1] - 1)]
    assert_allclose(scores, [0.631, 0.682], atol=5e-4)


def test_mnist(backend, data):
    X, y, X_test, y_test = (
        read_idx(data / f"mnist/{part}-{kind}-ubyte.gz")
        for part in ("train", "t10k")
        for kind in ("images-idx3", "labels-idx1")
    )
    assert (
        MultinomialNB().fit(X.reshape(-1, 784), y).score(X_test.reshape(-1, 784), y_test) == 0.8365
    )


def test_votes_with_missing_cells_match_e1071(backend, data):
    table = pd.read_csv(data / "tabular/house-votes-84.data", header=None)
    X, y = table.iloc[:, 1:].apply(lambda votes: votes.map({"n": 0, "y": 1})), table[0]
    expected = pd.read_csv(data / "reference/e1071_votes_laplace1.csv")
    for model in (BernoulliNB(), CategoricalNB()):
        assert_allclose(model.fit(X, y).predict_proba(X), expected[model.classes_], atol=1e-8)


def test_duru(backend, data):
    X = np.loadtxt(data / "duru/durudataset.txt")
    tutorial = {"init": "random", "n_init": 1, "refine": False, "atol": 1e-9}
    for options in ({}, tutorial):
        model = KMeans(2, random_state=0, **options).fit(X)
        assert_allclose(model.inertia_, 3.99351035, atol=5e-9)
        assert list(np.bincount(model.labels_)) == [20, 20]


def test_defaults_find_the_visible_clusters(data):
    hits = 0
    for row in pd.read_csv(data / "sipu/reference_sse.csv").itertuples():
        X = np.loadtxt(data / f"sipu/{row.name}.txt")
        inertias = [KMeans(row.k, random_state=seed).fit(X).inertia_ for seed in range(10)]
        hits += np.sum(np.array(inertias) <= 1.002 * row.sse_lloyd_from_gt)
    assert hits >= 105
