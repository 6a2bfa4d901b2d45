"""The benchmarks' data: real if TALLYMEANS_DATA is set, else generated in the same shapes."""

import csv
import functools
import gzip
import json
import os
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_sample_images, make_blobs
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

from tallymeans.datasets import read_idx

DATA = Path(os.environ["TALLYMEANS_DATA"]) if os.environ.get("TALLYMEANS_DATA") else None


def memory_growth(call):
    """The most bytes allocated during the call, less the array that it returns, if any."""
    tracemalloc.start()
    try:
        result = call()
        return tracemalloc.get_traced_memory()[1] - getattr(result, "nbytes", 0)
    finally:
        tracemalloc.stop()


def k_means_bound(X, k):
    """The most bytes that a fit may allocate."""
    n_bytes = X.data.nbytes if sparse.issparse(X) else X.nbytes
    return 32e6 + 96 * X.shape[0] + 4 * 8 * k * X.shape[1] + min(256e6, max(64e6, n_bytes))


def blobs(n_rows, n_columns, n_blobs, spread):
    return make_blobs(n_rows, n_columns, centers=n_blobs, cluster_std=spread, random_state=0)


def generated_counts(n_rows, n_words, row_length):
    random = np.random.default_rng(0)
    y = random.integers(20, size=n_rows)
    ranks = np.exp(random.uniform(0, np.log(n_words), (n_rows, row_length))).astype(int)
    is_topical = random.random(ranks.shape) < 0.3
    words = (ranks + is_topical * y[:, None] * (n_words // 20)) % n_words
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), row_length)
    cells = (np.ones(words.size, np.int64), (rows, words.ravel().astype(np.int32)))
    return sparse.csr_array(cells, shape=(n_rows, n_words)), y


@functools.cache
def mnist():
    if DATA is None:
        X, y = blobs(60_000, 784, 50, 12.0)
        return np.clip(X * 8 - 40, 0, 255).astype(np.uint8), y % 10
    images = read_idx(DATA / "mnist/train-images-idx3-ubyte.gz")
    return images.reshape(len(images), -1), read_idx(DATA / "mnist/train-labels-idx1-ubyte.gz")


@functools.cache
def measurements():
    return blobs(1_000_000, 50, 10, 15.0)


@functools.cache
def categories():
    random = np.random.default_rng(0)
    y = random.integers(10, size=1_000_000)
    return (random.binomial(11, 0.5, (len(y), 20)) + y[:, None] * np.arange(20) // 60) % 12, y


def generated_posts(n_posts):
    counts, y = generated_counts(n_posts, 130_107, 300)
    words = np.array([np.base_repr(36 + 997 * word, 36) for word in range(counts.shape[1])], object)
    rows = np.split(np.c_[counts.indices, counts.data], counts.indptr[1:-1])
    return [" ".join(words[row[:, 0].repeat(row[:, 1])]) for row in rows], y


def news_posts(part="train"):
    if DATA is None:
        return generated_posts(11_314 if part == "train" else 7_532)
    with gzip.open(DATA / f"20news/{part}.jsonl.gz", "rt", encoding="utf-8") as lines:
        posts = [json.loads(line) for line in lines]
    labels = np.unique([post["label"] for post in posts], return_inverse=True)[1]
    return [post["text"] for post in posts], labels


@functools.cache
def news_counts():
    if DATA is None:
        return generated_counts(11_314, 130_107, 200)
    texts, y = news_posts()
    return CountVectorizer().fit_transform(texts), y


@functools.cache
def news_tfidf():
    if DATA is None:
        return TfidfTransformer().fit_transform(generated_counts(11_314, 56_000, 120)[0])
    vectorizer = TfidfVectorizer(min_df=2, stop_words="english", sublinear_tf=True)
    return vectorizer.fit_transform(news_posts()[0])


@functools.cache
def sms_tfidf():
    if DATA is None:
        return TfidfTransformer().fit_transform(generated_counts(5_574, 8_700, 14)[0])
    lines = (DATA / "sms/SMSSpamCollection").read_text(encoding="utf-8").rstrip("\n").split("\n")
    return TfidfVectorizer().fit_transform(line.partition("\t")[2] for line in lines)


@functools.cache
def census(n_rows=1_000_000):
    """Adult, repeated to so many rows. It has 32,561."""
    if DATA is None:
        X, y = blobs(32_561, 14, 2, 20.0)
        table = pd.DataFrame((X // 8).astype(int)).astype(dict.fromkeys(range(8), str))
        table[14] = np.array(["low", "high"])[y]
    else:
        table = pd.read_csv(DATA / "tabular/adult.data", header=None)
    table = pd.concat([table] * 31, ignore_index=True).iloc[:n_rows].rename(columns=str)
    return table.drop(columns="14"), table["14"]


@functools.cache
def mnist_floats():
    return mnist()[0].astype(np.float32)


@functools.cache
def glove():
    if DATA is None:
        return blobs(100_000, 50, 2000, 5.0)[0].astype(np.float32)
    return np.load(DATA / "glove/glove6B_50d_top100k.npy")


@functools.cache
def pixels():
    return np.concatenate(load_sample_images().images).reshape(-1, 3).astype(np.float32) / 255


@functools.cache
def birch1():
    if DATA is None:
        grid = np.indices((10, 10)).reshape(2, -1).T
        return make_blobs(100_000, centers=grid, cluster_std=0.25, random_state=0)[0]
    return np.loadtxt(DATA / "sipu/birch1.txt")


def sipu_sets():
    """Each set's name, points, cluster count and best known inertia."""
    with (DATA / "sipu/reference_sse.csv").open() as table:
        for row in csv.DictReader(table):
            points = np.loadtxt(DATA / f"sipu/{row['name']}.txt")
            yield row["name"], points, int(row["k"]), float(row["sse_lloyd_from_gt"])


def planted_sets():
    """The same for mixtures of unit Gaussians, sorted by cluster."""
    for d, k, size, spread, seed in (
        (8, 60, 100, 3, 1),
        (8, 60, 100, 6, 1),
        (16, 100, 60, 2, 2),
        (32, 100, 100, 1.5, 3),
        (64, 200, 50, 1, 4),
        (128, 50, 200, 0.7, 5),
        (4, 150, 80, 12, 6),
    ):
        random = np.random.default_rng(seed)
        centres = random.normal(0, spread, (k, d))
        X = centres.repeat(random.integers(size // 4, 2 * size, k), axis=0)
        X += random.normal(size=X.shape)
        yield (
            f"{k} clusters in {d} columns, spread {spread}",
            X,
            k,
            KMeans(k, init=centres).fit(X).inertia_,
        )


def start_for(X, k):
    return X[np.random.default_rng(0).choice(X.shape[0], k, replace=False)]


def _as_float64(load):
    return lambda: (load()[0].astype(np.float64), load()[1])


#: name: (estimator, data, floor for fit, floor for predict)
BAYES = {
    "Multinomial, MNIST uint8": ("MultinomialNB", mnist, 20, 5),
    "Multinomial, MNIST float64": ("MultinomialNB", _as_float64(mnist), 5, 3),
    "Bernoulli, MNIST uint8": ("BernoulliNB", mnist, 50, 15),
    "Gaussian, 1,000,000 x 50": ("GaussianNB", measurements, 15, 40),
    "Categorical, 1,000,000 x 20": ("CategoricalNB", categories, 40, 15),
    "Multinomial, 20 Newsgroups": ("MultinomialNB", news_counts, 2.5, 2.5),
}

#: name: (data, k)
SAME_START = {
    "MNIST, k=10": (mnist_floats, 10),
    "MNIST, k=256": (mnist_floats, 256),
    "GloVe, k=100": (glove, 100),
    "GloVe, k=1024": (glove, 1024),
    "Pixels, k=64": (pixels, 64),
    "Birch1, k=100": (birch1, 100),
}

#: name: (data, k, floor, the mean inertia of version 0.1.0 on the real data with seeds 0 to 19)
AS_CALLED = {
    "MNIST, k=10": (mnist_floats, 10, 6, 1.5300e11),
    "GloVe, k=100": (glove, 100, 6, 1.5650e6),
    "Pixels, k=64": (pixels, 64, 6, 1109.0),
    "20 Newsgroups tf-idf, k=20": (news_tfidf, 20, 3.5, 10894),
    "SMS tf-idf, k=20": (sms_tfidf, 20, 1, 5180.3),
}


#: name: (TfidfVectorizer's parameters, floor)
VECTORISERS = {
    "Words": ({}, 15),
    "Words and bigrams": ({"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True}, 5),
    "char_wb, 2 to 4": ({"analyzer": "char_wb", "ngram_range": (2, 4)}, 15),
    "A Python tokenizer": ({"tokenizer": re.compile(r"\w+").findall, "token_pattern": None}, 1.2),
}
